//! What the library arranges with the C library for as long as the process lives.

use std::ffi::c_void;
use std::hint::black_box;
use std::mem::zeroed;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::os::fork::handlers;

/// Runs as the library is loaded. A fork prepares in the reverse order of registration, so the host takes its own locks
/// before the threads that hold them are stopped.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static AT_LOAD: extern "C" fn() = at_load;

/// The thread that the process began with, if that loaded the library. In a child, the system would name another.
static FIRST_THREAD: AtomicUsize = AtomicUsize::new(0);

fn this_thread() -> usize {
    // SAFETY: a query without side effects.
    unsafe { libc::pthread_self() as usize }
}

pub fn is_first_thread() -> bool {
    FIRST_THREAD.load(Relaxed) == this_thread()
}

extern "C" fn at_load() {
    if super::is_main_thread() {
        FIRST_THREAD.store(this_thread(), Relaxed);
    }
    // An allocator registers its own on first use, and must lock up after us: a pause that we wait for allocates.
    drop(black_box(Box::new(0)));
    // SAFETY: the handlers last as long as the library, and the C library forgets them with it.
    unsafe { libc::pthread_atfork(Some(handlers::prepare), Some(handlers::in_parent), Some(handlers::in_child)) };
}

/// Makes a linker take the constructor from a static library.
pub fn watch_forks() {
    black_box(&AT_LOAD);
}

/// Keeps `dlclose` from unmapping the library, whose threads and thread-exit handlers may outlast any call.
///
/// It takes the loader's lock, so it is not for a pause.
pub fn stay_loaded() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let object_at = |address: *const c_void| {
        // SAFETY: the call writes only to `object`.
        unsafe {
            let mut object: libc::Dl_info = zeroed();
            (libc::dladdr(address, &mut object) != 0).then_some(object)
        }
    };
    // The program itself is never unloaded, and the loader does not know it by its name.
    if !IS_DONE.load(Relaxed)
        && let Some(ours) = object_at(at_load as *const c_void)
        && object_at(super::address_in_program()).is_none_or(|program| program.dli_fbase != ours.dli_fbase)
    {
        // SAFETY: the name is the loader's own, and nothing new is loaded.
        unsafe { libc::dlopen(ours.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
    IS_DONE.store(true, Relaxed);
}
