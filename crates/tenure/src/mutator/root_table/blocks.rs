//! The memory of the root table: blocks of nodes, each with a mask of those that are *spare*, which no root or mutator has.
//!
//! So keeping spare nodes takes no further memory, and they are lent block by block, in whatever order they came back.

use std::cell::Cell;
use std::ptr::NonNull;

use super::{BATCH, Node, RootNode, RootTable};
use crate::mutator::latch::WalkNumber;

/// A bit for each node of a block.
type Mask = u64;

const ALL: Mask = Mask::MAX >> (Mask::BITS as usize - BATCH);

#[repr(C)]
struct Block {
    nodes: [Node; BATCH],
    /// Only [`Blocks`] uses it, under the table's lock.
    spare: Cell<Mask>,
}

/// [`BATCH`] nodes that were allocated together, by the first of them.
#[derive(Clone, Copy)]
pub(crate) struct RootBlock(RootNode);

impl RootBlock {
    pub const NODES: usize = BATCH;

    fn of(node: RootNode) -> Self {
        // SAFETY: that many nodes of its block come before it.
        Self(RootNode(unsafe { node.0.sub(node.node().index.into()) }))
    }

    fn pointer(self) -> *mut Block {
        self.0.0.as_ptr().cast()
    }

    fn spare(&self) -> &Cell<Mask> {
        // SAFETY: a block starts with its nodes, and lives as long as they do.
        unsafe { &(*self.pointer()).spare }
    }

    fn node(self, index: usize) -> RootNode {
        // SAFETY: within the block.
        RootNode(unsafe { self.0.0.add(index % BATCH) })
    }

    pub(in crate::mutator) fn nodes(self) -> impl Iterator<Item = RootNode> {
        (0..BATCH).map(move |index| self.node(index))
    }

    /// Its nodes that hold a value. For pauses only.
    pub fn in_use(self) -> impl Iterator<Item = RootNode> {
        self.nodes().filter(|node| node.node().root_type.get().is_some())
    }
}

#[derive(Default)]
pub(super) struct Blocks {
    all: Vec<RootBlock>,
    with_spares: Vec<RootBlock>,
    spares: usize,
}

impl Blocks {
    pub fn all(&self) -> &[RootBlock] {
        &self.all
    }

    /// Adds a block unless there is a spare node, and says whether it did. The pointer is from the table's `Arc`.
    pub fn ensure_spare(&mut self, table: *const RootTable, walk: WalkNumber) -> bool {
        let must_grow = self.spares == 0;
        if must_grow {
            let nodes = std::array::from_fn(|index| Node::new(table, index as u8, walk));
            let block = Box::leak(Box::new(Block { nodes, spare: Cell::new(ALL) }));
            let block = RootBlock(RootNode(NonNull::from(block).cast()));
            self.all.push(block);
            self.with_spares.push(block);
            self.spares = BATCH;
        }
        must_grow
    }

    /// Hands out up to `count` spare nodes. Those of a block come last first, so a stack of them is used in address order.
    pub fn lend(&mut self, mut count: usize, mut take: impl FnMut(RootNode)) {
        count = count.min(self.spares);
        self.spares -= count;
        while let Some(&block) = self.with_spares.last().filter(|_| count > 0) {
            let mut spare = block.spare().get();
            while let Some(index) = spare.checked_ilog2().filter(|_| count > 0) {
                (spare, count) = (spare ^ 1 << index, count - 1);
                take(block.node(index as usize));
            }
            block.spare().set(spare);
            self.with_spares.pop_if(|_| spare == 0);
        }
    }

    #[inline]
    pub fn take_back(&mut self, node: RootNode) {
        let (block, bit) = (RootBlock::of(node), 1 << node.node().index);
        debug_assert!(block.spare().get() & bit == 0, "a node has come back twice");
        if block.spare().replace(block.spare().get() | bit) == 0 {
            self.with_spares.push(block);
        }
        self.spares += 1;
    }

    /// Frees the blocks whose nodes are all spare and unlisted, if much of the table is spare.
    ///
    /// # Safety
    /// Nothing names a spare node unless it is listed.
    pub unsafe fn trim(&mut self) {
        if self.spares < (self.all.len() * BATCH / 4).max(16 * BATCH) {
            return;
        }
        self.with_spares.clear();
        self.all.retain(|&block| {
            let spare = block.spare().get();
            let is_needed = spare != ALL || block.nodes().any(RootNode::is_listed);
            if !is_needed {
                self.spares -= BATCH;
                // SAFETY: `ensure_spare` leaked this box, and nothing names any of its nodes.
                drop(unsafe { Box::from_raw(block.pointer()) });
            } else if spare != 0 {
                self.with_spares.push(block);
            }
            is_needed
        });
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        // SAFETY: `ensure_spare` leaked these boxes, and the table outlives its roots.
        self.all.iter().for_each(|block| drop(unsafe { Box::from_raw(block.pointer()) }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lend(blocks: &mut Blocks, count: usize) -> Vec<RootNode> {
        let mut nodes = Vec::new();
        while nodes.len() < count {
            blocks.ensure_spare(std::ptr::null(), WalkNumber::default());
            blocks.lend(count - nodes.len(), |node| nodes.push(node));
        }
        nodes
    }

    #[test]
    fn nodes_that_come_back_scattered_are_lent_again_once_each_and_block_by_block() {
        let mut blocks = Blocks::default();
        let mut nodes = lend(&mut blocks, 40 * BATCH);
        (0..nodes.len()).for_each(|index| blocks.take_back(nodes[index * 67 % nodes.len()]));
        let mut again = [lend(&mut blocks, 5), lend(&mut blocks, nodes.len() - 5)].concat();
        assert_eq!(blocks.all.len(), 40);
        assert!(again.chunks(BATCH).all(|batch| batch.iter().rev().copied().eq(RootBlock::of(batch[0]).nodes())));
        nodes.sort_unstable();
        again.sort_unstable();
        assert_eq!(nodes, again);
    }

    #[test]
    fn trimming_keeps_the_blocks_with_a_node_that_is_lent_or_listed_and_lends_their_spares() {
        let mut blocks = Blocks::default();
        let nodes = lend(&mut blocks, 40 * BATCH);
        nodes[BATCH + 1..].iter().for_each(|&node| blocks.take_back(node));
        nodes[20 * BATCH].stay_listed();
        // SAFETY: of the spare nodes, only the listed one is used again.
        unsafe { blocks.trim() };
        assert_eq!((blocks.all.len(), blocks.spares), (3, 2 * BATCH - 1));
        let again = lend(&mut blocks, 2 * BATCH - 1);
        assert!(again.contains(&nodes[20 * BATCH]) && again.iter().all(|node| !nodes[..=BATCH].contains(node)));
        assert!(blocks.with_spares.is_empty() && blocks.all.len() == 3);
    }
}
