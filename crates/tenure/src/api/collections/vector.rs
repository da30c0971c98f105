//! The growable vector.

use std::fmt;
use std::ops::Range;

use super::element::{Element, Place, read, word};
use super::places::Storage;
use crate::api::{Cell, Mutator};
use crate::error::OutOfMemory;

/// A growable vector in the heap; see the [module](super) for what the collections share.
#[derive(crate::Trace)]
pub struct GcVec<'m, T> {
    /// After a race it may disagree with `storage`, so nothing indexes by it unchecked.
    length: Cell<usize>,
    /// The places past the length are vacant, so that they keep nothing alive.
    storage: Storage<'m, T>,
}

impl<T> GcVec<'_, T> {
    /// An empty vector.
    pub fn new() -> Self {
        Self { length: Cell::new(0), storage: Storage::new() }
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
    #[inline(always)]
    fn occupied(&self, m: &'m Mutator, index: usize) -> Option<&'m Place<'m, T>> {
        if index < self.len() { self.storage.get(m, index) } else { None }
    }

    /// The indices of `additional` more places, growing if need be.
    #[inline]
    fn extension(&self, m: &'m Mutator, additional: usize) -> Result<Range<usize>, OutOfMemory> {
        let length = self.len();
        let added = length..length.saturating_add(additional);
        self.storage.reserve(m, added.clone()).map(|()| added)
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
        read(m, self.occupied(m, index)?)
    }

    /// Replaces the element at `index`, and returns the old one. Past the end it does nothing, and returns `None`.
    #[inline]
    pub fn replace(&self, m: &'m Mutator, index: usize, element: T) -> Option<T> {
        let place = self.occupied(m, index)?;
        let old = read(m, place);
        place.set(m, word(Some(element)));
        old
    }

    /// Makes room for `additional` more elements, so that adding them cannot fail.
    ///
    /// # Errors
    /// If the heap is at its limit.
    pub fn reserve(&self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        self.extension(m, additional).map(drop)
    }

    /// Adds an element at the end.
    ///
    /// # Errors
    /// If it must grow, and the heap is at its limit.
    #[inline]
    pub fn push(&self, m: &'m Mutator, element: T) -> Result<(), OutOfMemory> {
        let length = self.len();
        let place = match self.storage.get_before_spare(m, length) {
            None => self.storage.grow(m, length..length + 1).map(|()| self.storage.get(m, length))?,
            place => place,
        };
        // Only a race leaves no place.
        place.inspect(|place| place.set(m, word(Some(element))));
        self.length.set(length + 1);
        Ok(())
    }

    /// Adds a copy of `elements` at the end.
    ///
    /// # Errors
    /// If it must grow, and the heap is at its limit.
    pub fn extend_from_slice(&self, m: &'m Mutator, elements: &[T]) -> Result<(), OutOfMemory> {
        let added = self.extension(m, elements.len())?;
        let mut elements = elements.iter();
        for run in self.storage.places(m).runs(m, added.clone()) {
            run.iter().zip(&mut elements).for_each(|(place, &element)| place.set(m, word(Some(element))));
        }
        self.length.set(added.end);
        Ok(())
    }

    /// Keeps the elements that pass `test`, in their order.
    pub fn retain(&self, m: &'m Mutator, mut test: impl FnMut(T) -> bool) {
        let (places, length, mut kept) = (self.storage.places(m), self.len(), 0);
        let all = || places.runs(m, 0..length).flatten();
        for (place, target) in all().filter(|place| read(m, place).is_some_and(&mut test)).zip(all()) {
            // Swapping loses nothing if the test panics.
            let (passed, failed) = (place.get(m), target.get(m));
            place.set(m, failed);
            target.set(m, passed);
            kept += 1;
        }
        self.truncate(m, kept);
    }

    /// Removes the last element.
    #[inline]
    pub fn pop(&self, m: &'m Mutator) -> Option<T> {
        let length = self.len().checked_sub(1)?;
        self.length.set(length);
        let last = self.storage.get(m, length)?;
        let element = read(m, last);
        last.set(m, word(None));
        element
    }

    /// Adds an element before the one at `index`, or at the end if there is none.
    ///
    /// # Errors
    /// If it must grow, and the heap is at its limit.
    pub fn insert(&self, m: &'m Mutator, index: usize, element: T) -> Result<(), OutOfMemory> {
        let added = self.extension(m, 1)?;
        let mut carried = word(Some(element));
        for run in self.storage.places(m).runs(m, index.min(added.start)..added.end) {
            let last = run[run.len() - 1].get(m);
            m.copy_fields(&run[..run.len() - 1], &run[1..]);
            run[0].set(m, std::mem::replace(&mut carried, last));
        }
        self.length.set(added.end);
        Ok(())
    }

    /// Removes the element at `index`, and closes the gap; `None` past the end.
    pub fn remove(&self, m: &'m Mutator, index: usize) -> Option<T> {
        let length = self.len();
        let element = read(m, self.storage.get(m, index).filter(|_| index < length)?);
        self.length.set(length - 1);
        let mut carried = word(None);
        for run in self.storage.places(m).runs(m, index..length).rev() {
            let first = run[0].get(m);
            m.copy_fields(&run[1..], &run[..run.len() - 1]);
            run[run.len() - 1].set(m, std::mem::replace(&mut carried, first));
        }
        element
    }

    /// Keeps at most the first `length` elements. With 0, it lets go of its storage too.
    pub fn truncate(&self, m: &'m Mutator, length: usize) {
        let removed = length..self.len();
        self.length.set(length.min(removed.end));
        if length == 0 {
            self.storage.clear(m);
        } else {
            self.storage.places(m).runs(m, removed).for_each(|run| m.fill_fields(run, word(None)));
        }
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
