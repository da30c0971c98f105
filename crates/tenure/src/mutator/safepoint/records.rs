//! What the protocol keeps for each member, where the member's own thread finds it without a lock.

use std::ops::Index;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;

use super::Poll;
use crate::os;
use crate::sync::lock;
use crate::sync::modelled::atomic::AtomicU8;

/// A member's place in the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct MemberId(usize);

/// Only the changes between `Near` and `Active` are made without the lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// Inactive, and it must take the lock to become active.
    Away,
    /// Inactive and listed, and no stop has begun since it left.
    Near,
    Active,
    /// Active, and the stopper is waiting for it.
    Wanted,
    /// It becomes active when the pause ends.
    Waiting,
}

impl Status {
    fn of(bits: u8) -> Self {
        [Self::Away, Self::Near, Self::Active, Self::Wanted, Self::Waiting][usize::from(bits)]
    }
}

/// It shares no cache line.
#[repr(align(128))]
pub(super) struct Record<T> {
    member: OnceLock<Arc<T>>,
    status: AtomicU8,
    /// Written under the lock.
    is_listed: AtomicBool,
    /// The `os::thread_key` of the thread that last ran on it, and that thread.
    pub thread_key: AtomicU64,
    thread: Mutex<Option<Thread>>,
    /// Whether a fork need not wait for it, because it has not polled since one gave up.
    pub is_excused: AtomicBool,
}

impl<T> Record<T> {
    fn vacant() -> Self {
        Self {
            member: OnceLock::new(),
            status: AtomicU8::new(Status::Away as u8),
            is_listed: false.into(),
            thread_key: 0.into(),
            thread: Mutex::new(None),
            is_excused: false.into(),
        }
    }

    #[inline]
    pub fn member(&self) -> &Arc<T> {
        self.member.get().expect("an id is that of a member")
    }

    #[inline]
    pub fn status(&self) -> Status {
        Status::of(self.status.load(Relaxed))
    }

    pub fn is_running(&self) -> bool {
        // For the total order, see `os::fork_is_pending`.
        matches!(Status::of(self.status.load(SeqCst)), Status::Active | Status::Wanted)
    }

    /// For the lock's holder, and a status that the member cannot change by itself.
    pub fn set_status(&self, status: Status) {
        self.status.swap(status as u8, Relaxed);
    }

    #[inline]
    pub fn change(&self, from: Status, to: Status, order: Ordering) -> bool {
        self.status.compare_exchange(from as u8, to as u8, order, Relaxed).is_ok()
    }

    /// Sends the member to the lock the next time that it comes or goes. Says whether it is active, and now wanted.
    pub fn summon(&self) -> bool
    where
        T: Poll,
    {
        // Acquire pairs with the release in `Safepoints::leave`.
        let before = self.status.fetch_update(Acquire, Acquire, |bits| match Status::of(bits) {
            Status::Near => Some(Status::Away as u8),
            Status::Active => Some(Status::Wanted as u8),
            _ => None,
        });
        let is_wanted = before == Ok(Status::Active as u8);
        if is_wanted {
            self.member().set_poll(true);
        }
        is_wanted
    }

    pub fn list(&self, id: MemberId, listed: &mut Vec<MemberId>) {
        if !self.is_listed.swap(true, Relaxed) {
            listed.push(id);
        }
    }

    pub fn unlist(&self) {
        self.is_listed.store(false, Relaxed);
    }

    #[inline]
    pub fn take_for_this_thread(&self) {
        let key = os::thread_key();
        if self.thread_key.load(Relaxed) != key {
            let thread = os::current_thread();
            *lock(&self.thread) = thread;
            self.thread_key.store(key, Relaxed);
        }
    }

    pub fn thread(&self) -> Option<Thread> {
        lock(&self.thread).clone()
    }

    pub fn thread_name(&self) -> String {
        let Some(thread) = self.thread() else { return "a thread that is exiting".to_owned() };
        thread.name().map_or_else(|| format!("{:?}", thread.id()), str::to_owned)
    }
}

/// A list that grows without moving: each row is twice as long as the one before.
pub(super) struct Records<T>([OnceLock<Box<[Record<T>]>>; 32]);

impl<T> Default for Records<T> {
    fn default() -> Self {
        Self([const { OnceLock::new() }; 32])
    }
}

impl MemberId {
    #[inline]
    fn row_and_place(self) -> (usize, usize) {
        let row = (self.0 + 1).ilog2() as usize;
        (row, self.0 + 1 - (1 << row))
    }
}

impl<T> Records<T> {
    /// Adds the member that comes after `count` others.
    pub fn add(&self, count: usize, create: impl FnOnce(MemberId) -> T) -> MemberId {
        let id = MemberId(count);
        let (row, place) = id.row_and_place();
        let records = self.0[row].get_or_init(|| (0..1usize << row).map(|_| Record::vacant()).collect());
        records[place].member.get_or_init(|| Arc::new(create(id)));
        id
    }

    pub fn all(&self) -> impl Iterator<Item = (MemberId, &Record<T>)> {
        let records =
            self.0.iter().map_while(OnceLock::get).flatten().take_while(|record| record.member.get().is_some());
        (0..).map(MemberId).zip(records)
    }
}

impl<T> Index<MemberId> for Records<T> {
    type Output = Record<T>;

    #[inline]
    fn index(&self, id: MemberId) -> &Record<T> {
        let (row, place) = id.row_and_place();
        &self.0[row].get().expect("an id is that of a member")[place]
    }
}
