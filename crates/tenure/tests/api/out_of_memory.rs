//! The limit: what cannot fail, how failure arrives, and going on afterwards.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenure::events::{Cause, PauseKind};
use tenure::{External, GcRoot, Mutator, OutOfMemory};

use crate::support::*;
use crate::threads::on_threads;

/// Keeps blocks of `size` bytes, which are within the credit, until a safepoint fails.
pub fn fill(m: &mut Mutator, size: usize) -> (Vec<GcRoot<[u64]>>, OutOfMemory) {
    let mut kept = Vec::new();
    loop {
        match m.safepoint() {
            Ok(()) => kept.push(m.root(block(m, size, kept.len() as u64).unwrap())),
            Err(error) => return (kept, error),
        }
    }
}

#[test]
fn impossible_requests_fail_without_a_collection() {
    under_both("", |m, pauses| {
        for length in [16 * MIB + 1, isize::MAX as usize, usize::MAX / 8 + 2, usize::MAX] {
            let bytes = m.retry(|m| m.try_alloc_slice(length, |_| 0u8).map(drop)).unwrap_err();
            let words = m.try_alloc_tailed(1u8, length, |_| 0u64).unwrap_err();
            let external = m.retry(|m| External::new(m, length)).unwrap_err();
            for error in [bytes, words, external, m.reserve(length).unwrap_err()] {
                assert!(error.requested() >= length && error.limit() == 16 * MIB, "{error}");
                assert!(error.to_string().contains("-Xmx"));
            }
        }
        assert!(panic_message(|| m.alloc_slice(usize::MAX, |_| 0u8)).starts_with("out of memory"));
        let list = list(m, 100);
        check_list(m, &list, 100);
        assert!(pauses.take().is_empty());
    });
}

#[test]
fn exhaustion_arrives_at_a_safepoint_when_the_heap_is_nearly_all_live() {
    for (flags, limit) in [("-Xmx1m", MIB), ("-Xmx4m", 4 * MIB), ("-Xmx32m", 32 * MIB)] {
        under_both(&format!("{flags} {}", if limit > MIB { UNVERIFIED } else { "" }), |m, pauses| {
            let (kept, error) = fill(m, KIB);
            assert_eq!(pauses.last().kind, PauseKind::Full);
            assert!(error.to_string().contains("in use after a full collection"), "{error}");
            assert!((limit / 100 * 85..=limit).contains(&(kept.len() * KIB)), "{} KiB of {limit}", kept.len());
            assert!(kept.iter().zip(0..).all(|(block, index)| block.get(m)[125] == index));
        });
    }
}

#[test]
fn the_heap_recovers_from_exhaustion_a_hundred_times() {
    under_both(&format!("-Xmx2m {UNVERIFIED}"), |m, _| {
        for round in 0..100 {
            let blocks = fill(m, 4 * KIB).0.len();
            assert!(blocks > 400, "{blocks} blocks in round {round}");
        }
    });
}

#[test]
fn allocation_that_never_polls_goes_on_in_the_whole_heap_and_then_fails() {
    under_both("-Xmn1m", |m, pauses| {
        let blocks: Vec<_> = (0..).map_while(|index| block(m, KIB, index).ok()).collect();
        assert!(blocks.len() > 14 * KIB && pauses.take().is_empty(), "{}", blocks.len());
        let mut holder = m.root(blocks.into_iter().step_by(10).collect::<Vec<_>>());
        m.safepoint().unwrap();
        holder.borrow_mut(m).truncate(1000);
        shake(m);
        assert!(holder.borrow(m).iter().map(|block| block[0]).eq((0..10_000).step_by(10)));
    });
}

/// Has another thread take everything that the heap has free, without collecting.
fn exhaust_from_elsewhere(m: &Mutator) {
    let heap = m.heap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let m = heap.attach().unwrap();
            [KIB, 16].into_iter().for_each(|size| while block(&m, size, 0).is_ok() {});
        });
    });
}

#[test]
fn the_credit_and_a_reservation_hold_though_another_thread_takes_all_the_rest() {
    under_both("", |m, _| {
        m.safepoint().unwrap();
        exhaust_from_elsewhere(m);
        assert!((0..Mutator::CREDIT / 64).all(|_| block(m, 64, 0).is_ok()));
        for piece in [64, 300 * KIB, 3 * MIB] {
            m.reserve(3 * MIB).unwrap();
            exhaust_from_elsewhere(m);
            let kept = m.root((0..3 * MIB / piece).map(|_| block(m, piece, 7).unwrap()).collect::<Vec<_>>());
            shake(m);
            assert!(kept.borrow(m).iter().all(|block| block.last() == Some(&7)));
        }
    });
}

#[test]
fn threads_that_poll_reserve_or_retry_never_fail_on_garbage_alone() {
    under_both(&format!("-Xmx8m {UNVERIFIED}"), |m, _| {
        let is_over = AtomicBool::new(false);
        on_threads(m, 4, |m, thread| {
            for _ in (0..100).take_while(|_| !is_over.load(Relaxed)) {
                match thread {
                    0 => assert!(m.reserve(MIB).is_ok() && block(m, MIB, 0).is_ok()),
                    1 => drop(rooted_block(m, MIB, 0)),
                    // It takes whatever is free, and leaves it as garbage.
                    2 => m.safepoint().map(|()| while block(m, 16 * KIB, 0).is_ok() {}).unwrap(),
                    _ => churn(m, MIB),
                }
            }
            is_over.store(true, Relaxed);
        });
    });
}

#[test]
fn compaction_makes_room_for_a_larger_array_among_large_ones() {
    under_both("-Xmx32m", |m, pauses| {
        let array = |index| m.retry(|m| Ok(m.root(block(m, 2 * MIB, index)?))).ok();
        let arrays: Vec<_> = (0..).map_while(array).collect();
        assert!(arrays.len() >= 15, "{}", arrays.len());
        let kept: Vec<_> = arrays.into_iter().step_by(2).collect();
        pauses.take();
        let larger = rooted_block(m, 14 * MIB, 99);
        assert!(pauses.count(PauseKind::Full) > 0 && larger.get(m).last() == Some(&99));
        assert!(kept.iter().zip(0..).all(|(array, index)| array.get(m).iter().all(|&word| word == 2 * index)));
    });
}

#[test]
fn a_heap_that_is_99_percent_live_fails_rather_than_collect_for_ever() {
    under_both(&format!("-Xmx64m -XX:-UseGCOverheadLimit {UNVERIFIED}"), |m, _| {
        assert!(fill(m, 4 * KIB).0.len() * 4 * KIB > 64 * MIB / 100 * 97);
    });
    under_both(&format!("-Xmx64m {UNVERIFIED}"), |m, pauses| {
        let mut kept = Vec::new();
        while kept.len() < 64 * 256 * 99 / 100 {
            match block(m, 4 * KIB, 0) {
                Ok(block) => kept.push(m.root(block)),
                Err(_) if pauses.count(PauseKind::Full) < 20 => m.collect(),
                Err(error) => panic!("{} blocks: {error}", kept.len()),
            }
        }
        pauses.take();
        for index in (0..kept.len()).cycle() {
            let Ok(()) = m.safepoint() else { break };
            kept[index].set(m, block(m, 4 * KIB, 0).unwrap());
            assert!(pauses.count(PauseKind::Young) + pauses.count(PauseKind::Full) < 100, "{:?}", pauses.last());
        }
    });
}

#[test]
fn external_bytes_count_toward_the_limit_until_their_token_goes() {
    under_both("", |m, _| {
        let mut token = External::new(m, 10 * MIB).unwrap();
        assert_eq!(m.heap().statistics().usage.external, 10 * MIB);
        assert!(m.retry(|m| External::new(m, 7 * MIB)).is_err() && token.resize(m, 17 * MIB).is_err());
        assert!((5 * KIB..=6 * KIB).contains(&fill(m, KIB).0.len()));
        token.resize(m, MIB).unwrap();
        assert!(fill(m, KIB).0.len() > 13 * KIB);
        drop(token);
        assert_eq!(m.heap().statistics().usage.external, 0);
    });
}

#[test]
fn small_objects_that_own_much_outside_the_heap_drive_collection() {
    // With the longer queue the owners are old by the time that they die.
    for queue_length in [1, 40] {
        under_both(&format!("-Xmx1g {UNVERIFIED}"), |m, pauses| {
            let mut queue: Vec<_> = (0..queue_length).map(|_| None).collect();
            for index in 0..10_000 {
                m.safepoint().unwrap();
                queue[index % queue_length] = Some(m.root(m.alloc(External::new(m, 10 * MIB).unwrap())));
            }
            assert!(pauses.any(|pause| pause.cause == Cause::ExternalMemory));
            assert!(queue_length > 1 || !pauses.any(|pause| pause.before.external > 256 * MIB));
        });
    }
}

#[test]
fn a_heap_that_fills_among_large_requests_does_not_pause_for_each_buffer() {
    under_both(&format!("-XX:+UseModelledClock -XX:ParallelGCThreads=1 {UNVERIFIED}"), |m, pauses| {
        let (mut kept, mut count) = (list(m, 1), 0);
        while m.safepoint().is_ok() {
            if count % 50_000 == 0 {
                let _ = block(m, 100 * KIB, 0);
            }
            count += 1;
            m.alloc([0u64; 3]);
            kept.set(m, node(m, count, Some(kept.get(m))));
        }
        let pauses = pauses.take().len();
        assert!(count > 500_000 && pauses < 300, "{count} nodes, {pauses} pauses");
    });
}
