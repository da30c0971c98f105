//! The hash map of any keys and values.
//!
//! Entries lie in one array in the order of their insertion, and an `index` finds them by hash. A removed entry leaves a
//! gap. When the array is used up, the entries go to one that they fill half of, which grows the map or shrinks it.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};

use super::buffer::Buffer;
use super::entry::{Entry, OccupiedEntry, VacantEntry};
use super::index::{Index, ShortHash};
use crate::api::Mutator;
use crate::api::collections::SeededState;
use crate::api::collections::growth::{self, places_for, spare};
use crate::error::{OutOfMemory, Reason};
use crate::object::Trace;

/// More than an array takes beside its elements.
const SLACK: usize = 32;

#[derive(Clone, Copy, crate::Trace)]
pub(super) struct Stored<K, V> {
    pub key: K,
    pub value: V,
    pub hash: ShortHash,
}

/// A `HashMap` whose entries are in the heap, as a [`GcVec`](super::GcVec)'s elements are, and on the same terms.
///
/// It keeps the order of insertion, and each key's hash, so growing never calls the hasher. A [`Gc`](crate::Gc) key is
/// compared by its object's value, and an [`Identity`](crate::collections::Identity) by which object it is. A key's own
/// `Hash` must not use an address, since objects move: see [`Gc::identity_hash`](crate::Gc::identity_hash).
///
/// ```
/// use tenure::local::GcMap;
///
/// let m = &tenure::Heap::builder().build_local()?.attach()?;
/// let mut counts = GcMap::new();
/// for word in ["to", "be", "or", "not", "to", "be"] {
///     *counts.entry(m, m.alloc_str(word)).or_insert(0)? += 1;
/// }
/// assert_eq!(counts.remove(m, "or"), Some(1));
/// assert_eq!(format!("{counts:?}"), r#"{"to": 2, "be": 2, "not": 1}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(crate::Trace)]
pub struct GcMap<'m, K, V, S = SeededState> {
    entries: Buffer<'m, Option<Stored<K, V>>>,
    index: Index<'m>,
    /// The entries lie from `first` to before `end`. Knowing the first keeps a map that is used as a queue linear.
    first: u32,
    end: u32,
    length: u32,
    #[trace(skip)]
    hasher: S,
}

/// An array of this many places that starts with `entries`, and an empty index for it.
#[inline(always)]
fn storage<'m, E: Trace<'m> + Copy>(
    m: &'m Mutator,
    entries: &[Option<E>],
    places: usize,
) -> Result<(Buffer<'m, Option<E>>, Index<'m>), OutOfMemory> {
    let bytes = places.saturating_mul(size_of::<Option<E>>());
    if places > u32::MAX as usize {
        return Err(OutOfMemory::new(bytes, m.local().world().max_heap(), Reason::TooLarge));
    }
    // Room for one of the two arrays would be of no use.
    let index = Index::new(m, places).map_err(|error| error.plus(bytes + SLACK))?;
    let entries = Buffer::new(m, entries, None, places).map_err(|error| error.plus(index.bytes() + SLACK))?;
    Ok((entries, index))
}

impl<K, V> GcMap<'_, K, V> {
    /// An empty map, which has allocated nothing.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }
}

impl<'m, K: Trace<'m> + Copy, V: Trace<'m> + Copy> GcMap<'m, K, V> {
    /// An empty map with room for `capacity` entries.
    #[inline(always)]
    pub fn with_capacity(m: &'m Mutator, capacity: usize) -> Result<Self, OutOfMemory> {
        let mut map = Self::new();
        if capacity > 0 {
            (map.entries, map.index) = storage(m, &[], places_for(capacity))?;
        }
        Ok(map)
    }
}

impl<K, V, S> GcMap<'_, K, V, S> {
    /// An empty map that hashes with `hasher`.
    #[inline]
    pub const fn with_hasher(hasher: S) -> Self {
        Self { entries: Buffer::EMPTY, index: Index::EMPTY, first: 0, end: 0, length: 0, hasher }
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.length as usize
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// How many entries it can come to hold before it allocates.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.len() + (self.entries.len() - spare(self.entries.len())).saturating_sub(self.end as usize)
    }

    /// Removes every entry, and lets go of the storage.
    pub fn clear(&mut self) {
        (self.entries, self.index, self.first, self.end, self.length) = (Buffer::EMPTY, Index::EMPTY, 0, 0, 0);
    }

    /// The entries, in the order of their insertion.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.iter_from(0).map(|(_, key, value)| (key, value))
    }

    /// The entries from a [`position`](Self::position) on, each with its own: for a language's iterators, which outlast
    /// any borrow.
    #[inline]
    pub fn iter_from(&self, position: usize) -> impl DoubleEndedIterator<Item = (usize, &K, &V)> {
        let (positions, entries) = (position.max(self.first as usize)..self.end as usize, &*self.entries);
        positions.filter_map(|position| entries[position].as_ref().map(|entry| (position, &entry.key, &entry.value)))
    }

    #[inline(always)]
    pub(super) fn stored(&self, position: usize) -> &Stored<K, V> {
        self.entries[position].as_ref().expect("the position is an entry's")
    }
}

impl<'m, K: Trace<'m> + Copy, V: Trace<'m> + Copy, S> GcMap<'m, K, V, S> {
    /// Makes room for `additional` more entries, so that adding them cannot fail.
    #[inline(always)]
    pub fn reserve(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        let (end, places) = ((self.end as usize).saturating_add(additional), self.entries.len());
        if end <= places - spare(places) { Ok(()) } else { self.grow(m, additional) }
    }

    #[inline(never)]
    fn grow(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        let wanted = growth::doubled(self.len(), self.len().saturating_add(additional));
        let end = (self.end as usize).saturating_add(additional);
        growth::attempt(m, self.entries.len(), end, || self.rebuild(m, wanted)).map(drop)
    }

    /// Moves the entries to new storage of this many places.
    #[inline]
    fn rebuild(&mut self, m: &'m Mutator, places: usize) -> Result<(), OutOfMemory> {
        let used = &self.entries[self.first as usize..self.end as usize];
        let whole = if used.len() == self.len() { used } else { &[] };
        let (mut entries, mut index) = storage(m, whole, places)?;
        for (position, entry) in used.iter().flatten().enumerate() {
            index.insert(m, entry.hash, position);
            if whole.is_empty() {
                entries.set(m, position, Some(*entry));
            }
        }
        (self.entries, self.index, self.first, self.end) = (entries, index, 0, self.length);
        Ok(())
    }

    /// Keeps the entries that pass `test`, in their order.
    pub fn retain(&mut self, m: &Mutator, mut test: impl FnMut(&K, &V) -> bool) {
        for position in self.first as usize..self.end as usize {
            if self.entries[position].as_ref().is_some_and(|entry| !test(&entry.key, &entry.value)) {
                self.remove_at(m, position);
            }
        }
    }

    /// Adds an entry whose key is new, and returns its position.
    #[inline(always)]
    pub(super) fn push(&mut self, m: &'m Mutator, entry: Stored<K, V>) -> Result<usize, OutOfMemory> {
        self.reserve(m, 1)?;
        let position = self.end as usize;
        self.entries.set(m, position, Some(entry));
        self.index.insert(m, entry.hash, position);
        (self.end, self.length) = (self.end + 1, self.length + 1);
        Ok(position)
    }

    #[inline(always)]
    pub(super) fn replace_at(&mut self, m: &Mutator, position: usize, entry: Stored<K, V>) {
        self.entries.set(m, position, Some(entry));
    }

    #[inline]
    pub(super) fn value_mut(&mut self, m: &Mutator, position: usize) -> &mut V {
        &mut self.entries.slice_mut(m, position..position + 1)[0].as_mut().expect("the position is an entry's").value
    }

    pub(super) fn remove_at(&mut self, m: &Mutator, position: usize) -> V {
        let Stored { value, hash, .. } = *self.stored(position);
        self.index.remove(m, hash, position);
        self.entries.set(m, position, None);
        self.length -= 1;
        while self.first < self.end && self.entries[self.first as usize].is_none() {
            self.first += 1;
        }
        value
    }
}

impl<K: Hash + Eq, V, S: BuildHasher> GcMap<'_, K, V, S> {
    #[inline(always)]
    fn hash<Q: ?Sized + Hash>(&self, key: &Q) -> ShortHash {
        ShortHash::of(self.hasher.hash_one(key))
    }

    #[inline(always)]
    fn find<Q: ?Sized + Eq>(&self, hash: ShortHash, key: &Q) -> Option<(usize, &Stored<K, V>)>
    where
        K: Borrow<Q>,
    {
        let entries = &*self.entries;
        self.index.find(
            hash,
            #[inline(always)]
            |position| match entries.get(position) {
                Some(Some(entry)) if entry.hash == hash && entry.key.borrow() == key => Some((position, entry)),
                _ => None,
            },
        )
    }

    /// The value for `key`.
    #[inline]
    pub fn get<Q: ?Sized + Hash + Eq>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.find(self.hash(key), key).map(|(_, entry)| &entry.value)
    }

    /// Whether `key` has a value.
    #[inline]
    pub fn contains_key<Q: ?Sized + Hash + Eq>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    /// Where `key` stands in the order. Positions have gaps, and last through removals, until the map next allocates.
    #[inline]
    pub fn position<Q: ?Sized + Hash + Eq>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.find(self.hash(key), key).map(|(position, _)| position)
    }
}

impl<'m, K: Trace<'m> + Copy + Hash + Eq, V: Trace<'m> + Copy, S: BuildHasher> GcMap<'m, K, V, S> {
    /// Lends the value for `key` mutably.
    #[inline]
    pub fn get_mut<Q: ?Sized + Hash + Eq>(&mut self, m: &Mutator, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.position(key).map(|position| self.value_mut(m, position))
    }

    /// The place for `key`, to look at and change with one lookup.
    #[inline(always)]
    pub fn entry(&mut self, m: &'m Mutator, key: K) -> Entry<'_, 'm, K, V, S> {
        let hash = self.hash(&key);
        match self.find(hash, &key) {
            Some((position, _)) => Entry::Occupied(OccupiedEntry { map: self, mutator: m, position }),
            None => Entry::Vacant(VacantEntry { map: self, mutator: m, hash, key }),
        }
    }

    /// Sets the value for `key`, and returns the one that it had. A key that was there keeps its place in the order.
    #[inline]
    pub fn insert(&mut self, m: &'m Mutator, key: K, value: V) -> Result<Option<V>, OutOfMemory> {
        match self.entry(m, key) {
            Entry::Occupied(mut entry) => Ok(Some(entry.insert(value))),
            Entry::Vacant(VacantEntry { hash, .. }) => self.push(m, Stored { key, value, hash }).map(|_| None),
        }
    }

    /// Removes `key` in constant time, and returns its value. The others keep their order.
    pub fn remove<Q: ?Sized + Hash + Eq>(&mut self, m: &Mutator, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.position(key).map(|position| self.remove_at(m, position))
    }
}

impl<K, V, S: Default> Default for GcMap<'_, K, V, S> {
    #[inline]
    fn default() -> Self {
        Self::with_hasher(S::default())
    }
}

impl<K: fmt::Debug, V: fmt::Debug, S> fmt::Debug for GcMap<'_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
