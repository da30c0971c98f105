//! The evacuation loop: one worker's copying of live objects out of the regions that are labelled for it.
//!
//! A task is a slot in the heap whose target is to be evacuated; the target was prefetched when the task was pushed.
//!
//! 1. Load the target's header, once. If it is forwarded, the slot just needs updating.
//! 2. Otherwise copy the object into this worker's buffer, and then swap the forwarding address into the old header. A
//!    worker that loses the swap takes back its copy, so nobody ever waits for a descheduled peer.
//! 3. The winner scans the copy, and pushes its slots.
//! 4. If the slot is in old memory and its target stays young, its card is dirtied for the next pause.
//!
//! An object *stays* (see `retention`) if it is immovable, or if there is no room for a copy. While workers race, the
//! scan of the latter is put off to a later round, because a loser could still be copying the object's body.

use std::sync::Arc;
use std::time::Duration;

use super::ambiguous::refuse_in_object;
use super::closure::{Ephemeron, Extensible, Undecided, WeakSlot};
use super::destination::{Destinations, Generation, PromotionBuffer};
use super::outside::{Finder, Holder, Sink, SlotCounts};
use super::remembered::{Recorder, Referrer, RememberedSets};
use super::retention::{self, Retention, Retentions};
use super::task::{Cursor, Queue, Sequence, Task};
use super::tracing::{Driver, Tracing};
use crate::address::{Address, Span, WORD};
use crate::faults::{Fault, Rare};
use crate::memory::{Card, CardState, Label, LabelView, Memory};
use crate::mutator::{Chunks, RootNode, World};
use crate::object::{
    Descriptor, Encoding, Entry, HashState, Header, Kind, LockedCell, MAX_AGE, ObjectRef, Placing, Slot, Values,
    Visitor, shift_to_phase,
};
use crate::os::{self, Instant};
use crate::small::{IS_SMALL, optional};

/// A stack deeper than any tree or chunk of an array makes, and the tasks that are then taken at a time. Lower, and
/// trees would lose their depth-first order; higher, and wide graphs would wait longer for batches.
const DEEP_STACK: usize = 4096;
const BATCH: usize = 64;
/// This many elements of roots and cells take longer than calling the helpers. A higher bar leaves long scans to one
/// thread.
const MANY_VALUES: usize = 64 << 10;

/// What an evacuation's workers share.
pub(super) struct Plan<'a> {
    pub world: &'a World,
    pub spaces: &'a dyn Destinations,
    pub remembered: Option<&'a RememberedSets>,
    /// Younger objects go to the survivor space.
    pub tenuring_threshold: u8,
    pub workers: usize,
    /// Whether soft references are treated as weak.
    pub clears_soft: bool,
}

/// What one worker has to report.
#[derive(Default)]
pub(super) struct WorkerOutput {
    /// Bytes copied to the survivor space, by their new age.
    pub ages: [usize; MAX_AGE as usize + 1],
    /// Bytes copied to old memory.
    pub tenured: usize,
    pub cards: Vec<Card>,
    /// Roots that the next young pause must scan: those of its own items, and those that it has had a part of.
    pub roots: Chunks<RootNode>,
    pub shared_roots: Vec<RootNode>,
    /// A target for each reference into a region that is labelled `Counted`.
    pub counted_references: Vec<Address>,
    pub weak: Undecided,
    /// Where it has left objects in place, and those of them that have yet to be scanned.
    pub retentions: Retentions,
    pub unscanned: Vec<ObjectRef>,
    /// What its buffers have left unused in old memory.
    pub leftovers: Vec<Span>,
    /// The short holes that it has promoted into, whose headers still cover them.
    pub headers: Vec<Vec<Address>>,
    pub slots: SlotCounts,
    /// The time that it spent on the chunks of long roots and cells.
    pub finding_in_tasks: Duration,
    cursors: Vec<Arc<Cursor>>,
}

impl WorkerOutput {
    /// Adds what outlasts the trace.
    pub fn absorb(&mut self, mut other: Self) {
        self.ages.iter_mut().zip(other.ages).for_each(|(total, bytes)| *total += bytes);
        self.tenured += other.tenured;
        self.cards.append(&mut other.cards);
        self.roots.append(&mut other.roots);
        self.shared_roots.append(&mut other.shared_roots);
        self.counted_references.append(&mut other.counted_references);
        other.retentions.iter().for_each(|retention| self.retentions.add(retention));
        self.leftovers.append(&mut other.leftovers);
        self.headers.append(&mut other.headers);
        self.slots.in_roots += other.slots.in_roots;
        self.slots.in_cells += other.slots.in_cells;
        self.slots.in_bulk += other.slots.in_bulk;
    }
}

/// `PROCESSING` in the stages after the first, so that the first need not ask whether ephemerons wait. A small build
/// has only that kind.
pub(super) struct Evacuator<'a, const PROCESSING: bool = IS_SMALL> {
    queue: Queue<'a>,
    pub encoding: Encoding,
    pub labels: LabelView,
    survivor: PromotionBuffer,
    old: PromotionBuffer,
    tenuring_threshold: u8,
    /// Set in the round after a failure, when every object that is left is retained.
    is_out_of_room: bool,
    /// Whether other workers may be running. The loop itself knows this at compile time.
    is_shared: bool,
    /// While ephemerons wait for their keys, the old address of each object that turns out to be alive.
    newly_alive: Option<Vec<ObjectRef>>,
    /// Slots outside the heap. They are tasks too, but a task has no room for the holder.
    deferred: Vec<(Slot, Holder)>,
    /// The elements of the long holders that it has made tasks of.
    queued_values: usize,
    recorder: Option<Recorder<'a>>,
    pub memory: &'a Memory,
    pub plan: &'a Plan<'a>,
    pub output: WorkerOutput,
}

impl<'a, const PROCESSING: bool> Evacuator<'a, PROCESSING> {
    pub fn new(plan: &'a Plan<'a>, queue: Queue<'a>, is_out_of_room: bool) -> Self {
        let memory = &plan.world.memory;
        Self {
            queue,
            encoding: memory.encoding,
            labels: memory.region_table.labels(),
            survivor: PromotionBuffer::new(Generation::Survivor),
            old: PromotionBuffer::new(Generation::Old),
            tenuring_threshold: plan.tenuring_threshold,
            is_out_of_room,
            is_shared: false,
            newly_alive: None,
            deferred: Vec::new(),
            queued_values: 0,
            recorder: plan.remembered.map(Recorder::new),
            memory,
            plan,
            output: WorkerOutput::default(),
        }
    }

    /// Works until its own queue is empty, and takes note of whether that has called the helpers.
    pub fn drain(&mut self, driver: &mut Driver<'_, '_>) {
        if self.queued_values >= MANY_VALUES {
            driver.go_shared();
        }
        driver.drain(self);
        self.is_shared = driver.is_shared();
    }

    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        os::HAS_THREADS && self.is_shared
    }

    pub fn finish(mut self) -> WorkerOutput {
        self.survivor.retire(self.memory, self.plan.spaces);
        self.old.retire(self.memory, self.plan.spaces);
        self.old.short_holes.give_back(self.memory);
        WorkerOutput { leftovers: self.old.leftovers, headers: vec![self.old.headers], ..self.output }
    }

    /// Brings any slot up to date now, and returns its target if that is not plainly old.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn update(&mut self, slot: Slot) -> Option<(Address, Label)> {
        let object = slot.load(&self.encoding)?;
        let mut target = object.address();
        if self.labels.of(target).is_evacuated() {
            target = if self.is_shared() { self.evacuate::<true>(object) } else { self.evacuate::<false>(object) };
            slot.redirect(&self.encoding, target);
        }
        Some((target, self.labels.of(target))).filter(|&(_, label)| label != Label::Old)
    }

    #[inline(never)]
    pub fn update_in_heap(&mut self, slot: Slot) {
        if let Some((target, label)) = self.update(slot) {
            self.remember(slot.address(), target, label);
        }
    }

    /// Updates a slot of a root, and says whether the next young pause must scan that again.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn update_in_root(&mut self, slot: Slot, root: RootNode) -> bool {
        let Some((target, label)) = self.update(slot) else { return false };
        if label == Label::Remembered {
            self.recorder.iter_mut().for_each(|recorder| recorder.record(target, Referrer::Root(root)));
        } else if label == Label::Counted {
            self.output.counted_references.push(target);
        }
        label != Label::Remembered
    }

    #[inline(never)]
    pub fn update_outside(&mut self, slot: Slot, holder: Holder) {
        match holder {
            Holder::Cell(cell) => {
                if self.update(slot).is_some_and(|(target, label)| !self.remember(cell.address(), target, label)) {
                    cell.set_clean(false);
                }
            }
            Holder::Root(root) => {
                if self.update_in_root(slot, root) && self.output.shared_roots.last() != Some(&root) {
                    self.output.shared_roots.push(root);
                }
            }
        }
    }

    /// Updates the slots of the cells and chunks that it has scanned, whose targets have been prefetched meanwhile.
    pub fn update_deferred(&mut self) {
        let mut deferred = std::mem::take(&mut self.deferred);
        deferred.drain(..).for_each(|(slot, holder)| self.update_outside(slot, holder));
        if self.deferred.is_empty() {
            self.deferred = deferred;
        }
    }

    /// Makes sure that a later pause can find a reference, under the card of `place`, to something not plainly old.
    /// Says whether a remembered set sees to that; otherwise the card is dirty or young.
    #[inline(never)]
    fn remember(&mut self, place: Address, target: Address, label: Label) -> bool {
        let cards = &self.memory.cards;
        if label == Label::Counted {
            self.output.counted_references.push(target);
        }
        if label.is_young_or_counted() || cards.is(place, CardState::Young) {
            cards.dirty(place, &mut self.output.cards);
            return false;
        }
        self.recorder.iter_mut().for_each(|recorder| recorder.record_card(self.memory, place, target));
        true
    }

    /// Makes tasks of a holder's values if they are many, and says whether it did.
    pub fn share_values(&mut self, values: Values, holder: Holder) -> bool {
        let cursor = Cursor::of_values(values, Some(holder), &mut self.queue, self.plan.workers);
        self.queued_values += if cursor.is_some() { values.count } else { 0 };
        cursor.map(|cursor| self.output.cursors.push(cursor)).is_some()
    }

    /// The new address of an object in an evacuated region.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn evacuate<const SHARED: bool>(&mut self, object: ObjectRef) -> Address {
        let header = object.header();
        if !header.is_plain() {
            return header.forwardee().unwrap_or_else(|| self.evacuate_unusual::<SHARED>(object, header));
        }
        if header.descriptor().placing != Placing::Anywhere {
            return self.evacuate_unusual::<SHARED>(object, header);
        }
        if self.memory.hooks.strikes(Fault::Copy) {
            return self.retain::<SHARED>(object, header);
        }
        let size = object.bare_size(header);
        let generation = self.generation_for(object, header);
        let Some(address) = self.buffer(generation).free.take(size) else {
            return self.evacuate_unusual::<SHARED>(object, header);
        };
        // SAFETY: the object is `size` bytes long, and as many have just been allocated.
        unsafe { copy_body(object.address(), address, size) };
        self.publish::<SHARED>(object, header, header, Span::at(address, size), generation)
    }

    #[inline(always)]
    fn generation_for(&self, object: ObjectRef, header: Header) -> Generation {
        let stays_young = header.age() < self.tenuring_threshold && self.labels.of(object.address()) == Label::Young;
        if stays_young { Generation::Survivor } else { Generation::Old }
    }

    #[inline(always)]
    fn buffer(&mut self, generation: Generation) -> &mut PromotionBuffer {
        match generation {
            Generation::Survivor => &mut self.survivor,
            Generation::Old => &mut self.old,
        }
    }

    /// Forwards `object` to its finished `copy`, unless another worker has dealt with it since it had the header `seen`.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn publish<const SHARED: bool>(
        &mut self,
        object: ObjectRef,
        seen: Header,
        header: Header,
        copy: Span,
        generation: Generation,
    ) -> Address {
        // SAFETY: the body is there, and the header is written next.
        let moved = unsafe { ObjectRef::new(copy.start) };
        let header = if generation == Generation::Survivor { header.older() } else { header };
        moved.set_header(header);
        if SHARED {
            self.memory.hooks.delay(Fault::ForwardingDelay);
        }
        if !SHARED {
            object.set_header(Header::forwarding(copy.start));
            self.note_alive(object);
        } else if let Err(winner) = object.exchange_header(seen, Header::forwarding(copy.start)) {
            return self.lose_race(object, winner, copy, generation);
        }
        if generation == Generation::Survivor {
            self.output.ages[usize::from(header.age())] += copy.len();
        } else {
            self.output.tenured += copy.len();
            self.memory.starts.record(copy.start, copy.len());
        }
        moved.scan(header.descriptor(), self);
        copy.start
    }

    #[inline(always)]
    fn note_alive(&mut self, object: ObjectRef) {
        if PROCESSING && let Some(newly_alive) = &mut self.newly_alive {
            newly_alive.push(object);
        }
    }

    #[cold]
    #[inline(never)]
    fn lose_race(&mut self, object: ObjectRef, winner: Header, copy: Span, generation: Generation) -> Address {
        let memory = self.memory;
        memory.hooks.count(Rare::LostForwardingRace);
        self.buffer(generation).undo(memory, copy);
        winner.forwardee().unwrap_or(object.address())
    }

    /// Evacuates an object that is retained, hashed, particular about its place, or does not fit the buffer.
    #[inline(never)]
    fn evacuate_unusual<const SHARED: bool>(&mut self, object: ObjectRef, seen: Header) -> Address {
        if seen.is_retained() {
            return object.address();
        }
        let placing = seen.descriptor().placing;
        if placing != Placing::Anywhere {
            optional::PLACING.assert_enabled();
        }
        if placing == Placing::Immovable {
            return self.retain::<SHARED>(object, seen);
        }
        let (bare_size, is_hashed) = (object.bare_size(seen), seen.is_hashed());
        let size = bare_size + usize::from(is_hashed) * WORD;
        let room = seen.descriptor().room_for(size);
        let Some((mut address, generation)) = self.allocate(self.generation_for(object, seen), seen, room) else {
            return self.retain::<SHARED>(object, seen);
        };
        if placing == Placing::InPhase {
            let (memory, spare);
            (memory, (address, spare)) = (self.memory, shift_to_phase(address, size, object.address().get()));
            self.buffer(generation).abandon(memory, spare);
        }
        // SAFETY: the object is `bare_size` bytes long, and the allocation has room for that and for the hash.
        unsafe {
            copy_body(object.address(), address, bare_size);
            if is_hashed {
                (address + bare_size).pointer::<u64>().write(self.plan.world.hashes.get(object, seen));
            }
        }
        let header = if is_hashed { seen.with_hash_state(HashState::Appended) } else { seen };
        self.publish::<SHARED>(object, seen, header, Span::at(address, size), generation)
    }

    /// Allocates in the preferred generation, or else in the other.
    fn allocate(&mut self, preferred: Generation, header: Header, size: usize) -> Option<(Address, Generation)> {
        let (memory, spaces) = (self.memory, self.plan.spaces);
        let other = if preferred == Generation::Old { Generation::Survivor } else { Generation::Old };
        for generation in [preferred, other] {
            if self.is_out_of_room || generation == Generation::Survivor && header.age() == MAX_AGE {
                continue;
            }
            let buffer = self.buffer(generation);
            if let Some(address) = buffer.free.take(size).or_else(|| buffer.allocate_slowly(memory, spaces, size)) {
                memory.hooks.count_if(Rare::OtherGeneration, || generation != preferred);
                // Send the rest the same way, so that they stay on the fast path.
                if generation != preferred && size <= SMALL_OBJECT {
                    self.tenuring_threshold = if generation == Generation::Old { 0 } else { MAX_AGE };
                }
                return Some((address, generation));
            }
        }
        None
    }

    #[cold]
    fn retain<const SHARED: bool>(&mut self, object: ObjectRef, seen: Header) -> Address {
        let (address, is_immovable) = (object.address(), seen.descriptor().placing == Placing::Immovable);
        let retained = if is_immovable { retention::aged(seen) } else { seen }.with_retained(true);
        if let Err(winner) = object.exchange_header(seen, retained) {
            return winner.forwardee().unwrap_or(address);
        }
        let span = Span::at(address, object.size(seen));
        self.memory.marks.mark::<SHARED>(address, span.len());
        self.note_alive(object);
        let retention = if is_immovable {
            optional::PLACING.assert_enabled();
            Retention::of_pinned_or_immovable(self.memory, span, seen)
        } else {
            Retention::for_want_of_room(self.memory, span)
        };
        self.output.retentions.add(retention);
        if SHARED && !self.is_out_of_room && !is_immovable {
            self.output.unscanned.push(object);
        } else {
            object.scan(seen.descriptor(), self);
        }
        address
    }

    /// Whether the slot's target has yet to be found alive.
    #[inline]
    fn may_be_dead(&self, slot: Slot) -> bool {
        slot.load(&self.encoding).is_some_and(|target| Self::survivor(self.labels, target).is_none())
    }

    /// Leaves a weak slot for after the trace if its target may be dead, and says whether it did.
    #[inline]
    pub fn put_off_slot(&mut self, slot: Slot, holder: Option<Holder>) -> bool {
        optional::WEAK.assert_enabled();
        self.may_be_dead(slot).then(|| self.output.weak.slots.push(WeakSlot(slot, holder))).is_some()
    }

    /// The same for an entry and its key.
    #[inline]
    pub fn put_off_entry(&mut self, entry: Entry) -> bool {
        let may_be_dead = entry.key().is_some_and(|key| self.may_be_dead(key));
        may_be_dead.then(|| self.output.weak.ephemerons.push(Ephemeron::Entry(entry))).is_some()
    }

    /// Where a live object is now; `None` if it has not been found alive.
    #[inline]
    pub fn survivor(labels: LabelView, object: ObjectRef) -> Option<ObjectRef> {
        if !labels.of(object.address()).is_evacuated() {
            return Some(object);
        }
        let header = object.header();
        // SAFETY: a forwarding address leads to the object's copy.
        header.forwardee().map(|address| unsafe { ObjectRef::new(address) }).or(header.is_retained().then_some(object))
    }

    /// In a richly connected graph the stack grows deep. Then a task has either left the cache, or has only just been
    /// pushed, so this overlaps the misses of many. Says whether it found enough slots.
    #[inline(never)]
    fn work_in_batch(&mut self) -> bool {
        let mut batch = [None; BATCH];
        for entry in &mut batch {
            let Some(slot) = self.queue.peek_private(0).and_then(Task::slot) else { break };
            self.queue.pop_private().inspect(|task| task.prefetch());
            *entry = Some(slot);
        }
        let slots = || batch.iter().map_while(|&slot| slot);
        slots().filter_map(|slot| slot.target(&self.encoding)).for_each(|target| os::prefetch_write(target.get()));
        slots().for_each(|slot| self.update_in_heap(slot));
        batch[BATCH - 1].is_some()
    }

    /// Says whether that was as much work as many tasks.
    #[inline(never)]
    fn scan_chunk(&mut self, task: Task) -> bool {
        match task.claim_chunk(&mut self.queue) {
            Some((Sequence::Array(array), indices)) => array.scan_elements(array.header().descriptor(), indices, self),
            Some((Sequence::Values(values, Some(holder)), indices)) => {
                let start = Instant::now();
                Finder::run(self, holder, true, |finder| values.scan(indices, finder));
                self.output.finding_in_tasks += start.elapsed();
                self.update_deferred();
                return true;
            }
            _ => {}
        }
        false
    }
}

impl<'a, const PROCESSING: bool> Sink<'a, PROCESSING> for Evacuator<'a, PROCESSING> {
    #[inline(always)]
    fn evacuator(&mut self) -> &mut Self {
        self
    }

    #[inline(always)]
    fn put(&mut self, slot: Slot, holder: Holder) {
        self.deferred.push((slot, holder));
    }
}

/// A space that refuses an object of this size is as good as full. A larger size gives up on a space that has room; a
/// smaller one goes on asking a full one.
const SMALL_OBJECT: usize = 2048;

impl<'a, const PROCESSING: bool> Tracing<'a> for Evacuator<'a, PROCESSING> {
    #[inline(always)]
    fn queue(&mut self) -> &mut Queue<'a> {
        &mut self.queue
    }

    #[inline(never)]
    fn work<const SHARED: bool>(&mut self, tasks: usize) -> bool {
        self.is_shared = SHARED;
        if self.queue.private_len() > DEEP_STACK && self.work_in_batch() {
            return true;
        }
        for _ in 0..tasks {
            let Some(task) = self.queue.pop_private() else {
                let Some((slot, holder)) = self.deferred.pop() else { return false };
                self.update_outside(slot, holder);
                continue;
            };
            let Some(slot) = task.slot() else {
                if self.scan_chunk(task) {
                    break;
                }
                continue;
            };
            let Some(object) = slot.load(&self.encoding) else { continue };
            let target = self.evacuate::<SHARED>(object);
            slot.redirect(&self.encoding, target);
            if self.memory.cards.is(slot.address(), CardState::Clean) && self.labels.of(target) != Label::Old {
                self.remember(slot.address(), target, Label::Young);
            }
        }
        true
    }
}

impl<const PROCESSING: bool> Visitor for Evacuator<'_, PROCESSING> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        let Some(target) = slot.load(&self.encoding).map(ObjectRef::address) else { return };
        let label = self.labels.of(target);
        if label.is_evacuated() {
            os::prefetch_write(target.get());
            self.queue.push_private(Task::of_slot(slot));
        } else if label != Label::Old {
            self.remember(slot.address(), target, label);
        }
    }

    fn ambiguous(&mut self, _: Span) {
        refuse_in_object();
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.card().set_clean(true);
        Finder::run(self, Holder::Cell(cell.card()), false, |finder| cell.scan(finder));
    }

    fn weak(&mut self, object: ObjectRef, descriptor: &Descriptor) {
        if (descriptor.kind == Kind::Weak || self.plan.clears_soft) && self.may_be_dead(object.key_slot()) {
            self.output.weak.add(object, descriptor);
        } else {
            object.scan_weak_strongly(descriptor, self);
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        if !self.put_off_slot(slot, None) {
            self.slot(slot);
        }
    }

    fn entry(&mut self, entry: Entry) {
        if !self.put_off_entry(entry) {
            entry.scan_strongly(self);
        }
    }

    #[inline]
    fn elements(&mut self, array: ObjectRef, descriptor: &Descriptor) {
        match Cursor::of_array(array, descriptor, &mut self.queue, self.plan.workers) {
            Some(cursor) => self.output.cursors.push(cursor),
            None => array.scan_elements(descriptor, 0..array.length(), self),
        }
    }
}

impl<'a> Extensible<'a> for Evacuator<'a, true> {
    fn keep(&mut self, object: ObjectRef) -> ObjectRef {
        Self::survivor(self.labels, object).unwrap_or_else(|| {
            let address = if self.is_shared() { self.evacuate::<true>(object) } else { self.evacuate::<false>(object) };
            // SAFETY: `evacuate` returns the address of the object or of its copy.
            unsafe { ObjectRef::new(address) }
        })
    }

    fn keep_slot(&mut self, WeakSlot(slot, holder): WeakSlot) {
        match holder {
            Some(holder) => self.update_outside(slot, holder),
            None => self.update_in_heap(slot),
        }
    }

    fn undecided(&mut self) -> &mut Undecided {
        &mut self.output.weak
    }

    fn set_shared(&mut self, is_shared: bool) {
        self.is_shared = is_shared;
    }

    fn newly_alive(&mut self) -> &mut Option<Vec<ObjectRef>> {
        &mut self.newly_alive
    }
}

/// Copies all of an object but its header, which another worker may be swapping.
///
/// # Safety
/// `size` bytes are readable at `from` and writable at `to`, and do not overlap.
#[cfg_attr(not(tenure_small), inline(always))]
unsafe fn copy_body(from: Address, to: Address, size: usize) {
    /// Copies the first and the last `N` bytes, which between them are all: most objects are too short for a call.
    #[inline(always)]
    unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: the caller has checked that `N <= length`.
        unsafe {
            to.copy_from_nonoverlapping(from, N);
            to.add(length - N).copy_from_nonoverlapping(from.add(length - N), N);
        }
    }
    let (from, to, length) = ((from + WORD).pointer::<u8>(), (to + WORD).pointer::<u8>(), size - WORD);
    // SAFETY: by the caller.
    unsafe {
        match length {
            16..=32 => copy_ends::<16>(from, to, length),
            8 => to.copy_from_nonoverlapping(from, 8),
            33..=64 => copy_ends::<32>(from, to, length),
            _ => to.copy_from_nonoverlapping(from, length),
        }
    }
}
