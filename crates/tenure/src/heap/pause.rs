//! One pause, from the mutators' logs to its report. Every other mutator has stopped.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Runtime, commit_budget};
use crate::collect::{Collection, CycleChange, Engine, PausePlan, PendingDrops, Phase, Shortfall, pin_ambiguous};
use crate::events::{Cause, Event, PauseReport};
use crate::inspect::region_map::RegionMap;
use crate::inspect::verify::verify;
use crate::mutator::{GlobalTlabStats, Interval, Local, Pause, Stop, World};
use crate::os::{self, Instant};
use crate::small::{IntoVec, optional};
use crate::sync::{abort_on_panic, fatal, lock};

/// What lasts from one pause to the next.
pub(super) struct PauseState {
    pub engine: Engine,
    pub tlabs: GlobalTlabStats,
    next_id: u64,
    /// The number and the start of the concurrent cycle that is running.
    cycle: Option<(u64, Instant)>,
    /// When the last pause ended, and how long the mutators had run by then since eden was last emptied.
    last_ended: Instant,
    mutator_time: Duration,
}

impl PauseState {
    pub fn new(world: &World, engine: Engine) -> Self {
        let tlabs = GlobalTlabStats::new(world.options.tlab);
        Self { engine, tlabs, next_id: 0, cycle: None, last_ended: Instant::now(), mutator_time: Duration::ZERO }
    }

    pub fn is_amid_cycle(&self) -> bool {
        self.cycle.is_some()
    }

    fn take_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }
}

/// What a pause is asked to do.
#[derive(Debug, Clone, Copy)]
pub(super) struct Order {
    pub is_full: bool,
    pub cause: Cause,
    /// The bytes, in one piece, that the mutator is waiting for.
    pub need: usize,
}

/// What a pause came to.
pub(super) struct Outcome {
    pub plan: PausePlan,
    /// Whether it has found the dead of the old generation too.
    pub has_judged_old: bool,
    pub result: Result<(), Shortfall>,
    /// Whether a last-resort collection could free more.
    pub spared_something: bool,
}

/// What an attempt to stop the other mutators came to.
pub(super) enum Attempt<R> {
    Ran(R),
    /// Another thread's pause came first, and is over.
    Yielded,
    /// These threads did not stop.
    TimedOut(Vec<String>),
}

impl Runtime {
    /// Stops the other mutators and runs `work`. What that has logged is written once they have resumed.
    pub(super) fn stop_the_world<R>(
        &self,
        local: &Local,
        timeout: Duration,
        work: impl FnOnce(&Pause<'_>) -> R,
    ) -> Attempt<R> {
        match self.world.safepoints.stop(local.id, timeout) {
            Stop::Stopped(pause) => {
                let result = abort_on_panic(|| work(&pause));
                drop(pause);
                self.observers.write_log();
                Attempt::Ran(result)
            }
            Stop::Yielded => Attempt::Yielded,
            Stop::TimedOut(threads) => Attempt::TimedOut(threads),
        }
    }

    /// Runs the pause that answers `order`; `None` if the collector finds that it needs none.
    pub(super) fn run_pause(
        &self,
        pause: &Pause<'_>,
        local: &Local,
        order: Order,
        pending_drops: &mut PendingDrops,
    ) -> Option<Outcome> {
        let (started, collector) = (Instant::now(), self.collector());
        collector.suspend(pause);
        let is_full = order.is_full || self.world.is_torn.load(Relaxed);
        let plan = if is_full { Some(PausePlan::FULL) } else { collector.plan(pause, order.cause) };
        let outcome = plan.map(|plan| self.collect(pause, local, order, plan, started, pending_drops));
        self.world.withdraw_request();
        collector.resume(pause);
        outcome
    }

    fn collect(
        &self,
        pause: &Pause<'_>,
        local: &Local,
        order: Order,
        plan: PausePlan,
        started: Instant,
        pending_drops: &mut PendingDrops,
    ) -> Outcome {
        let (world, state, cause) = (&self.world, &mut *lock(&self.pauses), order.cause);
        let PausePlan { kind, empties_eden } = plan;
        let id = state.cycle.filter(|_| !empties_eden).map_or_else(|| state.take_id(), |(id, _)| id);
        self.observers.record(Event::PauseStarted { id, kind, cause });
        world.pauses.fetch_add(1, Relaxed);
        state.mutator_time += started.saturating_duration_since(state.last_ended);

        let Engine { workers, queues, forwarding, carryover } = &mut state.engine;
        // These may add to its logs.
        self.profiler.iter().for_each(|profiler| profiler.begin_pause(pause, local));
        pending_drops.root_values.extend(world.roots.take_orphans(local));
        pause.members.iter().for_each(|(member, _)| member.hand_over(pause, &mut carryover.logs));
        let mut root_copies = world.roots.hold_still(pause);
        carryover.logs.roots.append(&mut root_copies);
        let is_torn = world.mend_tear(pause, &mut carryover.logs);
        carryover.absorb_logs(world);
        let before = self.usage();
        self.observers.freeze(before);
        let mut collection = Collection {
            pause,
            world,
            local,
            workers,
            queues,
            forwarding,
            carryover,
            pending_drops,
            need: order.need,
            mutator_time: if empties_eden { std::mem::take(&mut state.mutator_time) } else { Duration::ZERO },
            is_torn,
            spared_something: false,
            has_judged_old: false,
            cycle_change: None,
            report: PauseReport::new(id, kind, cause, started - self.observers.created, before),
            started,
            phase_started: started,
        };
        (collection.report.time_to_safepoint, collection.report.last_to_stop) = pause.waited.take();
        self.map_regions(pause, &mut collection.report);
        collection.end_phase(Phase::RetireBuffers);
        self.verify_if(world.options.verify_before && !is_torn, "before", &mut collection);
        if let Some(young_starts) =
            world.memory.young_starts.as_ref().filter(|_| os::CAN_SPILL_REGISTERS && empties_eden)
        {
            pin_ambiguous(&mut collection, self.collector());
            young_starts.forget_all();
        }
        let result = self.collector().collect(&mut collection);
        if result.is_ok() && !world.options.checks_roots_and_barriers {
            self.reduce_in_pause(&mut collection, plan);
        }
        if world.options.pre_touch && self.collector().usage().capacity > before.capacity {
            // What the system refuses now is asked for again when it is needed.
            let _ = commit_budget(world, self.collector(), workers);
            collection.end_phase(Phase::PreTouch);
        }
        #[cfg(tenure_asan)]
        world.memory.poison_outside(self.collector().spaces(pause));
        self.verify_if(world.options.verify_after, "after", &mut collection);

        let Collection { mut report, spared_something, has_judged_old, cycle_change, .. } = collection;
        drop(root_copies);
        report.after = self.usage();
        if empties_eden {
            self.profiler.iter().filter(|_| result.is_ok()).for_each(|profiler| profiler.count_survivors(pause));
            self.headroom.note_allocation(before.eden.used, world.max_heap());
            let next_eden_capacity = report.after.eden.capacity;
            let interval =
                Interval { eden_used: before.eden.used, eden_capacity: before.eden.capacity, next_eden_capacity };
            let threads =
                pause.members.iter().filter_map(|(member, thread)| member.tlab.end_interval(thread, interval));
            report.tlabs = Some(state.tlabs.gather(threads.collect_vec()));
            pause.dismiss_members();
            world.first_tlab_size.store(state.tlabs.first_size(next_eden_capacity), Relaxed);
        }
        report.duration = started.elapsed();
        self.map_regions(pause, &mut report);
        self.observers.record(Event::PauseEnded(&report));
        cycle_change.inspect(|&change| self.follow_cycle(state, change));
        state.last_ended = Instant::now();
        Outcome { plan, has_judged_old, result, spared_something }
    }

    fn map_regions(&self, pause: &Pause<'_>, report: &mut PauseReport) {
        if self.world.options.maps_regions {
            optional::REGION_MAPS.assert_enabled();
            report.region_maps.push(RegionMap::new(&self.world.memory, &self.collector().spaces(pause)));
        }
    }

    fn follow_cycle(&self, state: &mut PauseState, change: CycleChange) {
        if change == CycleChange::Started {
            let id = state.take_id();
            state.cycle = Some((id, Instant::now()));
            self.observers.record(Event::CycleStarted { id });
        } else if let Some((id, started)) = state.cycle.take() {
            let (duration, aborted) = (started.elapsed(), change == CycleChange::Aborted);
            self.observers.record(Event::CycleEnded { id, duration, aborted });
        }
    }

    fn verify_if(&self, is_wanted: bool, when: &str, collection: &mut Collection<'_>) {
        if is_wanted {
            optional::VERIFIER.assert_enabled();
            let started = Instant::now();
            if let Err(fault) = verify(collection, self.collector()) {
                self.observers.write_log();
                fatal(&format!(
                    "the heap is corrupt {when} GC({}), {:?}: {fault}",
                    collection.report.id, collection.report.kind
                ));
            }
            collection.end_phase(Phase::Verify);
            // The policies must not learn that pauses are this slow.
            collection.started += started.elapsed();
        }
    }
}
