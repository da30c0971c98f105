//! References to objects, and what an object can be.

use std::any::TypeId;
use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::{NonNull, slice_from_raw_parts};

use super::mutator::identity_hash;
use crate::address::{Address, WORD};
use crate::mutator::Local;
use crate::object::{ARRAY_PAYLOAD, Kind, ObjectRef, Shape, SlotKind, Trace, Tracer};

/// Finds an object's value from the address of its header.
///
/// # Safety
/// `payload` matches the way that objects of the type are allocated.
#[doc(hidden)]
pub unsafe trait Pointee {
    /// # Safety
    /// An object of this type lies at `object`.
    unsafe fn payload(object: NonNull<u8>) -> *const Self;
}

/// What a [`Gc`] points at: any [`Trace`] type, a slice of them, `str`, a [`Tailed`], a [`TailedStr`], or a trait object declared with
/// [`dyn_object!`](crate::dyn_object).
///
/// # Safety
/// It is implemented by this crate and its macros only.
pub unsafe trait Object<'m>: Pointee + 'm {
    /// The same type at another lifetime.
    type ObjectAt<'a>: ?Sized + Object<'a, ObjectAt<'m> = Self>;

    /// Whether it is known to hold no references.
    #[doc(hidden)]
    const IS_LEAF: bool = false;
}

/// A reference to an object: one word, `Copy`, and valid until the mutator that it borrows next collects.
///
/// Inside an object it is an immutable field. Like `Rc`, it has associated functions rather than methods, so as not to
/// hide those of `T`, and it compares and hashes by its object's value.
///
/// The bound on `T` lets a field be written `Gc<'m, dyn Trait>`, without `+ 'm`.
#[repr(transparent)]
pub struct Gc<'m, T: ?Sized + 'm>(NonNull<u8>, PhantomData<&'m T>);

impl<'m, T: ?Sized> Gc<'m, T> {
    /// # Safety
    /// The object is a `T`, and does not move or die during `'m`.
    #[inline(always)]
    pub(crate) unsafe fn from_object(object: ObjectRef) -> Self {
        // SAFETY: an object's address is not null.
        Self(unsafe { NonNull::new_unchecked(object.address().pointer()) }, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn object(self) -> ObjectRef {
        // SAFETY: by `from_object`.
        unsafe { ObjectRef::new(Address::of(self.0.as_ptr())) }
    }

    /// Borrows the object until the next safepoint. `Deref` borrows it only for as long as the reference's variable.
    #[inline(always)]
    #[expect(clippy::should_implement_trait, reason = "the trait cannot lend for longer than `self`")]
    pub fn as_ref(this: Self) -> &'m T
    where
        T: Pointee,
    {
        // SAFETY: by `from_object`; an object changes only through its cells and slots.
        unsafe { &*T::payload(this.0) }
    }

    /// Whether both are the same object.
    #[inline(always)]
    pub fn ptr_eq(a: Self, b: Self) -> bool {
        a.0 == b.0
    }

    /// As [`Mutator::identity_hash`](super::Mutator::identity_hash), where no mutator is at hand: in an `impl Hash`.
    // Out of line, so that the `Hash` of an enum with such variants stays small enough to be inlined.
    #[inline(never)]
    pub fn identity_hash(this: Self) -> u64 {
        Local::with_active(|local| identity_hash(local.expect("a reference borrows its thread's active mutator"), this))
    }

    /// The object's value, if it was allocated as a `U`, by [`alloc`](super::Mutator::alloc) or as a trait object.
    ///
    /// ```
    /// # use tenure::{Gc, Heap, dyn_object};
    /// trait Host {}
    /// dyn_object!(Host);
    /// impl Host for u32 {}
    ///
    /// let m = &Heap::builder().build()?.attach()?;
    /// let host: Gc<dyn Host> = m.alloc_dyn(7u32);
    /// assert_eq!((Gc::downcast_ref::<u32>(host), Gc::downcast_ref::<i32>(host)), (Some(&7), None));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn downcast_ref<U: Trace<'m>>(this: Self) -> Option<&'m U> {
        let descriptor = this.object().header().descriptor();
        // An array's head is only a part of it, and a weak object's is stale once its key has died.
        let is_whole = descriptor.kind == Kind::Strong && !descriptor.is_array;
        (is_whole && (descriptor.contents?.head_identity)() == TypeId::of::<U::At<'static>>())
            // SAFETY: a `U` lies there, and as in `as_ref`.
            .then(|| unsafe { this.0.add(descriptor.head_offset).cast().as_ref() })
    }

    /// Forgets the type, so that objects of several types can share a slot or be keys of one table.
    #[inline(always)]
    pub fn erase(this: Self) -> Gc<'m, Opaque> {
        Gc(this.0, PhantomData)
    }
}

/// An object of any type; see [`Gc::erase`].
#[derive(Debug)]
pub struct Opaque(());

impl<'m> Gc<'m, Opaque> {
    /// The reference with its type again, if the object was allocated as a `T`.
    pub fn downcast<T: ?Sized + Object<'m>>(this: Self) -> Option<Gc<'m, T>> {
        let identity = this.object().header().descriptor().identity?;
        (identity() == TypeId::of::<T::ObjectAt<'static>>()).then_some(Gc(this.0, PhantomData))
    }
}

/// A value followed by a slice, in one object: a closure and its captures, a record's type and its fields.
#[derive(Debug)]
#[repr(C)]
pub struct Tailed<H, T> {
    /// The fixed part.
    pub head: H,
    /// The elements.
    pub tail: [T],
}

/// A value followed by a string, in one object: a symbol and its hash.
#[derive(Debug)]
#[repr(C)]
pub struct TailedStr<H> {
    /// The fixed part.
    pub head: H,
    /// The text.
    pub tail: str,
}

impl<H, T> Borrow<[T]> for Tailed<H, T> {
    fn borrow(&self) -> &[T] {
        &self.tail
    }
}

impl<H> Borrow<str> for TailedStr<H> {
    fn borrow(&self) -> &str {
        &self.tail
    }
}

impl<T: ?Sized + Pointee> Borrow<T> for Gc<'_, T> {
    #[inline(always)]
    fn borrow(&self) -> &T {
        self
    }
}

impl<T: ?Sized + Pointee + PartialEq> PartialEq for Gc<'_, T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

// Without these, `gc.eq("text")` would stop at the impl above, and not reach the value's own comparisons.
#[doc(hidden)]
impl<T: ?Sized + Pointee + PartialEq> Gc<'_, T> {
    #[inline]
    #[allow(clippy::should_implement_trait, reason = "it does, for two references")]
    pub fn eq<U: ?Sized>(&self, other: &U) -> bool
    where
        T: PartialEq<U>,
    {
        T::eq(self, other)
    }

    #[inline]
    pub fn ne<U: ?Sized>(&self, other: &U) -> bool
    where
        T: PartialEq<U>,
    {
        T::ne(self, other)
    }
}

impl<T: ?Sized + Pointee + Eq> Eq for Gc<'_, T> {}

impl<T: ?Sized + Pointee + Hash> Hash for Gc<'_, T> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl<T: ?Sized> Clone for Gc<'_, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Gc<'_, T> {}

impl<T: ?Sized + Pointee> Deref for Gc<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        Self::as_ref(*self)
    }
}

impl<T: ?Sized + Pointee + fmt::Debug> fmt::Debug for Gc<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: ?Sized + Pointee + fmt::Display> fmt::Display for Gc<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: ?Sized> fmt::Pointer for Gc<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

// SAFETY: it is one wide reference, of the lifetime `'m`.
unsafe impl<'m, T: ?Sized + Object<'m>> Trace<'m> for Gc<'m, T> {
    type At<'a> = Gc<'a, T::ObjectAt<'a>>;
    const SHAPE: Shape = Shape::reference(SlotKind::Wide);

    #[inline(always)]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.slot(this, SlotKind::Wide) }
    }
}

// SAFETY: a sized value follows the header.
unsafe impl<T> Pointee for T {
    #[inline(always)]
    unsafe fn payload(object: NonNull<u8>) -> *const T {
        // SAFETY: inside the object, or at its end.
        unsafe { object.as_ptr().add(WORD).cast() }
    }
}

// SAFETY: an array's length follows the header, and its elements follow that.
unsafe impl<T> Pointee for [T] {
    #[inline(always)]
    unsafe fn payload(object: NonNull<u8>) -> *const [T] {
        // SAFETY: as above.
        unsafe { slice_from_raw_parts(object.as_ptr().add(ARRAY_PAYLOAD).cast(), object.add(WORD).cast().read()) }
    }
}

// SAFETY: it is allocated as a slice of bytes, copied from a `str`.
unsafe impl Pointee for str {
    #[inline(always)]
    unsafe fn payload(object: NonNull<u8>) -> *const str {
        // SAFETY: by the caller.
        unsafe { <[u8]>::payload(object) as *const str }
    }
}

// SAFETY: it starts where a slice's elements would, and `Descriptor::array` lays it out as `repr(C)` does.
unsafe impl<H, T> Pointee for Tailed<H, T> {
    #[inline(always)]
    unsafe fn payload(object: NonNull<u8>) -> *const Self {
        // SAFETY: by the caller.
        unsafe { <[T]>::payload(object) as *const Self }
    }
}

// SAFETY: it is allocated as a `Tailed` of bytes, copied from a `str`.
unsafe impl<H> Pointee for TailedStr<H> {
    #[inline(always)]
    unsafe fn payload(object: NonNull<u8>) -> *const Self {
        // SAFETY: by the caller.
        unsafe { <[u8]>::payload(object) as *const Self }
    }
}

// SAFETY: each of these only changes the lifetime of the types inside.
unsafe impl<'m, T: Trace<'m>> Object<'m> for T {
    type ObjectAt<'a> = T::At<'a>;
    const IS_LEAF: bool = T::SHAPE.is_leaf();
}

// SAFETY: as above.
unsafe impl<'m, T: Trace<'m>> Object<'m> for [T] {
    type ObjectAt<'a> = [T::At<'a>];
    const IS_LEAF: bool = T::SHAPE.is_leaf();
}

// SAFETY: as above.
unsafe impl<'m, H: Trace<'m>, T: Trace<'m>> Object<'m> for Tailed<H, T> {
    type ObjectAt<'a> = Tailed<H::At<'a>, T::At<'a>>;
    const IS_LEAF: bool = H::SHAPE.is_leaf() && T::SHAPE.is_leaf();
}

// SAFETY: as above.
unsafe impl<'m, H: Trace<'m>> Object<'m> for TailedStr<H> {
    type ObjectAt<'a> = TailedStr<H::At<'a>>;
    const IS_LEAF: bool = H::SHAPE.is_leaf();
}

// SAFETY: it has no lifetime.
unsafe impl Object<'_> for str {
    type ObjectAt<'a> = str;
    const IS_LEAF: bool = true;
}

// SAFETY: it has no lifetime, and shows nothing of the object.
unsafe impl Object<'_> for Opaque {
    type ObjectAt<'a> = Opaque;
}
