//! The weak-keyed map.

use std::fmt;

use super::element::{Element, Place, read, word};
use super::table::{Entry, Table};
use crate::api::{Ephemeron, Field, Gc, Mutator, Object};
use crate::error::OutOfMemory;

type Link<'m, K, V> = Field<'m, Ephemeron<'m, K, Place<'m, V>>>;

impl<'m, K: ?Sized + Object<'m>, V: Element<'m>> Entry<'m> for Link<'m, K, V> {
    fn vacant() -> Self {
        Self::null()
    }

    fn is_live(&self, m: &'m Mutator) -> bool {
        // Reading the key instead would keep it alive through the marking in progress.
        self.get(m).is_some_and(|ephemeron| !ephemeron.is_cleared())
    }

    fn copy_from(&self, m: &'m Mutator, other: &Self) {
        self.set(m, other.get(m));
    }
}

/// A map from objects, by identity, that keeps a value only for as long as something else keeps its key.
///
/// A value that refers to its own key does not keep it. Insertions purge the entries that have died, so the map's size
/// follows its live keys. See the [module](super) for what the collections share.
#[derive(crate::Trace)]
pub struct WeakMap<'m, K: ?Sized + 'm, V> {
    table: Table<'m, Link<'m, K, V>>,
}

impl<K: ?Sized, V> WeakMap<'_, K, V> {
    /// An empty map.
    pub fn new() -> Self {
        Self { table: Table::new() }
    }

    /// Removes every entry, and lets go of the storage.
    pub fn clear(&self, m: &Mutator) {
        self.table.clear(m);
    }
}

impl<'m, K: ?Sized + Object<'m>, V: Element<'m>> WeakMap<'m, K, V> {
    fn open(m: &'m Mutator, link: &Link<'m, K, V>) -> Option<(Gc<'m, K>, &'m Place<'m, V>)> {
        Gc::as_ref(link.get(m)?).get(m)
    }

    fn find(&self, m: &'m Mutator, key: Gc<'m, K>) -> Option<(&'m Link<'m, K, V>, &'m Place<'m, V>)> {
        self.table.candidates(m, m.identity_hash(key)).find_map(|link| {
            let (found, place) = Self::open(m, link)?;
            Gc::ptr_eq(found, key).then_some((link, place))
        })
    }

    /// The value for `key`.
    pub fn get(&self, m: &'m Mutator, key: Gc<'m, K>) -> Option<V> {
        read(m, self.find(m, key)?.1)
    }

    /// Sets the value for `key`, and returns the one that it had.
    ///
    /// # Errors
    /// If the key is new, and the heap is at its limit.
    pub fn insert(&self, m: &'m Mutator, key: Gc<'m, K>, value: V) -> Result<Option<V>, OutOfMemory> {
        if let Some((_, place)) = self.find(m, key) {
            let old = read(m, place);
            place.set(m, word(Some(value)));
            return Ok(old);
        }
        let ephemeron = Ephemeron::try_new(m, key, Place::new(word(Some(value))))?;
        self.table.claim(m, m.identity_hash(key))?.set(m, ephemeron);
        Ok(None)
    }

    /// Removes `key`, and returns its value.
    pub fn remove(&self, m: &'m Mutator, key: Gc<'m, K>) -> Option<V> {
        let (link, place) = self.find(m, key)?;
        link.set(m, None);
        read(m, place)
    }

    /// The entries whose keys no collection has yet found dead, as [`GcMap::iter`](super::GcMap::iter) gives them.
    pub fn iter(&self, m: &'m Mutator) -> impl Iterator<Item = (Gc<'m, K>, V)> + use<'m, K, V> {
        self.table.entries(m).filter_map(move |link| {
            let (key, place) = Self::open(m, link)?;
            Some((key, read(m, place)?))
        })
    }

    /// Gives back the storage of dead entries now, for a map that has stopped growing. Their values have gone already.
    /// It passes over the whole map.
    ///
    /// # Errors
    /// If the heap has no room for the smaller table.
    pub fn purge(&self, m: &'m Mutator) -> Result<(), OutOfMemory> {
        self.table.purge(m)
    }
}

impl<K: ?Sized, V> Default for WeakMap<'_, K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: ?Sized, V> fmt::Debug for WeakMap<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakMap").finish_non_exhaustive()
    }
}
