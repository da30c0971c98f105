//! The table under the interner: weak references, found by hash.
//!
//! Most of what a program interns dies young, and each entry still costs a pause one look at its object. So entries lie
//! in the order of their insertion. A pause then finds the new ones under a few dense cards, and passes through their
//! objects in the order of their addresses. The only access at random is to an array of small buckets.
//!
//! When the entries' array is used up, the live ones slide to its start, or go to one of a better size. A large table is
//! many such arrays: see `pieces`. Only a pause can tell which entries are live, so a large table asks for one before
//! new entries fill half of it. Otherwise it would grow with eden, count as live data, and make eden grow in turn.
//!
//! Moving an entry reads it, so its object outlasts a marking cycle that is under way. If that happens in every cycle,
//! the table grows until it no longer does.

use super::growth::{self, SLACK, spare};
use super::pieces::{Head, Piece, Pieces};
use crate::address::Address;
use crate::api::{Cell, Field, Gc, Mutator, Object};
use crate::error::OutOfMemory;
use crate::object::{Shape, Slot, SlotKind, Trace, Tracer};
use crate::small::optional;

/// More waste memory in tiny tables; fewer have them grow more often.
const LEAST_PLACES: usize = 4;
/// An array that would need more places is divided, unless its hashes are too much alike. More lengthen one rehash;
/// fewer send more lookups through a directory.
const DIVIDED_PLACES: usize = 1 << 13;
const MOST_PLACES: usize = 1 << 31;
/// A table with fewer places costs less to double than a pause does. A higher bar lets dead entries grow the table
/// further.
const PAUSING_PLACES: usize = 1 << 17;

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
        optional::WEAK.enable();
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

/// Entries, whose head has their buckets and counts the places that have been taken.
type Array<'m, T> = Piece<'m, Gc<'m, [Cell<u32>]>, Entry<'m, T>>;

#[derive(crate::Trace)]
pub(super) struct WeakTable<'m, T: ?Sized + 'm> {
    /// The directory counts the insertions since it last asked for a pause.
    arrays: Pieces<'m, Gc<'m, [Cell<u32>]>, Entry<'m, T>>,
}

impl<T: ?Sized> WeakTable<'_, T> {
    pub fn new() -> Self {
        Self { arrays: Pieces::new() }
    }
}

/// The places of an array that `count` entries fill at most half of.
fn places_for(count: usize) -> usize {
    (2 * count).next_power_of_two().max(LEAST_PLACES)
}

impl<'m, T: ?Sized + Object<'m>> WeakTable<'m, T> {
    /// A live object with this hash that passes `test`.
    #[inline]
    pub fn find(&self, m: &'m Mutator, hash: u64, mut test: impl FnMut(&Gc<'m, T>) -> bool) -> Option<Gc<'m, T>> {
        let array = Gc::as_ref(self.arrays.get(m, hash)?);
        let buckets = Buckets(Gc::as_ref(array.head.rest));
        let ((tag, probe), mask) = (buckets.probe(hash), buckets.mask());
        for bucket in probe.map(Cell::get) {
            if bucket == 0 {
                break;
            }
            if bucket & !mask == tag
                && let Some(entry) = array.tail.get((bucket & mask).wrapping_sub(1) as usize)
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
        let mut array = self.arrays.get(m, hash);
        let (used, places) = array.map_or((0, 0), |array| (array.head.used.get() as usize, array.tail.len()));
        if used >= places - spare(places) {
            growth::attempt(m, places, used..used + 1, || self.purge(m, hash, array))?;
            array = self.arrays.get(m, hash);
        }
        array.inspect(|&array| Self::push(m, array, hash, object));
        if let Some((insertions, slots)) = self.arrays.directory(m) {
            let (count, places) = (insertions.get().wrapping_add(1), slots * DIVIDED_PLACES);
            let is_due = places >= PAUSING_PLACES && count as usize >= places / 8 * 3;
            insertions.set(if is_due { 0 } else { count });
            if is_due {
                m.local().world().request_young_pause();
            }
        }
        Ok(())
    }

    #[inline]
    fn push(m: &'m Mutator, array: Array<'m, T>, hash: u64, object: Gc<'m, T>) {
        let position = array.head.used.get();
        // Only a race leaves no place.
        if let Some(entry) = array.tail.get(position as usize) {
            entry.hash.set(hash);
            entry.object.0.set(m, object);
            Buckets(&array.head.rest).insert(hash, position as usize);
            array.head.used.set(position + 1);
        }
    }

    /// Drops the dead entries of the array for `hash`, and leaves at least a quarter of its places free.
    #[cold]
    fn purge(&self, m: &'m Mutator, hash: u64, array: Option<Array<'m, T>>) -> Result<(), OutOfMemory> {
        let old = array.map_or(&[][..], |array| &Gc::as_ref(array).tail);
        let live = old.iter().filter(|entry| !entry.object.is_empty(m)).count();
        let places = places_for(live);
        // How many have died depends on when the last pause was, so a table that shrank readily would soon grow again.
        if places > old.len() || places < old.len() / 8 {
            match self.resize(m, hash, old, places) {
                Err(_) if live < old.len() / 4 * 3 => {}
                result => return result,
            }
        }
        if let Some(array) = array {
            array.head.rest.iter().for_each(|bucket| bucket.set(0));
            array.head.used.set(0);
            Self::move_entries(m, old, |_| array);
        }
        Ok(())
    }

    /// Moves the live entries of the array for `hash` to one of `places`, or to two.
    fn resize(&self, m: &'m Mutator, hash: u64, old: &[Entry<'m, T>], places: usize) -> Result<(), OutOfMemory> {
        let hashes = old.iter().filter(|entry| !entry.object.is_empty(m)).map(|entry| entry.hash.get());
        if places > DIVIDED_PLACES
            && let fork = self.arrays.fork(m, hash)
            && let Some(counts) = fork.count(hashes)
        {
            let sizes = counts.map(places_for);
            return growth::in_all(m, Self::bytes(sizes[0]) + Self::bytes(sizes[1]) + fork.bytes(), || {
                let halves = [Self::array(m, sizes[0])?, Self::array(m, sizes[1])?];
                self.arrays.divide(m, &fork, halves, || Self::move_entries(m, old, |hash| halves[fork.side(hash)]))
            });
        }
        let new = Self::array(m, places)?;
        Self::move_entries(m, old, |_| new);
        self.arrays.replace(m, hash, new);
        Ok(())
    }

    fn move_entries(m: &'m Mutator, old: &[Entry<'m, T>], array_for: impl Fn(u64) -> Array<'m, T>) {
        for entry in old {
            if let Some(object) = entry.object.get(m) {
                entry.object.0.set(m, None);
                Self::push(m, array_for(entry.hash.get()), entry.hash.get(), object);
            }
        }
    }

    fn bytes(places: usize) -> usize {
        places * (size_of::<Entry<'m, T>>() + 2 * size_of::<u32>()) + 2 * SLACK
    }

    fn array(m: &'m Mutator, places: usize) -> Result<Array<'m, T>, OutOfMemory> {
        if places > MOST_PLACES {
            return Err(growth::too_large(m, Self::bytes(places)));
        }
        growth::in_all(m, Self::bytes(places), || {
            let head = Head::new(0, m.try_alloc_slice(2 * places, |_| Cell::new(0))?);
            m.try_alloc_tailed(head, places, |_| Entry { hash: Cell::new(0), object: WeakSlot(Field::null()) })
        })
    }
}
