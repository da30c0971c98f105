//! What becomes of each scrubbed region: it is freed, it lends its holes, or it is proposed for evacuation.
//!
//! All of it may run beside the mutators. No region is freed before all have been scrubbed, since until then dead objects
//! may refer to it. Holes can be lent sooner: to a card scan, a stale reference into one is plainly old, and so ignored.

use std::ops::ControlFlow;

use super::allocate::RegionAllocator;
use super::candidates::Candidate;
use crate::address::{Address, Span};
use crate::collect::Turn;
use crate::faults::Rare;
use crate::memory::{HoleSet, RegionIndex, RegionKind};
use crate::mutator::World;
use crate::small::sort::sort_by_key;

/// The regions between two looks at whether to yield. More keeps a pause waiting; fewer look more often.
const STEP: usize = 32;
/// While they pretenure, the mutators are kept in this many bytes of holes, so that they need not wait for the rest.
/// More gives up regions that evacuation could have freed.
const KEPT_IN_HOLES: usize = 4 << 20;
/// For that, a region must make holes of one part in this many of its garbage. Any other is better kept for evacuation.
const WORTH_LENDING: usize = 32;

/// A region or humongous run, as far as it was in the snapshot.
pub(super) struct Scrubbed {
    pub space: Span,
    pub dead: usize,
    pub holes: HoleSet,
}

impl Scrubbed {
    /// Whether so much of its garbage makes holes that are of use. Only evacuation gets the rest back.
    fn lends_one_part_in(&self, parts: usize) -> bool {
        self.holes.usable_bytes() >= self.dead / parts
    }
}

/// Which regions the policy wants evacuated.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct EvacuationCriteria {
    /// Live bytes: a region with fewer than the first is taken in any case, and none with more than the second.
    pub cheap: usize,
    pub dearest: usize,
    /// The heap's size, and the share of what is not alive that should be in free regions, beside the reserve.
    pub capacity: usize,
    pub free_share: f64,
    pub reserve: usize,
}

/// What is left in the old generation.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct OldUsage {
    pub regions: usize,
    pub live: usize,
    /// In gaps that are too short to be of use.
    pub wasted: usize,
}

impl EvacuationCriteria {
    /// The bytes of regions that should be gained. It is nothing until the need is clear, as any evacuation takes a
    /// walk. Acting sooner costs more mixed pauses; acting later risks a full collection.
    fn deficit(self, OldUsage { regions, live, wasted }: OldUsage) -> usize {
        let (free, room) = (self.capacity.saturating_sub(regions), self.capacity.saturating_sub(live));
        let wanted = self.reserve + (room as f64 * self.free_share) as usize;
        let for_regions = if free < wanted / 2 { (wanted + self.reserve).max(room / 4) - free } else { 0 };
        for_regions.max(if wasted > room / 3 * 2 { wasted - room / 4 } else { 0 })
    }
}

#[derive(Default)]
pub(super) struct CleanUp {
    /// The region that was being filled at the last remark. A mutator may be about to take from it at any time.
    filling: Option<RegionIndex>,
    /// Whether sparse regions must be held back for evacuation, even if most of their gaps would make holes.
    may_want_regions: bool,
    is_concurrent: bool,
    /// Those that have yet to be dealt with: the wholly dead, and the others.
    dead: Vec<Span>,
    mixed: Vec<Scrubbed>,
    /// Those with undropped objects, which wait for the clean-up pause. Their drops have usually run by then.
    awaiting_drops: Option<Vec<Scrubbed>>,
    /// The emptiest first, and how many of those are proposed, once that is decided.
    sparse: Vec<Candidate>,
    proposed: Option<usize>,
    dead_bytes: usize,
    wasted: usize,
}

impl CleanUp {
    /// For the pause before scrubbing.
    pub fn begin(allocator: &RegionAllocator, criteria: EvacuationCriteria, is_concurrent: bool) -> Self {
        // What is alive is not known yet, so it is taken to be half of the heap.
        let guess = OldUsage { regions: allocator.sets().old_capacity(), live: criteria.capacity / 2, wasted: 0 };
        let may_want_regions = criteria.cheap > 0 || criteria.deficit(guess) > 0;
        Self {
            filling: allocator.filling(),
            may_want_regions,
            is_concurrent,
            awaiting_drops: Some(Vec::new()),
            ..Self::default()
        }
    }

    /// Takes a region or a humongous run whose marks have been cleared.
    pub fn add(&mut self, world: &World, scrubbed: Scrubbed, is_run: bool) {
        if scrubbed.dead == scrubbed.space.len() {
            self.dead.push(scrubbed.space);
        } else {
            leave_snapshot(world, scrubbed.space);
            if let Some(awaiting_drops) = self.waiting_list(world, scrubbed.space).filter(|_| !is_run) {
                return awaiting_drops.push(scrubbed);
            }
            let is_dense = scrubbed.dead < scrubbed.space.len() / 4;
            let is_reused = match (scrubbed.lends_one_part_in(2), self.may_want_regions) {
                (true, false) => true,
                (false, true) => false,
                _ => is_dense,
            };
            // A young pause may free a run at any time.
            if is_run || is_reused && world.pretenuring.is_on() {
                self.keep(world, scrubbed);
            } else {
                self.mixed.push(scrubbed);
            }
        }
        while self.is_concurrent
            && world.pretenuring.is_on()
            && world.memory.supply()[0] < KEPT_IN_HOLES
            && let Some(scrubbed) = self.mixed.pop_if(|scrubbed| scrubbed.lends_one_part_in(WORTH_LENDING))
        {
            world.memory.hooks.count(Rare::LentWhileScrubbing);
            self.keep(world, scrubbed);
        }
    }

    /// Where to put a region off, if it has undropped objects and there is a later time.
    fn waiting_list(&mut self, world: &World, space: Span) -> Option<&mut Vec<Scrubbed>> {
        self.awaiting_drops
            .as_mut()
            .filter(|_| world.memory.undropped.any_in(space.align_outward(world.memory.region_size())))
    }

    fn keep(&mut self, world: &World, Scrubbed { space, dead, holes }: Scrubbed) {
        self.dead_bytes += dead;
        self.wasted += dead - holes.usable_bytes();
        world.memory.lend(space.start, holes);
    }

    /// Goes on until all is done or it must yield, and says which. Every region has been scrubbed.
    pub fn advance(
        &mut self,
        world: &World,
        allocator: &RegionAllocator,
        criteria: EvacuationCriteria,
        turn: Turn<'_>,
    ) -> bool {
        while !(turn.should_yield)() {
            if (0..STEP).try_for_each(|_| self.step(world, allocator, criteria)).is_break() {
                return true;
            }
        }
        false
    }

    fn step(&mut self, world: &World, allocator: &RegionAllocator, criteria: EvacuationCriteria) -> ControlFlow<()> {
        if let Some(space) = self.dead.pop() {
            match self.waiting_list(world, space) {
                Some(awaiting_drops) => {
                    awaiting_drops.push(Scrubbed { space, dead: space.len(), holes: HoleSet::default() })
                }
                None => self.free(world, allocator, space),
            }
        } else if let Some(scrubbed) = self.mixed.pop() {
            let live = scrubbed.space.len() - scrubbed.dead;
            let region = scrubbed.space.align_outward(world.memory.region_size());
            if live < criteria.dearest && self.is_closed(world, allocator, scrubbed.space) && !world.pins.any_in(region)
            {
                self.sparse.push(Candidate { region, live, dead: scrubbed.dead, holes: scrubbed.holes });
            } else {
                self.keep(world, scrubbed);
            }
        } else if self.proposed.is_none() {
            self.proposed = Some(self.propose(allocator, criteria));
        } else if let Some(spared) = (Some(self.sparse.len()) > self.proposed).then(|| self.sparse.pop()).flatten() {
            self.keep(world, Scrubbed { space: spared.region, dead: spared.dead, holes: spared.holes });
        } else {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    /// Whether the space is all of a plain old region, and nothing will be added to that or dropped in it.
    fn is_closed(&self, world: &World, allocator: &RegionAllocator, space: Span) -> bool {
        let (regions, index) = (allocator.regions(), allocator.regions().index_of(space.start));
        regions[index].kind() == RegionKind::Old
            && self.filling != Some(index)
            && regions[index].space.used() == space
            && !world.memory.undropped.any_in(regions.extent(index))
    }

    fn free(&mut self, world: &World, allocator: &RegionAllocator, space: Span) {
        let (memory, regions) = (&world.memory, allocator.regions());
        // A young pause may have freed a humongous run since.
        if memory.is_in_snapshot(space.start) {
            leave_snapshot(world, space);
            let is_run = regions[regions.index_of(space.start)].kind() == RegionKind::Humongous;
            if is_run && !memory.undropped.any_in(space) || self.is_closed(world, allocator, space) {
                allocator.free(space.start);
            } else {
                self.keep(world, Scrubbed { space, dead: space.len(), holes: HoleSet::unbatched(vec![space]) });
            }
        }
    }

    fn propose(&mut self, allocator: &RegionAllocator, criteria: EvacuationCriteria) -> usize {
        sort_by_key(&mut self.sparse, |candidate| (candidate.live, candidate.region));
        let regions = allocator.sets().old_capacity();
        let sum = |of: fn(&Candidate) -> usize| self.sparse.iter().map(of).sum::<usize>();
        let live = regions.saturating_sub(self.dead_bytes + sum(Candidate::garbage));
        let wasted = self.wasted + sum(|candidate| candidate.garbage() - candidate.holes.usable_bytes());
        let (deficit, mut gain) = (criteria.deficit(OldUsage { regions, live, wasted }), 0);
        let is_wanted = |candidate: &&Candidate| {
            gain += candidate.garbage();
            gain - candidate.garbage() < deficit || candidate.live < criteria.cheap
        };
        self.sparse.iter().take_while(is_wanted).count()
    }

    /// For the clean-up pause. Returns the regions that are worth evacuating, and the dead bytes in the others that remain.
    pub fn finish(
        mut self,
        world: &World,
        allocator: &RegionAllocator,
        criteria: EvacuationCriteria,
    ) -> (Vec<Candidate>, usize) {
        for scrubbed in self.awaiting_drops.take().unwrap_or_default() {
            self.proposed = None;
            if scrubbed.dead == scrubbed.space.len() {
                self.dead.push(scrubbed.space);
            } else {
                self.mixed.push(scrubbed);
            }
        }
        while self.step(world, allocator, criteria).is_continue() {}
        (self.sparse, self.dead_bytes)
    }
}

fn leave_snapshot(world: &World, space: Span) {
    world.memory.mark_limits.over(space).for_each(|limit| limit.set(Address::NULL));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evacuation_is_wanted_when_free_regions_run_short_or_most_of_the_room_is_wasted() {
        let criteria = EvacuationCriteria { capacity: 1000, reserve: 30, ..EvacuationCriteria::default() };
        let deficit = |regions, wasted| criteria.deficit(OldUsage { regions, live: 400, wasted });
        assert_eq!([deficit(980, 200), deficit(990, 200), deficit(900, 450)], [0, 140, 300]);
        let for_eden = EvacuationCriteria { free_share: 0.5, ..criteria };
        assert_eq!(for_eden.deficit(OldUsage { regions: 900, live: 400, wasted: 0 }), 260);
    }
}
