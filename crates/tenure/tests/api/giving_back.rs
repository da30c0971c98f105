//! Memory goes back without being asked, and a heap that is using its memory does not pay for that.
//!
//! Time passes by allocation under the modelled clock, or by offers of idle time. Only the tests of the timer wait.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tenure::events::{Cause, Event, PauseKind};
use tenure::{Collector, Field, GcRoot, Heap, Mutator, Untraced, Weak};

#[cfg(not(windows))]
use crate::footprint::{resident, thread_count};
use crate::support::*;
#[cfg(windows)]
use crate::windows::{resident, thread_count};

const SECOND: Duration = Duration::from_secs(1);
/// A period of 50 ms, which the modelled clock counts for about 100 MB of allocation.
const MODELLED: &str = "-Xmx1g -XX:UncommitDelay=50 -XX:+UseModelledClock -XX:-VerifyBeforeGC -XX:-VerifyAfterGC";
const TIMED: &str = "-Xmx1g -XX:UncommitDelay=10 -XX:-VerifyBeforeGC -XX:-VerifyAfterGC";

type Hoard = GcRoot<[Field<'static, [u64]>]>;

/// Blocks of 4 KiB, each filled with its index.
fn hoard(m: &mut Mutator, bytes: usize) -> Hoard {
    let hoard = m.root(m.alloc_slice(bytes / (4 * KIB), |_| Field::<[u64]>::null()));
    for index in 0..bytes / (4 * KIB) {
        m.safepoint().unwrap();
        hoard.get(m)[index].set(m, block(m, 4 * KIB, index as u64).unwrap());
    }
    hoard
}

#[track_caller]
fn check_hoard(m: &Mutator, hoard: &Hoard) {
    assert!(hoard.get(m).iter().zip(0..).all(|(block, index)| block.get(m).unwrap().iter().all(|&word| word == index)));
}

#[track_caller]
fn wait_until(is_so: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < 100 * SECOND, "{} bytes in {} threads", resident(), thread_count());
        std::thread::sleep(SECOND / 200);
    }
}

#[test]
fn a_busy_heap_shrinks_to_its_live_data_when_a_phase_ends() {
    alone(|collector| {
        under(collector, MODELLED, |m, _| {
            let (before, kept, phase) = (resident(), hoard(m, 10 * MIB), hoard(m, 150 * MIB));
            churn(m, 500 * MIB);
            assert!(resident() > before + 150 * MIB);
            drop(phase);
            churn(m, 1200 * MIB);
            assert!(resident() < before + 48 * MIB, "{}", resident() - before);
            check_hoard(m, &kept);
        });
    });
}

#[test]
fn a_busy_heap_whose_data_lives_gets_no_pause_and_no_collection_for_it() {
    under_both(MODELLED, |m, pauses| {
        let kept = hoard(m, 40 * MIB);
        churn(m, 500 * MIB);
        pauses.take();
        churn(m, 2000 * MIB);
        assert!(!pauses.any(|pause| pause.kind != PauseKind::Young || pause.cause == Cause::Idle));
        let surveys = pauses.take().iter().filter(|pause| pause.phases.iter().any(|phase| phase.0 == "Survey")).count();
        assert!((1..=6).contains(&surveys), "{surveys}");
        check_hoard(m, &kept);
    });
}

#[test]
fn a_chosen_initial_heap_is_never_given_back() {
    alone(|collector| {
        under(collector, &format!("{MODELLED} -Xms64m -XX:+AlwaysPreTouch"), |m, _| {
            drop(hoard(m, 120 * MIB));
            while m.collect_idle(SECOND) {}
            // Windows counts the program's code too.
            let most = if cfg!(windows) { 104 } else { 88 } * MIB;
            assert!((64 * MIB..most).contains(&resident()), "{}", resident());
            m.collect();
            assert!(resident() > 64 * MIB);
        });
    });
}

#[test]
fn idle_time_in_one_piece_or_in_slices_brings_a_heap_down_to_its_live_data() {
    alone(|collector| {
        for (slice, goal) in [(60 * SECOND, 200), (SECOND / 2, 200), (SECOND / 50, 5)] {
            // Only G1 can collect in slices.
            if goal == 5 && collector == Collector::Parallel {
                continue;
            }
            under(collector, &format!("-Xmx1g -XX:MaxGCPauseMillis={goal} {UNVERIFIED}"), |m, pauses| {
                let (before, phase, kept) = (resident(), hoard(m, 100 * MIB), hoard(m, 4 * MIB));
                let weak = m.root(m.alloc(Weak::new(m, phase.get(m))));
                drop(phase);
                pauses.take();
                assert!((0..10_000).any(|_| !m.collect_idle(slice)));
                assert!(resident() < before + 12 * MIB, "{} in slices of {slice:?}", resident() - before);
                assert!(weak.get(m).get(m).is_none() && (goal > 5 || pauses.count(PauseKind::Full) == 0));

                pauses.take();
                assert!(!m.collect_idle(slice) && pauses.count(PauseKind::Full) == 0);
                check_hoard(m, &kept);
            });
        }
    });
}

#[test]
fn a_collection_that_would_fit_a_whole_slice_of_idle_time_asks_for_another() {
    let slice_start = Arc::new(Mutex::new(None::<Instant>));
    let to_use_up = Arc::clone(&slice_start);
    let builder = builder(Collector::Parallel, &format!("-Xmx1g {UNVERIFIED}")).listener(move |event| {
        if let Some(start) = to_use_up.lock().unwrap().take_if(|_| matches!(event, Event::PauseEnded(_))) {
            // What is left is less than the estimate for collecting the hoard.
            std::thread::sleep((SECOND - SECOND / 40).saturating_sub(start.elapsed()));
        }
    });
    let m = &mut builder.build().unwrap().attach().unwrap();
    drop(hoard(m, 100 * MIB));
    *slice_start.lock().unwrap() = Some(Instant::now());
    while m.collect_idle(SECOND) {}
    assert!(slice_start.lock().unwrap().is_none() && m.heap().statistics().usage.used() < MIB);
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_heap_that_has_given_memory_back_faults_none_in_ahead() {
    alone(|collector| {
        under(collector, "-Xmx1g -XX:-VerifyBeforeGC -XX:-VerifyAfterGC", |m, _| {
            let (before, _hoard) = (resident(), hoard(m, 320 * MIB));
            while m.collect_idle(SECOND) {}
            // Anything that had been asked for would have come before its thread left.
            m.blocking(|| wait_until(|| !crate::footprint::has_thread("tenure-toucher")));
            assert!(resident() < before + 340 * MIB, "{} MiB", (resident() - before) / MIB);
        });
    });
}

#[test]
fn what_is_given_back_holds_nothing() {
    under_both("-Xmx64m -XX:+UseModelledClock", |m, _| {
        let mut kept = Vec::new();
        for round in 0..12 {
            let pinned = m.alloc_pinned(3000, round as u8);
            kept.push((pinned, list(m, 3000), hoard(m, (round % 3 + 1) * 300 * KIB)));
            if round % 2 == 1 {
                kept.swap_remove(round / 4);
            }
            churn(m, 3 * MIB);
            if round % 3 == 0 {
                m.collect()
            } else {
                while m.collect_idle(SECOND) {}
            }
            for (pinned, list, hoard) in &kept {
                assert!(pinned.iter().all(|&byte| byte == pinned[0]));
                check_list(m, list, 3000);
                check_hoard(m, hoard);
            }
        }
    });
}

#[test]
fn short_offers_take_the_young_pauses_out_of_an_event_loops_frames() {
    under_both(&format!("-Xmx64m -Xmn4m {UNVERIFIED}"), |m, pauses| {
        for _ in 0..200 {
            churn(m, 256 * KIB);
            m.collect_idle(SECOND / 4);
        }
        assert!(!pauses.any(|pause| pause.cause != Cause::Idle || pause.kind != PauseKind::Young));
        assert!((10..30).contains(&pauses.count(PauseKind::Young)));
        assert!(!m.collect_idle(Duration::ZERO));
        m.collect_idle(Duration::MAX);
    });
}

/// Heaps with the default limit, each with 96 KB alive after it has been through its eden.
fn small_heaps(collector: Collector, flags: &str, count: usize, finish: fn(&mut Mutator)) -> Vec<(Heap, List)> {
    let small = |_| {
        // With 32 bits, there are addresses for only a few of those, and Wine keeps a byte for each reserved page.
        let limit = (usize::BITS == 32 || cfg!(windows)).then_some("-Xmx24m");
        let heap =
            Heap::builder().collector(collector).flags([flags].into_iter().chain(limit)).unwrap().build().unwrap();
        let m = &mut heap.attach().unwrap();
        let list = list(m, 4000);
        churn(m, 9 * MIB);
        finish(m);
        (heap, list)
    };
    (0..count).map(small).collect()
}

#[test]
fn small_heaps_come_near_their_live_data_at_a_collection() {
    alone(|collector| {
        let before = resident();
        let heaps = small_heaps(collector, "-XX:UncommitDelay=0", 40, Mutator::collect);
        let each = (resident() - before) / heaps.len();
        assert!(each < 300 * KIB, "{each} bytes");
    });
}

#[test]
fn parked_heaps_share_one_thread_which_leaves_when_they_have_shrunk() {
    alone(|collector| {
        let (before, threads) = (resident(), thread_count());
        let heaps = small_heaps(collector, "-XX:UncommitDelay=10", 40, |_| ());
        wait_until(|| resident() < before + heaps.len() * 300 * KIB && thread_count() == threads);
        for (heap, list) in &heaps {
            let m = &mut heap.attach().unwrap();
            check_list(m, list, 4000);
            churn(m, MIB);
        }
        assert!(thread_count() <= threads + 1);
        drop(heaps);
        wait_until(|| thread_count() == threads);
    });
}

#[test]
fn a_heap_shrinks_when_a_root_goes_long_after_all_its_threads_have() {
    alone(|collector| {
        // Even what stays alive is too much for this goal. That leaves G1 to marking, whose pauses no mutator runs.
        let heap = builder(collector, &format!("{TIMED} -XX:MaxGCPauseMillis=5")).build().unwrap();
        let m = &mut heap.attach().unwrap();
        let (before, kept, phase) = (resident(), hoard(m, 2 * MIB), hoard(m, 80 * MIB));
        churn(m, 30 * MIB);
        m.blocking(|| {
            wait_until(|| heap.statistics().usage.eden.used < MIB && resident() < before + 100 * MIB);
            drop(phase);
            wait_until(|| resident() < before + 8 * MIB);
        });
        assert!(collector == Collector::Parallel || heap.statistics().full.count == 0);
        check_hoard(m, &kept);
    });
}

#[test]
fn a_thread_that_polls_and_allocates_nothing_runs_the_pauses_itself() {
    alone(|collector| {
        let me = std::thread::current().id();
        let threads = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&threads);
        let heap = builder(collector, TIMED).listener(move |_| seen.lock().unwrap().push(std::thread::current().id()));
        let m = &mut heap.build().unwrap().attach().unwrap();
        let (before, started) = (resident(), Instant::now());
        drop(hoard(m, 40 * MIB));
        while resident() > before + 4 * MIB {
            m.safepoint().unwrap();
            assert!(started.elapsed() < 100 * SECOND);
        }
        assert!(threads.lock().unwrap().iter().all(|&thread| thread == me));
    });
}

#[cfg(unix)]
#[test]
fn a_forked_child_gives_back_by_itself() {
    alone(|collector| {
        let m = &mut builder(collector, TIMED).build().unwrap().attach().unwrap();
        let (before, phase) = (resident(), hoard(m, 40 * MIB));
        // SAFETY: the child uses only the heap, and never returns.
        unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                drop(phase);
                let wait = || m.blocking(|| wait_until(|| resident() < before + 8 * MIB));
                libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(wait)).is_err().into());
            }
            m.blocking(|| libc::waitpid(child, &mut status, 0));
            assert_eq!(status, 0);
        }
    });
}

/// Runs a function when it is dropped.
struct OnDrop(Option<Box<dyn FnOnce() + Send + Sync>>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// A heap that has no mutator left, and a dead object whose drop gets `work`'s result to run.
fn abandoned<F: FnOnce() + Send + Sync + 'static>(
    collector: Collector,
    ended: Sender<()>,
    work: impl FnOnce(&Heap) -> F,
) -> Heap {
    let ends = OnDrop(Some(Box::new(move || _ = ended.send(()))));
    let heap = builder(collector, TIMED).listener(move |_: Event<'_>| _ = &ends).build().unwrap();
    let m = &mut heap.attach().unwrap();
    m.alloc(Untraced(OnDrop(Some(Box::new(work(&heap))))));
    // Without a poll, which might run the pause here.
    block(m, MIB, 0).unwrap();
    heap
}

#[test]
fn a_drop_that_blocks_holds_up_no_other_heap_and_its_own_ends_after_it() {
    static GATE: Mutex<()> = Mutex::new(());
    for collector in collectors() {
        let (gate, (began, has_begun), (ended, has_ended)) = (GATE.lock().unwrap(), channel(), channel());
        let heaps = [(); 2].map(|()| {
            let began = began.clone();
            abandoned(collector, ended.clone(), |_| move || drop((began.send(()), GATE.lock())))
        });
        let have_begun = (0..2).all(|_| has_begun.recv_timeout(100 * SECOND).is_ok());
        drop(gate);
        drop(heaps);
        assert_eq!((have_begun, has_ended.try_iter().count()), (true, 2));
    }
}

#[test]
fn a_drop_on_the_librarys_thread_may_let_go_of_the_last_handle() {
    for collector in collectors() {
        let (ended, has_ended) = channel();
        drop(abandoned(collector, ended, |heap| {
            let heap = heap.clone();
            move || drop(heap)
        }));
        has_ended.recv_timeout(100 * SECOND).unwrap();
    }
}

#[test]
fn a_requested_collection_runs_the_drops_of_a_pause_that_the_timer_has_put_before_it() {
    for (collector, is_local) in collectors().flat_map(|it| [(it, true), (it, false)]) {
        let (home, (ended, has_ended), drops) = (std::thread::current().id(), channel(), Drops::default());
        let builder = builder(collector, TIMED).listener(move |event: Event<'_>| {
            if matches!(event, Event::PauseEnded(_)) && std::thread::current().id() != home {
                _ = ended.send(());
            }
        });
        let heap = if is_local { builder.build_local() } else { builder.build() }.unwrap();
        let (held, m, has_ended) = (heap.hold_drops(), &mut heap.attach().unwrap(), Mutex::new(has_ended));
        // The collection begins with this drop, and the timer stands in for a thread that is running drops.
        let await_timer = move || has_ended.lock().unwrap().recv_timeout(100 * SECOND).unwrap();
        m.alloc(Untraced(OnDrop(Some(Box::new(await_timer)))));
        m.collect_young();
        block(m, MIB, 0).unwrap();
        m.alloc(drops.token());
        drop(held);
        m.collect();
        assert_eq!(drops.count(), 1);
    }
}

#[test]
fn held_drops_stay_held_while_the_heap_shrinks() {
    for collector in collectors() {
        let (heap, drops) = (builder(collector, TIMED).build().unwrap(), Drops::default());
        let (held, m) = (heap.hold_drops(), &mut heap.attach().unwrap());
        m.alloc(drops.token());
        block(m, MIB, 0).unwrap();
        m.blocking(|| wait_until(|| held.are_waiting()));
        assert_eq!(drops.count(), 0);
        drop(held);
        m.blocking(|| wait_until(|| drops.count() == 1));
    }
}

#[test]
fn the_memory_of_objects_whose_drops_were_held_goes_back_once_they_have_run() {
    alone(|collector| {
        under(collector, &format!("-Xmx1g {UNVERIFIED}"), |m, _| {
            let (before, drops, held) = (resident(), Drops::default(), m.heap().hold_drops());
            let phase: Vec<_> = (0..10_000).map(|_| m.root(m.alloc((drops.token(), [1u64; 500])))).collect();
            m.collect();
            drop(phase);
            (0..5).for_each(|_| while m.collect_idle(60 * SECOND) {});
            m.blocking(|| held.run()).unwrap();
            while m.collect_idle(60 * SECOND) {}
            assert!(drops.count() == 10_000 && resident() < before + 8 * MIB, "{}", resident() - before);
        });
    });
}
