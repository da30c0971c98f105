//! The Parallel collector: a copying young generation and a compacted old one, all in stop-the-world pauses.
//!
//! ```text
//! [ old ->            | eden ->      :trigger    | from | to ]
//! ```
//!
//! The spaces share one reservation, and their boundaries are drawn anew after every pause, when eden is empty. Memory
//! is committed as the spaces grow into it, so a boundary costs nothing until it is used; the heap's size is only a
//! budget that sets eden's trigger and the time of the next full collection.

mod area;
mod eden;
mod layout;
mod policy;
#[cfg(test)]
mod properties;
mod runs;
#[cfg(all(test, target_pointer_width = "64"))]
mod simulation;
mod spaces;

use std::io;
use std::sync::{Arc, Mutex};

use self::policy::{Policy, Sizes};
use self::spaces::Spaces;
use crate::address::Span;
use crate::collect::{Collection, Collector, Compaction, Evacuation, PausePlan, Phase, Shortfall, Tenuring};
use crate::events::{Cause, PauseKind, Usage};
use crate::faults::Rare;
use crate::memory::{CARD, Label};
use crate::mutator::{Allocator, Grant, Pause, World};
use crate::small::{optional, sort::sort};
use crate::sync::lock;

pub(crate) struct Parallel {
    world: Arc<World>,
    spaces: Spaces,
    state: Mutex<State>,
}

struct State {
    policy: Policy,
    tenuring: Tenuring,
    sizes: Sizes,
}

impl Parallel {
    pub fn new(world: Arc<World>) -> Self {
        let state = State {
            policy: Policy::new(&world.options, world.max_heap()),
            tenuring: Tenuring::new(&world.options),
            sizes: Sizes::default(),
        };
        let parallel = Self { spaces: Spaces::new(Arc::clone(&world)), state: Mutex::new(state), world };
        parallel.plan_interval(&mut lock(&parallel.state), 1, 0);
        parallel
    }

    /// Sizes the spaces for the next interval. Eden and the to-space are empty.
    fn plan_interval(&self, state: &mut State, threads: usize, need: usize) {
        let used = self.spaces.old_bytes() + self.spaces.survivor_bytes();
        state.sizes = state.policy.sizes(used, self.world.room_for_objects(), threads);
        self.spaces.lay_out(state.sizes, need);
        // A card costs a pause time and memory, so only a share of the heap's may be dirty. A smaller share makes more
        // pauses.
        self.world.allow_cards(if state.sizes.next_is_full {
            usize::MAX
        } else {
            (self.world.max_heap() / CARD / 8).max(1 << 16)
        });
    }

    /// Gives back committed memory that the heap's size no longer covers.
    fn shrink(&self, capacity: usize) {
        let memory = &self.world.memory;
        if memory.region_table.committed_bytes() > capacity / 4 * 5 + 6 * memory.region_size() {
            self.spaces.shrink_to(capacity.max(self.spaces.least_size()));
        }
    }

    fn collect_young(&self, collection: &mut Collection<'_>, state: &mut State) -> Result<(), Shortfall> {
        let (eden_used, survivor_capacity) = (self.spaces.eden.used(), self.spaces.survivor_capacity());
        let destinations = self.spaces.destinations();
        let evacuation = Evacuation {
            sources: &self.spaces.young(),
            referrers: &[],
            remembered: None,
            spaces: &destinations,
            tenuring_threshold: state.tenuring.threshold(),
            old_bytes: Some(self.spaces.old_bytes()),
        };
        let evacuated = evacuation.run(collection);
        destinations.close(&evacuated.kept);
        if collection.report.evacuation_failed {
            state.policy.note_failure(eden_used, evacuated.copying.work);
            return Err(Shortfall);
        }
        collection.report.ages = Some(state.tenuring.adapt(evacuated.ages, evacuated.tenured, survivor_capacity));
        state.policy.note_young(eden_used, evacuated.copying.work, evacuated.young_work(0));
        Ok(())
    }

    fn collect_full(&self, collection: &mut Collection<'_>, state: &mut State) {
        let (young, eden) = (self.spaces.young(), &self.spaces.eden);
        let compacted = Compaction { sources: self.spaces(collection.pause), by_region: false }.run(collection);
        collection.report.promoted = young.into_iter().map(|span| compacted.live_from(span)).sum();
        self.spaces.after_compaction(&compacted.extents);
        let time = collection.clocked(collection.started.elapsed(), compacted.live());
        state.policy.note_full(self.spaces.old_bytes(), time, collection.need);
        if collection.report.cause == Cause::Allocation {
            // The newer half of eden shows what a young pause would have copied from an eden of half the size.
            let newer_halves = eden.pieces().into_iter().map(|span| Span::new(span.start + span.len() / 2, span.end));
            let survivors = newer_halves.map(|half| compacted.live_from(half)).sum();
            state.policy.note_survival(eden.used() / 2, survivors, survivors);
        }
        state.tenuring.forget_survivors();
    }
}

impl Allocator for Parallel {
    fn allocate(&self, least: usize, desired: usize) -> Option<Grant> {
        self.spaces.allocate(least, desired)
    }
}

impl Collector for Parallel {
    fn plan(&self, _pause: &Pause<'_>, cause: Cause) -> Option<PausePlan> {
        let state = lock(&self.state);
        let is_over_budget = self.spaces.old_bytes() > state.policy.capacity();
        let is_full = !matches!(cause, Cause::Requested | Cause::Idle) && (state.sizes.next_is_full || is_over_budget);
        self.world.memory.hooks.count_if(Rare::YoungPauseSkipped, || is_full && state.sizes.next_is_full);
        Some(if is_full { PausePlan::FULL } else { PausePlan { kind: PauseKind::Young, empties_eden: true } })
    }

    fn collect(&self, collection: &mut Collection<'_>) -> Result<(), Shortfall> {
        let state = &mut *lock(&self.state);
        let allocated = self.spaces.eden.used();
        state.policy.note_allocation(allocated, collection.clocked(collection.mutator_time, allocated));
        let mut outcome = Ok(());
        match collection.report.kind {
            PauseKind::Full => self.collect_full(collection, state),
            _ => outcome = self.collect_young(collection, state),
        }
        self.plan_interval(state, collection.pause.running, collection.need);
        if outcome.is_ok() {
            self.shrink(state.policy.capacity());
            self.spaces.make_way_for_eden();
        }
        collection.end_phase(Phase::Resize);
        outcome
    }

    fn commit_budget(&self) -> io::Result<Vec<Span>> {
        let budget = self.spaces.budget(lock(&self.state).policy.capacity());
        // The old space may have gaps that a compaction could not commit. Walks skip those, and would take zeroes for
        // objects.
        let old = self.spaces.old();
        let wanted = budget.into_iter().flat_map(|span| span.without(&old));
        let committed: io::Result<Vec<_>> = wanted.map(|span| self.world.memory.commit_untouched(span)).collect();
        Ok(committed?.concat())
    }

    fn give_back(&self, _pause: &Pause<'_>, keep: usize) {
        self.spaces.shrink_to(keep);
    }

    fn usage(&self) -> Usage {
        let capacity = lock(&self.state).policy.capacity();
        self.spaces.usage(capacity)
    }

    fn available(&self) -> usize {
        self.spaces.available()
    }

    fn can_allocate_freely(&self) -> bool {
        self.spaces.eden.capacity() + self.world.memory.old_holes.bytes() > 0
    }

    fn spaces(&self, _pause: &Pause<'_>) -> Vec<Span> {
        let mut spaces = [self.spaces.old(), self.spaces.young()].concat();
        sort(&mut spaces);
        spaces
    }

    fn verify(&self, pause: &Pause<'_>) -> Result<(), String> {
        optional::VERIFIER.assert_enabled();
        let memory = &self.world.memory;
        if let Some(pair) = self.spaces(pause).windows(2).find(|pair| pair[0].end > pair[1].start) {
            return Err(format!("the spaces {pair:?} overlap"));
        }
        for (spaces, expected) in [(self.spaces.old(), Label::Old), (self.spaces.young(), Label::Young)] {
            let mut pieces = spaces.into_iter().flat_map(|space| space.pieces(memory.region_size()));
            if let Some(piece) = pieces.find(|piece| memory.region_table.label_of(piece.start) != expected) {
                return Err(format!("{piece:?} is not labelled {expected:?}, as its space is"));
            }
        }
        Ok(())
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::collect::Extent;
    use crate::memory::Memory;
    use crate::options::Options;

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs a reserved range")]
    fn the_budget_leaves_alone_a_gap_that_a_compaction_could_not_commit() {
        let options = Options::from_flags("-XX:+UseParallelGC -Xms8m -Xmx8m");
        let parallel = Parallel::new(Arc::new(World::new(options, Memory::for_test(8 << 20))));
        let (memory, mut old) = (&parallel.world.memory, Extent::default());
        let refused = Span::at(memory.span.start, 3 * memory.region_size());
        let stayed = Span::at(refused.end, memory.region_size());
        memory.commit(stayed).unwrap();
        old.span = Span::new(refused.start, stayed.end);
        parallel.spaces.after_compaction(&[old]);
        parallel.plan_interval(&mut lock(&parallel.state), 1, 0);

        parallel.commit_budget().unwrap();
        assert_eq!(memory.region_table.runs(memory.span, false), [refused]);
    }
}
