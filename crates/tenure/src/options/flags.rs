//! The table of flags, which drives both parsing and the suggestions for a misspelling.
//!
//! A range in the table is checked as the flag is read. Settings that the builder's methods also reach are checked
//! when they are resolved, so that both ways meet the same limits.

use std::time::Duration;

use super::error::{is_close, nearest};
use super::inert::{self, Form, Inert};
use super::resolve::MAX_WORKERS;
use super::syntax::{WithUnit, parse_number};
use super::{Collector, HeapBuilder, log};
use Setter::{Bare, Number, Size, Switch, Text};

pub(super) const VERBOSE_GC: &str = "-verbose:gc";
pub(super) const IGNORE_UNKNOWN: &str = "-XX:+IgnoreUnrecognizedVMOptions";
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
    ("MaxRAMFraction", Number(1, ANY, |b, parts| b.chosen.max_ram_percentage = Some(100.0 / parts as f64))),
    ("MinRAMPercentage", Text("PERCENT", |b, text| set_percentage(&mut b.chosen.min_ram_percentage, text))),
    ("MaxRAM", Size(0, ANY, |b, bytes| b.chosen.memory = unless_zero(bytes))),
    ("SoftMaxHeapSize", Size(0, ANY, |b, bytes| b.options.soft_max_heap = unless_zero(bytes))),
    ("-Xms", Size(0, ANY, |b, bytes| b.chosen.initial_heap = unless_zero(bytes))),
    ("InitialHeapSize", Size(0, ANY, |b, bytes| b.chosen.initial_heap = unless_zero(bytes))),
    ("InitialRAMPercentage", Text("PERCENT", |b, text| set_percentage(&mut b.chosen.initial_ram_percentage, text))),
    ("MinHeapSize", Size(0, ANY, |b, bytes| b.chosen.min_heap = unless_zero(bytes))),
    ("-Xmn", Size(0, ANY, |b, bytes| b.options.young_size = Some(bytes))),
    ("NewSize", Size(0, ANY, |b, bytes| b.bound_young(0, unless_zero(bytes)))),
    ("MaxNewSize", Size(0, ANY, |b, bytes| b.bound_young(1, unless_zero(bytes)))),
    ("NewRatio", Number(0, GIB, |b, ratio| b.chosen.young_shares[1] = Some(1.0 / (ratio + 1) as f64))),
    ("G1NewSizePercent", Number(0, 100, |b, percent| b.chosen.young_shares[0] = Some(percent as f64 / 100.0))),
    ("G1MaxNewSizePercent", Number(0, 100, |b, percent| b.chosen.young_shares[1] = Some(percent as f64 / 100.0))),
    ("UncommitDelay", Number(0, GIB, |b, count| b.options.uncommit_delay = unless_zero(count).map(milliseconds))),
    ("AlwaysPreTouch", Switch(|b, on| b.options.pre_touch = on)),
    ("UseTransparentHugePages", Switch(|b, on| b.options.huge_pages = Some(on))),
    ("UseLargePages", Switch(|b, on| b.options.huge_pages = on.then_some(true).or(b.options.huge_pages))),
    ("UseNUMA", Switch(|b, on| b.options.numa = on)),

    ("UseG1GC", Switch(|b, on| b.choose(if on { Collector::G1 } else { Collector::Parallel }, on))),
    ("UseParallelGC", Switch(|b, on| b.choose(if on { Collector::Parallel } else { Collector::G1 }, on))),
    ("UseSerialGC", Switch(use_serial)),
    ("ActiveProcessorCount", Number(0, GIB, |b, count| b.chosen.processors = unless_zero(count))),
    ("DisableExplicitGC", Switch(|b, on| b.options.ignores_requests = on)),
    ("ExplicitGCInvokesConcurrent", Switch(|b, on| b.options.marks_on_request = on)),
    ("ExitOnOutOfMemoryError", Switch(|b, on| b.options.exit_on_out_of_memory = on)),
    ("CrashOnOutOfMemoryError", Switch(|b, on| b.options.crash_on_out_of_memory = on)),
    ("MaxGCPauseMillis", Number(0, ANY, |b, count| b.options.pause_goal = milliseconds(count))),
    ("ParallelGCThreads", Number(0, ANY, |b, count| b.chosen.workers = Some(count))),
    ("UseConservativeRoots", Switch(|b, on| b.options.conservative_roots = on)),
    ("UseGCOverheadLimit", Switch(|b, on| b.options.overhead_limit = on)),
    ("SafepointTimeoutDelay", Number(1, GIB, |b, count| b.options.safepoint_timeout = milliseconds(count))),
    ("TaskQueueSize", Number(2, 1 << 24, |b, tasks| b.options.task_queue_size = tasks)),

    ("MaxTenuringThreshold", Number(0, 15, |b, age| b.options.max_tenuring_threshold = age as u8)),
    ("InitialTenuringThreshold", Number(0, 15, |b, age| b.chosen.initial_tenuring_threshold = Some(age as u8))),
    ("AlwaysTenure", Switch(|b, on| if on { b.options.max_tenuring_threshold = 0 })),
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

    ("-Xloggc:", Text("FILE", set_gc_log_file)),
    ("-Xlog", Text(":SELECTORS", |b, text| log::configure(&mut b.options, text))),
    (VERBOSE_GC, Bare(|b| log::configure(&mut b.options, ":gc"))),
    ("PrintGC", Switch(|b, on| b.chosen.prints_gc = on)),
    ("PrintGCDetails", Switch(|b, on| b.chosen.prints_gc_details = on)),
    ("UsePerfData", Switch(|b, on| b.options.perf_data = on)),
    ("PerfDisableSharedMem", Switch(|b, on| b.chosen.hides_perf_data = on)),
    ("ProfileAllocations", Switch(|b, on| b.options.set_profiling(on))),
    ("ProfileInterval", Size(1, GIB, |b, bytes| b.options.profile_interval = Some(bytes))),
    ("HeapDumpOnOutOfMemoryError", Switch(|b, on| b.options.heap_dump_on_out_of_memory = on)),
    ("HeapDumpPath", Text("PATH", set_heap_dump_path)),

    ("VerifyBeforeGC", Switch(|b, on| b.options.verify_before = on)),
    ("VerifyAfterGC", Switch(|b, on| b.options.verify_after = on)),
    ("GCALot", Switch(|b, on| b.options.collect_at_every_safepoint = on)),
    ("CheckRootsAndBarriers", Switch(|b, on| b.options.checks_roots_and_barriers = on)),
    ("CheckInterval", Number(1, GIB, |b, calls| b.options.check_interval = calls as u64)),
    ("UseModelledClock", Switch(|b, on| b.options.deterministic = on)),

    ("IgnoreUnrecognizedVMOptions", Switch(|b, on| b.chosen.ignores_unknown_flags = on)),
    // No flag is locked.
    ("UnlockDiagnosticVMOptions", Switch(|_, _| {})),
    ("UnlockExperimentalVMOptions", Switch(|_, _| {})),
];

/// Applies one flag. An error says what is wrong with it; the caller adds the flag itself.
pub(super) fn apply(builder: &mut HeapBuilder, flag: &str) -> Result<(), String> {
    let Some(body) = flag.strip_prefix("-XX:") else {
        return match FLAGS.iter().find(|(name, _)| name.starts_with('-') && flag.starts_with(name)) {
            Some(entry) => set(builder, entry, None, flag.strip_prefix(entry.0)),
            None => {
                let is_it = |inert: &Inert| match inert.form {
                    Form::Bare => flag == inert.name,
                    _ => inert.form == Form::Attached && flag.starts_with(inert.name),
                };
                match inert::all().find(is_it) {
                    Some(inert) => set_inert(builder, flag, inert, None, flag.strip_prefix(inert.name)),
                    None => unknown(builder, flag),
                }
            }
        };
    };
    let (name, value) = body.split_once('=').map_or((body, None), |(name, value)| (name, Some(value)));
    let (sign, name) = name.strip_prefix(['+', '-']).map_or((None, name), |rest| (Some(name.starts_with('+')), rest));
    match FLAGS.iter().find(|(known, _)| *known == name && !known.starts_with('-')) {
        Some(entry) => set(builder, entry, sign, value),
        None => {
            // Its options may follow a colon.
            let (name, value) =
                body.strip_prefix("StartFlightRecording").map_or((name, value), |_| (&body[..20], Some("on")));
            match inert::all().find(|inert| inert.name == name && !name.starts_with('-')) {
                Some(inert) => set_inert(builder, flag, inert, sign, value),
                None => unknown(builder, name),
            }
        }
    }
}

fn set_inert(
    builder: &mut HeapBuilder,
    flag: &str,
    inert: Inert,
    sign: Option<bool>,
    value: Option<&str>,
) -> Result<(), String> {
    match (inert.form, sign, value) {
        (Form::Switch, Some(true), None) if inert.is_always_on => return Ok(()),
        (Form::Switch, Some(_), None) | (Form::Bare, ..) => {}
        (Form::Setting | Form::Attached, None, Some(text)) if !text.is_empty() => {}
        _ => return Err(format!("write it as {}", inert.usage())),
    }
    builder.options.warnings.push(format!("{} does nothing here{}", flag.escape_debug(), inert.advice));
    Ok(())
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

/// A hint is given only for what looks like a misspelling, since any other would mislead.
fn unknown(builder: &HeapBuilder, name: &str) -> Result<(), String> {
    if builder.chosen.ignores_unknown_flags {
        return Ok(());
    }
    let name = name.split(':').next().filter(|first| first.starts_with('-') && *first != "-XX").unwrap_or(name);
    let known = FLAGS.iter().map(|entry| (entry.0, usage(entry)));
    let close: Vec<_> = inert::all()
        .map(|inert| (inert.name, inert.usage()))
        .chain(known)
        .filter(|entry| is_close(name, entry.0))
        .collect();
    Err(if close.is_empty() {
        format!("unknown flag; remove it, or put {IGNORE_UNKNOWN} before it")
    } else {
        format!("unknown flag; the nearest is {}", nearest(name, close, |entry| entry.0).1)
    })
}

impl HeapBuilder {
    /// `is_chosen` unless the other collector was only turned off.
    fn choose(&mut self, collector: Collector, is_chosen: bool) {
        if is_chosen || !self.chosen.is_serial {
            (self.options.collector, self.chosen.is_serial) = (collector, false);
        }
    }

    /// Sets the young generation's least size, at index 0, or its greatest. An earlier `-Xmn` stood for both.
    fn bound_young(&mut self, index: usize, bytes: Option<usize>) {
        if let Some(both) = self.options.young_size.take() {
            self.chosen.young_bounds = [Some(both); 2];
        }
        self.chosen.young_bounds[index] = bytes;
    }
}

fn use_serial(builder: &mut HeapBuilder, on: bool) {
    if on {
        builder.options.collector = Collector::Parallel;
    }
    builder.chosen.is_serial = on;
}

fn set_percentage(setting: &mut Option<f64>, text: &str) -> Result<(), String> {
    let percent = text.parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    *setting = Some(percent.ok_or("the value must be a number from 0 to 100")?).filter(|&percent| percent > 0.0);
    Ok(())
}

fn set_gc_log_file(builder: &mut HeapBuilder, path: &str) -> Result<(), String> {
    builder.chosen.gc_log_file = Some(path.to_owned()).filter(|path| !path.is_empty());
    builder.chosen.gc_log_file.as_ref().map(drop).ok_or_else(|| "write it as -Xloggc:FILE".to_owned())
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
