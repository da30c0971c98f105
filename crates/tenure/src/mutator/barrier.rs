//! The write barriers, the same for both collectors.
//!
//! **Before a store**, while concurrent marking runs, the old value is logged (see `snapshot`). Otherwise a mutator
//! could move the only reference to an object from a slot that the marker has yet to scan into one that it has passed.
//!
//! **After a store**, the slot's own card is dirtied and logged if all of these hold:
//! 1. The slot and the value are in different regions. Those are emptied whole, so none need know of its own
//!    references. Most stores between new objects leave here, having read no table.
//! 2. The slot is in the heap. It may be on the stack, where nothing can move before it dies.
//! 3. Its card is clean. Young cards never are; a dirty one is logged already.
//! 4. The value's label is not `Old`. No pause short of a full collection needs to find such a reference.
//!
//! There is no fence between the store and the card: cards are read only in pauses, behind the safepoint lock.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::{Local, World};
use crate::address::{Address, HeapBounds};
use crate::events::Cause;
use crate::faults::Fault;
use crate::memory::{CARD_SHIFT, CardState, Label, LabelView, SideTable};
use crate::object::{CellCard, ObjectRef};
use crate::os::Entries;
use crate::sync::lock;

/// A mutator tells the heap about its logged cards this many at a time. More overshoots the limit on dirty cards; fewer
/// write a shared counter more often.
const CARD_BATCH: usize = 256;

/// The words that the barriers read. They change only while the mutator is stopped, so it keeps a plain copy.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(crate) struct Barrier {
    /// What narrow references count from; it lies just below the heap.
    pub base: Address,
    pub heap: HeapBounds,
    pub cards: usize,
    pub labels: LabelView,
    pub is_marking: bool,
    pub allows_narrow: bool,
    /// Addresses that differ only below this are in one region. It is 0 where every store must be announced.
    nearness: u32,
}

impl Barrier {
    pub(super) fn new(world: &World) -> Self {
        let memory = &world.memory;
        Self {
            base: memory.encoding.base,
            heap: memory.encoding.heap,
            cards: memory.decoy_cards.as_ref().map_or(memory.cards.base(), SideTable::base),
            labels: memory.region_table.labels(),
            is_marking: world.snapshot.needs_barrier() || world.announcements.is_some(),
            allows_narrow: memory.allows_narrow(),
            nearness: if world.announcements.is_some() { 0 } else { memory.region_size() as u32 },
        }
    }

    #[inline(always)]
    pub fn is_in_heap(&self, address: Address) -> bool {
        self.heap.contains(address)
    }

    /// Whether `slot` is in the heap, on a clean card.
    #[inline(always)]
    pub fn is_clean(&self, slot: Address) -> bool {
        // SAFETY: the table lives as long as the mutator, and has the card of any slot that this is asked about.
        let has_clean_card = || unsafe {
            let card = Entries::peek(self.cards, slot.get(), CARD_SHIFT).map(|card| Address::new(card).pointer());
            card.is_some_and(|card| AtomicU8::from_ptr(card).load(Relaxed) == CardState::Clean as u8)
        };
        // A table that is kept in stretches can be asked about any address, and most cards are young.
        let may_peek_first = Entries::STRETCH.is_some();
        (may_peek_first || self.is_in_heap(slot)) && has_clean_card() && (!may_peek_first || self.is_in_heap(slot))
    }

    /// The barrier after `value` has been stored in `slot`.
    #[inline(always)]
    pub fn after_store(&self, local: &Local, slot: Address, value: ObjectRef) {
        if slot.get() ^ value.address().get() < self.nearness as usize {
            return;
        }
        // Read from `self`, these would be loaded and spilled on entry to the caller.
        if local.barrier.get().is_clean(slot) && local.barrier.get().labels.of(value.address()) != Label::Old {
            local.log_card(slot);
        }
    }

    /// The barrier before a cell's contents are lent mutably.
    #[inline(always)]
    pub fn before_cell_write(&self, local: &Local, cell: CellCard) {
        cell.set_clean(false);
        if self.is_clean(cell.address()) {
            local.log_card(cell.address());
        }
    }
}

impl Local {
    /// Dirties and logs the card of an address in the heap.
    #[cold]
    #[inline(never)]
    pub fn log_card(&self, address: Address) {
        if let Some(announcements) = &self.world().announcements {
            return lock(announcements).note_store(address);
        }
        let cards = &mut self.logs.borrow_mut().cards;
        self.world().memory.cards.dirty(address, cards);
        if cards.len().is_multiple_of(CARD_BATCH) {
            self.world().count_cards(CARD_BATCH);
        } else if self.world().memory.hooks.strikes(Fault::CardLimit) {
            self.world().request_pause(Cause::DirtyCards);
        }
    }
}
