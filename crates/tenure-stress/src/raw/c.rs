//! The binding to `libtenure`: its exported functions, and the inline sequences of `tenure.h` written out in Rust, as a
//! JIT would emit them.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use tenure::Heap;
use tenure::raw::{CONTRACT, Context, Ref, SlotKind};

use super::binding::{Binding, bits_of, object_at};
use super::forms::{Form, SECOND_WORD};
use super::rust::Shared;

type Pointer = *mut c_void;
type Status = u32;

const OUT_OF_MEMORY: Status = 5;

#[repr(C)]
struct Slot(usize, SlotKind);

#[repr(C)]
struct Layout {
    name: *const c_char,
    shape: u32,
    size: usize,
    slots: *const Slot,
    slot_count: usize,
    element_size: usize,
    element_slots: *const Slot,
    element_slot_count: usize,
    scan: Option<unsafe extern "C" fn(Pointer, Pointer, Pointer)>,
    scan_data: Pointer,
}

#[repr(C)]
pub struct Type {
    size: usize,
    element_size: usize,
}

unsafe extern "C" {
    safe fn tenure_error_code() -> Status;
    safe fn tenure_error_message() -> *const c_char;
    fn tenure_heap_free(heap: Pointer);
    fn tenure_type_new_sized(heap: Pointer, layout: *const Layout, size: usize) -> *mut Type;
    fn tenure_visit(scanner: Pointer, slots: Pointer, kind: SlotKind, count: usize) -> Status;
    fn tenure_attach(heap: Pointer) -> Pointer;
    fn tenure_detach(m: Pointer) -> Status;
    fn tenure_park(m: Pointer) -> Status;
    fn tenure_unpark(m: Pointer) -> Status;
    fn tenure_reserve(m: Pointer, bytes: usize) -> Status;
    fn tenure_collect(m: Pointer) -> Status;
    fn tenure_collect_young(m: Pointer) -> Status;
    fn tenure_safepoint_slow(m: Pointer) -> Status;
    fn tenure_alloc_slow(m: Pointer, size: usize) -> Pointer;
    fn tenure_try_alloc_slow(m: Pointer, size: usize) -> Pointer;
    fn tenure_log_overwritten(m: Pointer, slot: Pointer, kind: SlotKind) -> Status;
    fn tenure_log_card(m: Pointer, slot: Pointer) -> Status;
    fn tenure_set_root_callback(m: Pointer, report: unsafe extern "C" fn(Pointer, Pointer), data: Pointer) -> Status;
    fn tenure_handle_new(m: Pointer, object: Pointer) -> Pointer;
    fn tenure_handle_get(m: Pointer, handle: Pointer) -> Option<Ref>;
    fn tenure_handle_set(m: Pointer, handle: Pointer, object: Option<Ref>) -> Status;
    fn tenure_handle_get_tagged(m: Pointer, handle: Pointer) -> u64;
    fn tenure_handle_set_tagged(m: Pointer, handle: Pointer, word: u64) -> Status;
    fn tenure_handle_free(handle: Pointer);
    fn tenure_identity_hash(m: Pointer, object: Ref) -> u64;
    fn tenure_pin(m: Pointer, object: Ref) -> Status;
    fn tenure_unpin(heap: Pointer, object: Ref) -> Status;
    fn tenure_finalizers_new(m: Pointer) -> Pointer;
    fn tenure_finalizers_register(m: Pointer, queue: Pointer, object: Ref) -> Status;
    fn tenure_finalizers_pop(m: Pointer, queue: Pointer) -> Option<Ref>;
    fn tenure_finalizers_free(queue: Pointer);
}

#[track_caller]
fn fail() -> ! {
    // SAFETY: the message is a C string, which lasts until the next failure.
    panic!("a C call failed: {:?}", unsafe { CStr::from_ptr(tenure_error_message()) })
}

#[track_caller]
fn check(status: Status) {
    if status != 0 {
        fail();
    }
}

#[track_caller]
fn had_room(status: Status) -> bool {
    if status != OUT_OF_MEMORY {
        check(status);
    }
    status == 0
}

#[track_caller]
fn made<T>(pointer: *mut T) -> Shared<T> {
    let Some(pointer) = NonNull::new(pointer) else { fail() };
    Shared(pointer)
}

/// Something of the library's, with the function that frees it.
pub struct Owned(Shared<c_void>, unsafe extern "C" fn(Pointer));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the function is the pointer's own, and this is its last use.
        unsafe { self.1(self.0.get()) }
    }
}

/// It is active on this thread, which is all that the calls on it need.
pub struct CMutator {
    context: NonNull<Context>,
    /// What the root callback is given.
    reported: Box<(Pointer, usize)>,
}

pub struct Parked(std::mem::ManuallyDrop<CMutator>);

// SAFETY: any thread may unpark a mutator.
unsafe impl Send for Parked {}

impl Drop for CMutator {
    fn drop(&mut self) {
        // SAFETY: see the type.
        check(unsafe { tenure_detach(self.m()) });
    }
}

impl CMutator {
    fn m(&self) -> Pointer {
        self.context.as_ptr().cast()
    }

    /// # Safety
    /// As for [`Binding::alloc`]; `slow` is one of the two slow paths.
    unsafe fn allocate(
        &self,
        of: &Type,
        length: usize,
        slow: unsafe extern "C" fn(Pointer, usize) -> Pointer,
    ) -> Option<Ref> {
        let (m, size) = (self.context.as_ptr(), (of.size + length * of.element_size).next_multiple_of(8));
        // SAFETY: by the caller. The memory is the object's alone, and is whole before the next call.
        unsafe {
            let mut object = (*m).top;
            if object.addr() + size <= (*m).limit.addr() {
                (*m).top = object.wrapping_add(size);
            } else {
                object = slow(m.cast(), size).cast();
                if object.is_null() {
                    assert!(!had_room(tenure_error_code()), "an allocation failed without an error");
                    return None;
                }
            }
            object.cast::<*const Type>().write(of);
            object.add(8).write_bytes(0, size - 8);
            if of.element_size != 0 {
                object.add(SECOND_WORD).cast::<usize>().write(length);
            }
            Ref::from_ptr(object)
        }
    }
}

unsafe extern "C" fn scan(object: Pointer, scanner: Pointer, form: Pointer) {
    // SAFETY: the data is the object's form.
    unsafe {
        let slots = (*form.cast::<Form>()).unlisted(object.cast());
        slots.for_each(|(slot, kind)| check(tenure_visit(scanner, slot.cast(), kind, 1)));
    }
}

unsafe extern "C" fn report_roots(scanner: Pointer, reported: Pointer) {
    // SAFETY: the data is the mutator's `reported`.
    unsafe {
        let (first, count) = *reported.cast::<(Pointer, usize)>();
        check(tenure_visit(scanner, first, SlotKind::Tagged, count));
    }
}

impl Binding for CMutator {
    type Heap = Owned;
    type Type = Shared<Type>;
    type Parked = Parked;
    type Handle = Owned;
    type Queue = Owned;

    fn adopt(heap: Heap) -> Owned {
        Owned(made(tenure_capi::adopt(heap)), tenure_heap_free)
    }

    fn define(heap: &Owned, form: &'static Form) -> Self::Type {
        let [fields, element] =
            form.listed().map(|slots| Vec::from_iter(slots.iter().map(|slot| Slot(slot.0, slot.1))));
        let layout = Layout {
            name: c"Form".as_ptr(),
            shape: form.shape as u32,
            size: form.fields.size,
            slots: fields.as_ptr(),
            slot_count: fields.len(),
            element_size: form.element.size,
            element_slots: element.as_ptr(),
            element_slot_count: element.len(),
            scan: form.is_scanned.then_some(scan),
            scan_data: std::ptr::from_ref(form).cast_mut().cast(),
        };
        // SAFETY: the layout's pointers last for the call, and the form for ever.
        made(unsafe { tenure_type_new_sized(heap.0.get(), &layout, size_of::<Layout>()) })
    }

    fn address_of(defined: &Self::Type) -> usize {
        defined.get().addr()
    }

    fn attach(heap: &Owned) -> Self {
        // SAFETY: the heap has not been freed.
        let context = made(unsafe { tenure_attach(heap.0.get()) }).0.cast();
        Self { context, reported: Box::new((null_mut(), 0)) }
    }

    fn park(self) -> Parked {
        // SAFETY: see the type.
        check(unsafe { tenure_park(self.m()) });
        Parked(std::mem::ManuallyDrop::new(self))
    }

    fn unpark(parked: Parked) -> Self {
        // SAFETY: the mutator has not been detached.
        check(unsafe { tenure_unpark(parked.0.m()) });
        std::mem::ManuallyDrop::into_inner(parked.0)
    }

    fn abandon(self) {
        std::mem::forget(self);
    }

    fn context(&self) -> NonNull<Context> {
        self.context
    }

    fn safepoint(&mut self) -> bool {
        // SAFETY: see the type; other threads write the flag, atomically.
        unsafe {
            AtomicU32::from_ptr(&raw mut (*self.context.as_ptr()).poll).load(Relaxed) == 0
                || had_room(tenure_safepoint_slow(self.m()))
        }
    }

    fn reserve(&mut self, bytes: usize) -> bool {
        // SAFETY: see the type.
        had_room(unsafe { tenure_reserve(self.m(), bytes) })
    }

    fn collect(&mut self) {
        // SAFETY: see the type.
        check(unsafe { tenure_collect(self.m()) });
    }

    fn collect_young(&mut self) {
        // SAFETY: see the type.
        check(unsafe { tenure_collect_young(self.m()) });
    }

    unsafe fn alloc(&mut self, of: &Self::Type, length: usize) -> Option<Ref> {
        // SAFETY: by the caller.
        unsafe { self.allocate(&*of.get(), length, tenure_alloc_slow) }
    }

    unsafe fn try_alloc(&self, of: &Self::Type, length: usize) -> Option<Ref> {
        // SAFETY: by the caller.
        unsafe { self.allocate(&*of.get(), length, tenure_try_alloc_slow) }
    }

    fn compress(&self, object: Option<Ref>) -> u32 {
        // SAFETY: see the type.
        let base = unsafe { (*self.context.as_ptr()).narrow_base };
        object.map_or(0, |object| ((object.as_ptr::<u8>().addr() - base.addr()) >> CONTRACT.narrow_shift) as u32)
    }

    fn expand(&self, narrow: u32) -> Option<Ref> {
        // SAFETY: see the type.
        let base = unsafe { (*self.context.as_ptr()).narrow_base };
        Ref::from_ptr(base.wrapping_add((narrow as usize) << CONTRACT.narrow_shift)).filter(|_| narrow != 0)
    }

    unsafe fn load(&self, slot: *mut u8, kind: SlotKind) -> u64 {
        // SAFETY: by the caller.
        unsafe {
            match kind {
                SlotKind::Narrow => AtomicU32::from_ptr(slot.cast()).load(Acquire).into(),
                _ => AtomicU64::from_ptr(slot.cast()).load(Acquire),
            }
        }
    }

    unsafe fn store(&self, slot: *mut u8, kind: SlotKind, bits: u64) {
        // SAFETY: by the caller.
        unsafe {
            self.before_store(slot, kind);
            match kind {
                SlotKind::Narrow => AtomicU32::from_ptr(slot.cast()).store(bits as u32, Release),
                _ => AtomicU64::from_ptr(slot.cast()).store(bits, Release),
            }
            let value = match kind {
                SlotKind::Wide => object_at(bits),
                SlotKind::Narrow => self.expand(bits as u32),
                _ => (*self.context.as_ptr()).tags.reference_in(bits),
            };
            self.after_store(slot, value);
        }
    }

    unsafe fn before_store(&self, slot: *mut u8, kind: SlotKind) {
        // SAFETY: by the caller.
        unsafe {
            if (*self.context.as_ptr()).is_marking != 0 {
                check(tenure_log_overwritten(self.m(), slot.cast(), kind));
            }
        }
    }

    unsafe fn after_store(&self, slot: *mut u8, value: Option<Ref>) {
        let m = self.context.as_ptr();
        // SAFETY: by the caller; the tables cover the heap.
        unsafe {
            let entry = |table: usize, index: usize| {
                let byte = std::ptr::with_exposed_provenance_mut(table.wrapping_add(index));
                u32::from(AtomicU8::from_ptr(byte).load(Relaxed))
            };
            if value.is_some()
                && slot.addr().wrapping_sub((*m).heap_start) < (*m).heap_size
                && entry((*m).cards, slot.addr() >> CONTRACT.card_shift) == CONTRACT.clean_card
                && entry((*m).labels, bits_of(value) as usize >> (*m).label_shift) != CONTRACT.old_label
            {
                check(tenure_log_card(m.cast(), slot.cast()));
            }
        }
    }

    unsafe fn weak_key(&self, weak: Ref) -> Option<Ref> {
        // SAFETY: by the caller.
        unsafe {
            self.before_store(weak.field(SECOND_WORD), SlotKind::Wide);
            weak.field::<Option<Ref>>(SECOND_WORD).read()
        }
    }

    unsafe fn set_root_callback(&mut self, slots: NonNull<[u64]>) {
        *self.reported = (slots.as_ptr().cast(), slots.len());
        // SAFETY: by the caller, and the box goes after the mutator has detached.
        check(unsafe { tenure_set_root_callback(self.m(), report_roots, (&raw mut *self.reported).cast()) });
    }

    fn handle_new(&self) -> Owned {
        // SAFETY: see the type.
        Owned(made(unsafe { tenure_handle_new(self.m(), null_mut()) }), tenure_handle_free)
    }

    fn handle_get(&self, handle: &Owned, kind: SlotKind) -> u64 {
        // SAFETY: see the type.
        unsafe {
            match kind {
                SlotKind::Tagged => tenure_handle_get_tagged(self.m(), handle.0.get()),
                _ => bits_of(tenure_handle_get(self.m(), handle.0.get())),
            }
        }
    }

    unsafe fn handle_set(&self, handle: &mut Owned, kind: SlotKind, bits: u64) {
        // SAFETY: by the caller.
        check(unsafe {
            match kind {
                SlotKind::Tagged => tenure_handle_set_tagged(self.m(), handle.0.get(), bits),
                _ => tenure_handle_set(self.m(), handle.0.get(), object_at(bits)),
            }
        });
    }

    unsafe fn identity_hash(&self, object: Ref) -> u64 {
        // SAFETY: by the caller.
        unsafe { tenure_identity_hash(self.m(), object) }
    }

    unsafe fn pin(&self, object: Ref) {
        // SAFETY: by the caller.
        check(unsafe { tenure_pin(self.m(), object) });
    }

    unsafe fn unpin(heap: &Owned, object: Ref) {
        // SAFETY: by the caller.
        check(unsafe { tenure_unpin(heap.0.get(), object) });
    }

    fn finalizers_new(&self) -> Owned {
        // SAFETY: see the type.
        Owned(made(unsafe { tenure_finalizers_new(self.m()) }), tenure_finalizers_free)
    }

    unsafe fn finalizers_register(&self, queue: &Owned, object: Ref) {
        // SAFETY: by the caller.
        check(unsafe { tenure_finalizers_register(self.m(), queue.0.get(), object) });
    }

    fn finalizers_pop(&self, queue: &Owned) -> Option<Ref> {
        // SAFETY: see the type.
        unsafe { tenure_finalizers_pop(self.m(), queue.0.get()) }
    }
}
