//! A heap that cannot reserve its range, and so lies among other things.
//!
//! Its range is then the whole address space. The regions that it has taken count as committed, and together they
//! stay within its limit. All the others are *foreign*: they may be the stack, Rust's allocations or another heap. They
//! are labelled `Old`, and are never committed by address. So a collector asks for so many bytes, wherever they may be,
//! and a compaction slides round what is foreign as it does round a pin.

use std::ops::RangeInclusive;

use super::{CardState, Memory};
use crate::address::{Address, Span};
use crate::faults::Fault;
use crate::os;
use crate::small::IntoVec;

impl Memory {
    /// Commits regions in one piece, at or above `floor`. Both sizes are whole regions.
    pub fn commit_anywhere(&self, bytes: RangeInclusive<usize>, floor: Address) -> Option<Span> {
        let (least, most) = (*bytes.start(), self.room_to_grow().min(*bytes.end()));
        if !os::SHARES_ADDRESS_SPACE || least > most || self.hooks.strikes(Fault::Commit) {
            return None;
        }
        let pages = os::take_pages(least..=most, self.region_size(), floor.max(self.span.start).get())?;
        let run = Span::new(Address::new(pages.start), Address::new(pages.end));
        self.region_table.take_in(run);
        // The barrier only peeks at the cards, so they must exist.
        self.cards.fill(run, CardState::Clean);
        Some(run)
    }

    /// The bytes that it may still take in this way. A heap that has reserved its range takes none.
    pub fn room_to_grow(&self) -> usize {
        if os::SHARES_ADDRESS_SPACE { self.limit - self.region_table.committed_bytes() } else { 0 }
    }

    /// The parts of its range that are not its own, in address order.
    pub fn foreign(&self) -> Vec<Span> {
        if !os::SHARES_ADDRESS_SPACE {
            return Vec::new();
        }
        self.span.without(&self.region_table.runs(self.region_table.reach(), true)).collect_vec()
    }
}
