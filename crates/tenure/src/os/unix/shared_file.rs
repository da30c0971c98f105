//! A mapped file that other processes read, in a temporary directory that other users can write to.
//!
//! Each step guards against what may be there already:
//!
//! 1. Open the directory without following a link, and check that only we can write to it. Work relative to it.
//! 2. Open the file without following a link, and without truncating it.
//! 3. Lock it. Another heap may hold the lock, or a process that has our id in another namespace.
//! 4. Check that it is a plain file with one name, and only then truncate it.
//! 5. Write every page before mapping, so that a full disk is an error and not a `SIGBUS`.

use std::ffi::{CStr, CString, c_int, c_uint};
use std::fs::{DirBuilder, File};
use std::io;
use std::mem::zeroed;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use super::stream::write_directly;
use super::{READ_WRITE, check, map, page_size, pointer, release};

/// The directory, named `prefix` and then the user's name, in the place where the JVM's tools look.
pub fn shared_directory(prefix: &str) -> io::Result<PathBuf> {
    // On Linux they ignore `TMPDIR`.
    let temporary = if cfg!(target_os = "linux") { PathBuf::from("/tmp") } else { std::env::temp_dir() };
    Ok(temporary.join(format!("{prefix}{}", user_name())))
}

fn user_id() -> libc::uid_t {
    // SAFETY: A query without side effects.
    unsafe { libc::geteuid() }
}

/// The effective user's name, or its number where it has none, as is common in a container.
fn user_name() -> String {
    let mut strings = vec![0; 16 << 10];
    let mut found = std::ptr::null_mut();
    // SAFETY: The call writes only to its arguments. If it finds the user, the name is a C string in `strings`.
    unsafe {
        let mut entry = zeroed();
        libc::getpwuid_r(user_id(), &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
        if found.is_null() { user_id().to_string() } else { CStr::from_ptr(entry.pw_name).to_string_lossy().into() }
    }
}

/// A locked, mapped file, removed on drop. A given byte is accessed either as part of a word or as a byte.
pub struct SharedFile {
    mapped: Range<usize>,
    _entry: Entry,
}

/// A name that we own, and the open file whose lock says so.
struct Entry {
    directory: File,
    name: CString,
    file: File,
}

impl SharedFile {
    /// Creates the file with `contents` and zeros to the end of a page. If it is in use, the error is `WouldBlock`.
    pub fn create(directory: &Path, name: &str, contents: &[u8]) -> io::Result<SharedFile> {
        let entry = Entry::claim(open_own_directory(directory)?, CString::new(name)?, libc::O_CREAT)?;
        let mut pages = contents.to_vec();
        pages.resize(contents.len().next_multiple_of(page_size()), 0);
        entry.file.set_len(0)?;
        write_directly(&entry.file, &pages)?;
        // SAFETY: The system chooses the address.
        let start = unsafe { map(0, pages.len(), READ_WRITE, libc::MAP_SHARED, entry.file.as_raw_fd()) }?;
        Ok(SharedFile { mapped: start..start + pages.len(), _entry: entry })
    }

    /// Removes the files of processes that ended without doing so, as a starting JVM does. A name is a process's id, and
    /// perhaps a dash and a number. The lock protects the file of a process in another namespace.
    pub fn remove_stale(directory: &Path) -> io::Result<()> {
        let names = std::fs::read_dir(directory)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let own = open_own_directory(directory)?;
        for name in names {
            let (process, number) = name.split_once('-').unwrap_or((&name, "1"));
            if number.parse::<u32>().is_ok() && process.parse().is_ok_and(has_ended) {
                drop(Entry::claim(own.try_clone()?, CString::new(name)?, 0));
            }
        }
        Ok(())
    }

    /// The aligned word at `offset`.
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset < self.mapped.len() && offset.is_multiple_of(size_of::<u64>()));
        // SAFETY: The word is aligned, mapped for as long as `self`, and accessed only atomically.
        unsafe { AtomicU64::from_ptr(pointer(self.mapped.start + offset).cast()) }
    }

    /// Stores `bytes` at `offset`, one by one.
    pub fn store_bytes(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.mapped.len());
        for (address, &byte) in (self.mapped.start + offset..).zip(bytes) {
            // SAFETY: The byte is mapped, and accessed only atomically.
            unsafe { AtomicU8::from_ptr(pointer(address).cast()) }.store(byte, Ordering::Relaxed);
        }
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        // SAFETY: This is the whole mapping, and every borrow of it has ended.
        unsafe { release(self.mapped.clone()) }
    }
}

fn has_ended(process: libc::pid_t) -> bool {
    // SAFETY: Signal 0 is not sent; the call only looks for the process.
    process > 0
        && check(unsafe { libc::kill(process, 0) }).is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

fn open_own_directory(path: &Path) -> io::Result<File> {
    if let Err(error) = DirBuilder::new().mode(0o755).create(path)
        && error.kind() != io::ErrorKind::AlreadyExists
    {
        return Err(error);
    }
    let directory = File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path)?;
    let metadata = directory.metadata()?;
    if metadata.uid() != user_id() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "other users can write to its directory"));
    }
    Ok(directory)
}

impl Entry {
    fn claim(directory: File, name: CString, creation: c_int) -> io::Result<Entry> {
        let flags = libc::O_RDWR | creation | libc::O_NOFOLLOW | libc::O_CLOEXEC;
        // SAFETY: The name is a C string, and nothing else owns the new descriptor.
        let file = unsafe {
            File::from_raw_fd(check(libc::openat(directory.as_raw_fd(), name.as_ptr(), flags, 0o600 as c_uint))?)
        };
        // SAFETY: The descriptor is open. The JVM tests for this kind of lock, which `File::try_lock` does not promise.
        check(unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) })?;
        let metadata = file.metadata()?;
        match metadata.nlink() {
            // Its last owner removed it between our opening and our locking.
            0 => Entry::claim(directory, name, creation),
            1 if metadata.is_file() => Ok(Entry { directory, name, file }),
            _ => Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is not a plain file with one name")),
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // SAFETY: The name is a C string, and the descriptor is open.
        unsafe { libc::unlinkat(self.directory.as_raw_fd(), self.name.as_ptr(), 0) };
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_stale_file_is_replaced_and_a_live_one_is_left_alone() {
        let root = tempfile::tempdir().unwrap();
        let (directory, path) = (root.path().join("own"), root.path().join("own/1"));
        let first = SharedFile::create(&directory, "1", b"first").unwrap();
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o077, 0);
        assert_eq!(SharedFile::create(&directory, "1", b"second").err().unwrap().kind(), io::ErrorKind::WouldBlock);
        assert!(fs::read(&path).unwrap().starts_with(b"first\0"));
        drop(first);
        assert!(!path.exists());

        fs::write(&path, vec![7; 3 * page_size()]).unwrap();
        let _third = SharedFile::create(&directory, "1", b"third").unwrap();
        assert_eq!(fs::read(&path).unwrap().len(), page_size());
    }

    #[test]
    fn only_the_unlocked_files_of_dead_processes_are_removed() {
        let root = tempfile::tempdir().unwrap();
        let (directory, dead, alive) = (root.path().join("own"), i32::MAX, std::process::id());
        let _elsewhere = SharedFile::create(&directory, &format!("{dead}-3"), b"x").unwrap();
        for name in [format!("{dead}"), format!("{dead}-2"), format!("{alive}"), format!("{dead}-notes")] {
            fs::write(directory.join(name), "x").unwrap();
        }
        SharedFile::remove_stale(&directory).unwrap();
        let left = [format!("{dead}-3"), format!("{alive}"), format!("{dead}-notes")];
        assert!(left.iter().all(|name| directory.join(name).exists()));
        assert_eq!(fs::read_dir(&directory).unwrap().count(), left.len());
    }

    #[test]
    fn links_and_open_directories_are_refused_and_nothing_is_overwritten() {
        let root = tempfile::tempdir().unwrap();
        let [directory, alias, precious] = ["own", "alias", "precious"].map(|name| root.path().join(name));
        drop(SharedFile::create(&directory, "1", b"x").unwrap());
        fs::write(&precious, "kept").unwrap();
        symlink(&precious, directory.join("2")).unwrap();
        assert!(SharedFile::create(&directory, "2", b"x").is_err());
        fs::hard_link(&precious, directory.join("3")).unwrap();
        assert!(SharedFile::create(&directory, "3", b"x").is_err());
        symlink(&directory, &alias).unwrap();
        assert!(SharedFile::create(&alias, "1", b"x").is_err());
        fs::set_permissions(&directory, Permissions::from_mode(0o775)).unwrap();
        assert!(SharedFile::create(&directory, "1", b"x").is_err());
        assert_eq!(fs::read_to_string(precious).unwrap(), "kept");
    }
}
