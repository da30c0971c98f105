//! References that do not keep their objects alive.

use std::fmt;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::alloc::describe;
use super::{Field, Gc, Mutator, Object};
use crate::address::{Address, WORD};
use crate::error::OutOfMemory;
use crate::object::{Descriptor, Kind, ObjectRef, Shape, Slot, SlotKind, Trace, Tracer, WEAK_VALUE, write_whole};
use crate::small::optional;

/// An object that holds a key weakly, and a value for as long as the key is alive.
///
/// A reference from the value to the key does not keep the key alive, which is what a weak table needs. The value may
/// be a slot, to be mutable. The key is cleared before the key's finalization, if it has any.
#[repr(C)]
pub struct Ephemeron<'m, K: ?Sized + 'm, V> {
    /// Only the collector and its barrier write it.
    key: AtomicUsize,
    /// Stale once the key is null.
    value: V,
    key_type: PhantomData<Gc<'m, K>>,
}

// SAFETY: only the lifetime changes.
unsafe impl<'m, K: ?Sized + Object<'m>, V: Trace<'m>> Object<'m> for Ephemeron<'m, K, V> {
    type ObjectAt<'a> = Ephemeron<'a, K::ObjectAt<'a>, V::At<'a>>;
}

impl<'m, K: ?Sized + Object<'m>, V: Trace<'m>> Ephemeron<'m, K, V> {
    /// Allocates one.
    ///
    /// # Panics
    /// If the heap is at its limit.
    pub fn new(m: &'m Mutator, key: Gc<'m, K>, value: V) -> Gc<'m, Self> {
        Self::try_new(m, key, value).unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`new`](Self::new).
    ///
    /// # Errors
    /// If the heap is at its limit.
    #[inline]
    pub fn try_new(m: &'m Mutator, key: Gc<'m, K>, value: V) -> Result<Gc<'m, Self>, OutOfMemory> {
        Self::allocate(m, const { &describe::<Self, V>(Kind::Weak, WORD + offset_of!(Self, value)) }, key, value)
    }

    #[inline]
    fn allocate(
        m: &'m Mutator,
        descriptor: &'static Descriptor,
        key: Gc<'m, K>,
        value: V,
    ) -> Result<Gc<'m, Self>, OutOfMemory> {
        optional::WEAK.enable();
        let address = m.allocate_fixed::<OutOfMemory>(descriptor)?;
        let key = AtomicUsize::new(key.object().address().get());
        // SAFETY: the memory is ours, and `repr(C)` puts the key and the value where the descriptor says.
        unsafe {
            let place = (address + WORD).pointer::<Self>();
            (&raw mut (*place).key).write(key);
            write_whole(&raw mut (*place).value, value);
            Ok(m.finish(address, descriptor))
        }
    }

    /// Whether the key has been cleared. Unlike [`get`](Self::get), asking does not prolong its life, and `get` may
    /// know of its death a little sooner.
    #[inline]
    pub fn is_cleared(&self) -> bool {
        self.key.load(Relaxed) == 0
    }

    /// The key and the value; `None` once the key has died.
    #[inline]
    pub fn get(&self, m: &'m Mutator) -> Option<(Gc<'m, K>, &V)> {
        if m.barrier().is_marking {
            // SAFETY: the key is null or an object's address.
            m.local().before_weak_read(unsafe { Slot::new(Address::of(&raw const self.key), SlotKind::Wide) });
        }
        let key = Some(self.key.load(Relaxed)).filter(|&key| key != 0)?;
        // SAFETY: the collector keeps the key up to date until it clears it, and the barrier has kept it alive.
        Some((unsafe { Gc::from_object(ObjectRef::new(Address::new(key))) }, &self.value))
    }
}

impl<K: ?Sized, V> fmt::Debug for Ephemeron<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ephemeron").finish_non_exhaustive()
    }
}

macro_rules! weak_reference {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// It is one word and `Copy`, and refers to a 16-byte object.
        #[repr(transparent)]
        pub struct $name<'m, T: ?Sized + 'm>(Gc<'m, Ephemeron<'m, T, ()>>);

        impl<'m, T: ?Sized + Object<'m>> $name<'m, T> {
            /// Allocates one.
            ///
            /// # Panics
            /// If the heap is at its limit.
            pub fn new(m: &'m Mutator, target: Gc<'m, T>) -> Self {
                Self::try_new(m, target).unwrap_or_else(|error| panic!("{error}"))
            }

            /// As [`new`](Self::new).
            ///
            /// # Errors
            /// If the heap is at its limit.
            #[inline]
            pub fn try_new(m: &'m Mutator, target: Gc<'m, T>) -> Result<Self, OutOfMemory> {
                let descriptor = const { &describe::<Self, ()>(Kind::$name, WEAK_VALUE) };
                Ephemeron::allocate(m, descriptor, target, ()).map(Self)
            }

            /// Whether it has been cleared. Unlike [`get`](Self::get), asking does not prolong the object's life.
            #[inline]
            pub fn is_cleared(self) -> bool {
                self.0.is_cleared()
            }

            /// The object; `None` once it has been cleared.
            #[inline]
            pub fn get(self, m: &'m Mutator) -> Option<Gc<'m, T>> {
                self.0.get(m).map(|(target, ())| target)
            }
        }

        impl<T: ?Sized> Clone for $name<'_, T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T: ?Sized> Copy for $name<'_, T> {}

        impl<T: ?Sized> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }

        // SAFETY: it is one `Gc`.
        unsafe impl<'m, T: ?Sized + Object<'m>> Trace<'m> for $name<'m, T> {
            type At<'a> = $name<'a, T::ObjectAt<'a>>;
            const SHAPE: Shape = <Gc<'m, Ephemeron<'m, T, ()>>>::SHAPE;

            unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
                // SAFETY: by the caller.
                unsafe { tracer.visit(&raw const (*this).0) }
            }
        }
    };
}

weak_reference! {
    /// A reference that is cleared when nothing else keeps its object alive.
    Weak
}

weak_reference! {
    /// A reference that keeps its object alive until the heap would otherwise run out of memory: for caches.
    Soft
}

/// A mutable, nullable [`Weak`] inside an object: a parent link, or an inline cache. It follows the rules of a [`Field`].
#[derive(crate::Trace)]
pub struct WeakField<'m, T: ?Sized + 'm>(Field<'m, Ephemeron<'m, T, ()>>);

impl<'m, T: ?Sized + Object<'m>> WeakField<'m, T> {
    /// An empty slot.
    #[inline(always)]
    pub const fn null() -> Self {
        Self(Field::null())
    }

    /// A slot that holds a `Weak` or an `Option<Weak>`.
    #[inline(always)]
    pub fn new(m: &Mutator, value: impl Into<Option<Weak<'m, T>>>) -> Self {
        Self(Field::new(m, value.into().map(|weak| weak.0)))
    }

    #[inline(always)]
    pub(super) fn weak(&self, m: &'m Mutator) -> Option<Weak<'m, T>> {
        self.0.get(m).map(Weak)
    }

    /// The object; `None` if the slot is empty, or the object has died.
    #[inline]
    pub fn get(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        self.weak(m)?.get(m)
    }

    /// Writes a `Weak` or an `Option<Weak>` to the slot.
    #[inline(always)]
    pub fn set(&self, m: &Mutator, value: impl Into<Option<Weak<'m, T>>>) {
        self.0.set(m, value.into().map(|weak| weak.0));
    }
}

impl<T: ?Sized> Default for WeakField<'_, T> {
    #[inline(always)]
    fn default() -> Self {
        Self(Field::null())
    }
}

impl<T: ?Sized> fmt::Debug for WeakField<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakField").finish_non_exhaustive()
    }
}
