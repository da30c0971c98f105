//! The table of flags, which drives both parsing and the suggestions for a misspelling.
//!
//! A range in the table is checked as the flag is read. Settings that the builder's methods also reach are checked
//! when they are resolved, so that both ways meet the same limits.

use std::time::Duration;

use super::error::nearest;
use super::resolve::MAX_WORKERS;
use super::syntax::{WithUnit, parse_number};
use super::{Collector, HeapBuilder, log};
use Setter::{Bare, Number, Size, Switch, Text};

pub(super) const VERBOSE_GC: &str = "-verbose:gc";
const ANY: usize = usize::MAX;
const GIB: usize = 1 << 30;

/// The kind of value that a flag takes, and where it goes.
pub(super) enum Setter {
    Bare(fn(&mut HeapBuilder) -> Result<(), String>),
    Switch(fn(&mut HeapBuilder, bool)),
    /// A count between two inclusive limits.
    Number(usize, usize, fn(&mut HeapBuilder, usize)),
    /// Bytes between two inclusive limits.
    Size(usize, usize, fn(&mut HeapBuilder, usize)),
    /// Text, with a word for what it stands for.
    Text(&'static str, fn(&mut HeapBuilder, &str) -> Result<(), String>),
}

/// A name that starts with `-` has its value attached, as in `-Xmx1g`. The others follow `-XX:`.
#[rustfmt::skip]
pub(super) const FLAGS: &[(&str, Setter)] = &[
    ("-Xmx", Size(0, ANY, |b, bytes| b.chosen.max_heap = Some(bytes))),
    ("MaxHeapSize", Size(0, ANY, |b, bytes| b.chosen.max_heap = Some(bytes))),
    ("MaxRAMPercentage", Text("PERCENT", set_max_ram_percentage)),
    ("-Xms", Size(0, ANY, |b, bytes| b.chosen.initial_heap = unless_zero(bytes))),
    ("InitialHeapSize", Size(0, ANY, |b, bytes| b.chosen.initial_heap = unless_zero(bytes))),
    ("-Xmn", Size(0, ANY, |b, bytes| b.options.young_size = Some(bytes))),
    ("UncommitDelay", Number(0, GIB, |b, count| b.options.uncommit_delay = unless_zero(count).map(milliseconds))),
    ("AlwaysPreTouch", Switch(|b, on| b.options.pre_touch = on)),
    ("UseTransparentHugePages", Switch(|b, on| b.options.huge_pages = Some(on))),
    ("UseNUMA", Switch(|b, on| b.options.numa = on)),

    ("UseG1GC", Switch(|b, on| b.options.collector = if on { Collector::G1 } else { Collector::Parallel })),
    ("UseParallelGC", Switch(|b, on| b.options.collector = if on { Collector::Parallel } else { Collector::G1 })),
    ("MaxGCPauseMillis", Number(0, ANY, |b, count| b.options.pause_goal = milliseconds(count))),
    ("ParallelGCThreads", Number(0, ANY, |b, count| b.chosen.workers = Some(count))),
    ("UseConservativeRoots", Switch(|b, on| b.options.conservative_roots = on)),
    ("UseGCOverheadLimit", Switch(|b, on| b.options.overhead_limit = on)),
    ("SafepointTimeoutDelay", Number(1, GIB, |b, count| b.options.safepoint_timeout = milliseconds(count))),
    ("TaskQueueSize", Number(2, 1 << 24, |b, tasks| b.options.task_queue_size = tasks)),

    ("MaxTenuringThreshold", Number(0, 15, |b, age| b.options.max_tenuring_threshold = age as u8)),
    ("InitialTenuringThreshold", Number(0, 15, |b, age| b.chosen.initial_tenuring_threshold = Some(age as u8))),
    ("SurvivorRatio", Number(1, 65536, |b, ratio| b.options.survivor_ratio = ratio)),
    ("TargetSurvivorRatio", Number(0, 100, |b, percent| b.options.target_survivor_ratio = percent)),

    ("G1HeapRegionSize", Size(0, ANY, |b, bytes| b.options.region_size = unless_zero(bytes))),
    ("ConcGCThreads", Number(0, MAX_WORKERS, |b, count| b.chosen.concurrent_workers = Some(count))),
    ("InitiatingHeapOccupancyPercent", Number(0, 100, |b, percent| b.options.marking_threshold_percent = percent)),
    ("G1UseAdaptiveIHOP", Switch(|b, on| b.options.adaptive_marking_threshold = on)),
    ("G1MixedGCLiveThresholdPercent", Number(0, 100, |b, percent| b.options.mixed_live_threshold_percent = percent)),

    ("UseTLAB", Switch(|b, on| b.options.tlab.enabled = on)),
    ("ResizeTLAB", Switch(|b, on| b.options.tlab.resize = on)),
    ("TLABSize", Size(0, GIB, |b, bytes| b.options.tlab.size = unless_zero(bytes))),
    ("MinTLABSize", Size(64, GIB, |b, bytes| b.options.tlab.min_size = bytes)),
    ("TLABWasteTargetPercent", Number(1, 100, |b, percent| b.options.tlab.waste_target_percent = percent)),
    ("TLABRefillWasteFraction", Number(1, GIB, |b, parts| b.options.tlab.refill_waste_fraction = parts)),
    ("TLABWasteIncrement", Number(0, GIB, |b, words| b.options.tlab.waste_increment = words)),
    ("TLABAllocationWeight", Number(0, 100, |b, percent| b.options.tlab.allocation_weight = percent)),

    ("-Xlog", Text(":SELECTORS", |b, text| log::configure(&mut b.options.logs, text))),
    (VERBOSE_GC, Bare(|b| log::configure(&mut b.options.logs, ":gc"))),
    ("UsePerfData", Switch(|b, on| b.options.perf_data = on)),
    ("HeapDumpOnOutOfMemoryError", Switch(|b, on| b.options.heap_dump_on_out_of_memory = on)),
    ("HeapDumpPath", Text("PATH", set_heap_dump_path)),

    ("VerifyBeforeGC", Switch(|b, on| b.options.verify_before = on)),
    ("VerifyAfterGC", Switch(|b, on| b.options.verify_after = on)),
    ("GCALot", Switch(|b, on| b.options.collect_at_every_safepoint = on)),
    ("CheckRootsAndBarriers", Switch(|b, on| b.options.checks_roots_and_barriers = on)),
    ("CheckInterval", Number(1, GIB, |b, calls| b.options.check_interval = calls as u64)),
    ("UseModelledClock", Switch(|b, on| b.options.deterministic = on)),
];

/// Applies one flag. An error says what is wrong with it; the caller adds the flag itself.
pub(super) fn apply(builder: &mut HeapBuilder, flag: &str) -> Result<(), String> {
    let Some(body) = flag.strip_prefix("-XX:") else {
        return match FLAGS.iter().find(|(name, _)| name.starts_with('-') && flag.starts_with(name)) {
            Some(entry) => set(builder, entry, None, flag.strip_prefix(entry.0)),
            None => Err(unknown(flag)),
        };
    };
    let (name, value) = body.split_once('=').map_or((body, None), |(name, value)| (name, Some(value)));
    let (sign, name) = name.strip_prefix(['+', '-']).map_or((None, name), |rest| (Some(name.starts_with('+')), rest));
    match FLAGS.iter().find(|(known, _)| *known == name && !known.starts_with('-')) {
        Some(entry) => set(builder, entry, sign, value),
        None => Err(unknown(name)),
    }
}

fn set(
    builder: &mut HeapBuilder,
    entry: &(&str, Setter),
    sign: Option<bool>,
    value: Option<&str>,
) -> Result<(), String> {
    match (&entry.1, sign, value) {
        (Bare(set), None, Some("")) => set(builder)?,
        (Text(_, set), None, Some(text)) => set(builder, text)?,
        (Switch(set), Some(on), None) => set(builder, on),
        (Switch(_), ..) => return Err(format!("write -XX:+{0} to turn it on, or -XX:-{0} to turn it off", entry.0)),
        (&(Number(least, most, set) | Size(least, most, set)), None, Some(text)) if !text.is_empty() => {
            let number = parse_number(text)?;
            if !(least..=most).contains(&number) {
                return Err(format!("the value must be from {} to {}", WithUnit(least), WithUnit(most)));
            }
            set(builder, number);
        }
        _ => return Err(format!("write it as {}", usage(entry))),
    }
    Ok(())
}

/// How a flag is written, with a placeholder for its value.
pub(super) fn usage((name, setter): &(&str, Setter)) -> String {
    let value = match setter {
        Switch(_) => return format!("-XX:+{name}"),
        Bare(_) => "",
        Number(..) => "N",
        Size(..) => "SIZE",
        Text(placeholder, _) => placeholder,
    };
    if name.starts_with('-') { format!("{name}{value}") } else { format!("-XX:{name}={value}") }
}

fn unknown(name: &str) -> String {
    format!("unknown flag; the nearest is {}", usage(nearest(name, FLAGS, |entry| entry.0)))
}

/// Zero asks for the default, as in HotSpot.
fn unless_zero(bytes: usize) -> Option<usize> {
    (bytes != 0).then_some(bytes)
}

fn milliseconds(count: usize) -> Duration {
    Duration::from_millis(count as u64)
}

fn set_max_ram_percentage(builder: &mut HeapBuilder, text: &str) -> Result<(), String> {
    let percent = text.parse().ok().filter(|&percent| percent > 0.0 && percent <= 100.0);
    builder.chosen.max_ram_percentage = Some(percent.ok_or("the value must be a number above 0 and at most 100")?);
    Ok(())
}

fn set_heap_dump_path(builder: &mut HeapBuilder, path: &str) -> Result<(), String> {
    builder.options.heap_dump_path = (!path.is_empty()).then(|| path.into());
    Ok(())
}
