//! Eager reclaim: freeing a humongous object at a young pause, without marking.
//!
//! From its allocation, a humongous object is labelled `Counted`, so that references to it are treated like references
//! to young objects: their cards stay dirty and their roots stay listed. Every evacuation therefore meets all of them,
//! and an object that it did not meet is dead. One with many references is not worth that, and is left to marking. Nor
//! is one that may be the reason why a large root or cell is scanned: it pays rent for those, up to its own size.

use super::allocate::RegionAllocator;
use super::cycle::Cycle;
use crate::address::Address;
use crate::collect::Collection;
use crate::faults::Rare;
use crate::memory::Label;
use crate::small::{optional, sort::sort};
use crate::sync::lock;

/// The most references to one humongous object that every pause may have to visit. More costs every pause; fewer leave
/// more such objects for a cycle to free.
const MOST_REFERENCES: usize = 64;

/// `references` has a target for each reference to a counted object that the evacuation met, and `bulk` is the work
/// that it spent on large roots and cells.
pub(super) fn reclaim(
    collection: &mut Collection<'_>,
    allocator: &RegionAllocator,
    cycle: &Cycle,
    mut references: Vec<Address>,
    bulk: usize,
) {
    let (world, memory, regions) = (collection.world, &collection.world.memory, allocator.regions());
    let mut sets = allocator.sets();
    sort(&mut references);
    for (index, rent) in std::mem::take(&mut sets.counted) {
        let run = regions[index].space.used();
        let [first, end] = [run.start, run.end].map(|at| references.partition_point(|&target| target < at));
        let rent = rent + if first < end { bulk } else { 0 };
        if end - first > MOST_REFERENCES || rent > run.len() {
            memory.hooks.count(Rare::HumongousGivenUp);
            memory.label(run, Label::Old);
            continue;
        }
        let registrations = &mut *lock(&collection.carryover.registrations);
        let is_held = || world.pins.any_in(run) || registrations.finalizables.has_old_in(run) || cycle.needs(run);
        let is_dead = first == end && !is_held();
        if is_dead && optional::DROPS.is_enabled() {
            for dead in registrations.droppables.take_old(run) {
                collection.report.visits.drops += dead.len();
                // SAFETY: nothing refers to them.
                unsafe { collection.pending_drops.add(world, dead) };
            }
        }
        // A barrier may have logged it, and the marker must ignore that even while it still awaits its drop.
        if is_dead && memory.mark_limits.at(run.start).get() != Address::NULL {
            memory.hooks.count(Rare::ReclaimDuringMarking);
            memory.marks.clear(run);
            memory.mark_limits.over(run).for_each(|limit| limit.set(Address::NULL));
        }
        if !is_dead || memory.undropped.any_in(run) {
            sets.counted.push((index, rent));
            continue;
        }
        sets.humongous.remove(regions, index);
        sets.release(memory, regions, run);
        collection.report.eagerly_reclaimed += 1;
    }
}
