//! The hash table under both maps: open addressing, with linear probing.
//!
//! A bucket keeps its hash when its entry is removed or dies, so that probes go on past it, and entries never move
//! within an array. When three quarters of the buckets have a hash, the live entries go to a new array that they fill
//! at most half of. That one step grows the table, shrinks it and purges it, in constant time for each insertion.
//! If the heap has no room for it until the next safepoint, the table goes on to fill an eighth more.

use crate::api::{Cell, Field, Gc, Mutator};
use crate::error::OutOfMemory;
use crate::object::Trace;

const LEAST_BUCKETS: usize = 4;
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
    /// A power of two of them.
    buckets: Field<'m, [Bucket<E>]>,
}

/// Every bucket once, starting from where `hash` belongs.
fn probe<E>(buckets: &[Bucket<E>], hash: u64) -> impl Iterator<Item = &Bucket<E>> {
    (0..buckets.len()).map(move |step| &buckets[(hash as usize).wrapping_add(step) & (buckets.len() - 1)])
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
    fn buckets(&self, m: &'m Mutator) -> &'m [Bucket<E>] {
        self.buckets.get(m).map_or(&[], Gc::as_ref)
    }

    /// Every entry, the vacant ones too.
    pub fn entries(&self, m: &'m Mutator) -> impl Iterator<Item = &'m E> + use<'m, E> {
        self.buckets(m).iter().map(|bucket| &bucket.entry)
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
        match self.rebuild(m).inspect_err(|error| m.wish_for(error)) {
            Err(_) if left.is_some() => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Moves the live entries to an array of the right size for them.
    #[cold]
    pub fn rebuild(&self, m: &'m Mutator) -> Result<(), OutOfMemory> {
        let live = self.buckets(m).iter().filter(|bucket| bucket.entry.is_live(m));
        let count = live.clone().count();
        let size = (2 * count).next_power_of_two().max(LEAST_BUCKETS);
        let buckets = m.try_alloc_slice(size, |_| Bucket { hash: Cell::new(UNUSED), entry: E::vacant() })?;
        for old in live {
            let hash = old.hash.get() | USED;
            if let Some(new) = probe(&buckets, hash).find(|bucket| bucket.hash.get() == UNUSED) {
                new.hash.set(hash);
                new.entry.copy_from(m, &old.entry);
            }
        }
        self.buckets.set(m, buckets);
        self.used.set(count);
        Ok(())
    }
}
