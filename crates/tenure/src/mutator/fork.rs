//! What becomes of the other threads' mutators in a forked child.
//!
//! They stay inactive. Their logs and buffers go to the next pause as usual, and their roots live on, but for frames on a
//! stack that the C library will hand to another thread.
//!
//! One that was caught running may have been between a store and its barrier, between allocating an object and writing
//! its header, or in the middle of adding to a log. So its logs are forgotten unread, and the next pause is a full
//! collection, which only follows references. Conservative roots and the checking collector have to walk the heap, so with
//! those the child cannot use it.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::root_table::{RootBlock, RootNode};
use super::{Local, Logs, Pause, World};
use crate::address::Address;
use crate::memory::{CARD, CardState};
use crate::os::{self, Motion, Participant};

/// How the C library learns that a mutator's root callback has lost its thread, whose stack it may have been reading.
#[derive(Debug, Default)]
pub struct CallbackThread {
    /// Whether the mutator has a callback, and the thread that last ran on it is alive.
    pub is_alive: AtomicBool,
    /// Set in a child that lacks that thread.
    pub is_lost: AtomicBool,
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
        let is_unwalkable = Cell::new(false);
        self.safepoints.forget_other_threads(|local, thread, was_running| {
            if was_running {
                local.forget_logs();
                self.is_torn.store(true, Relaxed);
            }
            if was_running && (self.options.conservative_roots || self.options.checks_roots_and_barriers) {
                is_unwalkable.set(true);
            } else if self.options.conservative_roots {
                local.stack.hide_frames();
            }
            if was_running || !os::stack_outlasts_fork(thread) {
                local.lose_thread();
            }
        });
        if is_unwalkable.get() {
            self.safepoints.mark_lost();
        }
    }
}

impl Local {
    fn lose_thread(&self) {
        // Most are parked tasks with nothing to lose, and a write would copy their pages.
        if self.has_frames_on_thread.get() && self.frames.get() != Address::NULL {
            self.frames.set(Address::NULL);
        }
        if self.callback_thread.is_alive.load(Relaxed) {
            self.callback_thread.is_lost.store(true, Relaxed);
        }
    }

    fn forget_logs(&self) {
        // SAFETY: this is the only thread, and whoever had the logs borrowed is gone.
        unsafe {
            std::ptr::from_ref(&self.logs).cast_mut().write(RefCell::default());
            std::ptr::from_ref(&self.old_buffers).cast_mut().write(RefCell::default());
            self.tlab.forget();
        }
    }
}

impl World {
    /// Says whether a fork has torn the heap, and if so clears the marks on the cards and roots that no log names any
    /// longer. The pause is a full collection, and `logs` are all that it has been handed.
    pub fn mend_tear(&self, pause: &Pause<'_>, logs: &mut Logs) -> bool {
        let is_torn = os::HAS_THREADS && self.is_torn.swap(false, Relaxed);
        if is_torn {
            let memory = &self.memory;
            let cards = memory.region_table.committed_parts(memory.span).flat_map(|part| part.pieces(CARD));
            let dirty = cards.filter(|card| memory.cards.is(card.start, CardState::Dirty));
            dirty.for_each(|card| memory.cards.set(card.start, CardState::Clean));
            let nodes = self.roots.blocks(pause).into_iter().flat_map(RootBlock::nodes);
            logs.roots = RootNode::unlist_all(nodes);
        }
        is_torn
    }
}
