//! What a mutator does at a safepoint, and how hard it tries before it is out of memory.
//!
//! A collection escalates until the mutator has its credit: the pause that the collector plans, then a full collection,
//! then one that spares nothing. The credit is taken before the others resume, so they cannot take it first. If even
//! that leaves under 2% of the heap free, or nowhere to allocate, the mutator is told that memory is out, rather than
//! collect for ever.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Runtime;
use super::pause::Order;
use crate::address::WORD;
use crate::collect::Graveyard;
use crate::error::{OutOfMemory, Reason};
use crate::events::{Cause, Event, PauseKind};
use crate::faults::{Fault, Rare};
use crate::mutator::{Active, CREDIT, Local, Pause, Stop};
use crate::sync::{abort_on_panic, lock};

/// When collecting at every safepoint, one pause in this many is a full collection.
const STRESS_PAUSES_PER_FULL: u64 = 97;
/// A slowed mutator looks this often for a pause that it should run.
const DELAY_STEP: Duration = Duration::from_micros(100);

/// How much a caller wants collected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    Young,
    Full,
    /// A full collection that also clears soft references.
    LastResort,
}

/// What one stop of the world came to.
struct Stopover {
    /// The last pause that ran in it.
    kind: Option<PauseKind>,
    spared_something: bool,
    has_credit: bool,
    can_allocate_freely: bool,
    /// The bytes that it left free, and those in use.
    available: usize,
    used: usize,
}

impl Runtime {
    /// Takes part in any pause that is due, and secures `need` bytes of credit.
    pub fn safepoint(&self, active: &mut Active, need: usize) -> Result<(), OutOfMemory> {
        let result = self.serve_requests(active, need).inspect_err(|error| self.note_out_of_memory(active, error));
        active.refresh();
        result
    }

    /// Runs a collection now, and secures `need` bytes of credit.
    pub fn collect_now(
        &self,
        active: &mut Active,
        effort: Effort,
        cause: Cause,
        need: usize,
    ) -> Result<(), OutOfMemory> {
        self.drop_mail(active);
        let cause = if effort == Effort::LastResort { Cause::LastResort } else { cause };
        let result = self
            .credit_for(need)
            .and_then(|need| self.escalate(active, Order { is_full: effort != Effort::Young, cause, need }, true));
        active.refresh();
        result
    }

    fn credit_for(&self, need: usize) -> Result<usize, OutOfMemory> {
        let limit = self.world.max_heap();
        if need > limit {
            Err(OutOfMemory::new(need, limit, Reason::TooLarge))
        } else {
            Ok(need.max(CREDIT).next_multiple_of(WORD))
        }
    }

    fn serve_requests(&self, active: &mut Active, need: usize) -> Result<(), OutOfMemory> {
        let (world, need) = (&self.world, self.credit_for(need)?);
        world.safepoints.poll(active.local().id);
        world.memory.hooks.delay(Fault::HandshakeDelay);
        self.wait_for_marking(active);
        self.drop_mail(active);
        let mut graveyard = Graveyard::default();
        graveyard.root_values = world.roots.take_orphans();
        self.run_drops(active, graveyard);

        let mut cause = world.requested_pause().or(world.options.collect_at_every_safepoint.then_some(Cause::Stress));
        while let Some(cause) =
            cause.take().or_else(|| (!active.local().secure_credit(self, need)).then_some(Cause::Allocation))
        {
            let is_full = cause == Cause::Stress && world.pauses.load(Relaxed).is_multiple_of(STRESS_PAUSES_PER_FULL);
            self.escalate(active, Order { is_full, cause, need }, false)?;
        }
        Ok(())
    }

    /// Serves the delay by which the collector slows a mutator that allocates faster than it can mark.
    fn wait_for_marking(&self, active: &mut Active) {
        let delay = Duration::from_nanos(active.local().delay_nanos.swap(0, Relaxed));
        if !delay.is_zero() {
            self.world.memory.hooks.count(Rare::Throttled);
            let deadline = Instant::now() + delay;
            active.blocking(|| {
                while Instant::now() < deadline && !self.world.is_pause_requested() {
                    std::thread::sleep(DELAY_STEP.min(delay));
                }
            });
        }
    }

    /// Drops run inactive, because they may wait for anything.
    pub(super) fn run_drops(&self, active: &mut Active, graveyard: Graveyard) {
        if !graveyard.is_empty() {
            active.blocking(|| drop(graveyard));
        }
    }

    /// Drops this thread's values that other threads found dead.
    fn drop_mail(&self, active: &mut Active) {
        if let Some(mail) = self.world.mailbox.take() {
            active.blocking(|| drop(mail));
        }
    }

    /// Collects until the credit is secured or nothing more can be freed. Unless the caller `insists` on a pause of its
    /// own, another thread's will do.
    fn escalate(&self, active: &mut Active, mut order: Order, mut insists: bool) -> Result<(), OutOfMemory> {
        let world = &self.world;
        loop {
            let local = active.local();
            if !insists
                && lock(&self.retry_stop_at).is_some_and(|at| Instant::now() < at)
                && local.secure_credit(self, order.need)
            {
                world.withdraw_request();
                return Ok(());
            }
            world.memory.hooks.delay(Fault::HandshakeDelay);
            let mut graveyard = Graveyard::default();
            let stopover = match world.safepoints.stop(local.id, world.options.safepoint_timeout) {
                Stop::Stopped(pause) => abort_on_panic(|| self.stop_over(&pause, local, order, &mut graveyard)),
                Stop::Yielded if insists => continue,
                Stop::Yielded => return Ok(()),
                Stop::TimedOut(threads) => return self.put_off(local, order.need, threads),
            };
            let external_before_drops = world.external.bytes();
            self.run_drops(active, graveyard);

            let (external, was_full) = (world.external.bytes(), stopover.kind == Some(PauseKind::Full));
            let wants_old_collection = !was_full && world.external.wants_old_collection();
            let room = world.max_heap().saturating_sub(stopover.used);
            world.external.rearm(room, was_full || stopover.kind == Some(PauseKind::Remark));
            let is_voluntary = matches!(order.cause, Cause::Requested | Cause::Stress | Cause::Inspection);
            let is_starved = world.options.overhead_limit
                && !is_voluntary
                && (!stopover.can_allocate_freely
                    || stopover.available.saturating_sub(external) < world.max_heap() / 50);
            let next_cause =
                if wants_old_collection && (external > room / 2 || !self.collector().schedule_old_collection()) {
                    Cause::ExternalMemory
                } else if stopover.has_credit && !(was_full && is_starved) {
                    return Ok(());
                } else if !was_full || external < external_before_drops {
                    Cause::Allocation
                } else if stopover.spared_something && order.cause != Cause::LastResort {
                    Cause::LastResort
                } else {
                    return Err(OutOfMemory::new(
                        order.need,
                        world.max_heap(),
                        Reason::Live { bytes: stopover.used + external },
                    ));
                };
            (order, insists) = (Order { is_full: true, cause: next_cause, ..order }, true);
        }
    }

    /// Runs the pause, and a full collection after it if it leaves the heap in need of one.
    fn stop_over(&self, pause: &Pause<'_>, local: &Local, order: Order, graveyard: &mut Graveyard) -> Stopover {
        *lock(&self.retry_stop_at) = None;
        let mut outcome = self.run_pause(pause, local, order, graveyard);
        if outcome.as_ref().is_some_and(|outcome| outcome.result.is_err()) {
            outcome = self.run_pause(
                pause,
                local,
                Order { is_full: true, cause: Cause::EvacuationFailure, ..order },
                graveyard,
            );
        }
        let measure = || (self.collector().available(), self.collector().usage().used());
        let (room, has_credit) = (measure(), local.secure_credit(self, order.need));
        // Where memory is short, the credit itself asks for a pause. That pause would only take it away again.
        let is_for_room = matches!(self.world.requested_pause(), Some(Cause::Allocation | Cause::LargeAllocation));
        if has_credit && order.need == CREDIT && is_for_room {
            self.world.withdraw_request();
        }
        // A remark or clean-up leaves eden as full as it was, so an evacuation has yet to be tried.
        if !has_credit
            && outcome.as_ref().is_none_or(|outcome| matches!(outcome.kind, PauseKind::Remark | PauseKind::Cleanup))
        {
            return self.stop_over(pause, local, Order { cause: Cause::Allocation, ..order }, graveyard);
        }
        Stopover {
            kind: outcome.as_ref().map(|outcome| outcome.kind),
            spared_something: outcome.is_some_and(|outcome| outcome.spared_something),
            has_credit,
            can_allocate_freely: self.collector().can_allocate_freely(),
            available: room.0,
            used: room.1,
        }
    }

    /// Goes on without a collection, for as long as there is memory.
    fn put_off(&self, local: &Local, need: usize, threads: Vec<String>) -> Result<(), OutOfMemory> {
        let (world, waited) = (&self.world, self.world.options.safepoint_timeout);
        self.observers.record(Event::SafepointTimedOut { threads: &threads, waited });
        *lock(&self.retry_stop_at) = Instant::now().checked_add(waited);
        let has_credit = local.secure_credit(self, need);
        world.withdraw_request();
        if has_credit { Ok(()) } else { Err(OutOfMemory::new(need, world.max_heap(), Reason::Blocked { threads })) }
    }
}
