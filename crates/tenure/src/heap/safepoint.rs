//! The calls in which a mutator may collect: safepoints, requests, idle time, and becoming active.
//!
//! Each makes a demand of the `ladder`. The credit that it gets lapses at the next pause, which may run whenever the
//! mutator is inactive. So every call that may collect ends by making sure of it, and so does every way of becoming
//! active.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Runtime;
use super::ladder::Demand;
use super::pause::Order;
use crate::address::WORD;
use crate::error::{Need, OutOfMemory, Reason};
use crate::events::Cause;
use crate::faults::Fault;
use crate::mutator::{Active, CREDIT};

/// When collecting at every safepoint, one pause in this many is a full collection. More of them slow the run; fewer
/// move old objects more rarely.
const STRESS_PAUSES_PER_FULL: u64 = 97;
/// How much a caller wants collected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    Young,
    Full,
    /// A full collection that also clears soft references.
    LastResort,
}

impl Runtime {
    /// Takes part in any pause that is due, and secures `need` bytes of credit.
    pub fn safepoint(&self, active: &mut Active, need: usize) -> Result<(), OutOfMemory> {
        let result = active.stoppable(|active| self.serve_requests(active, need));
        let result = result.inspect_err(|error| self.note_out_of_memory(active, error));
        self.resume(active);
        result
    }

    /// What the flags make of a request for a full collection.
    pub fn effort_on_request(&self) -> Option<Effort> {
        let options = &self.world.options;
        let marks = || options.marks_on_request && self.collector().schedule_old_collection();
        (!options.ignores_requests).then(|| if marks() { Effort::Young } else { Effort::Full })
    }

    /// Runs a collection now, and meets `need`.
    pub fn collect_now(
        &self,
        active: &mut Active,
        effort: Effort,
        cause: Cause,
        need: Need,
    ) -> Result<(), OutOfMemory> {
        let awaits_own_drops = cause == Cause::Requested && self.finish_own_drops(active);
        self.run_due_drops(active);
        let cause = if effort == Effort::LastResort { Cause::LastResort } else { cause };
        let result = self.credit_for(need.heap).and_then(|credit| {
            let order = Order { is_full: effort != Effort::Young, cause, need: credit };
            active.stoppable(|active| {
                self.climb(active, Demand { order, external: need.external, insists: true, avoids_drops: false })?;
                // The timer may have put a pause of its own before this one, and found some of the dead.
                if awaits_own_drops {
                    self.finish_own_drops(active);
                }
                self.renew_credit(active, Demand::of_credit(credit))
            })
        });
        self.resume(active);
        result
    }

    /// Does what is due and whatever else fits in `time`, and says whether more time would be used.
    pub fn collect_idle(&self, active: &mut Active, time: Duration) -> bool {
        // If either leaves no credit, the next safepoint says so.
        if self.world.options.checks_roots_and_barriers {
            let _ = self.safepoint(active, 0);
            return false;
        }
        self.run_due_drops(active);
        let wants_more = active.stoppable(|active| {
            let wants_more = self.use_idle_time(active, time);
            let _ = self.renew_credit(active, Demand::of_credit(CREDIT));
            wants_more
        });
        self.resume(active);
        wants_more
    }

    /// Gives its credit to a mutator that has just become active. If memory is out, its next safepoint says so.
    #[inline]
    pub fn on_enter(&self, active: &mut Active) {
        if !active.local().has_credit(CREDIT) || self.world.options.checks_roots_and_barriers {
            self.provide_credit(active);
        }
        self.note_presence(active);
    }

    /// For a mutator that is about to become inactive. In the debugging mode, what it uses meanwhile must be pinned.
    #[inline]
    pub fn on_leave(&self, active: &mut Active) {
        if self.world.options.checks_roots_and_barriers && active.is_at_home() {
            self.provide_credit(active);
        }
    }

    #[cold]
    fn provide_credit(&self, active: &mut Active) {
        // The caller may have just taken a lock that a drop wants.
        let demand = Demand { avoids_drops: true, ..Demand::of_credit(CREDIT) };
        if self.world.options.checks_roots_and_barriers && self.world.is_stress_due() {
            // Another thread might have collected meanwhile, and a missing root must not depend on that.
            let order = Order { cause: Cause::Stress, ..demand.order };
            let _ = active.stoppable(|active| self.climb(active, Demand { order, ..demand }));
        }
        if !active.local().has_credit(CREDIT) && !self.spare_credits.give_to(active.local()) {
            let _ = active.stoppable(|active| self.renew_credit(active, demand));
        }
        active.refresh();
    }

    /// Ends a call that may have collected.
    fn resume(&self, active: &mut Active) {
        active.refresh();
        self.note_presence(active);
        // The credit that ends a pause may have drawn on the reserve, when no mutator was running to be told.
        if self.collector().is_catching_up() {
            active.local().hold_back(Duration::ZERO);
        }
    }

    #[inline]
    fn note_presence(&self, active: &Active) {
        self.note_activity();
        if self.drops.are_due() || self.monitor.is_due() {
            active.local().raise_poll();
        }
    }

    fn credit_for(&self, need: usize) -> Result<usize, OutOfMemory> {
        let limit = self.world.max_heap();
        if need > limit {
            Err(OutOfMemory::new(need, limit, Reason::TooLarge))
        } else {
            Ok(need.max(CREDIT).next_multiple_of(WORD))
        }
    }

    fn serve_requests(&self, active: &mut Active, piece: usize) -> Result<(), OutOfMemory> {
        let (world, need) = (&self.world, self.credit_for(piece)?);
        active.local().dirty_cards_of_new_arrays();
        world.safepoints.poll(active.local().id);
        world.memory.hooks.delay(Fault::HandshakeDelay);
        self.serve_delay(active);
        self.run_due_drops(active);

        let stress = world.is_stress_due().then_some(Cause::Stress);
        if let Some(cause) = world.requested_pause().or(stress) {
            let is_full = cause == Cause::Stress && world.pauses.load(Relaxed).is_multiple_of(STRESS_PAUSES_PER_FULL);
            self.climb(active, Demand { order: Order { is_full, cause, need }, ..Demand::of_credit(need) })?;
        }
        self.reduce_if_due(active);
        let wish = active.local().intentions.wish.take();
        if wish > 0
            && let Ok(both) = self.credit_for(need.saturating_add(wish))
        {
            // Whoever wished can go on without it for now, and reports the failure when it cannot.
            let _ = self.renew_credit(active, Demand::of_credit(both));
        }
        self.renew_credit(active, Demand::of_credit(need))?;
        if active.local().has_reserved(piece) { Ok(()) } else { self.reserve_between_pins(active, piece) }
    }

    /// Reserves less than a credit, where that is scattered over pieces that are too short.
    #[cold]
    fn reserve_between_pins(&self, active: &mut Active, piece: usize) -> Result<(), OutOfMemory> {
        let order = Order { is_full: true, cause: Cause::Allocation, need: CREDIT };
        self.climb(active, Demand { order, insists: true, ..Demand::of_credit(CREDIT) })?;
        self.renew_credit(active, Demand::of_credit(CREDIT))?;
        let error = || OutOfMemory::new(piece, self.world.max_heap(), Reason::Live { bytes: self.usage().used() });
        active.local().has_reserved(piece).then_some(()).ok_or_else(error)
    }
}
