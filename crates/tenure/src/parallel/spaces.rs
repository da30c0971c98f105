//! The Parallel collector's memory: its spaces, the runs among them, and allocation from both.

mod discontiguous;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::area::Area;
use super::eden::Eden;
use super::layout::Layout;
use super::policy::Sizes;
use super::runs::Runs;
use crate::address::{Address, Span};
use crate::collect::{Destinations, Extent, Generation, Run};
use crate::events::{Cause, SpaceUsage, Usage};
use crate::faults::Rare;
use crate::memory::{Holes, Label, Request, SMALLEST_HOLE, Sweep};
use crate::mutator::{CREDIT, Grant, World};
use crate::os;
use crate::sync::lock;

pub(super) struct Spaces {
    world: Arc<World>,
    old: Area,
    pub eden: Eden,
    /// The survivor space that holds objects.
    from: Area,
    to: Area,
    /// They change in pauses. The lock is also held while a space grows.
    runs: Mutex<Arc<Runs>>,
    /// What the young runs held when the last pause ended.
    kept_young: AtomicUsize,
    /// Whether the next pause compacts everything, so that an object may as well be born in an old hole as in eden.
    prefers_old_holes: AtomicBool,
    /// Whether the system has refused eden memory since the last pause.
    was_refused: AtomicBool,
}

impl Spaces {
    pub fn new(world: Arc<World>) -> Self {
        let spaces = Self {
            old: Area::default(),
            eden: Eden::new(&world.memory),
            from: Area::default(),
            to: Area::default(),
            runs: Mutex::default(),
            kept_young: AtomicUsize::new(0),
            prefers_old_holes: AtomicBool::default(),
            was_refused: AtomicBool::default(),
            world,
        };
        spaces.after_compaction(&[]);
        spaces
    }

    fn runs(&self) -> Arc<Runs> {
        Arc::clone(&lock(&self.runs))
    }

    fn set_runs(&self, runs: impl Iterator<Item = Run>) {
        let runs = Runs::new(runs, self.world.memory.foreign());
        let young: usize = runs.young.iter().map(|run| run.len()).sum();
        self.kept_young.store(young - self.world.memory.young_holes.bytes(), Relaxed);
        *lock(&self.runs) = Arc::new(runs);
    }

    /// What the old generation takes of the heap, holes included.
    pub fn old_bytes(&self) -> usize {
        let (old, runs) = (self.old.hull(), lock(&self.runs));
        old.len() - runs.foreign_below(old.end) + runs.old_above(old.end)
    }

    pub fn survivor_bytes(&self) -> usize {
        self.from.used() + self.kept_young.load(Relaxed)
    }

    pub fn survivor_capacity(&self) -> usize {
        self.runs().free_in(self.to.range())
    }

    /// The used parts of the young generation.
    pub fn young(&self) -> Vec<Span> {
        [self.eden.pieces(), self.from.pieces(), self.runs().young.clone()].concat()
    }

    /// The used parts of the old generation.
    pub fn old(&self) -> Vec<Span> {
        let (runs, space) = (self.runs(), self.old.hull());
        space.without(&runs.skipped).chain(runs.old.iter().copied().filter(|run| run.start >= space.end)).collect()
    }

    /// Draws the boundaries for the next interval. Eden and the to-space are empty.
    pub fn lay_out(&self, sizes: Sizes, need: usize) {
        let sizes = if os::SHARES_ADDRESS_SPACE { self.fit_committed(sizes, need) } else { sizes };
        let (memory, runs) = (&self.world.memory, self.runs());
        self.place_young(&runs, self.old.prepared_end(), sizes, need);
        // Runs, or the boundaries between nodes, may cut eden into pieces that are too short. The old space can then
        // take the request, if the young ones keep above it.
        if !self.eden.has_room(&runs, need) && !self.old.has_room(&runs, need) && memory.room_to_grow() < need {
            let ceiling = self.from.pieces().first().map_or(memory.span.end, |from| from.start);
            if let Some(gap) = runs.first_gap(Span::new(self.old.hull().end, ceiling), need) {
                self.place_young(&runs, gap.start + need, sizes, 0);
            }
        }
        self.prefers_old_holes.store(sizes.next_is_full || self.eden.capacity() == 0, Relaxed);
    }

    /// Puts eden and the to-space above `floor`, and leaves the rest to the old space.
    fn place_young(&self, runs: &Runs, floor: Address, sizes: Sizes, need: usize) {
        let (memory, from) = (&self.world.memory, self.from.pieces());
        let squeeze = |start, end| Span::new(runs.squeeze(start), runs.squeeze(end));
        let free = squeeze(floor.align_up(memory.region_size()), memory.span.end);
        let from = from.first().zip(from.last()).map_or(Span::EMPTY, |(first, last)| squeeze(first.start, last.end));
        let layout = Layout::new(free, from, runs.squeeze(self.eden.bottom()), sizes, need, memory.region_size());
        let [eden, to] = [layout.eden, layout.to].map(|span| Span::new(runs.expand(span.start), runs.expand(span.end)));
        self.old.set_limit(eden.start);
        let trigger = sizes.eden.min(layout.trigger + memory.young_holes.bytes() / 16 * 15);
        self.eden.reset(memory, runs, eden, trigger);
        self.to.reset(to);
    }

    /// What the objects, eden and the to-space take.
    pub fn least_size(&self) -> usize {
        self.old_bytes() + self.survivor_bytes() + self.eden.capacity() + self.survivor_capacity()
    }

    /// What is in use, and as much of eden, the to-space and the old generation's room as makes `size` bytes.
    pub fn budget(&self, size: usize) -> Vec<Span> {
        let (heap, runs) = (self.world.memory.span, self.runs());
        if os::SHARES_ADDRESS_SPACE {
            return heap.without(&runs.foreign).collect();
        }
        if size >= heap.len() {
            return vec![heap];
        }
        let old = Span::new(heap.start, self.old.prepared_end());
        let mut spans = [&[old], &self.from.pieces()[..], runs.all()].concat();
        Span::coalesce(&mut spans);
        let mut left = size.saturating_sub(spans.iter().map(|span| span.len()).sum());
        let rooms = self
            .eden
            .below_triggers(&runs)
            .into_iter()
            .chain([self.to.range(), Span::new(old.end, self.old.range().end)]);
        for room in rooms.flat_map(|room| room.without(runs.all())) {
            spans.push(Span::at(room.start, room.len().min(left)));
            left = left.saturating_sub(room.len());
        }
        Span::coalesce(&mut spans);
        spans
    }

    /// Gives back what is committed beyond the budget for `size`. Eden and the to-space are empty.
    pub fn shrink_to(&self, size: usize) {
        if os::SHARES_ADDRESS_SPACE {
            return; // The next `lay_out` sees to it.
        }
        let memory = &self.world.memory;
        // SAFETY: every object is in the budgeted memory.
        memory.span.without(&self.budget(size)).for_each(|spare| unsafe { memory.uncommit(spare) });
    }

    /// Gives back all free memory if eden was refused some, since a quota may be spent on memory where eden is not.
    pub fn make_way_for_eden(&self) {
        if self.was_refused.swap(false, Relaxed) {
            self.shrink_to(0);
        }
    }

    pub fn allocate(&self, least: usize, desired: usize) -> Option<Grant> {
        let (memory, request) = (&self.world.memory, Request { least, desired, is_walked: false });
        let in_hole = |holes: &Holes, request| {
            let span = holes.take(request)?;
            memory.hooks.count(Rare::HoleUsed);
            Some(Grant { span, took_lock: true })
        };
        let ask_for_pause_if = |is_due: bool| is_due.then(|| self.world.request_pause(Cause::Allocation));
        let in_young_hole = |request| {
            in_hole(&memory.young_holes, request)
                .inspect(|grant| _ = ask_for_pause_if(self.eden.count_hole(grant.span)))
        };
        let in_eden = || {
            self.eden.parts_nearest_first(memory).find_map(|part| {
                let grant = self.allocate_in(&part.area, Label::Young, least, desired)?;
                ask_for_pause_if(self.eden.is_past_trigger(part));
                Some(grant)
            })
        };
        in_young_hole(request.for_buffer())
            .or_else(|| {
                self.prefers_old_holes.load(Relaxed).then(|| in_hole(&memory.old_holes, request.for_buffer()))?
            })
            .or_else(in_eden)
            .or_else(|| in_young_hole(request))
            // In a reserved range eden would have had room to spare for it, where it could die without a full collection.
            .or_else(|| {
                let is_wanted = least > CREDIT && !self.prefers_old_holes.load(Relaxed);
                is_wanted.then(|| self.commit_hole(request, Label::Young))?.and_then(|()| in_young_hole(request))
            })
            .or_else(|| in_hole(&memory.old_holes, request.for_buffer()))
            .or_else(|| in_hole(&memory.old_holes, request))
            .or_else(|| {
                let cause = if least > self.eden.capacity() { Cause::LargeAllocation } else { Cause::Allocation };
                self.world.request_pause(cause);
                self.was_refused.fetch_or(self.eden.has_room(&self.runs(), least), Relaxed);
                self.allocate_in(&self.old, Label::Old, least, desired)
            })
            .or_else(|| self.commit_hole(request, Label::Old).and_then(|()| in_hole(&memory.old_holes, request)))
    }

    fn allocate_in(&self, area: &Area, label: Label, least: usize, desired: usize) -> Option<Grant> {
        area.allocate(least, desired).map(|span| Grant { span, took_lock: false }).or_else(|| {
            let span = area.allocate_growing(&self.world.memory, &lock(&self.runs), label, least, desired)?;
            // Eden's room beyond its trigger is seldom used.
            let expected =
                if label == Label::Young { self.eden.capacity().saturating_sub(self.eden.used()) } else { usize::MAX };
            let end = area.prepared_end();
            self.world.memory.commit_ahead(Span::at(end, area.range().end.above(end).min(expected)));
            Some(Grant { span, took_lock: true })
        })
    }

    pub fn destinations(&self) -> SpaceDestinations<'_> {
        SpaceDestinations { spaces: self, runs: self.runs(), old: self.old.hull() }
    }

    /// Makes the first extent the old space, and the others runs.
    pub fn after_compaction(&self, extents: &[Extent]) {
        let heap = self.world.memory.span;
        self.old.occupy(extents.first().map_or(Span::at(heap.start, 0), |extent| extent.span), heap.end);
        self.from.reset(Span::at(heap.end, 0));
        self.set_runs(extents.iter().skip(1).map(|extent| Run { span: extent.span, is_young: extent.is_young }));
    }

    pub fn usage(&self, capacity: usize) -> Usage {
        let space = |used, capacity: usize| SpaceUsage { used, capacity: capacity.max(used), regions: 0 };
        let eden = space(self.eden.used(), self.eden.capacity());
        let survivor = space(self.survivor_bytes(), self.survivor_capacity());
        let young = eden.capacity + 2 * survivor.capacity;
        let old_used = self.old_bytes().saturating_sub(self.world.memory.old_holes.bytes());
        let old = space(old_used, capacity.saturating_sub(young));
        Usage { eden, survivor, old, capacity: (young + old.capacity).min(self.world.max_heap()), ..Usage::default() }
    }

    pub fn available(&self) -> usize {
        let (memory, runs) = (&self.world.memory, self.runs());
        let holes = memory.young_holes.bytes() + memory.old_holes.bytes();
        self.old.free(&runs) + self.eden.free(&runs) + self.to.free(&runs) + holes + memory.room_to_grow()
    }
}

/// The spaces that one evacuation fills, with the runs and the old space as they were when it began.
pub(super) struct SpaceDestinations<'a> {
    spaces: &'a Spaces,
    runs: Arc<Runs>,
    old: Span,
}

impl SpaceDestinations<'_> {
    fn area(&self, generation: Generation) -> (&Area, Label) {
        match generation {
            Generation::Survivor => (&self.spaces.to, Label::Survivor),
            Generation::Old => (&self.spaces.old, Label::Old),
        }
    }

    /// Swaps the survivor spaces, and makes runs of the regions that the evacuation has kept.
    pub fn close(self, kept: &[Run]) {
        let (spaces, memory, top) = (self.spaces, &self.spaces.world.memory, self.spaces.old.hull().end);
        spaces.to.pieces().into_iter().for_each(|piece| memory.label(piece, Label::Young));
        spaces.from.take_over(&spaces.to);
        if kept.is_empty() && self.runs.young.is_empty() && self.runs.old.first().is_none_or(|run| run.start >= top) {
            return;
        }
        let (kept_spans, mut sweep) =
            (Vec::from_iter(kept.iter().map(|run| run.span)), Sweep::new(memory, SMALLEST_HOLE));
        for emptied in self.runs.young.iter().filter(|run| run.start < top).flat_map(|run| run.without(&kept_spans)) {
            memory.label(emptied, Label::Old);
            // SAFETY: the old space has grown round it, and all that lived there has been copied.
            unsafe { sweep.gap(emptied) };
        }
        sweep.offer();
        let old = self.runs.old.iter().map(|&span| Run { span, is_young: false });
        spaces.set_runs(old.chain(kept.iter().copied()).filter(|run| run.span.start >= top));
    }
}

impl Destinations for SpaceDestinations<'_> {
    fn allocate(&self, generation: Generation, least: usize, desired: usize) -> Option<Span> {
        let (area, label) = self.area(generation);
        self.spaces.allocate_in(area, label, least, desired).map(|grant| grant.span)
    }

    fn give_back(&self, generation: Generation, unused: Span) -> bool {
        self.area(generation).0.give_back(unused)
    }

    fn old_space_at(&self, address: Address) -> Option<Span> {
        let (skipped, old) = (&self.runs.skipped, &self.runs.old);
        if !self.old.contains(address) {
            return old.get(old.partition_point(|run| run.end <= address)).copied();
        }
        // A mutator may have made the old space grow round a young run.
        let (below, above) = skipped.split_at(skipped.partition_point(|run| run.end <= address));
        let start = below.last().map_or(self.old.start, |run| run.end);
        Some(Span::new(start, above.first().map_or(self.old.end, |run| run.start.min(self.old.end))))
    }

    fn is_inside_old_space(&self, regions: Span) -> bool {
        regions.start < self.spaces.old.hull().end
    }
}
