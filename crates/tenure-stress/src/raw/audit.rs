//! Comparing a whole graph with its model, and judging its weak references and finalizers.

use tenure::raw::Ref;

use super::binding::{Binding, bits_of};
use super::forms::Shape;
use super::graph::{Graph, SHELVES, Store};
use super::model::Id;
use super::object::{Object, Place, assert_intact};
use super::roots::ROOTS;
use crate::tally::Happening;

/// What a walk of the heap found.
struct Walk {
    /// For each id, its object's address, or 0 if the walk did not reach it.
    addresses: Vec<u64>,
    /// Each object whose key has been cleared since the last audit, with that key.
    cleared: Vec<(Id, Id)>,
}

impl<B: Binding> Graph<'_, B> {
    /// Collects the whole heap, and checks that everything unreachable has been found so.
    pub fn collect_and_audit(&mut self, m: &mut B) {
        let before = self.stage.tally.get(Happening::Full);
        m.collect();
        // It is put off if another thread does not stop in time.
        self.audit(m, self.stage.tally.get(Happening::Full) > before);
    }

    /// It `is_exact` if there has been a full collection since the last step.
    pub fn audit(&mut self, m: &B, is_exact: bool) {
        let tally = self.stage.tally;
        let finalized =
            Vec::from_iter(std::iter::from_fn(|| m.finalizers_pop(&self.queue).map(|at| self.finalized(m, at))));
        let walk = self.walk(m, &finalized);
        let roots = Vec::from_iter(self.root_edges.iter().flatten().copied().chain(self.pins.iter().map(|pin| pin.0)));
        let alive = self.model.kept_by(roots.iter().copied(), false);
        for object in &finalized {
            assert!(!alive[object.id as usize], "an object that is reachable has been finalized");
        }
        for &(weak, key) in &walk.cleared {
            let (entry, is_soft) = (&self.model[weak], self.model[weak].form.shape == Shape::Soft);
            // The key of a hidden one may have died, and been brought back by a finalizer since.
            assert!(!alive[key as usize] || entry.was_hidden, "a key that is reachable has been cleared");
            assert!(
                !is_soft || !alive[weak as usize] || entry.was_hidden || tally.get(Happening::LastResort) > 0,
                "a soft key has been cleared though memory never ran out"
            );
            tally.add(if is_soft { Happening::SoftCleared } else { Happening::Cleared }, 1);
        }
        let starts = || roots.iter().copied().chain(finalized.iter().map(|object| object.id));
        if is_exact {
            // What an earlier pause finalized was a root of the full collection.
            let kept = self.model.kept_by(starts(), false);
            for id in self.model.ids() {
                let entry = &self.model[id];
                assert!(!entry.is_registered || kept[id as usize], "an unreachable object has not been finalized");
                let has_dead_key = entry.key.is_some_and(|key| !kept[key as usize]);
                assert!(!has_dead_key || !kept[id as usize], "an unreachable key has not been cleared");
            }
            tally.add(Happening::ExactAudit, 1);
        }

        let registered = self.model.ids().filter(|&id| self.model[id].is_registered);
        let may_be_met = self.model.kept_by(starts().chain(registered), true);
        for id in Vec::from_iter(self.model.ids()) {
            self.model[id].was_hidden = walk.addresses[id as usize] == 0;
            if !may_be_met[id as usize] {
                self.bytes -= self.model.remove(id).size();
            }
        }
        for &object in finalized.iter().step_by(8) {
            let root = self.random.usize(SHELVES.end..self.usable_roots);
            self.store(m, Place::Root(root), Some(object), Store::Plain);
        }
        tally.add(Happening::Finalized, finalized.len());
        tally.add(Happening::Audit, 1);
    }

    /// Identifies an object that the queue has handed back.
    fn finalized<'m>(&mut self, m: &'m B, at: Ref) -> Object<'m> {
        // SAFETY: the heap has just given it, and every object of the program has a type and a stamp.
        let stamp = unsafe {
            let of = tenure::raw::Type::of(at).addr();
            let form = self.stage.types.iter().position(|known| B::address_of(known) == of).expect("a damaged header");
            at.field::<u64>(self.stage.forms[form].shape.stamp_offset()).read()
        };
        let entry = &mut self.model[stamp as Id];
        assert!(std::mem::take(&mut entry.is_registered), "an object has been finalized that was not registered");
        // SAFETY: as above.
        unsafe { Object::found(m, at, entry) }
    }

    /// Compares all that the program can reach, and clears in the model the keys that the heap has cleared.
    fn walk<'m>(&mut self, m: &'m B, finalized: &[Object<'m>]) -> Walk {
        let mut walk = Walk { addresses: vec![0; self.model.bound()], cleared: Vec::new() };
        let mut pending = Vec::from_iter((0..ROOTS).filter_map(|index| self.load(m, Place::Root(index))));
        pending.extend((0..self.pins.len()).map(|index| self.pinned(m, index)).chain(finalized.iter().copied()));
        let mut compared = 0;
        while let Some(object) = pending.pop() {
            let known = std::mem::replace(&mut walk.addresses[object.id as usize], bits_of(Some(object.at)));
            if known != 0 {
                assert_eq!(known, bits_of(Some(object.at)), "one object is at two addresses");
                continue;
            }
            let (key, entry) = (self.key(m, object), &mut self.model[object.id]);
            // SAFETY: the object is valid, and is the entry's.
            unsafe {
                assert_intact(object.at, entry);
                assert!(entry.hash.is_none_or(|hash| hash == m.identity_hash(object.at)), "a hash has changed");
            }
            if let Some(lost) = entry.key.take_if(|_| key.is_none()) {
                entry.edges = Box::default();
                walk.cleared.push((object.id, lost));
            }
            let slots = 0..entry.edges.len();
            pending.extend(slots.filter_map(|index| self.load(m, Place::Slot(object, index))).chain(key));
            compared += 1;
        }
        self.stage.tally.add(Happening::Compared, compared);
        walk
    }
}
