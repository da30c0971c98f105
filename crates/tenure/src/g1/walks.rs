//! The concurrent cycle's two walks over the old generation. All its workers share them, a region at a time, and each
//! can stop anywhere and go on after a pause.

use std::sync::Mutex;

use super::clean_up::{CleanUp, Scrubbed};
use crate::address::{Address, Span};
use crate::collect::{Recorder, RememberedSets, Turn};
use crate::memory::{HeapRegions, HoleSet, Label, Memory, RegionKind, SHORTEST_BATCHED, SMALLEST_HOLE};
use crate::mutator::World;
use crate::object::{self, CellCard, Descriptor, EachSlot, LockedCell, ObjectRef, Slot, Traced, Visitor};
use crate::os;
use crate::sync::lock_unshielded;

/// The bytes that are walked between two looks at whether to yield. More keeps a pause waiting; less looks more often.
const STEP: usize = 64 << 10;
/// How many gaps ahead their first words are prefetched. Nearer arrives late; further is evicted before use.
const LOOKAHEAD: usize = 24;
/// Fewer regions than this are walked before a helper could arrive. A higher bar leaves long walks to one thread.
const MANY_STRETCHES: usize = 8;

/// A region or humongous run, as far as it was used when the walk was planned, and how far the walk has got.
pub(super) struct Stretch {
    pub space: Span,
    done: Address,
    /// For rebuilding, an object or filler that starts at or before `done`.
    object: Address,
    /// For scrubbing, the dead bytes so far, and the gaps that would make holes.
    dead: usize,
    holes: Vec<Span>,
    has_pins: bool,
}

impl Stretch {
    pub fn new(space: Span) -> Self {
        Self { space, done: space.start, object: space.start, dead: 0, holes: Vec::new(), has_pins: false }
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
    fn run<S>(
        self,
        new: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, &mut Stretch) + Sync,
        finish: impl Fn(Stretch) + Sync,
    ) {
        let (is_long, pending) = (self.pending.len() >= MANY_STRETCHES, Mutex::new(self.pending));
        let claim = || lock_unshielded(&pending).pop();
        self.turn.workers.run(|_, recruiter| {
            if is_long {
                recruiter.recruit();
            }
            let mut state = new();
            while let Some(mut stretch) = claim() {
                while stretch.done < stretch.space.end {
                    if (self.turn.should_yield)() {
                        return lock_unshielded(&pending).push(stretch);
                    }
                    step(&mut state, &mut stretch);
                }
                finish(stretch);
            }
        });
    }

    /// Sweeps by the marks, and clears them.
    pub fn scrub(self, regions: &HeapRegions, clean_up: &mut CleanUp) {
        let (world, memory, clean_up) = (self.world, &self.world.memory, Mutex::new(clean_up));
        let step = |edges: &mut Vec<Address>, stretch: &mut Stretch| {
            // A young pause may have freed a humongous run since.
            if !memory.is_in_snapshot(stretch.space.start) {
                return stretch.done = stretch.space.end;
            }
            if stretch.done == stretch.space.start {
                stretch.has_pins = world.pins.any_in(stretch.space);
            }
            let step = stretch.next_step();
            stretch.done = step.end;
            edges.clear();
            memory.marks.for_each_edge(step, |edge| edges.push(edge));
            // A gap must become one filler, or a walk could land inside a dead object.
            if edges.len() % 2 == 1 {
                stretch.done = memory.marks.next_marked(Span::new(step.end, stretch.space.end));
                edges.push(stretch.done);
            }
            let gaps = edges.as_chunks().0.iter().map(|&[start, end]| Span::new(start, end));
            let mut ahead = gaps.clone();
            ahead.by_ref().take(LOOKAHEAD).for_each(|gap| os::prefetch_write(gap.start.get()));
            for gap in gaps.clone() {
                ahead.next().inspect(|gap| os::prefetch_write(gap.start.get()));
                // SAFETY: marking is complete, so these objects are dead; no pause is running, and no hole here is lent.
                unsafe { memory.fill_old(gap) };
                stretch.dead += gap.len();
            }
            let least_hole = if stretch.has_pins { SMALLEST_HOLE } else { SHORTEST_BATCHED };
            extend_filtered(&mut stretch.holes, gaps, |gap| gap.len() >= least_hole);
        };
        let finish = |Stretch { space, dead, holes, has_pins, .. }: Stretch| {
            if memory.is_in_snapshot(space.start) {
                memory.marks.clear(space);
                let is_run = regions[regions.index_of(space.start)].kind() == RegionKind::Humongous;
                let holes = if has_pins || is_run { HoleSet::unbatched(holes) } else { HoleSet::batched(&holes) };
                lock_unshielded(&clean_up).add(world, Scrubbed { space, dead, holes }, is_run);
            }
        };
        self.run(Vec::new, step, finish);
    }

    /// Adds the references that it finds to the remembered sets. Returns the lock cells that it found taken.
    pub fn rebuild(self, sets: &RememberedSets) -> Vec<CellCard> {
        let (memory, is_concurrent) = (&self.world.memory, self.turn.is_concurrent);
        let taken = &Mutex::default();
        let new = || Rebuilder { memory, recorder: Recorder::new(sets), is_concurrent, step: Span::EMPTY, taken };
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
        self.run(new, step, drop);
        std::mem::take(&mut lock_unshielded(taken))
    }
}

/// Adds the spans that are wanted, without a branch that would be mispredicted half the time.
#[inline(always)]
fn extend_filtered(list: &mut Vec<Span>, spans: impl Iterator<Item = Span>, is_wanted: impl Fn(Span) -> bool) {
    let mut end = list.len();
    let start = end;
    list.extend(spans);
    for index in start..list.len() {
        list[end] = list[index];
        end += usize::from(is_wanted(list[end]));
    }
    list.truncate(end);
}

struct Rebuilder<'a> {
    memory: &'a Memory,
    recorder: Recorder<'a>,
    is_concurrent: bool,
    step: Span,
    taken: &'a Mutex<Vec<CellCard>>,
}

impl Rebuilder<'_> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn record(&mut self, slot: Slot, place: Address) {
        if let Some(target) = slot.load(&self.memory.encoding).map(ObjectRef::address)
            && self.memory.region_table.label_of(target) == Label::Remembered
        {
            self.recorder.record_card(self.memory, place, target);
        }
    }
}

impl Visitor for Rebuilder<'_> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        self.record(slot, slot.address());
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        match (os::HAS_THREADS && self.is_concurrent).then(|| cell.try_lock()) {
            Some(None) => lock_unshielded(self.taken).push(cell.card()),
            _held => cell.scan(&mut EachSlot(|slot| self.record(slot, cell.card().address()))),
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
