//! Objects in the heap beside their model. Every load is compared with the model, and every store made to both.

use std::ops::Range;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::atomic::{AtomicU32, AtomicU64};

use fastrand::Rng;
use tenure::raw::{Ref, SlotKind};

use super::binding::{Binding, bits_of, object_at};
use super::forms::{Form, SECOND_WORD};
use super::model::{Entry, Id, Model};
use super::object::{Object, Place};
use super::roots::{ROOTS, Roots, write_plainly};
use super::tagging::Tagging;
use crate::tally::Tally;

/// The first roots hold long arrays, one of each kind of slot, which keep most of the graph.
pub const SHELVES: Range<usize> = 0..3;

/// What is the same for all graphs of a round.
pub struct Stage<'r, B: Binding> {
    pub tally: &'r Tally,
    pub heap: B::Heap,
    pub forms: &'static [Form],
    pub types: Vec<B::Type>,
    pub tagging: Tagging,
    /// The heap that the program is sized for.
    pub size: usize,
    /// The bytes that one graph keeps alive, give or take a half.
    pub budget: usize,
    /// Whether a small allocation cannot rightly fail while the graph keeps to its budget.
    pub has_room: bool,
    /// The most pins of one graph.
    pub most_pins: usize,
}

pub struct Graph<'r, B: Binding> {
    pub stage: &'r Stage<'r, B>,
    pub random: Rng,
    pub model: Model,
    pub roots: Roots<B>,
    pub root_edges: [Option<Id>; ROOTS],
    /// How many of the roots the present mutator may use.
    pub usable_roots: usize,
    /// Each pin's entry and address.
    pub pins: Vec<(Id, u64)>,
    pub queue: B::Queue,
    /// The size of all the model's entries, alive or not.
    pub bytes: usize,
    births: u64,
}

/// The ways to write a slot of an object.
#[derive(Clone, Copy)]
pub enum Store {
    /// The first store to a slot of a new object.
    Plain,
    WithBarriers,
    /// An atomic swap of the program's own, between the two barriers.
    Swap,
}

impl<'r, B: Binding> Graph<'r, B> {
    pub fn new(m: &mut B, stage: &'r Stage<'r, B>, random: Rng) -> Self {
        Self {
            stage,
            random,
            model: Model::default(),
            roots: Roots::new(m),
            root_edges: [None; ROOTS],
            usable_roots: ROOTS,
            pins: Vec::new(),
            queue: m.finalizers_new(),
            bytes: 0,
            births: 0,
        }
    }

    /// Enters a new object in the model.
    ///
    /// # Safety
    /// The mutator has just allocated it, with that form and length.
    pub unsafe fn adopt<'m>(&mut self, m: &'m B, at: Ref, form: usize, length: usize) -> Object<'m> {
        let form = &self.stage.forms[form];
        let edges = vec![None; form.slot_count(length)].into();
        let entry =
            Entry { form, length, stamp: 0, edges, key: None, hash: None, is_registered: false, was_hidden: false };
        let id = self.model.insert(entry);
        self.births += 1;
        self.bytes += form.size(length);
        self.model[id].stamp = self.births << 32 | u64::from(id);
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

    pub fn pinned<'m>(&self, m: &'m B, index: usize) -> Object<'m> {
        let (id, address) = self.pins[index];
        // SAFETY: a pin keeps its reference valid.
        unsafe { Object::found(m, object_at(address).expect("it is an object's"), &self.model[id]) }
    }

    /// The place's kind, and a number of its own that chooses its tags.
    fn describe(&self, place: Place<'_>) -> (SlotKind, u64) {
        match place {
            Place::Root(index) => (Roots::<B>::kind(index), index as u64),
            Place::Slot(holder, index) => {
                (self.model[holder.id].form.slot(index).1, u64::from(holder.id) + index as u64)
            }
        }
    }

    fn slot(&self, holder: Object<'_>, index: usize) -> *mut u8 {
        assert!(index < self.model[holder.id].edges.len());
        holder.at.field(self.model[holder.id].form.slot(index).0)
    }

    fn spell(&self, m: &B, place: Place<'_>, value: Option<Ref>) -> u64 {
        match (self.describe(place), value) {
            ((SlotKind::Wide, _), _) => bits_of(value),
            ((SlotKind::Narrow, _), _) => m.compress(value).into(),
            ((_, salt), Some(_)) => self.stage.tagging.reference(bits_of(value), salt),
            ((_, salt), None) => {
                // SAFETY: the mutator is active.
                let heap_start = unsafe { (*m.context().as_ptr()).heap_start };
                self.stage.tagging.immediate(heap_start as u64 + salt * 4104 % (self.stage.size as u64 & !7))
            }
        }
    }

    pub fn load<'m>(&self, m: &'m B, place: Place<'m>) -> Option<Object<'m>> {
        let kind = self.describe(place).0;
        let (bits, expected) = match place {
            Place::Root(index) => (self.roots.get(m, index), self.root_edges[index]),
            Place::Slot(holder, index) => {
                // SAFETY: the holder is valid, and has that slot.
                (unsafe { m.load(self.slot(holder, index), kind) }, self.model[holder.id].edges[index])
            }
        };
        let Some(expected) = expected else {
            assert!(
                bits == 0 || bits == self.spell(m, place, None),
                "a {kind:?} slot without a reference holds {bits:#x}"
            );
            return None;
        };
        let at = match kind {
            SlotKind::Wide => object_at(bits),
            SlotKind::Narrow => m.expand(bits as u32),
            _ => object_at(bits & self.stage.tagging.address_mask),
        };
        assert_eq!(bits, self.spell(m, place, at), "a {kind:?} slot has lost its reference or its tag");
        // SAFETY: the heap has just given it.
        Some(unsafe { Object::found(m, at.expect("a slot has lost its reference"), &self.model[expected]) })
    }

    pub fn store(&mut self, m: &B, place: Place<'_>, value: Option<Object<'_>>, how: Store) {
        let (at, id) = (value.map(|value| value.at), value.map(|value| value.id));
        let (kind, bits) = (self.describe(place).0, self.spell(m, place, at));
        match place {
            Place::Root(index) => {
                assert!(index < self.usable_roots);
                // SAFETY: the value is valid, and the root is this mutator's to use.
                unsafe { self.roots.set(m, index, bits) };
                self.root_edges[index] = id;
            }
            Place::Slot(holder, index) => {
                let slot = self.slot(holder, index);
                // SAFETY: the holder and the value are valid.
                unsafe {
                    match how {
                        Store::Plain => write_plainly(slot, kind, bits),
                        Store::WithBarriers => m.store(slot, kind, bits),
                        Store::Swap => {
                            m.before_store(slot, kind);
                            match kind {
                                SlotKind::Narrow => _ = AtomicU32::from_ptr(slot.cast()).swap(bits as u32, AcqRel),
                                _ => _ = AtomicU64::from_ptr(slot.cast()).swap(bits, AcqRel),
                            }
                            m.after_store(slot, at);
                        }
                    }
                }
                self.model[holder.id].edges[index] = id;
            }
        }
    }
}
