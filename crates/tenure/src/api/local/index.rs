//! From a hash to the buckets that may hold its entry, and from a place in the order to its bucket.
//!
//! Each bucket has a one-byte *tag* from its entry's hash, and a group of tags is compared at once, as in Abseil's Swiss
//! tables. Up to eight buckets need only one word, and are taken in order. More have an array, at most seven eighths
//! full, in which a probe goes on only past a group that has once been full:
//!
//! ```text
//! [tags of group 0][tags of group 1]...[bucket of position 0][bucket of position 1]...
//! ```
//!
//! A lookup reads only the tags, so keeping the order costs it nothing.

use super::buffer::Buffer;
use super::tags::{GROUP, Tags, matching_in_word};
use crate::api::Mutator;
use crate::error::OutOfMemory;

pub(super) const FEW: usize = 8;
/// How many insertions a group takes, on average. More lengthen probes; fewer take more memory. Seven eighths is also
/// hashbrown's load.
pub(super) const FILLED: usize = GROUP / 8 * 7;
/// How many bits of a hash are kept to choose a group.
const GROUP_BITS: u32 = 25;
pub(super) const MOST_POSITIONS: usize = FILLED << GROUP_BITS;
/// The bytes of a bucket's number.
const NUMBER: usize = size_of::<u32>();
/// An entry's tag has its high bit clear, and so is less than these.
pub(super) const REMOVED: u8 = 0x80;
pub(super) const EMPTY: u8 = 0xff;

/// A key's hash. Its seven highest bits are the tag, and its low ones say where the probe starts.
#[derive(Clone, Copy)]
pub(super) struct KeyHash(pub u64);

impl KeyHash {
    #[inline(always)]
    pub fn tag(self) -> u8 {
        (self.0 >> 57) as u8
    }
}

/// All of a hash that an index can use.
#[derive(Clone, Copy, crate::Trace)]
pub(super) struct ShortHash(u32);

impl ShortHash {
    #[inline(always)]
    pub fn of(hash: KeyHash) -> Self {
        Self(((hash.0 / GROUP as u64) as u32) << (u32::BITS - GROUP_BITS) | u32::from(hash.tag()))
    }

    #[inline(always)]
    pub fn widen(self) -> KeyHash {
        KeyHash(u64::from(self.0) << 57 | (u64::from(self.0 >> (u32::BITS - GROUP_BITS)) * GROUP as u64))
    }
}

/// Comes to the first bucket of every group, by steps that grow.
pub(super) struct Probe {
    pub first: usize,
    step: usize,
    mask: usize,
}

impl Probe {
    #[inline(always)]
    pub fn new(hash: KeyHash, mask: u64) -> Self {
        Self { first: (hash.0 & mask) as usize, step: 0, mask: mask as usize }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        self.step += GROUP;
        self.first = (self.first + self.step) & self.mask;
    }
}

#[derive(crate::Trace)]
pub(super) struct Index<'m> {
    /// The tags while there is no array, and then the first bucket of the last group. The groups are a power of two.
    word: u64,
    array: Buffer<'m, u8>,
}

/// How many buckets an index has, and for how many insertions.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub buckets: usize,
    pub positions: usize,
}

impl Size {
    /// The least with this many positions, which are at most `MOST_POSITIONS`.
    #[inline(always)]
    pub fn with(positions: usize) -> Self {
        let buckets = if positions <= FEW { positions } else { positions.div_ceil(FILLED).next_power_of_two() * GROUP };
        Self::of(buckets)
    }

    #[inline(always)]
    pub const fn of(buckets: usize) -> Self {
        Self { buckets, positions: if buckets <= FEW { buckets } else { buckets / GROUP * FILLED } }
    }
}

impl<'m> Index<'m> {
    pub const EMPTY: Self = Self { word: u64::from_le_bytes([EMPTY; FEW]), array: Buffer::EMPTY };
    /// The mark of a large table, which has an index of another kind. No other word is like it, and it matches no tag.
    pub const ABSENT: Self = Self { word: u64::from_le_bytes([REMOVED; FEW]), array: Buffer::EMPTY };

    #[inline(always)]
    pub fn is_absent(&self) -> bool {
        self.word == Self::ABSENT.word
    }

    #[inline(always)]
    pub fn new(m: &'m Mutator, Size { buckets, positions }: Size) -> Result<Self, OutOfMemory> {
        if buckets <= FEW {
            return Ok(Self::EMPTY);
        }
        Ok(Self { word: (buckets - GROUP) as u64, array: Buffer::new(m, &[], EMPTY, buckets + positions * NUMBER)? })
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.array.len()
    }

    #[inline(always)]
    fn group(&self, first: usize) -> Tags {
        Tags::of(*self.array[first..].first_chunk().expect("the array starts with whole groups"))
    }

    /// What `test` first makes of a bucket that is full, and whose entry may have this hash; or if the index is
    /// absent, what `elsewhere` finds.
    #[inline(always)]
    pub fn find<R>(
        &self,
        hash: KeyHash,
        mut test: impl FnMut(usize) -> Option<R>,
        elsewhere: impl FnOnce() -> Option<R>,
    ) -> Option<R> {
        if self.array.is_unallocated() {
            for bucket in matching_in_word(self.word, hash.tag()) {
                if let Some(found) = test(bucket) {
                    return Some(found);
                }
            }
            return if self.is_absent() { elsewhere() } else { None };
        }
        let mut probe = Probe::new(hash, self.word);
        loop {
            // SAFETY: the probe's mask keeps it at or before the last group, whose tags `new` put in the array.
            let tags = Tags::of(unsafe { self.array.as_ptr().add(probe.first).cast::<[u8; GROUP]>().read() });
            for place in tags.matching(hash.tag()) {
                if let Some(found) = test(probe.first + place) {
                    return Some(found);
                }
            }
            if tags.has(EMPTY) {
                return None;
            }
            probe.advance();
        }
    }

    /// The bucket that was given to a position. It may since have been emptied, or given to a later one.
    #[inline(always)]
    pub fn bucket(&self, position: usize) -> usize {
        if self.array.is_unallocated() {
            return position;
        }
        u32::from_ne_bytes(self.array[self.word as usize + GROUP..].as_chunks().0[position]) as usize
    }

    /// Chooses a bucket for a position that has had none, and marks it as full.
    #[inline(always)]
    pub fn insert(&mut self, m: &Mutator, hash: KeyHash, position: usize) -> usize {
        if self.array.is_unallocated() {
            return insert_among_few(&mut self.word, hash, position);
        }
        let mut probe = Probe::new(hash, self.word);
        let bucket = loop {
            match self.group(probe.first).with_high_bit().next() {
                Some(place) => break probe.first + place,
                None => probe.advance(),
            }
        };
        let (tags, order) = self.parts(m);
        (tags[bucket], order[position]) = (hash.tag(), (bucket as u32).to_ne_bytes());
        bucket
    }

    /// The quick way to make the first insertions into a new index.
    #[inline(always)]
    pub fn filling(&mut self, m: &Mutator) -> Filling<'_> {
        if self.array.is_unallocated() {
            return Filling::Few(&mut self.word);
        }
        let mask = self.word;
        let (tags, order) = self.parts(m);
        Filling::Grouped { mask, tags, order }
    }

    #[inline]
    pub fn remove(&mut self, m: &Mutator, bucket: usize) {
        if self.array.is_unallocated() {
            return self.word |= u64::from(EMPTY) << (8 * bucket);
        }
        let tag = if self.group(bucket / GROUP * GROUP).has(EMPTY) { EMPTY } else { REMOVED };
        self.parts(m).0[bucket] = tag;
    }

    /// The array's tags, and its buckets by position.
    #[inline(always)]
    fn parts(&mut self, m: &Mutator) -> (&mut [u8], &mut [[u8; NUMBER]]) {
        let length = self.array.len();
        let (tags, order) = self.array.slice_mut(m, 0..length).split_at_mut(self.word as usize + GROUP);
        (tags, order.as_chunks_mut().0)
    }
}

/// A new index, which is of no use until this is finished.
///
/// Loading a whole group would wait for the last store to it. So until a group is full, its last tag counts the others,
/// down from `EMPTY`.
pub(super) enum Filling<'a> {
    Few(&'a mut u64),
    Grouped { mask: u64, tags: &'a mut [u8], order: &'a mut [[u8; NUMBER]] },
}

impl Filling<'_> {
    /// As [`Index::insert`].
    #[inline(always)]
    pub fn insert(&mut self, hash: KeyHash, position: usize) -> usize {
        match self {
            Self::Few(word) => insert_among_few(word, hash, position),
            Self::Grouped { mask, tags, order } => {
                let mut probe = Probe::new(hash, *mask);
                while tags[probe.first + GROUP - 1] < REMOVED {
                    probe.advance();
                }
                let count = &mut tags[probe.first + GROUP - 1];
                let bucket = probe.first + usize::from(EMPTY - *count);
                *count -= 1;
                (tags[bucket], order[position]) = (hash.tag(), (bucket as u32).to_ne_bytes());
                bucket
            }
        }
    }

    #[inline]
    pub fn finish(self) {
        if let Self::Grouped { tags, .. } = self {
            for [.., last] in tags.as_chunks_mut::<GROUP>().0 {
                *last = if *last < REMOVED { *last } else { EMPTY };
            }
        }
    }
}

#[inline(always)]
fn insert_among_few(word: &mut u64, hash: KeyHash, position: usize) -> usize {
    *word ^= u64::from(EMPTY ^ hash.tag()) << (8 * position);
    position
}
