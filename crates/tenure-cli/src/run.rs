//! `tenure run`: Scheme programs.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use tenure_scheme::{Error, Scheme, Source};

use crate::heap_flags::{self, HeapFlags};

#[derive(clap::Args)]
pub struct Arguments {
    /// Scheme files, run in order as one program
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What `(command-line)` gives after the first file's name
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
}

/// Gives the program's own exit status.
pub fn run(arguments: &Arguments, flags: &HeapFlags) -> anyhow::Result<ExitCode> {
    let builder = flags.builder()?;
    let sources = arguments.files.iter().map(Source::read).collect::<Result<Vec<_>, _>>()?;
    match Scheme::new(&heap_flags::build(builder)?).arguments(&arguments.arguments).run(sources) {
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Err(error.into()),
        outcome => Ok(outcome?.into()),
    }
}
