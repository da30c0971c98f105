//! Memory is out only when live objects fill it: never on garbage, however a thread comes by the heap or asks for room.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::scope;

use tenure::collections::{GcMap, GcVec, WeakMap};
use tenure::events::{Event, PauseKind};
use tenure::{External, Field, Gc, GcRoot, Heap, Mutator, OutOfMemory, Untraced};

use crate::out_of_memory::fill;
use crate::support::*;
use crate::threads::on_threads;

/// Turns everything that the heap has free into garbage, without collecting.
pub fn make_garbage(m: &Mutator) {
    [16 * KIB, KIB, 16].into_iter().for_each(|size| while block(m, size, 0).is_ok() {});
}

/// Has another thread, which never polls, fill the heap with garbage.
fn make_garbage_elsewhere(heap: &Heap) {
    scope(|scope| drop(scope.spawn(|| make_garbage(&heap.attach().unwrap()))));
}

#[track_caller]
fn check_credit(m: &Mutator) {
    assert!((0..Mutator::CREDIT / 64).all(|_| block(m, 64, 0).is_ok()));
}

#[test]
fn every_way_of_becoming_active_brings_the_credit() {
    for collector in collectors() {
        let heap = &builder(collector, "-Xmx4m").build().unwrap();
        let spoil = || {
            heap.attach().unwrap().collect();
            make_garbage_elsewhere(heap);
        };
        spoil();
        let mut m = heap.attach().unwrap();
        check_credit(&m);

        m.blocking(spoil);
        check_credit(&m);

        let mut parked = m.park();
        spoil();
        parked.enter(|m| check_credit(m)).unwrap();
        spoil();
        check_credit(&parked.unpark().unwrap());
    }
}

#[test]
fn a_collection_whose_drops_let_others_take_everything_still_brings_the_credit() {
    struct Spoiler(Heap);
    impl Drop for Spoiler {
        fn drop(&mut self) {
            self.0.attach().unwrap().collect();
            make_garbage_elsewhere(&self.0);
        }
    }
    let ways: [fn(&mut Mutator); 3] = [Mutator::collect, Mutator::collect_young, |m| drop(m.histogram())];
    under_both("-Xmx4m", |m, _| {
        for collect in ways {
            m.alloc(Untraced(Spoiler(m.heap().clone())));
            collect(m);
            check_credit(m);
        }
    });
}

#[test]
fn a_collection_on_becoming_active_leaves_its_drops_to_the_next_safepoint() {
    under_both("-Xmx4m", |m, pauses| {
        let drops = Drops::default();
        m.alloc(drops.token());
        make_garbage(m);
        m.blocking(|| ());
        assert_eq!((pauses.take().is_empty(), drops.count()), (false, 0));
        m.safepoint().unwrap();
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn thousands_of_tasks_share_a_few_credits() {
    for collector in collectors() {
        let heap = builder(collector, "").build().unwrap();
        let mut tasks: Vec<_> = (0..5000).map(|_| heap.parked()).collect();
        tasks.iter_mut().for_each(|task| task.enter(|m| m.safepoint().unwrap()).unwrap());
        let statistics = heap.statistics();
        assert!(statistics.usage.used() < MIB && statistics.young.count == 0, "{statistics:?}");

        for task in &mut tasks[..3] {
            heap.attach().unwrap().collect();
            let make_garbage_and_check = |m: &mut Mutator| {
                make_garbage_elsewhere(m.heap());
                check_credit(m);
            };
            task.enter(make_garbage_and_check).unwrap();
        }
    }
}

#[test]
fn collections_that_poll_grow_in_a_heap_full_of_garbage() {
    /// Leaves nothing free but the credit, wherever a collection is about to grow.
    fn poll(m: &mut Mutator, index: u32) {
        m.safepoint().unwrap();
        if [index, index + 1].iter().any(|index| index.is_power_of_two() || (index / 3).is_power_of_two()) {
            make_garbage_elsewhere(m.heap());
        }
    }
    under_both(&format!("-Xmx8m {UNVERIFIED}"), |m, _| {
        let vector = m.root(m.alloc(GcVec::<u32>::new()));
        for index in 0..140_000 {
            poll(m, index);
            vector.get(m).push(m, index).unwrap();
        }
        assert!(vector.get(m).iter(m).eq(0..140_000));
        drop(vector);

        let map = m.root(m.alloc(GcMap::<u32, u32>::new()));
        let (keys, weak) = (m.root(m.alloc(GcVec::<Gc<u32>>::new())), m.root(m.alloc(WeakMap::<u32, u32>::new())));
        for index in 0..15_000 {
            poll(m, index);
            let key = m.alloc(index);
            keys.get(m).push(m, key).unwrap();
            map.get(m).insert(m, index, index).unwrap();
            weak.get(m).insert(m, key, index).unwrap();
        }
        assert!(keys.get(m).iter(m).all(|key| map.get(m).get(m, *key).is_some() && weak.get(m).get(m, key).is_some()));
    });
}

#[test]
fn a_vector_that_cannot_grow_fails_after_a_few_collections() {
    under_both(&format!("-Xmx4m {UNVERIFIED}"), |m, pauses| {
        let vector = m.root(m.alloc(GcVec::<u32>::new()));
        while m.safepoint().is_ok() && vector.get(m).push(m, 0).is_ok() {}
        assert!(vector.get(m).len() > 128 * KIB && pauses.count(PauseKind::Full) < 40);
        drop(vector);
        m.safepoint().unwrap();
    });
}

#[test]
fn large_requests_that_recur_find_room_beside_old_garbage() {
    type Request = fn(&Mutator) -> Result<(), OutOfMemory>;
    let requests: [Request; 2] =
        [|m| block(m, MIB, 0).map(drop), |m| External::new(m, MIB).map(|token| _ = m.alloc(token))];
    for request in requests {
        under_both(&format!("-Xmx32m {UNVERIFIED}"), |m, _| {
            let cache = m.root(m.alloc_slice(14 * KIB, |_| Field::<[u64]>::null()));
            for index in 0..300_000usize {
                m.safepoint().unwrap();
                let place = (index.wrapping_mul(index) >> 3).wrapping_add(index * 7919) % (14 * KIB);
                cache.get(m)[place].set(m, block(m, KIB, 0).unwrap());
                if index % 3001 == 0 {
                    request(m).unwrap();
                }
            }
        });
    }
}

#[test]
fn threads_that_retry_never_fail_on_each_others_garbage() {
    under_both(&format!("-Xmx8m {UNVERIFIED}"), |m, _| {
        on_threads(m, 4, |m, thread| {
            for _ in 0..200 {
                match thread {
                    0 => m.retry(|m| (0..1000).try_for_each(|_| block(m, KIB, 0).map(drop))).unwrap(),
                    1 => m.safepoint().map(|()| make_garbage(m)).unwrap(),
                    _ => m.retry(|m| External::new(m, 2 * MIB).map(|token| _ = m.alloc(token))).unwrap(),
                }
            }
        });
    });
}

#[test]
fn the_external_bytes_that_a_thread_has_collected_for_are_left_to_it() {
    under_both("-Xmx8m", |m, _| {
        let (heap, mut attempts) = (m.heap().clone(), 0);
        let rival = || heap.attach().unwrap().retry(|m| Ok(External::new(m, 6 * MIB).ok())).unwrap();
        m.alloc(External::new(m, 6 * MIB).unwrap());
        let token = m.retry(|m| {
            attempts += 1;
            let _taken = (attempts > 1).then(|| scope(|scope| scope.spawn(rival).join().unwrap()));
            External::new(m, 4 * MIB)
        });
        assert!(token.is_ok() && attempts == 2, "{attempts} attempts");
    });
}

/// Says that its drop has begun, and then waits for leave to go on.
struct Gate(Sender<()>, Mutex<Receiver<()>>);

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.send(()).unwrap();
        let _ = self.1.lock().unwrap().recv();
    }
}

/// Runs `ask` while another thread is in the drop of what `hoard` made. A full collection lets it go on, if `opens`.
fn while_dropping<T: Send + Sync + 'static>(
    flags: &str,
    opens: bool,
    hoard: fn(&mut Mutator) -> T,
    ask: impl Fn(&mut Mutator),
) {
    for collector in collectors() {
        let ((begun, has_begun), (open, opened)) = (channel(), channel());
        let (armed, key) = channel::<Sender<()>>();
        let key = Mutex::new(key);
        let listener = move |event: Event<'_>| {
            if matches!(event, Event::PauseEnded(pause) if opens && pause.kind == PauseKind::Full) {
                key.lock().unwrap().try_iter().for_each(|open| open.send(()).unwrap());
            }
        };
        let heap = &builder(collector, flags).listener(listener).build().unwrap();
        scope(|scope| {
            scope.spawn(|| {
                let m = &mut heap.attach().unwrap();
                let hoarded = hoard(m);
                m.alloc(Untraced((Gate(begun, Mutex::new(opened)), hoarded)));
                m.collect();
            });
            has_begun.recv().unwrap();
            armed.send(open.clone()).unwrap();
            ask(&mut heap.attach().unwrap());
            let _ = open.send(());
        });
    }
}

fn external(m: &mut Mutator) -> External {
    External::new(m, 12 * MIB).unwrap()
}

#[test]
fn a_thread_waits_for_the_drops_of_another_before_it_is_out_of_memory() {
    let rooted = |m: &mut Mutator| -> GcRoot<[u64]> { rooted_block(m, 12 * MIB, 0) };
    let asks: [fn(&mut Mutator); 3] = [
        |m| drop(m.retry(|m| External::new(m, 8 * MIB)).unwrap()),
        |m| drop(rooted_block(m, 8 * MIB, 0)),
        |m| m.reserve(8 * MIB).unwrap(),
    ];
    for ask in asks {
        while_dropping("", true, external, ask);
        while_dropping("", true, rooted, ask);
    }
}

#[test]
fn drops_that_never_finish_are_named_in_the_error() {
    while_dropping("-XX:SafepointTimeoutDelay=20", false, external, |m| {
        let error = m.reserve(8 * MIB).unwrap_err().to_string();
        assert!(error.contains("does not finish the drops"), "{error}");
    });
}

#[test]
fn a_chain_of_dead_objects_that_own_each_others_roots_is_garbage_too() {
    under_both("", |m, _| {
        let mut root: Box<dyn Send + Sync> = Box::new(rooted_block(m, 12 * MIB, 0));
        for _ in 0..6 {
            root = Box::new(m.root(m.alloc(Untraced(root))));
        }
        drop(root);
        m.reserve(8 * MIB).unwrap();
    });
}

#[test]
fn live_objects_fill_98_percent_of_the_limit() {
    for (limit, size) in [(32 * MIB, 4 * KIB), (64 * MIB, KIB), (64 * MIB, 1000), (100 * MIB, 5000)] {
        under_both(&format!("-Xmx{limit} {UNVERIFIED}"), |m, _| {
            let live = fill(m, size).0.len() * size;
            assert!(live >= limit / 100 * 98, "{live} of {limit} bytes, in blocks of {size}");
        });
    }
}
