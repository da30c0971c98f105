//! The lines for people who tune a heap: phases, workers, task queues, allocation buffers, ages and region sets.

use std::time::Duration;

use super::page::{Millis, Page, log};
use crate::events::{
    AgeReport, PauseReport, QueueReport, RegionSetReport, TlabCounts, TlabReport, Visits, WorkerReport,
};
use crate::options::log::{Level, Topic};

/// A wait for threads that is this long is logged under `gc*` too, which is what people ask for before they know of it.
/// Shorter fills the log; longer hides slow threads.
const LONG_WAIT: Duration = Duration::from_millis(10);

pub(super) fn pause(page: &mut Page<'_>, report: &PauseReport) {
    wait(page, report);
    if !report.workers.is_empty() {
        log!(page, Task, Info, "Using {} workers", report.workers.len());
    }
    if let Some(tlabs) = &report.tlabs {
        allocation_buffers(page, tlabs);
    }
    for &(name, duration) in &report.phases {
        log!(page, Phases, Info, "  {}: {}", phase_label(name), Millis(duration));
    }
    workers(page, &report.workers);
    task_queues(page, &report.workers);
    if let Some(ages) = &report.ages {
        age_table(page, ages);
    }
    for RegionSetReport { name, length, regions, capacity, used } in &report.region_sets {
        log!(page, Region, Debug, "{name}: length: {length} regions: {regions} capacity: {capacity}B used: {used}B");
    }
    let PauseReport { survived, promoted, eagerly_reclaimed, .. } = report;
    log!(page, Heap, Debug, "Survived: {survived}B Promoted: {promoted}B Eagerly reclaimed: {eagerly_reclaimed}");
    log!(page, Heap, Debug, "External: {}K->{}K", report.before.external >> 10, report.after.external >> 10);
    let Visits { weak_references, finalizers, drops, .. } = report.visits;
    if weak_references + finalizers + drops > 0 || page.wants(Topic::References, Level::Debug) {
        log!(
            page,
            References,
            Info,
            "Looked at: weak references: {weak_references} finalizers: {finalizers} drops: {drops}"
        );
    }
    let (before, after) = (&report.before, &report.after);
    if before.humongous.regions > 0 {
        let (before, after) = (before.humongous.used >> 10, after.humongous.used >> 10);
        log!(page, Humongous, Debug, "Humongous: {before}K->{after}K, eagerly reclaimed objects: {eagerly_reclaimed}");
    }
    let sizes = [before.capacity, after.capacity, before.eden.capacity, after.eden.capacity].map(|bytes| bytes >> 10);
    log!(page, Ergonomics, Debug, "Heap size: {}K->{}K Eden size: {}K->{}K", sizes[0], sizes[1], sizes[2], sizes[3]);
}

fn wait(page: &mut Page<'_>, report: &PauseReport) {
    // The debug form escapes control characters.
    let thread = || report.last_to_stop.map_or(String::new(), |name| format!(", last to stop: {name:?}"));
    let time = Millis(report.time_to_safepoint);
    if page.wants(Topic::Safepoint, Level::Info) {
        log!(page, Safepoint, Info, "Reaching safepoint: {time}{}", thread());
    } else if report.time_to_safepoint >= LONG_WAIT {
        log!(page, LongWait, Info, "Reaching safepoint: {time}{}", thread());
    }
}

/// Analysers know only the JDK's names for phases, but let any of them have a note in brackets.
fn phase_label(name: &str) -> String {
    match name {
        "Prepare" => "Pre Evacuate Collection Set".into(),
        "Evacuate" => "Evacuate Collection Set".into(),
        "Mark" => "Marking Phase".into(),
        "Plan" => "Summary Phase".into(),
        "Compact" => "Compaction Phase".into(),
        _ => format!("Other ({name})"),
    }
}

fn workers(page: &mut Page<'_>, workers: &[WorkerReport]) {
    for (index, worker) in workers.iter().enumerate() {
        let WorkerReport { roots, cards, .. } = worker;
        let [finding, scanning, tracing, termination] =
            [worker.root_finding, worker.card_scanning, worker.tracing, worker.termination].map(Millis);
        log!(
            page,
            Phases,
            Debug,
            "    Worker {index}: Root Finding: {finding} ({roots} roots), Card Scanning: {scanning} ({cards} cards), \
             Tracing: {tracing}, Termination: {termination}"
        );
    }
}

fn task_queues(page: &mut Page<'_>, workers: &[WorkerReport]) {
    const HEADINGS: [&str; 7] = ["push", "pop", "slow-pop", "attempt", "steal", "overflow", "longest"];
    fn row(cells: [impl std::fmt::Display; 7]) -> String {
        cells.map(|cell| format!(" {cell:>10}")).concat()
    }
    fn counts(queue: QueueReport) -> [u64; 7] {
        let QueueReport { pushes, pops, slow_pops, steal_attempts, steals, overflow_pushes, longest_overflow } = queue;
        [pushes, pops, slow_pops, steal_attempts, steals, overflow_pushes, longest_overflow]
    }

    let queues = workers.iter().filter_map(|worker| worker.queue).map(counts);
    let Some(totals) = queues.clone().reduce(|a, b| {
        std::array::from_fn(|column| match HEADINGS[column] {
            "longest" => a[column].max(b[column]),
            _ => a[column] + b[column],
        })
    }) else {
        return;
    };
    log!(page, TaskStats, Debug, "worker{}", row(HEADINGS));
    for (index, queue) in queues.enumerate() {
        log!(page, TaskStats, Debug, "{index:>6}{}", row(queue));
    }
    log!(page, TaskStats, Debug, " total{}", row(totals));
}

fn allocation_buffers(page: &mut Page<'_>, report: &TlabReport) {
    for thread in &report.threads {
        // The debug form escapes control characters.
        let name =
            || thread.thread.name().map_or_else(|| format!("{:?}", thread.thread.id()), |name| format!("{name:?}"));
        let (size, share, counts) = (thread.desired_size >> 10, thread.share, &thread.counts);
        log!(
            page,
            Tlab,
            Debug,
            "TLAB: thread: {} desired_size: {size}KB share: {share:.3} {}",
            name(),
            figures(counts)
        );
    }
    log!(page, Tlab, Debug, "TLAB totals: threads: {} {}", report.threads.len(), figures(&report.total));
    let TlabCounts { fills, gc_waste, slow_waste, fast_waste, slow_allocations, .. } = report.max;
    log!(
        page,
        Tlab,
        Debug,
        "TLAB maxima: refills: {fills} slow allocs: {slow_allocations} gc: {gc_waste}B slow: {slow_waste}B \
         fast: {fast_waste}B"
    );
}

fn figures(counts: &TlabCounts) -> String {
    let TlabCounts { fills, allocated, gc_waste, slow_waste, fast_waste, slow_allocations } = *counts;
    let waste = 100.0 * (gc_waste + slow_waste + fast_waste) as f64 / allocated.max(1) as f64;
    format!(
        "alloc: {allocated}B refills: {fills} slow allocs: {slow_allocations} waste: {waste:.1}% gc: {gc_waste}B \
         slow: {slow_waste}B fast: {fast_waste}B"
    )
}

fn age_table(page: &mut Page<'_>, ages: &AgeReport) {
    let AgeReport { desired_survivor_size: size, threshold, max_threshold: max, bytes } = ages;
    log!(page, Age, Debug, "Desired survivor size {size} bytes, new threshold {threshold} (max threshold {max})");
    let mut total = 0;
    for (age, bytes) in bytes.iter().enumerate().filter(|(_, bytes)| **bytes > 0) {
        total += bytes;
        log!(page, Age, Debug, "- age {age:>3}: {bytes:>10} bytes, {total:>10} total");
    }
}
