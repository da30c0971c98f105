//! Mutable plain data in an object.

use std::fmt;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::object::{Outline, Shape, Trace, Tracer};

mod sealed {
    pub trait Storage: crate::object::Numeric + Copy + 'static {
        type Atomic: Send + Sync;
        fn into_atomic(self) -> Self::Atomic;
        fn load(cell: &Self::Atomic) -> Self;
        fn store(self, cell: &Self::Atomic);
    }
}

/// What a [`Cell`] can hold: an integer of up to 64 bits, a float, a `bool` or a `char`.
pub trait Plain: sealed::Storage {}

macro_rules! plain {
    ($atomic:ty: $($type:ty = $to_bits:expr, $from_bits:expr);+) => { $(
        impl Plain for $type {}

        impl sealed::Storage for $type {
            type Atomic = $atomic;

            #[inline(always)]
            fn into_atomic(self) -> $atomic {
                <$atomic>::new($to_bits(self))
            }

            #[inline(always)]
            fn load(cell: &$atomic) -> Self {
                $from_bits(cell.load(Relaxed))
            }

            #[inline(always)]
            fn store(self, cell: &$atomic) {
                cell.store($to_bits(self), Relaxed);
            }
        }
    )+ };
}

plain!(AtomicU8: u8 = u8::from, u8::from; i8 = i8::cast_unsigned, u8::cast_signed; bool = u8::from, |bits| bits != 0);
plain!(AtomicU16: u16 = u16::from, u16::from; i16 = i16::cast_unsigned, u16::cast_signed);
plain!(AtomicU32: u32 = u32::from, u32::from; i32 = i32::cast_unsigned, u32::cast_signed; f32 = f32::to_bits, f32::from_bits);
plain!(AtomicU32: char = u32::from, |bits| char::from_u32(bits).unwrap_or_default());
plain!(AtomicU64: u64 = u64::from, u64::from; i64 = i64::cast_unsigned, u64::cast_signed; f64 = f64::to_bits, f64::from_bits);
plain!(AtomicUsize: usize = usize::from, usize::from; isize = isize::cast_unsigned, usize::cast_signed);

/// Mutable plain data in an object. Other threads may reach any object, so it is a relaxed atomic, which costs the same
/// as a plain load or store. It has the size and layout of `T`.
#[repr(transparent)]
pub struct Cell<T: Plain>(T::Atomic);

impl<T: Plain> Cell<T> {
    /// A cell that holds `value`.
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self(value.into_atomic())
    }

    /// Reads it.
    #[inline(always)]
    pub fn get(&self) -> T {
        T::load(&self.0)
    }

    /// Writes it.
    #[inline(always)]
    pub fn set(&self, value: T) {
        value.store(&self.0);
    }
}

impl<T: Plain + Default> Default for Cell<T> {
    #[inline(always)]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Plain + fmt::Debug> fmt::Debug for Cell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cell").field(&self.get()).finish()
    }
}

// SAFETY: it holds no reference, and is an atomic.
unsafe impl<T: Plain> Trace<'_> for Cell<T> {
    type At<'a> = Self;
    const SHAPE: Shape = Shape::LEAF;
    const OUTLINE: Outline = Outline::Number(T::NUMBER);

    unsafe fn trace(_: *const Self, _: &mut Tracer<'_>) {}
}
