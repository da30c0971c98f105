//! From a hash to the positions of the entries that may have it.
//!
//! Each entry has a one-byte *tag* from its hash, and eight tags are compared at once in a word, as in Abseil's Swiss
//! tables. Up to eight entries need only that word, in which a tag's place is its entry's position. More have an array of
//! groups, at most half full, in which a probe goes on only past a group that has once been full.

use super::buffer::Buffer;
use crate::api::Mutator;
use crate::error::OutOfMemory;

const GROUP: usize = 8;
const LOW_BITS: u64 = u64::from_ne_bytes([0x01; GROUP]);
const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; GROUP]);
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

#[derive(Clone, Copy, Default, crate::Trace)]
struct Tags(u64);

impl Tags {
    /// The high bit of each byte that is `tag`, and rarely of one above it that differs in the lowest bit.
    #[inline(always)]
    fn matches(self, tag: u8) -> u64 {
        let differences = self.0 ^ (LOW_BITS * u64::from(tag));
        differences.wrapping_sub(LOW_BITS) & !differences & HIGH_BITS
    }

    #[inline(always)]
    fn find<R>(self, tag: u8, mut test: impl FnMut(usize) -> Option<R>) -> Option<R> {
        let mut matches = self.matches(tag);
        while matches != 0 {
            if let Some(found) = test(matches.trailing_zeros() as usize / 8) {
                return Some(found);
            }
            matches &= matches - 1;
        }
        None
    }

    #[inline(always)]
    fn ends_probes(self) -> bool {
        self.matches(EMPTY) != 0
    }

    #[inline(always)]
    fn vacancy(self) -> Option<usize> {
        Some((!self.0 & HIGH_BITS).trailing_zeros() as usize / 8).filter(|&place| place < GROUP)
    }

    #[inline(always)]
    fn set(&mut self, place: usize, tag: u8) {
        self.0 = self.0 & !(0xff << (8 * place)) | u64::from(tag) << (8 * place);
    }
}

#[derive(Clone, Copy, Default, crate::Trace)]
struct Group {
    tags: Tags,
    positions: [u32; GROUP],
}

#[derive(crate::Trace)]
pub(super) struct Index<'m> {
    /// Used while there are no groups.
    few: Tags,
    /// A power of two of them.
    groups: Buffer<'m, Group>,
}

impl<'m> Index<'m> {
    pub const EMPTY: Self = Self { few: Tags(0), groups: Buffer::EMPTY };

    /// An index for this many insertions, at as many positions.
    #[inline(always)]
    pub fn new(m: &'m Mutator, positions: usize) -> Result<Self, OutOfMemory> {
        if positions <= GROUP { Ok(Self::EMPTY) } else { Self::grouped(m, positions) }
    }

    fn grouped(m: &'m Mutator, positions: usize) -> Result<Self, OutOfMemory> {
        let groups = positions.div_ceil(GROUP / 2).next_power_of_two();
        Ok(Self { few: Tags(0), groups: Buffer::new(m, &[], Group::default(), groups)? })
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        size_of_val::<[Group]>(&self.groups)
    }

    /// What `test` first makes of a position whose entry may have this hash.
    #[inline(always)]
    pub fn find<R>(&self, hash: ShortHash, mut test: impl FnMut(usize) -> Option<R>) -> Option<R> {
        let (groups, mut number) = (&*self.groups, hash.group());
        let Some(mask) = groups.len().checked_sub(1) else { return self.few.find(hash.tag(), test) };
        loop {
            let group = &groups[number & mask];
            let found = group.tags.find(hash.tag(), |place| test(group.positions[place % GROUP] as usize));
            if found.is_some() || group.tags.ends_probes() {
                return found;
            }
            number += 1;
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, m: &Mutator, hash: ShortHash, position: usize) {
        if self.groups.is_empty() {
            return self.few.set(position, hash.tag());
        }
        let (group, place) = self.probe(m, hash, |group| group.tags.vacancy());
        group.tags.set(place, hash.tag());
        group.positions[place] = position as u32;
    }

    #[inline]
    pub fn remove(&mut self, m: &Mutator, hash: ShortHash, position: usize) {
        if self.groups.is_empty() {
            return self.few.set(position, EMPTY);
        }
        let (group, place) = self.probe(m, hash, |group| {
            group.tags.find(hash.tag(), |place| (group.positions[place] as usize == position).then_some(place))
        });
        group.tags.set(place, if group.tags.ends_probes() { EMPTY } else { REMOVED });
    }

    /// The first group along the hash's probe in which `choose` finds a place, as some group must.
    #[inline(always)]
    fn probe(&mut self, m: &Mutator, hash: ShortHash, choose: impl Fn(&Group) -> Option<usize>) -> (&mut Group, usize) {
        let count = self.groups.len();
        let (groups, mut number) = (self.groups.slice_mut(m, 0..count), hash.group());
        loop {
            if let Some(place) = choose(&groups[number & (count - 1)]) {
                return (&mut groups[number & (count - 1)], place);
            }
            number += 1;
        }
    }
}
