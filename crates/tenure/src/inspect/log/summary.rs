//! The lines that log analysers read. Their shapes are the JDK's, to the character.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::page::{Millis, Page, log};
use crate::events::{Cause, PauseKind, PauseReport, SpaceUsage, Usage};
use crate::inspect::facts::HeapFacts;
use crate::inspect::names::cause_name;
use crate::memory::LARGEST_LIMIT;
use crate::options::{Collector, Options};

pub(super) fn opening(page: &mut Page<'_>, options: &Options, facts: &HeapFacts) {
    let state = |enabled| if enabled { "Enabled" } else { "Disabled" };
    log!(page, Gc, Info, "Using {}", options.collector);
    log!(page, Init, Info, "Version: Tenure {}", env!("CARGO_PKG_VERSION"));
    if let Some(size) = facts.region_size {
        log!(page, Init, Info, "Heap Region Size: {}", exact_size(size));
    }
    log!(page, Init, Info, "Heap Initial Capacity: {}", exact_size(facts.usage.capacity));
    log!(page, Init, Info, "Heap Max Capacity: {}", exact_size(facts.max_heap));
    log!(page, Init, Info, "Large Page Support: {}", options.huge_pages.map_or("Automatic", state));
    log!(page, Init, Info, "NUMA Support: {}", state(options.numa));
    log!(page, Init, Info, "Pre-touch: {}", state(options.pre_touch));
    log!(page, Init, Info, "Parallel Workers: {}", options.workers);
    if options.collector == Collector::G1 {
        log!(page, Init, Info, "Concurrent Workers: {}", options.concurrent_workers);
    }
}

fn exact_size(bytes: usize) -> String {
    if bytes.is_multiple_of(1 << 20) { format!("{}M", bytes >> 20) } else { format!("{}K", bytes >> 10) }
}

fn title(collector: Collector, kind: PauseKind, cause: Cause) -> String {
    let name = match kind {
        PauseKind::Remark => return "Pause Remark".to_owned(),
        PauseKind::Cleanup => return "Pause Cleanup".to_owned(),
        PauseKind::Young if collector == Collector::G1 => "Young (Normal)",
        PauseKind::Young => "Young",
        PauseKind::ConcurrentStart => "Young (Concurrent Start)",
        PauseKind::Mixed => "Young (Mixed)",
        PauseKind::Full => "Full",
    };
    format!("Pause {name} ({})", cause_name(collector, kind, cause))
}

pub(super) fn pause_start(page: &mut Page<'_>, collector: Collector, kind: PauseKind, cause: Cause) {
    log!(page, Start, Info, "{}", title(collector, kind, cause));
}

/// Each space before and after the pause.
pub(super) fn spaces(page: &mut Page<'_>, report: &PauseReport, region_size: Option<usize>) {
    match region_size {
        _ if matches!(report.kind, PauseKind::Remark | PauseKind::Cleanup) => return,
        Some(region_size) => regions(page, &report.before, &report.after, region_size),
        None => generations(page, &report.before, &report.after),
    }
    // JDK 25 appends this to the pause's own line, where it breaks older analysers.
    match region_size {
        _ if !report.evacuation_failed => {}
        Some(_) => log!(page, Heap, Info, "To-space exhausted"),
        None => log!(page, Promotion, Info, "Promotion failed"),
    }
}

fn regions(page: &mut Page<'_>, before: &Usage, after: &Usage, region_size: usize) {
    for (name, before, after) in [("Eden", before.eden, after.eden), ("Survivor", before.survivor, after.survivor)] {
        log!(
            page,
            Heap,
            Info,
            "{name} regions: {}->{}({})",
            before.regions,
            after.regions,
            after.capacity / region_size
        );
    }
    log!(page, Heap, Info, "Old regions: {}->{}", before.old.regions, after.old.regions);
    log!(page, Heap, Info, "Humongous regions: {}->{}", before.humongous.regions, after.humongous.regions);
}

fn generations(page: &mut Page<'_>, before: &Usage, after: &Usage) {
    let young = |usage: &Usage| SpaceUsage {
        used: usage.eden.used + usage.survivor.used,
        capacity: usage.eden.capacity + usage.survivor.capacity,
        regions: 0,
    };
    let change = |before: SpaceUsage, after: SpaceUsage| {
        format!("{}K({}K)->{}K({}K)", before.used >> 10, before.capacity >> 10, after.used >> 10, after.capacity >> 10)
    };
    log!(
        page,
        Heap,
        Info,
        "PSYoungGen: {} Eden: {} From: {}",
        change(young(before), young(after)),
        change(before.eden, after.eden),
        change(before.survivor, after.survivor)
    );
    log!(page, Heap, Info, "ParOldGen: {}", change(before.old, after.old));
}

pub(super) fn pause_end(page: &mut Page<'_>, collector: Collector, report: &PauseReport, cpu: (Duration, Duration)) {
    let [before, after, size] = [report.before.used(), report.after.used(), report.after.capacity].map(|n| n >> 20);
    let time = Millis(report.duration);
    log!(page, Gc, Info, "{} {before}M->{after}M({size}M) {time}", title(collector, report.kind, report.cause));
    let [user, system, real] = [cpu.0, cpu.1, report.duration].map(|time| time.as_secs_f64());
    log!(page, Cpu, Info, "User={user:.2}s Sys={system:.2}s Real={real:.2}s");
}

pub(super) fn cycle_start(page: &mut Page<'_>) {
    log!(page, Gc, Info, "Concurrent Mark Cycle");
}

pub(super) fn cycle_end(page: &mut Page<'_>, duration: Duration, aborted: bool) {
    if aborted {
        log!(page, Marking, Info, "Concurrent Mark Abort");
    }
    log!(page, Gc, Info, "Concurrent Mark Cycle {}", Millis(duration));
}

pub(super) fn timeout(page: &mut Page<'_>, threads: &[String], waited: Duration) {
    // The debug form escapes control characters, so a name can neither forge a line nor command a terminal.
    log!(
        page,
        Safepoint,
        Warning,
        "A collection was put off after waiting {} for these threads to stop: {threads:?}. \
         A thread must reach safepoints, and park its mutator while it blocks.",
        Millis(waited)
    );
}

pub(super) fn flag_warnings(page: &mut Page<'_>, warnings: &[String]) {
    for warning in warnings {
        log!(page, Arguments, Warning, "{warning}");
    }
}

pub(super) fn cut_limit(page: &mut Page<'_>, asked: usize, granted: usize) {
    let explanation = if usize::BITS > 32 {
        "the process may not map that much. Lower -Xmx, or raise ulimit -v, ulimit -d or the system's commit limit"
    } else if granted == LARGEST_LIMIT {
        "no heap is larger with 32 bits. Lower -Xmx, or use a 64-bit build"
    } else {
        "the process has no free range of addresses that long, or may not map it. Lower -Xmx, use a 64-bit build, \
         or raise ulimit -v or ulimit -d if one is set"
    };
    // A size that does not fit in 32 bits was read as the largest that does.
    let over = if asked == usize::MAX { "over " } else { "" };
    let (asked, granted) = (asked >> 20, granted >> 20);
    log!(page, Gc, Warning, "The maximum heap (-Xmx) was cut from {over}{asked}M to {granted}M, for {explanation}.");
}

pub(super) fn heap_dump(page: &mut Page<'_>, path: &Path, error: Option<&io::Error>) {
    match error {
        None => log!(page, Gc, Warning, "Out of memory; dumped the heap to {}", path.display()),
        Some(error) => log!(page, Gc, Warning, "Out of memory; {error}"),
    }
}
