//! The messages that the report uses. They are told apart by their words, because a log need not have tags.

use super::foreign;
use super::line::Line;
use super::pause_line::{ClosingLine, PauseLine};
use super::sizes::{change, decimal, heap_change, millis, size};
use crate::Change;

/// The steps of the JDK's full collections, other than those called `Phase N: ...`. Their parts have lines of the same
/// form at debug level, so in a log without levels only the name tells a step from a part.
const FULL_COLLECTION_PHASES: [&str; 7] = [
    "Marking Phase",
    "Summary Phase",
    "Adjust Roots",
    "Forward",
    "Adjust Pointers",
    "Compaction Phase",
    "Post Compact",
];

/// The lines that end a concurrent cycle of G1, of G1 before JDK 16, and of CMS, if a duration follows.
const CYCLE_ENDS: [&str; 3] = ["Concurrent Mark Cycle ", "Concurrent Cycle ", "Concurrent Reset "];

/// What a line says.
pub enum Message<'a> {
    /// `Using G1`: a heap's first line.
    Collector(&'static str),
    Version(&'a str),
    RegionSize(f64),
    /// The same up to JDK 14, where it comes before the collector's name.
    EarlyRegionSize(f64),
    CycleEnded,
    /// One of the lines that come before a pause's closing line.
    Detail(Detail<'a>),
    PauseStarted,
    Pause(ClosingLine<'a>),
    UnreadPause,
    /// A pause as JDK 8 prints it.
    OldPause,
    /// ZGC has ended a cycle, or Shenandoah has freed regions, while the program ran. With the heap's size, if it is given.
    Freed {
        heap: Change,
        capacity: Option<f64>,
        ends_cycle: bool,
    },
    /// Rows of the table that ZGC prints before a cycle's last line.
    Capacity(f64),
    AllocatedInCycle(f64),
    /// A thread has waited this long for ZGC to free memory.
    Stall(f64),
    /// How long the threads took to stop, and the name of the slowest.
    Wait(f64, Option<&'a str>),
}

/// A fact about the pause in progress.
pub enum Detail<'a> {
    /// `PSYoungGen: 24576K(28672K)->3565K(28672K) ...`
    Young(Change),
    /// `ParOldGen: 1166K(65536K)->1166K(65536K)`
    Old(Change),
    /// `Old regions: 2->3`
    Regions(RegionSet, Change),
    /// `Marking Phase 2.063ms`
    Phase(&'a str, f64),
    /// `  Merge Heap Roots: 0.1ms`
    IndentedPhase(&'a str, f64),
    /// The heading of the JDK's reference processing times, which are indented like phases but lie within one.
    ReferenceTimesBegin,
    EvacuationFailed,
}

#[derive(Clone, Copy)]
pub enum RegionSet {
    Old,
    Humongous,
    Other,
}

impl<'a> Message<'a> {
    pub fn parse(line: &Line<'a>) -> Option<Self> {
        if line.id.is_none() {
            return Self::parse_unnumbered(line);
        }
        // Generational ZGC says which generation a line is about.
        let generation = ["y: ", "Y: ", "O: "].into_iter().find(|prefix| line.message.starts_with(prefix));
        let text = &line.message[generation.map_or(0, str::len)..];
        if let Some(pause) = text.strip_prefix("Pause ") {
            Self::parse_pause(pause, line)
        } else if let Some(duration) = CYCLE_ENDS.iter().find_map(|words| text.strip_prefix(words)) {
            millis(duration).map(|_| Self::CycleEnded)
        } else if let Some(wait) = text.strip_prefix("Reaching safepoint: ") {
            let (duration, thread) = wait.split_once(", last to stop: ").map_or((wait, None), |(a, b)| (a, Some(b)));
            Some(Self::Wait(millis(duration)?, thread.map(unquoted)))
        } else if line.is_verbose() {
            None
        } else {
            let freed = || Self::parse_concurrent(text, generation == Some("O: "));
            Detail::parse(text, line.tags()).map(Self::Detail).or_else(freed)
        }
    }

    fn parse_pause(text: &'a str, line: &Line<'a>) -> Option<Self> {
        match PauseLine::parse(text) {
            PauseLine::End(closing) => Some(Self::Pause(closing)),
            PauseLine::Part => None,
            // A first line has other tags, so this is the start of a closing one.
            PauseLine::Start if line.tags() == Some("gc") => Some(Self::UnreadPause),
            PauseLine::Start => Some(Self::PauseStarted),
            PauseLine::Unread => Some(Self::UnreadPause),
        }
    }

    fn parse_concurrent(text: &str, is_of_old_generation: bool) -> Option<Self> {
        let (label, rest) = text.trim_start().split_once(' ')?;
        let sizes = || rest.split(' ').find(|word| word.contains("->"));
        // The columns are the cycle's four moments, and then its extremes.
        let at_end = || size(rest.split_whitespace().filter(|cell| !cell.starts_with('(')).nth(3)?);
        match label {
            "Garbage" | "Minor" | "Major" if rest.starts_with("Collection (") => {
                Some(Self::Freed { heap: change(sizes()?, size)?, capacity: None, ends_cycle: true })
            }
            // Before JDK 15, Shenandoah gives sizes for every concurrent step.
            "Concurrent" if rest.starts_with("cleanup") || rest.starts_with("reset bitmaps") => {
                let (heap, capacity) = heap_change(sizes()?)?;
                Some(Self::Freed { heap, capacity: Some(capacity), ends_cycle: false })
            }
            "Capacity:" => at_end().map(Self::Capacity),
            "Allocated:" if !is_of_old_generation => at_end().map(Self::AllocatedInCycle),
            _ => None,
        }
    }

    fn parse_unnumbered(line: &Line<'a>) -> Option<Self> {
        let text = line.message;
        if let Some(name) = text.strip_prefix("Using ") {
            return Some(Self::Collector(match name {
                "G1" => "G1",
                "Parallel" => "Parallel",
                "Serial" => "Serial",
                "Concurrent Mark Sweep" => "CMS",
                "The Z Garbage Collector" => "ZGC",
                "Shenandoah" => "Shenandoah",
                "Epsilon" | "Epsilon GC" => "Epsilon",
                _ => return None,
            }));
        }
        if let Some(pause) = text.strip_prefix("Pause ").filter(|_| line.tags() == Some("gc")) {
            return Self::parse_pause(pause, line);
        }
        if text.starts_with("Allocation Stall (") || text.starts_with("Relocation Stall (") {
            return millis(text.rsplit_once(' ')?.1).map(Self::Stall);
        }
        if let Some(wait) = Self::parse_wait(text) {
            return Some(wait);
        }
        match text.split_once(": ") {
            Some(("Version", version)) => Some(Self::Version(version.trim_end_matches(" (release)"))),
            Some(("Heap Region Size", bytes)) => size(bytes).map(Self::RegionSize),
            Some(("Heap region size", bytes)) => size(bytes).map(Self::EarlyRegionSize),
            _ if foreign::is_old_pause(line.text) => Some(Self::OldPause),
            // Its number has been damaged.
            _ if line.text.contains(") Pause ") && line.text.contains("GC(") => Some(Self::UnreadPause),
            _ => None,
        }
    }

    /// The forms of JDK 13 and later, of JDK 9 to 12, and of a stop that Tenure has called off.
    fn parse_wait(text: &'a str) -> Option<Self> {
        let number_after = |words| decimal(text.split_once(words)?.1.split(' ').next()?);
        if text.starts_with("Safepoint \"") {
            Some(Self::Wait(number_after("Reaching safepoint: ")? / 1e6, None))
        } else if text.starts_with("Total time for which application threads were stopped") {
            Some(Self::Wait(number_after("Stopping threads took: ")? * 1e3, None))
        } else {
            let (duration, rest) = text.strip_prefix("A collection was put off after waiting ")?.split_once(' ')?;
            let threads = rest.split_once('[').and_then(|(_, list)| list.rsplit_once(']'));
            Some(Self::Wait(millis(duration)?, threads.map(|(list, _)| unquoted(list))))
        }
    }
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

impl<'a> Detail<'a> {
    fn parse(text: &'a str, tags: Option<&str>) -> Option<Self> {
        if ["To-space exhausted", "Evacuation Failure", "Promotion failed"].iter().any(|words| text.starts_with(words))
        {
            return Some(Self::EvacuationFailed);
        }
        let regions = |set, counts| Some(Self::Regions(set, change(counts, decimal)?));
        match text.split_once(": ") {
            Some(("PSYoungGen" | "DefNew" | "ParNew", sizes)) => change(sizes, size).map(Self::Young),
            Some(("ParOldGen" | "PSOldGen" | "Tenured" | "CMS", sizes)) => change(sizes, size).map(Self::Old),
            Some(("Eden regions" | "Survivor regions" | "Archive regions", counts)) => {
                regions(RegionSet::Other, counts)
            }
            Some(("Old regions", counts)) => regions(RegionSet::Old, counts),
            Some(("Humongous regions", counts)) => regions(RegionSet::Humongous, counts),
            Some(("Reference Processing", _)) => Some(Self::ReferenceTimesBegin),
            _ if tags.is_none_or(|tags| tags == "gc,phases") => Self::parse_phase(text),
            _ => None,
        }
    }

    fn parse_phase(text: &'a str) -> Option<Self> {
        let (label, duration) = text.rsplit_once(' ')?;
        let millis = millis(duration)?;
        if let Some(indented) = label.strip_prefix("  ") {
            // A line indented further is a part of a phase.
            let name = indented.strip_suffix(':').filter(|name| !name.starts_with(' '))?;
            // That is how Tenure writes a phase for which the JDK has no name.
            let own = name.strip_prefix("Other (").and_then(|name| name.strip_suffix(')'));
            return Some(Self::IndentedPhase(own.unwrap_or(name), millis));
        }
        (label.starts_with("Phase ") || FULL_COLLECTION_PHASES.contains(&label)).then_some(Self::Phase(label, millis))
    }
}
