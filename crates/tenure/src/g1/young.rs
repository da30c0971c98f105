//! A pause that empties eden: young, mixed, or the one that starts marking.

use super::allocate::{Allocated, RegionAllocator, RegionDestinations};
use super::cycle::Cycle;
use super::heap_state::HeapState;
use super::humongous;
use super::policy::Policy;
use super::predictor::Sample;
use super::step::Step;
use crate::address::Span;
use crate::collect::{Collection, Cost, Evacuated, Evacuation, Run, Shortfall, promote_in_place};
use crate::events::{Cause, PauseKind};
use crate::faults::Fault;
use crate::memory::Label;
use crate::mutator::World;
use crate::small::IntoVec;

pub(super) struct YoungPause<'a, 'c> {
    pub collection: &'a mut Collection<'c>,
    pub allocator: &'a RegionAllocator,
    pub cycle: &'a mut Cycle,
    pub policy: &'a mut Policy,
}

impl YoungPause<'_, '_> {
    fn heap_state(&self) -> HeapState {
        self.cycle.heap_state(self.collection.pause.running)
    }

    pub fn run(mut self) -> Result<(), Shortfall> {
        let (before, Allocated { eden, old }) = (self.heap_state(), self.allocator.allocated());
        let (world, cause) = (&**self.collection.world, self.collection.report.cause);
        let (was_pretenuring, pretenured) = (world.pretenuring.is_on(), world.pretenuring.take_count());
        let mutator_time = self.collection.clocked(self.collection.mutator_time, eden + old + pretenured);
        self.cycle.candidates.dirty_taken_cells(&mut self.collection.carryover.logs.cards);

        // Promoting in place looks at no reference, so it cannot keep remembered sets; nor does it find what is dead.
        let may_stay = matches!(cause, Cause::Allocation | Cause::LargeAllocation | Cause::DirtyCards);
        let has_no_time = self.policy.lacks_time_for(self.collection.carryover.logs.cards.len());
        let stays = was_pretenuring || may_stay && has_no_time && !before.has_candidates;
        if !stays {
            self.collection.workers.alone_if(self.policy.is_short_probe(), || self.evacuate(eden, before));
        }
        if world.memory.hooks.strikes(Fault::Pretenuring) {
            self.policy.start_pretenuring();
        }
        if cause == Cause::Idle {
            self.policy.end_pretenuring();
        }
        if stays || self.policy.is_pretenuring(self.heap_state()) {
            self.promote_in_place();
        }
        self.collection.report.promoted += pretenured;

        let (after, promoted) = (self.heap_state(), self.collection.report.promoted);
        self.policy.note_interval(eden + old + pretenured, promoted + old, mutator_time, after);
        if self.collection.report.kind == PauseKind::ConcurrentStart {
            self.cycle.start(self.collection, self.policy);
        }
        let (region, room) = (self.allocator.regions().size(), after.available + after.holes());
        let is_stuck =
            self.collection.report.evacuation_failed && after.available < 2 * region || stays && room < region;
        if is_stuck && self.policy.has_time_for_full(after.occupied()) { Err(Shortfall) } else { Ok(()) }
    }

    /// Makes all that is young or counted plainly old.
    fn promote_in_place(&mut self) {
        let (memory, regions) = (&self.collection.world.memory, self.allocator.regions());
        let young: Vec<Span> =
            self.allocator.take_young().into_iter().map(|index| regions[index].space.used()).collect_vec();
        promote_in_place(self.collection, &young);
        self.policy.note_promotion_in_place();
        let mut sets = self.allocator.sets();
        young.iter().for_each(|&used| sets.enlist_used(regions, used, false));
        // The new old regions may refer to any humongous object, and have no dirty card to show it.
        sets.counted.drain(..).for_each(|(index, _)| memory.label(regions.extent(index), Label::Old));
    }

    fn evacuate(&mut self, eden: usize, before: HeapState) {
        let (collection, allocator) = (&mut *self.collection, self.allocator);
        let (memory, regions, kind) = (&collection.world.memory, allocator.regions(), collection.report.kind);
        let mut sources: Vec<Span> = allocator.take_young().into_iter().map(|index| regions.span(index)).collect_vec();
        let (mut referrers, mut old_live) = (Vec::new(), 0);
        if kind == PauseKind::Mixed {
            let budget = self.policy.mixed_budget(eden, collection.carryover.logs.cards.len(), before);
            for (candidate, set) in self.cycle.candidates.take(budget) {
                allocator.sets().old.remove(regions, regions.index_of(candidate.region.start));
                memory.label(candidate.region, Label::Evacuating);
                sources.push(candidate.region);
                referrers.push(set);
                old_live += candidate.live;
            }
        }
        Span::coalesce(&mut sources);

        // Marking starts from an empty young generation, so that the snapshot lies wholly in regions that stay put.
        // So does pretenuring, which a probe will most likely go back to.
        let keeps_young = kind != PauseKind::ConcurrentStart && !self.policy.is_probing();
        let (tenuring_threshold, survivor_capacity) =
            if keeps_young { self.policy.survivor_plan(eden) } else { (0, 0) };
        let spaces = RegionDestinations { allocator, survivor_regions: survivor_capacity.div_ceil(regions.size()) };
        let evacuation = Evacuation {
            sources: &sources,
            referrers: &referrers,
            remembered: before.has_candidates.then(|| self.cycle.candidates.sets()),
            spaces: &spaces,
            tenuring_threshold,
            old_bytes: keeps_young.then_some(before.old),
        };
        let mut evacuated = evacuation.run(collection);
        spaces.close();

        release(collection.world, allocator, &sources, &evacuated.kept);
        // With nowhere to copy to, each of them would only fail in turn.
        if collection.report.evacuation_failed && allocator.sets().available() == 0 {
            self.cycle.candidates.give_up_all();
        }
        self.cycle.candidates.prune();
        let references = std::mem::take(&mut evacuated.counted_references);
        humongous::reclaim(collection, allocator, self.cycle, references, evacuated.bulk.work);
        collection.end_phase(Step::FreeRegions);

        let promoted = evacuated.tenured.saturating_sub(old_live);
        collection.report.promoted = promoted;
        let sample = sample_of(collection, &evacuated, eden, old_live, before.survivors);
        collection.report.ages = Some(self.policy.note_evacuation(sample, evacuated.ages, promoted, survivor_capacity));
    }
}

/// Frees the evacuated regions, but for those in which something has stayed.
fn release(world: &World, allocator: &RegionAllocator, sources: &[Span], kept: &[Run]) {
    let (regions, mut sets) = (allocator.regions(), allocator.sets());
    kept.iter().for_each(|run| sets.enlist_used(regions, run.span, run.is_young));
    sets.note_kept_young(&world.memory);
    let kept: Vec<Span> = kept.iter().map(|run| run.span).collect_vec();
    sources.iter().flat_map(|source| source.without(&kept)).for_each(|free| sets.release(&world.memory, regions, free));
}

fn sample_of(
    collection: &Collection<'_>,
    evacuated: &Evacuated,
    eden: usize,
    old_live: usize,
    survivors: usize,
) -> Sample {
    let (report, copied) = (&collection.report, evacuated.copying.work);
    // Promoted bytes are put down to the survivor regions first, since those have outlived one pause already.
    let from_eden = copied.saturating_sub(old_live + survivors).max(evacuated.ages[1]);
    let Evacuated { copying, card_scanning, bulk, bookkeeping, .. } = *evacuated;
    // What the evacuation has not put down to anything else is taken to be fixed too.
    let time = collection.started.elapsed().saturating_sub(copying.time + card_scanning.time + bookkeeping.time);
    // A thread that was very late says little about the next stop, and no size of eden would have made up for it.
    let time = time + report.time_to_safepoint.min(collection.world.options.pause_goal / 4);
    let clocked = |cost: Cost| collection.clocked(cost.time, cost.work);
    Sample {
        eden,
        eden_survivors: from_eden.min(eden),
        copied,
        work: evacuated.young_work(old_live),
        dirty_cards: evacuated.dirty_cards,
        scanned_cards: evacuated.cards,
        card_time: clocked(card_scanning),
        copy_time: clocked(copying),
        bookkeeping_time: clocked(bookkeeping),
        fixed_time: clocked(Cost { time, ..bulk }),
        is_mixed: report.kind == PauseKind::Mixed,
        failed: report.evacuation_failed,
    }
}
