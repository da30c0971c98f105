//! The counters that are published, under the names that `jstat` and `jps` look for.

use std::path::Path;

use super::layout::{Layout, Number, Text, Unit};
use crate::events::TlabReport;
use crate::inspect::facts::HeapFacts;
use crate::options::{HeapBuilder, Options};
use crate::os;

/// The cause while no pause is running.
pub(super) const IDLE: &str = "No GC";
/// The most bytes of the command line that are shown.
const COMMAND_LIMIT: usize = 1024;

type TlabFigure = fn(&TlabReport) -> usize;

/// What follows `sun.gc.tlab.`. Sizes are in bytes, as their unit says; HotSpot stores words there.
pub(super) const TLAB_COUNTERS: [(&str, Unit, TlabFigure); 12] = [
    ("allocThreads", Unit::None, |report| report.threads.len()),
    ("fills", Unit::None, |report| report.total.fills),
    ("maxFills", Unit::None, |report| report.max.fills),
    ("alloc", Unit::Bytes, |report| report.total.allocated),
    ("gcWaste", Unit::Bytes, |report| report.total.gc_waste),
    ("maxGcWaste", Unit::Bytes, |report| report.max.gc_waste),
    ("slowWaste", Unit::Bytes, |report| report.total.slow_waste),
    ("maxSlowWaste", Unit::Bytes, |report| report.max.slow_waste),
    ("fastWaste", Unit::Bytes, |report| report.total.fast_waste),
    ("maxFastWaste", Unit::Bytes, |report| report.max.fast_waste),
    ("slowAlloc", Unit::None, |report| report.total.slow_allocations),
    ("maxSlowAlloc", Unit::None, |report| report.max.slow_allocations),
];

pub(super) struct SpaceSlots {
    pub capacity: Number,
    pub used: Number,
}

pub(super) struct PauseSlots {
    pub invocations: Number,
    pub time: Number,
}

/// Where the counters that change lie in the file.
pub(super) struct Slots {
    /// Nanoseconds since the heap's creation.
    pub ticks: Number,
    pub young_capacity: Number,
    pub old_capacity: Number,
    pub eden: SpaceSlots,
    pub survivors: [SpaceSlots; 2],
    pub old: SpaceSlots,
    pub young_pauses: PauseSlots,
    pub full_pauses: PauseSlots,
    pub marking_pauses: PauseSlots,
    pub cause: Text,
    pub last_cause: Text,
    pub tenuring_threshold: Number,
    pub desired_survivor_size: Number,
    /// In the order of [`TLAB_COUNTERS`].
    pub tlab: [Number; TLAB_COUNTERS.len()],
}

pub(super) fn declare(layout: &mut Layout, options: &Options, facts: &HeapFacts) -> Slots {
    declare_process(layout, facts);
    layout.constant_text("sun.gc.policy.name", &options.collector.to_string());
    layout.constant("sun.gc.policy.maxTenuringThreshold", Unit::None, options.max_tenuring_threshold.into());
    let young_least = options.young_size.unwrap_or(0);
    let young_most = options.young_size.unwrap_or(facts.max_heap);
    let old_most = facts.max_heap.saturating_sub(young_least);
    let threshold = options.initial_tenuring_threshold.into();
    Slots {
        ticks: layout.total("sun.os.hrt.ticks", Unit::Ticks),
        young_capacity: generation(layout, 0, young_least, young_most),
        old_capacity: generation(layout, 1, 0, old_most),
        eden: space(layout, 0, 0, young_most),
        survivors: [1, 2].map(|index| space(layout, 0, index, young_most)),
        old: space(layout, 1, 0, old_most),
        young_pauses: pauses(layout, 0),
        full_pauses: pauses(layout, 1),
        marking_pauses: pauses(layout, 2),
        cause: layout.variable_text("sun.gc.cause", IDLE),
        last_cause: layout.variable_text("sun.gc.lastCause", IDLE),
        tenuring_threshold: layout.variable("sun.gc.policy.tenuringThreshold", Unit::None, threshold),
        desired_survivor_size: layout.variable("sun.gc.policy.desiredSurvivorSize", Unit::Bytes, 0),
        tlab: TLAB_COUNTERS.map(|(name, unit, _)| layout.variable(&format!("sun.gc.tlab.{name}"), unit, 0)),
    }
}

fn declare_process(layout: &mut Layout, facts: &HeapFacts) {
    // Unless the first digit says that we cannot be attached to, `jcmd` and `jstack` send a fatal SIGQUIT.
    layout.constant_text("sun.rt.jvmCapabilities", &"0".repeat(64));
    layout.constant("sun.os.hrt.frequency", Unit::Hertz, 1_000_000_000);
    let began = os::unix_time().saturating_sub(facts.created.elapsed());
    layout.constant("sun.rt.createVmBeginTime", Unit::None, began.as_millis() as u64);

    let mut arguments = std::env::args_os();
    let program = arguments.next().unwrap_or_default();
    let program = Path::new(&program).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let arguments = arguments.map(|argument| argument.to_string_lossy().into_owned());
    let (flags, mut command): (Vec<_>, Vec<_>) = arguments.partition(|argument| HeapBuilder::is_flag(argument));
    command.insert(0, program);
    for (name, words) in [("sun.rt.javaCommand", command), ("java.rt.vmArgs", flags), ("java.rt.vmFlags", vec![])] {
        let line = words.join(" ");
        layout.constant_text(name, &line[..line.floor_char_boundary(COMMAND_LIMIT)]);
    }
}

fn generation(layout: &mut Layout, index: usize, least: usize, most: usize) -> Number {
    layout.constant(&format!("sun.gc.generation.{index}.minCapacity"), Unit::Bytes, least as u64);
    layout.constant(&format!("sun.gc.generation.{index}.maxCapacity"), Unit::Bytes, most as u64);
    layout.variable(&format!("sun.gc.generation.{index}.capacity"), Unit::Bytes, 0)
}

fn space(layout: &mut Layout, generation: usize, index: usize, most: usize) -> SpaceSlots {
    let name = |counter| format!("sun.gc.generation.{generation}.space.{index}.{counter}");
    layout.constant(&name("maxCapacity"), Unit::Bytes, most as u64);
    SpaceSlots {
        capacity: layout.variable(&name("capacity"), Unit::Bytes, 0),
        used: layout.variable(&name("used"), Unit::Bytes, 0),
    }
}

fn pauses(layout: &mut Layout, index: usize) -> PauseSlots {
    PauseSlots {
        invocations: layout.total(&format!("sun.gc.collector.{index}.invocations"), Unit::Events),
        time: layout.total(&format!("sun.gc.collector.{index}.time"), Unit::Ticks),
    }
}
