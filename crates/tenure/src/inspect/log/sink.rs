//! Where a log's text goes: a standard stream, or a file that may rotate.

use std::fs::{self, File};
use std::io;
use std::path::{self, PathBuf};

use super::decorations::{date_and_time, unix_time};
use crate::options::log::{LogSpec, Output, Rotation};
use crate::os;

pub(super) enum Sink {
    Stderr,
    Stdout,
    File(LogFile),
}

impl Sink {
    pub fn open(spec: &LogSpec) -> io::Result<Sink> {
        let pattern = match &spec.output {
            Output::Stderr => return Ok(Sink::Stderr),
            Output::Stdout => return Ok(Sink::Stdout),
            Output::File(pattern) => pattern,
        };
        let time = date_and_time(unix_time(), '_', '-');
        let name = pattern.replace("%p", &std::process::id().to_string()).replace("%t", &time);
        LogFile::create(&name, spec.rotation)
            .map(Sink::File)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot create the log file {name}: {error}")))
    }

    /// Ignores a failure: the program matters more than its log, and the next write may succeed.
    pub fn write(&mut self, text: &str) {
        let _ = match self {
            _ if text.is_empty() => Ok(()),
            Sink::Stderr => os::write_directly(io::stderr(), text.as_bytes()),
            Sink::Stdout => os::write_directly(io::stdout(), text.as_bytes()),
            Sink::File(file) => file.write(text),
        };
    }
}

pub(super) struct LogFile {
    file: File,
    /// Absolute, in case the program changes its directory.
    path: PathBuf,
    rotation: Option<Rotation>,
    /// Bytes since the last rotation.
    written: usize,
    next_archive: usize,
}

impl LogFile {
    fn create(name: &str, rotation: Option<Rotation>) -> io::Result<LogFile> {
        let path = path::absolute(name)?;
        let file = File::create(&path)?;
        // A device, a pipe or a link such as `/dev/stderr` must keep its name.
        let rotation = rotation.filter(|_| fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_file()));
        Ok(LogFile { file, path, rotation, written: 0, next_archive: 0 })
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        self.written += text.len();
        os::write_directly(&self.file, text.as_bytes())?;
        match self.rotation {
            Some(rotation) if self.written >= rotation.bytes => self.rotate(rotation),
            _ => Ok(()),
        }
    }

    /// After a failure the old file stays open, and the next write tries again.
    fn rotate(&mut self, rotation: Rotation) -> io::Result<()> {
        match fs::rename(&self.path, self.path.with_added_extension(self.next_archive.to_string())) {
            Ok(()) => self.next_archive = (self.next_archive + 1) % rotation.files,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        self.file = File::create(&self.path)?;
        self.written = 0;
        Ok(())
    }
}
