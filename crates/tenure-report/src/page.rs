//! Fills in the page's template, which escapes everything but the charts.

use std::collections::BTreeMap;

use askama::Template;

use crate::advice::{Advice, advise};
use crate::charts::{self, Key, Topic};
use crate::units::{self, bytes, counted, millis, percent};
use crate::{Error, MAX_RUNS, Pause, PauseKind, Run, Summary};

#[derive(Template)]
#[template(path = "page.html", whitespace = "minimize")]
struct Page<'a> {
    columns: Vec<Column<'a>>,
    tables: [Table; 3],
    topics: Vec<Topic>,
}

/// What the page says of one run, beside its figures and charts.
struct Column<'a> {
    name: &'a str,
    /// The collector and the version.
    description: String,
    advice: Vec<Advice>,
    causes: Vec<Bar>,
    phases: Vec<Bar>,
}

struct Table {
    title: &'static str,
    /// Each row's title, and its cell for each run.
    rows: Vec<(&'static str, Vec<String>)>,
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
    if runs.is_empty() || runs.iter().any(|run| run.pauses.is_empty()) {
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
    let facts = [run.collector.map(|name| format!("{name} collector")), run.version.clone()];
    let facts = facts.into_iter().flatten().chain([counted(run.pauses.len(), "pause")]);
    Column {
        name: &run.name,
        description: facts.collect::<Vec<_>>().join(" · "),
        advice: advise(run, summary),
        causes: causes.into_iter().map(|((kind, cause), (count, time))| bar(kind, cause, count, time)).collect(),
        phases: phases.into_iter().map(|phase| bar(phase.kind, &phase.name, 0, phase.millis)).collect(),
    }
}

fn tables(runs: &[(&Run, Summary)]) -> [Table; 3] {
    let row = |title, cell: &dyn Fn(&Run, &Summary) -> Option<String>| {
        (title, runs.iter().map(|(run, summary)| cell(run, summary).unwrap_or_else(|| "–".into())).collect())
    };
    let count =
        |title, kind| row(title, &|run, _| Some(run.pauses.iter().filter(|p| p.kind == kind).count().to_string()));
    let percentile = |title, percent| row(title, &|_, summary| Some(millis(summary.percentile(percent))));
    let peak =
        |title, size: fn(&Pause) -> f64| row(title, &|run, _| run.pauses.iter().map(size).reduce(f64::max).map(bytes));
    let rate = |total: f64, summary: &Summary| Some(bytes(total / summary.seconds?) + "/s");
    let collections = vec![
        row("Time covered", &|_, summary| Some(millis(summary.seconds? * 1e3))),
        count("Young pauses", PauseKind::Young),
        count("Mixed pauses", PauseKind::Mixed),
        count("Marking pauses", PauseKind::Marking),
        count("Full collections", PauseKind::Full),
        row("Marking cycles", &|run, _| Some(run.cycles.to_string())),
        row("Time not paused", &|_, summary| Some(percent(1.0 - summary.paused_share()?))),
    ];
    let pauses = vec![
        row("Total", &|_, summary| Some(millis(summary.paused_millis))),
        row("Mean", &|run, summary| Some(millis(summary.paused_millis / run.pauses.len() as f64))),
        percentile("Median", 50.0),
        percentile("90th percentile", 90.0),
        percentile("99th percentile", 99.0),
        percentile("99.9th percentile", 99.9),
        percentile("Longest", 100.0),
    ];
    let memory = vec![
        peak("Largest heap size", |pause| pause.capacity),
        peak("Most in use", |pause| pause.heap.before),
        row("In use at the end", &|run, _| Some(bytes(run.pauses.last()?.heap.after))),
        row("Allocated", &|_, summary| Some(bytes(summary.allocated))),
        row("Allocation rate", &|_, summary| rate(summary.allocated, summary)),
        row("Promoted", &|_, summary| summary.promoted.map(bytes)),
        row("Promotion rate", &|_, summary| rate(summary.promoted?, summary)),
    ];
    [("Collections", collections), ("Pause time", pauses), ("Memory", memory)]
        .map(|(title, rows)| Table { title, rows })
}
