//! The full collection: parallel marking, then sliding compaction by offset vector (after Kermany and Petrank's
//! Compressor, 2006). A new address comes from the bitmap and two small tables, never from the object, so headers stay
//! whole and updating and moving fit in one pass over the heap.
//!
//! 1. **Mark**, and settle weak references. Pinned objects are then unmarked: what is unmarked does not move.
//! 2. **Count**, in parallel, the live bytes before each block of each unit. From here on the bitmap must not change.
//! 3. **Place** the units (see `placement`).
//! 4. **Update and move** them (see `mover`).
//! 5. **Fill** the gaps, and hand the collector the new runs of old memory.

use super::mover::{Moved, Mover};
use super::placement::{Layout, Placer, Run, Unit};
use super::{Collection, Marking, Reach, Spill};
use crate::address::{Address, Span};
use crate::events::Cause;
use crate::faults::Rare;
use crate::memory::{Label, Memory};
use crate::object::ObjectRef;
use crate::os;

/// Counting the marks of less heap than this is over before a helper could arrive.
const WORTH_SHARING: usize = 32 << 20;

/// A collector's orders for one full collection.
pub(crate) struct Compaction {
    /// The used part of every space.
    pub sources: Vec<Span>,
    /// Whether objects must respect regions.
    pub by_region: bool,
}

/// What a full collection did. Outside the runs and the islands, nothing is left.
pub(crate) struct Compacted {
    /// In address order, and labelled old.
    pub runs: Vec<Run>,
    /// If there are pins and no regions, the committed stretches of fillers inside the runs.
    pub gaps: Vec<Span>,
    units: Vec<Unit>,
}

impl Compacted {
    /// About how many live bytes came from `span`.
    pub fn live_from(&self, span: Span) -> usize {
        self.units.iter().filter(|unit| span.contains(unit.source.start)).map(|unit| unit.live).sum()
    }

    pub fn live(&self) -> usize {
        self.units.iter().map(|unit| unit.live).sum()
    }
}

impl Compaction {
    pub fn run(mut self, collection: &mut Collection<'_>) -> Compacted {
        let (world, memory, forwarding) = (collection.world, &collection.world.memory, collection.forwarding);
        let cause = collection.report.cause;
        self.sources.extend(memory.islands.all());
        self.sources.iter_mut().for_each(|source| *source = source.align_outward(forwarding.unit()));
        Span::coalesce(&mut self.sources);

        let clears_soft = cause == Cause::LastResort;
        let marking = Marking {
            world,
            spill: &Spill::new(world),
            workers: collection.workers.count(),
            clears_soft,
            is_concurrent: false,
            unit: forwarding.unit(),
        };
        let mut findings = marking.mark_all(collection);
        let pins: Vec<Span> = collection.pins.iter().map(|pin| pin.span()).collect();
        pins.iter().for_each(|&pin| memory.marks.clear(pin));

        findings.crossing.sort_unstable();
        let mut units = self.count_units(collection, &findings.crossing);
        let may_waste = matches!(cause, Cause::Allocation | Cause::EvacuationFailure) && !self.by_region;
        let staying = if may_waste { dense_prefix(memory, &units) } else { 0 };
        let placer =
            Placer { heap_start: memory.span.start, region: self.by_region.then(|| memory.granule()), pins: &pins };
        placer.place(&mut units, staying, |target| memory.commit(target).is_ok());
        memory.hooks.count_if(Rare::UnitStays, || units[staying..].iter().any(|unit| unit.destination.is_none()));
        let layout = placer.lay_out(units.iter().map(Unit::target));
        units.iter().for_each(|unit| forwarding.direct(memory, unit));
        units.iter().for_each(|unit| os::set_poisoned(unit.target().range(), false));
        collection.spared_something = findings.kept_soft || staying > 0;
        collection.end_phase("Plan");

        relabel(collection, &layout);
        let mover = Mover::new(world, forwarding, &units, &pins, !layout.islands.is_empty());
        let mut moved = Moved::default();
        collection.pins.iter().for_each(|&pin| mover.keep_hash(pin, pin.header(), pin.address(), &mut moved));
        mover.run(collection, &mut moved);
        update_outside(collection, &mover);
        collection.end_phase("Compact");

        for source in &self.sources {
            memory.marks.clear(*source);
            forwarding.clear(*source);
        }
        let mut gaps = Vec::new();
        if !self.by_region && !pins.is_empty() {
            gaps = moved.gaps;
            for &gap in &layout.gaps {
                // What the system refuses is just not offered.
                let _ = memory.commit(gap);
                gaps.extend(memory.granules.committed_parts(gap));
            }
        }
        layout.gaps.iter().for_each(|&gap| fill_committed(memory, gap));
        pins.iter().for_each(|pin| memory.starts.record(pin.start, pin.len()));
        moved.island_referrers.iter().for_each(|&anchor| memory.cards.dirty(anchor, &mut collection.ledger.logs.cards));
        world.hashes.replace(moved.hashes);
        memory.islands.replace(layout.islands);
        Compacted { runs: layout.runs, gaps, units }
    }

    /// The units that hold marked objects, with their live bytes. `crossing` is in address order.
    fn count_units(&self, collection: &Collection<'_>, crossing: &[Span]) -> Vec<Unit> {
        let (memory, forwarding) = (&collection.world.memory, collection.forwarding);
        let size = forwarding.unit();
        let first_object_from = |boundary: Address| {
            let before = crossing[..crossing.partition_point(|object| object.start < boundary)].last();
            before.map_or(boundary, |object| object.end.max(boundary))
        };
        let stretches: Vec<Span> = self.sources.iter().flat_map(|source| source.pieces(64 * size)).collect();
        let is_long = stretches.len() * 64 * size > WORTH_SHARING;
        let counted = collection.workers.fold(&stretches, is_long, |units: &mut Vec<Unit>, stretch| {
            for piece in stretch.pieces(size).filter(|&piece| memory.marks.next_marked(piece) < piece.end) {
                let source = Span::new(first_object_from(piece.start), first_object_from(piece.end));
                if source.start < piece.end {
                    let unit = Unit { piece: piece.start, source, ..Unit::default() };
                    units.push(Unit { live: forwarding.count(memory, &unit), ..unit });
                }
            }
        });
        let mut units: Vec<Unit> = counted.into_iter().flatten().filter(|unit| unit.live > 0).collect();
        units.sort_by_key(|unit| unit.piece);
        units
    }
}

/// How many units at the bottom of the heap to leave where they are: as many as keeps what they waste a small share
/// both of their own size and of the memory that will be free.
fn dense_prefix(memory: &Memory, units: &[Unit]) -> usize {
    let allowance = (memory.span.len() - units.iter().map(|unit| unit.live).sum::<usize>()) / 32;
    let (mut live, mut staying) = (0, 0);
    for (index, unit) in units.iter().enumerate() {
        live += unit.live;
        let dead = (unit.source.end - memory.span.start) - live;
        if dead > allowance {
            break;
        }
        if dead <= live / 32 && unit.live >= unit.source.len() / 2 {
            staying = index + 1;
        }
    }
    staying
}

/// Gives the memory its labels for after the compaction, and cleans the cards: no old object will refer to a young one,
/// unless that is an island.
fn relabel(collection: &mut Collection<'_>, layout: &Layout) {
    let memory = &collection.world.memory;
    collection.ledger.clean_cards(memory);
    layout.islands.iter().for_each(|&island| memory.label(island, Label::Young));
    layout.runs.iter().for_each(|run| memory.label(run.span, Label::Old));
}

/// Fills a gap that may hold memory which the system refused to commit. Walks skip that memory.
fn fill_committed(memory: &Memory, gap: Span) {
    for committed in memory.granules.committed_parts(gap) {
        // SAFETY: everything has moved, so the gap holds nothing.
        unsafe { memory.fill_old(committed) };
    }
    memory.granules.runs(gap, false).iter().for_each(|hole| memory.starts.record_restart(hole.end));
}

/// Updates the roots and the side lists.
fn update_outside(collection: &mut Collection<'_>, mover: &Mover<'_>) {
    let (memory, forwarding) = (&collection.world.memory, collection.forwarding);
    collection.local.hand_over(collection.pause, &mut collection.ledger.logs);
    let roots = collection.take_roots(Reach::All);
    let listed = &mut collection.ledger.logs.roots;
    let mut reported = Vec::new();
    for root in roots {
        root.unlist(listed);
        if root.is_reporter() {
            root.for_each_slot(|slot| reported.push(slot));
            continue;
        }
        root.for_each_slot(|slot| {
            if mover.update(slot) {
                root.list(listed);
            }
        });
    }
    // Several frames and callbacks may name one slot, and forwarding it twice would lead to another object.
    reported.sort_unstable_by_key(|slot| slot.address());
    reported.dedup_by_key(|slot| slot.address());
    for slot in reported {
        mover.update(slot);
    }
    let forward = |object: &mut ObjectRef| {
        // SAFETY: the lists hold only live objects now, and this is where one has gone.
        *object = unsafe { ObjectRef::new(forwarding.forward(memory, object.address())) };
        *object
    };
    collection.ledger.droppables.refile(memory, Reach::All, forward);
    collection.ledger.finalizables.refile(memory, Reach::All, |entry| forward(&mut entry.object));
}
