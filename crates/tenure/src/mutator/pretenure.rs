//! Allocation straight in the old generation, for a collector that has found that new objects do not die young.
//!
//! While it is on, nothing in the heap is young, counted or remembered, and nothing walks the old generation. So no
//! store needs a card, and a pause has nothing to do for the new objects:
//!
//! - The allocation buffer is a hole or fresh old memory. Inside a marking's snapshot it is marked as it is taken.
//! - The watermark moves in short steps, and each step enters the table of starts as if it were one object.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::{Allocator, Local, World};
use crate::address::{Address, Span};
use crate::events::Cause;
use crate::faults::Rare;
use crate::memory::{HoleCache, LONG_HOLE, Memory, SHORTEST_BATCHED};
use crate::sync::Padded;

/// How far the watermark moves. It trades calls of the slow path against the first scan of a card among these objects.
const STEP: usize = 1024;
/// A mutator tells the heap what it has allocated after the second many bytes, or as few as the first if it is being
/// paced. More makes pacing coarser; less takes more locks.
const COUNTED: (usize, usize) = (4 << 10, 128 << 10);
/// A larger object gets memory of its own. A higher bar wastes more at the ends of buffers; a lower one takes more
/// locks.
const LARGEST: usize = LONG_HOLE / 2;

/// How much the mutators may pretenure, and how much they have.
#[derive(Default)]
pub(crate) struct OldAllowance {
    /// Both are written in pauses. The limit is the count that asks for the next.
    is_on: AtomicBool,
    limit: AtomicUsize,
    bytes: Padded<AtomicUsize>,
    /// About how many of them are in objects that the tiniest holes do not hold, and their share of the last count, in
    /// 256ths.
    in_long_objects: AtomicUsize,
    long_share: AtomicUsize,
}

impl OldAllowance {
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Turns it on for some more bytes, or off. For a pause.
    pub fn allow(&self, bytes: Option<usize>) {
        self.is_on.store(bytes.is_some(), Relaxed);
        self.limit.store(self.bytes() + bytes.unwrap_or(0), Relaxed);
    }

    /// What has been allocated in its buffers since the count was taken.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn take_count(&self) -> usize {
        let (bytes, long) = (self.bytes.swap(0, Relaxed), self.in_long_objects.swap(0, Relaxed));
        if bytes >= COUNTED.1 {
            self.long_share.store(long.min(bytes) / (bytes / 256), Relaxed);
        }
        bytes
    }

    /// Has the next pause come sooner, for memory that was allocated outside a buffer. Says whether it is due.
    pub fn use_up(&self, bytes: usize) -> bool {
        let left = self.limit.fetch_update(Relaxed, Relaxed, |limit| Some(limit.saturating_sub(bytes)));
        left.is_ok_and(|limit| self.bytes() + bytes > limit)
    }
}

impl World {
    /// About how many bytes of objects like the latest can be put in tiny holes.
    pub fn usable_tiny_holes(&self) -> usize {
        self.memory.usable_tiny_holes(self.pretenuring.long_share.load(Relaxed) as f64 / 256.0)
    }
}

/// One mutator's part.
#[derive(Default)]
pub(super) struct OldBuffers {
    holes: HoleCache,
    /// Where the current step began, and the bytes of the earlier ones that have yet to be counted.
    step: Address,
    uncounted: usize,
    counts_at: usize,
    /// A step counts as in long objects if it ends at one. That is likelier the longer it is, so it is a fair sample of bytes.
    in_long_objects: usize,
}

impl OldBuffers {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn end_step(&mut self, memory: &Memory, top: Address) {
        if top > self.step {
            memory.starts.record(self.step, top - self.step);
            self.uncounted += top - self.step;
        }
        self.step = top;
    }

    /// # Safety
    /// `rest` is what is left of this mutator's buffer.
    #[cfg_attr(not(tenure_small), inline(always))]
    unsafe fn leave(&mut self, memory: &Memory, rest: Span) {
        // SAFETY: by the caller.
        unsafe { memory.fill_old(rest) };
        if rest.len() < LONG_HOLE { self.holes.keep(rest) } else { memory.offer(&[rest]) }
    }
}

impl Local {
    /// Allocates in the buffer or in the next; `None` if the object needs memory of its own, or there is no buffer.
    #[inline(never)]
    pub(super) fn allocate_pretenured(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        let (memory, tlab, mut buffers) = (&self.world().memory, &self.tlab, self.old_buffers.borrow_mut());
        let buffers = &mut **buffers.get_or_insert_default();
        buffers.in_long_objects += usize::from(size > SHORTEST_BATCHED * 3 / 2) * tlab.top.get().above(buffers.step);
        buffers.end_step(memory, tlab.top.get());
        if buffers.uncounted >= buffers.counts_at.max(COUNTED.0) {
            self.world().pretenuring.in_long_objects.fetch_add(std::mem::take(&mut buffers.in_long_objects), Relaxed);
            buffers.counts_at = self.report_pretenured(allocator, std::mem::take(&mut buffers.uncounted));
        }
        if size > tlab.free() {
            if size > LARGEST {
                return None;
            }
            let hole = buffers.holes.take(memory, size).inspect(|_| memory.hooks.count(Rare::PretenuredInHole));
            let next = hole.or_else(|| self.find_old_buffer(allocator, &mut buffers.holes, size))?;
            // SAFETY: the buffer was ours.
            unsafe { buffers.leave(memory, tlab.exchange(next)) };
            buffers.step = next.start;
        }
        Some(tlab.allocate_with_step(size, STEP))
    }

    /// A long hole or fresh memory, else a tiny hole, else the collector's reserve.
    #[cold]
    fn find_old_buffer(&self, allocator: &dyn Allocator, holes: &mut HoleCache, size: usize) -> Option<Span> {
        let memory = &self.world().memory;
        let desired = (self.tlab.sizer.borrow().desired_size() + size).min(memory.region_size() / 2).max(size);
        let mut tiny_hole = || holes.accept_tiny_holes().then(|| holes.take(memory, size)).flatten();
        let buffer = allocator.old_buffer(size, desired, false);
        let buffer = buffer.or_else(|| tiny_hole().inspect(|_| memory.hooks.count(Rare::TinyHoleUsed)));
        self.tlab.counts.borrow_mut().fills += 1;
        buffer.or_else(|| allocator.old_buffer(size, size.max(desired.min(LARGEST)), true))
    }

    #[cold]
    fn report_pretenured(&self, allocator: &dyn Allocator, bytes: usize) -> usize {
        if self.add_pretenured(bytes) {
            self.world().request_pause(Cause::Allocation);
        }
        allocator.note_pretenured(bytes).min(2 * bytes).min(COUNTED.1)
    }

    /// Says whether a pause is due.
    fn add_pretenured(&self, bytes: usize) -> bool {
        let pretenuring = &self.world().pretenuring;
        self.tlab.counts.borrow_mut().allocated += bytes;
        pretenuring.bytes.fetch_add(bytes, Relaxed) + bytes > pretenuring.limit.load(Relaxed)
    }

    /// Gives back its buffer and its holes, if it has been pretenuring, and says whether a pause is due.
    pub(super) fn retire_old_buffers(&self) -> bool {
        let Some(mut buffers) = self.old_buffers.take() else { return false };
        let memory = &self.world().memory;
        buffers.end_step(memory, self.tlab.top.get());
        // SAFETY: the buffer was ours.
        unsafe { buffers.leave(memory, self.tlab.exchange(Span::EMPTY)) };
        buffers.holes.give_back(memory);
        self.add_pretenured(buffers.uncounted)
    }
}
