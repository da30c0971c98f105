//! The layout of every object of one type.
//!
//! ```text
//! fixed   [header][head ...]
//! array   [header][length][head ...][element][element]...
//! weak    [header][key][head ...]
//! ```

use std::any::TypeId;

use super::{
    Confinement, Contents, ObjectRef, SlotKind, SlotMap, Specials, Trace, TraceFn, drop_erased, fixed, measure_erased,
    trace_erased,
};
use crate::address::{Address, DOUBLE_WORD, WORD};

/// The offset of an array's head, after its header and length.
pub(crate) const ARRAY_PAYLOAD: usize = 2 * WORD;
/// The offset of a weak object's value, after its header and key.
pub(crate) const WEAK_VALUE: usize = 2 * WORD;

/// How an object holds on to what it refers to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Strong,
    /// It does not keep its key alive, and keeps its head's references alive only while the key is.
    Weak,
    /// Strong until memory runs short, then weak.
    Soft,
}

/// Where a collection may put an object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Placing {
    #[default]
    Anywhere,
    /// Only where its address keeps its *phase*: its remainder by 16.
    InPhase,
    /// Nowhere else.
    Immovable,
}

/// A type's name, for people.
#[derive(Debug, Clone, Copy)]
pub(crate) enum TypeName {
    Rust(fn() -> &'static str),
    /// Given at run time. The text lives as long as the descriptor.
    Given(&'static str),
}

/// An object's head, or one of its elements.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Part {
    pub size: usize,
    /// Its slots; empty if `trace` finds them.
    pub map: SlotMap,
    pub trace: Option<TraceFn>,
    /// Further slots. They live as long as the descriptor.
    pub specials: Option<&'static Specials>,
    pub drop: Option<unsafe fn(Address)>,
    /// The bytes that it owns. Only what needs dropping owns any.
    pub measure: Option<unsafe fn(Address) -> usize>,
}

impl Part {
    pub const NONE: Self =
        Self { size: 0, map: SlotMap::EMPTY, trace: None, specials: None, drop: None, measure: None };

    pub const fn of<'m, T: Trace<'m>>() -> Self {
        T::SHAPE.assert_fits_array();
        Self::of_whole::<T>()
    }

    /// As `of`, for the one value of an object that is no array. It may own references (see `fixed`).
    pub const fn of_whole<'m, T: Trace<'m>>() -> Self {
        assert!(
            align_of::<T>() <= DOUBLE_WORD,
            "objects are aligned to at most 16 bytes; keep data that needs more in a `Box`"
        );
        let mut part = Self::scanning::<T>();
        if std::mem::needs_drop::<T>() {
            part.drop = Some(drop_erased::<T>);
            part.measure = Some(measure_erased::<T>);
        }
        if T::SHAPE.owns_references {
            part.size = size_of::<fixed::Fixed<T>>();
            part.trace = Some(fixed::trace::<T>);
        }
        part
    }

    /// What it takes to scan a `T`, wherever it lies.
    pub const fn scanning<'m, T: Trace<'m>>() -> Self {
        let (map, trace): (_, Option<TraceFn>) = match T::SHAPE.map {
            Some(map) => (map, None),
            None => (SlotMap::EMPTY, Some(trace_erased::<T>)),
        };
        Self { size: size_of::<T>(), map, trace, ..Self::NONE }
    }

    /// One bare slot.
    pub const fn slot(kind: SlotKind) -> Self {
        Self { size: kind.size(), map: SlotMap::single(kind), ..Self::NONE }
    }

    #[inline(always)]
    pub const fn has_references(&self) -> bool {
        !self.map.is_empty() || self.trace.is_some() || self.specials.is_some()
    }

    pub fn has_weak_slots(&self) -> bool {
        self.specials.is_some_and(Specials::has_weak)
    }
}

/// What the collector knows about a type. The fields that every scan reads come first, in one cache line.
#[derive(Debug, Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Descriptor {
    /// The bytes before the first element; for a type without elements, the whole size in whole words.
    pub fixed_size: usize,
    /// The bytes in an element; 0 for a type without.
    pub stride: usize,
    /// The slots that a scan finds without a call, from the object's start.
    pub direct: SlotMap,
    /// Whether there is more to a scan than the narrow, wide and packed slots of `direct`.
    pub irregular: bool,
    pub has_references: bool,
    /// Whether the word after the header is a length.
    pub is_array: bool,
    pub kind: Kind,
    /// Whether the head's slots are all in `direct`.
    pub head_is_direct: bool,
    /// Whether the head's `trace` finds the slots of the elements too.
    pub head_traces_elements: bool,
    /// For a raw type, whether there is more to allocating an object than writing its words.
    pub needs_call: bool,
    pub placing: Placing,
    /// The embedder's own.
    pub data: usize,
    /// For a raw type that is no array and needs no call, its size; otherwise 0. One compare then clears C to allocate.
    pub inline_size: usize,
    pub head_offset: usize,
    /// What a new object's address must leave when it is divided by 16, if that matters.
    pub phase: Option<usize>,
    /// A raw type's destructor. The object's header has gone by then.
    pub destroy: Option<unsafe fn(&Descriptor, ObjectRef)>,
    pub head: Part,
    pub element: Part,
    pub name: TypeName,
    /// The Rust type, at the lifetime `'static`.
    pub identity: Option<fn() -> TypeId>,
    /// Its fields' names, for heap dumps.
    pub contents: Option<&'static Contents>,
    /// The same for a raw type, by the slots' offsets. They live as long as the descriptor.
    pub slot_names: &'static [(usize, String)],
}

impl Descriptor {
    /// An object that is one value, `head_offset` bytes from its start.
    pub const fn fixed(name: TypeName, kind: Kind, head_offset: usize, head: Part) -> Self {
        Self::new(name, kind, head_offset, head, (head_offset + head.size).next_multiple_of(WORD), None)
    }

    /// An object with a length, a head, and elements aligned to `element_alignment`.
    pub const fn array(name: TypeName, head: Part, element: Part, element_alignment: usize) -> Self {
        let elements = (ARRAY_PAYLOAD + head.size).next_multiple_of(element_alignment);
        let fixed_size = if element.size == 0 { elements.next_multiple_of(WORD) } else { elements };
        Self::new(name, Kind::Strong, ARRAY_PAYLOAD, head, fixed_size, Some(element))
    }

    const fn new(
        name: TypeName,
        kind: Kind,
        head_offset: usize,
        head: Part,
        fixed_size: usize,
        element: Option<Part>,
    ) -> Self {
        let is_strong = matches!(kind, Kind::Strong);
        let (direct, head_is_direct) = match SlotMap::EMPTY.join(head_offset, head.map) {
            Some(map) if is_strong && head.trace.is_none() && head.specials.is_none() => (map, true),
            _ => (SlotMap::EMPTY, false),
        };
        let (is_array, element) = match element {
            Some(element) => (true, element),
            None => (false, Part::NONE),
        };
        let irregular = !head_is_direct || direct.tagged != 0 || element.has_references();
        Self {
            fixed_size,
            stride: element.size,
            direct,
            irregular,
            has_references: irregular || !direct.is_empty(),
            is_array,
            kind,
            head_is_direct,
            head_traces_elements: false,
            needs_call: false,
            placing: Placing::Anywhere,
            data: 0,
            inline_size: 0,
            head_offset,
            phase: None,
            destroy: None,
            head,
            element,
            name,
            identity: None,
            contents: None,
            slot_names: &[],
        }
    }

    /// Gives this alignment to what lies `offset` bytes into each object.
    pub const fn aligning(self, offset: usize, alignment: usize) -> Self {
        if alignment <= WORD {
            self
        } else {
            Self { placing: Placing::InPhase, phase: Some(offset % DOUBLE_WORD), ..self }
        }
    }

    /// The bytes to allocate for an object of `size`, so that it can be given its phase.
    #[inline(always)]
    pub const fn room_for(&self, size: usize) -> usize {
        if self.phase.is_some() { size.saturating_add(WORD) } else { size }
    }

    /// Where an object of `size` goes in memory that has `room_for` it. What is over becomes a filler.
    ///
    /// # Safety
    /// The memory is newly allocated.
    #[inline(always)]
    pub unsafe fn place_in(&self, memory: Address, size: usize) -> Address {
        let Some(phase) = self.phase else { return memory };
        let (address, spare) = super::shift_to_phase(memory, size, phase);
        // SAFETY: by the caller.
        unsafe { super::fill(spare) };
        address
    }

    pub const fn identified_as<T: ?Sized + 'static>(self) -> Self {
        Self { identity: Some(TypeId::of::<T>), ..self }
    }

    pub const fn containing(self, contents: &'static Contents) -> Self {
        Self { contents: Some(contents), ..self }
    }

    /// The size of an array of `length` elements; `usize::MAX` if no heap could hold it.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub const fn array_size(&self, length: usize) -> usize {
        const LARGEST: usize = 1 << if usize::BITS > 32 { 60 } else { 31 };
        if self.stride != 0 && length > LARGEST / self.stride {
            return usize::MAX;
        }
        (self.fixed_size + length * self.stride + (WORD - 1)) & !(WORD - 1)
    }

    /// Whether `direct` is known to have all of an object's slots.
    #[inline(always)]
    pub const fn is_direct(&self) -> bool {
        !self.irregular || self.head_is_direct && !self.is_array
    }

    pub const fn needs_drop(&self) -> bool {
        self.head.drop.is_some() || self.element.drop.is_some() || self.destroy.is_some()
    }

    #[inline(always)]
    pub fn confinement(&self) -> Confinement {
        self.contents.map_or(Confinement::None, |contents| contents.confinement)
    }

    pub fn name(&self) -> &str {
        match self.name {
            TypeName::Rust(name) => name(),
            TypeName::Given(name) => name,
        }
    }
}
