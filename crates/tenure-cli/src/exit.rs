//! How the program ends: status 0 for success, 1 for a failed run and 2 for bad usage.

use std::io::{self, Write};
use std::process::ExitCode;

/// An error in the command line that the argument parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadUsage(pub String);

/// The exit status that goes with [`BadUsage`]; the argument parser uses the same.
pub const BAD_USAGE: u8 = 2;

/// Prints a command's error, if it has one, and chooses the exit status.
pub fn status_of(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A reader such as `head` has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    // If standard error is closed too, only the status can tell.
    let _ = writeln!(io::stderr(), "error: {error:#}");
    if error.is::<BadUsage>() { ExitCode::from(BAD_USAGE) } else { ExitCode::FAILURE }
}
