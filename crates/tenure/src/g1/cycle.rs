//! The concurrent cycle.
//!
//! 1. **Start**, at the end of a young pause that has promoted everything. Each old region's top becomes its *mark
//!    limit*: what lies above, then or later, is alive by definition, and so is what is put in a hole below it. The
//!    barrier is turned on.
//! 2. **Marking**, concurrent, from the roots and the pins (`outside`). It ends when the queues and the mutators' full buffers are empty.
//! 3. **Remark**, a pause. It drains the rest of the buffers. If they lead to much more marking, the cycle goes back to
//!    step 2; each further attempt gets twice the time, up to what the goal allows. Then weak references, finalizers and
//!    drops are *processed*: in this pause if they are few, or else concurrently, in stages that each end in another
//!    remark. The last withdraws the snapshot's holes, since scrubbing finds them again.
//! 4. **Scrubbing**, concurrent. Dead objects become fillers, so that nothing refers to the regions about to be freed.
//! 5. **Freeing**, concurrent. Dead regions are freed, and the others lend their holes, but for any that the policy
//!    wants evacuated (`clean_up`). **Clean-up**, a pause, makes candidates of those.
//! 6. **Rebuilding**, concurrent, if there are candidates: their remembered sets are filled.
//!
//! The concurrent steps stop for every pause, and no old object moves until the cycle is over. So they need no care
//! for what a young pause does, beyond the freeing of humongous objects.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::allocate::RegionAllocator;
use super::candidates::Candidates;
use super::clean_up::{CleanUp, EvacuationCriteria};
use super::heap_state::HeapState;
use super::outside;
use super::policy::{Policy, marking_time};
use super::step::Step;
use super::surplus::Surplus;
use super::walks::{Stretch, Walk};
use crate::address::{Address, Span};
use crate::collect::{self, Collection, CycleChange, IncrementalMarking, ReferenceProcessor, Referrer, RootWalk, Turn};
use crate::events::Visits;
use crate::faults::Rare;
use crate::memory::{Label, RegionKind};
use crate::mutator::World;
use crate::object;
use crate::os::{self, Instant};
use crate::small::IntoVec;

/// A cycle over less than this runs inside pauses: it is over sooner than a thread would start. More lengthens those
/// pauses.
const SMALL_SNAPSHOT: usize = 4 << 20;
/// With the modelled clock, a step inside a pause yields after this many slices of work. It trades the length of steps
/// against their number.
const MODELLED_STEP: usize = 64;
/// So many doublings make a step outlast any cycle.
const MOST_DOUBLINGS: u32 = 20;
/// Holes that are less than one part in this many of a snapshot are left for its scrubbing to find again. A larger
/// share withholds more memory meanwhile; a smaller one has the marker share its marks more often.
const FEW_HOLES: usize = 256;
/// What a root costs a cycle, in bytes of snapshot. Too little lets a cycle with many roots run inside pauses; too much
/// starts a thread for a short one.
const ROOT_BYTES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    Marking,
    ProcessingReferences,
    AwaitingRemark,
    Scrubbing,
    Freeing,
    AwaitingCleanup,
    Rebuilding,
}

pub(super) struct Cycle {
    world: Arc<World>,
    allocator: Arc<RegionAllocator>,
    phase: Phase,
    /// Whether the concurrent steps run inside pauses, rather than on the background thread.
    is_inside_pauses: bool,
    pub candidates: Candidates,
    /// What scrubbing or rebuilding has left to do. Scrubbing lists its own, at its first step.
    pending: Vec<Stretch>,
    clean_up: CleanUp,
    /// What the policy wants of the clean-up.
    pub criteria: EvacuationCriteria,
    /// The background thread sees to it while the cycle has nothing for that.
    surplus: Surplus,
    /// For marking, and again for rebuilding.
    roots: RootWalk,
    marking: IncrementalMarking,
    /// From the end of marking until scrubbing.
    pub reference_processor: Option<ReferenceProcessor>,
    /// The cycles so far, and this one's remarks.
    number: u64,
    remarks: u32,
    /// The bytes of the free regions at the last step inside a pause, and how often such a step's time has been doubled.
    free_at_last_step: usize,
    doublings: u32,
}

impl Cycle {
    #[inline(never)]
    pub fn new(world: Arc<World>, allocator: Arc<RegionAllocator>) -> Self {
        Self {
            surplus: Surplus::new(Arc::clone(&world), Arc::clone(&allocator)),
            allocator,
            phase: Phase::Idle,
            is_inside_pauses: false,
            candidates: Candidates::new(Arc::clone(&world)),
            pending: Vec::new(),
            clean_up: CleanUp::default(),
            criteria: EvacuationCriteria::default(),
            roots: RootWalk::default(),
            marking: IncrementalMarking::new(Arc::clone(&world)),
            reference_processor: None,
            number: 0,
            remarks: 0,
            free_at_last_step: 0,
            doublings: 0,
            world,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The heap, as the policy sees it.
    pub fn heap_state(&self, threads: usize) -> HeapState {
        let Self { world, allocator, .. } = self;
        let available = allocator.unowed();
        let (sets, has_candidates) = (allocator.sets(), !self.candidates.is_empty());
        let has_young = sets.eden.len() + sets.survivor.len() > 0;
        HeapState {
            old: sets.old_capacity(),
            unfilled: allocator.unfilled_old(),
            supply: world.memory.supply(),
            tiny_holes: world.usable_tiny_holes(),
            survivors: sets.survivor.set().totals().used,
            available,
            threads,
            has_timed_steps: self.lacks_background() && !world.options.deterministic,
            is_marking: self.phase != Phase::Idle,
            has_candidates,
            is_all_old: !has_young && sets.counted.is_empty() && !has_candidates && self.phase != Phase::Rebuilding,
        }
    }

    fn has_concurrent_work(&self) -> bool {
        matches!(
            self.phase,
            Phase::Marking | Phase::ProcessingReferences | Phase::Scrubbing | Phase::Freeing | Phase::Rebuilding
        )
    }

    /// Whether its current step is the background thread's.
    pub fn is_concurrent(&self) -> bool {
        self.has_concurrent_work() && !self.is_inside_pauses
    }

    pub fn has_background_work(&self) -> bool {
        self.is_concurrent() || !self.surplus.is_empty()
    }

    /// Whether no cycle or other work may run beside the mutators.
    fn lacks_background(&self) -> bool {
        let world = &self.world;
        !os::HAS_THREADS
            || world.options.concurrent_workers == 0
            || world.options.deterministic
            || world.is_scanned_in_pauses.load(Relaxed)
    }

    /// Has the rest of this cycle run inside pauses.
    pub fn do_without_background(&mut self) {
        self.is_inside_pauses = true;
        self.surplus.give_back_in_pause();
    }

    pub fn awaits_pause(&self) -> bool {
        matches!(self.phase, Phase::AwaitingRemark | Phase::AwaitingCleanup)
    }

    /// Whether the cycle may still read a humongous run. It never queues an object without references, and a logged
    /// reference to a freed one is ignored, since its mark limit has gone. But reference processing may be about to
    /// revive any, and the entry of a weak table may be waiting for a key that has been replaced to be marked.
    pub fn needs(&self, run: Span) -> bool {
        let is_in_snapshot = self.world.memory.is_in_snapshot(run.start);
        is_in_snapshot && (self.reference_processor.is_some() || !self.world.snapshot.weak_tables.is_empty())
            || (is_in_snapshot || self.phase == Phase::Rebuilding) && has_references(run)
    }

    /// The used part of each old region and humongous run.
    fn old_spaces(&self) -> impl Iterator<Item = (RegionKind, Span)> {
        let regions = self.allocator.regions();
        let spaces = regions.indices().map(|index| (regions[index].kind(), regions[index].space.used()));
        spaces.filter(|(kind, used)| matches!(kind, RegionKind::Old | RegionKind::Humongous) && !used.is_empty())
    }

    /// The part of each that is in the snapshot. The mutators may be running.
    fn snapshot(&self) -> impl Iterator<Item = Span> {
        let (regions, limits) = (self.allocator.regions(), &self.world.memory.mark_limits);
        let starts = regions.indices().filter(|&index| regions[index].kind() != RegionKind::Continuation);
        let spaces = starts.map(|index| regions.span(index).start).map(|start| (start, limits.at(start).get()));
        spaces.filter(|&(_, limit)| limit != Address::NULL).map(|(start, limit)| Span::new(start, limit))
    }

    /// What has been marked and has yet to be scrubbed, in address order.
    pub fn unscrubbed(&self) -> Vec<Span> {
        let mut spaces = match self.phase {
            Phase::Scrubbing if !self.pending.is_empty() => self.pending.iter().map(|stretch| stretch.space).collect(),
            _ if self.phase == Phase::Scrubbing || self.reference_processor.is_some() => self.snapshot().collect(),
            _ => Vec::new(),
        };
        Span::coalesce(&mut spaces);
        spaces
    }

    /// The young generation is empty, and there are no candidates.
    pub fn start(&mut self, collection: &mut Collection<'_>, policy: &mut Policy) {
        let (world, memory, mut snapshot) = (&*self.world, &self.world.memory, 0);
        for (_, used) in self.old_spaces() {
            memory.mark_limits.over(used).for_each(|limit| limit.set(used.end));
            snapshot += used.len();
        }
        let now = self.heap_state(collection.pause.running);
        // Beside a few holes, the marker would pay more for sharing the marks with the mutators than those are worth.
        if memory.lent_old() < snapshot / FEW_HOLES && !world.is_fragmented.load(Relaxed) {
            memory.old_holes.clear();
            memory.batches.withdraw();
        }
        self.marking.shares_marks = memory.lent_old() > 0;
        self.roots = outside::take_snapshot(collection);
        // Reference processing looks only at the old side lists, and some objects may just have stayed in place.
        collection.reinsert_young_registrations();
        (self.number, self.remarks, self.free_at_last_step, self.doublings) = (self.number + 1, 0, 0, 0);
        world.snapshot.set_cycle(Some(self.number));

        self.is_inside_pauses = snapshot + self.roots.len() * ROOT_BYTES <= SMALL_SNAPSHOT
            || self.lacks_background()
            || policy.prefers_pause();
        self.phase = Phase::Marking;
        policy.note_cycle_start(now, !self.is_inside_pauses);
        collection.cycle_change = Some(CycleChange::Started);
        collection.end_phase(Step::LogRoots);
    }

    /// Does the current concurrent step until it ends or must yield.
    pub fn advance(&mut self, turn: Turn<'_>, visits: &mut Visits) {
        if self.phase == Phase::Scrubbing && self.pending.is_empty() {
            // Giving back a deep stack takes too long for the remark.
            self.marking.clear();
            self.pending = self.snapshot().map(Stretch::new).collect_vec();
        }
        let world = &*self.world;
        let walk = Walk { world, turn, pending: &mut self.pending };
        let (is_done, next) = match self.phase {
            Phase::Marking => {
                (outside::log(world, &mut self.roots, turn) && self.marking.advance(turn).0, Phase::AwaitingRemark)
            }
            Phase::ProcessingReferences => {
                let advance = |reference_processor: &mut ReferenceProcessor| {
                    reference_processor.advance(&mut self.marking, turn, visits)
                };
                (self.reference_processor.as_mut().is_none_or(advance), Phase::AwaitingRemark)
            }
            Phase::Scrubbing => {
                walk.scrub(self.allocator.regions(), &mut self.clean_up);
                (self.pending.is_empty(), Phase::Freeing)
            }
            Phase::Freeing => {
                (self.clean_up.advance(world, &self.allocator, self.criteria, turn), Phase::AwaitingCleanup)
            }
            Phase::Rebuilding if self.candidates.is_empty() => {
                (self.pending, self.roots) = Default::default();
                (true, Phase::Idle)
            }
            Phase::Rebuilding => {
                outside::remember_roots(world, &mut self.roots, self.candidates.sets(), turn);
                let taken = walk.rebuild(self.candidates.sets());
                self.candidates.note_taken_cells(taken);
                self.candidates.prune();
                (self.pending.is_empty() && self.roots.is_over(), Phase::Idle)
            }
            _ => return,
        };
        if is_done {
            self.phase = next;
            if next == Phase::Freeing {
                self.advance(turn, visits);
            }
        }
    }

    /// A step on the background thread. Returns what that should drop once it has let go of the cycle.
    pub fn advance_beside_mutators(&mut self, turn: Turn<'_>) -> Vec<Box<dyn Send>> {
        if self.is_concurrent() {
            self.advance(turn, &mut Visits::default());
        } else {
            self.surplus.give_back_some();
        }
        std::mem::take(&mut self.marking.spent_lists)
    }

    /// Has the heap shrink towards `capacity`: on the background thread if there can be one.
    pub fn shrink_towards(&mut self, capacity: usize) {
        self.surplus.measure(capacity);
        if self.lacks_background() {
            self.surplus.give_back_in_pause();
        }
    }

    /// A test for the end of the time that a pause may spend on the cycle; see [`marking_time`].
    fn pause_deadline(&self, collection: &Collection<'_>, remarks: Option<u32>) -> impl Fn() -> bool + Sync + use<> {
        let options = &self.world.options;
        let time = marking_time(options.pause_goal, collection.started.elapsed(), remarks);
        let (deadline, most_slices) = (Instant::now() + time * (1 << self.doublings), MODELLED_STEP << self.doublings);
        let (is_modelled, slices) = (options.deterministic, AtomicUsize::new(0));
        move || {
            let slices = slices.fetch_add(1, Relaxed) + 1;
            if is_modelled { slices > most_slices } else { Instant::now() > deadline }
        }
    }

    /// For the end of every pause. No thread can make the mutators wait for such a cycle. So once they have drawn the free
    /// regions down to `low_water`, each step takes twice as long as the last, and leaves the rest for evacuation.
    pub fn advance_inside_pause(&mut self, collection: &mut Collection<'_>, low_water: usize) {
        if self.is_inside_pauses && self.has_concurrent_work() {
            let free = self.allocator.unowed();
            let has_drawn = std::mem::replace(&mut self.free_at_last_step, free) > free;
            if self.doublings > 0 || has_drawn && free <= low_water {
                self.doublings = (self.doublings + 1).min(MOST_DOUBLINGS);
            }
            let should_yield = &self.pause_deadline(collection, None);
            let turn = Turn { workers: collection.workers, is_concurrent: false, should_yield };
            self.advance(turn, &mut collection.report.visits);
            collection.end_phase(Step::Marking);
        }
        if self.is_inside_pauses || self.phase == Phase::Idle {
            self.marking.spent_lists.clear();
        }
        self.reference_processor
            .iter_mut()
            .for_each(|reference_processor| reference_processor.hand_over_drops(collection));
    }

    pub fn remark(&mut self, collection: &mut Collection<'_>) {
        // The first remark is over, or has given up, before a helper could arrive.
        collection
            .workers
            .alone_if(self.remarks == 0 && !self.is_inside_pauses, || self.mark_and_process_references(collection));
    }

    fn mark_and_process_references(&mut self, collection: &mut Collection<'_>) {
        let (world, hooks) = (&**collection.world, &collection.world.memory.hooks);
        let should_yield = &self.pause_deadline(collection, (!self.is_inside_pauses).then_some(self.remarks));
        let turn = Turn { workers: collection.workers, is_concurrent: false, should_yield };
        let mut reference_processor = if let Some(reference_processor) = self.reference_processor.take() {
            reference_processor
        } else {
            self.marking.log_contended();
            let is_finished;
            (is_finished, collection.report.workers) = self.marking.advance(turn);
            collection.end_phase(collect::Phase::Mark);
            if !is_finished {
                hooks.count(Rare::RemarkUnfinished);
                (self.phase, self.remarks) = (Phase::Marking, self.remarks + 1);
                return;
            }
            self.remarks = 0;
            ReferenceProcessor::begin(collection, &mut self.marking)
        };
        if reference_processor.conclude(collection, &mut self.marking, turn) {
            // Scrubbing will find these holes again, along with their dead neighbours.
            world.memory.old_holes.retain(|hole| !world.memory.is_in_snapshot(hole));
            self.marking.spent_lists.push(Box::new(world.memory.batches.withdraw()));
            self.clean_up = CleanUp::begin(&self.allocator, self.criteria, !self.is_inside_pauses);
            self.phase = Phase::Scrubbing;
        } else {
            hooks.count(Rare::ReferencesUnfinished);
            (self.phase, self.reference_processor) = (Phase::ProcessingReferences, Some(reference_processor));
        }
        collection.end_phase(collect::Phase::References);
    }

    pub fn clean_up(&mut self, collection: &mut Collection<'_>, policy: &mut Policy) {
        let (sparse, dead) = std::mem::take(&mut self.clean_up).finish(&self.world, &self.allocator, self.criteria);
        self.candidates.choose(sparse, policy.capacity());
        let now = self.heap_state(collection.pause.running);
        let [occupied, filled] = [now.occupied(), now.filled()].map(|it| it.saturating_sub(self.candidates.garbage()));
        let modelled_time = self.world.options.deterministic.then(|| Duration::from_nanos(occupied as u64));
        policy.note_cycle_end(occupied, filled.saturating_sub(dead).min(occupied), modelled_time);
        self.phase = if self.candidates.is_empty() { Phase::Idle } else { Phase::Rebuilding };
        if self.phase == Phase::Rebuilding {
            let referrers = self.old_spaces().filter(|&(kind, used)| kind == RegionKind::Old || has_references(used));
            self.pending = referrers.map(|(_, used)| Stretch::new(used)).collect_vec();
            self.roots = RootWalk::start(&self.world, collection.pause);
            policy.note_rebuild_start(now, !self.is_inside_pauses);
        }
        collection.cycle_change = Some(CycleChange::Ended);
        collection.end_phase(Step::ChooseCandidates);
    }

    /// Forgets the cycle and its candidates, ahead of a full collection.
    pub fn abort(&mut self, collection: &mut Collection<'_>) {
        let (world, memory) = (&self.world, &self.world.memory);
        world.snapshot.set_cycle(None);
        while world.pins.next_of_snapshot().is_some() {}
        self.marking.clear();
        self.reference_processor
            .take()
            .into_iter()
            .for_each(|reference_processor| reference_processor.abort(collection));
        for (_, used) in self.old_spaces().filter(|(_, used)| memory.is_in_snapshot(used.start)) {
            memory.marks.clear(used);
            memory.mark_limits.over(used).for_each(|limit| limit.set(Address::NULL));
        }
        self.candidates = Candidates::new(Arc::clone(world));
        (self.pending, self.clean_up, self.roots) = Default::default();
        self.phase = Phase::Idle;
        collection.cycle_change = Some(CycleChange::Aborted);
    }

    /// Checks what the cycle must know about a reference to a live object.
    pub fn verify_reference(&self, from: Option<Referrer>, target: Address) -> Result<(), String> {
        let memory = &self.world.memory;
        let marks_are_complete = self.phase == Phase::Scrubbing;
        if marks_are_complete && memory.is_unmarked_in_snapshot(target) {
            return Err("marking has missed it".into());
        }
        let is_tracked = self.phase == Phase::Idle && memory.region_table.label_of(target) == Label::Remembered;
        match from.filter(|&from| is_tracked && self.candidates.would_miss(from, target)) {
            Some(from) => Err(format!("its region's remembered set lacks {from:?}")),
            None => Ok(()),
        }
    }
}

/// Whether any object in a run, during a pause, holds references.
fn has_references(run: Span) -> bool {
    // SAFETY: a run is walkable in a pause.
    unsafe { object::objects(run) }.any(|(_, header, _)| header.descriptor().has_references)
}
