//! What a cycle needs to know of the roots and the pins. It reads them concurrently, so a pause pays only for the roots
//! that are listed.

use crate::collect::{Collection, Logger, Recorder, Referrer, RememberedSets, RootReader, RootWalk, Turn};
use crate::memory::{Label, Memory};
use crate::mutator::{RootNode, World};
use crate::object::{Slot, Visitor};

/// Takes the snapshot of the roots and the pins. No remembered set exists, and no other walk is in use.
pub(super) fn take_snapshot(collection: &mut Collection<'_>) -> RootWalk {
    let (world, listed) = (&**collection.world, &mut collection.carryover.logs.roots);
    // SAFETY: by the caller.
    unsafe { world.roots.trim(collection.pause) };
    // Queueing objects for finalization has made roots.
    collection.local.drain_listed_roots(listed);
    let mut logger = Logger::new(world);
    listed.iter().for_each(|root| root.scan(&mut logger));
    collection.report.visits.roots += listed.len();
    world.pins.take_snapshot(collection.pause);
    RootWalk::start(world, collection.pause)
}

/// Hands the marker what the snapshot's roots and pins refer to, and says whether it got to the end.
pub(super) fn log(world: &World, walk: &mut RootWalk, turn: Turn<'_>) -> bool {
    while let Some(pins) = world.pins.next_of_snapshot() {
        let mut logger = Logger::new(world);
        pins.into_iter().for_each(|pin| logger.log(pin));
        if (turn.should_yield)() {
            return false;
        }
    }
    walk.advance(world, turn, || Logger::new(world));
    walk.is_over()
}

/// Adds roots to the remembered sets of the regions that they refer into. An evacuation adds those that it skips.
pub(super) fn remember_roots(world: &World, walk: &mut RootWalk, sets: &RememberedSets, turn: Turn<'_>) {
    let new = || RootRecorder { memory: &world.memory, recorder: Recorder::new(sets), root: None };
    walk.advance(world, turn, new);
}

struct RootRecorder<'a> {
    memory: &'a Memory,
    recorder: Recorder<'a>,
    root: Option<RootNode>,
}

impl Visitor for RootRecorder<'_> {
    #[inline]
    fn slot(&mut self, slot: Slot) {
        if let Some((target, root)) = slot.target(&self.memory.encoding).zip(self.root)
            && self.memory.region_table.label_of(target) == Label::Remembered
        {
            self.recorder.record(target, Referrer::Root(root));
        }
    }
}

impl RootReader for RootRecorder<'_> {
    fn turn_to(&mut self, root: RootNode) {
        self.root = Some(root);
    }
}
