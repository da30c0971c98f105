//! Looking at what the heap holds.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::ptr::NonNull;

use tenure::raw::{self, Context};

use crate::binding::{with_mutator, without_mutator};
use crate::error::{Error, Result, Status, required, waiting_status};

type WalkFunction = Option<unsafe extern "C" fn(*mut c_void, usize, *mut c_void)>;
type PathFunction = Option<unsafe extern "C" fn(*const c_char, *const c_char, *const c_char, *mut c_void)>;
type HistogramFunction = Option<unsafe extern "C" fn(*const c_char, usize, usize, *mut c_void)>;

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_walk(m: *mut Context, visit: WalkFunction, data: *mut c_void) -> Status {
    waiting_status(|| {
        let visit = required("visit", visit)?;
        // SAFETY: by the caller.
        let visit = |object: raw::Ref, bytes| without_mutator(|| unsafe { visit(object.as_ptr(), bytes, data) });
        with_mutator(m, |m| Ok(raw::walk(m, visit)?))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_histogram(m: *mut Context, row: HistogramFunction, data: *mut c_void) -> Status {
    waiting_status(|| {
        let row = required("row", row)?;
        for count in with_mutator(m, |m| Ok(m.histogram()?))?.types {
            let name = CString::new(count.name).unwrap_or_default();
            // SAFETY: by the caller.
            without_mutator(|| unsafe { row(name.as_ptr(), count.instances, count.bytes, data) });
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_path_to(
    m: *mut Context,
    object: *mut c_void,
    step: PathFunction,
    data: *mut c_void,
) -> Status {
    waiting_status(|| {
        let (object, step) = (required("object", raw::Ref::from_ptr(object))?, required("step", step)?);
        // SAFETY: by the caller.
        let Some(path) = with_mutator(m, |m| Ok(unsafe { raw::path_to(m, object) }?))? else { return Ok(()) };
        let holders = [&path.root].into_iter().chain(path.steps.iter().map(|step| &step.type_name));
        for (holder, next) in holders.zip(&path.steps) {
            let [holder, field, name] =
                [holder, &next.field, &next.type_name].map(|text| CString::new(&**text).unwrap_or_default());
            // SAFETY: by the caller.
            without_mutator(|| unsafe { step(holder.as_ptr(), field.as_ptr(), name.as_ptr(), data) });
        }
        Ok(())
    })
}

/// # Safety
/// Unless it is null, it ends in a NUL, and lasts for `'a`.
pub unsafe fn file_path<'a>(path: *const c_char) -> Result<&'a OsStr> {
    // SAFETY: by the caller.
    let path = unsafe { CStr::from_ptr(required("path", NonNull::new(path.cast_mut()))?.as_ptr()) };
    #[cfg(unix)]
    return Ok(std::os::unix::ffi::OsStrExt::from_bytes(path.to_bytes()));
    #[cfg(not(unix))]
    path.to_str().map(OsStr::new).map_err(|_| Error::new(Status::BadArgument, "`path` is not UTF-8"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_dump_heap(m: *mut Context, path: *const c_char) -> Status {
    waiting_status(|| {
        // SAFETY: by the caller.
        let path = unsafe { file_path(path) }?;
        let failure =
            |error| Error::new(Status::SystemError, format_args!("cannot dump the heap to {path:?}: {error}"));
        with_mutator(m, |m| m.dump_heap(path).map_err(failure))
    })
}
