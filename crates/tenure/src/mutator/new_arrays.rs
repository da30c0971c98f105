//! The cards of objects that are born old.
//!
//! They are initialised without a barrier, so the next pause must find out which of their cards need dirtying. For a
//! large array that would take long, and so its mutator does it beforehand, at its next safepoint.

use std::sync::atomic::Ordering::Relaxed;

use super::Local;
use crate::address::Span;
use crate::faults::Rare;
use crate::memory::{Card, Label, Memory};
use crate::object::{self, LockedCell, ObjectRef, Slot, Visitor};

/// Dirties the cards on which a new old object refers to something that is not plainly old, as the barrier would have.
pub(crate) fn dirty_cards_of(memory: &Memory, object: ObjectRef, log: &mut Vec<Card>) {
    object.scan(object.header().descriptor(), &mut CardDirtier { memory, log });
}

struct CardDirtier<'a> {
    memory: &'a Memory,
    log: &'a mut Vec<Card>,
}

impl Visitor for CardDirtier<'_> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        let memory = self.memory;
        if slot.target(&memory.encoding).is_some_and(|target| memory.region_table.label_of(target) != Label::Old) {
            memory.cards.dirty(slot.address(), self.log);
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        self.memory.cards.dirty(cell.card().address(), self.log);
    }
}

impl Local {
    /// Takes note of memory that has just been allocated for one large object.
    pub(super) fn note_large_object(&self, memory: Span) {
        let world = self.world();
        if !world.memory.region_table.label_of(memory.start).is_young() && !world.pretenuring.is_on() {
            self.logs.borrow_mut().new_arrays.push(memory);
        }
    }

    /// For a safepoint, at which every object is whole.
    pub fn dirty_cards_of_new_arrays(&self) {
        let (world, logs) = (self.world(), &mut *self.logs.borrow_mut());
        if world.is_scanned_in_pauses.load(Relaxed) || logs.new_arrays.is_empty() {
            return;
        }
        let cards = logs.cards.len();
        // SAFETY: this mutator has filled the memory, and no pause has run since.
        for (object, ..) in logs.new_arrays.drain(..).flat_map(|memory| unsafe { object::objects(memory) }) {
            world.memory.hooks.count(Rare::NewArrayScanned);
            dirty_cards_of(&world.memory, object, &mut logs.cards);
            logs.scanned_arrays.push(object);
        }
        world.count_cards(logs.cards.len() - cards);
    }
}
