//! The standard library's primitives, or loom's under `--cfg loom`, so that the models run the real code.

use std::sync::PoisonError;

#[cfg(loom)]
use loom as primitives;
#[cfg(not(loom))]
use std as primitives;

pub(crate) use primitives::hint::spin_loop;
pub(crate) use primitives::sync::atomic::{AtomicBool, AtomicUsize, fence};
pub(crate) use primitives::sync::{Condvar, Mutex, MutexGuard};
pub(crate) use primitives::thread::yield_now;

/// Ignores poison: the only panics under this crate's locks refuse a call before it has changed anything.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
