//! The dominator tree, folded until a person can read it.
//!
//! Objects of one kind, that one group holds through one field, are a *group*. A list or a tree is one group too,
//! however deep, and so is a chain in which a few kinds repeat.

use rustc_hash::FxHashMap;

use super::dominators::Dominators;
use super::graph::{Graph, Label, NONE, Node};
use super::names::{Kind, Names};

/// An object that retains one part in this many of the heap goes by its own name, if it has one.
pub const LARGE: u64 = 1000;
/// The most kinds in a chain that is folded.
const LONGEST_PERIOD: usize = 4;
/// The depths from which names are ignored, and from which groups no longer nest.
const DEEPEST_NAMED: u32 = 24;
const DEEPEST: u32 = 32;

/// How an object's dominator refers to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Via {
    /// Only through objects that share it.
    SeveralPaths,
    UnnamedRoot,
    Element,
    Field(Label),
    ElementOf(Label),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub parent: u32,
    pub kind: Kind,
    pub via: Via,
    pub name: Node,
}

pub struct Group {
    pub key: Key,
    depth: u32,
    /// The members that its parent holds, rather than other members, and the first of them.
    pub heads: u64,
    pub first: Node,
    pub objects: u64,
    pub bytes: u64,
    /// With those of the groups below it.
    pub retained: u64,
}

/// The groups, each after its parent. The first stands for the roots.
pub fn fold(graph: &Graph, dominators: &Dominators, names: &mut Names<'_>) -> Vec<Group> {
    let (retained, via) = (retained_bytes(graph, dominators), references(graph, dominators));
    let large = retained[graph.root() as usize] / LARGE;
    let new = |key, depth, first| Group { key, depth, heads: 0, first, objects: 0, bytes: 0, retained: 0 };
    let top = Key { parent: NONE, kind: names.kind(graph.root()), via: Via::UnnamedRoot, name: NONE };
    let (mut groups, mut by_key) = (vec![new(top, 0, graph.root())], FxHashMap::default());
    let mut group_of = vec![0; graph.objects.len()];
    for &node in &dominators.order[1..] {
        let (object, holder) = (graph.object(node), group_of[dominators.of[node as usize] as usize]);
        let mut index = holder;
        if !object.is_part {
            let (kind, Group { key: holders, depth, .. }) = (names.kind(node), &groups[holder as usize]);
            let name = if retained[node as usize] > large && *depth < DEEPEST_NAMED { names.own(node) } else { NONE };
            let (parent, depth) = if *depth < DEEPEST { (holder, depth + 1) } else { (holders.parent, *depth) };
            index = repeated(&groups, holder, kind, name != NONE).unwrap_or_else(|| {
                let key = Key { parent, kind, via: via[node as usize], name };
                let index = *by_key.entry(key).or_insert_with(|| {
                    groups.push(new(key, depth, node));
                    groups.len() as u32 - 1
                });
                groups[index as usize].heads += 1;
                index
            });
            groups[index as usize].objects += 1;
        }
        groups[index as usize].bytes += object.bytes();
        group_of[node as usize] = index;
    }
    for index in (0..groups.len()).rev() {
        groups[index].retained += groups[index].bytes;
        let (parent, retained) = (groups[index].key.parent as usize, groups[index].retained);
        groups.get_mut(parent).into_iter().for_each(|parent| parent.retained += retained);
    }
    groups
}

/// The group that an object only repeats: its holder's, or one above that was reached by the same kind of holder.
fn repeated(groups: &[Group], holder: u32, kind: Kind, is_named: bool) -> Option<u32> {
    let key = |index: u32| groups.get(index as usize).map(|group| group.key);
    let holders_kind = key(holder)?.kind;
    if holders_kind == kind {
        return Some(holder);
    }
    let mut above = std::iter::successors(Some(holder), |&index| Some(key(index)?.parent)).take(LONGEST_PERIOD);
    let is_same_step = |step: Key| step.kind == kind && key(step.parent).is_some_and(|from| from.kind == holders_kind);
    above.find(|&index| !is_named && key(index).is_some_and(is_same_step))
}

fn retained_bytes(graph: &Graph, Dominators { order, of }: &Dominators) -> Vec<u64> {
    let mut retained = vec![0; of.len()];
    for &node in order[1..].iter().rev() {
        retained[node as usize] += graph.object(node).bytes();
        retained[of[node as usize] as usize] += retained[node as usize];
    }
    retained
}

fn references(graph: &Graph, Dominators { order, of }: &Dominators) -> Vec<Via> {
    let mut via = vec![Via::SeveralPaths; of.len()];
    for &node in order {
        let class = graph.class(node);
        let of_element = match via[node as usize] {
            _ if node == graph.root() => Via::UnnamedRoot,
            Via::Field(label) | Via::ElementOf(label) if graph.object(node).is_part => Via::ElementOf(label),
            _ => Via::Element,
        };
        for (index, &target) in graph.edges_of(node).iter().enumerate().rev() {
            if target != NONE && of[target as usize] == node {
                via[target as usize] = if class.is_array { of_element } else { Via::Field(class.fields[index]) };
            }
        }
    }
    via
}

impl Via {
    pub fn describe(self, graph: &Graph) -> String {
        match self {
            Self::SeveralPaths => "by several paths".into(),
            Self::UnnamedRoot => "a root".into(),
            Self::Element => "[…]".into(),
            Self::Field(label) => graph.labels[label as usize].clone(),
            Self::ElementOf(label) => format!("{}[…]", graph.labels[label as usize]),
        }
    }
}
