//! A forked child goes on with its heaps, whatever the other threads were doing. Each test has a process to itself.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread::scope;

use tenure::events::{Event, PauseKind};
use tenure::raw::{self, SlotKind};
use tenure::{Collector, Field, Heap, Mutator, Untraced};

use crate::support::*;

/// The status of a child that runs `work`. One that hangs is ended by a signal.
fn status_of_child(work: impl FnOnce()) -> i32 {
    // SAFETY: the child runs only `work`, and the parent waits for nothing else.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(120);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
        status
    }
}

#[track_caller]
pub fn in_fork(work: impl FnOnce()) {
    assert_eq!(status_of_child(work), 0, "the child has failed");
}

/// Checks that the heap allocates, collects, and has kept `kept`.
fn go_on(m: &mut Mutator, kept: &List) {
    let (fresh, before) = (list(m, 500), m.heap().statistics().full.count);
    shake(m);
    assert!(m.heap().statistics().full.count > before);
    check_list(m, &fresh, 500);
    check_list(m, kept, 1000);
}

/// Runs `main` while each of `loops` runs over and over on a thread of its own.
fn beside(loops: &[&(dyn Fn() + Sync)], main: impl FnOnce()) {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_done = &AtomicBool::new(false);
    scope(|scope| {
        for step in loops {
            scope.spawn(move || std::iter::repeat_with(step).find(|()| is_done.load(Relaxed)));
        }
        let _finish = Finish(is_done);
        main();
    });
}

#[test]
fn children_and_grandchildren_start_their_own_workers_and_free_the_heap() {
    alone(|collector| {
        let mut m = builder(collector, "").build().unwrap().attach().unwrap();
        let (tangle, drops) = (Tangle::new(&m, 50_000), Drops::default());
        let (kept, _token) = (list(&mut m, 1000), m.root(m.alloc(drops.token())));
        m.collect();
        let mut m = Some(m);
        in_fork(|| {
            let mut m = m.take().unwrap();
            go_on(&mut m, &kept);
            in_fork(|| go_on(&mut m, &kept));
            tangle.check(&m);
            drop(m);
            assert_eq!(drops.count(), 1);
        });
        go_on(m.as_mut().unwrap(), &kept);
    });
}

#[test]
fn a_cycle_that_was_marking_ends_in_the_child_and_in_the_parent() {
    alone(|_| {
        let flags = "-Xmx64m -XX:InitiatingHeapOccupancyPercent=0 -XX:-G1UseAdaptiveIHOP -XX:ConcGCThreads=2";
        under(Collector::G1, &format!("{flags} {UNVERIFIED}"), |m, pauses| {
            let tangle = Tangle::new(m, 300_000);
            while pauses.count(PauseKind::ConcurrentStart) == 0 {
                m.collect_young();
            }
            let finish = |m: &mut Mutator| {
                while pauses.count(PauseKind::Cleanup) == 0 {
                    churn(m, 64 * KIB);
                    m.blocking(|| std::thread::sleep(std::time::Duration::from_millis(1)));
                }
                assert_eq!(pauses.count(PauseKind::Full), 0);
                tangle.check(m);
            };
            in_fork(|| finish(m));
            finish(m);
        });
    });
}

#[test]
fn other_threads_may_be_allocating_collecting_taking_locks_or_forking_in_many_heaps() {
    alone(|collector| {
        let heaps = [(); 3].map(|()| builder(collector, "-Xmx8m -Xmn256k").build().unwrap());
        let kept = heaps.each_ref().map(|heap| list(&mut heap.attach().unwrap(), 1000));
        let pinned = heaps[0].attach().unwrap().alloc_pinned(8, 0u8);
        let pinned = {
            let m = heaps[0].attach().unwrap();
            m.pin(pinned.into_gc(&m))
        };
        let use_all = || heaps.iter().zip(&kept).for_each(|(heap, kept)| go_on(&mut heap.attach().unwrap(), kept));
        let allocate = |heap: &Heap| drop(list(&mut heap.attach().unwrap(), 20_000));
        let loops: [&(dyn Fn() + Sync); 6] = [
            &|| allocate(&heaps[0]),
            &|| allocate(&heaps[1]),
            &|| heaps[1].attach().unwrap().collect(),
            &|| drop((pinned.clone(), heaps[0].statistics(), heaps[2].parked())),
            &|| drop(builder(collector, "").build().unwrap()),
            &|| in_fork(|| ()),
        ];
        beside(&loops, || {
            for _ in 0..10 {
                in_fork(use_all);
                let mut m = Some(heaps[1].attach().unwrap());
                in_fork(|| {
                    drop(m.take());
                    use_all();
                });
            }
        });
        use_all();
    });
}

#[test]
fn a_thread_that_never_polls_holds_up_neither_the_fork_nor_the_child() {
    alone(|collector| {
        let heap = builder(collector, "-Xmx64m -XX:SafepointTimeoutDelay=1000000").build().unwrap();
        let m = &mut heap.attach().unwrap();
        let (kept, table) = (list(m, 1000), m.root(m.alloc_slice(4096, |_| Field::<Node>::null())));
        m.collect();
        let (step, is_done) = (Barrier::new(2), AtomicBool::new(false));
        scope(|scope| {
            scope.spawn(|| {
                let m = &heap.attach().unwrap();
                step.wait();
                for index in (0..).take_while(|_| !is_done.load(Relaxed)) {
                    let fresh = if index < 1_000_000 { node(m, 7, None) } else { table.get(m)[0].get(m).unwrap() };
                    drop(m.root(fresh));
                    table.get(m)[index % 4096].set(m, fresh);
                }
            });
            step.wait();
            let statuses = [(); 10].map(|()| {
                status_of_child(|| {
                    go_on(m, &kept);
                    assert!(table.get(m).iter().filter_map(|slot| slot.get(m)).all(|node| node.value == 7));
                })
            });
            is_done.store(true, Relaxed);
            assert_eq!(statuses, [0; 10]);
        });
    });
}

#[test]
fn a_thread_that_is_caught_with_half_made_objects_and_unread_logs_leaves_a_sound_heap() {
    alone(|collector| {
        let heap = builder(collector, "").build().unwrap();
        let m = &mut heap.attach().unwrap();
        let (kept, holder, shared) = (list(m, 1000), list(m, 1), Mutex::new(list(m, 1)));
        m.collect();
        let step = Barrier::new(2);
        scope(|scope| {
            scope.spawn(|| {
                let m = &heap.attach().unwrap();
                holder.get(m).next.set(m, node(m, 1, None));
                shared.lock().unwrap().set(m, node(m, 1, None));
                for size in [64, 2 * MIB] {
                    // SAFETY: the parent runs no pause after this, and to the child it is an object in the making.
                    unsafe { raw::try_allocate_bytes(m, size).unwrap().write_bytes(0x58, size) };
                }
                step.wait();
                step.wait();
            });
            step.wait();
            let status = status_of_child(|| {
                m.collect_young();
                let shared = &mut shared.lock().unwrap();
                assert_eq!([holder.get(m).next.get(m).unwrap(), shared.get(m)].map(|node| node.value), [1; 2]);
                // The card and the root that the lost logs named must be logged anew.
                holder.get(m).next.set(m, node(m, 2, None));
                shared.set(m, node(m, 2, None));
                go_on(m, &kept);
                assert_eq!([holder.get(m).next.get(m).unwrap(), shared.get(m)].map(|node| node.value), [2; 2]);
            });
            step.wait();
            assert_eq!(status, 0);
        });
    });
}

#[test]
fn an_array_that_a_caught_thread_made_in_old_memory_can_be_written_though_it_never_moves() {
    alone(|collector| {
        let heap = builder(collector, "-Xms64m -Xmx64m -Xmn2m").build().unwrap();
        let (m, shared, step) = (&mut heap.attach().unwrap(), Mutex::new(None), Barrier::new(2));
        scope(|scope| {
            scope.spawn(|| {
                let m = &heap.attach().unwrap();
                *shared.lock().unwrap() = Some(m.root(m.alloc_slice(MIB, |_| Field::<u64>::null())));
                step.wait();
                step.wait();
            });
            step.wait();
            let status = status_of_child(|| {
                let array = shared.lock().unwrap().take().unwrap();
                m.collect_young();
                array.get(m)[MIB / 2].set(m, m.alloc(7));
                m.collect_young();
                assert_eq!(*array.get(m)[MIB / 2].get(m).unwrap(), 7);
            });
            step.wait();
            assert_eq!(status, 0);
        });
    });
}

#[test]
fn a_stop_that_is_waiting_for_the_forking_thread_is_called_off_in_the_child_only() {
    alone(|collector| {
        under(collector, "-XX:SafepointTimeoutDelay=1000000", |m, pauses| {
            let (kept, heap) = (list(m, 1000), m.heap().clone());
            m.safepoint().unwrap();
            scope(|scope| {
                let collector = scope.spawn(|| heap.attach().unwrap().collect());
                while !m.safepoint_due() {
                    std::thread::yield_now();
                }
                in_fork(|| go_on(m, &kept));
                m.blocking(|| collector.join().unwrap());
            });
            assert_eq!(pauses.count(PauseKind::Full), 1);
        });
    });
}

#[test]
fn a_thread_inside_a_drop_is_left_behind_with_the_frames_on_its_stack() {
    struct Waits(Arc<Barrier>);
    impl Drop for Waits {
        fn drop(&mut self) {
            self.0.wait();
            self.0.wait();
        }
    }
    alone(|collector| {
        let (heap, step) = (builder(collector, "").build().unwrap(), Arc::new(Barrier::new(2)));
        let kept = list(&mut heap.attach().unwrap(), 1000);
        let (sender, receiver) = mpsc::channel();
        scope(|scope| {
            scope.spawn(|| {
                let m = &mut heap.attach().unwrap();
                m.alloc(Untraced(Waits(Arc::clone(&step))));
                let mut slot = 0usize;
                sender.send((&raw mut slot).expose_provenance()).unwrap();
                // SAFETY: the slot holds null, and this process leaves it alone.
                unsafe { raw::with_frame(m, &raw mut slot, SlotKind::Wide, 1, Mutator::collect) };
            });
            step.wait();
            let status = status_of_child(|| {
                // SAFETY: in the child the stack is free memory, which a new thread would overwrite like this.
                unsafe { std::ptr::with_exposed_provenance_mut::<usize>(receiver.recv().unwrap()).write(0xbad0) };
                go_on(&mut heap.attach().unwrap(), &kept);
            });
            step.wait();
            assert_eq!(status, 0);
        });
    });
}

#[test]
fn a_listener_that_forks_or_waits_for_the_forking_thread_does_not_hang_the_fork() {
    alone(|collector| {
        let (hosts_lock, step) = (Arc::new(Mutex::new(())), Arc::new(Barrier::new(2)));
        let (wanted, arrived) = (Arc::clone(&hosts_lock), Arc::clone(&step));
        let heap = builder(collector, "").listener(move |event| {
            if let Event::PauseEnded(_) = event {
                let status = status_of_child(|| ());
                arrived.wait();
                drop(wanted.lock());
                assert_eq!(status, 0);
            }
        });
        let (heap, held) = (heap.build().unwrap(), hosts_lock.lock().unwrap());
        scope(|scope| {
            scope.spawn(|| heap.attach().unwrap().collect());
            step.wait();
            let statuses = [status_of_child(|| ()), status_of_child(|| drop(heap.attach()))];
            drop(held);
            assert!(statuses[0] == 0 && libc::WTERMSIG(statuses[1]) == libc::SIGABRT, "{statuses:?}");
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_publishes_counters_of_its_own_and_leaves_its_parents_alone() {
    let own_file = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let mut paths = maps.lines().filter_map(|line| line.split_whitespace().nth(5));
        paths
            .find(|path| path.contains("/hsperfdata_") && path.ends_with(&format!("/{}", std::process::id())))
            .map(String::from)
    };
    alone(|collector| {
        let mut m = builder(collector, "-XX:+UsePerfData").build().unwrap().attach().ok();
        let parents = own_file().unwrap();
        let before = std::fs::read(&parents).unwrap();
        in_fork(|| {
            m.as_mut().unwrap().collect();
            let own = own_file().unwrap();
            m = None;
            assert!(!std::fs::exists(own).unwrap());
        });
        assert!(std::fs::read(&parents).unwrap() == before);
    });
}
