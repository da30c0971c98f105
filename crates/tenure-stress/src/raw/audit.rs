//! Comparing a whole graph with its model, and judging its weak references, finalizers and destructors.

use std::collections::HashSet;

use tenure::raw::Ref;

use super::access::Store;
use super::binding::{Binding, bits_of};
use super::forms::Shape;
use super::graph::{Graph, SHELVES};
use super::model::Id;
use super::object::{Object, Place, assert_intact};
use super::roots::{ROOTS, Roots};
use crate::tally::Happening;

/// What a walk of the heap found.
struct Walk {
    /// For each id, its object's address, or 0 if the walk did not reach it.
    addresses: Vec<u64>,
    /// Each object whose key has been cleared since the last audit, with that key.
    cleared: Vec<(Id, Id)>,
}

/// What has happened since the last step.
#[derive(Clone, Copy, Default)]
struct Since {
    full_collection: bool,
    /// Even one that was put off may have queued reachable objects.
    drain: bool,
}

impl<B: Binding> Graph<'_, B> {
    pub fn audit(&mut self, m: &B) {
        self.audit_after(m, Since::default());
    }

    /// Collects the whole heap, and checks that everything unreachable has been found so.
    pub fn collect_and_audit(&mut self, m: &mut B) {
        let before = self.stage.tally.get(Happening::Full);
        m.collect();
        // It is put off if another thread does not stop in time.
        self.audit_after(m, Since { full_collection: self.stage.tally.get(Happening::Full) > before, drain: false });
    }

    pub fn drain_and_audit(&mut self, m: &mut B) {
        let has_drained = m.finalizers_queue_all(&self.queue);
        self.audit_after(m, Since { full_collection: false, drain: true });
        let is_any_left = self.model.ids().any(|id| self.model[id].is_registered);
        assert!(!has_drained || !is_any_left, "a drain has left an object registered");
        self.stage.tally.add_if(Happening::Drain, has_drained);
    }

    /// Checks that a walk over the heap meets each object of the graph that is alive, once, and none that is long dead.
    pub fn walk_and_audit(&mut self, m: &mut B) {
        self.audit(m);
        let mut met = Vec::new();
        // SAFETY: the heap has just given it.
        if !m.walk(&mut |at, bytes| met.push((unsafe { self.stage.identify(at) }.1, bytes))) {
            return;
        }
        let mut stamps = HashSet::new();
        for (stamp, bytes) in met.into_iter().filter(|&(stamp, _)| self.has_stamped(stamp)) {
            assert!(stamps.insert(stamp), "a walk has met an object twice");
            match self.model.get(stamp as Id).filter(|entry| entry.stamp == stamp) {
                Some(entry) => {
                    let with_hash = entry.size() + 8 * usize::from(entry.hash.is_some());
                    assert!((entry.size()..=with_hash).contains(&bytes), "{bytes} bytes for {:?}", entry.form);
                }
                None => assert!(self.stage.is_conservative, "a walk has met a dead object"),
            }
        }
        let alive = self.audit_after(m, Since { full_collection: true, drain: false });
        let is_missed = |id: Id| alive[id as usize] && !stamps.contains(&self.model[id].stamp);
        assert!(!self.model.ids().any(is_missed), "a walk has missed a live object");
        self.stage.tally.add(Happening::Walked, stamps.len());
    }

    /// Returns, for each id, whether the roots keep it alive.
    fn audit_after(&mut self, m: &B, since: Since) -> Vec<bool> {
        let tally = self.stage.tally;
        let finalized =
            Vec::from_iter(std::iter::from_fn(|| m.finalizers_pop(&self.queue).map(|at| self.finalized(m, at))));
        let walk = self.walk(m, &finalized);
        let roots = Vec::from_iter(self.root_targets(false).chain(self.anchors().map(|(id, _)| id)));
        let alive = self.model.kept_by(roots.iter().copied(), false);
        for object in &finalized {
            assert!(!alive[object.id as usize] || since.drain, "an object that is reachable has been finalized");
        }
        self.judge_cleared(&walk, &alive);
        let starts = || roots.iter().copied().chain(finalized.iter().map(|object| object.id));
        let is_exact = since.full_collection && !self.stage.is_conservative;
        if is_exact {
            // What an earlier pause finalized was a root of the full collection.
            self.assert_nothing_else_is_left(&self.model.kept_by(starts(), false));
            tally.add(Happening::ExactAudit, 1);
        }

        let registered = self.model.ids().filter(|&id| self.model[id].is_registered);
        let may_be_met = self.model.kept_by(starts().chain(registered).chain(self.root_targets(true)), true);
        self.forget_all_but(&may_be_met, &walk);
        if since.full_collection {
            // Another thread might still be running the destructors.
            let (is_judged, register) = (is_exact && self.stage.graphs == 1, self.stage.register);
            let is_any_left = self.due_tickets.drain(..).any(|ticket| register.destructions(ticket) == 0);
            assert!(!is_judged || !is_any_left, "a full collection has not destroyed an unreachable object");
        }
        for &object in finalized.iter().step_by(8) {
            let root = self.random.usize(SHELVES.end..self.usable_roots);
            self.store(m, Place::Root(root), Some(object), Store::Plain);
        }
        tally.add(Happening::Finalized, finalized.len());
        tally.add(Happening::Audit, 1);
        alive
    }

    fn root_targets(&self, is_weak: bool) -> impl Iterator<Item = Id> {
        let roots = (0..ROOTS).filter(move |&index| Roots::<B>::slot(index).is_weak == is_weak);
        roots.filter_map(|index| self.root_edges[index].target())
    }

    fn judge_cleared(&mut self, walk: &Walk, alive: &[bool]) {
        let tally = self.stage.tally;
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
        for (holder, target) in self.cleared_slots.drain(..) {
            let holder = holder.map(|holder| &self.model[holder]);
            assert!(
                !alive[target as usize] || holder.is_some_and(|holder| holder.was_hidden),
                "a weak slot has been cleared though its object is reachable, in {:?}",
                holder.map(|holder| holder.form)
            );
        }
    }

    fn assert_nothing_else_is_left(&self, kept: &[bool]) {
        let is_dead = |id: Id| !kept[id as usize];
        assert!(!self.root_targets(true).any(is_dead), "a weak root of an unreachable object has not been cleared");
        for (id, entry) in self.model.ids().map(|id| (id, &self.model[id])) {
            if is_dead(id) {
                assert!(!entry.is_registered, "an unreachable object has not been finalized");
            } else {
                assert!(!entry.key.is_some_and(is_dead), "an unreachable key has not been cleared");
                let has_dead_target = entry.targets().any(|(target, _)| is_dead(target));
                assert!(!has_dead_target, "a weak slot has not been cleared, in {:?}", entry.form);
            }
        }
    }

    fn forget_all_but(&mut self, may_be_met: &[bool], walk: &Walk) {
        for id in Vec::from_iter(self.model.ids()) {
            let (entry, address) = (&mut self.model[id], walk.addresses[id as usize]);
            entry.was_hidden = address == 0;
            if address != entry.address {
                self.words.remember(&mut self.random, entry.address, entry.size());
            }
            if !may_be_met[id as usize] {
                self.due_tickets.extend(entry.ticket);
                self.bytes -= self.model.remove(id).size();
            } else if address != 0 {
                entry.address = address;
            }
        }
    }

    /// Identifies an object that the queue has handed back.
    fn finalized<'m>(&mut self, m: &'m B, at: Ref) -> Object<'m> {
        // SAFETY: the heap has just given it.
        let (form, stamp) = unsafe { self.stage.identify(at) };
        let is_registered = self.model.get(stamp as Id).is_some_and(|it| it.stamp == stamp && it.is_registered);
        assert!(is_registered, "an object has been finalized that was not registered: {form:?}");
        self.model[stamp as Id].is_registered = false;
        // SAFETY: as above.
        unsafe { Object::found(m, at, &self.model[stamp as Id]) }
    }

    /// Compares all that the program can reach, and clears in the model what the heap has cleared.
    fn walk<'m>(&mut self, m: &'m B, finalized: &[Object<'m>]) -> Walk {
        let mut walk = Walk { addresses: vec![0; self.model.bound()], cleared: Vec::new() };
        let mut pending = Vec::from_iter((0..ROOTS).filter_map(|index| self.follow(m, Place::Root(index))));
        pending.extend(self.anchors().map(|anchor| self.anchored(m, anchor)).chain(finalized.iter().copied()));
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
            pending.extend(slots.filter_map(|index| self.follow(m, Place::Slot(object, index))).chain(key));
            compared += 1;
        }
        self.stage.tally.add(Happening::Compared, compared);
        walk
    }

    fn follow<'m>(&mut self, m: &'m B, place: Place<'m>) -> Option<Object<'m>> {
        self.catch_up(m, place);
        self.load(m, place)
    }
}
