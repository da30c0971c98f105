//! What a primitive may know of its thread and its program, apart from the machine.

use std::io;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use crate::clock;
use crate::error::Error;
use crate::port::Port;
use crate::symbols::Symbols;
use crate::sync::{Task, lock};

/// One for each thread.
pub struct Context {
    pub process: Arc<Process>,
    pub task: Arc<Task>,
    /// Whether the heap samples allocations.
    pub is_profiled: bool,
}

/// What the threads of one program share.
pub struct Process {
    pub symbols: Symbols,
    /// Standard input, output and error.
    pub standard_ports: [Arc<Port>; 3],
    pub command_line: Vec<String>,
    pub started: Duration,
    /// The names of the source files, once the program is expanded.
    pub files: OnceLock<Vec<String>>,
    output_files: Mutex<Vec<Weak<Port>>>,
}

impl Process {
    pub fn new(standard_ports: [Arc<Port>; 3], command_line: Vec<String>) -> Self {
        Process {
            symbols: Symbols::default(),
            standard_ports,
            command_line,
            started: clock::now(),
            files: OnceLock::new(),
            output_files: Mutex::default(),
        }
    }

    pub fn file_name(&self, file: u32) -> &str {
        &self.files.get().expect("set before any code runs")[file as usize]
    }

    /// Remembers an output file until the end of the program, without keeping it open.
    pub fn flush_at_exit(&self, port: &Arc<Port>) {
        let mut files = lock(&self.output_files);
        if files.len() == files.capacity() {
            files.retain(|file| file.strong_count() > 0);
        }
        files.push(Arc::downgrade(port));
    }

    /// Flushes the output files that are still open, then standard output and error.
    pub fn flush(&self) -> Result<(), Error> {
        let files: Vec<_> = lock(&self.output_files).iter().filter_map(Weak::upgrade).collect();
        let results: Vec<_> = files.iter().chain(&self.standard_ports[1..]).map(|port| port.flush()).collect();
        results.into_iter().collect::<io::Result<()>>().map_err(Error::Output)
    }
}
