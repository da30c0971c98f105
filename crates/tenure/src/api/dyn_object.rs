//! Trait objects. The vtable is kept in the object, so a reference to one is still one word.
//!
//! ```text
//! [header][a wide pointer, whose address is stale][value ...]
//! ```

use std::convert::Infallible;
use std::ptr::NonNull;

use super::alloc::{Failure, describe};
use super::{Gc, Mutator, Object};
use crate::address::{POINTER, WORD};
use crate::error::OutOfMemory;
use crate::object::{Kind, Trace, write_whole};

const VALUE: usize = WORD + 2 * POINTER;

/// A trait object that a `T` can be allocated as. [`dyn_object!`](crate::dyn_object) implements it.
///
/// # Safety
/// `unsize` is the coercion, and `T` implements the trait at every lifetime.
pub unsafe trait DynObject<'m, T>: Object<'m> {
    #[doc(hidden)]
    fn unsize(value: *const T) -> *const Self;
}

/// # Safety
/// An object from `alloc_dyn::<U, _>` lies at `object`.
#[inline(always)]
pub unsafe fn dyn_payload<U: ?Sized>(object: NonNull<u8>) -> *const U {
    // SAFETY: by the caller. The pointer's provenance is the whole heap's.
    unsafe { object.add(WORD).cast::<*const U>().read().with_addr(object.addr().get() + VALUE) }
}

impl Mutator {
    /// Allocates a value as a trait object that was declared with [`dyn_object!`](crate::dyn_object).
    ///
    /// # Panics
    /// If the heap is at its limit.
    #[inline]
    pub fn alloc_dyn<'m, U: ?Sized + DynObject<'m, T>, T: Trace<'m>>(&'m self, value: T) -> Gc<'m, U> {
        let Ok(object) = self.alloc_unsized::<U, T, Infallible>(value);
        object
    }

    /// As [`alloc_dyn`](Self::alloc_dyn).
    ///
    /// # Errors
    /// If the heap is at its limit.
    #[inline]
    pub fn try_alloc_dyn<'m, U: ?Sized + DynObject<'m, T>, T: Trace<'m>>(
        &'m self,
        value: T,
    ) -> Result<Gc<'m, U>, OutOfMemory> {
        self.alloc_unsized(value)
    }

    #[inline(always)]
    fn alloc_unsized<'m, U: ?Sized + DynObject<'m, T>, T: Trace<'m>, E: Failure>(
        &'m self,
        value: T,
    ) -> Result<Gc<'m, U>, E> {
        const { assert!(size_of::<*const U>() == VALUE - WORD) };
        let descriptor = const { &describe::<U, T>(Kind::Strong, VALUE) };
        let address = self.allocate_fixed(descriptor)?;
        let place = (address + VALUE).pointer::<T>();
        // SAFETY: the memory is ours, and is laid out as `dyn_payload` reads it.
        unsafe {
            write_whole(place, value);
            (address + WORD).pointer::<*const U>().write(U::unsize(place));
            Ok(self.finish(address, descriptor))
        }
    }
}

/// Lets objects of a trait live in the heap: `dyn_object!(Shape<'m>)` for a trait that has the heap's lifetime, or
/// `dyn_object!(Named)` for one that has none.
///
/// ```
/// use tenure::{Gc, Heap, Trace, dyn_object};
///
/// trait Shape<'m> {
///     fn name(&self) -> Gc<'m, str>;
/// }
/// dyn_object!(Shape<'m>);
///
/// #[derive(Trace)]
/// struct Circle<'m>(Gc<'m, str>);
/// impl<'m> Shape<'m> for Circle<'m> {
///     fn name(&self) -> Gc<'m, str> {
///         self.0
///     }
/// }
///
/// let m = &Heap::builder().build()?.attach()?;
/// let shape: Gc<dyn Shape> = m.alloc_dyn(Circle(m.alloc_str("circle")));
/// assert_eq!(&*shape.name(), "circle");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[macro_export]
macro_rules! dyn_object {
    ($name:ident<$lifetime:lifetime>) => {
        // SAFETY: `dyn_payload` is how `alloc_dyn` lays the object out.
        unsafe impl<'m> $crate::__private::Pointee for dyn $name<'m> + 'm {
            #[inline]
            unsafe fn payload(object: ::core::ptr::NonNull<::core::primitive::u8>) -> *const Self {
                // SAFETY: by the caller.
                unsafe { $crate::__private::dyn_payload(object) }
            }
        }
        // SAFETY: only the lifetime changes.
        unsafe impl<'m> $crate::Object<'m> for dyn $name<'m> + 'm {
            type ObjectAt<'a> = dyn $name<'a> + 'a;
        }
        // SAFETY: the bound asks for the trait at every lifetime that the object can be seen at.
        unsafe impl<'m, __Value: $crate::Trace<'m> + $name<'m>> $crate::DynObject<'m, __Value> for dyn $name<'m> + 'm
        where
            for<'a> <__Value as $crate::Trace<'m>>::At<'a>: $name<'a>,
        {
            #[inline]
            fn unsize(value: *const __Value) -> *const Self {
                value
            }
        }
    };
    ($name:ident) => {
        // SAFETY: `dyn_payload` is how `alloc_dyn` lays the object out.
        unsafe impl<'m> $crate::__private::Pointee for dyn $name + 'm {
            #[inline]
            unsafe fn payload(object: ::core::ptr::NonNull<::core::primitive::u8>) -> *const Self {
                // SAFETY: by the caller.
                unsafe { $crate::__private::dyn_payload(object) }
            }
        }
        // SAFETY: only the lifetime changes.
        unsafe impl<'m> $crate::Object<'m> for dyn $name + 'm {
            type ObjectAt<'a> = dyn $name + 'a;
        }
        // SAFETY: the bound asks for the trait at every lifetime that the object can be seen at.
        unsafe impl<'m, __Value: $crate::Trace<'m> + $name> $crate::DynObject<'m, __Value> for dyn $name + 'm
        where
            for<'a> <__Value as $crate::Trace<'m>>::At<'a>: $name,
        {
            #[inline]
            fn unsize(value: *const __Value) -> *const Self {
                value
            }
        }
    };
}
