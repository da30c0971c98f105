//! Generations, buffers and the heap's size.

use tenure::events::{Cause, PauseKind};
use tenure::{Collector, Field, Gc, Mutator, Trace};

use crate::support::*;
use crate::threads::on_threads;

#[test]
fn an_object_is_promoted_once_and_no_later_than_the_greatest_tenuring_threshold() {
    under_both("-XX:MaxTenuringThreshold=3", |m, pauses| {
        let list = list(m, 100);
        (0..5).for_each(|_| m.collect_young());
        let copied: Vec<_> = pauses.take().iter().map(|pause| (pause.survived, pause.promoted)).collect();
        let age = copied.iter().take_while(|&&copied| copied == (2400, 0)).count();
        assert!((1..=3).contains(&age) && copied[age..age + 2] == [(0, 2400), (0, 0)], "{copied:?}");
        check_list(m, &list, 100);
    });
}

#[test]
fn parallel_ignores_a_region_size_that_is_too_large_for_its_heap() {
    for size in ["16m", "512m"] {
        under(Collector::Parallel, &format!("-XX:G1HeapRegionSize={size}"), |m, _| {
            let list = list(m, 100);
            churn(m, 50 * MIB);
            check_list(m, &list, 100);
            assert_eq!(m.heap().statistics().max_heap, 16 * MIB);
        });
    }
}

#[test]
fn an_object_larger_than_eden_keeps_the_young_objects_that_it_was_born_with() {
    under_both("-Xmx32m -Xmn1m", |m, _| {
        for length in [300_000, 2_500_000] {
            m.reserve(8 * length + MIB).unwrap();
            let array = m.root(m.alloc_slice(length, |index| (index % 1000 == 0).then(|| m.alloc(index))));
            churn(m, 3 * MIB);
            shake(m);
            assert!(array.get(m).iter().flatten().map(|index| **index).eq((0..length).step_by(1000)));
        }
    });
}

#[test]
fn large_short_lived_arrays_are_reclaimed_without_a_full_collection() {
    for (size, has_references) in
        [600 * KIB, 3 * MIB, 12 * MIB].into_iter().flat_map(|size| [(size, false), (size, true)])
    {
        under_both(&format!("-Xmx128m {UNVERIFIED}"), |m, pauses| {
            for _ in 0..1024 * MIB / size {
                m.safepoint().unwrap();
                if has_references {
                    m.alloc_slice(size / 8, |_| Field::<u8>::null());
                } else {
                    block(m, size, 0).unwrap();
                }
            }
            assert_eq!(pauses.count(PauseKind::Full), 0, "{size} bytes, with references: {has_references}");
        });
    }
}

#[test]
fn a_young_pause_without_room_for_its_survivors_loses_nothing() {
    for workers in [1, 4] {
        under_both(&format!("-Xms16m -Xmn14m -XX:ParallelGCThreads={workers}"), |m, pauses| {
            let drops = Drops::default();
            let chain = |_| (0..200).fold(None, |next, value| Some(node(m, value, next))).unwrap();
            let chains: Vec<_> = (0..2400).map(chain).map(|chain| m.root(m.alloc((chain, drops.token())))).collect();
            let hashes: Vec<u64> = chains.iter().map(|chain| m.identity_hash(chain.get(m))).collect();
            m.alloc(drops.token());
            m.collect_young();
            assert!(pauses.any(|pause| pause.evacuation_failed));
            if m.heap().collector() == Collector::Parallel {
                assert_eq!(pauses.last().cause, Cause::EvacuationFailure);
            }
            churn(m, 4 * MIB);
            for (chain, hash) in chains.iter().zip(hashes) {
                check_list(m, &m.root(chain.get(m).0), 200);
                assert_eq!(m.identity_hash(chain.get(m)), hash);
            }
            assert_eq!(drops.count(), 1);
        });
    }
}

#[test]
fn the_heap_grows_with_its_live_data_and_shrinks_to_its_initial_size() {
    under_both(&format!("-Xms32m -Xmx512m {UNVERIFIED}"), |m, pauses| {
        let capacity = |m: &Mutator| m.heap().statistics().usage.capacity / MIB;
        assert_eq!(capacity(m), 32);
        let kept: Vec<_> = (0..6400).map(|_| m.safepoint().map(|()| m.root(m.alloc([0u64; 2047]))).unwrap()).collect();
        assert!((100..=512).contains(&capacity(m)));
        drop(kept);
        m.collect();
        assert_eq!(capacity(m), 32);
        assert!(!pauses.any(|pause| !(32 * MIB..=512 * MIB).contains(&pause.after.capacity)));
    });
}

#[test]
fn buffer_statistics_add_up_over_the_threads() {
    under_both("-Xmx64m -Xms64m -Xmn32m -XX:TLABSize=16k", |m, pauses| {
        let attached = std::sync::Barrier::new(2);
        on_threads(m, 2, |m, thread| {
            attached.wait();
            drop(list(m, 10_000 << (2 * thread)));
        });
        m.collect_young();
        let tlabs = pauses.last().tlabs.unwrap();
        let used = |counts: tenure::events::TlabCounts| {
            counts.allocated - counts.gc_waste - counts.slow_waste - counts.fast_waste + 24 * counts.slow_allocations
        };
        let mut by_thread: Vec<usize> = tlabs.threads.iter().map(|thread| used(thread.counts)).collect();
        by_thread.sort_unstable();
        assert_eq!((by_thread, used(tlabs.total)), (vec![240_000, 960_000], 1_200_000));
        assert_eq!((tlabs.total.fills, tlabs.max.fills), (15 + 59, 59));
    });
}

#[test]
fn a_busy_threads_buffer_grows_unless_resizing_is_off() {
    for (flag, grows) in [("-XX:+ResizeTLAB", true), ("-XX:-ResizeTLAB", false)] {
        under_both(&format!("-Xmx64m -Xmn4m -XX:TLABSize=8k {flag}"), |m, pauses| {
            while pauses.count(PauseKind::Young) < 4 {
                drop(list(m, 1000));
            }
            assert_eq!(pauses.last().tlabs.unwrap().threads[0].desired_size > 8 * KIB, grows);
        });
    }
}

#[test]
fn without_buffers_every_object_comes_from_the_shared_space() {
    under_both("-XX:-UseTLAB -Xmn1m", |m, pauses| {
        on_threads(m, 2, |m, _| {
            let list = list(m, 40_000);
            check_list(m, &list, 40_000);
        });
        assert!(pauses.any(|pause| pause.tlabs.is_some()));
        assert!(!pauses.any(|pause| pause.tlabs.as_ref().is_some_and(|tlabs| tlabs.total.fills > 0)));
    });
}

#[test]
fn memory_placement_and_tiny_task_queues_change_no_result() {
    for flags in ["-XX:+UseNUMA", "-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages", "-XX:TaskQueueSize=2"] {
        under_both(flags, |m, _| {
            let nodes = m.root(m.alloc_slice(40_000, |index| node(m, 0, Some(node(m, index as u64, None)))));
            churn(m, 8 * MIB);
            shake(m);
            assert!(nodes.get(m).iter().map(|node| node.next.get(m).unwrap().value).eq(0..40_000));
        });
    }
}

#[test]
fn the_statistics_are_the_sum_of_the_events() {
    under_both("-Xmn1m", |m, pauses| {
        let _list = list(m, 50_000);
        churn(m, 10 * MIB);
        m.collect();
        let (statistics, pauses) = (m.heap().statistics(), pauses.take());
        let totals = [statistics.young, statistics.mixed, statistics.full, statistics.marking];
        assert_eq!(totals.iter().map(|totals| totals.count).sum::<u64>(), pauses.len() as u64);
        assert_eq!(statistics.promoted, pauses.iter().map(|pause| pause.promoted as u64).sum());
        assert!((11 * MIB..14 * MIB).contains(&(statistics.allocated as usize)), "{statistics:?}");
    });
}

#[test]
fn a_list_of_ten_million_is_collected_dropped_and_torn_down_on_a_small_stack() {
    const LENGTH: usize = 10_000_000;
    #[derive(Trace)]
    struct Link<'m>(Option<Gc<'m, Link<'m>>>, Token);

    let test = || {
        for collector in collectors() {
            let drops = Drops::default();
            let list = |m: &Mutator| m.root((0..LENGTH).fold(None, |next, _| Some(m.alloc(Link(next, drops.token())))));
            let flags = format!("-Xms768m -Xmx768m -Xmn256m {UNVERIFIED}");
            under(collector, &flags, |m, _| {
                let list = list(m);
                m.collect_young();
                m.collect();
                assert_eq!((std::iter::successors(list.get(m), |link| link.0).count(), drops.count()), (LENGTH, 0));
                drop(list);
                m.collect();
                assert!(m.heap().statistics().usage.used() < MIB && drops.count() == LENGTH);
            });
            let mut outliving = None;
            under(collector, &flags, |m, _| outliving = Some(list(m)));
            assert_eq!(drops.count(), 2 * LENGTH);
        }
    };
    std::thread::Builder::new().stack_size(256 * KIB).spawn(test).unwrap().join().unwrap();
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build measures the queues")]
fn the_mark_stack_stays_shallow_however_tangled_the_graph() {
    under_both("-XX:TaskQueueSize=16", |m, pauses| {
        let tangle = Tangle::new(m, 100_000);
        m.collect();
        let deepest = pauses.last().workers.iter().map(|worker| worker.queue.unwrap().longest_overflow).max().unwrap();
        assert!((16 * 16..1000).contains(&deepest), "{deepest}");
        tangle.check(m);
    });
}
