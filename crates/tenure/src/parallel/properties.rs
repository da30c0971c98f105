//! The Parallel collector's layout and policy, for any history of measurements.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;

use super::area::Area;
use super::layout::Layout;
use super::policy::{Policy, Sizes};
use super::runs::Runs;
use crate::address::{Address, Span, WORD};
use crate::collect::{Run, smallest_eden};
use crate::memory::{Label, Memory, any_limit};
use crate::object::{self, ObjectRef};
use crate::options::Options;

const REGION: usize = 64 << 10;

fn up_to_bits(most: u32) -> impl Strategy<Value = usize> {
    (0..=most).prop_flat_map(|bits| 0..1usize << bits)
}

fn time() -> impl Strategy<Value = Duration> {
    (0..=33u32).prop_flat_map(|bits| 0..1u64 << bits).prop_map(Duration::from_nanos)
}

/// Sizes in whole words, from one word to several regions.
fn size() -> impl Strategy<Value = usize> {
    prop_oneof![1..16usize, 1..1024usize, 1..20_000usize].prop_map(|words| words * WORD)
}

proptest! {
    #[test]
    fn an_area_hands_out_its_memory_once_stays_walkable_and_refuses_only_what_fits_nowhere(
        kept in prop::collection::btree_set(0..16usize, 0..8),
        (first, last) in (0..4usize, 4..=16usize),
        label in prop::sample::select(&[Label::Young, Label::Old][..]),
        requests in prop::collection::vec((size(), size(), prop::option::of(any::<Index>())), 1..60),
    ) {
        let memory = Memory::for_test(16 * REGION);
        let region = |index: usize| Span::at(memory.span.start + index * REGION, REGION);
        let mut taken: Vec<Span> = kept.iter().map(|&index| region(index)).collect();
        for &run in &taken {
            memory.commit(run).unwrap();
            // SAFETY: the test owns the heap, and this is committed.
            unsafe { object::fill(run) };
        }
        let runs = Runs::new(taken.iter().map(|&span| Run { span, is_young: false }), Vec::new());
        let (area, range) = (Area::default(), Span::new(region(first).start, region(last).start));
        area.reset(range);

        let overlap = |a: Span, b: Span| a.start < b.end && b.start < a.end;
        for (a, b, used) in requests {
            let (least, desired, before) = (a.min(b), a.max(b), area.hull());
            let Some(mut span) = area.allocate_growing(&memory, &runs, label, least, desired) else {
                let starts = kept.iter().map(|&index| region(index).end.max(before.end)).chain([before.end]);
                for place in starts.map(|start| Span::at(start, least)).filter(|&place| range.covers(place)) {
                    prop_assert!(kept.iter().any(|&index| overlap(region(index), place)), "{place:?} was free");
                }
                prop_assert_eq!(area.hull(), before);
                continue;
            };
            prop_assert!(range.covers(span) && (least..=desired).contains(&span.len()));
            prop_assert!(taken.iter().chain(&memory.old_holes.all()).all(|&other| !overlap(other, span)));
            for region in span.align_outward(REGION).pieces(REGION) {
                prop_assert!(memory.region_table.is_committed(region.start));
                prop_assert_eq!(memory.region_table.label_of(region.start), label);
            }
            if let Some(used) = used {
                let unused = Span::new(span.start + used.index(span.len() / WORD) * WORD, span.end);
                prop_assert!(area.give_back(unused));
                span.end = unused.start;
            }
            // SAFETY: the area has just handed it out.
            unsafe { object::fill(span) };
            taken.extend(Some(span).filter(|span| !span.is_empty()));
        }

        for piece in area.pieces() {
            let mut next = piece.start;
            while next < piece.end {
                // SAFETY: what an area uses is committed, and any word will do for a header that is only read.
                next += unsafe { ObjectRef::new(next) }.header().filler_size().expect("everything is a filler");
            }
            prop_assert_eq!(next, piece.end);
        }
    }

    #[test]
    fn the_spaces_are_whole_regions_never_overlap_and_make_room_for_what_is_waited_for(
        regions in up_to_bits(10),
        from in prop::option::of(any::<[Index; 2]>()),
        previous_bottom in up_to_bits(10),
        [eden, survivor, promotion, need] in [(); 4].map(|()| up_to_bits(27)),
    ) {
        let free = Span::at(Address::new(1 << 30), regions * REGION);
        let from = from.filter(|_| regions > 0).map_or(Span::EMPTY, |[start, length]| {
            let start = free.start + start.index(regions) * REGION;
            Span::at(start, 1 + length.index(free.end - start))
        });
        let sizes = Sizes { eden, survivor, promotion, next_is_full: false };
        let layout = Layout::new(free, from, free.start + previous_bottom * REGION, sizes, need, REGION);

        let mut spaces = vec![layout.eden, layout.to, from.align_outward(REGION)];
        spaces.retain(|space| !space.is_empty());
        spaces.sort_unstable();
        prop_assert!(spaces.iter().all(|&space| free.covers(space) && space == space.align_outward(REGION)));
        prop_assert!(spaces.windows(2).all(|pair| pair[0].end <= pair[1].start), "{spaces:?}");
        // The old generation grows up to eden, so nothing else may lie below it.
        prop_assert!(spaces.iter().all(|space| layout.eden.start <= space.start), "{layout:?}");
        prop_assert!(layout.trigger <= eden.min(layout.eden.len()));
        let in_one_piece = if from.is_empty() { free.len() } else { from.start - free.start };
        prop_assert!(need > in_one_piece || layout.eden.len() >= need, "{layout:?}");
    }

    #[test]
    fn a_young_pause_is_planned_only_with_spaces_that_fit_and_the_heap_keeps_to_its_bounds(
        limit in any_limit(),
        young in prop::sample::select(&["", "-Xmn64k", "-Xmn1m -XX:SurvivorRatio=1"][..]),
        history in prop::collection::vec((any::<[Index; 4]>(), time(), 1..64usize, any::<bool>()), 1..40),
    ) {
        let options = Options::from_flags(&format!("-Xmx{limit} {young}"));
        let mut policy = Policy::new(&options, limit);
        for ([used, external, eden, survivors], time, threads, is_full) in history {
            let (used, for_objects) = (used.index(policy.capacity() + 1), limit - external.index(limit / 4));
            let sizes = policy.sizes(used, for_objects, threads);
            let room = policy.capacity().min(for_objects).saturating_sub(used);
            if sizes.next_is_full {
                prop_assert!((1..=room.max(smallest_eden(threads))).contains(&sizes.eden), "{sizes:?}");
            } else {
                prop_assert!(sizes.eden >= smallest_eden(threads), "{sizes:?}");
                prop_assert!(sizes.eden + 2 * sizes.survivor <= room, "{sizes:?} in {room}");
            }

            let eden = eden.index(sizes.eden + 1);
            let survivors = survivors.index(eden + 1);
            policy.note_allocation(eden, time);
            if is_full || sizes.next_is_full {
                policy.note_full(used, time, eden);
                policy.note_survival(eden / 2, survivors / 2, survivors / 2);
                prop_assert!((options.initial_heap.max(used + eden).min(limit)..=limit).contains(&policy.capacity()));
            } else {
                policy.note_young(eden, survivors, survivors);
            }
        }
    }
}
