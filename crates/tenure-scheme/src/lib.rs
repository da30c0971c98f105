//! An R7RS Scheme on Tenure's safe API: the reference embedding.
//!
//! ```
//! use tenure_scheme::{Scheme, Source};
//!
//! let heap = tenure::Heap::builder().max_heap(32 << 20).build()?;
//! let program = Source::new("sum.scm", "(exit (apply + (map square '(1 2 3))))");
//! assert_eq!(Scheme::new(&heap).run([program])?, 14);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To learn the API from the source, read `value.rs` (objects and NaN-boxed values), `vm/thread.rs` (roots,
//! safepoints, blocking, out of memory), `vm/execute.rs` (a loop that cannot collect), `symbols.rs` (a weak table) and
//! `port.rs` (finalization and external memory).

#![forbid(unsafe_code)]

mod clock;
mod compile;
mod datum;
mod expand;
mod fault;
mod number;
mod port;
mod primitives;
mod printer;
mod reader;
mod symbols;
mod sync;
mod value;
mod vm;

use std::fmt;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure::{Heap, Mutator};

use crate::port::{Flush, Input, Port, Stream};

/// Why a program did not run to its end.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A source file could not be read.
    #[error("cannot read {}: {reason}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        reason: io::Error,
    },
    /// The program is malformed. None of it ran.
    #[error("{file}:{line}: {message}")]
    #[non_exhaustive]
    Syntax {
        /// The name of the source.
        file: String,
        /// Counted from 1.
        line: u32,
        /// What is wrong there.
        message: String,
    },
    /// The program did not handle a condition, which may be an exhausted heap or stack. Holds the message and, a line
    /// each, the innermost calls.
    #[error("{0}")]
    Uncaught(String),
    /// Standard output was closed, or output could not be flushed at the end.
    #[error("cannot write the program's output: {0}")]
    Output(io::Error),
    /// The system refused the program its first thread.
    #[error("cannot start a thread for the program: {0}")]
    Thread(io::Error),
    /// A thread of the interpreter panicked.
    #[error("the interpreter has a bug: one of its threads panicked")]
    Panic,
}

/// A named piece of a program.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Messages call the text `name`, and `include` takes paths relative to it.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Source { name: name.into(), text: text.into() }
    }

    /// Reads a UTF-8 file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|reason| Error::Unreadable { path: path.into(), reason })?;
        Ok(Source::new(path.display().to_string(), text))
    }
}

/// An interpreter for one program. Unless told otherwise, it uses the process's standard streams.
pub struct Scheme {
    heap: Heap,
    input: Box<dyn Read + Send>,
    output: Stream,
    errors: Stream,
    arguments: Vec<String>,
    epilogue: Option<vm::Epilogue>,
}

impl fmt::Debug for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheme").field("heap", &self.heap).field("arguments", &self.arguments).finish_non_exhaustive()
    }
}

impl Scheme {
    /// An interpreter whose values live in `heap`.
    pub fn new(heap: &Heap) -> Self {
        let flush = if io::stdout().is_terminal() { Flush::EachLine } else { Flush::WhenFull };
        let (output, errors) = (Stream::output(io::stdout(), flush), Stream::output(io::stderr(), Flush::EachWrite));
        Scheme {
            heap: heap.clone(),
            input: Box::new(io::stdin()),
            output,
            errors,
            arguments: Vec::new(),
            epilogue: None,
        }
    }

    /// Replaces standard input.
    pub fn input(self, input: impl Read + Send + 'static) -> Self {
        Scheme { input: Box::new(input), ..self }
    }

    /// Replaces standard output.
    pub fn output(self, output: impl Write + Send + 'static) -> Self {
        Scheme { output: Stream::output(output, Flush::WhenFull), ..self }
    }

    /// As [`output`](Self::output), but it gets each write at once, for someone who is watching.
    pub fn unbuffered_output(self, output: impl Write + Send + 'static) -> Self {
        Scheme { output: Stream::output(output, Flush::EachWrite), ..self }
    }

    /// Replaces standard error.
    pub fn errors(self, errors: impl Write + Send + 'static) -> Self {
        Scheme { errors: Stream::output(errors, Flush::EachWrite), ..self }
    }

    /// Sets what `(command-line)` gives after the name of the first source.
    pub fn arguments(self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Scheme { arguments: arguments.into_iter().map(Into::into).collect(), ..self }
    }

    /// Has `inspect` look at the heap when the program ends, however it does, for a profile or a dump. The program's
    /// global variables stay alive until then, and so does the stack of a thread that ends it early.
    pub fn at_end(self, inspect: impl FnOnce(&mut Mutator) + Send + 'static) -> Self {
        Scheme { epilogue: Some(Box::new(inspect)), ..self }
    }

    /// Runs `sources`, in order, as one program, and gives its exit status. Output is flushed however it ends.
    ///
    /// The program has threads of its own, and this one waits. If it is active in the same heap, wrap the call in
    /// [`tenure::Mutator::blocking`].
    ///
    /// On wasm32 it runs on this thread instead, which must not be active in any heap, and can start no other.
    pub fn run(self, sources: impl IntoIterator<Item = Source>) -> Result<u8, Error> {
        let sources: Vec<_> = sources.into_iter().collect();
        let command_line = sources.first().map(|first| first.name.clone()).into_iter().chain(self.arguments).collect();
        let output = Port::new(self.output, true);
        let input = Input::from_source(Prompted { input: self.input, output: Arc::clone(&output) }, true);
        let ports = [Port::new(Stream::Input(input), true), output, Port::new(self.errors, true)];
        vm::Runtime::run(self.heap, ports, command_line, sources, self.epilogue)
    }
}

/// Input that shows pending output, such as a prompt, before it waits.
struct Prompted {
    input: Box<dyn Read + Send>,
    output: Arc<Port>,
}

impl Read for Prompted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A failure leaves the output in its buffer, so the next write or the last flush reports it.
        let _ = self.output.flush();
        self.input.read(buffer)
    }
}
