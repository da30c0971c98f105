//! The spaces of a heap that lies among other things (see `memory::discontiguous`).
//!
//! They cannot grow into addresses that are not yet the heap's. So after each pause it takes what the next interval
//! should need, and the spaces flow round the rest. A mutator that wants more gets it as a hole in a new run.

use std::sync::atomic::Ordering::Relaxed;

use super::Spaces;
use crate::address::{Address, Span};
use crate::collect::Run;
use crate::memory::{Label, Request, SMALLEST_HOLE, Sweep};
use crate::mutator::CREDIT;
use crate::parallel::policy::Sizes;

impl Spaces {
    /// Takes or gives back free regions to suit `sizes`, and returns the sizes to lay out. Eden and the to-space are
    /// empty.
    pub(super) fn fit_committed(&self, sizes: Sizes, need: usize) -> Sizes {
        let (memory, runs) = (&self.world.memory, self.runs());
        let (region_size, floor) = (memory.region_size(), self.old.prepared_end().align_up(memory.region_size()));
        // A pause cannot take more, so there is room for everything to survive.
        let promotion = if sizes.next_is_full { 0 } else { sizes.promotion.max(sizes.eden + self.survivor_bytes()) };
        let parts = [sizes.eden, sizes.eden / 8, sizes.survivor, sizes.survivor, promotion];
        let wanted =
            parts.into_iter().fold(region_size, |sum, part| sum.saturating_add(part.next_multiple_of(region_size)));

        let mut taken: Vec<Span> = self.from.pieces().into_iter().map(|from| from.align_outward(region_size)).collect();
        taken.extend(runs.all());
        Span::coalesce(&mut taken);
        let free: Vec<Span> = Span::new(floor, memory.span.end).without(&taken).collect();
        let mut held: usize = free.iter().map(|span| span.len()).sum();
        // No piece may be long enough for a large request, so the limit keeps room for a new one.
        let for_request = if need > CREDIT { need.next_multiple_of(region_size) } else { 0 };
        let most = (held + memory.room_to_grow()).saturating_sub(for_request);
        let kept = if held / 2 > wanted { wanted } else { held }.min(most);

        let before = memory.region_table.committed_bytes();
        for span in free.iter().rev() {
            let surplus = span.len().min(held - kept);
            // SAFETY: it is in no space and no run.
            unsafe { memory.uncommit(Span::new(span.end - surplus, span.end)) };
            held -= surplus;
        }
        while let Some(run) = memory.commit_anywhere(region_size..=wanted.min(most).saturating_sub(held), floor) {
            held += run.len();
        }
        if memory.region_table.committed_bytes() != before {
            self.set_runs(runs.occupied());
        }
        Sizes { promotion, ..sizes }
    }

    /// Adds a hole that can serve `request`.
    pub(super) fn commit_hole(&self, request: Request, label: Label) -> Option<()> {
        let memory = &self.world.memory;
        let [least, desired] =
            [request.least, request.desired].map(|bytes| bytes.next_multiple_of(memory.region_size()));
        let (span, mut sweep) =
            (memory.commit_anywhere(least..=desired, Address::NULL)?, Sweep::new(memory, SMALLEST_HOLE));
        memory.label(span, label);
        // SAFETY: it is new.
        unsafe { sweep.gap(span) };
        sweep.offer();
        let kept_young = self.kept_young.load(Relaxed);
        self.set_runs(self.runs().occupied().chain([Run { span, is_young: label.is_young() }]));
        // The young holes have shrunk since the pause, and what was taken of them counts as eden.
        self.kept_young.store(kept_young, Relaxed);
        Some(())
    }
}
