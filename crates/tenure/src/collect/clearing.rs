//! Clearing the weak references to what a finished marking has left unmarked, while the mutators run.
//!
//! They go on running the barrier before each weak read, and that now clears a dead key instead of keeping it (see
//! `mutator::snapshot`). So to the program, all were cleared in the pause that ended the marking.

use std::ops::Range;

use super::closure::Ephemeron;
use super::incremental::{IncrementalMarking, Turn};
use super::waiting::Waiting;
use crate::address::Address;
use crate::faults::Rare;
use crate::memory::Memory;
use crate::mutator::{WeakTables, World};
use crate::object::{Descriptor, LockedCell, ObjectRef, Slot, Visitor};
use crate::os;
use crate::small::{OrderedMap, optional};
use crate::sync::lock_unshielded;

/// The objects or elements between two looks at whether to yield. More keeps a pause waiting; fewer look more often.
const STEP: usize = 1024;
/// How many weak references ahead their keys' marks are prefetched. They themselves are twice as far ahead. Nearer
/// arrives late; further is evicted before use.
const LOOKAHEAD: usize = 16;
/// The most bytes of an array that are scanned along with its head. More delays yielding; less queues more arrays.
const SHORT_ARRAY: usize = 256;

#[derive(Default)]
pub(super) struct Clearing {
    weak_objects: Vec<Vec<ObjectRef>>,
    pub spent: Vec<Vec<ObjectRef>>,
    ephemerons: Waiting,
    /// Objects with weak slots, and what is left of the arrays among them.
    holders: Vec<ObjectRef>,
    arrays: Vec<(ObjectRef, Range<usize>)>,
    /// An array is among the holders once for each of its chunks.
    arrays_met: OrderedMap<Address, ()>,
}

impl Clearing {
    /// Takes over the weak references of a marking, none of which can bring anything to life any more.
    pub fn of(marking: &mut IncrementalMarking) -> Self {
        if !optional::WEAK.is_enabled() {
            return Self::default();
        }
        Self {
            weak_objects: std::mem::take(&mut marking.findings.weak.plain).into_chunks(),
            ephemerons: std::mem::take(&mut lock_unshielded(&marking.waiting)),
            holders: std::mem::take(&mut marking.findings.weak_holders),
            ..Self::default()
        }
    }

    pub fn is_over(&self) -> bool {
        self.weak_objects.is_empty() && self.ephemerons.is_empty() && self.holders.is_empty() && self.arrays.is_empty()
    }

    /// Goes on until it is over or must yield, and returns how many references it has looked at.
    pub fn advance(&mut self, world: &World, turn: Turn<'_>) -> usize {
        let (memory, tables) = (&world.memory, &world.snapshot.weak_tables);
        let mut clearer = Clearer { memory, tables, is_concurrent: turn.is_concurrent, arrays: Vec::new(), looks: 0 };
        while !self.is_over() && !(turn.should_yield)() {
            self.step(&mut clearer);
            let new = clearer.arrays.drain(..).filter(|&array| self.arrays_met.insert(array.address(), ()));
            self.arrays.extend(new.map(|array| (array, 0..array.length())));
        }
        clearer.looks
    }

    /// Keys come first, since an ephemeron's value is stale once its key is dead.
    fn step(&mut self, clearer: &mut Clearer<'_>) {
        optional::WEAK.assert_enabled();
        if let Some(chunk) = self.weak_objects.pop() {
            let memory = clearer.memory;
            for (index, weak) in chunk.iter().enumerate() {
                chunk.get(index + 2 * LOOKAHEAD).inspect(|weak| os::prefetch_read(weak.key_slot().address().get()));
                let key = chunk.get(index + LOOKAHEAD).and_then(|weak| weak.key_slot().target(&memory.encoding));
                key.inspect(|&key| memory.marks.prefetch(key));
                clearer.weak_slot(weak.key_slot());
            }
            self.spent.push(chunk);
        } else if !self.ephemerons.is_empty() {
            std::iter::from_fn(|| self.ephemerons.pop()).take(STEP).for_each(|weak| clearer.ephemeron(weak));
        } else if let Some((array, indices)) = self.arrays.pop() {
            let end = indices.end.min(indices.start + STEP);
            self.arrays.extend((end < indices.end).then_some((array, end..indices.end)));
            array.scan_elements(array.header().descriptor(), indices.start..end, clearer);
        } else {
            let holders = self.holders.drain(self.holders.len().saturating_sub(STEP)..);
            holders.for_each(|holder| holder.scan(holder.header().descriptor(), clearer));
        }
    }
}

struct Clearer<'a> {
    memory: &'a Memory,
    tables: &'a WeakTables,
    is_concurrent: bool,
    arrays: Vec<ObjectRef>,
    looks: usize,
}

impl Clearer<'_> {
    fn ephemeron(&mut self, ephemeron: Ephemeron) {
        match ephemeron {
            Ephemeron::Object(weak) => self.weak_slot(weak.key_slot()),
            Ephemeron::Entry(entry) => {
                self.looks += 1;
                self.memory.hooks.count_if(Rare::EntryClearedConcurrently, || self.is_concurrent);
                self.tables.clear_if_dead(self.memory, entry);
            }
        }
    }
}

impl Visitor for Clearer<'_> {
    fn slot(&mut self, _: Slot) {}

    #[inline]
    fn weak_slot(&mut self, slot: Slot) {
        self.looks += 1;
        self.memory.clear_if_dead(slot);
    }

    /// Only owned memory has weak slots in a cell, and a heap that has any is scanned in pauses.
    fn cell(&mut self, cell: LockedCell<'_>) {
        if !self.is_concurrent {
            cell.scan(self);
        }
    }

    fn elements(&mut self, array: ObjectRef, descriptor: &Descriptor) {
        if array.length() * descriptor.stride > SHORT_ARRAY {
            self.arrays.push(array);
        } else {
            array.scan_elements(descriptor, 0..array.length(), self);
        }
    }
}
