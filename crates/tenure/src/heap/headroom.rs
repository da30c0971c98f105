//! Room that is kept free for large requests that cannot collect.
//!
//! The credit covers small objects, and a reservation those that the program announces. For the rest, the heap expects
//! more of what it has lately seen: it collects while a few requests as large as the largest would still fit.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// No room is kept for a request of more than one part in this many of the limit. A larger share leaves more of the
/// heap idle; a smaller one lets more large requests fail.
const LARGEST_SHARE: usize = 16;
/// A request is forgotten once the program has allocated the limit this many times over without another like it. Longer
/// collects early for a need that has passed; shorter is caught out by rare requests.
const MEMORY: u64 = 4;

/// Races between its fields only blur a guess.
#[derive(Default)]
pub(crate) struct Headroom {
    /// Bytes; 0 for none.
    largest: AtomicUsize,
    allocated_since: AtomicU64,
}

impl Headroom {
    #[cold]
    pub fn note_request(&self, bytes: usize, limit: usize) {
        let bytes = bytes.min(limit / LARGEST_SHARE);
        if bytes >= self.largest.fetch_max(bytes, Relaxed) / 2 {
            self.allocated_since.store(0, Relaxed);
        }
    }

    pub(super) fn note_allocation(&self, bytes: usize, limit: usize) {
        if self.allocated_since.fetch_add(bytes as u64, Relaxed) > MEMORY * limit as u64 {
            self.forget();
        }
    }

    fn forget(&self) {
        self.largest.store(0, Relaxed);
    }

    /// Whether so little is `free` that a pause is due.
    #[inline]
    pub(super) fn wants_pause(&self, free: impl FnOnce() -> usize) -> bool {
        let largest = self.largest.load(Relaxed);
        largest > 0 && free() < 2 * largest
    }

    /// Whether a pause has left so little `free` that a full collection is due. If it was one, the room is given up.
    pub(super) fn wants_full_collection(&self, free: usize, was_full: bool) -> bool {
        let largest = self.largest.load(Relaxed);
        if was_full && free < 4 * largest {
            self.forget();
        }
        !was_full && free < 3 * largest
    }
}
