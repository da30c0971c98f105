//! What the marker does inside one pause: all of a full collection's marking, and the weak references of a cycle.

use std::sync::Mutex;

use super::ambiguous::require_conservative_roots;
use super::closure::{Closure, Extensible, Seed, Sharing, Undecided};
use super::marker::{Findings, Marker, Marking};
use super::side_list::Scope;
use super::weak::{DeadWeakSlots, WeakObjects};
use super::workers::Batches;
use super::{Collection, Phase, Queues, Workers, eden_for_work, references, run_together};
use crate::address::Span;
use crate::memory::BLOCK;
use crate::mutator::RootBlock;
use crate::object::{ObjectRef, Slot, Values, Visitor};
use crate::os::Instant;
use crate::small::sort::sort;
use crate::sync::lock_unshielded;

/// Once worker 0 has found this many root slots, there are likely to be enough to share. A lower bar wakes helpers in
/// vain; a higher one delays them.
const MANY_ROOTS: usize = 16 << 10;
/// A full collection of fewer bytes than this gains less from helpers than it takes to wake them. A higher bar leaves
/// long ones to one thread.
const WORTH_SHARING: usize = 1 << 20;

/// A marking that has found all that is strongly reachable.
struct Marked<'a, const SNAPSHOT: bool> {
    marking: Marking<'a>,
    workers: &'a Workers,
    queues: &'a Queues,
    findings: Mutex<Findings>,
}

impl<'a, const SNAPSHOT: bool> Marked<'a, SNAPSHOT> {
    fn new(marking: Marking<'a>, collection: &Collection<'a>, findings: Findings) -> Self {
        Self { marking, workers: collection.workers, queues: collection.queues, findings: Mutex::new(findings) }
    }
}

impl<const SNAPSHOT: bool> Closure for Marked<'_, SNAPSHOT> {
    #[inline]
    fn survivor(&self, object: ObjectRef) -> Option<ObjectRef> {
        let (memory, address) = (&self.marking.world.memory, object.address());
        (SNAPSHOT && address >= memory.mark_limits.at(address).get() || memory.marks.is_marked(address))
            .then_some(object)
    }

    fn extend(&self, sharing: Sharing, seed: Seed<'_>) -> Undecided {
        let results = run_together(self.workers, self.queues, &|| false, |queue, driver| {
            let mut marker = Marker::<SNAPSHOT, true>::new(self.marking, queue);
            marker.is_deciding = true;
            marker.run_stage(driver, sharing, seed);
            marker.finish()
        });
        let findings = &mut *lock_unshielded(&self.findings);
        results.into_iter().for_each(|found| findings.absorb(found));
        std::mem::take(&mut findings.weak)
    }
}

impl Marking<'_> {
    /// Marks everything that the roots and the pins reach, for a full collection.
    pub(super) fn mark_all(self, collection: &mut Collection<'_>, pins: &[ObjectRef]) -> Findings {
        debug_assert!(self.reaches.is_some_and(|reaches| reaches.unit() >= BLOCK));
        let blocks = collection.root_blocks();
        let is_in_cache = collection.report.before.used() <= eden_for_work(0, 1);
        let is_small = collection.report.before.used() < WORTH_SHARING && blocks.len() * RootBlock::NODES < MANY_ROOTS;
        let (blocks, pins) = (Batches::new(&blocks, 4), Batches::new(pins, 256));
        let results = run_together(collection.workers, collection.queues, &|| false, |queue, driver| {
            let mut marker = Marker::<false>::new(self, queue);
            marker.is_in_cache = is_in_cache;
            if is_small {
                driver.stay_alone();
            }
            while let Some(pins) = pins.claim() {
                pins.iter().for_each(|&pin| marker.reach(pin));
                driver.drain(&mut marker);
            }
            while let Some(blocks) = blocks.claim() {
                let start = Instant::now();
                let mut finder = RootFinder { marker: &mut marker, slots: 0 };
                blocks.iter().flat_map(|block| block.in_use()).for_each(|root| root.scan(&mut finder));
                driver.report.roots += finder.slots;
                let found = Instant::now();
                driver.drain(&mut marker);
                driver.report.root_finding += found - start;
                driver.report.tracing += found.elapsed();
                // Roots that lead to nothing new leave no task, and so would never call the helpers.
                if driver.report.roots >= MANY_ROOTS {
                    driver.go_shared();
                    marker.is_shared = driver.is_shared();
                }
            }
            driver.finish(&mut marker);
            (marker.finish(), driver.report)
        });
        let mut findings = Findings::default();
        for (found, report) in results {
            findings.absorb(found);
            collection.report.workers.push(report);
        }
        collection.end_phase(Phase::Mark);
        let weak = std::mem::take(&mut findings.weak);
        let marked = Marked::<false>::new(self, collection, findings);
        references::process(collection, &marked, weak, Scope::All);
        collection.has_judged_old = true;
        collection.end_phase(Phase::References);
        std::mem::take(&mut lock_unshielded(&marked.findings))
    }

    /// Decides about the weak references that a cycle has found, and about those of the root callbacks.
    pub(super) fn decide_weak(self, collection: &mut Collection<'_>, findings: Findings) {
        let Findings { mut weak, mut weak_holders, .. } = findings;
        let marked = Marked::<true>::new(self, collection, Findings::default());
        let dead_slots =
            &mut DeadWeakSlots { closure: &marked, encoding: &self.world.memory.encoding, found: &mut weak };
        sort(&mut weak_holders);
        weak_holders.dedup();
        weak_holders.into_iter().for_each(|object| object.scan(object.header().descriptor(), dead_slots));
        collection.carryover.reporters().for_each(|root| root.scan(dead_slots));
        collection.report.visits.weak_references += WeakObjects::decide(&marked, self.world, false, weak);
    }
}

/// Hands the slots of roots to a full collection's marker, and counts them.
struct RootFinder<'m, 'a> {
    marker: &'m mut Marker<'a, false>,
    slots: usize,
}

impl Visitor for RootFinder<'_, '_> {
    #[inline]
    fn slot(&mut self, slot: Slot) {
        self.slots += 1;
        self.marker.slot(slot);
    }

    fn weak_slot(&mut self, slot: Slot) {
        self.slots += 1;
        self.marker.weak_slot(slot);
    }

    fn ambiguous(&mut self, _: Span) {
        require_conservative_roots(self.marker.marking.world);
    }

    fn values(&mut self, values: Values) {
        self.slots += values.count;
        self.marker.reach_values(values);
    }
}
