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
    /// The pages that wait for the mutators to resume: the decorations of a warning at that time, and the lines.
    held: Vec<(String, String)>,
    is_asynchronous: bool,
}

impl Sink {
    /// If it `may_warn`, standard error hears of lost lines that the log could not tell of.
    pub fn open(spec: &LogSpec, may_warn: bool, is_asynchronous: bool) -> io::Result<Sink> {
        let directory = if names_process(spec) { std::env::current_dir().unwrap_or_default() } else { PathBuf::new() };
        Sink::open_in(directory, spec, may_warn, is_asynchronous)
    }

    fn open_in(directory: PathBuf, spec: &LogSpec, may_warn: bool, is_asynchronous: bool) -> io::Result<Sink> {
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
            held: Vec::new(),
            is_asynchronous,
        })
    }

    /// Keeps the page until the next `flush`.
    pub fn hold(&mut self, page: Page<'_>) {
        if page.is_empty() {
            return;
        }
        if self.generation != os::fork_generation() {
            self.go_on_in_child(page.spec());
        }
        self.held.push((page.warning_prefix(), page.into_text()));
    }

    /// A failure only loses lines: the program matters more than its log, and the next write may succeed.
    pub fn flush(&mut self) {
        // What a child has inherited is its parent's to write.
        for (warning_prefix, text) in self.held.drain(..).filter(|_| self.generation == os::fork_generation()) {
            if let Some(file) = &mut self.file {
                let _ = file.make_room();
            }
            let (outlet, file) = (Arc::clone(&self.outlet), self.file.as_ref().map(|file| Arc::clone(&file.file)));
            let message = Message { outlet, file, warning_prefix, text: text.into() };
            Process::current().backlogs.send(message, self.is_asynchronous);
        }
    }

    /// Waits until its lines have been written.
    pub fn finish(&mut self) {
        self.flush();
        // Each message in a backlog holds the outlet.
        if Arc::strong_count(&self.outlet) > 1 {
            Process::current().backlogs.finish(&self.outlet.destination);
        }
    }

    fn go_on_in_child(&mut self, spec: &LogSpec) {
        self.held.clear();
        let open = || Sink::open_in(self.directory.clone(), spec, self.may_warn, self.is_asynchronous);
        match names_process(spec).then(open) {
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
