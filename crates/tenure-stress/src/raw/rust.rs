//! The binding to `tenure::raw`.

use std::cell::Cell;
use std::ptr::{NonNull, null_mut};

use tenure::raw::{self, Context, Handle, Layout, Ref, RootCallback, SlotKind, Strength, Type};
use tenure::{FinalizationQueue, Heap, Mutator, Opaque, Parked};

use super::binding::{Binding, bits_of, object_at};
use super::forms::{Form, Shape};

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
        };
        let [fields, element] = form.listed();
        layout = fields.iter().fold(layout, |layout, &(offset, kind)| layout.slot(offset, kind));
        layout = element.iter().fold(layout, |layout, &(offset, kind)| layout.element_slot(offset, kind));
        if form.is_scanned {
            // SAFETY: it reads only the length, and reports each of the object's other slots once.
            layout = unsafe {
                layout.scan(|object, scanner| {
                    form.unlisted(object.as_ptr()).for_each(|(slot, kind)| scanner.visit(slot, kind, 1));
                })
            };
        }
        Shared(heap.define_type(layout).expect("the forms are sound").into())
    }

    fn address_of(defined: &Self::Type) -> usize {
        defined.get().addr()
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

    fn abandon(self) {
        thread_local!(static LEFT: Cell<Option<RustMutator>> = const { Cell::new(None) });
        // SAFETY: the mutator is active. Unlike C's, it must have no frames when it is dropped.
        unsafe { (*self.context().as_ptr()).frames = null_mut() };
        LEFT.set(Some(self));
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

    unsafe fn set_root_callback(&mut self, slots: NonNull<[u64]>) {
        let (first, count) = (Shared(slots.cast::<u64>()), slots.len());
        // SAFETY: by the caller; it reports the same slots each time.
        self.callback = Some(unsafe {
            RootCallback::new(&self.mutator, move |scanner| scanner.visit(first.get(), SlotKind::Tagged, count))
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

    fn finalizers_pop(&self, queue: &Self::Queue) -> Option<Ref> {
        queue.pop(&self.mutator).map(Ref::from)
    }
}
