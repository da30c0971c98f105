//! The hash table under both maps: open addressing, with linear probing.
//!
//! Each array scatters the hashes in a way of its own. Otherwise entries taken from one in order would crowd into one
//! end of another, and copying a map, or refilling it, would take quadratic time.
//!
//! A bucket keeps its hash when its entry is removed or dies, so that probes go on past it, and entries never move
//! within an array. When three quarters of the buckets have a hash, the live entries go to a new array that they fill
//! at most half of. That one step grows the table, shrinks it and purges it, in constant time for each insertion.
//! If the heap has no room for it until the next safepoint, the table goes on to fill an eighth more.
//!
//! A large table is many such arrays: see `pieces`.

use super::growth::{self, SLACK};
use super::pieces::{Head, Piece, Pieces, random_salt};
use crate::api::{Cell, Gc, Mutator};
use crate::error::OutOfMemory;
use crate::object::Trace;

/// More waste memory in tiny tables; fewer have them grow more often.
const LEAST_BUCKETS: usize = 4;
/// An array that would need more buckets is divided, unless its hashes are too much alike. More lengthen one rehash;
/// fewer send more lookups through a directory.
const MOST_BUCKETS: usize = 1 << 12;
/// What `reserve` expects of each of many arrays. Chance does not give one the fifth more that would make it grow.
const RESERVED_EACH: usize = MOST_BUCKETS / 8 * 5;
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

/// A power of two of buckets. Its head counts those that have a hash; a race may spoil that, so probes are bounded too.
type Array<'m, E> = Piece<'m, (), Bucket<E>>;

#[derive(crate::Trace)]
pub(super) struct Table<'m, E> {
    arrays: Pieces<'m, (), Bucket<E>>,
}

/// Every bucket once, starting from where a stored hash belongs.
#[inline(always)]
fn probe<'m, E>(array: Option<Array<'m, E>>, hash: u64) -> impl Iterator<Item = &'m Bucket<E>> {
    let (salt, all) = array.map_or((0, &[][..]), |array| (array.head.salt(), &Gc::as_ref(array).tail));
    let product = u128::from(hash ^ salt) * 0x9e37_79b9_7f4a_7c15;
    let home = (product >> 64) as usize ^ product as usize;
    (0..all.len()).map(move |step| &all[home.wrapping_add(step) & (all.len() - 1)])
}

/// The buckets of an array that `count` entries fill at most half of.
fn size_for(count: usize) -> usize {
    (2 * count).next_power_of_two().max(LEAST_BUCKETS)
}

impl<E> Table<'_, E> {
    pub fn new() -> Self {
        Self { arrays: Pieces::new() }
    }

    pub fn clear(&self, m: &Mutator) {
        self.arrays.clear(m);
    }
}

impl<'m, E: Entry<'m>> Table<'m, E> {
    /// Every entry, the vacant ones too.
    pub fn entries(&self, m: &'m Mutator) -> impl Iterator<Item = &'m E> + use<'m, E> {
        self.arrays.elements(m).map(|bucket| &bucket.entry)
    }

    /// The entries that have, or had, this hash.
    #[inline]
    pub fn candidates(&self, m: &'m Mutator, hash: u64) -> impl Iterator<Item = &'m E> + use<'m, E> {
        let hash = hash | USED;
        probe(self.arrays.get(m, hash), hash)
            .take_while(|bucket| bucket.hash.get() != UNUSED)
            .filter(move |bucket| bucket.hash.get() == hash)
            .map(|bucket| &bucket.entry)
    }

    /// A vacant entry, filed under `hash`, for the caller to fill.
    pub fn claim(&self, m: &'m Mutator, hash: u64) -> Result<&'m E, OutOfMemory> {
        let hash = hash | USED;
        loop {
            let array = self.arrays.get(m, hash);
            let Some((array, bucket)) = array.zip(probe(array, hash).find(|bucket| !bucket.entry.is_live(m))) else {
                self.grow(m, hash, array, None)?;
                continue;
            };
            let (used, size) =
                (array.head.used.get() as usize + usize::from(bucket.hash.get() == UNUSED), array.tail.len());
            if used > size / 4 * 3 && self.grow(m, hash, Some(array), (size / 8 * 7).checked_sub(used))? {
                continue;
            }
            array.head.used.set(used as u32);
            bucket.hash.set(hash);
            return Ok(&bucket.entry);
        }
    }

    /// Rebuilds the array for `hash`, and says whether it did. It need not while it has spare buckets, of which some are
    /// `left`.
    #[cold]
    fn grow(
        &self,
        m: &'m Mutator,
        hash: u64,
        old: Option<Array<'m, E>>,
        left: Option<usize>,
    ) -> Result<bool, OutOfMemory> {
        let spare = old.map_or(0, |old| old.tail.len() / 8);
        if left.is_some_and(|left| left + 1 < spare && !m.should_try_growth(left + 1)) {
            return Ok(false);
        }
        match self.rebuild(m, hash, old).inspect_err(|error| m.wish_for(error)) {
            Err(_) if left.is_some() => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Moves the live entries of the array for `hash` to one of the right size for them, or to two.
    fn rebuild(&self, m: &'m Mutator, hash: u64, old: Option<Array<'m, E>>) -> Result<(), OutOfMemory> {
        let live = old.map_or(&[][..], |old| &Gc::as_ref(old).tail).iter().filter(|bucket| bucket.entry.is_live(m));
        let size = size_for(live.clone().count());
        if size > MOST_BUCKETS
            && let fork = self.arrays.fork(m, hash)
            && let Some(counts) = fork.count(live.clone().map(|bucket| bucket.hash.get()))
        {
            let sizes = counts.map(size_for);
            return growth::in_all(m, Self::bytes(sizes[0]) + Self::bytes(sizes[1]) + fork.bytes(), || {
                let halves = [Self::array(m, sizes[0])?, Self::array(m, sizes[1])?];
                let fill = || live.for_each(|bucket| Self::add(m, halves[fork.side(bucket.hash.get())], bucket));
                self.arrays.divide(m, &fork, halves, fill)
            });
        }
        Self::array_of(m, size, live).map(|array| self.arrays.replace(m, hash, array))
    }

    fn bytes(size: usize) -> usize {
        size * size_of::<Bucket<E>>() + SLACK
    }

    fn array(m: &'m Mutator, size: usize) -> Result<Array<'m, E>, OutOfMemory> {
        let head = Head::new(if size > MOST_UNSALTED { random_salt() } else { 0 }, ());
        m.try_alloc_tailed(head, size, |_| Bucket { hash: Cell::new(UNUSED), entry: E::vacant() })
    }

    fn array_of(
        m: &'m Mutator,
        size: usize,
        live: impl Iterator<Item = &'m Bucket<E>>,
    ) -> Result<Array<'m, E>, OutOfMemory> {
        Self::array(m, size).inspect(|&array| live.for_each(|bucket| Self::add(m, array, bucket)))
    }

    #[inline]
    fn add(m: &'m Mutator, array: Array<'m, E>, old: &Bucket<E>) {
        let hash = old.hash.get() | USED;
        if let Some(new) = probe(Some(array), hash).find(|bucket| bucket.hash.get() == UNUSED) {
            new.hash.set(hash);
            new.entry.copy_from(m, &old.entry);
            array.head.used.set(array.head.used.get().wrapping_add(1));
        }
    }

    /// Gives an empty table room for `count` entries.
    pub fn reserve(&self, m: &'m Mutator, count: usize) -> Result<(), OutOfMemory> {
        if count <= MOST_BUCKETS / 4 * 3 {
            return self.arrays.reset(m, &[Self::array(m, size_for(count.div_ceil(3) * 2))?]);
        }
        let arrays = count.div_ceil(RESERVED_EACH).next_power_of_two();
        growth::in_all(m, arrays.saturating_mul(Self::bytes(MOST_BUCKETS) + SLACK), || {
            self.arrays.reset(m, &(0..arrays).map(|_| Self::array(m, MOST_BUCKETS)).collect::<Result<Vec<_>, _>>()?)
        })
    }

    /// Moves the live entries to arrays of the right size for them: to one, if they are few.
    pub fn purge(&self, m: &'m Mutator) -> Result<(), OutOfMemory> {
        let live =
            move |array: Array<'m, E>| Gc::as_ref(array).tail.iter().filter(move |bucket| bucket.entry.is_live(m));
        let all = self.arrays.elements(m).filter(|bucket| bucket.entry.is_live(m));
        match size_for(all.clone().take(MOST_BUCKETS).count()) {
            size @ ..=MOST_BUCKETS => self.arrays.reset(m, &[Self::array_of(m, size, all)?]),
            _ => self.arrays.replace_each(m, |array| Self::array_of(m, size_for(live(array).count()), live(array))),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::hash::{BuildHasher, RandomState};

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
            passed += probe(table.arrays.get(m, hash | USED), hash | USED)
                .position(|bucket| bucket.entry.get() == hash)
                .unwrap();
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
