//! The drops that pauses have found and that have not finished: who runs them, and when.
//!
//! A pause's pending drops are *admitted* before the mutators resume, so the next pause always knows that they may
//! still hold memory. As a rule they become a [`Batch`], which the thread that ran the pause drops at once. They *wait*
//! instead while the host holds drops, or if that thread may be holding a lock that it did not expect drops under. The
//! next safepoint runs whatever waits and is not held.
//!
//! Drops run inactive and outside the lock, since they may wait for anything and may use the heap themselves.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::Runtime;
use super::reducer::WORTH_MONITORING;
use super::timer::HeapPointer;
use crate::collect::PendingDrops;
use crate::mutator::{Active, Home};
use crate::os::{self, Instant};
use crate::small::IntoVec;
use crate::sync::lock;

/// How often a thread that is short of memory looks whether others have finished their drops. It trades wake-ups
/// against waiting too long.
const WAIT_STEP: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(crate) struct Drops {
    state: Mutex<State>,
    /// Whether any drops wait. Written under the lock, to spare the others from taking it.
    has_waiting: AtomicBool,
    /// The host's holds.
    holds: AtomicUsize,
    /// A local heap's drops wait for its own thread.
    home: Home,
}

#[derive(Default)]
struct State {
    waiting: Vec<(Ticket, PendingDrops)>,
    /// The oldest ticket of each batch, and the thread that runs it.
    running: Vec<(Ticket, Runner)>,
    next_ticket: Ticket,
    /// The thread on which the host last asked for its held drops.
    runner: Option<Runner>,
}

/// A thread that runs drops.
#[derive(Clone, Copy)]
struct Runner {
    key: u64,
    generation: u64,
}

impl Runner {
    fn this() -> Self {
        Self { key: os::thread_key(), generation: os::fork_generation() }
    }

    /// Whether it is another thread of this process. A forked child must not wait for its parent's.
    fn is_another(self) -> bool {
        self.key != os::thread_key() && self.generation == os::fork_generation()
    }
}

/// Each pause's drops get a number as they are admitted.
pub(super) type Ticket = u64;

/// Pending drops that a thread has taken. Dropping it runs them.
pub(super) struct Batch<'a> {
    drops: &'a Drops,
    ticket: Ticket,
    pending: Vec<PendingDrops>,
}

impl Drops {
    pub fn new(home: Home) -> Self {
        Self { home, ..Self::default() }
    }

    /// Whether the library may run drops on this thread unasked.
    fn may_run(&self) -> bool {
        self.holds.load(Relaxed) == 0 && self.home.is_here()
    }

    /// Whether drops wait that the next safepoint would run.
    #[inline]
    pub(super) fn are_due(&self) -> bool {
        self.has_waiting.load(Relaxed) && self.may_run()
    }

    pub(super) fn are_held_back(&self) -> bool {
        self.are_waiting() && !self.may_run()
    }

    pub fn are_waiting(&self) -> bool {
        self.has_waiting.load(Relaxed)
    }

    pub fn hold(&self) {
        self.holds.fetch_add(1, Relaxed);
    }

    /// Takes charge of pending drops. They come back as a batch, unless there are none or they have to wait.
    pub(super) fn admit(&self, pending_drops: PendingDrops, may_run_now: bool) -> Option<Batch<'_>> {
        if pending_drops.is_empty() {
            return None;
        }
        let mut state = lock(&self.state);
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        if may_run_now && self.may_run() {
            state.running.push((ticket, Runner::this()));
            return Some(Batch { drops: self, ticket, pending: vec![pending_drops] });
        }
        state.waiting.push((ticket, pending_drops));
        self.has_waiting.store(true, Relaxed);
        None
    }

    /// Everything that waits, held or not, if this thread may drop it.
    pub(super) fn take_waiting(&self) -> Option<Batch<'_>> {
        let mut state = lock(&self.state);
        let ticket = state.waiting.first().filter(|_| self.home.is_here())?.0;
        state.running.push((ticket, Runner::this()));
        self.has_waiting.store(false, Relaxed);
        let pending =
            std::mem::take(&mut state.waiting).into_iter().map(|(_, pending_drops)| pending_drops).collect_vec();
        Some(Batch { drops: self, ticket, pending })
    }

    /// If any drops are unfinished, a ticket that comes after all of them.
    pub(super) fn unfinished(&self) -> Option<Ticket> {
        let state = lock(&self.state);
        (!state.waiting.is_empty() || !state.running.is_empty()).then_some(state.next_ticket)
    }

    /// Whether another thread can be expected to finish drops from before `ticket`. This thread's own batch is further
    /// up its stack, and held drops will be run only if the host has a thread for that.
    fn are_left_to_others(&self, ticket: Ticket) -> bool {
        let state = lock(&self.state);
        state.running.iter().any(|&(oldest, thread)| oldest < ticket && thread.is_another())
            || state.waiting.first().is_some_and(|&(oldest, _)| oldest < ticket)
                && state.runner.is_some_and(Runner::is_another)
                && !self.may_run()
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.pending.clear();
        lock(&self.drops.state).running.retain(|&(ticket, _)| ticket != self.ticket);
    }
}

impl Runtime {
    pub(super) fn run_batch(&self, active: &mut Active, batch: Option<Batch<'_>>) {
        if let Some(batch) = batch {
            active.blocking(|| drop(batch));
        }
    }

    /// Makes the values of the roots that went while inactive wait, and says whether there were any.
    pub(super) fn admit_orphans(&self, active: &Active) -> bool {
        let mut orphans = PendingDrops::default();
        orphans.root_values = self.world.roots.take_orphans(active.local());
        let has_any = !orphans.is_empty();
        self.drops.admit(orphans, false);
        has_any
    }

    /// Runs the drops that wait, unless they are held. The thread is not active.
    pub(super) fn run_waiting_drops(&self) {
        if self.drops.are_due() {
            drop(self.drops.take_waiting());
        }
    }

    /// Runs the drops that wait, those of roots that went while inactive, and this thread's mail, unless they are held.
    pub(super) fn run_due_drops(&self, active: &mut Active) {
        self.admit_orphans(active);
        self.run_waiting_batch(active);
        self.run_mail(active);
    }

    fn run_waiting_batch(&self, active: &mut Active) {
        if self.drops.are_due() {
            self.run_batch(active, self.drops.take_waiting());
        }
    }

    fn run_mail(&self, active: &mut Active) {
        if self.drops.may_run()
            && let Some(mail) = self.world.mailbox.take()
        {
            active.blocking(|| drop(mail));
        }
    }

    /// Drops this thread's values that other threads found dead, unless drops are held. The thread is not active.
    #[inline]
    pub fn drop_mail(&self) {
        if self.drops.may_run() {
            drop(self.world.mailbox.take());
        }
    }

    /// Runs what the host holds back. The thread is not active.
    pub fn run_held_drops(&self) {
        if !self.drops.home.is_here() {
            return;
        }
        lock(&self.drops.state).runner = Some(Runner::this());
        drop(self.drops.take_waiting());
        drop(self.world.mailbox.take());
    }

    /// Ends one of the host's holds.
    pub fn release_drops(&self) {
        if self.drops.holds.fetch_sub(1, Relaxed) == 1 {
            lock(&self.drops.state).runner = None;
            if self.drops.are_waiting() {
                self.world.safepoints.raise_polls();
                // There may never be another safepoint.
                self.note_growth(WORTH_MONITORING);
            }
        }
    }

    /// Waits for other threads to finish the drops from before `ticket`, and says whether they did.
    pub(super) fn wait_for_drops(&self, active: &mut Active, ticket: Ticket) -> bool {
        self.run_due_drops(active);
        self.wait_while_dropping(active, || os::HAS_THREADS && self.drops.are_left_to_others(ticket))
    }

    /// Finishes the drops of pauses that the library ran by itself, which the program cannot know of. Returns false
    /// if it gave up waiting.
    pub(super) fn finish_own_drops(&self, active: &mut Active) -> bool {
        if !self.was_ever_scheduled() || HeapPointer::of(self).is_borrowed_here() {
            return true;
        }
        // In this order, since the dropper takes what waits, and posts the mail.
        self.run_waiting_batch(active);
        let has_finished = self.wait_while_dropping(active, || self.is_dropper_at_work());
        self.run_mail(active);
        has_finished
    }

    /// A drop may want a lock that this thread holds, so it gives up when no memory has come back for the safepoint
    /// timeout.
    fn wait_while_dropping(&self, active: &mut Active, is_pending: impl Fn() -> bool) -> bool {
        let world = &self.world;
        !is_pending()
            || active.blocking(|| {
                let (mut least, mut since) = (world.external.bytes(), Instant::now());
                while is_pending() {
                    if world.external.bytes() < least {
                        (least, since) = (world.external.bytes(), Instant::now());
                    } else if since.elapsed() > world.options.safepoint_timeout {
                        return false;
                    }
                    os::sleep(WAIT_STEP);
                }
                true
            })
    }
}
