//! What the heap should hold, in plain Rust.

use std::collections::HashMap;

use super::forms::{Form, Shape};
pub use crate::slab::Id;
use crate::slab::Slab;

pub struct Entry {
    pub form: &'static Form,
    pub length: usize,
    /// Its low half is the entry's id, and its high half tells it from the id's earlier users.
    pub stamp: u64,
    pub edges: Box<[Option<Id>]>,
    /// It stays, and the edges with it, until an audit sees it cleared.
    pub key: Option<Id>,
    pub hash: Option<u64>,
    /// Whether it has yet to come out of the finalization queue.
    pub is_registered: bool,
    /// Whether the last audit could not see it, since only an object awaiting finalization leads to it.
    pub was_hidden: bool,
}

impl Entry {
    pub fn size(&self) -> usize {
        self.form.size(self.length)
    }
}

pub type Model = Slab<Entry>;

impl Model {
    /// For each id, whether `starts` keep it alive. Soft keys count as strong, and weak ones if `through_weak`.
    pub fn kept_by(&self, starts: impl IntoIterator<Item = Id>, through_weak: bool) -> Vec<bool> {
        let (mut reached, mut pending) = (vec![false; self.bound()], Vec::from_iter(starts));
        let mut ephemerons_by_key: HashMap<Id, Vec<Id>> = HashMap::new();
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut reached[id as usize], true) {
                continue;
            }
            let woken = ephemerons_by_key.remove(&id).into_iter().flatten();
            pending.extend(woken.flat_map(|ephemeron| self[ephemeron].edges.iter().flatten()));
            let entry = &self[id];
            match entry.key {
                Some(key) if entry.form.shape == Shape::Weak && !through_weak && !reached[key as usize] => {
                    ephemerons_by_key.entry(key).or_default().push(id);
                }
                key => pending.extend(entry.edges.iter().flatten().chain(&key)),
            }
        }
        reached
    }
}
