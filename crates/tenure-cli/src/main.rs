//! The `tenure` program. Each command is a module with an `Arguments` type and a `run` function.

#![forbid(unsafe_code)]

mod exit;
mod report;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tools for Tenure, a precise, moving, generational garbage collector.
#[derive(Parser)]
#[command(name = "tenure", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Makes one HTML page from GC logs of Tenure or of the JDK
    Report(report::Arguments),
}

fn main() -> ExitCode {
    exit::status_of(match CommandLine::parse().command {
        Command::Report(arguments) => report::run(&arguments),
    })
}
