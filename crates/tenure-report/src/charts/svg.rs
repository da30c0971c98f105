//! Draws one plot. Its text is left to the browser's fonts.

use std::ops::Range;

use plotters::prelude::*;

use super::{Key, Mark, Plot, XAxis, YAxis};
use crate::units;

const SIZE: (u32, u32) = (560, 240);
const GRID: RGBColor = RGBColor(0xe8, 0xea, 0xee);

/// The `<svg>` element of a plot with these ranges.
pub fn draw(plot: &Plot, x: Range<f64>, y: Range<f64>) -> Result<String, DrawingAreaErrorKind<std::io::Error>> {
    let (x_title, x_unit) = match plot.x_axis {
        XAxis::Seconds if x.end - x.start > 3.0 * 3600.0 => ("hours", 3600.0),
        XAxis::Seconds => ("seconds", 1.0),
        XAxis::PauseNumber => ("pause number", 1.0),
        XAxis::Nines => ("percentile", 1.0),
    };
    let (byte_unit, byte_size) = units::byte_unit(y.end / 4.0);
    let (y_title, y_unit) = match plot.y_axis {
        YAxis::Bytes => (byte_unit.into(), byte_size),
        YAxis::BytesPerSecond => (format!("{byte_unit}/s"), byte_size),
        YAxis::Millis => ("ms".into(), 1.0),
        YAxis::LogMillis => ("ms, logarithmic".into(), 1.0),
    };
    // An axis of exponents has a tick at each whole number, which is what asking for that many gives.
    let ticks = |range: &Range<f64>, exponents| if exponents { (range.end - range.start) as usize + 1 } else { 8 };
    let (has_nines, is_logarithmic) = (plot.x_axis == XAxis::Nines, plot.y_axis == YAxis::LogMillis);
    let x_label = |x: &f64| if has_nines { plain(100.0 - 100.0 * 0.1f64.powf(*x)) + "%" } else { plain(*x) };
    let y_label = |y: &f64| plain(if is_logarithmic { 10f64.powf(*y) } else { *y });
    let font = ("sans-serif", 14).into_font().color(&Key::GREY);

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_top(8)
        .margin_right(34)
        .x_label_area_size(38)
        .y_label_area_size(56)
        .build_cartesian_2d(x.start / x_unit..x.end / x_unit, y.start / y_unit..y.end / y_unit)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(Key::GREY.mix(0.5))
        .label_style(font.clone())
        .axis_desc_style(font)
        .x_desc(x_title)
        .x_labels(ticks(&x, has_nines))
        .x_label_formatter(&x_label)
        .y_desc(y_title)
        .y_labels(ticks(&y, is_logarithmic))
        .y_label_formatter(&y_label)
        .draw()?;
    for series in plot.series.iter().filter(|series| !series.points.is_empty()) {
        let (points, colour) = (series.points.iter().map(|(x, y)| (x / x_unit, y / y_unit)), series.key.colour);
        match series.mark {
            Mark::Area => chart.draw_series(AreaSeries::new(points, 0.0, colour.mix(0.7)))?,
            Mark::Line if series.points.len() > 1 => {
                chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?
            }
            Mark::Line | Mark::Dots => {
                chart.draw_series(points.map(|at| Circle::new(at, 3, colour.mix(0.75).filled())))?
            }
        };
    }
    area.present()?;
    drop(chart);
    drop(area);
    Ok(svg)
}

/// A tick's value, without the noise of floating point.
fn plain(value: f64) -> String {
    format!("{value:.6}").trim_end_matches('0').trim_end_matches('.').into()
}
