//! Deciding weak references and ephemerons, once nothing more is strongly reachable.
//!
//! 1. An ephemeron whose key is alive has its value traced, which may bring more keys to life. The workers share rounds
//!    of this for as long as there are many, and the rounds get somewhere.
//! 2. What is left then may be a long chain. One worker indexes it by key, and the trace reports each object that it
//!    newly finds, so a chain takes linear time in any order.
//! 3. The workers clear the keys that are still dead, and bring the others up to date.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::closure::{Closure, Extension, Sharing, Undecided};
use super::filed::MANY_CHUNKS;
use super::workers::Batches;
use crate::mutator::Chunks;
use crate::object::{Encoding, ObjectRef};
use crate::sync::lock_unshielded;

/// Fewer ephemerons than this are not worth a round.
const MANY_EPHEMERONS: usize = 256;
/// The rounds that may leave over three quarters of their ephemerons waiting. With the rest, the work is linear.
const POOR_ROUNDS: usize = 2;

pub(super) struct WeakObjects<'a, C> {
    closure: &'a C,
    encoding: &'a Encoding,
    /// Those that can no longer bring anything to life.
    last: Chunks<ObjectRef>,
    visits: usize,
}

impl<'a, C: Closure> WeakObjects<'a, C> {
    /// Runs the steps above. Returns how many looks at weak objects that took.
    pub fn decide(closure: &'a C, encoding: &'a Encoding, found: Undecided) -> usize {
        let mut weak = Self { closure, encoding, last: found.plain, visits: 0 };
        let (mut waiting, mut poor_rounds) = (found.ephemerons, 0);
        while waiting.len() >= MANY_EPHEMERONS && poor_rounds < POOR_ROUNDS {
            let count = waiting.len();
            let (mut left, mut met) = weak.round(waiting);
            weak.last.append(&mut met.plain);
            if left.len() == count {
                weak.last.append(&mut left);
            }
            poor_rounds += usize::from(left.len() > count / 4 * 3);
            left.append(&mut met.ephemerons);
            waiting = left;
        }
        if !waiting.is_empty() {
            weak.follow_chains(&waiting.into_chunks().concat());
        }
        weak.finish()
    }

    /// The key of a weak object, unless it is alive or cleared.
    #[inline]
    fn dead_key(&self, weak: ObjectRef) -> Option<ObjectRef> {
        weak.key_slot().load(self.encoding).filter(|&key| self.closure.survivor(key).is_none())
    }

    /// Keeps the contents of those whose keys are alive, and hands the others to `dead`, each with its key.
    #[inline]
    fn look_at(&self, worker: &mut dyn Extension, weak: &[ObjectRef], mut dead: impl FnMut(ObjectRef, ObjectRef)) {
        for &weak in weak {
            match self.dead_key(weak) {
                Some(key) => dead(weak, key),
                None => worker.keep_contents(weak),
            }
        }
    }

    /// Returns those that still wait, and those that were newly met.
    fn round(&mut self, waiting: Chunks<ObjectRef>) -> (Chunks<ObjectRef>, Undecided) {
        self.visits += waiting.len();
        let (chunks, left) = (waiting.into_chunks(), Mutex::new(Chunks::default()));
        let unclaimed = Batches::new(&chunks, 1);
        let met = self.closure.extend(Sharing::at_once_if(chunks.len() >= MANY_CHUNKS), &|worker| {
            let mut own = Chunks::default();
            while let Some([chunk]) = unclaimed.claim() {
                self.look_at(worker, chunk, |weak, _| own.push(weak));
                worker.drain();
            }
            lock_unshielded(&left).append(&mut own);
        });
        (std::mem::take(&mut lock_unshielded(&left)), met)
    }

    fn follow_chains(&mut self, first: &[ObjectRef]) {
        let visits = AtomicUsize::new(0);
        let mut met = self.closure.extend(Sharing::Never, &|worker| {
            let mut waiting: HashMap<ObjectRef, Vec<ObjectRef>> = HashMap::new();
            let mut found = first.to_vec();
            *worker.newly_alive() = Some(Vec::new());
            while !found.is_empty() {
                visits.store(visits.load(Relaxed) + found.len(), Relaxed);
                self.look_at(worker, &found, |weak, key| waiting.entry(key).or_default().push(weak));
                worker.drain();
                found.clear();
                found.extend(std::mem::take(&mut worker.undecided().ephemerons).into_chunks().into_iter().flatten());
                let newly_alive = worker.newly_alive().iter_mut().flat_map(|objects| objects.drain(..));
                found.extend(newly_alive.filter_map(|key| waiting.remove(&key)).flatten());
            }
            *worker.newly_alive() = None;
            waiting.into_values().flatten().for_each(|weak| weak.key_slot().clear());
        });
        self.visits += visits.into_inner();
        self.last.append(&mut met.plain);
    }

    fn finish(mut self) -> usize {
        let (count, chunks) = (self.last.len(), std::mem::take(&mut self.last).into_chunks());
        if count > 0 {
            let unclaimed = Batches::new(&chunks, 1);
            self.closure.extend(Sharing::at_once_if(chunks.len() >= MANY_CHUNKS), &|worker| {
                while let Some([chunk]) = unclaimed.claim() {
                    self.look_at(worker, chunk, |weak, _| weak.key_slot().clear());
                    worker.drain();
                }
            });
        }
        self.visits + count
    }
}
