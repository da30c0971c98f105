//! The heap verifier. It checks everything that a collector relies on, by other means than the collector's own.
//!
//! 1. Every space is walkable, and in old memory every card leads to an object's start.
//! 2. Every reference that the roots reach is to the start of an object.
//! 3. A pause would find each of those that it must: its root is listed, or its card is dirty and logged.
//! 4. The collector's own books are right.

use std::collections::HashSet;

use super::walk::walkable_spans;
use crate::address::{Address, Span, WORD};
use crate::collect::{Collection, Collector};
use crate::memory::{Bitmap, CARD, Card, CardState, Memory};
use crate::object::{self, EachSlot, LockedCell, ObjectRef, Slot, Visitor};

/// Returns the first fault that it finds.
pub(crate) fn verify(collection: &Collection<'_>, collector: &dyn Collector) -> Result<(), String> {
    collector.verify(collection.pause)?;
    let memory = &collection.world.memory;
    let bitmap = || Bitmap::new(memory.span).map_err(|error| format!("the verifier got no memory: {error}"));
    let mut verifier = Verifier {
        memory,
        collector,
        objects: bitmap()?,
        reached: bitmap()?,
        logged_cards: collection.ledger.logs.cards.iter().copied().collect(),
        unscanned: Vec::new(),
        fault: None,
    };
    for span in walkable_spans(memory, collector.spaces(collection.pause)) {
        verifier.walk(span)?;
    }

    for &pin in &collection.pins {
        verifier.reach(None, pin).map_err(|fault| format!("{:?} is pinned, but {fault}", pin.address()))?;
    }
    for root in collection.world.roots.in_use(collection.pause) {
        root.for_each_slot(|slot| {
            verifier.check(slot, None);
            let is_watched =
                |target: ObjectRef| verifier.fault.is_none() && memory.granules.label_of(target.address()).is_watched();
            if slot.load(&memory.encoding).is_some_and(is_watched) && !root.is_listed() {
                verifier.fault =
                    Some(format!("the root slot {slot:?} refers to a young or humongous object, but is not listed"));
            }
        });
    }
    while let Some(object) = verifier.unscanned.pop().filter(|_| verifier.fault.is_none()) {
        let descriptor = object.header().descriptor();
        object.scan(descriptor, &mut verifier);
        if let Some(fault) = &mut verifier.fault {
            fault.push_str(&format!(" (in the `{}` at {:?})", descriptor.name(), object.address()));
        }
    }
    verifier.fault.map_or(Ok(()), Err)
}

struct Verifier<'a> {
    memory: &'a Memory,
    collector: &'a dyn Collector,
    /// The first word of every object, and of every one that has been reached.
    objects: Bitmap,
    reached: Bitmap,
    logged_cards: HashSet<Card>,
    unscanned: Vec<ObjectRef>,
    fault: Option<String>,
}

impl Verifier<'_> {
    fn walk(&self, span: Span) -> Result<(), String> {
        let memory = self.memory;
        // SAFETY: this is the claim under test; a fault here ends in an abort either way.
        for (object, header, size) in unsafe { object::objects(span) } {
            if header.is_retained() || !span.covers(Span::at(object.address(), size)) {
                return Err(format!(
                    "the object at {:?}, {size} bytes with {header:x?}, is not at rest in {span:?}",
                    object.address()
                ));
            }
            self.objects.mark::<false>(object.address(), WORD);
        }
        let is_young = memory.granules.label_of(span.start).is_young();
        if !is_young && memory.islands.first_in(span) == Some(span) {
            return Ok(());
        }
        for card in span.pieces(CARD).map(|card| card.start) {
            if memory.cards.is(card, CardState::Young) != memory.granules.label_of(card).is_young() {
                return Err(format!("the card at {card:?} disagrees with its granule's label"));
            }
            if !is_young {
                let start = memory.starts.before(card, span.start);
                // SAFETY: checked to be in the span; only the header is read.
                let is_filler = || unsafe { ObjectRef::new(start) }.header().filler_size().is_some();
                if !(span.contains(start) && start <= card && (self.objects.is_marked(start) || is_filler())) {
                    return Err(format!("the card at {card:?} leads to {start:?}, where no object starts"));
                }
            }
        }
        Ok(())
    }

    fn reach(&mut self, anchor: Option<Address>, target: ObjectRef) -> Result<(), String> {
        let (memory, address) = (self.memory, target.address());
        if !memory.span.contains(address) || !self.objects.is_marked(address) {
            return Err("no object starts there".into());
        }
        if let Some(anchor) = anchor.filter(|&anchor| !memory.cards.is(anchor, CardState::Young)) {
            let is_dirty = memory.cards.is(anchor, CardState::Dirty);
            if is_dirty && !self.logged_cards.contains(&memory.cards.card_of(anchor)) {
                return Err("the slot's dirty card is in no log".into());
            }
            if !is_dirty && memory.granules.label_of(address).is_watched() {
                return Err("that is young or humongous, and the slot's card is clean".into());
            }
        }
        self.collector.verify_reference(anchor, target)?;
        if self.reached.mark::<false>(address, WORD) {
            self.unscanned.push(target);
        }
        Ok(())
    }

    fn check(&mut self, slot: Slot, anchor: Option<Address>) {
        if let Some(target) = slot.load(&self.memory.encoding)
            && let Err(fault) = self.reach(anchor, target)
        {
            self.fault.get_or_insert(format!("{slot:?} refers to {:?}, but {fault}", target.address()));
        }
    }
}

impl Visitor for Verifier<'_> {
    fn slot(&mut self, slot: Slot) {
        self.check(slot, Some(slot.address()));
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.contents.scan(&mut EachSlot(|slot| self.check(slot, Some(cell.anchor()))));
    }
}
