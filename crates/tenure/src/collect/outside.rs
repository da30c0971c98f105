//! Slots that lie outside the heap's objects, in roots and in lock cells, as an evacuation finds them.
//!
//! No card stands for such a slot, so it goes with its holder. A long `Vec` becomes tasks, as a long array does.

use super::ambiguous::{refuse_in_object, require_conservative_roots};
use super::buffered::Buffered;
use super::evacuator::Evacuator;
use crate::address::Span;
use crate::memory::Label;
use crate::mutator::RootNode;
use crate::object::{CellCard, Slot, Values, Visitor};
use crate::os;
use crate::small::IS_SMALL;

/// A holder with more slots than this is taken to be there in every pause, whatever the size of eden. Too high shrinks
/// eden for a cost that stays; too low overlooks one that follows eden.
const BULK: usize = 1024;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Holder {
    Root(RootNode),
    Cell(CellCard),
}

/// The slots that one worker has found.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SlotCounts {
    pub in_roots: usize,
    pub in_cells: usize,
    /// Those of both that are in large holders, or that the embedder reports.
    pub in_bulk: usize,
}

impl SlotCounts {
    pub fn add(&mut self, holder: Holder, slots: usize, is_part_of_more: bool) {
        let (count, is_reported) = match holder {
            Holder::Root(root) => (&mut self.in_roots, root.is_reporter()),
            Holder::Cell(_) => (&mut self.in_cells, false),
        };
        *count += slots;
        if slots > BULK || is_part_of_more || is_reported {
            self.in_bulk += slots;
        }
    }
}

/// Where a finder puts the slots that need work.
pub(super) trait Sink<'a, const PROCESSING: bool> {
    fn evacuator(&mut self) -> &mut Evacuator<'a, PROCESSING>;

    fn put(&mut self, slot: Slot, holder: Holder);
}

impl<'a, Apply: FnMut(&mut Evacuator<'a>, &[Option<(Slot, RootNode)>])> Sink<'a, IS_SMALL>
    for Buffered<'_, RootNode, Evacuator<'a>, Apply>
{
    #[inline(always)]
    fn evacuator(&mut self) -> &mut Evacuator<'a> {
        self.context
    }

    #[inline(always)]
    fn put(&mut self, slot: Slot, holder: Holder) {
        match holder {
            Holder::Root(root) => self.record(slot, root),
            Holder::Cell(_) => self.context.put(slot, holder),
        }
    }
}

/// Finds the slots of one holder whose targets are not plainly old, and prefetches those.
pub(super) struct Finder<'s, S, const PROCESSING: bool> {
    sink: &'s mut S,
    holder: Holder,
    slots: usize,
}

impl<'s, 'a, S: Sink<'a, PROCESSING>, const PROCESSING: bool> Finder<'s, S, PROCESSING> {
    #[inline]
    pub fn run(sink: &'s mut S, holder: Holder, is_part_of_more: bool, scan: impl FnOnce(&mut Self)) {
        let mut finder = Self { sink, holder, slots: 0 };
        scan(&mut finder);
        finder.sink.evacuator().output.slots.add(holder, finder.slots, is_part_of_more);
    }
}

impl<'a, S: Sink<'a, PROCESSING>, const PROCESSING: bool> Visitor for Finder<'_, S, PROCESSING> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        self.slots += 1;
        let evacuator = self.sink.evacuator();
        if let Some(target) = slot.load(&evacuator.encoding)
            && evacuator.labels.of(target.address()) != Label::Old
        {
            // Not for writing, or workers would take a popular target's line from each other.
            os::prefetch_read(target.address().get());
            self.sink.put(slot, self.holder);
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        if self.sink.evacuator().put_off_slot(slot, Some(self.holder)) {
            self.slots += 1;
        } else {
            self.slot(slot);
        }
    }

    fn ambiguous(&mut self, _: Span) {
        match self.holder {
            Holder::Root(_) => require_conservative_roots(self.sink.evacuator().plan.world),
            Holder::Cell(_) => refuse_in_object(),
        }
    }

    fn values(&mut self, values: Values) {
        if !self.sink.evacuator().share_values(values, self.holder) {
            values.scan(0..values.count, self);
        }
    }
}
