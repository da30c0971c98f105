//! The ways in which a slot can spell a reference, and how a callback reports one.

use std::fmt;
use std::ops::RangeInclusive;

use super::{LayoutError, Ref, Type};
use crate::address::{ADDRESS_BITS, Address, Span};
use crate::api::Heap;
use crate::error::BuildError;
use crate::heap::Runtime;
use crate::object::{self, Flattened, Part, Slot, TagScheme, Tracer, Values};
use crate::options::HeapBuilder;

/// How a slot spells its reference. In every kind, zero is null, and a slot is aligned to its size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum SlotKind {
    /// A pointer: the object's address.
    Wide = 0,
    /// Four bytes: see [`compress`](super::compress). They reach a heap of up to 32 GiB.
    Narrow = 1,
    /// Eight bytes in the heap's [`Tags`]: a reference or an immediate.
    Tagged = 2,
}

impl SlotKind {
    /// The bytes in a slot.
    pub const fn size(self) -> usize {
        match self {
            Self::Narrow => 4,
            Self::Wide => size_of::<usize>(),
            Self::Tagged => 8,
        }
    }

    #[inline(always)]
    pub(super) fn in_engine(self) -> object::SlotKind {
        match self {
            Self::Wide => object::SlotKind::Wide,
            Self::Narrow => object::SlotKind::Narrow,
            Self::Tagged => object::SlotKind::Tagged,
        }
    }

    #[inline(always)]
    pub(super) fn part(self) -> &'static Part {
        match self {
            Self::Wide => const { &Part::slot(object::SlotKind::Wide) },
            Self::Narrow => const { &Part::slot(object::SlotKind::Narrow) },
            Self::Tagged => const { &Part::slot(object::SlotKind::Tagged) },
        }
    }
}

/// A runtime's own encoding of values in a word. By default, a word is a reference if its three low bits are clear.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Tags(TagScheme);

impl Tags {
    /// A word is a reference if `word & tag_mask` is among `references` and its address, `word & address_mask`, is not
    /// zero. Moving an object keeps the word's other bits.
    ///
    /// ```
    /// # use tenure::raw::Tags;
    /// let odd_words = Tags::new(1, 1..=1, !7)?;
    /// let nan_boxes = Tags::new(0xffff << 48, 0xfffc << 48..=0xffff << 48, (1 << 48) - 1)?;
    /// # Ok::<(), tenure::raw::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the masks overlap, the address mask lacks one of the bits 3 to 47, or the range is not one of tags.
    pub fn new(tag_mask: u64, references: RangeInclusive<u64>, address_mask: u64) -> Result<Self, LayoutError> {
        let (first_tag, last_tag) = references.into_inner();
        let problem = if address_mask & ADDRESS_BITS != ADDRESS_BITS {
            format!("the address mask {address_mask:#x} must have all of the bits {ADDRESS_BITS:#x}")
        } else if tag_mask & address_mask != 0 {
            format!("the tag mask {tag_mask:#x} overlaps the address mask {address_mask:#x}")
        } else if first_tag > last_tag || (first_tag | last_tag) & !tag_mask != 0 {
            format!("the tags {first_tag:#x} to {last_tag:#x} must be in order, and within the mask {tag_mask:#x}")
        } else {
            return Ok(Self(TagScheme { tag_mask, first_tag, last_tag, address_mask }));
        };
        Err(LayoutError(problem))
    }

    /// The address in a word, which is the heap's [`tagged_offset`](HeapBuilder::tagged_offset) into its object; `None` for
    /// an immediate.
    #[inline(always)]
    pub fn reference_in(&self, word: u64) -> Option<Ref> {
        Ref::from_ptr(std::ptr::with_exposed_provenance_mut::<u8>(self.0.address_in(word)? as usize))
    }
}

impl HeapBuilder {
    /// Creates a heap whose [tagged](SlotKind::Tagged) slots are in this encoding.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub fn build_with_tags(self, tags: Tags) -> Result<Heap, BuildError> {
        Runtime::new(self.resolve()?, tags.0).map(Heap::new)
    }
}

/// Receives the slots that a callback finds.
#[repr(transparent)]
pub struct Scanner<'a>(Tracer<'a>);

impl<'a> Scanner<'a> {
    #[inline(always)]
    pub(super) fn wrap<'t>(tracer: &'t mut Tracer<'a>) -> &'t mut Self {
        // SAFETY: the type is a transparent wrapper.
        unsafe { &mut *std::ptr::from_mut(tracer).cast() }
    }

    /// Reports `count` consecutive slots. The collector may rewrite them at any time until its pause ends.
    ///
    /// It may run scan callbacks, the caller among them, before it returns. So hold no lock or scratch space of theirs.
    ///
    /// # Safety
    /// They are aligned, writable slots of that kind. The scans of an object report only its own slots, and each
    /// once. A root callback reports only slots outside the heap, which frames and other callbacks may name too.
    #[inline]
    pub unsafe fn visit<T>(&mut self, slots: *mut T, kind: SlotKind, count: usize) {
        // SAFETY: by the caller.
        unsafe {
            match count {
                1 => self.0.slot(slots, kind.in_engine()),
                _ => self.0.0.values(Values::new(Address::of(slots), count, kind.part())),
            }
        }
    }

    /// As [`visit`](Self::visit), for slots that are [weak](super::SlotLayout::weak).
    ///
    /// # Safety
    /// As for `visit`.
    pub unsafe fn visit_weak<T>(&mut self, slots: *mut T, kind: SlotKind, count: usize) {
        for address in (0..count).map(|index| Address::of(slots) + index * kind.size()) {
            // SAFETY: by the caller.
            self.0.0.weak_slot(unsafe { Slot::new(address, kind.in_engine()) });
        }
    }

    /// As [`visit`](Self::visit), for values that are laid out as the elements of an array type.
    ///
    /// # Safety
    /// As for `visit`. The type is an array of this heap that has no [`scan`](super::Layout::scan) callback, and is no
    /// weak table.
    #[inline]
    pub unsafe fn visit_elements<T>(&mut self, first: *mut T, array: &Type, count: usize) {
        if array.descriptor.element.has_references() {
            // SAFETY: by the caller.
            self.0.0.values(unsafe { Values::new(Address::of(first), count, array.element()) });
        }
    }

    /// From a root callback, reports the slots of a static object: one outside the heap that starts with the
    /// [`header`](Type::header) of a type. The key of a weak object and the entries of a weak table count as strong.
    ///
    /// # Safety
    /// As for [`visit`](Self::visit), of its slots. The type is of this heap.
    pub unsafe fn visit_static(&mut self, object: Ref) {
        // SAFETY: by the caller.
        let object = unsafe { object.object() };
        object.scan(object.header().descriptor(), &mut Flattened(&mut *self.0.0));
    }

    /// From a root callback, reports memory in which any word may be a reference: a fibre's stack, or static data. Whatever
    /// those point into stays alive and in place. Without [conservative roots](HeapBuilder::conservative_roots), the
    /// process aborts.
    ///
    /// # Safety
    /// The memory is readable.
    pub unsafe fn visit_ambiguous<T>(&mut self, start: *const T, bytes: usize) {
        self.0.0.ambiguous(Span::at(Address::of(start), bytes));
    }
}

impl fmt::Debug for Scanner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scanner").finish_non_exhaustive()
    }
}
