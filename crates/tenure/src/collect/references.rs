//! What follows a trace: weak references and ephemerons, finalization, and finding the objects to drop.
//!
//! 1. A weak object whose key is alive has its value traced, which may bring more keys to life. Those that wait are
//!    indexed by key, and the trace reports each object that it newly finds, so a chain takes linear time in any order.
//! 2. The keys of the rest are cleared. Finalization therefore never makes a weak reference live again.
//! 3. Unreachable objects that are registered for finalization are traced and queued, and steps 1 and 2 are repeated
//!    for the weak objects that only they reach.
//! 4. What is still unreachable and needs dropping goes to the graveyard.

use std::collections::HashMap;

use super::Collection;
use super::tracing::{Driver, Tracing};
use crate::address::Address;
use crate::memory::Label;
use crate::object::{Encoding, ObjectRef, Visitor};

/// Which of the heap's roots and side lists a pause must look at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Those that refer to young or humongous objects.
    Watched,
    All,
}

/// A finished trace that one worker can extend.
pub(super) trait Closure<'q>: Tracing<'q> + Visitor {
    /// Where a live object is now; `None` if it has not been found alive.
    fn survivor(&self, object: ObjectRef) -> Option<ObjectRef>;

    /// Makes an object alive, and returns where it is now. What it refers to follows at the next drain.
    fn keep(&mut self, object: ObjectRef) -> ObjectRef;

    /// The weak objects found since the last call whose keys were not known to be alive.
    fn take_weak(&mut self) -> Vec<ObjectRef>;

    /// While this is `Some`, the trace adds each object that it finds alive, by the address it had before.
    fn newly_alive(&mut self) -> &mut Option<Vec<ObjectRef>>;
}

/// Runs the steps above. Returns the humongous objects that finalization holds, which no trace has reported.
pub(super) fn settle<'q>(
    collection: &mut Collection<'_>,
    closure: &mut impl Closure<'q>,
    driver: &mut Driver<'_, '_>,
    weak: Vec<ObjectRef>,
    reach: Reach,
) -> Vec<Address> {
    let memory = &collection.world.memory;
    resolve_weak(closure, driver, &memory.encoding, weak);

    let ledger = &mut *collection.ledger;
    let (mut unreachable, mut humongous) = (Vec::new(), Vec::new());
    for mut entry in ledger.finalizables.take(reach) {
        let Some(queue) = entry.queue.upgrade() else { continue };
        match closure.survivor(entry.object) {
            Some(object) => {
                if memory.granules.label_of(object.address()) == Label::Humongous {
                    humongous.push(object.address());
                }
                entry.object = object;
                ledger.finalizables.file(memory, object, entry);
            }
            None => unreachable.push((entry.object, queue)),
        }
    }
    // All are judged before any is revived, so objects that die together are queued together.
    for (object, queue) in unreachable {
        queue.push(collection.local, closure.keep(object));
    }
    driver.drain(closure);
    let weak = closure.take_weak();
    resolve_weak(closure, driver, &memory.encoding, weak);

    for object in ledger.droppables.take(reach) {
        match closure.survivor(object) {
            Some(object) => ledger.droppables.file(memory, object, object),
            // SAFETY: it is dead, and is in no other entry.
            None => unsafe { collection.graveyard.bury(object) },
        }
    }
    humongous
}

fn resolve_weak<'q>(
    closure: &mut impl Closure<'q>,
    driver: &mut Driver<'_, '_>,
    encoding: &Encoding,
    mut found: Vec<ObjectRef>,
) {
    // Those without references in their values cannot bring anything to life, so they need no index.
    let mut plain = Vec::new();
    let mut waiting: HashMap<ObjectRef, Vec<ObjectRef>> = HashMap::new();
    while !found.is_empty() {
        for weak in found {
            let descriptor = weak.header().descriptor();
            let Some(key) = weak.key_slot().load(encoding) else { continue };
            if closure.survivor(key).is_some() {
                weak.scan_weak_strongly(descriptor, closure);
            } else if descriptor.head.has_references() {
                waiting.entry(key).or_default().push(weak);
                closure.newly_alive().get_or_insert_default();
            } else {
                plain.push((weak, key));
            }
        }
        driver.drain(closure);
        found = closure.take_weak();
        let newly_alive = closure.newly_alive().iter_mut().flat_map(|objects| objects.drain(..));
        found.extend(newly_alive.filter_map(|key| waiting.remove(&key)).flatten());
    }
    *closure.newly_alive() = None;
    waiting.into_values().flatten().for_each(|weak| weak.key_slot().clear());
    for (weak, key) in plain {
        match closure.survivor(key) {
            Some(_) => closure.slot(weak.key_slot()),
            None => weak.key_slot().clear(),
        }
    }
    driver.drain(closure);
}
