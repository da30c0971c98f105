//! What the heap should hold, in plain Rust.

use std::collections::HashMap;

use super::forms::{Form, Shape};
use super::resources::Ticket;
pub use crate::slab::Id;
use crate::slab::Slab;

/// What a slot holds. With the slot's layout, and the address of any target, it gives every bit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Zero,
    /// Something that no collection may touch, which the number chooses: an immediate, or an address outside the heap.
    Blank(u32),
    /// If the slot is weak, it stays so until the program sees it cleared.
    To(Id),
    Cleared(Id),
}

impl Edge {
    pub fn target(self) -> Option<Id> {
        if let Self::To(id) = self { Some(id) } else { None }
    }

    pub fn clear(&mut self) {
        *self = self.target().map_or(*self, Self::Cleared);
    }
}

pub struct Entry {
    pub form: &'static Form,
    pub length: usize,
    /// Its low half is the entry's id, and its high half tells it from the id's other users, in any graph.
    pub stamp: u64,
    /// Where it was born, or the last audit found it.
    pub address: u64,
    pub edges: Box<[Edge]>,
    /// It stays, and the edges with it, until an audit sees it cleared.
    pub key: Option<Id>,
    pub hash: Option<u64>,
    pub ticket: Option<Ticket>,
    /// Whether it has yet to come out of the finalization queue.
    pub is_registered: bool,
    /// Whether the last audit could not see it, since only an object awaiting finalization leads to it.
    pub was_hidden: bool,
}

impl Entry {
    pub fn size(&self) -> usize {
        self.form.size(self.length)
    }

    /// Each target, with the key that must be alive for the edge to count. A weak slot's target is its own key.
    pub fn targets(&self) -> impl Iterator<Item = (Id, Option<Id>)> {
        let key_of = |index| self.form.frailty(index).and_then(|(key, _)| self.edges[key].target());
        self.edges.iter().enumerate().filter_map(move |(index, edge)| Some((edge.target()?, key_of(index))))
    }
}

pub type Model = Slab<Entry>;

/// What a trace has yet to do.
enum Task {
    Reach(Id),
    FollowEdges(Id),
}

impl Model {
    /// For each id, whether `starts` keep it alive. Soft keys count as strong, and weak ones if `through_weak`.
    pub fn kept_by(&self, starts: impl IntoIterator<Item = Id>, through_weak: bool) -> Vec<bool> {
        let (mut reached, mut pending) =
            (vec![false; self.bound()], Vec::from_iter(starts.into_iter().map(Task::Reach)));
        let mut waiting: HashMap<Id, Vec<Task>> = HashMap::new();
        while let Some(task) = pending.pop() {
            if let Task::Reach(id) = task {
                if std::mem::replace(&mut reached[id as usize], true) {
                    continue;
                }
                pending.extend(waiting.remove(&id).into_iter().flatten());
            }
            let mut once_alive = |key: Option<Id>, task| match key {
                Some(key) if !through_weak && !reached[key as usize] => waiting.entry(key).or_default().push(task),
                _ => pending.push(task),
            };
            match task {
                Task::Reach(id) => {
                    let entry = &self[id];
                    let weak_key = entry.key.filter(|_| entry.form.shape == Shape::Weak);
                    entry.key.into_iter().for_each(|key| once_alive(weak_key, Task::Reach(key)));
                    once_alive(weak_key, Task::FollowEdges(id));
                }
                Task::FollowEdges(id) => self[id].targets().for_each(|(to, key)| once_alive(key, Task::Reach(to))),
            }
        }
        reached
    }
}
