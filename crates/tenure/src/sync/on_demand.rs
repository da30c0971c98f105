//! A thread that starts on first need and leaves when it is idle, with the orders that it works from.
//!
//! One lock guards the orders and whether the thread is alive. The thread decides to leave under it, and takes no lock
//! afterwards. So whoever adds an order knows whether it will be seen, and may join a thread that has left while holding
//! any lock. No fork waits for this lock, so the owner keeps it all in a `PerProcess`.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::lock_unshielded;
use crate::os;

/// How long a thread waits for more work. It trades the stack of an idle thread against the time of starting another.
pub(crate) const IDLE_LIFE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct OnDemandThread<T> {
    state: Mutex<ThreadState<T>>,
    /// To be notified after a change to the orders.
    pub changed: Condvar,
}

#[derive(Default)]
pub(crate) struct ThreadState<T> {
    pub orders: T,
    is_closing: bool,
    /// Whether the thread will look here again.
    is_alive: bool,
    thread: Option<os::Thread>,
}

impl<T> ThreadState<T> {
    /// Calls `spawn` unless the thread is alive, and says whether it is now.
    pub fn ensure_alive(&mut self, spawn: impl FnOnce() -> io::Result<os::Thread>) -> bool {
        if !self.is_alive {
            let thread = spawn().ok();
            self.is_alive = thread.is_some();
            std::mem::replace(&mut self.thread, thread).into_iter().for_each(os::Thread::join);
        }
        self.is_alive
    }
}

impl<T> OnDemandThread<T> {
    pub fn lock(&self) -> MutexGuard<'_, ThreadState<T>> {
        lock_unshielded(&self.state)
    }

    /// For the thread: gives the lock back once the orders have work. With `None`, the thread must end.
    pub fn wait_for_work<'a>(
        &self,
        state: MutexGuard<'a, ThreadState<T>>,
        has_work: impl Fn(&T) -> bool,
    ) -> Option<MutexGuard<'a, ThreadState<T>>> {
        let is_idle = |state: &mut ThreadState<T>| !has_work(&state.orders) && !state.is_closing;
        let waited = self.changed.wait_timeout_while(state, IDLE_LIFE, is_idle);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.is_alive = has_work(&state.orders) && !state.is_closing;
        state.is_alive.then_some(state)
    }

    /// Ends the thread, and waits for that.
    pub fn close(&self) {
        let mut state = self.lock();
        state.is_closing = true;
        let thread = state.thread.take();
        drop(state);
        self.changed.notify_all();
        thread.into_iter().for_each(os::Thread::join);
    }
}
