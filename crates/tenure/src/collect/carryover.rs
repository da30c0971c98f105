//! What one pause leaves for the next: dirty cards, listed roots, and the objects with an end of life to observe.

use std::sync::{Arc, Mutex};

use super::retention::Rents;
use super::side_list::{Scope, SideList};
use crate::address::Span;
use crate::memory::{CardState, Memory, SMALLEST_HOLE, Sweep};
use crate::mutator::{Finalizable, Logs, QueueId, RootNode, World, dirty_cards_of};
use crate::object::ObjectRef;
use crate::small::{optional, sort::sort};
use crate::sync::lock;

/// The objects with an end of life to observe.
#[derive(Default)]
pub(crate) struct Registrations {
    pub droppables: SideList<ObjectRef>,
    pub finalizables: SideList<Finalizable>,
}

impl Registrations {
    /// Adds the mutators' new registrations, and then ends those that have been cancelled.
    fn absorb_finalizers(&mut self, world: &World, logs: &mut Logs) {
        if !optional::FINALIZERS.is_enabled() {
            return;
        }
        self.finalizables.young.append(&mut logs.finalizables);
        let Some(mut kept) = world.cancellations.take() else { return };
        let mut regions: Vec<Span> = kept
            .keys()
            .map(|entry| Span::at(entry.object.address(), 1).align_outward(world.memory.region_size()))
            .collect();
        Span::coalesce(&mut regions);
        for mut chunk in self.finalizables.take(Scope::Young(&regions)) {
            chunk.retain(|entry| {
                kept.get_mut(entry).is_none_or(|left| std::mem::replace(left, left.saturating_sub(1)) > 0)
            });
            self.finalizables.insert(&world.memory, chunk);
        }
    }
}

#[derive(Default)]
pub(crate) struct Carryover {
    /// The mutators' logs. Once they are absorbed, only the cards and the roots remain.
    pub logs: Logs,
    /// A cycle sifts them between pauses, and leaves them whole for each.
    pub registrations: Arc<Mutex<Registrations>>,
    pub(super) rents: Rents,
    /// What is pinned for the ambiguous ranges of root callbacks.
    pub(super) found: Vec<ObjectRef>,
}

impl Carryover {
    /// Absorbs the logs that the mutators have handed over.
    pub fn absorb_logs(&mut self, world: &World) {
        let memory = &world.memory;
        let mut sweep = Sweep::new(memory, SMALLEST_HOLE);
        let Logs { old_allocations, scanned_arrays, cards, .. } = &mut self.logs;
        sort(scanned_arrays);
        let mut dirty_cards = |object: ObjectRef| {
            if !world.pretenuring.is_on() && scanned_arrays.binary_search(&object).is_err() {
                dirty_cards_of(memory, object, cards);
            }
        };
        // SAFETY: the pause has just begun, and the mutators have retired their buffers, so all is walkable.
        unsafe {
            memory.publish_cuts();
            for span in old_allocations.drain(..) {
                // A stranger in what is left of a large reservation would keep all of its regions.
                let is_large = world.pretenuring.is_on() && span.len() > memory.region_size() / 2;
                sweep.least_hole = if is_large { usize::MAX } else { SMALLEST_HOLE };
                sweep.adopt(span, &mut dirty_cards);
            }
        }
        scanned_arrays.clear();
        sweep.offer();
        world.snapshot.put(std::mem::take(&mut self.logs.overwritten));
        let registrations = &mut *lock(&self.registrations);
        if optional::DROPS.is_enabled() {
            registrations.droppables.young.append(&mut self.logs.droppables);
        }
        registrations.absorb_finalizers(world, &mut self.logs);
    }

    /// Ends the registrations with a queue, and returns their objects. The mutators have handed over theirs.
    pub fn take_registered(&mut self, world: &World, queue: QueueId) -> Vec<ObjectRef> {
        let (registrations, mut objects) = (&mut *lock(&self.registrations), Vec::new());
        registrations.absorb_finalizers(world, &mut self.logs);
        for mut chunk in registrations.finalizables.take(Scope::All) {
            objects.extend(chunk.extract_if(.., |entry| entry.queue == queue).map(|entry| entry.object));
            registrations.finalizables.insert(&world.memory, chunk);
        }
        objects
    }

    /// The listed roots whose slots are the embedder's. Every root callback is among them.
    pub(super) fn reporters(&self) -> impl Iterator<Item = RootNode> {
        self.logs.roots.iter().filter(|root| root.is_reporter())
    }

    /// Cleans every dirty card and unlists the roots, for a pause after which nothing is young.
    pub(super) fn forget_young(&mut self, memory: &Memory) {
        for card in self.logs.cards.drain(..).map(|card| memory.cards.span_of(card).start) {
            if memory.cards.is(card, CardState::Dirty) {
                memory.cards.set(card, CardState::Clean);
            }
        }
        self.logs.roots = RootNode::unlist_all(self.logs.roots.iter());
        self.rents = Rents::default();
        memory.young_holes.clear();
    }
}
