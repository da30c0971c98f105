//! Finding the references from old memory that an evacuation must follow, under the runs of cards that it has gathered.

use std::sync::Mutex;

use super::buffered::Buffered;
use super::card_runs::{CardRun, LONGEST_RUN};
use super::evacuator::Evacuator;
use crate::address::{Address, Span};
use crate::faults::Rare;
use crate::memory::{CARD, Label, Reasons};
use crate::object::{self, Descriptor, Entry, LockedCell, ObjectRef, Slot, Traced, Visitor};
use crate::os;
use crate::small::OrderedMap;
use crate::sync::lock_unshielded;

/// How many runs ahead their memory is prefetched. Nearer arrives late; further is evicted before use.
const LOOKAHEAD: usize = 4;

/// How workers deal with values that find their own slots, and that several runs share.
#[derive(Default)]
pub(super) struct Straddlers {
    /// Tracing an enum reads its tag, which may be one of its references, so two workers must not trace and update one
    /// at the same time.
    locks: [Mutex<()>; 16],
    /// A value can only be traced whole. So the first run that meets a long one updates all of it, and the rest skip it.
    claimed: Mutex<OrderedMap<Address, ()>>,
    /// That run does not know why the others are scanned, but for this.
    has_remembered_cards: bool,
}

impl Straddlers {
    pub fn new(has_remembered_cards: bool) -> Self {
        Self { has_remembered_cards, ..Self::default() }
    }
}

/// Records the slots of one run that may need work.
pub(super) struct CardScanner<'s, 'b, 'a, Apply> {
    buffer: &'s mut Buffered<'b, (), Evacuator<'a>, Apply>,
    straddlers: &'s Straddlers,
    span: Span,
    reasons: Reasons,
}

impl<'s, 'b, 'a, Apply: FnMut(&mut Evacuator<'a>, &[Option<(Slot, ())>])> CardScanner<'s, 'b, 'a, Apply> {
    pub fn scan(buffer: &'s mut Buffered<'b, (), Evacuator<'a>, Apply>, straddlers: &'s Straddlers, runs: &[CardRun]) {
        let Some(first) = runs.first() else { return };
        let memory = buffer.context.memory;
        let mut scanner = Self { buffer, straddlers, span: first.span, reasons: first.reasons };
        runs.iter().take(LOOKAHEAD).for_each(prefetch);
        for (index, run) in runs.iter().enumerate() {
            runs.get(index + LOOKAHEAD).inspect(|run| prefetch(run));
            (scanner.span, scanner.reasons) = (run.span, run.reasons);
            // SAFETY: old spaces are walkable below the top that they had when the pause began.
            for (object, header, size) in unsafe { object::objects(Span::new(run.walk_from, run.span.end)) } {
                if object.address() + size > run.span.start {
                    object.scan(header.descriptor(), &mut scanner);
                } else {
                    // Pretenuring records few starts. This way, only a card's first scan walks far.
                    memory.starts.record(object.address(), size);
                }
            }
        }
        scanner.buffer.context.update_deferred();
    }
}

#[inline(always)]
fn prefetch(run: &CardRun) {
    os::prefetch_read(run.walk_from.get());
    (0..CARD).step_by(os::CACHE_LINE).for_each(|offset| os::prefetch_read(run.span.start.get() + offset));
}

impl<'a, Apply: FnMut(&mut Evacuator<'a>, &[Option<(Slot, ())>])> Visitor for CardScanner<'_, '_, 'a, Apply> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        let evacuator = &*self.buffer.context;
        if self.span.contains(slot.address())
            && let Some(target) = slot.load(&evacuator.encoding)
        {
            // What a card refers to is remembered already, unless it has been written since.
            let least = if self.reasons.is_dirty { Label::Remembered } else { Label::Counted };
            if evacuator.labels.of(target.address()) >= least {
                // Not for writing, or workers would take a popular target's line from each other.
                os::prefetch_read(target.address().get());
                self.buffer.record(slot, ());
            }
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        if self.span.contains(slot.address()) && !self.buffer.context.put_off_slot(slot, None) {
            self.slot(slot);
        }
    }

    fn entry(&mut self, entry: Entry) {
        if !self.buffer.context.put_off_entry(entry) {
            entry.scan_strongly(self);
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        if self.span.contains(cell.card().address()) && (self.reasons.is_remembered || !cell.card().is_clean()) {
            self.buffer.context.cell(cell);
        }
    }

    fn traced(&mut self, value: Traced) {
        if self.span.covers(value.span) {
            value.scan(self);
        } else if value.span.start < self.span.end && self.span.start < value.span.end {
            let evacuator = &mut *self.buffer.context;
            if value.span.len() > LONGEST_RUN {
                if lock_unshielded(&self.straddlers.claimed).insert(value.span.start, ()) {
                    value.scan(&mut UpdateAtOnce {
                        evacuator,
                        span: value.span,
                        may_be_remembered: self.straddlers.has_remembered_cards,
                    });
                }
                return;
            }
            let locks = &self.straddlers.locks;
            evacuator.memory.hooks.count_if(Rare::StraddlerUnderLock, || evacuator.is_shared());
            let _alone =
                evacuator.is_shared().then(|| lock_unshielded(&locks[value.span.start.get() / CARD % locks.len()]));
            value.scan(&mut UpdateAtOnce { evacuator, span: self.span, may_be_remembered: self.reasons.is_remembered });
        }
    }

    #[inline]
    fn elements(&mut self, array: ObjectRef, descriptor: &Descriptor) {
        array.scan_elements(descriptor, array.elements_in(descriptor, self.span), self);
    }
}

/// Updates the slots of a span without a buffer, so that all its writes are done when the scan returns.
struct UpdateAtOnce<'e, 'a> {
    evacuator: &'e mut Evacuator<'a>,
    span: Span,
    /// Whether a remembered set may name a card of the span.
    may_be_remembered: bool,
}

impl Visitor for UpdateAtOnce<'_, '_> {
    fn slot(&mut self, slot: Slot) {
        if self.span.contains(slot.address()) {
            self.evacuator.update_in_heap(slot);
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        if self.span.contains(slot.address()) && !self.evacuator.put_off_slot(slot, None) {
            self.slot(slot);
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        if self.span.contains(cell.card().address()) && (self.may_be_remembered || !cell.card().is_clean()) {
            self.evacuator.cell(cell);
            self.evacuator.update_deferred();
        }
    }
}
