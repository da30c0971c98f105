//! Remembered sets: for an old region that is to be evacuated, the cards and the roots that may refer into it.
//!
//! Regions take turns at a few locks. A worker gathers references for each lock apart, and adds them in batches.

use std::sync::Mutex;

use crate::address::Address;
use crate::faults::Fault;
use crate::memory::{CARD, Card, Memory};
use crate::mutator::RootNode;
use crate::small::{IntoVec, sort::sort};
use crate::sync::{Padded, lock};

/// The locks that the sets are spread over. Fewer are contended; more give each worker more batches to keep.
const SHARDS: usize = 16;
/// The references that a worker adds for one lock. More hold it longer, and take more memory; fewer take it more often.
const BATCH: usize = 512;

/// Where a reference comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Referrer {
    Card(Card),
    Root(RootNode),
}

/// One region's set. It may hold duplicates, and referrers that no longer are.
#[derive(Default)]
pub(crate) struct RememberedSet {
    pub(super) cards: Vec<Card>,
    pub(super) roots: Vec<RootNode>,
}

impl RememberedSet {
    pub fn len(&self) -> usize {
        self.cards.len() + self.roots.len()
    }

    /// Says whether the set is still worth having. One with too many referrers would cost more than its region frees,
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
        sort(&mut self.cards);
        self.cards.dedup();
        sort(&mut self.roots);
        self.roots.dedup();
        self.len()
    }
}

#[derive(Default)]
struct Shard {
    sets: Vec<Option<RememberedSet>>,
    /// The regions whose sets have been dropped for their size.
    overflowed: Vec<u32>,
}

impl Shard {
    fn set_of(&mut self, region: usize) -> &mut Option<RememberedSet> {
        self.sets.resize_with(self.sets.len().max(region / SHARDS + 1), || None);
        &mut self.sets[region / SHARDS]
    }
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
        let limit = if memory.hooks.strikes(Fault::RememberedLimit) { 16 } else { 2 * memory.region_size() / CARD };
        Self {
            shards: Box::new(std::array::from_fn(|_| Padded::default())),
            heap_start: memory.span.start,
            shift: memory.region_size().ilog2(),
            limit,
        }
    }

    #[inline(always)]
    fn region_of(&self, address: Address) -> usize {
        (address - self.heap_start) >> self.shift
    }

    fn with_set<R>(&self, address: Address, work: impl FnOnce(&mut Option<RememberedSet>) -> R) -> R {
        let region = self.region_of(address);
        work(lock(&self.shards[region % SHARDS]).set_of(region))
    }

    /// Gives the region at `address` an empty set.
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

    /// Whether the region of `target` has a set, and that lacks the referrer.
    pub fn lacks(&self, target: Address, referrer: Referrer) -> bool {
        self.with_set(target, |set| {
            set.as_ref().is_some_and(|set| match referrer {
                Referrer::Card(card) => !set.cards.contains(&card),
                Referrer::Root(root) => !set.roots.contains(&root),
            })
        })
    }

    /// The regions that have lost their sets since the last call.
    pub fn take_overflowed(&self) -> Vec<Address> {
        let regions = self.shards.iter().flat_map(|shard| std::mem::take(&mut lock(shard).overflowed));
        regions.map(|region| self.heap_start + ((region as usize) << self.shift)).collect_vec()
    }

    #[inline(never)]
    fn add(&self, shard: usize, references: &mut Vec<(u32, Referrer)>) {
        let Shard { sets, overflowed } = &mut *lock(&self.shards[shard]);
        for (region, referrer) in references.drain(..) {
            if let Some(entry) = sets.get_mut(region as usize / SHARDS)
                && entry.take_if(|set| !set.add(referrer, self.limit)).is_some()
            {
                overflowed.push(region);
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
        Self { sets, batches: [const { Vec::new() }; SHARDS] }
    }

    #[inline]
    pub fn record(&mut self, target: Address, referrer: Referrer) {
        let region = self.sets.region_of(target);
        let batch = &mut self.batches[region % SHARDS];
        // Neighbouring slots tend to refer to the same region.
        if batch.last() != Some(&(region as u32, referrer)) {
            batch.push((region as u32, referrer));
            if batch.len() == BATCH {
                self.sets.add(region % SHARDS, batch);
            }
        }
    }

    /// Records a reference from the card of `place`. A region need not remember itself.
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
