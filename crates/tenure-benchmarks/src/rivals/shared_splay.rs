//! The splay tree over pointers that share their nodes, for `Rc` and `gc-arena`. It makes the stores that Tenure's does.

use super::workloads::Numbers;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// A pointer to a node with two mutable children.
pub trait Node: Clone {
    /// What it takes to allocate and to store.
    type Context: Copy;

    fn new(context: Self::Context, key: u64) -> Self;
    fn key(&self) -> u64;
    fn payload_digest(&self) -> u64;
    fn child(&self, side: usize) -> Option<Self>;
    fn set_child(&self, context: Self::Context, side: usize, child: Option<Self>);
}

/// Lifts `child`, which is on that `side` of `parent`, above it.
#[inline(always)]
fn rotate<N: Node>(context: N::Context, parent: N, side: usize, child: N) -> N {
    parent.set_child(context, side, child.child(1 - side));
    child.set_child(context, 1 - side, Some(parent));
    child
}

/// A tree of the nodes that a splay has passed on one side: its top, and its node nearest to the key.
type Passed<N> = Option<(N, N)>;

/// Goes one or two levels down on `SIDE`. Returns the new top, and whether there may be more to go.
#[inline(always)]
fn descend<N: Node, const SIDE: usize>(context: N::Context, mut top: N, key: u64, passed: &mut Passed<N>) -> (N, bool) {
    let Some(mut next) = top.child(SIDE) else { return (top, false) };
    if if SIDE == LEFT { key < next.key() } else { key > next.key() } {
        top = rotate(context, top, SIDE, next);
        let Some(below) = top.child(SIDE) else { return (top, false) };
        next = below;
    }
    match passed {
        Some((_, nearest)) => std::mem::replace(nearest, top.clone()).set_child(context, SIDE, Some(top)),
        None => *passed = Some((top.clone(), top)),
    }
    (next, true)
}

/// Top-down splay. Returns the new top: the node with the key, or a neighbour of it.
fn splay<N: Node>(context: N::Context, mut top: N, key: u64) -> N {
    let (mut lesser, mut greater, mut goes_on) = (None, None, true);
    while goes_on && key != top.key() {
        (top, goes_on) = if key < top.key() {
            descend::<N, LEFT>(context, top, key, &mut greater)
        } else {
            descend::<N, RIGHT>(context, top, key, &mut lesser)
        };
    }
    for (side, passed) in [(LEFT, lesser), (RIGHT, greater)] {
        if let Some((subtree, nearest)) = passed {
            nearest.set_child(context, 1 - side, top.child(side));
            top.set_child(context, side, Some(subtree));
        }
    }
    top
}

pub fn insert_random_key<N: Node>(context: N::Context, tree: &mut Option<N>, numbers: &mut Numbers) {
    let key = loop {
        let key = numbers.key();
        *tree = tree.take().map(|top| splay(context, top, key));
        if tree.as_ref().is_none_or(|top| top.key() != key) {
            break key;
        }
    };
    let node = N::new(context, key);
    if let Some(top) = tree.take() {
        let side = if key < top.key() { LEFT } else { RIGHT };
        node.set_child(context, side, top.child(side));
        top.set_child(context, side, None);
        node.set_child(context, 1 - side, Some(top));
    }
    *tree = Some(node);
}

pub fn remove_predecessor_of_top<N: Node>(context: N::Context, tree: &mut Option<N>) -> Option<[u64; 2]> {
    let top = tree.as_ref()?;
    let Some(left) = top.child(LEFT) else { return remove_least(context, tree) };
    let removed = splay(context, left, top.key());
    top.set_child(context, LEFT, removed.child(LEFT));
    Some([removed.key(), removed.payload_digest()])
}

pub fn remove_least<N: Node>(context: N::Context, tree: &mut Option<N>) -> Option<[u64; 2]> {
    let mut top = tree.take()?;
    while let Some(left) = top.child(LEFT) {
        top = rotate(context, top, LEFT, left);
    }
    *tree = top.child(RIGHT);
    Some([top.key(), top.payload_digest()])
}
