//! An evacuating pause: young, mixed, or the one that starts marking.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Shared;
use super::allocate::RegionDestinations;
use super::cycle::Cycle;
use super::predictor::Sample;
use super::sets::make_free;
use crate::address::Address;
use crate::collect::{Collection, Evacuated, Evacuation, Reach, Shortfall, repair};
use crate::events::{Cause, PauseKind, WorkerReport};
use crate::memory::{CARD, Label, RegionIndex, RegionKind, RegionList, SetId};
use crate::sync::lock;

/// Freeing this many regions at once is worth sorting the free list for.
const MANY_REGIONS: usize = 32;

impl Shared {
    pub(super) fn collect_young(&self, collection: &mut Collection<'_>, cycle: &mut Cycle) -> Result<(), Shortfall> {
        let (memory, kind) = (&self.world.memory, collection.report.kind);
        let (eden, humongous) = (self.eden_used.load(Relaxed), self.humongous_allocated.load(Relaxed));
        let mutator_time = collection.clocked(collection.mutator_time, eden + humongous);
        let old_before = self.situation(cycle, 0).old.saturating_sub(humongous);
        self.close_eden();
        cycle
            .candidates
            .unscanned_cells
            .drain(..)
            .for_each(|cell| memory.cards.dirty(cell, &mut collection.ledger.logs.cards));

        // Promoting in place looks at no reference, so it cannot keep remembered sets; nor does it find what is dead.
        let may_stay =
            matches!(collection.report.cause, Cause::Allocation | Cause::DirtyCards) && cycle.candidates.is_empty();
        if may_stay && memory.islands.all().is_empty() && lock(&self.policy).take_promotion_in_place(eden) {
            self.promote_in_place(collection);
        } else {
            self.evacuate(collection, cycle, eden);
        }
        let situation = self.situation(cycle, 0);
        lock(&self.policy).note_interval(eden + humongous, situation.old.saturating_sub(old_before), mutator_time);
        if kind == PauseKind::ConcurrentStart {
            self.start_marking(collection, cycle);
        }
        let is_stuck = collection.report.evacuation_failed && situation.available < 2 * self.regions.size();
        if is_stuck { Err(Shortfall) } else { Ok(()) }
    }

    /// Takes every young region out of its set.
    pub(super) fn take_young_regions(&self) -> Vec<RegionIndex> {
        let mut sets = lock(&self.sets);
        sets.island_regions.clear();
        sets.survivor_destination = None;
        let (mut eden, mut survivor) = (sets.eden.take(), sets.survivor.take());
        // Eden's first region comes last, so that it goes back on top of the free list.
        std::iter::from_fn(|| survivor.pop_back(&self.regions).or_else(|| eden.pop_back(&self.regions))).collect()
    }

    fn evacuate(&self, collection: &mut Collection<'_>, cycle: &mut Cycle, eden: usize) {
        let (memory, regions, kind) = (&self.world.memory, &self.regions, collection.report.kind);
        let situation = self.situation(cycle, collection.pause.running);
        let mut collected = self.take_young_regions();
        let (mut old_live, dirty_cards) = (0, collection.ledger.logs.cards.len());
        if kind == PauseKind::Mixed {
            collection
                .pins
                .iter()
                .for_each(|pin| cycle.candidates.give_up(memory, regions, regions.index_of(pin.address())));
            let policy = lock(&self.policy);
            for candidate in cycle.candidates.take(policy.mixed_budget(eden, dirty_cards, situation)) {
                lock(&self.sets).old.remove(regions, candidate.index);
                memory.label(regions.span(candidate.index), Label::Evacuating);
                candidate.cards.iter().for_each(|&card| {
                    memory.cards.dirty(memory.cards.span_of(card).start, &mut collection.ledger.logs.cards)
                });
                old_live += candidate.live;
                collected.push(candidate.index);
            }
        }

        // Marking starts from an empty young generation, so that the snapshot lies wholly in regions that stay put.
        let (threshold, survivor_capacity) =
            if kind == PauseKind::ConcurrentStart { (0, 0) } else { lock(&self.policy).survivor_plan(eden) };
        let spaces = RegionDestinations { shared: self, survivor_regions: survivor_capacity.div_ceil(regions.size()) };
        let reach = if kind == PauseKind::Mixed { Reach::All } else { Reach::Watched };
        let old_space_at = |address: Address| {
            let region = &regions[regions.holder_of(address)];
            let is_old = matches!(region.kind(), RegionKind::Old | RegionKind::Humongous);
            (is_old && memory.granules.label_of(address) != Label::Evacuating).then(|| region.space.used())
        };
        // A card that is scanned only for a remembered set's sake has not been written since its references were
        // remembered, unless it has room for copies.
        let mut unchanged = collection.ledger.logs.cards[dirty_cards..].to_vec();
        unchanged.retain(|&card| {
            let card = memory.cards.span_of(card);
            old_space_at(card.start).is_some_and(|used| used.covers(card))
        });
        unchanged.sort_unstable();
        let mut evacuated =
            Evacuation { spaces: &spaces, tenuring_threshold: threshold, reach }.run(collection, old_space_at);

        self.release(collection, &collected, &mut evacuated);
        for on_one_card in evacuated.candidate_references.chunk_by(|a, b| a.1 == b.1) {
            if unchanged.binary_search(&on_one_card[0].1).is_err() {
                on_one_card.iter().for_each(|&(target, card)| cycle.candidates.remember(memory, regions, target, card));
            }
        }
        cycle.candidates.prune(memory, regions, lock(&self.policy).capacity());
        self.reclaim_humongous(collection, cycle, std::mem::take(&mut evacuated.humongous_references));
        collection.end_phase("Free Regions");

        let promoted = evacuated.tenured.saturating_sub(old_live);
        collection.report.promoted = promoted;
        let sample = sample_of(collection, &evacuated, eden, dirty_cards, old_live, situation.survivors);
        let ages = lock(&self.policy).note_evacuation(sample, evacuated.ages, promoted, survivor_capacity);
        collection.report.ages = Some(ages);
    }

    /// Frees the evacuated regions. One where objects were retained becomes old, and one with islands stays eden.
    fn release(&self, collection: &mut Collection<'_>, collected: &[RegionIndex], evacuated: &mut Evacuated) {
        let (memory, regions, sets) = (&self.world.memory, &self.regions, &mut *lock(&self.sets));
        sets.recount_destinations(regions);
        sets.survivor_destination = None;
        sets.survivor.iter_from(regions, false).for_each(|index| memory.label(regions.span(index), Label::Young));

        let repaired = collection.workers.fold(&evacuated.failed, evacuated.failed.len() > 2, |cards, &start| {
            let span = regions.span(regions.index_of(start));
            memory.label(span, Label::Old);
            // SAFETY: the evacuation is over, and the whole region is committed.
            unsafe { repair(memory, span, cards) };
        });
        collection.ledger.logs.cards.extend(repaired.into_iter().flatten());
        evacuated.settle_islands(collection);

        let mut freed = RegionList::new(SetId::Free);
        for &index in collected {
            let span = regions.span(index);
            if evacuated.failed.binary_search(&span.start).is_ok() {
                sets.enlist_old(regions, span);
            } else if memory.islands.first_in(span).is_some() {
                sets.enlist(memory, regions, index, RegionKind::Eden);
                sets.island_regions.push(index);
            } else {
                make_free(memory, regions, index, &mut freed);
            }
        }
        sets.free.append(regions, freed);
        if collected.len() > MANY_REGIONS || collection.report.kind == PauseKind::Mixed {
            sets.sort_free_list(regions);
        }
    }
}

/// Divides the pause's time so far among cards, copying and the rest.
fn sample_of(
    collection: &Collection<'_>,
    evacuated: &Evacuated,
    eden: usize,
    dirty_cards: usize,
    old_live: usize,
    old_survivors: usize,
) -> Sample {
    // Promoted bytes are put down to the survivor regions first, since those have outlived one pause already.
    let from_eden = evacuated.copied().saturating_sub(old_live + old_survivors).max(evacuated.ages[1]);
    let report = &collection.report;
    let phase = |name| report.phases.iter().find(|phase| phase.0 == name).map_or(Duration::ZERO, |phase| phase.1);
    let mean = |time: fn(&WorkerReport) -> Duration| {
        report.workers.iter().map(time).sum::<Duration>() / report.workers.len() as u32
    };
    let (card_scanning, root_finding) = (mean(|worker| worker.card_scanning), mean(|worker| worker.root_finding));
    let card_time = phase("Prepare") + card_scanning;
    let copy_time = phase("Evacuate").saturating_sub(card_scanning + root_finding);
    let other_time = collection.started.elapsed().saturating_sub(card_time + copy_time);
    Sample {
        eden,
        eden_survivors: from_eden.min(eden),
        copied: evacuated.copied(),
        work: evacuated.work().saturating_sub(old_live + evacuated.cards.saturating_sub(dirty_cards) * CARD / 2),
        dirty_cards,
        scanned_cards: evacuated.cards,
        card_time: collection.clocked(card_time, evacuated.cards * CARD / 2),
        copy_time: collection.clocked(copy_time, evacuated.copied()),
        other_time: collection.clocked(other_time, evacuated.root_slots * 8),
        is_mixed: report.kind == PauseKind::Mixed,
        failed: report.evacuation_failed,
    }
}
