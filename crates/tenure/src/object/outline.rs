//! The names and numbers inside a type, for heap dumps. It is constant data that no collection reads.

use std::any::{TypeId, type_name};
use std::sync::atomic;

use super::{Confinement, Shape, Trace, TraceFn, Tracer, Visitor, trace_erased};
use crate::address::Address;

/// How to read a number. The bytes of a `bool` and a `char` are those of an unsigned integer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Number {
    Boolean,
    Signed { bytes: usize },
    Unsigned { bytes: usize },
    Float { bytes: usize },
}

impl Number {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Boolean => 1,
            Self::Signed { bytes } | Self::Unsigned { bytes } | Self::Float { bytes } => bytes,
        }
    }
}

/// A type whose bytes are one number.
pub trait Numeric {
    const NUMBER: Number;
}

macro_rules! numeric {
    ($($form:ident: $($type:ty),+;)+) => { $($(
        impl Numeric for $type {
            const NUMBER: Number = Number::$form { bytes: size_of::<Self>() };
        }
    )+)+ };
}

numeric! {
    Signed: i8, i16, i32, i64, isize,
        atomic::AtomicI8, atomic::AtomicI16, atomic::AtomicI32, atomic::AtomicI64, atomic::AtomicIsize;
    Unsigned: u8, u16, u32, u64, usize, char,
        atomic::AtomicU8, atomic::AtomicU16, atomic::AtomicU32, atomic::AtomicU64, atomic::AtomicUsize;
    Float: f32, f64;
}

impl Numeric for bool {
    const NUMBER: Number = Number::Boolean;
}

impl Numeric for atomic::AtomicBool {
    const NUMBER: Number = Number::Boolean;
}

/// What a value is made of.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub enum Outline {
    /// Nothing is known but its references, which a scan finds.
    Opaque,
    Number(Number),
    Struct(&'static [Member]),
    Enum {
        name: &'static str,
        variant: VariantFn,
    },
}

/// Hands on the fields of the variant that a valid value has, and returns the variant's name. Only a value tells where they lie.
pub(crate) type VariantFn = unsafe fn(*const u8, &mut dyn FnMut(Member)) -> &'static str;

/// A field of a struct or of a variant.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub struct Member {
    pub(crate) name: &'static str,
    pub(crate) offset: usize,
    pub(crate) has_references: bool,
    pub(crate) outline: Outline,
    trace: TraceFn,
}

impl Member {
    pub(crate) const fn new(name: &'static str, offset: usize, shape: Shape, outline: Outline, trace: TraceFn) -> Self {
        Self { name, offset, has_references: shape.has_references(), outline, trace }
    }

    pub(crate) const fn of<'m, T: Trace<'m>>(name: &'static str, offset: usize) -> Self {
        Self::new(name, offset, T::SHAPE, T::OUTLINE, trace_erased::<T>)
    }

    /// Scans this field of the value at `start`.
    ///
    /// # Safety
    /// A valid value with this field lies there, and no mutator is running.
    pub(crate) unsafe fn scan(&self, start: Address, visitor: &mut dyn Visitor) {
        // SAFETY: by the caller.
        unsafe { (self.trace)(start + self.offset, &mut Tracer::new(visitor)) }
    }
}

/// What the objects of a Rust type are made of.
#[derive(Debug)]
pub(crate) struct Contents {
    /// The head's own type, which for a trait object is not the object's.
    pub head_name: fn() -> &'static str,
    pub head_identity: fn() -> TypeId,
    pub head: Outline,
    pub element: Outline,
    pub confinement: Confinement,
    /// A recursive type confirms its shape when its `trace` is compiled, which must happen even if no scan calls it.
    _compiled: [TraceFn; 2],
}

impl Contents {
    pub const fn of<'m, H: Trace<'m>, T: Trace<'m>>() -> &'static Self {
        const {
            &Self {
                head_name: type_name::<H>,
                head_identity: TypeId::of::<H::At<'static>>,
                head: H::OUTLINE,
                element: T::OUTLINE,
                confinement: H::SHAPE.confinement.max(T::SHAPE.confinement),
                _compiled: [trace_erased::<H>, trace_erased::<T>],
            }
        }
    }
}
