//! The classic GCBench shape, 16 times its traditional size: a stretch tree, then a long-lived tree and a large
//! primitive array beside short-lived trees built top-down (older objects point to newer ones) and bottom-up (newer to
//! older). A short-lived tree is read along one path only.

use tenure::{Cell, Gc, Mutator, NarrowField, OutOfMemory};

use super::polling::repeat;
use super::tree::{self, Holder, Node, SMALL_DEPTH, Tree};
use super::{Checksum, Outcome, Scale, SplitMix64};

const MIN_DEPTH: u32 = 4;
const MAX_DEPTH: u32 = 20;
const ARRAY_LENGTH: usize = 8_000_000;

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    m.safepoint()?;
    let holder = m.root(m.alloc(Holder { current: NarrowField::null() }));
    let max_depth = scale.depth(MAX_DEPTH);
    let stretch_depth = max_depth + 2;

    let stretch = tree::build(m, stretch_depth, random.next())?;
    read_and_drop(m, holder.get(m), stretch.take(m), random.next(), &mut checksum);

    let long_lived = top_down(m, max_depth, random.next())?;
    let length = scale.count(ARRAY_LENGTH);
    let array = m.retry(|m| Ok(m.root(m.try_alloc_slice(length, |_| Cell::new(0u64))?)))?;
    m.safepoint()?;
    repeat(m, &array, length / 2, |_, array, index| array[index].set(random.next()))?;

    for depth in (MIN_DEPTH..=max_depth).step_by(2) {
        let trees = 2 * node_count(stretch_depth) / node_count(depth);
        if depth <= SMALL_DEPTH {
            repeat(m, &holder, trees, |m, holder, _| {
                let tree = tree::leaf(m, random.next());
                populate_small(m, tree, depth);
                read_and_drop(m, holder, tree, random.next(), &mut checksum);
            })?;
            repeat(m, &holder, trees, |m, holder, _| {
                let tree = tree::build_small(m, depth, random.next());
                read_and_drop(m, holder, tree, random.next(), &mut checksum);
            })?;
        } else {
            for build in [top_down, tree::build] {
                for _ in 0..trees {
                    let tree = build(m, depth, random.next())?;
                    read_and_drop(m, holder.get(m), tree.take(m), random.next(), &mut checksum);
                }
            }
        }
    }

    checksum.fold(tree::digest(m, &long_lived, max_depth)?);
    repeat(m, &array, length, |_, array, index| checksum.fold(array[index].get()))?;
    Ok(Outcome::new(checksum, None))
}

/// Follows the bits of `path` from the top to a leaf.
#[inline(always)]
fn read_and_drop<'m>(
    m: &'m Mutator,
    holder: Gc<'m, Holder<'m>>,
    tree: Gc<'m, Node<'m>>,
    mut path: u64,
    checksum: &mut Checksum,
) {
    holder.current.set(m, tree);
    let mut next = Some(tree);
    while let Some(node) = next {
        checksum.fold(node.item);
        next = if path & 1 == 0 { &node.left } else { &node.right }.get(m);
        path >>= 1;
    }
    holder.current.set(m, None);
}

fn node_count(depth: u32) -> usize {
    (2 << depth) - 1
}

fn top_down(m: &mut Mutator, depth: u32, item: u64) -> Result<Tree, OutOfMemory> {
    let tree = m.root(tree::leaf(m, item));
    populate(m, &tree, depth)?;
    Ok(tree)
}

fn populate(m: &mut Mutator, node: &Tree, depth: u32) -> Result<(), OutOfMemory> {
    if depth <= SMALL_DEPTH {
        populate_small(m, node.get(m), depth);
        return m.safepoint();
    }
    let (left, right) = add_children(m, node.get(m));
    let (left, right) = (m.root(left), m.root(right));
    populate(m, &left, depth - 1)?;
    populate(m, &right, depth - 1)
}

/// `depth` is at least 1.
fn populate_small<'m>(m: &'m Mutator, node: Gc<'m, Node<'m>>, depth: u32) {
    let (left, right) = add_children(m, node);
    if depth > 1 {
        populate_small(m, left, depth - 1);
        populate_small(m, right, depth - 1);
    }
}

#[inline(always)]
fn add_children<'m>(m: &'m Mutator, node: Gc<'m, Node<'m>>) -> (Gc<'m, Node<'m>>, Gc<'m, Node<'m>>) {
    let (left_item, right_item) = tree::child_items(node.item);
    let left = tree::leaf(m, left_item);
    node.left.set(m, left);
    let right = tree::leaf(m, right_item);
    node.right.set(m, right);
    (left, right)
}
