//! Sizes, medians and the tables that the benchmarks print.

use std::io::{self, Write};
use std::time::Instant;

use tenure::Collector;

pub const MIB: usize = 1 << 20;
pub const COLLECTORS: [Collector; 2] = [Collector::Parallel, Collector::G1];

/// How much to measure.
#[derive(clap::Args, Clone, Copy)]
pub struct Plan {
    /// Multiplies every size and count
    #[arg(long, global = true, value_name = "K", default_value_t = 1.0, value_parser = parse_scale)]
    pub scale: f64,
    /// The runs that a median is taken of; short measurements take a multiple
    #[arg(long, global = true, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|scale| *scale > 0.0 && *scale <= 64.0);
    scale.ok_or_else(|| "expected a number above 0 and at most 64".to_owned())
}

impl Plan {
    pub fn repeats(self) -> usize {
        self.repeats.into()
    }

    pub fn scaled(self, count: usize) -> usize {
        scaled(count, self.scale)
    }
}

/// A count times the scale, rounded, and at least 1.
pub fn scaled(count: usize, scale: f64) -> usize {
    ((count as f64 * scale).round() as usize).max(1)
}

/// The seconds that `work` takes.
pub fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn format_time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")];
    let (unit, symbol) = units.into_iter().find(|(unit, _)| seconds >= *unit).unwrap_or((1e-9, "ns"));
    format!("{:.2} {symbol:<2}", seconds / unit)
}

/// Prints times in seconds, each with its ratio to the first.
pub fn print_table(title: &str, rows: &[(impl AsRef<str>, f64)]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{title}")?;
    for (name, seconds) in rows {
        writeln!(out, "  {:<36}{:>11}{:>9.2}x", name.as_ref(), format_time(*seconds), seconds / rows[0].1)?;
    }
    Ok(writeln!(out)?)
}

/// Prints rows that each start with a name, and go on with a cell for each column.
pub fn print_grid(title: &str, columns: &[&str], rows: &[Vec<String>]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{title}")?;
    let heading = Vec::from_iter([""].iter().chain(columns).map(|&column| column.to_owned()));
    let rows = || std::iter::once(&heading).chain(rows);
    let width = |column| rows().filter_map(|row| row.get(column).map(String::len)).max().unwrap_or(0);
    for row in rows() {
        write!(out, "  {:<1$}", row[0], width(0))?;
        (1..row.len()).try_for_each(|column| write!(out, "   {:>1$}", row[column], width(column)))?;
        writeln!(out)?;
    }
    Ok(writeln!(out)?)
}
