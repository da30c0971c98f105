//! The ordered map of a small build: a tree from integers to boxes. Its methods are those of the standard one.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Range;

use super::Key;
use super::tree::Tree;

type Value = Box<dyn Any + Send + Sync>;

pub(crate) struct OrderedMap<K, V>(Tree<Value>, PhantomData<(K, V)>);

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self(Tree::EMPTY, PhantomData)
    }
}

impl<K: Key, V: Any + Send + Sync> OrderedMap<K, V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.0.get(key.to_bits()).map(|value| typed(value.downcast_ref()))
    }

    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.0.get_mut(key.to_bits()).map(|value| typed(value.downcast_mut()))
    }

    pub fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        if self.0.get(key.to_bits()).is_none() {
            self.insert(key, new());
        }
        typed(self.get_mut(key))
    }

    pub fn insert(&mut self, key: K, value: V) -> bool {
        self.0.insert(key.to_bits(), Box::new(value))
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        self.0.remove(key.to_bits()).map(|value| *typed(value.downcast().ok()))
    }

    pub fn remove_if(&mut self, key: K, change: impl FnOnce(&mut V) -> bool) -> bool {
        self.get_mut(key).is_some_and(change) && self.0.remove(key.to_bits()).is_some()
    }

    pub fn first_key_from(&self, key: K) -> Option<K> {
        self.entries_from(key.to_bits()).next().map(|(key, _)| key)
    }

    pub fn last_key_up_to(&self, key: K) -> Option<K> {
        self.0.last_key_up_to(key.to_bits()).map(K::from_bits)
    }

    pub fn pop_first(&mut self) -> Option<(K, V)> {
        let (key, _) = self.iter().next()?;
        Some((key, self.remove(key)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.entries_from(0)
    }

    pub fn into_entries(mut self) -> impl Iterator<Item = (K, V)> {
        std::iter::from_fn(move || self.pop_first())
    }

    pub fn range(&self, keys: Range<K>) -> impl Iterator<Item = (K, &V)> {
        self.entries_from(keys.start.to_bits()).take_while(move |&(key, _)| key < keys.end)
    }

    pub fn take_range(&mut self, keys: Range<K>) -> impl Iterator<Item = (K, V)> {
        std::iter::from_fn(move || {
            let key = self.first_key_from(keys.start).filter(|&key| key < keys.end)?;
            Some((key, self.remove(key)?))
        })
    }

    fn entries_from(&self, bits: u64) -> impl Iterator<Item = (K, &V)> {
        self.0.entries_from(bits).map(|(bits, value)| (K::from_bits(bits), typed(value.downcast_ref())))
    }
}

fn typed<T>(value: Option<T>) -> T {
    value.expect("a map's values have one type")
}
