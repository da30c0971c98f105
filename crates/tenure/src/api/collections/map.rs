//! The hash map.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

use super::element::{Element, Place, read, word};
use super::table::{Entry, Table};
use super::{Key, SeededState};
use crate::api::{Cell, Gc, Mutator, Object};
use crate::error::OutOfMemory;

#[derive(crate::Trace)]
struct Pair<'m, K, V> {
    key: Place<'m, K>,
    value: Place<'m, V>,
}

impl<'m, K: Element<'m>, V: Element<'m>> Pair<'m, K, V> {
    fn get(&self, m: &'m Mutator) -> Option<(K, V)> {
        Some((read(m, &self.key)?, read(m, &self.value)?))
    }

    fn set(&self, m: &'m Mutator, pair: Option<(K, V)>) {
        let (key, value) = pair.unzip();
        self.value.set(m, word(value));
        self.key.set(m, word(key));
    }
}

impl<'m, K: Element<'m>, V: Element<'m>> Entry<'m> for Pair<'m, K, V> {
    fn vacant() -> Self {
        Self { key: Place::new(word(None)), value: Place::new(word(None)) }
    }

    fn is_live(&self, m: &'m Mutator) -> bool {
        read(m, &self.key).is_some()
    }

    fn copy_from(&self, m: &'m Mutator, other: &Self) {
        self.set(m, other.get(m));
    }
}

/// A hash map in the heap; see the [module](super) for what the collections share, and [`Key`] for how keys compare.
///
/// By default each map has a random seed, so a program's input cannot choose keys that collide.
#[derive(crate::Trace)]
pub struct GcMap<'m, K, V, S = SeededState> {
    table: Table<'m, Pair<'m, K, V>>,
    length: Cell<usize>,
    #[trace(skip)]
    hasher: S,
}

impl<K, V> GcMap<'_, K, V> {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<'m, K: Key<'m>, V: Element<'m>> GcMap<'m, K, V> {
    /// An empty map with room for `capacity` entries.
    ///
    /// # Errors
    /// If the heap is at its limit.
    pub fn with_capacity(m: &'m Mutator, capacity: usize) -> Result<Self, OutOfMemory> {
        let map = Self::new();
        if capacity > 0 {
            map.table.reserve(m, capacity)?;
        }
        Ok(map)
    }
}

impl<K, V, S> GcMap<'_, K, V, S> {
    /// An empty map that hashes with `hasher`.
    pub fn with_hasher(hasher: S) -> Self {
        Self { table: Table::new(), length: Cell::new(0), hasher }
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.length.get()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes every entry, and lets go of the storage.
    pub fn clear(&self, m: &Mutator) {
        self.table.clear(m);
        self.length.set(0);
    }
}

impl<'m, K: Key<'m>, V: Element<'m>, S: BuildHasher> GcMap<'m, K, V, S> {
    fn hash(&self, m: &'m Mutator, key: K) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        key.hash_key(m, &mut hasher);
        hasher.finish()
    }

    fn find(&self, m: &'m Mutator, hash: u64, key: K) -> Option<&'m Pair<'m, K, V>> {
        self.table.candidates(m, hash).find(|pair| read(m, &pair.key).is_some_and(|found| key.equals(m, found)))
    }

    /// The value for `key`.
    pub fn get(&self, m: &'m Mutator, key: K) -> Option<V> {
        read(m, &self.find(m, self.hash(m, key), key)?.value)
    }

    /// Sets the value for `key`, and returns the one that it had.
    ///
    /// # Errors
    /// If the key is new, the map must grow, and the heap is at its limit.
    pub fn insert(&self, m: &'m Mutator, key: K, value: V) -> Result<Option<V>, OutOfMemory> {
        let hash = self.hash(m, key);
        if let Some(pair) = self.find(m, hash, key) {
            let old = read(m, &pair.value);
            pair.value.set(m, word(Some(value)));
            return Ok(old);
        }
        self.add(m, hash, key, value).map(|()| None)
    }

    /// The value for `key`, which `make` makes if it has none. `make` must not add that key itself.
    ///
    /// # Errors
    /// If it has none, the map must grow, and the heap is at its limit.
    pub fn get_or_insert_with(&self, m: &'m Mutator, key: K, make: impl FnOnce() -> V) -> Result<V, OutOfMemory> {
        let hash = self.hash(m, key);
        if let Some(value) = self.find(m, hash, key).and_then(|pair| read(m, &pair.value)) {
            return Ok(value);
        }
        let value = make();
        self.add(m, hash, key, value).map(|()| value)
    }

    fn add(&self, m: &'m Mutator, hash: u64, key: K, value: V) -> Result<(), OutOfMemory> {
        self.table.claim(m, hash)?.set(m, Some((key, value)));
        self.length.set(self.len() + 1);
        Ok(())
    }

    /// Keeps the entries that pass `test`.
    pub fn retain(&self, m: &'m Mutator, mut test: impl FnMut(K, V) -> bool) {
        for pair in self.table.entries(m).filter(|pair| pair.get(m).is_some_and(|(key, value)| !test(key, value))) {
            pair.set(m, None);
            self.length.set(self.len().saturating_sub(1));
        }
    }

    /// Removes `key`, and returns its value.
    pub fn remove(&self, m: &'m Mutator, key: K) -> Option<V> {
        let pair = self.find(m, self.hash(m, key), key)?;
        let value = read(m, &pair.value);
        pair.set(m, None);
        self.length.set(self.len().saturating_sub(1));
        value
    }

    /// The entries, in no particular order. They may be removed or replaced meanwhile; once a key has been added, it may
    /// go on with the map as it was.
    pub fn iter(&self, m: &'m Mutator) -> impl Iterator<Item = (K, V)> + use<'m, K, V, S> {
        self.table.entries(m).filter_map(move |pair| pair.get(m))
    }
}

impl<'m, T: ?Sized + Object<'m> + Hash + Eq, V: Element<'m>, S: BuildHasher> GcMap<'m, Gc<'m, T>, V, S> {
    /// The entry whose key has this value, which need not be in the heap: for interning a `&str`.
    pub fn lookup(&self, m: &'m Mutator, key: &T) -> Option<(Gc<'m, T>, V)> {
        let candidates = self.table.candidates(m, self.hasher.hash_one(key));
        candidates.filter_map(|pair| pair.get(m)).find(|(found, _)| **found == *key)
    }
}

// Not for every hasher: a default parameter takes no part in inference, so `GcMap::default()` would need its type.
impl<K, V> Default for GcMap<'_, K, V> {
    fn default() -> Self {
        Self::with_hasher(SeededState::default())
    }
}

impl<K, V, S> fmt::Debug for GcMap<'_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GcMap").field("len", &self.len()).finish_non_exhaustive()
    }
}
