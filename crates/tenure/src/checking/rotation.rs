//! Memory that is handed out in a circle, so that an address is used again as late as possible.

use crate::address::{Address, Span};
use crate::memory::{Label, Memory};
use crate::os;

/// Committing takes several system calls, so it runs this far ahead. Further holds more memory.
const COMMIT_AHEAD: usize = 4 << 20;

pub(super) struct Rotation {
    /// The used part of each run of regions. Those in use are young, and the others have the label `Old`.
    spaces: Vec<Span>,
    /// What is left of the last of them. The search for the next starts at its end.
    free: Span,
}

impl Rotation {
    pub fn new(memory: &Memory) -> Self {
        Self { spaces: Vec::new(), free: Span::at(memory.span.start, 0) }
    }

    pub fn allocate(&mut self, memory: &Memory, label: Label, bytes: usize) -> Option<Span> {
        if bytes > self.free.len() {
            let run = find_run(memory, self.free.end, bytes).or_else(|| find_run(memory, memory.span.start, bytes))?;
            if !memory.region_table.runs(run, false).is_empty() {
                memory.commit(Span::at(run.start, run.len() + COMMIT_AHEAD).within(memory.span)).ok()?;
            }
            memory.label(run, label);
            self.spaces.push(Span::at(run.start, 0));
            self.free = run;
        }
        let taken = Span::at(self.free.take(bytes)?, bytes);
        os::set_poisoned(taken.range(), false);
        self.spaces.last_mut()?.end = taken.end;
        Some(taken)
    }

    /// In address order.
    pub fn spaces(&self) -> Vec<Span> {
        let mut spaces = self.spaces.clone();
        spaces.sort_unstable();
        spaces
    }

    /// Gives up the regions that are in use, for an evacuation.
    pub fn take_regions(&mut self, memory: &Memory) -> Vec<Span> {
        self.free.start = self.free.end;
        let mut regions = self.spaces.drain(..).map(|space| space.align_outward(memory.region_size())).collect();
        Span::coalesce(&mut regions);
        regions
    }

    /// Ends an evacuation. New objects get regions of their own, so that one which is pinned has few neighbours.
    pub fn close(&mut self, memory: &Memory, kept: &[Span]) {
        self.free.start = self.free.end;
        self.spaces.extend(kept);
        self.spaces.iter().for_each(|&space| memory.label(space, Label::Young));
    }
}

/// The first unused regions from `start` that hold `bytes`.
fn find_run(memory: &Memory, start: Address, bytes: usize) -> Option<Span> {
    let mut run = Span::at(start, 0);
    for region in Span::new(start, memory.span.end).pieces(memory.region_size()) {
        let is_unused = memory.region_table.label_of(region.start) == Label::Old;
        run = Span::new(if is_unused { run.start } else { region.end }, region.end);
        if run.len() >= bytes {
            return Some(run);
        }
    }
    None
}
