//! The `tenure` program. Each command is a module with an `Arguments` type and a `run` function.

#![forbid(unsafe_code)]

mod bench;
mod exit;
mod heap_flags;
mod report;
mod run;
mod stress;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use heap_flags::HeapFlags;

/// Tools for Tenure, a precise, moving, generational garbage collector.
#[derive(Parser)]
#[command(name = "tenure", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a Scheme program
    #[command(after_help = heap_flags::HELP)]
    Run(run::Arguments),
    /// Runs the benchmark workloads
    #[command(after_help = heap_flags::HELP)]
    Bench(bench::Arguments),
    /// Makes one HTML page from GC logs, heap dumps or an allocation profile
    Report(report::Arguments),
    /// Checks the collectors against a model, with random programs
    #[command(after_help = heap_flags::HELP)]
    Stress(stress::Arguments),
}

fn main() -> ExitCode {
    let (flags, other_arguments) = HeapFlags::split(std::env::args_os());
    exit::status_of(match CommandLine::parse_from(other_arguments).command {
        Command::Run(arguments) => match run::run(&arguments, &flags) {
            Ok(status) => return status,
            Err(error) => Err(error),
        },
        Command::Bench(arguments) => bench::run(&arguments, &flags),
        Command::Report(arguments) => flags.refuse("report").and_then(|()| report::run(&arguments)),
        Command::Stress(arguments) => stress::run(&arguments, &flags),
    })
}
