//! `tenure report`: files in and a file out, around the `tenure-report` crate.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tenure_report::{Error, Format, Input, MAX_RUNS, Summary};

use crate::exit::BadUsage;

/// The arguments of `tenure report`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Logs written by -Xlog:gc*; a rotated set is joined, others are laid side by side, and - is standard input.
    /// Or a heap dump, two dumps to compare, or an allocation profile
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
    let inputs = inputs.collect::<anyhow::Result<Vec<_>>>()?;
    let made = match inputs[0].format() {
        Format::Dump => page_of_dumps(inputs),
        Format::Profile => page_of_profile(inputs),
        _ => page_of_logs(inputs),
    };
    progress.finish_and_clear();
    let Page { html: page, warnings, summaries } = made?;
    warnings.iter().try_for_each(|warning| writeln!(io::stderr(), "warning: {warning}"))?;
    let Some(output) = output else {
        return io::stdout().write_all(page.as_bytes()).context("cannot write to standard output");
    };
    fs::write(&output, page).with_context(|| format!("cannot write {}", output.display()))?;
    summaries.iter().try_for_each(|summary| writeln!(io::stderr(), "{summary}"))?;
    Ok(writeln!(io::stderr(), "wrote {}", output.display())?)
}

/// A page, and the lines that are said of it on standard error.
struct Page {
    html: String,
    warnings: Vec<String>,
    summaries: Vec<String>,
}

fn page_of_logs(inputs: Vec<Input<'_>>) -> anyhow::Result<Page> {
    let count = inputs.len();
    let runs = match tenure_report::read_logs(inputs) {
        Err(Error::TooManyRuns) if count > MAX_RUNS => {
            bail!(BadUsage(format!("{count} logs were named, and at most {MAX_RUNS} runs fit on a page")))
        }
        outcome => outcome?,
    };
    let warnings = runs.iter().flat_map(|run| run.warnings.iter().map(|warning| format!("{}: {warning}", run.name)));
    let summaries = runs.iter().map(|run| format!("{}: {}", run.name, Summary::of(run))).collect();
    Ok(Page { html: tenure_report::page(&runs)?, warnings: warnings.collect(), summaries })
}

fn page_of_dumps(inputs: Vec<Input<'_>>) -> anyhow::Result<Page> {
    if inputs.len() > 2 {
        bail!(BadUsage(format!(
            "{} files were named; a page shows one heap dump, or the growth between two",
            inputs.len()
        )));
    }
    let mut dumps = inputs.into_iter().map(tenure_report::read_dump).collect::<Result<Vec<_>, _>>()?;
    dumps.sort_by_key(tenure_report::Dump::time);
    let (last, earlier) = dumps.split_last().expect("a file is required");
    let summaries = dumps.iter().map(|dump| format!("{}: {dump}", dump.name())).collect();
    Ok(Page { html: tenure_report::dump_page(last, earlier.first())?, warnings: Vec::new(), summaries })
}

fn page_of_profile(inputs: Vec<Input<'_>>) -> anyhow::Result<Page> {
    let Ok([input]) = <[_; 1]>::try_from(inputs) else {
        bail!(BadUsage("a page shows one profile and nothing else; `go tool pprof -diff_base` compares two".into()));
    };
    let profile = tenure_report::read_profile(input)?;
    let summaries = vec![format!("{}: {profile}", profile.name())];
    Ok(Page { html: tenure_report::profile_page(&profile)?, warnings: Vec::new(), summaries })
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn open(path: &Path, progress: &ProgressBar) -> anyhow::Result<Input<'static>> {
    Ok(if is_dash(path) {
        Input::new("standard input", io::stdin())?
    } else {
        Input::new(&path.display().to_string(), progress.wrap_read(File::open(path)?))?
    })
}
