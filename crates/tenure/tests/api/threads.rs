//! Several mutators: attaching, parking, blocking, locking, and threads that do not stop.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread::{self, scope};

use tenure::events::{Event, PauseKind};
use tenure::{Field, Heap, Lock, Mutator, Untraced};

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

thread_local! {
    static LEFT: RefCell<Option<Mutator>> = const { RefCell::new(None) };
}

struct Attaches(Heap);

impl Drop for Attaches {
    fn drop(&mut self) {
        LEFT.set(self.0.attach().ok());
    }
}

#[test]
fn leaving_another_mutator_active_is_a_panic_after_which_the_two_heaps_stay_apart() {
    let ways: [fn(&mut Mutator, Attaches); 3] = [
        |m, attaches| m.blocking(|| drop(attaches)),
        |m, attaches| m.blocking(|| panic!("unwinding past {:?} with another mutator active", { attaches }.0)),
        |m, attaches| {
            m.alloc(Untraced(attaches));
            m.collect();
        },
    ];
    for (collector, leave) in collectors().flat_map(|collector| ways.map(|way| (collector, way))) {
        let [own, other, third] = [(); 3].map(|()| builder(collector, "").build().unwrap());
        let others = list(&mut other.attach().unwrap(), 1);
        other.attach().unwrap().collect();
        let mut m = own.attach().unwrap();
        let owns = list(&mut m, 10);
        assert!(panic_message(|| leave(&mut m, Attaches(other.clone()))).contains("another mutator active"));

        assert!(panic_message(|| m.alloc(1u8)).contains("parked or dropped"));
        assert!(panic_message(|| m.collect()).contains("parked or dropped"));
        assert!(panic_message(|| owns.get(&m)).contains("another heap"));
        // A store through the displaced mutator runs the barrier of the heap that the objects are in.
        let left = LEFT.take().unwrap();
        others.get(&left).next.set(&m, node(&left, 9, None));
        drop(left);
        assert!(third.attach().is_err());

        let mut m = m.park().unpark().unwrap();
        shake(&mut m);
        check_list(&m, &owns, 10);
        drop(m);
        let m = &mut other.attach().unwrap();
        shake(m);
        assert_eq!((others.get(m).next.get(m).unwrap().value, other.statistics().full.count), (9, 2));
    }
}

#[cfg(unix)]
#[test]
fn a_thread_uses_the_heap_in_the_last_destructors_of_its_keys() {
    static KEY: std::sync::OnceLock<libc::pthread_key_t> = std::sync::OnceLock::new();
    unsafe extern "C" fn at_exit(value: *mut libc::c_void) {
        // SAFETY: the value is the box below, which goes back in the key until its last round.
        unsafe {
            let (heap, rounds) = &mut *value.cast::<(Heap, u32)>();
            heap.attach().unwrap().collect();
            *rounds += 1;
            if *rounds < 4 {
                libc::pthread_setspecific(*KEY.wait(), value);
            } else {
                drop(Box::from_raw(value.cast::<(Heap, u32)>()));
            }
        }
    }
    let mut key = 0;
    // SAFETY: the call writes only to `key`.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(at_exit)) }, 0);
    KEY.set(key).unwrap();
    for collector in collectors() {
        let heap = builder(collector, "").build().unwrap();
        let value = Box::new((heap.clone(), 0u32));
        let work = move || {
            value.0.attach().unwrap().alloc(1u8);
            // SAFETY: the key exists.
            unsafe { libc::pthread_setspecific(key, Box::into_raw(value).cast()) }
        };
        assert_eq!((thread::spawn(work).join().unwrap(), heap.statistics().full.count), (0, 4));
    }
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
    under_both(&format!("-XX:+GCALot -Xmx4m {UNVERIFIED}"), |m, _| {
        let spawners = AtomicUsize::new(3);
        on_threads(m, 4, |m, thread| {
            if thread == 0 {
                while spawners.load(Relaxed) > 0 {
                    shake(m);
                }
                return;
            }
            let visit = |m: &mut Mutator, _| {
                let list = list(m, 3);
                check_list(m, &list, 3);
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| (0..100).for_each(|_| on_threads(m, 2, visit))));
            spawners.fetch_sub(1, Relaxed);
            outcome.unwrap();
        });
        let totals = m.heap().statistics();
        assert!(totals.young.count >= 300 && totals.full.count > 0, "{totals:?}");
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
#[cfg_attr(panic = "abort", ignore = "it needs unwinding")]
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

#[test]
fn many_tasks_that_each_allocate_a_little_use_only_that_much_of_eden() {
    for collector in collectors() {
        let heap = builder(collector, "-Xmn4m").build().unwrap();
        let mut tasks: Vec<_> = (0..50_000).map(|_| heap.parked()).collect();
        let lists: Vec<_> = tasks.iter_mut().map(|task| task.enter(|m| list(m, 2)).unwrap()).collect();
        assert_eq!(heap.statistics().young.count, 0);
        shake(&mut heap.attach().unwrap());
        tasks.iter_mut().zip(&lists).for_each(|(task, list)| task.enter(|m| check_list(m, list, 2)).unwrap());
    }
}
