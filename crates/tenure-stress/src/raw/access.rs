//! Reading and writing slots. Every load is compared with the model, and every store made to both.

use std::ops::Range;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::atomic::{AtomicU32, AtomicU64};

use tenure::raw::Ref;

use super::binding::Binding;
use super::forms::Shape;
use super::graph::Graph;
use super::model::Edge;
use super::object::{Object, Place, write_plain_bytes};
use super::parts::{Site, Slot};
use super::roots::{Roots, write_plainly};
use super::spelling::Spelling;
use crate::tally::Happening;

/// The ways to write a slot of an object.
#[derive(Clone, Copy)]
pub enum Store {
    /// The first store to a slot of a new object.
    Plain,
    WithBarriers,
    /// An atomic swap of the program's own, between the two barriers.
    Swap,
}

impl<B: Binding> Graph<'_, B> {
    fn edge(&self, place: Place<'_>) -> Edge {
        match place {
            Place::Root(index) => self.root_edges[index],
            Place::Slot(holder, index) => self.model[holder.id].edges[index],
        }
    }

    /// The place is no handle.
    fn site(&self, place: Place<'_>) -> Site {
        match place {
            Place::Root(index) => self.roots.site(index),
            Place::Slot(holder, index) => {
                assert!(index < self.model[holder.id].edges.len());
                // SAFETY: the holder is valid.
                unsafe { self.model[holder.id].form.site(holder.at, index) }
            }
        }
    }

    /// Reads without the barrier for weak slots.
    fn peek(&self, m: &B, place: Place<'_>) -> (Slot, Spelling) {
        if let Place::Root(index) = place {
            return (Roots::<B>::slot(index), (self.roots.get(m, index), 0));
        }
        let site = self.site(place);
        // SAFETY: the holder is valid, and has that slot.
        (site.slot, unsafe { (m.load(site.address(), site.slot.kind), site.tag()) })
    }

    /// If a collection may clear the place: the weak slot that decides it, and the numbers of all that go with that.
    fn frailty<'m>(&self, place: Place<'m>) -> Option<(Place<'m>, Range<usize>)> {
        match place {
            Place::Root(index) => Roots::<B>::slot(index).is_weak.then_some((place, index..index + 1)),
            Place::Slot(holder, index) => {
                self.model[holder.id].form.frailty(index).map(|(key, all)| (Place::Slot(holder, key), all))
            }
        }
    }

    /// Whether the heap has cleared a weak slot that the model has not.
    fn is_newly_cleared(&self, m: &B, weak: Place<'_>) -> bool {
        let (slot, (bits, _)) = self.peek(m, weak);
        self.edge(weak).target().is_some() && self.stage.referent(m, slot.kind, bits).is_none()
    }

    /// Passes the key of a weak table's entry to the barrier, as must be done before its other slots are written.
    fn settle_entry(&self, m: &B, place: Place<'_>) {
        if let Some((key, _)) = self.frailty(place).filter(|(_, all)| all.len() > 1) {
            let site = self.site(key);
            // SAFETY: the place is valid.
            unsafe { site.is_present().then(|| m.before_weak_load(site.address(), site.slot.kind)) };
        }
    }

    /// Clears in the model what the heap has cleared of a place. The next audit judges whether that was right.
    pub fn catch_up(&mut self, m: &B, place: Place<'_>) {
        let Some((key, all)) = self.frailty(place).filter(|(key, _)| self.is_newly_cleared(m, *key)) else { return };
        let holder = if let Place::Slot(holder, _) = place { Some(holder.id) } else { None };
        self.cleared_slots.extend(self.edge(key).target().map(|target| (holder, target)));
        let (happening, edges) = match holder.map(|holder| &mut self.model[holder]) {
            None => (Happening::WeakRootCleared, &mut self.root_edges[..]),
            Some(entry) if entry.form.owned_slots().contains(&all.start) => {
                (Happening::OwnedWeakSlotCleared, &mut *entry.edges)
            }
            Some(entry) if entry.form.shape == Shape::WeakTable && all.len() > 1 => {
                (Happening::EntryCleared, &mut *entry.edges)
            }
            Some(entry) => (Happening::WeakSlotCleared, &mut *entry.edges),
        };
        edges[all].iter_mut().for_each(Edge::clear);
        self.stage.tally.add(happening, 1);
    }

    pub fn load<'m>(&self, m: &'m B, place: Place<'m>) -> Option<Object<'m>> {
        let mut edge = self.edge(place);
        if let Some((key, _)) = self.frailty(place) {
            // A value in a weak table needs no barrier of its own while its key is held.
            let site = self.site(if edge.target().is_some_and(|id| id % 2 == 0) { key } else { place });
            // SAFETY: the place is valid.
            unsafe { site.is_present().then(|| m.before_weak_load(site.address(), site.slot.kind)) };
        }
        let (slot, found) = self.peek(m, place);
        if let Some((key, _)) = self.frailty(place).filter(|_| self.stage.referent(m, slot.kind, found.0).is_none()) {
            // The collector may be halfway through the entry.
            self.settle_entry(m, place);
            self.is_newly_cleared(m, key).then(|| edge.clear());
        }
        let target = edge.target().map(|id| {
            (
                id,
                self.stage.referent(m, slot.kind, found.0).unwrap_or_else(|| panic!("{slot:?} has lost its reference")),
            )
        });
        let expected = self.stage.spell(m, slot, edge, target.map(|(_, at)| at));
        assert!(found == expected, "{slot:?} with {edge:?} holds {found:x?}, and should hold {expected:x?}");
        // SAFETY: the heap has just given it.
        target.map(|(id, at)| unsafe { Object::found(m, at, &self.model[id]) })
    }

    pub fn store(&mut self, m: &B, place: Place<'_>, value: Option<Object<'_>>, how: Store) {
        self.settle_entry(m, place);
        self.catch_up(m, place);
        let at = value.map(|value| value.at);
        let edge = value.map_or_else(|| Edge::Blank(self.random.u32(..)), |value| Edge::To(value.id));
        match place {
            Place::Root(index) => {
                assert!(index < self.usable_roots);
                let (bits, _) = self.stage.spell(m, Roots::<B>::slot(index), edge, at);
                // SAFETY: the value is valid, and the root is this mutator's to use.
                unsafe { self.roots.set(m, index, bits) };
                self.root_edges[index] = edge;
            }
            Place::Slot(holder, index) => {
                let is_owned = self.model[holder.id].form.owned_slots().contains(&index);
                if is_owned {
                    self.open_owned_memory(m, holder);
                }
                let (site, how) = (self.site(place), if is_owned { Store::Plain } else { how });
                // SAFETY: the holder and the value are valid.
                unsafe { write(m, site, self.stage.spell(m, site.slot, edge, at), at, how) };
                self.model[holder.id].edges[index] = edge;
                self.stage.tally.add_if(Happening::UnionStore, site.slot.tag.is_some());
            }
        }
    }

    /// Runs the barrier for the memory that an object owns, and at times moves that.
    fn open_owned_memory(&mut self, m: &B, holder: Object<'_>) {
        let owned = self.model[holder.id].form.owned().expect("it has a slot there");
        // SAFETY: the holder is valid, and has its owner there.
        unsafe {
            m.write_owned(holder.at, holder.at.field(owned.owner_offset));
            if self.random.u8(..4) == 0 {
                owned.reallocate(holder.at);
            }
        }
        self.stage.tally.add(Happening::OwnedStore, 1);
    }

    /// Copies elements in bulk, within an array or to another of its form, whose layout lists their slots.
    pub fn copy(&mut self, m: &B, to: (Object<'_>, usize), from: (Object<'_>, usize), count: usize) {
        let form = self.model[to.0.id].form;
        let slots = |start| form.slot_count(start)..form.slot_count(start + count);
        for (array, start) in [to, from] {
            assert!(std::ptr::eq(form, self.model[array.id].form) && start + count <= self.model[array.id].length);
            slots(start).for_each(|index| {
                self.settle_entry(m, Place::Slot(array, index));
                self.catch_up(m, Place::Slot(array, index));
            });
        }
        let [destination, source] = [to, from].map(|(array, start)| array.at.field(form.element_offset(start)));
        // SAFETY: both arrays are valid, and have those elements.
        unsafe {
            match form.element.slots[..] {
                [slot] if slot.kind.size() == form.element.size && self.random.bool() => {
                    m.copy(destination, source, slot, count);
                }
                _ => m.copy_elements(destination, source, tenure::raw::Type::of(to.0.at).expose_provenance(), count),
            }
            write_plain_bytes(to.0.at, &self.model[to.0.id]);
        }
        let edges = self.model[from.0.id].edges[slots(from.1)].to_vec();
        self.model[to.0.id].edges[slots(to.1)].copy_from_slice(&edges);
        self.stage.tally.add(Happening::BulkCopy, 1);
    }
}

/// # Safety
/// The site is valid, and the bits spell `value`, which is too.
unsafe fn write(m: &impl Binding, site: Site, (bits, tag): Spelling, value: Option<Ref>, how: Store) {
    let (slot, kind) = (site.address(), site.slot.kind);
    // SAFETY: by the caller.
    unsafe {
        match how {
            Store::Plain => {
                write_plainly(slot, kind, bits);
                site.set_tag(tag);
            }
            Store::WithBarriers if site.slot.tag.is_none() => m.store(slot, kind, bits),
            Store::WithBarriers | Store::Swap => {
                site.is_present().then(|| m.before_store(slot, kind));
                match kind.size() {
                    4 => _ = AtomicU32::from_ptr(slot.cast()).swap(bits as u32, AcqRel),
                    _ => _ = AtomicU64::from_ptr(slot.cast()).swap(bits, AcqRel),
                }
                site.set_tag(tag);
                site.is_present().then(|| m.after_store(slot, value));
            }
        }
    }
}
