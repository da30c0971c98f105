//! Pinned objects in memory that is otherwise free.
//!
//! When a collection empties the space around a pinned object, the object stays behind as an island, and allocation
//! flows round it. So a pin costs its own bytes, and not the space or region that it happens to lie in. Pinned objects
//! hold no references, so an island is never scanned. It stays young until an old space grows over it; once unpinned,
//! the next pause that evacuates its granule moves or frees it like any other object.

use std::sync::{PoisonError, RwLock};

use crate::address::Span;

/// The islands in address order. They change only in pauses.
#[derive(Default)]
pub(crate) struct Islands(RwLock<Vec<Span>>);

impl Islands {
    /// The first island that overlaps `span`.
    pub fn first_in(&self, span: Span) -> Option<Span> {
        let islands = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let next = islands.partition_point(|island| island.end <= span.start);
        islands.get(next).copied().filter(|island| island.start < span.end)
    }

    /// The lowest `bytes` of `span` that no island interrupts.
    pub fn first_gap(&self, span: Span, bytes: usize) -> Option<Span> {
        let mut start = span.start;
        while span.end.above(start) >= bytes {
            match self.first_in(Span::at(start, bytes)) {
                Some(island) => start = island.end,
                None => return Some(Span::at(start, bytes)),
            }
        }
        None
    }

    pub fn all(&self) -> Vec<Span> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn replace(&self, mut islands: Vec<Span>) {
        islands.sort_unstable();
        islands.dedup();
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = islands;
    }

    pub fn retain(&self, keep: impl FnMut(&Span) -> bool) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).retain(keep);
    }
}
