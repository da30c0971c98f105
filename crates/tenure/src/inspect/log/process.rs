//! What the logs of one process share. A forked child starts afresh, since its parent writes the lines that wait.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use super::backlog::Backlogs;
use crate::os::{PerProcess, Shield};
use crate::sync::lock_unshielded;

#[derive(Default)]
pub(super) struct Process {
    pub backlogs: Backlogs,
    files: Mutex<HashSet<PathBuf>>,
}

impl Process {
    pub fn current() -> &'static Process {
        static CURRENT: LazyLock<PerProcess<Process>> = LazyLock::new(PerProcess::default);
        let _shield = Shield::new();
        &CURRENT
    }

    /// Whether no heap of this process has logged to the file before.
    pub fn is_first_use_of(&self, path: &Path) -> bool {
        lock_unshielded(&self.files).insert(path.to_owned())
    }
}
