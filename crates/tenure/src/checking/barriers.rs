//! Finds stores that ran no barrier, by comparing the slots of each object with what the last pause left in them.
//!
//! An object that is newer than that pause needs none. Nor can the safe API leave one out, so only raw types are checked.

use std::collections::HashSet;
use std::ops::Range;

use super::Resident;
use super::references::place_in;
use crate::address::Address;
use crate::mutator::Announcements;
use crate::object::{CellCard, EachSlot, Encoding, LockedCell, Slot, TypeName, Visitor};

/// A slot's address and its target. In owned memory, which may move, the address is null.
type Reference = (Address, Address);

/// The references that the last pause left.
#[derive(Default)]
pub(super) struct Shadow {
    objects: Vec<(Resident, Range<usize>)>,
    references: Vec<Reference>,
}

impl Shadow {
    pub fn record(&mut self, encoding: &Encoding, residents: &[Resident]) {
        self.objects.clear();
        self.references.clear();
        let is_checked =
            |it: &&Resident| it.descriptor.has_references && matches!(it.descriptor.name, TypeName::Given(_));
        for &resident in residents.iter().filter(is_checked) {
            let start = self.references.len();
            // No pause of this collector reads the flag, so it is free to show the next write.
            list(encoding, resident, &mut self.references).inspect(|owner| owner.set_clean(true));
            self.objects.push((resident, start..self.references.len()));
        }
    }

    pub fn check(&self, encoding: &Encoding, announced: &Announcements) -> Result<(), String> {
        let mut now = Vec::new();
        for (resident, range) in &self.objects {
            now.clear();
            let (owner, before) = (list(encoding, *resident, &mut now), &self.references[range.clone()]);
            if before != now {
                compare(*resident, before, &now, owner, announced)?;
            }
        }
        Ok(())
    }
}

fn compare(
    Resident { span, descriptor, .. }: Resident,
    before: &[Reference],
    now: &[Reference],
    owner: Option<CellCard>,
    announced: &Announcements,
) -> Result<(), String> {
    let (name, is_owned) = (descriptor.name(), |reference: &&Reference| reference.0 == Address::NULL);
    if owner.is_some_and(CellCard::is_clean) && before.iter().filter(is_owned).ne(now.iter().filter(is_owned)) {
        return Err(format!(
            "the references in the memory that a `{name}` owns have changed without a barrier. Most likely a call of \
             tenure_write_owned is missing: it is needed anew after each call that may collect."
        ));
    }
    let only_in = |these: &[Reference], others: &[Reference]| -> Vec<Address> {
        let others: HashSet<&Reference> = others.iter().collect();
        these.iter().filter(|it| !is_owned(it) && !others.contains(it)).map(|&(slot, _)| slot).collect()
    };
    let unannounced = only_in(now, before).into_iter().find(|&slot| !announced.had_barrier_after(slot));
    let unlogged = only_in(before, now).into_iter().find(|&slot| !announced.had_barrier_before(slot));
    let (slot, what, advice) = match (unannounced, unlogged) {
        (None, None) => return Ok(()),
        (Some(slot), _) if announced.had_barrier_before(slot) => (slot, "been given a reference", "tenure_after_store"),
        (Some(slot), _) => (slot, "been given a reference", "tenure_store, tenure_copy or tenure_after_store"),
        (None, Some(slot)) => (slot, "lost its reference", "tenure_store, tenure_copy or tenure_before_store"),
    };
    let place = place_in(span, name, slot);
    Err(format!(
        "{place} has {what} without a barrier. Most likely a plain store stands where {advice} should. One will do only \
         for a new object, before the next call that may collect."
    ))
}

/// Adds an object's references, and returns the flag for the memory that it owns, if it has one.
fn list(encoding: &Encoding, resident: Resident, references: &mut Vec<Reference>) -> Option<CellCard> {
    let mut lister = Lister { encoding, references, owner: None };
    resident.object.scan(resident.descriptor, &mut lister);
    lister.owner
}

struct Lister<'a> {
    encoding: &'a Encoding,
    references: &'a mut Vec<Reference>,
    owner: Option<CellCard>,
}

impl Visitor for Lister<'_> {
    fn slot(&mut self, slot: Slot) {
        self.references.extend(slot.target(self.encoding).map(|target| (slot.address(), target)));
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        self.owner = Some(cell.card());
        let add = |slot: Slot| self.references.extend(slot.target(self.encoding).map(|it| (Address::NULL, it)));
        cell.scan(&mut EachSlot(add));
    }
}
