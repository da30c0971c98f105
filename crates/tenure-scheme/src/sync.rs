//! What SRFI 18's threads wait on. Nothing here knows the heap: every wait runs inside `Mutator::blocking`.
//!
//! Locks are taken in this order: a condition's state, a mutex's state, a task's list of mutexes. A task that is told
//! to stop must not sleep on. It names its monitor in `waiting_at` and then reads `stopping` under the monitor's
//! lock; `stop` sets `stopping`, reads `waiting_at` and then notifies under that lock. So one always sees the other.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use crate::clock;

/// Whether the platform can start threads.
pub const HAS_THREADS: bool = cfg!(not(target_arch = "wasm32"));

/// Locks even if a holder panicked: that panic already ends the program.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A lock and a place to wait. It serves as a mutex, as a condition variable or as the end of a thread.
#[derive(Default)]
pub struct Monitor {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    status: Status,
    owner: Weak<Task>,
    /// The tasks that a condition variable has not signalled yet, oldest first.
    queue: VecDeque<Arc<Task>>,
    /// Lets an uncontended unlock skip the system call of a notification.
    sleepers: usize,
}

/// `prelude/threads.scm` knows the numbers.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Status {
    #[default]
    Free = 0,
    Abandoned = 1,
    Locked = 2,
}

/// A Scheme thread, as other threads see it.
#[derive(Default)]
pub struct Task {
    pub started: AtomicBool,
    stopping: AtomicBool,
    waiting_at: Mutex<Option<Arc<Monitor>>>,
    owned: Mutex<Vec<Arc<Monitor>>>,
    ended: AtomicBool,
    end: Arc<Monitor>,
}

impl Monitor {
    pub fn status(&self) -> Status {
        lock(&self.state).status
    }

    /// Locks a mutex for `owner`. Gives the status it had, which is `Locked` if the wait was given up.
    pub fn lock(self: &Arc<Self>, task: &Task, owner: Option<&Arc<Task>>, deadline: Option<Duration>) -> Status {
        let mut state = task.wait(self, lock(&self.state), deadline, |state| state.status != Status::Locked);
        let before = std::mem::replace(&mut state.status, Status::Locked);
        if let Some(owner) = owner.filter(|_| before != Status::Locked) {
            let mut owned = lock(&owner.owned);
            if owner.ended.load(Relaxed) {
                self.release(&mut state, Status::Abandoned);
            } else {
                owned.push(Arc::clone(self));
                state.owner = Arc::downgrade(owner);
            }
        }
        before
    }

    pub fn unlock(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        if let Some(owner) = state.owner.upgrade() {
            let mut owned = lock(&owner.owned);
            if let Some(index) = owned.iter().rposition(|monitor| Arc::ptr_eq(monitor, self)) {
                owned.swap_remove(index);
            }
        }
        self.release(&mut state, Status::Free);
    }

    fn release(&self, state: &mut State, status: Status) {
        (state.status, state.owner) = (status, Weak::new());
        if state.sleepers > 0 {
            self.changed.notify_one();
        }
    }

    /// Unlocks `mutex` and waits on this condition variable, as one step. Says whether a signal came.
    pub fn wait(self: &Arc<Self>, task: &Arc<Task>, mutex: &Arc<Monitor>, deadline: Option<Duration>) -> bool {
        let mut state = lock(&self.state);
        state.queue.push_back(Arc::clone(task));
        mutex.unlock();
        let place = |state: &State| state.queue.iter().position(|queued| Arc::ptr_eq(queued, task));
        let mut state = task.wait(self, state, deadline, |state| place(state).is_none());
        place(&state).and_then(|index| state.queue.remove(index)).is_none()
    }

    pub fn signal(&self, everyone: bool) {
        let mut state = lock(&self.state);
        if state.queue.pop_front().is_some() {
            if everyone {
                state.queue.clear();
            }
            self.changed.notify_all();
        }
    }
}

impl Task {
    /// Sleeps at `monitor` until `is_ready`, the deadline, or an order to stop. With no other thread and no deadline,
    /// it gives up at once.
    fn wait<'g>(
        &self,
        monitor: &'g Arc<Monitor>,
        mut state: MutexGuard<'g, State>,
        deadline: Option<Duration>,
        is_ready: impl Fn(&State) -> bool,
    ) -> MutexGuard<'g, State> {
        if is_ready(&state) {
            return state;
        }
        if !HAS_THREADS {
            deadline.into_iter().for_each(clock::sleep_until);
            return state;
        }
        *lock(&self.waiting_at) = Some(Arc::clone(monitor));
        state.sleepers += 1;
        let keep_waiting = |state: &mut State| !is_ready(state) && !self.is_stopping();
        state = match deadline.map(|deadline| deadline.saturating_sub(clock::now())) {
            Some(time) => {
                monitor.changed.wait_timeout_while(state, time, keep_waiting).unwrap_or_else(PoisonError::into_inner).0
            }
            None => monitor.changed.wait_while(state, keep_waiting).unwrap_or_else(PoisonError::into_inner),
        };
        state.sleepers -= 1;
        state
    }

    pub fn sleep(&self, deadline: Option<Duration>) {
        let monitor = Arc::<Monitor>::default();
        drop(self.wait(&monitor, lock(&monitor.state), deadline, |_| false));
    }

    /// Waits for `other` to end, and says whether it did.
    pub fn join(&self, other: &Task, deadline: Option<Duration>) -> bool {
        let has_ended = |state: &State| state.status == Status::Abandoned;
        has_ended(&self.wait(&other.end, lock(&other.end.state), deadline, has_ended))
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    /// Tells the task to stop, and wakes it. If it is running, it notices at its next safepoint.
    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        let monitor = lock(&self.waiting_at).take();
        if let Some(monitor) = monitor {
            let _state = lock(&monitor.state);
            monitor.changed.notify_all();
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Relaxed)
    }

    /// Abandons the task's mutexes and wakes those who join it.
    pub fn end(&self) {
        self.ended.store(true, Relaxed);
        let owned = std::mem::take(&mut *lock(&self.owned));
        for monitor in owned {
            let mut state = lock(&monitor.state);
            if std::ptr::eq(state.owner.as_ptr(), self) {
                monitor.release(&mut state, Status::Abandoned);
            }
        }
        lock(&self.end.state).status = Status::Abandoned;
        self.end.changed.notify_all();
    }
}
