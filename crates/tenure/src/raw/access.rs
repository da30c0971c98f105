//! Reading and writing the slots of objects. `mutator/barrier.rs` has the protocol.
//!
//! Stores release and loads acquire, so that whoever reads a reference also sees its object's contents.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use super::{Ref, SlotKind};
use crate::address::{Address, WORD};
use crate::api::Mutator;
use crate::object::{Encoding, ObjectRef, Slot};
use crate::os;

/// The narrow form of a reference: its distance from the heap's base in words, or 0 for null.
///
/// It has a meaning only for a reference of the mutator's heap, and only if that heap's limit is at most 32 GiB.
#[inline(always)]
pub fn compress(m: &Mutator, value: Option<Ref>) -> u32 {
    value.map_or(0, |object| Encoding::narrow(m.barrier().base, object.address()))
}

/// The reverse of [`compress`].
#[inline(always)]
pub fn expand(m: &Mutator, narrow: u32) -> Option<Ref> {
    // Conservative roots do not know the narrow form, so the compiler must not keep that in place of the result.
    let address = || Address::new(os::materialize(Encoding::widen(m.barrier().base, narrow).get()));
    // SAFETY: the result is only an address until an unsafe function is told that it is valid.
    (narrow != 0).then(|| Ref::of(unsafe { ObjectRef::new(address()) }))
}

/// Reads a wide slot. A plain read will do if no other thread writes it.
///
/// # Safety
/// It is a wide slot, in an object whose reference is valid.
#[inline(always)]
pub unsafe fn load(slot: *mut Option<Ref>) -> Option<Ref> {
    // SAFETY: by the caller.
    Ref::from_ptr(unsafe { AtomicPtr::<u8>::from_ptr(slot.cast()) }.load(Acquire))
}

/// Reads a narrow slot.
///
/// # Safety
/// It is a narrow slot, in an object of this heap whose reference is valid.
#[inline(always)]
pub unsafe fn load_narrow(m: &Mutator, slot: *mut u32) -> Option<Ref> {
    // SAFETY: by the caller.
    expand(m, unsafe { AtomicU32::from_ptr(slot) }.load(Acquire))
}

/// Reads a tagged slot.
///
/// # Safety
/// It is a tagged slot, in an object whose reference is valid.
#[inline(always)]
pub unsafe fn load_tagged(slot: *mut u64) -> u64 {
    // SAFETY: by the caller.
    unsafe { AtomicU64::from_ptr(slot) }.load(Acquire)
}

/// Writes a wide slot, with the barriers.
///
/// # Safety
/// It is a wide slot, in a root or in an object whose reference is valid. The value is valid. Both are of this heap.
#[inline(always)]
pub unsafe fn store(m: &Mutator, slot: *mut Option<Ref>, value: Option<Ref>) {
    // SAFETY: by the caller.
    unsafe {
        before_store(m, slot, SlotKind::Wide);
        AtomicPtr::<u8>::from_ptr(slot.cast()).store(value.map_or(std::ptr::null_mut(), Ref::as_ptr), Release);
        after_store(m, slot, value);
    }
}

/// Writes a narrow slot, with the barriers.
///
/// # Safety
/// As for [`store`], of a narrow slot.
#[inline(always)]
pub unsafe fn store_narrow(m: &Mutator, slot: *mut u32, value: Option<Ref>) {
    // SAFETY: by the caller.
    unsafe {
        before_store(m, slot, SlotKind::Narrow);
        AtomicU32::from_ptr(slot).store(compress(m, value), Release);
        after_store(m, slot, value);
    }
}

/// Writes a tagged slot, with the barriers. An immediate needs them too, for the reference that it may overwrite.
///
/// # Safety
/// As for [`store`], of a tagged slot and of the reference in the word, if it is one.
#[inline(always)]
pub unsafe fn store_tagged(m: &Mutator, slot: *mut u64, word: u64) {
    let address = m.local().tags.address_in(word).unwrap_or(0);
    // SAFETY: by the caller.
    unsafe {
        before_store(m, slot, SlotKind::Tagged);
        AtomicU64::from_ptr(slot).store(word, Release);
        after_store(m, slot, Ref::from_ptr(Address::new(address as usize).pointer::<u8>()));
    }
}

/// The barrier before a write of the caller's own, such as a compare-and-swap.
///
/// # Safety
/// As for [`store`]. No call that may collect comes between this, the write and [`after_store`].
#[inline(always)]
pub unsafe fn before_store<T>(m: &Mutator, slot: *mut T, kind: SlotKind) {
    if m.barrier().is_marking {
        // SAFETY: by the caller.
        m.local().keep_overwritten(unsafe { Slot::new(Address::of(slot), kind.in_engine()) });
    }
}

/// The barrier after a write of the caller's own has made `slot` refer to `value`.
///
/// # Safety
/// As for [`before_store`].
#[inline(always)]
pub unsafe fn after_store<T>(m: &Mutator, slot: *mut T, value: Option<Ref>) {
    if let Some(value) =
        value.filter(|value| m.barrier().is_clean(Address::of(slot)) && m.barrier().is_in_heap(value.address()))
    {
        // SAFETY: by the caller.
        m.barrier().after_store(m.local(), Address::of(slot), unsafe { value.object() });
    }
}

/// The barrier before each read of a [weak slot](super::SlotLayout::weak), and of a value in a weak table whose key is
/// not otherwise held.
///
/// # Safety
/// It is a slot of that kind, in a root or in an object of this heap whose reference is valid.
#[inline(always)]
pub unsafe fn before_weak_load<T>(m: &Mutator, slot: *mut T, kind: SlotKind) {
    // SAFETY: by the caller. Reading it hides its object from the marker as overwriting a slot would.
    unsafe { before_store(m, slot, kind) }
}

/// The key of a [weak](super::Layout::weak) object; `None` once it has been cleared.
///
/// # Safety
/// The reference is valid, and is to a weak object of this heap.
#[inline(always)]
pub unsafe fn weak_key(m: &Mutator, weak: Ref) -> Option<Ref> {
    let slot = weak.field::<*mut u8>(WORD);
    // SAFETY: by the caller.
    unsafe {
        before_weak_load(m, slot, SlotKind::Wide);
        Ref::from_ptr(AtomicPtr::from_ptr(slot).load(Relaxed))
    }
}
