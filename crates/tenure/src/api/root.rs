//! Keeping values across collections.

use std::fmt;
use std::mem::ManuallyDrop;

use super::{Gc, Mutator};
use crate::mutator::Rooted;
use crate::object::Trace;

/// Keeps any [`Trace`] value across collections: one reference, an enum, a whole stack.
///
/// `T` is the value's type at the lifetime `'static`; each access lends it at the lifetime of a mutator's borrow. A root
/// may be sent to, and dropped on, any thread, in any order, even after its heap has gone. One of up to 24 bytes costs
/// no `malloc`, lock or atomic operation.
///
/// Every method panics if the mutator belongs to another heap.
pub struct Root<T>(pub(super) Rooted<T>);

/// A root of one object.
pub type GcRoot<T> = Root<Gc<'static, T>>;

/// # Safety
/// The references in the result are not used outside the time for which they are valid.
#[inline(always)]
unsafe fn with_lifetime<'from, 'to, T: Trace<'from>>(value: T) -> T::At<'to> {
    // SAFETY: by `Trace`, the types differ only in a lifetime.
    unsafe { std::mem::transmute_copy(&ManuallyDrop::new(value)) }
}

impl Mutator {
    /// Roots a value. It may be written among the arguments of a call that collects: `eval(m, m.root(x))`.
    #[inline(always)]
    pub fn root<'m, T: Trace<'m>>(&'m self, value: T) -> Root<T::At<'static>> {
        const {
            assert!(
                !T::SHAPE.has_slot,
                "a `Field` or a cell of references cannot live in a root; root the object that holds it"
            )
        };
        self.admit(T::SHAPE.confinement, std::any::type_name::<T>);
        // SAFETY: the collector keeps the references valid, and they are lent only at a mutator's lifetime.
        Root(Rooted::new(self.local(), unsafe { with_lifetime::<'m, 'static, T>(value) }))
    }
}

impl<T: Trace<'static>> Root<T> {
    /// Gives it a name, by which [paths](Mutator::path_to) and heap dumps say why its objects are alive.
    ///
    /// Roots may share a name, and a clone has none. The heap keeps each different name until it goes.
    #[must_use]
    pub fn named(mut self, m: &Mutator, name: &str) -> Self {
        self.0.set_name(m.local(), name);
        self
    }

    /// Copies the value out.
    #[inline(always)]
    pub fn get<'m>(&self, m: &'m Mutator) -> T::At<'m>
    where
        T::At<'m>: Copy,
    {
        *self.borrow(m)
    }

    /// Moves the value out, and frees the root.
    #[inline(always)]
    pub fn take<'m>(self, m: &'m Mutator) -> T::At<'m> {
        // SAFETY: nothing moves while `m` is borrowed.
        unsafe { with_lifetime::<'static, 'm, T>(self.0.take(m.local())) }
    }

    /// Replaces the value.
    #[inline(always)]
    pub fn set<'m>(&mut self, m: &'m Mutator, value: T::At<'m>) {
        *self.borrow_mut(m) = value;
    }

    /// Borrows the value, at most until the next safepoint.
    #[inline(always)]
    pub fn borrow<'r, 'm: 'r>(&'r self, m: &'m Mutator) -> &'r T::At<'m> {
        // SAFETY: the root owns the value, and no pause can write it while `m` is borrowed.
        unsafe { &*self.0.value(m.local()).cast() }
    }

    /// Borrows the value mutably, with no guard and no barrier for each store. The next pause scans all of it.
    #[inline(always)]
    pub fn borrow_mut<'r, 'm: 'r>(&'r mut self, m: &'m Mutator) -> &'r mut T::At<'m> {
        // SAFETY: as in `borrow`, and the root is borrowed mutably.
        unsafe { &mut *self.0.value_mut(m.local()).cast() }
    }
}

/// Another root of the same value. Any thread may ask at any time; one that is not active in the heap waits while a
/// pause is at work.
impl<T: Trace<'static> + Copy> Clone for Root<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.duplicate())
    }
}

impl<T> fmt::Debug for Root<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Root").finish_non_exhaustive()
    }
}

/// Keeps some `mut` locals across a call that may collect, and yields the call's result.
///
/// ```
/// # let m = &mut tenure::Heap::builder().build()?.attach()?;
/// let (mut name, mut count) = (m.alloc_str("kept"), m.alloc(3));
/// tenure::keep!(m, name, count => m.collect());
/// assert_eq!((&*name, *count), ("kept", 3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[macro_export]
macro_rules! keep {
    ($mutator:expr, $($local:ident),+ => $call:expr) => {{
        let kept = $mutator.root(($($local,)+));
        let result = $call;
        #[allow(unused_assignments)]
        {
            ($($local,)+) = kept.take(&$mutator);
        }
        result
    }};
}
