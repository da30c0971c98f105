//! A reference beside its entry in the model, and the places that hold one.

use std::marker::PhantomData;

use tenure::raw::Ref;

use super::binding::bits_of;
use super::forms::SECOND_WORD;
use super::model::{Entry, Id};

/// Like a `Gc`, it borrows its mutator, and so is valid.
#[derive(Clone, Copy)]
pub struct Object<'m> {
    pub id: Id,
    pub at: Ref,
    mutator: PhantomData<&'m ()>,
}

#[derive(Clone, Copy)]
pub enum Place<'m> {
    Root(usize),
    /// If the object has a key, it has been read since the last call that may collect.
    Slot(Object<'m>, usize),
}

fn plain_byte(stamp: u64, offset: usize) -> u8 {
    ((stamp ^ offset as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8 | 1
}

impl<'m> Object<'m> {
    /// Checks that it is zeroed, and writes everything but its slots and its key.
    ///
    /// # Safety
    /// The mutator has just allocated it, with the entry's form and length.
    pub unsafe fn initialize<B>(_: &'m B, at: Ref, entry: &Entry) -> Self {
        // SAFETY: by the caller.
        unsafe {
            let old = at.field::<u64>(entry.form.shape.stamp_offset()).replace(entry.stamp);
            assert!(old == 0 && !write_plain_bytes(at, entry), "a new object is not zeroed");
        }
        assert_in_place(at, entry);
        Self { id: entry.stamp as Id, at, mutator: PhantomData }
    }

    /// Checks that it is the entry's object.
    ///
    /// # Safety
    /// The mutator has just been given it by the heap, unless that is damaged.
    pub unsafe fn found<B>(_: &'m B, at: Ref, entry: &Entry) -> Self {
        // SAFETY: by the caller.
        let stamp = unsafe { at.field::<u64>(entry.form.shape.stamp_offset()).read() };
        assert_eq!(stamp, entry.stamp, "{at:?} is not the object that the model has there: {:?}", entry.form);
        assert_in_place(at, entry);
        Self { id: stamp as Id, at, mutator: PhantomData }
    }
}

fn assert_in_place(at: Ref, entry: &Entry) {
    let (address, form) = (bits_of(Some(at)), entry.form);
    assert!(!form.is_aligned || address.is_multiple_of(16), "{at:?} is not aligned: {form:?}");
    assert!(!form.is_immovable || address == entry.address, "an immovable object has moved to {at:?}: {form:?}");
}

/// Says whether any of them was other than zero.
///
/// # Safety
/// The reference is valid, and is the entry's.
pub unsafe fn write_plain_bytes(at: Ref, entry: &Entry) -> bool {
    // SAFETY: by the caller.
    let write = |offset| unsafe { at.field::<u8>(offset).replace(plain_byte(entry.stamp, offset)) };
    entry.form.plain_bytes(entry.length).map(write).fold(0, |all, byte| all | byte) != 0
}

/// Checks an object's length and its plain bytes, and that it has not been destroyed.
///
/// # Safety
/// The reference is valid or pinned, and is the entry's.
pub unsafe fn assert_intact(at: Ref, entry: &Entry) {
    if let Some((resources, ticket)) = entry.form.resources.as_ref().zip(entry.ticket) {
        assert_eq!(resources.register.destructions(ticket), 0, "{at:?} is alive, and has been destroyed");
    }
    // SAFETY: by the caller.
    unsafe {
        if entry.form.shape.is_array() {
            assert_eq!(at.field::<usize>(SECOND_WORD).read(), entry.length, "the length of {at:?} has changed");
        }
        for offset in entry.form.plain_bytes(entry.length) {
            let byte = at.field::<u8>(offset).read();
            assert_eq!(byte, plain_byte(entry.stamp, offset), "byte {offset} of {at:?} has changed: {:?}", entry.form);
        }
    }
}
