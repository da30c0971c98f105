//! What stands behind a `tenure_mutator`, and which thread may use it.
//!
//! C holds a mutator by its [`Context`], whose `binding` points at a [`Binding`]. While it is active, only its thread uses
//! that. While it is parked, whichever thread takes `holder` does.

use std::cell::{Cell, UnsafeCell};
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use tenure::__private::{CallbackThread, callback_thread_of, thread_key};
use tenure::raw::{self, Context, RootCallback};
use tenure::{Heap, Mutator, Parked};

use crate::error::{Error, Result, Status, required};
use crate::exit;

/// The `holder` of a mutator that is active or detached, and of one that an exiting thread is tidying.
const NOT_PARKED: u64 = 0;
const BEING_TIDIED: u64 = u64::MAX;

tenure::__private::lasting::local! {
    /// The mutator that is active on this thread, which is how a call on any other is refused.
    static CURRENT: Cell<*mut Context> = const { Cell::new(null_mut()) };
}

pub struct Binding {
    context: *mut Context,
    /// The key of the thread that parked it.
    holder: AtomicU64,
    /// The key of the last thread that noted it down for its exit.
    pub noted_by: AtomicU64,
    state: UnsafeCell<State>,
}

// SAFETY: one thread at a time uses the state, and a mutator that is active stays on its thread.
unsafe impl Send for Binding {}
// SAFETY: as above.
unsafe impl Sync for Binding {}

#[derive(Default)]
struct State {
    /// Whether its exiting thread has yet to wait for those who read its frames, since another mutator was active.
    may_be_read: bool,
    /// With the address of its data. Dropped first, so that it is never called after the detach.
    root_callback: Option<(RootCallback, usize)>,
    active: Option<Mutator>,
    parked: Option<Parked>,
}

impl Binding {
    /// # Safety
    /// The context is from [`attach`], and is not detached during `'a`.
    unsafe fn of<'a>(context: NonNull<Context>) -> &'a Self {
        // SAFETY: by the caller.
        unsafe { &*(*context.as_ptr()).binding.cast() }
    }

    /// For the thread that may use the state.
    fn callback_thread(&self) -> &CallbackThread {
        // SAFETY: the state holds the mutator.
        unsafe { callback_thread_of(self.context) }
    }

    /// If this thread, which is exiting, was the last to park the mutator: forgets its frames if the newest `is_dead`, and
    /// its root callback if the data is.
    pub fn forget_roots(&self, is_dead: impl Fn(usize) -> bool, is_last_call: bool) {
        if self.holder.compare_exchange(thread_key(), BEING_TIDIED, Acquire, Relaxed).is_err() {
            return;
        }
        // SAFETY: it is parked, and this thread holds it. A pause may be reading the frames' address.
        let (state, frames) = unsafe { (&mut *self.state.get(), AtomicPtr::from_ptr(&raw mut (*self.context).frames)) };
        let loses_frames = is_dead(frames.load(Relaxed).addr());
        let loses_callback = state.root_callback.as_ref().is_some_and(|&(_, data)| is_dead(data));
        if loses_frames {
            frames.store(null_mut(), Relaxed);
        }
        self.callback_thread().is_alive.fetch_and(!is_last_call, Relaxed);
        self.callback_thread().is_lost.fetch_or(loses_callback, Relaxed);
        if loses_frames || loses_callback || state.may_be_read {
            // Entering waits out any pause or marker that is still reading this stack.
            let parked = state.parked.as_mut().expect("it is parked");
            state.may_be_read = parked.enter(|_| drop(state.root_callback.take_if(|_| loses_callback))).is_err();
            if !state.may_be_read {
                self.callback_thread().is_lost.store(false, Relaxed);
            }
        }
        self.holder.store(thread_key(), Release);
    }

    /// Makes this thread the one that may use a parked mutator, and returns the key of the thread that parked it.
    fn take(&self) -> Result<u64> {
        // Acquire pairs with the releases in `park` and `forget_roots`.
        loop {
            match self.holder.fetch_update(Acquire, Relaxed, |holder| (holder != BEING_TIDIED).then_some(NOT_PARKED)) {
                Ok(NOT_PARKED) => {
                    return Err(Error::new(
                        Status::WrongThread,
                        "the mutator is active already; call tenure_park first",
                    ));
                }
                Ok(holder) => return Ok(holder),
                Err(_) if !CURRENT.get().is_null() => return Err(Error::already_active()),
                Err(_) => std::thread::yield_now(),
            }
        }
    }
}

#[inline(always)]
fn current<'a>(m: *mut Context) -> Result<(&'a Binding, &'a mut State)> {
    let context = required("m", NonNull::new(m))?;
    if m != CURRENT.get() {
        return Err(Error::new(Status::WrongThread, "the mutator is not active on this thread; call tenure_unpark"));
    }
    // SAFETY: only `attach` and `unpark` make a context current, and detaching ends that. Only the active thread uses the
    // state, and the callbacks that may run meanwhile use no mutator.
    unsafe { Ok((Binding::of(context), &mut *Binding::of(context).state.get())) }
}

/// Lends the mutator to `work`, if it is active on this thread.
#[inline(always)]
pub fn with_mutator<R>(m: *mut Context, work: impl FnOnce(&mut Mutator) -> Result<R>) -> Result<R> {
    work(current(m)?.1.active.as_mut().expect("the current mutator is active"))
}

/// Runs the host's code from inside a call that has borrowed the mutator, so that any use of it there is refused.
pub fn without_mutator<R>(work: impl FnOnce() -> R) -> R {
    let current = CURRENT.replace(null_mut());
    let result = work();
    // If the work has left another active, the library refuses this one from now on.
    if CURRENT.get().is_null() {
        CURRENT.set(current);
    }
    result
}

pub fn attach(heap: &Heap) -> Result<*mut Context> {
    exit::watch()?;
    let mutator = heap.attach()?;
    let context = raw::context(&mutator).as_ptr();
    let state = UnsafeCell::new(State { active: Some(mutator), ..State::default() });
    let binding = Binding { context, holder: NOT_PARKED.into(), noted_by: 0.into(), state };
    // SAFETY: the mutator is active, and these words are its owner's.
    unsafe {
        (*context).binding = Arc::into_raw(Arc::new(binding)).cast_mut().cast();
        (*context).user_data = null_mut();
    }
    CURRENT.set(context);
    Ok(context)
}

pub fn detach(m: *mut Context) -> Result<()> {
    let (binding, state) = current(m)?;
    binding.callback_thread().is_alive.store(false, Relaxed);
    CURRENT.set(null_mut());
    let state = std::mem::take(state);
    // SAFETY: it was current, so it is active, and its binding is the `Arc` from `attach`.
    unsafe {
        (*m).frames = null_mut();
        Arc::decrement_strong_count((*m).binding.cast::<Binding>());
    }
    drop(state);
    Ok(())
}

/// The mutator that is active on this thread, or null.
pub fn active() -> *mut Context {
    CURRENT.get()
}

pub fn park(m: *mut Context) -> Result<()> {
    let (binding, state) = current(m)?;
    // SAFETY: it is active, and its binding is the `Arc` from `attach`.
    unsafe {
        let has_roots = !(*m).frames.is_null() || state.root_callback.is_some();
        if has_roots && binding.noted_by.load(Relaxed) != thread_key() {
            let shared = (*m).binding.cast::<Binding>();
            Arc::increment_strong_count(shared);
            exit::note_parked(Arc::from_raw(shared));
        }
    }
    CURRENT.set(null_mut());
    state.parked = state.active.take().map(Mutator::park);
    binding.holder.store(thread_key(), Release);
    Ok(())
}

/// # Safety
/// The context is from [`attach`], and has not been detached.
pub unsafe fn unpark(context: NonNull<Context>) -> Result<()> {
    exit::watch()?;
    // SAFETY: by the caller.
    let binding = unsafe { Binding::of(context) };
    let holder = binding.take()?;
    // SAFETY: this thread has taken it.
    let state = unsafe { &mut *binding.state.get() };
    let refusal = if binding.callback_thread().is_lost.load(Relaxed) {
        Error::new(Status::WrongThread, "the mutator's root callback belonged to a thread that this process lacks")
    } else {
        match state.parked.take().expect("it is parked").unpark() {
            Ok(mutator) => {
                state.active = Some(mutator);
                binding.callback_thread().is_alive.store(state.root_callback.is_some(), Relaxed);
                CURRENT.set(context.as_ptr());
                return Ok(());
            }
            Err(parked) => {
                state.parked = Some(parked);
                Error::already_active()
            }
        }
    };
    binding.holder.store(holder, Release);
    Err(refusal)
}

/// # Safety
/// As for [`RootCallback::new`]. The callback reads `data`.
pub unsafe fn set_root_callback(
    m: *mut Context,
    report: Option<impl Fn(&mut raw::Scanner<'_>) + Send + 'static>,
    data: usize,
) -> Result<()> {
    let (binding, state) = current(m)?;
    let mutator = state.active.as_ref().expect("the current mutator is active");
    // SAFETY: the flags last as long as the heap, and after that no callback is called.
    let callback_thread: &'static CallbackThread = unsafe { callback_thread_of(m) };
    state.root_callback = report.map(|report| {
        let unless_broken = move |scanner: &mut raw::Scanner<'_>| {
            if !callback_thread.is_lost.load(Relaxed) {
                report(scanner);
            }
        };
        // SAFETY: by the caller.
        (unsafe { RootCallback::new(mutator, unless_broken) }, data)
    });
    binding.callback_thread().is_alive.store(state.root_callback.is_some(), Relaxed);
    Ok(())
}
