//! A map's entries, apart from its hasher.
//!
//! An entry lies in the *bucket* that the `index` chooses, and has a *position* in the order of insertion. A removed one
//! leaves a gap in the order. When the positions are used up, the entries go to a table that they fill at most two
//! thirds of, which grows the map or shrinks it.
//!
//! **A bucket that the index marks as full exists, and holds an entry.** Lookups rely on that. Only this file changes
//! either side, and it runs none of the program's code between the two.

use super::buffer::Buffer;
use super::index::{FEW, Index, KeyHash, MOST_POSITIONS, ShortHash, Size};
use crate::api::Mutator;
use crate::api::collections::growth::{self, places_for, spare};
use crate::error::{OutOfMemory, Reason};
use crate::object::Trace;

/// More than an array takes beside its elements.
const SLACK: usize = 32;

#[derive(Clone, Copy, crate::Trace)]
pub(super) struct Stored<K, V> {
    pub key: K,
    pub value: V,
    hash: ShortHash,
    pub position: u32,
}

#[derive(crate::Trace)]
pub(super) struct Table<'m, K, V> {
    buckets: Buffer<'m, Option<Stored<K, V>>>,
    index: Index<'m>,
    /// The positions lie from `first` to before `end`. Knowing the first keeps a map that is used as a queue linear.
    first: u32,
    end: u32,
    /// The first of the spare positions.
    limit: u32,
    length: u32,
}

impl<K, V> Table<'_, K, V> {
    pub const EMPTY: Self = Self { buckets: Buffer::EMPTY, index: Index::EMPTY, first: 0, end: 0, limit: 0, length: 0 };

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length as usize
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.len() + self.limit.saturating_sub(self.end) as usize
    }

    /// The entry with this hash whose key passes `test`, and its bucket.
    #[inline(always)]
    pub fn find(&self, hash: KeyHash, test: impl Fn(&K) -> bool) -> Option<(usize, &Stored<K, V>)> {
        self.index.find(
            hash,
            #[inline(always)]
            |bucket| {
                // SAFETY: the index marks the bucket as full.
                let entry = unsafe { self.buckets.element_unchecked(bucket).as_ref().unwrap_unchecked() };
                test(&entry.key).then_some((bucket, entry))
            },
        )
    }

    #[inline(always)]
    pub fn stored(&self, bucket: usize) -> &Stored<K, V> {
        self.buckets[bucket].as_ref().expect("the bucket is full")
    }

    /// The entry at a position before `end`, and its bucket, unless it has been removed.
    #[inline(always)]
    fn at(&self, position: usize) -> Option<(usize, &Stored<K, V>)> {
        let bucket = self.index.bucket(position);
        self.buckets[bucket].as_ref().filter(|entry| entry.position as usize == position).map(|entry| (bucket, entry))
    }

    #[inline(always)]
    pub fn iter_from(&self, position: usize) -> impl DoubleEndedIterator<Item = &Stored<K, V>> {
        (position.max(self.first as usize)..self.end as usize).filter_map(|position| Some(self.at(position)?.1))
    }
}

impl<'m, K: Trace<'m> + Copy, V: Trace<'m> + Copy> Table<'m, K, V> {
    /// An empty table with at least this many positions, the spare ones included.
    #[inline(always)]
    pub fn new(m: &'m Mutator, positions: usize) -> Result<Self, OutOfMemory> {
        let bytes = |buckets: usize| buckets.saturating_mul(size_of::<Option<Stored<K, V>>>());
        if positions > MOST_POSITIONS {
            return Err(OutOfMemory::new(bytes(positions), m.local().world().max_heap(), Reason::TooLarge));
        }
        // Room for one of the two arrays would be of no use.
        let size = Size::with(positions);
        let index = Index::new(m, size).map_err(|error| error.plus(bytes(size.buckets) + SLACK))?;
        let buckets = Buffer::new(m, &[], None, size.buckets).map_err(|error| error.plus(index.bytes() + SLACK))?;
        Ok(Self { buckets, index, first: 0, end: 0, limit: (size.positions - spare(size.positions)) as u32, length: 0 })
    }

    #[inline(always)]
    pub fn reserve(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        let end = (self.end as usize).saturating_add(additional);
        if end <= self.limit as usize { Ok(()) } else { self.grow(m, additional) }
    }

    #[inline(never)]
    fn grow(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        // An earlier reservation may be counting on the positions that are left.
        let positions = Size::of(self.buckets.len()).positions;
        let room = additional.max(self.len() / 2).max(positions.saturating_sub(self.end as usize));
        let wanted = match self.len().saturating_add(room) {
            few @ ..=FEW => few.next_power_of_two().max(FEW / 2),
            length => places_for(length),
        };
        let end = (self.end as usize).saturating_add(additional);
        growth::attempt(m, positions, end, || self.rebuild(m, wanted)).map(drop)
    }

    /// Moves the entries to new storage, and closes the gaps in their order.
    #[inline]
    fn rebuild(&mut self, m: &'m Mutator, positions: usize) -> Result<(), OutOfMemory> {
        let mut new = Self::new(m, positions)?;
        let count = new.buckets.len();
        let buckets = new.buckets.slice_mut(m, 0..count);
        let mut filling = new.index.filling(m);
        if self.length == self.end {
            // No position changes, so the entries can go in the order of their buckets, and both arrays are swept.
            for entry in self.buckets.iter().flatten() {
                buckets[filling.insert(entry.hash.widen(), entry.position as usize)] = Some(*entry);
            }
        } else {
            for (position, entry) in (0..).zip(self.iter_from(0)) {
                buckets[filling.insert(entry.hash.widen(), position as usize)] = Some(Stored { position, ..*entry });
            }
        }
        filling.finish();
        *self = Self { end: self.length, length: self.length, ..new };
        Ok(())
    }

    /// Adds an entry whose key is new, and returns its bucket.
    #[inline(always)]
    pub fn push(&mut self, m: &'m Mutator, hash: KeyHash, key: K, value: V) -> Result<usize, OutOfMemory> {
        self.reserve(m, 1)?;
        let bucket = self.index.insert(m, hash, self.end as usize);
        self.buckets.set(m, bucket, Some(Stored { key, value, hash: ShortHash::of(hash), position: self.end }));
        (self.end, self.length) = (self.end + 1, self.length + 1);
        Ok(bucket)
    }

    #[inline(always)]
    pub fn replace(&mut self, m: &Mutator, bucket: usize, key: K, value: V) {
        self.buckets.set(m, bucket, Some(Stored { key, value, ..*self.stored(bucket) }));
    }

    #[inline(always)]
    pub fn value_mut(&mut self, m: &Mutator, bucket: usize) -> &mut V {
        &mut self.buckets.slice_mut(m, bucket..bucket + 1)[0].as_mut().expect("the bucket is full").value
    }

    pub fn remove(&mut self, m: &Mutator, bucket: usize) -> V {
        let Stored { value, position, .. } = *self.stored(bucket);
        self.index.remove(m, bucket);
        self.buckets.set(m, bucket, None);
        self.length -= 1;
        if position == self.first {
            self.first = (position + 1..self.end).find(|&next| self.at(next as usize).is_some()).unwrap_or(self.end);
        }
        value
    }

    pub fn retain(&mut self, m: &Mutator, mut test: impl FnMut(&K, &V) -> bool) {
        for position in self.first as usize..self.end as usize {
            if let Some((bucket, entry)) = self.at(position)
                && !test(&entry.key, &entry.value)
            {
                self.remove(m, bucket);
            }
        }
    }
}
