//! The thread that runs the concurrent steps, and how a pause stops it.
//!
//! The thread works only while it holds the cycle's lock, and lets go soon after `suspended` is set. So a pause sets
//! the flag and takes the lock; the lock also orders everything that the two do. It lets go for a fork too. The thread
//! is started when there is work and leaves when there has been none for a while, so an idle heap has none. A forked
//! child starts its own at its first pause.
//!
//! Mutators that must wait for it assist in its steps. It holds the lock until they have left.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::cycle::Cycle;
use crate::collect::{Turn, Workers};
use crate::events::Cause;
use crate::faults::{Fault, Rare};
use crate::mutator::World;
use crate::os::{self, Instant, PerProcess};
use crate::sync::on_demand::OnDemandThread;
use crate::sync::{Guard, abort_on_panic, lock, try_lock};

/// How long the thread and a pause wait for each other before they sleep. Longer burns a core; shorter adds a wake-up
/// to more pauses.
const HAND_OVER: Duration = Duration::from_micros(100);

/// The cycle, and the thread that advances it. Dropping it ends the thread.
pub(super) struct Background(Arc<Shared>);

struct Shared {
    world: Arc<World>,
    cycle: Mutex<Cycle>,
    workers: Workers,
    suspended: AtomicBool,
    inbox: PerProcess<Inbox>,
}

#[derive(Default)]
struct Inbox {
    thread: OnDemandThread<Orders>,
    /// Whether the thread has a cycle to work on. Written under the cycle's lock.
    is_busy: AtomicBool,
}

#[derive(Default)]
struct Orders {
    has_work: bool,
}

impl Inbox {
    /// Says whether there is work. If not, the thread must end.
    fn wait_for_work(&self) -> bool {
        let state = self.thread.wait_for_work(self.thread.lock(), |orders| orders.has_work);
        state.is_some_and(|mut state| std::mem::take(&mut state.orders.has_work))
    }
}

impl Background {
    pub fn new(world: Arc<World>, cycle: Cycle) -> Self {
        let workers =
            Workers::new(world.options.concurrent_workers.max(1), c"tenure-marker", world.options.hooks.clone())
                .with_capacity(world.options.workers);
        let (cycle, suspended) = (Mutex::new(cycle), AtomicBool::new(false));
        Self(Arc::new(Shared { world, cycle, workers, suspended, inbox: PerProcess::default() }))
    }

    /// For a pause, between `suspend` and `resume`. Anyone else waits until the concurrent step ends.
    pub fn cycle(&self) -> Guard<'_, Cycle> {
        lock(&self.0.cycle)
    }

    /// Looks at the cycle, unless the thread is working on it.
    pub fn peek<R>(&self, look: impl FnOnce(&Cycle) -> R) -> Option<R> {
        try_lock(&self.0.cycle).map(|cycle| look(&cycle))
    }

    /// Whether a cycle will get further without a pause.
    pub fn is_busy(&self) -> bool {
        os::HAS_THREADS && self.0.inbox.is_busy.load(Relaxed) && !self.0.world.is_scanned_in_pauses.load(Relaxed)
    }

    /// Helps with the current step. The calling thread is in no pause's way.
    pub fn assist(&self, until: Instant) {
        self.0.workers.assist(until);
    }

    pub fn suspend(&self) {
        self.0.suspended.store(true, Relaxed);
        // The thread lets go in microseconds, and waking from a sleep on the lock would take longer.
        os::spin_until(HAND_OVER, || self.peek(|_| ()).is_some());
        drop(self.cycle());
    }

    pub fn resume(&self) {
        let (world, inbox, mut cycle) = (&self.0.world, &*self.0.inbox, self.cycle());
        inbox.is_busy.store(false, Relaxed);
        self.0.suspended.store(false, Relaxed);
        if cycle.awaits_pause() {
            world.request_pause(Cause::Marking);
        } else if os::HAS_THREADS && cycle.has_background_work() {
            let (mut state, shared) = (inbox.thread.lock(), Arc::clone(&self.0));
            let spawn = || os::spawn(c"tenure-marker", move || abort_on_panic(|| shared.serve()));
            let is_alive = state.ensure_alive(|| world.memory.hooks.attempt(Fault::MarkerStart, spawn));
            if !is_alive {
                cycle.do_without_background();
            }
            state.orders.has_work = true;
            inbox.is_busy.store(is_alive && cycle.is_concurrent(), Relaxed);
            drop((state, cycle));
            inbox.thread.changed.notify_one();
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.suspended.store(true, Relaxed);
        if os::HAS_THREADS {
            self.0.inbox.thread.close();
        }
        // In a forked child, the thread that it lacks keeps the cycle for ever. The drops must run outside the lock.
        let reference_processor = self.cycle().reference_processor.take();
        drop(reference_processor);
    }
}

impl Shared {
    fn serve(&self) {
        os::work_in_background();
        while self.inbox.wait_for_work() {
            while self.take_step() {
                if os::fork_is_pending() {
                    os::wait_for_fork(|| ());
                }
            }
            // Most pauses are over before a sleeping thread would have been woken.
            os::spin_until(HAND_OVER, || self.inbox.is_busy.load(Relaxed) && !self.suspended.load(Relaxed));
        }
    }

    /// Works until the concurrent step ends or must yield. Says whether it could work at all.
    fn take_step(&self) -> bool {
        let (hooks, mut cycle) = (&self.world.memory.hooks, lock(&self.cycle));
        let is_suspended = || self.suspended.load(Relaxed) || self.world.is_scanned_in_pauses.load(Relaxed);
        if is_suspended() || !cycle.has_background_work() {
            return false;
        }
        hooks.count(Rare::BackgroundStep);
        let should_yield = || {
            hooks.delay(Fault::MarkerDelay);
            is_suspended() || os::fork_is_pending() || self.workers.is_time_to_leave()
        };
        let turn = Turn { workers: &self.workers, is_concurrent: true, should_yield: &should_yield };
        let spent_lists = cycle.advance_beside_mutators(turn);
        self.inbox.is_busy.store(cycle.is_concurrent(), Relaxed);
        if cycle.awaits_pause() {
            self.world.request_pause(Cause::Marking);
        }
        drop((cycle, spent_lists));
        true
    }
}
