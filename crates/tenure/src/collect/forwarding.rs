//! An object's address after a compaction: its unit's base, plus the marked words before it in the unit.

use std::io;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use super::placement::Unit;
use super::reaches::Reaches;
use crate::address::{Address, AtomicAddress, Span, WORD};
use crate::memory::{BLOCK, Memory, SideTable};

/// The tables that give an object's new address. They take little memory outside a compaction.
pub(crate) struct Forwarding {
    /// For each unit, where its first marked word goes; null if it stays.
    bases: SideTable<AtomicAddress>,
    /// For each block, the marked words before it in its unit.
    offsets: SideTable<AtomicU16>,
    pub(super) reaches: Reaches,
}

impl Forwarding {
    pub fn new(memory: &Memory) -> io::Result<Self> {
        let unit = (memory.region_size() / 32).min(256 << 10);
        let (bases, offsets) = (SideTable::new(memory.span, unit)?, SideTable::new(memory.span, BLOCK)?);
        Ok(Self { bases, offsets, reaches: Reaches::new(memory, unit)? })
    }

    pub(super) fn unit(&self) -> usize {
        1 << self.bases.shift()
    }

    /// The new address of a marked or pinned object.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub(super) fn forward(&self, memory: &Memory, address: Address) -> Address {
        let base = self.bases.at(address).get();
        if base == Address::NULL {
            return address;
        }
        // The object's own bit ends up on top, above those of the words before it.
        let bits = memory.marks.block(address) << (63 - address.get() / WORD % 64);
        if bits >> 63 == 0 {
            return address;
        }
        let before =
            usize::from(self.offsets.at_shift(address, BLOCK.ilog2()).load(Relaxed)) + bits.count_ones() as usize - 1;
        base + before * WORD
    }

    /// Fills in the offsets of a unit's blocks, and returns its live bytes.
    pub(super) fn count(&self, memory: &Memory, unit: &Unit) -> usize {
        let piece = Span::at(unit.piece, self.unit());
        let mut words = 0;
        for (block, offset) in piece.pieces(BLOCK).zip(self.offsets.over(piece)) {
            let bits = memory.marks.block(block.start);
            if bits != 0 {
                offset.store(words as u16, Relaxed);
                words += bits.count_ones() as usize;
            }
        }
        let overhang = Span::new(piece.end, piece.end.max(unit.source.end));
        words * WORD - memory.marks.count(Span::new(piece.start, unit.source.start)) + memory.marks.count(overhang)
    }

    /// Sends the unit's objects to its destination.
    pub(super) fn direct(&self, memory: &Memory, unit: &Unit) {
        if let Some(destination) = unit.destination.filter(|_| unit.moves()) {
            let reaching_in = memory.marks.count(Span::new(unit.piece, unit.source.start));
            self.bases.at(unit.piece).set(destination - reaching_in);
        }
    }

    pub(super) fn clear(&self, span: Span) {
        self.bases.fill_bytes(span, 0);
        self.reaches.clear(span);
    }

    /// Gives back the memory of the offsets over `span`. Stale ones do no harm, since only those of marked blocks are read.
    pub(super) fn discard(&self, span: Span) {
        self.offsets.discard(span);
    }
}
