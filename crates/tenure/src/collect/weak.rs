//! Deciding weak references and ephemerons, once nothing more is strongly reachable. A weak slot is a weak reference, and
//! an entry of a weak table is an ephemeron.
//!
//! 1. An ephemeron whose key is alive has its value traced, which may bring more keys to life. The workers share rounds
//!    of this for as long as there are many, and the rounds get somewhere.
//! 2. What is left then may be a long chain. One worker indexes it by key, and the trace reports each object that it
//!    newly finds, so a chain takes linear time in any order.
//! 3. The workers clear the keys that are still dead, and bring the others up to date.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::chains::ByKey;
use super::closure::{Closure, Ephemeron, Extension, Sharing, Undecided, WeakSlot};
use super::side_list::MANY_CHUNKS;
use super::workers::Batches;
use crate::mutator::{Chunks, World};
use crate::object::{Encoding, Entry, ObjectRef, Slot, Values, Visitor};
use crate::os;
use crate::small::optional;
use crate::sync::lock_unshielded;

/// Fewer ephemerons than this are not worth a round. It trades rounds against listing each by its key.
const MANY_EPHEMERONS: usize = 256;
/// The rounds that may leave over three quarters of their ephemerons waiting. With the rest, the work is linear. More
/// go over a long chain again and again; fewer list by key what another round would have settled.
const POOR_ROUNDS: usize = 2;
/// How many weak references ahead their keys' slots are prefetched. Nearer arrives late; further is evicted before use.
const LOOKAHEAD: usize = 16;

/// Something with a key that it does not keep alive.
trait Keyed: Copy + Send + Sync {
    fn key(self) -> Option<Slot>;

    /// Treats all its references as strong.
    fn keep(self, worker: &mut dyn Extension);

    fn clear(self, encoding: &Encoding) {
        self.key().inspect(|key| key.clear(encoding));
    }

    fn as_entry(self) -> Option<Entry> {
        None
    }
}

impl Keyed for ObjectRef {
    fn key(self) -> Option<Slot> {
        Some(self.key_slot())
    }

    fn keep(self, worker: &mut dyn Extension) {
        worker.keep_contents(self);
    }
}

impl Keyed for WeakSlot {
    fn key(self) -> Option<Slot> {
        Some(self.0)
    }

    fn keep(self, worker: &mut dyn Extension) {
        worker.keep_slot(self);
    }
}

impl Keyed for Ephemeron {
    fn key(self) -> Option<Slot> {
        Ephemeron::key(self)
    }

    fn keep(self, worker: &mut dyn Extension) {
        match self {
            Self::Object(weak) => weak.keep(worker),
            Self::Entry(entry) => entry.slots().for_each(|slot| worker.keep_slot(WeakSlot(slot, None))),
        }
    }

    fn clear(self, encoding: &Encoding) {
        match self {
            Self::Object(weak) => weak.clear(encoding),
            Self::Entry(entry) => entry.clear(encoding),
        }
    }

    fn as_entry(self) -> Option<Entry> {
        if let Self::Entry(entry) = self { Some(entry) } else { None }
    }
}

pub(super) struct WeakObjects<'a, C> {
    closure: &'a C,
    world: &'a World,
    /// Whether this is an evacuation, and a concurrent marking is running.
    is_amid_marking: bool,
    /// Those that can no longer bring anything to life.
    last: Undecided,
    visits: usize,
}

impl<'a, C: Closure> WeakObjects<'a, C> {
    /// Runs the steps above. Returns how many looks at weak references that took.
    pub fn decide(closure: &'a C, world: &'a World, is_amid_marking: bool, mut found: Undecided) -> usize {
        if !optional::WEAK.is_enabled() {
            return 0;
        }
        let (mut waiting, mut poor_rounds) = (std::mem::take(&mut found.ephemerons), 0);
        let mut weak = Self { closure, world, is_amid_marking, last: found, visits: 0 };
        while waiting.len() >= MANY_EPHEMERONS && poor_rounds < POOR_ROUNDS {
            let count = waiting.len();
            let (mut left, mut met) = weak.round(waiting);
            if left.len() == count {
                weak.last.ephemerons.append(&mut left);
            }
            poor_rounds += usize::from(left.len() > count / 4 * 3);
            left.append(&mut met.ephemerons);
            weak.last.append(&mut met);
            waiting = left;
        }
        if !waiting.is_empty() {
            weak.follow_chains(&waiting.into_chunks().concat());
        }
        let Undecided { plain, slots, ephemerons } = std::mem::take(&mut weak.last);
        weak.visits + weak.finish(plain) + weak.finish(slots) + weak.finish(ephemerons)
    }

    /// Keeps the contents of those whose keys are alive or null, and hands the others to `dead`, each with its key.
    #[inline]
    fn look_at<K: Keyed>(&self, worker: &mut dyn Extension, weak: &[K], mut dead: impl FnMut(K, ObjectRef)) {
        let mut ahead = weak.iter().skip(LOOKAHEAD);
        for &weak in weak {
            ahead.next().and_then(|weak| weak.key()).inspect(|key| os::prefetch_write(key.address().get()));
            let key = weak.key().and_then(|key| key.load(&self.world.memory.encoding));
            match key.filter(|&key| self.closure.survivor(key).is_none()) {
                Some(key) => dead(weak, key),
                None => weak.keep(worker),
            }
        }
    }

    /// Clearing an entry needs the barrier of a store: the program may have read an old value while it held a young key.
    #[inline]
    fn clear(&self, weak: impl Keyed, overwritten: &mut Vec<ObjectRef>) {
        let memory = &self.world.memory;
        if let Some(entry) = weak.as_entry().filter(|_| self.is_amid_marking) {
            let targets = entry.slots().filter_map(|slot| slot.load(&memory.encoding));
            overwritten.extend(targets.filter(|target| memory.is_unmarked_in_snapshot(target.address())));
        }
        weak.clear(&memory.encoding);
    }

    /// Returns those that still wait, and those that were newly met.
    fn round(&mut self, waiting: Chunks<Ephemeron>) -> (Chunks<Ephemeron>, Undecided) {
        self.visits += waiting.len();
        let chunks: Vec<_> = waiting.into_chunks().into_iter().map(Mutex::new).collect();
        let (unclaimed, left) = (Batches::new(&chunks, 1), Mutex::new(Chunks::default()));
        let met = self.closure.extend(Sharing::at_once_if(chunks.len() >= MANY_CHUNKS), &|worker| {
            let (mut own, mut dead) = (Chunks::default(), Vec::new());
            while let Some([chunk]) = unclaimed.claim() {
                // Each piece is used again, or the list would be there twice.
                let mut chunk = std::mem::take(&mut *lock_unshielded(chunk));
                self.look_at(worker, &chunk, |weak, _| dead.push(weak));
                chunk.clear();
                own.add(std::mem::replace(&mut dead, chunk));
                worker.drain();
            }
            lock_unshielded(&left).append(&mut own);
        });
        (std::mem::take(&mut lock_unshielded(&left)), met)
    }

    fn follow_chains(&mut self, first: &[Ephemeron]) {
        let visits = AtomicUsize::new(0);
        let mut met = self.closure.extend(Sharing::Never, &|worker| {
            let mut waiting = ByKey::with_capacity(first.len());
            let mut found = first.to_vec();
            *worker.newly_alive() = Some(Vec::new());
            while !found.is_empty() {
                visits.store(visits.load(Relaxed) + found.len(), Relaxed);
                self.look_at(worker, &found, |weak, key| waiting.add(key, weak));
                worker.drain();
                found.clear();
                found.extend(std::mem::take(&mut worker.undecided().ephemerons).into_chunks().into_iter().flatten());
                let newly_alive = worker.newly_alive().iter_mut().flat_map(|objects| objects.drain(..));
                newly_alive.for_each(|key| found.extend(waiting.take(key)));
            }
            *worker.newly_alive() = None;
            let mut overwritten = Vec::new();
            waiting.rest().for_each(|weak| self.clear(weak, &mut overwritten));
            self.world.snapshot.put(overwritten);
        });
        self.visits += visits.into_inner();
        self.last.append(&mut met);
    }

    fn finish<K: Keyed>(&self, last: Chunks<K>) -> usize {
        let (count, chunks) = (last.len(), last.into_chunks());
        if count > 0 {
            let unclaimed = Batches::new(&chunks, 1);
            self.closure.extend(Sharing::at_once_if(chunks.len() >= MANY_CHUNKS), &|worker| {
                while let Some([chunk]) = unclaimed.claim() {
                    let mut overwritten = Vec::new();
                    self.look_at(worker, chunk, |weak, _| self.clear(weak, &mut overwritten));
                    self.world.snapshot.put(overwritten);
                    worker.drain();
                }
            });
        }
        count
    }
}

/// Finds the weak slots that a concurrent marking has passed over. Their places could change until now.
pub(super) struct DeadWeakSlots<'a, C> {
    pub closure: &'a C,
    pub encoding: &'a Encoding,
    pub found: &'a mut Undecided,
}

impl<C: Closure> DeadWeakSlots<'_, C> {
    fn is_dead(&self, slot: Slot) -> bool {
        slot.load(self.encoding).is_some_and(|target| self.closure.survivor(target).is_none())
    }
}

impl<C: Closure> Visitor for DeadWeakSlots<'_, C> {
    fn slot(&mut self, _: Slot) {}

    fn weak_slot(&mut self, slot: Slot) {
        if self.is_dead(slot) {
            self.found.slots.push(WeakSlot(slot, None));
        }
    }

    fn values(&mut self, values: Values) {
        if values.has_weak_slots() {
            values.scan(0..values.count, self);
        }
    }
}
