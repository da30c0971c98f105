//! Eager reclaim: freeing a humongous object at a young pause, without marking.
//!
//! From its allocation, a humongous object is labelled so that references to it are treated like references to young
//! objects: their cards stay dirty and their roots stay listed. Every evacuation therefore meets all of them, and an
//! object that it did not meet is dead. One with many references is not worth that, and is left to marking.

use super::Shared;
use super::cycle::{Cycle, Phase};
use super::sets::make_free;
use crate::address::{Address, Span};
use crate::collect::Collection;
use crate::faults::Rare;
use crate::memory::{Label, RegionIndex};
use crate::object;
use crate::sync::lock;

/// The most references to one humongous object that every pause may have to visit.
const MOST_REFERENCES: usize = 64;

impl Shared {
    /// `references` has a target for each reference to a humongous object that the evacuation met.
    pub(super) fn reclaim_humongous(
        &self,
        collection: &mut Collection<'_>,
        cycle: &Cycle,
        mut references: Vec<Address>,
    ) {
        let (memory, regions, sets) = (&self.world.memory, &self.regions, &mut *lock(&self.sets));
        if sets.humongous.totals().length == 0 {
            return;
        }
        references.sort_unstable();
        let is_watched = |&index: &RegionIndex| memory.granules.label_of(regions.span(index).start) == Label::Humongous;
        let mut dead = Vec::new();
        for index in sets.humongous.members(regions).filter(is_watched) {
            let used = regions[index].space.used();
            let count = references.partition_point(|&target| target < used.end)
                - references.partition_point(|&target| target < used.start);
            if count > MOST_REFERENCES {
                memory.hooks.count(Rare::HumongousGivenUp);
                memory.label(used, Label::Old);
            } else if count == 0 && !self.cycle_needs(cycle, used) {
                dead.push(used);
            }
        }

        let is_dead = |address| {
            dead.get(dead.partition_point(|run: &Span| run.end <= address)).is_some_and(|run| run.contains(address))
        };
        for object in collection.ledger.droppables.extract_watched(|object| is_dead(object.address())) {
            // SAFETY: nothing refers to it.
            unsafe { collection.graveyard.bury(object) };
        }
        for &run in &dead {
            if memory.mark_limits.at(run.start).get() != Address::NULL {
                memory.hooks.count(Rare::ReclaimDuringMarking);
                memory.marks.clear(run);
            }
            sets.humongous.remove(regions, regions.index_of(run.start));
            regions.under(run).for_each(|index| make_free(memory, regions, index, &mut sets.free));
        }
        if !dead.is_empty() {
            sets.sort_free_list(regions);
        }
        collection.report.eagerly_reclaimed = dead.len();
    }

    /// Whether the concurrent cycle may still read a run. It never queues an object without references, and a logged
    /// reference to a freed one is ignored, since its mark limit has gone.
    fn cycle_needs(&self, cycle: &Cycle, run: Span) -> bool {
        let is_in_cycle =
            cycle.phase == Phase::Rebuilding || self.world.memory.mark_limits.at(run.start).get() != Address::NULL;
        is_in_cycle && has_references(run)
    }
}

/// Whether any object in a run, during a pause, holds references.
pub(super) fn has_references(run: Span) -> bool {
    // SAFETY: a run is walkable in a pause.
    unsafe { object::objects(run) }.any(|(_, header, _)| header.descriptor().has_references)
}
