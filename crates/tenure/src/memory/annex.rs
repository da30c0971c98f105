//! A heap that cannot reserve its range, and so lies among other things.
//!
//! Its range is then the whole address space. The granules that it has *annexed* count as committed, and together they
//! stay within its limit. All the others are *foreign*: they may be the stack, Rust's allocations or another heap. They
//! are labelled `Old`, and are never committed by address. So a collector asks for so many bytes, wherever they may be,
//! and a compaction slides round what is foreign as it does round a pin.

use std::ops::RangeInclusive;

use super::{CardState, Memory};
use crate::address::{Address, Span};
use crate::faults::Fault;
use crate::os;

impl Memory {
    /// Commits granules in one piece, at or above `floor`. Both sizes are whole granules.
    pub fn annex(&self, bytes: RangeInclusive<usize>, floor: Address) -> Option<Span> {
        let (least, most) = (*bytes.start(), self.unannexed().min(*bytes.end()));
        if !os::SHARES_ADDRESS_SPACE || least > most || self.hooks.strikes(Fault::Commit) {
            return None;
        }
        let pages = os::take_pages(least..=most, self.granule(), floor.max(self.span.start).get())?;
        let run = Span::new(Address::new(pages.start), Address::new(pages.end));
        self.granules.take_in(run);
        // The barrier only peeks at the cards, so they must exist.
        self.cards.fill(run, CardState::Clean);
        Some(run)
    }

    /// The bytes that it may still annex. A heap that has reserved its range annexes none.
    pub fn unannexed(&self) -> usize {
        if os::SHARES_ADDRESS_SPACE { self.limit - self.granules.committed_bytes() } else { 0 }
    }

    /// The parts of its range that are not its own, in address order.
    pub fn foreign(&self) -> Vec<Span> {
        if !os::SHARES_ADDRESS_SPACE {
            return Vec::new();
        }
        self.span.without(&self.granules.runs(self.granules.reach(), true)).collect()
    }
}
