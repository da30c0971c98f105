//! An ordered map. A `BTreeMap` takes over 10 KiB for each type, so in a small build all maps share one plain tree.

#[cfg(tenure_small)]
mod shared;
#[cfg(not(tenure_small))]
mod standard;
#[cfg(any(tenure_small, all(test, not(loom))))]
mod tree;

#[cfg(tenure_small)]
pub(crate) use shared::OrderedMap;
#[cfg(not(tenure_small))]
pub(crate) use standard::OrderedMap;

/// A key that a small build, whose addresses have 32 bits, can store as an integer of the same order.
#[cfg_attr(not(tenure_small), allow(dead_code, reason = "keys are stored as they are"))]
pub(crate) trait Key: Ord + Copy {
    fn to_bits(self) -> u64;

    fn from_bits(bits: u64) -> Self;
}
