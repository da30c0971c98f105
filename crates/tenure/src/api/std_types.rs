//! `Trace` for the standard library's types, and the wrapper for anyone else's.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::marker::PhantomData;
use std::mem::offset_of;
use std::num::NonZero;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex, OnceLock, RwLock, atomic};

use super::{External, Int48};
use crate::object::{Member, Numeric, Outline, Shape, Trace, Tracer};

/// Host data that holds no heap reference: a function pointer, a closure, a foreign type.
///
/// It is dropped after its object dies, on whichever thread ran the collection.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Untraced<T>(pub T);

impl<T> Deref for Untraced<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Untraced<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

macro_rules! leaves {
    ($($([$($parameters:tt)*])? : $type:ty $(= $outline:expr)? $(; $owned:expr)?),+ $(,)?) => { $(
        // SAFETY: the bound makes it `Send + Sync + 'static`. No reference or slot is `Send`, so it can hide none.
        unsafe impl<$($($parameters)*)?> Trace<'_> for $type
        where
            $type: Send + Sync + 'static,
        {
            type At<'a> = Self;
            const SHAPE: Shape = Shape::LEAF;
            $(const OUTLINE: Outline = $outline;)?

            $(#[inline]
            fn owned_bytes(this: &Self) -> usize {
                $owned(this)
            })?

            unsafe fn trace(_: *const Self, _: &mut Tracer<'_>) {}
        }
    )+ };
}

macro_rules! plain_leaves {
    ($($type:ty),+ $(,)?) => { leaves!($(: $type),+); };
}

macro_rules! numbers {
    ($($type:ty),+ $(,)?) => { leaves!($(: $type = Outline::Number(<$type>::NUMBER)),+); };
}

numbers! {
    bool, char, f32, f64, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize,
    atomic::AtomicBool, atomic::AtomicU8, atomic::AtomicU16, atomic::AtomicU32, atomic::AtomicU64, atomic::AtomicUsize,
    atomic::AtomicI8, atomic::AtomicI16, atomic::AtomicI32, atomic::AtomicI64, atomic::AtomicIsize,
}

plain_leaves! {
    (), u128, i128, Int48, External,
    NonZero<u8>, NonZero<u16>, NonZero<u32>, NonZero<u64>, NonZero<usize>,
    NonZero<i8>, NonZero<i16>, NonZero<i32>, NonZero<i64>, NonZero<isize>,
    std::fs::File, std::net::TcpListener, std::net::TcpStream, std::net::UdpSocket, std::process::Child,
    std::time::Duration, std::time::Instant, std::time::SystemTime, std::thread::Thread, std::thread::ThreadId,
    std::any::TypeId, std::cmp::Ordering, std::convert::Infallible, Condvar,
}

leaves! {
    : String; Self::capacity, : std::ffi::OsString; Self::capacity, : std::path::PathBuf; Self::capacity,
    : Box<str>; str::len, : std::ffi::CString; std::ffi::CStr::count_bytes,
    : Cow<'static, str>; |text: &Self| if let Cow::Owned(text) = text { text.capacity() } else { 0 },
}

leaves! {
    [T]: Untraced<T>, [T: ?Sized]: &'static T, [T: ?Sized]: Arc<T>, [T: ?Sized]: std::sync::Weak<T>,
    [T]: Mutex<T>, [T]: RwLock<T>, [T]: OnceLock<T>, [T]: std::ops::Range<T>,
}

// SAFETY: it holds nothing.
unsafe impl<'m, T: Trace<'m>> Trace<'m> for PhantomData<T> {
    type At<'a> = PhantomData<T::At<'a>>;
    const SHAPE: Shape = Shape::LEAF;

    unsafe fn trace(_: *const Self, _: &mut Tracer<'_>) {}
}

// SAFETY: it visits its value, if it has one.
unsafe impl<'m, T: Trace<'m>> Trace<'m> for Option<T> {
    type At<'a> = Option<T::At<'a>>;
    const SHAPE: Shape = T::SHAPE.optional();

    #[inline]
    fn owned_bytes(this: &Self) -> usize {
        this.as_ref().map_or(0, T::owned_bytes)
    }

    #[inline]
    fn meter_cells(this: &mut Self) -> usize {
        this.as_mut().map_or(0, T::meter_cells)
    }

    #[inline]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { (*this).iter().for_each(|value| tracer.visit(value)) }
    }
}

// SAFETY: it visits whichever value it has.
unsafe impl<'m, T: Trace<'m>, E: Trace<'m>> Trace<'m> for Result<T, E> {
    type At<'a> = Result<T::At<'a>, E::At<'a>>;
    const SHAPE: Shape = Shape::LEAF.variant_field(T::SHAPE).variant_field(E::SHAPE);

    #[inline]
    fn owned_bytes(this: &Self) -> usize {
        this.as_ref().map_or_else(E::owned_bytes, T::owned_bytes)
    }

    #[inline]
    fn meter_cells(this: &mut Self) -> usize {
        this.as_mut().map_or_else(E::meter_cells, T::meter_cells)
    }

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe {
            match &*this {
                Ok(value) => tracer.visit(value),
                Err(error) => tracer.visit(error),
            }
        }
    }
}

// SAFETY: it visits every element.
unsafe impl<'m, T: Trace<'m>, const N: usize> Trace<'m> for [T; N] {
    type At<'a> = [T::At<'a>; N];
    const SHAPE: Shape = T::SHAPE.repeated(N, size_of::<T>());

    #[inline]
    fn owned_bytes(this: &Self) -> usize {
        this.iter().map(T::owned_bytes).fold(0, usize::wrapping_add)
    }

    #[inline]
    fn meter_cells(this: &mut Self) -> usize {
        this.iter_mut().map(T::meter_cells).fold(0, usize::wrapping_add)
    }

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        (0..N).for_each(|index| unsafe { tracer.visit(this.cast::<T>().add(index)) });
    }
}

// SAFETY: it visits its value.
unsafe impl<'m, T: Trace<'m>> Trace<'m> for Box<T> {
    type At<'a> = Box<T::At<'a>>;
    const SHAPE: Shape = Shape::LEAF.owning(T::SHAPE);

    #[inline]
    fn owned_bytes(_: &Self) -> usize {
        size_of::<T>()
    }

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.visit(&raw const **this) }
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:tt)+))+) => { $(
        // SAFETY: it visits every field.
        unsafe impl<'m, $($type: Trace<'m>),+> Trace<'m> for ($($type,)+) {
            type At<'a> = ($($type::At<'a>,)+);
            const SHAPE: Shape = Shape::LEAF$(.field(offset_of!(Self, $index), $type::SHAPE))+;
            const OUTLINE: Outline = Outline::Struct(&[
                $(Member::of::<$type>(stringify!($index), offset_of!(Self, $index))),+
            ]);

            #[inline]
            fn owned_bytes(this: &Self) -> usize {
                0usize$(.wrapping_add($type::owned_bytes(&this.$index)))+
            }

            #[inline]
            fn meter_cells(this: &mut Self) -> usize {
                0usize$(.wrapping_add($type::meter_cells(&mut this.$index)))+
            }

            #[inline]
            unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
                // SAFETY: by the caller.
                unsafe { $(tracer.visit(&raw const (*this).$index);)+ }
            }
        }
    )+ };
}

tuples! {
    (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6) (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}

/// Implements `Trace` for a collection whose `iter` yields `$item`, and runs no code of its elements or its hasher.
/// `$room` is its method that tells for how many it has memory.
macro_rules! collection {
    ([$($type:ident),+ $(; $hasher:ident)?] $collection:ty => $at:ty, $room:ident, |$item:pat_param| $($part:ident),+) => {
        // SAFETY: it visits every element. A hasher is `Send`, so it can hide no reference.
        unsafe impl<'m, $($type: Trace<'m>),+ $(, $hasher: Send + Sync + 'static)?> Trace<'m> for $collection {
            type At<'a> = $at;
            const SHAPE: Shape = Shape::LEAF$(.owning($type::SHAPE))+;

            #[inline]
            fn owned_bytes(this: &Self) -> usize {
                this.$room().wrapping_mul(size_of::<($($type,)+)>())
            }

            unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
                // SAFETY: by the caller.
                unsafe { (*this).iter().for_each(|$item| { $(tracer.visit($part);)+ }) }
            }
        }
    };
}

#[cfg(any(feature = "hashbrown", feature = "indexmap"))]
pub(super) use collection;

collection!([T] LinkedList<T> => LinkedList<T::At<'a>>, len, |element| element);
collection!([T] BinaryHeap<T> => BinaryHeap<T::At<'a>>, capacity, |element| element);
collection!([T] BTreeSet<T> => BTreeSet<T::At<'a>>, len, |element| element);
collection!([T; S] HashSet<T, S> => HashSet<T::At<'a>, S>, capacity, |element| element);
collection!([K, V] BTreeMap<K, V> => BTreeMap<K::At<'a>, V::At<'a>>, len, |(key, value)| key, value);
collection!([K, V; S] HashMap<K, V, S> => HashMap<K::At<'a>, V::At<'a>, S>, capacity, |(key, value)| key, value);

/// Implements `Trace` for a collection that keeps its elements in the given slices.
macro_rules! sequence {
    ($sequence:ty => $at:ty, $room:ident, |$this:ident| $slices:expr) => {
        // SAFETY: it visits every element.
        unsafe impl<'m, T: Trace<'m>> Trace<'m> for $sequence {
            type At<'a> = $at;
            const SHAPE: Shape = Shape::LEAF.owning(T::SHAPE);

            #[inline]
            fn owned_bytes(this: &Self) -> usize {
                this.$room().wrapping_mul(size_of::<T>())
            }

            #[inline]
            unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
                // SAFETY: by the caller. The elements are outside the value, and `owning` has refused any with a cell.
                unsafe {
                    let $this = &*this;
                    $slices.map(std::ptr::from_ref::<[T]>).into_iter().for_each(|slice| tracer.values(slice));
                }
            }
        }
    };
}

sequence!(Vec<T> => Vec<T::At<'a>>, capacity, |vector| [vector.as_slice()]);
sequence!(Box<[T]> => Box<[T::At<'a>]>, len, |boxed| [&**boxed]);
sequence!(VecDeque<T> => VecDeque<T::At<'a>>, capacity, |deque| <[&[T]; 2]>::from(deque.as_slices()));
