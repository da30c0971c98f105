//! The pass of a compaction that updates slots and slides objects, a segment of units at a time.
//!
//! Updating a segment's slots depends on nothing. Moving it waits until it is updated and the segments under its
//! destination have gone; whoever ends that wait queues the move. So no worker ever spins, and a segment is mostly moved
//! right after its update, from the cache.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use super::forwarding::Forwarding;
use super::placement::Unit;
use super::retention::least_hole;
use super::task::{Queue, Task};
use super::workers::Batches;
use super::{Collection, Tracing, run_together};
use crate::address::{Address, Span};
use crate::memory::{Label, Memory, Sweep};
use crate::mutator::World;
use crate::object::{EachSlot, HashState, Header, LockedCell, ObjectRef, Origins, Reader, Slot, Visitor};
use crate::os;
use crate::small::optional;

/// The units that are updated and moved together. More share out worse; fewer take more coordination.
const SEGMENT: usize = 8;
/// The most of a unit that is prefetched. The processor follows a longer object by itself. More would evict what is in
/// use.
const MOST_PREFETCHED: usize = 64 << 10;
/// Below this many live bytes, helpers would arrive too late. A higher bar leaves long moves to one thread.
const WORTH_SHARING: usize = 1 << 20;

/// What the workers report from updating and moving.
#[derive(Default)]
pub(super) struct Moved {
    /// For the objects whose hashes no longer follow from their addresses.
    pub origins: Origins,
    /// The new addresses whose cards stand for references to what is still young.
    pub young_referrers: Vec<Address>,
    /// The gaps that are worth offering in the units that stay.
    pub holes: Vec<Span>,
}

impl Moved {
    pub fn absorb(&mut self, mut other: Self) {
        self.origins.append(other.origins);
        self.young_referrers.append(&mut other.young_referrers);
        self.holes.append(&mut other.holes);
    }
}

struct Segment<'a> {
    units: &'a [Unit],
    /// What its move waits for: its own update, and the moves of other segments.
    waits: AtomicUsize,
    /// The segments whose moves wait for this one's.
    waiters: Range<usize>,
}

pub(super) struct Mover<'a> {
    world: &'a World,
    memory: &'a Memory,
    forwarding: &'a Forwarding,
    segments: Vec<Segment<'a>>,
    /// In address order. They are unmarked, like the dead.
    pins: &'a [Span],
    has_young: bool,
    /// The lowest address of an object that moves or is left young, if there is one.
    first_affected: Option<Address>,
}

impl<'a> Mover<'a> {
    pub fn new(
        world: &'a World,
        forwarding: &'a Forwarding,
        units: &'a [Unit],
        pins: &'a [Span],
        first_young: Option<Address>,
    ) -> Self {
        let hull = |units: &[Unit], span: fn(&Unit) -> Span| {
            Span::new(span(&units[0]).start, span(&units[units.len() - 1]).end)
        };
        let mut segments: Vec<Segment<'_>> = Vec::new();
        let mut first_in_the_way = 0;
        for (index, units) in units.chunks(SEGMENT).enumerate() {
            let target = hull(units, Unit::target);
            let source_of = |segment: &Segment<'_>| hull(segment.units, |unit| unit.source);
            first_in_the_way +=
                segments[first_in_the_way..].iter().take_while(|other| source_of(other).end <= target.start).count();
            let mut waits = 1;
            for other in segments[first_in_the_way..].iter_mut().take_while(|other| source_of(other).start < target.end)
            {
                other.waiters = if other.waiters.is_empty() { index } else { other.waiters.start }..index + 1;
                waits += 1;
            }
            segments.push(Segment { units, waits: AtomicUsize::new(waits), waiters: 0..0 });
        }
        let first_moved = units.iter().find(|unit| unit.moves()).map(|unit| unit.source.start);
        let (has_young, first_affected) = (first_young.is_some(), first_moved.into_iter().chain(first_young).min());
        Self { world, memory: &world.memory, forwarding, segments, pins, has_young, first_affected }
    }

    /// Whether a unit's objects need a visit: for their slots, their hashes, or the record of where they start.
    pub fn must_update(&self, unit: &Unit) -> bool {
        let affected = self.first_affected.unwrap_or(self.memory.span.end.align_up(self.forwarding.unit()));
        unit.moves() || !unit.was_old || unit.keeps_phase || self.forwarding.reaches.of(unit.piece).covers(affected)
    }

    pub fn run(&self, collection: &Collection<'_>) -> Moved {
        let indices: Vec<usize> = (0..self.segments.len()).collect();
        let unclaimed = Batches::new(&indices, 1);
        let updated = self.segments.iter().flat_map(|segment| segment.units).filter(|unit| self.must_update(unit));
        let is_long = updated.map(|unit| unit.live).sum::<usize>() > WORTH_SHARING;
        let results = run_together(collection.workers, collection.queues, &|| false, |queue, driver| {
            if is_long {
                driver.go_shared();
            }
            let mut worker = MovingWorker { mover: self, unclaimed: &unclaimed, queue, moved: Moved::default() };
            driver.finish(&mut worker);
            worker.moved
        });
        let mut total = Moved::default();
        results.into_iter().for_each(|moved| total.absorb(moved));
        total
    }

    /// Updates the slots of the pinned objects, which no unit holds.
    pub fn update_pins(&self, collection: &Collection<'_>) -> Moved {
        if !optional::PINS.is_enabled() {
            return Moved::default();
        }
        let (items, mut total): (Vec<&[Span]>, _) = (self.pins.chunks(1024).collect(), Moved::default());
        let results = collection.workers.fold(&items, items.len() > 4, |moved: &mut Moved, pins| {
            moved.origins.skip();
            let mut reader = Reader::default();
            pins.iter().for_each(|&pin| self.update_run(pin, 0, &mut reader, moved));
        });
        results.into_iter().for_each(|moved| total.absorb(moved));
        total
    }

    /// Points a slot at its target's new address, and says whether that is young.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn update(&self, slot: Slot) -> bool {
        let Some(old) = slot.load(&self.memory.encoding).map(ObjectRef::address) else { return false };
        let new = self.forwarding.forward(self.memory, old);
        if new != old {
            slot.redirect(&self.memory.encoding, new);
            return false;
        }
        self.has_young && self.memory.region_table.label_of(old) != Label::Old
    }

    #[inline(never)]
    fn keep_hash(&self, object: ObjectRef, header: Header, to: Address, reader: &mut Reader<'a>, moved: &mut Moved) {
        optional::HASHES.assert_enabled();
        if header.has_outside_hash() && (to != object.address() || header.hash_state() == HashState::InTable) {
            moved.origins.push(to, self.world.hashes.origin(object, header, reader));
            if header.hash_state() != HashState::InTable {
                object.set_header(header.with_hash_state(HashState::InTable));
            }
        }
    }

    /// A walk learns each address from the header before, and would take its cache misses one at a time. So this asks
    /// for all that is about to move, or for the headers of what stays.
    #[inline(always)]
    fn prefetch(&self, unit: &Unit) {
        let span = Span::at(unit.source.start, unit.source.len().min(MOST_PREFETCHED));
        if !unit.moves() {
            return self.memory.starts.prefetch_objects(span);
        }
        self.memory.marks.marked_lines(span).for_each(|line| os::prefetch_read(line.get()));
    }

    /// Updates the slots of a unit's objects where they lie, and records where the objects will start.
    #[inline(always)]
    fn update_unit(&self, unit: &Unit, reader: &mut Reader<'a>, moved: &mut Moved) {
        let (mut next, must_update) = (unit.target().start, self.must_update(unit));
        if must_update && os::CAN_PREFETCH {
            self.prefetch(unit);
        }
        if unit.destination.is_none() {
            self.sweep(unit.source, moved);
        }
        if !must_update {
            // Its first card may name a dead object, which another unit is about to overwrite.
            return self.memory.starts.record(unit.source.start, 0);
        }
        for run in self.memory.marks.runs(unit.source) {
            self.update_run(run, if unit.destination.is_some() { run.start - next } else { 0 }, reader, moved);
            next += run.len();
        }
    }

    /// Fills the gaps of a unit that stays.
    #[inline(never)]
    fn sweep(&self, source: Span, moved: &mut Moved) {
        let pins = optional::PINS.items(self.pins);
        let position = |at| pins.partition_point(|pin| pin.start < at);
        let (first, end) = (position(source.start), position(source.end));
        let mut pins = pins[first..end].iter().peekable();
        let mut sweep = Sweep::new(self.memory, least_hole(first < end));
        // SAFETY: what is unmarked here is dead or pinned, and no other unit moves here.
        let mut fill = |gap| unsafe { sweep.gap(gap) };
        for mut gap in self.memory.marks.gaps(source) {
            while let Some(pin) = pins.next_if(|pin| pin.start < gap.end) {
                fill(Span::new(gap.start, pin.start));
                gap.start = pin.end;
            }
            fill(gap);
        }
        moved.holes.append(&mut sweep.holes);
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn update_run(&self, mut run: Span, distance: usize, reader: &mut Reader<'a>, moved: &mut Moved) {
        while run.start < run.end {
            // SAFETY: the run is whole objects, and its segment has not moved yet.
            let object = unsafe { ObjectRef::new(run.start) };
            let (header, to) = (object.header(), run.start - distance);
            debug_assert_eq!(self.forwarding.forward(self.memory, run.start), to, "references would miss an object");
            if let Some(size) = header.filler_size() {
                // It keeps the phase of an object after it.
                self.memory.starts.record(to, size);
                run.start += size;
                continue;
            }
            let mut size = object.bare_size(header);
            if header.is_hashed() {
                size += header.appended_bytes();
                self.keep_hash(object, header, to, reader, moved);
            }
            self.memory.starts.record(to, size);
            let descriptor = header.descriptor();
            if descriptor.has_references && descriptor.is_direct() {
                object.scan_direct(descriptor, &mut Updater { mover: self, distance, moved });
            } else if descriptor.has_references {
                object.scan(descriptor, &mut Updater { mover: self, distance, moved });
            }
            run.start += size;
        }
    }

    fn update_segment(&self, segment: &Segment<'_>, moved: &mut Moved) {
        moved.origins.skip();
        // Every forwarding counts bits, which the x86-64 baseline has no instruction for.
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("popcnt") {
            #[target_feature(enable = "popcnt")]
            fn with_popcnt(mover: &Mover<'_>, segment: &Segment<'_>, moved: &mut Moved) {
                let mut reader = Reader::default();
                for unit in segment.units {
                    mover.update_unit(unit, &mut reader, moved);
                }
            }
            // SAFETY: the processor has the feature.
            return unsafe { with_popcnt(self, segment, moved) };
        }
        let mut reader = Reader::default();
        segment.units.iter().for_each(|unit| self.update_unit(unit, &mut reader, moved));
    }

    fn move_segment(&self, segment: &Segment<'_>) {
        for unit in segment.units {
            let Some(mut to) = unit.destination.filter(|_| unit.moves()) else { continue };
            for run in self.memory.marks.runs(unit.source) {
                if to != run.start {
                    // SAFETY: the destination is committed, and what lay there has moved or is this run itself.
                    unsafe { to.pointer::<u8>().copy_from(run.start.pointer(), run.len()) };
                }
                to += run.len();
            }
        }
    }
}

struct Updater<'u, 'a> {
    mover: &'u Mover<'a>,
    /// How far down the object is going to move.
    distance: usize,
    moved: &'u mut Moved,
}

impl Visitor for Updater<'_, '_> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        if self.mover.update(slot) {
            self.moved.young_referrers.push(slot.address() - self.distance);
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        let mut refers_to_young = false;
        cell.scan(&mut EachSlot(|slot| refers_to_young |= self.mover.update(slot)));
        cell.card().set_clean(!refers_to_young);
        self.moved.young_referrers.extend(refers_to_young.then(|| cell.card().address() - self.distance));
    }
}

struct MovingWorker<'w, 'a> {
    mover: &'w Mover<'a>,
    /// The segments that nobody has begun to update.
    unclaimed: &'w Batches<'w, usize>,
    queue: Queue<'w>,
    moved: Moved,
}

impl MovingWorker<'_, '_> {
    fn end_wait(&mut self, index: usize) {
        // The last to end a wait acquires what the others released: their writes to, and reads from, its memory.
        if self.mover.segments[index].waits.fetch_sub(1, AcqRel) == 1 {
            self.queue.push_private(Task::of_index(index));
        }
    }
}

impl<'w> Tracing<'w> for MovingWorker<'w, '_> {
    fn queue(&mut self) -> &mut Queue<'w> {
        &mut self.queue
    }

    fn work<const SHARED: bool>(&mut self, _tasks: usize) -> bool {
        let Some(task) = self.queue.pop_private() else { return false };
        let segment = &self.mover.segments[task.index()];
        self.mover.move_segment(segment);
        segment.waiters.clone().for_each(|waiter| self.end_wait(waiter));
        true
    }

    fn replenish(&mut self) -> bool {
        let Some(&[index]) = self.unclaimed.claim() else { return false };
        self.mover.update_segment(&self.mover.segments[index], &mut self.moved);
        self.end_wait(index);
        true
    }
}
