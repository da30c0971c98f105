//! A thread never waits for itself without a word.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};
use std::thread::scope;

use tenure::events::Event;
use tenure::{FinalizationQueue, Gc, GcRoot, Heap, Lock, Pinned, Untraced};

use crate::support::*;

#[test]
fn taking_a_lock_twice_on_one_thread_panics_and_leaves_it_usable() {
    under_both("", |m, _| {
        let list = m.alloc(Lock::new(vec![m.alloc(1)]));
        let first = list.lock(m);
        assert!(panic_message(|| list.lock(m)).contains("holds the `Lock` already"));
        assert!(list.try_lock(m).is_none());
        drop(first);
        assert!(panic_message(|| list.lock(m).len() == list.lock(m).len()).contains("holds the `Lock` already"));
        list.try_lock(m).unwrap().push(m.alloc(2));
        assert_eq!(list.lock(m).len(), 2);
    });
}

#[test]
fn a_forgotten_guard_is_reported_after_its_lock_has_moved() {
    under_both("", |m, _| {
        let cell = m.root(m.alloc(Lock::new(m.alloc(1))));
        std::mem::forget(cell.get(m).lock(m));
        shake(m);
        assert!(panic_message(|| **cell.get(m).lock(m)).contains("holds the `Lock` already"));
    });
}

#[test]
fn another_threads_lock_is_refused_by_try_lock_and_awaited_by_lock() {
    under_both("", |m, _| {
        let (cell, heap, step) = (m.root(m.alloc(Lock::new(0))), m.heap().clone(), Barrier::new(2));
        scope(|scope| {
            scope.spawn(|| {
                let m = &heap.attach().unwrap();
                let mut guard = Gc::as_ref(cell.get(m)).lock(m);
                step.wait();
                step.wait();
                *guard = 1;
            });
            step.wait();
            assert!(cell.get(m).try_lock(m).is_none());
            step.wait();
            assert_eq!(*cell.get(m).lock(m), 1);
        });
    });
}

/// Everything that reaches a heap without a mutator.
struct Handles {
    heap: Heap,
    queue: FinalizationQueue<u8>,
    root: GcRoot<u8>,
    pin: Pinned<u8>,
}

impl Handles {
    fn new(m: &tenure::Mutator) -> Self {
        let (object, queue) = (m.alloc(1u8), FinalizationQueue::new(m));
        Self { heap: m.heap().clone(), queue, root: m.root(object), pin: m.pin(object) }
    }

    /// Says whether the thread could enter the heap.
    fn use_all(self) -> bool {
        assert!(self.heap.statistics().max_heap > 0 && self.queue.is_empty() && *self.pin.clone() == 1);
        self.heap.parked().enter(|m| (m.collect(), assert_eq!(*self.root.get(m), 1))).is_ok()
    }
}

#[test]
fn a_listener_may_use_every_handle_of_its_own_heap() {
    for collector in collectors() {
        let (handles, refusals) = (Arc::new(Mutex::new(Vec::<Handles>::new())), Arc::new(AtomicUsize::new(0)));
        let (supply, count) = (Arc::clone(&handles), Arc::clone(&refusals));
        let heap = builder(collector, "").listener(move |event| {
            if let Event::PauseStarted { .. } | Event::PauseEnded(_) = event {
                count.fetch_add(usize::from(!supply.lock().unwrap().pop().unwrap().use_all()), Relaxed);
            }
        });
        let m = &mut heap.build().unwrap().attach().unwrap();
        handles.lock().unwrap().extend([Handles::new(m), Handles::new(m)]);
        m.collect();
        assert_eq!(refusals.load(Relaxed), 2);
    }
}

#[test]
fn a_drop_may_use_every_handle_of_its_own_heap_and_collect() {
    struct Visitor(Option<Handles>, Arc<AtomicUsize>);
    impl Drop for Visitor {
        fn drop(&mut self) {
            self.1.fetch_add(usize::from(self.0.take().unwrap().use_all()), Relaxed);
        }
    }
    under_both("", |m, _| {
        let entries = Arc::new(AtomicUsize::new(0));
        m.alloc_slice(2, |_| Untraced(Visitor(Some(Handles::new(m)), Arc::clone(&entries))));
        m.collect();
        assert_eq!(entries.load(Relaxed), 2);
    });
}
