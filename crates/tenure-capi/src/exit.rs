//! Clearing up after a thread that exits.
//!
//! The host's own key destructors may still use the thread's mutator, so the work is in two parts. The *first* comes as
//! early as can be, and forgets the frames that have died with the thread's calls. The *last* comes as late as can be, and
//! detaches what is still attached. The thread-locals that calls need have no destructors, so they work until then.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tenure::__private::{is_on_own_stack, thread_key};

#[cfg(target_env = "musl")]
pub use self::system::note_cancel_state;
pub use self::system::watch;
use crate::binding::{self, Binding};
use crate::error::{self, waiting_status};

tenure::__private::lasting::local! {
    /// The mutators that this thread has parked with frames or a root callback. Some may have moved on since.
    static PARKED: RefCell<ManuallyDrop<Vec<Arc<Binding>>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

pub fn note_parked(binding: Arc<Binding>) {
    PARKED.with_borrow_mut(|parked| {
        if parked.len() == parked.capacity() {
            parked.retain(|old| Arc::strong_count(old) > 1 && old.noted_by.load(Relaxed) == thread_key());
            parked.sort_unstable_by_key(Arc::as_ptr);
            parked.dedup_by_key(|old| Arc::as_ptr(old));
            let kept = parked.len();
            parked.reserve(kept);
        }
        binding.noted_by.store(thread_key(), Relaxed);
        parked.push(binding);
    });
}

fn first_part() {
    // The thread's calls began about as deep as this one. Further up lie its thread-locals, which are still alive.
    let marker = 0u8;
    let here = std::hint::black_box(&raw const marker).addr();
    let is_dead = |address: usize| address < here + 512 && is_on_own_stack(address);
    waiting_status(|| {
        let active = binding::active();
        // SAFETY: an active mutator's frames are its thread's to change.
        unsafe {
            if !active.is_null() && is_dead((*active).frames.addr()) {
                (*active).frames = null_mut();
            }
        }
        PARKED.with_borrow(|parked| parked.iter().for_each(|binding| binding.forget_roots(is_dead, false)));
        Ok(())
    });
}

fn last_part() {
    waiting_status(|| {
        let active = binding::active();
        let detached = if active.is_null() { Ok(()) } else { binding::detach(active) };
        let parked = PARKED.with_borrow_mut(|parked| std::mem::take(&mut **parked));
        parked.iter().for_each(|binding| binding.forget_roots(is_on_own_stack, true));
        detached
    });
    error::forget_last();
}

#[cfg(unix)]
mod system {
    use std::cell::Cell;
    use std::ffi::c_void;
    use std::io;
    use std::ptr::{dangling, without_provenance};
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::{AcqRel, Acquire};

    use crate::error::{Error, Result, Status};

    /// How often the C library goes round a thread's keys, in ascending order: `PTHREAD_DESTRUCTOR_ITERATIONS`.
    const ROUNDS: usize = 4;

    /// Its destructor shows that the thread was being watched before the first round, and so is called in all of them.
    struct Witness;

    impl Drop for Witness {
        fn drop(&mut self) {}
    }

    thread_local! {
        static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
        static CALLS: Cell<usize> = const { Cell::new(0) };
        static WITNESS: Witness = const { Witness };
        static MAY_HAVE_COME_LATE: Cell<bool> = const { Cell::new(false) };
    }

    /// Under musl the witness is a key too, and proves nothing. But a thread that is exiting has cancellation disabled
    /// there. This comes before the library disables it.
    #[cfg(target_env = "musl")]
    pub fn note_cancel_state() {
        unsafe extern "C" {
            safe fn pthread_setcancelstate(state: i32, previous: &mut i32) -> i32;
        }
        const DISABLE: i32 = 1;
        if !IS_WATCHED.get() {
            let mut previous = DISABLE;
            pthread_setcancelstate(DISABLE, &mut previous);
            pthread_setcancelstate(previous, &mut 0);
            MAY_HAVE_COME_LATE.set(previous == DISABLE);
        }
    }

    /// Has this thread cleared up after when it exits.
    #[inline]
    pub fn watch() -> Result<()> {
        if IS_WATCHED.get() { Ok(()) } else { start_watching() }
    }

    #[cold]
    fn start_watching() -> Result<()> {
        tenure::__private::stay_loaded();
        let _ = WITNESS.try_with(|_| ());
        key().and_then(|key| set(key, dangling())).map_err(|error| {
            Error::new(Status::SystemError, format_args!("cannot set a key to learn of this thread's exit: {error}"))
        })?;
        IS_WATCHED.set(true);
        Ok(())
    }

    fn check(result: i32) -> io::Result<()> {
        if result == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(result)) }
    }

    fn create_key(destructor: unsafe extern "C" fn(*mut c_void)) -> io::Result<libc::pthread_key_t> {
        let mut key = 0;
        // SAFETY: the call writes only to `key`, and the library stays loaded.
        check(unsafe { libc::pthread_key_create(&mut key, Some(destructor)) }).map(|()| key)
    }

    fn delete_key(key: libc::pthread_key_t) {
        // SAFETY: the callers' keys are their own.
        unsafe { libc::pthread_key_delete(key) };
    }

    fn set(key: libc::pthread_key_t, value: *const c_void) -> io::Result<()> {
        // SAFETY: the key is one of ours.
        check(unsafe { libc::pthread_setspecific(key, value) })
    }

    /// It is made without a lock, which a fork could leave held.
    fn key() -> io::Result<libc::pthread_key_t> {
        static KEY: AtomicUsize = AtomicUsize::new(usize::MAX);
        if KEY.load(Acquire) == usize::MAX {
            let fresh = create_key(in_each_round)?;
            // Publishes the key to the loads here.
            if KEY.compare_exchange(usize::MAX, fresh as usize, AcqRel, Acquire).is_err() {
                delete_key(fresh);
            }
        }
        Ok(KEY.load(Acquire) as libc::pthread_key_t)
    }

    extern "C" fn in_each_round(_: *mut c_void) {
        let calls = CALLS.replace(CALLS.get() + 1) + 1;
        if calls == 1 {
            super::first_part();
        }
        let has_come_early = WITNESS.try_with(|_| ()).is_err() && !MAY_HAVE_COME_LATE.get();
        let rounds = if has_come_early { ROUNDS } else { ROUNDS - 1 };
        // ThreadSanitizer drops the thread's state early in the last round, and crashes in any call after that.
        let rounds = rounds - usize::from(tenure::__private::has_race_detector());
        let comes_again =
            key().is_ok_and(|key| if calls < rounds { set(key, dangling()).is_ok() } else { go_last(key) });
        if !comes_again {
            super::last_part();
        }
    }

    /// Moves behind the host's keys in this round, if that matters: a new key is nearly always the highest.
    fn go_last(own: libc::pthread_key_t) -> bool {
        extern "C" fn after_the_others(value: *mut c_void) {
            delete_key(value.addr() as libc::pthread_key_t);
            super::last_part();
        }
        if crate::binding::active().is_null() {
            return false;
        }
        let Ok(last) = create_key(after_the_others) else { return false };
        let is_set = last > own && set(last, without_provenance(last as usize)).is_ok();
        if !is_set {
            delete_key(last);
        }
        is_set
    }
}

#[cfg(windows)]
mod system {
    struct Watcher;

    impl Drop for Watcher {
        fn drop(&mut self) {
            // Threads that `ExitProcess` has killed may have been in a pause, or holding a lock.
            if !tenure::__private::is_process_ending() {
                super::first_part();
                super::last_part();
            }
        }
    }

    thread_local!(static WATCHER: Watcher = const { Watcher });

    /// Has this thread cleared up after when it exits.
    pub fn watch() -> crate::error::Result<()> {
        let _ = WATCHER.try_with(|_| ());
        Ok(())
    }
}
