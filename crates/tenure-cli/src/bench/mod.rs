//! `tenure bench`: the workloads of `benchmarks/hotspot`, on the safe API.
//!
//! One workload runs in this process. Several run one after another, each in a child process as on the JVM, so that
//! none inherits another's memory or has it counted in its peak.

mod beside;
mod catalog;
mod figures;
mod measure;
mod process;
mod stalls;
mod table;
mod workloads;

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::exit::{BAD_USAGE, BadUsage};
use crate::heap_flags::HeapFlags;
use catalog::Workload;
use figures::Figures;

/// Keeps every count within the 31 bits that the Java versions have for it.
const MAX_SCALE: f64 = 200.0;

/// The arguments of `tenure bench`.
#[derive(clap::Args)]
pub struct Arguments {
    /// The workloads to run; all of them if none is named. Without -Xmx, each gets a heap of three times its live data
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<Workload>,
    #[command(flatten)]
    size: RunSize,
    /// Print one line of JSON for each workload instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args, Clone, Copy)]
struct RunSize {
    /// Threads, each with its own copy of the workload
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// Multiplies the live data and the work
    #[arg(long, value_name = "K", default_value_t = 1.0, allow_negative_numbers = true, value_parser = parse_scale)]
    scale: f64,
    /// Untimed runs, at a tenth of the scale, before the timed one
    #[arg(long, value_name = "W", default_value_t = 1, allow_negative_numbers = true)]
    warmup: u32,
    /// Keep this many each of weak entries, finalizers, roots and objects with `Drop` alive during the timed run
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    beside: u32,
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|scale| *scale > 0.0 && *scale <= MAX_SCALE);
    scale.ok_or_else(|| format!("expected a number above 0 and at most {MAX_SCALE}"))
}

/// Runs the workloads, and prints each one's figures as it ends.
pub fn run(arguments: &Arguments, flags: &HeapFlags) -> anyhow::Result<()> {
    let (builder, log_outputs) = (flags.builder()?, flags.log_outputs()?);
    let workloads = if arguments.workloads.is_empty() { &catalog::ALL[..] } else { &arguments.workloads };
    if workloads.len() > 1
        && let Some(file) = log_outputs.iter().find(|output| !is_stream(output) && !output.contains("%p"))
    {
        writeln!(
            io::stderr(),
            "warning: each workload's log replaces the last in {file}; put %p in the name to keep all"
        )?;
    }
    let progress = progress_bar(workloads.len(), &log_outputs);
    for (index, workload) in workloads.iter().enumerate() {
        progress.set_message(workload.name);
        let figures = match workloads {
            [_] => measure::measure(workload, arguments.size, builder.clone()).context(workload.name)?,
            _ => measure_in_child(workload, arguments.size, flags, &progress)?,
        };
        let line = match (arguments.json, index) {
            (true, _) => serde_json::to_string(&figures)?,
            (false, 0) => format!("{}\n{}", table::heading(&figures), table::row(&figures)),
            (false, _) => table::row(&figures),
        };
        progress.suspend(|| writeln!(io::stdout(), "{line}")).context("cannot write to standard output")?;
        progress.inc(1);
    }
    Ok(())
}

fn is_stream(log_output: &str) -> bool {
    ["", "stdout", "stderr"].contains(&log_output)
}

/// Draws on standard error if that is a terminal, unless a log may be written there.
fn progress_bar(workloads: usize, log_outputs: &[String]) -> ProgressBar {
    if log_outputs.iter().any(|output| is_stream(output)) {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {msg} ({elapsed})");
    let bar = ProgressBar::new(workloads as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

fn measure_in_child(
    workload: &Workload,
    size: RunSize,
    flags: &HeapFlags,
    progress: &ProgressBar,
) -> anyhow::Result<Figures> {
    let name = workload.name;
    let child = Command::new(std::env::current_exe().context("cannot find this program's own file")?)
        .args(["bench", name, "--json"])
        .args([format!("--threads={}", size.threads), format!("--scale={}", size.scale)])
        .args([format!("--warmup={}", size.warmup), format!("--beside={}", size.beside)])
        .args(flags.as_slice())
        // While this process draws a bar, the child must not see the terminal and draw another.
        .stderr(if progress.is_hidden() { Stdio::inherit() } else { Stdio::piped() })
        .output()
        .with_context(|| format!("cannot start a process for {name}"))?;
    progress.suspend(|| io::stderr().write_all(&child.stderr))?;
    match child.status.code() {
        Some(0) => {}
        Some(code) if code == i32::from(BAD_USAGE) => bail!(BadUsage(format!("{name} cannot run with these flags"))),
        _ => bail!("{name} failed ({})", child.status),
    }
    // A log on standard output has its lines before and after the figures.
    let mut figures = None;
    for line in String::from_utf8_lossy(&child.stdout).lines() {
        match serde_json::from_str(line) {
            Ok(parsed) => figures = Some(parsed),
            Err(_) => writeln!(io::stdout(), "{line}")?,
        }
    }
    figures.with_context(|| format!("{name} printed no figures"))
}
