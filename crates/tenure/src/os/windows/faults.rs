//! A look at the address of each access that faults, ahead of the handlers in the program's frames.

use std::sync::OnceLock;

use windows_sys::Win32::Foundation::EXCEPTION_ACCESS_VIOLATION;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
};

static LOOK: OnceLock<fn(usize)> = OnceLock::new();

/// Has `look` called, from now on, in the handler of each fault. Only the first call counts.
pub fn watch_faults(look: fn(address: usize)) {
    if LOOK.set(look).is_ok() {
        // SAFETY: whoever has a heap has pinned the library, so the handler stays mapped.
        unsafe { AddVectoredExceptionHandler(1, Some(handle)) };
    }
}

unsafe extern "system" fn handle(exception: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: the system passes a record.
    let record = unsafe { &*(*exception).ExceptionRecord };
    if record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION
        && let Some(look) = LOOK.get()
    {
        look(record.ExceptionInformation[1]);
    }
    EXCEPTION_CONTINUE_SEARCH
}
