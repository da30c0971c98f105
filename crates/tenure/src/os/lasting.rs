//! Thread-locals that the destructors of other thread-locals can rely on. They are constant, and need no drop.

#[cfg(all(windows, target_env = "gnu", target_abi = ""))]
pub use {super::windows::lasting::Lasting, crate::__lasting_local as local};

/// Everywhere but on MinGW, such a thread-local is never torn down.
#[cfg(not(all(windows, target_env = "gnu", target_abi = "")))]
pub use std::thread_local as local;
