//! The hash table under both maps: open addressing, with linear probing.
//!
//! Each array scatters the hashes in a way of its own. Otherwise entries taken from one in order would crowd into one
//! end of another, and copying a map, or refilling it, would take quadratic time.
//!
//! A bucket keeps its hash when its entry is removed or dies, so that probes go on past it, and entries never move
//! within an array. When three quarters of the buckets have a hash, the live entries go to a new array that they fill
//! at most half of. That one step grows the table, shrinks it and purges it, in constant time for each insertion.
//! If the heap has no room for it until the next safepoint, the table goes on to fill an eighth more.

use std::hash::{BuildHasher, RandomState};
use std::ops::Deref;

use crate::api::{Cell, Field, Gc, Mutator, Tailed};
use crate::error::OutOfMemory;
use crate::object::Trace;

const LEAST_BUCKETS: usize = 4;
/// An array of up to this many buckets cannot get crowded enough to be worth a salt.
const MOST_UNSALTED: usize = 32;
/// The hash of a bucket that has never had an entry.
const UNUSED: u64 = 0;
/// Set in every other stored hash.
const USED: u64 = 1 << 63;

/// A bucket's slots.
pub(super) trait Entry<'m>: Trace<'m> {
    fn vacant() -> Self;
    fn is_live(&self, m: &'m Mutator) -> bool;
    fn copy_from(&self, m: &'m Mutator, other: &Self);
}

#[derive(crate::Trace)]
struct Bucket<E> {
    hash: Cell<u64>,
    entry: E,
}

#[derive(crate::Trace)]
pub(super) struct Table<'m, E> {
    /// The buckets that have a hash. A race may make it too low, so probes are bounded as well.
    used: Cell<usize>,
    /// A salt, and a power of two of them.
    buckets: Field<'m, Tailed<u64, Bucket<E>>>,
}

struct Buckets<'m, E> {
    salt: u64,
    all: &'m [Bucket<E>],
}

impl<'m, E> Buckets<'m, E> {
    fn of(array: Gc<'m, Tailed<u64, Bucket<E>>>) -> Self {
        Self { salt: array.head, all: &Gc::as_ref(array).tail }
    }
}

impl<E> Clone for Buckets<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Buckets<'_, E> {}

impl<E> Deref for Buckets<'_, E> {
    type Target = [Bucket<E>];

    fn deref(&self) -> &[Bucket<E>] {
        self.all
    }
}

/// Every bucket once, starting from where `hash` belongs.
fn probe<'m, E>(Buckets { salt, all }: Buckets<'m, E>, hash: u64) -> impl Iterator<Item = &'m Bucket<E>> {
    let product = u128::from((hash | USED) ^ salt) * 0x9e37_79b9_7f4a_7c15;
    let home = (product >> 64) as usize ^ product as usize;
    (0..all.len()).map(move |step| &all[home.wrapping_add(step) & (all.len() - 1)])
}

impl<E> Table<'_, E> {
    pub fn new() -> Self {
        Self { used: Cell::new(0), buckets: Field::null() }
    }

    pub fn clear(&self, m: &Mutator) {
        self.buckets.set(m, None);
        self.used.set(0);
    }
}

impl<'m, E: Entry<'m>> Table<'m, E> {
    fn buckets(&self, m: &'m Mutator) -> Buckets<'m, E> {
        self.buckets.get(m).map_or(Buckets { salt: 0, all: &[] }, Buckets::of)
    }

    /// Every entry, the vacant ones too.
    pub fn entries(&self, m: &'m Mutator) -> impl Iterator<Item = &'m E> + use<'m, E> {
        self.buckets(m).all.iter().map(|bucket| &bucket.entry)
    }

    /// The entries that have, or had, this hash.
    pub fn candidates(&self, m: &'m Mutator, hash: u64) -> impl Iterator<Item = &'m E> + use<'m, E> {
        probe(self.buckets(m), hash)
            .take_while(|bucket| bucket.hash.get() != UNUSED)
            .filter(move |bucket| bucket.hash.get() == hash | USED)
            .map(|bucket| &bucket.entry)
    }

    /// A vacant entry, filed under `hash`, for the caller to fill.
    pub fn claim(&self, m: &'m Mutator, hash: u64) -> Result<&'m E, OutOfMemory> {
        loop {
            let buckets = self.buckets(m);
            if let Some(bucket) = probe(buckets, hash).find(|bucket| !bucket.entry.is_live(m)) {
                let used = self.used.get() + usize::from(bucket.hash.get() == UNUSED);
                if used > buckets.len() / 4 * 3 && self.grow(m, (buckets.len() / 8 * 7).checked_sub(used))? {
                    continue;
                }
                self.used.set(used);
                bucket.hash.set(hash | USED);
                return Ok(&bucket.entry);
            }
            self.grow(m, None)?;
        }
    }

    /// Rebuilds the table, and says whether it did. It need not while it has spare buckets, of which some are `left`.
    #[cold]
    fn grow(&self, m: &'m Mutator, left: Option<usize>) -> Result<bool, OutOfMemory> {
        let spare = self.buckets(m).len() / 8;
        if left.is_some_and(|left| left + 1 < spare && !m.should_try_growth(left + 1)) {
            return Ok(false);
        }
        match self.rebuild(m, 0).inspect_err(|error| m.wish_for(error)) {
            Err(_) if left.is_some() => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Moves the live entries to an array of the right size for them, and with `room` for that many in all.
    #[cold]
    pub fn rebuild(&self, m: &'m Mutator, room: usize) -> Result<(), OutOfMemory> {
        let live = self.buckets(m).all.iter().filter(|bucket| bucket.entry.is_live(m));
        let count = live.clone().count();
        let size = (2 * count).max(room.div_ceil(3).saturating_mul(4)).max(LEAST_BUCKETS);
        let size = size.checked_next_power_of_two().unwrap_or(usize::MAX);
        let salt = if size > MOST_UNSALTED { RandomState::new().hash_one(()) } else { 0 };
        let buckets = m.try_alloc_tailed(salt, size, |_| Bucket { hash: Cell::new(UNUSED), entry: E::vacant() })?;
        for old in live {
            let hash = old.hash.get() | USED;
            if let Some(new) = probe(Buckets::of(buckets), hash).find(|bucket| bucket.hash.get() == UNUSED) {
                new.hash.set(hash);
                new.entry.copy_from(m, &old.entry);
            }
        }
        self.buckets.set(m, buckets);
        self.used.set(count);
        Ok(())
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Heap;

    /// An entry is its hash, and 0 is vacant.
    impl<'m> Entry<'m> for Cell<u64> {
        fn vacant() -> Self {
            Self::new(0)
        }

        fn is_live(&self, _: &'m Mutator) -> bool {
            self.get() != 0
        }

        fn copy_from(&self, _: &'m Mutator, other: &Self) {
            self.set(other.get());
        }
    }

    /// Adds the hashes, and checks how many buckets their probes passed.
    #[track_caller]
    fn fill<'m>(m: &'m Mutator, table: &Table<'m, Cell<u64>>, hashes: &[u64]) {
        let mut passed = 0;
        for &hash in hashes {
            table.claim(m, hash).unwrap().set(hash);
            passed += probe(table.buckets(m), hash).position(|bucket| bucket.entry.get() == hash).unwrap();
        }
        assert!(passed < 10 * hashes.len(), "{} insertions passed {passed} buckets", hashes.len());
    }

    #[test]
    fn entries_in_the_order_of_one_table_are_copied_merged_and_put_back_in_linear_time() {
        let m = &Heap::builder().max_heap(64 << 20).build().unwrap().attach().unwrap();
        let (source, copy, other, random) = (Table::new(), Table::new(), Table::new(), RandomState::new());
        let hashes: Vec<_> = (0..37_000).map(|number| random.hash_one(number) | 1).collect();
        fill(m, &source, &hashes[..24_000]);
        fill(m, &other, &hashes[24_000..]);

        let in_order: Vec<_> = source.entries(m).map(Cell::get).filter(|&hash| hash != 0).collect();
        source.clear(m);
        [copy, other, source].iter().for_each(|table| fill(m, table, &in_order));
    }
}
