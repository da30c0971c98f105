//! WebAssembly, with or without WASI. There is one linear memory and one thread, and no page can be protected.

pub mod entries;
pub mod pages;

use std::io;
use std::ops::Range;
use std::time::Duration;

pub use super::unadvised::*;

/// Every heap's range is the same: all that the pool could ever hand out.
pub fn reserve(bytes: usize) -> io::Result<usize> {
    bytes.checked_add(pages::PAGE).map(|_| pages::PAGE).ok_or(io::ErrorKind::OutOfMemory.into())
}

/// # Safety
/// None is needed: a reservation holds nothing.
pub unsafe fn release(_reserved: Range<usize>) {}

/// # Safety
/// None is needed: pages cannot be had by address.
pub unsafe fn commit(_pages: Range<usize>) -> io::Result<()> {
    Err(io::ErrorKind::OutOfMemory.into())
}

/// # Safety
/// The pages are from `take_pages`, and nothing uses them again.
pub unsafe fn uncommit(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: The caller's promise.
    unsafe { pages::give_back(pages) };
    Ok(())
}

/// # Safety
/// None is needed: the engine takes nothing back.
pub unsafe fn discard(_pages: Range<usize>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn page_size() -> usize {
    pages::PAGE
}

/// A module cannot ask what its maximum is.
pub fn memory_limit() -> usize {
    usize::MAX
}

pub fn last_level_cache() -> Option<usize> {
    None
}

pub fn process_cpu_time() -> (Duration, Duration) {
    Default::default()
}

pub fn host_name() -> String {
    "localhost".to_owned()
}

pub fn thread_id() -> u64 {
    1
}

pub fn thread_name() -> String {
    String::new()
}

pub fn watch_forks() {}

/// A module is never unloaded from under itself.
pub fn stay_loaded() {}

/// It matters only to a fork.
pub fn is_first_thread() -> bool {
    false
}

pub fn own_stack() -> Option<Range<usize>> {
    None
}

pub fn watch_faults(_look: fn(address: usize)) {}

/// Without WASI, the standard streams take everything and show nothing.
pub mod stream {
    use std::io::{self, Write};

    /// What the library writes to: a standard stream or a file.
    pub fn write_directly(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
        stream.write_all(bytes).and_then(|()| stream.flush())
    }

    pub fn write_some(stream: impl Write, bytes: &[u8]) -> io::Result<usize> {
        write_directly(stream, bytes).map(|()| bytes.len())
    }
}

/// No thread could write in a pause's stead, so it waits for the reader.
pub mod outlet {
    pub use super::stream::write_some as write_at_once;

    pub const ATOMIC_WRITE: usize = 4096;

    /// Files cannot be locked, so it takes itself for the only writer.
    pub fn join_writers(_file: &std::fs::File) -> bool {
        true
    }

    /// Nothing is ever left to write, or to stop.
    pub fn at_exit(_handler: extern "C" fn()) {}
}

pub mod thread {
    use std::ffi::CStr;
    use std::io;

    pub enum Handle {}

    impl Handle {
        pub fn spawn(_name: &'static CStr, _body: Box<dyn FnOnce() + Send>) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn join(self) {}

        pub fn detach(self) {}
    }

    /// Nothing cancels the one thread.
    pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
}

/// The standard library knows no temporary directory under WASI. The runner lends this one.
#[cfg(test)]
#[used]
#[unsafe(link_section = ".init_array")]
static NAME_TEMPORARY_DIRECTORY: extern "C" fn() = {
    extern "C" fn name() {
        let _ = tempfile::env::override_temp_dir("/tmp".as_ref());
    }
    name
};
