//! macOS, which has neither NUMA nor transparent huge pages.

use std::ffi::{CStr, c_void};
use std::io;
use std::ops::Range;
use std::ptr::null_mut;

use super::{ANONYMOUS, READ_WRITE, map, physical_memory};
pub use crate::os::unadvised::*;

/// # Safety
/// The pages belong to the caller, and nothing uses them.
pub unsafe fn discard(pages: Range<usize>) -> io::Result<()> {
    // No `madvise` here both frees pages at once and zeroes them.
    // SAFETY: The caller's promise.
    unsafe { map(pages.start, pages.len(), READ_WRITE, ANONYMOUS | libc::MAP_FIXED, -1) }.map(drop)
}

/// # Safety
/// The pages belong to the caller, and nothing uses them until they are committed again.
pub unsafe fn uncommit(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: The caller's promise.
    unsafe { map(pages.start, pages.len(), libc::PROT_NONE, ANONYMOUS | libc::MAP_FIXED, -1) }.map(drop)
}

pub fn memory_limit() -> usize {
    physical_memory()
}

pub fn last_level_cache() -> Option<usize> {
    [c"hw.l3cachesize", c"hw.perflevel0.l2cachesize", c"hw.l2cachesize"].into_iter().find_map(positive_setting)
}

fn positive_setting(name: &CStr) -> Option<usize> {
    // Both architectures are little-endian, so a 32-bit setting reads correctly too.
    let (mut value, mut size) = (0usize, size_of::<usize>());
    // SAFETY: The call writes at most `size` bytes to `value`.
    let result = unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut size, null_mut(), 0) };
    (result == 0 && value > 0).then_some(value)
}

/// The system's number for this thread.
pub fn thread_id() -> u64 {
    let mut id = 0;
    // SAFETY: Thread 0 is the caller, and the call writes only to `id`.
    unsafe { libc::pthread_threadid_np(0, &mut id) };
    id
}

pub(super) fn name_this_thread(name: &CStr) {
    // SAFETY: The call only reads the name.
    unsafe { libc::pthread_setname_np(name.as_ptr()) };
}

/// Some address in the executable.
pub(super) fn address_in_program() -> *const c_void {
    unsafe extern "C" {
        safe fn _NSGetMachExecuteHeader() -> *const c_void;
    }
    _NSGetMachExecuteHeader()
}

pub(super) fn is_main_thread() -> bool {
    // SAFETY: A query without side effects.
    unsafe { libc::pthread_main_np() == 1 }
}

pub fn own_stack() -> Option<Range<usize>> {
    // SAFETY: Queries without side effects. The address is the stack's high end.
    unsafe {
        let end = libc::pthread_get_stackaddr_np(libc::pthread_self()).addr();
        Some(end - libc::pthread_get_stacksize_np(libc::pthread_self())..end)
    }
}
