//! Immutable trees whose every word follows from one stamp. They need no model, so they are cheap bulk, and any thread
//! can check one that it finds.

use tenure::{Gc, Mutator, OutOfMemory, Trace};

use super::tokens::Token;

/// The heap that a branch takes.
pub const BRANCH_BYTES: usize = 8 + size_of::<Branch<'static>>();

#[derive(Trace)]
pub struct Parcel<'m> {
    pub stamp: u64,
    pub branches: usize,
    pub token: Token,
    trunk: Option<Gc<'m, Branch<'m>>>,
}

#[derive(Trace)]
struct Branch<'m> {
    stamp: u64,
    children: [Option<Gc<'m, Branch<'m>>>; 2],
}

/// The stamp that follows this one.
pub fn next_stamp(stamp: u64) -> u64 {
    stamp.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_add(1)
}

/// The stamps and sizes of a branch's children. Small trees are sometimes lists, which give workers nothing to share.
fn children_of(stamp: u64, branches: usize) -> [(u64, usize); 2] {
    let left = if branches < 32 && stamp.is_multiple_of(2) { 0 } else { branches / 2 };
    [(next_stamp(stamp), left), (next_stamp(!stamp), branches - 1 - left)]
}

impl<'m> Parcel<'m> {
    pub fn new(m: &'m Mutator, stamp: u64, branches: usize, token: Token) -> Result<Gc<'m, Self>, OutOfMemory> {
        m.try_alloc(Self { stamp, branches, token, trunk: grow(m, (stamp, branches))? })
    }

    pub fn assert_intact(&self) {
        self.token.assert_undropped();
        assert_grown(self.trunk, (self.stamp, self.branches));
    }
}

fn grow(m: &Mutator, (stamp, branches): (u64, usize)) -> Result<Option<Gc<'_, Branch<'_>>>, OutOfMemory> {
    if branches == 0 {
        return Ok(None);
    }
    let [left, right] = children_of(stamp, branches);
    m.try_alloc(Branch { stamp, children: [grow(m, left)?, grow(m, right)?] }).map(Some)
}

fn assert_grown(branch: Option<Gc<'_, Branch<'_>>>, (stamp, branches): (u64, usize)) {
    assert_eq!(branch.map(|branch| branch.stamp), (branches > 0).then_some(stamp), "a tree is damaged");
    if let Some(branch) = branch {
        let [left, right] = children_of(stamp, branches);
        assert_grown(branch.children[0], left);
        assert_grown(branch.children[1], right);
    }
}
