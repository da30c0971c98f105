//! Several mutators: attaching, parking, blocking, locking, and threads that do not stop.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread::{self, scope};

use tenure::events::{Event, PauseKind};
use tenure::{Field, Heap, Lock, Mutator};

use crate::support::*;

/// Runs `work` on `count` threads, each attached to the mutator's heap and given its index.
pub fn on_threads(m: &mut Mutator, count: u64, work: impl Fn(&mut Mutator, u64) + Sync) {
    let (heap, work) = (&m.heap().clone(), &work);
    m.blocking(|| {
        scope(|scope| (0..count).for_each(|index| drop(scope.spawn(move || work(&mut heap.attach().unwrap(), index)))))
    });
}

#[test]
fn a_thread_has_one_active_mutator_among_all_heaps() {
    for collector in collectors() {
        let [first, second] = [(); 2].map(|()| builder(collector, "").build().unwrap());
        let mut m = first.attach().unwrap();
        assert!(first.attach().is_err() && second.attach().is_err());
        assert!(second.parked().enter(|_| ()).is_err() && second.parked().unpark().is_err());
        m.blocking(|| second.attach().unwrap().collect());
        let parked = m.park();
        second.attach().unwrap().collect();
        parked.unpark().unwrap().collect();
    }
}

fn aborts_for_two_mutators(output: std::process::Output) {
    assert!(!output.status.success() && output.status.code() != Some(101), "{}", output.status);
    assert!(String::from_utf8_lossy(&output.stderr).contains("another active mutator"));
}

#[test]
fn returning_from_blocking_with_another_mutator_active_aborts() {
    let test = |m: &mut Mutator, _: &Pauses| drop(m.blocking(|| Heap::builder().build().unwrap().attach()));
    in_child_processes(|collector| under(collector, "", test), aborts_for_two_mutators);
}

#[test]
fn unwinding_from_blocking_with_another_mutator_active_aborts() {
    let test = |m: &mut Mutator, _: &Pauses| {
        m.blocking(|| {
            std::mem::forget(Heap::builder().build().unwrap().attach());
            panic!("unwinding")
        })
    };
    in_child_processes(|collector| under(collector, "", test), aborts_for_two_mutators);
}

#[test]
fn a_panic_in_blocking_or_enter_leaves_the_mutator_usable() {
    for collector in collectors() {
        let mut parked = builder(collector, "").build().unwrap().parked();
        let list = parked.enter(|m| list(m, 10)).unwrap();
        assert_eq!(panic_message(|| parked.enter(|m| m.blocking(|| panic!("inside")))), "inside");
        parked.enter(shake).unwrap();
        parked.enter(|m| check_list(m, &list, 10)).unwrap();
    }
}

#[test]
fn a_parked_mutator_holds_up_nothing_and_goes_on_on_another_thread() {
    for collector in collectors() {
        let heap = builder(collector, "").build().unwrap();
        let mut parked = heap.parked();
        let list = parked.enter(|m| list(m, 1000)).unwrap();
        shake(&mut heap.attach().unwrap());
        assert_eq!(heap.statistics().full.count, 1);
        thread::spawn(move || check_list(&parked.unpark().unwrap(), &list, 1000)).join().unwrap();
    }
}

#[test]
fn threads_see_each_others_objects_whole_through_shared_slots() {
    under_both("-Xmn512k", |m, pauses| {
        let shared = m.root(m.alloc_slice(64, |_| Field::<[u64]>::new(m, block(m, 64, 0).unwrap())));
        on_threads(m, 4, |m, thread| {
            for step in 0..20_000 {
                m.safepoint().unwrap();
                let slots = shared.get(m);
                slots[(step * 7 + thread) as usize % 64].set(m, block(m, 128, step).unwrap());
                let seen = slots[step as usize % 64].get(m).unwrap();
                assert!(seen.iter().all(|word| *word == seen[0]));
            }
        });
        assert!(pauses.count(PauseKind::Young) > 5);
    });
}

#[test]
fn threads_attach_and_exit_under_constant_collection() {
    under_both("-XX:+GCALot -Xmx4m", |m, pauses| {
        on_threads(m, 3, |m, _| {
            for _ in 0..15 {
                on_threads(m, 1, |m, _| {
                    let list = list(m, 6);
                    check_list(m, &list, 6);
                });
            }
        });
        assert!(pauses.take().len() >= 75);
    });
}

#[test]
fn a_lock_cell_excludes_other_threads() {
    under_both("-Xmn256k", |m, _| {
        let cell = m.root(m.alloc(Lock::new(Vec::<tenure::Gc<usize>>::new())));
        on_threads(m, 3, |m, _| {
            for _ in 0..1000 {
                churn(m, 4 * KIB);
                let cell = cell.get(m);
                let mut numbers = cell.lock(m);
                let next = m.alloc(numbers.len());
                numbers.push(next);
            }
        });
        assert!(cell.get(m).lock(m).iter().map(|number| **number).eq(0..3000));
    });
}

#[test]
fn mutators_collect_inside_a_mutex_that_they_take_through_the_heap() {
    under_both("", |m, pauses| {
        let shared = Mutex::new(list(m, 1));
        on_threads(m, 2, |m, _| {
            for _ in 0..20 {
                let mut list = m.lock(&shared).unwrap();
                let head = list.get(m);
                list.set(m, node(m, head.value + 1, Some(head)));
                m.collect_young();
            }
        });
        check_list(m, &shared.lock().unwrap(), 41);
        assert_eq!(pauses.take().len(), 40);
    });
}

#[test]
fn a_thread_that_waits_on_a_bare_lock_is_named_by_the_log_the_event_and_the_error() {
    for collector in collectors() {
        let (log, (sender, named)) = (tempfile::NamedTempFile::new().unwrap(), mpsc::channel());
        let heap = builder(collector, "-Xmx4m -XX:SafepointTimeoutDelay=5").listener(move |event| {
            if let Event::SafepointTimedOut { threads, .. } = event {
                sender.send(threads.to_vec()).unwrap();
            }
        });
        let heap =
            heap.flag(&format!("-Xlog:safepoint=warning:file=\"{}\"", log.path().display())).unwrap().build().unwrap();
        let (m, mutex, attached) = (&mut heap.attach().unwrap(), Mutex::new(()), Barrier::new(2));
        scope(|scope| {
            let _held = mutex.lock().unwrap();
            let wait = || drop((heap.attach().unwrap(), attached.wait(), mutex.lock()));
            thread::Builder::new().name("stubborn".into()).spawn_scoped(scope, wait).unwrap();
            attached.wait();
            let error = (0..).find_map(|_| m.safepoint().and_then(|()| block(m, KIB, 0).map(drop)).err()).unwrap();
            assert!(error.to_string().contains("stubborn"), "{error}");
        });
        assert_eq!(named.recv().unwrap(), ["stubborn"]);
        assert!(std::fs::read_to_string(log.path()).unwrap().contains("stubborn"));
        churn(m, 8 * MIB);
    }
}

#[test]
fn the_objects_of_a_forgotten_mutator_never_move_or_die() {
    for collector in collectors() {
        let (heap, drops) = (builder(collector, "-XX:SafepointTimeoutDelay=5").build().unwrap(), Drops::default());
        let leak = || {
            let m: &'static Mutator = Box::leak(Box::new(heap.attach().unwrap()));
            tenure::Gc::as_ref(m.alloc((7, drops.token())))
        };
        let borrowed: &'static (u64, Token) = scope(|scope| scope.spawn(leak).join().unwrap());
        shake(&mut heap.attach().unwrap());
        assert_eq!(heap.statistics().full.count, 0);
        drop(heap);
        assert_eq!((borrowed.0, drops.count()), (7, 0));
    }
}

#[test]
fn a_listener_that_panics_does_not_disturb_the_pause() {
    for collector in collectors() {
        let was_called = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&was_called);
        let heap =
            builder(collector, "").listener(|_| panic!("listening")).listener(move |_| flag.store(true, Relaxed));
        let m = &mut heap.build().unwrap().attach().unwrap();
        let list = list(m, 10);
        shake(m);
        check_list(m, &list, 10);
        assert!(was_called.load(Relaxed));
    }
}
