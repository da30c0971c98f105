//! The full collection: compact everything, humongous objects too, and sort the regions into their sets anew.

use super::Shared;
use super::cycle::Cycle;
use super::sets::make_free;
use crate::collect::{Collection, Compaction};
use crate::memory::{RegionIndex, RegionKind};
use crate::sync::lock;

impl Shared {
    pub(super) fn collect_full(&self, collection: &mut Collection<'_>, cycle: &mut Cycle) {
        let (memory, regions) = (&self.world.memory, &self.regions);
        self.abort_cycle(cycle);
        self.close_eden();
        let (sources, young) = (self.spaces(), self.take_young_regions());
        let compacted = Compaction { sources, by_region: true }.run(collection);
        collection.report.promoted = young.iter().map(|&index| compacted.live_from(regions.span(index))).sum();

        let (policy, sets) = (&mut *lock(&self.policy), &mut *lock(&self.sets));
        let mut emptied: Vec<RegionIndex> = young;
        for set in [&mut sets.old, &mut sets.humongous] {
            for index in set.members(regions) {
                emptied.extend(regions.under(regions.extent(index)));
                set.remove(regions, index);
            }
        }
        emptied.into_iter().for_each(|index| make_free(memory, regions, index, &mut sets.free));
        memory
            .granules
            .runs(memory.span, true)
            .into_iter()
            .for_each(|committed| sets.adopt(memory, regions, committed));

        for run in &compacted.runs {
            regions.under(run.span).for_each(|index| sets.free.remove(regions, index));
            if run.is_humongous { sets.enlist_humongous(regions, run.span) } else { sets.enlist_old(regions, run.span) }
        }
        sets.old_destination =
            compacted.runs.iter().rfind(|run| !run.is_humongous).map(|run| regions.index_of(run.span.start));
        for index in memory.islands.all().into_iter().map(|island| regions.index_of(island.start)) {
            if regions[index].kind() == RegionKind::Free {
                sets.free.remove(regions, index);
                sets.enlist(memory, regions, index, RegionKind::Eden);
                sets.island_regions.push(index);
            }
        }
        sets.sort_free_list(regions);

        let time = collection.clocked(collection.started.elapsed(), compacted.live());
        policy.note_full(sets.old_capacity(), time, collection.need);
        sets.shrink_by(
            memory,
            regions,
            memory.granules.committed_bytes().saturating_sub(policy.capacity().next_multiple_of(regions.size())),
        );
    }
}
