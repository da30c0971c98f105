//! Finds an object from which to walk to a card in old memory.
//!
//! A card's entry is the offset, in words, of any one object that starts on it. Recording is then a single store with
//! no test, and two workers whose buffers share a card may race: either answer is right. A card on which nothing starts
//! says instead how far back to look, as a power of two, so a lookup inside a huge array takes logarithmic time.

use std::io;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::{CARD, CARD_SHIFT, SideTable};
use crate::address::{Address, Span, WORD};

/// An entry of `BACK + n` means: look `2^n` cards earlier.
const BACK: u8 = 128;

pub(crate) struct ObjectStarts(pub(super) SideTable<AtomicU8>);

impl ObjectStarts {
    pub(super) fn new(heap: Span) -> io::Result<Self> {
        SideTable::new(heap, CARD).map(Self)
    }

    #[inline(always)]
    fn entry(&self, address: Address) -> &AtomicU8 {
        self.0.at_shift(address, CARD_SHIFT)
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn record(&self, start: Address, size: usize) {
        self.entry(start).store((start.get() % CARD / WORD) as u8, Relaxed);
        if size > CARD {
            self.record_covered(Span::at(start, size));
        }
    }

    #[inline(never)]
    fn record_covered(&self, object: Span) {
        let covered = Span::new(object.start.align_down(CARD) + CARD, object.end.align_down(CARD));
        if covered.len() <= 4 * CARD {
            // Most are this short. An entry that it lacks falls on its last, whose own is stored afterwards.
            if !covered.is_empty() {
                for (card, power) in [(3, 2), (2, 1), (1, 1), (0, 0)] {
                    self.entry((covered.end - CARD).min(covered.start + card * CARD)).store(BACK + power, Relaxed);
                }
            }
            return;
        }
        // Each power is for twice as many cards as the one before.
        let (mut power, mut left) = (0, 1);
        for mut entries in self.0.slices(covered) {
            while !entries.is_empty() {
                let alike;
                (alike, entries) = entries.split_at(entries.len().min(left));
                alike.iter().for_each(|entry| entry.store(BACK + power, Relaxed));
                (power, left) = if alike.len() < left { (power, left - alike.len()) } else { (power + 1, 2 << power) };
            }
        }
    }

    /// Records a filler that may have swallowed objects, one of which its last card could still name.
    #[inline]
    pub(super) fn record_gap(&self, gap: Span) {
        // For a gap that ends with a card, the next card is not this one's to name.
        let last = if gap.end == gap.end.align_down(CARD) { gap.start } else { gap.end };
        self.record(gap.start, gap.len());
        self.record(last, 0);
    }

    /// Records that the walkable memory begins anew at `boundary`, the start of a card.
    pub fn record_restart(&self, boundary: Address) {
        self.entry(boundary - CARD).store((CARD / WORD) as u8, Relaxed);
    }

    /// The start of an object or filler at or before `card`, in the run of recorded objects that begins at `bottom`.
    #[inline]
    pub fn before(&self, card: Address, bottom: Address) -> Address {
        if card <= bottom {
            return bottom;
        }
        let mut card = card - CARD;
        loop {
            match self.entry(card).load(Relaxed) {
                offset @ ..BACK => return card + usize::from(offset) * WORD,
                back => card = card - (CARD << (back - BACK)),
            }
        }
    }

    /// Prefetches an object on each card of `span` where one starts. A walk learns each address from the header before,
    /// so among large objects it would otherwise take its cache misses one at a time.
    #[inline]
    pub fn prefetch_objects(&self, span: Span) {
        if !crate::os::CAN_PREFETCH {
            return;
        }
        for (card, entry) in span.align_outward(CARD).pieces(CARD).zip(self.0.over(span)) {
            if let offset @ ..BACK = entry.load(Relaxed) {
                crate::os::prefetch_read(card.start.get() + usize::from(offset) * WORD);
            }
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
    fn every_card_leads_to_a_nearby_object_start() {
        let memory = Memory::for_test(4 << 20);
        let bottom = memory.span.start;
        let mut starts = vec![bottom];
        for size in [8, 24, CARD, CARD + 8, 40, 1 << 20, 16, 3 * CARD - 88, 2 * CARD, 8].repeat(3) {
            let start = *starts.last().unwrap();
            memory.starts.record(start, size);
            starts.push(start + size);
        }
        for card in Span::new(bottom, *starts.last().unwrap()).pieces(CARD) {
            let found = starts.binary_search(&memory.starts.before(card.start, bottom)).unwrap();
            let covering = starts.partition_point(|&start| start <= card.start) - 1;
            assert!(covering - found <= 1, "{card:?}");
        }
    }
}
