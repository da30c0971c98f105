//! What a log needs to share its destination with other writers, and not to depend on its reader.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_TYPE_DISK, GetFileType, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

pub use super::loader::at_exit;
use super::stream::write_some;

/// The default size of a pipe's buffer.
pub const ATOMIC_WRITE: usize = 4096;

/// As [`write_some`], but fails with `WouldBlock` unless it is sure not to wait for a reader.
pub fn write_at_once(stream: impl AsHandle, bytes: &[u8]) -> io::Result<usize> {
    // SAFETY: `stream` keeps the handle open.
    let is_file = unsafe { GetFileType(stream.as_handle().as_raw_handle()) } == FILE_TYPE_DISK;
    if is_file { write_some(stream, bytes) } else { Err(io::ErrorKind::WouldBlock.into()) }
}

/// Counts `file` among its writers until it is closed, and says whether it is the only one.
pub fn join_writers(file: &File) -> bool {
    // A lock forbids writing, so it is on a byte that no log reaches. This is the high half of its offset.
    const FAR: u32 = 1 << 30;
    let lock = |flags| {
        let mut place = OVERLAPPED::default();
        // SAFETY: the handle is open and synchronous, so the call does not keep `place`, which is plain integers.
        unsafe {
            place.Anonymous.Anonymous.OffsetHigh = FAR;
            LockFileEx(file.as_raw_handle(), flags | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &mut place) != 0
        }
    };
    let is_alone = lock(LOCKFILE_EXCLUSIVE_LOCK);
    if is_alone {
        // SAFETY: the handle is open.
        unsafe { UnlockFile(file.as_raw_handle(), 0, FAR, 1, 0) };
    }
    lock(0);
    is_alone
}
