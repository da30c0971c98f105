//! The two workloads' outlines, which leave the memory to a rival. `tenure bench` has the same ones.

use crate::measure::scaled;

pub const PAYLOAD_DEPTH: u32 = 4;

/// The keys and items, and the checksum of what is read back.
pub struct Numbers {
    state: u64,
    checksum: u64,
}

/// SplitMix64's output function.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

impl Numbers {
    fn new() -> Self {
        Self { state: 42, checksum: 0 }
    }

    fn draw(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.state)
    }

    pub fn key(&mut self) -> u64 {
        self.draw() >> 1
    }

    fn fold(&mut self, value: u64) {
        self.checksum = self.checksum.wrapping_mul(0x100_0000_01b3).wrapping_add(value);
    }
}

/// A pointer to a node of an immutable binary tree.
pub trait Tree: Sized {
    /// What it takes to allocate.
    type Context: Copy;

    fn new(context: Self::Context, children: Option<[Self; 2]>, item: u64) -> Self;
    fn parts(&self) -> (&Option<[Self; 2]>, u64);

    fn build(context: Self::Context, depth: u32, item: u64) -> Self {
        let child = |side| Self::build(context, depth - 1, item.wrapping_mul(2).wrapping_add(side));
        Self::new(context, (depth > 0).then(|| [child(0), child(1)]), item)
    }

    fn digest(&self) -> u64 {
        match self.parts() {
            (None, item) => item,
            (Some([left, right]), item) => {
                item.wrapping_add(left.digest().wrapping_mul(3)).wrapping_add(right.digest().wrapping_mul(5))
            }
        }
    }
}

/// The memory of binary-trees.
pub trait Forest {
    /// Builds a tree, and returns its digest.
    fn build_and_drop(&mut self, depth: u32, item: u64) -> u64;
    fn keep(&mut self, depth: u32, item: u64);
    fn digest_kept(&self) -> Option<u64>;
}

/// For pointers that free their trees by themselves, the kept tree is all the state there is.
impl<T: Tree<Context = ()>> Forest for Option<T> {
    fn build_and_drop(&mut self, depth: u32, item: u64) -> u64 {
        std::hint::black_box(T::build((), depth, item)).digest()
    }

    fn keep(&mut self, depth: u32, item: u64) {
        *self = Some(T::build((), depth, item));
    }

    fn digest_kept(&self) -> Option<u64> {
        self.as_ref().map(T::digest)
    }
}

pub fn binary_trees(mut forest: impl Forest, scale: f64) -> u64 {
    const MIN_DEPTH: u32 = 4;
    let max_depth = (20.0 + (scale.log2() + 0.5).floor()).max(MIN_DEPTH.into()) as u32;
    let mut numbers = Numbers::new();

    let stretch = forest.build_and_drop(max_depth + 1, numbers.draw());
    numbers.fold(stretch);
    forest.keep(max_depth, numbers.draw());
    for depth in (MIN_DEPTH..=max_depth).step_by(2) {
        for _ in 0..1u64 << (max_depth - depth + MIN_DEPTH) {
            let digest = forest.build_and_drop(depth, numbers.draw());
            numbers.fold(digest);
        }
    }
    numbers.fold(forest.digest_kept().expect("a tree was kept"));
    mix(numbers.checksum)
}

/// The memory of splay. A removed node is given as its key and its payload's digest.
pub trait SplayTree {
    /// Leaves the new node at the top.
    fn insert_random_key(&mut self, numbers: &mut Numbers);
    /// Removes the top itself if it holds the least key.
    fn remove_predecessor_of_top(&mut self) -> Option<[u64; 2]>;
    fn remove_least(&mut self) -> Option<[u64; 2]>;
    /// Between batches, where a collector may run.
    fn poll(&mut self) {}
}

pub fn splay(mut tree: impl SplayTree, scale: f64) -> u64 {
    let mut numbers = Numbers::new();
    for _ in 0..scaled(135_000, scale) {
        tree.insert_random_key(&mut numbers);
        tree.poll();
    }
    for _ in 0..scaled(28_000, scale) {
        for _ in 0..16 {
            tree.insert_random_key(&mut numbers);
            tree.remove_predecessor_of_top().into_iter().flatten().for_each(|value| numbers.fold(value));
        }
        tree.poll();
    }
    std::iter::from_fn(|| tree.remove_least()).flatten().for_each(|value| numbers.fold(value));
    mix(numbers.checksum)
}
