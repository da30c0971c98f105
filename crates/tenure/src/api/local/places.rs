//! A vector's two words: its array and its length, or while it moves to another array, the `migration` and its length.

use std::ops::Range;

use super::barrier;
use super::buffer::Buffer;
use super::migration::{self, Migration};
use crate::api::Mutator;
use crate::api::collections::growth::{self, places_for, spare};
use crate::error::OutOfMemory;
use crate::object::Trace;

const IS_MOVING: usize = 1 << (usize::BITS - 1);

#[derive(crate::Trace)]
pub(super) struct Places<'m, T> {
    /// With `IS_MOVING`, and only then, it hides a `Migration` instead.
    buffer: Buffer<'m, T>,
    /// The length, and `IS_MOVING`. The length grows only after `reserve`, so the present array has that many places.
    state: usize,
}

impl<'m, T> Places<'m, T> {
    pub const EMPTY: Self = Self { buffer: Buffer::EMPTY, state: 0 };

    #[inline(always)]
    fn len(&self) -> usize {
        self.state & !IS_MOVING
    }

    #[inline(always)]
    fn is_moving(&self) -> bool {
        self.state & IS_MOVING != 0
    }

    #[inline(always)]
    fn present(&self) -> &Buffer<'m, T> {
        // SAFETY: see `buffer`.
        if self.is_moving() { &unsafe { self.buffer.hidden::<Migration<'m, T>>() }.present } else { &self.buffer }
    }

    #[inline(always)]
    pub fn elements(&self) -> &[T] {
        // One comparison tells the usual case from both of the others.
        let (buffer, length) = match self.state.cast_signed() {
            1.. => (&self.buffer, self.state),
            0 => return &[],
            _ => (self.present(), self.len()),
        };
        // SAFETY: see `state`. It is allocated, and is written only through a mutable borrow of `self`.
        unsafe { std::slice::from_raw_parts(buffer.place_unchecked(0), length) }
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        let places = self.present().len();
        self.len().max(places - spare(places))
    }

    /// Whether a new array for its elements would hold less memory.
    pub fn has_excess(&self) -> bool {
        self.is_moving() || places_for(self.len()) < self.buffer.len()
    }
}

impl<'m, T: Trace<'m> + Copy + Default> Places<'m, T> {
    /// A copy of `elements`, with room for `capacity` in all.
    #[inline(always)]
    pub fn new(m: &'m Mutator, elements: &[T], capacity: usize) -> Result<Self, OutOfMemory> {
        if capacity == 0 {
            return Ok(Self::EMPTY);
        }
        Ok(Self { buffer: Self::array(m, elements, places_for(capacity))?, state: elements.len() })
    }

    /// No array has so many places that a length could reach `IS_MOVING`, even if its elements have no size.
    #[inline(always)]
    fn array(m: &'m Mutator, elements: &[T], places: usize) -> Result<Buffer<'m, T>, OutOfMemory> {
        if size_of::<T>() == 0 && places >= IS_MOVING {
            return Err(growth::too_large(m, usize::MAX));
        }
        Buffer::new(m, elements, T::default(), places)
    }

    fn migration(&mut self, m: &Mutator) -> &mut Migration<'m, T> {
        assert!(self.is_moving());
        // SAFETY: see `buffer`.
        unsafe { self.buffer.hidden_mut(m) }
    }

    #[inline(always)]
    fn has_room(&self, additional: usize) -> bool {
        !self.is_moving() && self.state.saturating_add(additional) <= self.buffer.len() - spare(self.buffer.len())
    }

    #[inline(always)]
    pub fn reserve(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        if self.has_room(additional) { Ok(()) } else { self.grow(m, additional) }
    }

    #[inline(never)]
    fn grow(&mut self, m: &'m Mutator, additional: usize) -> Result<(), OutOfMemory> {
        if self.is_moving() {
            self.advance(m, additional);
            if self.is_moving() || self.has_room(additional) {
                return Ok(());
            }
        }
        let (places, lengths) = (self.buffer.len(), self.state..self.state.saturating_add(additional));
        let doubled = growth::doubled(places, lengths.end);
        if places * size_of::<T>() < migration::LEAST_BYTES || lengths.end >= places {
            if let Some(buffer) = growth::attempt(m, places, lengths, || Self::array(m, self.elements(), doubled))? {
                self.buffer = buffer;
            }
            return Ok(());
        }
        // SAFETY: it is marked as moving as soon as it is stored.
        let start = || unsafe { Buffer::hiding(m, Migration::<T>::new(m, doubled)?) };
        if let Some(migration) = growth::attempt(m, places, lengths, start)? {
            let present = std::mem::replace(&mut self.buffer, migration);
            self.state |= IS_MOVING;
            self.migration(m).present = present;
            self.advance(m, additional);
        }
        Ok(())
    }

    /// Unless this ends the move, the present array has room for `additional` more elements.
    fn advance(&mut self, m: &Mutator, additional: usize) {
        let length = self.len();
        if let Some(buffer) = self.migration(m).advance(m, length, additional) {
            *self = Self { buffer, state: length };
        }
    }

    #[inline(always)]
    pub fn push(&mut self, m: &'m Mutator, element: T) -> Result<(), OutOfMemory> {
        if !self.has_room(1) {
            return self.push_slowly(m, element);
        }
        // SAFETY: it is an array with that place, which nothing borrows.
        unsafe { barrier::write(m, self.buffer.place_unchecked(self.state), element) };
        self.state += 1;
        Ok(())
    }

    #[inline(never)]
    fn push_slowly(&mut self, m: &'m Mutator, element: T) -> Result<(), OutOfMemory> {
        self.grow(m, 1)?;
        self.state += 1;
        self.set(m, self.len() - 1, element);
        Ok(())
    }

    /// Adds `additional` elements, and lends them.
    #[inline(always)]
    pub fn extend(&mut self, m: &'m Mutator, additional: usize) -> Result<&mut [T], OutOfMemory> {
        self.reserve(m, additional)?;
        self.state += additional;
        Ok(self.slice_mut(m, self.len() - additional..self.len()))
    }

    /// Takes off the last `count` elements, which hold the default.
    #[inline(always)]
    pub fn shorten(&mut self, m: &Mutator, count: usize) {
        assert!(count <= self.len());
        self.state -= count;
        if self.is_moving() {
            self.after_shortening(m);
        }
    }

    /// Lets go of what was taken off, and of the next array if it is no longer worth having.
    #[cold]
    fn after_shortening(&mut self, m: &Mutator) {
        let length = self.len();
        if length < self.present().len() / 2 {
            *self = Self { buffer: std::mem::replace(&mut self.migration(m).present, Buffer::EMPTY), state: length };
        } else {
            self.catch_up(m);
        }
    }

    #[inline(always)]
    #[track_caller]
    pub fn set(&mut self, m: &Mutator, index: usize, element: T) {
        let _ = &self.elements()[index];
        if self.is_moving() {
            return self.set_while_moving(m, index, element);
        }
        // SAFETY: it is an array with that place, which nothing borrows.
        unsafe { barrier::write(m, self.buffer.place_unchecked(index), element) };
    }

    #[cold]
    fn set_while_moving(&mut self, m: &Mutator, index: usize, element: T) {
        self.catch_up(m);
        if self.is_moving() { self.migration(m).set(m, index, element) } else { self.buffer.set(m, index, element) }
    }

    /// Lends some of the elements.
    #[inline(always)]
    pub fn slice_mut(&mut self, m: &Mutator, range: Range<usize>) -> &mut [T] {
        if self.is_moving() { self.slice_while_moving(m, range) } else { self.buffer.slice_mut(m, range) }
    }

    #[cold]
    fn slice_while_moving(&mut self, m: &Mutator, range: Range<usize>) -> &mut [T] {
        self.catch_up(m);
        if self.is_moving() { self.migration(m).slice_mut(m, range) } else { self.buffer.slice_mut(m, range) }
    }

    /// Copies again what was last lent, which may end the move.
    fn catch_up(&mut self, m: &Mutator) {
        if self.migration(m).has_lent() {
            self.advance(m, 0);
        }
    }
}
