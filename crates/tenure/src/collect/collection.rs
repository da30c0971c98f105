//! What a collector is, and what it is given to work with in a pause.

use std::time::{Duration, Instant};

use super::forwarding::Forwarding;
use super::ledger::Ledger;
use super::{Graveyard, Queues, Reach, Workers};
use crate::address::{Address, Span};
use crate::events::{Cause, PauseKind, PauseReport, Usage};
use crate::mutator::{Allocator, Local, Pause, RootNode, World};
use crate::object::ObjectRef;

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

pub(crate) trait Collector: Allocator + Send + Sync {
    /// Stops any concurrent work until `resume`.
    fn suspend(&self, _pause: &Pause<'_>) {}

    fn resume(&self, _pause: &Pause<'_>) {}

    /// The pause that best answers `cause`; `None` if it needs none after all.
    fn plan(&self, pause: &Pause<'_>, cause: Cause) -> Option<PauseKind>;

    /// Runs the pause that `collection.report` names.
    fn collect(&self, collection: &mut Collection<'_>) -> Result<(), Shortfall>;

    /// Arranges for the old generation to be collected soon. Says whether it can, short of a full collection.
    fn schedule_old_collection(&self) -> bool {
        false
    }

    fn old_collection(&self) -> OldCollection {
        OldCollection::Over
    }

    /// Uncommits free memory, eden's last, until about `keep` bytes are committed. Eden is empty.
    fn give_back(&self, pause: &Pause<'_>, keep: usize);

    fn usage(&self) -> Usage;

    /// The bytes that could still be allocated before the heap's limit.
    fn available(&self) -> usize;

    /// Whether there is anywhere to allocate without asking for another pause at once.
    fn can_allocate_freely(&self) -> bool {
        self.usage().eden.capacity > 0
    }

    /// The used part of every space, in address order. Each is walkable in a pause, where it is committed.
    fn spaces(&self, pause: &Pause<'_>) -> Vec<Span>;

    /// Checks the collector's own books.
    fn verify(&self, pause: &Pause<'_>) -> Result<(), String>;

    /// Checks that the collector knows what it must about a reference from the heap to a live object.
    fn verify_reference(&self, _anchor: Option<Address>, _target: ObjectRef) -> Result<(), String> {
        Ok(())
    }
}

/// What the pauses of one heap share, one after another.
pub(crate) struct Engine {
    pub workers: Workers,
    pub queues: Queues,
    pub forwarding: Forwarding,
    pub ledger: Ledger,
}

impl Engine {
    pub fn new(world: &World) -> std::io::Result<Self> {
        let options = &world.options;
        Ok(Self {
            forwarding: Forwarding::new(&world.memory)?,
            workers: Workers::new(options.workers, c"tenure-worker", options.hooks.clone()),
            queues: Queues::new(options.workers, options.task_queue_size),
            ledger: Ledger::default(),
        })
    }
}

/// One pause in progress.
pub(crate) struct Collection<'a> {
    pub pause: &'a Pause<'a>,
    pub world: &'a World,
    /// The mutator that runs the pause.
    pub local: &'a Local,
    pub workers: &'a Workers,
    pub queues: &'a Queues,
    pub forwarding: &'a Forwarding,
    pub ledger: &'a mut Ledger,
    pub graveyard: &'a mut Graveyard,
    /// In address order.
    pub pins: Vec<ObjectRef>,
    /// The bytes, in one piece, that the mutator is waiting for.
    pub need: usize,
    /// How long the mutators ran since the pause before.
    pub mutator_time: Duration,
    /// Whether an even more thorough full collection could free more than this one did.
    pub spared_something: bool,
    pub report: PauseReport,
    pub started: Instant,
    pub phase_started: Instant,
}

impl Collection<'_> {
    /// Names the time since the last phase ended.
    pub fn end_phase(&mut self, name: &'static str) {
        let now = Instant::now();
        self.report.phases.push((name, now - std::mem::replace(&mut self.phase_started, now)));
    }

    /// A time for a policy to learn from: as measured, or with the modelled clock a nanosecond for each byte of work.
    pub fn clocked(&self, measured: Duration, work: usize) -> Duration {
        if self.world.options.deterministic { Duration::from_nanos(work as u64 + 1) } else { measured }
    }

    /// The roots to scan. The caller unlists each, and lists again those that it must.
    pub fn take_roots(&mut self, reach: Reach) -> Vec<RootNode> {
        let listed = std::mem::take(&mut self.ledger.logs.roots);
        if reach == Reach::Watched {
            return listed;
        }
        listed.into_iter().for_each(|root| root.unlist(&mut Vec::new()));
        self.world.roots.in_use(self.pause)
    }
}
