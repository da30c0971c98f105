//! The binding to `libtenure`: its exported functions, and the inline sequences of `tenure.h` written out in Rust, as a
//! JIT would emit them.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use tenure::Heap;
use tenure::raw::{CONTRACT, Context, Owner, Ref, SlotKind};

use super::binding::{Binding, Visit, bits_of, object_at};
use super::forms::{Form, SECOND_WORD};
use super::header::*;
use super::parts::Slot;
use super::rust::Shared;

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
    #[expect(clippy::box_collection, reason = "the callback has its address")]
    reported: Box<Vec<Visit>>,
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
    /// As for [`Binding::alloc`].
    unsafe fn allocate(&self, of: &Type, length: usize, may_collect: bool) -> Option<Ref> {
        let judge = |object: Pointer| {
            let has_error = || !succeeded(tenure_error_code(), OUT_OF_MEMORY);
            assert!(!object.is_null() || has_error(), "an allocation failed without an error");
            Ref::from_ptr(object)
        };
        if of.needs_call {
            let call = if may_collect { tenure_alloc_object } else { tenure_try_alloc_object };
            // SAFETY: by the caller.
            return judge(unsafe { call(self.m(), of, length) });
        }
        let slow = if may_collect { tenure_alloc_slow } else { tenure_try_alloc_slow };
        let (m, size) = (self.context.as_ptr(), (of.size + length * of.element_size).next_multiple_of(8));
        // SAFETY: by the caller. The memory is the object's alone, and is whole before the next call.
        unsafe {
            let mut object = (*m).top;
            if size <= (*m).limit.addr() - object.addr() {
                (*m).top = object.wrapping_add(size);
            } else {
                object = judge(slow(m.cast(), size))?.as_ptr();
            }
            object.cast::<u64>().write(std::ptr::from_ref(of).expose_provenance() as u64);
            object.add(8).write_bytes(0, size - 8);
            if of.element_size != 0 {
                object.add(SECOND_WORD).cast::<usize>().write(length);
            }
            Ref::from_ptr(object)
        }
    }

    /// Whether the address is in the heap, under a clean card.
    fn is_clean(&self, address: usize) -> bool {
        // SAFETY: see the type; the table covers the heap.
        self.heap_span().contains(&(address as u64))
            && unsafe { entry((*self.context.as_ptr()).cards, address >> CONTRACT.card_shift) } == CONTRACT.clean_card
    }
}

/// # Safety
/// The table of bytes has that entry.
unsafe fn entry(table: usize, index: usize) -> u32 {
    // SAFETY: by the caller.
    unsafe { AtomicU8::from_ptr(std::ptr::with_exposed_provenance_mut(table.wrapping_add(index))) }.load(Relaxed).into()
}

/// # Safety
/// The scanner's callback may report it.
unsafe fn report(scanner: Pointer, visit: Visit) {
    // SAFETY: by the caller.
    check(unsafe {
        match visit {
            Visit::Slots { first, kind, is_weak, count } => {
                tenure_visit(scanner, first.cast(), kind_number(kind, is_weak), count)
            }
            Visit::Elements { first, array, count } => {
                tenure_visit_elements(scanner, first.cast(), std::ptr::with_exposed_provenance(array), count)
            }
            Visit::Static(object) => tenure_visit_static(scanner, object),
            Visit::Ambiguous { start, bytes } => tenure_visit_ambiguous(scanner, start, bytes),
        }
    });
}

unsafe extern "C" fn scan(object: Ref, scanner: Pointer, form: Pointer) {
    // SAFETY: the data is the object's form.
    unsafe { (*form.cast::<Form>()).unlisted(object).for_each(|visit| report(scanner, visit)) }
}

unsafe extern "C" fn scan_owned(object: Ref, scanner: Pointer, form: Pointer) {
    // SAFETY: the data is the object's form.
    unsafe {
        let visits = (*form.cast::<Form>()).resources.iter().flat_map(|resources| resources.owned_slots(object));
        visits.for_each(|visit| report(scanner, visit));
    }
}

unsafe extern "C" fn destroy(object: Ref, form: Pointer) {
    // SAFETY: the data is the object's form.
    unsafe { (*form.cast::<Form>()).resources.iter().for_each(|resources| resources.destroy(object)) }
}

unsafe extern "C" fn report_roots(scanner: Pointer, reported: Pointer) {
    // SAFETY: the data is the mutator's `reported`.
    unsafe { (*reported.cast::<Vec<Visit>>()).iter().for_each(|&visit| report(scanner, visit)) }
}

/// A layout's lists for these slots.
fn lists(slots: &[Slot]) -> (Vec<ListedSlot>, Vec<Union>) {
    let (mut plain, mut unions) = (Vec::new(), Vec::new());
    for slot in slots {
        let (offset, kind) = (slot.offset, kind_number(slot.kind, slot.is_weak));
        match slot.tag {
            None => plain.push(ListedSlot(offset, kind)),
            Some(tag) => {
                let (tag_mask, (first_tag, last_tag)) = (tag.mask(), tag.references().into_inner());
                unions.push(Union {
                    offset,
                    kind,
                    tag_offset: tag.offset,
                    tag_size: tag.size,
                    tag_mask,
                    first_tag,
                    last_tag,
                });
            }
        }
    }
    (plain, unions)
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
        let [(fields, unions), (element, element_unions)] = form.listed().map(lists);
        let data = std::ptr::from_ref(form).cast_mut().cast();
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
            scan_data: data,
            data,
            destroy: form.resources.is_some().then_some(destroy),
            unions: unions.as_ptr(),
            element_unions: element_unions.as_ptr(),
            union_count: unions.len(),
            element_union_count: element_unions.len(),
            scan_owned: form.owned().is_some().then_some(scan_owned),
            owner_offset: form.owned().map_or(0, |owned| owned.owner_offset),
            flags: IMMOVABLE * u32::from(form.is_immovable) + SCAN_IN_PAUSES * u32::from(form.is_scanned_in_pauses()),
            alignment: if form.is_aligned { 16 } else { 0 },
            slot_names: std::ptr::null(),
        };
        // SAFETY: the layout's pointers last for the call, and the form for ever.
        let defined = made(unsafe { tenure_type_new_sized(heap.0.get(), &layout, size_of::<Layout>()) });
        // SAFETY: a type lasts as long as its heap.
        assert_eq!(unsafe { (*defined.get()).data }, data, "a type has lost its data");
        defined
    }

    fn address_of(defined: &Self::Type) -> usize {
        defined.get().expose_provenance()
    }

    fn attach(heap: &Owned) -> Self {
        // SAFETY: the heap has not been freed.
        let context = made(unsafe { tenure_attach(heap.0.get()) }).0.cast();
        Self { context, reported: Box::default() }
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

    fn while_parked(&mut self, mut work: &mut dyn FnMut()) {
        unsafe extern "C" fn call(work: Pointer) {
            // SAFETY: the data is the function below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() }
        }
        // SAFETY: see the type.
        check(unsafe { tenure_while_parked(self.m(), call, (&raw mut work).cast()) });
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
                || succeeded(tenure_safepoint_slow(self.m()), OUT_OF_MEMORY)
        }
    }

    fn reserve(&mut self, bytes: usize) -> bool {
        // SAFETY: see the type.
        succeeded(unsafe { tenure_reserve(self.m(), bytes) }, OUT_OF_MEMORY)
    }

    fn collect(&mut self) {
        // SAFETY: see the type.
        check(unsafe { tenure_collect(self.m()) });
    }

    fn collect_young(&mut self) {
        // SAFETY: see the type.
        check(unsafe { tenure_collect_young(self.m()) });
    }

    fn walk(&mut self, mut visit: &mut dyn FnMut(Ref, usize)) -> bool {
        unsafe extern "C" fn call(object: Ref, bytes: usize, visit: Pointer) {
            // SAFETY: the data is the function below.
            unsafe { (*visit.cast::<&mut dyn FnMut(Ref, usize)>())(object, bytes) }
        }
        // SAFETY: see the type.
        succeeded(unsafe { tenure_walk(self.m(), call, (&raw mut visit).cast()) }, SYSTEM_ERROR)
    }

    fn finalizers_queue_all(&mut self, queue: &Owned) -> bool {
        // SAFETY: see the type.
        succeeded(unsafe { tenure_finalizers_queue_all(self.m(), queue.0.get()) }, SYSTEM_ERROR)
    }

    unsafe fn alloc(&mut self, of: &Self::Type, length: usize) -> Option<Ref> {
        // SAFETY: by the caller.
        unsafe { self.allocate(&*of.get(), length, true) }
    }

    unsafe fn try_alloc(&self, of: &Self::Type, length: usize) -> Option<Ref> {
        // SAFETY: by the caller.
        unsafe { self.allocate(&*of.get(), length, false) }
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
            match kind.size() {
                4 => AtomicU32::from_ptr(slot.cast()).load(Acquire).into(),
                _ => AtomicU64::from_ptr(slot.cast()).load(Acquire),
            }
        }
    }

    unsafe fn store(&self, slot: *mut u8, kind: SlotKind, bits: u64) {
        // SAFETY: by the caller.
        unsafe {
            self.before_store(slot, kind);
            match kind.size() {
                4 => AtomicU32::from_ptr(slot.cast()).store(bits as u32, Release),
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
            let m = self.context.as_ptr();
            let is_immediate = || kind == SlotKind::Tagged && (*m).tags.reference_in(self.load(slot, kind)).is_none();
            if (*m).is_marking != 0 && !is_immediate() {
                check(tenure_log_overwritten(self.m(), slot.cast(), kind));
            }
        }
    }

    unsafe fn after_store(&self, slot: *mut u8, value: Option<Ref>) {
        let m = self.context.as_ptr();
        // SAFETY: by the caller; the tables cover the heap.
        unsafe {
            if self.is_clean(slot.addr())
                && self.heap_span().contains(&bits_of(value))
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
            object_at(self.load(weak.field(SECOND_WORD), SlotKind::Wide))
        }
    }

    unsafe fn before_weak_load(&self, slot: *mut u8, kind: SlotKind) {
        // SAFETY: by the caller.
        unsafe { self.before_store(slot, kind) }
    }

    unsafe fn write_owned(&self, object: Ref, owner: *mut Owner) {
        // SAFETY: by the caller; the first byte of an owner says whether it is clean.
        unsafe {
            if (*self.context.as_ptr()).is_marking != 0 {
                check(tenure_log_owned(self.m(), object));
            }
            AtomicU8::from_ptr(owner.cast()).store(0, Relaxed);
            if self.is_clean(owner.addr()) {
                check(tenure_log_card(self.m(), owner.cast()));
            }
        }
    }

    unsafe fn copy(&self, to: *mut u8, from: *mut u8, each: Slot, count: usize) {
        // SAFETY: by the caller.
        check(unsafe { tenure_copy(self.m(), to, from, kind_number(each.kind, each.is_weak), count) });
    }

    unsafe fn copy_elements(&self, to: *mut u8, from: *mut u8, array: usize, count: usize) {
        // SAFETY: by the caller.
        check(unsafe { tenure_copy_elements(self.m(), to, from, std::ptr::with_exposed_provenance(array), count) });
    }

    unsafe fn set_root_callback(&mut self, visits: Vec<Visit>) {
        *self.reported = visits;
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

    unsafe fn finalizers_cancel(&self, queue: &Owned, object: Ref) {
        // SAFETY: by the caller.
        check(unsafe { tenure_finalizers_cancel(self.m(), queue.0.get(), object) });
    }

    fn finalizers_pop(&self, queue: &Owned) -> Option<Ref> {
        // SAFETY: see the type.
        unsafe { tenure_finalizers_pop(self.m(), queue.0.get()) }
    }
}
