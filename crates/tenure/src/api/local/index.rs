//! From a hash to the positions of the entries that may have it.
//!
//! Each entry has a one-byte *tag* from its hash, and a group of tags is compared at once, as in Abseil's Swiss tables. Up
//! to eight entries need only one word, in which a tag's place is its entry's position. More have an array, at most three
//! quarters full, in which a probe goes on only past a group that has once been full:
//!
//! ```text
//! [tags of group 0][tags of group 1]...[positions of group 0][positions of group 1]...
//! ```
//!
//! The tags lie apart so that a lookup that misses stays in a fifth of the memory.

use super::buffer::Buffer;
use super::tags::{GROUP, Tags};
use crate::address::Address;
use crate::api::Mutator;
use crate::error::OutOfMemory;
use crate::os;

const FEW: usize = 8;
/// The words of a group's tags.
const WORDS: usize = GROUP / 4;
/// An entry's tag has its high bit set.
const EMPTY: u8 = 0;
const REMOVED: u8 = 1;

/// What an entry keeps of its key's hash: the seven highest bits for the tag, below the lowest for the group.
#[derive(Clone, Copy, PartialEq, Eq, crate::Trace)]
pub(super) struct ShortHash(u32);

impl ShortHash {
    #[inline(always)]
    pub fn of(hash: u64) -> Self {
        Self(hash.rotate_left(7) as u32)
    }

    #[inline(always)]
    fn tag(self) -> u8 {
        self.0 as u8 | 0x80
    }

    #[inline(always)]
    fn group(self) -> usize {
        self.0 as usize >> 7
    }
}

#[derive(crate::Trace)]
pub(super) struct Index<'m> {
    /// The tags while there is no array, and then one less than the number of its groups, which is a power of two.
    word: u64,
    array: Buffer<'m, [u32; WORDS]>,
}

impl<'m> Index<'m> {
    pub const EMPTY: Self = Self { word: 0, array: Buffer::EMPTY };

    /// An index for this many insertions, at as many positions.
    #[inline(always)]
    pub fn new(m: &'m Mutator, positions: usize) -> Result<Self, OutOfMemory> {
        if positions <= FEW { Ok(Self::EMPTY) } else { Self::grouped(m, positions) }
    }

    fn grouped(m: &'m Mutator, positions: usize) -> Result<Self, OutOfMemory> {
        let groups = positions.div_ceil(GROUP / 4 * 3).next_power_of_two();
        Ok(Self { word: groups as u64 - 1, array: Buffer::new(m, &[], [0; WORDS], groups * (1 + GROUP / WORDS))? })
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        size_of_val::<[[u32; WORDS]]>(&self.array)
    }

    /// The word of the array at which a group's positions start.
    #[inline(always)]
    fn positions_of(&self, group: usize) -> usize {
        (self.word as usize + 1) * WORDS + group * GROUP
    }

    /// What `test` first makes of a position whose entry may have this hash.
    #[inline(always)]
    pub fn find<R>(&self, hash: ShortHash, mut test: impl FnMut(usize) -> Option<R>) -> Option<R> {
        if self.array.is_unallocated() {
            let few = Tags::of([self.word as u32, (self.word >> 32) as u32, 0, 0]);
            for position in few.matching(hash.tag()) {
                if let Some(found) = test(position) {
                    return Some(found);
                }
            }
            return None;
        }
        let (array, mut group) = (&*self.array, hash.group());
        loop {
            group &= self.word as usize;
            let tags = Tags::of(array[group]);
            for place in tags.matching(hash.tag()) {
                // The processor guesses its way here before the tags arrive, so the two cache misses overlap.
                let first = self.positions_of(group);
                os::prefetch_read(Address::of(array).get() + (first + WORDS) * size_of::<u32>());
                if let Some(found) = test(array.as_flattened()[first + place] as usize) {
                    return Some(found);
                }
            }
            if tags.has(EMPTY) {
                return None;
            }
            group += 1;
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, m: &Mutator, hash: ShortHash, position: usize) {
        if self.array.is_unallocated() {
            return self.word |= u64::from(hash.tag()) << (8 * position);
        }
        let (group, place) = self.probe(hash, |_, tags| tags.without_high_bit().next());
        let (first, length) = (self.positions_of(group), self.array.len());
        let array = self.array.slice_mut(m, 0..length);
        Tags::set(&mut array[group], place, hash.tag());
        array.as_flattened_mut()[first + place] = position as u32;
    }

    #[inline]
    pub fn remove(&mut self, m: &Mutator, hash: ShortHash, position: usize) {
        if self.array.is_unallocated() {
            return self.word &= !(0xff << (8 * position));
        }
        let (group, place) = self.probe(hash, |group, tags| {
            let positions = &self.array.as_flattened()[self.positions_of(group)..];
            tags.matching(hash.tag()).find(|&place| positions[place] as usize == position)
        });
        let tags = &mut self.array.slice_mut(m, group..group + 1)[0];
        Tags::set(tags, place, if Tags::of(*tags).has(EMPTY) { EMPTY } else { REMOVED });
    }

    /// The first group along the hash's probe in which `choose` finds a place, as some group must.
    #[inline(always)]
    fn probe(&self, hash: ShortHash, choose: impl Fn(usize, Tags) -> Option<usize>) -> (usize, usize) {
        let mut group = hash.group();
        loop {
            group &= self.word as usize;
            if let Some(place) = choose(group, Tags::of(self.array[group])) {
                return (group, place);
            }
            group += 1;
        }
    }
}
