//! Objects that stay where they are, for I/O and foreign calls.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Gc, Heap, Mutator, Object, Pointee};
use crate::error::OutOfMemory;
use crate::object::{ObjectRef, Trace};

/// Keeps an object that holds no references alive, in place and mapped, and lends it without a mutator.
///
/// Collections go on round it, so it may be held inside [`Mutator::blocking`] or across `.await`, on any thread.
pub struct Pinned<T: ?Sized> {
    object: ObjectRef,
    heap: Heap,
    /// Without references, an object is `Send + Sync`.
    object_type: PhantomData<fn(&T) -> &T>,
}

/// A new slice that is pinned, and that nothing else refers to yet, so that it can be lent mutably: a buffer to read into.
pub struct PinnedBuffer<T>(Pinned<[T]>);

impl Mutator {
    /// Pins an object. Pinning one that holds references does not compile.
    pub fn pin<'m, T: ?Sized + Object<'m>>(&'m self, object: Gc<'m, T>) -> Pinned<T::ObjectAt<'static>> {
        const { assert!(T::IS_LEAF, "only an object without references can be pinned") };
        self.runtime().world.pins.add(object.object());
        Pinned { object: object.object(), heap: self.heap().clone(), object_type: PhantomData }
    }

    /// Allocates a pinned slice of `length` copies of `value`.
    ///
    /// # Panics
    /// If the heap is at its limit.
    pub fn alloc_pinned<T: Copy + for<'m> Trace<'m, At<'static> = T>>(
        &self,
        length: usize,
        value: T,
    ) -> PinnedBuffer<T> {
        self.try_alloc_pinned(length, value).unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`alloc_pinned`](Self::alloc_pinned).
    ///
    /// # Errors
    /// If the heap is at its limit.
    pub fn try_alloc_pinned<T: Copy + for<'m> Trace<'m, At<'static> = T>>(
        &self,
        length: usize,
        value: T,
    ) -> Result<PinnedBuffer<T>, OutOfMemory> {
        Ok(PinnedBuffer(self.pin(self.try_alloc_slice(length, |_| value)?)))
    }
}

impl<T: ?Sized + Object<'static>> Pinned<T> {
    /// The object as an ordinary reference.
    ///
    /// # Panics
    /// If the mutator belongs to another heap.
    pub fn to_gc<'m>(&self, m: &'m Mutator) -> Gc<'m, T::ObjectAt<'m>> {
        assert!(Arc::ptr_eq(&self.heap.0, &m.heap().0), "a pin was used with a mutator of another heap");
        // SAFETY: it is alive now, and nothing moves while `m` is borrowed.
        unsafe { Gc::from_object(self.object) }
    }
}

impl<T: Trace<'static>> PinnedBuffer<T> {
    /// Unpins the slice, and makes it an ordinary, immutable object.
    ///
    /// # Panics
    /// If the mutator belongs to another heap.
    pub fn into_gc<'m>(self, m: &'m Mutator) -> Gc<'m, [T::At<'m>]> {
        self.0.to_gc(m)
    }
}

impl<T: ?Sized + Pointee> Pinned<T> {
    fn pointer(&self) -> *const T {
        // SAFETY: the object is a `T`, and its address is not null.
        unsafe { T::payload(std::ptr::NonNull::new_unchecked(self.object.address().pointer())) }
    }
}

impl<T: ?Sized + Pointee> Deref for Pinned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: while it is pinned, a pause touches only its header and reads its length.
        unsafe { &*self.pointer() }
    }
}

impl<T> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `Pinned`, and no other reference to it has been made.
        unsafe { &mut *self.0.pointer().cast_mut() }
    }
}

impl<T: ?Sized> Clone for Pinned<T> {
    fn clone(&self) -> Self {
        self.heap.0.world.pins.add(self.object);
        Self { object: self.object, heap: self.heap.clone(), object_type: PhantomData }
    }
}

impl<T: ?Sized> Drop for Pinned<T> {
    fn drop(&mut self) {
        self.heap.0.world.pins.remove(self.object);
        self.heap.0.note_activity();
    }
}

impl<T: ?Sized + Pointee + fmt::Debug> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
