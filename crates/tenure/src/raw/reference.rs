//! Untyped references, the way from them to the safe API, and pins.

use std::ptr::NonNull;

use crate::address::Address;
use crate::api::{Gc, Heap, Mutator, Opaque};
use crate::object::ObjectRef;

/// The address of an object's header. `Option<Ref>` is what a [wide](super::SlotKind::Wide) slot holds.
///
/// It is *valid* from the time that it is allocated or read from a slot until its thread's next call that may collect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Ref(NonNull<u8>);

impl Ref {
    /// `None` for a null pointer.
    #[inline(always)]
    pub fn from_ptr<T>(object: *mut T) -> Option<Self> {
        NonNull::new(object.cast()).map(Self)
    }

    /// The object as a `repr(C)` struct that starts with the 8-byte header.
    #[inline(always)]
    pub fn as_ptr<T>(self) -> *mut T {
        self.0.as_ptr().cast()
    }

    /// The address `offset` bytes from the object's start.
    #[inline(always)]
    pub fn field<T>(self, offset: usize) -> *mut T {
        self.as_ptr::<T>().wrapping_byte_add(offset)
    }

    /// An array's number of elements.
    ///
    /// # Safety
    /// The reference is valid, and its object is an array.
    #[inline(always)]
    pub unsafe fn length(self) -> usize {
        // SAFETY: by the caller.
        unsafe { self.object() }.length()
    }

    /// The same object for the safe API: for [`Mutator::identity_hash`] or a
    /// [`FinalizationQueue`](crate::FinalizationQueue). `Ref::from` is the way back.
    ///
    /// # Safety
    /// The reference is valid, and belongs to the mutator's heap. An object of the safe API has come from `Ref::from`,
    /// and not just from a [walk](super::walk): that also shows the private parts of collections, buffers and weak
    /// references, which a downcast would lay open.
    #[inline(always)]
    pub unsafe fn to_gc(self, _m: &Mutator) -> Gc<'_, Opaque> {
        // SAFETY: by the caller, and nothing moves while the mutator is borrowed.
        unsafe { Gc::from_object(self.object()) }
    }

    #[inline(always)]
    pub(super) fn of(object: ObjectRef) -> Self {
        // SAFETY: an object's address is not null.
        Self(unsafe { NonNull::new_unchecked(object.address().pointer()) })
    }

    /// # Safety
    /// As for [`ObjectRef::new`].
    #[inline(always)]
    pub(super) unsafe fn object(self) -> ObjectRef {
        // SAFETY: by the caller.
        unsafe { ObjectRef::new(self.address()) }
    }

    #[inline(always)]
    pub(super) fn address(self) -> Address {
        Address::of(self.0.as_ptr())
    }
}

impl<T: ?Sized> From<Gc<'_, T>> for Ref {
    #[inline(always)]
    fn from(object: Gc<'_, T>) -> Self {
        Self::of(object.object())
    }
}

/// The error type of [`pin`], which takes any object, and so never returns it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the object cannot be pinned")]
pub struct HasReferences(());

/// Keeps an object alive and in place, and so its reference valid on any thread, until it is unpinned as many times.
///
/// What it refers to stays alive too, but may move. So only an active thread may touch its slots, or whatever its scan
/// callback reads.
///
/// # Errors
/// None.
///
/// # Safety
/// The reference is valid, and belongs to the mutator's heap or is static.
pub unsafe fn pin(m: &Mutator, object: Ref) -> Result<(), HasReferences> {
    if m.barrier().is_in_heap(object.address()) {
        // SAFETY: by the caller.
        m.runtime().world.pins.add(unsafe { object.object() });
    }
    Ok(())
}

/// Undoes one [`pin`], on any thread, and says whether the object was pinned. A static one never is.
///
/// # Safety
/// The reference is aligned, and the pin is not that of a [`Pinned`](crate::Pinned).
pub unsafe fn unpin(heap: &Heap, object: Ref) -> bool {
    heap.0.note_activity();
    // SAFETY: the address is only compared.
    heap.0.world.pins.remove(unsafe { object.object() })
}
