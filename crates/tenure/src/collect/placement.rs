//! Where a compaction puts each unit of live objects. This is arithmetic on addresses, and touches no object.
//!
//! Units slide towards the bottom of the heap in order. None ever moves up, which is what lets them move in place. A
//! unit is never split: it skips a pinned object, or the end of a region, that it would otherwise run into.

use crate::address::{Address, Span};

/// The objects that start in one aligned piece of the heap.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Unit {
    /// The aligned piece's start.
    pub piece: Address,
    /// From the first object that starts in the piece, to the end of the last.
    pub source: Span,
    /// The bytes of its live objects, pinned ones aside.
    pub live: usize,
    /// Where they go; `None` if they stay as they are, with fillers in their gaps.
    pub destination: Option<Address>,
}

impl Unit {
    /// What it occupies afterwards.
    pub fn target(&self) -> Span {
        self.destination.map_or(self.source, |destination| Span::at(destination, self.live))
    }
}

/// An unbroken stretch of old memory after a compaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Run {
    pub span: Span,
    /// Whether it is a humongous run, whose regions hold nothing else.
    pub is_humongous: bool,
}

pub(super) struct Placer<'a> {
    pub heap_start: Address,
    /// The region size, if objects must respect regions.
    pub region: Option<usize>,
    /// In address order.
    pub pins: &'a [Span],
}

/// The memory that is in use after a compaction.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    pub runs: Vec<Run>,
    /// What lies between the objects of the runs.
    pub gaps: Vec<Span>,
    /// The pinned objects outside every run.
    pub islands: Vec<Span>,
}

impl Placer<'_> {
    /// Gives a destination to each unit after the first `staying`, unless `prepare` cannot make its memory usable.
    pub fn place(&self, units: &mut [Unit], staying: usize, mut prepare: impl FnMut(Span) -> bool) {
        let mut cursor = staying.checked_sub(1).map_or(self.heap_start, |last| units[last].source.end);
        let (mut pins, mut in_humongous_run) = (self.pins, false);
        for unit in units[staying..].iter_mut().filter(|unit| unit.live > 0) {
            let mut at = cursor;
            unit.destination = loop {
                if let Some(region) = self.region {
                    let wants_fresh_region = in_humongous_run || self.is_humongous(Span::at(at, unit.live));
                    if wants_fresh_region && at.align_up(region) <= unit.source.start {
                        (at, in_humongous_run) = (at.align_up(region), false);
                    }
                }
                pins = &pins[pins.iter().take_while(|pin| pin.end <= at).count()..];
                match pins.first().filter(|pin| pin.start < at + unit.live) {
                    None => break Some(at).filter(|&at| prepare(Span::at(at, unit.live))),
                    Some(pin) if pin.end <= unit.source.start => {
                        (at, in_humongous_run) = (pin.end, self.is_humongous(*pin))
                    }
                    Some(_) => break None,
                }
            };
            cursor = unit.target().end;
            in_humongous_run |= self.is_humongous(Span::at(unit.target().start, unit.live));
        }
    }

    /// Whether objects here cannot share regions with others: they are too large, or cross a region's end.
    fn is_humongous(&self, span: Span) -> bool {
        self.region.is_some_and(|region| span.len() > region / 2 || span.align_outward(region).len() > region)
    }

    /// Groups the occupied spans, given in address order, and the pins into runs.
    pub fn lay_out(&self, occupied: impl Iterator<Item = Span>) -> Layout {
        let mut items: Vec<(Span, bool)> = occupied.map(|span| (span, false)).collect();
        let top = items.last().map_or(self.heap_start, |(span, _)| span.end);
        items.extend(self.pins.iter().map(|&pin| (pin, true)));
        items.sort();
        let mut layout = Layout::default();
        let Some(region) = self.region else {
            let inside = items.partition_point(|(span, _)| span.start < top);
            layout.add_run(self.heap_start, &items[..inside], false);
            layout.islands.extend(items[inside..].iter().map(|(pin, _)| pin));
            return layout;
        };
        let mut rest = &items[..];
        while let Some((first, _)) = rest.first() {
            let mut end = first.end;
            let shares_region = |(span, _): &&(Span, bool)| {
                let shares = span.start < end.align_up(region);
                end = end.max(span.end);
                shares
            };
            let group;
            (group, rest) = rest.split_at(rest.iter().take_while(shares_region).count());
            let is_humongous = group.iter().any(|&(span, _)| self.is_humongous(span));
            if !is_humongous && group.iter().all(|&(_, is_pin)| is_pin) {
                layout.islands.extend(group.iter().map(|(pin, _)| pin));
            } else {
                layout.add_run(first.start.align_down(region), group, is_humongous);
            }
        }
        layout
    }
}

impl Layout {
    fn add_run(&mut self, start: Address, items: &[(Span, bool)], is_humongous: bool) {
        let mut end = start;
        for (span, _) in items {
            if end < span.start {
                self.gaps.push(Span::new(end, span.start));
            }
            end = end.max(span.end);
        }
        self.runs.push(Run { span: Span::new(start, end), is_humongous });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: usize, end: usize) -> Span {
        Span::new(Address::new(start), Address::new(end))
    }

    /// Places units given as source start, source end and live bytes; returns their targets and the layout.
    fn place(region: Option<usize>, pins: &[Span], units: &[(usize, usize, usize)]) -> (Vec<Span>, Layout) {
        let unit = |&(start, end, live)| Unit { source: span(start, end), live, ..Unit::default() };
        let mut units: Vec<Unit> = units.iter().map(unit).collect();
        let placer = Placer { heap_start: Address::new(1024), region, pins };
        placer.place(&mut units, 0, |_| true);
        let targets: Vec<Span> = units.iter().map(Unit::target).collect();
        (targets.clone(), placer.lay_out(targets.into_iter()))
    }

    #[test]
    fn units_slide_round_a_pin_and_one_beyond_them_becomes_an_island() {
        let pins = [span(1200, 1240), span(9000, 9008)];
        let (targets, layout) = place(None, &pins, &[(2000, 2200, 104), (3000, 3200, 104)]);
        assert_eq!(targets, [span(1024, 1128), span(1240, 1344)]);
        let runs = vec![Run { span: span(1024, 1344), is_humongous: false }];
        assert_eq!(layout, Layout { runs, gaps: vec![span(1128, 1200)], islands: vec![pins[1]] });
    }

    #[test]
    fn a_unit_that_would_run_into_its_own_pin_stays() {
        let (targets, layout) = place(None, &[span(1100, 1108)], &[(1040, 1296, 200), (2000, 2200, 8)]);
        assert_eq!((targets, layout.gaps), (vec![span(1040, 1296), span(1296, 1304)], vec![span(1024, 1040)]));
    }

    #[test]
    fn a_humongous_object_moves_to_regions_of_its_own() {
        let (targets, layout) = place(Some(1024), &[], &[(2048, 2200, 104), (8192, 9792, 1600), (10240, 10300, 8)]);
        assert_eq!(targets, [span(1024, 1128), span(2048, 3648), span(4096, 4104)]);
        assert_eq!(layout.runs.iter().map(|run| run.is_humongous).collect::<Vec<_>>(), [false, true, false]);
    }

    #[test]
    fn a_unit_that_cannot_reach_a_fresh_region_without_moving_up_joins_the_run() {
        let (targets, layout) = place(Some(1024), &[], &[(1024, 1500, 400), (1500, 1900, 400), (1900, 2300, 400)]);
        assert_eq!(targets[2], span(1824, 2224));
        assert_eq!(layout.runs, [Run { span: span(1024, 2224), is_humongous: true }]);
    }
}
