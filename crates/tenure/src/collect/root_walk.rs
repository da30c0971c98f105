//! Reading all the roots while the mutators run, in steps that can stop anywhere, even inside a long value.
//!
//! It passes over the roots that are listed, and over those that a mutator changes first (see `mutator::latch`). The
//! caller has other ways to learn of those.

use std::ops::Range;
use std::sync::Mutex;

use super::Turn;
use crate::mutator::{Pause, RootBlock, RootNode, WalkNumber, World};
use crate::object::{Flattened, Slot, Values, Visitor};
use crate::sync::lock_unshielded;

/// The nodes in a work item, and the items that are worth calling the helpers for.
const ITEM: usize = 64 * RootBlock::NODES;
const MANY_ITEMS: usize = 4;
/// The nodes and slots between two looks at whether to yield.
const STEP: usize = 1024;

/// What a walk is for. Each worker has one.
pub(crate) trait RootReader: Visitor {
    /// Says whose the next slots are.
    fn turn_to(&mut self, _root: RootNode) {}
}

/// Some nodes, by their place in the table, and the slots of the first that have been read.
struct Item {
    nodes: Range<usize>,
    done: usize,
}

#[derive(Default)]
pub(crate) struct RootWalk {
    number: WalkNumber,
    pending: Vec<Item>,
}

impl RootWalk {
    /// Replaces any earlier walk. The table must not be trimmed while this one is in use.
    pub fn start(world: &World, pause: &Pause<'_>) -> Self {
        let (number, nodes) = world.roots.start_walk(pause);
        let item = |start: usize| Item { nodes: start..nodes.min(start + ITEM), done: 0 };
        Self { number, pending: (0..nodes).step_by(ITEM).map(item).collect() }
    }

    pub fn is_over(&self) -> bool {
        self.pending.is_empty()
    }

    /// The nodes that are left.
    pub fn len(&self) -> usize {
        self.pending.iter().map(|item| item.nodes.len()).sum()
    }

    /// Goes on until it is over or must yield. No pause may run meanwhile, unless the caller runs it.
    pub fn advance<R: RootReader>(
        &mut self,
        world: &World,
        Turn { workers, should_yield, .. }: Turn<'_>,
        new_reader: impl Fn() -> R + Sync,
    ) {
        let (number, is_long, pending) = (self.number, self.pending.len() >= MANY_ITEMS, Mutex::new(&mut self.pending));
        let claim = || lock_unshielded(&pending).pop();
        workers.run(|_, crew| {
            if is_long {
                crew.recruit();
            }
            let mut slices =
                Slices { reader: new_reader(), should_yield, steps: 0, position: 0, done: 0, stops: false };
            while let Some(mut item) = claim() {
                for root in world.roots.nodes_at(item.nodes.clone()) {
                    if !(slices.take_steps(1)
                        && root.read_unless_overtaken(number, || slices.read(root, &mut item.done)))
                    {
                        return lock_unshielded(&pending).push(item);
                    }
                    (item.nodes.start, item.done) = (item.nodes.start + 1, 0);
                }
            }
        });
    }
}

/// Hands a reader the part of a value that it has not seen, until it must yield.
struct Slices<'a, R> {
    reader: R,
    should_yield: &'a (dyn Fn() -> bool + Sync),
    /// Since the last look at that.
    steps: usize,
    /// The slots and elements of the value that have come by, and those that the reader has seen.
    position: usize,
    done: usize,
    stops: bool,
}

impl<R: RootReader> Slices<'_, R> {
    /// Says whether the reader has seen all of the root.
    fn read(&mut self, root: RootNode, done: &mut usize) -> bool {
        (self.position, self.done) = (0, *done);
        self.reader.turn_to(root);
        root.scan(self);
        *done = self.done;
        // The frames of a thread that has gone may be fewer than before.
        self.done >= self.position
    }

    /// Says whether there is time for more steps.
    #[inline]
    fn take_steps(&mut self, steps: usize) -> bool {
        if self.steps >= STEP && !self.stops {
            (self.steps, self.stops) = (0, (self.should_yield)());
        }
        self.steps += steps;
        !self.stops
    }

    #[inline]
    fn admits_slot(&mut self) -> bool {
        self.position += 1;
        let admits = self.position > self.done && self.take_steps(1);
        self.done += usize::from(admits);
        admits
    }
}

impl<R: RootReader> Visitor for Slices<'_, R> {
    #[inline]
    fn slot(&mut self, slot: Slot) {
        if self.admits_slot() {
            self.reader.slot(slot);
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        if self.admits_slot() {
            self.reader.weak_slot(slot);
        }
    }

    fn values(&mut self, values: Values) {
        let first = self.position;
        self.position += values.count;
        while self.done < self.position && self.take_steps(STEP.min(self.position - self.done)) {
            let end = self.position.min(self.done + STEP);
            values.scan(self.done - first..end - first, &mut Flattened(&mut self.reader));
            self.done = end;
        }
    }
}
