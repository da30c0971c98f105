//! Reduces a run to the points of each chart. Their number is bounded by the chart's size, not by the run's, and no
//! extreme is lost.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Key, Mark, Plot, Series, XAxis, YAxis, extremes};
use crate::{Pause, PauseKind, Run, Summary};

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
    let end = run.pauses.last().map_or(0.0, |pause| pause.end);
    let start = run.start.filter(|start| *start > end / 4.0).unwrap_or(0.0);
    // The second bound keeps the ticks apart in floating point, however late the log begins.
    start..start + (end - start).max(0.001).max(end * 1e-9) * 1.02
}

/// Which of `cells` equal parts of the range the value lies in.
fn cell(value: f64, range: &Range<f64>, cells: f64) -> u32 {
    ((value - range.start) / (range.end - range.start) * cells) as u32
}

pub fn heap(run: &Run) -> Plot {
    let (span, has_teeth) = (span(run), run.pauses.len() <= MAX_TEETH);
    let same_column = |a: &Pause, b: &Pause| cell(a.end, &span, HEAP_COLUMNS) == cell(b.end, &span, HEAP_COLUMNS);
    let (mut used, mut left, mut old, mut capacity) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    if run.collector.is_some() {
        used.push((run.start.unwrap_or(0.0), 0.0));
    }
    for column in run.pauses.chunk_by(same_column) {
        let (x, of) = (column[0].end, |size: fn(&Pause) -> f64| extremes(column.iter().map(size)));
        used.push((x, of(|pause| pause.heap.before).1));
        if has_teeth {
            used.push((x, of(|pause| pause.heap.after).0));
        }
        // A marking pause leaves eden as it is.
        if column.iter().any(|pause| pause.kind != PauseKind::Marking) {
            left.push((x, of(|pause| pause.heap.after).0));
        }
        old.extend(column.iter().filter_map(|pause| pause.old).map(|old| old.after).reduce(f64::min).map(|y| (x, y)));
        capacity.push((x, of(|pause| pause.capacity).1));
    }
    let series = |label, colour, mark, points| Series { key: Key { label, colour }, mark, points };
    let series = vec![
        series("In use", Key::SKY, Mark::Area, used),
        series("Heap size", Key::GREY, Mark::Line, capacity),
        series("Old generation", Key::AMBER, Mark::Line, old),
        series("Left by a pause", Key::BLUE, Mark::Line, left),
    ];
    over_time(run, YAxis::Bytes, series)
}

pub fn pauses(run: &Run) -> Plot {
    let height = |pause: &Pause| pause.millis.max(SHORTEST_MILLIS).log10();
    let (least, greatest) = extremes(run.pauses.iter().map(height));
    let (span, heights) = (span(run), least..greatest.max(least + 1.0));
    let dots_of = |kind| {
        let mut longest = BTreeMap::new();
        for pause in run.pauses.iter().filter(|pause| pause.kind == kind) {
            let dot = (pause.end, height(pause));
            let kept =
                longest.entry((cell(dot.0, &span, DOT_GRID.0), cell(dot.1, &heights, DOT_GRID.1))).or_insert(dot);
            if dot.1 > kept.1 {
                *kept = dot;
            }
        }
        Series { key: Key::of_kind(kind), mark: Mark::Dots, points: longest.into_values().collect() }
    };
    over_time(run, YAxis::LogMillis, PauseKind::ALL.map(dots_of).into())
}

pub fn percentiles(run: &Run, summary: &Summary) -> Plot {
    const STEPS_PER_NINE: u32 = 120;
    // The axis goes on until it is past the longest pause.
    let nines = run.pauses.len().checked_ilog10().unwrap_or(0) + 1;
    let point = |step| {
        let x = f64::from(step) / f64::from(STEPS_PER_NINE);
        (x, summary.percentile(100.0 * (1.0 - 0.1f64.powf(x))))
    };
    let key = Key { label: "Duration that this share of pauses stays within", colour: Key::BLUE };
    let series = vec![Series { key, mark: Mark::Line, points: (0..=nines * STEPS_PER_NINE).map(point).collect() }];
    Plot { x_axis: XAxis::Nines, y_axis: YAxis::Millis, x_range: 0.0..f64::from(nines), series }
}

pub fn rates(run: &Run, summary: &Summary) -> Result<Plot, &'static str> {
    let start = run.start.ok_or("Rates need times. Add the uptime decorator to -Xlog.")?;
    let seconds = summary.seconds.ok_or("The log covers too short a time to give rates.")?;
    // A window ends with a pause. The last takes in what would be too short to be one.
    let (mut allocation, mut promotion) = (Vec::new(), Vec::new());
    let (mut from, mut allocated, mut promoted) = (start, 0.0, 0.0);
    let (least, end) = (seconds / RATE_WINDOWS, run.pauses.last().map_or(start, |pause| pause.end));
    for (index, pause) in run.pauses.iter().enumerate() {
        allocated += pause.allocated;
        promoted += pause.promoted().unwrap_or(0.0);
        let length = pause.end - from;
        let may_end = pause.kind != PauseKind::Marking && length >= least && end - pause.end >= least;
        if may_end || index + 1 == run.pauses.len() {
            allocation.extend([(from, allocated / length), (pause.end, allocated / length)]);
            promotion.extend([(from, promoted / length), (pause.end, promoted / length)]);
            (from, allocated, promoted) = (pause.end, 0.0, 0.0);
        }
    }
    let series = |label, colour, points| Series { key: Key { label, colour }, mark: Mark::Line, points };
    let mut all = vec![series("Allocation", Key::BLUE, allocation)];
    all.extend(summary.promoted.map(|_| series("Promotion by young pauses", Key::AMBER, promotion)));
    Ok(over_time(run, YAxis::BytesPerSecond, all))
}
