//! The lock cell: any mutable Rust value inside an object.

use std::cell::UnsafeCell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};

use super::Mutator;
use super::meter::Meter;
use crate::address::{Address, Span};
use crate::object::{LockedCell, Shape, Trace, Traced, Tracer, trace_erased};
use crate::sync::lock_unshielded;

/// The holder of a lock that is free, or that the marker is scanning.
const NOBODY: usize = 0;

/// Any mutable value inside an object, such as a `Vec<Gc>`.
/// The next pause after a write scans the whole value.
///
/// It is a mutex. No safepoint can pass while it is held, so waiting for it holds up nobody for long. It is not
/// poisoned by a panic, and taking it twice on one thread panics.
#[derive(Default)]
pub struct Lock<T> {
    /// It guards the value, and holds the number of the last marking cycle that saw it.
    gate: Mutex<u64>,
    /// The address of the state of the mutator that holds the gate. Written under the gate, and relaxed: a mutator
    /// finds its own address here only if it was the last to write.
    holder: AtomicUsize,
    /// Whether a pause may pass over the value.
    is_clean: AtomicBool,
    /// Whether the heap counts what the value owns.
    is_metered: bool,
    value: UnsafeCell<T>,
}

/// Access to the value of a [`Lock`].
pub struct LockGuard<'a, T> {
    cell: &'a Lock<T>,
    mutator: &'a Mutator,
    /// It reads the value, so it goes before the gate does.
    _meter: Option<Meter<'a>>,
    _held: Held<'a>,
}

/// Gives up the holder's name, and then the gate.
struct Held<'a> {
    holder: &'a AtomicUsize,
    _gate: MutexGuard<'a, u64>,
}

impl<'m, T: Trace<'m>> Lock<T> {
    /// A cell that holds `value`.
    pub fn new(value: T) -> Self {
        Self {
            gate: Mutex::new(0),
            holder: AtomicUsize::new(NOBODY),
            is_clean: AtomicBool::new(false),
            is_metered: false,
            value: UnsafeCell::new(value),
        }
    }

    fn as_cell(&self) -> LockedCell<'_> {
        let span = Span::at(Address::of(self.value.get()), size_of::<T>());
        // SAFETY: the value is a `T`, and is scanned only under the gate or in a pause.
        let contents = unsafe { Traced::new(span, trace_erased::<T>) };
        LockedCell::new(&self.gate, &self.is_clean, contents)
    }

    /// Takes the lock.
    ///
    /// # Panics
    /// If this thread holds it already.
    #[inline]
    #[track_caller]
    pub fn lock<'a>(&'a self, m: &'a Mutator) -> LockGuard<'a, T> {
        if self.holder.load(Relaxed) == Address::of(m.local()).get() {
            taken_twice();
        }
        self.guard(m, lock_unshielded(&self.gate))
    }

    /// Takes the lock; `None` if some thread holds it, this one included.
    #[inline]
    pub fn try_lock<'a>(&'a self, m: &'a Mutator) -> Option<LockGuard<'a, T>> {
        loop {
            match self.gate.try_lock() {
                Ok(gate) => return Some(self.guard(m, gate)),
                Err(TryLockError::Poisoned(gate)) => return Some(self.guard(m, gate.into_inner())),
                Err(TryLockError::WouldBlock) if self.holder.load(Relaxed) != NOBODY => return None,
                // The program must not see the marker's visits, which end by themselves.
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
            }
        }
    }

    #[inline]
    fn guard<'a>(&'a self, m: &'a Mutator, mut gate: MutexGuard<'a, u64>) -> LockGuard<'a, T> {
        self.holder.store(Address::of(m.local()).get(), Relaxed);
        if T::SHAPE.has_references() && m.barrier().is_marking {
            m.local().keep_contents(self.as_cell(), &mut gate);
        }
        // SAFETY: the gate is held for as long as the meter lasts, and the guard's loans end before it does.
        let meter = unsafe { Meter::start(m, self.is_metered, self.value.get()) };
        LockGuard { cell: self, mutator: m, _meter: meter, _held: Held { holder: &self.holder, _gate: gate } }
    }
}

#[cold]
#[track_caller]
fn taken_twice() -> ! {
    panic!("this thread holds the `Lock` already, and would wait for ever; drop the first guard, or use `try_lock`");
}

impl Drop for Held<'_> {
    #[inline]
    fn drop(&mut self) {
        self.holder.store(NOBODY, Relaxed);
    }
}

impl<T> Deref for LockGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the gate is held.
        unsafe { &*self.cell.value.get() }
    }
}

impl<'m, T: Trace<'m>> DerefMut for LockGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // The barrier runs before the borrow is handed out, so forgetting the guard skips nothing.
        if T::SHAPE.has_references() {
            self.mutator.barrier().before_cell_write(self.mutator.local(), self.cell.as_cell().card());
        }
        // SAFETY: the gate is held.
        unsafe { &mut *self.cell.value.get() }
    }
}

impl<T> fmt::Debug for Lock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").finish_non_exhaustive()
    }
}

impl<T: fmt::Debug> fmt::Debug for LockGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

// SAFETY: the value is reported as a cell, which the collector reads only under the gate or in a pause.
unsafe impl<'m, T: Trace<'m>> Trace<'m> for Lock<T> {
    type At<'a> = Lock<T::At<'a>>;
    const SHAPE: Shape = Shape::cell(T::SHAPE);

    #[inline]
    fn meter_cells(this: &mut Self) -> usize {
        this.is_metered = true;
        T::owned_bytes(this.value.get_mut())
    }

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller; everything in a `Lock` is behind a cell.
        tracer.cell(unsafe { &*this }.as_cell());
    }
}
