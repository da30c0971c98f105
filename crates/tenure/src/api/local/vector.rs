//! The growable vector of any value.

use std::fmt;
use std::ops::{Bound, Deref, RangeBounds};

use super::places::Places;
use crate::api::Mutator;
use crate::error::OutOfMemory;
use crate::object::Trace;

/// A `Vec` whose elements are in the heap. They count toward its limit and need no `malloc` or drop, and a pause scans
/// only the cards that were written.
///
/// It reads as a slice, and goes wherever a `Vec` does: in a [`RefCell`](super::RefCell), a root or another `Vec`.
/// Unused places hold `T::default()`, so a vector of bare references is one of `Option<Gc>`.
///
/// A large one grows without a stall: once it reaches its capacity, each push moves a little of it to the next array. It
/// holds both meanwhile, and what was overwritten through `slice_mut` then stays alive until the vector's next change.
///
/// What allocates returns an error if the heap is at its limit, and then changes nothing. As with
/// [the shared collections](crate::collections), a program that polls does not see that on account of garbage.
#[derive(crate::Trace)]
pub struct GcVec<'m, T> {
    places: Places<'m, T>,
}

impl<T> GcVec<'_, T> {
    /// An empty vector, which has allocated nothing.
    #[inline]
    pub const fn new() -> Self {
        Self { places: Places::EMPTY }
    }

    /// How many elements it can hold before it grows.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.places.capacity()
    }
}

impl<'m, T: Trace<'m> + Copy + Default> GcVec<'m, T> {
    /// An empty vector with room for `capacity` elements.
    #[inline(always)]
    pub fn with_capacity(m: &'m Mutator, capacity: usize) -> Result<Self, OutOfMemory> {
        Ok(Self { places: Places::new(m, &[], capacity)? })
    }

    /// Makes room for `additional` more elements, so that adding them cannot fail.
    #[inline(always)]
    pub fn reserve(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        self.places.reserve(m, additional)
    }

    /// Gives back the room that it does not use.
    pub fn shrink_to_fit(&mut self, m: &'m Mutator) -> Result<(), OutOfMemory> {
        if self.places.has_excess() {
            self.places = Places::new(m, self, self.len())?;
        }
        Ok(())
    }

    /// Replaces the element at `index`.
    ///
    /// # Panics
    /// If there is none.
    #[inline(always)]
    #[track_caller]
    pub fn set(&mut self, m: &Mutator, index: usize, element: T) {
        self.places.set(m, index, element);
    }

    /// Lends some elements mutably: for sorting, bulk copies, or an interpreter's registers. The next pause scans them.
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[inline]
    #[track_caller]
    pub fn slice_mut(&mut self, m: &Mutator, range: impl RangeBounds<usize>) -> &mut [T] {
        let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
        let length = self[bounds].len();
        let start = match bounds.0 {
            Bound::Included(start) => start,
            Bound::Excluded(before) => before + 1,
            Bound::Unbounded => 0,
        };
        self.places.slice_mut(m, start..start + length)
    }

    /// Adds an element at the end.
    #[inline(always)]
    pub fn push(&mut self, m: &'m Mutator, element: T) -> Result<(), OutOfMemory> {
        self.places.push(m, element)
    }

    /// Removes the last element.
    #[inline]
    pub fn pop(&mut self, m: &Mutator) -> Option<T> {
        let last = *self.last()?;
        self.places.set(m, self.len() - 1, T::default());
        self.places.shorten(m, 1);
        Some(last)
    }

    /// Adds an element before the one at `index`, or at the end.
    ///
    /// # Panics
    /// If `index` is past the end.
    #[track_caller]
    pub fn insert(&mut self, m: &'m Mutator, index: usize, element: T) -> Result<(), OutOfMemory> {
        let _ = &self[index..];
        self.push(m, element)?;
        self.slice_mut(m, index..).rotate_right(1);
        Ok(())
    }

    /// Removes the element at `index`, and closes the gap.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn remove(&mut self, m: &Mutator, index: usize) -> T {
        let (element, vacant) = (self[index], T::default());
        let rest = self.slice_mut(m, index..);
        rest.copy_within(1.., 0);
        rest[rest.len() - 1] = vacant;
        self.places.shorten(m, 1);
        element
    }

    /// Adds a copy of `elements` at the end.
    #[inline]
    pub fn extend_from_slice(&mut self, m: &'m Mutator, elements: &[T]) -> Result<(), OutOfMemory> {
        self.places.extend(m, elements.len()).map(|added| added.copy_from_slice(elements))
    }

    /// Cuts it to `length`, or adds copies of `element` up to that.
    #[inline(always)]
    pub fn resize(&mut self, m: &'m Mutator, length: usize, element: T) -> Result<(), OutOfMemory> {
        if length > self.len() {
            fill(self.places.extend(m, length - self.len())?, element);
        } else {
            self.truncate(m, length);
        }
        Ok(())
    }

    /// Keeps at most the first `length` elements.
    #[inline]
    pub fn truncate(&mut self, m: &Mutator, length: usize) {
        if length < self.len() {
            fill(self.slice_mut(m, length..), T::default());
            self.places.shorten(m, self.len() - length);
        }
    }

    /// Keeps the elements that pass `test`, in their order.
    pub fn retain(&mut self, m: &Mutator, mut test: impl FnMut(&T) -> bool) {
        let Some(mut kept) = self.iter().position(|element| !test(element)) else { return };
        for index in kept + 1..self.len() {
            if test(&self[index]) {
                // Swapping loses nothing if the test panics.
                let (passed, failed) = (self[index], self[kept]);
                self.places.set(m, kept, passed);
                self.places.set(m, index, failed);
                kept += 1;
            }
        }
        self.truncate(m, kept);
    }
}

impl<T> Deref for GcVec<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        self.places.elements()
    }
}

impl<'a, T> IntoIterator for &'a GcVec<'_, T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T> Default for GcVec<'_, T> {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for GcVec<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// A slice's own `fill` would run the program's `Clone`, which may panic half way.
#[inline(always)]
fn fill<T: Copy>(places: &mut [T], element: T) {
    places.iter_mut().for_each(|place| *place = element);
}
