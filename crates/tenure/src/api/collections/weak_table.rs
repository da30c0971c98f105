//! The table under the interner: weak references, found by hash.
//!
//! Most of what a program interns dies young, and each entry still costs a pause one look at its object. So entries lie
//! in the order of their insertion. A pause then finds the new ones under a few dense cards, and passes through their
//! objects in the order of their addresses. The only access at random is to an array of small buckets.
//!
//! When the entries' array is used up, the live ones slide to its start, or go to one of a better size. Only a pause can
//! tell which are live, so a large table asks for one shortly before. Otherwise it would grow with eden, count as live
//! data, and make eden grow in turn.
//!
//! Moving an entry reads it, so its object outlasts a marking cycle that is under way. If that happens in every cycle,
//! the table grows until it no longer does.

use super::growth::{self, spare};
use crate::address::Address;
use crate::api::{Cell, Field, Gc, Mutator, Object};
use crate::error::{OutOfMemory, Reason};
use crate::object::{Shape, Slot, SlotKind, Trace, Tracer};

const LEAST_PLACES: usize = 4;
const MOST_PLACES: usize = 1 << 31;
/// A table with fewer places costs less to double than a pause does.
const PAUSING_PLACES: usize = 1 << 17;
/// More than an array takes beside its elements.
const SLACK: usize = 32;

/// A slot that a pause clears when its object dies. Unlike a `WeakField`, it needs no object of its own.
#[repr(transparent)]
struct WeakSlot<'m, T: ?Sized + 'm>(Field<'m, T>);

impl<'m, T: ?Sized> WeakSlot<'m, T> {
    /// Asking does not prolong the object's life.
    #[inline]
    fn is_empty(&self, m: &'m Mutator) -> bool {
        self.0.get(m).is_none()
    }

    #[inline]
    fn get(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        if m.barrier().is_marking {
            // SAFETY: it is one wide slot.
            m.local().before_weak_read(unsafe { Slot::new(Address::of(self), SlotKind::Wide) });
        }
        self.0.get(m)
    }
}

// SAFETY: it is one slot, of the lifetime `'m`, which is written through a `Field`'s barriers and read through `get`.
unsafe impl<'m, T: ?Sized + Object<'m>> Trace<'m> for WeakSlot<'m, T> {
    type At<'a> = WeakSlot<'a, T::ObjectAt<'a>>;
    // A map of slots would make it strong.
    const SHAPE: Shape = Shape::LEAF.variant_field(Shape::slot(SlotKind::Wide));

    #[inline(always)]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        tracer.0.weak_slot(unsafe { Slot::new(Address::of(this), SlotKind::Wide) });
    }
}

#[derive(crate::Trace)]
struct Entry<'m, T: ?Sized + 'm> {
    hash: Cell<u64>,
    object: WeakSlot<'m, T>,
}

/// A power of two of buckets, twice as many as there are places for entries. A bucket is 0, or holds one more than an
/// entry's position, and a *tag* from its hash in the bits above that.
#[derive(Clone, Copy)]
struct Buckets<'m>(&'m [Cell<u32>]);

impl<'m> Buckets<'m> {
    #[inline]
    fn mask(self) -> u32 {
        self.0.len().wrapping_sub(1) as u32
    }

    /// The hash's tag, and every bucket once from where it belongs. A race may have left none empty.
    #[inline]
    fn probe(self, hash: u64) -> (u32, impl Iterator<Item = &'m Cell<u32>>) {
        let product = u128::from(hash) * 0x9e37_79b9_7f4a_7c15;
        let (mixed, mask) = ((product >> 64) as u32 ^ (product >> 32) as u32, self.mask());
        let bucket = move |step| &self.0[(mixed.wrapping_add(step as u32) & mask) as usize];
        (mixed & !mask, (0..self.0.len()).map(bucket))
    }

    #[inline]
    fn insert(self, hash: u64, position: usize) {
        let (tag, mut buckets) = self.probe(hash);
        if let Some(bucket) = buckets.find(|bucket| bucket.get() == 0) {
            bucket.set(tag | (position as u32 + 1));
        }
    }
}

#[derive(crate::Trace)]
pub(super) struct WeakTable<'m, T: ?Sized + 'm> {
    /// The places that have been taken.
    used: Cell<usize>,
    entries: Field<'m, [Entry<'m, T>]>,
    buckets: Field<'m, [Cell<u32>]>,
}

impl<T: ?Sized> WeakTable<'_, T> {
    pub fn new() -> Self {
        Self { used: Cell::new(0), entries: Field::null(), buckets: Field::null() }
    }
}

impl<'m, T: ?Sized + Object<'m>> WeakTable<'m, T> {
    /// In a race, the two may not belong together.
    #[inline]
    fn arrays(&self, m: &'m Mutator) -> (&'m [Entry<'m, T>], Buckets<'m>) {
        (self.entries.get(m).map_or(&[], Gc::as_ref), Buckets(self.buckets.get(m).map_or(&[], Gc::as_ref)))
    }

    /// A live object with this hash that passes `test`.
    #[inline]
    pub fn find(&self, m: &'m Mutator, hash: u64, mut test: impl FnMut(&Gc<'m, T>) -> bool) -> Option<Gc<'m, T>> {
        let (entries, buckets) = self.arrays(m);
        let ((tag, probe), mask) = (buckets.probe(hash), buckets.mask());
        for bucket in probe.map(Cell::get) {
            if bucket == 0 {
                break;
            }
            if bucket & !mask == tag
                && let Some(entry) = entries.get((bucket & mask).wrapping_sub(1) as usize)
                && entry.hash.get() == hash
                && let Some(object) = entry.object.get(m).filter(&mut test)
            {
                return Some(object);
            }
        }
        None
    }

    #[inline]
    pub fn insert(&self, m: &'m Mutator, hash: u64, object: Gc<'m, T>) -> Result<(), OutOfMemory> {
        let (used, places) = (self.used.get(), self.arrays(m).0.len());
        if used >= places - spare(places) {
            growth::attempt(m, places, used + 1, || self.purge(m))?;
        } else if used == places - places / 8 && places >= PAUSING_PLACES {
            m.local().world().request_young_pause();
        }
        self.push(m, hash, object);
        Ok(())
    }

    #[inline]
    fn push(&self, m: &'m Mutator, hash: u64, object: Gc<'m, T>) {
        let ((entries, buckets), position) = (self.arrays(m), self.used.get());
        // Only a race leaves no place.
        if let Some(entry) = entries.get(position) {
            entry.hash.set(hash);
            entry.object.0.set(m, object);
            buckets.insert(hash, position);
            self.used.set(position + 1);
        }
    }

    /// Drops the dead entries, and leaves at least a quarter of the places free.
    #[cold]
    fn purge(&self, m: &'m Mutator) -> Result<(), OutOfMemory> {
        let (old, buckets) = self.arrays(m);
        let live = old.iter().filter(|entry| !entry.object.is_empty(m)).count();
        let places = (2 * live).next_power_of_two().max(LEAST_PLACES);
        // How many have died depends on when the last pause was, so a table that shrank readily would soon grow again.
        let resized = (places > old.len() || places < old.len() / 8).then(|| self.replace_arrays(m, places));
        match resized {
            Some(Ok(())) => {}
            Some(Err(error)) if live >= old.len() / 4 * 3 => return Err(error),
            _ => buckets.0.iter().for_each(|bucket| bucket.set(0)),
        }
        self.used.set(0);
        for entry in old {
            if let Some(object) = entry.object.get(m) {
                entry.object.0.set(m, None);
                self.push(m, entry.hash.get(), object);
            }
        }
        Ok(())
    }

    fn replace_arrays(&self, m: &'m Mutator, places: usize) -> Result<(), OutOfMemory> {
        let (entry_bytes, bucket_bytes) = (places * size_of::<Entry<'m, T>>(), 2 * places * size_of::<u32>());
        if places > MOST_PLACES {
            return Err(OutOfMemory::new(entry_bytes, m.local().world().max_heap(), Reason::TooLarge));
        }
        // Room for one of the two arrays would be of no use.
        let buckets =
            m.try_alloc_slice(2 * places, |_| Cell::new(0)).map_err(|error| error.plus(entry_bytes + SLACK))?;
        let entries = m.try_alloc_slice(places, |_| Entry { hash: Cell::new(0), object: WeakSlot(Field::null()) });
        self.entries.set(m, entries.map_err(|error| error.plus(bucket_bytes + SLACK))?);
        self.buckets.set(m, buckets);
        Ok(())
    }
}
