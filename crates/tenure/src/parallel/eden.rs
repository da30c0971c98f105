//! Eden: one space, or under `UseNUMA` one for each node, bound to it and sized by how much its threads allocate.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::area::Area;
use super::runs::Runs;
use crate::address::{Address, Span};
use crate::average::Average;
use crate::memory::Memory;
use crate::sync::lock;

/// The weight of the newest sample in a node's share. More moves boundaries on noise; less lags behind the threads. It
/// is HotSpot's `NUMAChunkResizeWeight`.
const SHARE_WEIGHT: f64 = 0.2;
/// Shares are rounded to this many steps, because moving a boundary moves pages between nodes. Fewer fit the nodes'
/// needs worse.
const SHARE_STEPS: f64 = 16.0;

#[derive(Default)]
pub(super) struct Part {
    pub area: Area,
    /// The used bytes that ask for a pause. The rest of the space is headroom.
    trigger: AtomicUsize,
}

pub(super) struct Eden {
    parts: Vec<Part>,
    /// The bytes that have been taken from young holes instead. The parts share them.
    in_holes: AtomicUsize,
    placement: Mutex<Placement>,
}

struct Placement {
    shares: Vec<Average>,
    /// The range that each part is bound to.
    ranges: Vec<Span>,
}

impl Eden {
    pub fn new(memory: &Memory) -> Self {
        let count = memory.region_table.nodes.len().max(1);
        let shares = vec![Average::new(1.0 / count as f64, SHARE_WEIGHT); count];
        let placement = Placement { shares, ranges: vec![Span::EMPTY; count] };
        Self {
            parts: (0..count).map(|_| Part::default()).collect(),
            in_holes: AtomicUsize::new(0),
            placement: Mutex::new(placement),
        }
    }

    /// This thread's own part, then the others: remote memory is better than none.
    pub fn parts_nearest_first(&self, memory: &Memory) -> impl Iterator<Item = &Part> {
        let (before, from_own) = self.parts.split_at(memory.region_table.current_node());
        from_own.iter().chain(before)
    }

    pub fn bottom(&self) -> Address {
        lock(&self.placement).ranges[0].start
    }

    pub fn is_past_trigger(&self, part: &Part) -> bool {
        part.area.used() + self.in_holes.load(Relaxed) / self.parts.len() > part.trigger.load(Relaxed)
    }

    /// Counts memory from a young hole, and says whether a pause is due.
    pub fn count_hole(&self, taken: Span) -> bool {
        self.in_holes.fetch_add(taken.len(), Relaxed);
        self.used() > self.capacity()
    }

    /// What the parts use.
    pub fn pieces(&self) -> Vec<Span> {
        self.parts.iter().flat_map(|part| part.area.pieces()).collect()
    }

    pub fn used(&self) -> usize {
        self.parts.iter().map(|part| part.area.used()).sum::<usize>() + self.in_holes.load(Relaxed)
    }

    pub fn free(&self, runs: &Runs) -> usize {
        self.parts.iter().map(|part| part.area.free(runs)).sum()
    }

    pub fn has_room(&self, runs: &Runs, bytes: usize) -> bool {
        self.parts.iter().any(|part| part.area.has_room(runs, bytes))
    }

    pub fn capacity(&self) -> usize {
        self.parts.iter().map(|part| part.trigger.load(Relaxed)).sum()
    }

    pub fn below_triggers(&self, runs: &Runs) -> Vec<Span> {
        let below = |part: &Part| {
            let range = part.area.range();
            let trigger = runs.expand(runs.squeeze(range.start) + part.trigger.load(Relaxed));
            Span::new(range.start, trigger.clamp(range.start, range.end))
        };
        self.parts.iter().map(below).collect()
    }

    /// Empties eden and gives it `range`, with a pause due after `trigger` bytes.
    pub fn reset(&self, memory: &Memory, runs: &Runs, range: Span, trigger: usize) {
        self.in_holes.store(0, Relaxed);
        let (placement, used) = (&mut *lock(&self.placement), self.used());
        for (share, part) in placement.shares.iter_mut().zip(&self.parts).filter(|_| used > 0) {
            share.sample(part.area.used() as f64 / used as f64);
        }
        let ranges = divide(range, memory.region_size(), placement.shares.iter().map(Average::mean));
        if ranges != placement.ranges {
            let (before, region_table) =
                (Span::new(placement.ranges[0].start, placement.ranges[ranges.len() - 1].end), &memory.region_table);
            region_table.place(Span::new(before.start, range.start.clamp(before.start, before.end)), None);
            region_table.place(Span::new(range.end.clamp(before.start, before.end), before.end), None);
            ranges.iter().zip(&region_table.nodes).for_each(|(&range, &node)| region_table.place(range, Some(node)));
        }
        for (part, own) in self.parts.iter().zip(&ranges) {
            // With no free region, the parts still share the holes.
            let share = (runs.free_in(*own) as f64 + 1.0) / (runs.free_in(range) + ranges.len()) as f64;
            part.area.reset(*own);
            part.trigger.store((trigger as f64 * share) as usize, Relaxed);
        }
        placement.ranges = ranges;
    }
}

/// Cuts `range` into whole regions by the shares. A node that has been idle keeps a sliver, to be measured by.
fn divide(range: Span, region_size: usize, shares: impl Iterator<Item = f64>) -> Vec<Span> {
    let steps: Vec<usize> = shares.map(|share| ((share * SHARE_STEPS).round() as usize).max(1)).collect();
    let (total, mut taken): (usize, usize) = (steps.iter().sum(), 0);
    let boundary = |steps: usize| range.start + range.len() / region_size * steps / total * region_size;
    let cut = |steps| {
        taken += steps;
        Span::new(boundary(taken - steps), boundary(taken))
    };
    steps.into_iter().map(cut).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_get_adjoining_parts_in_proportion_to_their_allocation() {
        let range = Span::at(Address::new(1 << 20), 17 << 16);
        let parts = divide(range, 1 << 16, [0.75, 0.0, 0.25].into_iter());
        assert_eq!(parts.iter().map(|part| part.len() >> 16).collect::<Vec<_>>(), [12, 1, 4]);
        assert_eq!((parts[0].start, parts[0].end, parts[2].end), (range.start, parts[1].start, range.end));
    }
}
