//! The table for people. Its columns have fixed widths, so that each row can be printed as its workload ends.

use super::figures::Figures;

const TITLES: [&str; 11] =
    ["seconds", "cpu s", "young", "mixed", "full", "paused ms", "p99 ms", "max ms", "stall ms", "rss MiB", "checksum"];
const WIDTHS: [usize; 11] = [7, 7, 6, 5, 4, 9, 7, 7, 8, 7, 16];

/// What the rows have in common, and the columns' titles.
pub fn heading(Figures { collector, threads, scale, .. }: &Figures) -> String {
    let plural = if *threads == 1 { "" } else { "s" };
    format!("{collector} collector, {threads} thread{plural}, scale {scale}\n{}", line("workload", TITLES))
}

/// One workload's row.
pub fn row(figures: &Figures) -> String {
    let cells = [
        format!("{:.3}", figures.seconds),
        format!("{:.3}", figures.cpu_seconds),
        figures.young_pauses.to_string(),
        figures.mixed_pauses.to_string(),
        figures.full_pauses.to_string(),
        format!("{:.1}", figures.pause_total_ms),
        format!("{:.2}", figures.pause_p99_ms),
        format!("{:.2}", figures.pause_max_ms),
        figures.stall_max_ms.map_or("-".into(), |stall| format!("{stall:.2}")),
        figures.peak_rss_mib.map_or("-".into(), |mib| mib.to_string()),
        figures.checksum.clone(),
    ];
    line(&figures.workload, cells.each_ref().map(String::as_str))
}

fn line(name: &str, cells: [&str; 11]) -> String {
    cells.iter().zip(WIDTHS).fold(format!("{name:12}"), |line, (cell, width)| format!("{line}  {cell:>width$}"))
}
