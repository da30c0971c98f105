//! `tenure report`: files in and a file out, around the `tenure-report` crate.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tenure_report::{Error, Input, MAX_RUNS, Summary};

use crate::exit::BadUsage;

/// The arguments of `tenure report`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Logs written by -Xlog:gc*; a rotated set is joined, others are laid side by side, and - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// Where to write the page [default: standard output, or LOG.html if that is a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Reads every log, and only then writes the page.
pub fn run(Arguments { logs, output }: &Arguments) -> anyhow::Result<()> {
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

    let size = logs.iter().filter_map(|log| fs::metadata(log).ok()).map(|metadata| metadata.len()).sum();
    let progress = ProgressBar::new(size)
        .with_style(ProgressStyle::with_template("{bar:24} {bytes}/{total_bytes}")?)
        .with_finish(ProgressFinish::AndClear);
    let inputs = logs.iter().map(|log| open(log, &progress).with_context(|| log.display().to_string()));
    let runs = match tenure_report::read_logs(inputs.collect::<anyhow::Result<Vec<_>>>()?) {
        Err(Error::TooManyRuns) if logs.len() > MAX_RUNS => {
            bail!(BadUsage(format!("{} logs were named, and at most {MAX_RUNS} runs fit on a page", logs.len())))
        }
        outcome => outcome?,
    };
    progress.finish_and_clear();
    for run in &runs {
        run.warnings.iter().try_for_each(|warning| writeln!(io::stderr(), "warning: {}: {warning}", run.name))?;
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

fn open(path: &Path, progress: &ProgressBar) -> anyhow::Result<Input<'static>> {
    Ok(if is_dash(path) {
        Input::open("standard input", io::stdin())?
    } else {
        Input::open(&path.display().to_string(), progress.wrap_read(File::open(path)?))?
    })
}
