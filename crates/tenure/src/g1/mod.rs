//! G1: a region collector that keeps a pause goal.
//!
//! - **Young pauses** (`young`) evacuate eden and the survivors, or, when most of it has been surviving, promote
//!   their regions as they are (`streak`). They also free the humongous objects that nothing refers to.
//! - **A concurrent cycle** (`cycle`) marks the old generation, frees its dead regions, and builds remembered sets for
//!   those that are mostly dead (`candidates`).
//! - **Mixed pauses** evacuate some of those along with the young generation.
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
mod humongous;
mod outside;
mod policy;
mod predictor;
#[cfg(test)]
mod properties;
mod sets;
mod step;
mod streak;
mod walks;
mod young;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use self::allocate::RegionAllocator;
use self::background::Background;
use self::cycle::{Cycle, Phase};
use self::policy::Policy;
use self::young::{YoungPause, situation};
use crate::address::{Address, Span};
use crate::collect::{self, Collection, Collector, OldCollection, PausePlan, Referrer, Shortfall};
use crate::events::{Cause, PauseKind, Usage};
use crate::memory::Regions;
use crate::mutator::{Allocator, Grant, Pause, World};
use crate::object::ObjectRef;
use crate::sync::lock;

pub(crate) struct G1 {
    world: Arc<World>,
    /// It holds the cycle.
    background: Background,
    policy: Mutex<Policy>,
    allocator: RegionAllocator,
}

impl G1 {
    pub fn new(world: Arc<World>) -> io::Result<Self> {
        let regions = Arc::new(Regions::new(&world.memory)?);
        let g1 = Self {
            background: Background::new(Arc::clone(&world), Cycle::new(Arc::clone(&world), Arc::clone(&regions))),
            policy: Mutex::new(Policy::new(&world.options, world.max_heap(), regions.size())),
            allocator: RegionAllocator::new(Arc::clone(&world), regions),
            world,
        };
        g1.plan_interval(&g1.background.cycle(), &mut lock(&g1.policy), 1);
        Ok(g1)
    }

    /// Sets the triggers for the interval until the next evacuating pause.
    fn plan_interval(&self, cycle: &Cycle, policy: &mut Policy, threads: usize) {
        policy.plan_interval(situation(&self.world, &self.allocator, cycle, threads));
        self.allocator.set_target(policy.eden());
        self.world.allow_cards(policy.card_limit());
        self.allocator.sets().shrink(&self.world.memory, self.allocator.regions(), policy.capacity());
    }

    /// Slows the mutators down, if taking `bytes` at this rate would exhaust the heap before the cycle has freed any.
    fn pace(&self, bytes: usize) {
        let policy = lock(&self.policy);
        let available = self.allocator.available_to_eden().saturating_sub(self.world.external.bytes());
        if let Some(delay) = policy.delay_for(bytes, available) {
            self.world.slow_down(delay);
        }
    }
}

impl Allocator for G1 {
    fn allocate(&self, least: usize, desired: usize) -> Option<Grant> {
        let (grant, fresh) = self.allocator.allocate(least, desired)?;
        if fresh > 0 {
            self.pace(fresh);
        }
        Some(grant)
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
        let (cycle, policy, allocator) = (&mut *self.background.cycle(), &mut *lock(&self.policy), &self.allocator);
        allocator.recount();
        if self.world.is_scanned_in_pauses.load(Relaxed) {
            cycle.do_without_background();
        }
        let mut outcome = Ok(());
        match collection.report.kind {
            PauseKind::Full => full::collect(collection, allocator, cycle, policy),
            PauseKind::Remark => cycle.remark(collection),
            PauseKind::Cleanup => cycle.clean_up(collection, allocator, policy),
            _ => outcome = YoungPause { collection, allocator, cycle, policy }.run(),
        }
        cycle.advance_inside_pause(collection);
        allocator.set_old_walked(cycle.phase() == Phase::Rebuilding);
        if collection.report.kind != PauseKind::Remark {
            self.plan_interval(cycle, policy, collection.pause.running);
        }
        collection.report.region_sets = allocator.sets().reports();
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

    fn old_collection(&self) -> OldCollection {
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
            memory.granules.committed_bytes().saturating_sub(keep),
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
        let mut holders: Vec<_> = addresses.iter().map(|&it| self.allocator.regions().holder_of(it)).collect();
        holders.dedup();
        holders.into_iter().filter_map(|index| self.allocator.space_of(index)).collect()
    }

    fn unswept(&self, _pause: &Pause<'_>) -> Vec<Span> {
        self.background.cycle().unscrubbed()
    }

    fn verify(&self, _pause: &Pause<'_>) -> Result<(), String> {
        self.allocator.recount();
        self.allocator.sets().verify(&self.world.memory, self.allocator.regions())
    }

    fn verify_reference(&self, from: Option<Referrer>, target: ObjectRef) -> Result<(), String> {
        self.background.cycle().verify_reference(from, target.address())
    }
}
