//! Bringing the members to rest for a fork, and going on without their threads in the child.
//!
//! A fork is no stop: it may come from any thread, at any stage of one, and must not wait long. It only raises the poll
//! flags, and a member that then finds it pending leaves until it is over. The child reads from the statuses who did.

use std::sync::atomic::Ordering::Relaxed;

use super::records::{Record, Status};
use super::{MemberId, Poll, Safepoints, Table};
use crate::os::{self, Motion};
use crate::sync::fatal;
use crate::sync::modelled::lock;

impl<T: Poll> Safepoints<T> {
    /// For an active member at a safepoint.
    #[inline]
    pub(super) fn give_way_to_fork(&self, id: MemberId) {
        self.records[id].is_excused.store(false, Relaxed);
        if os::fork_is_pending() {
            self.sit_out_fork(id);
        }
    }

    #[cold]
    fn sit_out_fork(&self, id: MemberId) {
        self.leave(id);
        if let Some(epoch) = os::wait_for_fork(|| self.admit(id)) {
            self.wait_for_resume(epoch);
            self.give_way_to_fork(id);
        }
    }

    /// The members that are running the host's code, or may be.
    fn in_motion<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Record<T>> {
        let others = table.listed.iter().filter(|&&id| table.stopper != Some(id));
        others.map(|&id| &self.records[id]).filter(|record| record.is_running())
    }

    pub fn excuse_from_forks(&self, only_this_thread: bool) {
        let table = lock(&self.table);
        let excused = self
            .in_motion(&table)
            .filter(|record| !only_this_thread || record.thread_key.load(Relaxed) == os::thread_key());
        excused.for_each(|record| record.is_excused.store(true, Relaxed));
    }

    pub fn settle_for_fork(&self) -> Motion {
        let table = lock(&self.table);
        if table.stopper.is_some() && self.wanted.load(Relaxed) == 0 {
            return Motion::Pausing;
        }
        let mut motion = Motion::AtRest;
        for record in self.in_motion(&table) {
            if record.thread_key.load(Relaxed) == os::thread_key() {
                // It has had its turn, so the next fork does wait for it.
                record.is_excused.store(false, Relaxed);
                continue;
            }
            record.member().set_poll(true);
            if !record.is_excused.load(Relaxed) {
                motion = Motion::Running;
            }
        }
        motion
    }

    /// For a child, in which no pause is under way: calls off any stop, and makes the other threads' members inactive.
    /// `abandon` gets each of those, the key of its thread, and whether that was caught running.
    pub fn forget_other_threads(&self, abandon: impl Fn(&T, u64, bool)) {
        let table = &mut *lock(&self.table);
        for (id, record) in self.records.all() {
            let (thread, status) = (record.thread_key.load(Relaxed), record.status());
            if thread == os::thread_key() {
                record.change(Status::Wanted, Status::Active, Relaxed);
            } else {
                abandon(record.member(), thread, record.is_running() && table.stopper != Some(id));
                if status != Status::Away {
                    record.set_status(Status::Away);
                }
            }
        }
        table.stopper = None;
        table.waiting.clear();
        self.wanted.store(0, Relaxed);
    }

    /// For a child in which a pause may be half done, and any lock held.
    pub fn mark_lost(&self) {
        self.is_lost.store(true, Relaxed);
        self.records.all().for_each(|(_, record)| _ = record.change(Status::Near, Status::Away, Relaxed));
    }

    pub fn is_lost(&self) -> bool {
        os::HAS_THREADS && self.is_lost.load(Relaxed)
    }

    pub(super) fn refuse_if_lost(&self) {
        if self.is_lost() {
            fatal(
                "this process was forked while a listener or a signal handler held up the collector, or while a thread \
                 with conservative or checked roots reached no safepoint, so it cannot use the heaps that it inherited",
            );
        }
    }
}
