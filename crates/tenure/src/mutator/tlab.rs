//! The thread-local allocation buffer.
//!
//! ```text
//! start            top         watermark              end
//!   |   objects     |  prefetched  |                    |
//! ```
//!
//! The inline path compares against the watermark. Passing that is a short slow path, which moves it on and starts the
//! processor prefetching the next stretch. That is enough for arrays. Among small objects the processor falls behind
//! once eden is larger than the cache, so each of those prefetches one line too.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Thread;

use super::World;
use super::tlab_sizing::{Interval, TlabSizer};
use crate::address::{Address, POINTER, Span, WORD};
use crate::events::{ThreadTlabReport, TlabCounts};
use crate::object;
use crate::os::{self, CACHE_LINE};

/// How far the watermark moves at a time. Less takes the slow path more often; more lengthens the walk to a
/// conservative root's object.
const STRETCH: usize = 32 << 10;
/// How much of the stretch after the watermark is prefetched. The processor follows on from there by itself,
/// and does so better than a longer burst of prefetches.
const PREFETCHED: usize = 256;
/// How far beyond a new object of fixed size the buffer is prefetched. `tenure.h` has the same figure. Nearer arrives
/// late; further is evicted before its use, or lies beyond the buffer.
const AHEAD: usize = 2048;

#[repr(C)]
pub(crate) struct Tlab {
    pub top: Cell<Address>,
    pub watermark: Cell<Address>,
    end: Cell<Address>,
    start: Cell<Address>,
    pub(super) sizer: RefCell<TlabSizer>,
    pub(super) counts: RefCell<TlabCounts>,
}

impl Tlab {
    pub(super) fn new(world: &World) -> Self {
        Self {
            top: Cell::default(),
            watermark: Cell::default(),
            end: Cell::default(),
            start: Cell::default(),
            sizer: RefCell::new(TlabSizer::new(world.options.tlab, world.first_tlab_size.load(Relaxed))),
            counts: RefCell::default(),
        }
    }

    /// The fast path. `size` is whole words.
    #[inline(always)]
    pub fn allocate(&self, size: usize) -> Option<Address> {
        let top = self.top.get();
        // Addresses and real sizes are far below this, so the sum cannot wrap; for a constant size the test folds away.
        // With 32 bits it could.
        let fits = if POINTER < WORD {
            size <= self.watermark.get() - top
        } else {
            size <= isize::MAX as usize && top + size <= self.watermark.get()
        };
        fits.then(|| {
            self.top.set(top + size);
            top
        })
    }

    /// For after the allocation of an object of fixed size.
    #[inline(always)]
    pub fn prefetch_beyond(object: Address) {
        os::prefetch_read(object.get() + AHEAD);
    }

    /// For after an allocation that may span lines, in a program that makes little else.
    #[inline(always)]
    pub fn prefetch_lines_beyond(memory: Address, size: usize) {
        (0..size.min(AHEAD)).step_by(CACHE_LINE).for_each(|offset| Self::prefetch_beyond(memory + offset));
    }

    /// Allocates beyond the watermark, if the buffer has room.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub(super) fn allocate_past_watermark(&self, size: usize) -> Option<Address> {
        if size > self.free() {
            return None;
        }
        let top = self.top.replace(self.top.get() + size);
        let watermark = self.end.get().min((top + size + STRETCH).align_down(STRETCH));
        self.watermark.set(watermark);
        (0..PREFETCHED).step_by(CACHE_LINE).for_each(|offset| os::prefetch_read(watermark.get() + offset));
        Some(top)
    }

    /// For an old buffer, which has room. The watermark goes `step` bytes beyond the object.
    #[inline(always)]
    pub(super) fn allocate_with_step(&self, size: usize, step: usize) -> Address {
        let top = self.top.replace(self.top.get() + size);
        self.watermark.set(self.end.get().min((top + size).beyond(step)));
        top
    }

    /// Goes on in another old buffer, and returns the rest of this one.
    #[inline(always)]
    pub(super) fn exchange(&self, buffer: Span) -> Span {
        self.watermark.set(buffer.start);
        Span::new(self.top.replace(buffer.start), self.end.replace(buffer.end))
    }

    /// Drops the buffer, whatever state a fork has caught it in.
    ///
    /// # Safety
    /// No other thread exists, and the heap will not be walked.
    pub(super) unsafe fn forget(&self) {
        [&self.top, &self.watermark, &self.end, &self.start].into_iter().for_each(|word| word.set(Address::NULL));
        // SAFETY: by the caller, whoever had them borrowed is gone. They own no memory, so a copy is as good.
        unsafe {
            std::ptr::from_ref(&self.sizer).cast_mut().write(RefCell::new(self.sizer.as_ptr().read()));
            std::ptr::from_ref(&self.counts).cast_mut().write(RefCell::default());
        }
    }

    #[inline(always)]
    pub(super) fn free(&self) -> usize {
        self.end.get() - self.top.get()
    }

    /// Starts on a new buffer. The old one has been retired.
    pub(super) fn fill(&self, buffer: Span) {
        debug_assert_eq!(self.start.get(), Address::NULL);
        self.start.set(buffer.start);
        self.top.set(buffer.start);
        self.watermark.set(buffer.start);
        self.end.set(buffer.end);
        let mut counts = self.counts.borrow_mut();
        counts.fills += 1;
        counts.allocated += buffer.len();
        self.sizer.borrow_mut().note_refill();
    }

    /// Gives up the buffer, leaving it walkable, and returns the bytes wasted.
    pub(super) fn retire(&self) -> usize {
        self.give_up().len()
    }

    /// Goes on in what another has given up, if that is more than is left here. It counts as that one's allocation.
    pub(super) fn take_over(&self, rest: Span) {
        if rest.len() > self.free() {
            self.retire();
            self.start.set(rest.start);
            self.top.set(rest.start);
            self.end.set(rest.end);
            self.allocate_past_watermark(0);
        }
    }

    /// Makes the rest of the buffer a filler, and returns it.
    pub(super) fn give_up(&self) -> Span {
        let unused = Span::new(self.top.take(), self.end.take());
        self.start.take();
        self.watermark.take();
        // SAFETY: the rest of the buffer is ours, and holds nothing.
        unsafe { object::fill(unused) };
        unused
    }

    /// Ends the interval that a collection closes, and adapts the size. `None` if the thread filled no buffer, or
    /// has no name to report it under.
    pub fn end_interval(&self, thread: &Option<Thread>, interval: Interval) -> Option<ThreadTlabReport> {
        let (counts, mut sizer) = (self.counts.take(), self.sizer.borrow_mut());
        let desired_size = sizer.desired_size();
        sizer.adapt(counts.allocated, interval);
        thread.as_ref().filter(|_| counts.allocated > 0).map(|thread| ThreadTlabReport {
            thread: thread.clone(),
            desired_size,
            share: sizer.share(),
            counts,
        })
    }
}
