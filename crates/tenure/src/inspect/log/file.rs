//! A log's file, which other heaps, other processes and logrotate may be using too.
//!
//! Every write appends, so writers never overwrite each other, and a truncation leaves no hole. Opening and rotating
//! happen by [`Turn`]s. A writer learns of another's rotation from its own file being full, so it keeps no count.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::process::Process;
use crate::options::log::Rotation;
use crate::os::{self, turn::Turn};

pub(super) struct LogFile {
    pub file: Arc<File>,
    /// Absolute, in case the program changes its directory.
    pub path: PathBuf,
    rotation: Option<Rotation>,
    /// How many archives are known to have been made.
    archives: usize,
}

impl LogFile {
    /// What an earlier run left is archived if the log rotates, and else overwritten.
    pub fn open(path: PathBuf, rotation: Option<Rotation>) -> io::Result<LogFile> {
        // Opening a FIFO waits for its reader, which must not happen during a turn.
        let file = append_to(&path)?;
        if !file.metadata()?.is_file() {
            return Ok(LogFile { file, path, rotation: None, archives: 0 });
        }
        let _turn = wait_for_turn(&path);
        // A link such as `/dev/stderr` must keep its name.
        let rotation = rotation.filter(|_| !path.is_symlink());
        // Another heap may have rotated it meanwhile.
        let mut log = LogFile { file: append_to(&path)?, path, rotation, archives: 0 };
        let (is_alone, is_first) = (os::join_writers(&log.file), Process::current().is_first_use_of(&log.path));
        if is_alone && is_first && log.file.metadata()?.len() > 0 {
            match rotation {
                // In a directory that forbids renaming, the file just grows.
                Some(rotation) => drop(log.archive(rotation).and_then(|()| log.reopen())),
                None => _ = File::create(&log.path)?,
            }
        }
        Ok(log)
    }

    /// Moves on to a new file if this one is full. After a failure the old one stays open, and the next call tries again.
    pub fn make_room(&mut self) -> io::Result<()> {
        let Some(rotation) = self.rotation else { return Ok(()) };
        let is_full = |file: io::Result<fs::Metadata>| file.is_ok_and(|file| file.len() >= rotation.bytes as u64);
        if is_full(self.file.metadata())
            && let Some(_turn) = Turn::take(&self.path)
        {
            if is_full(fs::metadata(&self.path)) {
                self.archive(rotation)?;
            }
            self.reopen()?;
        }
        Ok(())
    }

    fn reopen(&mut self) -> io::Result<()> {
        self.file = append_to(&self.path)?;
        os::join_writers(&self.file);
        Ok(())
    }

    /// Renames the file to the first unused archive, or else to the oldest, whoever made that.
    fn archive(&mut self, rotation: Rotation) -> io::Result<()> {
        let name = |number: usize| self.path.with_added_extension(number.to_string());
        let time = |number| fs::metadata(name(number)).and_then(|archive| archive.modified()).ok();
        let unused = (self.archives..rotation.files).find(|&number| time(number).is_none());
        let number = unused.or_else(|| (0..rotation.files).min_by_key(|&number| time(number))).unwrap_or(0);
        // The file system's own clock is too coarse to order archives that follow each other closely.
        let _ = append_to(&self.path)?.set_modified(SystemTime::now());
        fs::rename(&self.path, name(number))?;
        self.archives = self.archives.max(number + 1);
        Ok(())
    }
}

fn append_to(path: &Path) -> io::Result<Arc<File>> {
    // Windows locks only a file that is open for reading, or for more than appending.
    File::options().append(true).read(cfg!(windows)).create(true).open(path).map(Arc::new)
}

/// Gives up after a while, since any program may lock a directory for as long as it likes.
fn wait_for_turn(log: &Path) -> Option<Turn> {
    for _ in 0..200 {
        match Turn::take(log) {
            None => os::sleep(Duration::from_millis(1)),
            turn => return turn,
        }
    }
    None
}
