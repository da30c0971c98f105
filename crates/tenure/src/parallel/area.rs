//! A space that flows round the runs in its range.
//!
//! A young one leaves out what it has leapt over. The old one takes it in: the gaps become holes, and the runs its own.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::runs::Runs;
use crate::address::{Address, AtomicAddress, Span};
use crate::faults::Rare;
use crate::memory::{Label, Memory, SMALLEST_HOLE, Space, Sweep};
use crate::object;
use crate::sync::{Padded, lock};

#[derive(Default)]
pub(super) struct Area {
    /// Its limit is the next run, or the area's own.
    space: Padded<Space>,
    limit: AtomicAddress,
    /// In address order.
    left_out: Mutex<Vec<Span>>,
    left_out_bytes: AtomicUsize,
}

impl Area {
    /// Empties the area and gives it `range`. Nobody is allocating in it.
    pub fn reset(&self, range: Span) {
        self.occupy(Span::at(range.start, 0), range.end);
    }

    /// Makes `used` its contents, with room to grow to `limit`. Nobody is allocating in it.
    pub fn occupy(&self, used: Span, limit: Address) {
        self.space.occupy(used, used.end);
        self.limit.set(limit);
        if self.left_out_bytes.swap(0, Relaxed) > 0 {
            lock(&self.left_out).clear();
        }
    }

    /// Takes over the contents of `other`, which must be reset before it is used again.
    pub fn take_over(&self, other: &Self) {
        self.occupy(other.hull(), other.limit.get());
        self.left_out_bytes.store(other.left_out_bytes.load(Relaxed), Relaxed);
        std::mem::swap(&mut *lock(&self.left_out), &mut *lock(&other.left_out));
    }

    /// Moves the limit, though not below what is already prepared. Nobody is allocating in the area.
    pub fn set_limit(&self, limit: Address) {
        self.limit.set(limit.max(self.prepared_end()));
    }

    /// From its bottom to its top.
    pub fn hull(&self) -> Span {
        self.space.used()
    }

    pub fn used(&self) -> usize {
        self.hull().len().saturating_sub(self.left_out_bytes.load(Relaxed))
    }

    /// What it uses, in address order.
    pub fn pieces(&self) -> Vec<Span> {
        self.hull().without(&lock(&self.left_out)).collect()
    }

    /// Everything that it may grow into.
    pub fn range(&self) -> Span {
        let bottom = self.hull().start;
        Span::new(bottom, self.limit.get().max(bottom))
    }

    pub fn prepared_end(&self) -> Address {
        self.space.prepared_end()
    }

    fn vacant(&self) -> Span {
        let top = self.hull().end;
        Span::new(top, self.limit.get().max(top))
    }

    pub fn free(&self, runs: &Runs) -> usize {
        runs.free_in(self.vacant())
    }

    /// Whether `bytes` are free in one piece.
    pub fn has_room(&self, runs: &Runs, bytes: usize) -> bool {
        bytes == 0 || runs.first_gap(self.vacant(), bytes).is_some()
    }

    #[inline]
    pub fn allocate(&self, least: usize, desired: usize) -> Option<Span> {
        self.space.allocate(least, desired)
    }

    pub fn give_back(&self, unused: Span) -> bool {
        self.space.give_back(unused)
    }

    /// As `allocate`, preparing more memory with `label` if need be. The caller holds the lock that guards growth.
    pub fn allocate_growing(
        &self,
        memory: &Memory,
        runs: &Runs,
        label: Label,
        least: usize,
        desired: usize,
    ) -> Option<Span> {
        loop {
            // A request that is going to fail must not use up the area.
            let gap = runs.first_gap(self.vacant(), least)?;
            if gap.start > self.prepared_end() {
                self.leap(memory, runs, label, gap.start)?;
            }
            self.space.set_limit(gap.end);
            match self.space.allocate_growing(memory, label, least, desired) {
                // Other threads have taken from the gap meanwhile.
                None if self.space.free() < least => {}
                granted => return granted,
            }
        }
    }

    fn leap(&self, memory: &Memory, runs: &Runs, label: Label, to: Address) -> Option<()> {
        memory.hooks.count(Rare::RunSteppedOver);
        let passed = Span::new(self.prepared_end(), to);
        if label.is_young() {
            // SAFETY: the leap has made it ours, and it is committed.
            unsafe { object::fill(self.space.leap_to(to)) };
            lock(&self.left_out).push(passed);
            self.left_out_bytes.fetch_add(passed.len(), Relaxed);
            return Some(());
        }
        for gap in passed.without(runs.all()) {
            memory.commit(gap).ok()?;
            memory.label(gap, label);
        }
        let mut sweep = Sweep::new(memory, SMALLEST_HOLE);
        // SAFETY: as above. No walk goes beyond the top that the area had when its pause began.
        Span::new(self.space.leap_to(to).start, to).without(runs.all()).for_each(|gap| unsafe { sweep.gap(gap) });
        sweep.offer();
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::Run;

    /// An area over a whole heap, whose second and fourth regions are runs.
    fn area_with_runs(memory: &Memory) -> (Area, Runs, impl Fn(usize) -> Span) {
        let region = |index| Span::at(memory.span.start + index * memory.region_size(), memory.region_size());
        let area = Area::default();
        area.reset(memory.span);
        (
            area,
            Runs::new([1, 3].into_iter().map(|index| Run { span: region(index), is_young: false }), Vec::new()),
            region,
        )
    }

    #[test]
    fn a_young_area_leaves_out_what_it_leaps_over_and_a_refusal_wastes_nothing() {
        let memory = Memory::for_test(2 << 20);
        let (area, runs, region) = area_with_runs(&memory);
        let allocate = |least, desired| area.allocate_growing(&memory, &runs, Label::Young, least, desired);
        assert_eq!(allocate(2 << 20, 2 << 20), None);
        assert_eq!([(); 2].map(|()| allocate(8, 1 << 20).unwrap()), [region(0), region(2)]);
        assert_eq!((area.pieces(), area.used()), (vec![region(0), region(2)], 2 * memory.region_size()));
    }

    #[test]
    fn an_old_area_makes_holes_of_what_it_leaps_over() {
        let memory = Memory::for_test(2 << 20);
        let (area, runs, region) = area_with_runs(&memory);
        let allocate = |bytes| area.allocate_growing(&memory, &runs, Label::Old, bytes, bytes).unwrap();
        allocate(64);
        assert_eq!(allocate(2 * memory.region_size()).start, region(4).start);
        assert_eq!(memory.old_holes.bytes(), 2 * memory.region_size() - 64);
    }
}
