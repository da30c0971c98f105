//! The storage of the local collections.

use std::mem::MaybeUninit;
use std::ops::{Deref, Range};

use super::{Cell, barrier};
use crate::address::Address;
use crate::api::alloc::describe_array;
use crate::api::{Gc, Mutator};
use crate::error::OutOfMemory;
use crate::mutator::Tlab;
use crate::object::{ARRAY_PAYLOAD, Confinement, Header, Shape, Trace, Tracer};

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
        // SAFETY: by the caller, and as in `deref`.
        unsafe { &*self.place_unchecked(index) }
    }

    /// Where an element lies, without a look at the object. A write to it needs the barriers.
    ///
    /// # Safety
    /// It is allocated, and `index` is at most its length.
    #[inline(always)]
    pub unsafe fn place_unchecked(&self, index: usize) -> *mut T {
        // SAFETY: by the caller.
        unsafe { (self.0.unwrap_unchecked().object().address() + ARRAY_PAYLOAD).pointer::<T>().add(index) }
    }

    /// # Safety
    /// It came from `hiding` a `U`.
    #[inline(always)]
    pub unsafe fn hidden<U>(&self) -> &U {
        // SAFETY: by the caller, and as in `deref`.
        unsafe { &*self.hidden_place() }
    }

    /// Where the hidden value lies. A change to the references in it needs the barriers.
    ///
    /// # Safety
    /// As for `hidden`.
    #[inline(always)]
    pub unsafe fn hidden_place<U>(&self) -> *mut U {
        // SAFETY: by the caller, it is allocated.
        unsafe { self.place_unchecked(0).cast() }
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
}

impl<'m, T: Trace<'m>> Buffer<'m, T> {
    pub fn from_fn(m: &'m Mutator, length: usize, mut value: impl FnMut() -> T) -> Result<Self, OutOfMemory> {
        Ok(Self(Some(m.try_alloc_slice(length, |_| Cell::holding(value()))?)))
    }

    /// A buffer that holds one value of another type, so that a large collection needs no more words than a small one.
    ///
    /// # Safety
    /// The result is only moved, traced, and given to `hidden` and `hidden_mut` with this `U`.
    pub unsafe fn hiding<U: Trace<'m>>(m: &'m Mutator, value: U) -> Result<Self, OutOfMemory> {
        let mut value = Some(value);
        let buffer = m.try_alloc_slice(1, |_| Cell::holding(value.take().expect("there is one element")))?;
        // SAFETY: the collector goes by the object's own type, and by the caller.
        Ok(Self(Some(unsafe { Gc::from_object(buffer.object()) })))
    }

    /// Lends the hidden value, after the barriers for any change to it.
    ///
    /// # Safety
    /// As for `hidden`.
    #[inline(always)]
    pub unsafe fn hidden_mut<U: Trace<'m>>(&mut self, m: &Mutator) -> &mut U {
        // SAFETY: by the caller, and as in `slice_mut`.
        unsafe {
            barrier::before_lending(m, std::ptr::slice_from_raw_parts(self.hidden_place::<U>(), 1));
            &mut *self.hidden_place()
        }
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

/// The room for a `T`, which no scan looks at.
#[repr(transparent)]
struct Unwritten<T>(MaybeUninit<T>);

// SAFETY: it holds only what `Blank::fill` writes, which has no reference that matters.
unsafe impl<'m, T: Trace<'m>> Trace<'m> for Unwritten<T> {
    type At<'a> = Unwritten<T::At<'a>>;
    const SHAPE: Shape = Shape::LEAF.confined(T::SHAPE.confinement);

    unsafe fn trace(_: *const Self, _: &mut Tracer<'_>) {}
}

/// A buffer in the making. Allocating it touches none of its memory, and it is filled a part at a time.
#[derive(crate::Trace)]
pub(super) struct Blank<'m, T> {
    places: Buffer<'m, Unwritten<T>>,
    filled: usize,
}

impl<'m, T: Trace<'m> + Copy + Default> Blank<'m, T> {
    pub fn new(m: &'m Mutator, length: usize) -> Result<Self, OutOfMemory> {
        // SAFETY: it is a slice, whose elements are valid unwritten.
        let places = unsafe { m.try_alloc_filled::<[Cell<Unwritten<T>>], (), Cell<Unwritten<T>>>((), length, |_| {}) };
        Ok(Self { places: Buffer(Some(places?)), filled: 0 })
    }

    pub fn unfilled(&self) -> usize {
        self.places.len() - self.filled
    }

    /// Writes the default to `count` more places. After the last it gives up the buffer, and is left without places.
    pub fn fill(&mut self, m: &Mutator, count: usize) -> Option<Buffer<'m, T>> {
        // It can hold only a reference that takes a leaked mutator, and that heap never collects again.
        let default = T::default();
        let places = self.places.slice_mut(m, self.filled..self.filled + count);
        places.iter_mut().for_each(|place| _ = place.0.write(default));
        self.filled += count;
        if self.unfilled() > 0 {
            return None;
        }
        self.filled = 0;
        let object = self.places.0.take()?.object();
        // Nothing has seen it to hash it, and only pauses scan a confined heap.
        object.set_header(Header::new(const { &describe_array::<[Cell<T>], (), Cell<T>>() }));
        // SAFETY: the two types have one layout, and every place holds a `T` that needs no card and no marking.
        Some(Buffer(Some(unsafe { Gc::from_object(object) })))
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs unwinding")]
    fn more_values_than_places_are_refused_before_anything_is_allocated() {
        let m = &crate::Heap::builder().build_local().unwrap().attach().unwrap();
        let next = || std::ptr::from_ref(Gc::as_ref(m.alloc(0u64))).addr();
        let (first, second) = (next(), next());
        assert!(catch_unwind(AssertUnwindSafe(|| Buffer::new(m, &[1u64, 2], 0, 1).is_ok())).is_err());
        assert_eq!(next() - second, second - first);
    }
}
