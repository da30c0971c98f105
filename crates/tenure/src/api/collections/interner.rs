//! The table that keeps one object for each value.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};

use super::SeededState;
use super::weak_table::WeakTable;
use crate::api::{Gc, Mutator, Object};
use crate::error::OutOfMemory;

/// Keeps one object for each value, for as long as something else refers to it: a symbol table.
///
/// Objects are found by what they [`Borrow`] as, such as the tail of a [`Tailed`](crate::Tailed). See the
/// [module](super) for what the collections share; threads that race may each get an object of their own.
///
/// ```
/// use tenure::{Gc, collections::Interner};
///
/// let m = &tenure::Heap::builder().build()?.attach()?;
/// let symbols = m.alloc(Interner::<str>::new());
/// let intern = |name| symbols.intern(m, name, || m.try_alloc_str(name));
/// assert!(Gc::ptr_eq(intern("lambda")?, intern("lambda")?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(crate::Trace)]
pub struct Interner<'m, T: ?Sized + 'm, S = SeededState> {
    table: WeakTable<'m, T>,
    #[trace(skip)]
    hasher: S,
}

impl<T: ?Sized> Interner<'_, T> {
    /// An empty interner.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<T: ?Sized, S> Interner<'_, T, S> {
    /// An empty interner that hashes with `hasher`.
    pub fn with_hasher(hasher: S) -> Self {
        Self { table: WeakTable::new(), hasher }
    }
}

impl<'m, T: ?Sized + Object<'m>, S: BuildHasher> Interner<'m, T, S> {
    #[inline]
    fn find<Q: ?Sized + Eq>(&self, m: &'m Mutator, hash: u64, value: &Q) -> Option<Gc<'m, T>>
    where
        T: Borrow<Q>,
    {
        self.table.find(m, hash, |object| T::borrow(object) == value)
    }

    /// The object for `value`, if there is one.
    pub fn get<Q: ?Sized + Hash + Eq>(&self, m: &'m Mutator, value: &Q) -> Option<Gc<'m, T>>
    where
        T: Borrow<Q>,
    {
        self.find(m, self.hasher.hash_one(value), value)
    }

    /// The object for `value`, which `make` allocates if there is none. `make` must not intern that value itself.
    ///
    /// # Errors
    /// If there is none, and the heap is at its limit.
    #[inline]
    pub fn intern<Q: ?Sized + Hash + Eq>(
        &self,
        m: &'m Mutator,
        value: &Q,
        make: impl FnOnce() -> Result<Gc<'m, T>, OutOfMemory>,
    ) -> Result<Gc<'m, T>, OutOfMemory>
    where
        T: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(value);
        if let Some(object) = self.find(m, hash, value) {
            return Ok(object);
        }
        let object = make()?;
        self.table.insert(m, hash, object)?;
        Ok(object)
    }
}

impl<T: ?Sized, S: Default> Default for Interner<'_, T, S> {
    fn default() -> Self {
        Self::with_hasher(S::default())
    }
}

impl<T: ?Sized, S> fmt::Debug for Interner<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interner").finish_non_exhaustive()
    }
}
