//! Mutable reference slots.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::{Gc, Mutator, Object};
use crate::address::Address;
use crate::object::{Encoding, ObjectRef, Shape, SlotKind, Trace, Tracer};

mod sealed {
    use super::Mutator;

    /// Addresses are plain integers here, and 0 is null.
    pub trait Storage: 'static {
        type Atomic;
        const IS_NARROW: bool;
        const NULL: Self::Atomic;
        fn new(m: &Mutator, address: usize) -> Self::Atomic;
        fn load(slot: &Self::Atomic, m: &Mutator) -> Option<std::num::NonZeroUsize>;
        fn store(slot: &Self::Atomic, m: &Mutator, address: usize);
    }
}

/// The size of a [`Field`]: [`Wide`] or [`Narrow`].
pub trait Width: sealed::Storage {}

/// A pointer.
#[derive(Debug)]
pub enum Wide {}

/// Four bytes, which reach a heap of up to 32 GiB.
#[derive(Debug)]
pub enum Narrow {}

impl Width for Wide {}
impl Width for Narrow {}

// Stores release and loads acquire, so that whoever reads a reference also sees its object's contents.
impl sealed::Storage for Wide {
    type Atomic = AtomicUsize;
    const IS_NARROW: bool = false;
    const NULL: AtomicUsize = AtomicUsize::new(0);

    #[inline(always)]
    fn new(_: &Mutator, address: usize) -> AtomicUsize {
        AtomicUsize::new(address)
    }

    #[inline(always)]
    fn load(slot: &AtomicUsize, _: &Mutator) -> Option<std::num::NonZeroUsize> {
        std::num::NonZeroUsize::new(slot.load(Acquire))
    }

    #[inline(always)]
    fn store(slot: &AtomicUsize, _: &Mutator, address: usize) {
        slot.store(address, Release);
    }
}

impl Narrow {
    #[inline(always)]
    pub(super) fn encode(m: &Mutator, address: usize) -> u32 {
        #[cold]
        fn refuse() -> ! {
            panic!(
                "a narrow reference reaches 32 GiB, and this heap is larger; use `Field` and `Gc`, or lower the limit (-Xmx)"
            );
        }
        match address {
            0 => 0,
            _ if m.barrier().allows_narrow => Encoding::narrow(m.barrier().base, Address::new(address)),
            _ => refuse(),
        }
    }
}

impl sealed::Storage for Narrow {
    type Atomic = AtomicU32;
    const IS_NARROW: bool = true;
    const NULL: AtomicU32 = AtomicU32::new(0);

    #[inline(always)]
    fn new(m: &Mutator, address: usize) -> AtomicU32 {
        AtomicU32::new(Self::encode(m, address))
    }

    #[inline(always)]
    fn load(slot: &AtomicU32, m: &Mutator) -> Option<std::num::NonZeroUsize> {
        let narrow = slot.load(Acquire);
        // SAFETY: the base is an address, and something is added to it.
        (narrow != 0)
            .then(|| unsafe { std::num::NonZeroUsize::new_unchecked(Encoding::widen(m.barrier().base, narrow).get()) })
    }

    #[inline(always)]
    fn store(slot: &AtomicU32, m: &Mutator, address: usize) {
        slot.store(Self::encode(m, address), Release);
    }
}

/// A mutable, nullable reference inside an object. Threads may read and write it at once.
///
/// It runs the collector's barriers from its own address, so it must lie directly in an object (or on the stack, on its
/// way there). Putting one in a `Vec`, a `Box` or a root does not compile.
#[repr(transparent)]
pub struct Field<'m, T: ?Sized + 'm, W: Width = Wide>(W::Atomic, PhantomData<std::cell::Cell<Gc<'m, T>>>);

/// A [`Field`] of four bytes. Storing a reference in one panics if the heap's limit is over 32 GiB.
#[allow(type_alias_bounds, reason = "the bound makes `dyn Trait` mean `dyn Trait + 'm`, as it does in a `Gc`")]
pub type NarrowField<'m, T: 'm> = Field<'m, T, Narrow>;

#[inline(always)]
fn address_of<T: ?Sized>(value: Option<Gc<'_, T>>) -> usize {
    value.map_or(0, |value| value.object().address().get())
}

impl<'m, T: ?Sized, W: Width> Field<'m, T, W> {
    const KIND: SlotKind = if W::IS_NARROW { SlotKind::Narrow } else { SlotKind::Wide };

    /// An empty slot.
    #[inline(always)]
    pub const fn null() -> Self {
        Self(W::NULL, PhantomData)
    }

    /// A slot that holds a `Gc` or an `Option<Gc>`.
    #[inline(always)]
    pub fn new(m: &Mutator, value: impl Into<Option<Gc<'m, T>>>) -> Self {
        Self(W::new(m, address_of(value.into())), PhantomData)
    }

    /// Reads the slot.
    #[inline(always)]
    pub fn get(&self, m: &'m Mutator) -> Option<Gc<'m, T>> {
        // SAFETY: only a `Gc<'m, T>` is ever stored here, and the collector keeps it up to date.
        W::load(&self.0, m).map(|address| unsafe { Gc::from_object(ObjectRef::new(Address::new(address.get()))) })
    }

    /// Writes a `Gc` or an `Option<Gc>` to the slot.
    #[inline(always)]
    pub fn set(&self, m: &Mutator, value: impl Into<Option<Gc<'m, T>>>) {
        let (value, barrier) = (value.into(), m.barrier());
        if barrier.is_marking
            && let Some(old) = W::load(&self.0, m)
        {
            // SAFETY: as in `get`.
            m.local().keep_for_marking(unsafe { ObjectRef::new(Address::new(old.get())) });
        }
        W::store(&self.0, m, address_of(value));
        if let Some(value) = value {
            barrier.after_store(m.local(), Address::of(self), value.object());
        }
    }
}

impl<'m, T: ?Sized> Field<'m, T> {
    /// Fills an empty slot, or returns what it holds. Nothing is overwritten, so marking has nothing to log.
    #[inline]
    pub(super) fn set_if_null(&self, m: &'m Mutator, value: Gc<'m, T>) -> Result<(), Gc<'m, T>> {
        // The orderings pair with those of every other load and store of a slot.
        let exchange = self.0.compare_exchange(0, address_of(Some(value)), AcqRel, Acquire);
        // SAFETY: as in `get`.
        exchange.map_err(|held| unsafe { Gc::from_object(ObjectRef::new(Address::new(held))) })?;
        m.barrier().after_store(m.local(), Address::of(self), value.object());
        Ok(())
    }
}

impl<T: ?Sized, W: Width> Default for Field<'_, T, W> {
    #[inline(always)]
    fn default() -> Self {
        Self::null()
    }
}

impl<T: ?Sized, W: Width> fmt::Debug for Field<'_, T, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Field").finish_non_exhaustive()
    }
}

// SAFETY: it is one slot, of the lifetime `'m`, and `set` runs the barriers.
unsafe impl<'m, T: ?Sized + Object<'m>, W: Width> Trace<'m> for Field<'m, T, W> {
    type At<'a> = Field<'a, T::ObjectAt<'a>, W>;
    const SHAPE: Shape = Shape::slot(Self::KIND);

    #[inline(always)]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.slot(this, Self::KIND) }
    }
}
