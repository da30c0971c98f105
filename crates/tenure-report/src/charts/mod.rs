//! The charts. [`series`] reduces a run to a bounded number of points, and [`svg`] draws them. No text from the log
//! goes into a chart, so the page can take its SVG as it is.

mod series;
mod svg;

use std::ops::Range;

use plotters::style::RGBColor;

use crate::{Error, PauseKind, Run, Summary};

/// A run's chart keeps its own scale if the shared one would be more than this many times as long.
const MAX_STRETCH: f64 = 4.0;

/// What one chart shows, for every run.
pub struct Topic {
    pub title: &'static str,
    pub legend: Vec<Key>,
    /// For each run its SVG, or the reason why it has none.
    pub charts: Vec<Result<String, &'static str>>,
}

/// What a colour stands for.
#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    pub label: &'static str,
    colour: RGBColor,
}

impl Key {
    // These colours stay apart for readers with any common kind of colour blindness.
    const BLUE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
    const SKY: RGBColor = RGBColor(0x9c, 0xcf, 0xee);
    const GREEN: RGBColor = RGBColor(0x00, 0x9e, 0x73);
    const AMBER: RGBColor = RGBColor(0xe6, 0x9f, 0x00);
    const RED: RGBColor = RGBColor(0xc8, 0x3c, 0x00);
    const PURPLE: RGBColor = RGBColor(0xcc, 0x79, 0xa7);
    const BLACK: RGBColor = RGBColor(0x1c, 0x23, 0x30);
    const GREY: RGBColor = RGBColor(0x6b, 0x72, 0x80);

    pub const WAIT: Self = Self { label: "Wait for threads", colour: Self::BLACK };

    pub fn of_kind(kind: PauseKind) -> Self {
        let colour = match kind {
            PauseKind::Young => Self::BLUE,
            PauseKind::Mixed => Self::AMBER,
            PauseKind::Marking => Self::GREEN,
            PauseKind::Full => Self::RED,
            PauseKind::Degenerated => Self::PURPLE,
            PauseKind::Other => Self::GREY,
        };
        Self { label: kind.name(), colour }
    }

    pub fn css_colour(&self) -> String {
        let RGBColor(red, green, blue) = self.colour;
        format!("#{red:02x}{green:02x}{blue:02x}")
    }
}

/// One run's chart, before it is drawn.
struct Plot {
    x_axis: XAxis,
    y_axis: YAxis,
    x_range: Range<f64>,
    series: Vec<Series>,
}

#[derive(Clone, Copy, PartialEq)]
enum XAxis {
    Seconds,
    PauseNumber,
    /// A percentile by its number of nines: 1 is 90% and 2 is 99%.
    Nines,
}

#[derive(Clone, Copy, PartialEq)]
enum YAxis {
    Bytes,
    BytesPerSecond,
    Millis,
    /// The values are decimal logarithms of milliseconds.
    LogMillis,
}

struct Series {
    key: Key,
    mark: Mark,
    points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy)]
enum Mark {
    Line,
    Area,
    Dots,
}

/// Draws every topic for every run.
pub fn draw_all(runs: &[(&Run, Summary)]) -> Result<Vec<Topic>, Error> {
    let topic = |title, plot: fn(&Run, &Summary) -> Result<Plot, &'static str>| {
        draw_topic(title, &runs.iter().map(|(run, summary)| plot(run, summary)).collect::<Vec<_>>())
    };
    Ok(vec![
        topic("Heap", |run, _| series::heap(run))?,
        topic("Pauses", |run, _| series::pauses(run))?,
        topic("Pause percentiles", series::percentiles)?,
        topic("Allocation and promotion rates", series::rates)?,
    ])
}

/// Gives the plots the same scales, so that the eye can compare them.
fn draw_topic(title: &'static str, plots: &[Result<Plot, &'static str>]) -> Result<Topic, Error> {
    let all = || plots.iter().flatten();
    let mut legend = Vec::new();
    for series in all().flat_map(|plot| &plot.series) {
        if !series.points.is_empty() && !legend.contains(&series.key) {
            legend.push(series.key);
        }
    }
    let mut charts = Vec::new();
    for plot in plots {
        charts.push(match plot {
            Ok(plot) => {
                let widths = all().filter(|other| other.x_axis == plot.x_axis).map(Plot::width);
                let x_range = plot.x_range.start..plot.x_range.start + shared(plot.width(), widths);
                let y_range = if plot.y_axis == YAxis::LogMillis {
                    let (least, greatest) = extremes(all().flat_map(Plot::heights));
                    least.floor()..(greatest + 0.05).ceil()
                } else {
                    0.0..shared(plot.top(), all().map(Plot::top)) * 1.05
                };
                Ok(svg::draw(plot, x_range, y_range).map_err(|error| Error::Draw(error.to_string()))?)
            }
            Err(reason) => Err(*reason),
        });
    }
    Ok(Topic { title, legend, charts })
}

impl Plot {
    fn width(&self) -> f64 {
        self.x_range.end - self.x_range.start
    }

    fn heights(&self) -> impl Iterator<Item = f64> {
        self.series.iter().flat_map(|series| &series.points).map(|(_, y)| *y)
    }

    /// The greatest value; above zero, so that the axis has a length.
    fn top(&self) -> f64 {
        self.heights().fold(if self.y_axis == YAxis::Millis { 0.001 } else { 1024.0 }, f64::max)
    }
}

fn shared(own: f64, all: impl Iterator<Item = f64>) -> f64 {
    all.filter(|other| *other <= own * MAX_STRETCH).fold(own, f64::max)
}

/// The least and the greatest value.
fn extremes(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(least, greatest), value| (least.min(value), greatest.max(value)))
}
