//! What the library arranges with the loader and the C runtime for as long as the process lives.
//!
//! `exit` runs the program's handlers, and then calls `ExitProcess`. That kills the other threads wherever they are, and
//! only then runs the handlers of each DLL and the destructors of the last thread's thread-locals. Nothing may wait for
//! a lock or a thread from there on.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW, GetProcAddress,
};
use windows_sys::core::{PCWSTR, w};

/// The exit handlers that have yet to run.
static HANDLERS: Mutex<Vec<extern "C" fn()>> = Mutex::new(Vec::new());

/// A function of a library that is loaded already, and from now on stays so.
///
/// # Safety
/// `F` is the type of a pointer to it, and `library` ends in a NUL.
pub(super) unsafe fn function<F>(library: PCWSTR, name: &CStr) -> Option<F> {
    let mut module = null_mut();
    // SAFETY: by the caller.
    unsafe {
        let is_loaded = GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, library, &mut module) != 0;
        let address = is_loaded.then(|| GetProcAddress(module, name.as_ptr().cast()))??;
        Some(std::mem::transmute_copy(&address))
    }
}

/// Keeps `FreeLibrary` from unmapping the library, whose threads and exit handlers may outlast any call.
pub fn stay_loaded() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with these flags the name is any address in the module, and the call writes only to the handle.
    unsafe { GetModuleHandleExW(flags, stay_loaded as *const u16, &mut null_mut()) };
}

/// Whether `ExitProcess` has killed the other threads.
pub fn is_process_ending() -> bool {
    #[link(name = "ntdll")]
    unsafe extern "system" {
        safe fn RtlDllShutdownInProgress() -> u8;
    }
    RtlDllShutdownInProgress() != 0
}

/// Has `handler` run when the process exits through the C runtime, while its threads still run.
pub fn at_exit(handler: extern "C" fn()) {
    type Register = unsafe extern "C" fn(handler: extern "C" fn()) -> c_int;
    unsafe extern "C" {
        fn atexit(handler: extern "C" fn()) -> c_int;
    }
    HANDLERS.lock().unwrap_or_else(PoisonError::into_inner).push(handler);
    // SAFETY: those are the functions' types, and whoever has a heap has pinned the library.
    unsafe {
        // In a DLL, `atexit` adds to the DLL's own list, which runs too late. The program's is in one of these, unless
        // it links its C runtime statically.
        let shared = [(w!("ucrtbase.dll"), c"_crt_atexit"), (w!("msvcrt.dll"), c"atexit")];
        let shared = shared.into_iter().filter_map(|(library, name)| function::<Register>(library, name));
        shared.chain([atexit as Register]).for_each(|register| _ = register(run_handlers));
    }
}

extern "C" fn run_handlers() {
    if !is_process_ending() {
        let handlers = std::mem::take(&mut *HANDLERS.lock().unwrap_or_else(PoisonError::into_inner));
        handlers.into_iter().rev().for_each(|handler| handler());
    }
}
