//! The concurrent cycle's two walks over the old generation. All its workers share them, a region at a time, and each
//! can stop anywhere and go on after a pause.

use std::sync::Mutex;

use crate::address::{Address, Span};
use crate::collect::{Recorder, RememberedSets, Turn, least_hole};
use crate::memory::{Label, Memory, Sweep};
use crate::mutator::World;
use crate::object::{self, CellCard, Descriptor, EachSlot, LockedCell, ObjectRef, Slot, Traced, Visitor};
use crate::sync::lock_unshielded;

/// The bytes that are walked between two looks at whether to yield.
const STEP: usize = 32 << 10;
/// Fewer regions than this are walked before a helper could arrive.
const MANY_STRETCHES: usize = 8;

/// A region or humongous run, as far as it was used when the walk was planned, and how far the walk has got.
pub(super) struct Stretch {
    pub space: Span,
    done: Address,
    /// For rebuilding, an object or filler that starts at or before `done`.
    object: Address,
    /// For scrubbing, the dead bytes so far, and the gaps that would make holes.
    pub dead: usize,
    pub holes: Vec<Span>,
}

impl Stretch {
    pub fn new(space: Span) -> Self {
        Self { space, done: space.start, object: space.start, dead: 0, holes: Vec::new() }
    }

    fn next_step(&self) -> Span {
        Span::new(self.done, self.space.end.min(self.done + STEP))
    }
}

/// One turn at a walk. It takes from `pending` until that is empty, or it must yield.
pub(super) struct Walk<'a> {
    pub world: &'a World,
    pub turn: Turn<'a>,
    pub pending: &'a mut Vec<Stretch>,
}

impl Walk<'_> {
    /// Runs `step` until each stretch is done, and then `finish`. Each worker has a state from `new`.
    fn run<S: Send>(
        self,
        new: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, &mut Stretch) + Sync,
        finish: impl Fn(&mut S, Stretch) + Sync,
    ) -> Vec<S> {
        let (is_long, pending) = (self.pending.len() >= MANY_STRETCHES, Mutex::new(self.pending));
        let claim = || lock_unshielded(&pending).pop();
        self.turn.workers.run(|_, crew| {
            if is_long {
                crew.recruit();
            }
            let mut state = new();
            while let Some(mut stretch) = claim() {
                while stretch.done < stretch.space.end {
                    if (self.turn.should_yield)() {
                        lock_unshielded(&pending).push(stretch);
                        return state;
                    }
                    step(&mut state, &mut stretch);
                }
                finish(&mut state, stretch);
            }
            state
        })
    }

    /// Sweeps by the marks, and clears them. Returns the stretches that it has finished.
    pub fn scrub(self) -> Vec<Stretch> {
        let (world, memory) = (self.world, &self.world.memory);
        // A young pause may have freed a humongous run since.
        self.pending.retain(|stretch| memory.mark_limits.at(stretch.space.start).get() != Address::NULL);
        let step = |_: &mut Vec<Stretch>, stretch: &mut Stretch| {
            let step = stretch.next_step();
            let mut sweep = Sweep::new(memory, least_hole(world.pins.any_in(step)));
            stretch.done = step.end;
            for mut gap in memory.marks.gaps(step) {
                // A gap must become one filler, or a walk could land inside a dead object.
                if gap.end == step.end {
                    gap.end = memory.marks.next_marked(Span::new(step.end, stretch.space.end));
                    stretch.done = gap.end;
                }
                // SAFETY: marking is complete, so these objects are dead; no pause is running, and no hole is lent.
                unsafe { sweep.gap(gap) };
                stretch.dead += gap.len();
            }
            stretch.holes.append(&mut sweep.holes);
        };
        let finish = |finished: &mut Vec<Stretch>, stretch: Stretch| {
            memory.marks.clear(stretch.space);
            finished.push(stretch);
        };
        self.run(Vec::new, step, finish).into_iter().flatten().collect()
    }

    /// Adds the references that it finds to the remembered sets. Returns the lock cells that it found taken.
    pub fn rebuild(self, sets: &RememberedSets) -> Vec<CellCard> {
        let (memory, is_concurrent) = (&self.world.memory, self.turn.is_concurrent);
        let new =
            || Rebuilder { memory, recorder: Recorder::new(sets), is_concurrent, step: Span::EMPTY, taken: Vec::new() };
        let step = |rebuilder: &mut Rebuilder<'_>, stretch: &mut Stretch| {
            let step = stretch.next_step();
            memory.starts.prefetch_objects(step);
            rebuilder.step = step;
            // SAFETY: the stretch was walkable when it was planned. Pauses keep it so, and so do cuts from its holes.
            for (object, header, _) in unsafe { object::objects(Span::new(stretch.object, step.end)) } {
                object.scan(header.descriptor(), rebuilder);
                stretch.object = object.address();
            }
            stretch.done = step.end;
        };
        self.run(new, step, |_, _| {}).into_iter().flat_map(|rebuilder| rebuilder.taken).collect()
    }
}

struct Rebuilder<'a> {
    memory: &'a Memory,
    recorder: Recorder<'a>,
    is_concurrent: bool,
    step: Span,
    taken: Vec<CellCard>,
}

impl Rebuilder<'_> {
    #[inline(always)]
    fn record(&mut self, slot: Slot, place: Address) {
        if let Some(target) = slot.load(&self.memory.encoding).map(ObjectRef::address)
            && self.memory.granules.label_of(target) == Label::Remembered
        {
            self.recorder.record_card(self.memory, place, target);
        }
    }
}

impl Visitor for Rebuilder<'_> {
    #[inline(always)]
    fn slot(&mut self, slot: Slot) {
        self.record(slot, slot.address());
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        match self.is_concurrent.then(|| cell.try_lock()) {
            Some(None) => self.taken.push(cell.card()),
            _held => cell.contents.scan(&mut EachSlot(|slot| self.record(slot, cell.card().address()))),
        }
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
