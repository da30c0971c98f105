//! Locking without poison, and the guard that turns a broken invariant into an abort.

#[cfg(all(test, loom))]
mod loom;
pub(crate) mod modelled;
pub(crate) mod on_demand;

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::os::{self, Shield};

/// A value that threads write often, on cache lines of its own. Processors fetch lines in pairs.
#[derive(Default)]
#[cfg_attr(not(target_arch = "wasm32"), repr(align(128)))]
pub(crate) struct Padded<T>(pub T);

impl<T> Deref for Padded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// A lock that is held, and that no fork can catch so.
pub(crate) struct Guard<'a, T> {
    guard: MutexGuard<'a, T>,
    _shield: Shield,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// Takes a lock whose data is whole at every point where its holder can panic.
///
/// A fork waits for the holder, which therefore must not wait for the host: no sleep, no blocking I/O and no drops.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    Guard { _shield: Shield::new(), guard: lock_unshielded(mutex) }
}

/// As [`lock`], unless that would wait for another thread.
#[inline]
pub(crate) fn try_lock<T>(mutex: &Mutex<T>) -> Option<Guard<'_, T>> {
    Some(Guard { _shield: Shield::new(), guard: mutex.try_lock().ok()? })
}

/// As [`lock`], but no fork waits, so a child may find it held for ever. It is for a lock that is `PerProcess`, as one
/// with a condition variable must be, or that the host's code runs under.
#[inline]
pub(crate) fn lock_unshielded<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    #[cfg(test)]
    LOCKS_TAKEN.set(LOCKS_TAKEN.get() + 1);
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, and aborts if it panics: unwinding out of a half-moved heap would hand safe code stale references.
pub(crate) fn abort_on_panic<R>(work: impl FnOnce() -> R) -> R {
    struct Abort;
    impl Drop for Abort {
        fn drop(&mut self) {
            fatal("a collection panicked, and the heap cannot be trusted");
        }
    }
    let guard = Abort;
    let result = work();
    std::mem::forget(guard);
    result
}

/// Ends the process.
#[cold]
pub fn fatal(reason: &str) -> ! {
    if os::HAS_FILES {
        let _ = os::write_directly(std::io::stderr(), format!("tenure: fatal: {reason}\n").as_bytes());
    }
    std::process::abort()
}

/// Runs users' code whose panic must not stop the caller. The panic hook has reported it by then.
pub(crate) fn contain_panic(work: impl FnOnce()) {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    if let Err(payload) = catch_unwind(AssertUnwindSafe(work))
        && let Err(nested) = catch_unwind(AssertUnwindSafe(|| drop(payload)))
    {
        std::mem::forget(nested);
    }
}

#[cfg(test)]
thread_local! {
    /// By this thread, for the tests of what would keep many threads from scaling.
    pub(crate) static LOCKS_TAKEN: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}
