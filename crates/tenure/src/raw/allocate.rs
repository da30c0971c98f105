//! Allocation, with and without collecting.
//!
//! One that may collect does so before it takes the memory, never after. So whatever its caller writes up to the next
//! such call is in place before any pause sees the object, and needs no barrier wherever the object was put.

use std::ptr::NonNull;

use super::{Ref, Type};
use crate::address::{Address, WORD};
use crate::api::Mutator;
use crate::error::OutOfMemory;
use crate::memory::Request;
use crate::mutator::Tlab;
use crate::object::{ObjectRef, Placing};

/// Allocates a zeroed object, and may collect first. Only an array uses the `length`.
///
/// # Errors
/// If a full collection left too little free. The heap stays usable.
///
/// # Safety
/// The type belongs to the mutator's heap.
#[inline(always)]
pub unsafe fn allocate(m: &mut Mutator, object_type: &Type, length: usize) -> Result<Ref, OutOfMemory> {
    let size = object_type.size(length);
    if object_type.needs_call() {
        // SAFETY: by the caller.
        return unsafe { allocate_particular(m, object_type, length) };
    }
    // SAFETY: the size is a type's, and the memory becomes an object at once.
    unsafe { Ok(initialize(allocate_bytes(m, size)?, size, object_type, length)) }
}

/// As [`allocate`], but it never collects, so every reference stays valid.
///
/// # Errors
/// If the heap is at its limit, which cannot happen within [`Mutator::CREDIT`] bytes of a safepoint, nor within a
/// [reservation](Mutator::reserve).
///
/// # Safety
/// The type belongs to the mutator's heap.
#[inline(always)]
pub unsafe fn try_allocate(m: &Mutator, object_type: &Type, length: usize) -> Result<Ref, OutOfMemory> {
    let size = object_type.size(length);
    if object_type.needs_call() {
        let room = object_type.descriptor.room_for(size);
        let memory = among_immovables(m, object_type, room).map_or_else(|| m.allocate(room), Ok)?;
        // SAFETY: the memory is new, and by the caller.
        return Ok(unsafe { initialize_particular(m, memory, object_type, length) });
    }
    // SAFETY: as in `allocate`.
    unsafe { Ok(initialize(try_allocate_bytes(m, size)?, size, object_type, length)) }
}

/// # Safety
/// As for [`allocate`].
unsafe fn allocate_particular(m: &mut Mutator, object_type: &Type, length: usize) -> Result<Ref, OutOfMemory> {
    let room = object_type.descriptor.room_for(object_type.size(length));
    // SAFETY: the memory becomes an object at once.
    unsafe {
        if m.local().world().options.checks_roots_and_barriers {
            m.reserve(room)?;
            return try_allocate(m, object_type, length);
        }
        let memory = Address::of(allocate_bytes(m, room)?.as_ptr());
        Ok(initialize_particular(m, memory, object_type, length))
    }
}

/// The checking collector gives each new object a region, which immovable ones could not all keep.
#[inline]
fn among_immovables(m: &Mutator, object_type: &Type, bytes: usize) -> Option<Address> {
    let world = m.local().world();
    let is_wanted = world.options.checks_roots_and_barriers && object_type.descriptor.placing == Placing::Immovable;
    let request = Request { least: bytes, desired: bytes, is_walked: false };
    is_wanted.then(|| world.memory.young_holes.take(request)).flatten().map(|hole| hole.start)
}

/// # Safety
/// `memory` is newly allocated, and has room for an object of this type at this length.
#[inline]
unsafe fn initialize_particular(m: &Mutator, memory: Address, object_type: &Type, length: usize) -> Ref {
    let (descriptor, size) = (&object_type.descriptor, object_type.size(length));
    // SAFETY: by the caller.
    unsafe {
        let object = initialize(non_null(descriptor.place_in(memory, size)), size, object_type, length);
        if descriptor.needs_drop() {
            m.local().register_droppable(object.object());
        }
        object
    }
}

/// Uninitialised memory for an object, and the slow path of an inline allocation. It may collect first.
///
/// # Errors
/// As [`allocate`].
///
/// # Safety
/// `size` is the [`size`](Type::size) of a type of this heap that [needs no call](Type::needs_call).
/// Before its next call that may collect, the caller writes that type's [`header`](Type::header), an array's length,
/// and every slot, tag and owner. Those are plain stores, because the barrier reads what it overwrites.
#[inline(always)]
pub unsafe fn allocate_bytes(m: &mut Mutator, size: usize) -> Result<NonNull<u8>, OutOfMemory> {
    #[cold]
    #[inline(never)]
    fn collect_and_allocate(m: &mut Mutator, size: usize) -> Result<Address, OutOfMemory> {
        m.local().note_miss();
        m.safepoint()?;
        if let Some(address) = m.local().allocate_slowly(m.runtime(), size) {
            return Ok(address);
        }
        m.reserve(size)?;
        m.allocate(size)
    }
    m.local().tlab.allocate(size).map_or_else(|| collect_and_allocate(m, size), Ok).map(non_null)
}

/// As [`allocate_bytes`], but it never collects.
///
/// # Errors
/// As [`try_allocate`].
///
/// # Safety
/// As for [`allocate_bytes`].
#[inline(always)]
pub unsafe fn try_allocate_bytes(m: &Mutator, size: usize) -> Result<NonNull<u8>, OutOfMemory> {
    m.allocate(size).map(non_null)
}

#[inline(always)]
fn non_null(allocated: Address) -> NonNull<u8> {
    // SAFETY: the heap does not contain address 0.
    unsafe { NonNull::new_unchecked(allocated.pointer()) }
}

/// # Safety
/// `memory` is newly allocated, and has the `size` of this type at this length.
#[inline(always)]
unsafe fn initialize(memory: NonNull<u8>, size: usize, object_type: &Type, length: usize) -> Ref {
    let words = memory.cast::<u64>();
    // SAFETY: by the caller.
    unsafe {
        words.write(object_type.header());
        words.add(1).write_bytes(0, size / WORD - 1);
        if object_type.descriptor.is_array {
            words.add(1).write(length as u64);
        } else {
            Tlab::prefetch_beyond(Address::of(memory.as_ptr()));
        }
        Ref::of(ObjectRef::new(Address::of(memory.as_ptr())))
    }
}
