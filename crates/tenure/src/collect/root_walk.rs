//! Reading all the roots while the mutators run, in steps that can stop anywhere, even inside a long value.
//!
//! It passes over the roots that are listed, and over those that a mutator changes first (see `mutator::latch`). The
//! caller has other ways to learn of those.

use std::ops::Range;
use std::sync::Mutex;

use super::Turn;
use super::slices::Slices;
use crate::mutator::{Pause, RootBlock, RootNode, WalkNumber, World};
use crate::object::Visitor;
use crate::small::IntoVec;
use crate::sync::lock_unshielded;

/// The nodes in a work item, and the items that are worth calling the helpers for. More shares the work worse; fewer
/// spend more on locks and waking threads.
const ITEM: usize = 64 * RootBlock::NODES;
const MANY_ITEMS: usize = 4;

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
        Self { number, pending: (0..nodes).step_by(ITEM).map(item).collect_vec() }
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
        workers.run(|_, recruiter| {
            if is_long {
                recruiter.recruit();
            }
            let mut slices = Slices::new(new_reader(), should_yield);
            while let Some(mut item) = claim() {
                for root in world.roots.nodes_at(item.nodes.clone()) {
                    slices.reader.turn_to(root);
                    let has_time = slices.take_steps(1);
                    let read = || slices.read(&mut item.done, |slices| root.scan(slices));
                    if !(has_time && root.read_unless_overtaken(number, read)) {
                        return lock_unshielded(&pending).push(item);
                    }
                    (item.nodes.start, item.done) = (item.nodes.start + 1, 0);
                }
            }
        });
    }
}
