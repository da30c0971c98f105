//! Objects in the heap beside their model.

use std::ops::Range;

use fastrand::Rng;
use tenure::raw::{Ref, Type};

use super::binding::{Binding, bits_of, object_at};
use super::forms::{Form, SECOND_WORD};
use super::model::{Edge, Entry, Id, Model};
use super::object::Object;
use super::resources::{Register, Ticket};
use super::roots::{ROOTS, Roots};
use super::tagging::Tagging;
use super::words::Words;
use crate::tally::{Happening, Tally};

/// The first roots hold long arrays, one of each kind of slot, which keep most of the graph.
pub const SHELVES: Range<usize> = 0..3;

/// What is the same for all graphs of a round.
pub struct Stage<'r, B: Binding> {
    pub tally: &'r Tally,
    pub heap: B::Heap,
    pub forms: &'static [Form],
    pub types: Vec<B::Type>,
    pub register: &'static Register,
    pub tagging: Tagging,
    /// The heap that the program is sized for.
    pub size: usize,
    /// The bytes that one graph keeps alive, give or take a half.
    pub budget: usize,
    /// Whether a small allocation cannot rightly fail while the graph keeps to its budget.
    pub has_room: bool,
    /// The most pins of one graph.
    pub most_pins: usize,
    pub graphs: usize,
    /// Whether any word may keep an object alive, so that nothing has to die.
    pub is_conservative: bool,
    #[cfg_attr(not(unix), expect(dead_code))]
    pub may_fork: bool,
}

impl<B: Binding> Stage<'_, B> {
    /// An object's form and stamp. Garbage has the stamp 0.
    ///
    /// # Safety
    /// The heap has just given it.
    pub unsafe fn identify(&self, at: Ref) -> (&'static Form, u64) {
        // SAFETY: by the caller, and every object of the program has a type and room for a stamp.
        unsafe {
            let of = Type::of(at).addr();
            let form =
                &self.forms[self.types.iter().position(|known| B::address_of(known) == of).expect("a damaged header")];
            (form, at.field::<u64>(form.shape.stamp_offset()).read())
        }
    }
}

pub struct Graph<'r, B: Binding> {
    pub stage: &'r Stage<'r, B>,
    pub random: Rng,
    pub model: Model,
    pub roots: Roots<B>,
    pub root_edges: [Edge; ROOTS],
    /// How many of the roots the present mutator may use.
    pub usable_roots: usize,
    /// Each pin's entry and address.
    pub pins: Vec<(Id, u64)>,
    pub words: Words,
    pub queue: B::Queue,
    /// The weak slots that have been seen cleared since the last audit: each one's object, if any, and its target.
    pub cleared_slots: Vec<(Option<Id>, Id)>,
    /// Those of the objects that have left the model since the last full collection.
    pub due_tickets: Vec<Ticket>,
    /// The tally's, at the last step.
    pub turning_points: u64,
    /// The size of all the model's entries, alive or not.
    pub bytes: usize,
    /// It starts at the graph's number, and goes up by the number of graphs.
    births: u64,
}

impl<'r, B: Binding> Graph<'r, B> {
    pub fn new(m: &mut B, stage: &'r Stage<'r, B>, number: usize, mut random: Rng) -> Self {
        let words = Words::draw(&mut random, stage.is_conservative);
        Self {
            stage,
            random,
            model: Model::default(),
            // SAFETY: those are the types, and the range is never freed.
            roots: unsafe { Roots::new(m, &stage.types, stage.is_conservative.then(|| words.reported())) },
            root_edges: [Edge::Zero; ROOTS],
            usable_roots: ROOTS,
            pins: Vec::new(),
            words,
            queue: m.finalizers_new(),
            cleared_slots: Vec::new(),
            due_tickets: Vec::new(),
            turning_points: 0,
            bytes: 0,
            births: number as u64,
        }
    }

    pub fn has_stamped(&self, stamp: u64) -> bool {
        stamp != 0 && (self.births.abs_diff(stamp >> 32)).is_multiple_of(self.stage.graphs as u64)
    }

    /// Enters a new object in the model.
    ///
    /// # Safety
    /// The mutator has just allocated it, with that form and length.
    pub unsafe fn adopt<'m>(&mut self, m: &'m B, at: Ref, form: usize, length: usize) -> Object<'m> {
        let form = &self.stage.forms[form];
        let id = self.model.insert(Entry {
            form,
            length,
            stamp: 0,
            address: bits_of(Some(at)),
            edges: vec![Edge::Zero; form.slot_count(length)].into(),
            key: None,
            hash: None,
            // SAFETY: by the caller.
            ticket: form.resources.as_ref().map(|resources| unsafe { resources.initialize(at) }),
            is_registered: false,
            was_hidden: false,
        });
        self.births += self.stage.graphs as u64;
        self.bytes += form.size(length);
        self.model[id].stamp = self.births << 32 | u64::from(id);
        self.stage.tally.add_if(Happening::Aligned, form.is_aligned);
        self.stage.tally.add_if(Happening::Immovable, form.is_immovable);
        // SAFETY: by the caller.
        unsafe { Object::initialize(m, at, &self.model[id]) }
    }

    /// Gives a new weak object its key.
    pub fn set_key(&mut self, weak: Object<'_>, key: Object<'_>) {
        assert!(self.model[weak.id].form.shape.has_key() && self.model[weak.id].key.replace(key.id).is_none());
        // SAFETY: both are valid, and that is where the key goes.
        unsafe { weak.at.field::<Ref>(SECOND_WORD).write(key.at) };
    }

    /// `None` if it has none, or it has been cleared. The next audit judges whether that was right.
    pub fn key<'m>(&self, m: &'m B, weak: Object<'m>) -> Option<Object<'m>> {
        let entry = Some(&self.model[weak.id]).filter(|entry| entry.form.shape.has_key())?;
        // SAFETY: the object is valid, and weak.
        let key = unsafe { m.weak_key(weak.at) }?;
        let expected = entry.key.expect("a key that was cleared has come back");
        // SAFETY: the heap has just given it.
        Some(unsafe { Object::found(m, key, &self.model[expected]) })
    }

    /// How many slots the object has that may be used now.
    pub fn open_slots(&self, m: &B, object: Object<'_>) -> usize {
        let entry = &self.model[object.id];
        if entry.form.shape.has_key() && self.key(m, object).is_none() { 0 } else { entry.edges.len() }
    }

    /// The objects that a pin or an ambiguous word keeps in place, with their addresses.
    pub fn anchors(&self) -> impl Iterator<Item = (Id, u64)> {
        self.pins.iter().copied().chain(self.words.held())
    }

    /// The object of one of the [anchors](Self::anchors).
    pub fn anchored<'m>(&self, m: &'m B, (id, address): (Id, u64)) -> Object<'m> {
        // SAFETY: it has been kept in place.
        unsafe { Object::found(m, object_at(address).expect("it is an object's"), &self.model[id]) }
    }
}
