//! Which region is in which set, and the moves between them.
//!
//! The free list runs from low addresses to high. Eden is taken from the top and put back there, so a small one stays in
//! the cache; old regions are taken from the bottom, which keeps long stretches free for humongous objects.

use std::io;

use crate::address::{Address, Span};
use crate::events::{RegionSetReport, SpaceUsage};
use crate::memory::{FreeList, HeapRegions, Label, Memory, RegionIndex, RegionKind, RegionList, RegionSet, SetId};
use crate::os;
use crate::small::IntoVec;

pub(super) struct Sets {
    pub free: FreeList,
    pub eden: RegionList,
    pub survivor: RegionList,
    pub old: RegionSet,
    pub humongous: RegionSet,
    /// Regions that are not committed.
    vacant: usize,
    /// The humongous runs that are labelled `Counted`, and the rent that each has paid (see `humongous`).
    pub counted: Vec<(RegionIndex, usize)>,
    /// Regions that have been allocated in since their sets last counted their used bytes.
    pub uncounted: Vec<RegionIndex>,
    /// The bytes in eden's regions that stayed in place at the last pause.
    pub kept_young: usize,
    /// The old and the humongous regions as of the last pause, and what has been allocated in them since. Statistics
    /// take all growth between pauses for allocation, so what is freed meanwhile shows only at the next.
    pub reported: [SpaceUsage; 2],
}

impl Sets {
    pub fn new(regions: &HeapRegions) -> Self {
        Self {
            free: FreeList::default(),
            eden: RegionList::new(SetId::Eden),
            survivor: RegionList::new(SetId::Survivor),
            old: RegionSet::new(SetId::Old),
            humongous: RegionSet::new(SetId::Humongous),
            vacant: regions.count(),
            counted: Vec::new(),
            uncounted: Vec::new(),
            kept_young: 0,
            reported: Default::default(),
        }
    }

    /// The regions that are free or could be committed.
    pub fn available(&self) -> usize {
        self.free.len() + self.vacant
    }

    /// The bytes of the old and the humongous regions.
    pub fn old_capacity(&self) -> usize {
        self.old.totals().capacity + self.humongous.totals().capacity
    }

    pub fn recount(&mut self, regions: &HeapRegions) {
        for index in self.uncounted.drain(..) {
            match regions[index].kind() {
                RegionKind::Eden => self.eden.recount(regions, index),
                RegionKind::Survivor => self.survivor.recount(regions, index),
                _ => self.old.recount(regions, index),
            }
        }
    }

    /// Takes every young region out of its set.
    pub fn take_young(&mut self, regions: &HeapRegions) -> Vec<RegionIndex> {
        self.kept_young = 0;
        std::iter::from_fn(|| self.survivor.pop_front(regions).or_else(|| self.eden.pop_front(regions))).collect_vec()
    }

    /// Takes note of what eden holds at the end of a pause.
    pub fn note_kept_young(&mut self, memory: &Memory) {
        self.kept_young = self.eden.set().totals().used - memory.young_holes.bytes();
    }

    /// Frees the regions under `span`, which are in no set.
    pub fn release(&mut self, memory: &Memory, regions: &HeapRegions, span: Span) {
        self.free.add(regions, make_free(memory, regions, span));
    }

    /// Puts the vacant regions of the committed `span` on the free list.
    pub fn adopt(&mut self, memory: &Memory, regions: &HeapRegions, span: Span) {
        for index in regions.under(span).filter(|&index| regions[index].kind() == RegionKind::Vacant) {
            if let Some(&node) = memory.region_table.nodes.get(node_of(memory, regions, index)) {
                memory.region_table.place(regions.span(index), Some(node));
            }
            self.vacant -= 1;
            self.release(memory, regions, regions.span(index));
        }
    }

    /// Makes an available region an empty one of `kind`, in its set; for eden, on the node `node` if one is at hand.
    pub fn take(
        &mut self,
        memory: &Memory,
        regions: &HeapRegions,
        kind: RegionKind,
        node: Option<usize>,
    ) -> Option<RegionIndex> {
        let is_near = |&index: &RegionIndex| node.is_none_or(|node| node_of(memory, regions, index) == node);
        let is_eden = kind == RegionKind::Eden;
        let index = match self.free.iter_from(regions, is_eden).take(64).find(is_near) {
            Some(index) => index,
            None if os::SHARES_ADDRESS_SPACE => regions.index_of(self.commit_run(memory, regions, 1)?),
            None => {
                let is_vacant = |&index: &RegionIndex| !memory.region_table.is_committed(regions.span(index).start);
                let mut vacant =
                    regions.indices().filter(|index| self.vacant > 0 && is_near(index) && is_vacant(index));
                let fresh = if is_eden { vacant.next_back() } else { vacant.next() };
                fresh
                    .filter(|&index| self.commit(memory, regions, regions.span(index)))
                    .or_else(|| self.free.iter_from(regions, is_eden).next())
                    .or_else(|| node.and_then(|_| self.commit_any(memory, regions)))?
            }
        };
        self.free.remove(regions, index);
        self.enlist(regions, Span::at(regions.span(index).start, 0), kind);
        self.commit_ahead(memory, regions, is_eden);
        Some(index)
    }

    /// Has some vacant regions made ready when few are free: the highest, or else the lowest.
    fn commit_ahead(&mut self, memory: &Memory, regions: &HeapRegions, takes_highest: bool) {
        let count = (memory.region_table.lead() / regions.size()).min(self.vacant);
        if 2 * self.free.len() >= count {
            return;
        }
        self.commit_vacant(memory, regions, count, takes_highest)
            .flatten()
            .for_each(|span| memory.region_table.touch_soon(span));
    }

    /// Commits `count` vacant regions, the highest or else the lowest, and makes them free. Each step of the result does
    /// that for one run of neighbours, which it leaves untouched.
    pub fn commit_vacant(
        &mut self,
        memory: &Memory,
        regions: &HeapRegions,
        count: usize,
        takes_highest: bool,
    ) -> impl Iterator<Item = io::Result<Span>> {
        let mut vacant = regions.indices().filter(|&index| regions[index].kind() == RegionKind::Vacant);
        let next = || if takes_highest { vacant.next_back() } else { vacant.next() };
        let mut spans: Vec<Span> = std::iter::from_fn(next).take(count).map(|index| regions.span(index)).collect();
        Span::coalesce(&mut spans);
        spans.into_iter().map(move |span| {
            memory.commit_untouched(span)?;
            self.adopt(memory, regions, span);
            Ok(span)
        })
    }

    /// Commits whole huge pages if the heap wants those: the system gives none to memory that is only partly usable.
    fn commit(&mut self, memory: &Memory, regions: &HeapRegions, span: Span) -> bool {
        let mut commit = |index| {
            let is_committed = memory.commit(regions.span(index)).is_ok();
            is_committed.then(|| self.adopt(memory, regions, regions.span(index))).is_some()
        };
        let is_committed = regions.under(span).all(&mut commit);
        if is_committed && memory.region_table.has_huge_pages() {
            let pages = span.align_outward(os::HUGE_PAGE).within(memory.span);
            regions.under(pages).for_each(|index| _ = commit(index));
        }
        is_committed
    }

    /// Makes `count` neighbouring regions the heap's, as free ones, and returns their start.
    pub fn commit_run(&mut self, memory: &Memory, regions: &HeapRegions, count: usize) -> Option<Address> {
        let bytes = count.checked_mul(regions.size())?;
        memory
            .commit_anywhere(bytes..=bytes, Address::NULL)
            .inspect(|&run| self.adopt(memory, regions, run))
            .map(|run| run.start)
    }

    fn commit_any(&mut self, memory: &Memory, regions: &HeapRegions) -> Option<RegionIndex> {
        let vacant = regions.indices().find(|&index| regions[index].kind() == RegionKind::Vacant);
        vacant.filter(|&index| self.commit(memory, regions, regions.span(index)))
    }

    /// Makes a region that is in no set one of `kind` that holds `used`.
    fn enlist(&mut self, regions: &HeapRegions, used: Span, kind: RegionKind) {
        let index = regions.index_of(used.start);
        regions[index].set_kind(kind);
        regions[index].space.occupy(used, regions.span(index).end);
        match kind {
            RegionKind::Eden => self.eden.push_back(regions, index),
            RegionKind::Survivor => self.survivor.push_back(regions, index),
            _ => self.old.add(regions, index),
        }
    }

    /// Puts a region whose objects have stayed in place back in eden, or in the old generation.
    pub fn enlist_used(&mut self, regions: &HeapRegions, used: Span, is_young: bool) {
        self.enlist(regions, used, if is_young { RegionKind::Eden } else { RegionKind::Old });
    }

    /// Makes regions that are in no set a humongous run that holds `used`.
    pub fn enlist_humongous(&mut self, regions: &HeapRegions, used: Span) {
        let first = regions.index_of(used.start);
        regions.under(used).for_each(|index| regions[index].continue_run(first));
        regions[first].set_kind(RegionKind::Humongous);
        regions[first].space.occupy(used, used.end);
        self.humongous.add(regions, first);
    }

    /// Finds the lowest stretch of available regions that holds `bytes`, and makes it a humongous run.
    pub fn take_run(&mut self, memory: &Memory, regions: &HeapRegions, bytes: usize) -> Option<Span> {
        let count = bytes.div_ceil(regions.size());
        // Committed regions come first, so that the heap does not grow while it has room.
        let find = |is_usable: fn(RegionKind) -> bool| {
            let mut length = 0;
            let last = regions.indices().find(|&index| {
                length = if is_usable(regions[index].kind()) { length + 1 } else { 0 };
                length == count
            })?;
            Some(Span::at(regions.span(last).end - count * regions.size(), bytes))
        };
        let free = (self.free.len() >= count).then(|| find(|kind| kind == RegionKind::Free)).flatten();
        let run = free.or_else(|| {
            if !os::SHARES_ADDRESS_SPACE {
                return find(|kind| matches!(kind, RegionKind::Free | RegionKind::Vacant));
            }
            // Given back, the free regions may join others into a piece that is long enough, and make way for it.
            (self.available() >= count).then(|| self.shrink_by(memory, regions, usize::MAX))?;
            self.commit_run(memory, regions, count).map(|start| Span::at(start, bytes))
        })?;
        self.commit(memory, regions, run).then_some(())?;
        regions.under(run).for_each(|index| self.free.remove(regions, index));
        if free.is_none() {
            memory.region_table.touch_soon(run);
        }
        os::set_poisoned(run.range(), false);
        self.enlist_humongous(regions, run);
        memory.label(run, Label::Old);
        Some(run)
    }

    /// Uncommits up to `bytes` of free regions.
    pub fn shrink_by(&mut self, memory: &Memory, regions: &HeapRegions, bytes: usize) {
        let lowest = self.free.iter_from(regions, false).take(bytes / regions.size());
        let mut spare: Vec<Span> = lowest.map(|index| regions.span(index)).collect_vec();
        Span::coalesce(&mut spare);
        for span in spare {
            // SAFETY: free regions hold nothing.
            unsafe { memory.uncommit(span) };
            for index in
                regions.under(span).filter(|&index| !memory.region_table.is_committed(regions.span(index).start))
            {
                self.free.remove(regions, index);
                regions[index].set_kind(RegionKind::Vacant);
                self.vacant += 1;
            }
        }
    }

    pub fn reports(&self) -> Vec<RegionSetReport> {
        [self.free.set(), self.eden.set(), self.survivor.set(), &self.old, &self.humongous]
            .map(RegionSet::report)
            .into()
    }

    pub fn verify(&self, memory: &Memory, regions: &HeapRegions) -> Result<(), String> {
        self.free.verify(regions)?;
        [&self.eden, &self.survivor].into_iter().try_for_each(|list| list.verify(regions))?;
        [&self.old, &self.humongous].into_iter().try_for_each(|set| set.verify(regions))?;
        let counted = self.reports().iter().map(|set| set.regions).sum::<usize>() + self.vacant;
        if counted != regions.count() {
            return Err(format!(
                "the sets {:?} and {} vacant regions are not the heap's {}",
                self.reports(),
                self.vacant,
                regions.count()
            ));
        }
        for index in regions.indices().filter(|&index| !regions[index].space.used().is_empty()) {
            let (kind, label) = (regions[index].kind(), memory.region_table.label_of(regions.span(index).start));
            let fits = match kind {
                RegionKind::Eden | RegionKind::Survivor => label == Label::Young,
                RegionKind::Old => matches!(label, Label::Old | Label::Remembered),
                RegionKind::Humongous => matches!(label, Label::Old | Label::Counted),
                _ => false,
            };
            if !fits {
                return Err(format!("{index:?} holds objects, is of the kind {kind:?}, and is labelled {label:?}"));
            }
        }
        Ok(())
    }
}

/// Makes a list of the regions under `span`, which are in no set, as free ones. A young region keeps its label and its
/// cards, for its next turn as eden.
fn make_free(memory: &Memory, regions: &HeapRegions, span: Span) -> RegionList {
    let mut list = RegionList::new(SetId::Free);
    for index in regions.under(span) {
        let span = regions.span(index);
        if memory.region_table.label_of(span.start) != Label::Young {
            memory.label(span, Label::Old);
        }
        memory.mark_limits.at(span.start).set(Address::NULL);
        regions[index].set_kind(RegionKind::Free);
        regions[index].space.reset(span);
        list.push_back(regions, index);
    }
    list
}

/// The position, among the heap's nodes, of the one that a region is bound to. Nodes take turns, a huge page at least.
fn node_of(memory: &Memory, regions: &HeapRegions, index: RegionIndex) -> usize {
    regions.span(index).start.get() / regions.size().max(os::HUGE_PAGE) % memory.region_table.nodes.len().max(1)
}
