//! The description of a type that is known only at run time.

use std::ffi::c_void;
use std::fmt;

#[cfg(doc)]
use super::Type;
use super::{Ref, Scanner, SlotKind, SlotLayout};
#[cfg(doc)]
use crate::Heap;
use crate::address::WORD;
use crate::object::Kind;

type ScanFn = Box<dyn Fn(Ref, &mut Scanner<'_>) + Send + Sync>;

/// A layout or an encoding of tags that cannot work. The message says why.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LayoutError(pub(super) String);

/// How a [weak](Layout::weak) object holds its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strength {
    /// Until nothing else keeps the key alive.
    Weak,
    /// Until the heap would otherwise run out of memory.
    Soft,
}

/// Where the objects of a type keep their references; [`Heap::define_type`] checks it.
///
/// Sizes and offsets count from the object's start, as `size_of` and `offset_of!` do for a `repr(C)` struct whose
/// first field is the 8-byte header. Objects are aligned to 8 bytes, or [to 16](Self::alignment).
///
/// ```text
/// fixed   [header][fields ...]
/// array   [header][length][fields ...][element][element]...
/// weak    [header][key][fields ...]
/// ```
#[must_use]
pub struct Layout {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) size: usize,
    pub(super) slots: Vec<SlotLayout>,
    pub(super) slot_names: Vec<(usize, String)>,
    pub(super) element_size: Option<usize>,
    pub(super) element_slots: Vec<SlotLayout>,
    pub(super) is_weak_table: bool,
    pub(super) scan: Option<ScanFn>,
    pub(super) is_scanned_in_pauses: bool,
    /// With the offset of the `Owner`.
    pub(super) owned: Option<(usize, ScanFn)>,
    pub(super) destroy: Option<Box<dyn Fn(Ref) + Send + Sync>>,
    pub(super) is_immovable: bool,
    pub(super) alignment: usize,
    pub(super) data: usize,
}

impl Layout {
    /// Objects of `size` bytes, up to 1 GiB. The name appears in messages and heap dumps.
    pub fn fixed(name: impl Into<String>, size: usize) -> Self {
        Self {
            name: name.into(),
            kind: Kind::Strong,
            size,
            slots: Vec::new(),
            slot_names: Vec::new(),
            element_size: None,
            element_slots: Vec::new(),
            is_weak_table: false,
            scan: None,
            is_scanned_in_pauses: false,
            owned: None,
            destroy: None,
            is_immovable: false,
            alignment: WORD,
            data: 0,
        }
    }

    /// Objects with a length, whose elements start `elements_offset` bytes in and take up to 1 MiB each. The offset is
    /// 16 for a plain array; a larger one leaves room for fields.
    pub fn array(name: impl Into<String>, elements_offset: usize, element_size: usize) -> Self {
        Self { element_size: Some(element_size), ..Self::fixed(name, elements_offset) }
    }

    /// Arrays whose elements have one [weak](SlotLayout::weak) slot, the key. An element's other slots count only while its
    /// key lives or is no object, and are cleared with it. That may happen at any time. So before writing them, read or
    /// write the element's key, with its barrier, unless the key that it has at present is otherwise held.
    pub fn weak_table(name: impl Into<String>, elements_offset: usize, element_size: usize) -> Self {
        Self { is_weak_table: true, ..Self::array(name, elements_offset, element_size) }
    }

    /// Objects whose second word is a wide slot, the key, that does not keep its object alive.
    ///
    /// Of 16 bytes, it is a weak reference. With slots it is an ephemeron: they count only for as long as the key
    /// lives, and must not be touched after. The key is set once, by a plain store to the new object, and is read with
    /// [`weak_key`](super::weak_key).
    pub fn weak(name: impl Into<String>, size: usize, strength: Strength) -> Self {
        let kind = match strength {
            Strength::Weak => Kind::Weak,
            Strength::Soft => Kind::Soft,
        };
        Self { kind, ..Self::fixed(name, size) }
    }

    /// Adds a slot among the fields.
    pub fn slot(self, offset: usize, kind: SlotKind) -> Self {
        self.with_slot(SlotLayout::new(offset, kind))
    }

    /// Names the slot at `offset`, for [paths](super::path_to) and heap dumps.
    pub fn slot_name(mut self, offset: usize, name: impl Into<String>) -> Self {
        self.slot_names.push((offset, name.into()));
        self
    }

    /// Adds a slot to every element, within its first 256 bytes.
    pub fn element_slot(self, offset: usize, kind: SlotKind) -> Self {
        self.with_element_slot(SlotLayout::new(offset, kind))
    }

    /// As [`slot`](Self::slot), for one that is weak or in a union.
    pub fn with_slot(mut self, slot: SlotLayout) -> Self {
        self.slots.push(slot);
        self
    }

    /// As [`element_slot`](Self::element_slot), for one that is weak or in a union.
    pub fn with_element_slot(mut self, slot: SlotLayout) -> Self {
        self.element_slots.push(slot);
        self
    }

    /// Sets a function that reports an object's slots, other than those that are listed.
    ///
    /// If it panics, the process aborts. An array with a callback is scanned whole whenever any of it has been
    /// written, so list the slots of long ones.
    ///
    /// # Safety
    /// It runs on any thread, on several at once, beside the mutators, and on dead objects. So it follows no
    /// reference, uses nothing of this library but the scanner, and decides by words that are no slots and that change
    /// only when a plain store may.
    pub unsafe fn scan(mut self, scan: impl Fn(Ref, &mut Scanner<'_>) + Send + Sync + 'static) -> Self {
        self.scan = Some(Box::new(scan));
        self
    }

    /// Lets the [`scan`](Self::scan) callback decide by words that change, since it then runs only while every mutator is
    /// stopped. A slot that it stops or starts reporting needs the barrier before or after a store.
    ///
    /// A heap with such a type does all its marking inside pauses, as with `-XX:ConcGCThreads=0`.
    pub fn scan_in_pauses(mut self) -> Self {
        self.is_scanned_in_pauses = true;
        self
    }

    /// Sets a function that reports the slots in memory that an object owns, such as a buffer from `malloc`. The object has
    /// an [`Owner`](super::Owner) at `owner_offset`, and any change to those slots follows a
    /// [`write_owned`](super::write_owned). The type is [scanned in pauses](Self::scan_in_pauses).
    ///
    /// # Safety
    /// It runs on any thread, and on dead objects until their destructor does. It reports all the slots each time, follows
    /// no reference, and uses nothing of this library but the scanner.
    pub unsafe fn scan_owned(
        mut self,
        owner_offset: usize,
        scan: impl Fn(Ref, &mut Scanner<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.owned = Some((owner_offset, Box::new(scan)));
        self.scan_in_pauses()
    }

    /// Sets a function that frees what a dead object owns. It runs once, as a `Drop` would: on a mutator's thread after
    /// the pause, or when the heap goes. Only [`allocate`](super::allocate) and its sibling can make such an object.
    ///
    /// # Safety
    /// The object's header and references are stale, and unless it is immovable it may be a copy.
    pub unsafe fn destroy(mut self, destroy: impl Fn(Ref) + Send + Sync + 'static) -> Self {
        self.destroy = Some(Box::new(destroy));
        self
    }

    /// Has its objects stay where they are born, for a runtime that hashes by address or keeps pointers into them. They die
    /// as any other, and their slots are updated as any other's.
    pub fn immovable(mut self) -> Self {
        self.is_immovable = true;
        self
    }

    /// Has its objects start at multiples of `bytes`, which is 8, the default, or 16. With 16, only
    /// [`allocate`](super::allocate) and its sibling can make one.
    pub fn alignment(mut self, bytes: usize) -> Self {
        self.alignment = bytes;
        self
    }

    /// Sets the type's [`data`](Type::data), which is the embedder's own.
    pub fn data(mut self, data: *mut c_void) -> Self {
        self.data = data.expose_provenance();
        self
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layout").field("name", &self.name).field("size", &self.size).finish_non_exhaustive()
    }
}
