//! The marker: for a full collection, and concurrently with the mutators for G1.
//!
//! A reference to an unmarked object is prefetched and enters a short first-in-first-out window. On leaving it, the
//! object's header is at hand: the object is marked, and pushed if it has references. So each miss overlaps several
//! others, and the stack never holds a leaf or the same object twice. When it gets too deep, it spills.
//! In a heap that fits in the cache there are no misses to overlap, and a full collection marks each object at once.
//!
//! The concurrent marker differs in three ways. It ignores objects above their region's mark limit, which are alive
//! by definition. It takes the references that mutators logged. And it reads a lock cell only under its lock, which it
//! never waits for: an object whose cell is taken is left to the remark pause. One with a weak slot whose target is
//! unmarked is looked at again when marking has ended.

use std::sync::{Arc, Mutex};

use tenure_taskqueue::Task as _;

use super::Spill;
use super::closure::{Ephemeron, Extensible, Undecided, WeakSlot};
use super::reaches::{Reach, Reaches};
use super::slices::LongCell;
use super::task::{Cursor, Queue, Sequence, Task};
use super::tracing::Tracing;
use super::waiting::Waiting;
use super::window::Window;
use crate::address::{Address, Span};
use crate::faults::{Fault, Rare};
use crate::memory::{Bitmap, Memory};
use crate::mutator::World;
use crate::object::{
    Descriptor, EachSlot, Encoding, Entry, Flattened, HashState, Kind, LockedCell, ObjectRef, Placing, Slot, Values,
    Visitor,
};
use crate::os;
use crate::small::{IS_SMALL, optional, sort::sort};
use crate::sync::lock_unshielded;

/// The objects that wait for their prefetch. Too few are scanned before they arrive; too many are evicted again.
const WINDOW: usize = 32;
/// The bytes of an object that are prefetched. A small one often lies across two lines, and each would be a whole miss.
/// More would fetch lines that are not needed.
const PREFETCHED: usize = 32;
/// How far down the stack to prefetch. In a richly connected graph, objects wait there until they have left the cache.
/// Nearer arrives late; further fetches what new tasks will bury.
const LOOKAHEAD: usize = 12;

#[inline(always)]
fn prefetch(object: usize) {
    os::prefetch_read(object);
    os::prefetch_read(object + PREFETCHED - 1);
}

/// What a marking's workers share.
#[derive(Clone, Copy)]
pub(crate) struct Marking<'a> {
    pub world: &'a World,
    pub spill: &'a Spill,
    pub workers: usize,
    /// Whether soft references are treated as weak.
    pub clears_soft: bool,
    /// Whether the mutators are running.
    pub is_concurrent: bool,
    /// Whether they may be marking too.
    pub shares_marks: bool,
    /// For a compaction.
    pub reaches: Option<&'a Reaches>,
}

/// What marking has to report, and to keep from one step to the next.
#[derive(Default)]
pub(crate) struct Findings {
    pub(super) weak: Undecided,
    /// Marked objects with a lock cell that was taken.
    contended: Vec<ObjectRef>,
    pub(super) long_cells: Vec<LongCell>,
    /// In a cycle, marked objects with a weak slot whose target was not, and those with such an entry.
    pub(super) weak_holders: Vec<ObjectRef>,
    pub(super) weak_tables: Vec<ObjectRef>,
    cursors: Vec<Arc<Cursor>>,
    /// For a compaction, the immovable objects, and the units in which an object must keep its phase.
    pub(super) immovable: Vec<ObjectRef>,
    pub(super) phased_units: Vec<Address>,
    /// The marked objects that cross a multiple of the unit.
    pub(super) crossing: Vec<Span>,
    /// Whether a soft reference kept its key alive.
    pub(super) kept_soft: bool,
}

impl Findings {
    /// Whether marking can leave anything for later: weak references, or cells that a concurrent marker has met.
    #[inline(always)]
    pub(super) fn may_put_aside() -> bool {
        os::HAS_THREADS || optional::WEAK.is_enabled()
    }

    pub fn absorb(&mut self, mut other: Self) {
        if Self::may_put_aside() {
            self.weak.append(&mut other.weak);
            self.contended.append(&mut other.contended);
            self.long_cells.append(&mut other.long_cells);
            self.weak_holders.append(&mut other.weak_holders);
            self.weak_tables.append(&mut other.weak_tables);
        }
        self.cursors.append(&mut other.cursors);
        self.immovable.append(&mut other.immovable);
        self.phased_units.append(&mut other.phased_units);
        self.crossing.append(&mut other.crossing);
        self.kept_soft |= other.kept_soft;
    }

    /// Logs the references of the objects whose lock cells were taken. For a pause.
    pub fn log_contended(&mut self, world: &World) {
        let (mut logged, encoding) = (Vec::new(), &world.memory.encoding);
        sort(&mut self.contended);
        self.contended.dedup();
        for object in self.contended.drain(..) {
            object.scan(object.header().descriptor(), &mut EachSlot(|slot: Slot| logged.extend(slot.load(encoding))));
        }
        world.snapshot.put(logged);
    }
}

/// One worker's marker. `SNAPSHOT` for a concurrent cycle, in its pauses too; `PROCESSING` if ephemerons may
/// be waiting for their keys, so that a full collection's first trace need not ask. A small build has only that kind.
pub(crate) struct Marker<'a, const SNAPSHOT: bool, const PROCESSING: bool = IS_SMALL> {
    queue: Queue<'a>,
    encoding: Encoding,
    marks: &'a Bitmap,
    memory: &'a Memory,
    window: Window<WINDOW>,
    /// In a cycle, references wait here for their marks before that. Holes scatter objects, so a mark is as likely to
    /// miss the cache as an object is.
    unchecked: Window<{ WINDOW / 2 }>,
    pub(super) is_shared: bool,
    is_spilling: bool,
    pub(super) is_in_cache: bool,
    /// Whether it is in a stage that decides about weak references, so that none can be left to a later look.
    pub(super) is_deciding: bool,
    found_contended_cell: bool,
    found_undecided_slot: bool,
    found_undecided_entry: bool,
    newly_alive: Option<Vec<ObjectRef>>,
    waiting: Option<&'a Mutex<Waiting>>,
    /// A compaction's unit: the marker reports the objects that cross a multiple of this.
    unit: usize,
    pub(super) marking: Marking<'a>,
    findings: Findings,
}

impl<'a, const SNAPSHOT: bool, const PROCESSING: bool> Marker<'a, SNAPSHOT, PROCESSING> {
    pub fn new(marking: Marking<'a>, queue: Queue<'a>) -> Self {
        let memory = &marking.world.memory;
        Self {
            is_shared: queue.index() > 0,
            is_spilling: false,
            is_in_cache: false,
            queue,
            encoding: memory.encoding,
            marks: &memory.marks,
            memory,
            window: Window::new(),
            unchecked: Window::new(),
            is_deciding: false,
            found_contended_cell: false,
            found_undecided_slot: false,
            found_undecided_entry: false,
            newly_alive: None,
            waiting: None,
            unit: marking.reaches.map_or(0, Reaches::unit),
            marking,
            findings: Findings::default(),
        }
    }

    /// Has it trace the ephemerons of a cycle whose keys turn out to be alive.
    pub(super) fn serve(&mut self, waiting: &'a Mutex<Waiting>) {
        optional::WEAK.assert_enabled();
        (self.waiting, self.newly_alive) = (Some(waiting), Some(Vec::new()));
    }

    /// Says whether there was anything to do for those.
    fn wake_ephemerons(&mut self) -> bool {
        let Some((waiting, newly_alive)) = self.waiting.zip(self.newly_alive.as_mut()) else { return false };
        optional::WEAK.assert_enabled();
        let mut waiting = lock_unshielded(waiting);
        waiting.report(newly_alive);
        let Some(ready) = waiting.step(self.memory) else { return false };
        drop(waiting);
        for ephemeron in ready {
            let scanner = &mut Scanner::<_, { os::HAS_THREADS }>(&mut *self, Reach::of_no_unit());
            match ephemeron {
                Ephemeron::Object(weak) => {
                    weak.scan_weak_strongly(weak.header().descriptor(), scanner);
                    self.note_for_remark(weak);
                }
                Ephemeron::Entry(entry) => entry.scan_strongly(scanner),
            }
        }
        true
    }

    /// Leaves whatever is unfinished on the queue.
    pub fn finish(mut self) -> Findings {
        while let Some(object) = self.leave_window::<{ os::HAS_THREADS }>() {
            // Helpers may still be marking.
            self.mark_and_push::<{ os::HAS_THREADS }>(object);
        }
        if let Some((waiting, newly_alive)) = self.waiting.zip(self.newly_alive.as_mut()) {
            optional::WEAK.assert_enabled();
            lock_unshielded(waiting).report(newly_alive);
        }
        self.findings
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn is_alive(&self, address: Address) -> bool {
        SNAPSHOT && address >= self.memory.mark_limits.at(address).get() || self.marks.is_marked(address)
    }

    /// Takes note of a reference to `object`.
    #[inline(always)]
    pub fn reach(&mut self, object: ObjectRef) {
        if os::HAS_THREADS && self.is_shared { self.reach_as::<true>(object) } else { self.reach_as::<false>(object) }
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn reach_as<const SHARED: bool>(&mut self, object: ObjectRef) {
        if !self.is_alive(object.address()) {
            self.enter_window::<SHARED>(object);
        }
    }

    /// Takes note of the references in a root's sequence.
    pub(super) fn reach_values(&mut self, values: Values) {
        if os::HAS_THREADS && self.is_shared {
            Scanner::<_, true>(self, Reach::of_no_unit()).values(values);
        } else {
            Scanner::<_, false>(self, Reach::of_no_unit()).values(values);
        }
    }

    /// That of the object's unit, for a compaction.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn reach_of(&self, object: ObjectRef) -> Reach<'a> {
        if SNAPSHOT {
            return Reach::of_no_unit();
        }
        self.marking.reaches.expect("a compaction has them").of(object.address())
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn enter_window<const SHARED: bool>(&mut self, object: ObjectRef) {
        prefetch(object.address().get());
        if let Some(displaced) = self.window.push(object) {
            self.mark_and_push::<SHARED>(displaced);
        }
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn enter_unchecked<const SHARED: bool>(&mut self, object: ObjectRef) {
        if object.address() < self.memory.mark_limits.at(object.address()).get() {
            self.marks.prefetch(object.address());
            if let Some(displaced) = self.unchecked.push(object).filter(|it| !self.marks.is_marked(it.address())) {
                self.enter_window::<SHARED>(displaced);
            }
        }
    }

    /// The object that has waited longest, for want of other work.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn leave_window<const SHARED: bool>(&mut self) -> Option<ObjectRef> {
        while SNAPSHOT
            && self.window.len() < WINDOW / 2
            && let Some(object) = self.unchecked.pop()
        {
            if !self.marks.is_marked(object.address()) {
                self.enter_window::<SHARED>(object);
            }
        }
        self.window.pop()
    }

    /// Marks an object, and returns its descriptor if it is now this worker's to scan.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn mark<const SHARED: bool>(&mut self, object: ObjectRef) -> Option<&'static Descriptor> {
        let header = object.header();
        let (start, mut size) = (object.address(), object.bare_size(header));
        if header.is_hashed() {
            size += header.appended_bytes();
            if !SNAPSHOT && header.hash_state() == HashState::InTable {
                self.reach_of(object).give_up();
            }
        }
        let is_shared = os::HAS_THREADS && (SHARED || SNAPSHOT && self.marking.shares_marks);
        if !(if is_shared { self.marks.mark::<true>(start, size) } else { self.marks.mark::<false>(start, size) }) {
            return None;
        }
        if !SNAPSHOT && start.get() ^ (start + size).get() >= self.unit {
            self.findings.crossing.push(Span::at(start, size));
        }
        if PROCESSING && let Some(newly_alive) = &mut self.newly_alive {
            newly_alive.push(object);
        }
        if !SNAPSHOT && header.descriptor().placing != Placing::Anywhere {
            self.note_placing(object, header.descriptor().placing);
        }
        Some(header.descriptor()).filter(|descriptor| descriptor.has_references)
    }

    #[cold]
    fn note_placing(&mut self, object: ObjectRef, placing: Placing) {
        optional::PLACING.assert_enabled();
        let unit = object.address().align_down(self.unit);
        if placing == Placing::Immovable {
            self.findings.immovable.push(object);
        } else if self.findings.phased_units.last() != Some(&unit) {
            self.findings.phased_units.push(unit);
        }
    }

    #[inline]
    fn may_be_dead(&self, slot: Slot) -> bool {
        slot.load(&self.encoding).is_some_and(|target| !self.is_alive(target.address()))
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn mark_and_push<const SHARED: bool>(&mut self, object: ObjectRef) {
        if self.mark::<SHARED>(object).is_some() {
            self.queue.push_private(Task::of_object(object));
        }
    }

    #[inline(always)]
    fn scan<const SHARED: bool>(&mut self, object: ObjectRef, descriptor: &Descriptor) {
        if !descriptor.is_direct() {
            return self.scan_indirect::<SHARED>(object, descriptor);
        }
        let reach = self.reach_of(object);
        object.scan_direct(descriptor, &mut Scanner::<_, SHARED>(self, reach));
    }

    #[inline(never)]
    fn scan_indirect<const SHARED: bool>(&mut self, object: ObjectRef, descriptor: &Descriptor) {
        let reach = self.reach_of(object);
        object.scan(descriptor, &mut Scanner::<_, SHARED>(self, reach));
        if SNAPSHOT {
            self.note_for_remark(object);
        }
    }

    fn note_for_remark(&mut self, object: ObjectRef) {
        if !Findings::may_put_aside() {
            return;
        }
        if std::mem::take(&mut self.found_undecided_slot) && self.findings.weak_holders.last() != Some(&object) {
            self.findings.weak_holders.push(object);
        }
        if std::mem::take(&mut self.found_undecided_entry) {
            self.findings.weak_tables.push(object);
        }
        if std::mem::take(&mut self.found_contended_cell) && self.findings.contended.last() != Some(&object) {
            self.memory.hooks.count(Rare::ContendedCell);
            self.findings.contended.push(object);
        }
    }

    #[inline(never)]
    fn scan_chunk<const SHARED: bool>(&mut self, task: Task) {
        match task.claim_chunk(&mut self.queue) {
            Some((Sequence::Array(array), indices)) => {
                let reach = self.reach_of(array);
                array.scan_elements(array.header().descriptor(), indices, &mut Scanner::<_, SHARED>(self, reach));
                self.note_for_remark(array);
            }
            Some((Sequence::Values(values, _), indices)) => {
                values.scan(indices, &mut Scanner::<_, SHARED>(self, Reach::of_no_unit()))
            }
            None => {}
        }
    }
}

impl<'a, const SNAPSHOT: bool, const PROCESSING: bool> Tracing<'a> for Marker<'a, SNAPSHOT, PROCESSING> {
    #[inline(always)]
    fn queue(&mut self) -> &mut Queue<'a> {
        &mut self.queue
    }

    #[inline(never)]
    fn work<const SHARED: bool>(&mut self, tasks: usize) -> bool {
        self.is_shared = SHARED;
        if self.is_spilling || self.marking.spill.is_needed_by(&self.queue) {
            self.memory.hooks.count_if(Rare::Spill, || !self.is_spilling);
            // Each object may cost the spill a page fault, and a pause may be waiting for a cycle's marker.
            self.is_spilling = self.marking.spill.relieve(&mut self.queue, if SNAPSHOT { tasks } else { usize::MAX });
            if self.is_spilling {
                return true;
            }
        }
        for _ in 0..tasks {
            let (object, descriptor) = if let Some(task) = self.queue.pop_private() {
                self.queue.peek_private(LOOKAHEAD).inspect(|task| prefetch(task.into_word()));
                let Some(object) = task.object() else {
                    self.scan_chunk::<SHARED>(task);
                    return true;
                };
                (object, object.header().descriptor())
            } else {
                let Some(object) = self.leave_window::<SHARED>() else {
                    return self.marking.spill.refill(&mut self.queue);
                };
                let Some(descriptor) = self.mark::<SHARED>(object) else { continue };
                (object, descriptor)
            };
            self.scan::<SHARED>(object, descriptor);
        }
        true
    }

    fn replenish(&mut self) -> bool {
        let logged = if SNAPSHOT { self.marking.world.snapshot.take() } else { None };
        logged.as_ref().inspect(|_| self.memory.hooks.delay(Fault::BufferDelay));
        let Some(logged) = logged else { return SNAPSHOT && self.wake_ephemerons() };
        let mut ahead = logged.iter().skip(LOOKAHEAD);
        for &object in &logged {
            ahead.next().inspect(|object| self.marks.prefetch(object.address()));
            self.reach(object);
        }
        true
    }
}

/// A marker that knows at compile time whether it is alone, and the reach of the object that it scans.
struct Scanner<'s, M, const SHARED: bool>(&'s mut M, Reach<'s>);

impl<const SNAPSHOT: bool, const PROCESSING: bool, const SHARED: bool> Visitor
    for Scanner<'_, Marker<'_, SNAPSHOT, PROCESSING>, SHARED>
{
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        let Self(marker, reach) = self;
        let Some(object) = slot.load(&marker.encoding) else { return };
        if !SNAPSHOT && !reach.covers(object.address()) {
            reach.extend_to(object.address(), marker.unit);
        }
        if SNAPSHOT {
            return marker.enter_unchecked::<SHARED>(object);
        }
        if marker.is_alive(object.address()) {
            return;
        }
        if marker.is_in_cache {
            marker.mark_and_push::<SHARED>(object);
        } else {
            marker.enter_window::<SHARED>(object);
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        self.1.give_up();
        self.0.weak_slot(slot);
    }

    fn entry(&mut self, entry: Entry) {
        self.1.give_up();
        if entry.key().is_some_and(|key| self.0.may_be_dead(key)) {
            self.0.findings.weak.ephemerons.push(Ephemeron::Entry(entry));
            self.0.found_undecided_entry = SNAPSHOT && !self.0.is_deciding;
        } else {
            entry.scan_strongly(self);
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        self.1.give_up();
        if !(os::HAS_THREADS && self.0.marking.is_concurrent) {
            return cell.scan(self);
        }
        let Some(mut last_seen) = cell.try_lock() else { return self.0.found_contended_cell = true };
        if let Some(cycle) = self.0.marking.world.snapshot.cycle().filter(|&cycle| cycle != *last_seen) {
            // SAFETY: only a cycle is concurrent, it scans what it has marked, and it forgets its findings at its end.
            match unsafe { LongCell::begin(cell, Flattened(&mut *self)) } {
                Some(rest) => self.0.findings.long_cells.push(rest),
                None => *last_seen = cycle,
            }
        }
    }

    fn values(&mut self, values: Values) {
        self.1.give_up();
        // A cycle's tasks outlast its pauses, and the values might not.
        let marker = &mut *self.0;
        match (!SNAPSHOT).then(|| Cursor::of_values(values, None, &mut marker.queue, marker.marking.workers)).flatten()
        {
            Some(cursor) => marker.findings.cursors.push(cursor),
            None => values.scan(0..values.count, self),
        }
    }

    fn weak(&mut self, object: ObjectRef, descriptor: &Descriptor) {
        self.1.give_up();
        let marker = &mut *self.0;
        if object.key_slot().load(&marker.encoding).is_some_and(|key| !marker.is_alive(key.address())) {
            if descriptor.kind == Kind::Weak || marker.marking.clears_soft {
                return marker.findings.weak.add(object, descriptor);
            }
            marker.findings.kept_soft = true;
        }
        object.scan_weak_strongly(descriptor, self);
    }

    #[inline]
    fn elements(&mut self, array: ObjectRef, descriptor: &Descriptor) {
        match Cursor::of_array(array, descriptor, &mut self.0.queue, self.0.marking.workers) {
            Some(cursor) => self.0.findings.cursors.push(cursor),
            None => array.scan_elements(descriptor, 0..array.length(), self),
        }
    }
}

impl<const SNAPSHOT: bool, const PROCESSING: bool> Visitor for Marker<'_, SNAPSHOT, PROCESSING> {
    fn slot(&mut self, slot: Slot) {
        if let Some(object) = slot.load(&self.encoding) {
            self.reach(object);
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        optional::WEAK.assert_enabled();
        match self.may_be_dead(slot) {
            // It may lie in owned memory, which a mutator can move before marking ends.
            true if SNAPSHOT && !self.is_deciding => self.found_undecided_slot = true,
            true => self.findings.weak.slots.push(WeakSlot(slot, None)),
            false => {}
        }
    }
}

impl<'a, const SNAPSHOT: bool> Extensible<'a> for Marker<'a, SNAPSHOT, true> {
    fn keep(&mut self, object: ObjectRef) -> ObjectRef {
        self.reach(object);
        object
    }

    fn keep_slot(&mut self, WeakSlot(slot, _): WeakSlot) {
        self.slot(slot);
    }

    fn undecided(&mut self) -> &mut Undecided {
        &mut self.findings.weak
    }

    fn newly_alive(&mut self) -> &mut Option<Vec<ObjectRef>> {
        &mut self.newly_alive
    }

    fn set_shared(&mut self, is_shared: bool) {
        self.is_shared = is_shared;
    }
}
