//! The phases that a program goes through. The collectors' policies take different paths in each.

use fastrand::Rng;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mood {
    /// Nearly everything dies young.
    Churn,
    /// Nearly everything survives.
    Hoard,
    /// References move about among old objects, with little allocation.
    Shuffle,
    /// Objects take whole regions.
    Giants,
    /// Weak references, ephemerons, finalizers and pins abound.
    Frail,
    /// It hoards, much of it softly, until memory runs out.
    Squeeze,
}

#[derive(Debug, Clone, Copy)]
pub enum Action {
    /// Allocates an object in place of another.
    Replace,
    /// Allocates an object, and keeps the one that it displaces.
    Insert,
    /// Allocates bulk that nothing refers to.
    Garbage,
    /// Stores a second reference to an object.
    Copy,
    /// Stores a reference elsewhere, and clears the place that it came from.
    Move,
    /// Stores into many slots of one object, and copies a range of them in bulk.
    Spray,
    Clear,
    Hash,
    Register,
    Pin,
    /// Races with the other threads, or in a raw program swaps two slots atomically.
    Trade,
}

impl Mood {
    pub fn draw(random: &mut Rng) -> Self {
        use Mood::{Churn, Frail, Giants, Hoard, Shuffle, Squeeze};
        weighted(random, &[(Churn, 4), (Hoard, 5), (Shuffle, 3), (Giants, 2), (Frail, 3), (Squeeze, 1)])
    }

    pub fn action(self, random: &mut Rng) -> Action {
        use Action::{Clear, Copy, Garbage, Hash, Insert, Move, Pin, Register, Replace, Spray, Trade};
        let actions = [Replace, Insert, Garbage, Copy, Move, Spray, Clear, Hash, Register, Pin, Trade];
        let weights = match self {
            Self::Churn => [100, 20, 200, 20, 50, 2, 10, 10, 1, 1, 20],
            Self::Hoard | Self::Squeeze => [0, 400, 0, 2, 10, 0, 0, 10, 0, 0, 5],
            Self::Shuffle => [20, 40, 40, 30, 300, 10, 5, 10, 0, 1, 40],
            Self::Giants => [100, 50, 50, 20, 50, 10, 20, 10, 2, 2, 10],
            Self::Frail => [60, 100, 60, 60, 100, 1, 20, 10, 8, 8, 10],
        };
        weighted(random, &std::array::from_fn::<_, 11, _>(|index| (actions[index], weights[index])))
    }
}

pub fn weighted<T: Copy>(random: &mut Rng, choices: &[(T, u32)]) -> T {
    let mut rest = random.u32(..choices.iter().map(|choice| choice.1).sum::<u32>());
    let chosen = choices.iter().find(|choice| rest.checked_sub(choice.1).map(|less| rest = less).is_none());
    chosen.expect("the draw is below the sum").0
}
