//! What the collector asks of the operating system: memory, its placement, threads, and the machine's limits.
//!
//! Each platform's `system` module has the same functions. Addresses are plain integers, and the provenance of every
//! mapping is exposed.

#[cfg(all(target_pointer_width = "32", target_endian = "big"))]
compile_error!("on a 32-bit target, Tenure needs the low half of a word to come first");
#[cfg(not(any(target_os = "linux", target_os = "macos", windows, target_arch = "wasm32")))]
compile_error!("Tenure runs on Linux, macOS, Windows and wasm32");

mod clock;
mod entries;
mod fork;
mod identity;
pub mod lasting;
mod mapping;
#[cfg(not(unix))]
mod no_shared_file;
mod poison;
mod prefetch;
mod sanitizers;
mod stack;
mod thread;
#[cfg_attr(windows, path = "windows/turn.rs")]
pub mod turn;
#[cfg(not(target_os = "linux"))]
mod unadvised;
#[cfg(unix)]
mod unix;
#[cfg(target_arch = "wasm32")]
mod wasm;
#[cfg(windows)]
mod windows;

use std::num::NonZero;
#[cfg(not(target_arch = "wasm32"))]
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[cfg(unix)]
use unix as system;
#[cfg(target_arch = "wasm32")]
use wasm as system;
#[cfg(windows)]
use windows as system;

#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
pub use clock::hosted;
pub use clock::{Instant, has_clock, sleep, unix_time};
pub use entries::Entries;
pub use fork::{
    Motion, Participant, Participation, PerProcess, Shield, call_out, fork_generation, fork_is_pending, wait_for_fork,
};
pub use identity::{current_thread, current_thread_id, is_on_own_stack, own_stack, stack_outlasts_fork, thread_key};
pub use mapping::{Mapping, Placement};
#[cfg(not(unix))]
pub use no_shared_file::{SharedFile, shared_directory};
pub use poison::set_poisoned;
pub use prefetch::{CACHE_LINE, CAN_PREFETCH, prefetch_read, prefetch_write};
pub use sanitizers::has_race_detector;
pub use stack::{CAN_SPILL_REGISTERS, Frames, any_words, materialize, read_any_word, with_registers_spilled};
pub use system::outlet::{ATOMIC_WRITE, at_exit, join_writers, write_at_once};
#[cfg(unix)]
pub use system::shared_file::{SharedFile, shared_directory};
pub use system::stream::{write_directly, write_some};
pub use system::thread::without_cancellation;
pub use system::{
    current_node, has_room_for_mapping, host_name, memory_limit, numa_nodes, populate, process_cpu_time, quota_left,
    quotas_leave, stay_loaded, thread_id, thread_name, watch_faults, work_in_background,
};
pub use thread::{Thread, spawn, spin_until};
#[cfg(windows)]
pub use windows::is_process_ending;

/// Whether the library can start threads, or wait for any.
pub const HAS_THREADS: bool = cfg!(not(target_arch = "wasm32"));

/// Whether [`populate`] can work.
pub const CAN_POPULATE: bool = cfg!(target_os = "linux");

/// Whether there are files and standard streams. Where there are none, the code that writes them is left out.
pub const HAS_FILES: bool = cfg!(not(all(target_arch = "wasm32", target_os = "unknown")));

/// Whether a heap lies among other things, because address space cannot be reserved. Its range is then all that there
/// is, nothing in it can be committed by address, and it gets its memory from [`take_pages`].
pub const SHARES_ADDRESS_SPACE: bool = cfg!(target_arch = "wasm32");

/// Where such a heap's range ends. Adding the size of a buffer or a region to an address below it cannot wrap.
pub const SHARED_RANGE: usize = 0xe000_0000;

#[cfg(target_arch = "wasm32")]
pub use wasm::pages::{end_of_memory, take_pages};

/// Where address space can be reserved, no pages are shared.
#[cfg(not(target_arch = "wasm32"))]
pub fn take_pages(_bytes: RangeInclusive<usize>, _alignment: usize, _floor: usize) -> Option<Range<usize>> {
    None
}

/// No memory lies at or above this address.
#[cfg(not(target_arch = "wasm32"))]
pub fn end_of_memory() -> usize {
    usize::MAX
}

/// The size of a transparent huge page, and the alignment that memory needs to get one.
pub const HUGE_PAGE: usize = 2 << 20;

/// Remembers what `ask` first says. A `OnceLock` could be left half set by a fork.
fn remembered(cache: &AtomicUsize, ask: impl FnOnce() -> usize) -> usize {
    if cache.load(Relaxed) == usize::MAX {
        cache.store(ask(), Relaxed);
    }
    cache.load(Relaxed)
}

/// The size of an ordinary page.
pub fn page_size() -> usize {
    static SIZE: AtomicUsize = AtomicUsize::new(usize::MAX);
    remembered(&SIZE, system::page_size)
}

/// Ends the process without running its exit handlers, which might call back into a heap that is in the middle of a call.
pub fn exit_at_once(status: i32) -> ! {
    #[cfg(unix)]
    // SAFETY: it takes any status, and does not return.
    unsafe {
        libc::_exit(status)
    }
    #[cfg(not(unix))]
    std::process::exit(status)
}

/// A WebAssembly instance has no id, and goes by 1.
pub fn process_id() -> u32 {
    if cfg!(target_arch = "wasm32") { 1 } else { std::process::id() }
}

/// The processors that this thread's affinity and the container's quota allow now.
pub fn cpu_count() -> usize {
    if HAS_THREADS { std::thread::available_parallelism().map_or(1, NonZero::get) } else { 1 }
}

/// The size of the largest processor cache, if the system tells.
pub fn last_level_cache() -> Option<usize> {
    static SIZE: AtomicUsize = AtomicUsize::new(usize::MAX);
    Some(remembered(&SIZE, || system::last_level_cache().unwrap_or(0))).filter(|&size| size > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machine_describes_itself_plausibly() {
        assert!(page_size().is_power_of_two() && HUGE_PAGE.is_multiple_of(page_size()));
        assert!((16 << 20..1 << 50).contains(&(memory_limit() as u64)));
        assert!(last_level_cache().is_none_or(|size| (16 << 10..1 << 32).contains(&(size as u64))));
        assert!(!numa_nodes().is_empty() && numa_nodes().is_sorted());
        assert!(!host_name().is_empty());
    }

    #[test]
    fn threads_have_different_ids() {
        assert_ne!(std::thread::spawn(thread_id).join().unwrap(), thread_id());
    }

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "there is no clock of CPU time")]
    fn cpu_time_advances_with_work() {
        let total = || {
            let (user, system) = process_cpu_time();
            user + system
        };
        let before = total();
        assert!((0..100_000_000).any(|_| total() > before));
    }
}
