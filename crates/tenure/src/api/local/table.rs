//! A map's entries, apart from its hasher.
//!
//! An entry lies in the *bucket* that the `index` chooses, and has a *position* in the order of insertion. A removed one
//! leaves a gap in the order. When the positions are used up, the entries go to a table that they fill at most two
//! thirds of, which grows the map or shrinks it. Where that would be too much for one step, they go to a `large_table`,
//! in which an entry's bucket is its position.
//!
//! **A bucket that the index marks as full exists, and holds an entry.** Lookups rely on that. Only this file changes
//! either side, and it runs none of the program's code between the two.

use super::buffer::Buffer;
use super::index::{FEW, Index, KeyHash, ShortHash, Size};
use super::large_table::LargeTable;
use crate::api::Mutator;
use crate::api::collections::growth::{self, SLACK, places_for, spare};
use crate::error::OutOfMemory;
use crate::object::Trace;

/// A table that would need more buckets, or more bytes of them, is a large one. More lengthen one rehash; fewer give
/// more tables a large one's slower lookups.
const MOST_BUCKETS: usize = 1 << 16;
pub(super) const MOST_BYTES: usize = 2 << 20;

/// Keeps the code for large tables out of the way of that for small ones.
#[cold]
#[inline]
fn unlikely() {}

#[derive(Clone, Copy, crate::Trace)]
pub(super) struct Stored<K, V> {
    pub key: K,
    pub value: V,
    pub hash: ShortHash,
    pub position: u32,
}

#[derive(Clone, Copy, crate::Trace)]
pub(super) struct Extent {
    /// The positions lie from `first` to before `end`. Knowing the first keeps a map that is used as a queue linear.
    pub first: u32,
    pub end: u32,
    /// The position from which an insertion has more to do: the first of the spare ones, if the table is small.
    pub limit: u32,
    pub length: u32,
}

#[derive(crate::Trace)]
pub(super) struct Table<'m, K, V> {
    /// If the index is absent, and only then, it hides a `LargeTable` instead.
    buckets: Buffer<'m, Option<Stored<K, V>>>,
    index: Index<'m>,
    extent: Extent,
}

impl<'m, K, V> Table<'m, K, V> {
    pub const EMPTY: Self =
        Self { buckets: Buffer::EMPTY, index: Index::EMPTY, extent: Extent { first: 0, end: 0, limit: 0, length: 0 } };

    /// The most positions of a small table.
    const MOST_SMALL: usize = {
        let fitting = MOST_BYTES / size_of::<Option<Stored<K, V>>>();
        Size::of(if fitting < MOST_BUCKETS { 1 << (fitting | FEW).ilog2() } else { MOST_BUCKETS }).positions
    };

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.extent.length as usize
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.len() + self.extent.limit.saturating_sub(self.extent.end) as usize
    }

    #[inline(always)]
    fn large(&self) -> Option<&LargeTable<'m, K, V>> {
        // SAFETY: see `buckets`.
        self.index.is_absent().then(|| unsafe { self.buckets.hidden() })
    }

    /// The entry with this hash whose key passes `test`, and its bucket.
    #[inline(always)]
    pub fn find(&self, hash: KeyHash, test: impl Fn(&K) -> bool + Copy) -> Option<(usize, &Stored<K, V>)> {
        self.index.find(
            hash,
            #[inline(always)]
            |bucket| {
                // SAFETY: the index marks the bucket as full.
                let entry = unsafe { self.buckets.element_unchecked(bucket).as_ref().unwrap_unchecked() };
                test(&entry.key).then_some((bucket, entry))
            },
            #[inline(always)]
            move || {
                unlikely();
                self.find_in_large(hash, test)
            },
        )
    }

    #[inline(never)]
    fn find_in_large(&self, hash: KeyHash, test: impl Fn(&K) -> bool) -> Option<(usize, &Stored<K, V>)> {
        self.large()?.find(hash, test)
    }

    #[inline(always)]
    pub fn stored(&self, bucket: usize) -> &Stored<K, V> {
        let entry = if let Some(large) = self.large() { large.at(bucket) } else { self.buckets[bucket].as_ref() };
        entry.expect("the bucket is full")
    }

    /// The entry at a position before `end`, and its bucket, unless it has been removed.
    #[inline(always)]
    fn at(&self, position: usize) -> Option<(usize, &Stored<K, V>)> {
        if let Some(large) = self.large() {
            return large.at(position).map(|entry| (position, entry));
        }
        let bucket = self.index.bucket(position);
        self.buckets[bucket].as_ref().filter(|entry| entry.position as usize == position).map(|entry| (bucket, entry))
    }

    #[inline(always)]
    pub fn iter_from(&self, position: usize) -> impl DoubleEndedIterator<Item = &Stored<K, V>> {
        let Extent { first, end, .. } = self.extent;
        (position.max(first as usize)..end as usize).filter_map(|position| Some(self.at(position)?.1))
    }
}

impl<'m, K: Trace<'m> + Copy, V: Trace<'m> + Copy> Table<'m, K, V> {
    /// An empty table with room for `capacity` entries.
    #[inline(always)]
    pub fn with_capacity(m: &'m Mutator, capacity: usize) -> Result<Self, OutOfMemory> {
        match places_for(capacity) {
            0 => Ok(Self::EMPTY),
            positions if positions <= Self::MOST_SMALL => Self::small(m, positions),
            _ => {
                let mut table = Self::EMPTY;
                table.become_large(m, capacity, capacity).map(|()| table)
            }
        }
    }

    /// An empty table with at least this many positions, the spare ones included.
    #[inline(always)]
    fn small(m: &'m Mutator, positions: usize) -> Result<Self, OutOfMemory> {
        // Room for one of the two arrays would be of no use.
        let size = Size::with(positions);
        let bytes = size.buckets * size_of::<Option<Stored<K, V>>>();
        let index = Index::new(m, size).map_err(|error| error.plus(bytes + SLACK))?;
        let buckets = Buffer::new(m, &[], None, size.buckets).map_err(|error| error.plus(index.bytes() + SLACK))?;
        let limit = (size.positions - spare(size.positions)) as u32;
        Ok(Self { buckets, index, extent: Extent { limit, ..Self::EMPTY.extent } })
    }

    /// Moves the entries to a large table, with room for so many in all, and an index for `positions`.
    #[inline(never)]
    fn become_large(&mut self, m: &'m Mutator, entries: usize, positions: usize) -> Result<(), OutOfMemory> {
        let mut large = LargeTable::new(m, entries, positions)?;
        (0..).zip(self.iter_from(0)).for_each(|(position, entry)| large.push(m, Stored { position, ..*entry }));
        let length = self.extent.length;
        let extent = Extent { first: 0, end: length, limit: large.limit() as u32, length };
        // SAFETY: the index is absent, so nothing takes it for buckets.
        *self = Self { buckets: unsafe { Buffer::hiding(m, large) }?, index: Index::ABSENT, extent };
        Ok(())
    }

    /// The large table, if it is one, and the extent.
    ///
    /// # Safety
    /// The references that lie in the large table itself are left as they are.
    #[inline(always)]
    unsafe fn large_mut(&mut self) -> Option<(&mut LargeTable<'m, K, V>, &mut Extent)> {
        // SAFETY: see `buckets`; nothing else refers to it, and by the caller it needs no barrier.
        self.index.is_absent().then(|| (unsafe { &mut *self.buckets.hidden_place() }, &mut self.extent))
    }

    #[inline(always)]
    pub fn reserve(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        let end = (self.extent.end as usize).saturating_add(additional);
        if end <= self.extent.limit as usize { Ok(()) } else { self.grow(m, additional) }
    }

    /// For a table of `positions` that is to take `additional` more entries: how many its successor must have room for,
    /// and how many it should.
    #[inline(always)]
    fn needs(&self, positions: usize, additional: usize) -> (usize, usize) {
        // An earlier reservation may be counting on the positions that are left.
        let promised = self.len().saturating_add(additional.max(positions.saturating_sub(self.extent.end as usize)));
        (promised, promised.max(self.len() + self.len() / 2))
    }

    #[inline(never)]
    fn grow(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        if self.index.is_absent() {
            return self.grow_large(m, additional);
        }
        let (positions, end) = (Size::of(self.buckets.len()).positions, self.extent.end as usize);
        let (promised, roomy) = self.needs(positions, additional);
        let wanted = if roomy <= FEW { roomy.next_power_of_two().max(FEW / 2) } else { places_for(roomy) };
        let grow =
            || if wanted <= Self::MOST_SMALL { self.rebuild(m, wanted) } else { self.become_large(m, promised, roomy) };
        growth::attempt(m, positions, end..end.saturating_add(additional), grow).map(drop)
    }

    #[inline(never)]
    fn grow_large(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        let (large, end) = (self.large().expect("the table is large"), self.extent.end as usize);
        let wanted = places_for(self.needs(large.positions(), additional).1);
        if wanted <= Self::MOST_SMALL / 2
            && end <= MOST_BUCKETS
            && large.is_due(&self.extent, additional)
            && let Ok(mut small) = Self::small(m, wanted)
        {
            for entry in self.iter_from(0) {
                small.push(m, entry.hash.widen(), entry.key, entry.value)?;
            }
            *self = small;
            return Ok(());
        }
        // SAFETY: see `buckets`.
        unsafe { self.buckets.hidden_mut::<LargeTable<'m, K, V>>(m) }.make_room(m, &mut self.extent, additional)
    }

    /// Moves the entries of a small table to another, and closes the gaps in their order.
    #[inline]
    fn rebuild(&mut self, m: &'m Mutator, positions: usize) -> Result<(), OutOfMemory> {
        let (mut new, length) = (Self::small(m, positions)?, self.extent.length);
        let count = new.buckets.len();
        let buckets = new.buckets.slice_mut(m, 0..count);
        let mut filling = new.index.filling(m);
        if length == self.extent.end {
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
        *self = Self { extent: Extent { end: length, length, ..new.extent }, ..new };
        Ok(())
    }

    /// Adds an entry whose key is new, and returns its bucket.
    #[inline(always)]
    pub fn push(&mut self, m: &'m Mutator, hash: KeyHash, key: K, value: V) -> Result<usize, OutOfMemory> {
        self.reserve(m, 1)?;
        let position = self.extent.end;
        let entry = || Stored { key, value, hash: ShortHash::of(hash), position };
        // SAFETY: it writes only to chunks.
        let bucket = if let Some((large, _)) = unsafe { self.large_mut() } {
            unlikely();
            large.push(m, entry());
            position as usize
        } else {
            let bucket = self.index.insert(m, hash, position as usize);
            self.buckets.set(m, bucket, Some(entry()));
            bucket
        };
        (self.extent.end, self.extent.length) = (position + 1, self.extent.length + 1);
        Ok(bucket)
    }

    #[inline(always)]
    pub fn replace(&mut self, m: &Mutator, bucket: usize, value: V) {
        // SAFETY: it writes only to a chunk.
        if let Some((large, _)) = unsafe { self.large_mut() } {
            unlikely();
            return large.replace(m, bucket, value);
        }
        self.buckets.set(m, bucket, Some(Stored { value, ..*self.stored(bucket) }));
    }

    #[inline(always)]
    pub fn value_mut(&mut self, m: &Mutator, bucket: usize) -> &mut V {
        if self.index.is_absent() {
            unlikely();
            // SAFETY: it lends only a part of a chunk.
            return unsafe { self.large_mut() }.expect("the table is large").0.value_mut(m, bucket);
        }
        &mut self.buckets.slice_mut(m, bucket..bucket + 1)[0].as_mut().expect("the bucket is full").value
    }

    pub fn remove(&mut self, m: &Mutator, bucket: usize) -> V {
        let Stored { value, position, .. } = *self.stored(bucket);
        // SAFETY: it writes only to chunks.
        if let Some((large, extent)) = unsafe { self.large_mut() } {
            large.remove(m, extent, bucket);
            return value;
        }
        self.index.remove(m, bucket);
        self.buckets.set(m, bucket, None);
        self.extent.length -= 1;
        if position == self.extent.first {
            let end = self.extent.end;
            self.extent.first = (position + 1..end).find(|&next| self.at(next as usize).is_some()).unwrap_or(end);
        }
        value
    }

    pub fn retain(&mut self, m: &Mutator, mut test: impl FnMut(&K, &V) -> bool) {
        for position in self.extent.first as usize..self.extent.end as usize {
            if let Some((bucket, entry)) = self.at(position)
                && !test(&entry.key, &entry.value)
            {
                self.remove(m, bucket);
            }
        }
    }
}
