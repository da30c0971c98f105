//! The calls that Linux and macOS share. Every range of pages is non-empty and lies in a live reservation.

#[cfg(target_os = "linux")]
mod cgroup;
mod faults;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod loader;
#[cfg(target_os = "macos")]
mod macos;
pub mod outlet;
pub mod shared_file;
pub mod stream;
pub mod thread;

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::ops::Range;
use std::time::Duration;

pub use faults::watch_faults;
#[cfg(target_os = "linux")]
pub use linux::*;
pub use loader::{is_first_thread, stay_loaded, watch_forks};
#[cfg(target_os = "macos")]
pub use macos::*;

const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

fn pointer(address: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address)
}

/// Turns the result of a call that fails with -1 into its error.
fn check(result: c_int) -> io::Result<c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Calls `mmap` and exposes the result's provenance.
///
/// # Safety
/// With `MAP_FIXED`, the range belongs to the caller and nothing uses its contents.
unsafe fn map(address: usize, bytes: usize, protection: c_int, flags: c_int, file: c_int) -> io::Result<usize> {
    // SAFETY: Only `MAP_FIXED` disturbs existing memory, and the caller answers for that.
    let start = unsafe { libc::mmap(pointer(address), bytes, protection, flags, file, 0) };
    if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start.expose_provenance()) }
}

/// What the system calls this thread. It may be empty.
pub fn thread_name() -> String {
    let mut name = [0_u8; 64];
    // SAFETY: The call writes no more than the length that it is given.
    unsafe { libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len()) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}

pub fn reserve(bytes: usize) -> io::Result<usize> {
    // SAFETY: The system chooses the address.
    let start = unsafe { map(0, bytes, libc::PROT_NONE, ANONYMOUS, -1) }?;
    #[cfg(target_os = "linux")]
    advise_unused(start..start + bytes);
    Ok(start)
}

/// # Safety
/// `reserved` is a whole mapping, which nothing uses again.
pub unsafe fn release(reserved: Range<usize>) {
    // SAFETY: The caller's promise.
    unsafe { libc::munmap(pointer(reserved.start), reserved.len()) };
}

/// # Safety
/// The pages belong to the caller.
pub unsafe fn commit(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: The caller's promise.
    check(unsafe { libc::mprotect(pointer(pages.start), pages.len(), READ_WRITE) }).map(drop)
}

pub fn page_size() -> usize {
    // SAFETY: A query without side effects.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn physical_memory() -> usize {
    // SAFETY: A query without side effects.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    // A sandbox may refuse to say.
    usize::try_from(pages).map_or(1 << 30, |pages| pages.saturating_mul(page_size()))
}

/// The processor time that all of the process's threads have used: in user mode, and in the kernel.
pub fn process_cpu_time() -> (Duration, Duration) {
    // SAFETY: `rusage` is plain integers, and the call writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (duration(usage.ru_utime), duration(usage.ru_stime))
}

/// The machine's name.
pub fn host_name() -> String {
    let mut name = [0u8; 257];
    // SAFETY: The call stays within the length given, which spares the last NUL.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}
