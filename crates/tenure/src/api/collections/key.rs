//! How a map compares its keys.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::Element;
use crate::api::{Gc, Int48, Mutator, Object, Pack, Packed};

/// A key of a [`GcMap`](super::GcMap): `Hash` and `Eq`, with a mutator at hand to read fields and identity hashes.
///
/// A [`Gc`] is compared by its object's value, and an [`Identity`] by which object it is. Implement it for a [`Pack`]
/// enum to give the map a language's own equality. Equal keys must hash alike, and a key in a map must not change.
pub trait Key<'m>: Element<'m> {
    /// Feeds the key to `hasher`. An address will not do, because objects move: use [`Mutator::identity_hash`].
    fn hash_key(self, m: &'m Mutator, hasher: &mut impl Hasher);

    /// Whether both are the same key.
    fn equals(self, m: &'m Mutator, other: Self) -> bool;
}

impl<'m, T: ?Sized + Object<'m> + Hash + Eq> Key<'m> for Gc<'m, T> {
    fn hash_key(self, _: &'m Mutator, hasher: &mut impl Hasher) {
        T::hash(&self, hasher);
    }

    fn equals(self, _: &'m Mutator, other: Self) -> bool {
        Gc::ptr_eq(self, other) || *self == *other
    }
}

impl<'m, V: Pack<'m> + Key<'m>> Key<'m> for Packed<'m, V> {
    fn hash_key(self, m: &'m Mutator, hasher: &mut impl Hasher) {
        self.unpack().hash_key(m, hasher);
    }

    fn equals(self, m: &'m Mutator, other: Self) -> bool {
        self.unpack().equals(m, other.unpack())
    }
}

macro_rules! scalar_keys {
    ($($type:ty),+) => { $(
        impl<'m> Key<'m> for $type {
            fn hash_key(self, _: &'m Mutator, hasher: &mut impl Hasher) {
                self.hash(hasher);
            }

            fn equals(self, _: &'m Mutator, other: Self) -> bool {
                self == other
            }
        }
    )+ };
}

scalar_keys!(Int48, bool, char, u8, u16, u32, i8, i16, i32);

/// A key, of any map, that is equal only to the very same object.
#[derive(crate::Trace)]
pub struct Identity<'m, T: ?Sized + 'm>(pub Gc<'m, T>);

impl<'m, T: ?Sized + Object<'m>> Key<'m> for Identity<'m, T> {
    fn hash_key(self, m: &'m Mutator, hasher: &mut impl Hasher) {
        hasher.write_u64(m.identity_hash(self.0));
    }

    fn equals(self, _: &'m Mutator, other: Self) -> bool {
        Gc::ptr_eq(self.0, other.0)
    }
}

impl<T: ?Sized> PartialEq for Identity<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        Gc::ptr_eq(self.0, other.0)
    }
}

impl<T: ?Sized> Eq for Identity<'_, T> {}

impl<T: ?Sized> Hash for Identity<'_, T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(Gc::identity_hash(self.0));
    }
}

impl<T: ?Sized> Clone for Identity<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Identity<'_, T> {}

impl<T: ?Sized> fmt::Debug for Identity<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({:p})", self.0)
    }
}
