//! A look at the address of each access that faults, ahead of whatever handled those before.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr::null_mut;
use std::sync::OnceLock;

/// macOS raises the second for memory that is mapped but inaccessible.
const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

struct Watch {
    look: fn(usize),
    previous: [libc::sigaction; 2],
}

static WATCH: OnceLock<Watch> = OnceLock::new();

/// Has `look` called, from now on, in the handler of each fault. Only the first call counts.
pub fn watch_faults(look: fn(address: usize)) {
    // SAFETY: the calls write only to these locals, and the handler finds the watch set.
    unsafe {
        let previous = SIGNALS.map(|signal| {
            let mut previous = zeroed();
            libc::sigaction(signal, null_mut(), &mut previous);
            previous
        });
        if WATCH.set(Watch { look, previous }).is_ok() {
            let mut action: libc::sigaction = zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (handle as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
            SIGNALS.into_iter().for_each(|signal| _ = libc::sigaction(signal, &action, null_mut()));
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, information: *mut libc::siginfo_t, context: *mut c_void) {
    type WithInformation = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let Some(Watch { look, previous }) = WATCH.get() else { return };
    let previous = &previous[usize::from(signal != SIGNALS[0])];
    // SAFETY: the system passes the information, and the flags say which kind of function the previous handler is.
    unsafe {
        look((*information).si_addr().addr());
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, null_mut());
                // It is delivered when this handler returns.
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                transmute::<usize, WithInformation>(handler)(signal, information, context);
            }
            handler => transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
