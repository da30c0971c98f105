//! The regions and their sets, and handing out memory from them: to the mutators, and to an evacuation's workers.
//!
//! Either takes a buffer from the current region with one compare-and-swap, and the lock only for the next region.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::sets::Sets;
use crate::address::{Address, Span, WORD};
use crate::collect::{Destinations, Generation};
use crate::events::{Cause, SpaceUsage, Usage};
use crate::faults::Rare;
use crate::memory::{HeapRegions, Holes, Label, RegionIndex, RegionKind, Request, Tally};
use crate::mutator::{CREDIT, Grant, World};
use crate::os;
use crate::small::IntoVec;
use crate::sync::{Guard, Padded, lock};

/// The size of buffers once eden is full. The pause that they ask for would waste most of a larger one. Smaller ones
/// mean more refills until it comes.
const LAST_BUFFER: usize = 32 << 10;

/// The region that is being allocated in, if any. It changes under the lock.
#[derive(Default)]
struct Current(AtomicU32);

impl Current {
    fn get(&self) -> Option<RegionIndex> {
        // Acquire pairs with the release in `set`, which publishes the region's empty space.
        self.0.load(Acquire).checked_sub(1).map(RegionIndex)
    }

    fn set(&self, index: Option<RegionIndex>) {
        self.0.store(index.map_or(0, |index| index.0 + 1), Release);
    }
}

/// The bytes that the mutators have taken since eden was last emptied.
#[derive(Debug, Clone, Copy)]
pub(super) struct Allocated {
    pub eden: usize,
    /// In humongous runs, or for want of an eden.
    pub old: usize,
}

pub(super) struct RegionAllocator {
    world: Arc<World>,
    regions: HeapRegions,
    sets: Padded<Mutex<Sets>>,
    /// One for each NUMA node.
    eden: Vec<Current>,
    survivor: Current,
    /// It is kept from pause to pause.
    old: Current,
    /// As in [`Allocated`], and the sum that asks for the next pause.
    eden_used: Padded<AtomicUsize>,
    old_used: AtomicUsize,
    target: AtomicUsize,
    /// Whether a concurrent walk may run before the next pause. Written in pauses.
    is_old_walked: AtomicBool,
}

impl RegionAllocator {
    pub fn new(world: Arc<World>, regions: HeapRegions) -> Self {
        Self {
            sets: Padded(Mutex::new(Sets::new(&regions))),
            eden: (0..world.memory.region_table.nodes.len().max(1)).map(|_| Current::default()).collect(),
            survivor: Current::default(),
            old: Current::default(),
            eden_used: Padded::default(),
            old_used: AtomicUsize::new(0),
            target: AtomicUsize::new(0),
            is_old_walked: AtomicBool::new(false),
            regions,
            world,
        }
    }

    pub fn regions(&self) -> &HeapRegions {
        &self.regions
    }

    pub fn sets(&self) -> Guard<'_, Sets> {
        lock(&self.sets)
    }

    pub fn allocated(&self) -> Allocated {
        Allocated { eden: self.eden_used.load(Relaxed), old: self.old_used.load(Relaxed) }
    }

    pub fn set_target(&self, eden: usize) {
        self.target.store(eden, Relaxed);
    }

    pub fn set_old_walked(&self, is_walked: bool) {
        self.is_old_walked.store(is_walked, Relaxed);
    }

    /// Memory for a mutator, and the bytes of the regions that had to be taken for it.
    pub fn allocate(&self, least: usize, desired: usize) -> Option<(Grant, usize)> {
        let (memory, Allocated { eden, old }) = (&self.world.memory, self.allocated());
        let left = self.target.load(Relaxed).saturating_sub(eden + old);
        let desired = desired.min(least + left.max(LAST_BUFFER).next_multiple_of(WORD));
        let (request, is_large) = (Request { least, desired, is_walked: false }, least > self.regions.size() / 2);
        if self.world.pretenuring.is_on() {
            return self.allocate_alone(request, is_large);
        }
        let (grant, fresh) = if is_large { self.allocate_run(least) } else { self.allocate_in_eden(request) }
            .or_else(|| self.allocate_in_hole(&memory.young_holes, request))
            .or_else(|| {
                // A pause would renew eden, if there is one at all.
                if eden > 2 * CREDIT {
                    self.world.request_pause(Cause::Allocation);
                }
                self.allocate_old(Request { is_walked: self.is_old_walked.load(Relaxed), ..request })
            })?;
        let bytes = grant.span.len();
        if memory.region_table.label_of(grant.span.start).is_young() {
            self.eden_used.fetch_add(bytes, Relaxed);
        } else {
            self.count_old(bytes, if is_large { fresh } else { 0 });
        }
        let Allocated { eden, old } = self.allocated();
        if eden + old > self.target.load(Relaxed) {
            self.world.request_pause(if is_large { Cause::LargeAllocation } else { Cause::Allocation });
        }
        Some((grant, fresh))
    }

    /// Counts `bytes` that a mutator has taken in old memory: in a humongous `run`, unless that is 0.
    fn count_old(&self, bytes: usize, run: usize) {
        self.old_used.fetch_add(bytes.max(run), Relaxed);
        let reported = &mut self.sets().reported[usize::from(run > 0)];
        reported.used += bytes;
        reported.capacity += run;
        reported.regions += run / self.regions.size();
    }

    /// For a credit, or for an object that gets no buffer while the mutators pretenure.
    fn allocate_alone(&self, request: Request, is_large: bool) -> Option<(Grant, usize)> {
        let run = is_large.then(|| self.allocate_run(request.least)).flatten();
        let (grant, fresh) = run.or_else(|| self.allocate_old_buffer(request, 0))?;
        self.count_old(grant.span.len(), run.map_or(0, |(_, bytes)| bytes));
        if self.world.pretenuring.use_up(grant.span.len().max(run.map_or(0, |(_, bytes)| bytes))) {
            self.world.request_pause(if is_large { Cause::LargeAllocation } else { Cause::Allocation });
        }
        Some((grant, fresh))
    }

    /// A long hole, or else fresh old memory that leaves `reserve` bytes of regions. Nothing is walking.
    pub fn allocate_old_buffer(&self, request: Request, reserve: usize) -> Option<(Grant, usize)> {
        let (memory, Request { least, desired, .. }) = (&self.world.memory, request);
        let next = |sets: &mut Sets| sets.take(memory, &self.regions, RegionKind::Old, None);
        let is_allowed = || reserve == 0 || self.available_to_eden() > reserve;
        self.allocate_in_old_hole(request.for_buffer())
            .or_else(|| is_allowed().then(|| self.allocate_in(&self.old, Label::Old, least, desired, next))?)
            .or_else(|| self.allocate_in_old_hole(request))
    }

    fn allocate_in_old_hole(&self, request: Request) -> Option<(Grant, usize)> {
        self.allocate_in_hole(&self.world.memory.old_holes, request)
            .inspect(|(grant, _)| self.world.memory.claim(grant.span))
    }

    fn allocate_run(&self, bytes: usize) -> Option<(Grant, usize)> {
        let (memory, mut sets) = (&self.world.memory, self.sets());
        let span = sets.take_run(memory, &self.regions, bytes)?;
        if !self.world.pretenuring.is_on() {
            memory.label(span, Label::Counted);
            sets.counted.push((self.regions.index_of(span.start), 0));
        }
        Some((Grant { span, took_lock: true }, span.align_outward(self.regions.size()).len()))
    }

    fn allocate_in_hole(&self, holes: &Holes, request: Request) -> Option<(Grant, usize)> {
        let span = holes.take(request)?;
        self.world.memory.hooks.count(Rare::HoleUsed);
        Some((Grant { span, took_lock: true }, 0))
    }

    fn allocate_in_eden(&self, request: Request) -> Option<(Grant, usize)> {
        let (memory, Request { least, desired, .. }) = (&self.world.memory, request);
        self.allocate_in_hole(&memory.young_holes, request.for_buffer()).or_else(|| {
            let node = memory.region_table.current_node();
            let node_wanted = (self.eden.len() > 1).then_some(node);
            self.allocate_in(&self.eden[node], Label::Young, least, desired, |sets| {
                sets.take(memory, &self.regions, RegionKind::Eden, node_wanted)
            })
        })
    }

    /// For a mutator that has found no eden.
    fn allocate_old(&self, request: Request) -> Option<(Grant, usize)> {
        self.allocate_in_old_hole(request.for_buffer())
            .or_else(|| self.allocate_in(&self.old, Label::Old, request.least, request.desired, |_| None))
            .or_else(|| self.allocate_in_old_hole(request))
    }

    /// Allocates in the current region, or in the one that `next` takes.
    fn allocate_in(
        &self,
        current: &Current,
        label: Label,
        least: usize,
        desired: usize,
        next: impl FnOnce(&mut Sets) -> Option<RegionIndex>,
    ) -> Option<(Grant, usize)> {
        if let Some(span) = current.get().and_then(|index| self.regions[index].space.allocate(least, desired)) {
            return Some((Grant { span, took_lock: false }, 0));
        }
        let mut sets = self.sets();
        let grow = |index: RegionIndex| {
            let span = self.regions[index].space.allocate_growing(&self.world.memory, label, least, desired)?;
            Some(Grant { span, took_lock: true })
        };
        if let Some(grant) = current.get().and_then(grow) {
            return Some((grant, 0));
        }
        let index = (least <= self.regions.size()).then(|| next(&mut sets)).flatten()?;
        // Before any other thread can take from the region.
        let grant = grow(index);
        sets.uncounted.extend(current.get());
        current.set(Some(index));
        grant.map(|grant| (grant, self.regions.size()))
    }

    fn currents(&self) -> impl Iterator<Item = &Current> {
        self.eden.iter().chain([&self.survivor, &self.old])
    }

    /// Brings the sets' used bytes up to date with the regions that have been allocated in. For pauses only.
    pub fn recount(&self) {
        let mut sets = self.sets();
        self.currents().filter_map(Current::get).append_to(&mut sets.uncounted);
        sets.recount(&self.regions);
    }

    /// The old region that is being filled.
    pub fn filling(&self) -> Option<RegionIndex> {
        self.old.get()
    }

    /// Frees the dead old region or humongous run at `start`. The mutators may be running.
    pub fn free(&self, start: Address) {
        let (regions, sets) = (&self.regions, &mut *self.sets());
        let (index, extent) = (regions.index_of(start), regions.extent(regions.index_of(start)));
        if regions[index].kind() == RegionKind::Old {
            sets.old.remove(regions, index);
        } else {
            sets.humongous.remove(regions, index);
            sets.counted.retain(|&(counted, _)| counted != index);
        }
        sets.release(&self.world.memory, regions, extent);
    }

    /// Lets go of the regions that are being filled or counted, where those have been freed.
    pub fn forget_freed(&self, sets: &mut Sets) {
        self.old.set(self.old.get().filter(|&index| self.regions[index].kind() == RegionKind::Old));
        sets.counted.retain(|&(index, _)| self.regions[index].kind() == RegionKind::Humongous);
    }

    /// Takes every young region out of its set, and starts the count of allocation anew.
    pub fn take_young(&self) -> Vec<RegionIndex> {
        self.eden.iter().chain([&self.survivor]).for_each(|current| current.set(None));
        self.eden_used.store(0, Relaxed);
        self.old_used.store(0, Relaxed);
        self.sets().take_young(&self.regions)
    }

    /// Commits vacant regions, from the top, until the heap has `capacity`. Returns them, untouched.
    pub fn commit_up_to(&self, capacity: usize) -> io::Result<Vec<Span>> {
        let (memory, regions, mut sets) = (&self.world.memory, &self.regions, self.sets());
        if os::SHARES_ADDRESS_SPACE {
            // What is taken is lost to Rust's allocator for good, so only a size that was asked for is taken ahead.
            let wanted = capacity.min(self.world.options.kept_heap).min(memory.limit);
            while memory.region_table.committed_bytes() < wanted && sets.commit_run(memory, regions, 1).is_some() {}
            return Ok(Vec::new());
        }
        let count = capacity.saturating_sub(memory.region_table.committed_bytes()).div_ceil(regions.size());
        sets.commit_vacant(memory, regions, count, true).collect()
    }

    /// The used part of every region that holds objects, in address order.
    pub fn spaces(&self) -> Vec<Span> {
        self.regions.indices().filter_map(|index| self.space_of(index)).collect_vec()
    }

    pub fn space_of(&self, index: RegionIndex) -> Option<Span> {
        use RegionKind::{Eden, Humongous, Old, Survivor};
        let (kind, used) = (self.regions[index].kind(), self.regions[index].space.used());
        (matches!(kind, Eden | Survivor | Old | Humongous) && !used.is_empty()).then_some(used)
    }

    /// The bytes that eden could still get.
    pub fn available_to_eden(&self) -> usize {
        self.sets().available() * self.regions.size() + self.world.memory.young_holes.bytes()
    }

    /// Those of them that are not owed to memory outside the heap.
    pub fn unowed(&self) -> usize {
        self.available_to_eden().saturating_sub(self.world.external.bytes())
    }

    /// The bytes that could still be allocated anywhere.
    pub fn available(&self) -> usize {
        self.available_to_eden() + self.unfilled_old() + self.world.memory.lent_old()
    }

    /// What is left of the old region that is being filled.
    pub fn unfilled_old(&self) -> usize {
        self.old.get().map_or(0, |index| self.regions[index].space.free())
    }

    /// Brings the old generation's usage up to date, at the end of a pause.
    pub fn report_old(&self) {
        let (mut sets, memory) = (self.sets(), &self.world.memory);
        let [mut old, mut humongous] = [&sets.old, &sets.humongous].map(|set| usage_of(set.totals()));
        // Only a run that a compaction has packed has holes, so they are put down to the old regions first.
        let elsewhere = memory.lent_old() + self.world.pretenuring.bytes();
        humongous.used = humongous.used.saturating_sub(elsewhere.saturating_sub(old.used));
        old.used = old.used.saturating_sub(elsewhere);
        sets.reported = [old, humongous];
    }

    /// `capacity` is the size that the policy gives the heap. What has been pretenured counts as eden until the next young
    /// pause, so that it shows as allocated and then as promoted.
    pub fn usage(&self, capacity: usize) -> Usage {
        let (sets, used) = (self.sets(), self.eden_used.load(Relaxed) + self.world.pretenuring.bytes());
        let target = self.target.load(Relaxed).max(used).next_multiple_of(self.regions.size());
        let eden = SpaceUsage { used, capacity: target, regions: sets.eden.len() };
        let (mut survivor, [mut old, humongous]) = (usage_of(sets.survivor.set().totals()), sets.reported);
        survivor.used += sets.kept_young;
        survivor.capacity += sets.kept_young;
        // What has been freed since the last pause may have been allocated again.
        old.used = old.used.min(self.world.max_heap().saturating_sub(used + survivor.used + humongous.used));
        old.capacity = old.capacity.max(old.used);
        let occupied = eden.capacity + survivor.capacity + old.capacity + humongous.capacity;
        let capacity = capacity.max(occupied).min(self.world.max_heap());
        Usage { eden, survivor, old, humongous, capacity, external: 0 }
    }
}

fn usage_of(Tally { used, capacity, regions, .. }: Tally) -> SpaceUsage {
    SpaceUsage { used, capacity, regions }
}

/// The regions that one evacuation may fill.
pub(super) struct RegionDestinations<'a> {
    pub allocator: &'a RegionAllocator,
    pub survivor_regions: usize,
}

impl RegionDestinations<'_> {
    /// Counts what has been copied, and makes the survivors young for the next pause.
    pub fn close(self) {
        let RegionAllocator { world, regions, survivor, .. } = self.allocator;
        self.allocator.recount();
        survivor.set(None);
        let sets = self.allocator.sets();
        sets.survivor.iter_from(regions, false).for_each(|index| world.memory.label(regions.span(index), Label::Young));
    }
}

impl Destinations for RegionDestinations<'_> {
    fn allocate(&self, generation: Generation, least: usize, desired: usize) -> Option<Span> {
        let RegionAllocator { world, regions, survivor, old, .. } = self.allocator;
        let (current, kind, label) = match generation {
            Generation::Survivor => (survivor, RegionKind::Survivor, Label::Survivor),
            Generation::Old => (old, RegionKind::Old, Label::Old),
        };
        let next = |sets: &mut Sets| {
            let may_take = generation == Generation::Old || sets.survivor.len() < self.survivor_regions;
            may_take.then(|| sets.take(&world.memory, regions, kind, None)).flatten()
        };
        self.allocator.allocate_in(current, label, least, desired, next).map(|(grant, _)| grant.span)
    }

    fn give_back(&self, _generation: Generation, unused: Span) -> bool {
        let regions = &self.allocator.regions;
        regions[regions.index_of(unused.start)].space.give_back(unused)
    }

    fn old_space_at(&self, address: Address) -> Option<Span> {
        let RegionAllocator { world, regions, .. } = self.allocator;
        let region = &regions[regions.holder_of(address)];
        let is_old = matches!(region.kind(), RegionKind::Old | RegionKind::Humongous);
        (is_old && world.memory.region_table.label_of(address) != Label::Evacuating).then(|| region.space.used())
    }
}
