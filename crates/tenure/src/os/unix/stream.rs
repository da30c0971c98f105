//! Writing from inside a pause.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Write};
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::ptr::null_mut;

/// What a write raises at a closed pipe and at the limit on file size. Either ends a process by default.
const WRITE_SIGNALS: [c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

/// Writes without taking a standard stream's lock, which a stopped thread may hold. A failure raises no signal.
pub fn write_directly(stream: impl AsFd, bytes: &[u8]) -> io::Result<()> {
    without_signals(stream, |file| file.write_all(bytes))
}

/// As [`write_directly`], but it may write only the first bytes, and says how many.
pub fn write_some(stream: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    without_signals(stream, |file| file.write(bytes))
}

fn without_signals<T>(stream: impl AsFd, write: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
    // SAFETY: `stream` keeps the descriptor open, and the `File` is never dropped.
    let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(stream.as_fd().as_raw_fd()) });
    let mut previous = signal_set(&[]);
    // SAFETY: Both sets are valid, and only this thread's mask changes.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set(&WRITE_SIGNALS), &mut previous) };
    let result = write(&mut file);
    if result.is_err() {
        WRITE_SIGNALS.into_iter().for_each(forget_if_pending);
    }
    // SAFETY: As above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous, null_mut()) };
    result
}

fn signal_set(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: A set is plain integers, and the calls write only to it.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn forget_if_pending(signal: c_int) {
    let mut pending = signal_set(&[]);
    // SAFETY: The sets are valid. The signal is blocked and pending, so the wait returns at once.
    unsafe {
        if libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 {
            libc::sigwait(&signal_set(&[signal]), &mut 0);
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_broken_pipe_is_an_error_even_where_its_signal_is_fatal() {
        let (stream, _peer) = UnixStream::pair().unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        // SAFETY: No handler is installed. This is how a C program starts; Rust's runtime ignores the signal.
        let previous = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let result = write_directly(&stream, b"lost");
        // SAFETY: As above.
        unsafe { libc::signal(libc::SIGPIPE, previous) };
        assert_eq!(result.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }
}
