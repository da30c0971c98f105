//! The Parallel collector: a copying young generation and a compacted old one, all in stop-the-world pauses.
//!
//! ```text
//! [ old ->            | eden ->      :trigger    | from | to ]
//! ```
//!
//! The spaces share one reservation, and their boundaries are drawn anew after every pause, when eden is empty. Memory
//! is committed as the spaces grow into it, so a boundary costs nothing until it is used; the heap's size is only a
//! budget that sets eden's trigger and the time of the next full collection.

mod eden;
mod holes;
mod layout;
mod policy;
#[cfg(test)]
mod properties;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use self::eden::Eden;
use self::holes::Holes;
use self::layout::Layout;
use self::policy::{Policy, Sizes};
use crate::address::{Address, Span};
use crate::collect::{
    Collection, Collector, Compaction, Destinations, Evacuation, Generation, Reach, Shortfall, Tenuring, repair,
};
use crate::events::{Cause, PauseKind, SpaceUsage, Usage};
use crate::faults::Rare;
use crate::memory::{CARD, Label, Space};
use crate::mutator::{Allocator, Grant, Pause, World};
use crate::sync::lock;

pub(crate) struct Parallel {
    world: Arc<World>,
    old: Space,
    holes: Holes,
    /// Whether the next pause compacts everything, so that an object may as well be born in a hole as in eden.
    prefers_holes: AtomicBool,
    eden: Eden,
    /// The survivor space that holds objects.
    from: Space,
    to: Space,
    /// Held while a space grows.
    growth: Mutex<()>,
    state: Mutex<State>,
}

struct State {
    policy: Policy,
    tenuring: Tenuring,
    sizes: Sizes,
}

impl Parallel {
    pub fn new(world: Arc<World>) -> Self {
        let (memory, options) = (&world.memory, &world.options);
        let state = State {
            policy: Policy::new(options, world.max_heap()),
            tenuring: Tenuring::new(options),
            sizes: Sizes::default(),
        };
        let parallel = Self {
            old: Space::default(),
            holes: Holes::default(),
            prefers_holes: AtomicBool::default(),
            eden: Eden::new(memory),
            from: Space::default(),
            to: Space::default(),
            growth: Mutex::default(),
            state: Mutex::new(state),
            world,
        };
        let heap = parallel.world.memory.span;
        parallel.old.reset(&parallel.world.memory, heap);
        parallel.from.occupy(Span::at(heap.end, 0), heap.end);
        parallel.lay_out(&mut lock(&parallel.state), 1, 0);
        parallel
    }

    /// The memory that the heap's present size stands for: what is in use, eden, and then room for the old generation.
    pub fn budgeted_memory(&self) -> Vec<Span> {
        self.budget(lock(&self.state).policy.capacity())
    }

    /// What is in use, and as much of eden, the to-space and the old generation's room as makes `size` bytes.
    fn budget(&self, size: usize) -> Vec<Span> {
        let heap = self.world.memory.span;
        if size >= heap.len() {
            return vec![heap];
        }
        let old = Span::new(heap.start, self.old.prepared_end());
        let mut spans = vec![old, self.from.used()];
        let mut left = size.saturating_sub(old.len() + self.from.used().len());
        for room in
            self.eden.below_triggers().into_iter().chain([self.to.range(), Span::new(old.end, self.old.range().end)])
        {
            spans.push(Span::at(room.start, room.len().min(left)));
            left = left.saturating_sub(room.len());
        }
        Span::coalesce(&mut spans);
        spans
    }

    /// Draws the boundaries for the next interval. Eden and the to-space are empty.
    fn lay_out(&self, state: &mut State, threads: usize, need: usize) {
        let memory = &self.world.memory;
        let used = self.old.used().len() + self.from.used().len();
        state.sizes = state.policy.sizes(used, self.world.room_for_objects(), threads);
        self.place_young(self.old.prepared_end(), state.sizes, need);
        // Islands, or the boundaries between nodes, may cut eden into pieces that are too short. The old space can then
        // take the request, if the young ones keep above it.
        let from = self.from.used();
        let ceiling = if from.is_empty() { memory.span.end } else { from.start.align_down(memory.granule()) };
        let vacant = Span::new(self.old.used().end, ceiling);
        if !self.eden.has_room(memory, need)
            && !self.old.has_room(memory, need)
            && let Some(gap) = memory.islands.first_gap(vacant, need)
        {
            self.place_young(gap.end, state.sizes, 0);
        }
        self.prefers_holes.store(state.sizes.next_is_full || self.eden.capacity() == 0, Relaxed);
        // A card costs a pause time and memory, so only a share of the heap's may be dirty.
        self.world.allow_cards(if state.sizes.next_is_full {
            usize::MAX
        } else {
            (self.world.max_heap() / CARD / 8).max(1 << 16)
        });
    }

    /// Puts eden and the to-space above `floor`, and leaves the rest to the old space.
    fn place_young(&self, floor: Address, sizes: Sizes, need: usize) {
        let memory = &self.world.memory;
        let free = Span::new(floor.align_up(memory.granule()), memory.span.end);
        let layout = Layout::new(free, self.from.used(), self.eden.bottom(), sizes, need, memory.granule());
        self.old.set_limit(layout.eden.start);
        self.eden.reset(memory, layout.eden, layout.trigger);
        self.to.reset(memory, layout.to);
    }

    /// Gives back committed memory that the heap's size no longer covers.
    fn shrink(&self, state: &State) {
        let memory = &self.world.memory;
        if memory.granules.committed_bytes() > state.policy.capacity() / 4 * 5 + 6 * memory.granule() {
            let young = self.eden.capacity() + self.from.used().len() + self.to.range().len();
            self.shrink_to(state.policy.capacity().max(self.old.used().len() + young));
        }
    }

    /// Eden and the to-space are empty.
    fn shrink_to(&self, size: usize) {
        let memory = &self.world.memory;
        let mut start = memory.span.start;
        for kept in self.budget(size).into_iter().chain([Span::at(memory.span.end, 0)]) {
            // SAFETY: every object but the islands is in the budgeted memory.
            unsafe { memory.uncommit(Span::new(start, kept.start)) };
            start = kept.end;
        }
    }

    fn collect_young(&self, collection: &mut Collection<'_>, state: &mut State) -> Result<(), Shortfall> {
        let memory = &self.world.memory;
        let eden_used = self.eden.used();
        // An island that a destination grows over must not be moving at the time.
        for island in memory.islands.all() {
            let is_in_the_way = self.old.range().contains(island.start) || self.to.range().contains(island.start);
            if memory.granules.label_of(island.start) != Label::Old {
                memory.label(Span::at(island.start, 1), if is_in_the_way { Label::Survivor } else { Label::Young });
            }
        }
        let old = self.old.used();
        let evacuation =
            Evacuation { spaces: self, tenuring_threshold: state.tenuring.threshold(), reach: Reach::Watched };
        let mut evacuated = evacuation.run(collection, |_| Some(old));
        memory.label(self.to.used(), Label::Young);
        memory.islands.retain(|island| !self.old.used().contains(island.start));

        if !evacuated.failed.is_empty() {
            for span in self.eden.spaces().chain([self.from.used()]) {
                // SAFETY: the evacuation is over, and these spaces' used parts are committed.
                unsafe { repair(memory, span, &mut Vec::new()) };
            }
            evacuated.settle_islands(collection);
            return Err(Shortfall);
        }
        evacuated.settle_islands(collection);
        let survivor_capacity = self.to.range().len();
        self.from.occupy(self.to.used(), self.to.range().end);
        collection.report.ages = Some(state.tenuring.adapt(evacuated.ages, evacuated.tenured, survivor_capacity));
        state.policy.note_young(eden_used, evacuated.copied(), evacuated.work());
        Ok(())
    }

    fn collect_full(&self, collection: &mut Collection<'_>, state: &mut State) {
        let heap = self.world.memory.span;
        let compacted = Compaction { sources: self.spaces(collection.pause), by_region: false }.run(collection);
        // The newer half of eden shows what a young pause would have copied from an eden of half the size.
        let newer_halves = self.eden.spaces().map(|span| Span::new(span.start + span.len() / 2, span.end));
        let survivors = newer_halves.map(|half| compacted.live_from(half)).sum();
        collection.report.promoted =
            self.eden.spaces().chain([self.from.used(), self.to.used()]).map(|span| compacted.live_from(span)).sum();
        let old = compacted.runs.first().map_or(Span::at(heap.start, 0), |run| run.span);
        let time = collection.clocked(collection.started.elapsed(), compacted.live());
        state.policy.note_full(old.len(), time, collection.need);
        if collection.report.cause == Cause::Allocation {
            state.policy.note_survival(self.eden.used() / 2, survivors, survivors);
        }
        state.tenuring.forget_survivors();
        self.old.occupy(old, heap.end);
        // SAFETY: the compaction has filled them.
        unsafe { self.holes.replace(&self.world.memory, compacted.gaps) };
        self.from.occupy(Span::at(heap.end, 0), heap.end);
    }

    fn allocate_in(&self, space: &Space, label: Label, least: usize, desired: usize) -> Option<Grant> {
        space.allocate(least, desired).map(|span| Grant { span, took_lock: false }).or_else(|| {
            let _growth = lock(&self.growth);
            space
                .allocate_growing(&self.world.memory, label, least, desired)
                .map(|span| Grant { span, took_lock: true })
        })
    }

    fn destination(&self, generation: Generation) -> (&Space, Label) {
        match generation {
            Generation::Survivor => (&self.to, Label::Survivor),
            Generation::Old => (&self.old, Label::Old),
        }
    }
}

impl Allocator for Parallel {
    fn allocate(&self, least: usize, desired: usize) -> Option<Grant> {
        let in_hole =
            || Some(Grant { span: self.holes.allocate(&self.world.memory, least, desired)?, took_lock: true });
        if self.prefers_holes.load(Relaxed)
            && let Some(grant) = in_hole()
        {
            return Some(grant);
        }
        for part in self.eden.parts_nearest_first(&self.world.memory) {
            if let Some(grant) = self.allocate_in(&part.space, Label::Young, least, desired) {
                if part.is_past_trigger() {
                    self.world.request_pause(Cause::Allocation);
                }
                return Some(grant);
            }
        }
        if let Some(grant) = in_hole() {
            return Some(grant);
        }
        self.world.request_pause(if least > self.eden.capacity() { Cause::LargeAllocation } else { Cause::Allocation });
        self.allocate_in(&self.old, Label::Old, least, desired)
    }
}

impl Destinations for Parallel {
    fn allocate(&self, generation: Generation, least: usize, desired: usize) -> Option<Span> {
        let (space, label) = self.destination(generation);
        self.allocate_in(space, label, least, desired).map(|grant| grant.span)
    }

    fn give_back(&self, generation: Generation, unused: Span) -> bool {
        self.destination(generation).0.give_back(unused)
    }
}

impl Collector for Parallel {
    fn plan(&self, _pause: &Pause<'_>, cause: Cause) -> Option<PauseKind> {
        let state = lock(&self.state);
        let is_over_budget = self.old.used().len() > state.policy.capacity();
        let is_full = !matches!(cause, Cause::Requested | Cause::Idle) && (state.sizes.next_is_full || is_over_budget);
        self.world.memory.hooks.count_if(Rare::YoungPauseSkipped, || is_full && state.sizes.next_is_full);
        Some(if is_full { PauseKind::Full } else { PauseKind::Young })
    }

    fn collect(&self, collection: &mut Collection<'_>) -> Result<(), Shortfall> {
        let state = &mut *lock(&self.state);
        let allocated = self.eden.used();
        state.policy.note_allocation(allocated, collection.clocked(collection.mutator_time, allocated));
        match collection.report.kind {
            PauseKind::Full => self.collect_full(collection, state),
            _ => self.collect_young(collection, state)?,
        }
        self.lay_out(state, collection.pause.running, collection.need);
        self.shrink(state);
        collection.end_phase("Resize");
        Ok(())
    }

    fn give_back(&self, _pause: &Pause<'_>, keep: usize) {
        self.shrink_to(keep);
    }

    fn usage(&self) -> Usage {
        let space = |used, capacity: usize| SpaceUsage { used, capacity: capacity.max(used), regions: 0 };
        let eden = space(self.eden.used(), self.eden.capacity());
        let survivor = space(self.from.used().len() + self.to.used().len(), self.to.range().len());
        let young = eden.capacity + 2 * survivor.capacity;
        let old_used = self.old.used().len().saturating_sub(self.holes.bytes());
        let old = space(old_used, lock(&self.state).policy.capacity().saturating_sub(young));
        Usage { eden, survivor, old, capacity: (young + old.capacity).min(self.world.max_heap()), ..Usage::default() }
    }

    fn available(&self) -> usize {
        self.old.free() + self.holes.bytes() + self.eden.free() + self.to.free()
    }

    fn can_allocate_freely(&self) -> bool {
        self.eden.capacity() + self.holes.bytes() > 0
    }

    fn spaces(&self, _pause: &Pause<'_>) -> Vec<Span> {
        let mut spaces: Vec<Span> =
            self.eden.spaces().chain([&self.old, &self.from, &self.to].map(Space::used)).collect();
        spaces.retain(|space| !space.is_empty());
        spaces.sort_unstable();
        spaces
    }

    fn verify(&self, pause: &Pause<'_>) -> Result<(), String> {
        let (memory, spaces) = (&self.world.memory, self.spaces(pause));
        if let Some(pair) = spaces.windows(2).find(|pair| pair[0].end > pair[1].start) {
            return Err(format!("the spaces {pair:?} overlap"));
        }
        for space in spaces {
            let expected = if space == self.old.used() { Label::Old } else { Label::Young };
            if let Some(piece) =
                space.pieces(memory.granule()).find(|piece| memory.granules.label_of(piece.start) != expected)
            {
                return Err(format!("{piece:?} of the space {space:?} is not labelled {expected:?}"));
            }
        }
        Ok(())
    }
}
