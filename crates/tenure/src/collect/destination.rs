//! Where evacuation copies to: holes, the collector's spaces, and each worker's promotion buffers in them.

use crate::address::{Address, Span, WORD};
use crate::faults::{Fault, Rare};
use crate::memory::{BUFFER_HOLE, HoleCache, LONG_HOLE, Memory, Request};
use crate::object;

/// A worker takes one hole for its first buffer, and twice as many for each lock after that, up to this many. More
/// keeps holes from the other workers; fewer take more locks.
const MOST_HOLES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Generation {
    Survivor,
    Old,
}

/// The spaces that a collector offers to one evacuation.
pub(crate) trait Destinations: Sync {
    /// From `least` to `desired` bytes of fresh memory, labelled for the generation.
    fn allocate(&self, generation: Generation, least: usize, desired: usize) -> Option<Span>;

    /// Takes back the unused end of what `allocate` gave, if it can.
    fn give_back(&self, generation: Generation, unused: Span) -> bool;

    /// The used part of the old space around an address, unless that is being evacuated. Asked before any `allocate`.
    fn old_space_at(&self, address: Address) -> Option<Span>;

    /// Whether an old space has grown round these evacuated regions, so that they cannot stay young.
    fn is_inside_old_space(&self, _regions: Span) -> bool {
        false
    }
}

/// A worker's buffer in one generation.
pub(super) struct PromotionBuffer {
    pub free: Span,
    is_hole: bool,
    /// The start of the last memory that it obtained, which may be among the young starts.
    last_grant: Address,
    generation: Generation,
    /// The least that the generation has refused. Asking again would only contend for its lock.
    refused: usize,
    /// Holes that it has taken for its next buffers, and how many it takes next.
    spare_holes: Vec<Span>,
    holes_per_lock: usize,
    /// The short holes that it has taken, and the start of each that it has used. Walks step over a hole by its header, so
    /// that must stay until all the workers are done.
    pub short_holes: HoleCache,
    pub headers: Vec<Address>,
    /// The fillers that it has left in old memory and that would make buffers.
    pub leftovers: Vec<Span>,
}

impl PromotionBuffer {
    pub fn new(generation: Generation) -> Self {
        Self {
            free: Span::EMPTY,
            is_hole: false,
            last_grant: Address::NULL,
            generation,
            refused: usize::MAX,
            spare_holes: Vec::new(),
            holes_per_lock: 1,
            short_holes: HoleCache::default(),
            headers: Vec::new(),
            leftovers: Vec::new(),
        }
    }

    /// Allocates when `free` is too short.
    #[inline]
    pub fn allocate_slowly(&mut self, memory: &Memory, spaces: &dyn Destinations, size: usize) -> Option<Address> {
        if size >= self.refused || memory.hooks.strikes(Fault::Destination) {
            return None;
        }
        if self.generation == Generation::Old
            && self.free.len() < LONG_HOLE
            && self.go_on_in_short_hole(memory, spaces, size)
        {
            return self.free.take(size);
        }
        // Larger buffers waste more at the end of a pause; smaller ones take more locks.
        let buffer_size = (memory.region_size() / 16).min(64 << 10);
        // An object gets memory of its own rather than waste much of a buffer.
        let is_direct = self.free.len() > buffer_size / 16 || size > buffer_size;
        if !is_direct {
            self.retire_buffer(memory, spaces);
        }
        // Other workers are scanning cards.
        let request = Request { least: size, desired: if is_direct { size } else { buffer_size }, is_walked: true };
        let Some((mut granted, is_hole)) = self.obtain(memory, spaces, request) else {
            let may_use_tiny_holes = self.generation == Generation::Old && self.short_holes.accept_tiny_holes();
            if may_use_tiny_holes && self.go_on_in_short_hole(memory, spaces, size) {
                return self.free.take(size);
            }
            self.refused = size;
            return None;
        };
        memory.hooks.count_if(Rare::PromotionInHole, || is_hole);
        memory.note_allocation(granted.start);
        self.last_grant = granted.start;
        let address = granted.take(size);
        if !is_direct {
            (self.free, self.is_hole) = (granted, is_hole);
        }
        address
    }

    #[inline]
    fn go_on_in_short_hole(&mut self, memory: &Memory, spaces: &dyn Destinations, size: usize) -> bool {
        let Some(hole) = self.short_holes.take(memory, WORD + size) else { return false };
        memory.hooks.count(Rare::PromotionInBatchedHole);
        self.retire_buffer(memory, spaces);
        self.headers.push(hole.start);
        (self.free, self.is_hole) = (Span::new(hole.start + WORD, hole.end), true);
        true
    }

    /// A good hole, else fresh memory, else any hole. Says whether it is a hole.
    fn obtain(&mut self, memory: &Memory, spaces: &dyn Destinations, request: Request) -> Option<(Span, bool)> {
        let fresh = |generation| spaces.allocate(generation, request.least, request.desired).map(|span| (span, false));
        if self.generation == Generation::Survivor {
            return fresh(Generation::Survivor);
        }
        let (holes, is_buffer) = (&memory.old_holes, request.desired > request.least);
        if is_buffer && self.spare_holes.is_empty() {
            holes.take_several(request.for_buffer(), self.holes_per_lock, &mut self.spare_holes);
            self.spare_holes.iter().for_each(|&hole| memory.claim(hole));
            self.holes_per_lock = (2 * self.holes_per_lock).min(MOST_HOLES);
        }
        let good_hole = self.spare_holes.pop_if(|hole| is_buffer && hole.len() >= request.least);
        let in_hole = |hole: Option<Span>| hole.map(|hole| (hole, true));
        in_hole(good_hole.or_else(|| memory.take_old_hole(request.for_buffer())))
            .or_else(|| fresh(Generation::Old))
            .or_else(|| in_hole(memory.take_old_hole(request)))
    }

    /// Takes back the latest allocation, which lost the race to forward its object.
    pub fn undo(&mut self, memory: &Memory, copy: Span) {
        // A walk may start at a grant, so that never becomes free again. Nor can a buffer then grow downwards.
        if copy.end == self.free.start && copy.start != self.last_grant {
            self.free.start = copy.start;
        } else {
            self.abandon(memory, copy);
        }
    }

    pub fn retire(&mut self, memory: &Memory, spaces: &dyn Destinations) {
        self.retire_buffer(memory, spaces);
        std::mem::take(&mut self.spare_holes).into_iter().for_each(|hole| self.abandon(memory, hole));
    }

    fn retire_buffer(&mut self, memory: &Memory, spaces: &dyn Destinations) {
        let unused = std::mem::take(&mut self.free);
        if !unused.is_empty() && (self.is_hole || !spaces.give_back(self.generation, unused)) {
            self.abandon(memory, unused);
        }
    }

    pub fn abandon(&mut self, memory: &Memory, unused: Span) {
        match self.generation {
            // SAFETY: the memory is this worker's, and nothing refers to it.
            Generation::Survivor => unsafe { object::fill(unused) },
            Generation::Old => {
                // SAFETY: as above.
                unsafe { memory.fill_old(unused) };
                if unused.len() >= BUFFER_HOLE {
                    self.leftovers.push(unused);
                } else if !self.headers.is_empty() {
                    self.short_holes.keep(unused);
                }
            }
        }
    }
}
