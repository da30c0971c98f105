//! The count of bytes that objects own outside the heap, and when it calls for a collection.
//!
//! Some are *declared* with a token, which can be refused. The rest are *seen* through `Trace::owned_bytes`, after the
//! fact. Both bring collections on. A heap of one thread counts both toward its limit, and any other only the first.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

use super::Local;
use crate::events::Cause;
use crate::small::optional;

/// A mutator reports what its objects own once that has changed by this much. More makes the total less exact; less
/// writes a shared counter more often.
const REPORT_STEP: usize = 16 << 10;
/// Growth below this is never worth a pause by itself, unless the limit is near. It trades the memory that dead objects
/// own against pauses.
const LEAST_GROWTH: usize = 32 << 20;

pub(crate) struct ExternalMemory {
    /// Shared with the tokens, which must not keep the heap alive.
    pub counter: Arc<AtomicUsize>,
    /// Mutators report their changes late and in any order, so it may be negative for a while.
    seen: AtomicIsize,
    limits_seen: bool,
    /// The bytes that have ever been added. It wraps.
    added: AtomicUsize,
    /// The bytes that mutators have been refused, and are collecting for.
    awaited: AtomicUsize,
    /// The count that asks for a young pause.
    young_trigger: AtomicUsize,
    /// The count, after a young pause, that asks for the old generation to be collected too.
    old_trigger: AtomicUsize,
}

impl ExternalMemory {
    pub(super) fn new(max_heap: usize, limits_seen: bool) -> Self {
        let memory = Self {
            counter: Arc::default(),
            seen: AtomicIsize::new(0),
            limits_seen,
            added: AtomicUsize::new(0),
            awaited: AtomicUsize::new(0),
            young_trigger: AtomicUsize::new(0),
            old_trigger: AtomicUsize::new(0),
        };
        memory.rearm(max_heap, true);
        memory
    }

    fn seen(&self) -> usize {
        self.seen.load(Relaxed).clamp(0, isize::MAX >> if usize::BITS > 32 { 7 } else { 0 }).cast_unsigned()
    }

    /// The bytes that count toward the limit.
    pub fn bytes(&self) -> usize {
        if !optional::EXTERNAL.is_enabled() {
            return 0;
        }
        self.counter.load(Relaxed) + if self.limits_seen { self.seen() } else { 0 }
    }

    pub fn all_bytes(&self) -> usize {
        if optional::EXTERNAL.is_enabled() { self.counter.load(Relaxed) + self.seen() } else { 0 }
    }

    pub fn change_owned(&self, change: isize) {
        if change != 0 {
            optional::EXTERNAL.assert_enabled();
            self.seen.fetch_add(change, Relaxed);
            if self.limits_seen && change > 0 {
                self.added.fetch_add(change.cast_unsigned(), Relaxed);
            }
        }
    }

    /// Adds `bytes`, unless the count would pass `room`.
    pub fn try_add(&self, bytes: usize, room: usize) -> bool {
        optional::EXTERNAL.enable();
        let room = room.saturating_sub(if self.limits_seen { self.seen() } else { 0 });
        self.counter
            .fetch_update(Relaxed, Relaxed, |total| total.checked_add(bytes).filter(|&total| total <= room))
            .inspect(|_| _ = self.added.fetch_add(bytes, Relaxed))
            .is_ok()
    }

    pub fn awaited(&self) -> usize {
        self.awaited.load(Relaxed)
    }

    /// Counts `bytes` as awaited until the result is dropped.
    pub fn await_room(&self, bytes: usize) -> impl Drop {
        struct Wait<'a>(&'a AtomicUsize, usize);
        impl Drop for Wait<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(self.1, Relaxed);
            }
        }
        self.awaited.fetch_add(bytes, Relaxed);
        Wait(&self.awaited, bytes)
    }

    /// A wrapping count of the bytes that have been given up.
    pub fn released(&self) -> usize {
        self.added.load(Relaxed).wrapping_sub(self.bytes())
    }

    pub fn wants_young_pause(&self) -> bool {
        self.all_bytes() > self.young_trigger.load(Relaxed)
    }

    pub fn wants_old_collection(&self) -> bool {
        self.all_bytes() > self.old_trigger.load(Relaxed)
    }

    /// Sets the triggers once a collection's drops have run. `room` is what the objects leave of the limit.
    pub fn rearm(&self, room: usize, old_was_collected: bool) {
        let (bytes, all) = (self.bytes(), self.all_bytes());
        // What has no limit may far outgrow the heap, and the steps must grow with it.
        let (free, unlimited) = (room.saturating_sub(bytes), all.saturating_sub(bytes));
        self.young_trigger.store(all.saturating_add(LEAST_GROWTH.min(free / 4).max(unlimited / 8)), Relaxed);
        if old_was_collected {
            self.old_trigger
                .store(all.saturating_add(bytes.max(2 * LEAST_GROWTH).min(free / 2).max(unlimited)), Relaxed);
        }
    }
}

impl Local {
    /// Notes a change in the bytes that objects in the heap own.
    #[inline(always)]
    pub fn note_owned(&self, change: isize) {
        optional::EXTERNAL.enable();
        self.unreported.set(self.unreported.get().wrapping_add(change));
        if self.unreported.get().unsigned_abs() >= REPORT_STEP {
            self.report_growth();
        }
    }

    #[cold]
    #[inline(never)]
    fn report_growth(&self) {
        self.report_owned();
        if self.world().external.wants_young_pause() {
            self.world().request_pause(Cause::ExternalMemory);
        }
    }

    pub(super) fn report_owned(&self) {
        self.world().external.change_owned(self.unreported.take());
    }
}
