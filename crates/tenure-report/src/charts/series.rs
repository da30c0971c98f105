//! Reduces a run to the points of each chart. Their number is bounded by the chart's size, not by the run's, and no
//! extreme is lost.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Key, Mark, Plot, Series, XAxis, YAxis, extremes};
use crate::run::Reading;
use crate::summary::NOTABLE_WAIT_MILLIS;
use crate::{PauseKind, Run, Summary};

/// Up to this many pauses, the heap's chart shows each one's drop.
const MAX_TEETH: usize = 150;
const HEAP_COLUMNS: f64 = 400.0;
const RATE_WINDOWS: f64 = 60.0;
/// The grid, of about a dot's size, in which one pause stands for all of its kind.
const DOT_GRID: (f64, f64) = (110.0, 36.0);
/// The log's resolution.
const SHORTEST_MILLIS: f64 = 0.001;

fn over_time(run: &Run, y_axis: YAxis, series: Vec<Series>) -> Plot {
    Plot {
        x_axis: if run.start.is_some() { XAxis::Seconds } else { XAxis::PauseNumber },
        y_axis,
        x_range: span(run),
        series,
    }
}

/// The axis starts at zero unless the log begins late in the program's life.
fn span(run: &Run) -> Range<f64> {
    let end = run.end();
    let start = run.start.filter(|start| *start > end / 4.0).unwrap_or(0.0);
    // The second bound keeps the ticks apart in floating point, however late the log begins.
    start..start + (end - start).max(0.001).max(end * 1e-9) * 1.02
}

/// Which of `cells` equal parts of the range the value lies in.
fn cell(value: f64, range: &Range<f64>, cells: f64) -> u32 {
    ((value - range.start) / (range.end - range.start) * cells) as u32
}

pub fn heap(run: &Run) -> Result<Plot, &'static str> {
    let readings = readings_of(run)?;
    let (span, has_teeth) = (span(run), readings.len() <= MAX_TEETH);
    let same_column = |a: &Reading, b: &Reading| cell(a.end, &span, HEAP_COLUMNS) == cell(b.end, &span, HEAP_COLUMNS);
    let (mut used, mut left, mut old, mut capacity) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    if run.collector.is_some() {
        used.push((run.start.unwrap_or(0.0), 0.0));
    }
    for column in readings.chunk_by(same_column) {
        let (x, of) = (column[0].end, |size: fn(&Reading) -> f64| extremes(column.iter().map(size)));
        used.push((x, of(|reading| reading.heap.before.max(reading.heap.after)).1));
        if has_teeth {
            used.push((x, of(|reading| reading.heap.after).0));
        }
        if column.iter().any(|reading| reading.collects) {
            left.push((x, of(|reading| reading.heap.after).0));
        }
        old.extend(column.iter().filter_map(|reading| reading.old).reduce(f64::min).map(|y| (x, y)));
        capacity.extend(column.iter().filter_map(|reading| reading.capacity).reduce(f64::max).map(|y| (x, y)));
    }
    let series = |label, colour, mark, points| Series { key: Key { label, colour }, mark, points };
    let series = vec![
        series("In use", Key::SKY, Mark::Area, used),
        series("Heap size", Key::GREY, Mark::Line, capacity),
        series("Old generation", Key::AMBER, Mark::Line, old),
        series("Left by a collection", Key::BLUE, Mark::Line, left),
    ];
    Ok(over_time(run, YAxis::Bytes, series))
}

fn readings_of(run: &Run) -> Result<Vec<Reading>, &'static str> {
    Some(run.readings()).filter(|readings| !readings.is_empty()).ok_or("The log gives no sizes.")
}

fn require_pauses(run: &Run) -> Result<(), &'static str> {
    if run.pauses.is_empty() { Err("The log times no pause.") } else { Ok(()) }
}

pub fn pauses(run: &Run) -> Result<Plot, &'static str> {
    require_pauses(run)?;
    let (span, dot) = (span(run), |end: f64, millis: f64| (end, millis.max(SHORTEST_MILLIS).log10()));
    let (least, greatest) = extremes(run.pauses.iter().map(|pause| dot(0.0, pause.millis).1));
    let heights = least..greatest.max(least + 1.0);
    let thinned = |key, dots: &mut dyn Iterator<Item = (f64, f64)>| {
        let mut longest = BTreeMap::new();
        for dot in dots {
            let kept =
                longest.entry((cell(dot.0, &span, DOT_GRID.0), cell(dot.1, &heights, DOT_GRID.1))).or_insert(dot);
            if dot.1 > kept.1 {
                *kept = dot;
            }
        }
        Series { key, mark: Mark::Dots, points: longest.into_values().collect() }
    };
    let dots_of = |kind| {
        let pauses = run.pauses.iter().filter(|pause| pause.kind == kind);
        thinned(Key::of_kind(kind), &mut pauses.map(|pause| dot(pause.end, pause.millis)))
    };
    let mut series = Vec::from(PauseKind::ALL.map(dots_of));
    let waits = run.waits.iter().filter(|wait| wait.millis >= NOTABLE_WAIT_MILLIS);
    series.push(thinned(Key::WAIT, &mut waits.map(|wait| dot(wait.end.clamp(span.start, span.end), wait.millis))));
    Ok(over_time(run, YAxis::LogMillis, series))
}

pub fn percentiles(run: &Run, summary: &Summary) -> Result<Plot, &'static str> {
    const STEPS_PER_NINE: u32 = 120;
    require_pauses(run)?;
    // The axis goes on until it is past the longest pause.
    let nines = run.pauses.len().checked_ilog10().unwrap_or(0) + 1;
    let point = |step| {
        let x = f64::from(step) / f64::from(STEPS_PER_NINE);
        (x, summary.percentile(100.0 * (1.0 - 0.1f64.powf(x))))
    };
    let key = Key { label: "Duration that this share of pauses stays within", colour: Key::BLUE };
    let series = vec![Series { key, mark: Mark::Line, points: (0..=nines * STEPS_PER_NINE).map(point).collect() }];
    Ok(Plot { x_axis: XAxis::Nines, y_axis: YAxis::Millis, x_range: 0.0..f64::from(nines), series })
}

pub fn rates(run: &Run, summary: &Summary) -> Result<Plot, &'static str> {
    let start = run.start.ok_or("Rates need times. Add the uptime decorator to -Xlog.")?;
    let seconds = summary.seconds.ok_or("The log covers too short a time to give rates.")?;
    // A window ends with a pause. The last takes in what would be too short to be one.
    let (mut allocation, mut promotion) = (Vec::new(), Vec::new());
    let (mut from, mut allocated, mut promoted) = (start, 0.0, 0.0);
    let readings = readings_of(run)?;
    let (least, end) = (seconds / RATE_WINDOWS, readings[readings.len() - 1].end);
    for (index, reading) in readings.iter().enumerate() {
        allocated += reading.allocated;
        promoted += reading.promoted;
        let length = reading.end - from;
        let may_end = reading.collects && length >= least && end - reading.end >= least;
        if may_end || index + 1 == readings.len() && length > 0.0 {
            allocation.extend([(from, allocated / length), (reading.end, allocated / length)]);
            promotion.extend([(from, promoted / length), (reading.end, promoted / length)]);
            (from, allocated, promoted) = (reading.end, 0.0, 0.0);
        }
    }
    let series = |label, colour, points| Series { key: Key { label, colour }, mark: Mark::Line, points };
    let mut all = vec![series("Allocation", Key::BLUE, allocation)];
    all.extend(summary.promoted.map(|_| series("Promotion by young pauses", Key::AMBER, promotion)));
    Ok(over_time(run, YAxis::BytesPerSecond, all))
}
