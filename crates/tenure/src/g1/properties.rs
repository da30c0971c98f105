//! G1's region sets under random use, and its policy for any history of measurements.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;

use super::heap_state::HeapState;
use super::policy::{self, Policy};
use super::predictor::Sample;
use super::sets::Sets;
use crate::address::{Span, WORD};
use crate::collect::smallest_eden;
use crate::memory::{HeapRegions, Memory, RegionIndex, RegionKind, any_limit};
use crate::options::Options;

const REGION: usize = 64 << 10;

#[derive(Debug, Clone)]
enum Step {
    Take(RegionKind),
    TakeRun { bytes: usize },
    Free(Index),
    Shrink { bytes: usize },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => prop::sample::select(&[RegionKind::Eden, RegionKind::Survivor, RegionKind::Old][..]).prop_map(Step::Take),
        2 => (REGION / WORD / 2..6 * REGION / WORD).prop_map(|words| Step::TakeRun { bytes: words * WORD }),
        4 => any::<Index>().prop_map(Step::Free),
        1 => (0..8 * REGION).prop_map(|bytes| Step::Shrink { bytes }),
    ]
}

fn release(sets: &mut Sets, memory: &Memory, regions: &HeapRegions, extent: Span) {
    let first = regions.index_of(extent.start);
    match regions[first].kind() {
        RegionKind::Eden => sets.eden.remove(regions, first),
        RegionKind::Survivor => sets.survivor.remove(regions, first),
        RegionKind::Old => sets.old.remove(regions, first),
        _ => sets.humongous.remove(regions, first),
    }
    sets.release(memory, regions, extent);
}

fn time() -> impl Strategy<Value = Duration> {
    (0..=33u32).prop_flat_map(|bits| 0..1u64 << bits).prop_map(Duration::from_nanos)
}

/// One interval and its pause. Each index stands for a share of the most that its figure could be.
#[derive(Debug, Clone)]
struct Interval {
    old: Index,
    allocated: Index,
    survivors: Index,
    cards: Index,
    threads: usize,
    times: [Duration; 5],
    has_candidates: bool,
    failed: bool,
}

prop_compose! {
    fn interval()(
        [old, allocated, survivors, cards] in any::<[Index; 4]>(),
        threads in 1..64usize,
        times in [(); 5].map(|()| time()),
        has_candidates in prop::bool::weighted(0.2),
        failed in prop::bool::weighted(0.1),
    ) -> Interval {
        Interval { old, allocated, survivors, cards, threads, times, has_candidates, failed }
    }
}

proptest! {
    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs a reserved range")]
    fn each_region_has_one_owner_and_a_request_fails_only_without_room(steps in prop::collection::vec(step(), 0..100)) {
        let memory = Memory::for_test(32 * REGION);
        let regions = HeapRegions::new(&memory).unwrap();
        let (mut sets, mut held) = (Sets::new(&regions), Vec::<Span>::new());
        let is_free = |held: &[Span], index: RegionIndex| !held.iter().any(|span| span.covers(regions.span(index)));
        for step in steps {
            let free: Vec<bool> = regions.indices().map(|index| is_free(&held, index)).collect();
            let has_stretch = |count| free.windows(count).any(|stretch| !stretch.contains(&false));
            let taken = match step {
                Step::Take(kind) => {
                    let index = sets.take(&memory, &regions, kind, None);
                    prop_assert_eq!(index.map(|index| regions[index].kind()), has_stretch(1).then_some(kind));
                    index.map(|index| regions.span(index))
                }
                Step::TakeRun { bytes } => {
                    let run = sets.take_run(&memory, &regions, bytes);
                    prop_assert_eq!(run.map(Span::len), has_stretch(bytes.div_ceil(REGION)).then_some(bytes));
                    run.map(|run| run.align_outward(REGION))
                }
                Step::Free(position) => {
                    if !held.is_empty() {
                        release(&mut sets, &memory, &regions, held.swap_remove(position.index(held.len())));
                    }
                    None
                }
                Step::Shrink { bytes } => {
                    sets.shrink_by(&memory, &regions, bytes);
                    None
                }
            };
            prop_assert!(taken.into_iter().flat_map(|span| regions.under(span)).all(|index| is_free(&held, index)));
            held.extend(taken);
            let held_regions = held.iter().map(|span| span.len() / REGION).sum::<usize>();
            prop_assert_eq!(sets.available() + held_regions, regions.count());
            prop_assert_eq!(memory.region_table.committed_bytes(), (held_regions + sets.free.len()) * REGION);
            prop_assert!(held.iter().all(|&span| memory.region_table.runs(span, false).is_empty()));
            prop_assert_eq!(sets.verify(&memory, &regions), Ok(()));
        }
    }

    #[test]
    fn whatever_is_measured_eden_fits_mixed_pauses_progress_and_delays_are_short(
        limit in any_limit(),
        goal in prop::sample::select(&[1, 10, 200, u64::MAX][..]),
        young in prop::sample::select(&["", "-Xmn64k", "-Xmn1m"][..]),
        history in prop::collection::vec(interval(), 1..40),
    ) {
        let options = Options::from_flags(&format!("-Xmx{limit} -XX:MaxGCPauseMillis={goal} {young}"));
        let (mut policy, mut is_marking) = (Policy::new(&options, limit, REGION), false);
        for Interval { old, allocated, survivors, cards, threads, times, has_candidates, failed } in history {
            let (old, [mutator_time, card_time, copy_time, bookkeeping_time, fixed_time]) = (old.index(limit + 1), times);
            let now = HeapState { old, available: limit - old, threads, is_marking, has_candidates, ..HeapState::default() };
            let interval = policy.plan_interval(HeapState { is_all_old: !has_candidates, ..now });
            let (policy::Interval::Eden(eden) | policy::Interval::Pretenured(eden), least) = (interval, smallest_eden(threads));
            prop_assert!((least..=now.available.max(least)).contains(&eden), "{interval:?} in {now:?}");
            prop_assert!(!has_candidates || interval == policy::Interval::Eden(eden));
            prop_assert!(!(is_marking && policy.wants_marking()) && policy.card_limit() > 0);

            let mut fits = policy.mixed_budget(eden, 0, now);
            let region = (now.available / 16).max(REGION);
            let taken = (0..100).take_while(|_| fits(region, 100)).count();
            prop_assert!((1..=(now.available / region).max(1)).contains(&taken), "{taken} in {now:?}");
            drop(fits);
            let delay = policy.delay_for(REGION, false, now.available, now.supply).map(|(delay, _)| delay);
            prop_assert!(delay.is_none_or(|delay| is_marking && delay <= options.pause_goal / 2), "{delay:?}");

            let eden = allocated.index(eden + 1);
            let (copied, cards) = (survivors.index(eden + 1), cards.index(1 << 20));
            let sample = Sample { eden, eden_survivors: copied, copied, work: copied, failed, ..Sample::default() };
            let sample = Sample { dirty_cards: cards, scanned_cards: cards, is_mixed: has_candidates, ..sample };
            let sample = Sample { card_time, copy_time, bookkeeping_time, fixed_time, ..sample };
            policy.note_evacuation(sample, [0; 16], copied, REGION);
            policy.note_interval(eden, copied, mutator_time, now);
            if failed {
                policy.note_full(now, copy_time, eden);
                prop_assert!(policy.capacity() >= (old + eden).min(limit));
                is_marking = false;
            } else if std::mem::take(&mut is_marking) {
                policy.note_cycle_end(old, old / 2, Some(fixed_time));
            } else if policy.wants_marking() {
                policy.note_cycle_start(now, true);
                is_marking = true;
            }
            prop_assert!((options.initial_heap..=limit).contains(&policy.capacity()));
        }
    }
}
