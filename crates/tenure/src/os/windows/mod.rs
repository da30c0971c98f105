//! Windows. Every range of pages is non-empty and lies in a live reservation.
//!
//! Large pages and a preferred node can be chosen only when address space is reserved, not for part of a reservation,
//! so a heap gets neither, and sees a single node.

mod faults;
#[cfg(all(target_env = "gnu", target_abi = ""))]
pub mod lasting;
mod limits;
mod loader;
pub mod outlet;
pub mod stream;
pub mod thread;

use std::alloc::{Layout, handle_alloc_error};
use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_NOACCESS, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};
use windows_sys::Win32::System::SystemInformation::{
    GetLogicalProcessorInformation, GetSystemInfo, RelationCache, SYSTEM_INFO, SYSTEM_LOGICAL_PROCESSOR_INFORMATION,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentThreadId, GetCurrentThreadStackLimits, GetProcessTimes,
};

pub use super::unadvised::*;
pub use faults::watch_faults;
pub use limits::memory_limit;
pub use loader::{is_process_ending, stay_loaded};
pub use thread::thread_name;

fn pointer(address: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address)
}

fn check(succeeded: bool) -> io::Result<()> {
    if succeeded { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn reserve(bytes: usize) -> io::Result<usize> {
    // SAFETY: The system chooses the address.
    let start = unsafe { VirtualAlloc(null_mut(), bytes, MEM_RESERVE, PAGE_NOACCESS) };
    check(!start.is_null()).map(|()| start.expose_provenance())
}

/// # Safety
/// `reserved` is a whole reservation, which nothing uses again.
pub unsafe fn release(reserved: Range<usize>) {
    // SAFETY: The caller's promise.
    unsafe { VirtualFree(pointer(reserved.start), 0, MEM_RELEASE) };
}

/// # Safety
/// The pages belong to the caller.
pub unsafe fn commit(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: The caller's promise.
    check(!unsafe { VirtualAlloc(pointer(pages.start), pages.len(), MEM_COMMIT, PAGE_READWRITE) }.is_null())
}

/// # Safety
/// The pages belong to the caller, and nothing uses them until they are committed again.
pub unsafe fn uncommit(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: The caller's promise.
    check(unsafe { VirtualFree(pointer(pages.start), pages.len(), MEM_DECOMMIT) } != 0)
}

/// # Safety
/// The pages belong to the caller, and nothing uses them.
pub unsafe fn discard(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: The caller's promise.
    unsafe {
        uncommit(pages.clone())?;
        // This fails only if the system ran out of memory between the two calls, leaving a table with a hole in it.
        if commit(pages.clone()).is_err() {
            handle_alloc_error(Layout::array::<u8>(pages.len()).expect("the pages were mapped"));
        }
    }
    Ok(())
}

pub fn page_size() -> usize {
    let mut info = SYSTEM_INFO::default();
    // SAFETY: The call writes only to `info`.
    unsafe { GetSystemInfo(&mut info) };
    info.dwPageSize as usize
}

pub fn last_level_cache() -> Option<usize> {
    type Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
    let mut bytes = 0;
    // SAFETY: Given no room, the call only reports how much it needs.
    unsafe { GetLogicalProcessorInformation(null_mut(), &mut bytes) };
    let mut records = vec![Record::default(); (bytes as usize).div_ceil(size_of::<Record>())];
    // SAFETY: `records` has room for `bytes` bytes.
    check(unsafe { GetLogicalProcessorInformation(records.as_mut_ptr(), &mut bytes) } != 0).ok()?;
    let caches = records.iter().filter(|record| record.Relationship == RelationCache);
    // SAFETY: The relationship says that the union describes a cache.
    caches.map(|record| unsafe { record.Anonymous.Cache.Size } as usize).max()
}

/// The processor time that all of the process's threads have used: in user mode, and in the kernel.
pub fn process_cpu_time() -> (Duration, Duration) {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: The handle is always valid, and the call writes only to the four times.
    unsafe { GetProcessTimes(GetCurrentProcess(), &mut created, &mut exited, &mut kernel, &mut user) };
    let duration = |time: FILETIME| {
        Duration::from_nanos((u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) * 100)
    };
    (duration(user), duration(kernel))
}

/// The machine's name.
pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_else(|_| "localhost".to_owned())
}

/// The system's number for this thread.
pub fn thread_id() -> u64 {
    // SAFETY: A query without side effects.
    unsafe { GetCurrentThreadId() }.into()
}

/// There are none.
pub fn watch_forks() {}

/// It matters only to a fork.
pub fn is_first_thread() -> bool {
    false
}

pub fn own_stack() -> Option<Range<usize>> {
    let (mut start, mut end) = (0, 0);
    // SAFETY: The call writes only to the two.
    unsafe { GetCurrentThreadStackLimits(&mut start, &mut end) };
    Some(start..end)
}
