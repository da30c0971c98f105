//! Threads, and the slow paths of the header's inline functions.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::time::Duration;

use tenure::raw::{self, Context, Ref, Type};
use tenure::{Heap, Mutator, OutOfMemory};

use crate::binding::{self, with_mutator, without_mutator};
use crate::error::{Error, Result, Status, guard, required, status, waiting_guard, waiting_status};
use crate::slots::slot_kind;

type WorkFunction = Option<unsafe extern "C" fn(*mut c_void)>;

#[unsafe(no_mangle)]
extern "C" fn tenure_attach(heap: Option<&Heap>) -> *mut Context {
    waiting_guard(|| binding::attach(required("heap", heap)?)).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn tenure_detach(m: *mut Context) -> Status {
    waiting_status(|| binding::detach(m))
}

#[unsafe(no_mangle)]
extern "C" fn tenure_park(m: *mut Context) -> Status {
    waiting_status(|| binding::park(m))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_unpark(m: *mut Context) -> Status {
    // SAFETY: by the caller.
    waiting_status(|| unsafe { binding::unpark(required("m", NonNull::new(m))?) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_while_parked(m: *mut Context, work: WorkFunction, data: *mut c_void) -> Status {
    waiting_status(|| {
        // SAFETY: by the caller.
        with_mutator(m, |m| required("work", work).map(|work| m.blocking(|| without_mutator(|| unsafe { work(data) }))))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_set_native_stack(m: *mut Context, start: *const c_void, bytes: usize) -> Status {
    status(|| {
        if start.addr().checked_add(bytes).is_none() {
            return Err(Error::new(Status::BadArgument, format_args!("no stack has {bytes} bytes from {start:?}")));
        }
        with_mutator(m, |m| {
            // SAFETY: by the caller.
            unsafe { raw::set_native_stack(m, start, bytes) };
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenure_safepoint_slow(m: *mut Context) -> Status {
    waiting_status(|| with_mutator(m, |m| Ok(m.safepoint()?)))
}

#[unsafe(no_mangle)]
extern "C" fn tenure_reserve(m: *mut Context, bytes: usize) -> Status {
    waiting_status(|| with_mutator(m, |m| Ok(m.reserve(bytes)?)))
}

fn collect(m: *mut Context, how: fn(&mut Mutator)) -> Status {
    waiting_status(|| {
        with_mutator(m, |m| {
            how(m);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenure_collect(m: *mut Context) -> Status {
    collect(m, Mutator::collect)
}

#[unsafe(no_mangle)]
extern "C" fn tenure_collect_young(m: *mut Context) -> Status {
    collect(m, Mutator::collect_young)
}

#[unsafe(no_mangle)]
extern "C" fn tenure_collect_idle(m: *mut Context, nanos: u64, wants_more: Option<&mut MaybeUninit<bool>>) -> Status {
    waiting_status(|| {
        let answer = with_mutator(m, |m| Ok(m.collect_idle(Duration::from_nanos(nanos))))?;
        wants_more.into_iter().for_each(|place| _ = place.write(answer));
        Ok(())
    })
}

#[inline(always)]
fn allocate(
    m: *mut Context,
    size: usize,
    how: impl FnOnce(&mut Mutator) -> std::result::Result<NonNull<u8>, OutOfMemory>,
) -> Result<*mut c_void> {
    let allocate = |m: &mut Mutator| {
        // The header passes the largest size for an array whose own would overflow.
        if size != usize::MAX && (size == 0 || !size.is_multiple_of(8)) {
            let message = format!("an object's size must be a positive multiple of 8, and {size} is not");
            return Err(Error::new(Status::BadArgument, message));
        }
        Ok(how(m)?.as_ptr().cast())
    };
    with_mutator(m, allocate)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_alloc_slow(m: *mut Context, size: usize) -> *mut c_void {
    // SAFETY: the caller makes an object of the memory.
    waiting_guard(|| allocate(m, size, |m| unsafe { raw::allocate_bytes(m, size) })).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_try_alloc_slow(m: *mut Context, size: usize) -> *mut c_void {
    // SAFETY: as above.
    guard(|| allocate(m, size, |m| unsafe { raw::try_allocate_bytes(m, size) })).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_alloc_object(m: *mut Context, object_type: Option<&Type>, length: usize) -> *mut c_void {
    // SAFETY: by the caller.
    unsafe { allocate_object(m, object_type, length, true) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_try_alloc_object(
    m: *mut Context,
    object_type: Option<&Type>,
    length: usize,
) -> *mut c_void {
    // SAFETY: by the caller.
    unsafe { allocate_object(m, object_type, length, false) }
}

/// # Safety
/// The type is of the mutator's heap.
#[inline(always)]
unsafe fn allocate_object(
    m: *mut Context,
    object_type: Option<&Type>,
    length: usize,
    may_collect: bool,
) -> *mut c_void {
    let allocate = |may_collect| {
        let object_type = required("type", object_type)?;
        // SAFETY: by the caller.
        with_mutator(m, |m| unsafe {
            Ok(if may_collect {
                raw::allocate(m, object_type, length)
            } else {
                raw::try_allocate(m, object_type, length)
            }?)
        })
    };
    // SAFETY: it is this thread's active mutator, if anything is read.
    let fits_buffer =
        |object_type: &Type| unsafe { (*m).limit.addr().saturating_sub((*m).top.addr()) > object_type.size(length) };
    // One that fits the buffer will not wait, and so is spared two calls.
    let may_wait = may_collect && !(!m.is_null() && m == binding::active() && object_type.is_some_and(fits_buffer));
    let object = if may_wait { waiting_guard(|| allocate(true)) } else { guard(|| allocate(false)) };
    object.map_or(std::ptr::null_mut(), Ref::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn tenure_refuse_alloc_(object_type: Option<&Type>, size: usize, is_array: bool) {
    status(|| {
        let object_type = required("type", object_type)?;
        let (name, own_size) = (object_type.name(), object_type.size(0));
        let problem = if is_array {
            format!("`{name}` is no array; allocate it with tenure_alloc")
        } else if object_type.size(8) != own_size {
            format!("`{name}` is an array; allocate it with tenure_alloc_array")
        } else {
            format!("a `{name}` has {own_size} bytes, and {size} were asked for")
        };
        Err(Error::new(Status::BadArgument, problem))
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_abort_(reason: *const c_char) {
    // SAFETY: the header passes a literal.
    tenure::__private::fatal(&unsafe { CStr::from_ptr(reason) }.to_string_lossy())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_log_overwritten(m: *mut Context, slot: *mut c_void, kind: u32) -> Status {
    status(|| {
        let (context, slot) = (required("m", NonNull::new(m))?, required("slot", NonNull::new(slot))?);
        // SAFETY: by the caller.
        unsafe { raw::log_overwritten(context, slot.as_ptr(), slot_kind(kind, Status::BadArgument)?.0) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_log_card(m: *mut Context, slot: *mut c_void) -> Status {
    status(|| {
        // SAFETY: by the caller.
        unsafe { raw::log_card(required("m", NonNull::new(m))?, required("slot", NonNull::new(slot))?.as_ptr()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_log_owned(m: *mut Context, object: *mut c_void) -> Status {
    status(|| {
        // SAFETY: by the caller.
        unsafe { raw::log_owned(required("m", NonNull::new(m))?, required("object", Ref::from_ptr(object))?) };
        Ok(())
    })
}
