//! The write barriers for values of any layout.
//!
//! Such a value is written with plain stores, so nothing but a pause may read it, and a heap that holds one marks only
//! inside pauses. Marking still spans many of them, so both barriers stay:
//!
//! - **Before a write**, while marking runs, every reference in the old value is logged. A dirty card does not show that
//!   this was done, since a neighbour may have dirtied it.
//! - **The card of each reference** is dirtied, and not just that of the value's start: a value can straddle two.

use crate::address::Address;
use crate::api::Mutator;
use crate::memory::CARD;
use crate::object::{EachSlot, Slot, Trace, Tracer};

/// # Safety
/// `value` is valid, and nothing has a mutable borrow of it.
#[inline(always)]
unsafe fn for_each_slot<'m, T: Trace<'m>>(value: *const T, visit: impl FnMut(Slot)) {
    // SAFETY: by the caller.
    unsafe { Tracer::new(&mut EachSlot(visit)).visit(value) }
}

/// Logs the references of values that are about to be overwritten, while marking runs.
///
/// # Safety
/// As for `for_each_slot`, of each.
#[cold]
#[inline(never)]
pub(super) unsafe fn keep_references<'m, T: Trace<'m>>(m: &Mutator, values: *const [T]) {
    for index in 0..values.len() {
        // SAFETY: by the caller.
        unsafe { for_each_slot(values.cast::<T>().add(index), |slot| m.local().keep_referent(slot)) };
    }
}

/// Writes one value, between its barriers.
///
/// # Safety
/// `place` holds a valid value that owns no memory, and nothing borrows it.
#[inline(always)]
pub(super) unsafe fn write<'m, T: Trace<'m>>(m: &Mutator, place: *mut T, value: T) {
    let (barrier, has_references) = (m.barrier(), const { T::SHAPE.has_references() });
    // SAFETY: by the caller.
    unsafe {
        if has_references && barrier.is_marking {
            keep_references(m, std::ptr::slice_from_raw_parts(place, 1));
        }
        place.write(value);
        if has_references {
            for_each_slot(place, |slot| {
                if barrier.is_clean(slot.address()) {
                    note_store(m, slot);
                }
            });
        }
    }
}

#[inline(never)]
fn note_store(m: &Mutator, slot: Slot) {
    if let Some(object) = slot.load(&m.local().world().memory.encoding) {
        m.barrier().after_store(m.local(), slot.address(), object);
    }
}

/// Dirties the card of `address`, if that is in the heap.
#[inline(always)]
pub(super) fn dirty_card(m: &Mutator, address: Address) {
    if m.barrier().is_clean(address) {
        m.local().log_card(address);
    }
}

/// Runs both barriers for values that are about to be lent mutably, and may then come to hold anything.
///
/// # Safety
/// As for `keep_references`.
#[inline(always)]
pub(super) unsafe fn before_lending<'m, T: Trace<'m>>(m: &Mutator, values: *const [T]) {
    if const { T::SHAPE.has_references() } && !values.is_empty() {
        if m.barrier().is_marking {
            // SAFETY: by the caller.
            unsafe { keep_references(m, values) };
        }
        let (start, last) = (Address::of(values), values.len() * size_of::<T>() - 1);
        dirty_card(m, start);
        dirty_card(m, start + last);
        if last > CARD {
            dirty_inner_cards(m, start, last);
        }
    }
}

fn dirty_inner_cards(m: &Mutator, start: Address, last: usize) {
    (CARD..last).step_by(CARD).for_each(|offset| dirty_card(m, start + offset));
}
