//! The marker: for a full collection, and concurrently with the mutators for G1.
//!
//! A reference to an unmarked object is prefetched and enters a short first-in-first-out window. On leaving it, the
//! object's header is at hand: the object is marked, and pushed if it has references. So each miss overlaps several
//! others, and the stack never holds a leaf or the same object twice. When it gets too deep, it spills.
//! In a heap that fits in the cache there are no misses to overlap, and a full collection marks each object at once.
//!
//! The concurrent marker differs in three ways. It ignores objects above their granule's mark limit, which are alive
//! by definition. It takes the references that mutators logged. And it reads a lock cell only under its lock, which it
//! never waits for: an object whose cell is taken is left to the remark pause. One with a weak slot in doubt is looked
//! at again when marking has ended.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::ambiguous::require_conservative_roots;
use super::closure::{Closure, Ephemeron, Extensible, Seed, Sharing, Undecided, WeakSlot};
use super::filed::Scope;
use super::reaches::{Reach, Reaches};
use super::task::{Cursor, Queue, Queues, Sequence, Task};
use super::tracing::Tracing;
use super::waiting::Waiting;
use super::weak::{Unsettled, WeakObjects};
use super::workers::Batches;
use super::{Collection, Phase, Spill, Workers, eden_for_work, references, run_together};
use crate::address::{Address, Span};
use crate::faults::{Fault, Rare};
use crate::memory::{BLOCK, Bitmap, Memory};
use crate::mutator::{RootBlock, World};
use crate::object::{
    Descriptor, EachSlot, Encoding, Entry, HashState, Kind, LockedCell, ObjectRef, Placing, Slot, Values, Visitor,
};
use crate::os;
use crate::sync::lock_unshielded;

const WINDOW: usize = 16;
/// How far down the stack to prefetch. In a richly connected graph, objects wait there until they have left the cache.
const LOOKAHEAD: usize = 12;
/// Once worker 0 has found this many root slots, there are likely to be enough to share.
const MANY_ROOTS: usize = 16 << 10;
/// A full collection of fewer bytes than this gains less from helpers than it takes to wake them.
const WORTH_SHARING: usize = 1 << 20;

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
    /// For a compaction.
    pub reaches: Option<&'a Reaches>,
}

/// What marking has to report, and to keep from one step to the next.
#[derive(Default)]
pub(crate) struct Findings {
    pub(super) weak: Undecided,
    /// Marked objects with a lock cell that was taken.
    contended: Vec<ObjectRef>,
    /// In a cycle, marked objects with a weak slot or an entry whose key was not, and whether any was an entry.
    pub(super) doubtful: Vec<ObjectRef>,
    pub(super) has_doubtful_entry: bool,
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
    pub fn absorb(&mut self, mut other: Self) {
        self.weak.append(&mut other.weak);
        self.contended.append(&mut other.contended);
        self.doubtful.append(&mut other.doubtful);
        self.has_doubtful_entry |= other.has_doubtful_entry;
        self.cursors.append(&mut other.cursors);
        self.immovable.append(&mut other.immovable);
        self.phased_units.append(&mut other.phased_units);
        self.crossing.append(&mut other.crossing);
        self.kept_soft |= other.kept_soft;
    }

    /// Logs the references of the objects whose lock cells were taken. For a pause.
    pub fn log_contended(&mut self, world: &World) {
        let (mut logged, encoding) = (Vec::new(), &world.memory.encoding);
        self.contended.sort_unstable();
        self.contended.dedup();
        for object in self.contended.drain(..) {
            object.scan(object.header().descriptor(), &mut EachSlot(|slot: Slot| logged.extend(slot.load(encoding))));
        }
        world.snapshot.put(logged);
    }
}

/// One worker's marker. `SNAPSHOT` for a concurrent cycle, in its pauses too; `SETTLING` in the stages that settle
/// weak references, so that the trace before them need not ask whether ephemerons wait.
pub(crate) struct Marker<'a, const SNAPSHOT: bool, const SETTLING: bool = false> {
    queue: Queue<'a>,
    encoding: Encoding,
    marks: &'a Bitmap,
    memory: &'a Memory,
    window: [Option<ObjectRef>; WINDOW],
    /// The window's entries are at the positions from `oldest` up to `next`, modulo its size.
    oldest: usize,
    next: usize,
    is_shared: bool,
    is_spilling: bool,
    is_in_cache: bool,
    found_contended_cell: bool,
    found_doubt: bool,
    newly_alive: Option<Vec<ObjectRef>>,
    waiting: Option<&'a Mutex<Waiting>>,
    /// A compaction's unit: the marker reports the objects that cross a multiple of this.
    unit: usize,
    marking: Marking<'a>,
    findings: Findings,
}

impl<'a, const SNAPSHOT: bool, const SETTLING: bool> Marker<'a, SNAPSHOT, SETTLING> {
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
            window: [None; WINDOW],
            oldest: 0,
            next: 0,
            found_contended_cell: false,
            found_doubt: false,
            newly_alive: None,
            waiting: None,
            unit: marking.reaches.map_or(0, Reaches::unit),
            marking,
            findings: Findings::default(),
        }
    }

    /// Has it trace the ephemerons of a cycle whose keys turn out to be alive.
    pub(super) fn serve(&mut self, waiting: &'a Mutex<Waiting>) {
        (self.waiting, self.newly_alive) = (Some(waiting), Some(Vec::new()));
    }

    /// Says whether there was anything to do for those.
    fn wake_ephemerons(&mut self) -> bool {
        let Some((waiting, newly_alive)) = self.waiting.zip(self.newly_alive.as_mut()) else { return false };
        let mut waiting = lock_unshielded(waiting);
        waiting.report(newly_alive);
        let Some(ready) = waiting.step(self.memory) else { return false };
        drop(waiting);
        for weak in ready {
            weak.scan_weak_strongly(
                weak.header().descriptor(),
                &mut Scanner::<_, true>(&mut *self, Reach::of_no_unit()),
            );
            self.note_for_remark(weak);
        }
        true
    }

    /// Leaves whatever is unfinished on the queue.
    pub fn finish(mut self) -> Findings {
        while let Some(object) = self.leave_window() {
            // Helpers may still be marking.
            self.mark_and_push::<true>(object);
        }
        if let Some((waiting, newly_alive)) = self.waiting.zip(self.newly_alive.as_mut()) {
            lock_unshielded(waiting).report(newly_alive);
        }
        self.findings
    }

    #[inline(always)]
    fn is_alive(&self, address: Address) -> bool {
        SNAPSHOT && address >= self.memory.mark_limits.at(address).get() || self.marks.is_marked(address)
    }

    /// Takes note of a reference to `object`.
    #[inline(always)]
    pub fn reach(&mut self, object: ObjectRef) {
        if self.is_shared { self.reach_as::<true>(object) } else { self.reach_as::<false>(object) }
    }

    #[inline(always)]
    fn reach_as<const SHARED: bool>(&mut self, object: ObjectRef) {
        if !self.is_alive(object.address()) {
            self.enter_window::<SHARED>(object);
        }
    }

    /// That of the object's unit, for a compaction.
    #[inline(always)]
    fn reach_of(&self, object: ObjectRef) -> Reach<'a> {
        if SNAPSHOT {
            return Reach::of_no_unit();
        }
        self.marking.reaches.expect("a compaction has them").of(object.address())
    }

    #[inline(always)]
    fn enter_window<const SHARED: bool>(&mut self, object: ObjectRef) {
        os::prefetch_read(object.address().get());
        let displaced = self.window[self.next % WINDOW].replace(object);
        self.next += 1;
        if let Some(displaced) = displaced {
            self.oldest += 1;
            self.mark_and_push::<SHARED>(displaced);
        }
    }

    #[inline(always)]
    fn leave_window(&mut self) -> Option<ObjectRef> {
        let object = self.window[self.oldest % WINDOW].take()?;
        self.oldest += 1;
        Some(object)
    }

    /// Marks an object, and returns its descriptor if it is now this worker's to scan.
    #[inline(always)]
    fn mark<const SHARED: bool>(&mut self, object: ObjectRef) -> Option<&'static Descriptor> {
        let header = object.header();
        let (start, mut size) = (object.address(), object.bare_size(header));
        if header.is_hashed() {
            size += header.appended_bytes();
            if !SNAPSHOT && header.hash_state() == HashState::InTable {
                self.reach_of(object).give_up();
            }
        }
        if !self.marks.mark::<SHARED>(start, size) {
            return None;
        }
        if !SNAPSHOT && start.get() ^ (start + size).get() >= self.unit {
            self.findings.crossing.push(Span::at(start, size));
        }
        if (SETTLING || SNAPSHOT)
            && let Some(newly_alive) = &mut self.newly_alive
        {
            newly_alive.push(object);
        }
        if !SNAPSHOT && header.descriptor().placing != Placing::Anywhere {
            self.note_placing(object, header.descriptor().placing);
        }
        Some(header.descriptor()).filter(|descriptor| descriptor.has_references)
    }

    #[cold]
    fn note_placing(&mut self, object: ObjectRef, placing: Placing) {
        let unit = object.address().align_down(self.unit);
        if placing == Placing::Immovable {
            self.findings.immovable.push(object);
        } else if self.findings.phased_units.last() != Some(&unit) {
            self.findings.phased_units.push(unit);
        }
    }

    /// Says whether the slot's target may be dead. If so, `record` sees to it, unless the mutators may run before then.
    #[inline]
    fn put_off(&mut self, slot: Slot, record: impl FnOnce(&mut Undecided)) -> bool {
        let is_in_doubt = slot.load(&self.encoding).is_some_and(|target| !self.is_alive(target.address()));
        if is_in_doubt && SNAPSHOT && !SETTLING {
            self.found_doubt = true;
        } else if is_in_doubt {
            record(&mut self.findings.weak);
        }
        is_in_doubt
    }

    #[inline(always)]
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
        if std::mem::take(&mut self.found_doubt) && self.findings.doubtful.last() != Some(&object) {
            self.findings.doubtful.push(object);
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

impl<'a, const SNAPSHOT: bool, const SETTLING: bool> Tracing<'a> for Marker<'a, SNAPSHOT, SETTLING> {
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
                self.queue.peek_private(LOOKAHEAD).inspect(|task| task.prefetch());
                let Some(object) = task.object() else {
                    self.scan_chunk::<SHARED>(task);
                    return true;
                };
                (object, object.header().descriptor())
            } else {
                let Some(object) = self.leave_window() else { return self.marking.spill.refill(&mut self.queue) };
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
        logged.map(|logged| logged.into_iter().for_each(|object| self.reach(object))).is_some()
            || SNAPSHOT && self.wake_ephemerons()
    }
}

/// A marker that knows at compile time whether it is alone, and the reach of the object that it scans.
struct Scanner<'s, M, const SHARED: bool>(&'s mut M, Reach<'s>);

impl<const SNAPSHOT: bool, const SETTLING: bool, const SHARED: bool> Visitor
    for Scanner<'_, Marker<'_, SNAPSHOT, SETTLING>, SHARED>
{
    #[inline(always)]
    fn slot(&mut self, slot: Slot) {
        let Self(marker, reach) = self;
        let Some(object) = slot.load(&marker.encoding) else { return };
        if !SNAPSHOT && !reach.covers(object.address()) {
            reach.extend_to(object.address(), marker.unit);
        }
        if marker.is_alive(object.address()) {
            return;
        }
        if !SNAPSHOT && marker.is_in_cache {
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
        if entry.key().is_some_and(|key| self.0.put_off(key, |weak| weak.ephemerons.push(Ephemeron::Entry(entry)))) {
            self.0.findings.has_doubtful_entry = true;
        } else {
            entry.slots().for_each(|slot| self.slot(slot));
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        self.1.give_up();
        if !self.0.marking.is_concurrent {
            return cell.contents.scan(self);
        }
        let Some(mut last_seen) = cell.try_lock() else { return self.0.found_contended_cell = true };
        if let Some(cycle) = self.0.marking.world.snapshot.cycle().filter(|&cycle| cycle != *last_seen) {
            *last_seen = cycle;
            cell.contents.scan(self);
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

impl<const SNAPSHOT: bool, const SETTLING: bool> Visitor for Marker<'_, SNAPSHOT, SETTLING> {
    fn slot(&mut self, slot: Slot) {
        if let Some(object) = slot.load(&self.encoding) {
            self.reach(object);
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        self.put_off(slot, |weak| weak.slots.push(WeakSlot(slot, None)));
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

/// A marking that has found all that is strongly reachable.
struct Marked<'a, const SNAPSHOT: bool> {
    marking: Marking<'a>,
    workers: &'a Workers,
    queues: &'a Queues,
    findings: Mutex<Findings>,
}

impl<'a, const SNAPSHOT: bool> Marked<'a, SNAPSHOT> {
    fn new(marking: Marking<'a>, collection: &Collection<'a>, findings: Findings) -> Self {
        Self { marking, workers: collection.workers, queues: collection.queues, findings: Mutex::new(findings) }
    }
}

impl<const SNAPSHOT: bool> Closure for Marked<'_, SNAPSHOT> {
    #[inline]
    fn survivor(&self, object: ObjectRef) -> Option<ObjectRef> {
        let (memory, address) = (&self.marking.world.memory, object.address());
        (SNAPSHOT && address >= memory.mark_limits.at(address).get() || memory.marks.is_marked(address))
            .then_some(object)
    }

    fn extend(&self, sharing: Sharing, seed: Seed<'_>) -> Undecided {
        let results = run_together(self.workers, self.queues, &|| false, |queue, driver| {
            let mut marker = Marker::<SNAPSHOT, true>::new(self.marking, queue);
            marker.run_stage(driver, sharing, seed);
            marker.finish()
        });
        let findings = &mut *lock_unshielded(&self.findings);
        results.into_iter().for_each(|found| findings.absorb(found));
        std::mem::take(&mut findings.weak)
    }
}

impl Marking<'_> {
    /// Marks everything that the roots and the pins reach, for a full collection.
    pub(super) fn mark_all(self, collection: &mut Collection<'_>, pins: &[ObjectRef]) -> Findings {
        debug_assert!(self.reaches.is_some_and(|reaches| reaches.unit() >= BLOCK));
        let blocks = collection.root_blocks();
        let is_in_cache = collection.report.before.used() <= eden_for_work(0, 1);
        let is_small = collection.report.before.used() < WORTH_SHARING && blocks.len() * RootBlock::NODES < MANY_ROOTS;
        let (blocks, pins) = (Batches::new(&blocks, 4), Batches::new(pins, 256));
        let results = run_together(collection.workers, collection.queues, &|| false, |queue, driver| {
            let mut marker = Marker::<false> { is_in_cache, ..Marker::new(self, queue) };
            if is_small {
                driver.stay_alone();
            }
            while let Some(pins) = pins.claim() {
                pins.iter().for_each(|&pin| marker.reach(pin));
                driver.drain(&mut marker);
            }
            while let Some(blocks) = blocks.claim() {
                let start = Instant::now();
                let mut finder = RootFinder { marker: &mut marker, slots: 0 };
                blocks.iter().flat_map(|block| block.in_use()).for_each(|root| root.scan(&mut finder));
                driver.report.roots += finder.slots;
                let found = Instant::now();
                driver.drain(&mut marker);
                driver.report.root_finding += found - start;
                driver.report.tracing += found.elapsed();
                // Roots that lead to nothing new leave no task, and so would never call the helpers.
                if driver.report.roots >= MANY_ROOTS {
                    driver.go_shared();
                    marker.is_shared = driver.is_shared();
                }
            }
            driver.finish(&mut marker);
            (marker.finish(), driver.report)
        });
        let mut findings = Findings::default();
        for (found, report) in results {
            findings.absorb(found);
            collection.report.workers.push(report);
        }
        collection.end_phase(Phase::Mark);
        let weak = std::mem::take(&mut findings.weak);
        let marked = Marked::<false>::new(self, collection, findings);
        references::settle(collection, &marked, weak, Scope::All);
        collection.has_judged_old = true;
        collection.end_phase(Phase::References);
        std::mem::take(&mut lock_unshielded(&marked.findings))
    }

    /// Decides about the weak references that a cycle has found, and about those of the root callbacks.
    pub(super) fn decide_weak(self, collection: &mut Collection<'_>, findings: Findings) {
        let Findings { mut weak, mut doubtful, .. } = findings;
        let marked = Marked::<true>::new(self, collection, Findings::default());
        let unsettled = &mut Unsettled { closure: &marked, encoding: &self.world.memory.encoding, found: &mut weak };
        doubtful.sort_unstable();
        doubtful.dedup();
        doubtful.into_iter().for_each(|object| object.scan(object.header().descriptor(), unsettled));
        collection.ledger.reporters().for_each(|root| root.scan(unsettled));
        collection.report.visits.weak_references += WeakObjects::decide(&marked, self.world, false, weak);
    }
}

/// Hands the slots of roots to a full collection's marker, and counts them.
struct RootFinder<'m, 'a> {
    marker: &'m mut Marker<'a, false>,
    slots: usize,
}

impl Visitor for RootFinder<'_, '_> {
    #[inline]
    fn slot(&mut self, slot: Slot) {
        self.slots += 1;
        self.marker.slot(slot);
    }

    fn weak_slot(&mut self, slot: Slot) {
        self.slots += 1;
        self.marker.weak_slot(slot);
    }

    fn ambiguous(&mut self, _: Span) {
        require_conservative_roots(self.marker.marking.world);
    }

    fn values(&mut self, values: Values) {
        self.slots += values.count;
        if self.marker.is_shared {
            Scanner::<_, true>(&mut *self.marker, Reach::of_no_unit()).values(values);
        } else {
            Scanner::<_, false>(&mut *self.marker, Reach::of_no_unit()).values(values);
        }
    }
}
