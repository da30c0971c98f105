//! The Parallel collector's layout and policy, for any history of measurements.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;

use super::layout::Layout;
use super::policy::{Policy, Sizes};
use crate::address::{Address, Span};
use crate::collect::smallest_eden;
use crate::options::Options;

const GRANULE: usize = 64 << 10;

fn up_to_bits(most: u32) -> impl Strategy<Value = usize> {
    (0..=most).prop_flat_map(|bits| 0..1usize << bits)
}

proptest! {
    #[test]
    fn the_spaces_are_whole_granules_never_overlap_and_make_room_for_what_is_waited_for(
        granules in up_to_bits(10),
        from in prop::option::of(any::<[Index; 2]>()),
        previous_bottom in up_to_bits(10),
        [eden, survivor, promotion, need] in [(); 4].map(|()| up_to_bits(27)),
    ) {
        let free = Span::at(Address::new(1 << 30), granules * GRANULE);
        let from = from.filter(|_| granules > 0).map_or(Span::EMPTY, |[start, length]| {
            let start = free.start + start.index(granules) * GRANULE;
            Span::at(start, 1 + length.index(free.end - start))
        });
        let sizes = Sizes { eden, survivor, promotion, next_is_full: false };
        let layout = Layout::new(free, from, free.start + previous_bottom * GRANULE, sizes, need, GRANULE);

        let mut spaces = vec![layout.eden, layout.to, from.align_outward(GRANULE)];
        spaces.retain(|space| !space.is_empty());
        spaces.sort_unstable();
        prop_assert!(spaces.iter().all(|&space| free.covers(space) && space == space.align_outward(GRANULE)));
        prop_assert!(spaces.windows(2).all(|pair| pair[0].end <= pair[1].start), "{spaces:?}");
        // The old generation grows up to eden, so nothing else may lie below it.
        prop_assert!(spaces.iter().all(|space| layout.eden.start <= space.start), "{layout:?}");
        prop_assert!(layout.trigger <= eden.min(layout.eden.len()));
        let in_one_piece = if from.is_empty() { free.len() } else { from.start - free.start };
        prop_assert!(need > in_one_piece || layout.eden.len() >= need, "{layout:?}");
    }

    #[test]
    fn a_young_pause_is_planned_only_with_spaces_that_fit_and_the_heap_keeps_to_its_bounds(
        limit in (1..16usize, 21..36u32).prop_map(|(factor, bits)| factor << bits),
        young in prop::sample::select(&["", "-Xmn64k", "-Xmn1m -XX:SurvivorRatio=1"][..]),
        history in prop::collection::vec((any::<[Index; 4]>(), up_to_bits(33), 1..64usize, any::<bool>()), 1..40),
    ) {
        let options = Options::from_flags(&format!("-Xmx{limit} {young}"));
        let mut policy = Policy::new(&options, limit);
        for ([used, external, eden, survivors], nanos, threads, is_full) in history {
            let (used, for_objects) = (used.index(policy.capacity() + 1), limit - external.index(limit / 4));
            let sizes = policy.sizes(used, for_objects, threads);
            let room = policy.capacity().min(for_objects).saturating_sub(used);
            if sizes.next_is_full {
                prop_assert!((1..=room.max(smallest_eden(threads))).contains(&sizes.eden), "{sizes:?}");
            } else {
                prop_assert!(sizes.eden >= smallest_eden(threads), "{sizes:?}");
                prop_assert!(sizes.eden + 2 * sizes.survivor <= room, "{sizes:?} in {room}");
            }

            let (eden, time) = (eden.index(sizes.eden + 1), Duration::from_nanos(nanos as u64));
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
