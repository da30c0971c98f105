//! What one pause leaves for the next: dirty cards, listed roots, and the objects with an end of life to observe.

use super::filed::Filed;
use super::stay::Rents;
use crate::memory::{CardState, Memory, SMALLEST_HOLE, Sweep};
use crate::mutator::{Finalizable, Logs, World};
use crate::object::ObjectRef;

#[derive(Default)]
pub(crate) struct Ledger {
    /// The mutators' logs. Once they are booked, only the cards and the roots remain.
    pub logs: Logs,
    pub droppables: Filed<ObjectRef>,
    pub finalizables: Filed<Finalizable>,
    pub(super) rents: Rents,
}

impl Ledger {
    /// Books the logs that the mutators have handed over.
    pub fn book(&mut self, world: &World) {
        let memory = &world.memory;
        let mut sweep = Sweep::new(memory, SMALLEST_HOLE);
        // SAFETY: the pause has just begun, and the mutators have retired their buffers, so all is walkable.
        unsafe {
            memory.settle_holes();
            // These objects were initialised without a barrier, so any of their slots may need a card.
            for span in self.logs.old_allocations.drain(..) {
                sweep.adopt(span, |object| memory.cards.dirty_span(object, &mut self.logs.cards));
            }
        }
        sweep.offer();
        self.droppables.young.append(&mut self.logs.droppables);
        self.finalizables.young.append(&mut self.logs.finalizables);
        world.snapshot.put(std::mem::take(&mut self.logs.overwritten));
    }

    /// Cleans every dirty card and unlists the roots, for a pause after which nothing is young.
    pub(super) fn forget_young(&mut self, memory: &Memory) {
        for card in self.logs.cards.drain(..).map(|card| memory.cards.span_of(card).start) {
            if memory.cards.is(card, CardState::Dirty) {
                memory.cards.set(card, CardState::Clean);
            }
        }
        std::mem::take(&mut self.logs.roots).into_iter().for_each(|root| root.unlist(&mut self.logs.roots));
        self.rents = Rents::default();
        memory.young_holes.clear();
    }
}
