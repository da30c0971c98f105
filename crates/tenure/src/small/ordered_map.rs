//! A `BTreeMap`. That takes some KiB for each type, so in a small build all are one: from an integer to a box.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

/// A key that a small build, whose addresses have 32 bits, can store as an integer of the same order.
#[cfg_attr(not(tenure_small), allow(dead_code, reason = "keys are stored as they are"))]
pub(crate) trait Key: Ord + Copy {
    fn to_bits(self) -> u64;

    fn from_bits(bits: u64) -> Self;
}

/// The conversions to and from what the tree holds.
#[cfg(not(tenure_small))]
mod stored {
    pub use std::convert::{
        identity as key, identity as value, identity as to_key, identity as into_value, identity as as_ref,
        identity as as_mut,
    };
}

#[cfg(tenure_small)]
mod stored {
    use std::any::Any;

    use super::Key;

    pub type Value = Box<dyn Any + Send + Sync>;

    pub fn key(key: impl Key) -> u64 {
        key.to_bits()
    }

    pub fn to_key<K: Key>(bits: u64) -> K {
        K::from_bits(bits)
    }

    pub fn value(value: impl Any + Send + Sync) -> Value {
        Box::new(value)
    }

    pub fn into_value<V: Any>(value: Value) -> V {
        *value.downcast().unwrap_or_else(|_| mistyped())
    }

    pub fn as_ref<V: Any>(value: &Value) -> &V {
        value.downcast_ref().unwrap_or_else(|| mistyped())
    }

    pub fn as_mut<V: Any>(value: &mut Value) -> &mut V {
        value.downcast_mut().unwrap_or_else(|| mistyped())
    }

    fn mistyped() -> ! {
        unreachable!("a map's values have one type")
    }
}

pub(crate) struct OrderedMap<K, V> {
    #[cfg(not(tenure_small))]
    tree: BTreeMap<K, V>,
    #[cfg(tenure_small)]
    tree: BTreeMap<u64, stored::Value>,
    entries: PhantomData<(K, V)>,
}

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self { tree: BTreeMap::new(), entries: PhantomData }
    }
}

impl<K: Key, V: Send + Sync + 'static> OrderedMap<K, V> {
    pub fn is_empty(&self) -> bool {
        self.tree.is_empty()
    }

    pub fn get(&self, key: K) -> Option<&V> {
        Some(stored::as_ref(self.tree.get(&stored::key(key))?))
    }

    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        Some(stored::as_mut(self.tree.get_mut(&stored::key(key))?))
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        stored::as_mut(self.tree.entry(stored::key(key)).or_insert_with(|| stored::value(new())))
    }

    /// Says whether the key is new.
    pub fn insert(&mut self, key: K, value: V) -> bool {
        self.tree.insert(stored::key(key), stored::value(value)).is_none()
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        Some(stored::into_value(self.tree.remove(&stored::key(key))?))
    }

    /// Lets `change` at the key's value, if it has one, and removes that if it says so. Says whether it did.
    #[inline]
    pub fn remove_if(&mut self, key: K, change: impl FnOnce(&mut V) -> bool) -> bool {
        let Entry::Occupied(mut entry) = self.tree.entry(stored::key(key)) else { return false };
        change(stored::as_mut(entry.get_mut())).then(|| entry.remove()).is_some()
    }

    pub fn pop_first(&mut self) -> Option<(K, V)> {
        self.tree.pop_first().map(|(key, value)| (stored::to_key(key), stored::into_value(value)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.tree.iter().map(|(&key, value)| (stored::to_key(key), stored::as_ref(value)))
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.tree.into_iter().map(|(key, value)| (stored::to_key(key), stored::into_value(value)))
    }

    pub fn range(&self, keys: impl RangeBounds<K>) -> impl DoubleEndedIterator<Item = (K, &V)> {
        let entries = self.tree.range(bounds(keys, stored::key));
        entries.map(|(&key, value)| (stored::to_key(key), stored::as_ref(value)))
    }

    /// Removes entries as it yields them.
    pub fn take_range(&mut self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (K, V)> {
        // A closure would have a type for each map.
        fn always<K, V>(_: &K, _: &mut V) -> bool {
            true
        }
        let entries = self.tree.extract_if(bounds(keys, stored::key), always);
        entries.map(|(key, value)| (stored::to_key(key), stored::into_value(value)))
    }
}

#[inline]
fn bounds<K: Copy, S>(keys: impl RangeBounds<K>, store: impl Fn(K) -> S) -> (Bound<S>, Bound<S>) {
    (keys.start_bound().cloned().map(&store), keys.end_bound().cloned().map(&store))
}
