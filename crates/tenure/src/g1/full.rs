//! The full collection: compact everything, humongous objects too, and sort the regions into their sets anew.

use super::allocate::RegionAllocator;
use super::cycle::Cycle;
use super::policy::Policy;
use super::sets::Sets;
use crate::address::Span;
use crate::collect::{Collection, Compaction};
use crate::small::IntoVec;

pub(super) fn collect(
    collection: &mut Collection<'_>,
    allocator: &RegionAllocator,
    cycle: &mut Cycle,
    policy: &mut Policy,
) {
    let (memory, regions) = (&collection.world.memory, allocator.regions());
    cycle.abort(collection);
    let (sources, young) = (allocator.spaces(), allocator.take_young());
    let compacted = Compaction { sources, by_region: true }.run(collection);
    let mut emptied: Vec<Span> = young.into_iter().map(|index| regions.span(index)).collect_vec();
    Span::coalesce(&mut emptied);
    let pretenured = collection.world.pretenuring.take_count();
    collection.report.promoted = pretenured + emptied.iter().map(|&span| compacted.live_from(span)).sum::<usize>();

    let mut sets = allocator.sets();
    let Sets { old, humongous, .. } = &mut *sets;
    for set in [old, humongous] {
        for index in set.members(regions) {
            emptied.push(regions.extent(index));
            set.remove(regions, index);
        }
    }
    Span::coalesce(&mut emptied);
    emptied.into_iter().for_each(|span| sets.release(memory, regions, span));
    memory
        .region_table
        .runs(memory.region_table.reach(), true)
        .into_iter()
        .for_each(|committed| sets.adopt(memory, regions, committed));
    allocator.forget_freed(&mut sets);

    for extent in &compacted.extents {
        regions.under(extent.span).for_each(|index| sets.free.remove(regions, index));
        if extent.is_large {
            sets.enlist_humongous(regions, extent.span);
        } else {
            sets.enlist_used(regions, extent.span, extent.is_young);
        }
    }
    sets.note_kept_young(memory);
    drop(sets);

    let time = collection.clocked(collection.started.elapsed(), compacted.live());
    policy.note_full(cycle.heap_state(collection.pause.running), time, collection.need);
    let excess =
        memory.region_table.committed_bytes().saturating_sub(policy.capacity().next_multiple_of(regions.size()));
    allocator.sets().shrink_by(memory, regions, excess);
}
