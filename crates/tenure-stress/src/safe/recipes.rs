//! What a program allocates in each mood.

use fastrand::Rng;

use super::objects::{Kind, Recipe};
use crate::mood::{Mood, weighted};

impl Mood {
    /// An object to allocate. Bulk takes about `portion` bytes, and a giant up to `largest`.
    pub fn recipe(self, random: &mut Rng, portion: usize, largest: usize, uses_maps: bool) -> Recipe {
        let frail = if self == Self::Frail { 20 } else { 2 };
        let kinds = [
            (Kind::Record, 20),
            (Kind::Parcel, 25),
            (Kind::Dynamic, 4),
            (Kind::Owner, 5),
            (Kind::WideArray, 3),
            (Kind::NarrowArray, 2),
            (Kind::PackedArray, 2),
            (Kind::FixedArray, 1),
            (Kind::LockArray, 1),
            (Kind::ChoiceArray, 2),
            (Kind::SprawlArray, 1),
            (Kind::Vector, 1),
            (Kind::Map, uses_maps.into()),
            (Kind::KeyedWeakly, uses_maps.into()),
            (Kind::Weak, frail),
            (Kind::Ephemeron, frail),
            (Kind::Soft, if self == Self::Squeeze { 20 } else { 2 }),
            (Kind::Empty, 1),
            (Kind::Text, 1),
            (Kind::Bytes, 2),
            (Kind::Blob, 6),
        ];
        let kind = weighted(random, &kinds);
        let giants_apart = largest / portion * if self == Self::Giants { 1 } else { 16 };
        let bytes = match kind {
            _ if random.usize(..=giants_apart) == 0 => random.usize(..=largest) >> random.u32(..3),
            Kind::Parcel | Kind::Blob => random.usize(..4 * portion),
            _ => random.usize(..2 * portion) >> random.u32(..6),
        };
        let length = match kind.stride() {
            0 if kind == Kind::Owner => (bytes / 64).min(4096),
            0 => 0,
            stride => (bytes + stride / 2) / stride,
        };
        Recipe { kind, stamp: random.u64(..), length }
    }
}
