//! How a large vector moves to a larger array a little at each push, and is one slice all the while.
//!
//! 1. When it reaches its spare places, the next array is allocated blank. No pause scans that, and nothing touches it.
//! 2. Each push writes the default to some of its places. After the last, it becomes an ordinary array.
//! 3. Each push copies some elements to it. After the last, it takes the place of the present one.
//!
//! Only the present array is read. A write to an element that has been copied is made to both; where elements are lent
//! instead, the next change to the vector copies them again. The steps are sized to end before the spare places do.

use std::ops::Range;

use super::buffer::{Blank, Buffer};
use crate::api::Mutator;
use crate::error::OutOfMemory;
use crate::object::Trace;

/// A smaller array is copied at once. A higher bar lengthens that stall; a lower one has more vectors keep two arrays
/// for a while.
pub(super) const LEAST_BYTES: usize = 256 << 10;
/// The fewest bytes of a step. More slow one push; fewer keep both arrays for longer.
const LEAST_STEP: usize = 1 << 10;

#[derive(crate::Trace)]
pub(super) struct Migration<'m, T> {
    pub present: Buffer<'m, T>,
    /// The next array is one of these two.
    blank: Blank<'m, T>,
    next: Buffer<'m, T>,
    /// The next array has the elements before this, but for those from `lent_start` to before `lent_end`.
    copied: usize,
    lent_start: usize,
    lent_end: usize,
}

impl<'m, T: Trace<'m> + Copy + Default> Migration<'m, T> {
    /// A move to an array of `places`, which has yet to be given its present one.
    pub fn new(m: &'m Mutator, places: usize) -> Result<Self, OutOfMemory> {
        let (present, next) = (Buffer::EMPTY, Buffer::EMPTY);
        Ok(Self { present, blank: Blank::new(m, places)?, next, copied: 0, lent_start: 0, lent_end: 0 })
    }

    /// Does the share of the work that `additional` more elements owe, and returns the next array if that ends it.
    pub fn advance(&mut self, m: &Mutator, length: usize, additional: usize) -> Option<Buffer<'m, T>> {
        // What is copied again pays for as much progress, so that lending everything after each push soon ends the move.
        let again = self.copy_lent(m);
        let (work, left) = (self.blank.unfilled() + length.saturating_sub(self.copied), self.present.len() - length);
        let share = if additional < left { work.div_ceil(left).saturating_mul(additional) } else { work };
        let mut share = share.max(again).max(LEAST_STEP.div_ceil(size_of::<T>()));
        if self.next.is_unallocated() {
            let count = share.min(self.blank.unfilled());
            self.next = self.blank.fill(m, count)?;
            share -= count;
        }
        let end = self.copied.saturating_add(share).min(length).max(self.copied);
        self.copy(m, self.copied..end);
        self.copied = end;
        (end >= length).then(|| std::mem::replace(&mut self.next, Buffer::EMPTY))
    }

    fn copy(&mut self, m: &Mutator, range: Range<usize>) {
        // One by one, so that only the cards with references to young objects are dirtied.
        range.for_each(|index| self.next.set(m, index, self.present[index]));
    }

    /// Returns how many there were.
    fn copy_lent(&mut self, m: &Mutator) -> usize {
        let lent = self.lent_start..std::mem::replace(&mut self.lent_end, self.lent_start);
        self.copy(m, lent.clone());
        lent.len()
    }

    pub fn set(&mut self, m: &Mutator, index: usize, element: T) {
        self.present.set(m, index, element);
        if index < self.copied {
            self.next.set(m, index, element);
        }
    }

    /// Whether some elements are still to be copied again.
    pub fn has_lent(&self) -> bool {
        self.lent_end > self.lent_start
    }

    /// Lends some elements, once the last that were lent have been copied again.
    pub fn slice_mut(&mut self, m: &Mutator, range: Range<usize>) -> &mut [T] {
        debug_assert!(!self.has_lent());
        (self.lent_start, self.lent_end) = (range.start.min(self.copied), range.end.min(self.copied));
        self.present.slice_mut(m, range)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::api::collections::growth::{doubled, spare};

    #[test]
    fn a_move_of_any_size_ends_within_half_the_spare_places_and_no_step_is_long() {
        let m = &crate::Heap::builder().max_heap(256 << 20).build_local().unwrap().attach().unwrap();
        for (places, additional) in [(1 << 15, 1), (1 << 21, 1), (1 << 21, 50)] {
            let mut migration = Migration::<u64>::new(m, doubled(places, 0)).unwrap();
            migration.present = Buffer::new(m, &[], 7, places).unwrap();
            let mut length = places - spare(places) / 2;
            let next = loop {
                let before = migration.blank.unfilled() + length - migration.copied;
                let next = migration.advance(m, length, additional);
                let written = before - (migration.blank.unfilled() + length - migration.copied);
                assert!(written <= 128.max(50 * additional), "a step wrote {written} of {places} places");
                match next {
                    Some(next) => break next,
                    None => length += additional,
                }
            };
            assert!(length <= places && next[..length].iter().all(|&element| element == 7));
            assert!(next[length..].iter().all(|&element| element == 0));
        }
    }
}
