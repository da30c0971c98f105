//! Credit beyond the ordinary: what a mutator would like to have, and what parked ones have passed on.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{CREDIT, Local};
use crate::address::Span;
use crate::events::Cause;
use crate::sync::lock;
use crate::{object, os};

/// With no more mutators than this, each keeps its credit while it is parked. It trades the memory that they hold
/// against a slower park.
const FEW_MUTATORS: usize = 32;

/// What a mutator has told the heap about its large requests.
#[derive(Default)]
pub(crate) struct Intentions {
    /// The bytes, in one piece, that its next safepoint should make room for if it can.
    pub wish: Cell<usize>,
    /// Whether it will collect and try again if a request fails.
    pub will_retry: Cell<bool>,
    /// Whether it has yet to collect for that, and so leaves alone the external bytes that others are collecting for.
    pub gives_way: Cell<bool>,
}

/// The credits and buffers of mutators that have parked, for the next to enter. A mutator needs them whenever it is
/// active, and thousands of tasks that each kept their own would fill eden with nothing.
#[derive(Default)]
pub(crate) struct SpareCredits {
    pub mutators: AtomicUsize,
    /// Threads are dealt out over these, so that entering and parking share no lock.
    shards: [Shard; 32],
}

/// The number of pauses so far, and the spares, which the next one voids.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<(u64, Vec<Spare>)>);

/// Each is a filler.
struct Spare {
    credit: Span,
    buffer: Span,
}

impl SpareCredits {
    fn with_spares<R>(&self, local: &Local, work: impl FnOnce(&mut Vec<Spare>) -> R) -> R {
        let shard = &self.shards[os::thread_key() as usize % self.shards.len()];
        let ((pauses, spares), now) = (&mut *lock(&shard.0), local.world().pauses.load(Relaxed));
        if std::mem::replace(pauses, now) != now {
            spares.clear();
        }
        work(spares)
    }

    /// Takes the credit and the buffer of an active mutator that is about to park.
    #[inline]
    pub fn take_from(&self, local: &Local) {
        if self.mutators.load(Relaxed) > FEW_MUTATORS && local.has_reserved(CREDIT) {
            let credit = local.credit.take();
            // SAFETY: the credit is the mutator's, and holds nothing.
            unsafe { object::fill(credit) };
            if local.retire_old_buffers() {
                local.world().request_pause(Cause::Allocation);
            }
            let buffer = local.tlab.give_up();
            self.with_spares(local, |spares| spares.push(Spare { credit, buffer }));
        }
    }

    /// Gives an active mutator a spare credit, if there is one.
    pub fn give_to(&self, local: &Local) -> bool {
        let is_used = self.mutators.load(Relaxed) > FEW_MUTATORS;
        let Some(spare) = is_used.then(|| self.with_spares(local, Vec::pop)).flatten() else { return false };
        local.replace_credit(spare.credit);
        local.tlab.take_over(spare.buffer);
        if local.sampler.is_on() {
            local.aim_at_next_sample();
        }
        true
    }
}
