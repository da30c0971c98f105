//! The trait by which a Rust type shows the collector its references.

use std::fmt;
use std::ptr::NonNull;

use super::{LockedCell, Outline, Part, Shape, Slot, SlotKind, Values, Visitor};
use crate::address::Address;

/// A value that may live in the heap or in a root, and whose heap references all have the lifetime `'m`.
///
/// Derive it. `Node<'a>` is `Trace<'a>` for that `'a` only, which is what ties its references to one borrow of the
/// mutator; a type without references is `Trace<'m>` for every `'m`.
///
/// # Safety
/// 1. `At<'a>` is `Self` with `'m` replaced by `'a`, and `Self` has no other lifetime.
/// 2. `trace` visits, exactly once, every [`Trace`] value that `Self` owns and that holds a reference. It neither
///    panics nor writes, and `SHAPE` describes those same values.
/// 3. Through `&Self`, references change only in this crate's slots and cells, such as a [`Field`](crate::Field) or a
///    [`Lock`](crate::Lock), and nothing else that `trace` reads changes at all.
/// 4. Apart from its references, and from parts that are [`local`](crate::local) and whose shapes are part of `SHAPE`,
///    the value is `Send + Sync`. `trace` may run on any thread.
/// 5. Neither dropping it nor `owned_bytes` reads a reference, and `owned_bytes` does not panic.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot live in the heap",
    note = "add `#[derive(Trace)]` to a type of your own; wrap data that holds no heap reference in `Untraced`, or in `local::Untraced` if it is not `Send + Sync`"
)]
pub unsafe trait Trace<'m>: Sized + 'm {
    /// The same type at another lifetime; going there and back gives `Self`, in generic code too.
    type At<'a>: Trace<'a, At<'m> = Self>;

    /// Where its references are.
    const SHAPE: Shape;

    /// Its fields, for heap dumps, which read the numbers that it points out. Only this crate and its derive set it.
    #[doc(hidden)]
    const OUTLINE: Outline = Outline::Opaque;

    /// The bytes that it owns outside itself, such as a vector's buffer, for the heap to count.
    ///
    /// It is asked at allocation, around each mutable borrow from a cell, and at death. So it takes constant time, and
    /// leaves out what elements own in turn. The answer changes only through `&mut Self`.
    ///
    /// It is no method, so that a `Gc` hides none of its value's.
    #[inline(always)]
    fn owned_bytes(this: &Self) -> usize {
        _ = this;
        0
    }

    /// What is owned through its cells, which from now on report their own changes. It is asked of an object's value
    /// and never of a cell's, so a cell inside another counts for nothing, and nothing is counted twice.
    #[doc(hidden)]
    #[inline(always)]
    fn meter_cells(_: &mut Self) -> usize {
        0
    }

    /// Hands each part that holds references to `tracer`.
    ///
    /// # Safety
    /// `this` points at a valid value, whose references the collector may rewrite.
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>);
}

/// Receives the parts of a value during [`Trace::trace`].
pub struct Tracer<'a>(
    pub(crate) &'a mut dyn Visitor,
    /// Inside `visit_nested`, the parts that wait their turn.
    Option<NonNull<Vec<(Address, TraceFn)>>>,
);

impl fmt::Debug for Tracer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer").finish_non_exhaustive()
    }
}

impl<'a> Tracer<'a> {
    #[inline(always)]
    pub(crate) fn new(visitor: &'a mut dyn Visitor) -> Self {
        Self(visitor, None)
    }
}

impl Tracer<'_> {
    /// Visits one part of the value being traced.
    ///
    /// # Safety
    /// `part` points at a valid value that the traced value owns.
    #[inline(always)]
    pub unsafe fn visit<'m, T: Trace<'m>>(&mut self, part: *const T) {
        if const { T::SHAPE.has_references() } {
            // SAFETY: the caller's promise is `trace`'s requirement.
            unsafe { T::trace(part, self) }
        }
    }

    /// Visits a part that may hold a long chain of its own kind, with a stack in place of recursion.
    ///
    /// # Safety
    /// As for [`visit`](Self::visit), and `trace` fits the part.
    pub(crate) unsafe fn visit_nested(&mut self, part: Address, trace: TraceFn) {
        // SAFETY: by the callers. The stack outlives the outermost call's tracer, and no borrow of it spans a visit.
        unsafe {
            if let Some(mut waiting) = self.1 {
                return waiting.as_mut().push((part, trace));
            }
            let mut stack = Vec::new();
            let (mut waiting, mut next) = (NonNull::from(&mut stack), Some((part, trace)));
            while let Some((part, trace)) = next {
                trace(part, &mut Tracer(self.0, Some(waiting)));
                next = waiting.as_mut().pop();
            }
        }
    }

    /// # Safety
    /// As for [`Slot::new`].
    #[inline(always)]
    pub(crate) unsafe fn slot<T>(&mut self, slot: *const T, kind: SlotKind) {
        // SAFETY: by the caller.
        self.0.slot(unsafe { Slot::new(Address::of(slot), kind) });
    }

    /// Visits consecutive values, which workers may share out.
    ///
    /// # Safety
    /// As for [`visit`](Self::visit), of each, and they stay where they are until the pause ends. None holds a cell.
    #[inline]
    pub(crate) unsafe fn values<'m, T: Trace<'m>>(&mut self, values: *const [T]) {
        if const { T::SHAPE.has_references() } && !values.is_empty() {
            if self.1.is_some() {
                // SAFETY: by the caller. A visitor would trace them with a tracer of its own, and so recurse.
                return (0..values.len()).for_each(|index| unsafe { self.visit(values.cast::<T>().add(index)) });
            }
            // SAFETY: by the caller.
            self.0.values(unsafe { Values::new(Address::of(values), values.len(), const { &Part::scanning::<T>() }) });
        }
    }

    pub(crate) fn cell(&mut self, cell: LockedCell<'_>) {
        self.0.cell(cell);
    }
}

/// [`Trace::trace`] of some type.
pub(crate) type TraceFn = unsafe fn(Address, &mut Tracer<'_>);

/// # Safety
/// A valid `T` lies at `value`.
pub(crate) unsafe fn trace_erased<'m, T: Trace<'m>>(value: Address, tracer: &mut Tracer<'_>) {
    // SAFETY: by the caller.
    unsafe { tracer.visit(value.pointer::<T>().cast_const()) }
}

/// # Safety
/// A valid `T` lies at `value`, and is not used again.
pub(crate) unsafe fn drop_erased<T>(value: Address) {
    // SAFETY: by the caller.
    unsafe { value.pointer::<T>().drop_in_place() }
}

/// # Safety
/// A valid `T` lies at `value`, in an object that nothing else is using.
pub(crate) unsafe fn measure_erased<'m, T: Trace<'m>>(value: Address) -> usize {
    // SAFETY: by the caller.
    let value = unsafe { &mut *value.pointer::<T>() };
    T::owned_bytes(value).wrapping_add(T::meter_cells(value))
}
