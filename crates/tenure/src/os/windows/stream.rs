//! Writing from inside a pause.

use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle};

/// Writes without taking a standard stream's lock, which a stopped thread may hold.
pub fn write_directly(stream: impl AsHandle, bytes: &[u8]) -> io::Result<()> {
    // SAFETY: `stream` keeps the handle open, and the `File` is never dropped.
    ManuallyDrop::new(unsafe { File::from_raw_handle(stream.as_handle().as_raw_handle()) }).write_all(bytes)
}

/// As [`write_directly`], but it may write only the first bytes, and says how many.
pub fn write_some(stream: impl AsHandle, bytes: &[u8]) -> io::Result<usize> {
    // SAFETY: as above.
    ManuallyDrop::new(unsafe { File::from_raw_handle(stream.as_handle().as_raw_handle()) }).write(bytes)
}
