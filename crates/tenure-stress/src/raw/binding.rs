//! What a program asks of the raw API or of the C API.

use std::ops::Range;
use std::ptr::NonNull;

use tenure::Heap;
use tenure::raw::{Context, Owner, Ref, SlotKind};

use super::forms::Form;
use super::parts::Slot;
use crate::program::IS_WASM;

/// What a callback tells its scanner. A type is given by its [address](Binding::address_of).
#[derive(Clone, Copy)]
pub enum Visit {
    Slots { first: *mut u8, kind: SlotKind, is_weak: bool, count: usize },
    Elements { first: *mut u8, array: usize, count: usize },
    Static(Ref),
    Ambiguous { start: *const u8, bytes: usize },
}

// SAFETY: a callback may run on any thread.
unsafe impl Send for Visit {}

/// An active mutator. Each method does what its namesake in `tenure.h` does, and a failure other than running out of
/// memory panics.
///
/// # Safety
/// The unsafe methods need valid references, slots and types of the mutator's heap.
pub trait Binding: Sized + 'static {
    type Heap: Sync;
    type Type: Sync;
    type Parked: Send;
    type Handle: Send;
    type Queue: Send;

    fn adopt(heap: Heap) -> Self::Heap;
    fn define(heap: &Self::Heap, form: &'static Form) -> Self::Type;
    /// What the header of a new object of the type holds.
    fn address_of(defined: &Self::Type) -> usize;
    fn attach(heap: &Self::Heap) -> Self;
    fn park(self) -> Self::Parked;
    fn unpark(parked: Self::Parked) -> Self;
    fn while_parked(&mut self, work: &mut dyn FnMut());
    /// Leaves the mutator active, with its frames, until this thread exits.
    fn abandon(self);
    fn context(&self) -> NonNull<Context>;

    fn heap_span(&self) -> Range<u64> {
        if IS_WASM {
            // The heap is in pieces, which begin about here.
            return 2 << 20..usize::MAX as u64;
        }
        // SAFETY: the mutator is active.
        let (start, size) = unsafe { ((*self.context().as_ptr()).heap_start, (*self.context().as_ptr()).heap_size) };
        start as u64..(start + size) as u64
    }

    /// What inline allocation has left.
    fn buffer(&self) -> Range<u64> {
        // SAFETY: the mutator is active.
        unsafe { (*self.context().as_ptr()).top.addr() as u64..(*self.context().as_ptr()).limit.addr() as u64 }
    }

    /// These two return whether there was room.
    fn safepoint(&mut self) -> bool;
    fn reserve(&mut self, bytes: usize) -> bool;
    fn collect(&mut self);
    fn collect_young(&mut self);
    /// These two return whether every thread stopped in time.
    fn walk(&mut self, visit: &mut dyn FnMut(Ref, usize)) -> bool;
    fn finalizers_queue_all(&mut self, queue: &Self::Queue) -> bool;
    unsafe fn alloc(&mut self, of: &Self::Type, length: usize) -> Option<Ref>;
    unsafe fn try_alloc(&self, of: &Self::Type, length: usize) -> Option<Ref>;

    fn compress(&self, object: Option<Ref>) -> u32;
    fn expand(&self, narrow: u32) -> Option<Ref>;
    /// The slot's bits, whatever its kind.
    unsafe fn load(&self, slot: *mut u8, kind: SlotKind) -> u64;
    unsafe fn store(&self, slot: *mut u8, kind: SlotKind, bits: u64);
    unsafe fn before_store(&self, slot: *mut u8, kind: SlotKind);
    unsafe fn after_store(&self, slot: *mut u8, value: Option<Ref>);
    unsafe fn weak_key(&self, weak: Ref) -> Option<Ref>;
    unsafe fn before_weak_load(&self, slot: *mut u8, kind: SlotKind);
    unsafe fn write_owned(&self, object: Ref, owner: *mut Owner);
    unsafe fn copy(&self, to: *mut u8, from: *mut u8, each: Slot, count: usize);
    unsafe fn copy_elements(&self, to: *mut u8, from: *mut u8, array: usize, count: usize);

    /// Has a callback report this memory, which outlives the mutator.
    unsafe fn set_root_callback(&mut self, visits: Vec<Visit>);
    fn handle_new(&self) -> Self::Handle;
    fn handle_get(&self, handle: &Self::Handle, kind: SlotKind) -> u64;
    unsafe fn handle_set(&self, handle: &mut Self::Handle, kind: SlotKind, bits: u64);

    unsafe fn identity_hash(&self, object: Ref) -> u64;
    unsafe fn pin(&self, object: Ref);
    unsafe fn unpin(heap: &Self::Heap, object: Ref);
    fn finalizers_new(&self) -> Self::Queue;
    unsafe fn finalizers_register(&self, queue: &Self::Queue, object: Ref);
    unsafe fn finalizers_cancel(&self, queue: &Self::Queue, object: Ref);
    fn finalizers_pop(&self, queue: &Self::Queue) -> Option<Ref>;
}

pub fn bits_of(object: Option<Ref>) -> u64 {
    object.map_or(0, |object| object.as_ptr::<u8>().expose_provenance() as u64)
}

pub fn object_at(address: u64) -> Option<Ref> {
    Ref::from_ptr(std::ptr::with_exposed_provenance_mut::<u8>(address as usize))
}
