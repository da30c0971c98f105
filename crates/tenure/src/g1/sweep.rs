//! The concurrent cycle's two walks over the old generation. Each can stop anywhere, and go on after a pause.

use super::Shared;
use super::candidates::Candidates;
use super::cycle::Cycle;
use crate::address::{Address, Span};
use crate::memory::{Label, Memory, Regions};
use crate::object::{self, Descriptor, LockedCell, ObjectRef, Slot, Traced, Visitor};

/// The bytes that are walked between two looks at whether to yield.
const STEP: usize = 32 << 10;

/// A region or humongous run, as far as it was used when the walk was planned, and how far the walk has got.
pub(super) struct Stretch {
    space: Span,
    done: Address,
    /// For rebuilding, an object or filler that starts at or before `done`.
    object: Address,
    /// For scrubbing, the dead bytes so far.
    dead: usize,
}

impl Stretch {
    pub fn new(space: Span) -> Self {
        Self { space, done: space.start, object: space.start, dead: 0 }
    }

    pub fn space(&self) -> Span {
        self.space
    }

    fn next_step(&self) -> Span {
        Span::new(self.done, self.space.end.min(self.done + STEP))
    }
}

impl Shared {
    /// Turns dead objects into fillers and clears the marks. Says whether it finished.
    pub(super) fn scrub(&self, cycle: &mut Cycle, should_yield: &dyn Fn() -> bool) -> bool {
        let memory = &self.world.memory;
        while let Some(stretch) = cycle.pending.last_mut() {
            let (space, is_freed) = (stretch.space, memory.mark_limits.at(stretch.space.start).get() == Address::NULL);
            while !is_freed && stretch.done < space.end {
                if should_yield() {
                    return false;
                }
                let step = stretch.next_step();
                stretch.done = step.end;
                for mut gap in memory.marks.gaps(step) {
                    // A gap must become one filler, or a walk could land inside a dead object.
                    if gap.end == step.end {
                        gap.end = memory.marks.next_marked(Span::new(step.end, space.end));
                        stretch.done = gap.end;
                    }
                    // SAFETY: marking is complete, so these objects are dead, and no pause is running.
                    unsafe { memory.fill_old(gap) };
                    stretch.dead += gap.len();
                }
            }
            if !is_freed {
                memory.marks.clear(space);
                cycle.dead.push((self.regions.index_of(space.start), stretch.dead));
            }
            cycle.pending.pop();
        }
        true
    }

    /// Adds every old reference into a candidate to its remembered set. Says whether it finished.
    pub(super) fn rebuild(&self, cycle: &mut Cycle, should_yield: &dyn Fn() -> bool) -> bool {
        let (memory, regions) = (&self.world.memory, &self.regions);
        while let Some(stretch) = cycle.pending.last_mut().filter(|_| !cycle.candidates.is_empty()) {
            if should_yield() {
                return false;
            }
            let step = stretch.next_step();
            memory.starts.prefetch_objects(step);
            let mut rebuilder = Rebuilder { memory, regions, candidates: &mut cycle.candidates, step };
            // SAFETY: the stretch was walkable when it was planned, and only a pause could change that.
            for (object, header, _) in unsafe { object::objects(Span::new(stretch.object, step.end)) } {
                object.scan(header.descriptor(), &mut rebuilder);
                stretch.object = object.address();
            }
            stretch.done = step.end;
            if step.end == stretch.space.end {
                cycle.pending.pop();
            }
        }
        cycle.pending.clear();
        true
    }
}

struct Rebuilder<'a> {
    memory: &'a Memory,
    regions: &'a Regions,
    candidates: &'a mut Candidates,
    step: Span,
}

impl Visitor for Rebuilder<'_> {
    #[inline(always)]
    fn slot(&mut self, slot: Slot) {
        let memory = self.memory;
        if let Some(target) = slot.load(&memory.encoding).map(ObjectRef::address)
            && (target.get() ^ slot.address().get()) >= self.regions.size()
            && memory.granules.label_of(target) == Label::Candidate
        {
            self.candidates.remember(memory, self.regions, target, memory.cards.card_of(slot.address()));
        }
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        self.candidates.unscanned_cells.push(cell.anchor());
    }

    /// A value can only be traced whole, so it belongs to the step in which it starts.
    fn traced(&mut self, value: Traced) {
        if self.step.contains(value.span.start) {
            value.scan(self);
        }
    }

    #[inline]
    fn elements(&mut self, array: ObjectRef, descriptor: &Descriptor) {
        array.scan_elements(descriptor, array.elements_in(descriptor, self.step), self);
    }
}
