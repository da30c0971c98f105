//! Finding the references from old memory that an evacuation must follow.
//!
//! Before any worker starts, the log of dirty cards is turned into runs: each card is cleaned, duplicates drop out,
//! neighbours join, and each run gets the address to walk from and is cut at its space's top. So the workers read
//! nothing that promotion writes, and a card that they dirty again simply goes in the next pause's log.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::buffered::Buffered;
use super::evacuator::Evacuator;
use crate::address::{Address, Span};
use crate::faults::Rare;
use crate::memory::{CARD, Card, CardState, Label, Memory};
use crate::object::{self, Descriptor, EachSlot, LockedCell, ObjectRef, Slot, Traced, Visitor};
use crate::os;
use crate::sync::lock;

/// The most bytes in a run, so that the cards of one huge array are shared out.
const LONGEST_RUN: usize = 16 * CARD;
/// How many runs ahead their memory is prefetched.
const LOOKAHEAD: usize = 4;

/// Neighbouring dirty cards.
#[derive(Debug, Clone, Copy)]
pub(super) struct CardRun {
    pub span: Span,
    /// An object or filler that starts at or before the span.
    walk_from: Address,
}

/// Cleans the logged cards, and returns those that lie in the used part of an old space, as `old_space_at` gives it.
pub(super) fn take_runs(memory: &Memory, log: &[Card], old_space_at: impl Fn(Address) -> Option<Span>) -> Vec<CardRun> {
    let mut runs: Vec<CardRun> = Vec::new();
    for card in log.iter().map(|&card| memory.cards.span_of(card)) {
        if !memory.cards.is(card.start, CardState::Dirty) {
            continue;
        }
        memory.cards.set(card.start, CardState::Clean);
        let Some(used) = old_space_at(card.start).filter(|used| used.contains(card.start)) else { continue };
        let span = Span::new(card.start, card.end.min(used.end));
        match runs.last_mut() {
            Some(run) if run.span.end == span.start && span.start != used.start && run.span.len() < LONGEST_RUN => {
                run.span.end = span.end;
            }
            _ => runs.push(CardRun { span, walk_from: memory.starts.before(span.start, used.start) }),
        }
    }
    runs
}

/// How workers deal with values that find their own slots, and that several runs share.
#[derive(Default)]
pub(super) struct Straddlers {
    /// Tracing an enum reads its tag, which may be one of its references, so two workers must not trace and update one
    /// at the same time.
    locks: [Mutex<()>; 16],
    /// A value can only be traced whole. So the first run that meets a long one updates all of it, and the rest skip it.
    claimed: Mutex<BTreeSet<Address>>,
}

/// Records the slots of one run that may need work, each with the address whose card stands for it.
pub(super) struct CardScanner<'s, 'b, 'a, Apply> {
    buffer: &'s mut Buffered<'b, Address, Evacuator<'a>, Apply>,
    straddlers: &'s Straddlers,
    span: Span,
}

impl<'s, 'b, 'a, Apply: FnMut(&mut Evacuator<'a>, &[Option<(Slot, Address)>])> CardScanner<'s, 'b, 'a, Apply> {
    pub fn scan(
        buffer: &'s mut Buffered<'b, Address, Evacuator<'a>, Apply>,
        straddlers: &'s Straddlers,
        runs: &[CardRun],
    ) {
        let mut scanner = Self { buffer, straddlers, span: Span::EMPTY };
        runs.iter().take(LOOKAHEAD).for_each(prefetch);
        for (index, run) in runs.iter().enumerate() {
            runs.get(index + LOOKAHEAD).inspect(|run| prefetch(run));
            scanner.span = run.span;
            // SAFETY: old spaces are walkable below the top that they had when the pause began.
            for (object, header, size) in unsafe { object::objects(Span::new(run.walk_from, run.span.end)) } {
                if object.address() + size > run.span.start {
                    object.scan(header.descriptor(), &mut scanner);
                }
            }
        }
    }

    #[inline(always)]
    fn record(&mut self, slot: Slot, anchor: Address) {
        let evacuator = &*self.buffer.context;
        if let Some(target) = slot.load(&evacuator.encoding)
            && evacuator.labels.of(target.address()) != Label::Old
        {
            os::prefetch_write(target.address().get());
            self.buffer.record(slot, anchor);
        }
    }
}

#[inline(always)]
fn prefetch(run: &CardRun) {
    os::prefetch_read(run.walk_from.get());
    (0..CARD).step_by(os::CACHE_LINE).for_each(|offset| os::prefetch_read(run.span.start.get() + offset));
}

impl<'a, Apply: FnMut(&mut Evacuator<'a>, &[Option<(Slot, Address)>])> Visitor for CardScanner<'_, '_, 'a, Apply> {
    #[inline(always)]
    fn slot(&mut self, slot: Slot) {
        if self.span.contains(slot.address()) {
            self.record(slot, slot.address());
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        if self.span.contains(cell.anchor()) {
            cell.contents.scan(&mut EachSlot(|slot| self.record(slot, cell.anchor())));
        }
    }

    fn traced(&mut self, value: Traced) {
        if self.span.covers(value.span) {
            value.scan(self);
        } else if value.span.start < self.span.end && self.span.start < value.span.end {
            let evacuator = &mut *self.buffer.context;
            if value.span.len() > LONGEST_RUN {
                if lock(&self.straddlers.claimed).insert(value.span.start) {
                    value.scan(&mut UpdateAtOnce { evacuator, span: value.span });
                }
                return;
            }
            let locks = &self.straddlers.locks;
            evacuator.memory.hooks.count_if(Rare::StraddlerUnderLock, || evacuator.is_shared());
            let _alone = evacuator.is_shared().then(|| lock(&locks[value.span.start.get() / CARD % locks.len()]));
            value.scan(&mut UpdateAtOnce { evacuator, span: self.span });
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
}

impl Visitor for UpdateAtOnce<'_, '_> {
    fn slot(&mut self, slot: Slot) {
        if self.span.contains(slot.address()) {
            self.evacuator.update_in_heap(slot, slot.address());
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        if self.span.contains(cell.anchor()) {
            cell.contents.scan(&mut EachSlot(|slot| self.evacuator.update_in_heap(slot, cell.anchor())));
        }
    }
}
