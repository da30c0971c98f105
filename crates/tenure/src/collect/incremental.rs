//! A marking of a snapshot that is done in steps, in pauses and between them.

use std::sync::{Arc, Mutex};

use super::closure::Undecided;
use super::marker::{Findings, Marker, Marking};
use super::waiting::Waiting;
use super::{Collection, Queues, Spill, Workers, run_together};
use crate::events::WorkerReport;
use crate::mutator::World;
use crate::os;
use crate::small::{IntoVec, optional};
use crate::sync::lock_unshielded;

/// Who runs a step, and for how long.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
    pub workers: &'a Workers,
    /// Whether mutators may be using the objects meanwhile.
    pub is_concurrent: bool,
    pub should_yield: &'a (dyn Fn() -> bool + Sync),
}

pub(crate) struct IncrementalMarking {
    world: Arc<World>,
    queues: Queues,
    spill: Spill,
    /// Whether holes are lent inside the snapshot, which the mutators mark as they take them.
    pub shares_marks: bool,
    /// Lists that the cycle is done with. Freeing one may have the system allocator give back megabytes, so that is left
    /// for a time when no pause can be kept waiting.
    pub spent_lists: Vec<Box<dyn Send>>,
    pub(super) findings: Findings,
    pub(super) waiting: Mutex<Waiting>,
}

impl IncrementalMarking {
    pub fn new(world: Arc<World>) -> Self {
        let queues = Queues::new(world.options.workers, world.options.task_queue_size);
        Self {
            queues,
            spill: Spill::new(&world),
            shares_marks: false,
            spent_lists: Vec::new(),
            findings: Findings::default(),
            waiting: Mutex::default(),
            world,
        }
    }

    fn marking(&self, workers: &Workers, is_concurrent: bool) -> Marking<'_> {
        let (world, spill) = (&*self.world, &self.spill);
        Marking {
            world,
            spill,
            workers: workers.capacity(),
            clears_soft: false,
            is_concurrent,
            shares_marks: self.shares_marks,
            reaches: None,
        }
    }

    /// Marks from the logged objects, through ephemerons too, until nothing is left or it must yield. Returns whether it
    /// finished, and what the workers did.
    pub fn advance(&mut self, turn: Turn<'_>) -> (bool, Vec<WorkerReport>) {
        let (mut is_finished, reports) = self.trace(turn);
        while is_finished && self.find_more(turn) {
            is_finished = self.trace(turn).0;
        }
        (is_finished, reports)
    }

    /// Turns what the trace has put aside into work for it, and says whether there was any.
    fn find_more(&mut self, turn: Turn<'_>) -> bool {
        if !Findings::may_put_aside() {
            return false;
        }
        let mut has_more = !self.findings.weak.ephemerons.is_empty();
        for chunk in std::mem::take(&mut self.findings.weak.ephemerons).into_chunks() {
            lock_unshielded(&self.waiting).add(chunk);
        }
        self.world.snapshot.weak_tables.add(&std::mem::take(&mut self.findings.weak_tables));
        let mut must_yield = false;
        self.findings.long_cells.retain_mut(|cell| {
            let is_over = if must_yield { Some(false) } else { cell.advance(&self.world, turn) };
            has_more |= is_over.is_some();
            must_yield = is_over == Some(false) || (turn.should_yield)();
            is_over != Some(true)
        });
        has_more
    }

    fn trace(&mut self, Turn { workers, is_concurrent, should_yield }: Turn<'_>) -> (bool, Vec<WorkerReport>) {
        let marking = self.marking(workers, is_concurrent);
        let waiting = Some(&self.waiting).filter(|waiting| !lock_unshielded(waiting).is_empty());
        // An assisting mutator may come hundreds of times, and the step must be quick to end.
        let findings = Mutex::new(Findings::default());
        let results = run_together(workers, &self.queues, should_yield, |queue, driver| {
            let mut marker = Marker::<true, true>::new(marking, queue);
            waiting.inspect(|waiting| marker.serve(waiting));
            let (has_finished, found) = (driver.finish(&mut marker), marker.finish());
            lock_unshielded(&findings).absorb(found);
            (has_finished, driver.report)
        });
        self.findings.absorb(std::mem::take(&mut lock_unshielded(&findings)));
        (results.iter().all(|result| result.0), results.into_iter().map(|result| result.1).collect_vec())
    }

    /// Logs the references of the objects whose lock cells were taken. For a pause.
    pub fn log_contended(&mut self) {
        if os::HAS_THREADS {
            self.findings.log_contended(&self.world);
        }
    }

    /// Decides at once about all the weak references that it has met, and those of the root callbacks.
    pub(super) fn decide_weak(&mut self, collection: &mut Collection<'_>) {
        if !optional::WEAK.is_enabled() {
            return self.findings = Findings::default();
        }
        let mut findings = std::mem::take(&mut self.findings);
        let Undecided { ephemerons, .. } = &mut findings.weak;
        let mut waiting = std::mem::take(&mut *lock_unshielded(&self.waiting));
        std::iter::from_fn(|| waiting.pop()).for_each(|weak| ephemerons.push(weak));
        self.marking(collection.workers, false).decide_weak(collection, findings);
    }

    /// Forgets what it has yet to do.
    pub fn clear(&mut self) {
        while self.world.snapshot.take().is_some() {}
        self.world.snapshot.weak_tables.forget();
        self.queues.clear();
        self.spill.clear();
        (self.findings, self.waiting) = Default::default();
    }
}
