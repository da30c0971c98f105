//! A runtime's values in one NaN-boxed word.
//!
//! ```text
//! up to 0xfff0_0000_0000_0000     a float; every NaN is stored as 0x7ff8_0000_0000_0000
//! 0xfff1 to 0xfff6, and 48 bits   one of six `Int48` variants
//! 0xfff7, 16 bits, and 32 bits    a variant number, and a small value
//! 0xfff8 to 0xffff, and 48 bits   a reference; three bits here and its three low bits tell 64 variants apart
//! ```

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::{Gc, Mutator};
use crate::address::{ADDRESS_BITS, Address};
use crate::object::{ObjectRef, PACKED_REFERENCE, Shape, SlotKind, Trace, Tracer};

const LAST_FLOAT: u64 = 0xfff0 << 48;
const CANONICAL_NAN: u64 = 0x7ff8 << 48;

/// An enum that fits one word as a [`Packed`]. Derive it, along with `Clone`, `Copy` and `Trace`.
///
/// A variant has no field or one. There may be one `f64`, up to 6 [`Int48`]s, up to 64 [`Gc`]s, and any number of
/// `bool`, `char`, `f32` and integers of up to 32 bits.
///
/// # Safety
/// It is implemented by the derive only.
pub unsafe trait Pack<'m>: Trace<'m> + Copy {
    /// The encoding of each variant.
    #[doc(hidden)]
    const CLASSES: &'static [Class];

    #[doc(hidden)]
    fn pack(self) -> u64;

    /// # Safety
    /// `bits` came from `pack`, or from the collector's update of what did.
    #[doc(hidden)]
    unsafe fn unpack(bits: u64) -> Self;
}

/// How a variant is encoded.
#[derive(Debug, Clone, Copy)]
pub enum Class {
    /// The word itself.
    Float,
    /// In 48 bits.
    Integer,
    /// In 32 bits.
    Small,
    /// As an address.
    Reference,
}

impl Class {
    /// The bits that mark variant `index` of an enum whose variants are of these classes.
    pub const fn tag(classes: &[Self], index: usize) -> u64 {
        let (mut rank, mut earlier) = (0, 0);
        while earlier < index {
            rank += (classes[earlier] as u8 == classes[index] as u8) as u64;
            earlier += 1;
        }
        match classes[index] {
            Self::Float if rank < 1 => 0,
            Self::Integer if rank < 6 => (0xfff1 + rank) << 48,
            Self::Small if rank < 1 << 16 => 0xfff7 << 48 | rank << 32,
            Self::Reference if rank < 64 => PACKED_REFERENCE | (rank % 8) << 48 | (rank / 8),
            _ => panic!("a packed enum has at most one `f64`, 6 `Int48` and 64 `Gc` variants"),
        }
    }

    /// Whether `bits` is of the variant with this class and tag.
    #[inline(always)]
    pub const fn matches(self, tag: u64, bits: u64) -> bool {
        match self {
            Self::Float => bits <= LAST_FLOAT,
            Self::Integer => bits >> 48 == tag >> 48,
            Self::Small => bits >> 32 == tag >> 32,
            Self::Reference => bits & !ADDRESS_BITS == tag,
        }
    }
}

/// The field of a packed enum's variant.
///
/// # Safety
/// `to_bits` sets only the bits that its class leaves free.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit in a packed value",
    note = "a variant holds an `f64`, an `Int48`, a `Gc`, or a `bool`, `char`, `f32` or integer of up to 32 bits"
)]
pub unsafe trait Payload: Copy {
    /// Its encoding.
    const CLASS: Class;

    /// The value without a tag.
    fn to_bits(self) -> u64;

    /// # Safety
    /// `bits` is a tag and the result of `to_bits`.
    unsafe fn from_bits(bits: u64) -> Self;
}

macro_rules! payloads {
    ($($type:ty: $class:ident, $to_bits:expr, $from_bits:expr;)+) => { $(
        // SAFETY: each conversion stays within its class's bits.
        unsafe impl Payload for $type {
            const CLASS: Class = Class::$class;

            #[inline(always)]
            fn to_bits(self) -> u64 {
                $to_bits(self)
            }

            #[inline(always)]
            unsafe fn from_bits(bits: u64) -> Self {
                $from_bits(bits)
            }
        }
    )+ };
}

payloads! {
    // Any other NaN could pass for a reference.
    f64: Float, |value: f64| if value.is_nan() { CANONICAL_NAN } else { value.to_bits() }, f64::from_bits;
    Int48: Integer, |value: Int48| value.0 as u64 & (u64::MAX >> 16), |bits| Int48((bits << 16) as i64 >> 16);
    (): Small, |()| 0, |_| ();
    bool: Small, u64::from, |bits| bits & 1 != 0;
    // SAFETY: the low half came from a `char`.
    char: Small, u64::from, |bits| unsafe { char::from_u32_unchecked(bits as u32) };
    f32: Small, |value: f32| u64::from(value.to_bits()), |bits| f32::from_bits(bits as u32);
    u8: Small, u64::from, |bits| bits as u8;
    u16: Small, u64::from, |bits| bits as u16;
    u32: Small, u64::from, |bits| bits as u32;
    i8: Small, |value| u64::from(value as u8), |bits| bits as i8;
    i16: Small, |value| u64::from(value as u16), |bits| bits as i16;
    i32: Small, |value| u64::from(value as u32), |bits| bits as i32;
}

// SAFETY: an object's address is aligned, and has 48 bits.
unsafe impl<T: ?Sized> Payload for Gc<'_, T> {
    const CLASS: Class = Class::Reference;

    #[inline(always)]
    fn to_bits(self) -> u64 {
        self.object().address().get() as u64
    }

    #[inline(always)]
    unsafe fn from_bits(bits: u64) -> Self {
        // SAFETY: by the caller.
        unsafe { Self::from_object(ObjectRef::new(Address::new((bits & ADDRESS_BITS) as usize))) }
    }
}

/// A signed integer of 48 bits: the widest that fits in a [`Packed`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Int48(i64);

impl Int48 {
    /// The least.
    pub const MIN: Self = Self(-(1 << 47));
    /// The greatest.
    pub const MAX: Self = Self((1 << 47) - 1);

    /// `None` if `value` is out of range.
    #[inline(always)]
    pub const fn new(value: i64) -> Option<Self> {
        if value << 16 >> 16 == value { Some(Self(value)) } else { None }
    }

    /// The value.
    #[inline(always)]
    pub const fn get(self) -> i64 {
        self.0
    }
}

impl From<i32> for Int48 {
    #[inline(always)]
    fn from(value: i32) -> Self {
        Self(value.into())
    }
}

impl From<u32> for Int48 {
    #[inline(always)]
    fn from(value: u32) -> Self {
        Self(value.into())
    }
}

impl fmt::Display for Int48 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A value of a [`Pack`] enum, in one word. Inside an object it is an immutable field.
// 32-bit x86 aligns a `u64` to less than the collector's atomic accesses need.
#[cfg_attr(not(target_arch = "x86"), repr(transparent))]
#[cfg_attr(target_arch = "x86", repr(C, align(8)))]
pub struct Packed<'m, V>(u64, PhantomData<(std::cell::Cell<V>, Gc<'m, ()>)>);

impl<'m, V: Pack<'m>> Packed<'m, V> {
    /// Packs a value.
    #[inline(always)]
    pub fn new(value: V) -> Self {
        Self(value.pack(), PhantomData)
    }

    /// The value again. A `match` on it compiles to tests of the word.
    #[inline(always)]
    pub fn unpack(self) -> V {
        // SAFETY: the bits are from `new`.
        unsafe { V::unpack(self.0) }
    }
}

impl<V> Packed<'_, V> {
    /// # Safety
    /// A reference in the word is valid for the lifetime, and it is unpacked only if `V` packed it.
    #[inline(always)]
    pub(super) unsafe fn from_bits(bits: u64) -> Self {
        Self(bits, PhantomData)
    }

    /// The word, whose encoding is unspecified. That of a reference changes when its object moves.
    #[inline(always)]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// Whether both are the same word: the same variant, with the same object or the same bits.
    #[inline(always)]
    pub fn same(a: Self, b: Self) -> bool {
        a.0 == b.0
    }

    #[inline(always)]
    fn object(self) -> Option<ObjectRef> {
        // SAFETY: a word in this range holds a live object's address.
        (self.0 >= PACKED_REFERENCE).then(|| unsafe { ObjectRef::new(Address::new((self.0 & ADDRESS_BITS) as usize)) })
    }
}

impl<V> Clone for Packed<'_, V> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Packed<'_, V> {}

impl<'m, V: Pack<'m>> From<V> for Packed<'m, V> {
    #[inline(always)]
    fn from(value: V) -> Self {
        Self::new(value)
    }
}

impl<'m, V: Pack<'m> + fmt::Debug> fmt::Debug for Packed<'m, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.unpack().fmt(f)
    }
}

// SAFETY: it is one packed word, whose reference, if any, has the lifetime `'m`.
unsafe impl<'m, V: Trace<'m>> Trace<'m> for Packed<'m, V> {
    type At<'a> = Packed<'a, V::At<'a>>;
    const SHAPE: Shape = Shape::reference(SlotKind::Packed);

    #[inline(always)]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.slot(this, SlotKind::Packed) }
    }
}

/// A mutable [`Packed`] inside an object. It follows the rules of a [`Field`](super::Field).
#[repr(transparent)]
pub struct PackedField<'m, V>(AtomicU64, PhantomData<std::cell::Cell<Packed<'m, V>>>);

impl<'m, V> PackedField<'m, V> {
    /// A slot that holds `value`.
    #[inline(always)]
    pub fn new(value: Packed<'m, V>) -> Self {
        Self(AtomicU64::new(value.0), PhantomData)
    }

    #[inline(always)]
    fn load(&self) -> Packed<'m, V> {
        // Acquire pairs with the release in `set`.
        Packed(self.0.load(Acquire), PhantomData)
    }

    /// Reads the slot.
    #[inline(always)]
    pub fn get(&self, _: &'m Mutator) -> Packed<'m, V> {
        self.load()
    }

    /// Writes the slot.
    #[inline(always)]
    pub fn set(&self, m: &Mutator, value: Packed<'m, V>) {
        let barrier = m.barrier();
        if barrier.is_marking
            && let Some(old) = self.load().object()
        {
            m.local().keep_for_marking(old);
        }
        self.0.store(value.0, Release);
        if let Some(object) = value.object() {
            barrier.after_store(m.local(), Address::of(self), object);
        }
    }
}

impl<V> fmt::Debug for PackedField<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PackedField").finish_non_exhaustive()
    }
}

// SAFETY: it is one slot, of the lifetime `'m`, and `set` runs the barriers.
unsafe impl<'m, V: Trace<'m>> Trace<'m> for PackedField<'m, V> {
    type At<'a> = PackedField<'a, V::At<'a>>;
    const SHAPE: Shape = Shape::slot(SlotKind::Packed);

    #[inline(always)]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.slot(this, SlotKind::Packed) }
    }
}
