//! What a log needs to share its destination with other writers, and not to depend on its reader.

use std::fs::{File, TryLockError};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, FromRawFd};

use super::stream::write_some;

/// The most bytes that a pipe takes without mixing them with another writer's.
pub const ATOMIC_WRITE: usize = libc::PIPE_BUF;

/// As [`write_some`], but fails with `WouldBlock` unless it is sure not to wait for a reader.
pub fn write_at_once(stream: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    // SAFETY: `stream` keeps the descriptor open, and the `File` is never dropped.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(stream.as_fd().as_raw_fd()) });
    if file.metadata()?.is_file() { write_some(stream, bytes) } else { write_if_ready(&file, bytes) }
}

/// The descriptor's own `O_NONBLOCK` is shared with the host and with other processes, so it is left alone.
#[cfg(target_os = "linux")]
fn write_if_ready(file: &File, bytes: &[u8]) -> io::Result<usize> {
    use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};

    let descriptor = file.as_raw_fd();
    if file.metadata()?.file_type().is_socket() {
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        // SAFETY: the descriptor is open, and the pointer and length are those of a slice.
        let sent = unsafe { libc::send(descriptor, bytes.as_ptr().cast(), bytes.len(), flags) };
        return usize::try_from(sent).map_err(|_| io::Error::last_os_error());
    }
    let mut options = File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let own = options.open(format!("/proc/self/fd/{descriptor}")).map_err(|_| io::ErrorKind::WouldBlock)?;
    write_some(own, bytes)
}

#[cfg(not(target_os = "linux"))]
fn write_if_ready(_: &File, _: &[u8]) -> io::Result<usize> {
    Err(io::ErrorKind::WouldBlock.into())
}

/// Counts `file` among its writers until it is closed, and says whether it is the only one. Callers take turns.
pub fn join_writers(file: &File) -> bool {
    let is_alone = !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    // On a file system without locks, every writer seems to be alone.
    let _ = file.try_lock_shared();
    is_alone
}

/// Has `handler` run when the process exits normally, or the library is unloaded.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the C library runs the handler before it unmaps its code.
    unsafe { libc::atexit(handler) };
}
