//! The storage of the local collections, and all of their unsafe handling of memory.

use std::ops::{Deref, Range};

use super::{Cell, barrier};
use crate::address::Address;
use crate::api::{Gc, Mutator};
use crate::error::OutOfMemory;
use crate::mutator::Tlab;
use crate::object::{Confinement, Shape, Trace, Tracer};

/// The only reference to a slice of cells. It is never copied or shown, which is what makes it sound to lend them.
#[repr(transparent)]
pub(super) struct Buffer<'m, T>(Option<Gc<'m, [Cell<T>]>>);

impl<T> Buffer<'_, T> {
    pub const EMPTY: Self = Self(None);

    #[inline(always)]
    pub fn is_unallocated(&self) -> bool {
        self.0.is_none()
    }

    /// # Safety
    /// `index` is less than its length.
    #[inline(always)]
    pub unsafe fn element_unchecked(&self, index: usize) -> &T {
        // SAFETY: by the caller, so it is allocated; and as in `deref`.
        unsafe { &*std::ptr::from_ref(Gc::as_ref(self.0.unwrap_unchecked()).get_unchecked(index)).cast() }
    }

    /// The first `count` values, without a look at the object.
    ///
    /// # Safety
    /// It has that many.
    #[inline(always)]
    pub unsafe fn first_unchecked(&self, count: usize) -> &[T] {
        // SAFETY: by the caller, and as in `deref`.
        unsafe { std::slice::from_raw_parts(self.values().cast(), count) }
    }

    #[inline(always)]
    fn values(&self) -> *mut [T] {
        // A cell is a transparent wrapper, and the pointer may write what is inside it.
        std::ptr::from_ref(self.0.map_or(&[][..], Gc::as_ref)) as *mut [T]
    }
}

impl<'m, T: Trace<'m> + Copy> Buffer<'m, T> {
    /// A copy of `values`, followed by `filler` up to `length`.
    #[inline(always)]
    pub fn new(m: &'m Mutator, values: &[T], filler: T, length: usize) -> Result<Self, OutOfMemory> {
        // A panic while filling would leave an object with unwritten cells in the heap.
        assert!(values.len() <= length, "a buffer is at least as long as its values");
        // SAFETY: a cell is a transparent wrapper, and `fill` writes all of them.
        let cells = unsafe {
            m.try_alloc_filled::<[Cell<T>], (), Cell<T>>((), length, |cells| {
                Tlab::prefetch_lines_beyond(Address::of(cells), size_of_val(cells));
                let (copied, rest) = cells.split_at_mut(values.len());
                copied.as_mut_ptr().cast::<T>().copy_from_nonoverlapping(values.as_ptr(), values.len());
                rest.iter_mut().for_each(|cell| _ = cell.write(Cell::new(filler)));
            })
        };
        Ok(Self(Some(cells?)))
    }

    #[inline(always)]
    #[track_caller]
    pub fn set(&mut self, m: &Mutator, index: usize, value: T) {
        self.0.map_or(&[][..], Gc::as_ref)[index].set(m, value);
    }

    #[inline(always)]
    #[track_caller]
    pub fn slice_mut(&mut self, m: &Mutator, range: Range<usize>) -> &mut [T] {
        // SAFETY: nothing else refers to the cells, and no pause can run before `'m` ends.
        unsafe {
            let values: *mut [T] = &mut (&mut *self.values())[range];
            barrier::before_lending(m, values);
            &mut *values
        }
    }
}

impl<T> Deref for Buffer<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the cells are written only through a mutable borrow of `self`.
        unsafe { &*self.values() }
    }
}

// SAFETY: it is one nullable reference.
unsafe impl<'m, T: Trace<'m>> Trace<'m> for Buffer<'m, T> {
    type At<'a> = Buffer<'a, T::At<'a>>;
    const SHAPE: Shape = <Option<Gc<'m, ()>>>::SHAPE.confined(Confinement::OneAtATime);

    #[inline(always)]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.visit(&raw const (*this).0) }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn more_values_than_places_are_refused_before_anything_is_allocated() {
        let m = &crate::Heap::builder().build_local().unwrap().attach().unwrap();
        let next = || std::ptr::from_ref(Gc::as_ref(m.alloc(0u64))).addr();
        let (first, second) = (next(), next());
        assert!(catch_unwind(AssertUnwindSafe(|| Buffer::new(m, &[1u64, 2], 0, 1).is_ok())).is_err());
        assert_eq!(next() - second, second - first);
    }
}
