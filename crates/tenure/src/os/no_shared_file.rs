//! For a system on which no counters are published. WebAssembly cannot map a file, and the JVM's tools find a Windows
//! process's counters through a named section, which Tenure does not create.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "counters are published only on Linux and macOS")
}

/// Always fails.
pub fn shared_directory(_prefix: &str) -> io::Result<PathBuf> {
    Err(unsupported())
}

/// A mapped file that other processes read. There are none here.
pub enum SharedFile {}

impl SharedFile {
    pub fn create(_directory: &Path, _name: &str, _contents: &[u8]) -> io::Result<SharedFile> {
        Err(unsupported())
    }

    pub fn remove_stale(_directory: &Path) -> io::Result<()> {
        Err(unsupported())
    }

    pub fn word(&self, _offset: usize) -> &AtomicU64 {
        match *self {}
    }

    pub fn store_bytes(&self, _offset: usize, _bytes: &[u8]) {
        match *self {}
    }
}
