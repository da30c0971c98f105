//! Comparing a whole graph with its model. No pause can run meanwhile.
//!
//! 1. The model says what is strongly reachable. Soft references count, unless a last resort has run since the last
//!    audit. Whatever is reachable now was so at every pause in between, since only an audit revives objects.
//! 2. The finalization queues are emptied. Nothing in them may be strongly reachable.
//! 3. Heap and model are walked in step, through weak references too. Every object must be intact, and every weak
//!    reference to something strongly reachable must still be set.
//! 4. Just after a full collection the converse holds too: nothing else may be left, and all the rest has been dropped.

use std::time::{Duration, Instant};

use tenure::{Gc, Mutator};

use super::graph::{Graph, Known, Place, SinceAudit};
use super::model::{Id, Through};
use super::objects::Kind;
use super::slots::Edge;
use crate::tally::Happening;

/// How long another thread may take over the drops of a collection that it ran.
const DROP_PATIENCE: Duration = Duration::from_secs(60);

impl Graph<'_> {
    /// Collects the whole heap, and checks that exactly what is reachable remains.
    pub fn collect_and_audit(&mut self, m: &mut Mutator) {
        let tally = self.stage.tally;
        let before = tally.get(Happening::Full);
        m.collect();
        // A stop that times out puts the collection off, and a stale word may keep anything alive.
        let is_exact = tally.get(Happening::Full) > before && !self.stage.is_conservative;
        self.audit(m, is_exact);
        if is_exact {
            tally.add(Happening::ExactAudit, 1);
            let (doomed, asked) = (std::mem::take(&mut self.doomed), Instant::now());
            for witness in doomed {
                while witness.drops() == 0 && self.stage.threads > 1 && asked.elapsed() < DROP_PATIENCE {
                    m.blocking(|| std::thread::sleep(Duration::from_millis(1)));
                }
                assert_eq!(witness.drops(), 1, "a full collection has not dropped an unreachable object exactly once");
            }
        }
    }

    pub fn audit(&mut self, m: &Mutator, is_exact: bool) {
        let last_resorts = self.stage.tally.get(Happening::LastResort);
        let through = if last_resorts == self.since_audit.last_resorts { Through::Soft } else { Through::Strong };
        let strong = self.model.closure(self.rooted(), through);
        let finalized = self.take_finalized(m, &strong);
        let found = self.compare(m, &finalized, &strong, through);
        if is_exact {
            self.assert_nothing_else_is_left(&found, &finalized);
        }
        self.forget_unreachable(&found);

        let ids = || self.model.ids();
        let bytes = |id| self.model[id].recipe.bytes();
        self.since_audit = SinceAudit {
            reachable_objects: ids().count(),
            reachable_bytes: ids().filter(|&id| strong[id as usize]).map(bytes).sum(),
            modelled_bytes: ids().map(bytes).sum(),
            last_resorts,
            ..SinceAudit::default()
        };
        self.stage.tally.add(Happening::Audit, 1);
        self.stage.tally.add(Happening::Compared, found.iter().flatten().count());

        // Some finalized objects live again, and some deep ones come within the reach of a short walk.
        let deep = std::array::from_fn::<_, 8, _>(|_| self.random.usize(..=found.len()));
        let deep = deep.into_iter().filter_map(|id| Some(Known { object: (*found.get(id)?)?, id: id as Id }));
        for known in finalized.into_iter().step_by(4).take(8).chain(deep) {
            let root = self.any_root();
            self.store(m, Place::Root(root), Some(known));
        }
    }

    fn rooted(&self) -> impl Iterator<Item = Id> {
        self.roots.iter().flatten().copied().chain(self.pins.iter().map(|pin| pin.id))
    }

    fn take_finalized<'m>(&mut self, m: &'m Mutator, strong: &[bool]) -> Vec<Known<'m>> {
        let mut finalized = Vec::new();
        for (&id, queue) in self.finalizable.iter().filter(|(_, queue)| !queue.is_empty()) {
            let entry = &mut self.model[id];
            assert!(!strong[id as usize], "{:?} was finalized while reachable", entry.recipe);
            assert_eq!(queue.len(), entry.registrations, "an object is queued once for each registration");
            finalized.extend(std::iter::from_fn(|| queue.pop(m)).map(|object| Known { object, id }));
            entry.registrations = 0;
        }
        self.finalizable.retain(|&id, _| self.model[id].registrations > 0);
        self.stage.tally.add(Happening::Finalized, finalized.len());
        finalized
    }

    /// Walks heap and model together, and returns the object that it found for each id.
    fn compare<'m>(
        &mut self,
        m: &'m Mutator,
        finalized: &[Known<'m>],
        strong: &[bool],
        through: Through,
    ) -> Vec<Edge<'m>> {
        let mut found: Vec<Edge<'m>> = vec![None; self.model.bound()];
        let mut pending = finalized.to_vec();
        pending.extend((0..self.roots.len()).filter_map(|root| self.load(m, Place::Root(root))));
        for pin in &self.pins {
            pin.assert_in_place(&self.model);
            pending.push(Known { object: Gc::erase(pin.pinned.to_gc(m)), id: pin.id });
        }
        while let Some(known @ Known { object, id }) = pending.pop() {
            let recipe = self.model[id].recipe;
            if let Some(earlier) = found[id as usize].replace(object) {
                assert!(Gc::ptr_eq(earlier, object), "{recipe:?} is both at {earlier:p} and at {object:p}");
                continue;
            }
            recipe.assert_intact(m, object);
            if recipe.kind == Kind::KeyedWeakly {
                self.account_for_lost_keys(m, known, strong[id as usize]);
            }
            let entry = &self.model[id];
            assert!(
                entry.hash.is_none_or(|hash| hash == m.identity_hash(object)),
                "the hash of {recipe:?} has changed"
            );
            let before = pending.len();
            pending.extend((0..entry.edges.len()).filter_map(|index| self.load(m, Place::Edge(known, index))));

            let Some(key) = entry.edges.first().copied().flatten().filter(|_| recipe.kind.is_weak()) else { continue };
            if pending.len() > before {
                let is_finalized = finalized.iter().any(|known| known.id == key);
                assert!(!(is_finalized && strong[id as usize]), "{recipe:?} still refers to a finalized object");
                continue;
            }
            let is_early = strong[key as usize] && !entry.was_hidden;
            assert!(!is_early, "{recipe:?} was cleared, though {:?} is reachable", self.model[key].recipe);
            let is_soft = recipe.kind == Kind::Soft;
            assert!(!is_soft || through == Through::Strong || entry.was_hidden, "{recipe:?} was cleared without need");
            self.stage.tally.add(if is_soft { Happening::SoftCleared } else { Happening::Cleared }, 1);
            self.model[id].edges.fill(None);
        }
        found
    }

    /// Keys that only a finalized object leads to count as dead. So a pause that meets a weak map's entry apart from the
    /// map, as through a dirty card of its buckets, clears it.
    fn account_for_lost_keys<'m>(&mut self, m: &'m Mutator, map: Known<'m>, is_reachable: bool) {
        let entry = &mut self.model[map.id];
        let is_lost = |&index: &usize| entry.recipe.open(m, map.object, |body| body.has_lost(m, index));
        let lost: Vec<usize> = (0..entry.edges.len()).filter(is_lost).collect();
        let is_explained = lost.len() == entry.lost_keys || !is_reachable || entry.was_hidden;
        assert!(is_explained, "{:?} has lost the live keys {lost:?}", entry.recipe);
        entry.lost_keys = lost.len();
        lost.into_iter().for_each(|index| entry.edges[index] = None);
    }

    fn assert_nothing_else_is_left(&self, found: &[Edge<'_>], finalized: &[Known<'_>]) {
        let kept = self.model.closure(self.rooted().chain(finalized.iter().map(|known| known.id)), Through::Soft);
        for id in self.model.ids().filter(|&id| !kept[id as usize]) {
            let entry = &self.model[id];
            assert!(found[id as usize].is_none(), "a full collection left a weak reference to {:?}", entry.recipe);
            assert_eq!(entry.registrations, 0, "a full collection did not finalize {:?}", entry.recipe);
        }
    }

    /// Removes the entries of the objects that the program can never meet again.
    fn forget_unreachable(&mut self, found: &[Edge<'_>]) {
        let may_return = self.model.closure(self.finalizable.keys().copied(), Through::Everything);
        for id in Vec::from_iter(self.model.ids()) {
            let is_found = found[id as usize].is_some();
            if is_found || may_return[id as usize] {
                self.model[id].was_hidden = !is_found;
            } else {
                self.doomed.extend(self.model.remove(id).witness);
            }
        }
    }
}
