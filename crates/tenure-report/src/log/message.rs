//! The messages that the report uses. They are told apart by their words, because a log need not have tags.

use super::decimal;
use super::line::Line;
use crate::{Change, PauseKind};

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

/// What a line says.
pub enum Message<'a> {
    /// `Using G1`: a heap's first line.
    Collector(&'static str),
    UnsupportedCollector(&'static str),
    Version(&'a str),
    RegionSize(f64),
    CycleEnded,
    /// One of the lines that come before a pause's closing line.
    Detail(Detail<'a>),
    Pause(ClosingLine<'a>),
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

/// `Pause Young (Normal) (G1 Evacuation Pause) 16M->3M(96M) 25.227ms`
pub struct ClosingLine<'a> {
    pub kind: PauseKind,
    pub cause: &'a str,
    pub evacuation_failed: bool,
    pub heap: Change,
    pub capacity: f64,
    pub millis: f64,
}

impl<'a> Message<'a> {
    pub fn parse(line: &Line<'a>) -> Option<Self> {
        let text = line.message;
        if line.id.is_none() {
            Self::parse_opening(text)
        } else if let Some(pause) = text.strip_prefix("Pause ") {
            ClosingLine::parse(pause).map(Self::Pause)
        } else if let Some(duration) = text.strip_prefix("Concurrent Mark Cycle ") {
            millis(duration).map(|_| Self::CycleEnded)
        } else if line.is_verbose() {
            None
        } else {
            Detail::parse(text, line.tags()).map(Self::Detail)
        }
    }

    fn parse_opening(text: &'a str) -> Option<Self> {
        match text {
            "Using G1" => Some(Self::Collector("G1")),
            "Using Parallel" => Some(Self::Collector("Parallel")),
            "Using Serial" => Some(Self::Collector("Serial")),
            "Using The Z Garbage Collector" => Some(Self::UnsupportedCollector("ZGC")),
            "Using Shenandoah" => Some(Self::UnsupportedCollector("Shenandoah")),
            _ => match text.split_once(": ")? {
                ("Version", version) => Some(Self::Version(version.trim_end_matches(" (release)"))),
                ("Heap Region Size", bytes) => size(bytes).map(Self::RegionSize),
                _ => None,
            },
        }
    }
}

impl<'a> Detail<'a> {
    fn parse(text: &'a str, tags: Option<&str>) -> Option<Self> {
        if ["To-space exhausted", "Evacuation Failure", "Promotion failed"].iter().any(|words| text.starts_with(words))
        {
            return Some(Self::EvacuationFailed);
        }
        let regions = |set, counts| Some(Self::Regions(set, change(counts, decimal)?));
        match text.split_once(": ") {
            Some(("PSYoungGen" | "DefNew", sizes)) => change(sizes, size).map(Self::Young),
            Some(("ParOldGen" | "Tenured", sizes)) => change(sizes, size).map(Self::Old),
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
            return Some(Self::IndentedPhase(name, millis));
        }
        (label.starts_with("Phase ") || FULL_COLLECTION_PHASES.contains(&label)).then_some(Self::Phase(label, millis))
    }
}

impl<'a> ClosingLine<'a> {
    /// `text` is what follows `Pause `.
    fn parse(text: &'a str) -> Option<Self> {
        let (text, duration) = text.rsplit_once(' ')?;
        let (title, sizes) = text.rsplit_once(' ')?;
        let (millis, heap) = (millis(duration)?, change(sizes, size)?);
        let capacity = size(sizes.strip_suffix(')')?.rsplit_once('(')?.1)?;

        let (title, evacuation_failed) = match title.split_once(" (Evacuation Failure:") {
            Some((title, _)) => (title, true),
            None => (title, false),
        };
        let (word, notes) = title.split_once(' ').unwrap_or((title, ""));
        let kind = match word {
            "Young" if notes.starts_with("(Mixed)") => PauseKind::Mixed,
            "Young" => PauseKind::Young,
            "Remark" | "Cleanup" => PauseKind::Marking,
            "Full" => PauseKind::Full,
            _ => return None,
        };
        // The cause is in the last brackets, and may hold brackets itself, as `System.gc()` does.
        let cause = notes.strip_prefix('(').and_then(|notes| notes.strip_suffix(')')?.rsplit(") (").next());
        let cause = cause.filter(|_| kind != PauseKind::Marking).unwrap_or(word);
        Some(Self { kind, cause, evacuation_failed, heap, capacity, millis })
    }
}

fn millis(text: &str) -> Option<f64> {
    decimal(text.strip_suffix("ms")?)
}

/// `512K`, in bytes.
fn size(text: &str) -> Option<f64> {
    let mut units = [('B', 0), ('K', 10), ('M', 20), ('G', 30)].into_iter();
    units.find_map(|(unit, shift)| Some(decimal(text.strip_suffix(unit)?)? * f64::from(1 << shift)))
}

/// The two amounts of `A->B`, where either may have a capacity in brackets after it.
fn change(text: &str, amount: fn(&str) -> Option<f64>) -> Option<Change> {
    let (before, after) = text.split_once("->")?;
    let amount = |text: &str| amount(text.split(['(', ' ']).next()?);
    Some(Change { before: amount(before)?, after: amount(after)? })
}
