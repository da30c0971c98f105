//! Where one heap's log goes: a standard stream, or a file that may rotate.

use std::io;
use std::path::{self, PathBuf};
use std::sync::Arc;

use super::decorations::date_and_time;
use super::file::LogFile;
use super::outlet::{Destination, Message, Outlet};
use super::page::Page;
use super::process::Process;
use crate::options::log::{LogSpec, Output};
use crate::os;

pub(super) struct Sink {
    outlet: Arc<Outlet>,
    file: Option<LogFile>,
    /// What a relative path starts from, should a forked child need a file of its own.
    directory: PathBuf,
    may_warn: bool,
    /// That of the process which last used it.
    generation: u64,
}

impl Sink {
    /// If it `may_warn`, standard error hears of lost lines that the log could not tell of.
    pub fn open(spec: &LogSpec, may_warn: bool) -> io::Result<Sink> {
        let directory = if names_process(spec) { std::env::current_dir().unwrap_or_default() } else { PathBuf::new() };
        Sink::open_in(directory, spec, may_warn)
    }

    fn open_in(directory: PathBuf, spec: &LogSpec, may_warn: bool) -> io::Result<Sink> {
        let (destination, file) = match &spec.output {
            Output::Stderr => (Destination::Stderr, None),
            Output::Stdout => (Destination::Stdout, None),
            Output::File(pattern) => {
                let name = expand_file_name(pattern);
                let file = path::absolute(directory.join(&name)).and_then(|path| LogFile::open(path, spec.rotation));
                let file = file.map_err(|error| {
                    io::Error::new(error.kind(), format!("cannot create the log file {name}: {error}"))
                })?;
                (Destination::File(file.path.clone()), Some(file))
            }
        };
        Ok(Sink {
            outlet: Outlet::new(destination, may_warn),
            file,
            directory,
            may_warn,
            generation: os::fork_generation(),
        })
    }

    /// A failure only loses lines: the program matters more than its log, and the next write may succeed.
    pub fn write(&mut self, page: Page<'_>, is_asynchronous: bool) {
        if page.is_empty() {
            return;
        }
        if self.generation != os::fork_generation() {
            self.go_on_in_child(page.spec());
        }
        if let Some(file) = &mut self.file {
            let _ = file.make_room();
        }
        let (outlet, file) = (Arc::clone(&self.outlet), self.file.as_ref().map(|file| Arc::clone(&file.file)));
        let warning_prefix = page.warning_prefix();
        let message = Message { outlet, file, warning_prefix, text: page.into_text().into() };
        Process::current().backlogs.send(message, is_asynchronous);
    }

    /// Waits until its lines have been written.
    pub fn finish(&self) {
        // Each message in a backlog holds the outlet.
        if Arc::strong_count(&self.outlet) > 1 {
            Process::current().backlogs.finish(&self.outlet.destination);
        }
    }

    fn go_on_in_child(&mut self, spec: &LogSpec) {
        match names_process(spec).then(|| Sink::open_in(self.directory.clone(), spec, self.may_warn)) {
            Some(Ok(own)) => *self = own,
            // The parent's losses are the parent's to say.
            _ => self.outlet = Outlet::new(self.outlet.destination.clone(), self.may_warn),
        }
        self.generation = os::fork_generation();
    }
}

/// Puts the process's id for `%p`, and the time for `%t`.
pub(crate) fn expand_file_name(pattern: &str) -> String {
    pattern.replace("%p", &os::process_id().to_string()).replace("%t", &date_and_time(os::unix_time(), '_', '-'))
}

fn names_process(spec: &LogSpec) -> bool {
    matches!(&spec.output, Output::File(pattern) if pattern.contains("%p"))
}

impl Drop for Sink {
    fn drop(&mut self) {
        if !os::HAS_FILES || self.generation != os::fork_generation() {
            return;
        }
        self.finish();
        self.outlet.confess();
    }
}
