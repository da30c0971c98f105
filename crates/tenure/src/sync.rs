//! Locking without poison, and the guard that turns a broken invariant into an abort.

#[cfg(all(test, loom))]
mod loom;
pub(crate) mod modelled;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes a lock whose data is whole at every point where its holder can panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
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
pub(crate) fn fatal(reason: &str) -> ! {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "tenure: fatal: {reason}");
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
