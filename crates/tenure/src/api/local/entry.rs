//! One key's place in a map.

use std::fmt;

use super::index::KeyHash;
use super::map::GcMap;
use crate::api::Mutator;
use crate::error::OutOfMemory;
use crate::object::Trace;

/// One key's place in a [`GcMap`].
#[derive(Debug)]
pub enum Entry<'a, 'm, K, V, S> {
    /// The key has a value.
    Occupied(OccupiedEntry<'a, 'm, K, V, S>),
    /// It has none.
    Vacant(VacantEntry<'a, 'm, K, V, S>),
}

/// The place of a key that has a value.
pub struct OccupiedEntry<'a, 'm, K, V, S> {
    pub(super) map: &'a mut GcMap<'m, K, V, S>,
    pub(super) mutator: &'m Mutator,
    pub(super) bucket: usize,
}

/// The place of a key that has no value.
pub struct VacantEntry<'a, 'm, K, V, S> {
    pub(super) map: &'a mut GcMap<'m, K, V, S>,
    pub(super) mutator: &'m Mutator,
    pub(super) hash: KeyHash,
    pub(super) key: K,
}

impl<'a, 'm, K: Trace<'m> + Copy, V: Trace<'m> + Copy, S> Entry<'a, 'm, K, V, S> {
    /// The key's value, which becomes `value` if it has none.
    #[inline]
    pub fn or_insert(self, value: V) -> Result<&'a mut V, OutOfMemory> {
        self.or_insert_with(|| value)
    }

    /// The key's value, which `make` makes if it has none.
    #[inline]
    pub fn or_insert_with(self, make: impl FnOnce() -> V) -> Result<&'a mut V, OutOfMemory> {
        match self {
            Self::Occupied(entry) => Ok(entry.into_mut()),
            Self::Vacant(entry) => entry.insert(make()),
        }
    }
}

impl<'a, 'm, K: Trace<'m> + Copy, V: Trace<'m> + Copy, S> OccupiedEntry<'a, 'm, K, V, S> {
    /// The key that the map holds.
    #[inline]
    pub fn key(&self) -> &K {
        &self.map.table.stored(self.bucket).key
    }

    /// The value.
    #[inline]
    pub fn get(&self) -> &V {
        &self.map.table.stored(self.bucket).value
    }

    /// Lends the value mutably.
    #[inline]
    pub fn into_mut(self) -> &'a mut V {
        self.map.table.value_mut(self.mutator, self.bucket)
    }

    /// Replaces the value, and returns the old one.
    #[inline]
    pub fn insert(&mut self, value: V) -> V {
        let old = *self.get();
        self.map.table.replace(self.mutator, self.bucket, value);
        old
    }

    /// Removes the key, and returns its value.
    pub fn remove(self) -> V {
        self.map.table.remove(self.mutator, self.bucket)
    }
}

impl<'a, 'm, K: Trace<'m> + Copy, V: Trace<'m> + Copy, S> VacantEntry<'a, 'm, K, V, S> {
    /// Gives the key a value, at the end of the order.
    #[inline(always)]
    pub fn insert(self, value: V) -> Result<&'a mut V, OutOfMemory> {
        let bucket = self.map.table.push(self.mutator, self.hash, self.key, value)?;
        Ok(self.map.table.value_mut(self.mutator, bucket))
    }
}

impl<K: fmt::Debug, V, S> fmt::Debug for OccupiedEntry<'_, '_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OccupiedEntry").field(&self.map.table.stored(self.bucket).key).finish()
    }
}

impl<K: fmt::Debug, V, S> fmt::Debug for VacantEntry<'_, '_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VacantEntry").field(&self.key).finish()
    }
}
