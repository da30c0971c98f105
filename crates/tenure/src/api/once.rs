//! A slot that is set once.

use std::fmt;

use super::{Field, Gc, Mutator};

/// A reference that starts empty and is set at most once: to tie a cycle, or to cache what is made on first need. It
/// follows the rules of a [`Field`], and of threads that race to set it, one wins.
#[derive(crate::Trace)]
pub struct OnceField<'m, T: ?Sized + 'm>(Field<'m, T>);

impl<'m, T: ?Sized> OnceField<'m, T> {
    /// An empty slot.
    #[inline(always)]
    pub const fn new() -> Self {
        Self(Field::null())
    }

    /// Reads the slot.
    #[inline(always)]
    pub fn get(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        self.0.get(m)
    }

    /// Fills the slot.
    ///
    /// # Errors
    /// `value`, if it is full already.
    #[inline]
    pub fn set(&self, m: &'m Mutator, value: Gc<'m, T>) -> Result<(), Gc<'m, T>> {
        self.0.set_if_null(m, value).map_err(|_| value)
    }

    /// Reads the slot, and first fills it from `make` if it is empty. If it is filled meanwhile, that value stands.
    #[inline]
    pub fn get_or_init(&self, m: &'m Mutator, make: impl FnOnce() -> Gc<'m, T>) -> Gc<'m, T> {
        self.get(m).unwrap_or_else(|| {
            let value = make();
            self.0.set_if_null(m, value).err().unwrap_or(value)
        })
    }
}

impl<T: ?Sized> Default for OnceField<'_, T> {
    #[inline(always)]
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> fmt::Debug for OnceField<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnceField").finish_non_exhaustive()
    }
}
