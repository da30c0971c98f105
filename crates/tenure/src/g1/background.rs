//! The thread that runs the concurrent steps, and how a pause stops it.
//!
//! The thread works only while it holds the cycle's lock, and lets go soon after `suspended` is set. So a pause sets
//! the flag and takes the lock; the lock also orders everything that the two do. The thread is started when there is
//! work and leaves when there has been none for a while, so an idle heap has none.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Shared;
use super::cycle::Cycle;
use crate::events::Cause;
use crate::faults::{Fault, Rare};
use crate::sync::{abort_on_panic, lock};

const IDLE_LIFE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Background {
    suspended: AtomicBool,
    closing: AtomicBool,
    /// Whether the thread will look at the cycle again. It changes under the cycle's lock.
    is_alive: AtomicBool,
    has_work: Condvar,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Shared {
    pub(super) fn suspend_background(&self) {
        self.background.suspended.store(true, Relaxed);
        drop(lock(&self.cycle));
    }

    pub(super) fn resume_background(self: &Arc<Self>) {
        let (background, mut cycle) = (&self.background, lock(&self.cycle));
        background.suspended.store(false, Relaxed);
        if cycle.awaits_pause() {
            self.world.request_pause(Cause::Marking);
        } else if cycle.has_concurrent_work() && !cycle.is_inside_pauses {
            if !background.is_alive.load(Relaxed) {
                let shared = Arc::clone(self);
                let thread = std::thread::Builder::new().name("tenure-marker".into());
                let spawn = || thread.spawn(move || abort_on_panic(|| shared.serve()));
                let spawned = self.world.memory.hooks.attempt(Fault::MarkerStart, spawn);
                cycle.is_inside_pauses = spawned.is_err();
                background.is_alive.store(spawned.is_ok(), Relaxed);
                // A thread that is no longer alive has let go of the lock for good, and only needs reaping.
                drop(std::mem::replace(&mut *lock(&background.thread), spawned.ok()).map(JoinHandle::join));
            }
            drop(cycle);
            background.has_work.notify_one();
        }
    }

    pub(super) fn stop_background(&self) {
        self.background.closing.store(true, Relaxed);
        self.suspend_background();
        self.background.has_work.notify_one();
        drop(lock(&self.background.thread).take().map(JoinHandle::join));
    }

    fn serve(&self) {
        let (background, hooks) = (&self.background, &self.world.memory.hooks);
        let is_suspended = || background.suspended.load(Relaxed);
        let can_work = |cycle: &Cycle| !is_suspended() && cycle.has_concurrent_work() && !cycle.is_inside_pauses;
        let mut cycle = lock(&self.cycle);
        loop {
            let waited = background
                .has_work
                .wait_timeout_while(cycle, IDLE_LIFE, |cycle| !can_work(cycle) && !background.closing.load(Relaxed));
            cycle = waited.unwrap_or_else(PoisonError::into_inner).0;
            if !can_work(&cycle) {
                return background.is_alive.store(false, Relaxed);
            }
            hooks.count(Rare::BackgroundStep);
            let should_yield = || {
                hooks.delay(Fault::MarkerDelay);
                is_suspended()
            };
            self.advance(&mut cycle, &self.marking_workers, true, &should_yield);
            if cycle.awaits_pause() {
                self.world.request_pause(Cause::Marking);
            }
        }
    }
}
