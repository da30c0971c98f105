//! The ladder that a mutator climbs before it is out of memory.
//!
//! A mutator has a *demand*: its credit, and perhaps room for external bytes. It stops at the first rung that meets it:
//!
//! 1. **What is free**, with no pause.
//! 2. **The pause that the collector plans.** Another thread's will do. If a full collection would break the pause goal,
//!    the mutator waits for the running cycle until there is room. Failing that it tries this rung again, and then does
//!    so for one more cycle.
//! 3. **A full collection.** It is repeated once if it has left much memory to objects that were dropped in place. From
//!    here on, and after waiting for a cycle, it also takes 2% of the limit to be free, and somewhere to allocate, or the
//!    program would do nothing but collect. That is `-XX:+UseGCOverheadLimit`, which a requested collection is spared.
//! 4. **The drops.** Dead objects keep their external bytes, the roots that they own, and perhaps their own memory,
//!    until they have been dropped. So it waits for all that were unfinished at that pause, on any thread. If that is not
//!    enough, it goes back to rung 3, until a few such rounds in a row have freed nothing.
//! 5. **A collection that spares nothing**, if the last has spared soft references or a dense prefix. Rung 4 follows again.
//! 6. **The error**, which says what holds the memory: live objects, external bytes, or drops that cannot be waited for.
//!
//! A caller may start at rung 3 or 5. A pause of rung 2 may also lead to rung 3 though the demand is met: if it has run
//! out of room to copy, or if external bytes or the next large request would soon need a full collection. On any rung,
//! threads that do not stop end the climb: the mutator goes on with what is free, or else gets an error that names them.
//!
//! The credit is taken before the others resume, so that they cannot take it first.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Runtime;
use super::drops::{Batch, Ticket};
use super::pause::{Attempt, Order};
use crate::collect::{OldCollection, PausePlan, PendingDrops};
use crate::error::{OutOfMemory, Reason};
use crate::events::{Cause, Event};
use crate::faults::{Fault, Rare};
use crate::memory::Holes;
use crate::mutator::{Active, CREDIT, Local, Pause};
use crate::os::{self, Instant};
use crate::sync::lock;

/// A full collection must leave one part in this many of the limit free. Asking for more fails programs that would fit;
/// less lets them do little but collect. It is the 2% of HotSpot's overhead limit.
const LEAST_FREE: usize = 50;
/// And one part in this many where objects can be put, and more than a credit: the ends of G1's regions are free, but
/// of no use. The trade is the same.
const LEAST_USABLE: usize = 400;
/// A credit is scattered only over holes that are one part in this many of the limit. Any full heap has a few. Asking
/// for more fails sooner among pins; less puts off an error that is due.
const LEAST_SCATTERED: usize = 32;
/// How often to wait for drops that free nothing, and for drops whose memory other threads take first. Each wait may
/// cost a full collection, so more delay the error, and fewer risk a false one.
const FRUITLESS_WAITS: u32 = 3;
const LOST_RACES: u32 = 64;
/// The cycles that are awaited before a full collection. The first may have begun before the garbage died. More would
/// only lengthen the stall.
const AWAITED_CYCLES: u32 = 2;

/// What a mutator wants of the ladder.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// The first pause, and the credit.
    pub order: Order,
    /// The bytes that it wants to own outside the heap.
    pub external: usize,
    /// Whether it wants a pause of its own, whatever is free.
    pub insists: bool,
    /// Whether it leaves drops to the next safepoint, so long as it gets its credit without them.
    pub avoids_drops: bool,
}

impl Demand {
    pub fn of_credit(need: usize) -> Self {
        let order = Order { is_full: false, cause: Cause::Allocation, need };
        Self { order, external: 0, insists: false, avoids_drops: false }
    }
}

/// What one stop of the world came to.
#[derive(Clone, Copy)]
struct StopOutcome {
    /// Of the last pause that ran in it.
    was_full: bool,
    has_judged_old: bool,
    spared_something: bool,
    has_credit: bool,
    can_allocate_freely: bool,
    /// The bytes that it left to allocate, those in use, and those owned outside the heap.
    available: usize,
    used: usize,
    external: usize,
    /// The count of external bytes that had been given up by then.
    released: usize,
    /// Whether it has left many dead objects in the heap, to be dropped there.
    has_undropped: bool,
    /// The drops, its own among them, that were unfinished during it.
    drops: Option<Ticket>,
}

/// What one climb's waits for drops have come to.
struct Waits {
    least_in_use: usize,
    fruitless: u32,
    lost: u32,
}

impl Runtime {
    /// Rung 1, and the others for as long as that is not enough.
    pub(super) fn renew_credit(&self, active: &mut Active, demand: Demand) -> Result<(), OutOfMemory> {
        while !active.local().secure_credit(self, demand.order.need) {
            self.climb(active, demand)?;
        }
        Ok(())
    }

    /// Sees the collection of the old generation through, or another that follows it, but only until there is room: the
    /// remaining mixed pauses can run between the mutator's steps. Returns whether it has secured the credit.
    fn await_old_collection(&self, active: &mut Active, demand: Demand, cause: Cause) -> bool {
        let (collector, cycles) = (self.collector(), || self.statistics().marking_cycles);
        let (last, timeout) = (cycles() + 2, self.world.options.safepoint_timeout);
        self.world.memory.hooks.count(Rare::CycleAwaited);
        collector.schedule_old_collection();
        while cycles() < last {
            if self.has_ample_room(demand, cause) {
                // Free regions need not be adjacent, so only trying tells whether a large request fits.
                let has_credit = active.local().secure_credit(self, demand.order.need);
                if has_credit || demand.order.need == CREDIT {
                    return has_credit;
                }
            }
            match collector.old_collection() {
                OldCollection::Over => break,
                OldCollection::Concurrent if !os::HAS_THREADS => unreachable!(),
                OldCollection::Concurrent => {
                    self.assist_until(active, None, || collector.old_collection() != OldCollection::Concurrent);
                }
                OldCollection::AwaitingPause => {
                    let cause = self.world.requested_pause().unwrap_or(Cause::Allocation);
                    if !self.pause_if_easy(active, false, cause, timeout, !demand.avoids_drops) {
                        break;
                    }
                }
            }
        }
        false
    }

    /// Whether there is room for the demand and a margin, and the `cause` of waiting for more has passed.
    fn has_ample_room(&self, demand: Demand, cause: Cause) -> bool {
        let (limit, used, mut available) = (self.world.max_heap(), self.usage().used(), self.collector().available());
        // External bytes are admitted by what is in use, which counts freed regions until the clean-up pause.
        if demand.external > 0 || self.world.external.bytes() > 0 {
            available = available.min(limit.saturating_sub(used));
        }
        let available =
            available.saturating_sub(demand.order.need.saturating_sub(CREDIT).saturating_add(demand.external));
        self.for_large_requests(available) > limit / (LEAST_FREE / 2)
            && match cause {
                Cause::ExternalMemory => !self.is_crowded_by_external(used),
                Cause::LargeAllocation => !self.headroom.wants_full_collection(self.beside_eden(available), false),
                _ => true,
            }
    }

    /// Whether external bytes take most of what the `used` ones leave of the limit.
    fn is_crowded_by_external(&self, used: usize) -> bool {
        self.world.external.bytes() > self.world.max_heap().saturating_sub(used) / 2
    }

    /// What large requests can count on, of the bytes that are `available`. The first small object takes a region for
    /// eden, and must not bring on the next pause by that alone.
    fn beside_eden(&self, available: usize) -> usize {
        self.for_large_requests(available).saturating_sub(self.collector().region_size().unwrap_or(0))
    }

    /// Climbs from rung 2. It also returns when another thread's pause has come first, and running drops may have cost
    /// it the credit again, so the caller must look.
    pub(super) fn climb(&self, active: &mut Active, mut demand: Demand) -> Result<(), OutOfMemory> {
        let world = &self.world;
        let mut waits = Waits { least_in_use: usize::MAX, fruitless: 0, lost: 0 };
        let (mut has_repeated, mut cycles_awaited) = (false, 0);
        loop {
            let (local, Order { cause, need, .. }) = (active.local(), demand.order);
            // Rung 1 again: a stop has lately timed out, and another would only wait as long.
            if !demand.insists
                && lock(&self.retry_stop_at).is_some_and(|at| Instant::now() < at)
                && local.secure_credit(self, need)
            {
                world.withdraw_request();
                return Ok(());
            }
            world.memory.hooks.delay(Fault::HandshakeDelay);
            // Rung 2, or with an order for a full collection rung 3, or for the last resort rung 5.
            let collect = |pause: &Pause<'_>| self.collect_for_demand(pause, local, demand);
            let (stop, batch) = match self.stop_the_world(local, world.options.safepoint_timeout, collect) {
                Attempt::Ran(result) => result,
                Attempt::Yielded if demand.insists => continue,
                Attempt::Yielded => return Ok(()),
                Attempt::TimedOut(threads) => return self.put_off(local, need, threads),
            };
            if demand.avoids_drops && stop.has_credit {
                return Ok(());
            }
            // The memory of what is dropped in place comes back only at another collection.
            let has_dropped_in_place = stop.has_undropped && batch.is_some();
            self.run_batch(active, batch);

            let was_full = stop.was_full;
            let next_cause = if let Some(cause) = self.plan_ahead(&stop, cause) {
                // On to rung 3, ahead of need.
                cause
            } else if was_full && has_dropped_in_place && !std::mem::replace(&mut has_repeated, true) {
                // Rung 3 or 5 once more, for the memory that the drops have let go of.
                cause
            } else if self.meets(&stop, demand, cycles_awaited > 0) {
                // This rung was enough.
                return Ok(());
            } else if !was_full {
                // From rung 2 to rung 3.
                Cause::Allocation
            } else {
                // Rung 4.
                match self.await_drops(active, &stop, demand, &mut waits) {
                    Ok(()) if self.has_room_now(active.local(), &stop, demand) => return Ok(()),
                    // Back to rung 5 or 3, whichever it came from.
                    Ok(()) if cause == Cause::LastResort => cause,
                    Ok(()) => Cause::Allocation,
                    // On to rung 5.
                    Err(_) if stop.spared_something && cause != Cause::LastResort => Cause::LastResort,
                    // Rung 6.
                    Err(reason) => {
                        let requested = if demand.external > 0 { demand.external } else { need };
                        return Err(OutOfMemory::new(requested, world.max_heap(), reason));
                    }
                }
            };
            // It stays on rung 2, and waits for a cycle, if rung 3 would break the pause goal.
            let awaits_cycle = !was_full && cycles_awaited < AWAITED_CYCLES && !self.collector().has_time_for_full();
            if awaits_cycle {
                cycles_awaited += 1;
                if self.await_old_collection(active, demand, next_cause) {
                    return Ok(());
                }
            }
            (demand.order, demand.insists) = (Order { is_full: !awaits_cycle, cause: next_cause, need }, true);
        }
    }

    /// Runs a pause that nobody needs, and says so, unless some thread takes longer than `timeout` to stop.
    pub(super) fn pause_if_easy(
        &self,
        active: &mut Active,
        is_full: bool,
        cause: Cause,
        timeout: Duration,
        may_drop: bool,
    ) -> bool {
        let (local, order) = (active.local(), Order { is_full, cause, need: CREDIT });
        let collect = |pause: &Pause<'_>| {
            let mut pending_drops = PendingDrops::default();
            (
                self.collect_for_credit(pause, local, order, &mut pending_drops),
                self.drops.admit(pending_drops, may_drop),
            )
        };
        let (stop, batch) = match self.stop_the_world(local, timeout, collect) {
            Attempt::Ran(result) => result,
            Attempt::Yielded => return true,
            Attempt::TimedOut(_) => return false,
        };
        self.run_batch(active, batch);
        self.rearm_external(&stop);
        true
    }

    fn rearm_external(&self, stop: &StopOutcome) {
        self.world.external.rearm(self.world.max_heap().saturating_sub(stop.used), stop.has_judged_old);
    }

    /// Rung 4, after a full collection. If another is pointless, the error is what holds the memory.
    fn await_drops(
        &self,
        active: &mut Active,
        stop: &StopOutcome,
        demand: Demand,
        waits: &mut Waits,
    ) -> Result<(), Reason> {
        let world = &self.world;
        if stop.drops.is_some_and(|ticket| !self.wait_for_drops(active, ticket)) {
            return Err(Reason::SlowDrops);
        }
        // A token that is being added meanwhile can make the count run backwards.
        let released = world.external.released().wrapping_sub(stop.released).cast_signed().max(0).cast_unsigned();
        let in_use = stop.used + stop.external.saturating_sub(released);
        let wanted = (demand.order.need + world.max_heap() / LEAST_FREE).saturating_add(demand.external);
        // Other threads may have taken what the drops freed, or what was free already.
        let has_changed = released > 0 || world.external.bytes() > stop.external;
        if has_changed && in_use.saturating_add(wanted) <= world.max_heap() {
            waits.lost += 1;
        } else if self.drops.are_held_back() {
            return Err(Reason::HeldDrops);
        } else {
            waits.fruitless = if in_use < waits.least_in_use { 0 } else { waits.fruitless + 1 };
        }
        waits.least_in_use = waits.least_in_use.min(in_use);
        if (stop.drops.is_some() || has_changed) && waits.fruitless < FRUITLESS_WAITS && waits.lost < LOST_RACES {
            Ok(())
        } else if demand.external > 0 {
            Err(Reason::External)
        } else {
            Err(Reason::Live { bytes: in_use })
        }
    }

    /// Whether drops have made room for the demand, so that it needs no further collection.
    fn has_room_now(&self, local: &Local, stop: &StopOutcome, demand: Demand) -> bool {
        self.meets(&StopOutcome { has_credit: true, ..*stop }, demand, false)
            && local.secure_credit(self, demand.order.need)
    }

    /// Once a pause's drops have run, the cause of a full collection that will soon be needed, demand or no demand.
    fn plan_ahead(&self, stop: &StopOutcome, cause: Cause) -> Option<Cause> {
        let (world, was_full) = (&self.world, stop.was_full);
        let wants_old_collection = !was_full && world.external.wants_old_collection();
        self.rearm_external(stop);
        if wants_old_collection
            && (self.is_crowded_by_external(stop.used) || !self.collector().schedule_old_collection())
        {
            return Some(Cause::ExternalMemory);
        }
        let is_for_room = !is_voluntary(cause) && cause != Cause::Marking;
        let free = self.beside_eden(stop.available);
        (is_for_room && self.headroom.wants_full_collection(free, was_full)).then_some(Cause::LargeAllocation)
    }

    /// Whether a stop and its drops have met the demand. `has_waited` if a cycle has been run to its end for that.
    fn meets(&self, stop: &StopOutcome, demand: Demand, has_waited: bool) -> bool {
        let (limit, external) = (self.world.max_heap(), self.world.external.bytes());
        let free = limit.saturating_sub(stop.used + external);
        let is_starved = self.world.options.overhead_limit
            && (stop.was_full || has_waited)
            && !is_voluntary(demand.order.cause)
            && (!stop.can_allocate_freely
                || free < limit / LEAST_FREE
                || stop.available.saturating_sub(external) < (limit / LEAST_USABLE).max(CREDIT * 3 / 2));
        stop.has_credit && !is_starved && free.saturating_sub(demand.order.need) >= demand.external
    }

    fn collect_for_demand(&self, pause: &Pause<'_>, local: &Local, demand: Demand) -> (StopOutcome, Option<Batch<'_>>) {
        // Drops go on during a pause, and what they let go of after it has read the roots it still finds alive.
        let (earlier_drops, mut pending_drops) = (self.drops.unfinished(), PendingDrops::default());
        let stop = self.collect_for_credit(pause, local, demand.order, &mut pending_drops);
        let batch = self.drops.admit(pending_drops, !(demand.avoids_drops && stop.has_credit));
        (StopOutcome { drops: self.drops.unfinished().or(earlier_drops), ..stop }, batch)
    }

    /// Runs the pause, and a full collection after it if it leaves the heap in need of one.
    fn collect_for_credit(
        &self,
        pause: &Pause<'_>,
        local: &Local,
        order: Order,
        pending_drops: &mut PendingDrops,
    ) -> StopOutcome {
        *lock(&self.retry_stop_at) = None;
        let mut outcome = self.run_pause(pause, local, order, pending_drops);
        if outcome.as_ref().is_some_and(|outcome| outcome.result.is_err()) {
            outcome = self.run_pause(
                pause,
                local,
                Order { is_full: true, cause: Cause::EvacuationFailure, ..order },
                pending_drops,
            );
        }
        let (available, usage) = (self.collector().available(), self.usage());
        let was_full = outcome.as_ref().is_some_and(|outcome| outcome.plan == PausePlan::FULL);
        let has_credit = self.secure_first_credit(local, order.need, was_full);
        // Where memory is short, the credit itself asks for a pause. That pause would only take it away again.
        let is_for_room = matches!(self.world.requested_pause(), Some(Cause::Allocation | Cause::LargeAllocation));
        if has_credit && order.need == CREDIT && is_for_room {
            self.world.withdraw_request();
        }
        // A step of a concurrent cycle leaves eden as full as it was, so an evacuation has yet to be tried.
        if !has_credit && outcome.as_ref().is_none_or(|outcome| !outcome.plan.empties_eden) {
            return self.collect_for_credit(pause, local, Order { cause: Cause::Allocation, ..order }, pending_drops);
        }
        StopOutcome {
            was_full,
            has_judged_old: outcome.as_ref().is_some_and(|outcome| outcome.has_judged_old),
            has_undropped: pending_drops.holds_heap_memory(),
            spared_something: outcome.is_some_and(|outcome| outcome.spared_something),
            has_credit,
            can_allocate_freely: self.collector().can_allocate_freely(),
            available,
            used: usage.used(),
            external: self.world.external.bytes(),
            released: self.world.external.released(),
            drops: None,
        }
    }

    /// Secures the credit at the end of a pause, and finds out whether pins leave room only for scattered ones.
    fn secure_first_credit(&self, local: &Local, need: usize, was_full: bool) -> bool {
        let (world, memory) = (&self.world, &self.world.memory);
        if need == CREDIT && (world.is_fragmented.swap(false, Relaxed) || was_full) {
            let has_piece = local.secure_credit(self, CREDIT);
            let holes = [&memory.young_holes, &memory.old_holes];
            let in_holes: usize = holes.map(Holes::bytes).iter().sum();
            let others_lack_one = holes.iter().all(|holes| holes.longest() < CREDIT)
                && self.collector().available() < in_holes + memory.batches.bytes() + CREDIT;
            let is_much_free = !was_full || in_holes >= world.max_heap() / LEAST_SCATTERED;
            let has_pins_or_immovables =
                || world.has_immovables.load(Relaxed) || world.pins.any_in(memory.region_table.reach());
            let is_fragmented = (!has_piece || others_lack_one) && is_much_free && has_pins_or_immovables();
            world.is_fragmented.store(is_fragmented, Relaxed);
        }
        local.secure_credit(self, need)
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

/// Whether a pause of this cause would have run however much was free.
fn is_voluntary(cause: Cause) -> bool {
    matches!(cause, Cause::Requested | Cause::Stress | Cause::Inspection | Cause::Idle)
}
