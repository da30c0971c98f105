//! What each region of a heap holds, for the playground's picture. It is no part of the API.

use crate::address::Span;
use crate::memory::Memory;

/// A heap at one moment of a pause.
#[derive(Debug, Clone)]
pub struct RegionMap {
    /// In bytes.
    pub region_size: usize,
    /// The heap's limit, in regions.
    pub most: usize,
    /// Those that are committed, in address order.
    pub regions: Vec<MappedRegion>,
}

#[derive(Debug, Clone, Copy)]
pub struct MappedRegion {
    pub address: usize,
    /// Bytes handed out, dead objects and holes included.
    pub used: usize,
    pub is_young: bool,
    /// Whether it is part of a space that is longer than a region. Under G1, that is one object.
    pub is_in_run: bool,
}

impl RegionMap {
    /// `spaces` are the used parts of the heap, in address order.
    pub(crate) fn new(memory: &Memory, spaces: &[Span]) -> Self {
        let (table, region_size) = (&memory.region_table, memory.region_size());
        let committed = table.runs(table.reach(), true).into_iter().flat_map(|run| run.pieces(region_size));
        let regions = committed.map(|region| {
            let near = &spaces[spaces.partition_point(|space| space.end <= region.start)..];
            let near = &near[..near.partition_point(|space| space.start < region.end)];
            MappedRegion {
                address: region.start.get(),
                used: near.iter().map(|space| space.within(region).len()).sum(),
                is_young: table.label_of(region.start).is_young(),
                is_in_run: near.iter().any(|space| space.len() > region_size),
            }
        });
        Self { region_size, most: memory.limit / region_size, regions: regions.collect() }
    }
}
