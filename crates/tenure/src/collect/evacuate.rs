//! An evacuating pause, young or mixed, from the point where a collector has labelled what is to move.
//!
//! 1. Pinned objects are retained where they are, and the dirty cards become runs.
//! 2. The workers follow the listed roots and the cards, and copy what they reach.
//! 3. If room ran out, a second round scans the retained objects and retains all that is left.
//! 4. Weak references, finalizers and drops are settled.
//! 5. What stayed behind outside any failed granule becomes the islands.

use super::buffered::Buffered;
use super::card_scan::{CardRun, CardScanner, Straddlers, take_runs};
use super::evacuator::{Evacuator, Harvest, Plan};
use super::references::{self, Reach};
use super::tracing::{Driver, run_alone, run_together};
use super::workers::Batches;
use super::{Collection, Destinations};
use crate::address::{Address, Span};
use crate::faults::Rare;
use crate::memory::{CARD, Card, Label};
use crate::mutator::RootNode;
use crate::object::{MAX_AGE, ObjectRef};

/// With this many cards or roots to look at, finding them is worth sharing even if little is alive.
const MANY_CARDS: usize = 2048;
const MANY_ROOTS: usize = 16 << 10;

/// A collector's orders for one evacuation.
pub(crate) struct Evacuation<'a> {
    pub spaces: &'a dyn Destinations,
    pub tenuring_threshold: u8,
    /// `All` if old regions are to move, since any root may refer to those.
    pub reach: Reach,
}

/// What an evacuation did.
#[derive(Default)]
pub(crate) struct Evacuated {
    /// Bytes copied to the survivor space, by their new age.
    pub ages: [usize; MAX_AGE as usize + 1],
    /// Bytes copied to old memory.
    pub tenured: usize,
    pub cards: usize,
    pub root_slots: usize,
    /// References into candidate regions: the region's start, and the card of the slot.
    pub candidate_references: Vec<(Address, Card)>,
    /// A target for each reference to a humongous object.
    pub humongous_references: Vec<Address>,
    /// The granules where objects were retained for want of room. Their spaces need `repair`.
    pub failed: Vec<Address>,
    /// The pinned objects and former islands that stayed where they were.
    stranded: Vec<Span>,
}

impl Evacuated {
    /// Bytes copied to the survivor space.
    pub fn survived(&self) -> usize {
        self.ages.iter().sum()
    }

    pub fn copied(&self) -> usize {
        self.survived() + self.tenured
    }

    /// The pause's effort in bytes copied, or in as many as would have taken as long.
    pub fn work(&self) -> usize {
        self.copied() + self.cards * CARD / 2 + self.root_slots * 8
    }

    /// Adds the objects that stayed behind to the islands. The collector has repaired the failed spaces by now.
    pub fn settle_islands(&mut self, collection: &Collection<'_>) {
        let memory = &collection.world.memory;
        let mut islands = memory.islands.all();
        for span in self.stranded.drain(..) {
            // SAFETY: it was retained, so it is still there.
            let object = unsafe { ObjectRef::new(span.start) };
            if object.header().is_retained() {
                object.set_header(object.header().with_retained(false));
                memory.marks.clear(span);
                islands.push(span);
            }
        }
        memory.islands.replace(islands);
    }
}

impl Evacuation<'_> {
    /// `old_space_at` gives the used part of the old space around an address, unless that is being evacuated.
    pub fn run(self, collection: &mut Collection<'_>, old_space_at: impl Fn(Address) -> Option<Span>) -> Evacuated {
        let (world, memory) = (collection.world, &collection.world.memory);
        let is_evacuated = |address| memory.granules.label_of(address).is_evacuated();
        let mut evacuated = Evacuated::default();

        for &pin in &collection.pins {
            if is_evacuated(pin.address()) {
                pin.set_header(pin.header().with_retained(true));
                memory.marks.mark::<false>(pin.address(), pin.span().len());
                evacuated.stranded.push(pin.span());
            } else if memory.granules.label_of(pin.address()) == Label::Humongous {
                evacuated.humongous_references.push(pin.address());
            }
        }
        let islands: Vec<Span> = memory.islands.all().into_iter().filter(|island| is_evacuated(island.start)).collect();
        let runs = take_runs(memory, &collection.ledger.logs.cards, old_space_at);
        collection.ledger.logs.cards.clear();
        let roots = collection.take_roots(self.reach);
        collection.end_phase("Prepare");

        let workers = collection.workers;
        let plan =
            Plan { world, spaces: self.spaces, tenuring_threshold: self.tenuring_threshold, workers: workers.count() };
        let sources = Sources {
            is_long: runs.len() >= MANY_CARDS || roots.len() >= MANY_ROOTS,
            roots: Batches::new(&roots, 256),
            runs: Batches::new(&runs, 128),
            straddlers: Straddlers::default(),
        };
        let results = run_together(workers, collection.queues, &|| false, |queue, driver| {
            let mut evacuator = Evacuator::new(&plan, queue, false);
            sources.follow(&mut evacuator, driver);
            driver.finish(&mut evacuator);
            (evacuator.finish(), driver.report)
        });
        let mut harvests: Vec<Harvest>;
        (harvests, collection.report.workers) = results.into_iter().unzip();
        evacuated.cards = collection.report.workers.iter().map(|worker| worker.cards).sum();
        evacuated.root_slots = collection.report.workers.iter().map(|worker| worker.roots).sum();

        let unscanned: Vec<ObjectRef> = harvests.iter_mut().flat_map(|harvest| harvest.unscanned.drain(..)).collect();
        if !unscanned.is_empty() {
            memory.hooks.count(Rare::SecondRound);
            let unscanned = Batches::new(&unscanned, 64);
            harvests.extend(run_together(workers, collection.queues, &|| false, |queue, driver| {
                let mut evacuator = Evacuator::<false>::new(&plan, queue, true);
                while let Some(batch) = unscanned.claim() {
                    batch.iter().for_each(|object| object.scan(object.header().descriptor(), &mut evacuator));
                    driver.drain(&mut evacuator);
                }
                driver.finish(&mut evacuator);
                evacuator.finish()
            }));
        }
        collection.end_phase("Evacuate");

        let weak = harvests.iter_mut().flat_map(|harvest| harvest.weak.drain(..)).collect();
        harvests.push(run_alone(collection.queues, |queue, driver| {
            let mut evacuator = Evacuator::new(&plan, queue, false);
            let revived = references::settle(collection, &mut evacuator, driver, weak, self.reach);
            evacuated.humongous_references.extend(revived);
            evacuator.finish()
        }));
        collection.end_phase("Weak References");

        for mut harvest in harvests {
            evacuated.ages.iter_mut().zip(harvest.ages).for_each(|(total, bytes)| *total += bytes);
            evacuated.tenured += harvest.tenured;
            evacuated.candidate_references.append(&mut harvest.candidate_references);
            evacuated.humongous_references.append(&mut harvest.humongous_references);
            evacuated.failed.append(&mut harvest.failed);
            collection.ledger.logs.cards.append(&mut harvest.cards);
            collection.ledger.logs.roots.append(&mut harvest.roots);
        }
        evacuated.failed.sort_unstable();
        evacuated.failed.dedup();
        // SAFETY: an island is an object, and its header has not been overwritten, even if it is dead.
        evacuated
            .stranded
            .extend(islands.iter().filter(|island| unsafe { ObjectRef::new(island.start) }.header().is_retained()));
        memory.islands.retain(|island| islands.binary_search(island).is_err());
        collection.report.survived = evacuated.survived();
        collection.report.promoted = evacuated.tenured;
        collection.report.evacuation_failed = !evacuated.failed.is_empty();
        evacuated
    }
}

/// Where the references into the evacuated granules come from.
struct Sources<'a> {
    roots: Batches<'a, RootNode>,
    runs: Batches<'a, CardRun>,
    straddlers: Straddlers,
    is_long: bool,
}

impl Sources<'_> {
    /// Takes batches of roots and cards until none is left, and copies what they reach.
    fn follow(&self, evacuator: &mut Evacuator<'_>, driver: &mut Driver<'_, '_>) {
        if self.is_long {
            driver.go_shared();
        }
        evacuator.follow(driver);
        let (mut root_slots, mut cards) = (0, 0);
        let roots = Buffered::scope(
            evacuator,
            |evacuator, found| {
                found.iter().flatten().for_each(|&(slot, root)| evacuator.update_root(slot, root));
                driver.drain(evacuator);
                evacuator.follow(driver);
            },
            |buffer| {
                for &root in std::iter::from_fn(|| self.roots.claim()).flatten() {
                    root.unlist(&mut buffer.context.harvest.roots);
                    root.for_each_slot(|slot| {
                        root_slots += 1;
                        buffer.record(slot, root);
                    });
                }
            },
        );
        let card_scan = Buffered::scope(
            evacuator,
            |evacuator, found| {
                found.iter().flatten().for_each(|&(slot, anchor)| evacuator.update_in_heap(slot, anchor));
                driver.drain(evacuator);
                evacuator.follow(driver);
            },
            |buffer| {
                while let Some(runs) = self.runs.claim() {
                    cards += runs.iter().map(|run| run.span.len().div_ceil(CARD)).sum::<usize>();
                    CardScanner::scan(buffer, &self.straddlers, runs);
                }
            },
        );
        let report = &mut driver.report;
        (report.roots, report.root_finding) = (root_slots, roots.finding);
        (report.cards, report.card_scanning) = (cards, card_scan.finding);
        report.tracing += roots.applying + card_scan.applying;
    }
}
