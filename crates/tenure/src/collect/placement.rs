//! Where a compaction puts each unit of live objects. This is arithmetic on addresses, and touches no object.
//!
//! Units slide towards the bottom of the heap in order. None ever moves up, which is what lets them move in place. A
//! unit is never split: it skips an obstacle, or the end of a region, that it would otherwise run into.

use crate::address::{Address, DOUBLE_WORD, Span, WORD};
use crate::small::optional;

/// Packed tightly, a run ends where what is left of its last region is at most one part in this many of it. It trades
/// that waste against the length of runs.
const TIGHT_WASTE: usize = 16;

/// The objects that start in one aligned piece of the heap.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Unit {
    /// The aligned piece's start.
    pub piece: Address,
    /// From the first live object that starts in the piece, to the end of the last.
    pub source: Span,
    /// The bytes of its live objects, pinned ones aside.
    pub live: usize,
    /// Where they go; `None` if they stay as they are, with fillers in their gaps.
    pub destination: Option<Address>,
    /// Whether it may slide only by a multiple of 16 bytes.
    pub keeps_phase: bool,
    /// Whether it was old before, so that the starts of its objects are on record.
    pub was_old: bool,
}

impl Unit {
    /// The first place that suits it from `at`, which is not above its source.
    fn in_phase_from(&self, at: Address) -> Address {
        let is_out_of_phase = self.keeps_phase && !(self.source.start - at).is_multiple_of(DOUBLE_WORD);
        if is_out_of_phase { at + WORD } else { at }
    }

    pub fn moves(&self) -> bool {
        self.target() != self.source
    }

    /// What it occupies afterwards.
    pub fn target(&self) -> Span {
        self.destination.map_or(self.source, |destination| Span::at(destination, self.live))
    }
}

/// Regions that are in use after a compaction, and share no object with others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    /// Walkable. It ends with its last region, unless it is large or is the one that grows.
    pub span: Span,
    /// Whether its regions go together, because an object is too large for half of one, or crosses the end of one.
    pub is_large: bool,
    pub is_young: bool,
    /// Whether it holds a unit, or else only obstacles.
    pub(super) has_units: bool,
    pub(super) pins: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Undropped,
    Unit,
    Pin,
}

/// Three lists in address order, read as one. A merged copy would take memory for every pin.
struct Items<'a> {
    undropped: &'a [Span],
    units: &'a [Unit],
    pins: &'a [Span],
}

impl Items<'_> {
    fn first(&self) -> Option<(Span, Item)> {
        let firsts = [
            self.undropped.first().map(|&undropped| (undropped, Item::Undropped)),
            self.units.first().map(|unit| (unit.target(), Item::Unit)),
            self.pins.first().map(|&pin| (pin, Item::Pin)),
        ];
        firsts.into_iter().flatten().min_by_key(|&(span, item)| (span.start, item))
    }

    /// Takes the first, if it starts before `end`.
    fn take_before(&mut self, end: Address) -> Option<(Span, Item)> {
        let (span, item) = self.first().filter(|(span, _)| span.start < end)?;
        match item {
            Item::Undropped => self.undropped = &self.undropped[1..],
            Item::Unit => self.units = &self.units[1..],
            Item::Pin => self.pins = &self.pins[1..],
        }
        Some((span, item))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Placer<'a> {
    pub heap_start: Address,
    pub region_size: usize,
    /// Whether regions are to be freed one by one, so that objects must respect them. Otherwise all units go in
    /// one extent, which grows from its last object.
    pub by_region: bool,
    /// Whether objects cross the ends of regions, where respecting those would waste much.
    pub is_tight: bool,
    /// All in address order.
    pub pins: &'a [Span],
    pub undropped: &'a [Span],
    /// The [`obstacles`] that those two make, and whatever is foreign to the heap.
    pub obstacles: &'a [Span],
}

/// The memory that is in use after a compaction.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    /// In address order.
    pub extents: Vec<Extent>,
    /// What lies between their objects. Each begins with its extent or after a live object, and so not inside an
    /// undropped one.
    pub gaps: Vec<Span>,
}

/// What nothing may move into, in address order.
pub(super) fn obstacles(pins: &[Span], undropped: &[Span]) -> Vec<Span> {
    let mut obstacles = [pins, undropped].concat();
    Span::coalesce(&mut obstacles);
    obstacles
}

impl Placer<'_> {
    /// Gives a destination to each unit after the first `staying`, unless `prepare` cannot make its memory usable.
    pub fn place(&self, units: &mut [Unit], staying: usize, mut prepare: impl FnMut(Span) -> bool) {
        let mut obstacles = self.obstacles;
        let mut cursor = staying.checked_sub(1).map_or(self.heap_start, |last| units[last].source.end);
        let (mut run_start, mut is_in_large_run) = (self.heap_start, false);
        for unit in &mut units[staying..] {
            let mut at = cursor;
            unit.destination = loop {
                let fresh = at.align_up(self.region_size);
                let wants_fresh = is_in_large_run || self.is_large(Span::at(unit.in_phase_from(at), unit.live));
                let is_cheap = !self.is_tight || fresh - at <= (fresh - run_start) / TIGHT_WASTE;
                if fresh == at || wants_fresh && is_cheap && fresh <= unit.source.start {
                    (at, run_start, is_in_large_run) = (fresh, fresh, false);
                }
                at = unit.in_phase_from(at);
                obstacles = &obstacles[obstacles.iter().take_while(|obstacle| obstacle.end <= at).count()..];
                match obstacles.first().filter(|obstacle| obstacle.start < at + unit.live) {
                    None => break Some(at).filter(|&at| prepare(Span::at(at, unit.live))),
                    Some(obstacle) if obstacle.end <= unit.source.start => {
                        (at, run_start) = (obstacle.end, obstacle.start.align_down(self.region_size));
                        is_in_large_run = self.ends_with_large_pin(*obstacle);
                    }
                    Some(_) => break None,
                }
            };
            cursor = unit.target().end;
            is_in_large_run |= self.is_large(Span::at(unit.target().start, unit.live));
        }
    }

    fn is_large(&self, span: Span) -> bool {
        self.by_region
            && (span.len() > self.region_size / 2 || span.align_outward(self.region_size).len() > self.region_size)
    }

    fn ends_with_large_pin(&self, obstacle: Span) -> bool {
        let pins = optional::PINS.items(self.pins);
        pins.binary_search_by_key(&obstacle.end, |pin| pin.end).is_ok_and(|index| self.is_large(pins[index]))
    }

    /// Groups the units' targets and the obstacles into extents, all of them old.
    pub fn lay_out(&self, units: &[Unit]) -> Layout {
        debug_assert!(units.is_sorted_by_key(|unit| unit.target().start));
        debug_assert!(self.pins.is_sorted() && self.undropped.is_sorted());
        let (mut layout, mut items) = (Layout::default(), Items { undropped: self.undropped, units, pins: self.pins });
        if !self.by_region {
            let top = units.last().map_or(self.heap_start, |unit| unit.target().end);
            self.add_extent(&mut layout, Span::new(self.heap_start, top), &mut items, true);
        }
        while let Some((first, _)) = items.first() {
            let least = Span::new(first.start.align_down(self.region_size), first.end);
            self.add_extent(&mut layout, least, &mut items, false);
        }
        layout
    }

    /// Adds the extent that covers `least`, and takes every item that shares a region with it.
    fn add_extent(&self, layout: &mut Layout, least: Span, items: &mut Items<'_>, grows: bool) {
        let (mut extent, mut live_end) = (Extent { span: least, has_units: grows, ..Extent::default() }, least.start);
        while let Some((span, item)) = items.take_before(extent.span.end.align_up(self.region_size)) {
            extent.span.end = extent.span.end.max(span.end);
            extent.has_units |= item == Item::Unit;
            extent.pins += usize::from(item == Item::Pin);
            if item == Item::Undropped {
                extent.is_large |= self.by_region && span.len() > self.region_size;
                continue;
            }
            extent.is_large |= self.is_large(span);
            if live_end < span.start {
                layout.gaps.push(Span::new(live_end, span.start));
            }
            live_end = live_end.max(span.end);
        }
        if !grows && !extent.is_large {
            extent.span.end = extent.span.end.align_up(self.region_size);
        }
        if live_end < extent.span.end {
            layout.gaps.push(Span::new(live_end, extent.span.end));
        }
        layout.extents.push(extent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: usize, end: usize) -> Span {
        Span::new(Address::new(start), Address::new(end))
    }

    const BY_REGION: Placer<'_> = Placer {
        heap_start: Address::new(1024),
        region_size: 1024,
        by_region: true,
        is_tight: false,
        pins: &[],
        undropped: &[],
        obstacles: &[],
    };
    const IN_ONE_RUN: Placer<'_> = Placer { by_region: false, ..BY_REGION };

    /// Places units given as source start, source end and live bytes; returns their targets and the layout.
    fn place(placer: Placer<'_>, units: &[(usize, usize, usize)]) -> (Vec<Span>, Layout) {
        let unit = |&(start, end, live)| Unit { source: span(start, end), live, ..Unit::default() };
        let mut units: Vec<Unit> = units.iter().map(unit).collect();
        Placer { obstacles: &obstacles(placer.pins, placer.undropped), ..placer }.place(&mut units, 0, |_| true);
        (units.iter().map(Unit::target).collect(), placer.lay_out(&units))
    }

    fn spans(layout: &Layout) -> Vec<Span> {
        layout.extents.iter().map(|extent| extent.span).collect()
    }

    #[test]
    fn units_slide_round_a_pin_and_one_beyond_them_keeps_its_region() {
        let pins = &[span(1200, 1240), span(9000, 9008)];
        let (targets, layout) = place(Placer { pins, ..IN_ONE_RUN }, &[(2000, 2200, 104), (3000, 3200, 104)]);
        assert_eq!(targets, [span(1024, 1128), span(1240, 1344)]);
        assert_eq!(spans(&layout), [span(1024, 1344), span(8192, 9216)]);
        assert_eq!(layout.gaps, [span(1128, 1200), span(8192, 9000), span(9008, 9216)]);
    }

    #[test]
    fn a_unit_that_would_run_into_its_own_pin_stays() {
        let placer = Placer { pins: &[span(1100, 1108)], ..IN_ONE_RUN };
        let (targets, layout) = place(placer, &[(1040, 1296, 200), (2000, 2200, 8)]);
        assert_eq!((targets, layout.gaps), (vec![span(1040, 1296), span(1296, 1304)], vec![span(1024, 1040)]));
    }

    #[test]
    fn nothing_moves_into_undropped_regions_and_no_gap_begins_inside_them() {
        let placer = Placer { undropped: &[span(2048, 3072)], ..BY_REGION };
        let units = [(1024, 1424, 400), (1424, 1824, 400), (2104, 2200, 96), (2304, 2704, 400), (4096, 4200, 104)];
        let (targets, layout) = place(placer, &units);
        assert_eq!(targets[2..], [span(1824, 1920), span(2304, 2704), span(3072, 3176)]);
        assert_eq!(layout.gaps, [span(1920, 2048), span(2048, 2304), span(2704, 3072), span(3176, 4096)]);
    }

    #[test]
    fn a_large_object_moves_to_regions_of_its_own() {
        let (targets, layout) = place(BY_REGION, &[(2048, 2200, 104), (8192, 9792, 1600), (10240, 10300, 8)]);
        assert_eq!(targets, [span(1024, 1128), span(2048, 3648), span(4096, 4104)]);
        assert_eq!(Vec::from_iter(layout.extents.iter().map(|extent| extent.is_large)), [false, true, false]);
    }

    #[test]
    fn a_unit_that_cannot_reach_a_fresh_region_without_moving_up_joins_the_run() {
        let (targets, layout) = place(BY_REGION, &[(1024, 1500, 400), (1500, 1900, 400), (1900, 2300, 400)]);
        assert_eq!(targets[2], span(1824, 2224));
        assert!(spans(&layout) == [span(1024, 2224)] && layout.extents[0].is_large);
    }

    #[test]
    fn tight_packing_wastes_little_at_any_size_and_keeps_its_runs_short() {
        for size in (8..4000).step_by(8) {
            let units = Vec::from_iter((1..=400).map(|index| (index * 4096, index * 4096 + size, size)));
            let (targets, layout) = place(Placer { is_tight: true, ..BY_REGION }, &units);
            assert!(targets[399].end.get() - 1024 <= 400 * size / 15 * 16 + 16, "{size}");
            assert!(spans(&layout).iter().all(|span| span.len() <= 16 * 1024 + size), "{size}");
        }
    }
}
