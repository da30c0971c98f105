//! The table of flags, which drives both parsing and the suggestions for a misspelling.
//!
//! A range in the table is checked as the flag is read. Settings that the builder's methods also reach are checked
//! when they are resolved, so that both ways meet the same limits.

use std::time::Duration;

use super::draft::Draft;
use super::error::{is_close, nearest};
use super::inert::{self, Form, Inert};
use super::log;
use super::resolve::MAX_WORKERS;
use super::settings::{Collector, Options};
use super::syntax::{WithUnit, parse_number};
use Setter::{Bare, Number, Size, Switch, Text};

pub(super) const VERBOSE_GC: &str = "-verbose:gc";
pub(super) const IGNORE_UNKNOWN: &str = "-XX:+IgnoreUnrecognizedVMOptions";
const ANY: usize = usize::MAX;
const GIB: usize = 1 << 30;

/// The kind of value that a flag takes, and where it goes.
pub(super) enum Setter {
    Bare(fn(&mut Draft) -> Result<(), String>),
    Switch(fn(&mut Draft, bool)),
    /// A count between two inclusive limits.
    Number(usize, usize, fn(&mut Draft, usize)),
    /// Bytes between two inclusive limits.
    Size(usize, usize, fn(&mut Draft, usize)),
    /// Text, with a word for what it stands for.
    Text(&'static str, fn(&mut Draft, &str) -> Result<(), String>),
}

/// A name that starts with `-` has its value attached, as in `-Xmx1g`. The others follow `-XX:`.
#[rustfmt::skip]
pub(super) const FLAGS: &[(&str, Setter)] = &[
    ("-Xmx", Size(0, ANY, |d, bytes| d.chosen.max_heap = Some(bytes))),
    ("MaxHeapSize", Size(0, ANY, |d, bytes| d.chosen.max_heap = Some(bytes))),
    ("MaxRAMPercentage", Text("PERCENT", set_max_ram_percentage)),
    ("MaxRAMFraction", Number(1, ANY, |d, parts| d.chosen.max_ram_percentage = Some(100.0 / parts as f64))),
    ("MinRAMPercentage", Text("PERCENT", |d, text| set_percentage(&mut d.chosen.min_ram_percentage, text))),
    ("MaxRAM", Size(0, ANY, |d, bytes| d.chosen.memory = unless_zero(bytes))),
    ("SoftMaxHeapSize", Size(0, ANY, |d, bytes| d.options.soft_max_heap = unless_zero(bytes))),
    ("-Xms", Size(0, ANY, |d, bytes| d.chosen.initial_heap = unless_zero(bytes))),
    ("InitialHeapSize", Size(0, ANY, |d, bytes| d.chosen.initial_heap = unless_zero(bytes))),
    ("InitialRAMPercentage", Text("PERCENT", |d, text| set_percentage(&mut d.chosen.initial_ram_percentage, text))),
    ("MinHeapSize", Size(0, ANY, |d, bytes| d.chosen.min_heap = unless_zero(bytes))),
    ("-Xmn", Size(0, ANY, |d, bytes| d.options.young_size = Some(bytes))),
    ("NewSize", Size(0, ANY, |d, bytes| d.bound_young(0, unless_zero(bytes)))),
    ("MaxNewSize", Size(0, ANY, |d, bytes| d.bound_young(1, unless_zero(bytes)))),
    ("NewRatio", Number(0, GIB, |d, ratio| d.chosen.young_shares[1] = Some(1.0 / (ratio + 1) as f64))),
    ("G1NewSizePercent", Number(0, 100, |d, percent| d.chosen.young_shares[0] = Some(percent as f64 / 100.0))),
    ("G1MaxNewSizePercent", Number(0, 100, |d, percent| d.chosen.young_shares[1] = Some(percent as f64 / 100.0))),
    ("UncommitDelay", Number(0, GIB, |d, count| d.options.uncommit_delay = unless_zero(count).map(milliseconds))),
    ("AlwaysPreTouch", Switch(|d, on| d.options.pre_touch = on)),
    ("UseTransparentHugePages", Switch(|d, on| d.options.huge_pages = Some(on))),
    ("UseLargePages", Switch(|d, on| d.options.huge_pages = on.then_some(true).or(d.options.huge_pages))),
    ("UseNUMA", Switch(|d, on| d.options.numa = on)),

    ("UseG1GC", Switch(|d, on| d.choose(if on { Collector::G1 } else { Collector::Parallel }, on))),
    ("UseParallelGC", Switch(|d, on| d.choose(if on { Collector::Parallel } else { Collector::G1 }, on))),
    ("UseSerialGC", Switch(use_serial)),
    ("ActiveProcessorCount", Number(0, GIB, |d, count| d.chosen.processors = unless_zero(count))),
    ("DisableExplicitGC", Switch(|d, on| d.options.ignores_requests = on)),
    ("ExplicitGCInvokesConcurrent", Switch(|d, on| d.options.marks_on_request = on)),
    ("ExitOnOutOfMemoryError", Switch(|d, on| d.options.exit_on_out_of_memory = on)),
    ("CrashOnOutOfMemoryError", Switch(|d, on| d.options.crash_on_out_of_memory = on)),
    ("MaxGCPauseMillis", Number(0, ANY, |d, count| d.options.pause_goal = milliseconds(count))),
    ("ParallelGCThreads", Number(0, ANY, |d, count| d.chosen.workers = Some(count))),
    ("UseConservativeRoots", Switch(|d, on| d.options.conservative_roots = on)),
    ("UseGCOverheadLimit", Switch(|d, on| d.options.overhead_limit = on)),
    ("SafepointTimeoutDelay", Number(1, GIB, |d, count| d.options.safepoint_timeout = milliseconds(count))),
    ("TaskQueueSize", Number(2, 1 << 24, |d, tasks| d.options.task_queue_size = tasks)),

    ("MaxTenuringThreshold", Number(0, 15, |d, age| d.options.max_tenuring_threshold = age as u8)),
    ("InitialTenuringThreshold", Number(0, 15, |d, age| d.chosen.initial_tenuring_threshold = Some(age as u8))),
    ("AlwaysTenure", Switch(|d, on| if on { d.options.max_tenuring_threshold = 0 })),
    ("SurvivorRatio", Number(1, 65536, |d, ratio| d.options.survivor_ratio = ratio)),
    ("TargetSurvivorRatio", Number(0, 100, |d, percent| d.options.target_survivor_ratio = percent)),

    ("G1HeapRegionSize", Size(0, ANY, |d, bytes| d.options.region_size = unless_zero(bytes))),
    ("ConcGCThreads", Number(0, MAX_WORKERS, |d, count| d.chosen.concurrent_workers = Some(count))),
    ("InitiatingHeapOccupancyPercent", Number(0, 100, |d, percent| d.options.marking_threshold_percent = percent)),
    ("G1UseAdaptiveIHOP", Switch(|d, on| d.options.adaptive_marking_threshold = on)),
    ("G1MixedGCLiveThresholdPercent", Number(0, 100, |d, percent| d.options.mixed_live_threshold_percent = percent)),

    ("UseTLAB", Switch(|d, on| d.options.tlab.enabled = on)),
    ("ResizeTLAB", Switch(|d, on| d.options.tlab.resize = on)),
    ("TLABSize", Size(0, GIB, |d, bytes| d.options.tlab.size = unless_zero(bytes))),
    ("MinTLABSize", Size(64, GIB, |d, bytes| d.options.tlab.min_size = bytes)),
    ("TLABWasteTargetPercent", Number(1, 100, |d, percent| d.options.tlab.waste_target_percent = percent)),
    ("TLABRefillWasteFraction", Number(1, GIB, |d, parts| d.options.tlab.refill_waste_fraction = parts)),
    ("TLABWasteIncrement", Number(0, GIB, |d, words| d.options.tlab.waste_increment = words)),
    ("TLABAllocationWeight", Number(0, 100, |d, percent| d.options.tlab.allocation_weight = percent)),

    ("-Xloggc:", Text("FILE", set_gc_log_file)),
    ("-Xlog", Text(":SELECTORS", configure_log)),
    (VERBOSE_GC, Bare(|d| configure_log(d, ":gc"))),
    ("PrintGC", Switch(|d, on| d.chosen.prints_gc = on)),
    ("PrintGCDetails", Switch(|d, on| d.chosen.prints_gc_details = on)),
    ("UsePerfData", Switch(|d, on| d.options.perf_data = on)),
    ("PerfDisableSharedMem", Switch(|d, on| d.chosen.hides_perf_data = on)),
    ("ProfileAllocations", Switch(|d, on| d.options.set_profiling(on))),
    ("ProfileInterval", Size(1, GIB, |d, bytes| d.options.profile_interval = Some(bytes))),
    ("HeapDumpOnOutOfMemoryError", Switch(|d, on| d.options.heap_dump_on_out_of_memory = on)),
    ("HeapDumpPath", Text("PATH", set_heap_dump_path)),

    ("VerifyBeforeGC", Switch(|d, on| d.options.verify_before = on)),
    ("VerifyAfterGC", Switch(|d, on| d.options.verify_after = on)),
    ("GCALot", Switch(|d, on| d.options.collect_at_every_safepoint = on)),
    ("CheckRootsAndBarriers", Switch(|d, on| d.options.checks_roots_and_barriers = on)),
    ("CheckInterval", Number(1, GIB, |d, calls| d.options.check_interval = calls as u64)),
    ("UseModelledClock", Switch(|d, on| d.options.deterministic = on)),

    ("IgnoreUnrecognizedVMOptions", Switch(|d, on| d.chosen.ignores_unknown_flags = on)),
    // No flag is locked.
    ("UnlockDiagnosticVMOptions", Switch(|_, _| {})),
    ("UnlockExperimentalVMOptions", Switch(|_, _| {})),
];

/// Applies one flag. An error says what is wrong with it; the caller adds the flag itself.
pub(super) fn apply(draft: &mut Draft, flag: &str) -> Result<(), String> {
    let Some(body) = flag.strip_prefix("-XX:") else {
        return match FLAGS.iter().find(|(name, _)| name.starts_with('-') && flag.starts_with(name)) {
            Some(entry) => set(draft, entry, None, flag.strip_prefix(entry.0)),
            None => {
                let is_it = |inert: &Inert| match inert.form {
                    Form::Bare => flag == inert.name,
                    _ => inert.form == Form::Attached && flag.starts_with(inert.name),
                };
                match inert::all().find(is_it) {
                    Some(inert) => set_inert(draft, flag, inert, None, flag.strip_prefix(inert.name)),
                    None => unknown(draft, flag),
                }
            }
        };
    };
    let (name, value) = body.split_once('=').map_or((body, None), |(name, value)| (name, Some(value)));
    let (sign, name) = name.strip_prefix(['+', '-']).map_or((None, name), |rest| (Some(name.starts_with('+')), rest));
    match FLAGS.iter().find(|(known, _)| *known == name && !known.starts_with('-')) {
        Some(entry) => set(draft, entry, sign, value),
        None => {
            // Its options may follow a colon.
            let (name, value) =
                body.strip_prefix("StartFlightRecording").map_or((name, value), |_| (&body[..20], Some("on")));
            match inert::all().find(|inert| inert.name == name && !name.starts_with('-')) {
                Some(inert) => set_inert(draft, flag, inert, sign, value),
                None => unknown(draft, name),
            }
        }
    }
}

fn set_inert(
    draft: &mut Draft,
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
    draft.options.warnings.push(format!("{} does nothing here{}", flag.escape_debug(), inert.advice));
    Ok(())
}

fn set(draft: &mut Draft, entry: &(&str, Setter), sign: Option<bool>, value: Option<&str>) -> Result<(), String> {
    match (&entry.1, sign, value) {
        (Bare(set), None, Some("")) => set(draft)?,
        (Text(_, set), None, Some(text)) => set(draft, text)?,
        (Switch(set), Some(on), None) => set(draft, on),
        (Switch(_), ..) => return Err(format!("write -XX:+{0} to turn it on, or -XX:-{0} to turn it off", entry.0)),
        (&(Number(least, most, set) | Size(least, most, set)), None, Some(text)) if !text.is_empty() => {
            let number = parse_number(text)?;
            if !(least..=most).contains(&number) {
                return Err(format!("the value must be from {} to {}", WithUnit(least), WithUnit(most)));
            }
            set(draft, number);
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
fn unknown(draft: &Draft, name: &str) -> Result<(), String> {
    if draft.chosen.ignores_unknown_flags {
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

impl Draft {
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

fn configure_log(draft: &mut Draft, text: &str) -> Result<(), String> {
    let Options { logs, warnings, logs_asynchronously, .. } = &mut draft.options;
    log::configure(logs, logs_asynchronously, warnings, text)
}

fn use_serial(draft: &mut Draft, on: bool) {
    if on {
        draft.options.collector = Collector::Parallel;
    }
    draft.chosen.is_serial = on;
}

fn set_percentage(setting: &mut Option<f64>, text: &str) -> Result<(), String> {
    let percent = text.parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    *setting = Some(percent.ok_or("the value must be a number from 0 to 100")?).filter(|&percent| percent > 0.0);
    Ok(())
}

fn set_gc_log_file(draft: &mut Draft, path: &str) -> Result<(), String> {
    draft.chosen.gc_log_file = Some(path.to_owned()).filter(|path| !path.is_empty());
    draft.chosen.gc_log_file.as_ref().map(drop).ok_or_else(|| "write it as -Xloggc:FILE".to_owned())
}

/// Zero asks for the default, as in HotSpot.
fn unless_zero(bytes: usize) -> Option<usize> {
    (bytes != 0).then_some(bytes)
}

fn milliseconds(count: usize) -> Duration {
    Duration::from_millis(count as u64)
}

fn set_max_ram_percentage(draft: &mut Draft, text: &str) -> Result<(), String> {
    let percent = text.parse().ok().filter(|&percent| percent > 0.0 && percent <= 100.0);
    draft.chosen.max_ram_percentage = Some(percent.ok_or("the value must be a number above 0 and at most 100")?);
    Ok(())
}

fn set_heap_dump_path(draft: &mut Draft, path: &str) -> Result<(), String> {
    draft.options.heap_dump_path = (!path.is_empty()).then(|| path.into());
    Ok(())
}
