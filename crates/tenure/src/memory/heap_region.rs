//! G1's state for each region, beyond what the `RegionTable` has. A humongous object takes a run of regions.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::{Memory, SideTable, Space, Zeroed};
use crate::address::{Address, Span};
use crate::os;

/// A region's number, from the start of the heap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RegionIndex(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum RegionKind {
    /// Not committed, and in no set.
    Vacant = 0,
    Free,
    Eden,
    Survivor,
    Old,
    /// The first region of a humongous run. Its space covers the whole run.
    Humongous,
    /// A later region of a humongous run.
    Continuation,
}

/// A link to a region, or none.
#[derive(Default)]
pub(super) struct Link(AtomicU32);

impl Link {
    pub fn get(&self) -> Option<RegionIndex> {
        self.0.load(Relaxed).checked_sub(1).map(RegionIndex)
    }

    pub fn set(&self, index: Option<RegionIndex>) {
        self.0.store(index.map_or(0, |index| index.0 + 1), Relaxed);
    }
}

/// One region's state. Apart from allocation in `space`, it changes under the lock of the region sets or in a pause.
pub(crate) struct HeapRegion {
    pub space: Space,
    kind: AtomicU8,
    /// The set that it is in, or 0.
    pub(super) set: AtomicU8,
    pub(super) previous: Link,
    pub(super) next: Link,
    /// For a continuation, the first region of its run.
    run_start: Link,
    /// The used bytes that its set has counted for it, in words.
    pub(super) counted_words: AtomicU64,
}

// SAFETY: every field is an atomic, and zeros make a vacant region in no set.
unsafe impl Zeroed for HeapRegion {}

impl HeapRegion {
    pub fn kind(&self) -> RegionKind {
        use RegionKind::*;
        [Vacant, Free, Eden, Survivor, Old, Humongous, Continuation][usize::from(self.kind.load(Relaxed))]
    }

    pub fn set_kind(&self, kind: RegionKind) {
        self.kind.store(kind as u8, Relaxed);
    }

    pub fn continue_run(&self, start: RegionIndex) {
        self.set_kind(RegionKind::Continuation);
        self.run_start.set(Some(start));
    }
}

/// All of a heap's regions.
pub(crate) struct HeapRegions {
    table: SideTable<HeapRegion>,
    heap: Span,
    count: usize,
}

impl HeapRegions {
    pub fn new(memory: &Memory) -> io::Result<Self> {
        let count = memory.limit / memory.region_size();
        Ok(Self { table: SideTable::new(memory.span, memory.region_size())?, heap: memory.span, count })
    }

    /// The bytes in a region.
    #[inline]
    pub fn size(&self) -> usize {
        1 << self.table.shift()
    }

    /// As many as the limit allows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// A foreign one among them is vacant.
    pub fn indices(&self) -> impl DoubleEndedIterator<Item = RegionIndex> + use<> {
        let end = self.heap.end.min(Address::new(os::end_of_memory()));
        (0..(end.above(self.heap.start) >> self.table.shift()) as u32).map(RegionIndex)
    }

    #[inline]
    pub fn index_of(&self, address: Address) -> RegionIndex {
        RegionIndex(((address - self.heap.start) >> self.table.shift()) as u32)
    }

    /// The regions under `span`.
    pub fn under(&self, span: Span) -> impl Iterator<Item = RegionIndex> + use<> {
        let span = span.align_outward(self.size());
        (self.index_of(span.start).0..self.index_of(span.end).0).map(RegionIndex)
    }

    /// The region whose space holds `address`: for a humongous run, its first.
    #[inline]
    pub fn holder_of(&self, address: Address) -> RegionIndex {
        let index = self.index_of(address);
        match self[index].kind() {
            RegionKind::Continuation => self[index].run_start.get().unwrap_or(index),
            _ => index,
        }
    }

    /// The addresses of one region.
    #[inline]
    pub fn span(&self, index: RegionIndex) -> Span {
        Span::at(self.heap.start + ((index.0 as usize) << self.table.shift()), self.size())
    }

    /// The addresses of a region, or of the run that it starts.
    pub fn extent(&self, index: RegionIndex) -> Span {
        match self[index].kind() {
            RegionKind::Humongous => self[index].space.range().align_outward(self.size()),
            _ => self.span(index),
        }
    }
}

impl std::ops::Index<RegionIndex> for HeapRegions {
    type Output = HeapRegion;

    #[inline]
    fn index(&self, index: RegionIndex) -> &HeapRegion {
        assert!((index.0 as usize) < self.heap.len() >> self.table.shift());
        self.table.at(self.span(index).start)
    }
}
