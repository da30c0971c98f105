//! The growable vector.

use std::fmt;

use super::element::{Element, Place, read, word};
use super::growth::{self, spare};
use crate::api::{Cell, Field, Gc, Mutator};
use crate::error::OutOfMemory;

/// A growable vector in the heap; see the [module](super) for what the collections share.
#[derive(crate::Trace)]
pub struct GcVec<'m, T> {
    /// After a race it may disagree with `places`, so nothing indexes by it unchecked.
    length: Cell<usize>,
    /// Those past the length are vacant, so that they keep nothing alive.
    places: Field<'m, [Place<'m, T>]>,
}

impl<T> GcVec<'_, T> {
    /// An empty vector.
    pub fn new() -> Self {
        Self { length: Cell::new(0), places: Field::null() }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.length.get()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<'m, T: Element<'m>> GcVec<'m, T> {
    #[inline]
    fn places(&self, m: &'m Mutator) -> &'m [Place<'m, T>] {
        self.places.get(m).map_or(&[], Gc::as_ref)
    }

    #[inline]
    fn occupied(&self, m: &'m Mutator) -> &'m [Place<'m, T>] {
        let places = self.places(m);
        &places[..self.len().min(places.len())]
    }

    /// The occupied places and `additional` more, growing if need be.
    #[inline]
    fn extended(&self, m: &'m Mutator, additional: usize) -> Result<&'m [Place<'m, T>], OutOfMemory> {
        let length = self.len().saturating_add(additional);
        let places = self.places(m);
        if length <= places.len() - spare(places.len()) { Ok(&places[..length]) } else { self.grow(m, length) }
    }

    #[cold]
    fn grow(&self, m: &'m Mutator, length: usize) -> Result<&'m [Place<'m, T>], OutOfMemory> {
        let old = self.places(m);
        let copy = |index| Place::new(old.get(index).map_or(word(None), |place: &Place<'m, T>| place.get(m)));
        let allocate = || m.try_alloc_slice(growth::doubled(old.len(), length), copy);
        let new = growth::attempt(m, old.len(), length, allocate)?.inspect(|&places| self.places.set(m, places));
        Ok(&new.map_or(old, Gc::as_ref)[..length])
    }

    /// An empty vector with room for `capacity` elements.
    ///
    /// # Errors
    /// If the heap is at its limit.
    pub fn with_capacity(m: &'m Mutator, capacity: usize) -> Result<Self, OutOfMemory> {
        let vector = Self::new();
        vector.reserve(m, capacity).map(|()| vector)
    }

    /// The element at `index`; `None` past the end.
    #[inline]
    pub fn get(&self, m: &'m Mutator, index: usize) -> Option<T> {
        read(m, self.occupied(m).get(index)?)
    }

    /// Replaces the element at `index`, and returns the old one. Past the end it does nothing, and returns `None`.
    #[inline]
    pub fn replace(&self, m: &'m Mutator, index: usize, element: T) -> Option<T> {
        let place = self.occupied(m).get(index)?;
        let old = read(m, place);
        place.set(m, word(Some(element)));
        old
    }

    /// Makes room for `additional` more elements, so that adding them cannot fail.
    ///
    /// # Errors
    /// If the heap is at its limit.
    pub fn reserve(&self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        self.extended(m, additional).map(|_| ())
    }

    /// Adds an element at the end.
    ///
    /// # Errors
    /// If it must grow, and the heap is at its limit.
    #[inline]
    pub fn push(&self, m: &'m Mutator, element: T) -> Result<(), OutOfMemory> {
        let places = self.extended(m, 1)?;
        places[places.len() - 1].set(m, word(Some(element)));
        self.length.set(places.len());
        Ok(())
    }

    /// Adds a copy of `elements` at the end.
    ///
    /// # Errors
    /// If it must grow, and the heap is at its limit.
    pub fn extend_from_slice(&self, m: &'m Mutator, elements: &[T]) -> Result<(), OutOfMemory> {
        let places = self.extended(m, elements.len())?;
        let added = &places[places.len() - elements.len()..];
        added.iter().zip(elements).for_each(|(place, &element)| place.set(m, word(Some(element))));
        self.length.set(places.len());
        Ok(())
    }

    /// Keeps the elements that pass `test`, in their order.
    pub fn retain(&self, m: &'m Mutator, mut test: impl FnMut(T) -> bool) {
        let (places, mut kept) = (self.occupied(m), 0);
        for place in places.iter().filter(|place| read(m, place).is_some_and(&mut test)) {
            // Swapping loses nothing if the test panics.
            let (passed, failed) = (place.get(m), places[kept].get(m));
            place.set(m, failed);
            places[kept].set(m, passed);
            kept += 1;
        }
        self.truncate(m, kept);
    }

    /// Removes the last element.
    #[inline]
    pub fn pop(&self, m: &'m Mutator) -> Option<T> {
        let (last, rest) = self.occupied(m).split_last()?;
        let element = read(m, last);
        self.length.set(rest.len());
        last.set(m, word(None));
        element
    }

    /// Adds an element before the one at `index`, or at the end if there is none.
    ///
    /// # Errors
    /// If it must grow, and the heap is at its limit.
    pub fn insert(&self, m: &'m Mutator, index: usize, element: T) -> Result<(), OutOfMemory> {
        let places = self.extended(m, 1)?;
        let last = places.len() - 1;
        let index = index.min(last);
        m.copy_fields(&places[index..last], &places[index + 1..]);
        places[index].set(m, word(Some(element)));
        self.length.set(places.len());
        Ok(())
    }

    /// Removes the element at `index`, and closes the gap; `None` past the end.
    pub fn remove(&self, m: &'m Mutator, index: usize) -> Option<T> {
        let places = self.occupied(m);
        let element = read(m, places.get(index)?);
        let last = places.len() - 1;
        m.copy_fields(&places[index + 1..], &places[index..last]);
        self.length.set(last);
        places[last].set(m, word(None));
        element
    }

    /// Keeps at most the first `length` elements. With 0, it lets go of its storage too.
    pub fn truncate(&self, m: &'m Mutator, length: usize) {
        let Some(removed) = self.occupied(m).get(length..) else { return };
        self.length.set(length);
        if length == 0 { self.places.set(m, None) } else { m.fill_fields(removed, word(None)) }
    }

    /// The elements in order. It reads each as it comes to it, so the vector may change meanwhile.
    pub fn iter(&self, m: &'m Mutator) -> impl Iterator<Item = T> {
        (0..).map_while(move |index| self.get(m, index))
    }
}

impl<T> Default for GcVec<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for GcVec<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GcVec").field("len", &self.len()).finish_non_exhaustive()
    }
}
