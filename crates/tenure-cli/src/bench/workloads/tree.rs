//! Complete binary trees. A small one is built or read in plain recursion; a large one has a root for each level
//! above its small subtrees, and polls between them.

use tenure::{Gc, GcRoot, Mutator, NarrowField, OutOfMemory, Trace};

use super::follow;
use super::numbers::weighted_sum;

/// The deepest tree that is built between two polls: 1023 nodes of 24 bytes.
pub const SMALL_DEPTH: u32 = 9;
/// The deepest tree that is read between two polls, in some tens of microseconds.
const QUICK_DEPTH: u32 = 13;

#[derive(Trace)]
pub struct Node<'m> {
    pub left: NarrowField<'m, Node<'m>>,
    pub right: NarrowField<'m, Node<'m>>,
    pub item: u64,
}

pub type Tree = GcRoot<Node<'static>>;

/// Holds each short-lived tree while it is read, so that even its top node escapes.
#[derive(Trace)]
pub struct Holder<'m> {
    pub current: NarrowField<'m, Node<'m>>,
}

#[inline(always)]
pub fn leaf(m: &Mutator, item: u64) -> Gc<'_, Node<'_>> {
    m.alloc(Node { left: NarrowField::null(), right: NarrowField::null(), item })
}

#[inline(always)]
fn parent<'m>(m: &'m Mutator, left: Gc<'m, Node<'m>>, right: Gc<'m, Node<'m>>, item: u64) -> Gc<'m, Node<'m>> {
    m.alloc(Node { left: NarrowField::new(m, left), right: NarrowField::new(m, right), item })
}

/// The items of a node's left and right child.
#[inline(always)]
pub fn child_items(item: u64) -> (u64, u64) {
    (item << 1, item << 1 | 1)
}

/// Builds a tree no deeper than [`SMALL_DEPTH`], children before their parent.
#[inline(always)]
pub fn build_small(m: &Mutator, depth: u32, item: u64) -> Gc<'_, Node<'_>> {
    // Leaves, which are half of all nodes, cost no call.
    #[inline(never)]
    fn branch(m: &Mutator, depth: u32, item: u64) -> Gc<'_, Node<'_>> {
        let (left, right) = child_items(item);
        parent(m, build_small(m, depth - 1, left), build_small(m, depth - 1, right), item)
    }
    if depth == 0 { leaf(m, item) } else { branch(m, depth, item) }
}

/// Builds a tree of any depth, children before their parent.
pub fn build(m: &mut Mutator, depth: u32, item: u64) -> Result<Tree, OutOfMemory> {
    let tree = if depth <= SMALL_DEPTH {
        m.root(build_small(m, depth, item))
    } else {
        let (left, right) = child_items(item);
        let (left, right) = (build(m, depth - 1, left)?, build(m, depth - 1, right)?);
        m.root(parent(m, left.take(m), right.take(m), item))
    };
    m.safepoint()?;
    Ok(tree)
}

/// A digest of a small tree's shape and items.
#[inline(always)]
pub fn digest_small<'m>(m: &'m Mutator, node: Gc<'m, Node<'m>>) -> u64 {
    #[inline(never)]
    fn branch<'m>(m: &'m Mutator, node: Gc<'m, Node<'m>>, left: Gc<'m, Node<'m>>) -> u64 {
        weighted_sum([node.item, digest_small(m, left), digest_small(m, follow(m, &node.right))], [1, 3, 5])
    }
    node.left.get(m).map_or(node.item, |left| branch(m, node, left))
}

/// The same digest of a tree of any depth.
pub fn digest(m: &mut Mutator, tree: &Tree, depth: u32) -> Result<u64, OutOfMemory> {
    m.safepoint()?;
    let node = tree.get(m);
    if depth <= QUICK_DEPTH {
        return Ok(digest_small(m, node));
    }
    let (item, left, right) = (node.item, m.root(follow(m, &node.left)), m.root(follow(m, &node.right)));
    Ok(weighted_sum([item, digest(m, &left, depth - 1)?, digest(m, &right, depth - 1)?], [1, 3, 5]))
}
