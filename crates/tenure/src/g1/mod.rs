//! G1: a region collector that keeps a pause goal.
//!
//! - **Young pauses** (`young`) evacuate eden and the survivors, or, when most of it has been surviving, promote
//!   their regions as they are (`in_place`, `streak`). They also free the humongous objects that nothing refers to.
//! - **A concurrent cycle** (`cycle`) marks the old generation, frees its dead regions, and builds remembered sets for
//!   those that are mostly dead (`candidates`).
//! - **Mixed pauses** evacuate some of those along with the young generation.
//! - **A full compaction** (`full`) is the last resort.
//!
//! There is no concurrent refinement: dirty cards wait for the next pause, and too many of them ask for one.
//!
//! The locks are taken in the order `cycle`, `policy`, `sets`.

mod allocate;
mod background;
mod candidates;
mod cycle;
mod full;
mod humongous;
mod in_place;
mod policy;
mod predictor;
#[cfg(test)]
mod properties;
mod sets;
mod streak;
mod sweep;
mod young;

use std::io;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use self::background::Background;
use self::cycle::{Cycle, Phase};
use self::policy::{Policy, Situation};
use self::sets::Sets;
use crate::address::{Address, Span};
use crate::collect::{Collection, Collector, OldCollection, Queues, Shortfall, Spill, Workers};
use crate::events::{Cause, PauseKind, SpaceUsage, Usage};
use crate::memory::{CardState, Label, RegionKind, Regions, Tally};
use crate::mutator::{Allocator, Grant, Pause, World};
use crate::object::ObjectRef;
use crate::sync::lock;

pub(crate) struct G1(Arc<Shared>);

/// What the pauses, the mutators' slow path and the background thread share.
struct Shared {
    world: Arc<World>,
    regions: Regions,
    cycle: Mutex<Cycle>,
    policy: Mutex<Policy>,
    sets: Mutex<Sets>,
    /// For each NUMA node, one more than the index of the eden region being allocated in; 0 for none.
    current_eden: Vec<AtomicU32>,
    /// The bytes allocated in eden since the last pause, those in humongous runs, and the sum that asks for the next.
    eden_used: AtomicUsize,
    humongous_allocated: AtomicUsize,
    eden_target: AtomicUsize,
    background: Background,
    marking_workers: Workers,
    marking_queues: Queues,
    spill: Spill,
}

impl G1 {
    pub fn new(world: Arc<World>) -> io::Result<Self> {
        let (memory, options) = (&world.memory, &world.options);
        let regions = Regions::new(memory)?;
        let shared = Shared {
            cycle: Mutex::default(),
            policy: Mutex::new(Policy::new(options, world.max_heap(), regions.size())),
            sets: Mutex::new(Sets::new(&regions)),
            current_eden: (0..memory.granules.nodes.len().max(1)).map(|_| AtomicU32::new(0)).collect(),
            eden_used: AtomicUsize::new(0),
            humongous_allocated: AtomicUsize::new(0),
            eden_target: AtomicUsize::new(0),
            background: Background::default(),
            marking_workers: Workers::new(options.concurrent_workers.max(1), c"tenure-marker", options.hooks.clone()),
            marking_queues: Queues::new(options.workers, options.task_queue_size),
            spill: Spill::new(&world),
            regions,
            world,
        };
        shared.plan_interval(&lock(&shared.cycle), 1);
        Ok(Self(Arc::new(shared)))
    }

    /// Puts the regions of the heap's initial size on the free list, and returns their memory for committing.
    pub fn claim_initial_regions(&self) -> Span {
        let Shared { world, regions, sets, .. } = &*self.0;
        let bytes = world.options.initial_heap.next_multiple_of(regions.size()).min(world.max_heap());
        let initial = Span::new(world.memory.span.end - bytes, world.memory.span.end);
        lock(sets).adopt(&world.memory, regions, initial);
        initial
    }
}

impl Shared {
    fn spaces(&self) -> Vec<Span> {
        use RegionKind::{Eden, Humongous, Old, Survivor};
        let in_use = self.regions.indices().map(|index| &self.regions[index]);
        let in_use = in_use.filter(|region| matches!(region.kind(), Eden | Survivor | Old | Humongous));
        in_use.map(|region| region.space.used()).filter(|used| !used.is_empty()).collect()
    }

    fn situation(&self, cycle: &Cycle, threads: usize) -> Situation {
        let sets = lock(&self.sets);
        Situation {
            old: sets.old_capacity(),
            survivors: sets.survivor.set().totals().used,
            available: (sets.available() * self.regions.size()).saturating_sub(self.world.external.bytes()),
            threads,
            is_marking: cycle.phase != Phase::Idle,
            has_candidates: !cycle.candidates.is_empty(),
        }
    }

    /// Sets the triggers for the interval until the next evacuating pause.
    fn plan_interval(&self, cycle: &Cycle, threads: usize) {
        let policy = &mut *lock(&self.policy);
        policy.plan_interval(self.situation(cycle, threads));
        self.eden_target.store(policy.eden(), Relaxed);
        self.world.allow_cards(policy.card_limit());
        lock(&self.sets).shrink(&self.world.memory, &self.regions, policy.capacity());
    }
}

impl Allocator for G1 {
    fn allocate(&self, least: usize, desired: usize) -> Option<Grant> {
        self.0.allocate(least, desired)
    }
}

impl Collector for G1 {
    fn suspend(&self, _pause: &Pause<'_>) {
        self.0.suspend_background();
    }

    fn resume(&self, _pause: &Pause<'_>) {
        self.0.resume_background();
    }

    fn plan(&self, _pause: &Pause<'_>, cause: Cause) -> Option<PauseKind> {
        let cycle = lock(&self.0.cycle);
        match cycle.phase {
            Phase::AwaitingRemark if cause == Cause::Marking => Some(PauseKind::Remark),
            Phase::AwaitingCleanup if cause == Cause::Marking => Some(PauseKind::Cleanup),
            _ if cause == Cause::Marking => None,
            Phase::Idle if !cycle.candidates.is_empty() => Some(PauseKind::Mixed),
            Phase::Idle if lock(&self.0.policy).wants_marking() => Some(PauseKind::ConcurrentStart),
            _ => Some(PauseKind::Young),
        }
    }

    fn collect(&self, collection: &mut Collection<'_>) -> Result<(), Shortfall> {
        let (shared, cycle) = (&*self.0, &mut *lock(&self.0.cycle));
        shared.recount_allocation_regions();
        let mut outcome = Ok(());
        match collection.report.kind {
            PauseKind::Full => shared.collect_full(collection, cycle),
            PauseKind::Remark => shared.remark(collection, cycle),
            PauseKind::Cleanup => shared.clean_up(collection, cycle),
            _ => outcome = shared.collect_young(collection, cycle),
        }
        shared.advance_inside_pause(collection, cycle);
        if collection.report.kind != PauseKind::Remark {
            shared.plan_interval(cycle, collection.pause.running);
        }
        collection.report.region_sets = lock(&shared.sets).reports();
        collection.end_phase("Resize");
        outcome
    }

    fn schedule_old_collection(&self) -> bool {
        lock(&self.0.policy).demand_marking();
        true
    }

    fn old_collection(&self) -> OldCollection {
        let _shield = crate::os::Shield::new();
        // The background thread holds the lock while it works.
        let Ok(cycle) = self.0.cycle.try_lock() else { return OldCollection::Concurrent };
        let is_over =
            cycle.phase == Phase::Idle && cycle.candidates.is_empty() && !lock(&self.0.policy).wants_marking();
        if is_over { OldCollection::Over } else { OldCollection::AwaitingPause }
    }

    fn give_back(&self, _pause: &Pause<'_>, keep: usize) {
        let (memory, regions) = (&self.0.world.memory, &self.0.regions);
        lock(&self.0.sets).shrink_by(memory, regions, memory.granules.committed_bytes().saturating_sub(keep));
    }

    fn usage(&self) -> Usage {
        let shared = &self.0;
        let capacity = lock(&shared.policy).capacity();
        let sets = lock(&shared.sets);
        let space = |Tally { used, capacity, regions, .. }| SpaceUsage { used, capacity, regions };
        let used = shared.eden_used.load(Relaxed);
        let target = shared.eden_target.load(Relaxed).max(used).next_multiple_of(shared.regions.size());
        let eden = SpaceUsage { used, capacity: target, regions: sets.eden.len() };
        let [survivor, old, humongous] =
            [sets.survivor.set(), &sets.old, &sets.humongous].map(|set| space(set.totals()));
        let occupied = eden.capacity + survivor.capacity + old.capacity + humongous.capacity;
        Usage {
            eden,
            survivor,
            old,
            humongous,
            capacity: capacity.max(occupied).min(shared.world.max_heap()),
            external: 0,
        }
    }

    fn available(&self) -> usize {
        let sets = lock(&self.0.sets);
        let in_old = sets.old_destination.map_or(0, |index| self.0.regions[index].space.free());
        (sets.available() + sets.island_regions.len()) * self.0.regions.size() + in_old
    }

    fn spaces(&self, _pause: &Pause<'_>) -> Vec<Span> {
        self.0.spaces()
    }

    fn verify(&self, _pause: &Pause<'_>) -> Result<(), String> {
        let shared = &self.0;
        shared.recount_allocation_regions();
        lock(&shared.sets).verify(&shared.world.memory, &shared.regions)
    }

    fn verify_reference(&self, anchor: Option<Address>, target: ObjectRef) -> Result<(), String> {
        let (memory, regions, cycle) = (&self.0.world.memory, &self.0.regions, lock(&self.0.cycle));
        let address = target.address();
        if cycle.marks_are_complete()
            && address < memory.mark_limits.at(address).get()
            && !memory.marks.is_marked(address)
        {
            return Err("marking has missed it".into());
        }
        let is_tracked = cycle.phase == Phase::Idle && memory.granules.label_of(address) == Label::Candidate;
        match anchor.filter(|&anchor| is_tracked && memory.cards.is(anchor, CardState::Clean)) {
            Some(anchor) if !cycle.candidates.remembers(memory, regions, anchor, address) => {
                Err("its region's remembered set lacks the card".into())
            }
            _ => Ok(()),
        }
    }
}

impl Drop for G1 {
    fn drop(&mut self) {
        self.0.stop_background();
    }
}
