//! Free regions beyond the heap's size, on their way back to the system.

use std::sync::Arc;

use super::allocate::RegionAllocator;
use crate::mutator::World;

/// The bytes that are uncommitted for one lock, and that one pause may uncommit for want of a background thread. More
/// holds up allocation, or the pause; less gives memory back more slowly.
const STEP: usize = 2 << 20;
const MOST_IN_PAUSE: usize = 32 << 20;

pub(super) struct Surplus {
    world: Arc<World>,
    allocator: Arc<RegionAllocator>,
    bytes: usize,
}

impl Surplus {
    pub fn new(world: Arc<World>, allocator: Arc<RegionAllocator>) -> Self {
        Self { world, allocator, bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Takes it to be all that is free beyond `capacity`, if that is much. A wider margin keeps more memory; a narrower
    /// one gives back pages that are soon faulted in again.
    pub fn measure(&mut self, capacity: usize) {
        let (committed, region) = (self.world.memory.region_table.committed_bytes(), self.allocator.regions().size());
        let is_oversized = committed > capacity / 4 * 5 + 4 * region;
        self.bytes =
            if is_oversized { (committed - capacity).min(self.allocator.sets().free.len() * region) } else { 0 };
    }

    pub fn give_back_some(&mut self) {
        let regions = self.allocator.regions();
        let bytes = self.bytes.min(STEP.max(regions.size()));
        self.bytes -= bytes;
        self.allocator.sets().shrink_by(&self.world.memory, regions, bytes);
    }

    /// Gives back what a pause has time for, and forgets the rest.
    pub fn give_back_in_pause(&mut self) {
        self.bytes = self.bytes.min(MOST_IN_PAUSE.max(self.allocator.regions().size()));
        while !self.is_empty() {
            self.give_back_some();
        }
    }
}
