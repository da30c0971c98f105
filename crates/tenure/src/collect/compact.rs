//! The full collection: parallel marking, then sliding compaction by offset vector (after Kermany and Petrank's
//! Compressor, 2006). A new address comes from the bitmap and two small tables, never from the object, so headers stay
//! whole and updating and moving fit in one pass over the heap.
//!
//! 1. **Mark**, and process weak references. Pinned and immovable objects are then unmarked: what is unmarked does not
//!    move.
//! 2. **Count**, in parallel, the live bytes before each block of each unit. Where an object must keep its phase,
//!    each gap is first made an even number of words. From here on the bitmap must not change.
//! 3. **Place** the units (see `placement`).
//! 4. **Update and move** them (see `mover`), but for those that reach nothing that moves (see `reaches`).
//! 5. **Sweep** the gaps that are left, and hand the collector the extents of memory that are in use.

use std::sync::atomic::Ordering::Relaxed;

use super::forwarding::Forwarding;
use super::marker::{Findings, Marking};
use super::mover::Mover;
use super::placement::{Extent, Layout, Placer, Unit, obstacles};
use super::side_list::Scope;
use super::{Collection, Phase, Spill, least_young_memory};
use crate::address::{Address, DOUBLE_WORD, Span, WORD};
use crate::events::Cause;
use crate::faults::Rare;
use crate::memory::{Label, Memory, SMALLEST_HOLE, Sweep};
use crate::mutator::{Chunks, RootNode, World};
use crate::object::{self, ObjectRef};
use crate::os;
use crate::small::{
    IntoVec, optional,
    sort::{merge_by_key, sort, sort_by_key},
};
use crate::sync::lock;

/// Counting the marks of less heap than this is over before a helper could arrive. A higher bar leaves long counts to
/// one thread.
const WORTH_SHARING: usize = 32 << 20;
/// The offsets of less heap than this take at most 64 KiB, which is kept for the next time. It trades that memory
/// against page faults.
const WORTH_DISCARDING: usize = 16 << 20;

/// A collector's orders for one full collection.
pub(crate) struct Compaction {
    /// The used part of every space.
    pub sources: Vec<Span>,
    /// Whether objects must respect regions.
    pub by_region: bool,
}

/// What a full collection did.
pub(crate) struct Compacted {
    /// In address order, and labelled for their age. Outside them, nothing is left.
    pub extents: Vec<Extent>,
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

struct Counted {
    /// Those that hold marked objects, in address order.
    units: Vec<Unit>,
    /// The objects that must stay, so that others keep their phase.
    stuck: Vec<Span>,
}

impl Compaction {
    /// No remembered set is left.
    pub fn run(mut self, collection: &mut Collection<'_>) -> Compacted {
        let (world, memory, forwarding) = (&**collection.world, &collection.world.memory, collection.forwarding);
        self.sources.iter_mut().for_each(|source| *source = source.align_outward(forwarding.unit()));
        Span::coalesce(&mut self.sources);
        collection.carryover.forget_young(memory);
        memory.old_holes.clear();
        memory.batches.withdraw();
        // SAFETY: by the above.
        unsafe { world.roots.trim(collection.pause) };

        let marking = Marking {
            world,
            spill: &Spill::new(world),
            workers: collection.workers.count(),
            clears_soft: collection.report.cause == Cause::LastResort,
            is_concurrent: false,
            shares_marks: false,
            reaches: Some(&forwarding.reaches),
        };
        let mut pins = world.pins.all(collection.pause);
        collection.report.visits.pins = pins.len();
        let mut findings = marking.mark_all(collection, &pins);
        world.has_immovables.store(!findings.immovable.is_empty(), Relaxed);
        pins.append(&mut findings.immovable);
        sort(&mut pins);
        pins.dedup();
        let mut pins: Vec<Span> = optional::PINS.items(&pins).iter().map(|pin| pin.span()).collect_vec();
        pins.iter().for_each(|&pin| memory.marks.clear(pin));

        sort(&mut findings.crossing);
        if optional::PLACING.is_enabled() {
            sort(&mut findings.phased_units);
            findings.phased_units.dedup();
        }
        let undropped = memory.undropped.extents();
        let immovable = [memory.foreign(), undropped.clone()].concat();
        let mut in_the_way = obstacles(&pins, &immovable);
        let Counted { mut units, stuck } = self.count_units(collection, &findings, &in_the_way);
        if !stuck.is_empty() {
            optional::PLACING.assert_enabled();
            pins.extend(stuck);
            sort(&mut pins);
            in_the_way = obstacles(&pins, &immovable);
        }
        let layout = self.plan(collection, &mut units, &pins, &undropped, &in_the_way);
        collection.spared_something |= findings.kept_soft;
        for extent in &layout.extents {
            memory.label(extent.span, if extent.is_young { Label::Young } else { Label::Old });
        }
        collection.end_phase(Phase::Plan);

        let first_young = layout.extents.iter().find(|extent| extent.is_young).map(|extent| extent.span.start);
        let mover = Mover::new(world, forwarding, &units, &pins, first_young);
        memory.hooks.count_if(Rare::UnitSkipped, || units.iter().any(|unit| !mover.must_update(unit)));
        let (pinned, moved) = (mover.update_pins(collection), mover.run(collection));
        update_outside(collection, &mover);
        collection.end_phase(Phase::Compact);

        self.clear_tables(memory, forwarding, &units);
        sweep_gaps(memory, &layout.gaps);
        memory.offer(&moved.holes);
        for &place in [&pinned, &moved].into_iter().flat_map(|moved| &moved.young_referrers) {
            memory.cards.dirty(place, &mut collection.carryover.logs.cards);
        }
        // SAFETY: the workers are done.
        unsafe { world.hashes.replace([moved.origins, pinned.origins]) };
        Compacted { extents: layout.extents, units }
    }

    fn clear_tables(&self, memory: &Memory, forwarding: &Forwarding, units: &[Unit]) {
        for neighbours in units.chunk_by(|a, b| b.source.start - a.source.end < forwarding.unit()) {
            memory.marks.clear(Span::new(neighbours[0].source.start, neighbours[neighbours.len() - 1].source.end));
        }
        self.sources.iter().for_each(|&source| forwarding.clear(source));
        if self.sources.iter().map(|source| source.len()).sum::<usize>() > WORTH_DISCARDING {
            self.sources.iter().for_each(|&source| forwarding.discard(source));
        }
    }

    /// Gives each unit its destination.
    fn plan(
        &self,
        collection: &mut Collection<'_>,
        units: &mut [Unit],
        pins: &[Span],
        undropped: &[Span],
        obstacles: &[Span],
    ) -> Layout {
        let (world, memory, by_region) = (&**collection.world, &collection.world.memory, self.by_region);
        let may_waste = matches!(collection.report.cause, Cause::Allocation | Cause::EvacuationFailure) && !by_region;
        let staying = if may_waste { dense_prefix(memory, units) } else { 0 };
        collection.spared_something = staying > 0;

        let (heap_start, region_size) = (memory.span.start, memory.region_size());
        let mut placer = Placer { heap_start, region_size, by_region, is_tight: false, pins, undropped, obstacles };
        let live = units.iter().map(|unit| unit.live).chain(pins.iter().map(|pin| pin.len())).sum::<usize>();
        let free = world.room_for_objects().saturating_sub(live).saturating_sub(collection.need);
        let prepare = |is_trial: bool| move |target| is_trial || memory.commit(target).is_ok();
        // Respecting regions wastes no more than it places.
        if by_region && live > free / 4 {
            placer.place(units, 0, prepare(true));
            let waste = footprint(memory, &placer.lay_out(units).extents).saturating_sub(live);
            placer.is_tight = waste > free / 4;
            memory.hooks.count_if(Rare::TightPacking, || placer.is_tight);
        }
        placer.place(units, staying, prepare(false));
        memory.hooks.count_if(Rare::UnitStays, || units[staying..].iter().any(|unit| unit.destination.is_none()));
        for unit in &*units {
            collection.forwarding.direct(memory, unit);
            os::set_poisoned(unit.target().range(), false);
        }
        let mut layout = placer.lay_out(units);
        choose_young(world, &mut layout.extents);
        layout
    }

    /// Finds the units and their live bytes. Each list is in address order.
    fn count_units(&self, collection: &Collection<'_>, findings: &Findings, obstacles: &[Span]) -> Counted {
        let (memory, forwarding) = (&collection.world.memory, collection.forwarding);
        let (size, crossing, is_torn) = (forwarding.unit(), &findings.crossing, collection.is_torn);
        let first_object_from = |boundary: Address| {
            let before = crossing[..crossing.partition_point(|object| object.start < boundary)].last();
            before.map_or(boundary, |object| object.end.max(boundary))
        };
        let hull_of =
            |piece: Span| memory.marks.hull(Span::new(first_object_from(piece.start), first_object_from(piece.end)));
        // This may unmark an object that reaches into the next unit, so it ends before any counting begins.
        let phased = optional::PLACING.items(&findings.phased_units);
        let stuck = collection.workers.fold(phased, phased.len() * size > WORTH_SHARING, |stuck, &piece| {
            hull_of(Span::at(piece, size)).into_iter().for_each(|source| keep_phases(memory, source, obstacles, stuck));
        });
        let stretches: Vec<Span> = self.sources.iter().flat_map(|source| source.pieces(64 * size)).collect_vec();
        let is_long = stretches.len().saturating_mul(64 * size) > WORTH_SHARING;
        let shares = collection.workers.fold(&stretches, is_long, |units: &mut Vec<Unit>, stretch| {
            for piece in stretch.pieces(size) {
                let Some(source) = hull_of(piece) else { continue };
                let keeps_phase = phased.binary_search(&piece.start).is_ok();
                let was_old = !is_torn && !memory.region_table.label_of(piece.start).is_young();
                let unit = Unit { piece: piece.start, source, keeps_phase, was_old, ..Unit::default() };
                units.push(Unit { live: forwarding.count(memory, &unit), ..unit });
            }
        });
        let mut units = shares.concat();
        merge_by_key(&mut units, |unit| unit.piece);
        Counted { units, stuck: stuck.concat() }
    }
}

/// Gives each gap of a unit an even number of words, so that its objects all slide by the same, modulo 16.
///
/// An odd gap gives up a word, as a marked filler. If obstacles take all of it, it swallows the next object instead, which
/// is then `stuck`.
fn keep_phases(memory: &Memory, mut rest: Span, obstacles: &[Span], stuck: &mut Vec<Span>) {
    let mut is_odd = false;
    while !rest.is_empty() {
        let gap = Span::new(rest.start, memory.marks.next_marked(rest));
        is_odd ^= !gap.len().is_multiple_of(DOUBLE_WORD);
        if is_odd && let Some(free) = gap.without(obstacles).next() {
            // SAFETY: what is unmarked here and no obstacle is dead.
            unsafe { object::fill(Span::at(free.start, WORD)) };
            memory.marks.mark::<true>(free.start, WORD);
            is_odd = false;
        }
        rest.start = gap.end;
        if is_odd {
            // SAFETY: `rest` ends with a marked object, so one follows each gap.
            let next = unsafe { ObjectRef::new(gap.end) }.span();
            memory.marks.clear(next);
            stuck.push(next);
            is_odd = next.len().is_multiple_of(DOUBLE_WORD);
            rest.start = next.end;
        } else {
            rest.start = memory.marks.next_unmarked(rest);
        }
    }
}

/// How many units at the bottom of the heap to leave where they are: as many as keeps what they waste a small share
/// both of their own size and of the memory that will be free.
fn dense_prefix(memory: &Memory, units: &[Unit]) -> usize {
    optional::PARALLEL.assert_enabled();
    let foreign = memory.foreign();
    let allowance = (memory.limit - units.iter().map(|unit| unit.live).sum::<usize>()) / 32;
    let (mut live, mut staying) = (0, 0);
    for (index, unit) in units.iter().enumerate() {
        live += unit.live;
        let dead = Span::new(memory.span.start, unit.source.end).without(&foreign).map(Span::len).sum::<usize>() - live;
        if dead > allowance {
            break;
        }
        if dead <= live / 32 && unit.live >= unit.source.len() / 2 {
            staying = index + 1;
        }
    }
    staying
}

/// The bytes of the extents' regions.
fn footprint(memory: &Memory, extents: &[Extent]) -> usize {
    let foreign = memory.foreign();
    extents
        .iter()
        .flat_map(|extent| extent.span.align_outward(memory.region_size()).without(&foreign))
        .map(Span::len)
        .sum()
}

/// Makes extents young that hold only undropped objects, which the next young pause can then free. And if pins would
/// otherwise leave the young generation too few regions, it gets those with the fewest.
fn choose_young(world: &World, extents: &mut [Extent]) {
    let mut lack = (footprint(&world.memory, extents) + least_young_memory(world)).saturating_sub(world.max_heap());
    let mut eligible: Vec<&mut Extent> =
        extents.iter_mut().filter(|extent| !extent.has_units && !extent.is_large).collect_vec();
    sort_by_key(&mut eligible, |extent| (extent.pins, extent.span.start));
    for extent in eligible {
        extent.is_young = extent.pins == 0 || lack > 0;
        world.memory.hooks.count_if(Rare::RetainedMadeYoung, || extent.is_young && extent.pins > 0);
        lack = lack.saturating_sub(extent.span.len());
    }
}

/// Fills and offers the gaps between units. Walks skip any memory in them that the system refuses to commit, so whoever
/// commits that later must fill it.
fn sweep_gaps(memory: &Memory, gaps: &[Span]) {
    let mut sweep = Sweep::new(memory, SMALLEST_HOLE);
    for &gap in gaps {
        // SAFETY: everything has moved, so the gap holds nothing that lives.
        let mut fill = |committed| unsafe { sweep.gap(committed) };
        if memory.commit(gap).is_ok() {
            fill(gap);
        } else {
            memory.region_table.committed_parts(gap).for_each(fill);
            memory.region_table.runs(gap, false).iter().for_each(|refused| memory.starts.record_restart(refused.end));
        }
    }
    sweep.offer();
}

/// Updates the roots and the side lists.
fn update_outside(collection: &mut Collection<'_>, mover: &Mover<'_>) {
    let (memory, forwarding, workers) = (&collection.world.memory, collection.forwarding, collection.workers);
    let results =
        collection.fold_roots(Default::default, |(listed, reporters): &mut (Chunks<RootNode>, Vec<RootNode>), root| {
            if root.is_reporter() {
                return reporters.push(root);
            }
            root.for_each_slot(|slot| {
                if mover.update(slot) {
                    root.list(listed);
                }
            });
        });
    let (listed, reporters): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let logged = &mut collection.carryover.logs.roots;
    listed.into_iter().for_each(|mut listed| logged.append(&mut listed));

    // Several frames and callbacks may name one slot, and forwarding it twice would lead to another object.
    let mut reported = Vec::new();
    for &root in reporters.iter().flat_map(|roots| optional::REPORTERS.items(roots)) {
        root.for_each_slot(|slot| reported.push((slot, root)));
    }
    sort_by_key(&mut reported, |(slot, _)| slot.address());
    for same in optional::REPORTERS.items(&reported).chunk_by(|a, b| a.0.address() == b.0.address()) {
        if mover.update(same[0].0) {
            same.iter().for_each(|(_, root)| root.list(logged));
        }
    }

    // SAFETY: the lists hold only live objects now, and this is where one has gone.
    let forward = |object: ObjectRef| unsafe { ObjectRef::new(forwarding.forward(memory, object.address())) };
    let registrations = &mut *lock(&collection.carryover.registrations);
    registrations.droppables.reinsert(workers, memory, Scope::All, forward);
    registrations.finalizables.reinsert(workers, memory, Scope::All, forward);
}
