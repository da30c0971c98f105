//! The ordered map of most builds: a `BTreeMap`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use super::Key;

pub(crate) struct OrderedMap<K, V>(BTreeMap<K, V>);

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Key, V> OrderedMap<K, V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.0.get(&key)
    }

    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.0.get_mut(&key)
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        self.0.entry(key).or_insert_with(new)
    }

    /// Says whether the key is new.
    pub fn insert(&mut self, key: K, value: V) -> bool {
        self.0.insert(key, value).is_none()
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        self.0.remove(&key)
    }

    /// Lets `change` at the key's value, if it has one, and removes that if it says so. Says whether it did.
    #[inline]
    pub fn remove_if(&mut self, key: K, change: impl FnOnce(&mut V) -> bool) -> bool {
        let Entry::Occupied(mut entry) = self.0.entry(key) else { return false };
        change(entry.get_mut()).then(|| entry.remove()).is_some()
    }

    pub fn first_key_from(&self, key: K) -> Option<K> {
        self.0.range(key..).next().map(|(&key, _)| key)
    }

    pub fn last_key_up_to(&self, key: K) -> Option<K> {
        self.0.range(..=key).next_back().map(|(&key, _)| key)
    }

    pub fn pop_first(&mut self) -> Option<(K, V)> {
        self.0.pop_first()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.0.iter().map(|(&key, value)| (key, value))
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.0.into_iter()
    }

    pub fn range(&self, keys: Range<K>) -> impl Iterator<Item = (K, &V)> {
        self.0.range(keys).map(|(&key, value)| (key, value))
    }

    /// Removes entries as it yields them.
    pub fn take_range(&mut self, keys: Range<K>) -> impl Iterator<Item = (K, V)> {
        self.0.extract_if(keys, |_, _| true)
    }
}
