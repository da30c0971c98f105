//! Ephemerons by their keys, for one worker in a pause.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::closure::Ephemeron;
use crate::object::ObjectRef;

/// The collector chooses addresses, so their hash needs no seed.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("an address is one integer");
    }

    fn write_usize(&mut self, address: usize) {
        // The table takes its index from the low bits, and a product mixes the high ones best.
        self.0 = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub(super) struct ByKey {
    /// The latest link of each key.
    heads: HashMap<usize, usize, BuildHasherDefault<AddressHasher>>,
    /// Each ephemeron, and the link before it with the same key, or else its own.
    links: Vec<(Ephemeron, usize)>,
}

impl ByKey {
    pub fn with_capacity(count: usize) -> Self {
        Self { heads: HashMap::with_capacity_and_hasher(count, Default::default()), links: Vec::with_capacity(count) }
    }

    pub fn add(&mut self, key: ObjectRef, ephemeron: Ephemeron) {
        let index = self.links.len();
        self.links.push((ephemeron, self.heads.insert(key.address().get(), index).unwrap_or(index)));
    }

    fn chain(&self, head: Option<usize>) -> impl Iterator<Item = Ephemeron> {
        let before = |&index: &usize| Some(self.links[index].1).filter(|&before| before != index);
        std::iter::successors(head, before).map(|index| self.links[index].0)
    }

    pub fn take(&mut self, key: ObjectRef) -> impl Iterator<Item = Ephemeron> {
        let head = self.heads.remove(&key.address().get());
        self.chain(head)
    }

    /// Those that have not been taken.
    pub fn rest(&self) -> impl Iterator<Item = Ephemeron> {
        self.heads.values().flat_map(|&head| self.chain(Some(head)))
    }
}
