//! G1: a region collector that keeps a pause goal.
//!
//! - **Young pauses** (`young`) evacuate eden and the survivors. They also free the humongous objects that nothing refers
//!   to. While that would cost more than it frees, new objects are born old instead (`pretenuring`).
//! - **A concurrent cycle** (`cycle`) marks the old generation, frees its dead regions, and lends the holes of the others.
//! - **Mixed pauses** evacuate some sparse regions (`candidates`) along with the young generation, when whole ones are short.
//! - **A full compaction** (`full`) is the last resort.
//!
//! There is no concurrent refinement: dirty cards wait for the next pause, and too many of them ask for one.
//!
//! Three parts own its state: the cycle, the policy and the allocator. Their locks are taken in that order.

mod allocate;
mod background;
mod candidates;
mod clean_up;
mod cycle;
mod full;
mod heap_state;
mod humongous;
mod outside;
mod policy;
mod predictor;
mod pretenuring;
#[cfg(test)]
mod properties;
mod sets;
#[cfg(all(test, target_pointer_width = "64"))]
mod simulation;
mod step;
mod surplus;
mod trigger;
mod walks;
mod young;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::allocate::RegionAllocator;
use self::background::Background;
use self::cycle::{Cycle, Phase};
use self::policy::{Interval, Policy};
use self::young::YoungPause;
use crate::address::{Address, Span};
use crate::collect::{self, Collection, Collector, OldCollection, PausePlan, Referrer, Shortfall};
use crate::events::{Cause, PauseKind, Usage};
use crate::memory::{HeapRegions, Request};
use crate::mutator::{Allocator, CREDIT, Grant, Pause, World};
use crate::object::ObjectRef;
use crate::os::{self, Instant};
use crate::small::optional;
use crate::sync::{lock, try_lock};

/// A mutator that is done assisting sooner than this has found nothing to do. Too long overlooks real work; too short
/// counts an empty look as help.
const SHORTEST_ASSIST: Duration = Duration::from_micros(5);

pub(crate) struct G1 {
    world: Arc<World>,
    /// It holds the cycle.
    background: Background,
    policy: Mutex<Policy>,
    allocator: Arc<RegionAllocator>,
    /// The policy's.
    reserve: usize,
    /// What has been pretenured while another mutator had the policy.
    unpaced: AtomicUsize,
    /// What was available when a mutator last had to draw on the reserve; 0 if none has since the last pause.
    starved_at: AtomicUsize,
}

impl G1 {
    #[inline(never)]
    pub fn new(world: Arc<World>) -> io::Result<Self> {
        let allocator = Arc::new(RegionAllocator::new(Arc::clone(&world), HeapRegions::new(&world.memory)?));
        let policy = Policy::new(&world.options, world.max_heap(), allocator.regions().size());
        let g1 = Self {
            background: Background::new(Arc::clone(&world), Cycle::new(Arc::clone(&world), Arc::clone(&allocator))),
            reserve: policy.reserve(),
            policy: Mutex::new(policy),
            unpaced: AtomicUsize::new(0),
            allocator,
            starved_at: AtomicUsize::new(0),
            world,
        };
        g1.plan_interval(&mut g1.background.cycle(), &mut lock(&g1.policy), 1);
        Ok(g1)
    }

    /// Sets the triggers for the interval until the next young pause.
    fn plan_interval(&self, cycle: &mut Cycle, policy: &mut Policy, threads: usize) {
        let interval = policy.plan_interval(cycle.heap_state(threads));
        let (Interval::Eden(bytes) | Interval::Pretenured(bytes)) = interval;
        self.allocator.set_target(bytes);
        self.world.pretenuring.allow(matches!(interval, Interval::Pretenured(_)).then_some(bytes));
        self.world.allow_cards(policy.card_limit());
        cycle.criteria = policy.criteria();
        cycle.shrink_towards(policy.capacity());
    }

    /// Slows the mutators down, if allocating `bytes` at this rate would exhaust the heap before the cycle has freed any.
    /// Returns the bytes after which it would like to be called again.
    fn pace(&self, policy: &mut Policy, bytes: usize, is_old: bool) -> usize {
        let mut holes = self.world.memory.supply();
        holes[0] += self.world.usable_tiny_holes();
        let (delay, next) = policy.delay_for(bytes, is_old, self.allocator.unowed(), holes).unzip();
        delay.inspect(|&delay| self.world.slow_down(delay));
        next.unwrap_or(usize::MAX)
    }

    /// The part of the reserve that the mutators should leave for evacuation.
    fn low_water(&self) -> usize {
        self.reserve / 4 * 3
    }

    /// For when a mutator has taken fresh memory. If that was from the reserve, all wait until the cycle has freed more.
    fn guard_reserve(&self, is_old: bool) {
        // Eden's regions come back at the next pause, whose survivors go to holes first.
        let (free, for_survivors) =
            (self.allocator.unowed() + self.allocator.allocated().eden, 2 * self.allocator.regions().size());
        let (holes, least) = if is_old { (0, 0) } else { (self.world.memory.supply()[0], for_survivors + CREDIT) };
        if free <= least || free + holes <= self.low_water() {
            self.starved_at.store(self.allocator.available() + 1, Relaxed);
            self.world.slow_down(Duration::ZERO);
        }
    }
}

impl Allocator for G1 {
    fn allocate(&self, least: usize, desired: usize) -> Option<Grant> {
        let (grant, fresh) = self.allocator.allocate(least, desired)?;
        let is_old = self.world.pretenuring.is_on();
        if is_old {
            self.note_pretenured(grant.span.len());
        }
        if fresh > 0 && self.background.is_busy() {
            if !is_old {
                self.pace(&mut lock(&self.policy), fresh, false);
            }
            self.guard_reserve(is_old);
        }
        Some(grant)
    }

    fn old_buffer(&self, least: usize, desired: usize, may_use_reserve: bool) -> Option<Span> {
        let reserve = if may_use_reserve { 0 } else { self.reserve };
        let (grant, _) = self.allocator.allocate_old_buffer(Request { least, desired, is_walked: false }, reserve)?;
        if may_use_reserve && self.background.is_busy() {
            self.guard_reserve(true);
        }
        Some(grant.span)
    }

    fn note_pretenured(&self, bytes: usize) -> usize {
        if !self.background.is_busy() {
            return usize::MAX;
        }
        self.unpaced.fetch_add(bytes, Relaxed);
        try_lock(&self.policy).map_or(bytes, |mut policy| self.pace(&mut policy, self.unpaced.swap(0, Relaxed), true))
    }
}

impl Collector for G1 {
    fn suspend(&self, _pause: &Pause<'_>) {
        self.background.suspend();
    }

    fn resume(&self, _pause: &Pause<'_>) {
        self.background.resume();
    }

    fn plan(&self, _pause: &Pause<'_>, cause: Cause) -> Option<PausePlan> {
        let cycle = self.background.cycle();
        let kind = match cycle.phase() {
            Phase::AwaitingRemark if cause == Cause::Marking => PauseKind::Remark,
            Phase::AwaitingCleanup if cause == Cause::Marking => PauseKind::Cleanup,
            _ if cause == Cause::Marking => return None,
            Phase::Idle if !cycle.candidates.is_empty() => PauseKind::Mixed,
            Phase::Idle if lock(&self.policy).wants_marking() => PauseKind::ConcurrentStart,
            _ => PauseKind::Young,
        };
        Some(PausePlan { kind, empties_eden: cause != Cause::Marking })
    }

    fn collect(&self, collection: &mut Collection<'_>) -> Result<(), Shortfall> {
        let (cycle, policy, allocator) = (&mut *self.background.cycle(), &mut *lock(&self.policy), &*self.allocator);
        allocator.recount();
        if self.world.is_scanned_in_pauses.load(Relaxed) {
            cycle.do_without_background();
        }
        let mut outcome = Ok(());
        match collection.report.kind {
            PauseKind::Full => full::collect(collection, allocator, cycle, policy),
            PauseKind::Remark => cycle.remark(collection),
            PauseKind::Cleanup => cycle.clean_up(collection, policy),
            _ => outcome = YoungPause { collection, allocator, cycle, policy }.run(),
        }
        if cycle.phase() == Phase::Scrubbing {
            policy.note_withdrawal();
        }
        cycle.advance_inside_pause(collection, self.low_water());
        allocator.set_old_walked(cycle.phase() == Phase::Rebuilding);
        if collection.report.kind != PauseKind::Remark {
            self.plan_interval(cycle, policy, collection.pause.running);
            allocator.report_old();
        }
        self.starved_at.store(0, Relaxed);
        if optional::REPORTS.is_enabled() {
            collection.report.region_sets = allocator.sets().reports();
        }
        collection.end_phase(collect::Phase::Resize);
        outcome
    }

    fn is_concurrent(&self) -> bool {
        true
    }

    fn await_concurrent_work(&self) {
        drop(self.background.cycle());
    }

    fn schedule_old_collection(&self) -> bool {
        lock(&self.policy).demand_marking();
        true
    }

    fn is_catching_up(&self) -> bool {
        let starved_at = self.starved_at.load(Relaxed);
        starved_at > 0 && self.background.is_busy() && self.allocator.available() < starved_at
    }

    fn assist(&self, until: Instant) -> bool {
        if !os::HAS_THREADS {
            return false;
        }
        let start = Instant::now();
        self.background.assist(until);
        let time = Some(start.elapsed()).filter(|&time| time >= SHORTEST_ASSIST);
        time.inspect(|&time| lock(&self.policy).note_assist(time)).is_some()
    }

    fn has_time_for_full(&self) -> bool {
        let occupied = self.world.max_heap().saturating_sub(self.allocator.available());
        lock(&self.policy).has_time_for_full(occupied)
    }

    fn old_collection(&self) -> OldCollection {
        if self.background.is_busy() {
            return OldCollection::Concurrent;
        }
        let is_over = self.background.peek(|cycle| {
            cycle.phase() == Phase::Idle && cycle.candidates.is_empty() && !lock(&self.policy).wants_marking()
        });
        match is_over {
            None => OldCollection::Concurrent,
            Some(true) => OldCollection::Over,
            Some(false) => OldCollection::AwaitingPause,
        }
    }

    fn give_back(&self, _pause: &Pause<'_>, keep: usize) {
        let memory = &self.world.memory;
        self.allocator.sets().shrink_by(
            memory,
            self.allocator.regions(),
            memory.region_table.committed_bytes().saturating_sub(keep),
        );
    }

    fn commit_budget(&self) -> io::Result<Vec<Span>> {
        let capacity = lock(&self.policy).capacity();
        self.allocator.commit_up_to(capacity)
    }

    fn region_size(&self) -> Option<usize> {
        Some(self.allocator.regions().size())
    }

    fn usage(&self) -> Usage {
        let capacity = lock(&self.policy).capacity();
        self.allocator.usage(capacity)
    }

    fn available(&self) -> usize {
        self.allocator.available()
    }

    fn spaces(&self, _pause: &Pause<'_>) -> Vec<Span> {
        self.allocator.spaces()
    }

    fn spaces_at(&self, _pause: &Pause<'_>, addresses: &[Address]) -> Vec<Span> {
        if !os::CAN_SPILL_REGISTERS {
            return Vec::new();
        }
        let mut holders: Vec<_> = addresses.iter().map(|&it| self.allocator.regions().holder_of(it)).collect();
        holders.dedup();
        holders.into_iter().filter_map(|index| self.allocator.space_of(index)).collect()
    }

    fn unswept(&self, _pause: &Pause<'_>) -> Vec<Span> {
        if !os::CAN_SPILL_REGISTERS {
            return Vec::new();
        }
        self.background.cycle().unscrubbed()
    }

    fn verify(&self, _pause: &Pause<'_>) -> Result<(), String> {
        optional::VERIFIER.assert_enabled();
        self.allocator.recount();
        self.allocator.sets().verify(&self.world.memory, self.allocator.regions())
    }

    fn verify_reference(&self, from: Option<Referrer>, target: ObjectRef) -> Result<(), String> {
        optional::VERIFIER.assert_enabled();
        self.background.cycle().verify_reference(from, target.address())
    }
}
