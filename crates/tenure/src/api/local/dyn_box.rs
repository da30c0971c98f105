//! A boxed trait object that holds references.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::ptr::NonNull;

use crate::address::Address;
use crate::api::{DynObject, Gc, Object};
use crate::object::{Confinement, Shape, Trace, TraceFn, Tracer, trace_erased};

/// A `Box<dyn Trait>` whose value is traced, for a trait declared with [`dyn_object!`](crate::dyn_object).
///
/// Unlike a `Gc<dyn Trait>`, it has one owner, and so lends its value mutably. It hides whether that value is `Send`,
/// and so goes only into a local heap.
///
/// ```
/// use tenure::local::{DynBox, RefCell};
/// use tenure::{Gc, Heap, Trace, dyn_object};
///
/// trait Source<'m> {
///     fn next(&mut self) -> Option<Gc<'m, str>>;
/// }
/// dyn_object!(Source<'m>);
///
/// impl<'m> Source<'m> for Vec<Gc<'m, str>> {
///     fn next(&mut self) -> Option<Gc<'m, str>> {
///         self.pop()
///     }
/// }
///
/// let m = &mut Heap::builder().build_local()?.attach()?;
/// let source: DynBox<dyn Source> = DynBox::new(vec![m.alloc_str("line")]);
/// let source = m.root(m.alloc(RefCell::new(source)));
/// m.collect();
/// assert_eq!(source.get(m).borrow_mut(m).next().as_deref(), Some("line"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct DynBox<U: ?Sized> {
    /// From a `Box`, which would assert that nothing else writes the value.
    value: NonNull<U>,
    trace: TraceFn,
    owned: PhantomData<U>,
}

impl<U: ?Sized> DynBox<U> {
    /// Boxes a value. A coercion would prove the trait for one lifetime, and this proves it for all.
    pub fn new<'m, T: Trace<'m>>(value: T) -> Self
    where
        U: DynObject<'m, T>,
    {
        const { Shape::LEAF.owning(T::SHAPE) };
        // SAFETY: `unsize` keeps the address of the box.
        let value = unsafe { NonNull::new_unchecked(U::unsize(Box::into_raw(Box::new(value))).cast_mut()) };
        Self { value, trace: trace_erased::<T>, owned: PhantomData }
    }

    /// As [`new`](Self::new), for a value that must not move, such as a future.
    pub fn pin<'m, T: Trace<'m>>(value: T) -> Pin<Self>
    where
        U: DynObject<'m, T>,
    {
        // SAFETY: the value is outside the heap, and stays where it is until it is dropped.
        unsafe { Pin::new_unchecked(Self::new(value)) }
    }
}

impl<U: ?Sized> Unpin for DynBox<U> {}

impl<U: ?Sized> Drop for DynBox<U> {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box.
        drop(unsafe { Box::from_raw(self.value.as_ptr()) });
    }
}

impl<U: ?Sized> Deref for DynBox<U> {
    type Target = U;

    #[inline(always)]
    fn deref(&self) -> &U {
        // SAFETY: it owns the value.
        unsafe { self.value.as_ref() }
    }
}

impl<U: ?Sized> DerefMut for DynBox<U> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut U {
        // SAFETY: as in `deref`.
        unsafe { self.value.as_mut() }
    }
}

impl<U: ?Sized + fmt::Debug> fmt::Debug for DynBox<U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

// SAFETY: it visits its value, and its shape is the strictest that the value's can be.
unsafe impl<'m, U: ?Sized + Object<'m>> Trace<'m> for DynBox<U> {
    type At<'a> = DynBox<U::ObjectAt<'a>>;
    const SHAPE: Shape = Shape::LEAF.owning(<Gc<'m, ()>>::SHAPE).confined(Confinement::OneThread);

    fn owned_bytes(this: &Self) -> usize {
        size_of_val::<U>(this)
    }

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller, and `new` stored the function for the value's type.
        unsafe { tracer.visit_nested(Address::of((*this).value.as_ptr()), (*this).trace) }
    }
}

// SAFETY: a `Pin` is its pointer, and tracing moves nothing.
unsafe impl<'m, U: ?Sized + Object<'m>> Trace<'m> for Pin<DynBox<U>> {
    type At<'a> = Pin<DynBox<U::ObjectAt<'a>>>;
    const SHAPE: Shape = DynBox::<U>::SHAPE;

    fn owned_bytes(this: &Self) -> usize {
        size_of_val::<U>(this)
    }

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.visit(this.cast::<DynBox<U>>()) }
    }
}
