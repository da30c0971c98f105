//! An immutable reference of four bytes.

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU32;

use super::{Gc, Mutator, Narrow, Object};
use crate::object::{Encoding, ObjectRef, Shape, SlotKind, Trace, Tracer};

/// A [`Gc`] in four bytes, for heaps of up to 32 GiB. It is `Copy`, goes wherever a `Gc` does, and is as small in an
/// `Option`.
#[repr(transparent)]
pub struct NarrowGc<'m, T: ?Sized + 'm>(NonZeroU32, PhantomData<Gc<'m, T>>);

impl<'m, T: ?Sized> NarrowGc<'m, T> {
    /// Narrows a reference.
    ///
    /// # Panics
    /// If the heap's limit is over 32 GiB.
    #[inline(always)]
    pub fn new(m: &Mutator, object: Gc<'m, T>) -> Self {
        // SAFETY: the base lies below every object.
        Self(unsafe { NonZeroU32::new_unchecked(Narrow::encode(m, object.object().address().get())) }, PhantomData)
    }

    /// The reference again.
    #[inline(always)]
    pub fn get(self, m: &'m Mutator) -> Gc<'m, T> {
        // SAFETY: `new` made it of a `Gc<'m, T>`, and the collector keeps it up to date.
        unsafe { Gc::from_object(ObjectRef::new(Encoding::widen(m.barrier().base, self.0.get()))) }
    }
}

impl<T: ?Sized> Clone for NarrowGc<'_, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for NarrowGc<'_, T> {}

impl<T: ?Sized> fmt::Debug for NarrowGc<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NarrowGc").finish_non_exhaustive()
    }
}

// SAFETY: it is one narrow reference, of the lifetime `'m`.
unsafe impl<'m, T: ?Sized + Object<'m>> Trace<'m> for NarrowGc<'m, T> {
    type At<'a> = NarrowGc<'a, T::ObjectAt<'a>>;
    const SHAPE: Shape = Shape::reference(SlotKind::Narrow);

    #[inline(always)]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.slot(this, SlotKind::Narrow) }
    }
}
