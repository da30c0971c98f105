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
    // One that is pending already is the host's.
    let were_pending = WRITE_SIGNALS.map(|signal| contains(&previous, signal) && is_pending(signal));
    let result = without_process_signal(file.as_raw_fd(), || write(&mut file));
    for (signal, was_pending) in WRITE_SIGNALS.into_iter().zip(were_pending) {
        if result.is_err() && !was_pending && is_pending(signal) {
            // SAFETY: The set is valid. The signal is blocked and pending, so the wait returns at once.
            unsafe { libc::sigwait(&signal_set(&[signal]), &mut 0) };
        }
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

fn contains(set: &libc::sigset_t, signal: c_int) -> bool {
    // SAFETY: The set is valid.
    unsafe { libc::sigismember(set, signal) == 1 }
}

fn is_pending(signal: c_int) -> bool {
    let mut pending = signal_set(&[]);
    // SAFETY: The call writes only to the set.
    unsafe { libc::sigpending(&mut pending) };
    contains(&pending, signal)
}

/// Linux sends the signals to the thread that writes, so blocking them there is enough.
#[cfg(target_os = "linux")]
fn without_process_signal<T>(_: c_int, write: impl FnOnce() -> T) -> T {
    write()
}

/// macOS sends `SIGPIPE` to the whole process, unless the open file says not to. That is the host's, so it is put back.
#[cfg(target_os = "macos")]
fn without_process_signal<T>(descriptor: c_int, write: impl FnOnce() -> T) -> T {
    // From <sys/fcntl.h>.
    const F_SETNOSIGPIPE: c_int = 73;
    const F_GETNOSIGPIPE: c_int = 74;
    // SAFETY: The descriptor is open, and only that one flag of it changes.
    let control = |command, value: c_int| unsafe { libc::fcntl(descriptor, command, value) };
    let is_changed = control(F_GETNOSIGPIPE, 0) == 0 && control(F_SETNOSIGPIPE, 1) == 0;
    let result = write();
    if is_changed {
        control(F_SETNOSIGPIPE, 0);
    }
    result
}

#[cfg(test)]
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

    #[test]
    fn a_failed_write_does_not_swallow_the_hosts_own_signal() {
        let test = || {
            let (reader, writer) = io::pipe().unwrap();
            drop(reader);
            // SAFETY: The signal stays blocked until this thread ends, and goes with it.
            unsafe {
                libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set(&[libc::SIGXFSZ]), null_mut());
                libc::raise(libc::SIGXFSZ);
            }
            write_directly(&writer, b"lost").is_err() && is_pending(libc::SIGXFSZ)
        };
        assert!(std::thread::spawn(test).join().unwrap());
    }
}
