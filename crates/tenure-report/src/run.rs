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
    /// Its pauses, in order; there is at least one.
    pub pauses: Vec<Pause>,
    /// The steps of its pauses, in order of first appearance.
    pub phases: Vec<Phase>,
    /// Concurrent marking cycles that ended, aborted ones included.
    pub cycles: usize,
}

/// What a pause did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PauseKind {
    /// Evacuated the young generation.
    Young,
    /// Evacuated the young generation and some old regions.
    Mixed,
    /// A remark or clean-up pause of concurrent marking.
    Marking,
    /// Compacted the whole heap.
    Full,
}

impl PauseKind {
    pub(crate) const ALL: [Self; 4] = [Self::Young, Self::Mixed, Self::Marking, Self::Full];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Young => "Young",
            Self::Mixed => "Mixed",
            Self::Marking => "Marking",
            Self::Full => "Full",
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
    /// Why it ran, in the log's words; `Remark` or `Cleanup` for those pauses.
    pub cause: Arc<str>,
    /// Whether it ran out of room for the survivors.
    pub evacuation_failed: bool,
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
