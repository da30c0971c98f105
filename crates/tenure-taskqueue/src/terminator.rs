//! Deciding that a round's work is done, among workers that come when they like.
//!
//! One word holds the number of *active* workers and two flags. Only an active worker may hold, push or steal a task.
//!
//! 1. A round starts at zero. A worker **enters** by adding one, unless the round has finished.
//! 2. A worker with an empty queue that sees no work **offers**: it takes one off and waits, or, if it is the last,
//!    swaps the count of one for `FINISHED`.
//! 3. A waiter that sees work, or whose predicate fires, **withdraws** by entering again. That fails once the round has
//!    finished, so no worker carries on after another has been told `Finished`.
//! 4. A worker that goes away before the finish sets `ABANDONED`, and from then on every offer is told `Exited`.
//!
//! Why the last worker may finish on an unlocked look at the queues: a waiter's queue is empty, since only its owner
//! fills it; and a queue without an owner gains tasks only when a worker goes away, which abandons the round. So a task
//! that the look missed is with an active worker, who entered before taking it, and the swap fails. If that worker has
//! offered again in the meantime, the task is done.
//!
//! A waiter spins, then yields, then sleeps. A sleeper raises `has_sleepers`, fences and looks once more; a waker
//! publishes its news, fences and reads `has_sleepers`. One sees the other, so no wake-up is lost. Sleeps are timed all
//! the same, because neither a plain push nor the caller's predicate wakes anybody.

use std::mem;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::time::Duration;

use crate::sync::{AtomicBool, AtomicUsize, Condvar, Mutex, fence, lock, spin_loop, yield_now};

const FINISHED: usize = 1 << (usize::BITS - 1);
const ABANDONED: usize = 1 << (usize::BITS - 2);

// Waking a thread takes tens of microseconds, as long as a short round, so a waiter stays awake somewhat longer than
// that. The models go straight to sleep, where they would hang on a lost wake-up: loom's waits never time out. Staying
// awake longer burns a core that a worker may need.
const SPINNING_POLLS: u32 = if cfg!(loom) { 0 } else { 128 };
const YIELDING_POLLS: u32 = if cfg!(loom) { 0 } else { 256 };
const SPINS_PER_POLL: u32 = 8;
/// Longer leaves new work unnoticed by a sleeper that nobody wakes; shorter wakes it for nothing more often.
const LONGEST_SLEEP: Duration = Duration::from_micros(500);

/// The answer to [`Worker::offer_termination`](crate::Worker::offer_termination).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the round goes on unless the answer is `Finished`"]
pub enum Termination {
    /// Every task is done, and everything that the round's workers did is visible to this one.
    Finished,
    /// There was a task to steal. The worker is active again.
    WorkAppeared,
    /// The predicate fired or the round was abandoned, so tasks may remain. The worker is active again.
    Exited,
}

/// Aligned so that polling it shares no cache line with a busy worker's data.
#[repr(align(128))]
pub(crate) struct Terminator {
    /// The number of active workers, or `FINISHED`; an unfinished round may have `ABANDONED` added.
    ///
    /// Within a round every change is an acquire-release update and every load acquires, each the partner of all the
    /// others: whoever sees `FINISHED` sees all that each worker did before its last offer.
    state: AtomicUsize,
    /// Written under `sleep_lock`. May stay raised after a sleep has timed out.
    has_sleepers: AtomicBool,
    sleep_lock: Mutex<()>,
    wake_up: Condvar,
}

impl Terminator {
    pub(crate) fn new() -> Self {
        Terminator {
            state: AtomicUsize::new(0),
            has_sleepers: AtomicBool::new(false),
            sleep_lock: Mutex::new(()),
            wake_up: Condvar::new(),
        }
    }

    /// Starts a round. The caller orders this after the last round's workers and before the next one's.
    pub(crate) fn reset(&self) {
        self.state.store(0, Relaxed);
        self.has_sleepers.store(false, Relaxed);
    }

    /// Counts the caller as active, or returns false if the round has finished.
    pub(crate) fn enter(&self) -> bool {
        self.update_unless_finished(|state| state + 1)
    }

    /// Ends the round without a finish, unless it has had one.
    pub(crate) fn abandon(&self) {
        if self.update_unless_finished(|state| state | ABANDONED) {
            self.wake_sleepers();
        }
    }

    fn update_unless_finished(&self, update: impl Fn(usize) -> usize) -> bool {
        self.state.fetch_update(AcqRel, Acquire, |state| (state != FINISHED).then(|| update(state))).is_ok()
    }

    /// The caller is active and holds no task.
    pub(crate) fn offer(&self, has_work: impl Fn() -> bool, should_exit: impl FnMut() -> bool) -> Termination {
        loop {
            let state = self.state.load(Acquire);
            if let Some(answer) = answer_in(state, &has_work) {
                return answer;
            }
            let next = if state == 1 { FINISHED } else { state - 1 };
            if self.state.compare_exchange(state, next, AcqRel, Relaxed).is_err() {
                continue;
            }
            if next == FINISHED {
                self.wake_sleepers();
                return Termination::Finished;
            }
            let unwinding = AbandonOnDrop(self);
            let answer = self.wait(has_work, should_exit);
            mem::forget(unwinding);
            return if self.enter() { answer } else { Termination::Finished };
        }
    }

    fn wait(&self, has_work: impl Fn() -> bool, mut should_exit: impl FnMut() -> bool) -> Termination {
        let poll = || answer_in(self.state.load(Acquire), &has_work);
        let (mut spins, mut yields) = (0..SPINNING_POLLS, 0..YIELDING_POLLS);
        loop {
            if should_exit() {
                return Termination::Exited;
            }
            if let Some(answer) = poll() {
                return answer;
            }
            if spins.next().is_some() {
                (0..SPINS_PER_POLL).for_each(|_| spin_loop());
            } else if yields.next().is_some() {
                yield_now();
            } else {
                self.sleep_unless(|| poll().is_some());
            }
        }
    }

    fn sleep_unless(&self, has_news: impl Fn() -> bool) {
        let guard = lock(&self.sleep_lock);
        self.has_sleepers.store(true, Relaxed);
        // With the fence in `wake_sleepers`.
        fence(SeqCst);
        if !has_news() {
            drop(self.wake_up.wait_timeout(guard, LONGEST_SLEEP));
        }
    }

    /// Call after publishing tasks or ending the round. Takes no lock and makes no system call unless someone sleeps.
    pub(crate) fn wake_sleepers(&self) {
        // With the fence in `sleep_unless`.
        fence(SeqCst);
        if self.has_sleepers.load(Relaxed) {
            let guard = lock(&self.sleep_lock);
            self.has_sleepers.store(false, Relaxed);
            drop(guard);
            self.wake_up.notify_all();
        }
    }
}

/// What an offer is told in `state`, or `None` if there is nothing to tell yet.
fn answer_in(state: usize, has_work: impl Fn() -> bool) -> Option<Termination> {
    if state == FINISHED {
        Some(Termination::Finished)
    } else if state & ABANDONED != 0 {
        Some(Termination::Exited)
    } else {
        has_work().then_some(Termination::WorkAppeared)
    }
}

/// A panic in the predicate leaves a worker alive but uncounted, after which the count proves nothing.
struct AbandonOnDrop<'a>(&'a Terminator);

impl Drop for AbandonOnDrop<'_> {
    fn drop(&mut self) {
        self.0.abandon();
    }
}
