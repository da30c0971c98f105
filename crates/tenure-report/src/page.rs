//! Fills in the page's template, which escapes everything but the charts.

use std::collections::BTreeMap;
use std::num::NonZero;

use askama::Template;

use crate::advice::{Advice, advise};
use crate::charts::{self, Key, Topic};
use crate::run::Reading;
use crate::units::{self, bytes, counted, millis, percent};
use crate::{Error, MAX_RUNS, PauseKind, Run, Summary};

const MOST_THREADS: usize = 10;

#[derive(Template)]
#[template(path = "page.html", whitespace = "minimize")]
struct Page<'a> {
    columns: Vec<Column<'a>>,
    tables: [Table; 3],
    topics: Vec<Topic>,
}

impl Page<'_> {
    fn names_threads(&self) -> bool {
        self.columns.iter().any(|column| !column.threads.is_empty())
    }
}

/// What the page says of one run, beside its figures and charts.
struct Column<'a> {
    name: &'a str,
    /// The collector and the version.
    description: String,
    warnings: &'a [String],
    advice: Vec<Advice>,
    /// The threads that pauses waited longest for.
    threads: Vec<SlowThread<'a>>,
    causes: Vec<Bar>,
    phases: Vec<Bar>,
}

struct Table {
    title: &'static str,
    /// Each row's title, and its cell for each run.
    rows: Vec<(&'static str, Vec<String>)>,
}

struct SlowThread<'a> {
    name: &'a str,
    count: usize,
    total: String,
    longest: String,
}

/// A part of a run's pause time.
struct Bar {
    kind: Key,
    name: String,
    count: usize,
    time: String,
    share: String,
}

/// One self-contained HTML page with the runs side by side. Its size does not grow with their length.
pub fn page(runs: &[Run]) -> Result<String, Error> {
    if runs.is_empty() || runs.iter().any(|run| run.pauses.is_empty() && run.reclamations.is_empty()) {
        return Err(Error::NoEvents);
    }
    if runs.len() > MAX_RUNS {
        return Err(Error::TooManyRuns);
    }
    let runs: Vec<_> = runs.iter().map(|run| (run, Summary::of(run))).collect();
    let columns = runs.iter().map(|(run, summary)| column(run, summary)).collect();
    let page = Page { columns, tables: tables(&runs), topics: charts::draw_all(&runs)? };
    page.render().map_err(|error| Error::Draw(error.to_string()))
}

fn column<'a>(run: &'a Run, summary: &Summary) -> Column<'a> {
    let bar = |kind, name: &str, count, time| Bar {
        kind: Key::of_kind(kind),
        name: name.into(),
        count,
        time: millis(time),
        share: percent(units::share(time, summary.paused_millis)),
    };
    let mut causes = BTreeMap::<(PauseKind, &str), (usize, f64)>::new();
    for pause in &run.pauses {
        let (count, time) = causes.entry((pause.kind, &pause.cause)).or_default();
        (*count, *time) = (*count + 1, *time + pause.millis);
    }
    let mut phases: Vec<_> = run.phases.iter().collect();
    phases.sort_by_key(|phase| phase.kind);
    let facts = [run.likely_collector.map(|name| format!("{name} collector")), run.version.clone()];
    let facts = facts.into_iter().flatten().chain([counted(run.pauses.len(), "pause")]);
    Column {
        name: &run.name,
        description: facts.collect::<Vec<_>>().join(" · "),
        warnings: &run.warnings,
        advice: advise(run, summary),
        threads: slow_threads(run),
        causes: causes.into_iter().map(|((kind, cause), (count, time))| bar(kind, cause, count, time)).collect(),
        phases: phases.into_iter().map(|phase| bar(phase.kind, &phase.name, 0, phase.millis)).collect(),
    }
}

fn slow_threads(run: &Run) -> Vec<SlowThread<'_>> {
    let mut threads = BTreeMap::<&str, (usize, f64, f64)>::new();
    for (name, time) in run.waits.iter().filter_map(|wait| Some((wait.thread.as_deref()?, wait.millis))) {
        let (count, total, longest) = threads.entry(name).or_default();
        (*count, *total, *longest) = (*count + 1, *total + time, longest.max(time));
    }
    let mut threads: Vec<_> = threads.into_iter().collect();
    threads.sort_by(|(_, a), (_, b)| b.1.total_cmp(&a.1));
    let row =
        |(name, (count, total, longest))| SlowThread { name, count, total: millis(total), longest: millis(longest) };
    threads.into_iter().take(MOST_THREADS).map(row).collect()
}

fn tables(runs: &[(&Run, Summary)]) -> [Table; 3] {
    let row = |title, cell: &dyn Fn(&Run, &Summary) -> Option<String>| {
        (title, runs.iter().map(|(run, summary)| cell(run, summary).unwrap_or_else(|| "–".into())).collect())
    };
    let rare_row = |title, cell: &dyn Fn(&Run, &Summary) -> Option<String>| {
        runs.iter().any(|(run, summary)| cell(run, summary).is_some()).then(|| row(title, cell))
    };
    let pause_row = |title, cell: &dyn Fn(&Run, &Summary) -> String| {
        row(title, &|run, summary| (!run.pauses.is_empty()).then(|| cell(run, summary)))
    };
    let number = |run: &Run, kind| run.pauses.iter().filter(|pause| pause.kind == kind).count();
    let count = |title, kind| pause_row(title, &|run, _| number(run, kind).to_string());
    let rare_count = |title, kind| rare_row(title, &|run, _| NonZero::new(number(run, kind)).map(|n| n.to_string()));
    let percentile = |title, percent| pause_row(title, &|_, summary| millis(summary.percentile(percent)));
    let size = |title, size: fn(&[Reading]) -> Option<f64>| row(title, &|run, _| size(&run.readings()).map(bytes));
    let rate = |total: f64, summary: &Summary| Some(bytes(total / summary.seconds?) + "/s");
    let allocation = |run: &Run, figure: Option<String>| {
        let has_sizes = !run.reclamations.is_empty() || run.pauses.iter().any(|pause| pause.has_sizes);
        figure.filter(|_| has_sizes).map(|figure| if run.frees_concurrently() { format!("≈{figure}") } else { figure })
    };
    let total = |times: &mut dyn Iterator<Item = f64>| times.reduce(|a, b| a + b).map(millis);

    let mut collections = vec![
        row("Time covered", &|_, summary| Some(millis(summary.seconds? * 1e3))),
        count("Young pauses", PauseKind::Young),
        count("Mixed pauses", PauseKind::Mixed),
        count("Marking pauses", PauseKind::Marking),
        count("Full collections", PauseKind::Full),
    ];
    collections.extend(rare_count("Degenerated cycles", PauseKind::Degenerated));
    collections.extend(rare_count("Other pauses", PauseKind::Other));
    collections.extend([
        row("Marking cycles", &|run, _| Some(run.cycles.to_string())),
        row("Time not paused", &|_, summary| Some(percent(1.0 - summary.paused_share()?))),
    ]);
    let mut pauses = vec![
        pause_row("Total", &|_, summary| millis(summary.paused_millis)),
        pause_row("Mean", &|run, summary| millis(summary.paused_millis / run.pauses.len() as f64)),
        percentile("Median", 50.0),
        percentile("90th percentile", 90.0),
        percentile("99th percentile", 99.0),
        percentile("99.9th percentile", 99.9),
        percentile("Longest", 100.0),
    ];
    pauses
        .extend(rare_row("Waits for threads, in all", &|run, _| total(&mut run.waits.iter().map(|wait| wait.millis))));
    pauses.extend(rare_row("Longest wait", &|_, summary| Some(millis(summary.longest_wait.as_ref()?.millis))));
    pauses.extend(rare_row("Allocation stalls, in all", &|run, _| total(&mut run.stalls.iter().copied())));
    let memory = vec![
        size("Largest heap size", |all| all.iter().filter_map(|reading| reading.capacity).reduce(f64::max)),
        size("Most in use", |all| {
            all.iter().map(|reading| reading.heap.before.max(reading.heap.after)).reduce(f64::max)
        }),
        size("In use at the end", |all| Some(all.last()?.heap.after)),
        row("Allocated", &|run, summary| allocation(run, Some(bytes(summary.allocated)))),
        row("Allocation rate", &|run, summary| allocation(run, rate(summary.allocated, summary))),
        row("Promoted", &|_, summary| summary.promoted.map(bytes)),
        row("Promotion rate", &|_, summary| rate(summary.promoted?, summary)),
    ];
    [("Collections", collections), ("Pause time", pauses), ("Memory", memory)]
        .map(|(title, rows)| Table { title, rows })
}
