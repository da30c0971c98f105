//! What a collector is, and what it is given to work with in a pause.

use std::sync::Arc;
use std::time::Duration;

use super::carryover::{Carryover, Registrations};
use super::forwarding::Forwarding;
use super::{PendingDrops, Queues, Referrer, Scope, Workers};
use crate::address::{Address, Span};
use crate::events::{Cause, PauseKind, PauseReport, Usage};
use crate::mutator::{Allocator, Local, Pause, RootBlock, RootNode, World};
use crate::object::ObjectRef;
use crate::os::Instant;
use crate::small::{IntoVec, optional};
use crate::sync::lock;

/// What a pause could not do, and only a full collection can.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shortfall;

/// How far a collection of the old generation has got, where that takes several pauses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldCollection {
    Over,
    Concurrent,
    AwaitingPause,
}

/// A pause that a collector means to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PausePlan {
    /// What the log and the statistics call it.
    pub kind: PauseKind,
    /// One that does not is a step of a concurrent cycle.
    pub empties_eden: bool,
}

impl PausePlan {
    pub const FULL: Self = Self { kind: PauseKind::Full, empties_eden: true };
}

/// What a pause has done to its collector's concurrent cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CycleChange {
    Started,
    Ended,
    /// If there was one.
    Aborted,
}

/// What decides where objects go, and when and what to collect. `docs/contributing.md` builds the smallest one.
///
/// A pause calls `suspend`, `plan`, `collect` and `resume`, on one thread. Any thread may call a method that takes neither
/// a [`Pause`] nor a [`Collection`], at any time. The defaults are those of a collector that has only full collections.
pub(crate) trait Collector: Allocator + Send + Sync {
    /// Stops any concurrent work until `resume`.
    fn suspend(&self, _pause: &Pause<'_>) {}

    fn resume(&self, _pause: &Pause<'_>) {}

    /// The pause that best answers `cause`; `None` if it needs none after all.
    fn plan(&self, _pause: &Pause<'_>, _cause: Cause) -> Option<PausePlan> {
        Some(PausePlan::FULL)
    }

    /// Runs the pause that `collection.report` names. That may be a full collection which `plan` was not asked about, and
    /// one follows every [`Shortfall`].
    ///
    /// The mutators have given up their buffers and credits. [`Evacuation`](super::Evacuation) and
    /// [`Compaction`](super::Compaction) see to roots, pins, weak references, finalizers and drops. Each returns the memory
    /// that is still in use, which a pin can leave anywhere. That must stay among the `spaces`, and the rest is free.
    fn collect(&self, collection: &mut Collection<'_>) -> Result<(), Shortfall>;

    /// Whether it collects the old generation beside the program, to keep every pause within the goal.
    fn is_concurrent(&self) -> bool {
        false
    }

    /// Returns once any work beside the program has seen `is_scanned_in_pauses`, and so has stopped.
    fn await_concurrent_work(&self) {}

    /// Arranges for the old generation to be collected soon. Says whether it can, short of a full collection.
    fn schedule_old_collection(&self) -> bool {
        false
    }

    /// Whether the mutators have run out of memory that concurrent work is about to free, and should go on waiting.
    fn is_catching_up(&self) -> bool {
        false
    }

    /// Has a mutator that is waiting, and inactive, do some of the concurrent work. Says whether it found any.
    fn assist(&self, _until: Instant) -> bool {
        false
    }

    /// Whether a full collection is as good as waiting for `schedule_old_collection`, as it is if it keeps the goal.
    fn has_time_for_full(&self) -> bool {
        true
    }

    fn old_collection(&self) -> OldCollection {
        OldCollection::Over
    }

    /// Uncommits free memory, eden's last, until about `keep` bytes are committed. Eden is empty.
    fn give_back(&self, _pause: &Pause<'_>, _keep: usize) {}

    /// Commits the memory that the heap's present size stands for, and returns what is new of it, untouched.
    fn commit_budget(&self) -> std::io::Result<Vec<Span>> {
        Ok(Vec::new())
    }

    /// For the log, if the heap is divided into regions.
    fn region_size(&self) -> Option<usize> {
        None
    }

    /// Even a collector without generations reports an eden: what has been allocated since the last collection, of what
    /// may be before the next. Allocation buffers are sized by it, and `can_allocate_freely` reads it.
    fn usage(&self) -> Usage;

    /// The bytes that could still be allocated before the heap's limit.
    fn available(&self) -> usize;

    /// Whether there is anywhere to allocate without asking for another pause at once. If a full collection leaves
    /// nowhere, the program is out of memory.
    fn can_allocate_freely(&self) -> bool {
        self.usage().eden.capacity > 0
    }

    /// The used part of every space, in address order. Each is walkable in a pause, where it is committed.
    fn spaces(&self, pause: &Pause<'_>) -> Vec<Span>;

    /// As `spaces`, but it may leave out those that hold none of `addresses`, which are in the heap and in order.
    fn spaces_at(&self, pause: &Pause<'_>, _addresses: &[Address]) -> Vec<Span> {
        self.spaces(pause)
    }

    /// Where marking is over, and what it has left unmarked has yet to become fillers. In address order.
    fn unswept(&self, _pause: &Pause<'_>) -> Vec<Span> {
        Vec::new()
    }

    /// Checks the collector's own state. The verifier checks the objects, cards and holes of its `spaces`.
    fn verify(&self, _pause: &Pause<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Checks that the collector knows what it must about a reference to a live object. `from` is where it lies, unless
    /// every evacuation looks there anyway.
    fn verify_reference(&self, _from: Option<Referrer>, _target: ObjectRef) -> Result<(), String> {
        Ok(())
    }
}

/// What the pauses of one heap share, one after another.
pub(crate) struct Engine {
    pub workers: Workers,
    pub queues: Queues,
    pub forwarding: Forwarding,
    pub carryover: Carryover,
}

impl Engine {
    #[inline(never)]
    pub fn new(world: &World) -> std::io::Result<Self> {
        let options = &world.options;
        Ok(Self {
            forwarding: Forwarding::new(&world.memory)?,
            workers: Workers::new(options.workers, c"tenure-worker", options.hooks.clone()),
            queues: Queues::new(options.workers, options.task_queue_size),
            carryover: Carryover::default(),
        })
    }
}

/// One pause in progress.
pub(crate) struct Collection<'a> {
    pub pause: &'a Pause<'a>,
    pub world: &'a Arc<World>,
    /// The mutator that runs the pause.
    pub local: &'a Local,
    pub workers: &'a Workers,
    pub queues: &'a Queues,
    pub forwarding: &'a Forwarding,
    pub carryover: &'a mut Carryover,
    pub pending_drops: &'a mut PendingDrops,
    /// The bytes, in one piece, that the mutator is waiting for.
    pub need: usize,
    /// How long the mutators ran since the pause before.
    pub mutator_time: Duration,
    /// Whether a fork has lost some logs, so that old objects may be missing from the table of starts.
    pub is_torn: bool,
    /// Whether an even more thorough full collection could free more than this one did.
    pub spared_something: bool,
    /// Whether it has found the dead of the old generation too, so that their drops follow.
    pub has_judged_old: bool,
    pub cycle_change: Option<CycleChange>,
    pub report: PauseReport,
    pub started: Instant,
    pub phase_started: Instant,
}

impl Collection<'_> {
    /// Names the time since the last phase ended, and returns it.
    pub fn end_phase(&mut self, phase: impl Into<&'static str>) -> Duration {
        let now = Instant::now();
        let time = now - std::mem::replace(&mut self.phase_started, now);
        if optional::REPORTS.is_enabled() {
            self.report.phases.push((phase.into(), time));
        }
        time
    }

    /// A time for a policy to learn from: as measured, or with the modelled clock a nanosecond for each byte of work.
    pub fn clocked(&self, measured: Duration, work: usize) -> Duration {
        if self.world.options.deterministic { Duration::from_nanos(work as u64 + 1) } else { measured }
    }

    /// Moves to the old side lists the finalizers and drops of the objects that have become old where they lie.
    pub fn reinsert_young_registrations(&mut self) {
        let (Registrations { droppables, finalizables }, memory) =
            (&mut *lock(&self.carryover.registrations), &self.world.memory);
        self.report.visits.drops += droppables.reinsert(self.workers, memory, Scope::Young(&[]), |object| object);
        self.report.visits.finalizers +=
            finalizables.reinsert(self.workers, memory, Scope::Young(&[]), |object| object);
    }

    /// The whole table of roots, as work items.
    pub(super) fn root_blocks(&mut self) -> Vec<RootBlock> {
        let blocks = self.world.roots.blocks(self.pause);
        self.report.visits.roots += blocks.len() * RootBlock::NODES;
        blocks
    }

    /// Shares out every root. Each worker folds its own into a state from `new`.
    pub fn fold_roots<S: Send>(
        &mut self,
        new: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, RootNode) + Sync,
    ) -> Vec<S> {
        let blocks = self.root_blocks();
        let items: Vec<&[RootBlock]> = blocks.chunks(16).collect_vec();
        let states = self.workers.fold(&items, items.len() >= 16, |state: &mut Option<S>, blocks| {
            let state = state.get_or_insert_with(&new);
            blocks.iter().flat_map(|block| block.in_use()).for_each(|root| step(state, root));
        });
        states.into_iter().flatten().collect_vec()
    }
}
