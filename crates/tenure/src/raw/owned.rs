//! References in memory that an object owns outside the heap.
//!
//! To the engine they are a lock cell's contents: one flag in the object, and the card under it, stand for them all. No
//! lock is needed, because such a heap is scanned only in pauses.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Ref, Scanner, Type};
use crate::address::{Address, Span, WORD};
use crate::api::Mutator;
use crate::mutator::Local;
use crate::object::{LockedCell, ObjectRef, Slot, Traced, Tracer, Visitor};
use crate::sync::abort_on_panic;

/// A member of an object that keeps references in [memory of its own](super::Layout::scan_owned). It starts as zeros, and
/// only the library writes it.
#[derive(Debug)]
#[repr(C)]
pub struct Owner {
    is_clean: AtomicBool,
    /// The low bytes of the number of the last marking cycle that has logged the references.
    cycle: Cell<[u8; 7]>,
}

/// The barrier before any change to the references in the memory that an object owns. It allows plain stores there until
/// the next call that may collect. The next pause scans all of that memory, so a large table is better off in an array.
///
/// # Safety
/// The reference is valid, `owner` is in its object where the layout says, and no other thread is changing the memory.
#[inline(always)]
pub unsafe fn write_owned(m: &Mutator, object: Ref, owner: *mut Owner) {
    // SAFETY: by the caller.
    unsafe {
        if m.barrier().is_marking {
            log_owned(m.local(), object);
        }
        (*owner).is_clean.store(false, Relaxed);
    }
    if m.barrier().is_clean(Address::of(owner)) {
        m.local().log_card(Address::of(owner));
    }
}

/// Logs the references in an object's memory, unless the running cycle has them already.
///
/// # Safety
/// As for [`write_owned`], and `local` is this thread's active mutator.
#[cold]
pub(super) unsafe fn log_owned(local: &Local, object: Ref) {
    struct Logger<'a>(&'a Local);
    impl Visitor for Logger<'_> {
        fn slot(&mut self, slot: Slot) {
            self.0.keep_referent(slot);
        }

        fn weak_slot(&mut self, _: Slot) {}
    }
    let (memory, address) = (&local.world().memory, object.address());
    let Some(cycle) = local.world().snapshot.cycle() else { return };
    if !memory.contains(address) || address >= memory.mark_limits.at(address).get() {
        return;
    }
    // SAFETY: by the caller.
    unsafe {
        let Some((offset, _)) = (*Type::of(object)).layout.owned else { return };
        let [stamp @ .., _] = cycle.to_le_bytes();
        if (*object.field::<Owner>(offset)).cycle.replace(stamp) != stamp {
            contents(object).scan(&mut Logger(local));
        }
    }
}

/// # Safety
/// The object's type has its owner at `offset`.
pub(super) unsafe fn trace_owned(object: Ref, offset: usize, tracer: &mut Tracer<'_>) {
    // SAFETY: by the caller.
    let (is_clean, contents) = unsafe { (&(*object.field::<Owner>(offset)).is_clean, contents(object)) };
    tracer.cell(LockedCell::new(&Mutex::new(0), is_clean, contents));
}

/// # Safety
/// The object is of a [`Type`], and stays where it is while the result is used.
unsafe fn contents(object: Ref) -> Traced {
    unsafe fn report(start: Address, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller of `contents`.
        let object = Ref::of(unsafe { ObjectRef::new(start) });
        // SAFETY: as above.
        if let Some((_, scan)) = unsafe { &(*Type::of(object)).layout.owned } {
            abort_on_panic(|| scan(object, Scanner::wrap(tracer)));
        }
    }
    // SAFETY: by the caller.
    unsafe { Traced::new(Span::at(object.address(), WORD), report) }
}
