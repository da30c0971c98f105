//! Strings, built in place.

use std::mem::MaybeUninit;

use super::{Gc, Mutator, Object, TailedStr};
use crate::error::OutOfMemory;
use crate::object::Trace;

impl Mutator {
    /// Allocates a copy of a string.
    ///
    /// # Panics
    /// If the heap is at its limit.
    #[inline]
    pub fn alloc_str(&self, text: &str) -> Gc<'_, str> {
        self.alloc_concat(&[text])
    }

    /// As [`alloc_str`](Self::alloc_str).
    ///
    /// # Errors
    /// If the heap is at its limit.
    #[inline]
    pub fn try_alloc_str(&self, text: &str) -> Result<Gc<'_, str>, OutOfMemory> {
        self.try_alloc_concat(&[text])
    }

    /// Allocates the string that `parts` make end to end, with no copy in between.
    ///
    /// # Panics
    /// If the heap is at its limit.
    #[inline]
    pub fn alloc_concat(&self, parts: &[&str]) -> Gc<'_, str> {
        self.try_alloc_concat(parts).unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`alloc_concat`](Self::alloc_concat).
    ///
    /// # Errors
    /// If the heap is at its limit.
    #[inline]
    pub fn try_alloc_concat(&self, parts: &[&str]) -> Result<Gc<'_, str>, OutOfMemory> {
        // SAFETY: a `str` is text without a head.
        unsafe { self.alloc_text((), parts) }
    }

    /// Allocates a head, and the string that `parts` make end to end, as one object.
    ///
    /// # Panics
    /// If the heap is at its limit.
    #[inline]
    pub fn alloc_tailed_str<'m, H: Trace<'m>>(&'m self, head: H, parts: &[&str]) -> Gc<'m, TailedStr<H>> {
        self.try_alloc_tailed_str(head, parts).unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`alloc_tailed_str`](Self::alloc_tailed_str).
    ///
    /// # Errors
    /// If the heap is at its limit.
    #[inline]
    pub fn try_alloc_tailed_str<'m, H: Trace<'m>>(
        &'m self,
        head: H,
        parts: &[&str],
    ) -> Result<Gc<'m, TailedStr<H>>, OutOfMemory> {
        // SAFETY: that is what a `TailedStr` is.
        unsafe { self.alloc_text(head, parts) }
    }

    /// # Safety
    /// An `O` is an array of the bytes of a `str`, with this head.
    #[inline(always)]
    unsafe fn alloc_text<'m, O: ?Sized + Object<'m>, H: Trace<'m>>(
        &'m self,
        head: H,
        parts: &[&str],
    ) -> Result<Gc<'m, O>, OutOfMemory> {
        let length = parts.iter().map(|part| part.len()).fold(0, usize::saturating_add);
        let fill = |bytes: &mut [MaybeUninit<u8>]| {
            parts.iter().fold(bytes, |bytes, part| {
                let (place, rest) = bytes.split_at_mut(part.len());
                place.write_copy_of_slice(part.as_bytes());
                rest
            });
        };
        // SAFETY: by the caller. The parts fill it exactly, and valid strings end to end are one.
        unsafe { self.try_alloc_filled(head, length, fill) }
    }
}
