//! A mutable `Copy` value in an object.

use std::cell::UnsafeCell;
use std::fmt;

use super::barrier;
use crate::api::Mutator;
use crate::object::{Confinement, Outline, Shape, Trace, Tracer};

/// Any `Copy` value that can be replaced through a shared reference, such as a runtime's own `enum Value`. It has the
/// size of `T`, and reading it is a plain load.
///
/// If `T` has references, it runs the barriers from its own address, and so lies directly in an object, as a
/// [`Field`](crate::Field) does.
#[repr(transparent)]
pub struct Cell<T>(UnsafeCell<T>);

impl<T> Cell<T> {
    /// A cell of any value, for a buffer.
    #[inline(always)]
    pub(super) const fn holding(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }
}

impl<T: Copy> Cell<T> {
    /// A cell that holds `value`.
    #[inline(always)]
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// Reads it.
    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: it is not `Sync`, and never lends its value.
        unsafe { *self.0.get() }
    }

    /// Writes it.
    #[inline(always)]
    pub fn set<'m>(&self, m: &Mutator, value: T)
    where
        T: Trace<'m>,
    {
        // SAFETY: as in `get`.
        unsafe { barrier::write(m, self.0.get(), value) }
    }
}

impl<T: Copy + Default> Default for Cell<T> {
    #[inline(always)]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Copy + fmt::Debug> fmt::Debug for Cell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cell").field(&self.get()).finish()
    }
}

// SAFETY: it is confined, so only pauses trace it, and `set` runs the barriers for each reference.
unsafe impl<'m, T: Trace<'m>> Trace<'m> for Cell<T> {
    type At<'a> = Cell<T::At<'a>>;
    const SHAPE: Shape = {
        assert!(!T::SHAPE.owns_references, "a `Cell` cannot own references outside itself; use a `RefCell`");
        Shape::mutable(0, T::SHAPE).confined(Confinement::OneAtATime)
    };
    const OUTLINE: Outline = T::OUTLINE;

    #[inline(always)]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.visit(this.cast::<T>()) }
    }
}
