//! The open end of a log, and the count of the lines that it has lost.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::os;

/// Where lines go. Outlets with the same destination share a backlog.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Destination {
    Stderr,
    Stdout,
    File(PathBuf),
}

/// Whether a write may wait for a reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Never,
    AsLongAsItTakes,
}

/// The lines of one event, on their way out.
#[derive(Clone)]
pub(super) struct Message {
    pub outlet: Arc<Outlet>,
    /// Open, if the destination is a file.
    pub file: Option<Arc<File>>,
    /// The decorations of a warning at the moment of these lines.
    pub warning_prefix: String,
    pub text: Vec<u8>,
}

/// One heap's use of a destination.
pub(super) struct Outlet {
    pub destination: Destination,
    /// Whether the heap's warnings go to standard error.
    may_warn: bool,
    /// The lines that were lost since that was last said.
    lost: AtomicUsize,
    /// Whether the last byte written was not a line's end.
    is_in_line: AtomicBool,
}

impl Outlet {
    pub fn new(destination: Destination, may_warn: bool) -> Arc<Outlet> {
        Arc::new(Outlet { destination, may_warn, lost: AtomicUsize::new(0), is_in_line: AtomicBool::new(false) })
    }

    pub fn lose(&self, text: &[u8]) {
        self.lost.fetch_add(text.iter().filter(|&&byte| byte == b'\n').count(), Relaxed);
    }

    /// Tells standard error of the losses that the log itself will not get to say.
    pub fn confess(&self) {
        let lost = self.lost.swap(0, Relaxed);
        if lost == 0 || !self.may_warn {
            return;
        }
        let name = match &self.destination {
            Destination::Stderr => "on standard error".into(),
            Destination::Stdout => "on standard output".into(),
            Destination::File(path) => path.display().to_string(),
        };
        let warning = format!("tenure: {lost} lines of the log {name} were lost: they could not be written\n");
        let _ = os::write_at_once(io::stderr(), warning.as_bytes());
    }
}

impl Message {
    pub fn size(&self) -> usize {
        size_of::<Message>() + self.warning_prefix.capacity() + self.text.capacity()
    }

    /// Writes the lines, after a warning of any that were lost, and keeps only what would have to wait.
    pub fn write(&mut self, wait: Wait, progress: impl Fn()) {
        let outlet = &*self.outlet;
        let lost = outlet.lost.swap(0, Relaxed);
        if lost > 0 {
            let line_end = if outlet.is_in_line.load(Relaxed) { "\n" } else { "" };
            let warning =
                format!("{line_end}{}{lost} lines were lost: they could not be written\n", self.warning_prefix);
            if let Err((_, error)) = self.write_all(warning.as_bytes(), wait, &progress) {
                outlet.lost.fetch_add(lost, Relaxed);
                return self.stop_at(0, &error);
            }
        }
        match self.write_all(&self.text, wait, &progress) {
            Ok(()) => self.text.clear(),
            Err((written, error)) => self.stop_at(written, &error),
        }
    }

    fn stop_at(&mut self, written: usize, error: &io::Error) {
        self.text.drain(..written);
        if error.kind() != io::ErrorKind::WouldBlock {
            self.outlet.lose(&std::mem::take(&mut self.text));
        }
        // A reader such as `head` leaves on purpose.
        if error.kind() == io::ErrorKind::BrokenPipe && self.file.is_none() {
            self.outlet.lost.store(0, Relaxed);
        }
    }

    /// An error comes with the number of bytes that were written before it.
    fn write_all(&self, bytes: &[u8], wait: Wait, progress: &impl Fn()) -> Result<(), (usize, io::Error)> {
        let mut written = 0;
        while written < bytes.len() {
            match self.write_once(whole_lines(&bytes[written..]), wait) {
                Ok(0) => return Err((written, io::ErrorKind::WriteZero.into())),
                Ok(count) => {
                    written += count;
                    self.outlet.is_in_line.store(bytes[written - 1] != b'\n', Relaxed);
                    progress();
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // The host has made its stream non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && wait == Wait::AsLongAsItTakes => {
                    os::sleep(std::time::Duration::from_millis(5));
                }
                Err(error) => return Err((written, error)),
            }
        }
        Ok(())
    }

    fn write_once(&self, bytes: &[u8], wait: Wait) -> io::Result<usize> {
        macro_rules! write_to {
            ($stream:expr) => {
                if wait == Wait::Never { os::write_at_once($stream, bytes) } else { os::write_some($stream, bytes) }
            };
        }
        match (&self.file, &self.outlet.destination) {
            (Some(file), _) => write_to!(&**file),
            (None, Destination::Stdout) => write_to!(io::stdout()),
            (None, _) => write_to!(io::stderr()),
        }
    }
}

/// As many of the first lines as no other writer's can come between.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    let most = &bytes[..bytes.len().min(os::ATOMIC_WRITE)];
    most.iter().rposition(|&byte| byte == b'\n').map_or(bytes, |end| &bytes[..=end])
}
