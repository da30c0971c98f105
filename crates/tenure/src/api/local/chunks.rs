//! A long array in *chunks* of one size, so that growing it copies nothing, and first touches only what it adds.

use super::barrier;
use super::buffer::Buffer;
use crate::api::Mutator;
use crate::api::collections::growth::SLACK;
use crate::error::OutOfMemory;
use crate::object::Trace;

/// A chunk takes more than half of this, and so more than the credit, which growth must not use up.
const CHUNK_BYTES: usize = 2 * Mutator::CREDIT;

#[derive(crate::Trace)]
pub(super) struct Chunks<'m, T> {
    /// The first `count` have `CHUNK` elements each, and the rest none.
    directory: Buffer<'m, Buffer<'m, T>>,
    count: usize,
}

impl<T> Chunks<'_, T> {
    pub const EMPTY: Self = Self { directory: Buffer::EMPTY, count: 0 };
    /// The elements in a chunk.
    pub const CHUNK: usize = if size_of::<T>() > CHUNK_BYTES { 1 } else { 1 << (CHUNK_BYTES / size_of::<T>()).ilog2() };

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.count * Self::CHUNK
    }

    /// At least what growing to `length` allocates.
    pub fn bytes_to_reach(&self, length: usize) -> usize {
        let count = length.div_ceil(Self::CHUNK);
        let chunks = count.saturating_sub(self.count).saturating_mul(Self::CHUNK * size_of::<T>() + SLACK);
        chunks.saturating_add(count.saturating_mul(2 * size_of::<usize>())).saturating_add(SLACK)
    }

    #[inline(always)]
    fn place(&self, index: usize) -> *mut T {
        assert!(index / Self::CHUNK < self.count, "an index is within the chunks");
        // SAFETY: see `directory`.
        unsafe { self.directory.element_unchecked(index / Self::CHUNK).place_unchecked(index % Self::CHUNK) }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &T {
        // SAFETY: it is written only through a mutable borrow of `self`.
        unsafe { &*self.place(index) }
    }
}

impl<'m, T: Trace<'m> + Copy> Chunks<'m, T> {
    #[inline(always)]
    pub fn set(&mut self, m: &Mutator, index: usize, value: T) {
        // SAFETY: it is `Copy`, and nothing borrows it while `self` is borrowed mutably.
        unsafe { barrier::write(m, self.place(index), value) }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, m: &Mutator, index: usize) -> &mut T {
        let place = self.place(index);
        // SAFETY: nothing else refers to it, and no pause can run before `'m` ends.
        unsafe {
            barrier::before_lending(m, std::ptr::slice_from_raw_parts(place, 1));
            &mut *place
        }
    }

    /// Adds chunks of `filler` until it has `length` elements, or changes nothing.
    pub fn grow(&mut self, m: &'m Mutator, length: usize, filler: T) -> Result<(), OutOfMemory> {
        let added = self.count..length.div_ceil(Self::CHUNK).max(self.count);
        let new = added.clone().map(|_| Buffer::new(m, &[], filler, Self::CHUNK)).collect::<Result<Vec<_>, _>>()?;
        if added.end > self.directory.len() {
            let mut directory = Buffer::from_fn(m, added.end.next_power_of_two(), || Buffer::EMPTY)?;
            directory.slice_mut(m, 0..self.count).swap_with_slice(self.directory.slice_mut(m, 0..self.count));
            self.directory = directory;
        }
        self.directory.slice_mut(m, added.clone()).iter_mut().zip(new).for_each(|(slot, chunk)| *slot = chunk);
        self.count = added.end;
        Ok(())
    }

    /// Lets go of the chunks that lie wholly past `length`.
    pub fn truncate(&mut self, m: &Mutator, length: usize) {
        let removed = length.div_ceil(Self::CHUNK).min(self.count)..self.count;
        self.count = removed.start;
        self.directory.slice_mut(m, removed).fill_with(|| Buffer::EMPTY);
    }
}
