//! What becomes of the other threads' mutators in a forked child.
//!
//! They stay inactive. Their logs and buffers go to the next pause as usual, and their roots live on, but for frames on a
//! stack that the C library will hand to another thread.
//!
//! One that was caught running may have been between a store and its barrier, or between allocating an object and writing
//! its header. Neither matters to a full collection, which only follows references, so the next pause is one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Local, World};
use crate::address::Address;
use crate::os::{self, Motion, Participant};

/// How the C library learns that a mutator's root callback has lost its thread, whose stack it may have been reading.
#[derive(Debug, Default)]
pub struct Tie {
    /// Whether the mutator has a callback, and the thread that last ran on it is alive.
    pub is_tied: AtomicBool,
    /// Set in a child that lacks that thread.
    pub is_broken: AtomicBool,
}

impl Participant for World {
    fn excuse_this_thread(&self) {
        if !self.safepoints.is_lost() {
            self.safepoints.excuse_from_forks(true);
        }
    }

    fn settle(&self) -> Motion {
        if self.safepoints.is_lost() { Motion::AtRest } else { self.safepoints.settle_for_fork() }
    }

    fn excuse_the_rest(&self) {
        if !self.safepoints.is_lost() {
            self.safepoints.excuse_from_forks(false);
        }
    }

    fn continue_in_child(&self, is_whole: bool) {
        if !is_whole || self.safepoints.is_lost() {
            return self.safepoints.mark_lost();
        }
        self.safepoints.forget_other_threads(|local, thread, was_running| {
            if was_running {
                local.salvage_logs();
                self.is_torn.store(true, Relaxed);
            }
            if was_running || !os::stack_outlasts_fork(thread) {
                local.strand();
            }
        });
    }
}

impl Local {
    fn strand(&self) {
        // Most are parked tasks with nothing to lose, and a write would copy their pages.
        if self.has_frames_on_thread.get() && self.frames.get() != Address::NULL {
            self.frames.set(Address::NULL);
        }
        if self.tie.is_tied.load(Relaxed) {
            self.tie.is_broken.store(true, Relaxed);
        }
    }

    fn salvage_logs(&self) {
        // SAFETY: this is the only thread, and whoever had the logs borrowed is gone. They are whole at every instruction.
        unsafe {
            let cell = std::ptr::from_ref(&self.logs).cast_mut();
            cell.write(std::cell::RefCell::new(self.logs.as_ptr().read()));
        }
        self.logs.borrow_mut().old_allocations.clear();
    }
}
