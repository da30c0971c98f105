//! Roots into the heap beside their model, and the reads and writes that keep the two in step.

use std::collections::BTreeMap;

use fastrand::Rng;
use tenure::{FinalizationQueue, Gc, Mutator, Opaque, Pinned, Root};

use super::model::{Id, Model};
use super::shared_slots::SharedSlots;
use super::slots::Edge;
use super::tokens::{TokenIssuer, Witness};
use crate::tally::Tally;

/// What a round's graphs share.
#[derive(Clone, Copy)]
pub struct Stage<'r> {
    pub tally: &'r Tally,
    pub issuer: &'r TokenIssuer,
    pub shared_slots: &'r SharedSlots,
    pub threads: usize,
    /// Whether running out of memory must be explained by what the graph holds.
    pub judges_shortage: bool,
    pub is_conservative: bool,
    /// The heap that the program is sized for, and how much of it one graph aims to keep alive.
    pub heap: usize,
    pub budget: usize,
    /// The bytes of a typical bulky object.
    pub portion: usize,
    /// The order of a map's entries differs from run to run, and the order of copying with it.
    pub uses_maps: bool,
}

/// An object in the heap, and the entry that it should match.
#[derive(Clone, Copy)]
pub struct Known<'m> {
    pub object: Gc<'m, Opaque>,
    pub id: Id,
}

/// Where a reference can be kept.
#[derive(Clone, Copy)]
pub enum Place<'m> {
    Root(usize),
    Edge(Known<'m>, usize),
}

pub struct Pin {
    pub pinned: Pinned<[u8]>,
    pub address: usize,
    pub id: Id,
}

pub struct Graph<'r> {
    pub stage: Stage<'r>,
    pub random: Rng,
    pub model: Model,
    /// What each root should hold: the registers, and then the stack.
    pub roots: Vec<Option<Id>>,
    pub registers: Vec<Root<Edge<'static>>>,
    stack: Root<Vec<Edge<'static>>>,
    pub pins: Vec<Pin>,
    /// How many pins it keeps up in any mood. Only in numbers do they meet each other, and a compaction's boundaries.
    pub usual_pins: usize,
    /// A queue for each registered object, which is how the model knows what comes out.
    pub finalizable: BTreeMap<Id, FinalizationQueue<Opaque>>,
    /// The tokens of unreachable objects that may not have been dropped yet.
    pub doomed: Vec<Witness>,
    pub since_audit: SinceAudit,
}

/// What the last audit found, and what has happened since.
#[derive(Default)]
pub struct SinceAudit {
    pub reachable_objects: usize,
    pub reachable_bytes: usize,
    /// With those that are only weakly reachable, or await finalization.
    pub modelled_bytes: usize,
    pub last_resorts: u64,
    pub steps: usize,
    pub new_bytes: usize,
}

impl<'r> Graph<'r> {
    pub fn new(m: &Mutator, stage: Stage<'r>, mut random: Rng) -> Self {
        let (registers, stack) = (4 << random.u32(..8), 4 << random.u32(..8));
        let usual_pins = if random.u8(..4) == 0 { stage.budget >> random.u32(13..16) } else { 0 };
        Self {
            stage,
            random,
            model: Model::default(),
            roots: vec![None; registers + stack],
            registers: (0..registers).map(|_| m.root::<Edge<'_>>(None)).collect(),
            stack: m.root::<Vec<Edge<'_>>>(vec![None; stack]),
            pins: Vec::new(),
            usual_pins,
            finalizable: BTreeMap::new(),
            doomed: Vec::new(),
            since_audit: SinceAudit::default(),
        }
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.random.usize(..times) == 0
    }

    /// Reads a place, which must be null exactly if the model's is. Whether a weak one may be is for the audit to say.
    pub fn load<'m>(&self, m: &'m Mutator, place: Place<'m>) -> Option<Known<'m>> {
        let (edge, expected) = match place {
            Place::Root(index) => match self.registers.get(index) {
                Some(register) => (register.get(m), self.roots[index]),
                None => (self.stack.borrow(m)[index - self.registers.len()], self.roots[index]),
            },
            Place::Edge(holder, index) => {
                let entry = &self.model[holder.id];
                let (edge, is_cleared) = entry.recipe.open(m, holder.object, |body| {
                    (body.load(m, index), entry.recipe.kind.is_weak() && body.load(m, 0).is_none())
                });
                (edge, entry.edges[index].filter(|_| !is_cleared))
            }
        };
        assert_eq!(edge.is_some(), expected.is_some(), "{} is null in only one of heap and model", self.name(place));
        edge.zip(expected).map(|(object, id)| Known { object, id })
    }

    pub fn name(&self, place: Place<'_>) -> String {
        match place {
            Place::Root(index) => format!("root {index}"),
            Place::Edge(holder, index) => {
                format!("edge {index} of {:?} at {:p}", self.model[holder.id].recipe, holder.object)
            }
        }
    }

    /// Writes a place, and says whether it is mutable.
    pub fn store<'m>(&mut self, m: &'m Mutator, place: Place<'m>, value: Option<Known<'m>>) -> bool {
        let (edge, id) = (value.map(|known| known.object), value.map(|known| known.id));
        match place {
            Place::Root(index) => {
                self.roots[index] = id;
                match self.registers.get_mut(index) {
                    Some(register) if self.random.bool() => register.set(m, edge),
                    Some(register) => *register = m.root(edge),
                    None => self.stack.borrow_mut(m)[index - self.registers.len()] = edge,
                }
                true
            }
            Place::Edge(holder, index) => {
                let entry = &mut self.model[holder.id];
                let is_mutable = entry.recipe.open(m, holder.object, |body| body.store(m, index, edge));
                if is_mutable {
                    entry.edges[index] = id;
                }
                is_mutable
            }
        }
    }

    pub fn any_root(&mut self) -> usize {
        self.random.usize(..self.roots.len())
    }

    /// A place at the end of a short random walk from a root.
    pub fn wander<'m>(&mut self, m: &'m Mutator, root: usize) -> Place<'m> {
        let mut place = Place::Root(root);
        for _ in 0..self.random.u32(..10) {
            let Some(known) = self.load(m, place) else { break };
            let edges = &self.model[known.id].edges;
            if edges.is_empty() {
                break;
            }
            // Most slots are null, so it looks twice.
            let (first, second) = (self.random.usize(..edges.len()), self.random.usize(..edges.len()));
            place = Place::Edge(known, if edges[first].is_some() { first } else { second });
        }
        place
    }

    /// An object, nearly always from under `root`: a graph that is all one knot cannot be freed by parts.
    pub fn pick<'m>(&mut self, m: &'m Mutator, root: usize) -> Option<Known<'m>> {
        let root = if self.one_in(32) { self.any_root() } else { root };
        let place = self.wander(m, root);
        self.load(m, place).or(match place {
            Place::Root(_) => None,
            Place::Edge(holder, _) => Some(holder),
        })
    }

    /// Lets go of about one root and one pin in `times`.
    pub fn shed(&mut self, m: &Mutator, times: usize) {
        for root in 0..self.roots.len() {
            if self.one_in(times) {
                self.store(m, Place::Root(root), None);
            }
        }
        self.pins.retain(|_| self.random.usize(..times) > 0);
    }
}

impl Pin {
    /// It needs no mutator, so a pause may be running.
    pub fn assert_in_place(&self, model: &Model) {
        assert_eq!(self.pinned.as_ptr().addr(), self.address, "a pinned object has moved");
        model[self.id].recipe.assert_letters(&self.pinned);
    }
}
