//! The weak set.

use std::fmt;

use super::WeakMap;
use crate::api::{Gc, Mutator, Object};
use crate::error::OutOfMemory;

/// A set of objects, by identity, that keeps none of them alive. It is a [`WeakMap`] without values.
#[derive(crate::Trace)]
pub struct WeakSet<'m, T: ?Sized + 'm>(WeakMap<'m, T, ()>);

impl<T: ?Sized> WeakSet<'_, T> {
    /// An empty set.
    pub fn new() -> Self {
        Self(WeakMap::new())
    }

    /// Removes every object, and lets go of the storage.
    pub fn clear(&self, m: &Mutator) {
        self.0.clear(m);
    }
}

impl<'m, T: ?Sized + Object<'m>> WeakSet<'m, T> {
    /// Whether it has `object`.
    pub fn contains(&self, m: &'m Mutator, object: Gc<'m, T>) -> bool {
        self.0.get(m, object).is_some()
    }

    /// Adds `object`, and says whether it is new.
    ///
    /// # Errors
    /// If it is, and the heap is at its limit.
    pub fn insert(&self, m: &'m Mutator, object: Gc<'m, T>) -> Result<bool, OutOfMemory> {
        self.0.insert(m, object, ()).map(|old| old.is_none())
    }

    /// Removes `object`, and says whether it was there.
    pub fn remove(&self, m: &'m Mutator, object: Gc<'m, T>) -> bool {
        self.0.remove(m, object).is_some()
    }

    /// The objects that no collection has yet found dead, in no particular order.
    pub fn iter(&self, m: &'m Mutator) -> impl Iterator<Item = Gc<'m, T>> + use<'m, T> {
        self.0.iter(m).map(|(object, ())| object)
    }
}

impl<T: ?Sized> Default for WeakSet<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> fmt::Debug for WeakSet<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakSet").finish_non_exhaustive()
    }
}
