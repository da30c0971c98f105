//! What the heap should hold: a graph in plain Rust, which shares no code with the collector.

use std::collections::HashMap;

use super::objects::{Kind, Recipe};
use super::tokens::Witness;
pub use crate::slab::Id;
use crate::slab::Slab;

#[derive(Debug)]
pub struct Entry {
    pub recipe: Recipe,
    /// Those of a weak kind stay until an audit sees them cleared.
    pub edges: Vec<Option<Id>>,
    pub witness: Option<Witness>,
    pub hash: Option<u64>,
    /// The times that it has yet to come out of the finalization queue.
    pub registrations: usize,
    /// Whether the last audit could not see it, since only an object awaiting finalization leads to it.
    pub was_hidden: bool,
    /// How many keys a weak map has lost while it awaited finalization.
    pub lost_keys: usize,
}

impl Entry {
    /// Whether it came from the shared slots. Others may hold it too, so the model cannot say when it dies.
    pub fn is_shared(&self) -> bool {
        self.recipe.kind == Kind::Parcel && self.witness.is_none()
    }
}

/// Which edges a closure follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Through {
    /// Ordinary edges, and an ephemeron's value once its key is reached.
    Strong,
    /// Soft references too.
    Soft,
    Everything,
}

pub type Model = Slab<Entry>;

impl Model {
    pub fn add(&mut self, recipe: Recipe, edges: Vec<Option<Id>>, witness: Option<Witness>) -> Id {
        self.insert(Entry { recipe, edges, witness, hash: None, registrations: 0, was_hidden: false, lost_keys: 0 })
    }

    /// For each id, whether `starts` lead to it.
    pub fn closure(&self, starts: impl IntoIterator<Item = Id>, through: Through) -> Vec<bool> {
        let (mut reached, mut pending) = (vec![false; self.bound()], Vec::from_iter(starts));
        let mut values_by_key: HashMap<Id, Vec<Id>> = HashMap::new();
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut reached[id as usize], true) {
                continue;
            }
            pending.extend(values_by_key.remove(&id).into_iter().flatten());
            match (self[id].recipe.kind, through, &self[id].edges[..]) {
                (Kind::Weak, Through::Strong | Through::Soft, _) | (Kind::Soft, Through::Strong, _) => {}
                (Kind::Ephemeron, Through::Strong | Through::Soft, &[Some(key), value]) if !reached[key as usize] => {
                    values_by_key.entry(key).or_default().extend(value);
                }
                (.., edges) => pending.extend(edges.iter().flatten()),
            }
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(model: &mut Model, kind: Kind, edges: &[Id]) -> Id {
        model.add(Recipe { kind, stamp: 0, length: 0 }, edges.iter().copied().map(Some).collect(), None)
    }

    #[test]
    fn weak_and_soft_edges_are_followed_only_when_asked() {
        let model = &mut Model::default();
        let targets = [(); 2].map(|()| add(model, Kind::Empty, &[]));
        let holders = [add(model, Kind::Weak, &[targets[0]]), add(model, Kind::Soft, &[targets[1]])];
        let reached =
            [Through::Strong, Through::Soft, Through::Everything].map(|through| model.closure(holders, through));
        assert_eq!(reached.map(|reached| [reached[0], reached[1]]), [[false, false], [false, true], [true, true]]);
    }

    #[test]
    fn an_ephemeron_keeps_its_value_only_if_something_else_keeps_its_key() {
        let model = &mut Model::default();
        let key = add(model, Kind::Empty, &[]);
        let value = add(model, Kind::Record, &[key]);
        let ephemeron = add(model, Kind::Ephemeron, &[key, value]);
        assert_eq!(model.closure([ephemeron], Through::Soft), [false, false, true]);
        assert_eq!(model.closure([key, ephemeron], Through::Soft), [true; 3]);
        assert_eq!(model.closure([ephemeron, key], Through::Soft), [true; 3]);
    }
}
