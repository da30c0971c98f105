//! The hash map of any keys and values.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

use super::entry::{Entry, OccupiedEntry, VacantEntry};
use super::index::KeyHash;
use super::table::{Stored, Table};
use crate::api::Mutator;
use crate::api::collections::SeededState;
use crate::error::OutOfMemory;
use crate::object::Trace;

/// A `HashMap` whose entries are in the heap, as a [`GcVec`](super::GcVec)'s elements are, and on the same terms.
///
/// It keeps the order of insertion, and each key's hash, so growing never calls the hasher. A large map grows a little
/// every few insertions, up to 469 million entries.
///
/// A [`Gc`](crate::Gc) key is compared by its object's value, and an [`Identity`](crate::collections::Identity) by
/// which object it is. A key's own `Hash` must not use an address, since objects move: see
/// [`Gc::identity_hash`](crate::Gc::identity_hash).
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
    pub(super) table: Table<'m, K, V>,
    #[trace(skip)]
    hasher: S,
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
        Ok(Self { table: Table::with_capacity(m, capacity)?, hasher: SeededState::default() })
    }
}

impl<K, V, S> GcMap<'_, K, V, S> {
    /// An empty map that hashes with `hasher`.
    #[inline]
    pub const fn with_hasher(hasher: S) -> Self {
        Self { table: Table::EMPTY, hasher }
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many entries it can come to hold before it allocates, or renumbers its positions.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.table.capacity()
    }

    /// Removes every entry, and lets go of the storage.
    pub fn clear(&mut self) {
        self.table = Table::EMPTY;
    }

    /// The entries, in the order of their insertion.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.iter_from(0).map(|(_, key, value)| (key, value))
    }

    /// The entries from a [`position`](Self::position) on, each with its own: for a language's iterators, which outlast
    /// any borrow.
    #[inline]
    pub fn iter_from(&self, position: usize) -> impl DoubleEndedIterator<Item = (usize, &K, &V)> {
        self.table.iter_from(position).map(|entry| (entry.position as usize, &entry.key, &entry.value))
    }
}

impl<'m, K: Trace<'m> + Copy, V: Trace<'m> + Copy, S> GcMap<'m, K, V, S> {
    /// Makes room for `additional` more entries, so that adding them cannot fail.
    #[inline(always)]
    pub fn reserve(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        self.table.reserve(m, additional)
    }

    /// Keeps the entries that pass `test`, in their order.
    pub fn retain(&mut self, m: &Mutator, test: impl FnMut(&K, &V) -> bool) {
        self.table.retain(m, test);
    }
}

impl<K: Hash + Eq, V, S: BuildHasher> GcMap<'_, K, V, S> {
    #[inline(always)]
    #[allow(clippy::manual_hash_one, reason = "that goes through `&Q`'s method, which is too often left out of line")]
    fn hash<Q: ?Sized + Hash>(&self, key: &Q) -> KeyHash {
        let mut hasher = self.hasher.build_hasher();
        key.hash(&mut hasher);
        KeyHash(hasher.finish())
    }

    #[inline(always)]
    fn find<Q: ?Sized + Eq>(&self, hash: KeyHash, key: &Q) -> Option<(usize, &Stored<K, V>)>
    where
        K: Borrow<Q>,
    {
        self.table.find(hash, |held| held.borrow() == key)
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

    /// Where `key` stands in the order. Positions have gaps, and last through removals, and through insertions within
    /// the [`capacity`](Self::capacity).
    #[inline]
    pub fn position<Q: ?Sized + Hash + Eq>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.find(self.hash(key), key).map(|(_, entry)| entry.position as usize)
    }
}

impl<'m, K: Trace<'m> + Copy + Hash + Eq, V: Trace<'m> + Copy, S: BuildHasher> GcMap<'m, K, V, S> {
    /// Lends the value for `key` mutably.
    #[inline]
    pub fn get_mut<Q: ?Sized + Hash + Eq>(&mut self, m: &Mutator, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (bucket, _) = self.find(self.hash(key), key)?;
        Some(self.table.value_mut(m, bucket))
    }

    /// The place for `key`, to look at and change with one lookup.
    #[inline(always)]
    pub fn entry(&mut self, m: &'m Mutator, key: K) -> Entry<'_, 'm, K, V, S> {
        let hash = self.hash(&key);
        match self.find(hash, &key) {
            Some((bucket, _)) => Entry::Occupied(OccupiedEntry { map: self, mutator: m, bucket }),
            None => Entry::Vacant(VacantEntry { map: self, mutator: m, hash, key }),
        }
    }

    /// Sets the value for `key`, and returns the one that it had. A key that was there keeps its place in the order.
    #[inline]
    pub fn insert(&mut self, m: &'m Mutator, key: K, value: V) -> Result<Option<V>, OutOfMemory> {
        match self.entry(m, key) {
            Entry::Occupied(mut entry) => Ok(Some(entry.insert(value))),
            Entry::Vacant(VacantEntry { hash, .. }) => self.table.push(m, hash, key, value).map(|_| None),
        }
    }

    /// Removes `key` in constant time, and returns its value. The others keep their order.
    pub fn remove<Q: ?Sized + Hash + Eq>(&mut self, m: &Mutator, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (bucket, _) = self.find(self.hash(key), key)?;
        Some(self.table.remove(m, bucket))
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
