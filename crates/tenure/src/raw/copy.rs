//! Copying many slots at once. New objects and memory outside the heap need no barrier, and get a plain `memmove`.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use super::{SlotKind, Type};
use crate::address::{Address, WORD};
use crate::api::Mutator;
use crate::object::{EachSlot, Part, Slot, Values};

/// Copies `count` slots, with the barriers. They may overlap.
///
/// # Safety
/// Both are slots of that kind, which no other thread is writing. Those in objects are of this heap, and valid. Memory
/// that an object owns needs [`write_owned`](super::write_owned) first, and weak slots need
/// [`before_weak_load`](super::before_weak_load).
#[inline]
pub unsafe fn copy<T>(m: &Mutator, to: *mut T, from: *const T, kind: SlotKind, count: usize) {
    // SAFETY: by the caller.
    unsafe { copy_values(m, Address::of(to), Address::of(from), kind.part(), count) }
}

/// As [`copy`], for values that are laid out as the elements of an array type. It sees to weak slots itself.
///
/// # Safety
/// As for `copy`, and the type is an array of this heap that has no [`scan`](super::Layout::scan) callback.
#[inline]
pub unsafe fn copy_elements<T>(m: &Mutator, to: *mut T, from: *const T, array: &Type, count: usize) {
    // SAFETY: by the caller.
    unsafe { copy_values(m, Address::of(to), Address::of(from), array.element(), count) }
}

/// # Safety
/// As for [`copy`], of values that fit `part`.
unsafe fn copy_values(m: &Mutator, to: Address, from: Address, part: &'static Part, count: usize) {
    let (barrier, local, bytes) = (m.barrier(), m.local(), count * part.size);
    if count == 0 {
        return;
    }
    let (world, memory) = (local.world(), &local.world().memory);
    // SAFETY: by the caller.
    let [source, destination] = [from, to].map(|start| unsafe { Values::new(start, count, part) });
    if barrier.is_marking && part.has_weak_slots() {
        source.scan(0..count, &mut EachSlot(|slot| local.keep_referent(slot)));
    }
    let needs_barriers =
        barrier.is_in_heap(to) && (!memory.region_table.label_of(to).is_young() || world.announcements.is_some());
    if !needs_barriers || !part.has_references() {
        // Pairs with the acquiring loads of slots, as a releasing store would.
        fence(Release);
        // SAFETY: by the caller. No collector reads these slots before the next pause.
        return unsafe { to.pointer::<u8>().copy_from(from.pointer(), bytes) };
    }
    if barrier.is_marking {
        destination.scan(0..count, &mut EachSlot(|slot| local.keep_overwritten(slot)));
    }
    // SAFETY: by the caller. Values that have a slot are made of whole ones.
    unsafe { copy_untorn(to, from, bytes) };
    let after_store = |slot: Slot| {
        if barrier.is_clean(slot.address()) {
            slot.load(&memory.encoding).inspect(|&value| barrier.after_store(local, slot.address(), value));
        }
    };
    destination.scan(0..count, &mut EachSlot(after_store));
}

/// A `memmove` could tear a slot under the marker.
///
/// # Safety
/// As for `memmove`, and all three are multiples of 4.
unsafe fn copy_untorn(to: Address, from: Address, bytes: usize) {
    let unit = if (to.get() | from.get() | bytes).is_multiple_of(WORD) { WORD } else { 4 };
    // SAFETY: by the caller. The orderings pair with those of every other load and store of a slot.
    let transfer = |index: usize| unsafe {
        let (to, from) = (to + index * unit, from + index * unit);
        if unit == WORD {
            AtomicU64::from_ptr(to.pointer()).store(AtomicU64::from_ptr(from.pointer()).load(Acquire), Release);
        } else {
            AtomicU32::from_ptr(to.pointer()).store(AtomicU32::from_ptr(from.pointer()).load(Acquire), Release);
        }
    };
    if to < from { (0..bytes / unit).for_each(transfer) } else { (0..bytes / unit).rev().for_each(transfer) }
}
