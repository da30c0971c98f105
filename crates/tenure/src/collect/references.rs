//! The stages that follow a trace. Each is a list of chunks that any worker may take, and is skipped if that is empty.
//!
//! 1. Weak references and ephemerons are decided (see `weak`). Finalization therefore never makes one live again.
//! 2. The objects that are registered for finalization are judged, all before any is revived, so that objects which die
//!    together are queued together.
//! 3. The unreachable ones are traced and queued, and step 1 is repeated for the weak objects that only they reach.
//! 4. What is still unreachable and needs dropping joins the pending drops.

use std::sync::{Arc, Mutex};

use super::closure::{Closure, Sharing, Undecided};
use super::side_list::{MANY_CHUNKS, Scope, SideList};
use super::weak::WeakObjects;
use super::workers::Batches;
use super::{Collection, PendingDrops};
use crate::mutator::{Chunks, Finalizable, QueueId, World};
use crate::object::ObjectRef;
use crate::small::{OrderedMap, optional};
use crate::sync::{lock, lock_unshielded};

pub(super) fn process(collection: &mut Collection<'_>, closure: &impl Closure, weak: Undecided, scope: Scope<'_>) {
    let world = &**collection.world;
    let is_amid_marking = matches!(scope, Scope::Young(_)) && world.snapshot.cycle().is_some();
    let decide = |weak| WeakObjects::decide(closure, world, is_amid_marking, weak);
    collection.report.visits.weak_references += decide(weak);
    if optional::FINALIZERS.is_enabled() {
        let unreachable = judge_finalizables(collection, closure, scope);
        if !unreachable.is_empty() {
            let weak = revive(collection, closure, &unreachable);
            collection.report.visits.weak_references += decide(weak);
        }
    }
    if optional::DROPS.is_enabled() {
        judge_droppables(collection, closure, scope);
    }
}

/// What one worker has found of the registrations for finalization.
#[derive(Default)]
pub(super) struct FinalizerVerdicts {
    alive: SideList<Finalizable>,
    /// The objects that are to join each queue that has been met; `None` if it has lapsed.
    queues: OrderedMap<QueueId, Option<Chunks<ObjectRef>>>,
}

impl FinalizerVerdicts {
    /// Says whether any of the registrations has ended.
    #[inline]
    pub fn judge(
        &mut self,
        world: &World,
        mut chunk: Vec<Finalizable>,
        survivor: impl Fn(ObjectRef) -> Option<ObjectRef>,
    ) -> bool {
        let count = chunk.len();
        chunk.retain_mut(|Finalizable { object, queue }| {
            let open = || world.ready_queues.get(*queue).map(|_| Chunks::default());
            let Some(due) = self.queues.get_or_insert_with(*queue, open) else { return false };
            survivor(*object).map(|alive| *object = alive).ok_or_else(|| due.push(*object)).is_ok()
        });
        let has_ended = chunk.len() < count;
        self.alive.insert(&world.memory, chunk);
        has_ended
    }

    pub fn deliver(self, alive: &mut SideList<Finalizable>, unreachable: &mut Vec<(QueueId, Vec<ObjectRef>)>) {
        alive.absorb(self.alive);
        for (queue, due) in self.queues.into_entries() {
            unreachable.extend(due.into_iter().flat_map(Chunks::into_chunks).map(|chunk| (queue, chunk)));
        }
    }
}

/// Puts back the registrations of live objects, and returns the others by queue.
fn judge_finalizables(
    collection: &mut Collection<'_>,
    closure: &impl Closure,
    scope: Scope<'_>,
) -> Vec<(QueueId, Vec<ObjectRef>)> {
    let (world, list) = (&**collection.world, &mut lock(&collection.carryover.registrations).finalizables);
    let (chunks, mut unreachable) = (list.take(scope), Vec::new());
    collection.report.visits.finalizers += chunks.iter().map(Vec::len).sum::<usize>();
    let is_long = chunks.len() >= MANY_CHUNKS;
    let verdicts = collection.workers.consume(chunks, is_long, |verdicts: &mut FinalizerVerdicts, chunk| {
        verdicts.judge(world, chunk, |object| closure.survivor(object));
    });
    verdicts.into_iter().for_each(|verdicts| verdicts.deliver(list, &mut unreachable));
    unreachable
}

fn revive(collection: &Collection<'_>, closure: &impl Closure, objects: &[(QueueId, Vec<ObjectRef>)]) -> Undecided {
    let (unclaimed, revived) = (Batches::new(objects, 1), Mutex::new(Vec::new()));
    let is_long = objects.iter().map(|(_, chunk)| chunk.len()).sum::<usize>() >= 4096;
    let weak = closure.extend(Sharing::at_once_if(is_long), &|worker| {
        let mut own = Vec::new();
        while let Some([(queue, chunk)]) = unclaimed.claim() {
            own.push((*queue, chunk.iter().map(|&object| worker.keep(object)).collect::<Vec<_>>()));
            worker.drain();
        }
        lock_unshielded(&revived).append(&mut own);
    });
    collection.world.ready_queues.fill(collection.local, std::mem::take(&mut lock_unshielded(&revived)));
    weak
}

/// What one worker has found of the objects that need dropping.
#[derive(Default)]
pub(super) struct DropVerdicts {
    alive: SideList<ObjectRef>,
    pending_drops: PendingDrops,
    dead: Vec<ObjectRef>,
}

impl DropVerdicts {
    /// Makes pending drops of those that have no `survivor`, which nothing can reach any more. Says whether there were
    /// any.
    #[inline]
    pub fn judge(
        &mut self,
        world: &Arc<World>,
        mut chunk: Vec<ObjectRef>,
        survivor: impl Fn(ObjectRef) -> Option<ObjectRef>,
    ) -> bool {
        let Self { alive, pending_drops, dead } = self;
        chunk.retain_mut(|object| {
            survivor(*object).map(|alive| *object = alive).ok_or_else(|| dead.push(*object)).is_ok()
        });
        let has_dead = !dead.is_empty();
        // When all have died, the chunk's own memory lists them.
        let mut all_dead = if chunk.is_empty() { std::mem::take(&mut chunk) } else { Vec::new() };
        all_dead.append(dead);
        alive.insert(&world.memory, chunk);
        // SAFETY: they are dead, each is in one entry only, and no other pause or walk is running.
        unsafe { pending_drops.add(world, all_dead) };
        has_dead
    }

    pub fn deliver(self, alive: &mut SideList<ObjectRef>, pending_drops: &mut PendingDrops) {
        alive.absorb(self.alive);
        pending_drops.append(self.pending_drops);
    }
}

fn judge_droppables(collection: &mut Collection<'_>, closure: &impl Closure, scope: Scope<'_>) {
    let (world, list) = (collection.world, &mut lock(&collection.carryover.registrations).droppables);
    let chunks = list.take(scope);
    collection.report.visits.drops += chunks.iter().map(Vec::len).sum::<usize>();
    let is_long = chunks.len() >= MANY_CHUNKS;
    let verdicts = collection.workers.consume(chunks, is_long, |verdicts: &mut DropVerdicts, chunk| {
        verdicts.judge(world, chunk, |object| closure.survivor(object));
    });
    verdicts.into_iter().for_each(|verdicts| verdicts.deliver(list, collection.pending_drops));
}
