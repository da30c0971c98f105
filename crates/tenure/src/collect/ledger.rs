//! What one pause leaves for the next: dirty cards, listed roots, and the objects with an end of life to observe.

use super::Reach;
use crate::memory::{CardState, Memory};
use crate::mutator::{Finalizable, Logs, World};
use crate::object::ObjectRef;
use crate::sync::lock;

/// Entries about objects, kept apart by age so that a young pause does not pay for the old.
pub(crate) struct ByAge<T> {
    watched: Vec<T>,
    old: Vec<T>,
}

impl<T> Default for ByAge<T> {
    fn default() -> Self {
        Self { watched: Vec::new(), old: Vec::new() }
    }
}

impl<T> ByAge<T> {
    pub fn take(&mut self, reach: Reach) -> Vec<T> {
        let mut entries = if reach == Reach::All { std::mem::take(&mut self.old) } else { Vec::new() };
        entries.append(&mut self.watched);
        entries
    }

    pub fn file(&mut self, memory: &Memory, object: ObjectRef, entry: T) {
        let is_watched = memory.granules.label_of(object.address()).is_watched();
        if is_watched { &mut self.watched } else { &mut self.old }.push(entry);
    }

    /// Files the entries again, after `update` has brought each up to date and returned its object.
    pub fn refile(&mut self, memory: &Memory, reach: Reach, mut update: impl FnMut(&mut T) -> ObjectRef) {
        for mut entry in self.take(reach) {
            self.file(memory, update(&mut entry), entry);
        }
    }

    /// Takes out the watched entries that `is_dead`.
    pub fn extract_watched(&mut self, is_dead: impl FnMut(&mut T) -> bool) -> Vec<T> {
        self.watched.extract_if(.., is_dead).collect()
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// The mutators' logs. Once they are booked, only the cards and the roots remain.
    pub logs: Logs,
    pub droppables: ByAge<ObjectRef>,
    pub finalizables: ByAge<Finalizable>,
}

impl Ledger {
    /// Books the logs that the mutators have handed over.
    pub fn book(&mut self, world: &World) {
        let memory = &world.memory;
        // These objects were initialised without a barrier, so any of their slots may need a card.
        for span in self.logs.old_allocations.drain(..) {
            // SAFETY: the mutators have retired their buffers, so the span is walkable.
            unsafe { memory.adopt_old(span, |object| memory.cards.dirty_span(object, &mut self.logs.cards)) };
        }
        self.droppables.watched.append(&mut self.logs.droppables);
        self.finalizables.watched.append(&mut lock(&world.new_finalizables));
        world.snapshot.put(std::mem::take(&mut self.logs.overwritten));
    }

    /// Cleans every dirty card, for a pause after which nothing is young.
    pub fn clean_cards(&mut self, memory: &Memory) {
        for card in self.logs.cards.drain(..).map(|card| memory.cards.span_of(card).start) {
            if memory.cards.is(card, CardState::Dirty) {
                memory.cards.set(card, CardState::Clean);
            }
        }
    }
}
