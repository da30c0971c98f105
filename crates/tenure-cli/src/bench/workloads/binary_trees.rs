//! The classic binary-trees shape: a stretch tree, then a long-lived tree beside many short-lived ones of growing
//! depth. Every node carries an item, so the checksum sees contents as well as shape.

use tenure::{GcRoot, Mutator, NarrowField, OutOfMemory};

use super::polling::repeat;
use super::tree::{self, Holder, SMALL_DEPTH};
use super::{Checksum, Outcome, Scale, SplitMix64};

const MIN_DEPTH: u32 = 4;
const MAX_DEPTH: u32 = 20;

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    m.safepoint()?;
    let holder = m.root(m.alloc(Holder { current: NarrowField::null() }));
    let max_depth = scale.depth(MAX_DEPTH);

    checksum.fold(build_and_drop(m, &holder, max_depth + 1, random.next())?);
    let long_lived = tree::build(m, max_depth, random.next())?;
    for depth in (MIN_DEPTH..=max_depth).step_by(2) {
        let trees = 1 << (max_depth - depth + MIN_DEPTH);
        if depth <= SMALL_DEPTH {
            repeat(m, &holder, trees, |m, holder, _| {
                let tree = tree::build_small(m, depth, random.next());
                holder.current.set(m, tree);
                checksum.fold(tree::digest_small(m, tree));
                holder.current.set(m, None);
            })?;
        } else {
            for _ in 0..trees {
                checksum.fold(build_and_drop(m, &holder, depth, random.next())?);
            }
        }
    }
    checksum.fold(tree::digest(m, &long_lived, max_depth)?);
    Ok(Outcome::new(checksum, None))
}

/// Builds a tree of any depth and returns its digest.
fn build_and_drop(
    m: &mut Mutator,
    holder: &GcRoot<Holder<'static>>,
    depth: u32,
    item: u64,
) -> Result<u64, OutOfMemory> {
    let tree = tree::build(m, depth, item)?;
    holder.get(m).current.set(m, tree.get(m));
    let digest = tree::digest(m, &tree, depth)?;
    holder.get(m).current.set(m, None);
    Ok(digest)
}
