//! Stopping every mutator for a pause.
//!
//! A member is *active* while a thread runs on it, and may then hold references that a pause would invalidate.
//!
//! 1. A thread that wants a pause sets `stopping`, raises every active member's poll flag, and waits until it is the
//!    only active member. If `stopping` was set already, it has lost the race, and yields like any other.
//! 2. A member that sees its flag at a safepoint *yields*: it counts itself out, and waits for the epoch to change.
//!    One that wants to become active during a pause waits in the same way.
//! 3. The pause ends by counting every waiter back in and advancing the epoch. So each gets to run before the next
//!    pause can start, however eagerly that is asked for.
//! 4. If some member does not yield in time, the stop is called off in the same way, and its thread is named.
//!
//! All of this is under one lock, which is also what orders a mutator's writes before the pause's reads, and back. The
//! poll flag is only a hint to come and take the lock, so it is relaxed; it is lowered under the lock, so that no
//! request is lost.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crate::sync::fatal;
use crate::sync::modelled::atomic::{AtomicU64, AtomicUsize};
use crate::sync::modelled::{Condvar, IS_MODEL, Mutex, MutexGuard, lock_unshielded as lock};

/// Most pauses end, and most threads stop, sooner than a sleeping thread wakes. So waits spin this long first.
const SPIN: Duration = Duration::from_micros(if IS_MODEL { 0 } else { 100 });

/// A member's poll flag.
pub(crate) trait Poll {
    fn set_poll(&self, raised: bool);
}

/// A member's place in the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct MemberId(usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Status {
    Inactive,
    Active,
    /// It becomes active when the pause ends.
    Waiting,
}

struct Member<T> {
    state: Arc<T>,
    status: Status,
    /// The thread that last ran on it.
    thread: Thread,
}

struct Table<T> {
    members: Vec<Member<T>>,
    /// Members whose owners have gone. Their logs still count, so they are handed on rather than dropped.
    unowned: Vec<MemberId>,
    stopping: bool,
    sleepers: usize,
}

pub(crate) struct Safepoints<T> {
    table: Mutex<Table<T>>,
    /// Written under the lock; read without it by threads that spin.
    active: AtomicUsize,
    /// As `active`. It counts the stops that have ended.
    epoch: AtomicU64,
    all_stopped: Condvar,
    resumed: Condvar,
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
    /// Every member, with the thread that last ran on it.
    pub members: Vec<(Arc<T>, Thread)>,
    /// How many of them were running.
    pub running: usize,
}

impl<T> Default for Safepoints<T> {
    fn default() -> Self {
        Self {
            table: Mutex::new(Table { members: Vec::new(), unowned: Vec::new(), stopping: false, sleepers: 0 }),
            active: AtomicUsize::new(0),
            epoch: AtomicU64::new(0),
            all_stopped: Condvar::new(),
            resumed: Condvar::new(),
        }
    }
}

impl<T: Poll> Safepoints<T> {
    /// An inactive member: one that was given up, or else a new one.
    pub fn register(&self, create: impl FnOnce(MemberId) -> T) -> Arc<T> {
        let mut table = lock(&self.table);
        let id = table.unowned.pop().unwrap_or_else(|| {
            let id = MemberId(table.members.len());
            table.members.push(Member {
                state: Arc::new(create(id)),
                status: Status::Inactive,
                thread: std::thread::current(),
            });
            id
        });
        Arc::clone(&table.members[id.0].state)
    }

    /// Gives up an inactive member.
    pub fn unregister(&self, id: MemberId) {
        lock(&self.table).unowned.push(id);
    }

    /// Makes a member active on this thread, after any pause that is under way.
    pub fn enter(&self, id: MemberId) {
        let mut table = lock(&self.table);
        let member = &mut table.members[id.0];
        if member.status != Status::Inactive {
            fatal("a mutator became active on two threads");
        }
        member.thread = std::thread::current();
        if table.stopping {
            return self.wait_for_resume(table, id);
        }
        table.members[id.0].status = Status::Active;
        self.active.fetch_add(1, Relaxed);
    }

    pub fn leave(&self, id: MemberId) {
        self.count_out(&mut lock(&self.table), id);
    }

    fn count_out(&self, table: &mut Table<T>, id: MemberId) {
        table.members[id.0].status = Status::Inactive;
        if self.active.fetch_sub(1, Relaxed) == 2 && table.stopping {
            self.all_stopped.notify_one();
        }
    }

    /// Lowers an active member's poll flag, and sits out the pause that it was raised for, if any.
    pub fn poll(&self, id: MemberId) {
        let mut table = lock(&self.table);
        table.members[id.0].state.set_poll(false);
        if table.stopping {
            self.count_out(&mut table, id);
            self.wait_for_resume(table, id);
        }
    }

    fn wait_for_resume(&self, mut table: MutexGuard<'_, Table<T>>, id: MemberId) {
        table.members[id.0].status = Status::Waiting;
        let epoch = self.epoch.load(Relaxed);
        drop(table);
        let is_paused = || self.epoch.load(Relaxed) == epoch;
        spin_while(is_paused);
        let mut table = lock(&self.table);
        table.sleepers += 1;
        self.resumed.wait_while(table, |_| is_paused()).unwrap_or_else(PoisonError::into_inner).sleepers -= 1;
    }

    /// Stops every member but the active `id`.
    pub fn stop(&self, id: MemberId, timeout: Duration) -> Stop<'_, T> {
        let mut table = lock(&self.table);
        if table.stopping {
            self.count_out(&mut table, id);
            self.wait_for_resume(table, id);
            return Stop::Yielded;
        }
        table.stopping = true;
        let running = self.active.load(Relaxed);
        let others_run = || self.active.load(Relaxed) > 1;
        if others_run() {
            table.others(id).for_each(|member| member.state.set_poll(true));
            drop(table);
            spin_while(others_run);
            let waited = self.all_stopped.wait_timeout_while(lock(&self.table), timeout, |_| others_run());
            table = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        if others_run() {
            let names = table.others(id).map(|member| name_of(&member.thread)).collect();
            self.resume(table);
            return Stop::TimedOut(names);
        }
        let members = table.members.iter().map(|member| (Arc::clone(&member.state), member.thread.clone())).collect();
        Stop::Stopped(Stopped { safepoints: self, members, running })
    }

    /// Calls `visit` on every member that is running, or is about to be.
    pub fn for_each_running(&self, visit: impl Fn(&T)) {
        let table = lock(&self.table);
        table.members.iter().filter(|member| member.status != Status::Inactive).for_each(|member| visit(&member.state));
    }

    /// Every member. Only the heap's last owner may look into them without a pause.
    pub fn members(&self) -> Vec<Arc<T>> {
        lock(&self.table).members.iter().map(|member| Arc::clone(&member.state)).collect()
    }
}

impl<T> Safepoints<T> {
    fn resume(&self, mut table: MutexGuard<'_, Table<T>>) {
        table.stopping = false;
        for member in table.members.iter_mut().filter(|member| member.status == Status::Waiting) {
            member.status = Status::Active;
            self.active.fetch_add(1, Relaxed);
        }
        self.epoch.fetch_add(1, Relaxed);
        if table.sleepers > 0 {
            self.resumed.notify_all();
        }
    }
}

impl<T> Table<T> {
    fn others(&self, id: MemberId) -> impl Iterator<Item = &Member<T>> {
        let members = self.members.iter().enumerate();
        members
            .filter(move |(index, member)| *index != id.0 && member.status == Status::Active)
            .map(|(_, member)| member)
    }
}

impl<T> Drop for Stopped<'_, T> {
    fn drop(&mut self) {
        self.safepoints.resume(lock(&self.safepoints.table));
    }
}

fn spin_while(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while condition() && start.elapsed() < SPIN {
        std::thread::yield_now();
    }
}

fn name_of(thread: &Thread) -> String {
    thread.name().map_or_else(|| format!("{:?}", thread.id()), str::to_owned)
}
