//! Objects that an evacuation leaves where they are.
//!
//! 1. An object *stays* if it is pinned or immovable, or if there is no room for its copy. It is forwarded to
//!    itself, marked in the bitmap, and scanned in place like any other. A dead object that is dropped where it lies
//!    holds its region too.
//! 2. Afterwards each region that holds such objects is swept by its marks, and its gaps become holes.
//! 3. The region stays young, and its holes are the next eden's, while that is cheap: most pins are gone within a pause
//!    or two. Each pause charges it *rent* for the objects that stay again, and for the cards and roots that they may
//!    be keeping dirty. Once that adds up to the price of giving the region away, it becomes old, and young pauses
//!    never look at it again.
//!
//! Promotion in place is the same with every object staying, so it needs neither trace nor marks.

use super::{Collection, Destinations, Phase, least_young_memory};
use crate::address::{Address, Span};
use crate::faults::Rare;
use crate::memory::{BUFFER_HOLE, Card, Label, Memory, SMALLEST_HOLE, Sweep};
use crate::object::{self, Header, MAX_AGE, ObjectRef};
use crate::small::{IntoVec, OrderedMap, sort::sort_by_key};

/// What a pause spends on an object that stays, beside scanning it, in bytes that it could have copied instead. More
/// makes regions old for pins that would soon have gone; less has young pauses visit lasting ones for longer.
const RENT: usize = 64;
/// A region's price is its size times the old holes over this, and at least a 16th of its size. So lasting pins soon
/// cost nothing, yet a trickle of them cannot fill the heap with holes that promotion has no use for.
const HOLES_AT_FULL_PRICE: usize = 256 << 20;

/// Whole regions that hold objects after a pause, and are walkable from end to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Run {
    pub span: Span,
    pub is_young: bool,
}

/// What each young run has been charged so far, by its start.
pub(super) type Rents = OrderedMap<Address, usize>;

/// A reason that some regions cannot be freed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Retention {
    pub regions: Span,
    rent: usize,
    has_pins: bool,
    /// Whether one of them would have been tenured by now, could it move.
    is_overdue: bool,
    pub lacked_room: bool,
}

impl Retention {
    pub fn for_want_of_room(memory: &Memory, object: Span) -> Self {
        Self { regions: object.align_outward(memory.region_size()), lacked_room: true, ..Self::default() }
    }

    /// The header is from before this pause.
    pub fn of_pinned_or_immovable(memory: &Memory, object: Span, header: Header) -> Self {
        let scanning = if header.descriptor().has_references { object.len() } else { object.len() / 32 };
        let rent = if header.age() > 0 { RENT + scanning } else { 0 };
        let (regions, is_overdue) = (object.align_outward(memory.region_size()), header.age() == MAX_AGE);
        Self { regions, rent, has_pins: true, is_overdue, lacked_room: false }
    }

    fn absorb(&mut self, other: Self) {
        let (ours, theirs) = (self.regions, other.regions);
        self.regions = Span::new(ours.start.min(theirs.start), ours.end.max(theirs.end));
        self.rent += other.rent;
        self.has_pins |= other.has_pins;
        self.is_overdue |= other.is_overdue;
        self.lacked_room |= other.lacked_room;
    }

    /// Absorbs another, unless they have no region in common.
    fn join(&mut self, other: Self) -> bool {
        let overlaps = other.regions.start < self.regions.end && self.regions.start < other.regions.end;
        if overlaps {
            self.absorb(other);
        }
        overlaps
    }
}

/// What a trace has left in place. Its size follows the regions, however the objects alternate between them.
#[derive(Default)]
pub(super) struct Retentions(OrderedMap<Span, Retention>);

impl Retentions {
    pub fn add(&mut self, retention: Retention) {
        let regions = retention.regions;
        self.0.get_or_insert_with(regions, || Retention { regions, ..Retention::default() }).absorb(retention);
    }

    pub fn iter(&self) -> impl Iterator<Item = Retention> {
        self.0.iter().map(|(_, &retention)| retention)
    }
}

/// The header of a pinned or immovable object that has stayed once more.
pub(super) fn aged(header: Header) -> Header {
    if header.age() < MAX_AGE { header.older() } else { header }
}

/// Makes pinned objects stay, before any worker runs.
pub(super) fn hold(memory: &Memory, pins: &[ObjectRef]) -> Vec<Retention> {
    let mut retentions: Vec<Retention> = Vec::new();
    for &pin in pins {
        let (header, span) = (pin.header(), pin.span());
        pin.set_header(aged(header).with_retained(true));
        memory.marks.mark::<false>(span.start, span.len());
        let retention = Retention::of_pinned_or_immovable(memory, span, header);
        if !retentions.last_mut().is_some_and(|last| last.join(retention)) {
            retentions.push(retention);
        }
    }
    retentions
}

/// Decides the age of each region that stays, and sweeps it. `old_bytes` is what the old generation takes of the heap,
/// or `None` if nothing may stay young, and `finding` is the work of looking for references from outside. Returns the
/// runs in address order.
pub(super) fn sweep_regions(
    collection: &mut Collection<'_>,
    mut retentions: Vec<Retention>,
    spaces: &dyn Destinations,
    old_bytes: Option<usize>,
    finding: usize,
) -> Vec<Run> {
    let (world, memory) = (collection.world, &collection.world.memory);
    let undropped = memory
        .undropped
        .extents()
        .into_iter()
        .filter(|extent| memory.region_table.label_of(extent.start).is_evacuated());
    undropped.map(|regions| Retention { regions, ..Retention::default() }).append_to(&mut retentions);
    let earlier_rents = std::mem::take(&mut collection.carryover.rents);
    if retentions.is_empty() {
        return Vec::new();
    }
    sort_by_key(&mut retentions, |retention| retention.regions);
    retentions.dedup_by(|next, kept| kept.join(*next));
    let overdue = retentions.iter().filter(|retention| retention.is_overdue).count();
    retentions
        .iter_mut()
        .filter(|retention| retention.is_overdue)
        .for_each(|retention| retention.rent += finding / overdue);

    let mut spare = old_bytes.map(|old| world.max_heap().saturating_sub(old + least_young_memory(world)));
    let price_per_byte = (memory.old_holes.bytes() as f64 / HOLES_AT_FULL_PRICE as f64).max(1.0 / 16.0);
    let mut decide = |retention: &Retention| {
        let (span, rent) = (
            retention.regions,
            retention.rent.saturating_add(*earlier_rents.get(retention.regions.start).unwrap_or(&0)),
        );
        let has_aged = rent as f64 >= span.len() as f64 * price_per_byte && spare >= Some(span.len());
        let is_young = !(has_aged || spare.is_none() || retention.lacked_room || spaces.is_inside_old_space(span));
        memory.hooks.count_if(Rare::RetainedAged, || has_aged);
        if is_young {
            collection.carryover.rents.insert(span.start, rent);
        } else {
            spare = spare.map(|spare| spare.saturating_sub(span.len()));
        }
        (Run { span, is_young }, least_hole(retention.has_pins))
    };
    let runs: Vec<(Run, usize)> = retentions.iter().map(&mut decide).collect_vec();

    // Lower bars would wake helpers in vain; higher ones leave long sweeps to one thread.
    let is_long = runs.iter().filter(|(run, _)| !run.is_young).count() > 2 || runs.len() > 32;
    let cards = collection.workers.fold(&runs, is_long, |cards, &(run, least_hole)| {
        // SAFETY: the evacuation is over, a region that held an object is committed, and runs do not overlap.
        unsafe { sweep_by_marks(memory, run, least_hole, cards) };
    });
    cards.into_iter().flatten().append_to(&mut collection.carryover.logs.cards);
    collection.end_phase(Phase::Sweep);
    runs.into_iter().map(|(run, _)| run).collect_vec()
}

/// The shortest gap to offer. Those beside pins outlast even a compaction, so they are all that there is to have.
pub(super) fn least_hole(has_pins: bool) -> usize {
    if has_pins { SMALLEST_HOLE } else { BUFFER_HOLE }
}

/// # Safety
/// The run is the caller's and committed, and the objects marked in it are those that stay.
unsafe fn sweep_by_marks(memory: &Memory, run: Run, least_hole: usize, cards: &mut Vec<Card>) {
    memory.label(run.span, if run.is_young { Label::Young } else { Label::Old });
    let mut sweep = Sweep::new(memory, least_hole);
    // SAFETY: what is not marked has been copied or is dead.
    memory.marks.gaps(run.span).for_each(|gap| unsafe { sweep.gap(gap) });
    // SAFETY: the gaps have just been filled.
    for (object, header, size) in unsafe { object::objects(run.span) } {
        object.set_header(header.with_retained(false));
        if !run.is_young {
            memory.starts.record(object.address(), size);
            // Its slots were updated while its cards were young.
            if header.descriptor().has_references {
                memory.cards.dirty_span(Span::at(object.address(), size), cards);
            }
        }
    }
    memory.marks.clear(run.span);
    sweep.offer();
}

/// Makes the whole young generation old where it lies. `young` has the used part of each of its regions.
///
/// When most of it is alive, copying frees little. With nothing young left, no card or root needs looking at either:
/// the pause only records where the objects start. What garbage there was waits for marking.
pub(crate) fn promote_in_place(collection: &mut Collection<'_>, young: &[Span]) {
    let (world, memory, workers) = (&**collection.world, &collection.world.memory, collection.workers);
    collection.carryover.forget_young(memory);
    workers.fold(young, young.len() > 2, |(): &mut (), &used| {
        memory.label(Span::at(used.start, 1), Label::Old);
        // These objects will mostly die together, and strangers in their gaps would keep the region from going.
        let mostly_empty = memory.region_size() / 4 * 3;
        let mut sweep = Sweep::new(memory, if world.pins.any_in(used) { SMALLEST_HOLE } else { mostly_empty });
        // SAFETY: the mutators have retired their buffers, so the span is walkable.
        unsafe { sweep.adopt(used, drop) };
        sweep.offer();
    });
    collection.reinsert_young_registrations();
    collection.report.promoted += young.iter().map(|used| used.len()).sum::<usize>();
    collection.report.survived = 0;
    collection.end_phase(Phase::PromoteInPlace);
}
