//! Remembered sets: for an old granule that is to be evacuated, the cards and the roots that may refer into it.
//!
//! Granules take turns at a few locks. A worker gathers references for each lock apart, and adds them in batches.

use std::sync::Mutex;

use crate::address::Address;
use crate::faults::Fault;
use crate::memory::{CARD, Card, Memory};
use crate::mutator::RootNode;
use crate::sync::{Padded, lock};

const SHARDS: usize = 16;
/// The references that a worker adds for one lock.
const BATCH: usize = 512;

/// Where a reference comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Referrer {
    Card(Card),
    Root(RootNode),
}

/// One granule's set. It may hold duplicates, and referrers that no longer are.
#[derive(Default)]
pub(crate) struct RememberedSet {
    pub(super) cards: Vec<Card>,
    pub(super) roots: Vec<RootNode>,
}

impl RememberedSet {
    pub fn len(&self) -> usize {
        self.cards.len() + self.roots.len()
    }

    /// Says whether the set is still worth having. One with too many referrers would cost more than its granule frees,
    /// in pause time and in memory.
    #[inline]
    fn add(&mut self, referrer: Referrer, limit: usize) -> bool {
        match referrer {
            Referrer::Card(card) if self.cards.last() != Some(&card) => self.cards.push(card),
            Referrer::Root(root) if self.roots.last() != Some(&root) => self.roots.push(root),
            _ => {}
        }
        self.len() < limit || self.deduplicate() <= limit / 4 * 3
    }

    #[cold]
    fn deduplicate(&mut self) -> usize {
        self.cards.sort_unstable();
        self.cards.dedup();
        self.roots.sort_unstable();
        self.roots.dedup();
        self.len()
    }
}

#[derive(Default)]
struct Shard {
    sets: Vec<Option<RememberedSet>>,
    /// The granules whose sets have been dropped for their size.
    overflowed: Vec<u32>,
}

pub(crate) struct RememberedSets {
    shards: Box<[Padded<Mutex<Shard>>; SHARDS]>,
    heap_start: Address,
    shift: u32,
    /// The referrers that a set may have.
    limit: usize,
}

impl RememberedSets {
    pub fn new(memory: &Memory) -> Self {
        let limit = if memory.hooks.strikes(Fault::RememberedLimit) { 16 } else { 2 * memory.granule() / CARD };
        Self { shards: Box::default(), heap_start: memory.span.start, shift: memory.granule().ilog2(), limit }
    }

    #[inline(always)]
    fn granule_of(&self, address: Address) -> usize {
        (address - self.heap_start) >> self.shift
    }

    fn with_set<R>(&self, address: Address, work: impl FnOnce(&mut Option<RememberedSet>) -> R) -> R {
        let granule = self.granule_of(address);
        let sets = &mut lock(&self.shards[granule % SHARDS]).sets;
        sets.resize_with(sets.len().max(granule / SHARDS + 1), || None);
        work(&mut sets[granule / SHARDS])
    }

    /// Gives the granule at `address` an empty set.
    pub fn open(&self, address: Address) {
        self.with_set(address, |set| *set = Some(RememberedSet::default()));
    }

    /// `None` if it has none, or has lost it for its size.
    pub fn take(&self, address: Address) -> Option<RememberedSet> {
        self.with_set(address, Option::take)
    }

    pub fn len_of(&self, address: Address) -> Option<usize> {
        self.with_set(address, |set| set.as_ref().map(RememberedSet::len))
    }

    /// Whether the granule of `target` has a set, and that lacks the referrer.
    pub fn lacks(&self, target: Address, referrer: Referrer) -> bool {
        self.with_set(target, |set| {
            set.as_ref().is_some_and(|set| match referrer {
                Referrer::Card(card) => !set.cards.contains(&card),
                Referrer::Root(root) => !set.roots.contains(&root),
            })
        })
    }

    /// The granules that have lost their sets since the last call.
    pub fn take_overflowed(&self) -> Vec<Address> {
        let granules = self.shards.iter().flat_map(|shard| std::mem::take(&mut lock(shard).overflowed));
        granules.map(|granule| self.heap_start + ((granule as usize) << self.shift)).collect()
    }

    #[inline(never)]
    fn add(&self, shard: usize, references: &mut Vec<(u32, Referrer)>) {
        let Shard { sets, overflowed } = &mut *lock(&self.shards[shard]);
        for (granule, referrer) in references.drain(..) {
            if let Some(entry) = sets.get_mut(granule as usize / SHARDS)
                && entry.take_if(|set| !set.add(referrer, self.limit)).is_some()
            {
                overflowed.push(granule);
            }
        }
    }
}

/// One worker's references on their way to the sets. Dropping it adds the last.
pub(crate) struct Recorder<'a> {
    sets: &'a RememberedSets,
    batches: [Vec<(u32, Referrer)>; SHARDS],
}

impl<'a> Recorder<'a> {
    pub fn new(sets: &'a RememberedSets) -> Self {
        Self { sets, batches: Default::default() }
    }

    #[inline]
    pub fn record(&mut self, target: Address, referrer: Referrer) {
        let granule = self.sets.granule_of(target);
        let batch = &mut self.batches[granule % SHARDS];
        // Neighbouring slots tend to refer to the same granule.
        if batch.last() != Some(&(granule as u32, referrer)) {
            batch.push((granule as u32, referrer));
            if batch.len() == BATCH {
                self.sets.add(granule % SHARDS, batch);
            }
        }
    }

    /// Records a reference from the card of `place`. A granule need not remember itself.
    #[inline]
    pub fn record_card(&mut self, memory: &Memory, place: Address, target: Address) {
        if (place.get() ^ target.get()) >> self.sets.shift != 0 {
            self.record(target, Referrer::Card(memory.cards.card_of(place)));
        }
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        for (shard, batch) in self.batches.iter_mut().enumerate().filter(|(_, batch)| !batch.is_empty()) {
            self.sets.add(shard, batch);
        }
    }
}
