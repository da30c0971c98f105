//! A splay tree of constant size whose nodes carry small payload trees. Each operation inserts a random key and
//! removes its predecessor. Nearly everything allocated lives for a medium time, and every splay rewrites links among
//! old and young nodes. A latency workload.

use tenure::{Gc, Mutator, NarrowField, OutOfMemory, Trace};

use super::polling::{repeat, repeat_while};
use super::{Checksum, Outcome, Scale, SplitMix64, Stalls, follow, tree};

const NODES: usize = 135_000;
const PAYLOAD_DEPTH: u32 = 4;
const BATCHES: usize = 28_000;
/// An operation allocates 776 bytes, so a batch needs no poll inside it.
const OPERATIONS_PER_BATCH: usize = 16;

#[derive(Trace)]
struct Node<'m> {
    key: u64,
    payload: NarrowField<'m, tree::Node<'m>>,
    left: NarrowField<'m, Node<'m>>,
    right: NarrowField<'m, Node<'m>>,
}

type NodeRef<'m> = Gc<'m, Node<'m>>;

#[derive(Trace)]
struct SplayTree<'m> {
    top: NarrowField<'m, Node<'m>>,
}

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    m.safepoint()?;
    let mut tree = m.root(m.alloc(SplayTree { top: NarrowField::null() }));
    tree.get(m).top.set(m, new_node(m, random_key(&mut random)));
    repeat(m, &tree, scale.count(NODES) - 1, |m, tree, _| tree.insert_random_key(m, &mut random))?;

    let mut stalls = Stalls::start();
    repeat(m, &tree, scale.count(BATCHES), |m, tree, _| {
        for _ in 0..OPERATIONS_PER_BATCH {
            tree.insert_random_key(m, &mut random);
            read(m, tree.remove_predecessor_of_top(m), &mut checksum);
        }
        stalls.end_batch();
    })?;

    // Reads and removes every node in key order, without recursion.
    repeat_while(m, &mut tree, |m, tree| {
        let Some(top) = tree.top.get(m) else { return false };
        if let Some(left) = top.left.get(m) {
            tree.top.set(m, rotate_right(m, top, left));
        } else {
            read(m, top, &mut checksum);
            tree.top.set(m, top.right.get(m));
        }
        true
    })?;
    Ok(Outcome::new(checksum, Some(stalls)))
}

impl<'m> SplayTree<'m> {
    /// Leaves the new node at the top.
    #[inline(always)]
    fn insert_random_key(&self, m: &'m Mutator, random: &mut SplitMix64) {
        let (key, top) = loop {
            let key = random_key(random);
            let top = splay(m, follow(m, &self.top), key);
            self.top.set(m, top);
            if top.key != key {
                break (key, top);
            }
        };
        let node = new_node(m, key);
        if key < top.key {
            node.left.set(m, top.left.get(m));
            node.right.set(m, top);
            top.left.set(m, None);
        } else {
            node.right.set(m, top.right.get(m));
            node.left.set(m, top);
            top.right.set(m, None);
        }
        self.top.set(m, node);
    }

    /// Removes the top itself if it holds the least key.
    #[inline(always)]
    fn remove_predecessor_of_top(&self, m: &'m Mutator) -> NodeRef<'m> {
        let top = follow(m, &self.top);
        let Some(left) = top.left.get(m) else {
            self.top.set(m, top.right.get(m));
            return top;
        };
        let removed = splay(m, left, top.key);
        top.left.set(m, removed.left.get(m));
        removed
    }
}

/// Keys have 63 bits, so that Java's signed comparison gives the same order.
#[inline(always)]
fn random_key(random: &mut SplitMix64) -> u64 {
    random.next() >> 1
}

#[inline(always)]
fn new_node(m: &Mutator, key: u64) -> NodeRef<'_> {
    let payload = NarrowField::new(m, tree::build_small(m, PAYLOAD_DEPTH, key));
    m.alloc(Node { key, payload, left: NarrowField::null(), right: NarrowField::null() })
}

#[inline(always)]
fn read<'m>(m: &'m Mutator, node: NodeRef<'m>, checksum: &mut Checksum) {
    checksum.fold(node.key);
    checksum.fold(tree::digest_small(m, follow(m, &node.payload)));
}

/// Top-down splay. Returns the new top: the node with the key, or a neighbour of it.
fn splay<'m>(m: &'m Mutator, mut top: NodeRef<'m>, key: u64) -> NodeRef<'m> {
    // The trees of lesser and of greater keys, each as its top and its node nearest to the key.
    let mut lesser: Option<(NodeRef<'m>, NodeRef<'m>)> = None;
    let mut greater: Option<(NodeRef<'m>, NodeRef<'m>)> = None;
    while key != top.key {
        if key < top.key {
            let Some(mut next) = top.left.get(m) else { break };
            if key < next.key {
                top = rotate_right(m, top, next);
                let Some(left) = top.left.get(m) else { break };
                next = left;
            }
            match &mut greater {
                Some((_, least)) => std::mem::replace(least, top).left.set(m, top),
                None => greater = Some((top, top)),
            }
            top = next;
        } else {
            let Some(mut next) = top.right.get(m) else { break };
            if key > next.key {
                top = rotate_left(m, top, next);
                let Some(right) = top.right.get(m) else { break };
                next = right;
            }
            match &mut lesser {
                Some((_, greatest)) => std::mem::replace(greatest, top).right.set(m, top),
                None => lesser = Some((top, top)),
            }
            top = next;
        }
    }
    if let Some((lesser, greatest)) = lesser {
        greatest.right.set(m, top.left.get(m));
        top.left.set(m, lesser);
    }
    if let Some((greater, least)) = greater {
        least.left.set(m, top.right.get(m));
        top.right.set(m, greater);
    }
    top
}

#[inline(always)]
fn rotate_right<'m>(m: &'m Mutator, node: NodeRef<'m>, left: NodeRef<'m>) -> NodeRef<'m> {
    node.left.set(m, left.right.get(m));
    left.right.set(m, node);
    left
}

#[inline(always)]
fn rotate_left<'m>(m: &'m Mutator, node: NodeRef<'m>, right: NodeRef<'m>) -> NodeRef<'m> {
    node.right.set(m, right.left.get(m));
    right.left.set(m, node);
    right
}
