//! Reading a long root or lock cell beside the mutators, in slices between which a pause may run.
//!
//! A trace cannot be left and entered again, so each slice traces the value anew and passes over what has been seen. That
//! takes no time for a `Vec`. A pause changes references but not their order, and a mutator that takes the value logs it.

use super::{Logger, Turn};
use crate::faults::Rare;
use crate::mutator::World;
use crate::object::{Flattened, LockedCell, Slot, Values, Visitor};

/// The slots and elements between two looks at whether to yield. More keeps a pause waiting; fewer look more often.
const STEP: usize = 1024;

/// A lock cell that the concurrent marker has seen only the start of.
pub(super) struct LongCell {
    cell: LockedCell<'static>,
    done: usize,
}

impl LongCell {
    /// Hands `reader` the contents, whose gate the caller holds, or only their start if they are long.
    ///
    /// # Safety
    /// The cell lies in an object that is marked in the running cycle, and the result does not outlast that.
    #[inline]
    pub unsafe fn begin(cell: LockedCell<'_>, reader: impl Visitor) -> Option<Self> {
        let mut done = 0;
        let is_over = Slices::new(reader, &|| true).read(&mut done, |slices| cell.scan(slices));
        // SAFETY: only the lifetime changes, and such an object neither moves nor dies.
        (!is_over).then(|| Self { cell: unsafe { std::mem::transmute::<LockedCell<'_>, LockedCell<'_>>(cell) }, done })
    }

    /// Logs more of it, and says whether none is left. `None` if it is taken, and so must wait for a pause.
    pub fn advance(&mut self, world: &World, turn: Turn<'_>) -> Option<bool> {
        let last_seen = self.cell.try_lock();
        if last_seen.is_none() && turn.is_concurrent {
            return None;
        }
        if last_seen.as_deref().is_some_and(|&seen| Some(seen) == world.snapshot.cycle()) {
            return Some(true);
        }
        world.memory.hooks.count(Rare::CellScanResumed);
        let mut slices = Slices::new(Logger::new(world), turn.should_yield);
        let is_over = slices.read(&mut self.done, |slices| self.cell.scan(slices));
        if let Some((mut seen, cycle)) = last_seen.zip(world.snapshot.cycle()).filter(|_| is_over) {
            *seen = cycle;
        }
        Some(is_over)
    }
}

/// Hands a reader the part of a value that it has not seen, until it must yield.
pub(super) struct Slices<'a, R> {
    pub reader: R,
    should_yield: &'a (dyn Fn() -> bool + Sync),
    /// Since the last look at that.
    steps: usize,
    /// The slots and elements of the value that have come by, and those that the reader has seen.
    position: usize,
    done: usize,
    stops: bool,
}

impl<'a, R: Visitor> Slices<'a, R> {
    pub fn new(reader: R, should_yield: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { reader, should_yield, steps: 0, position: 0, done: 0, stops: false }
    }

    /// Goes on from `done` in the value that `scan` visits. Says whether the reader has seen all of it.
    pub fn read(&mut self, done: &mut usize, scan: impl FnOnce(&mut Self)) -> bool {
        (self.position, self.done) = (0, *done);
        scan(self);
        *done = self.done;
        // The frames of a thread that has gone may be fewer than before.
        self.done >= self.position
    }

    /// Says whether there is time for more steps.
    #[inline]
    pub fn take_steps(&mut self, steps: usize) -> bool {
        if self.steps >= STEP && !self.stops {
            (self.steps, self.stops) = (0, (self.should_yield)());
        }
        self.steps += steps;
        !self.stops
    }

    #[inline]
    fn admits_slot(&mut self) -> bool {
        self.position += 1;
        let admits = self.position > self.done && self.take_steps(1);
        self.done += usize::from(admits);
        admits
    }
}

impl<R: Visitor> Visitor for Slices<'_, R> {
    #[inline]
    fn slot(&mut self, slot: Slot) {
        if self.admits_slot() {
            self.reader.slot(slot);
        }
    }

    fn weak_slot(&mut self, slot: Slot) {
        if self.admits_slot() {
            self.reader.weak_slot(slot);
        }
    }

    fn values(&mut self, values: Values) {
        let first = self.position;
        self.position += values.count;
        while self.done < self.position && self.take_steps(STEP.min(self.position - self.done)) {
            let end = self.position.min(self.done + STEP);
            values.scan(self.done - first..end - first, &mut Flattened(&mut self.reader));
            self.done = end;
        }
    }
}
