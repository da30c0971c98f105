//! The binding to `tenure::raw`.

use std::cell::Cell;
use std::ptr::{NonNull, null_mut};

use tenure::raw::{
    self, Context, Handle, Layout, Owner, Ref, RootCallback, Scanner, SlotKind, SlotLayout, Strength, Type,
};
use tenure::{FinalizationQueue, Heap, Mutator, Opaque, Parked};

use super::binding::{Binding, Visit, bits_of, object_at};
use super::forms::{Form, Shape};
use super::parts::Slot;
use crate::program::IS_WASM;

pub struct RustMutator {
    callback: Option<RootCallback>,
    mutator: Mutator,
}

/// A pointer that the program shares between its threads by the API's rules.
pub struct Shared<T: ?Sized>(pub NonNull<T>);

// SAFETY: as above.
unsafe impl<T: ?Sized> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized> Sync for Shared<T> {}

impl<T: ?Sized> Shared<T> {
    pub fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

fn slot_layout(slot: &Slot) -> SlotLayout {
    let layout = SlotLayout::new(slot.offset, slot.kind);
    let layout = if slot.is_weak { layout.weak() } else { layout };
    slot.tag.map_or(layout, |tag| layout.when_tag(tag.offset, tag.size, tag.mask(), tag.references()))
}

/// # Safety
/// The running callback may report it.
unsafe fn report(scanner: &mut Scanner<'_>, visit: Visit) {
    // SAFETY: by the caller.
    unsafe {
        match visit {
            Visit::Slots { first, kind, is_weak: false, count } => scanner.visit(first, kind, count),
            Visit::Slots { first, kind, is_weak: true, count } => scanner.visit_weak(first, kind, count),
            Visit::Elements { first, array, count } => {
                scanner.visit_elements(first, &*std::ptr::with_exposed_provenance(array), count);
            }
            Visit::Static(object) => scanner.visit_static(object),
            Visit::Ambiguous { start, bytes } => scanner.visit_ambiguous(start, bytes),
        }
    }
}

impl Binding for RustMutator {
    type Heap = Heap;
    type Type = Shared<Type>;
    type Parked = (Option<RootCallback>, Parked);
    type Handle = Handle;
    type Queue = FinalizationQueue<Opaque>;

    fn adopt(heap: Heap) -> Heap {
        heap
    }

    fn define(heap: &Heap, form: &'static Form) -> Self::Type {
        let (name, size) = ("Form", form.fields.size);
        let mut layout = match form.shape {
            Shape::Fixed => Layout::fixed(name, size),
            Shape::Array => Layout::array(name, size, form.element.size),
            Shape::Weak => Layout::weak(name, size, Strength::Weak),
            Shape::Soft => Layout::weak(name, size, Strength::Soft),
            Shape::WeakTable => Layout::weak_table(name, size, form.element.size),
        };
        let [fields, element] = form.listed();
        layout = fields.iter().map(slot_layout).fold(layout, Layout::with_slot);
        layout = element.iter().map(slot_layout).fold(layout, Layout::with_element_slot);
        layout = if form.is_aligned { layout.alignment(16) } else { layout };
        layout = if form.is_immovable { layout.immovable() } else { layout };
        layout = if form.is_scanned_in_pauses() { layout.scan_in_pauses() } else { layout };
        // SAFETY: the callbacks follow no reference, and read tags only in pauses. The scans report each slot once.
        unsafe {
            if form.is_scanned {
                layout = layout.scan(|object, scanner| form.unlisted(object).for_each(|it| report(scanner, it)));
            }
            if let Some(resources) = &form.resources {
                layout = layout.destroy(|object| resources.destroy(object));
                if let Some(owned) = &resources.owned {
                    layout = layout.scan_owned(owned.owner_offset, |object, scanner| {
                        resources.owned_slots(object).for_each(|visit| report(scanner, visit));
                    });
                }
            }
        }
        Shared(heap.define_type(layout).expect("the forms are sound").into())
    }

    fn address_of(defined: &Self::Type) -> usize {
        defined.get().expose_provenance()
    }

    fn attach(heap: &Heap) -> Self {
        Self { callback: None, mutator: heap.attach().expect("the thread is not active") }
    }

    fn park(self) -> Self::Parked {
        (self.callback, self.mutator.park())
    }

    fn unpark((callback, parked): Self::Parked) -> Self {
        Self { callback, mutator: parked.unpark().expect("the thread is not active") }
    }

    fn while_parked(&mut self, work: &mut dyn FnMut()) {
        self.mutator.blocking(work);
    }

    fn abandon(self) {
        thread_local!(static LEFT: Cell<Option<RustMutator>> = const { Cell::new(None) });
        // SAFETY: the mutator is active. Unlike C's, it must have no frames when it is dropped.
        unsafe { (*self.context().as_ptr()).frames = null_mut() };
        // The one thread of wasm32 never exits.
        LEFT.set(Some(self).filter(|_| !IS_WASM));
    }

    fn context(&self) -> NonNull<Context> {
        raw::context(&self.mutator)
    }

    fn safepoint(&mut self) -> bool {
        self.mutator.safepoint().is_ok()
    }

    fn reserve(&mut self, bytes: usize) -> bool {
        self.mutator.reserve(bytes).is_ok()
    }

    fn collect(&mut self) {
        self.mutator.collect();
    }

    fn collect_young(&mut self) {
        self.mutator.collect_young();
    }

    fn walk(&mut self, visit: &mut dyn FnMut(Ref, usize)) -> bool {
        raw::walk(&mut self.mutator, visit).is_ok()
    }

    fn finalizers_queue_all(&mut self, queue: &Self::Queue) -> bool {
        queue.queue_all(&mut self.mutator).is_ok()
    }

    unsafe fn alloc(&mut self, of: &Self::Type, length: usize) -> Option<Ref> {
        // SAFETY: by the caller.
        unsafe { raw::allocate(&mut self.mutator, &*of.get(), length) }.ok()
    }

    unsafe fn try_alloc(&self, of: &Self::Type, length: usize) -> Option<Ref> {
        // SAFETY: by the caller.
        unsafe { raw::try_allocate(&self.mutator, &*of.get(), length) }.ok()
    }

    fn compress(&self, object: Option<Ref>) -> u32 {
        raw::compress(&self.mutator, object)
    }

    fn expand(&self, narrow: u32) -> Option<Ref> {
        raw::expand(&self.mutator, narrow)
    }

    unsafe fn load(&self, slot: *mut u8, kind: SlotKind) -> u64 {
        // SAFETY: by the caller.
        unsafe {
            match kind {
                SlotKind::Wide => bits_of(raw::load(slot.cast())),
                SlotKind::Narrow => self.compress(raw::load_narrow(&self.mutator, slot.cast())).into(),
                _ => raw::load_tagged(slot.cast()),
            }
        }
    }

    unsafe fn store(&self, slot: *mut u8, kind: SlotKind, bits: u64) {
        // SAFETY: by the caller.
        unsafe {
            match kind {
                SlotKind::Wide => raw::store(&self.mutator, slot.cast(), object_at(bits)),
                SlotKind::Narrow => raw::store_narrow(&self.mutator, slot.cast(), self.expand(bits as u32)),
                _ => raw::store_tagged(&self.mutator, slot.cast(), bits),
            }
        }
    }

    unsafe fn before_store(&self, slot: *mut u8, kind: SlotKind) {
        // SAFETY: by the caller.
        unsafe { raw::before_store(&self.mutator, slot, kind) }
    }

    unsafe fn after_store(&self, slot: *mut u8, value: Option<Ref>) {
        // SAFETY: by the caller.
        unsafe { raw::after_store(&self.mutator, slot, value) }
    }

    unsafe fn weak_key(&self, weak: Ref) -> Option<Ref> {
        // SAFETY: by the caller.
        unsafe { raw::weak_key(&self.mutator, weak) }
    }

    unsafe fn before_weak_load(&self, slot: *mut u8, kind: SlotKind) {
        // SAFETY: by the caller.
        unsafe { raw::before_weak_load(&self.mutator, slot, kind) }
    }

    unsafe fn write_owned(&self, object: Ref, owner: *mut Owner) {
        // SAFETY: by the caller.
        unsafe { raw::write_owned(&self.mutator, object, owner) }
    }

    unsafe fn copy(&self, to: *mut u8, from: *mut u8, each: Slot, count: usize) {
        // SAFETY: by the caller.
        unsafe {
            for index in (0..count).take_while(|_| each.is_weak) {
                self.before_weak_load(from.add(index * each.kind.size()), each.kind);
            }
            raw::copy(&self.mutator, to, from, each.kind, count);
        }
    }

    unsafe fn copy_elements(&self, to: *mut u8, from: *mut u8, array: usize, count: usize) {
        // SAFETY: by the caller.
        unsafe { raw::copy_elements(&self.mutator, to, from, &*std::ptr::with_exposed_provenance(array), count) }
    }

    unsafe fn set_root_callback(&mut self, visits: Vec<Visit>) {
        // SAFETY: by the caller; it reports the same slots each time.
        self.callback = Some(unsafe {
            RootCallback::new(&self.mutator, move |scanner| visits.iter().for_each(|&visit| report(scanner, visit)))
        });
    }

    fn handle_new(&self) -> Handle {
        Handle::new(&self.mutator)
    }

    fn handle_get(&self, handle: &Handle, kind: SlotKind) -> u64 {
        if kind == SlotKind::Tagged { handle.get_tagged(&self.mutator) } else { bits_of(handle.get(&self.mutator)) }
    }

    unsafe fn handle_set(&self, handle: &mut Handle, kind: SlotKind, bits: u64) {
        // SAFETY: by the caller.
        unsafe {
            match kind {
                SlotKind::Tagged => handle.set_tagged(&self.mutator, bits),
                _ => handle.set(&self.mutator, object_at(bits)),
            }
        }
    }

    unsafe fn identity_hash(&self, object: Ref) -> u64 {
        // SAFETY: by the caller.
        self.mutator.identity_hash(unsafe { object.to_gc(&self.mutator) })
    }

    unsafe fn pin(&self, object: Ref) {
        // SAFETY: by the caller.
        unsafe { raw::pin(&self.mutator, object) }.expect("the object can be pinned");
    }

    unsafe fn unpin(heap: &Heap, object: Ref) {
        // SAFETY: by the caller.
        assert!(unsafe { raw::unpin(heap, object) }, "a pin has been forgotten");
    }

    fn finalizers_new(&self) -> Self::Queue {
        FinalizationQueue::new(&self.mutator)
    }

    unsafe fn finalizers_register(&self, queue: &Self::Queue, object: Ref) {
        // SAFETY: by the caller.
        queue.register(&self.mutator, unsafe { object.to_gc(&self.mutator) });
    }

    unsafe fn finalizers_cancel(&self, queue: &Self::Queue, object: Ref) {
        // SAFETY: by the caller.
        queue.cancel(&self.mutator, unsafe { object.to_gc(&self.mutator) });
    }

    fn finalizers_pop(&self, queue: &Self::Queue) -> Option<Ref> {
        queue.pop(&self.mutator).map(Ref::from)
    }
}
