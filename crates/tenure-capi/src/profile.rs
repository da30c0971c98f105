//! The allocation profiler.

use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::io::BufWriter;

use tenure::profile::Stack;
use tenure::raw::Context;

use crate::binding::{self, with_mutator, without_mutator};
use crate::error::{Error, Status, guard, required, waiting_status};
use crate::inspect::file_path;
use crate::types::CallbackData;

pub type StackFunction = Option<unsafe extern "C" fn(*mut Context, *mut Stack, *mut c_void)>;

/// # Safety
/// The function may be called with the data on any thread, for as long as the heap lasts.
pub unsafe fn stack_callback(
    function: unsafe extern "C" fn(*mut Context, *mut Stack, *mut c_void),
    data: *mut c_void,
) -> impl Fn(&mut Stack) + Send + Sync {
    let data = CallbackData(data);
    move |stack| {
        let m = binding::active();
        // SAFETY: by the caller.
        without_mutator(|| unsafe { function(m, stack, data.get()) });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_stack_push(
    stack: Option<&mut Stack>,
    function: *const c_char,
    file: *const c_char,
    line: u32,
) -> bool {
    // SAFETY: by the caller.
    let text = |start: *const c_char| (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_string_lossy());
    let push = || {
        let stack = required("stack", stack)?;
        stack.push(&required("function", text(function))?, &text(file).unwrap_or_default(), line);
        Ok(!stack.is_full())
    };
    guard(push).unwrap_or(false)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_write_profile(m: *mut Context, path: *const c_char) -> Status {
    waiting_status(|| {
        // SAFETY: by the caller.
        let path = unsafe { file_path(path) }?;
        with_mutator(m, |m| {
            if !m.heap().is_profiling() {
                return Err(Error::new(
                    Status::BadOption,
                    "the heap takes no samples; give it -XX:+ProfileAllocations",
                ));
            }
            let profile = m.allocation_profile()?;
            let written = File::create(path).and_then(|file| profile.write_pprof(BufWriter::new(file)));
            written.map_err(|error| Error::new(Status::SystemError, format_args!("cannot write {path:?}: {error}")))
        })
    })
}
