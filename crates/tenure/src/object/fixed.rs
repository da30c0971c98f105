//! Objects that own references outside themselves and cannot change them, as with a `Box<[Gc]>` for a field.
//!
//! Those references need no barrier, only a card. So the value is followed by the flag of a cell that is never locked,
//! and that stands for them all. The value's own slots and cells keep their own cards.

use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use super::{LockedCell, Slot, Trace, Traced, Tracer, Values, Visitor, trace_erased};
use crate::address::{Address, Span};

#[repr(C)]
pub(super) struct Fixed<T> {
    value: T,
    is_clean: AtomicBool,
}

/// Writes the one value of a new object.
///
/// # Safety
/// `place` has the room that `Part::of_whole` asks for.
#[inline(always)]
pub(crate) unsafe fn write_whole<'m, T: Trace<'m>>(place: *mut T, value: T) {
    // SAFETY: by the caller.
    unsafe {
        if const { T::SHAPE.owns_references } {
            place.cast::<Fixed<T>>().write(Fixed { value, is_clean: AtomicBool::new(false) });
        } else {
            place.write(value);
        }
    }
}

/// # Safety
/// A valid `Fixed<T>` lies at `start`.
pub(super) unsafe fn trace<'m, T: Trace<'m>>(start: Address, tracer: &mut Tracer<'_>) {
    // SAFETY: by the caller.
    unsafe {
        if T::SHAPE.has_slot {
            trace_side::<T, true>(start, tracer);
        }
        let trace = if T::SHAPE.has_slot { trace_side::<T, false> } else { trace_erased::<T> };
        let is_clean = AtomicBool::from_ptr((start + offset_of!(Fixed<T>, is_clean)).pointer());
        let contents = Traced::new(Span::at(start, size_of::<T>()), trace);
        // Nothing writes the contents, so any free gate will do.
        tracer.cell(LockedCell::new(&Mutex::new(0), is_clean, contents));
    }
}

/// # Safety
/// A valid `T` lies at `start`.
unsafe fn trace_side<'m, T: Trace<'m>, const INSIDE: bool>(start: Address, tracer: &mut Tracer<'_>) {
    let side = &mut Side::<INSIDE> { value: Span::at(start, size_of::<T>()), visitor: tracer.0 };
    // SAFETY: by the caller.
    unsafe { trace_erased::<T>(start, &mut Tracer::new(side)) }
}

/// Passes on only what lies inside a value, or only what lies outside it.
struct Side<'a, const INSIDE: bool> {
    value: Span,
    visitor: &'a mut dyn Visitor,
}

impl<const INSIDE: bool> Visitor for Side<'_, INSIDE> {
    fn slot(&mut self, slot: Slot) {
        if self.value.contains(slot.address()) == INSIDE {
            self.visitor.slot(slot);
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        if INSIDE {
            self.visitor.cell(cell);
        }
    }

    fn values(&mut self, values: Values) {
        if !INSIDE {
            self.visitor.values(values);
        }
    }
}
