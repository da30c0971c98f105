//! From a hash to the positions that may hold its entry, for a large map. The tags work as they do in an `index`.
//!
//! It holds no reference but to its chunks, so writing all over it costs a pause nothing.

use super::chunks::Chunks;
use super::index::{EMPTY, FILLED, KeyHash, Probe, REMOVED};
use super::tags::{GROUP, Tags};
use crate::address::Address;
use crate::api::Mutator;
use crate::api::collections::growth;
use crate::error::OutOfMemory;
use crate::os;

/// The fewest groups, and how many are allocated at a time.
pub(super) const PIECE: usize = Chunks::<[u8; GROUP]>::CHUNK;

#[derive(crate::Trace)]
pub(super) struct LargeIndex<'m> {
    /// A power of two, or 0 for no index. It is of no use until all have been allocated.
    groups: usize,
    tags: Chunks<'m, [u8; GROUP]>,
    positions: Chunks<'m, [u32; GROUP]>,
}

impl<'m> LargeIndex<'m> {
    pub const NONE: Self = Self::unallocated(0);

    pub const fn unallocated(groups: usize) -> Self {
        Self { groups, tags: Chunks::EMPTY, positions: Chunks::EMPTY }
    }

    #[inline(always)]
    pub fn groups(&self) -> usize {
        self.groups
    }

    /// How many insertions it takes in all.
    pub fn room(&self) -> usize {
        self.groups * FILLED
    }

    pub fn is_allocated(&self) -> bool {
        self.tags.len() >= self.groups
    }

    /// At least what allocating up to `groups` takes.
    pub fn bytes_to_reach(&self, groups: usize) -> usize {
        self.tags.bytes_to_reach(groups) + self.positions.bytes_to_reach(groups)
    }

    /// Allocates up to so many more groups.
    pub fn allocate(&mut self, m: &'m Mutator, more: usize) -> Result<(), OutOfMemory> {
        let groups = self.tags.len().saturating_add(more).min(self.groups);
        growth::in_all(m, self.bytes_to_reach(groups), || {
            self.positions.grow(m, groups, [0; GROUP])?;
            self.tags.grow(m, groups, [EMPTY; GROUP])
        })
    }

    /// Takes every entry out.
    pub fn clear(&mut self, m: &Mutator) {
        (0..self.groups).for_each(|group| self.tags.set(m, group, [EMPTY; GROUP]));
    }

    #[inline(always)]
    fn probe(&self, hash: KeyHash) -> Probe {
        Probe::new(hash, ((self.groups - 1) * GROUP) as u64)
    }

    /// What `test` first makes of a position whose entry may have this hash, and its bucket.
    #[inline(always)]
    pub fn find<R>(&self, hash: KeyHash, mut test: impl FnMut(usize) -> Option<R>) -> Option<(usize, R)> {
        let mut probe = self.probe(hash);
        loop {
            let tags = Tags::of(*self.tags.get(probe.first / GROUP));
            if tags.has(hash.tag()) {
                let positions = self.positions.get(probe.first / GROUP);
                // Where matches are the rule, the processor comes here before the tags have arrived, and the two
                // cache misses overlap.
                os::prefetch_read(Address::of(positions).get());
                os::prefetch_read(Address::of(&positions[GROUP - 1]).get());
                for place in tags.matching(hash.tag()) {
                    if let Some(found) = test(positions[place % GROUP] as usize) {
                        return Some((probe.first + place, found));
                    }
                }
            }
            if tags.has(EMPTY) {
                return None;
            }
            probe.advance();
        }
    }

    fn bucket_of(&self, hash: KeyHash, position: usize) -> usize {
        self.find(hash, |found| (found == position).then_some(())).expect("the index has every entry").0
    }

    #[inline]
    pub fn insert(&mut self, m: &Mutator, hash: KeyHash, position: usize) {
        let mut probe = self.probe(hash);
        loop {
            let (group, tags) = (probe.first / GROUP, self.tags.get_mut(m, probe.first / GROUP));
            if let Some(place) = Tags::of(*tags).with_high_bit().next() {
                tags[place] = hash.tag();
                return self.positions.get_mut(m, group)[place] = position as u32;
            }
            probe.advance();
        }
    }

    pub fn relocate(&mut self, m: &Mutator, hash: KeyHash, from: usize, to: usize) {
        let bucket = self.bucket_of(hash, from);
        self.positions.get_mut(m, bucket / GROUP)[bucket % GROUP] = to as u32;
    }

    pub fn remove(&mut self, m: &Mutator, hash: KeyHash, position: usize) {
        let bucket = self.bucket_of(hash, position);
        let tags = self.tags.get_mut(m, bucket / GROUP);
        tags[bucket % GROUP] = if Tags::of(*tags).has(EMPTY) { EMPTY } else { REMOVED };
    }
}
