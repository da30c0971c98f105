//! Stopping every mutator for a pause.
//!
//! A member is *active* while a thread runs on it, and may then hold references that a pause would invalidate. It is
//! *listed* from the time that it becomes active until a pause dismisses it, and nothing here looks at the others. A
//! listed member comes and goes by one compare-and-swap of its own status, and writes nothing that is shared.
//!
//! 1. A thread that wants a pause takes the lock and becomes the *stopper*. It swaps each listed member's status for one
//!    that makes those compare-and-swaps fail: `Near` for `Away`, and `Active` for `Wanted`. It raises the poll flags of
//!    the wanted, and waits until none is left. If there was a stopper already, it has lost the race, and yields.
//! 2. A wanted member that reaches a safepoint *yields*: it counts itself out, and waits for the epoch to change. One that
//!    wants to become active during a pause waits in the same way.
//! 3. The pause ends by making every waiter active and advancing the epoch. So each gets to run before the next pause can
//!    start, however eagerly that is asked for.
//! 4. If some member does not yield in time, the stop is called off in the same way, and its thread is named.
//!
//! A member's writes reach the pause through its status or the lock, and the pause's come back through the lock or the
//! epoch. A member lowers its poll flag before it reads its status, and a stopper raises it after writing that; both
//! swap the flag, so either the member sees that it is wanted, or the flag stays up.
//!
//! No code that can panic runs between two changes that belong together.

mod fork;
mod records;
#[cfg(all(test, not(loom)))]
mod tests;

use std::cell::Cell;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, PoisonError};
use std::thread::Thread;
use std::time::Duration;

pub(crate) use self::records::MemberId;
use self::records::{Record, Records, Status};
use crate::events::ThreadName;
use crate::os::{self, Instant, PerProcess, Shield};
use crate::small::IS_ALONE;
use crate::sync::fatal;
use crate::sync::modelled::atomic::{AtomicU64, AtomicUsize};
use crate::sync::modelled::{Condvar, IS_MODEL, Mutex, lock, lock_unshielded};

/// Most pauses end, and most threads stop, sooner than a sleeping thread wakes. So waits spin this long first. Longer
/// burns a core that the awaited thread may need.
const SPIN: Duration = Duration::from_micros(if IS_MODEL { 0 } else { 100 });

/// A member's poll flag.
pub(crate) trait Poll {
    fn swap_poll(&self, raised: bool, order: Ordering);

    #[inline]
    fn set_poll(&self, raised: bool) {
        // Whoever lowers the flag acquires what was written before any raising of it.
        self.swap_poll(raised, AcqRel);
    }
}

#[derive(Default)]
struct Table {
    /// The members so far.
    count: usize,
    /// Members whose owners have gone. Their logs still count, so they are handed on rather than dropped.
    unowned: Vec<MemberId>,
    listed: Vec<MemberId>,
    waiting: Vec<MemberId>,
    stopper: Option<MemberId>,
    /// The thread that counted out the last wanted member.
    last_to_stop: Option<ThreadName>,
}

pub(crate) struct Safepoints<T> {
    records: Records<T>,
    table: Mutex<Table>,
    /// The wanted members. Written under the lock; read without it by the stopper.
    wanted: AtomicUsize,
    /// As `wanted`, for the waiters. It counts the stops that have ended.
    epoch: AtomicU64,
    all_stopped: PerProcess<WaitQueue>,
    resumed: PerProcess<WaitQueue>,
    /// Whether a fork has left this process with the heap in an unknown state.
    is_lost: std::sync::atomic::AtomicBool,
}

/// The outcome of asking for a pause.
pub(crate) enum Stop<'a, T> {
    Stopped(Stopped<'a, T>),
    /// Another thread's pause came first, and is over.
    Yielded,
    /// These threads did not stop.
    TimedOut(Vec<String>),
}

/// Every other member is stopped until this is dropped.
pub(crate) struct Stopped<'a, T> {
    safepoints: &'a Safepoints<T>,
    /// The members that have run since they were last dismissed, each with its last thread, unless that was exiting.
    pub members: Vec<(Arc<T>, Option<Thread>)>,
    /// How many of them were running.
    pub running: usize,
    /// How long they took to stop, and which was the last, until a pause has reported it.
    pub waited: Cell<(Duration, Option<ThreadName>)>,
    _shield: Shield,
}

impl<T> Default for Safepoints<T> {
    fn default() -> Self {
        Self {
            records: Records::default(),
            table: Mutex::new(Table::default()),
            wanted: AtomicUsize::new(0),
            epoch: AtomicU64::new(0),
            all_stopped: PerProcess::default(),
            resumed: PerProcess::default(),
            is_lost: false.into(),
        }
    }
}

impl<T: Poll> Safepoints<T> {
    /// An inactive member: one that was given up, or else a new one.
    pub fn register(&self, create: impl FnOnce(MemberId) -> T) -> Arc<T> {
        self.refuse_if_lost();
        let mut table = lock(&self.table);
        let id = table.unowned.pop().unwrap_or_else(|| {
            let id = self.records.add(table.count, create);
            table.count += 1;
            id
        });
        Arc::clone(self.records[id].member())
    }

    /// Gives up an inactive member.
    pub fn unregister(&self, id: MemberId) {
        lock(&self.table).unowned.push(id);
    }

    /// Makes a member active on this thread, after any pause that is under way.
    #[inline]
    pub fn enter(&self, id: MemberId) {
        self.records[id].take_for_this_thread();
        if let Some(epoch) = self.admit(id) {
            self.wait_for_resume(epoch);
        }
        self.give_way_to_fork(id);
    }

    /// Makes a member active, or else a waiter for the end of the epoch that it returns.
    #[inline]
    fn admit(&self, id: MemberId) -> Option<u64> {
        // Acquires from `leave`, which may have run on another thread. For the total order, see `os::fork_is_pending`.
        if self.records[id].change(Status::Near, Status::Active, SeqCst) { None } else { self.admit_under_lock(id) }
    }

    #[cold]
    fn admit_under_lock(&self, id: MemberId) -> Option<u64> {
        self.refuse_if_lost();
        let table = &mut *lock(&self.table);
        if self.records[id].status() != Status::Away {
            fatal("a mutator became active on two threads");
        }
        if table.stopper.is_some() {
            return Some(self.make_wait(table, id));
        }
        self.activate(table, id);
        None
    }

    #[inline]
    pub fn leave(&self, id: MemberId) {
        // Release pairs with `admit`, and with the stopper's exchange.
        if !self.records[id].change(Status::Active, Status::Near, Release) {
            self.leave_under_lock(id);
        }
    }

    #[cold]
    fn leave_under_lock(&self, id: MemberId) {
        let mut table = lock(&self.table);
        // The stop may have been called off meanwhile.
        if !self.records[id].change(Status::Active, Status::Near, Release) {
            self.count_out(&mut table, id);
        }
    }

    /// Takes a wanted member off the stopper's hands, on its own thread.
    fn count_out(&self, table: &mut Table, id: MemberId) {
        self.records[id].set_status(Status::Away);
        if self.wanted.fetch_sub(1, Relaxed) == 1 && os::HAS_THREADS {
            self.all_stopped.wake_all();
            table.last_to_stop = Some(ThreadName::of_this_thread());
        }
    }

    fn make_wait(&self, table: &mut Table, id: MemberId) -> u64 {
        self.records[id].set_status(Status::Waiting);
        table.waiting.push(id);
        self.epoch.load(Relaxed)
    }

    fn wait_for_resume(&self, epoch: u64) {
        // Acquire pairs with the release in `resume`.
        self.resumed.wait_while(Duration::MAX, || self.epoch.load(Acquire) == epoch);
    }

    /// Lowers an active member's poll flag, and sits out the pause that it was raised for, if any.
    pub fn poll(&self, id: MemberId) {
        self.records[id].member().set_poll(false);
        if self.records[id].status() == Status::Wanted {
            self.yield_if_wanted(id);
        }
        self.give_way_to_fork(id);
    }

    fn yield_if_wanted(&self, id: MemberId) {
        let mut table = lock(&self.table);
        if self.records[id].status() == Status::Wanted {
            self.count_out(&mut table, id);
            let epoch = self.make_wait(&mut table, id);
            drop(table);
            self.wait_for_resume(epoch);
        }
    }

    /// Stops every member but the active `id`.
    pub fn stop(&self, id: MemberId, timeout: Duration) -> Stop<'_, T> {
        self.refuse_if_lost();
        self.give_way_to_fork(id);
        let mut table = lock(&self.table);
        if table.stopper.is_some() {
            drop(table);
            self.yield_if_wanted(id);
            self.give_way_to_fork(id);
            return Stop::Yielded;
        }
        table.stopper = Some(id);
        let others = table.listed.iter().filter(|&&other| other != id);
        let wanted = others.filter(|&&other| self.records[other].summon()).count();
        assert!(!IS_ALONE || wanted == 0);
        self.wanted.store(wanted, Relaxed);
        drop(table);
        let others_run = || !IS_ALONE && self.wanted.load(Relaxed) > 0;
        let asked = (wanted > 0).then(Instant::now);
        self.all_stopped.wait_while(timeout, others_run);
        let waited = asked.map_or(Duration::ZERO, |asked| asked.elapsed());

        let _shield = Shield::new();
        let table = &mut *lock(&self.table);
        if others_run() {
            let listed = table.listed.iter().map(|&other| &self.records[other]);
            let late: Vec<&Record<T>> =
                listed.filter(|record| record.change(Status::Wanted, Status::Active, Relaxed)).collect();
            self.resume(table);
            return Stop::TimedOut(late.into_iter().map(Record::thread_name).collect());
        }
        let listed = table.listed.iter().map(|&id| &self.records[id]);
        let members = listed.map(|record| (Arc::clone(record.member()), record.thread())).collect();
        let waited = Cell::new((waited, table.last_to_stop.take()));
        Stop::Stopped(Stopped { safepoints: self, members, running: wanted + 1, waited, _shield })
    }

    /// Raises the flag of every member that can run without taking the lock, which tells the others.
    pub fn raise_polls(&self) {
        lock(&self.table).listed.iter().for_each(|&id| self.records[id].member().set_poll(true));
    }

    /// Calls `visit` on every member that is running, or is about to be.
    pub fn for_each_running(&self, visit: impl Fn(&T)) {
        let table = lock(&self.table);
        let records = table.listed.iter().map(|&id| &self.records[id]).filter(|record| record.is_running());
        records.chain(table.waiting.iter().map(|&id| &self.records[id])).for_each(|record| visit(record.member()));
    }

    /// Every member. Only the heap's last owner may look into them without a pause.
    pub fn members(&self) -> Vec<Arc<T>> {
        self.records.all().map(|(_, record)| Arc::clone(record.member())).collect()
    }
}

impl<T> Safepoints<T> {
    fn activate(&self, table: &mut Table, id: MemberId) {
        self.records[id].set_status(Status::Active);
        self.records[id].list(id, &mut table.listed);
    }

    fn resume(&self, table: &mut Table) {
        let mut waiting = std::mem::take(&mut table.waiting);
        table.stopper.take().into_iter().chain(waiting.drain(..)).for_each(|id| self.activate(table, id));
        table.waiting = waiting;
        self.wanted.store(0, Relaxed);
        self.epoch.fetch_add(1, Release);
        self.resumed.wake_all();
    }
}

impl<T> Stopped<'_, T> {
    /// Lets later pauses pass the members by, until they run again. This one has taken all that they held.
    pub fn dismiss_members(&self) {
        lock(&self.safepoints.table).listed.drain(..).for_each(|id| self.safepoints.records[id].unlist());
    }
}

impl<T> Drop for Stopped<'_, T> {
    fn drop(&mut self) {
        self.safepoints.resume(&mut lock(&self.safepoints.table));
    }
}

/// Where threads sleep until an atomic changes.
struct WaitQueue {
    sleepers: Mutex<usize>,
    condvar: Condvar,
}

impl Default for WaitQueue {
    fn default() -> Self {
        Self { sleepers: Mutex::new(0), condvar: Condvar::new() }
    }
}

impl WaitQueue {
    fn wait_while(&self, timeout: Duration, condition: impl Fn() -> bool) {
        if !condition() || !os::HAS_THREADS {
            return;
        }
        let start = Instant::now();
        while start.elapsed() < SPIN {
            std::thread::yield_now();
            if !condition() {
                return;
            }
        }
        let mut sleepers = lock_unshielded(&self.sleepers);
        *sleepers += 1;
        *self
            .condvar
            .wait_timeout_while(sleepers, timeout, |_| condition())
            .unwrap_or_else(PoisonError::into_inner)
            .0 -= 1;
    }

    /// For after the change.
    fn wake_all(&self) {
        if os::HAS_THREADS && *lock_unshielded(&self.sleepers) > 0 {
            self.condvar.notify_all();
        }
    }
}
