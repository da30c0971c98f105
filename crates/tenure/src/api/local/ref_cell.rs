//! Any mutable value in an object, with borrows that are checked at run time.
//!
//! The barriers run before the value is lent, so forgetting a guard skips nothing. For the same reason the collector
//! ignores the count of borrows: no guard outlives the mutator's borrow, and so none is alive in a pause.
//!
//! They run once between two pauses. The cell then keeps the mutator's *stamp* of that interval, in one word with its
//! count of borrows, so a single comparison shows that it is free and that it needs no barrier. A cell on the stack is
//! never stamped, since it may end up in any heap; one with references can never leave its object.
//!
//! A small value that keeps its references inside itself is scanned as plain fields are, and its own cards are dirtied.
//! Any other is scanned whole, as a [`Lock`](crate::Lock)'s is, when the card of `is_clean` is dirty.

use std::cell::{Cell, UnsafeCell};
use std::fmt;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::barrier::{dirty_card, keep_references};
use crate::address::{Address, Span};
use crate::api::meter::Meter;
use crate::api::{Gc, Mutator};
use crate::memory::CARD;
use crate::mutator::Active;
use crate::object::{Confinement, LockedCell, Shape, Trace, Traced, Tracer, trace_erased};

/// The part of a cell's state that counts shared borrows, or is `WRITING`.
const BORROWS: u64 = (1 << Active::BELOW_STAMP) - 1;
/// Set while the value is lent mutably.
const WRITING: u64 = 1 << (Active::BELOW_STAMP - 1);

/// [`std::cell::RefCell`] for an object: any mutable value, a `Vec<Gc>` included.
///
/// The next pause after a mutable borrow scans the whole value, so keep what grows large in a [`GcVec`](super::GcVec)
/// or a [`GcMap`](super::GcMap). If `T` has references, the cell lies directly in an object.
#[derive(Default)]
pub struct RefCell<T> {
    /// The stamp under which the barriers last ran, or 0, and the `BORROWS`.
    state: Cell<u64>,
    /// The last marking cycle for which the value was logged. At a cycle a microsecond, 48 bits last nine years.
    logged_in: Cell<[u8; 6]>,
    /// Whether a pause may pass over a value that is scanned whole.
    is_clean: AtomicBool,
    /// Whether the heap counts what the value owns.
    is_metered: bool,
    value: UnsafeCell<T>,
}

/// A shared borrow of the value of a [`RefCell`].
// Without `T: 'a`, the closure of `map` could return what lives only as long as a shortened `T`.
pub struct Ref<'a, T: ?Sized + 'a> {
    value: NonNull<T>,
    _borrow: Reading<'a>,
}

/// The mutable borrow of the value of a [`RefCell`].
pub struct RefMut<'a, T: ?Sized + 'a> {
    value: NonNull<T>,
    meter: Option<Meter<'a>>,
    borrow: Writing<'a>,
    lent: PhantomData<&'a mut T>,
}

struct Reading<'a>(&'a Cell<u64>);

struct Writing<'a>(&'a Cell<u64>);

impl Drop for Reading<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl Drop for Writing<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // The inverse of the addition, so that the compiler can drop both where nothing between them could look.
        self.0.set(self.0.get().wrapping_sub(WRITING));
    }
}

impl<T> RefCell<T> {
    /// A cell that holds `value`.
    #[inline(always)]
    pub const fn new(value: T) -> Self {
        Self {
            state: Cell::new(0),
            logged_in: Cell::new([0; 6]),
            is_clean: AtomicBool::new(false),
            is_metered: false,
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    fn pointer(&self) -> NonNull<T> {
        NonNull::from(&self.value).cast()
    }

    /// Borrows the value.
    ///
    /// # Panics
    /// If it is borrowed mutably, or has 2²³ - 1 shared borrows already.
    #[inline(always)]
    #[track_caller]
    pub fn borrow(&self) -> Ref<'_, T> {
        let Some(guard) = self.try_borrow() else { refuse("already mutably borrowed") };
        guard
    }

    /// Borrows the value; `None` if it is borrowed mutably.
    #[inline(always)]
    pub fn try_borrow(&self) -> Option<Ref<'_, T>> {
        // Forgotten guards could make the count overflow, which this refuses too.
        self.state.set(Some(self.state.get() + 1).filter(|&state| state & WRITING == 0)?);
        Some(Ref { value: self.pointer(), _borrow: Reading(&self.state) })
    }
}

impl<'m, T: Trace<'m>> RefCell<T> {
    const IS_SCANNED_WHOLE: bool = T::SHAPE.owns_references || T::SHAPE.has_references() && size_of::<T>() > CARD;

    /// Borrows the value mutably.
    ///
    /// # Panics
    /// If it is borrowed.
    #[inline(always)]
    #[track_caller]
    pub fn borrow_mut<'a>(&'a self, m: &'a Mutator) -> RefMut<'a, T> {
        let Some(guard) = self.try_borrow_mut(m) else { refuse("already borrowed") };
        guard
    }

    /// Borrows the value mutably; `None` if it is borrowed.
    #[inline(always)]
    pub fn try_borrow_mut<'a>(&'a self, m: &'a Mutator) -> Option<RefMut<'a, T>> {
        if const { !T::SHAPE.has_references() } {
            if self.state.get() & BORROWS != 0 {
                return None;
            }
        } else if self.state.get() != m.stamp() && !self.run_barriers(m) {
            return None;
        }
        self.state.set(self.state.get().wrapping_add(WRITING));
        // SAFETY: the count keeps others out for as long as the meter lasts, and the guard's loans end before it does.
        let meter = unsafe { Meter::start(m, self.is_metered, self.value.get()) };
        Some(RefMut { value: self.pointer(), meter, borrow: Writing(&self.state), lent: PhantomData })
    }

    /// Leaves the state that says so. Returns false, and does nothing, if it is borrowed.
    #[cold]
    #[inline(never)]
    fn run_barriers(&self, m: &Mutator) -> bool {
        if self.state.get() & BORROWS != 0 {
            return false;
        }
        if !m.barrier().is_in_heap(Address::of(self)) {
            self.state.set(0);
            return true;
        }
        if m.barrier().is_marking {
            self.log_once(m);
        }
        if Self::IS_SCANNED_WHOLE {
            self.is_clean.store(false, Relaxed);
            dirty_card(m, Address::of(&self.is_clean));
        } else {
            dirty_card(m, Address::of(&self.value));
            dirty_card(m, Address::of(&self.value) + (size_of::<T>() - 1));
        }
        self.state.set(if m.stamp() == Active::NO_STAMP { 0 } else { m.stamp() });
        true
    }

    #[cold]
    #[inline(never)]
    fn log_once(&self, m: &Mutator) {
        if let Some([cycle @ .., _, _]) = m.local().world().snapshot.cycle().map(u64::to_le_bytes)
            && self.logged_in.replace(cycle) != cycle
        {
            // SAFETY: it is not borrowed.
            unsafe { keep_references(m, std::ptr::slice_from_raw_parts(self.value.get(), 1)) };
        }
    }
}

/// The same calls on a reference, whose guards last as long as the mutator's borrow, and not just the variable's.
impl<'m, T: Trace<'m>> Gc<'m, RefCell<T>> {
    /// As [`RefCell::borrow`].
    #[inline(always)]
    #[track_caller]
    pub fn borrow(self) -> Ref<'m, T> {
        Gc::as_ref(self).borrow()
    }

    /// As [`RefCell::try_borrow`].
    #[inline(always)]
    pub fn try_borrow(self) -> Option<Ref<'m, T>> {
        Gc::as_ref(self).try_borrow()
    }

    /// As [`RefCell::borrow_mut`].
    #[inline(always)]
    #[track_caller]
    pub fn borrow_mut(self, m: &'m Mutator) -> RefMut<'m, T> {
        Gc::as_ref(self).borrow_mut(m)
    }

    /// As [`RefCell::try_borrow_mut`].
    #[inline(always)]
    pub fn try_borrow_mut(self, m: &'m Mutator) -> Option<RefMut<'m, T>> {
        Gc::as_ref(self).try_borrow_mut(m)
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn refuse(state: &str) -> ! {
    panic!("the `RefCell` is {state}");
}

impl<'a, T: ?Sized> Ref<'a, T> {
    /// A borrow of a part of the value.
    #[inline]
    pub fn map<U: ?Sized>(this: Self, part: impl FnOnce(&T) -> &U) -> Ref<'a, U> {
        Ref { value: NonNull::from(part(&this)), _borrow: this._borrow }
    }
}

impl<'a, T: ?Sized> RefMut<'a, T> {
    /// A borrow of a part of the value.
    #[inline]
    pub fn map<U: ?Sized>(mut this: Self, part: impl FnOnce(&mut T) -> &mut U) -> RefMut<'a, U> {
        RefMut { value: NonNull::from(part(&mut this)), meter: this.meter, borrow: this.borrow, lent: PhantomData }
    }
}

impl<T: ?Sized> Deref for Ref<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the count keeps writers out.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> Deref for RefMut<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the count keeps all others out.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for RefMut<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { self.value.as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for RefCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_borrow() {
            Some(value) => f.debug_tuple("RefCell").field(&value).finish(),
            None => f.write_str("RefCell(<borrowed>)"),
        }
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Ref<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RefMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

// SAFETY: it is confined, so only pauses trace it, and `run_barriers` dirties the cards under which they look for it.
unsafe impl<'m, T: Trace<'m>> Trace<'m> for RefCell<T> {
    type At<'a> = RefCell<T::At<'a>>;
    const SHAPE: Shape = match Shape::mutable(offset_of!(Self, value), T::SHAPE) {
        _ if Self::IS_SCANNED_WHOLE => Shape::cell(T::SHAPE),
        fields => fields,
    }
    .confined(Confinement::OneAtATime);

    #[inline]
    fn meter_cells(this: &mut Self) -> usize {
        this.is_metered = true;
        T::owned_bytes(this.value.get_mut())
    }

    #[inline]
    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller; everything in it is behind a cell.
        let this = unsafe { &*this };
        if Self::IS_SCANNED_WHOLE {
            let span = Span::at(Address::of(this.value.get()), size_of::<T>());
            // SAFETY: the value is a `T`.
            let contents = unsafe { Traced::new(span, trace_erased::<T>) };
            // No mutator runs beside the marker, so any free gate will do.
            tracer.cell(LockedCell::new(&Mutex::new(0), &this.is_clean, contents));
        } else {
            // SAFETY: by the caller.
            unsafe { tracer.visit(this.value.get()) }
        }
    }
}
