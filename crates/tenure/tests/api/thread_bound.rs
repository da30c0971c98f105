//! `Rc` and the like in objects.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::thread;

use tenure::{Heap, Mutator, ThreadBound};

use crate::support::{builder, collectors, shake, under_both};

fn on_another_thread(heap: &Heap, work: impl FnOnce(&mut Mutator) + Send) {
    thread::scope(|scope| scope.spawn(|| work(&mut heap.attach().unwrap())).join().unwrap());
}

/// Leaves a dead object that holds a clone of the result.
fn abandon(m: &Mutator) -> Rc<u8> {
    let shared = Rc::new(7);
    m.alloc(ThreadBound::new(m, Rc::clone(&shared)));
    shared
}

#[test]
fn the_owner_uses_the_value_across_moves_and_drops_it_once() {
    under_both("", |m, _| {
        let shared = Rc::new(7);
        let root = m.root(m.alloc(ThreadBound::new(m, Rc::clone(&shared))));
        shake(m);
        assert!(Rc::ptr_eq(&root.get(m), &shared));
        drop(root);
        shake(m);
        assert_eq!(Rc::strong_count(&shared), 1);
    });
}

#[test]
fn another_thread_is_refused() {
    under_both("", |m, _| {
        let (root, heap) = (m.root(m.alloc(ThreadBound::new(m, Rc::new(7)))), m.heap().clone());
        m.blocking(|| {
            on_another_thread(&heap, |m| {
                assert!(ThreadBound::try_get(&root.get(m)).is_none());
                let panic = catch_unwind(AssertUnwindSafe(|| ***root.get(m))).unwrap_err();
                assert!(panic.downcast_ref::<String>().unwrap().contains("a `ThreadBound` that belongs to"));
            });
        });
    });
}

#[test]
fn a_value_found_dead_elsewhere_waits_for_its_owner() {
    let ways_back: [fn(Mutator) -> Option<Mutator>; 4] = [
        |mut m| m.safepoint().ok().map(|()| m),
        |mut m| {
            m.collect_young();
            Some(m)
        },
        |m| {
            std::mem::forget(m.park()); // Dropping it would be the next way.
            None
        },
        |_| None,
    ];
    for (collector, come_back) in collectors().flat_map(|collector| ways_back.map(|way| (collector, way))) {
        let heap = builder(collector, "").build().unwrap();
        let mut m = heap.attach().unwrap();
        let shared = abandon(&m);
        m.blocking(|| on_another_thread(&heap, Mutator::collect));
        assert_eq!(Rc::strong_count(&shared), 2);
        let _still_attached = come_back(m);
        assert_eq!(Rc::strong_count(&shared), 1);
    }
}

#[test]
fn attaching_or_dropping_the_heap_drops_what_was_waiting() {
    for (collector, attaches) in collectors().flat_map(|collector| [(collector, true), (collector, false)]) {
        let heap = builder(collector, "").build().unwrap();
        let shared = abandon(&heap.attach().unwrap());
        on_another_thread(&heap, Mutator::collect);
        assert_eq!(Rc::strong_count(&shared), 2);
        let _attached = attaches.then(|| heap.attach().unwrap());
        drop(heap);
        assert_eq!(Rc::strong_count(&shared), 1);
    }
}

#[test]
fn a_heap_that_ends_on_another_thread_leaks_the_value_rather_than_drop_it_there() {
    for collector in collectors() {
        let heap = builder(collector, "").build().unwrap();
        let shared = abandon(&heap.attach().unwrap());
        thread::spawn(move || drop(heap)).join().unwrap();
        assert_eq!(Rc::strong_count(&shared), 2);
    }
}

#[test]
fn a_panic_in_one_waiting_value_skips_no_other() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("as planned");
        }
    }
    under_both("", |m, _| {
        let before = abandon(m);
        m.alloc([(); 2].map(|()| ThreadBound::new(m, Rc::new(Bomb))));
        let (after, heap) = (abandon(m), m.heap().clone());
        m.blocking(|| on_another_thread(&heap, Mutator::collect));
        m.safepoint().unwrap();
        assert_eq!((Rc::strong_count(&before), Rc::strong_count(&after)), (1, 1));
    });
}
