//! An evacuating pause, from the point where a collector has labelled what is to move. It is a few stages, each a list
//! of items that any worker may take:
//!
//! 1. The cards become runs (`card_runs`), and the pinned objects are made to stay (`retention`).
//! 2. The workers follow the roots, the pins and the cards, and copy what they reach (`evacuator`). If room runs out, a
//!    further round scans what has stayed, and leaves everything else in place too.
//! 3. Weak references, finalizers and drops are processed (`references`).
//! 4. The regions in which something has stayed are swept (`retention`).

use std::sync::Mutex;
use std::time::Duration;

use super::buffered::Buffered;
use super::card_runs::{self, CardRun};
use super::card_scan::{CardScanner, Straddlers};
use super::closure::{Closure, Extensible, Seed, Sharing, Undecided};
use super::evacuator::{Evacuator, Plan, WorkerOutput};
use super::outside::{Finder, Holder};
use super::remembered::{RememberedSet, RememberedSets};
use super::retention::{self, Run};
use super::side_list::Scope;
use super::tracing::{Driver, run_together};
use super::workers::Batches;
use super::{Collection, Destinations, Phase, Queues, Workers, references};
use crate::address::{Address, Span, WORD};
use crate::events::{Cause, WorkerReport};
use crate::faults::Rare;
use crate::memory::CARD;
use crate::mutator::RootNode;
use crate::object::{self, MAX_AGE, ObjectRef};
use crate::os;
use crate::small::{IS_SMALL, IntoVec, optional};
use crate::sync::lock_unshielded;

/// With this many runs of cards or roots to look at, finding them is worth sharing even if little is alive. Lower bars
/// wake helpers in vain; higher ones leave long searches to one thread.
const MANY_RUNS: usize = 2048;
const MANY_ROOTS: usize = 16 << 10;
/// How far down their list roots are prefetched. Nearer arrives late; further leaves more of each piece without.
const ROOTS_AHEAD: usize = 32;
/// What a card and a slot outside the heap cost, in bytes that could be copied instead. More grows eden for their sake;
/// less pays for them in more pauses.
const CARD_WORK: usize = CARD / 2;
const SLOT_WORK: usize = 8;

/// A collector's orders for one evacuation.
pub(crate) struct Evacuation<'a> {
    /// What is in use of the regions that are labelled for it.
    pub sources: &'a [Span],
    /// The remembered sets of the old ones among them.
    pub referrers: &'a [RememberedSet],
    /// Where references into regions that are labelled `Remembered` go, if the collector has any.
    pub remembered: Option<&'a RememberedSets>,
    pub spaces: &'a dyn Destinations,
    pub tenuring_threshold: u8,
    /// What the old generation takes of the heap; `None` if nothing may stay in place and young.
    pub old_bytes: Option<usize>,
}

/// Part of a pause: how long it took, and that in bytes copied, or in as many as would have taken as long.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cost {
    pub time: Duration,
    pub work: usize,
}

/// What an evacuation did.
pub(crate) struct Evacuated {
    /// Bytes copied to the survivor space, by their new age.
    pub ages: [usize; MAX_AGE as usize + 1],
    /// Bytes copied to old memory.
    pub tenured: usize,
    /// The cards that were scanned, and those of them that were dirty.
    pub cards: usize,
    pub dirty_cards: usize,
    pub copying: Cost,
    pub card_scanning: Cost,
    /// Large roots and lock cells, and root callbacks: what a smaller eden would not make less.
    pub bulk: Cost,
    /// The other roots and cells, and the side lists. They follow eden, whether their objects live or die.
    pub bookkeeping: Cost,
    /// A target for each reference into a region that is labelled `Counted`.
    pub counted_references: Vec<Address>,
    /// The regions among the sources that cannot be freed, in address order, and labelled for their age.
    pub kept: Vec<Run>,
}

impl Evacuated {
    /// The effort that the young generation took, given the bytes that came from old regions.
    pub fn young_work(&self, old_live: usize) -> usize {
        let slots = self.bulk.work + self.bookkeeping.work;
        self.copying.work.saturating_sub(old_live) + self.dirty_cards * CARD_WORK + slots
    }
}

impl Evacuation<'_> {
    pub fn run(self, collection: &mut Collection<'_>) -> Evacuated {
        let (world, memory, workers) = (&**collection.world, &collection.world.memory, collection.workers);
        memory.young_holes.clear();
        let pins = world.pins.within(collection.pause, self.sources);
        let pins = optional::PINS.items(&pins);
        let mut retentions = retention::hold(memory, pins);
        let logs = &mut collection.carryover.logs;
        let remembered_cards = self.referrers.iter().map(|set| set.cards.as_slice());
        let runs = card_runs::gather(memory, workers, self.spaces, &logs.cards, remembered_cards);
        logs.cards.clear();
        let mut roots = std::mem::take(&mut logs.roots);
        self.referrers.iter().flat_map(|set| &set.roots).for_each(|root| root.list(&mut roots));
        (collection.report.visits.roots, collection.report.visits.pins) = (roots.len(), pins.len());
        let has_many_roots = roots.len() + pins.len() >= MANY_ROOTS;
        let roots: Vec<_> = roots.into_chunks().into_iter().map(Mutex::new).collect_vec();
        let preparing = collection.end_phase(Phase::Prepare);

        let Self { spaces, remembered, tenuring_threshold, .. } = self;
        let clears_soft = collection.report.cause == Cause::LastResort;
        let plan = Plan { world, spaces, remembered, tenuring_threshold, workers: workers.count(), clears_soft };
        let stages = Stages { plan: &plan, workers, queues: collection.queues, outputs: Mutex::default() };
        let run_items: Vec<&[CardRun]> = runs.iter().flat_map(|runs| runs.chunks(128)).collect_vec();
        let sources = Sources {
            is_long: runs.iter().map(Vec::len).sum::<usize>() >= MANY_RUNS || has_many_roots,
            roots: Batches::new(&roots, 1),
            pins: Batches::new(pins, 256),
            runs: Batches::new(&run_items, 1),
            straddlers: Straddlers::new(!self.referrers.is_empty()),
        };
        let weak;
        (weak, collection.report.workers) = stages.trace(|evacuator, driver| sources.follow(evacuator, driver));
        let tracing = collection.end_phase(Phase::Evacuate);

        references::process(collection, &stages, weak, Scope::Young(self.sources));
        let processing = collection.end_phase(Phase::References);

        let mut all = WorkerOutput::default();
        lock_unshielded(&stages.outputs).drain(..).for_each(|output| all.absorb(output));
        collection.carryover.logs.cards.append(&mut all.cards);
        all.shared_roots.iter().for_each(|root| root.list(&mut all.roots));
        collection.carryover.logs.roots.append(&mut all.roots);
        // SAFETY: the workers are done, and have retired their buffers.
        unsafe {
            memory.publish_cuts();
            all.headers.iter().flatten().for_each(|&header| object::fill(Span::at(header, WORD)));
        }
        memory.offer(&all.leftovers);
        collection.report.evacuation_failed = all.retentions.iter().any(|retention| retention.lacked_room);
        all.retentions.iter().append_to(&mut retentions);
        let cards: usize = collection.report.workers.iter().map(|worker| worker.cards).sum();
        let small_slots = all.slots.in_roots + all.slots.in_cells - all.slots.in_bulk;
        let bulk_slots = all.slots.in_bulk + collection.report.visits.ambiguous_words;
        let found = [cards * CARD_WORK, bulk_slots * SLOT_WORK, small_slots * SLOT_WORK];
        let kept = retention::sweep_regions(collection, retentions, self.spaces, self.old_bytes, found.iter().sum());

        let report = &mut collection.report;
        (report.survived, report.promoted) = (all.ages.iter().sum(), all.tenured);
        report.visits.cell_slots = all.slots.in_cells;
        let finding = report.workers.iter().map(|worker| worker.root_finding + worker.card_scanning);
        let finding = finding.sum::<Duration>() / report.workers.len() as u32;
        // A cell is scanned in the midst of cards, so the time of finding is divided by the work.
        let total = found.iter().sum::<usize>().max(1) as f64;
        let [card_scanning, bulk, small] =
            found.map(|work| Cost { time: (preparing + finding).mul_f64(work as f64 / total), work });
        let dirty_runs = runs.iter().flatten().filter(|run| run.reasons.is_dirty);
        Evacuated {
            ages: all.ages,
            tenured: all.tenured,
            cards,
            dirty_cards: if self.referrers.is_empty() { cards } else { dirty_runs.map(CardRun::cards).sum() },
            copying: Cost { time: tracing.saturating_sub(finding), work: report.survived + all.tenured },
            card_scanning,
            bulk,
            bookkeeping: Cost { time: small.time + processing, work: small.work },
            counted_references: all.counted_references,
            kept,
        }
    }
}

/// The rounds of one evacuation, and what their workers have reported so far.
struct Stages<'a> {
    plan: &'a Plan<'a>,
    workers: &'a Workers,
    queues: &'a Queues,
    outputs: Mutex<Vec<WorkerOutput>>,
}

impl Stages<'_> {
    /// Runs `work` on each worker. Returns the weak objects that they have met, and their reports.
    fn trace<const PROCESSING: bool>(
        &self,
        work: impl Fn(&mut Evacuator<'_, PROCESSING>, &mut Driver<'_, '_>) + Sync,
    ) -> (Undecided, Vec<WorkerReport>) {
        let (mut outputs, reports): (Vec<WorkerOutput>, _) = self.round(false, work).into_iter().unzip();
        // Only workers that race leave objects unscanned.
        if os::HAS_THREADS && outputs.iter().any(|output| !output.unscanned.is_empty()) {
            let unscanned: Vec<ObjectRef> = outputs.iter_mut().flat_map(|output| output.unscanned.drain(..)).collect();
            self.plan.world.memory.hooks.count(Rare::SecondRound);
            let unscanned = Batches::new(&unscanned, 64);
            let results = self.round::<IS_SMALL>(true, |evacuator, driver| {
                scan_in_place(&unscanned, evacuator, driver);
                driver.finish(evacuator);
            });
            outputs.extend(results.into_iter().map(|(output, _)| output));
        }
        let mut weak = Undecided::default();
        outputs.iter_mut().for_each(|output| weak.append(&mut output.weak));
        lock_unshielded(&self.outputs).append(&mut outputs);
        (weak, reports)
    }

    fn round<const PROCESSING: bool>(
        &self,
        is_out_of_room: bool,
        work: impl Fn(&mut Evacuator<'_, PROCESSING>, &mut Driver<'_, '_>) + Sync,
    ) -> Vec<(WorkerOutput, WorkerReport)> {
        run_together(self.workers, self.queues, &|| false, |queue, driver| {
            let mut evacuator = Evacuator::new(self.plan, queue, is_out_of_room);
            work(&mut evacuator, driver);
            let (output, report) = (evacuator.finish(), &mut driver.report);
            report.roots = output.slots.in_roots;
            report.root_finding += output.finding_in_tasks;
            report.tracing = report.tracing.saturating_sub(output.finding_in_tasks);
            (output, *report)
        })
    }
}

impl Closure for Stages<'_> {
    #[inline]
    fn survivor(&self, object: ObjectRef) -> Option<ObjectRef> {
        Evacuator::<IS_SMALL>::survivor(self.plan.world.memory.region_table.labels(), object)
    }

    fn extend(&self, sharing: Sharing, seed: Seed<'_>) -> Undecided {
        self.trace::<true>(|evacuator, driver| evacuator.run_stage(driver, sharing, seed)).0
    }
}

/// Scans objects that have stayed, and that no worker can be copying.
fn scan_in_place(objects: &Batches<'_, ObjectRef>, evacuator: &mut Evacuator<'_>, driver: &mut Driver<'_, '_>) {
    while let Some(batch) = objects.claim() {
        batch.iter().for_each(|object| object.scan(object.header().descriptor(), evacuator));
        evacuator.drain(driver);
    }
}

/// Where the references into the evacuated regions come from.
struct Sources<'a> {
    /// Each lock is taken once, by the worker that has claimed it.
    roots: Batches<'a, Mutex<Vec<RootNode>>>,
    pins: Batches<'a, ObjectRef>,
    runs: Batches<'a, &'a [CardRun]>,
    straddlers: Straddlers,
    is_long: bool,
}

impl Sources<'_> {
    /// Takes items until none is left, and copies what they reach.
    fn follow(&self, evacuator: &mut Evacuator<'_>, driver: &mut Driver<'_, '_>) {
        if self.is_long {
            driver.go_shared();
        }
        evacuator.drain(driver);
        let roots = Buffered::scope(
            evacuator,
            |evacuator, found| {
                for &(slot, root) in found.iter().flatten() {
                    if evacuator.update_in_root(slot, root) {
                        root.stay_listed();
                    }
                }
                evacuator.drain(driver);
            },
            |buffer| {
                while let Some([roots]) = self.roots.claim() {
                    let mut roots = std::mem::take(&mut *lock_unshielded(roots));
                    for (index, &root) in roots.iter().enumerate() {
                        roots.get(index + ROOTS_AHEAD).inspect(|root| root.prefetch());
                        root.unlist();
                        Finder::run(buffer, Holder::Root(root), false, |finder| root.scan(finder));
                    }
                    buffer.flush();
                    roots.retain(|root| root.is_listed());
                    buffer.context.output.roots.add(roots);
                }
            },
        );
        evacuator.drain(driver);
        scan_in_place(&self.pins, evacuator, driver);
        let mut cards = 0;
        let card_scan = Buffered::scope(
            evacuator,
            |evacuator, found| {
                found.iter().flatten().for_each(|&(slot, ())| evacuator.update_in_heap(slot));
                evacuator.drain(driver);
            },
            |buffer| {
                while let Some([runs]) = self.runs.claim() {
                    cards += runs.iter().map(CardRun::cards).sum::<usize>();
                    CardScanner::scan(buffer, &self.straddlers, runs);
                }
            },
        );
        let report = &mut driver.report;
        (report.root_finding, report.cards, report.card_scanning) = (roots.finding, cards, card_scan.finding);
        report.tracing += roots.applying + card_scan.applying;
        driver.finish(evacuator);
    }
}
