//! The right to open or rotate a log: a lock on its directory, where the system has those.

use std::fs::{File, TryLockError};
use std::path::Path;

pub struct Turn(Option<File>);

impl Turn {
    /// `None` if it is another's turn.
    pub fn take(log: &Path) -> Option<Turn> {
        match log.parent().and_then(|directory| File::open(directory).ok()) {
            Some(directory) if matches!(directory.try_lock(), Err(TryLockError::WouldBlock)) => None,
            directory => Some(Turn(directory)),
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough, if another thread has forked meanwhile.
        let _ = self.0.as_ref().map(File::unlock);
    }
}
