//! The mark bitmap: one bit for each word of the heap.
//!
//! Every word of a live object is marked, not just its first. The live bytes in a range are then a population count,
//! and the dead gaps are the runs of zeros; neither needs a look at any object.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::SideTable;
use crate::address::{Address, Span, WORD};
use crate::os::CACHE_LINE;
use crate::sync::modelled::mapped::AtomicU64;

const BLOCK_SHIFT: u32 = 9;
/// The bytes of heap under one word of the bitmap.
pub(crate) const BLOCK: usize = 1 << BLOCK_SHIFT;

pub(crate) struct Bitmap(pub(super) SideTable<AtomicU64>);

/// The position of an address's bit in its block.
#[inline(always)]
fn bit(address: Address) -> usize {
    address.get() / WORD % 64
}

/// The bits of `block` that lie under `span`, which overlaps it.
#[cfg_attr(not(tenure_small), inline(always))]
fn mask(block: Address, span: Span) -> u64 {
    (u64::MAX << (span.start.above(block) / WORD)) & (u64::MAX >> ((block + BLOCK).above(span.end) / WORD))
}

impl Bitmap {
    pub fn new(heap: Span) -> io::Result<Self> {
        SideTable::new(heap, BLOCK).map(Self)
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn cell(&self, address: Address) -> &AtomicU64 {
        self.0.at_shift(address, BLOCK_SHIFT)
    }

    #[inline(always)]
    pub fn prefetch(&self, address: Address) {
        crate::os::prefetch_read(Address::of(self.cell(address)).get());
    }

    /// The bits of the block that holds `address`.
    #[inline(always)]
    pub fn block(&self, address: Address) -> u64 {
        self.cell(address).load(Relaxed)
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn is_marked(&self, address: Address) -> bool {
        self.block(address) >> bit(address) & 1 != 0
    }

    /// Marks an object, and says whether this call was the first to. `SHARED` if other threads are marking too.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn mark<const SHARED: bool>(&self, start: Address, size: usize) -> bool {
        let (first, words) = (bit(start), size / WORD);
        let fits = first + words <= 64;
        let ones = if fits { u64::MAX >> (64 - words) } else { u64::MAX };
        let (cell, own) = (self.cell(start), 1 << first);
        let before = cell.load(Relaxed);
        if before & own != 0 {
            return false;
        }
        if !SHARED {
            cell.store(before | ones << first, Relaxed);
        } else if cell.compare_exchange_weak(before, before | ones << first, Relaxed, Relaxed).is_err()
            && cell.fetch_or(ones << first, Relaxed) & own != 0
        {
            return false;
        }
        if !fits {
            self.mark_rest::<SHARED>(Span::new(start.align_down(BLOCK) + BLOCK, start + size));
        }
        true
    }

    /// Marks from the start of a block on. Only the last block can be shared with another object.
    #[inline]
    fn mark_rest<const SHARED: bool>(&self, rest: Span) {
        let (mut block, last) = (rest.start, rest.end.align_down(BLOCK));
        while block < last {
            self.cell(block).store(u64::MAX, Relaxed);
            block += BLOCK;
        }
        let (cell, ones) = (self.cell(last), (1 << bit(rest.end)) - 1);
        if SHARED {
            cell.fetch_or(ones, Relaxed);
        } else {
            cell.store(cell.load(Relaxed) | ones, Relaxed);
        }
    }

    /// Marks every word of `span`, whichever are marked already. Other threads may be marking beside it.
    #[inline]
    pub fn set(&self, span: Span) {
        for block in span.align_outward(BLOCK).pieces(BLOCK) {
            match mask(block.start, span) {
                u64::MAX => self.cell(block.start).store(u64::MAX, Relaxed),
                bits => _ = self.cell(block.start).fetch_or(bits, Relaxed),
            }
        }
    }

    /// From the first marked word in `span` to the last, if it has any.
    pub fn hull(&self, span: Span) -> Option<Span> {
        // A compaction asks this of every unit, and most of a small heap's are empty.
        let is_clear = |cells: &[AtomicU64]| cells.iter().fold(0, |bits, cell| bits | cell.load(Relaxed)) == 0;
        let mut grouped = self.0.slices(span).map(<[_]>::as_chunks::<8>);
        if grouped.all(|(groups, rest)| groups.iter().all(|group| is_clear(group)) && is_clear(rest)) {
            return None;
        }
        let start = Some(self.next_marked(span)).filter(|&start| start < span.end)?;
        let mut block = (span.end - 1).align_down(BLOCK);
        loop {
            match self.block(block) & mask(block, span) {
                0 => block = block - BLOCK,
                bits => return Some(Span::new(start, block + (bits.ilog2() as usize + 1) * WORD)),
            }
        }
    }

    /// The first marked word in `span`, or its end.
    #[inline(always)]
    pub fn next_marked(&self, span: Span) -> Address {
        self.next_set(span, 0)
    }

    /// The first unmarked word in `span`, or its end.
    #[inline(always)]
    pub fn next_unmarked(&self, span: Span) -> Address {
        self.next_set(span, u64::MAX)
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn next_set(&self, span: Span, invert: u64) -> Address {
        let mut block = span.start.align_down(BLOCK);
        let mut bits = (self.block(block) ^ invert) & (u64::MAX << bit(span.start));
        while bits == 0 {
            block += BLOCK;
            if block >= span.end {
                return span.end;
            }
            bits = self.block(block) ^ invert;
        }
        span.end.min(block + bits.trailing_zeros() as usize * WORD)
    }

    /// The unbroken runs of marked words in `span`.
    #[inline(always)]
    pub fn runs(&self, mut span: Span) -> impl Iterator<Item = Span> {
        std::iter::from_fn(move || {
            let start = self.next_marked(span);
            span.start = self.next_unmarked(Span::new(start, span.end));
            (start < span.end).then(|| Span::new(start, span.start))
        })
    }

    /// The unbroken runs of unmarked words in `span`.
    pub fn gaps(&self, mut span: Span) -> impl Iterator<Item = Span> {
        std::iter::from_fn(move || {
            let start = self.next_unmarked(span);
            span.start = self.next_marked(Span::new(start, span.end));
            (start < span.end).then(|| Span::new(start, span.start))
        })
    }

    /// The cache lines that overlap `span` and have a marked word.
    #[inline(always)]
    pub fn marked_lines(&self, span: Span) -> impl Iterator<Item = Address> {
        let lines = span.align_outward(CACHE_LINE).range().step_by(CACHE_LINE).map(Address::new);
        lines.filter(|&line| self.block(line) >> bit(line) & ((1 << (CACHE_LINE / WORD)) - 1) != 0)
    }

    /// Calls `edge` with each address in `span` at which the marks change, taking the word before it to be marked. Where
    /// gaps are many and short, this is several times as fast as searching for each.
    #[inline(always)]
    pub fn for_each_edge(&self, span: Span, mut edge: impl FnMut(Address)) {
        let mut carry = 1;
        for block in span.align_outward(BLOCK).pieces(BLOCK).map(|block| block.start) {
            let inside = mask(block, span);
            let bits = self.block(block) | !inside;
            let mut edges = (bits ^ (bits << 1 | std::mem::replace(&mut carry, bits >> 63))) & inside;
            while edges != 0 {
                edge(block + edges.trailing_zeros() as usize * WORD);
                edges &= edges - 1;
            }
        }
    }

    /// The marked bytes in `span`.
    #[inline]
    pub fn count(&self, span: Span) -> usize {
        let blocks = span.align_outward(BLOCK).pieces(BLOCK);
        blocks.map(|block| (self.block(block.start) & mask(block.start, span)).count_ones() as usize * WORD).sum()
    }

    /// Unmarks `span`. No other thread is accessing the blocks wholly inside it.
    pub fn clear(&self, span: Span) {
        if span.is_empty() {
            return;
        }
        let (first, last) = (span.start.align_down(BLOCK), (span.end - 1).align_down(BLOCK));
        for edge in [first, last] {
            self.cell(edge).fetch_and(!mask(edge, span), Relaxed);
        }
        if first < last {
            self.0.fill_bytes(Span::new(first + BLOCK, last), 0);
        }
    }

    pub(super) fn discard(&self, span: Span) {
        self.0.discard(span);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Memory;

    #[test]
    fn objects_at_any_offset_and_of_any_size_are_marked_counted_and_cleared_exactly() {
        let memory = Memory::for_test(1 << 20);
        let (marks, all) = (&memory.marks, Span::at(memory.span.start, 16 * BLOCK));
        for (offset, words) in (0..130).flat_map(|offset| [1, 2, 63, 64, 65, 128, 200].map(|words| (offset, words))) {
            let object = Span::at(all.start + offset * WORD, words * WORD);
            assert!(marks.mark::<false>(object.start, object.len()));
            assert!(!marks.mark::<true>(object.start, object.len()));
            assert_eq!(marks.runs(all).collect::<Vec<_>>(), [object]);
            assert_eq!(marks.gaps(all).map(Span::len).sum::<usize>(), all.len() - object.len());
            let lines = || object.align_outward(CACHE_LINE).pieces(CACHE_LINE).map(|line| line.start);
            assert!(marks.marked_lines(all).eq(lines()) && marks.marked_lines(object).eq(lines()));
            let mut edges = Vec::new();
            marks.for_each_edge(Span::new(all.start + WORD, all.end - WORD), |edge| edges.push(edge));
            let expected = [all.start + WORD, object.start, object.end];
            assert_eq!(edges, expected[if offset > 1 { 0 } else { 2 }..]);
            assert_eq!((marks.count(all), marks.count(object)), (object.len(), object.len()));
            assert_eq!((marks.hull(all), marks.hull(Span::new(object.end, all.end))), (Some(object), None));
            marks.set(Span::new(object.end - WORD, object.end + WORD));
            marks.clear(object);
            assert_eq!(marks.runs(all).collect::<Vec<_>>(), [Span::at(object.end, WORD)]);
            marks.clear(all);
        }
    }
}
