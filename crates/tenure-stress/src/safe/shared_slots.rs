//! Slots of every mutable sort that all threads read and write at once. They hold parcels, which need no model.

use fastrand::Rng;
use tenure::{Gc, GcRoot, Mutator, Opaque, OutOfMemory};

use super::objects::{Kind, Recipe};
use super::parcel::Parcel;
use super::tokens::TokenIssuer;

const KINDS: [Kind; 6] =
    [Kind::WideArray, Kind::NarrowArray, Kind::PackedArray, Kind::LockArray, Kind::ChoiceArray, Kind::Owner];
/// Few, so that threads meet.
const SLOTS: usize = 6;
const MOST_BRANCHES: usize = 12;

pub struct SharedSlots(Vec<(Recipe, GcRoot<Opaque>)>);

impl SharedSlots {
    pub fn new(m: &Mutator, issuer: &TokenIssuer) -> Result<Self, OutOfMemory> {
        let board = |kind| {
            let recipe = Recipe { kind, stamp: 1, length: SLOTS };
            recipe.allocate(m, issuer, &|_| None).map(|(object, _)| (recipe, m.root(object)))
        };
        KINDS.into_iter().map(board).collect::<Result<_, _>>().map(Self)
    }

    /// Puts a new parcel in one slot and moves what was there to another. Returns that, once it has proved intact.
    pub fn trade<'m>(
        &self,
        m: &'m Mutator,
        issuer: &TokenIssuer,
        random: &mut Rng,
    ) -> Result<Option<Gc<'m, Parcel<'m>>>, OutOfMemory> {
        let offered = Gc::erase(Parcel::new(m, random.u64(..), random.usize(..=MOST_BRANCHES), issuer.issue())?);
        let mut swap = |edge| {
            let ((recipe, board), index) = (&self.0[random.usize(..KINDS.len())], random.usize(..SLOTS));
            recipe.open(m, board.get(m), |board| {
                let before = board.load(m, index);
                board.store(m, index, edge);
                before
            })
        };
        let displaced = swap(Some(offered));
        let found =
            swap(displaced).map(|found| Gc::downcast::<Parcel<'m>>(found).expect("the shared slots hold parcels"));
        Ok(found.inspect(|parcel| parcel.assert_intact()))
    }
}
