//! The random steps of a program.

use super::access::Store;
use super::binding::{Binding, bits_of, object_at};
use super::forms::Shape;
use super::graph::{Graph, SHELVES};
use super::object::{Object, Place, assert_intact};
use super::roots::HANDLE_ROOTS;
use crate::mood::{Action, Mood};
use crate::tally::Happening;

/// A phase of hoarding allocates about the heap.
const PORTIONS_PER_HEAP: usize = 10_000;
const LONGEST_BATCH: usize = 48;
const LONGEST_COPY: usize = 100;
/// The objects that are tried for a key when a cycle moves on.
const REVIVALS: usize = 200;

/// The heap had no room for this many bytes.
pub struct Shortage(usize);

impl<B: Binding> Graph<'_, B> {
    pub fn step(&mut self, m: &mut B, mood: Mood) -> Result<(), Shortage> {
        m.safepoint().then_some(()).ok_or(Shortage(0))?;
        if let Some(shelf) = SHELVES.into_iter().find(|&shelf| self.root_edges[shelf].target().is_none()) {
            return self.put_up_shelf(m, shelf);
        }
        if self.stage.is_conservative {
            self.tend_words(m);
        }
        let turning_points = self.stage.tally.turning_points();
        if std::mem::replace(&mut self.turning_points, turning_points) != turning_points {
            self.revive_keys(m);
        }
        match mood.action(&mut self.random) {
            Action::Replace => self.allocate(m, mood, false)?,
            Action::Insert if self.random.u8(..8) == 0 => self.allocate_batch(m, mood)?,
            Action::Insert => self.allocate(m, mood, true)?,
            Action::Garbage => self.make_garbage(m, mood)?,
            Action::Copy if self.random.u8(..8) == 0 => self.copy_in_bulk(m),
            Action::Copy => {
                let (value, to) = (self.some_object(m), self.some_place(m));
                self.store(m, to, value, Store::WithBarriers);
            }
            Action::Move => {
                let (from, to) = (self.some_place(m), self.some_place(m));
                let value = self.load(m, from);
                self.store(m, from, None, Store::WithBarriers);
                self.store(m, to, value, Store::WithBarriers);
            }
            Action::Trade => {
                let places = [self.some_place(m), self.some_place(m)];
                let values = places.map(|place| self.load(m, place));
                self.store(m, places[0], values[1], Store::Swap);
                self.store(m, places[1], values[0], Store::Swap);
            }
            Action::Spray => self.spray(m),
            Action::Clear => {
                let place = self.some_place(m);
                self.store(m, place, None, Store::WithBarriers);
            }
            Action::Hash => {
                if let Some(object) = self.some_object(m) {
                    // SAFETY: the object is valid.
                    let hash = unsafe { m.identity_hash(object.at) };
                    assert_eq!(*self.model[object.id].hash.get_or_insert(hash), hash, "a hash has changed");
                }
            }
            Action::Register => self.register_or_cancel(m),
            Action::Pin => {
                for _ in 0..self.random.usize(1..8) {
                    self.some_object(m).into_iter().for_each(|object| self.pin(m, object));
                }
            }
        }
        if self.is_over_budget() && mood != Mood::Squeeze {
            self.shrink_to(m, self.stage.budget);
        }
        Ok(())
    }

    /// Stores the keys of some weak objects. A cycle has just moved on, and may have taken those for dead.
    fn revive_keys(&mut self, m: &B) {
        for _ in 0..REVIVALS {
            if let Some(key) = self.some_object(m).and_then(|object| self.key(m, object)) {
                let to = self.some_place(m);
                self.store(m, to, Some(key), Store::WithBarriers);
            }
        }
    }

    fn is_over_budget(&self) -> bool {
        self.bytes > self.stage.budget / 2 * 3
    }

    /// Judges a shortage, and lets go of enough to go on.
    pub fn recover(&mut self, m: &mut B, Shortage(bytes): Shortage) {
        let has_room = self.stage.has_room && !self.is_over_budget();
        assert!(!has_room || bytes > 4096, "out of memory for {bytes} bytes, with most of the heap garbage");
        self.stage.tally.add(Happening::OutOfMemory, 1);
        self.shrink_to(m, self.bytes / 3);
    }

    /// Audits, and cuts references until the graph is that small. Only a collection lets go of what is registered for
    /// finalization or weakly held, so that takes some too.
    fn shrink_to(&mut self, m: &mut B, bytes: usize) {
        self.audit(m);
        for attempt in 1..=8 {
            if self.bytes <= bytes {
                break;
            }
            // The later attempts cut everything.
            let is_cut = |graph: &mut Self| graph.random.u8(..6) <= attempt;
            for index in SHELVES.end..self.usable_roots {
                if is_cut(self) {
                    self.store(m, Place::Root(index), None, Store::Plain);
                }
            }
            for shelf in SHELVES.filter_map(|shelf| self.load(m, Place::Root(shelf))).collect::<Vec<_>>() {
                for index in 0..self.model[shelf.id].edges.len() {
                    if is_cut(self) {
                        self.store(m, Place::Slot(shelf, index), None, Store::WithBarriers);
                    }
                }
            }
            if attempt > 2 {
                self.words.clear();
                self.count_stack();
            }
            // Pins last for as long as the graph can do with losing other things.
            self.unpin(self.pins.len() * usize::from(attempt.saturating_sub(2)) / 6);
            if attempt > 2 { self.collect_and_audit(m) } else { self.audit(m) }
        }
    }

    fn shortage(&self, form: usize, length: usize) -> Shortage {
        Shortage(self.stage.forms[form].size(length))
    }

    fn put_up_shelf(&mut self, m: &mut B, shelf: usize) -> Result<(), Shortage> {
        let length = (self.stage.budget / self.portion() / 4).clamp(8, 4000);
        // SAFETY: the type is the heap's, and the object is adopted at once.
        let object = unsafe {
            let at = m.alloc(&self.stage.types[shelf], length).ok_or(self.shortage(shelf, length))?;
            self.adopt(m, at, shelf, length)
        };
        self.store(m, Place::Root(shelf), Some(object), Store::Plain);
        Ok(())
    }

    fn portion(&self) -> usize {
        self.stage.size / PORTIONS_PER_HEAP
    }

    /// A form and a length to allocate.
    fn recipe(&mut self, mood: Mood) -> (usize, usize) {
        let (forms, portion) = (self.stage.forms, self.portion());
        let keeps_key = |random: &mut fastrand::Rng| mood == Mood::Frail || random.u8(..4) == 0;
        let index = loop {
            let index = self.random.usize(..forms.len());
            if !forms[index].shape.has_key() || keeps_key(&mut self.random) {
                break index;
            }
        };
        let form = &forms[index];
        if !form.shape.is_array() {
            return (index, 0);
        }
        // A slot costs the model far more than a plain byte does.
        let thinning = if form.has_references() { 4 } else { 0 };
        let largest = self.stage.budget / 4;
        let bytes = match self.random.usize(..=largest / portion * if mood == Mood::Giants { 1 } else { 16 }) {
            0 => self.random.usize(..=largest) >> self.random.u32(..3 + thinning),
            _ => self.random.usize(..=(16 * portion).min(largest)) >> self.random.u32(thinning..=2 * thinning),
        };
        (index, bytes / form.element.size)
    }

    /// Makes a new object whole. It may refer to `first`, and does to a few others.
    fn furnish<'m>(&mut self, m: &'m B, object: Object<'m>, first: Option<Object<'m>>) {
        if self.model[object.id].form.shape.has_key() {
            let key = self.some_object(m).unwrap_or(object);
            self.set_key(object, key);
        }
        let slots = self.model[object.id].edges.len();
        if slots > 0 {
            self.store(m, Place::Slot(object, slots - 1), first, Store::Plain);
        }
        if slots > 1 && self.random.u8(..8) == 0 {
            let (value, index) = (self.some_object(m), self.random.usize(..slots - 1));
            self.store(m, Place::Slot(object, index), value, Store::Plain);
        } else if self.model[object.id].form.shape == Shape::WeakTable {
            for index in (0..slots.saturating_sub(1)).rev().take(12) {
                let value = self.some_object(m);
                self.store(m, Place::Slot(object, index), value, Store::Plain);
            }
        }
    }

    /// With conservative roots it has references, which a stale word can bring into play.
    fn make_garbage(&mut self, m: &mut B, mood: Mood) -> Result<(), Shortage> {
        let (form, length) = self.recipe(mood);
        // SAFETY: the type is the heap's.
        let at = unsafe { m.alloc(&self.stage.types[form], length) }.ok_or(self.shortage(form, length))?;
        self.words.remember(&mut self.random, bits_of(Some(at)), self.stage.forms[form].size(length));
        if self.stage.forms[form].resources.is_some() || self.stage.is_conservative && self.random.u8(..4) == 0 {
            // SAFETY: it has just been allocated.
            let (object, first) = (unsafe { self.adopt(m, at, form, length) }, self.some_object(m));
            self.furnish(m, object, first);
        }
        Ok(())
    }

    fn register_or_cancel(&mut self, m: &B) {
        let Some(object) = self.some_object(m) else { return };
        let is_registered = &mut self.model[object.id].is_registered;
        // SAFETY: the object is valid.
        unsafe {
            if *is_registered || self.random.u8(..4) == 0 {
                (0..self.random.u8(..3)).for_each(|_| m.finalizers_register(&self.queue, object.at));
                m.finalizers_cancel(&self.queue, object.at);
                self.stage.tally.add(Happening::Cancelled, 1);
                *is_registered = self.random.bool();
            } else {
                *is_registered = true;
            }
            is_registered.then(|| m.finalizers_register(&self.queue, object.at));
        }
    }

    /// Copies within an array, or from it to another of its form if one turns up.
    fn copy_in_bulk(&mut self, m: &B) {
        let mut arrays = Vec::from_iter((0..12).filter_map(|_| self.some_object(m)));
        let shelf = self.random.usize(SHELVES);
        arrays.extend(self.load(m, Place::Root(shelf)));
        arrays.retain(|array| self.model[array.id].length > 0 && !self.model[array.id].form.listed()[1].is_empty());
        let Some(&from) = self.random.choice(&arrays) else { return };
        arrays.retain(|array| std::ptr::eq(self.model[array.id].form, self.model[from.id].form));
        let to = arrays[self.random.usize(..arrays.len())];
        let lengths = [to, from].map(|array| self.model[array.id].length);
        let count = self.random.usize(..=lengths[0].min(lengths[1]).min(LONGEST_COPY)) >> self.random.u32(..4);
        let starts = lengths.map(|length| self.random.usize(..=length - count));
        self.copy(m, (to, starts[0]), (from, starts[1]), count);
    }

    fn allocate(&mut self, m: &mut B, mood: Mood, keeps_displaced: bool) -> Result<(), Shortage> {
        let (form, length) = self.recipe(mood);
        // SAFETY: the type is the heap's, and the object is adopted at once.
        let object = unsafe {
            let at = m.alloc(&self.stage.types[form], length).ok_or(self.shortage(form, length))?;
            self.adopt(m, at, form, length)
        };
        let mut place = self.some_place(m);
        // One that cannot hold what it displaces looks for an empty place.
        for _ in (0..8).take_while(|_| keeps_displaced) {
            if self.model[object.id].edges.is_empty() && self.load(m, place).is_some() {
                place = self.some_place(m);
            }
        }
        let displaced = self.load(m, place);
        if let Some(lost) = displaced.filter(|_| !keeps_displaced) {
            self.words.remember(&mut self.random, bits_of(Some(lost.at)), self.model[lost.id].size());
        }
        self.furnish(m, object, displaced.filter(|_| keeps_displaced));
        self.store(m, place, Some(object), Store::WithBarriers);
        Ok(())
    }

    /// Builds a chain within a reservation, with no root, and at times pins all its links, which are neighbours.
    fn allocate_batch(&mut self, m: &mut B, mood: Mood) -> Result<(), Shortage> {
        let forms = self.stage.forms;
        let count = self.random.usize(1..=(self.portion() / 16).clamp(4, LONGEST_BATCH));
        let recipes = Vec::from_iter((0..count).map(|_| (self.recipe(mood).0, self.random.usize(..4))));
        let recipes =
            Vec::from_iter(recipes.iter().map(|&(form, n)| (form, n * usize::from(forms[form].shape.is_array()))));
        let bytes = recipes.iter().map(|&(form, length)| forms[form].room(length)).sum();
        m.reserve(bytes).then_some(()).ok_or(Shortage(bytes))?;
        let (place, pins) = (self.some_place(m), self.random.u8(..4) == 0);
        let mut chain = self.load(m, place);
        for (form, length) in recipes {
            // SAFETY: the type is the heap's, and the object is adopted at once.
            let object = unsafe {
                let at =
                    m.try_alloc(&self.stage.types[form], length).expect("an allocation within a reservation failed");
                self.adopt(m, at, form, length)
            };
            self.furnish(m, object, chain);
            if pins && self.pins.len() < self.stage.most_pins {
                self.pin(m, object);
            }
            if !self.model[object.id].edges.is_empty() && !forms[form].shape.has_key() {
                chain = Some(object);
            }
        }
        self.store(m, place, chain, Store::WithBarriers);
        Ok(())
    }

    /// Stores one reference into many slots of an object.
    fn spray(&mut self, m: &B) {
        let (Some(holder), value) = (self.some_object(m), self.some_object(m)) else { return };
        let slots = self.open_slots(m, holder);
        for index in (0..slots).step_by(1 + slots / 256 + self.random.usize(..64)) {
            self.store(m, Place::Slot(holder, index), value, Store::WithBarriers);
        }
    }

    fn pin(&mut self, m: &B, object: Object<'_>) {
        if self.stage.most_pins == 0 {
            return;
        }
        self.unpin(usize::from(self.pins.len() >= self.stage.most_pins));
        // SAFETY: the object is valid.
        unsafe { m.pin(object.at) };
        self.pins.push((object.id, bits_of(Some(object.at))));
        self.stage.tally.add(Happening::RawPin, 1);
        self.stage.tally.add(Happening::PinWithReferences, self.model[object.id].form.has_references().into());
    }

    /// Checks and undoes that many pins. The mutator may be parked.
    pub fn unpin(&mut self, count: usize) {
        for _ in 0..count {
            let (id, address) = self.pins.swap_remove(self.random.usize(..self.pins.len()));
            let at = object_at(address).expect("it is an object's");
            // SAFETY: the object is pinned until the second call.
            unsafe {
                assert_intact(at, &self.model[id]);
                B::unpin(&self.stage.heap, at);
            }
        }
    }

    /// Moves a root to a new handle, and returns the old one.
    pub fn renew_handle(&mut self, m: &B) -> B::Handle {
        let index = self.random.usize(HANDLE_ROOTS);
        let value = self.load(m, Place::Root(index));
        let old = self.roots.replace_handle(m, index);
        self.store(m, Place::Root(index), value, Store::Plain);
        old
    }

    /// The end of a short random walk. It is never the root of a shelf.
    pub fn some_place<'m>(&mut self, m: &'m B) -> Place<'m> {
        let mut place = Place::Root(self.random.usize(SHELVES.end..self.usable_roots));
        let mut next = match self.random.u8(..8) {
            0 => self.load(m, place),
            1 if !self.pins.is_empty() => {
                let index = self.random.usize(..self.pins.len());
                Some(self.anchored(m, self.pins[index]))
            }
            2 if self.stage.is_conservative => {
                let cell = self.words.choose(&mut self.random, true);
                self.words.object_in(cell).map(|anchor| self.anchored(m, anchor))
            }
            _ => {
                let shelf = self.random.usize(SHELVES);
                self.load(m, Place::Root(shelf))
            }
        };
        while let Some(object) = next {
            let key = self.key(m, object);
            match self.open_slots(m, object) {
                _ if key.is_some() && self.random.u8(..3) == 0 => next = key,
                0 => break,
                slots => {
                    place = Place::Slot(object, self.random.usize(..slots));
                    next = self.load(m, place).filter(|_| self.random.u8(..4) != 0);
                }
            }
        }
        place
    }

    pub fn some_object<'m>(&mut self, m: &'m B) -> Option<Object<'m>> {
        let place = self.some_place(m);
        let object = self.load(m, place)?;
        Some(self.key(m, object).filter(|_| self.random.bool()).unwrap_or(object))
    }
}
