//! The embedder's entry: it sets up a program's streams and runs it.

use std::fmt;
use std::io::{self, IsTerminal, Read, Write};
use std::sync::Arc;

use tenure::{Heap, Mutator};

use crate::context::Process;
use crate::error::Error;
use crate::port::{Flush, Input, Port, Stream};
use crate::source::Source;
use crate::vm::thread::{EndHook, Runtime};

/// An interpreter for one program. Unless told otherwise, it uses the process's standard streams.
pub struct Scheme {
    heap: Heap,
    input: Box<dyn Read + Send>,
    output: Stream,
    errors: Stream,
    arguments: Vec<String>,
    end_hook: Option<EndHook>,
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
            end_hook: None,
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
        Scheme { end_hook: Some(Box::new(inspect)), ..self }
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
        Runtime::run(self.heap, Process::new(ports, command_line), sources, self.end_hook)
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
