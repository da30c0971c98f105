//! The steps of a random program. Each changes heap and model alike, between two safepoints.

use std::rc::Rc;
use std::thread;

use tenure::{FinalizationQueue, Gc, Mutator, OutOfMemory, ThreadBound};

use super::graph::{Graph, Known, Pin, Place};
use super::objects::{Kind, Recipe};
use super::parcel::Parcel;
use super::tokens::ThreadChecker;
use crate::mood::{Action, Mood};
use crate::tally::Happening;

/// The least steps between two audits. A large graph waits longer, so that audits take a fixed share of the time.
const STEPS_PER_AUDIT: usize = 2000;
const MOST_EXTRA_PINS: usize = 12;
/// What a step may allocate beside its main object.
const MARGIN: usize = 1024;

impl Graph<'_> {
    /// Takes one step. An error is running out of memory where that is allowed.
    pub fn step(&mut self, m: &mut Mutator, mood: Mood) -> Result<(), OutOfMemory> {
        self.audit_if_due(m, mood);
        m.safepoint()?;
        let root = self.any_root();
        let is_short_of_pins = self.pins.len() < self.usual_pins && self.one_in(8);
        match if is_short_of_pins { Action::Pin } else { mood.action(&mut self.random) } {
            action @ (Action::Replace | Action::Insert) => {
                let recipe =
                    mood.recipe(&mut self.random, self.stage.portion, self.stage.heap / 8, self.stage.uses_maps);
                let keeps = matches!(action, Action::Insert);
                self.with_room(m, recipe.bytes(), |graph, m| graph.create(m, root, recipe, keeps))?;
            }
            Action::Garbage => {
                let bytes = self.random.usize(..4 * self.stage.portion);
                let bytes = if self.one_in(2000) { self.random.usize(..self.stage.heap / 6) } else { bytes };
                self.with_room(m, bytes, |graph, m| graph.make_garbage(m, bytes))?;
            }
            Action::Copy => {
                let (value, place) = (self.pick(m, root), self.wander(m, root));
                self.store(m, place, value);
            }
            Action::Move => self.relocate(m, root),
            Action::Spray => self.with_room(m, 0, |graph, m| graph.spray(m, root))?,
            Action::Clear => {
                let place = self.wander(m, root);
                self.store(m, place, None);
            }
            Action::Hash => self.hash(m, root),
            Action::Register => self.register(m, root),
            Action::Pin => self.pin(m, root)?,
            Action::Trade => self.with_room(m, 0, |graph, m| graph.trade(m, root))?,
        }
        Ok(())
    }

    fn audit_if_due(&mut self, m: &Mutator, mood: Mood) {
        let budget = if mood == Mood::Squeeze { 2 * self.stage.heap } else { self.stage.budget };
        let since = &mut self.since_audit;
        since.steps += 1;
        let may_be_over = since.reachable_bytes + since.new_bytes > budget && since.new_bytes > budget / 3;
        if may_be_over || since.steps > STEPS_PER_AUDIT.max(since.reachable_objects / 2) {
            self.audit(m, false);
            if self.since_audit.reachable_bytes > budget {
                self.shed(m, if self.since_audit.reachable_bytes > budget / 2 * 3 { 1 } else { 2 });
            }
        }
    }

    /// Makes room after running out of memory, which must have had a reason.
    pub fn recover(&mut self, m: &Mutator, error: &OutOfMemory) {
        self.stage.tally.add(Happening::OutOfMemory, 1);
        let held = self.since_audit.modelled_bytes + self.since_audit.new_bytes;
        // Each pin can spoil a stretch that is just too short for the request.
        let pins_are_in_the_way = !self.pins.is_empty() && error.requested() > Mutator::CREDIT
            || held + self.pins.len() * error.requested() > error.limit();
        let is_explained = held + error.requested() > error.limit() / 4 || pins_are_in_the_way;
        assert!(is_explained || !self.stage.judges_shortage, "with at most {held} bytes alive: {error}");
        self.audit(m, false);
        self.shed(m, 2);
    }

    /// Runs `allocate`, which takes about `bytes`, in one of the ways that the API offers, and holds it to its promise.
    fn with_room(
        &mut self,
        m: &mut Mutator,
        bytes: usize,
        mut allocate: impl FnMut(&mut Self, &Mutator) -> Result<(), OutOfMemory>,
    ) -> Result<(), OutOfMemory> {
        let bytes = bytes + MARGIN;
        if bytes > Mutator::CREDIT {
            if self.random.bool() {
                // A tree has many parts, and `retry` makes room only for the one that failed.
                match m.retry(|m| allocate(self, m)) {
                    Ok(()) => return Ok(()),
                    Err(_) => m.safepoint()?,
                }
            }
            m.reserve(bytes)?;
            self.stage.tally.add(Happening::Reservation, 1);
        }
        allocate(self, m).unwrap_or_else(|error| panic!("{bytes} bytes were promised, and yet: {error}"));
        Ok(())
    }

    /// Allocates an object in heap and model. Its edges come from `pool`: the first in order, the rest here and there.
    fn allocate<'m>(
        &mut self,
        m: &'m Mutator,
        recipe: Recipe,
        pool: [Option<Known<'m>>; 3],
    ) -> Result<Known<'m>, OutOfMemory> {
        let lacks_key = pool[0].is_none_or(|key| self.model[key.id].is_shared());
        let recipe = if recipe.kind.is_weak() && lacks_key { Recipe { kind: Kind::Empty, ..recipe } } else { recipe };
        let edge =
            |index: usize| *pool.get(if index < pool.len() { index } else { recipe.word(index) as usize % 16 })?;
        let (object, witness) =
            recipe.allocate(m, self.stage.issuer, &|index| edge(index).map(|known| known.object))?;
        let edges = (0..recipe.edges()).map(|index| edge(index).map(|known| known.id)).collect();
        self.since_audit.new_bytes += recipe.bytes();
        Ok(Known { object, id: self.model.add(recipe, edges, witness) })
    }

    fn record<'m>(&mut self, m: &'m Mutator, pool: [Option<Known<'m>>; 3]) -> Result<Known<'m>, OutOfMemory> {
        let stamp = self.random.u64(..);
        self.allocate(m, Recipe { kind: Kind::Record, stamp, length: 0 }, pool)
    }

    fn create(&mut self, m: &Mutator, root: usize, recipe: Recipe, keeps: bool) -> Result<(), OutOfMemory> {
        let mut pool = [None; 3];
        for known in pool.iter_mut().take(recipe.edges().min(self.random.usize(1..=3))) {
            *known = self.pick(m, root);
        }
        if recipe.kind.is_weak() && self.one_in(3) {
            // A key, or a value that refers to its key, which nothing else keeps.
            pool[usize::from(self.random.bool())] = Some(self.record(m, [pool[0], None, None])?);
        }
        let mut new = self.allocate(m, recipe, pool)?;
        let place = self.wander(m, root);
        if keeps {
            let displaced = self.load(m, place);
            new = self.record(m, [None, Some(new), displaced])?;
        }
        if !self.store(m, place, Some(new)) && keeps {
            let rooted = self.load(m, Place::Root(root));
            let link = self.record(m, [None, Some(new), rooted])?;
            self.store(m, Place::Root(root), Some(link));
        }
        Ok(())
    }

    fn make_garbage(&mut self, m: &Mutator, bytes: usize) -> Result<(), OutOfMemory> {
        if self.one_in(50) {
            m.try_alloc(ThreadBound::new(m, Rc::new(ThreadChecker(thread::current().id()))))?;
        }
        let mut words = bytes / 8;
        while words > 2 {
            let length = self.random.usize(..=words - 2);
            // If these words were ever taken for references or headers, they would lead nowhere.
            m.try_alloc_slice(length, |_| 0xdead_dead_dead_dea8_u64)?;
            words -= length + 2;
        }
        Ok(())
    }

    /// Swaps two references, or moves one. This is what hides an object from a marker that has no barrier.
    fn relocate(&mut self, m: &Mutator, root: usize) {
        let other_root = if self.one_in(4) { self.any_root() } else { root };
        let (from, to) = (self.wander(m, root), self.wander(m, other_root));
        let (moved, displaced) = (self.load(m, from), self.load(m, to));
        if moved.is_some() && self.store(m, to, moved) {
            let left = displaced.filter(|_| other_root != root || self.random.bool());
            self.store(m, from, left);
        }
    }

    fn spray(&mut self, m: &Mutator, root: usize) -> Result<(), OutOfMemory> {
        let Some(holder) = self.pick(m, root) else { return Ok(()) };
        let values = [Some(self.record(m, [None; 3])?), Some(self.record(m, [None; 3])?), self.pick(m, root)];
        let (edges, stride) = (self.model[holder.id].edges.len(), self.random.usize(1..100));
        for index in (self.random.usize(..4)..edges).step_by(stride) {
            self.store(m, Place::Edge(holder, index), values[index % values.len()]);
        }
        let (entry, length) = (&mut self.model[holder.id], self.random.usize(..=edges));
        let [from, to] = [(); 2].map(|()| self.random.usize(..=edges - length));
        if length > 0 && entry.recipe.open(m, holder.object, |body| body.copy_within(m, from..from + length, to)) {
            entry.edges.copy_within(from..from + length, to);
        }
        Ok(())
    }

    fn hash(&mut self, m: &Mutator, root: usize) {
        if let Some(Known { object, id }) = self.pick(m, root) {
            let (entry, hash) = (&mut self.model[id], m.identity_hash(object));
            assert_eq!(*entry.hash.get_or_insert(hash), hash, "the hash of {:?} has changed", entry.recipe);
        }
    }

    fn register(&mut self, m: &Mutator, root: usize) {
        let Some(Known { object, id }) = self.pick(m, root) else { return };
        if !self.model[id].is_shared() {
            self.model[id].registrations += 1;
            self.finalizable.entry(id).or_insert_with(|| FinalizationQueue::new(m)).register(m, object);
        }
    }

    /// Pins some bytes, old ones if it finds any. Others may refer to them too.
    fn pin(&mut self, m: &mut Mutator, root: usize) -> Result<(), OutOfMemory> {
        if self.pins.len() >= self.usual_pins + MOST_EXTRA_PINS || !self.pins.is_empty() && self.one_in(3) {
            self.pins.swap_remove(self.random.usize(..self.pins.len())).assert_in_place(&self.model);
            return Ok(());
        }
        let most = if self.one_in(20 + self.usual_pins) { self.stage.heap / 32 } else { 2000 };
        let recipe = Recipe { kind: Kind::Bytes, stamp: self.random.u64(..), length: self.random.usize(..most) };
        self.with_room(m, recipe.bytes(), |graph, m| {
            let picks = [(); 8].map(|()| graph.pick(m, root));
            let known = match picks.into_iter().flatten().find(|known| graph.model[known.id].recipe.kind == Kind::Bytes)
            {
                Some(known) => known,
                None => graph.allocate(m, recipe, [None; 3])?,
            };
            let pinned = m.pin(Gc::downcast::<[u8]>(known.object).expect("the object is bytes"));
            graph.pins.push(Pin { address: pinned.as_ptr().addr(), pinned, id: known.id });
            let place = graph.wander(m, root);
            graph.store(m, place, Some(known));
            Ok(())
        })
    }

    /// Trades with the shared slots, and sometimes keeps what it gets.
    fn trade(&mut self, m: &Mutator, root: usize) -> Result<(), OutOfMemory> {
        let found = self.stage.shared_slots.trade(m, self.stage.issuer, &mut self.random)?;
        if let Some(parcel) = found.filter(|_| self.one_in(4)) {
            let Parcel { stamp, branches, .. } = *parcel;
            let recipe = Recipe { kind: Kind::Parcel, stamp, length: branches };
            self.since_audit.new_bytes += recipe.bytes();
            let shared = Known { object: Gc::erase(parcel), id: self.model.add(recipe, Vec::new(), None) };
            let (holder, place) = (self.record(m, [Some(shared), None, None])?, self.wander(m, root));
            self.store(m, place, Some(holder));
        }
        Ok(())
    }
}
