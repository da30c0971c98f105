//! How a program fails, as the embedder sees it.

use std::io;
use std::path::PathBuf;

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
