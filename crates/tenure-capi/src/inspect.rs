//! Looking at what the heap holds.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::ptr::NonNull;

use tenure::raw::{self, Context};

use crate::binding::{with_mutator, without_mutator};
use crate::error::{Error, Status, required, waiting_status};

type WalkFunction = Option<unsafe extern "C" fn(*mut c_void, usize, *mut c_void)>;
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
unsafe extern "C" fn tenure_dump_heap(m: *mut Context, path: *const c_char) -> Status {
    waiting_status(|| {
        // SAFETY: by the caller.
        let path = unsafe { CStr::from_ptr(required("path", NonNull::new(path.cast_mut()))?.as_ptr()) };
        #[cfg(unix)]
        let path: &OsStr = std::os::unix::ffi::OsStrExt::from_bytes(path.to_bytes());
        #[cfg(not(unix))]
        let path = OsStr::new(path.to_str().map_err(|_| Error::new(Status::BadArgument, "`path` is not UTF-8"))?);
        let failure =
            |error| Error::new(Status::SystemError, format_args!("cannot dump the heap to {path:?}: {error}"));
        with_mutator(m, |m| m.dump_heap(path).map_err(failure))
    })
}
