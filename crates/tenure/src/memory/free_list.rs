//! The free regions, linked in address order. A bitmap finds the place of those that join, so it never needs sorting.

use super::{HeapRegions, RegionIndex, RegionList, SetId};

pub(crate) struct FreeList {
    list: RegionList,
    /// A bit for each member, as far as there have been any.
    members: Vec<u64>,
}

impl Default for FreeList {
    fn default() -> Self {
        Self { list: RegionList::new(SetId::Free), members: Vec::new() }
    }
}

impl std::ops::Deref for FreeList {
    type Target = RegionList;

    fn deref(&self) -> &RegionList {
        &self.list
    }
}

fn position(index: RegionIndex) -> (usize, u64) {
    (index.0 as usize / 64, 1 << (index.0 % 64))
}

impl FreeList {
    /// Adds neighbouring regions, which are linked in address order.
    pub fn add(&mut self, regions: &HeapRegions, neighbours: RegionList) {
        let Some(first) = neighbours.iter_from(regions, false).next() else { return };
        for (word, bit) in neighbours.iter_from(regions, false).map(position) {
            self.members.resize(self.members.len().max(word + 1), 0);
            self.members[word] |= bit;
        }
        self.list.splice_after(regions, self.member_before(first), neighbours);
    }

    fn member_before(&self, index: RegionIndex) -> Option<RegionIndex> {
        let (word, bit) = position(index);
        let mut words =
            self.members[..word].iter().copied().enumerate().chain([(word, self.members[word] & (bit - 1))]);
        words.rfind(|&(_, bits)| bits != 0).map(|(word, bits)| RegionIndex(word as u32 * 64 + bits.ilog2()))
    }

    pub fn remove(&mut self, regions: &HeapRegions, index: RegionIndex) {
        self.list.remove(regions, index);
        let (word, bit) = position(index);
        self.members[word] &= !bit;
    }

    pub fn verify(&self, regions: &HeapRegions) -> Result<(), String> {
        self.list.verify(regions)?;
        let is_in_order = self.list.iter_from(regions, false).is_sorted();
        if is_in_order { Ok(()) } else { Err(format!("{}: its members are out of order", self.list.set())) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Memory, RegionKind};

    #[test]
    fn regions_that_come_and_go_in_any_order_are_listed_by_address() {
        let memory = Memory::for_test(256 << 20);
        let (regions, mut free) = (HeapRegions::new(&memory).unwrap(), FreeList::default());
        regions.indices().for_each(|index| regions[index].set_kind(RegionKind::Free));
        let add = |free: &mut FreeList, indices: std::ops::Range<u32>| {
            let mut neighbours = RegionList::new(SetId::Free);
            indices.for_each(|index| neighbours.push_back(&regions, RegionIndex(index)));
            free.add(&regions, neighbours);
        };
        [200..202, 3..4, 63..65, 255..256, 0..1].into_iter().for_each(|indices| add(&mut free, indices));
        free.remove(&regions, RegionIndex(64));
        add(&mut free, 130..131);
        assert_eq!(
            Vec::from_iter(free.iter_from(&regions, false).map(|index| index.0)),
            [0, 3, 63, 130, 200, 201, 255]
        );
        assert_eq!(free.verify(&regions), Ok(()));
    }
}
