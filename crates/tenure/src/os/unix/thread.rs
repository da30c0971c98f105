//! Threads, made with `pthread_create` itself.
//!
//! The standard library's would map a signal stack, and abort if that fails. They also take a process-wide lock as they
//! start and end, which a fork could leave locked.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::mem::zeroed;
use std::ptr::null_mut;

/// Scan and root callbacks, which are the host's, run on these stacks too. More takes address space. It is the default
/// of Rust's own threads.
const STACK_SIZE: usize = 2 << 20;
/// What a thread's own faults raise. Blocking one would end the process without a word to the host's crash handler.
const FAULTS: [c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

struct Start {
    name: &'static CStr,
    body: Box<dyn FnOnce() + Send>,
}

/// A thread that has been neither joined nor detached.
pub struct Handle(libc::pthread_t);

// SAFETY: any thread may join or detach another.
unsafe impl Send for Handle {}
// SAFETY: a shared handle allows nothing.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn spawn(name: &'static CStr, body: Box<dyn FnOnce() + Send>) -> io::Result<Self> {
        let start = Box::into_raw(Box::new(Start { name, body }));
        // SAFETY: the calls write only to these locals, and this thread's mask is put back. The new thread, if there is
        // one, owns `start`.
        unsafe {
            let (mut attributes, mut blocked, mut previous, mut thread) = (zeroed(), zeroed(), zeroed(), zeroed());
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstacksize(&mut attributes, STACK_SIZE);
            libc::sigfillset(&mut blocked);
            FAULTS.into_iter().for_each(|fault| _ = libc::sigdelset(&mut blocked, fault));
            // A thread inherits the mask, so it is never open to a signal, even for a moment.
            libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut previous);
            let error = libc::pthread_create(&mut thread, &attributes, run, start.cast());
            libc::pthread_sigmask(libc::SIG_SETMASK, &previous, null_mut());
            libc::pthread_attr_destroy(&mut attributes);
            if error != 0 {
                drop(Box::from_raw(start));
                return Err(io::Error::from_raw_os_error(error));
            }
            Ok(Self(thread))
        }
    }

    pub fn join(self) {
        // SAFETY: the handle is valid until it is joined or detached.
        let is_this_thread = unsafe { libc::pthread_equal(self.0, libc::pthread_self()) } != 0;
        // SAFETY: the thread is joinable, and not this one, for which musl would wait for ever.
        if is_this_thread || unsafe { libc::pthread_join(self.0, null_mut()) } != 0 {
            self.detach();
        }
    }

    pub fn detach(self) {
        // SAFETY: the thread is joinable.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// Runs `work` with any `pthread_cancel` of this thread put off, since that would unwind through a half-done change.
#[inline]
pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, previous: &mut c_int) -> c_int;
    }
    const DISABLE: c_int = if cfg!(target_os = "macos") { 0 } else { 1 };
    let mut previous = DISABLE;
    pthread_setcancelstate(DISABLE, &mut previous);
    let result = work();
    pthread_setcancelstate(previous, &mut 0);
    result
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` gave the box to this thread.
    let Start { name, body } = *unsafe { Box::from_raw(start.cast::<Start>()) };
    super::name_this_thread(name);
    body();
    null_mut()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_blocked(signal: c_int) -> bool {
        // SAFETY: the calls write only to the set.
        unsafe {
            let mut mask = zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            libc::sigismember(&mask, signal) == 1
        }
    }

    #[test]
    fn a_new_thread_takes_only_its_own_faults_and_its_creator_keeps_its_mask() {
        let signals = [libc::SIGTERM, libc::SIGCHLD, libc::SIGPROF, libc::SIGSEGV];
        let (before, (sender, receiver)) = (signals.map(is_blocked), std::sync::mpsc::channel());
        crate::os::spawn(c"test", move || sender.send(signals.map(is_blocked)).unwrap()).unwrap().join();
        assert_eq!(receiver.try_recv(), Ok([true, true, true, false]));
        assert_eq!(signals.map(is_blocked), before);
    }
}
