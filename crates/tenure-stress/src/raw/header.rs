//! The declarations of `tenure.h`, and the checks on what its functions return.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use tenure::raw::{Ref, SlotKind};

use super::rust::Shared;

pub type Pointer = *mut c_void;
pub type Status = u32;
type ScanFunction = unsafe extern "C" fn(Ref, Pointer, Pointer);

pub const OUT_OF_MEMORY: Status = 5;
pub const SYSTEM_ERROR: Status = 8;
pub const IMMOVABLE: u32 = 1;
pub const SCAN_IN_PAUSES: u32 = 2;
const WEAKLY: u32 = 256;

pub fn kind_number(kind: SlotKind, is_weak: bool) -> u32 {
    kind as u32 + WEAKLY * u32::from(is_weak)
}

/// An offset and a kind.
#[repr(C)]
pub struct ListedSlot(pub usize, pub u32);

#[repr(C)]
pub struct Union {
    pub offset: usize,
    pub kind: u32,
    pub tag_offset: usize,
    pub tag_size: usize,
    pub tag_mask: u64,
    pub first_tag: u64,
    pub last_tag: u64,
}

#[repr(C)]
pub struct Layout {
    pub name: *const c_char,
    pub shape: u32,
    pub size: usize,
    pub slots: *const ListedSlot,
    pub slot_count: usize,
    pub element_size: usize,
    pub element_slots: *const ListedSlot,
    pub element_slot_count: usize,
    pub scan: Option<ScanFunction>,
    pub scan_data: Pointer,
    pub data: Pointer,
    pub destroy: Option<unsafe extern "C" fn(Ref, Pointer)>,
    pub unions: *const Union,
    pub element_unions: *const Union,
    pub union_count: usize,
    pub element_union_count: usize,
    pub scan_owned: Option<ScanFunction>,
    pub owner_offset: usize,
    pub flags: u32,
    pub alignment: usize,
    pub slot_names: *const *const c_char,
}

#[repr(C)]
pub struct Type {
    pub size: usize,
    pub element_size: usize,
    hidden: [u8; 38],
    pub needs_call: bool,
    pub data: Pointer,
}

unsafe extern "C" {
    pub safe fn tenure_error_code() -> Status;
    safe fn tenure_error_message() -> *const c_char;
    pub fn tenure_heap_free(heap: Pointer);
    pub fn tenure_type_new_sized(heap: Pointer, layout: *const Layout, size: usize) -> *mut Type;
    pub fn tenure_visit(scanner: Pointer, slots: Pointer, kind: u32, count: usize) -> Status;
    pub fn tenure_visit_elements(scanner: Pointer, first: Pointer, array: *const Type, count: usize) -> Status;
    pub fn tenure_visit_static(scanner: Pointer, object: Ref) -> Status;
    pub fn tenure_visit_ambiguous(scanner: Pointer, start: *const u8, bytes: usize) -> Status;
    pub fn tenure_attach(heap: Pointer) -> Pointer;
    pub fn tenure_detach(m: Pointer) -> Status;
    pub fn tenure_park(m: Pointer) -> Status;
    pub fn tenure_unpark(m: Pointer) -> Status;
    pub fn tenure_while_parked(m: Pointer, work: unsafe extern "C" fn(Pointer), data: Pointer) -> Status;
    pub fn tenure_reserve(m: Pointer, bytes: usize) -> Status;
    pub fn tenure_collect(m: Pointer) -> Status;
    pub fn tenure_collect_young(m: Pointer) -> Status;
    pub fn tenure_safepoint_slow(m: Pointer) -> Status;
    pub fn tenure_alloc_slow(m: Pointer, size: usize) -> Pointer;
    pub fn tenure_try_alloc_slow(m: Pointer, size: usize) -> Pointer;
    pub fn tenure_alloc_object(m: Pointer, of: *const Type, length: usize) -> Pointer;
    pub fn tenure_try_alloc_object(m: Pointer, of: *const Type, length: usize) -> Pointer;
    pub fn tenure_log_overwritten(m: Pointer, slot: Pointer, kind: SlotKind) -> Status;
    pub fn tenure_log_card(m: Pointer, slot: Pointer) -> Status;
    pub fn tenure_log_owned(m: Pointer, object: Ref) -> Status;
    pub fn tenure_copy(m: Pointer, to: *mut u8, from: *const u8, kind: u32, count: usize) -> Status;
    pub fn tenure_copy_elements(m: Pointer, to: *mut u8, from: *const u8, array: *const Type, count: usize) -> Status;
    pub fn tenure_set_root_callback(
        m: Pointer,
        report: unsafe extern "C" fn(Pointer, Pointer),
        data: Pointer,
    ) -> Status;
    pub fn tenure_handle_new(m: Pointer, object: Pointer) -> Pointer;
    pub fn tenure_handle_get(m: Pointer, handle: Pointer) -> Option<Ref>;
    pub fn tenure_handle_set(m: Pointer, handle: Pointer, object: Option<Ref>) -> Status;
    pub fn tenure_handle_get_tagged(m: Pointer, handle: Pointer) -> u64;
    pub fn tenure_handle_set_tagged(m: Pointer, handle: Pointer, word: u64) -> Status;
    pub fn tenure_handle_free(handle: Pointer);
    pub fn tenure_identity_hash(m: Pointer, object: Ref) -> u64;
    pub fn tenure_pin(m: Pointer, object: Ref) -> Status;
    pub fn tenure_unpin(heap: Pointer, object: Ref) -> Status;
    pub fn tenure_finalizers_new(m: Pointer) -> Pointer;
    pub fn tenure_finalizers_register(m: Pointer, queue: Pointer, object: Ref) -> Status;
    pub fn tenure_finalizers_cancel(m: Pointer, queue: Pointer, object: Ref) -> Status;
    pub fn tenure_finalizers_queue_all(m: Pointer, queue: Pointer) -> Status;
    pub fn tenure_finalizers_pop(m: Pointer, queue: Pointer) -> Option<Ref>;
    pub fn tenure_finalizers_free(queue: Pointer);
    pub fn tenure_walk(m: Pointer, visit: unsafe extern "C" fn(Ref, usize, Pointer), data: Pointer) -> Status;
}

#[track_caller]
fn fail() -> ! {
    // SAFETY: the message is a C string, which lasts until the next failure.
    panic!("a C call failed: {:?}", unsafe { CStr::from_ptr(tenure_error_message()) })
}

#[track_caller]
pub fn check(status: Status) {
    if status != 0 {
        fail();
    }
}

/// Whether a call has succeeded that may only fail with `excuse`.
#[track_caller]
pub fn succeeded(status: Status, excuse: Status) -> bool {
    if status != excuse {
        check(status);
    }
    status == 0
}

#[track_caller]
pub fn made<T>(pointer: *mut T) -> Shared<T> {
    let Some(pointer) = NonNull::new(pointer) else { fail() };
    Shared(pointer)
}
