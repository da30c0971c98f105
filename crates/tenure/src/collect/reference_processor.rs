//! What `references` does in one pause, done in steps for a cycle whose marking has ended.
//!
//! | Stage | Its work, which may be concurrent | Its end, in a pause |
//! |---|---|---|
//! | Clearing | Weak references to unmarked objects are cleared (see `clearing`). | The barrier is turned off. |
//! | Reviving | The unmarked finalizable objects are found, and then marked. | Their weak references are decided. |
//! | Queueing | None: only a pause can root them, so each roots some. | They join their queues, all at once. |
//! | Finding drops | The unmarked objects that need dropping become pending drops. | Those are handed over. |
//!
//! After the first stage no mutator can reach an unmarked object, so the others need no barrier. With little to do, one
//! pause gets through all four.

use std::sync::{Arc, Mutex};

use super::carryover::Registrations;
use super::clearing::Clearing;
use super::incremental::{IncrementalMarking, Turn};
use super::references::{DropVerdicts, FinalizerVerdicts};
use super::side_list::{Entry, SideList};
use super::{Collection, PendingDrops};
use crate::address::{Address, Span};
use crate::events::Visits;
use crate::faults::Fault;
use crate::mutator::{Finalizable, QueueId, World};
use crate::object::ObjectRef;
use crate::small::{OrderedMap, optional};
use crate::sync::lock;

enum Stage {
    Clearing(Clearing),
    /// With the next region to judge, until all have been.
    Reviving(Option<Address>),
    /// With the queues that have some staged.
    Queueing(OrderedMap<QueueId, ()>),
    FindingDrops(Option<Address>),
}

pub(crate) struct ReferenceProcessor {
    world: Arc<World>,
    registrations: Arc<Mutex<Registrations>>,
    stage: Stage,
    /// Whether the stage's work is done, so that it only awaits its pause.
    is_done: bool,
    unreachable: Vec<(QueueId, Vec<ObjectRef>)>,
    pending_drops: PendingDrops,
}

impl ReferenceProcessor {
    /// For the pause in which `marking` has finished.
    pub fn begin(collection: &mut Collection<'_>, marking: &mut IncrementalMarking) -> Self {
        let clearing = Clearing::of(marking);
        marking.decide_weak(collection);
        collection.world.snapshot.start_clearing();
        Self {
            world: Arc::clone(collection.world),
            registrations: Arc::clone(&collection.carryover.registrations),
            stage: Stage::Clearing(clearing),
            is_done: false,
            unreachable: Vec::new(),
            pending_drops: PendingDrops::default(),
        }
    }

    /// Does the work of the current stage until it must yield, and says whether that is done.
    pub fn advance(&mut self, marking: &mut IncrementalMarking, turn: Turn<'_>, visits: &mut Visits) -> bool {
        if !self.is_done && !self.world.memory.hooks.strikes(Fault::ProcessingReferences) {
            self.is_done = self.work(marking, turn, visits);
        }
        self.is_done
    }

    fn work(&mut self, marking: &mut IncrementalMarking, turn: Turn<'_>, visits: &mut Visits) -> bool {
        let (world, memory) = (&self.world, &self.world.memory);
        let survivor = |object: ObjectRef| Some(object).filter(|_| !memory.is_unmarked_in_snapshot(object.address()));
        match &mut self.stage {
            Stage::Clearing(clearing) => {
                visits.weak_references += clearing.advance(world, turn);
                marking.spent_lists.push(Box::new(std::mem::take(&mut clearing.spent)));
                clearing.is_over()
            }
            Stage::Reviving(_) if !optional::FINALIZERS.is_enabled() => true,
            Stage::Reviving(next) => {
                if next.is_some() {
                    let (mut verdicts, list) =
                        (FinalizerVerdicts::default(), &mut lock(&self.registrations).finalizables);
                    visits.finalizers += sift(list, next, turn, |chunk| verdicts.judge(world, chunk, survivor));
                    verdicts.deliver(list, &mut self.unreachable);
                    if next.is_none() {
                        self.unreachable.iter().for_each(|(_, objects)| world.snapshot.put(objects.clone()));
                    }
                }
                next.is_none()
                    && (self.unreachable.is_empty() || marking.advance(Turn { is_concurrent: false, ..turn }).0)
            }
            Stage::Queueing(_) => true,
            Stage::FindingDrops(_) if !optional::DROPS.is_enabled() => true,
            Stage::FindingDrops(next) => {
                let (mut verdicts, list) = (DropVerdicts::default(), &mut lock(&self.registrations).droppables);
                visits.drops += sift(list, next, turn, |chunk| verdicts.judge(world, chunk, survivor));
                verdicts.deliver(list, &mut self.pending_drops);
                next.is_none()
            }
        }
    }

    /// Ends stages in a pause for as long as their work gets done, and says whether none is left.
    pub fn conclude(
        &mut self,
        collection: &mut Collection<'_>,
        marking: &mut IncrementalMarking,
        turn: Turn<'_>,
    ) -> bool {
        while self.advance(marking, turn, &mut collection.report.visits) {
            self.is_done = false;
            let next = match self.stage {
                Stage::Clearing(_) => {
                    self.world.snapshot.set_cycle(None);
                    Stage::Reviving(Some(Address::NULL))
                }
                Stage::Reviving(_) => {
                    if !self.unreachable.is_empty() {
                        marking.decide_weak(collection);
                    }
                    Stage::Queueing(OrderedMap::default())
                }
                Stage::Queueing(_) => {
                    if !self.queue(collection, turn.should_yield) {
                        return false;
                    }
                    Stage::FindingDrops(Some(Address::NULL))
                }
                Stage::FindingDrops(_) => {
                    self.hand_over_drops(collection);
                    collection.has_judged_old = true;
                    return true;
                }
            };
            marking.spent_lists.push(Box::new(std::mem::replace(&mut self.stage, next)));
        }
        false
    }

    /// Stages at least one chunk of the revived objects. Says whether it got to the last, and so has published all.
    fn queue(&mut self, collection: &mut Collection<'_>, should_yield: &dyn Fn() -> bool) -> bool {
        let (Stage::Queueing(staged), queues) = (&mut self.stage, &self.world.ready_queues) else { return false };
        if !optional::FINALIZERS.is_enabled() {
            return true;
        }
        while let Some((queue, objects)) = self.unreachable.pop() {
            queues.stage(collection.local, queue, &objects);
            staged.insert(queue, ());
            collection.report.visits.finalizers += objects.len();
            if !self.unreachable.is_empty() && should_yield() {
                return false;
            }
        }
        staged.iter().filter_map(|(queue, ())| queues.get(queue)).for_each(|queue| queue.publish());
        true
    }

    /// Any pause may take the drops that have been found so far.
    pub fn hand_over_drops(&mut self, collection: &mut Collection<'_>) {
        collection.pending_drops.append(std::mem::take(&mut self.pending_drops));
    }

    /// Leaves the rest to a full collection.
    pub fn abort(mut self, collection: &mut Collection<'_>) {
        self.hand_over_drops(collection);
        self.queue(collection, &|| false);
        let list = &mut lock(&self.registrations).finalizables.young;
        for (queue, objects) in self.unreachable {
            optional::FINALIZERS.assert_enabled();
            list.add(objects.into_iter().map(|object| Finalizable { object, queue }).collect());
        }
    }
}

/// Hands the old entries of `list` to `judge`, from the region at `next` on, until it must yield. `judge` says whether
/// any were dead. Returns how many there were.
fn sift<T: Entry>(
    list: &mut SideList<T>,
    next: &mut Option<Address>,
    turn: Turn<'_>,
    mut judge: impl FnMut(Vec<T>) -> bool,
) -> usize {
    let mut entries = 0;
    while let Some(from) = *next {
        let Some(region) = list.next_old_region(from) else {
            *next = None;
            break;
        };
        if (turn.should_yield)() {
            break;
        }
        let mut chunks = list.take_old(Span::at(region, 1));
        while let Some(chunk) = chunks.pop() {
            entries += chunk.len();
            // The region's live entries are judged again next time, so only deaths are progress.
            if judge(chunk) && !chunks.is_empty() && (turn.should_yield)() {
                list.put_back(region, chunks);
                return entries;
            }
        }
        *next = Some(region + 1);
    }
    entries
}
