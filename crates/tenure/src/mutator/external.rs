//! The count of bytes that objects own outside the heap, and when it calls for a collection.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Growth below this is never worth a pause by itself, unless the limit is near.
const LEAST_GROWTH: usize = 32 << 20;

pub(crate) struct ExternalMemory {
    /// Shared with the tokens, which must not keep the heap alive.
    pub counter: Arc<AtomicUsize>,
    /// The bytes that have ever been added. It wraps.
    added: AtomicUsize,
    /// The count that asks for a young pause.
    young_trigger: AtomicUsize,
    /// The count, after a young pause, that asks for the old generation to be collected too.
    old_trigger: AtomicUsize,
}

impl ExternalMemory {
    pub(super) fn new(max_heap: usize) -> Self {
        let memory = Self {
            counter: Arc::default(),
            added: AtomicUsize::new(0),
            young_trigger: AtomicUsize::new(0),
            old_trigger: AtomicUsize::new(0),
        };
        memory.rearm(max_heap, true);
        memory
    }

    pub fn bytes(&self) -> usize {
        self.counter.load(Relaxed)
    }

    /// Adds `bytes`, unless the count would pass `room`.
    pub fn try_add(&self, bytes: usize, room: usize) -> bool {
        self.counter
            .fetch_update(Relaxed, Relaxed, |total| total.checked_add(bytes).filter(|&total| total <= room))
            .inspect(|_| _ = self.added.fetch_add(bytes, Relaxed))
            .is_ok()
    }

    /// A wrapping count of the bytes that have been given up.
    pub fn released(&self) -> usize {
        self.added.load(Relaxed).wrapping_sub(self.bytes())
    }

    pub fn wants_young_pause(&self) -> bool {
        self.bytes() > self.young_trigger.load(Relaxed)
    }

    pub fn wants_old_collection(&self) -> bool {
        self.bytes() > self.old_trigger.load(Relaxed)
    }

    /// Sets the triggers once a collection's drops have run. `room` is what the objects leave of the limit.
    pub fn rearm(&self, room: usize, old_was_collected: bool) {
        let bytes = self.bytes();
        let free = room.saturating_sub(bytes);
        self.young_trigger.store(bytes + LEAST_GROWTH.min(free / 4), Relaxed);
        if old_was_collected {
            self.old_trigger.store(bytes + bytes.max(2 * LEAST_GROWTH).min(free / 2), Relaxed);
        }
    }
}
