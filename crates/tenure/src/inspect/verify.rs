//! The heap verifier. It checks everything that a collector relies on, by other means than the collector's own.
//!
//! 1. Every space is walkable, and in old memory every card leads to an object's start.
//! 2. Every reference that the roots reach is to the start of an object.
//! 3. A pause would find each of those that it must: its root is listed, or its card is dirty and logged.
//! 4. Every hole is one filler, of its generation.
//! 5. The collector's own state is consistent.

use std::collections::HashSet;

use super::walk::walkable_spans;
use crate::address::{Address, Span, WORD};
use crate::collect::{Collection, Collector, Referrer};
use crate::memory::{Bitmap, CARD, Card, CardState, Label, Memory};
use crate::mutator::RootNode;
use crate::object::{self, CellCard, EachSlot, LockedCell, ObjectRef, Slot, Visitor};
use crate::small::sort::sort;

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
        logged_cards: collection.carryover.logs.cards.iter().copied().collect(),
        unscanned: Vec::new(),
        fault: None,
    };
    let spans = walkable_spans(memory, collector.spaces(collection.pause));
    spans.iter().try_for_each(|&span| verifier.walk(span))?;
    verify_holes(memory, &spans)?;

    for pin in collection.world.pins.all(collection.pause) {
        verifier.reach(Place::Pin, pin).map_err(|fault| format!("{:?} is pinned, but {fault}", pin.address()))?;
    }
    for root in collection.world.roots.in_use(collection.pause) {
        root.for_each_slot(|slot| verifier.check(slot, Place::Root(root)));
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

fn verify_holes(memory: &Memory, spans: &[Span]) -> Result<(), String> {
    let old_holes = [memory.old_holes.all(), memory.batches.all()].concat();
    for (mut holes, label) in [(memory.young_holes.all(), Label::Young), (old_holes, Label::Old)] {
        sort(&mut holes);
        holes
            .windows(2)
            .find(|pair| pair[0].end > pair[1].start)
            .map_or(Ok(()), |pair| Err(format!("the holes {pair:?} overlap")))?;
        for hole in holes {
            let is_in_a_space =
                hole.without(spans).next().is_none() && memory.region_table.label_of(hole.start) == label;
            // SAFETY: checked to be in a space; only the header is read.
            if !(is_in_a_space && unsafe { ObjectRef::new(hole.start) }.header().filler_size() == Some(hole.len())) {
                return Err(format!("the hole {hole:?} is not one filler in a space that is labelled {label:?}"));
            }
        }
    }
    Ok(())
}

/// Where a reference lies.
#[derive(Clone, Copy)]
enum Place {
    Pin,
    Root(RootNode),
    Slot(Address),
    Cell(CellCard),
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
        let is_young = memory.region_table.label_of(span.start).is_young();
        for card in span.pieces(CARD).map(|card| card.start) {
            if memory.cards.is(card, CardState::Young) != memory.region_table.label_of(card).is_young() {
                return Err(format!("the card at {card:?} disagrees with its region's label"));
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

    fn reach(&mut self, place: Place, target: ObjectRef) -> Result<(), String> {
        let (memory, address) = (self.memory, target.address());
        if !memory.contains(address) || !self.objects.is_marked(address) {
            return Err("no object starts there".into());
        }
        let unvisited = self.unvisited(place)?;
        // A counted object need not count itself.
        let is_own = matches!(place, Place::Slot(slot) if slot.get() ^ address.get() < memory.region_size());
        let label = memory.region_table.label_of(address);
        if let Some(referrer) = unvisited.filter(|_| label.is_young_or_counted() && (label.is_young() || !is_own)) {
            return Err(format!("that is young or counted, and the next pause would not look at {referrer:?}"));
        }
        self.collector.verify_reference(unvisited, target)?;
        if self.reached.mark::<false>(address, WORD) {
            self.unscanned.push(target);
        }
        Ok(())
    }

    /// The card or root of a place, unless every evacuation looks there.
    fn unvisited(&self, place: Place) -> Result<Option<Referrer>, String> {
        let (cards, (address, is_clean_cell)) = (
            &self.memory.cards,
            match place {
                Place::Pin => return Ok(None),
                Place::Root(root) => return Ok((!root.is_listed()).then_some(Referrer::Root(root))),
                Place::Slot(address) => (address, false),
                Place::Cell(cell) => (cell.address(), cell.is_clean()),
            },
        );
        let (card, is_dirty) = (cards.card_of(address), cards.is(address, CardState::Dirty));
        if is_dirty && !self.logged_cards.contains(&card) {
            return Err("the slot's dirty card is in no log".into());
        }
        let is_visited = cards.is(address, CardState::Young) || is_dirty && !is_clean_cell;
        Ok((!is_visited).then_some(Referrer::Card(card)))
    }

    fn check(&mut self, slot: Slot, place: Place) {
        if let Some(target) = slot.load(&self.memory.encoding)
            && let Err(fault) = self.reach(place, target)
        {
            self.fault.get_or_insert(format!("{slot:?} refers to {:?}, but {fault}", target.address()));
        }
    }
}

impl Visitor for Verifier<'_> {
    fn slot(&mut self, slot: Slot) {
        self.check(slot, Place::Slot(slot.address()));
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.scan(&mut EachSlot(|slot| self.check(slot, Place::Cell(cell.card()))));
    }
}
