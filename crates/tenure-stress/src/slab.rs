//! The entries of a model, by number.

use std::ops::{Index, IndexMut};

/// An entry's place. It is reused only once the program can never meet that object again.
pub type Id = u32;

pub struct Slab<T> {
    entries: Vec<Option<T>>,
    free: Vec<Id>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    pub fn insert(&mut self, entry: T) -> Id {
        let id = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as Id - 1
        });
        self.entries[id as usize] = Some(entry);
        id
    }

    pub fn remove(&mut self, id: Id) -> T {
        self.free.push(id);
        self.entries[id as usize].take().expect("an entry is removed once")
    }

    pub fn get(&self, id: Id) -> Option<&T> {
        self.entries.get(id as usize)?.as_ref()
    }

    /// Every id is below this.
    pub fn bound(&self) -> usize {
        self.entries.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        (0..self.bound() as Id).filter(|&id| self.entries[id as usize].is_some())
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.entries[id as usize].as_ref().expect("nothing refers to a removed entry")
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.entries[id as usize].as_mut().expect("nothing refers to a removed entry")
    }
}
