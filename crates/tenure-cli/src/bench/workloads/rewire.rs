//! A large old graph whose edges are re-pointed at random: the write barrier, cards and remembered sets. A small share
//! of edits replace a node instead; the retired node loses its edges and lives on until no edge leads to it. A
//! short-lived journal of the edits keeps young collections coming.

use tenure::{Gc, Mutator, NarrowField, OutOfMemory, Trace};

use super::bytes::{self, Bytes};
use super::numbers::weighted_sum;
use super::polling::{repeat, repeat_while};
use super::{Array, Checksum, Outcome, Scale, SplitMix64, follow, null_array};

const NODES: usize = 5_600_000;
const BATCHES: usize = 20_000;
const EDITS_PER_BATCH: usize = 256;
const EDITS_PER_REPLACEMENT: usize = 32;
const EDGES: usize = 4;
const NOTE_BYTES: usize = 128;

#[derive(Trace)]
struct Node<'m> {
    value: u64,
    edges: [NarrowField<'m, Node<'m>>; EDGES],
}

type NodeRef<'m> = Gc<'m, Node<'m>>;

/// A journal entry: an edit made some reference lead to `after` instead of `before`.
#[derive(Trace)]
struct Edit<'m> {
    previous: NarrowField<'m, Edit<'m>>,
    before: NarrowField<'m, Node<'m>>,
    after: NarrowField<'m, Node<'m>>,
    note: NarrowField<'m, Bytes>,
}

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    let count = scale.count(NODES);
    let nodes = m.retry(|m| Ok(m.root(null_array::<Node>(m, count)?)))?;
    m.safepoint()?;
    repeat(m, &nodes, count, |m, nodes, index| nodes[index].set(m, new_node(m, random.next())))?;
    repeat(m, &nodes, count, |m, nodes, index| {
        for edge in &follow(m, &nodes[index]).edges {
            edge.set(m, random_node(m, nodes, &mut random));
        }
    })?;

    for _ in 0..scale.count(BATCHES) {
        let mut batch = m.root((nodes.get(m), None::<Gc<Edit>>));
        let mut edits = 0;
        repeat_while(m, &mut batch, |m, (nodes, journal)| {
            let (before, after) = match edits % EDITS_PER_REPLACEMENT {
                0 => replace_node(m, *nodes, &mut random),
                _ => repoint(m, *nodes, edits % EDGES, &mut random),
            };
            let note = bytes::stamped(m, NOTE_BYTES, random.next());
            *journal = Some(m.alloc(Edit {
                previous: NarrowField::new(m, *journal),
                before: NarrowField::new(m, before),
                after: NarrowField::new(m, after),
                note: NarrowField::new(m, note),
            }));
            edits += 1;
            edits < EDITS_PER_BATCH
        })?;
        let (_, mut journal) = batch.take(m);
        while let Some(edit) = journal {
            let change = follow(m, &edit.before).value.wrapping_sub(follow(m, &edit.after).value);
            checksum.fold(change.wrapping_add(bytes::digest(&follow(m, &edit.note))));
            journal = edit.previous.get(m);
        }
    }

    repeat(m, &nodes, count, |m, nodes, index| {
        let node = follow(m, &nodes[index]);
        let neighbour = |edge: usize| follow(m, &node.edges[edge]).value;
        checksum
            .fold(weighted_sum([node.value, neighbour(0), neighbour(1), neighbour(2), neighbour(3)], [1, 3, 5, 7, 9]));
    })?;
    Ok(Outcome::new(checksum, None))
}

#[inline(always)]
fn new_node(m: &Mutator, value: u64) -> NodeRef<'_> {
    m.alloc(Node { value, edges: std::array::from_fn(|_| NarrowField::null()) })
}

#[inline(always)]
fn random_node<'m>(m: &'m Mutator, nodes: Array<'m, Node<'m>>, random: &mut SplitMix64) -> NodeRef<'m> {
    follow(m, &nodes[random.below(nodes.len())])
}

/// Points one edge of a random node at another. Returns where it led before and where it leads now.
#[inline(always)]
fn repoint<'m>(
    m: &'m Mutator,
    nodes: Array<'m, Node<'m>>,
    edge: usize,
    random: &mut SplitMix64,
) -> (Option<NodeRef<'m>>, NodeRef<'m>) {
    let (source, target) = (random_node(m, nodes, random), random_node(m, nodes, random));
    let old = source.edges[edge].get(m);
    source.edges[edge].set(m, target);
    (old, target)
}

/// A new node takes over a random one's place in the table, and its edges. Returns the retired node and the new one.
#[inline(always)]
fn replace_node<'m>(
    m: &'m Mutator,
    nodes: Array<'m, Node<'m>>,
    random: &mut SplitMix64,
) -> (Option<NodeRef<'m>>, NodeRef<'m>) {
    let place = &nodes[random.below(nodes.len())];
    let retired = follow(m, place);
    let fresh = new_node(m, random.next());
    for (old_edge, new_edge) in retired.edges.iter().zip(&fresh.edges) {
        let target = old_edge.get(m);
        old_edge.set(m, None);
        new_edge.set(m, target);
    }
    place.set(m, fresh);
    (Some(retired), fresh)
}
