//! The card table: one byte for each small piece of the heap, saying whether a pause must look at it.

use std::io;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::SideTable;
use crate::address::{Address, Span};

pub(crate) const CARD_SHIFT: u32 = 8;
/// The bytes under one card. Larger cards have a pause scan more for each store; smaller ones take a larger table, and
/// more logging.
pub(crate) const CARD: usize = 1 << CARD_SHIFT;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum CardState {
    /// Old memory with nothing to report.
    Clean = 0,
    /// Old memory that may refer to something a pause could move or free. The card is in some log.
    Dirty = 1,
    /// Young memory, which a pause scans anyway.
    Young = 2,
}

/// Added to an old card's state while a pause gathers its cards, if a remembered set names it.
const REMEMBERED: u8 = 4;

/// Why a pause scans a card.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Reasons {
    pub is_dirty: bool,
    pub is_remembered: bool,
}

/// A card's number, from the start of the heap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Card(u32);

pub(crate) struct CardTable {
    pub(super) table: SideTable<AtomicU8>,
    heap_start: Address,
}

impl CardTable {
    pub(super) fn new(heap: Span) -> io::Result<Self> {
        assert!(
            (heap.len() >> CARD_SHIFT) as u64 <= 1 << 32,
            "the options limit the heap to what a card number can name"
        );
        Ok(Self { table: SideTable::new(heap, CARD)?, heap_start: heap.start })
    }

    /// What the barrier finds a card's byte from.
    pub fn base(&self) -> usize {
        self.table.base()
    }

    #[inline(always)]
    pub fn card_of(&self, address: Address) -> Card {
        Card(((address - self.heap_start) >> CARD_SHIFT) as u32)
    }

    #[inline(always)]
    pub fn span_of(&self, card: Card) -> Span {
        Span::at(self.heap_start + ((card.0 as usize) << CARD_SHIFT), CARD)
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn is(&self, address: Address, state: CardState) -> bool {
        self.table.at_shift(address, CARD_SHIFT).load(Relaxed) == state as u8
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn set(&self, address: Address, state: CardState) {
        self.table.at_shift(address, CARD_SHIFT).store(state as u8, Relaxed);
    }

    /// Dirties a clean card and logs it. Two threads may both do so; the pause drops the duplicate.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn dirty(&self, address: Address, log: &mut Vec<Card>) {
        if self.is(address, CardState::Clean) {
            self.set(address, CardState::Dirty);
            log.push(self.card_of(address));
        }
    }

    /// Notes that a remembered set names the card. Workers may race, as they all store the same. It lasts until `claim`.
    #[inline]
    pub fn remember(&self, address: Address) {
        let card = self.table.at_shift(address, CARD_SHIFT);
        let state = card.load(Relaxed);
        if state != CardState::Young as u8 {
            card.store(state | REMEMBERED, Relaxed);
        }
    }

    /// Cleans a card that is to be scanned, for the first caller. `is_shared` if other workers are claiming too.
    #[inline]
    pub fn claim(&self, address: Address, is_shared: bool) -> Option<Reasons> {
        const DIRTY: u8 = CardState::Dirty as u8;
        let card = self.table.at_shift(address, CARD_SHIFT);
        let mut state = Some(card.load(Relaxed)).filter(|state| state & (DIRTY | REMEMBERED) != 0)?;
        if is_shared {
            state = card.swap(CardState::Clean as u8, Relaxed);
        } else {
            card.store(CardState::Clean as u8, Relaxed);
        }
        (state != 0).then_some(Reasons { is_dirty: state & DIRTY != 0, is_remembered: state & REMEMBERED != 0 })
    }

    pub fn dirty_span(&self, span: Span, log: &mut Vec<Card>) {
        span.align_outward(CARD).pieces(CARD).for_each(|card| self.dirty(card.start, log));
    }

    /// Sets the cards of memory that no other thread is storing into.
    pub fn fill(&self, span: Span, state: CardState) {
        self.table.fill_bytes(span, state as u8);
    }

    pub(super) fn discard(&self, span: Span) {
        self.table.discard(span);
    }
}
