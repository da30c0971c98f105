//! What a log says about one run of a program. Sizes are in bytes, times in seconds and durations in milliseconds.

use std::sync::Arc;

/// One heap's collections, from its start to the last pause in the log.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// What the page calls it.
    pub name: String,
    /// `None` if the log's opening lines are missing, as they are after rotation.
    pub collector: Option<&'static str>,
    /// The version of the JDK or of Tenure, if the log gives it.
    pub version: Option<String>,
    /// The time at which the log begins; `None` if its lines have no time.
    pub start: Option<f64>,
    /// Its pauses, in order. There is at least one, except in a log of ZGC that has only `reclamations`.
    pub pauses: Vec<Pause>,
    /// The times that ZGC or Shenandoah freed memory while the program ran, in order.
    pub reclamations: Vec<Reclamation>,
    /// The waits for threads to stop, if the log has them. They come before the pauses, and are no part of them.
    pub waits: Vec<Wait>,
    /// How long each thread that ZGC made wait for memory did so.
    pub stalls: Vec<f64>,
    /// The steps of its pauses, in order of first appearance.
    pub phases: Vec<Phase>,
    /// Concurrent marking cycles that ended, aborted ones included.
    pub cycles: usize,
    /// Why its figures may be wrong or incomplete, such as a pause line that could not be read. Show these to the user.
    pub warnings: Vec<String>,
    /// The collector, by the opening lines or else by the pauses.
    pub(crate) likely_collector: Option<&'static str>,
}

impl Run {
    /// Whether memory is freed between pauses, so that the heap's growth shows only roughly what was allocated.
    pub(crate) fn frees_concurrently(&self) -> bool {
        matches!(self.likely_collector, Some("ZGC" | "Shenandoah" | "CMS"))
    }

    /// The time of its last pause or reclamation.
    pub(crate) fn end(&self) -> f64 {
        let last_reclamation = self.reclamations.last().map_or(0.0, |last| last.end);
        self.pauses.last().map_or(0.0, |last| last.end).max(last_reclamation)
    }

    /// Each time that the log gives the heap's use, in order.
    pub(crate) fn readings(&self) -> Vec<Reading> {
        let of_pause = |pause: &Pause| Reading {
            end: pause.end,
            heap: pause.heap,
            capacity: Some(pause.capacity),
            old: pause.old.map(|old| old.after),
            allocated: pause.allocated,
            promoted: pause.promoted().unwrap_or(0.0),
            collects: pause.kind != PauseKind::Marking,
        };
        let of_reclamation = |&Reclamation { end, heap, capacity, allocated }| Reading {
            end,
            heap,
            capacity,
            old: None,
            allocated,
            promoted: 0.0,
            collects: true,
        };
        let pauses = self.pauses.iter().filter(|pause| pause.has_sizes).map(of_pause);
        let mut readings: Vec<_> = pauses.chain(self.reclamations.iter().map(of_reclamation)).collect();
        if !self.reclamations.is_empty() {
            readings.sort_by(|a, b| a.end.total_cmp(&b.end));
        }
        readings
    }
}

/// The heap at a pause or a reclamation.
pub(crate) struct Reading {
    pub end: f64,
    pub heap: Change,
    pub capacity: Option<f64>,
    pub old: Option<f64>,
    pub allocated: f64,
    pub promoted: f64,
    /// A marking pause leaves eden as it is.
    pub collects: bool,
}

/// A cycle of ZGC, or a step in which Shenandoah frees regions.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Reclamation {
    /// When it ended.
    pub end: f64,
    /// The bytes in use in the whole heap.
    pub heap: Change,
    /// The heap's size afterwards, if the log gives it.
    pub capacity: Option<f64>,
    /// Bytes allocated since the log last gave the heap's use, as far as it shows them.
    pub allocated: f64,
}

/// A wait for every thread to reach a safepoint.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Wait {
    /// When it was logged.
    pub end: f64,
    /// How long it took.
    pub millis: f64,
    /// The last thread to stop. Only Tenure names it.
    pub thread: Option<Arc<str>>,
}

/// What a pause did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PauseKind {
    /// Evacuated the young generation.
    Young,
    /// Evacuated the young generation and some old regions.
    Mixed,
    /// A pause of a concurrent cycle, such as G1's remark or ZGC's `Mark Start`.
    Marking,
    /// Compacted the whole heap.
    Full,
    /// Finished a cycle of Shenandoah that the program had outrun.
    Degenerated,
    /// A pause whose name the report does not know.
    Other,
}

impl PauseKind {
    pub(crate) const ALL: [Self; 6] =
        [Self::Young, Self::Mixed, Self::Marking, Self::Full, Self::Degenerated, Self::Other];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Young => "Young",
            Self::Mixed => "Mixed",
            Self::Marking => "Marking",
            Self::Full => "Full",
            Self::Degenerated => "Degenerated",
            Self::Other => "Other",
        }
    }
}

/// A size before and after a pause.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The size before.
    pub before: f64,
    /// The size after.
    pub after: f64,
}

/// One pause.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Pause {
    /// When it ended; in a log without times, its number, counted from 1.
    pub end: f64,
    /// How long it took.
    pub millis: f64,
    /// What it did.
    pub kind: PauseKind,
    /// Why it ran, in the log's words; for a marking pause, its name.
    pub cause: Arc<str>,
    /// Whether it ran out of room for the survivors.
    pub evacuation_failed: bool,
    /// Whether the log gives the sizes below, which are zero otherwise. ZGC's pauses have none, nor most of Shenandoah's.
    pub has_sizes: bool,
    /// The bytes in use in the whole heap.
    pub heap: Change,
    /// The heap's size afterwards.
    pub capacity: f64,
    /// The bytes in use in the old generation, if the log is detailed.
    pub old: Option<Change>,
    /// The bytes of the regions that humongous objects occupy, if the log is a detailed one of G1.
    pub humongous: Option<Change>,
    /// Bytes allocated since the pause before.
    pub allocated: f64,
}

impl Pause {
    /// The old generation's growth in a young pause. Other pauses also free old objects, which hides what they promote.
    pub fn promoted(&self) -> Option<f64> {
        self.old.filter(|_| self.kind == PauseKind::Young).map(|old| (old.after - old.before).max(0.0))
    }
}

/// The time that all pauses of one kind spent in one step.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Phase {
    /// The kind of those pauses.
    pub kind: PauseKind,
    /// The step's name, in the log's words.
    pub name: Arc<str>,
    /// Its summed duration.
    pub millis: f64,
}
