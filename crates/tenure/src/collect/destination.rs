//! Where evacuation copies to: the collector's spaces, and each worker's promotion buffers in them.

use crate::address::{Address, Span};
use crate::faults::Fault;
use crate::memory::Memory;
use crate::object;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Generation {
    Survivor,
    Old,
}

/// The spaces that a collector offers to one evacuation.
pub(crate) trait Destinations: Sync {
    /// From `least` to `desired` bytes, labelled for the generation.
    fn allocate(&self, generation: Generation, least: usize, desired: usize) -> Option<Span>;

    /// Takes back the unused end of a buffer, if it can.
    fn give_back(&self, generation: Generation, unused: Span) -> bool;
}

/// A worker's buffer in one generation.
pub(super) struct PromotionBuffer {
    pub free: Span,
    generation: Generation,
    /// The least that the generation has refused. Asking again would only contend for its lock.
    refused: usize,
}

impl PromotionBuffer {
    pub fn new(generation: Generation) -> Self {
        Self { free: Span::EMPTY, generation, refused: usize::MAX }
    }

    /// Allocates when `free` is too short.
    #[inline]
    pub fn allocate_slowly(&mut self, memory: &Memory, spaces: &dyn Destinations, size: usize) -> Option<Address> {
        if size >= self.refused || memory.hooks.strikes(Fault::Destination) {
            return None;
        }
        let buffer_size = (memory.granule() / 16).min(64 << 10);
        // An object gets memory of its own rather than waste much of a buffer.
        let is_direct = self.free.len() > buffer_size / 16 || size > buffer_size;
        if !is_direct {
            self.retire(memory, spaces);
        }
        let Some(mut granted) = spaces.allocate(self.generation, size, if is_direct { size } else { buffer_size })
        else {
            self.refused = size;
            return None;
        };
        let address = granted.take(size);
        if !is_direct {
            self.free = granted;
        }
        address
    }

    /// Takes back the latest allocation, which lost the race to forward its object.
    pub fn undo(&mut self, memory: &Memory, spaces: &dyn Destinations, copy: Span) {
        if copy.end == self.free.start {
            self.free.start = copy.start;
        } else {
            self.release(memory, spaces, copy);
        }
    }

    pub fn retire(&mut self, memory: &Memory, spaces: &dyn Destinations) {
        let unused = std::mem::take(&mut self.free);
        self.release(memory, spaces, unused);
    }

    fn release(&self, memory: &Memory, spaces: &dyn Destinations, unused: Span) {
        if !unused.is_empty() && !spaces.give_back(self.generation, unused) {
            match self.generation {
                // SAFETY: the memory is this worker's, and nothing refers to it.
                Generation::Survivor => unsafe { object::fill(unused) },
                // SAFETY: as above.
                Generation::Old => unsafe { memory.fill_old(unused) },
            }
        }
    }
}
