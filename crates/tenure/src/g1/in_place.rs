//! Promoting the young generation without copying it.
//!
//! When most of eden survives, evacuation frees little, and only moves the data once more. Relabelling
//! the regions as old has the same effect. With nothing young left, no card or root needs looking at either: the pause
//! only records where the objects start. What garbage there was waits for marking.

use super::Shared;
use crate::address::Span;
use crate::collect::{Collection, Reach};
use crate::memory::Label;
use crate::sync::lock;

impl Shared {
    /// There are no islands and no candidates.
    pub(super) fn promote_in_place(&self, collection: &mut Collection<'_>) {
        let (memory, regions) = (&self.world.memory, &self.regions);
        let young: Vec<Span> = self.take_young_regions().into_iter().map(|index| regions[index].space.used()).collect();
        collection.workers.fold(&young, young.len() > 2, |(): &mut (), &used| {
            memory.label(regions.span(regions.index_of(used.start)), Label::Old);
            // SAFETY: the mutators have retired their buffers, so the region is walkable.
            unsafe { memory.adopt_old(used, drop) };
        });

        lock(&self.policy).note_promotion_in_place(young.iter().map(|used| (regions.index_of(used.start), used.len())));
        let sets = &mut *lock(&self.sets);
        young.iter().for_each(|&used| sets.enlist_old(regions, used));
        // The new old regions may refer to any humongous object, and have no dirty card to show it.
        sets.humongous.members(regions).for_each(|index| memory.label(regions.extent(index), Label::Old));
        collection.ledger.clean_cards(memory);
        for root in collection.take_roots(Reach::Watched) {
            root.unlist(&mut collection.ledger.logs.roots);
        }
        collection.ledger.droppables.refile(memory, Reach::Watched, |object| *object);
        collection.ledger.finalizables.refile(memory, Reach::Watched, |entry| entry.object);
        collection.report.promoted = young.iter().map(|used| used.len()).sum();
        collection.end_phase("Promote In Place");
    }
}
