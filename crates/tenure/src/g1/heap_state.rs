//! The heap as G1's policy sees it.

use crate::memory::Supply;

/// Its state at the end of a pause.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct HeapState {
    /// The bytes of the old and humongous regions.
    pub old: usize,
    /// Those of them that allocation has yet to reach.
    pub unfilled: usize,
    pub supply: Supply,
    pub tiny_holes: usize,
    pub survivors: usize,
    /// The bytes of the regions that could be taken before the limit.
    pub available: usize,
    pub threads: usize,
    /// Whether cycles have no thread, and advance in pauses for as long as the goal allows.
    pub has_timed_steps: bool,
    pub is_marking: bool,
    pub has_candidates: bool,
    /// Whether nothing is young, counted or remembered.
    pub is_all_old: bool,
}

impl HeapState {
    /// The bytes in holes that are not tiny.
    pub fn holes(self) -> usize {
        self.supply[0]
    }

    /// The bytes that the old generation has taken from its regions.
    pub fn filled(self) -> usize {
        self.old.saturating_sub(self.unfilled)
    }

    /// Those that it has not got back as holes.
    pub fn occupied(self) -> usize {
        self.filled().saturating_sub(self.holes())
    }
}
