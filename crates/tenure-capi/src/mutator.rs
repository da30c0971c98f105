//! Threads, and the slow paths of the header's inline functions.
//!
//! C holds a mutator by its [`Context`], whose `binding` points at the [`Thread`] that owns it.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::sync::Mutex;

use tenure::raw::{self, Context, RootCallback};
use tenure::{Heap, Mutator, OutOfMemory, Parked};

use crate::error::{Error, Result, Status, guard, required, status};
use crate::types::slot_kind;

/// What C's mutator owns.
struct Thread {
    /// `Some` exactly while it is active, and used only on that thread.
    active: Cell<Option<Active>>,
    /// `Some` while it is parked. Whoever takes it becomes the active thread.
    parked: Mutex<Option<(Parked, Option<RootCallback>)>>,
}

pub struct Active {
    /// Dropped first, so that it is never called after the detach.
    pub root_callback: Option<RootCallback>,
    pub mutator: Mutator,
}

thread_local! {
    /// The mutator that is active on this thread, which is how a call on any other is refused.
    static CURRENT: Cell<*mut Context> = const { Cell::new(null_mut()) };
}

/// # Safety
/// The context is from `tenure_attach`, and is not detached during `'a`.
unsafe fn thread_of<'a>(context: NonNull<Context>) -> &'a Thread {
    // SAFETY: by the caller.
    unsafe { &*(*context.as_ptr()).binding.cast() }
}

fn current<'a>(m: *mut Context) -> Result<&'a Thread> {
    let context = required("m", NonNull::new(m))?;
    if m != CURRENT.get() {
        return Err(Error::new(Status::WrongThread, "the mutator is not active on this thread; call tenure_unpark"));
    }
    // SAFETY: only `tenure_attach` and `tenure_unpark` make a context current, and detaching ends that.
    Ok(unsafe { thread_of(context) })
}

/// Lends the mutator to `work`, if it is active on this thread.
#[inline(always)]
pub fn with_active<R>(m: *mut Context, work: impl FnOnce(&mut Active) -> Result<R>) -> Result<R> {
    // SAFETY: only the active thread uses the cell, and the callbacks that may run meanwhile use no mutator.
    work(unsafe { &mut *current(m)?.active.as_ptr() }.as_mut().expect("the current mutator is active"))
}

/// As [`with_active`].
#[inline(always)]
pub fn with_mutator<R>(m: *mut Context, work: impl FnOnce(&mut Mutator) -> Result<R>) -> Result<R> {
    with_active(m, |active| work(&mut active.mutator))
}

#[unsafe(no_mangle)]
extern "C" fn tenure_attach(heap: Option<&Heap>) -> *mut Context {
    let attach = || {
        let mutator = required("heap", heap)?.attach()?;
        let context = raw::context(&mutator).as_ptr();
        let active = Cell::new(Some(Active { root_callback: None, mutator }));
        // SAFETY: the mutator is active, and these words are its owner's.
        unsafe {
            (*context).binding = Box::into_raw(Box::new(Thread { active, parked: Mutex::default() })).cast();
            (*context).user_data = null_mut();
        }
        CURRENT.set(context);
        Ok(context)
    };
    guard(attach).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn tenure_detach(m: *mut Context) -> Status {
    status(|| {
        current(m)?;
        CURRENT.set(null_mut());
        // SAFETY: it was current, so it is active, and its binding is the box from `tenure_attach`.
        unsafe {
            (*m).frames = null_mut();
            drop(Box::from_raw((*m).binding.cast::<Thread>()));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenure_park(m: *mut Context) -> Status {
    status(|| {
        let thread = current(m)?;
        let Active { root_callback, mutator } = thread.active.take().expect("the current mutator is active");
        CURRENT.set(null_mut());
        *thread.parked.lock().expect("nothing panics under the lock") = Some((mutator.park(), root_callback));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_unpark(m: *mut Context) -> Status {
    status(|| {
        // SAFETY: by the caller.
        let thread = unsafe { thread_of(required("m", NonNull::new(m))?) };
        let lock = || thread.parked.lock().expect("nothing panics under the lock");
        let is_not_parked = || Error::new(Status::WrongThread, "the mutator is active already; call tenure_park first");
        // Unparking may wait for a pause, which a thread that waits for the lock could hold up.
        let (parked, root_callback) = lock().take().ok_or_else(is_not_parked)?;
        match parked.unpark() {
            Ok(mutator) => thread.active.set(Some(Active { root_callback, mutator })),
            Err(parked) => {
                *lock() = Some((parked, root_callback));
                return Err(Error::already_active());
            }
        }
        CURRENT.set(m);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenure_safepoint_slow(m: *mut Context) -> Status {
    status(|| with_mutator(m, |m| Ok(m.safepoint()?)))
}

#[unsafe(no_mangle)]
extern "C" fn tenure_reserve(m: *mut Context, bytes: usize) -> Status {
    status(|| with_mutator(m, |m| Ok(m.reserve(bytes)?)))
}

fn collect(m: *mut Context, how: fn(&mut Mutator)) -> Status {
    status(|| {
        with_mutator(m, |m| {
            how(m);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenure_collect(m: *mut Context) -> Status {
    collect(m, Mutator::collect)
}

#[unsafe(no_mangle)]
extern "C" fn tenure_collect_young(m: *mut Context) -> Status {
    collect(m, Mutator::collect_young)
}

#[inline(always)]
fn allocate(
    m: *mut Context,
    size: usize,
    how: impl FnOnce(&mut Mutator) -> std::result::Result<NonNull<u8>, OutOfMemory>,
) -> *mut c_void {
    let allocate = |m: &mut Mutator| {
        // The header passes the largest size for an array whose own would overflow.
        if size != usize::MAX && (size == 0 || !size.is_multiple_of(8)) {
            let message = format!("an object's size must be a positive multiple of 8, and {size} is not");
            return Err(Error::new(Status::BadArgument, message));
        }
        Ok(how(m)?.as_ptr().cast())
    };
    guard(|| with_mutator(m, allocate)).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_alloc_slow(m: *mut Context, size: usize) -> *mut c_void {
    // SAFETY: the caller makes an object of the memory.
    allocate(m, size, |m| unsafe { raw::allocate_bytes(m, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_try_alloc_slow(m: *mut Context, size: usize) -> *mut c_void {
    // SAFETY: as above.
    allocate(m, size, |m| unsafe { raw::try_allocate_bytes(m, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_log_overwritten(m: *mut Context, slot: *mut c_void, kind: u32) -> Status {
    status(|| {
        let (context, slot) = (required("m", NonNull::new(m))?, required("slot", NonNull::new(slot))?);
        // SAFETY: by the caller.
        unsafe { raw::log_overwritten(context, slot.as_ptr(), slot_kind(kind, Status::BadArgument)?) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_log_card(m: *mut Context, slot: *mut c_void) -> Status {
    status(|| {
        // SAFETY: by the caller.
        unsafe { raw::log_card(required("m", NonNull::new(m))?, required("slot", NonNull::new(slot))?.as_ptr()) };
        Ok(())
    })
}
