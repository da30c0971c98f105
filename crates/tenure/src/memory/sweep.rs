//! Putting memory in order round the objects that stay in it.
//!
//! Whatever the reason that they stay (a pin, no room for a copy, promotion in place, a compaction that leaves them, or
//! marking that found them alive), each gap between them becomes a filler, and the long ones are offered as holes.

use super::{Holes, Label, Memory};
use crate::address::{Span, WORD};
use crate::object::{self, ObjectRef};
use crate::os;
use crate::small::sort::sort;

/// The gaps that one worker has found worth offering.
pub(crate) struct Sweep<'a> {
    memory: &'a Memory,
    /// The shortest gap that is kept.
    pub least_hole: usize,
    pub holes: Vec<Span>,
}

impl<'a> Sweep<'a> {
    pub fn new(memory: &'a Memory, least_hole: usize) -> Self {
        Self { memory, least_hole, holes: Vec::new() }
    }

    /// Makes a gap one filler.
    ///
    /// # Safety
    /// As for [`object::fill`].
    #[inline]
    pub unsafe fn gap(&mut self, gap: Span) {
        if gap.is_empty() {
            return;
        }
        // SAFETY: by the caller.
        unsafe {
            if self.memory.region_table.label_of(gap.start).is_young() {
                self.memory.fill(gap)
            } else {
                self.memory.fill_old(gap)
            }
        };
        if gap.len() >= self.least_hole {
            self.holes.push(gap);
        }
    }

    /// Records where the objects of the old `span` start, as promotion would have, and reports those with references.
    ///
    /// # Safety
    /// As for [`object::objects`].
    #[inline]
    pub unsafe fn adopt(&mut self, span: Span, mut has_references: impl FnMut(ObjectRef)) {
        let mut next = span.start;
        // SAFETY: by the caller. Only fillers lie between the objects, and one is as good as several.
        unsafe {
            for (object, header, size) in object::objects(span) {
                self.gap(Span::new(next, object.address()));
                self.memory.starts.record(object.address(), size);
                if header.descriptor().has_references {
                    has_references(object);
                }
                next = object.address() + size;
            }
            self.gap(Span::new(next, span.end));
        }
    }

    pub fn offer(self) {
        self.memory.offer(&self.holes);
    }
}

impl Memory {
    /// # Safety
    /// As for [`object::fill`].
    #[inline]
    unsafe fn fill(&self, gap: Span) {
        // SAFETY: by the caller.
        unsafe { object::fill(gap) };
        if cfg!(tenure_asan) && !self.undropped.any_in(gap) {
            os::set_poisoned(Span::new(gap.start + WORD, gap.end).range(), true);
        }
    }

    /// Makes a gap among old objects a filler that a card scan can step over.
    ///
    /// # Safety
    /// As for [`object::fill`].
    #[inline]
    pub unsafe fn fill_old(&self, gap: Span) {
        if !gap.is_empty() {
            // SAFETY: by the caller.
            unsafe { self.fill(gap) };
            self.starts.record_gap(gap);
        }
    }

    /// Lends these fillers to their generations. One in memory that a pause may free or empty on its own is left out,
    /// and so is one that may cover an object which has yet to be dropped.
    pub fn offer(&self, holes: &[Span]) {
        let offer = |to: &Holes, label| {
            let is_lent =
                |hole: &Span| self.region_table.label_of(hole.start) == label && !self.undropped.any_in(*hole);
            to.add(holes.iter().copied().filter(is_lent));
        };
        offer(&self.old_holes, Label::Old);
        offer(&self.young_holes, Label::Young);
    }

    /// Lets walks see what has been put in holes.
    ///
    /// # Safety
    /// A pause is running, nothing is walking, and all that was cut has been filled with objects or fillers.
    pub unsafe fn publish_cuts(&self) {
        for mut rests in [&self.young_holes, &self.old_holes].map(Holes::take_rests) {
            // Of the cuts from one hole, the last left the least.
            sort(&mut rests);
            rests.dedup_by_key(|rest| rest.start);
            // SAFETY: by the caller; this is what is left of the hole.
            rests.iter().for_each(|&rest| unsafe { object::fill(rest) });
        }
    }
}
