//! What goes on the task queues: one word, told apart by its low bits.
//!
//! ```text
//! ..xx1  the address of a narrow slot      ..000  of a wide slot; or, when marking, an object
//! ..010  of a packed slot                  ..100  of a tagged slot
//! ..110  of the cursor of a long array, or of a long `Vec` in a root or a lock cell
//! ```
//!
//! With 32 bits, a wide slot is aligned to only four bytes. It then has `..100` too, and a tagged slot has `..011`.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure_taskqueue::{QueueSet, Worker};

use super::outside::Holder;
use crate::address::{Address, POINTER, WORD};
use crate::object::{Descriptor, ObjectRef, Slot, SlotKind, Values};

/// The bytes of an array that one task scans. More shares out worse and deepens the queue; less makes more tasks.
const CHUNK: usize = 2048;
/// The same for a `Vec`, most of whose references are expected to be old.
const VALUES_CHUNK: usize = 8192;

const NARROW: usize = 1;
const PACKED: usize = 2;
const TAGGED: usize = if POINTER < WORD { 3 } else { 4 };
const CURSOR: usize = 6;

pub(crate) type Queues = QueueSet<Task>;
pub(crate) type Queue<'a> = Worker<'a, Task>;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Task(usize);

impl tenure_taskqueue::Task for Task {
    #[inline(always)]
    fn into_word(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn from_word(word: usize) -> Self {
        Self(word)
    }
}

impl Task {
    #[inline(always)]
    pub fn of_slot(slot: Slot) -> Self {
        let tag = match slot.kind() {
            SlotKind::Narrow => NARROW,
            SlotKind::Wide => 0,
            SlotKind::Packed => PACKED,
            SlotKind::Tagged => TAGGED,
        };
        Self(slot.address().get() + tag)
    }

    #[inline(always)]
    pub fn of_object(object: ObjectRef) -> Self {
        Self(object.address().get())
    }

    /// A task of the compactor, which uses the queues for nothing else meanwhile.
    pub fn of_index(index: usize) -> Self {
        Self(index)
    }

    pub fn index(self) -> usize {
        self.0
    }

    /// Prefetches the slot, object or cursor.
    #[inline(always)]
    pub fn prefetch(self) {
        crate::os::prefetch_read(self.0);
    }

    /// The slot of a task made by `of_slot`; `None` for a cursor.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn slot(self) -> Option<Slot> {
        let (tag, kind) = match self.0 & 7 {
            TAGGED if POINTER < WORD => (TAGGED, SlotKind::Tagged),
            tag if tag & NARROW != 0 => (NARROW, SlotKind::Narrow),
            tag if tag % POINTER == 0 => (0, SlotKind::Wide),
            PACKED => (PACKED, SlotKind::Packed),
            TAGGED => (TAGGED, SlotKind::Tagged),
            _ => return None,
        };
        // SAFETY: this undoes `of_slot`, and a slot outlives the phase that queues it.
        Some(unsafe { Slot::new(Address::new(self.0 - tag), kind) })
    }

    /// The object of a task made by `of_object`; `None` for a cursor.
    #[inline(always)]
    pub fn object(self) -> Option<ObjectRef> {
        // SAFETY: this undoes `of_object`, and nothing that is queued moves or dies while marking runs.
        (self.0 & 7 == 0).then(|| unsafe { ObjectRef::new(Address::new(self.0)) })
    }

    /// Claims the next chunk for a cursor's task, which goes back on the queue while there are more.
    #[inline]
    pub fn claim_chunk(self, queue: &mut Queue<'_>) -> Option<(Sequence, Range<usize>)> {
        debug_assert_eq!(self.0 & 7, CURSOR);
        // SAFETY: the cursor's owner keeps it until the queues are empty.
        let cursor = unsafe { &*Address::new(self.0 - CURSOR).pointer::<Cursor>() };
        let (start, length) = (cursor.next.fetch_add(cursor.chunk, Relaxed), cursor.length);
        if start + cursor.chunk < length {
            queue.push_private(self);
        }
        (start < length).then(|| (cursor.sequence, start..length.min(start + cursor.chunk)))
    }
}

/// Something that is scanned in chunks if it is long.
#[derive(Clone, Copy)]
pub(crate) enum Sequence {
    Array(ObjectRef),
    /// With their holder, for an evacuation.
    Values(Values, Option<Holder>),
}

/// How far the scan of a long sequence has got. All its tasks share it, so they take chunks in order, and the queues
/// hold no more tasks for it than there are workers.
#[repr(align(8))]
pub(crate) struct Cursor {
    sequence: Sequence,
    /// In elements.
    length: usize,
    chunk: usize,
    next: AtomicUsize,
}

impl Cursor {
    /// Queues the array if it is long. The caller keeps the result until the queues are empty.
    #[inline]
    pub fn of_array(
        array: ObjectRef,
        descriptor: &Descriptor,
        queue: &mut Queue<'_>,
        workers: usize,
    ) -> Option<Arc<Self>> {
        let (length, stride) = (array.length(), descriptor.stride);
        (length * stride > 2 * CHUNK)
            .then(|| Self::queue(Sequence::Array(array), length, CHUNK.div_ceil(stride), queue, workers))
    }

    /// As `of_array`. The queues are emptied before the mutators run again.
    #[inline]
    pub fn of_values(
        values: Values,
        holder: Option<Holder>,
        queue: &mut Queue<'_>,
        workers: usize,
    ) -> Option<Arc<Self>> {
        (values.count * values.stride() > 2 * VALUES_CHUNK).then(|| {
            Self::queue(
                Sequence::Values(values, holder),
                values.count,
                VALUES_CHUNK.div_ceil(values.stride()),
                queue,
                workers,
            )
        })
    }

    fn queue(sequence: Sequence, length: usize, chunk: usize, queue: &mut Queue<'_>, workers: usize) -> Arc<Self> {
        let cursor = Arc::new(Self { sequence, length, chunk, next: AtomicUsize::new(0) });
        let task = Task(Address::of(Arc::as_ptr(&cursor)).get() + CURSOR);
        (0..workers.min(length.div_ceil(chunk))).for_each(|_| queue.push_private(task));
        cursor
    }
}
