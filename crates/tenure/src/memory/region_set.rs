//! Sets of regions that keep their own totals.
//!
//! A region is in at most one set, and records which, so a double add or a remove from the wrong set is caught where it
//! happens. A failed check names the set and prints all its figures.

use std::fmt;
use std::ops::{AddAssign, SubAssign};
use std::sync::atomic::Ordering::Relaxed;

use super::{HeapRegions, RegionIndex};
use crate::address::WORD;
use crate::events::RegionSetReport;
use crate::small::ensure;

/// Which set a region belongs to. Lists with the same identity can be spliced into one another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum SetId {
    Free = 1,
    Eden,
    Survivor,
    Old,
    Humongous,
}

impl SetId {
    fn name(self) -> &'static str {
        ["Free", "Eden", "Survivor", "Old", "Humongous"][self as usize - 1]
    }
}

/// The figures of some regions. A worker keeps a private one as a proxy for a set that it may not lock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    /// Members; a humongous run counts once.
    pub length: usize,
    pub regions: usize,
    pub capacity: usize,
    pub used: usize,
}

impl Tally {
    fn of(regions: &HeapRegions, index: RegionIndex) -> Self {
        let capacity = regions.extent(index).len();
        let used = regions[index].counted_words.load(Relaxed) as usize * WORD;
        Self { length: 1, regions: capacity / regions.size(), capacity, used }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.length += other.length;
        self.regions += other.regions;
        self.capacity += other.capacity;
        self.used += other.used;
    }
}

impl SubAssign for Tally {
    fn sub_assign(&mut self, other: Self) {
        self.length -= other.length;
        self.regions -= other.regions;
        self.capacity -= other.capacity;
        self.used -= other.used;
    }
}

/// A set that keeps totals only.
pub(crate) struct RegionSet {
    id: SetId,
    totals: Tally,
}

impl RegionSet {
    pub fn new(id: SetId) -> Self {
        Self { id, totals: Tally::default() }
    }

    pub fn totals(&self) -> Tally {
        self.totals
    }

    pub fn add(&mut self, regions: &HeapRegions, index: RegionIndex) {
        let region = &regions[index];
        let holder = region.set.swap(self.id as u8, Relaxed);
        ensure!(holder == 0, "{self}: {index:?} is added, but is already in set {holder}");
        region.counted_words.store((region.space.used().len() / WORD) as u64, Relaxed);
        self.totals += Tally::of(regions, index);
    }

    pub fn remove(&mut self, regions: &HeapRegions, index: RegionIndex) {
        let mut proxy = Tally::default();
        self.remove_with_proxy(regions, index, &mut proxy);
        self.update_from_proxy(proxy);
    }

    /// Removes a member without writing to the set, so that workers can do it at once. Its figures go to `proxy`.
    pub fn remove_with_proxy(&self, regions: &HeapRegions, index: RegionIndex, proxy: &mut Tally) {
        let holder = regions[index].set.swap(0, Relaxed);
        ensure!(holder == self.id as u8, "{self}: {index:?} is removed, but is in set {holder}");
        *proxy += Tally::of(regions, index);
    }

    pub fn update_from_proxy(&mut self, proxy: Tally) {
        self.totals -= proxy;
    }

    /// Counts what has been allocated in a member since it was added.
    pub fn recount(&mut self, regions: &HeapRegions, index: RegionIndex) {
        self.remove(regions, index);
        self.add(regions, index);
    }

    pub fn members<'a>(&self, regions: &'a HeapRegions) -> impl Iterator<Item = RegionIndex> + use<'a> {
        let id = self.id as u8;
        regions.indices().filter(move |&index| regions[index].set.load(Relaxed) == id)
    }

    /// Checks the totals against the regions themselves.
    pub fn verify(&self, regions: &HeapRegions) -> Result<(), String> {
        let mut found = Tally::default();
        for index in self.members(regions) {
            if format!("{:?}", regions[index].kind()) != self.id.name() {
                return Err(format!("{self}: {index:?} is of the kind {:?}", regions[index].kind()));
            }
            found += Tally { used: regions[index].space.used().len(), ..Tally::of(regions, index) };
        }
        if found == self.totals { Ok(()) } else { Err(format!("{self}: its members add up to {found:?}")) }
    }

    pub fn report(&self) -> RegionSetReport {
        let Tally { length, regions, capacity, used } = self.totals;
        RegionSetReport { name: self.id.name(), length, regions, capacity, used }
    }
}

impl fmt::Display for RegionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RegionSetReport { name, length, regions, capacity, used } = self.report();
        write!(f, "[{name} set {}] length {length}, regions {regions}, capacity {capacity}, used {used}", self.id as u8)
    }
}

/// A set that links its members through the regions. Everything but iteration takes constant time.
pub(crate) struct RegionList {
    set: RegionSet,
    front: Option<RegionIndex>,
    back: Option<RegionIndex>,
}

impl RegionList {
    pub fn new(id: SetId) -> Self {
        Self { set: RegionSet::new(id), front: None, back: None }
    }

    pub fn len(&self) -> usize {
        self.set.totals.length
    }

    pub fn set(&self) -> &RegionSet {
        &self.set
    }

    pub fn recount(&mut self, regions: &HeapRegions, index: RegionIndex) {
        self.set.recount(regions, index);
    }

    pub fn push_back(&mut self, regions: &HeapRegions, index: RegionIndex) {
        self.set.add(regions, index);
        self.link(regions, self.back, Some(index));
        self.link(regions, Some(index), None);
    }

    /// Moves all of `other` in after a member, or with `None` to the front.
    pub fn splice_after(&mut self, regions: &HeapRegions, previous: Option<RegionIndex>, other: Self) {
        ensure!(self.set.id == other.set.id, "{}: cannot take over {}", self.set, other.set);
        if other.front.is_some() {
            let next = previous.map_or(self.front, |previous| regions[previous].next.get());
            self.link(regions, previous, other.front);
            self.link(regions, other.back, next);
            self.set.totals += other.set.totals;
        }
    }

    pub fn pop_front(&mut self, regions: &HeapRegions) -> Option<RegionIndex> {
        self.front.inspect(|&index| self.remove(regions, index))
    }

    pub fn remove(&mut self, regions: &HeapRegions, index: RegionIndex) {
        self.set.remove(regions, index);
        self.link(regions, regions[index].previous.get(), regions[index].next.get());
    }

    /// Makes `second` follow `first`; `None` stands for an end of the list.
    fn link(&mut self, regions: &HeapRegions, first: Option<RegionIndex>, second: Option<RegionIndex>) {
        match first {
            Some(first) => regions[first].next.set(second),
            None => self.front = second,
        }
        match second {
            Some(second) => regions[second].previous.set(first),
            None => self.back = first,
        }
    }

    /// The members from the front, or from the back.
    pub fn iter_from<'a>(&self, regions: &'a HeapRegions, back: bool) -> impl Iterator<Item = RegionIndex> + use<'a> {
        let step = move |&index: &RegionIndex| if back { &regions[index].previous } else { &regions[index].next }.get();
        std::iter::successors(if back { self.back } else { self.front }, step)
    }

    /// Checks the totals and the links against the regions themselves.
    pub fn verify(&self, regions: &HeapRegions) -> Result<(), String> {
        self.set.verify(regions)?;
        let (mut previous, mut length) = (None, 0);
        for index in self.iter_from(regions, false).take(self.len() + 1) {
            if regions[index].previous.get() != previous || regions[index].set.load(Relaxed) != self.set.id as u8 {
                return Err(format!("{}: {index:?} is wrongly linked after {previous:?}", self.set));
            }
            (previous, length) = (Some(index), length + 1);
        }
        if (previous, length) != (self.back, self.len()) {
            return Err(format!("{}: its links reach {length} regions and end at {previous:?}", self.set));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Span;
    use crate::memory::{Memory, RegionKind};

    fn regions_of(kind: RegionKind) -> (Memory, HeapRegions) {
        let memory = Memory::for_test(2 << 20);
        let regions = HeapRegions::new(&memory).unwrap();
        regions.indices().for_each(|index| regions[index].set_kind(kind));
        (memory, regions)
    }

    #[test]
    fn lists_keep_their_order_through_removal_and_splicing() {
        let (_memory, regions) = regions_of(RegionKind::Free);
        let mut lists = [RegionList::new(SetId::Free), RegionList::new(SetId::Free)];
        (0..6).for_each(|index| lists[index as usize / 3].push_back(&regions, RegionIndex(index)));
        let [mut list, other] = lists;
        list.splice_after(&regions, Some(RegionIndex(2)), other);
        list.remove(&regions, RegionIndex(3));
        assert_eq!(list.pop_front(&regions), Some(RegionIndex(0)));
        assert_eq!(list.iter_from(&regions, false).map(|index| index.0).collect::<Vec<_>>(), [1, 2, 4, 5]);
        assert_eq!(list.verify(&regions), Ok(()));
    }

    #[test]
    fn a_humongous_run_is_one_member_of_several_regions_and_a_proxy_settles_later() {
        let (memory, regions) = regions_of(RegionKind::Humongous);
        let run = Span::at(memory.span.start, 2 * regions.size() + 64);
        regions[RegionIndex(0)].space.occupy(run, run.end);
        let mut set = RegionSet::new(SetId::Humongous);
        set.add(&regions, RegionIndex(0));
        assert_eq!(set.totals(), Tally { length: 1, regions: 3, capacity: 3 * regions.size(), used: run.len() });

        let mut proxy = Tally::default();
        set.remove_with_proxy(&regions, RegionIndex(0), &mut proxy);
        let complaint = set.verify(&regions).unwrap_err();
        assert!(
            complaint.starts_with("[Humongous set 5] length 1, regions 3, capacity 196608, used 131136"),
            "{complaint}"
        );
        set.update_from_proxy(proxy);
        assert_eq!((set.verify(&regions), set.totals()), (Ok(()), Tally::default()));
    }

    #[test]
    #[should_panic(expected = "is added, but is already in set 4")]
    fn a_double_add_is_caught() {
        let (_memory, regions) = regions_of(RegionKind::Old);
        let mut set = RegionSet::new(SetId::Old);
        (0..2).for_each(|_| set.add(&regions, RegionIndex(1)));
    }

    #[test]
    #[should_panic(expected = "is removed, but is in set 4")]
    fn a_remove_from_the_wrong_set_is_caught() {
        let (_memory, regions) = regions_of(RegionKind::Old);
        RegionSet::new(SetId::Old).add(&regions, RegionIndex(1));
        RegionSet::new(SetId::Humongous).remove(&regions, RegionIndex(1));
    }
}
