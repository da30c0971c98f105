//! The engine's view of an object, and of a run of them.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::{Descriptor, Header, Slot, SlotKind};
use crate::address::{Address, DOUBLE_WORD, Span, WORD};
use crate::os;
use crate::sync::modelled::mapped::AtomicU64;

/// The address of an object's header.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(crate) struct ObjectRef(NonZeroUsize);

impl ObjectRef {
    /// # Safety
    /// An object lies at `address` whenever the result is used to read or write it.
    #[inline(always)]
    pub unsafe fn new(address: Address) -> Self {
        debug_assert!(address != Address::NULL && address == address.align_down(WORD), "no object at {address:?}");
        // SAFETY: no object lies at address 0.
        Self(unsafe { NonZeroUsize::new_unchecked(address.get()) })
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        Address::new(self.0.get())
    }

    #[inline(always)]
    fn header_word(&self) -> &AtomicU64 {
        // SAFETY: by `new`; once an object is published, its header is only accessed atomically.
        unsafe { AtomicU64::from_ptr(self.address().pointer()) }
    }

    /// Acquire pairs with `exchange_header`: whoever sees a forwarding address also sees its region's label.
    #[inline(always)]
    pub fn header(self) -> Header {
        Header(self.header_word().load(Acquire))
    }

    /// For an object that no other thread is looking at.
    #[inline(always)]
    pub fn set_header(self, header: Header) {
        self.header_word().store(header.0, Relaxed);
    }

    /// Replaces the header, or returns the one that another thread put there first.
    #[inline(always)]
    pub fn exchange_header(self, expected: Header, new: Header) -> Result<(), Header> {
        // Release pairs with the acquire in `header`, and with the one here when the exchange fails.
        self.header_word().compare_exchange(expected.0, new.0, AcqRel, Acquire).map(drop).map_err(Header)
    }

    /// An array's number of elements.
    #[inline(always)]
    pub fn length(self) -> usize {
        // SAFETY: an array's second word starts with its length, which never changes.
        unsafe { (self.address() + WORD).pointer::<usize>().read() }
    }

    /// A weak object's key.
    #[inline(always)]
    pub fn key_slot(self) -> Slot {
        // SAFETY: a weak object's second word starts with a wide slot.
        unsafe { Slot::new(self.address() + WORD, SlotKind::Wide) }
    }

    /// The size without an appended hash. The header is passed in because a second load could find it forwarded.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn bare_size(self, header: Header) -> usize {
        let descriptor = header.descriptor();
        match descriptor.stride {
            0 => descriptor.fixed_size,
            stride => (descriptor.fixed_size + self.length() * stride + (WORD - 1)) & !(WORD - 1),
        }
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn size(self, header: Header) -> usize {
        self.bare_size(header) + header.appended_bytes()
    }

    /// The bytes that it owns outside the heap.
    ///
    /// # Safety
    /// It fits the descriptor, and nothing else is using it: it is new, or dead.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub unsafe fn owned_bytes(self, descriptor: &Descriptor) -> isize {
        let element = |index| self.address() + descriptor.fixed_size + index * descriptor.stride;
        // SAFETY: by the caller.
        unsafe {
            let mut bytes =
                descriptor.head.measure.map_or(0, |measure| measure(self.address() + descriptor.head_offset));
            if let Some(measure) = descriptor.element.measure {
                bytes = (0..self.length()).map(|index| measure(element(index))).fold(bytes, usize::wrapping_add);
            }
            bytes.cast_signed()
        }
    }

    /// The bytes of an object that has not been forwarded.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn span(self) -> Span {
        Span::at(self.address(), self.size(self.header()))
    }
}

/// Divides `size` bytes and a word at `memory` into an object in the `phase` of some address, and the word that is over.
#[inline(always)]
pub(crate) fn shift_to_phase(memory: Address, size: usize, phase: usize) -> (Address, Span) {
    if (memory.get() ^ phase).is_multiple_of(DOUBLE_WORD) {
        (memory, Span::at(memory + size, WORD))
    } else {
        (memory + WORD, Span::at(memory, WORD))
    }
}

/// Makes `gap` one filler, so that a walk steps over it.
///
/// # Safety
/// The caller owns the gap, whose first word is committed, and nothing live refers into it.
#[inline]
pub(crate) unsafe fn fill(gap: Span) {
    if !gap.is_empty() {
        os::set_poisoned(Span::at(gap.start, WORD).range(), false);
        // SAFETY: by the caller; a filler counts as an object for its header's sake.
        unsafe { ObjectRef::new(gap.start) }.set_header(Header::filler(gap.len()));
    }
}

/// The objects that start in `span`, without the fillers.
///
/// # Safety
/// An object or a filler starts at `span.start`, they follow each other without gaps, and none is forwarded.
#[inline(always)]
pub(crate) unsafe fn objects(span: Span) -> impl Iterator<Item = (ObjectRef, Header, usize)> {
    let mut next = span.start;
    std::iter::from_fn(move || {
        while next < span.end {
            // SAFETY: by the caller.
            let object = unsafe { ObjectRef::new(next) };
            let header = object.header();
            if let Some(size) = header.filler_size() {
                next += size;
            } else {
                let size = object.size(header);
                next += size;
                return Some((object, header, size));
            }
        }
        None
    })
}
