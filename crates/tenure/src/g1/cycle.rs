//! The concurrent cycle.
//!
//! 1. **Start**, at the end of a young pause that has promoted everything. Each old region's top becomes its *mark
//!    limit*: what lies above, then or later, is alive by definition. The roots are logged, and the barrier is turned on.
//! 2. **Marking**, concurrent. It ends when the queues and the mutators' full buffers are empty.
//! 3. **Remark**, a pause. It drains the rest of the buffers, and settles weak references, finalizers and drops. If the
//!    buffers lead to much more marking, the cycle goes back to step 2; each further attempt gets twice the time, up to
//!    what the goal allows.
//! 4. **Scrubbing**, concurrent. Dead objects become fillers, so that nothing refers to the regions about to be freed.
//! 5. **Clean-up**, a pause. It frees the dead regions, and makes candidates of the mostly dead.
//! 6. **Rebuilding**, concurrent, if there are candidates: their remembered sets are filled.
//!
//! The concurrent steps stop for every pause, and no old object moves until the cycle is over. So they need no care
//! for what a young pause does, beyond the freeing of humongous objects.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Shared;
use super::candidates::Candidates;
use super::humongous::has_references;
use super::policy::marking_time;
use super::sets::make_free;
use super::sweep::Stretch;
use crate::address::{Address, Span};
use crate::collect::{Collection, Findings, Marker, Marking, Workers, run_together};
use crate::events::WorkerReport;
use crate::faults::Rare;
use crate::memory::{RegionIndex, RegionKind, RegionList, SetId, Tally};
use crate::sync::lock;

/// A cycle over less than this runs inside pauses: it is over sooner than a thread would start.
const SMALL_SNAPSHOT: usize = 4 << 20;
/// With the modelled clock, a step inside a pause yields after this many slices of work.
const MODELLED_STEP: usize = 64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Idle,
    Marking,
    AwaitingRemark,
    Scrubbing,
    AwaitingCleanup,
    Rebuilding,
}

#[derive(Default)]
pub(super) struct Cycle {
    pub phase: Phase,
    /// Whether the concurrent steps run inside pauses, rather than on the background thread.
    pub is_inside_pauses: bool,
    pub candidates: Candidates,
    /// What scrubbing or rebuilding has left to do.
    pub pending: Vec<Stretch>,
    /// The scrubbed regions and runs, each with its dead bytes.
    pub dead: Vec<(RegionIndex, usize)>,
    findings: Findings,
    /// The cycles so far, and this one's remarks.
    number: u64,
    remarks: u32,
}

impl Cycle {
    pub fn has_concurrent_work(&self) -> bool {
        matches!(self.phase, Phase::Marking | Phase::Scrubbing | Phase::Rebuilding)
    }

    pub fn awaits_pause(&self) -> bool {
        matches!(self.phase, Phase::AwaitingRemark | Phase::AwaitingCleanup)
    }

    /// Whether the bitmap shows every live object below the mark limits.
    pub fn marks_are_complete(&self) -> bool {
        self.phase == Phase::Scrubbing && self.dead.is_empty()
    }
}

/// What one worker of the clean-up has freed, and what it has found worth evacuating.
struct Cleaned {
    old: Tally,
    humongous: Tally,
    freed: RegionList,
    sparse: Vec<(RegionIndex, usize)>,
    dead: usize,
}

impl Default for Cleaned {
    fn default() -> Self {
        Self {
            old: Tally::default(),
            humongous: Tally::default(),
            freed: RegionList::new(SetId::Free),
            sparse: Vec::new(),
            dead: 0,
        }
    }
}

impl Shared {
    /// The used part of each old region and humongous run.
    fn old_spaces(&self) -> impl Iterator<Item = (RegionKind, Span)> {
        let spaces = self.regions.indices().map(|index| (self.regions[index].kind(), self.regions[index].space.used()));
        spaces.filter(|(kind, used)| matches!(kind, RegionKind::Old | RegionKind::Humongous) && !used.is_empty())
    }

    fn marking(&self, workers: &Workers, is_concurrent: bool) -> Marking<'_> {
        let (world, spill) = (&*self.world, &self.spill);
        Marking { world, spill, workers: workers.count(), clears_soft: false, is_concurrent, unit: 0 }
    }

    pub(super) fn start_marking(&self, collection: &mut Collection<'_>, cycle: &mut Cycle) {
        let (world, memory) = (&self.world, &self.world.memory);
        cycle.pending = self.old_spaces().map(|(_, used)| Stretch::new(used)).collect();
        for used in cycle.pending.iter().map(Stretch::space) {
            memory.mark_limits.over(used).iter().for_each(|limit| limit.set(used.end));
        }
        let mut roots = collection.pins.clone();
        for root in world.roots.in_use(collection.pause) {
            root.for_each_slot(|slot| roots.extend(slot.load(&memory.encoding)));
        }
        roots.chunks(1024).for_each(|roots| world.snapshot.put(roots.to_vec()));
        (cycle.number, cycle.remarks) = (cycle.number + 1, 0);
        world.snapshot.set_cycle(Some(cycle.number));

        let snapshot: usize = cycle.pending.iter().map(|stretch| stretch.space().len()).sum();
        cycle.is_inside_pauses =
            snapshot <= SMALL_SNAPSHOT || world.options.concurrent_workers == 0 || world.options.deterministic;
        cycle.phase = Phase::Marking;
        lock(&self.policy).note_cycle_start(snapshot, !cycle.is_inside_pauses);
        collection.end_phase("Log Roots");
    }

    /// Marks until nothing is left or it must yield. Returns whether it finished, and what the workers did.
    fn mark(
        &self,
        cycle: &mut Cycle,
        workers: &Workers,
        is_concurrent: bool,
        should_yield: &(dyn Fn() -> bool + Sync),
    ) -> (bool, Vec<WorkerReport>) {
        let marking = self.marking(workers, is_concurrent);
        let results = run_together(workers, &self.marking_queues, should_yield, |queue, driver| {
            let mut marker = Marker::<true>::new(marking, queue);
            (driver.finish(&mut marker), marker.finish(), driver.report)
        });
        let (mut finished, mut reports) = (true, Vec::new());
        for (worker_finished, findings, report) in results {
            finished &= worker_finished;
            cycle.findings.absorb(findings);
            reports.push(report);
        }
        (finished, reports)
    }

    /// Does the current concurrent step until it ends or must yield.
    pub(super) fn advance(
        &self,
        cycle: &mut Cycle,
        workers: &Workers,
        is_concurrent: bool,
        should_yield: &(dyn Fn() -> bool + Sync),
    ) {
        let phase = cycle.phase;
        cycle.phase = match phase {
            Phase::Marking if self.mark(cycle, workers, is_concurrent, should_yield).0 => Phase::AwaitingRemark,
            Phase::Scrubbing if self.scrub(cycle, should_yield) => Phase::AwaitingCleanup,
            Phase::Rebuilding if self.rebuild(cycle, should_yield) => Phase::Idle,
            unfinished => unfinished,
        };
    }

    /// A test for the end of the time that a pause may spend on the cycle; see [`marking_time`].
    fn pause_deadline(&self, collection: &Collection<'_>, remarks: Option<u32>) -> impl Fn() -> bool + Sync + use<> {
        let options = &self.world.options;
        let deadline = Instant::now() + marking_time(options.pause_goal, collection.started.elapsed(), remarks);
        let (is_modelled, slices) = (options.deterministic, AtomicUsize::new(0));
        move || {
            let slices = slices.fetch_add(1, Relaxed) + 1;
            if is_modelled { slices > MODELLED_STEP } else { Instant::now() > deadline }
        }
    }

    pub(super) fn advance_inside_pause(&self, collection: &mut Collection<'_>, cycle: &mut Cycle) {
        if cycle.is_inside_pauses && cycle.has_concurrent_work() {
            self.advance(cycle, collection.workers, false, &self.pause_deadline(collection, None));
            collection.end_phase("Marking Step");
        }
    }

    pub(super) fn remark(&self, collection: &mut Collection<'_>, cycle: &mut Cycle) {
        let earlier = (!cycle.is_inside_pauses).then_some(cycle.remarks);
        cycle.remarks += 1;
        let (marking, deadline) = (self.marking(collection.workers, false), self.pause_deadline(collection, earlier));
        marking.log_contended(&mut cycle.findings);
        let finished;
        (finished, collection.report.workers) = self.mark(cycle, collection.workers, false, &deadline);
        collection.end_phase("Mark");
        self.world.memory.hooks.count_if(Rare::RemarkUnfinished, || !finished);
        cycle.phase = if finished { Phase::Scrubbing } else { Phase::Marking };
        if finished {
            marking.settle::<true>(collection, std::mem::take(&mut cycle.findings));
            self.world.snapshot.set_cycle(None);
        }
    }

    pub(super) fn clean_up(&self, collection: &mut Collection<'_>, cycle: &mut Cycle) {
        let (memory, regions) = (&self.world.memory, &self.regions);
        let sparse_limit = regions.size() / 100 * self.world.options.mixed_live_threshold_percent;
        let (policy, sets) = (&mut *lock(&self.policy), &mut *lock(&self.sets));
        let scrubbed = std::mem::take(&mut cycle.dead);
        policy.note_dead(&scrubbed);
        let batches: Vec<&[(RegionIndex, usize)]> = scrubbed.chunks(64).collect();
        let shared_sets = &*sets;
        let results = collection.workers.fold(&batches, batches.len() > 4, |cleaned: &mut Cleaned, batch| {
            for &(index, dead) in *batch {
                let (used, extent) = (regions[index].space.used(), regions.extent(index));
                if memory.mark_limits.at(extent.start).get() == Address::NULL {
                    continue; // A young pause has freed it since.
                }
                memory.mark_limits.over(extent).iter().for_each(|limit| limit.set(Address::NULL));
                let is_old = regions[index].kind() == RegionKind::Old;
                if dead == used.len() {
                    let (set, proxy) = if is_old {
                        (&shared_sets.old, &mut cleaned.old)
                    } else {
                        (&shared_sets.humongous, &mut cleaned.humongous)
                    };
                    set.remove_with_proxy(regions, index, proxy);
                    regions.under(extent).for_each(|index| make_free(memory, regions, index, &mut cleaned.freed));
                } else if is_old && used.len() - dead < sparse_limit && shared_sets.old_destination != Some(index) {
                    cleaned.sparse.push((index, used.len() - dead));
                } else {
                    cleaned.dead += dead;
                }
            }
        });
        let (mut sparse, mut dead) = (Vec::new(), 0);
        for mut cleaned in results {
            sets.old.update_from_proxy(cleaned.old);
            sets.humongous.update_from_proxy(cleaned.humongous);
            sets.free.append(regions, cleaned.freed);
            sparse.append(&mut cleaned.sparse);
            dead += cleaned.dead;
        }
        sets.old_destination = sets.old_destination.filter(|&index| regions[index].kind() == RegionKind::Old);
        sets.sort_free_list(regions);
        collection.end_phase("Free Regions");

        sparse.sort_unstable();
        cycle.candidates = Candidates::choose(memory, regions, sparse, policy.capacity());
        let old = sets.old_capacity() - cycle.candidates.garbage();
        let modelled_time = self.world.options.deterministic.then(|| Duration::from_nanos(old as u64));
        policy.note_cycle_end(old, old.saturating_sub(dead), modelled_time);
        cycle.phase = if cycle.candidates.is_empty() { Phase::Idle } else { Phase::Rebuilding };
        if cycle.phase == Phase::Rebuilding {
            let referrers = self.old_spaces().filter(|&(kind, used)| kind == RegionKind::Old || has_references(used));
            cycle.pending = referrers.map(|(_, used)| Stretch::new(used)).collect();
        }
        collection.end_phase("Choose Candidates");
    }

    /// Forgets the cycle, ahead of a full collection.
    pub(super) fn abort_cycle(&self, cycle: &mut Cycle) {
        let (world, memory) = (&self.world, &self.world.memory);
        world.snapshot.set_cycle(None);
        while world.snapshot.take().is_some() {}
        self.marking_queues.clear();
        self.spill.clear();
        for (_, used) in self.old_spaces().filter(|(_, used)| memory.mark_limits.at(used.start).get() != Address::NULL)
        {
            memory.marks.clear(used);
            memory.mark_limits.over(used).iter().for_each(|limit| limit.set(Address::NULL));
        }
        *cycle = Cycle { number: cycle.number, ..Cycle::default() };
    }
}
