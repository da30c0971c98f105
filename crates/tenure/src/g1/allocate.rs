//! Handing out memory: to the mutators' slow path, and to an evacuation's workers.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Shared;
use super::sets::Sets;
use crate::address::{Span, WORD};
use crate::collect::{Destinations, Generation};
use crate::events::Cause;
use crate::memory::{Label, RegionIndex, RegionKind};
use crate::mutator::Grant;
use crate::sync::lock;

/// The size of buffers once eden is full. The pause that they ask for would waste most of a larger one.
const LAST_BUFFER: usize = 32 << 10;

impl Shared {
    pub(super) fn allocate(&self, least: usize, desired: usize) -> Option<Grant> {
        let (grant, cause) = if least > self.regions.size() / 2 {
            let span = lock(&self.sets).take_run(&self.world.memory, &self.regions, least)?;
            self.humongous_allocated.fetch_add(span.align_outward(self.regions.size()).len(), Relaxed);
            self.pace(span.len());
            (Grant { span, took_lock: true }, Cause::LargeAllocation)
        } else if let Some(grant) = self.allocate_in_eden(least, desired) {
            self.eden_used.fetch_add(grant.span.len(), Relaxed);
            (grant, Cause::Allocation)
        } else {
            // With nothing to evacuate, a pause can wait until the last old region is full too.
            if self.eden_used.load(Relaxed) + self.humongous_allocated.load(Relaxed) > 0 {
                self.world.request_pause(Cause::Allocation);
            }
            let span = self.allocate_destination(&mut lock(&self.sets), Generation::Old, least, desired, 0)?;
            return Some(Grant { span, took_lock: true });
        };
        if self.eden_used.load(Relaxed) + self.humongous_allocated.load(Relaxed) > self.eden_target.load(Relaxed) {
            self.world.request_pause(cause);
        }
        Some(grant)
    }

    fn allocate_in_eden(&self, least: usize, desired: usize) -> Option<Grant> {
        let (memory, regions) = (&self.world.memory, &self.regions);
        let node = memory.granules.current_node();
        let left = self.eden_target.load(Relaxed).saturating_sub(self.eden_used.load(Relaxed));
        let desired = desired.min(least + left.max(LAST_BUFFER).next_multiple_of(WORD));
        // Acquire pairs with the release below, which publishes the region's empty space.
        let current = || self.current_eden[node].load(Acquire).checked_sub(1).map(RegionIndex);
        if let Some(span) = current().and_then(|index| regions[index].space.allocate(least, desired)) {
            return Some(Grant { span, took_lock: false });
        }
        let mut sets = lock(&self.sets);
        let mut is_fresh = false;
        loop {
            if let Some(span) =
                current().and_then(|index| regions[index].space.allocate_growing(memory, Label::Young, least, desired))
            {
                drop(sets);
                if is_fresh {
                    self.pace(regions.size());
                }
                return Some(Grant { span, took_lock: true });
            }
            let node_wanted = (self.current_eden.len() > 1).then_some(node);
            let next =
                sets.island_regions.pop().or_else(|| sets.take(memory, regions, RegionKind::Eden, node_wanted))?;
            self.current_eden[node].store(next.0 + 1, Release);
            is_fresh = true;
        }
    }

    /// Slows the mutators down, if taking `bytes` at this rate would exhaust the heap before the cycle has freed any.
    fn pace(&self, bytes: usize) {
        let policy = lock(&self.policy);
        let available = lock(&self.sets).available() * self.regions.size();
        if let Some(delay) = policy.delay_for(bytes, available.saturating_sub(self.world.external.bytes())) {
            self.world.slow_down(delay);
        }
    }

    /// Allocates in the generation's current region or in a new one, of which survivors may have `survivor_regions`.
    fn allocate_destination(
        &self,
        sets: &mut Sets,
        generation: Generation,
        least: usize,
        desired: usize,
        survivor_regions: usize,
    ) -> Option<Span> {
        let (memory, regions) = (&self.world.memory, &self.regions);
        let (current, kind, label) = match generation {
            Generation::Survivor => (sets.survivor_destination, RegionKind::Survivor, Label::Survivor),
            Generation::Old => (sets.old_destination, RegionKind::Old, Label::Old),
        };
        let allocate = |index: RegionIndex| regions[index].space.allocate_growing(memory, label, least, desired);
        if let Some(span) = current.and_then(allocate) {
            return Some(span);
        }
        if least > regions.size() || generation == Generation::Survivor && sets.survivor.len() >= survivor_regions {
            return None;
        }
        let next = sets.take(memory, regions, kind, None)?;
        sets.recount_destinations(regions);
        match generation {
            Generation::Survivor => sets.survivor_destination = Some(next),
            Generation::Old => sets.old_destination = Some(next),
        }
        allocate(next)
    }

    /// Brings the sets' used bytes up to date with the regions that are being allocated in.
    pub(super) fn recount_allocation_regions(&self) {
        let mut sets = lock(&self.sets);
        let eden: Vec<RegionIndex> = sets.eden.iter_from(&self.regions, false).collect();
        eden.into_iter().for_each(|index| sets.eden.recount(&self.regions, index));
        sets.recount_destinations(&self.regions);
    }

    /// Starts the count of allocation anew, with no current eden region.
    pub(super) fn close_eden(&self) {
        self.current_eden.iter().for_each(|current| current.store(0, Relaxed));
        self.eden_used.store(0, Relaxed);
        self.humongous_allocated.store(0, Relaxed);
    }
}

/// The regions that one evacuation may fill.
pub(super) struct RegionDestinations<'a> {
    pub shared: &'a Shared,
    pub survivor_regions: usize,
}

impl Destinations for RegionDestinations<'_> {
    fn allocate(&self, generation: Generation, least: usize, desired: usize) -> Option<Span> {
        self.shared.allocate_destination(
            &mut lock(&self.shared.sets),
            generation,
            least,
            desired,
            self.survivor_regions,
        )
    }

    fn give_back(&self, _generation: Generation, unused: Span) -> bool {
        let (sets, regions) = (lock(&self.shared.sets), &self.shared.regions);
        // Only a current region will be counted again.
        let index = regions.index_of(unused.start);
        [sets.survivor_destination, sets.old_destination].contains(&Some(index))
            && regions[index].space.give_back(unused)
    }
}
