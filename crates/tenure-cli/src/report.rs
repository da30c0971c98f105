//! `tenure report`: files in and a file out, around the `tenure-report` crate.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tenure_report::{MAX_RUNS, Run, Summary};

use crate::exit::BadUsage;

/// The arguments of `tenure report`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Logs written by -Xlog:gc*; several are laid side by side, and - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// Where to write the page [default: standard output, or LOG.html if that is a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Reads every log, and only then writes the page.
pub fn run(Arguments { logs, output }: &Arguments) -> anyhow::Result<()> {
    if logs.len() > MAX_RUNS {
        bail!(BadUsage(format!("{} logs were named, and at most {MAX_RUNS} fit on a page", logs.len())));
    }
    let output = match output {
        Some(path) => Some(path.clone()).filter(|path| !is_dash(path)),
        None if !io::stdout().is_terminal() => None,
        None if is_dash(&logs[0]) => Some("gc.html".into()),
        None => Some(logs[0].with_added_extension("html")),
    };
    if let Some(output) = &output
        && output.is_file()
        && logs.iter().any(|log| log.is_file() && same_file::is_same_file(log, output).unwrap_or(false))
    {
        bail!(BadUsage(format!("the page would overwrite the log {}; name another file with -o", output.display())));
    }

    let mut runs = Vec::new();
    for log in logs {
        runs.extend(read(log).with_context(|| log.display().to_string())?);
    }
    let page = tenure_report::page(&runs)?;
    let Some(output) = output else {
        return io::stdout().write_all(page.as_bytes()).context("cannot write to standard output");
    };
    fs::write(&output, page).with_context(|| format!("cannot write {}", output.display()))?;
    for run in &runs {
        writeln!(io::stderr(), "{}: {}", run.name, Summary::of(run))?;
    }
    Ok(writeln!(io::stderr(), "wrote {}", output.display())?)
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn read(log: &Path) -> anyhow::Result<Vec<Run>> {
    if is_dash(log) {
        return Ok(tenure_report::read_log("standard input", io::stdin().lock())?);
    }
    let file = File::open(log)?;
    let progress = ProgressBar::new(file.metadata()?.len())
        .with_style(ProgressStyle::with_template("{bar:24} {bytes}/{total_bytes}")?)
        .with_finish(ProgressFinish::AndClear);
    Ok(tenure_report::read_log(&log.display().to_string(), progress.wrap_read(file))?)
}
