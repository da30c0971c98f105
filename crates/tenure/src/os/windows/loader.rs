//! What the library arranges with the loader and the C runtime for as long as the process lives.
//!
//! `exit` runs the program's handlers, and then calls `ExitProcess`. That kills the other threads wherever they are, and
//! only then runs the handlers of each DLL and the destructors of the last thread's thread-locals. Nothing may wait for
//! a lock or a thread from there on.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExA, GetProcAddress,
};

/// The exit handlers that have yet to run.
static HANDLERS: Mutex<Vec<extern "C" fn()>> = Mutex::new(Vec::new());

/// A function that the library is not linked to, and that may be missing.
///
/// Looking one up takes the loader's lock, and an exiting thread that holds that may be waiting for a heap. So
/// [`stay_loaded`] looks them all up, before any heap's lock is held.
pub(super) struct Import {
    library: &'static CStr,
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

/// Windows Server 2016 has it in this library only.
pub(super) static GET_THREAD_DESCRIPTION: Import = Import::new(c"kernelbase.dll", c"GetThreadDescription");
static SHARED_ATEXITS: [Import; 2] =
    [Import::new(c"ucrtbase.dll", c"_crt_atexit"), Import::new(c"msvcrt.dll", c"atexit")];

impl Import {
    const fn new(library: &'static CStr, name: &'static CStr) -> Self {
        Self { library, name, address: AtomicPtr::new(null_mut()) }
    }

    /// Finds it in a library that is loaded already, and from now on stays so.
    fn look_up(&self) {
        let mut module = null_mut();
        // SAFETY: both names end in a NUL, and the calls write only to the handle.
        unsafe {
            if GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN, self.library.as_ptr().cast(), &mut module) != 0
                && let Some(function) = GetProcAddress(module, self.name.as_ptr().cast())
            {
                self.address.store(function as *mut c_void, Relaxed);
            }
        }
    }

    /// # Safety
    /// `F` is the type of a pointer to it.
    pub unsafe fn get<F>(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: by the caller.
        (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// Keeps `FreeLibrary` from unmapping the library, whose threads and exit handlers may outlast any call, and finds its
/// imports.
pub fn stay_loaded() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with these flags the name is any address in the module, and the call writes only to the handle.
    unsafe { GetModuleHandleExA(flags, stay_loaded as *const u8, &mut null_mut()) };
    SHARED_ATEXITS.iter().chain([&GET_THREAD_DESCRIPTION]).for_each(Import::look_up);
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
        let shared = SHARED_ATEXITS.iter().filter_map(|import| import.get::<Register>());
        shared.chain([atexit as Register]).for_each(|register| _ = register(run_handlers));
    }
}

extern "C" fn run_handlers() {
    if !is_process_ending() {
        let handlers = std::mem::take(&mut *HANDLERS.lock().unwrap_or_else(PoisonError::into_inner));
        handlers.into_iter().rev().for_each(|handler| handler());
    }
}
