//! What the derives' code calls.
//!
//! The text that a derive sees proves nothing: a later attribute may rewrite the item, a macro in a type may expand
//! differently each time, and an elided lifetime means something else in an expression. So the text only chooses a
//! *treatment* for each field. The field's type is inferred from a pattern that matches the compiled type, and a
//! treatment is implemented only for the types that it is right for.

#![allow(missing_docs, reason = "it is no part of the API")]

use std::marker::PhantomData;

use super::{Class, Gc, Payload};
use crate::address::Address;
use crate::object::{Confinement, Member, Outline, Shape, Trace, Tracer};

/// The treatment of a field that is `Trace`.
#[derive(Debug, Clone, Copy)]
pub struct Traced;

/// The treatment of a field that is `Send + Sync + 'static`. No reference or slot is, so it can hide none.
#[derive(Debug, Clone, Copy)]
pub struct Skipped;

/// A type for which the treatment `How` is right.
///
/// # Safety
/// As for [`Trace`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot live in the heap",
    label = "this field",
    note = "a field is `Trace`, or else `Send + Sync + 'static`, which a `#[trace(skip)]` field must be",
    note = "add `#[derive(Trace)]` to a type of your own, and `+ Send + Sync` to a `dyn Trait`",
    note = "in a local heap, wrap `Rc` and the like in `local::Untraced`, and use `local::Cell` and `local::RefCell`"
)]
pub unsafe trait Treat<'m, How>: Sized {
    const SHAPE: Shape;
    const OUTLINE: Outline;

    #[inline(always)]
    fn owned(&self) -> usize {
        0
    }

    #[inline(always)]
    fn meter(&mut self) -> usize {
        0
    }

    /// # Safety
    /// As for [`Tracer::visit`].
    unsafe fn visit(this: *const Self, tracer: &mut Tracer<'_>);
}

#[diagnostic::do_not_recommend]
// SAFETY: it passes everything on.
unsafe impl<'m, T: Trace<'m>> Treat<'m, Traced> for T {
    const SHAPE: Shape = T::SHAPE;
    const OUTLINE: Outline = T::OUTLINE;

    #[inline]
    fn owned(&self) -> usize {
        T::owned_bytes(self)
    }

    #[inline]
    fn meter(&mut self) -> usize {
        T::meter_cells(self)
    }

    #[inline(always)]
    unsafe fn visit(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.visit(this) }
    }
}

#[diagnostic::do_not_recommend]
// SAFETY: see `Skipped`.
unsafe impl<T: Send + Sync + 'static> Treat<'_, Skipped> for T {
    const SHAPE: Shape = Shape::LEAF;
    const OUTLINE: Outline = Outline::Opaque;

    #[inline(always)]
    unsafe fn visit(_: *const Self, _: &mut Tracer<'_>) {}
}

/// Chooses a treatment. An inherent constant whose bounds hold hides the one of [`Otherwise`].
#[derive(Debug)]
pub struct Choose<T: ?Sized>(PhantomData<T>);

impl<'m, T: Trace<'m>> Choose<T> {
    pub const TRACED_IF_POSSIBLE: Traced = Traced;
}

impl<T: Send + Sync> Choose<T> {
    /// Skipping asks nothing of the field's own shape, so types that contain each other make no cycle of constants.
    pub const SKIPPED_IF_POSSIBLE: Skipped = Skipped;
}

/// The other choices.
pub trait Otherwise {
    const TRACED_IF_POSSIBLE: Skipped = Skipped;
    const SKIPPED_IF_POSSIBLE: Traced = Traced;
}

impl<T: ?Sized> Otherwise for Choose<T> {}

/// A type that the compiler infers, to the very lifetime, from a call of [`is`](Self::is) that never runs.
#[derive(Debug)]
pub struct Inferred<T>(PhantomData<*mut T>);

impl<T> Inferred<T> {
    pub const TYPE: Self = Self(PhantomData);

    pub const fn is(&self, _: *mut T) {}
}

/// Asks about the fields of a type whose references have the lifetime `'m`.
#[derive(Debug)]
pub struct Fields<'m>(PhantomData<*mut &'m ()>);

impl<'m> Fields<'m> {
    pub const fn shape<T: Treat<'m, How>, How: Copy>(_: How, _: &Inferred<T>) -> Shape {
        T::SHAPE
    }

    pub const fn member<T: Treat<'m, How>, How: Copy>(
        _: How,
        _: &Inferred<T>,
        (name, offset, shape): (&'static str, usize, Shape),
    ) -> Member {
        // SAFETY: `Member::scan` passes the field's address.
        Member::new(name, offset, shape, T::OUTLINE, |field, tracer| unsafe { T::visit(field.pointer(), tracer) })
    }

    /// As `member`, for a field of the variant that the value at `start` has.
    #[inline]
    pub fn variant_member<T: Treat<'m, How>, How: Copy>(
        how: How,
        field: &T,
        name: &'static str,
        start: *const u8,
    ) -> Member {
        Self::member(how, &Inferred::<T>::TYPE, (name, std::ptr::from_ref(field).addr() - start.addr(), T::SHAPE))
    }

    /// # Safety
    /// As for [`Tracer::visit`].
    #[inline(always)]
    pub unsafe fn visit<T: Treat<'m, How>, How>(_: How, field: *const T, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { T::visit(field, tracer) }
    }

    /// As `visit`, for a field through which a type contains itself.
    ///
    /// # Safety
    /// As for [`Tracer::visit`].
    #[inline]
    pub unsafe fn visit_nested<T: Treat<'m, How>, How>(_: How, field: *const T, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.visit_nested(Address::of(field), |field, tracer| T::visit(field.pointer(), tracer)) }
    }

    #[inline(always)]
    pub fn owned_bytes<T: Treat<'m, How>, How>(_: How, field: &T) -> usize {
        T::owned(field)
    }

    #[inline(always)]
    pub fn meter_cells<T: Treat<'m, How>, How>(_: How, field: &mut T) -> usize {
        T::meter(field)
    }
}

pub const fn class_of<T: Payload>(_: &Inferred<T>) -> Class {
    T::CLASS
}

/// An argument for a parameter that has bounds.
///
/// With references in it, the type at another lifetime would have to meet the bounds too, which cannot be said.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the argument of a bounded parameter of a type that derives `Trace`",
    note = "such an argument is `Trace + Send + Sync + 'static`, and so holds no heap reference",
    note = "to allow any other, move the parameter's bounds from the type to its `impl` blocks"
)]
pub trait BoundedArgument: for<'m> Trace<'m> + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: for<'m> Trace<'m> + Send + Sync + 'static> BoundedArgument for T {}

/// Takes the place of a type inside itself, if it has references; otherwise `()` does.
pub type StandIn<'m> = Gc<'m, ()>;

/// The shape of a recursive type, from what it would be with `()` inside it, and with a [`StandIn`].
pub const fn recursive_shape(with_unit: Shape, with_reference: Shape) -> Shape {
    if with_unit.has_references() { with_reference } else { with_unit }
}

/// What is taken for the shape of a `#[trace(recursive)]` field.
pub const fn assumed_shape(owns_references: bool, is_local: bool) -> Shape {
    let shape = Shape::LEAF.confined(if is_local { Confinement::OneThread } else { Confinement::None });
    if owns_references { shape.owning(<StandIn as Trace>::SHAPE) } else { shape }
}

/// Refuses, at compile time, a recursive type whose fields turn out to hold more than was assumed.
pub const fn confirm_shape(assumed: Shape, found: Shape) {
    assert!(
        assumed.confinement.covers(found.confinement),
        "a recursive field holds local data; mark it `#[trace(recursive, local)]`"
    );
    assert!(
        assumed.covers(found),
        "a recursive field holds references that its type does not show; mark it `#[trace(recursive)]`"
    );
}
