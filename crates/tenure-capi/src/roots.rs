//! Handles and root callbacks. The shadow stack is all in the header.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use tenure::raw::{Context, Handle, Ref, RootCallback, Scanner};

use crate::binding::{self, with_mutator};
use crate::error::{Status, boxed, free, guard, required, status, text};
use crate::types::CallbackData;

type RootFunction = Option<unsafe extern "C" fn(*mut Scanner<'_>, *mut c_void)>;

type Roots = RootCallback;

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_roots_new(m: *mut Context, report: RootFunction, data: *mut c_void) -> *mut Roots {
    let data = CallbackData(data);
    boxed(|| {
        let report = required("report", report)?;
        // SAFETY: by the caller.
        with_mutator(m, |m| Ok(unsafe { Roots::new(m, move |scanner| report(scanner, data.get())) }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_roots_free(roots: *mut Roots) {
    // SAFETY: by the caller.
    unsafe { free(roots) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_set_root_callback(m: *mut Context, report: RootFunction, data: *mut c_void) -> Status {
    let (address, data) = (data.addr(), CallbackData(data));
    // SAFETY: by the caller.
    let report = report.map(|report| move |scanner: &mut Scanner<'_>| unsafe { report(scanner, data.get()) });
    // SAFETY: by the caller.
    status(|| unsafe { binding::set_root_callback(m, report, address) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_own_frames(m: *mut Context) -> Status {
    status(|| {
        with_mutator(m, |m| {
            // SAFETY: by the caller.
            unsafe { tenure::raw::own_frames(m) };
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_handle_new(m: *mut Context, object: *mut c_void) -> *mut Handle {
    boxed(|| {
        with_mutator(m, |m| {
            let mut handle = Handle::new(m);
            // SAFETY: by the caller.
            unsafe { handle.set(m, Ref::from_ptr(object)) };
            Ok(handle)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenure_handle_get(m: *mut Context, handle: Option<&Handle>) -> *mut c_void {
    guard(|| with_mutator(m, |m| Ok(required("handle", handle)?.get(m)))).ok().flatten().map_or(null_mut(), Ref::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn tenure_handle_get_tagged(m: *mut Context, handle: Option<&Handle>) -> u64 {
    guard(|| with_mutator(m, |m| Ok(required("handle", handle)?.get_tagged(m)))).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_handle_set(m: *mut Context, handle: Option<&mut Handle>, object: *mut c_void) -> Status {
    // SAFETY: by the caller.
    status(|| with_mutator(m, |m| required("handle", handle).map(|it| unsafe { it.set(m, Ref::from_ptr(object)) })))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_handle_set_tagged(m: *mut Context, handle: Option<&mut Handle>, word: u64) -> Status {
    // SAFETY: by the caller.
    status(|| with_mutator(m, |m| required("handle", handle).map(|it| unsafe { it.set_tagged(m, word) })))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_handle_free(handle: *mut Handle) {
    // SAFETY: by the caller.
    unsafe { free(handle) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_handle_set_name(
    m: *mut Context,
    handle: Option<&mut Handle>,
    name: *const c_char,
) -> Status {
    status(|| {
        // SAFETY: by the caller.
        let name = unsafe { text("name", name, Status::BadArgument) }?;
        with_mutator(m, |m| required("handle", handle).map(|handle| handle.set_name(m, name)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_roots_set_name(m: *mut Context, roots: Option<&mut Roots>, name: *const c_char) -> Status {
    status(|| {
        // SAFETY: by the caller.
        let name = unsafe { text("name", name, Status::BadArgument) }?;
        with_mutator(m, |m| required("roots", roots).map(|roots| roots.set_name(m, name)))
    })
}
