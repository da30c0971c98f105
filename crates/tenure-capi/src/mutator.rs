//! Threads, and the slow paths of the header's inline functions.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::time::Duration;

use tenure::raw::{self, Context, Type};
use tenure::{Heap, Mutator, OutOfMemory};

use crate::binding::{self, with_mutator};
use crate::error::{Error, Result, Status, guard, required, status, waiting_guard, waiting_status};
use crate::types::slot_kind;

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
        unsafe { raw::log_overwritten(context, slot.as_ptr(), slot_kind(kind, Status::BadArgument)?) };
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
