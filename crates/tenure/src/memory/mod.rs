//! The heap's address range, the tables beside it, and the spaces and regions that it is cut into.

mod batches;
mod bitmap;
mod cards;
mod discontiguous;
mod free_list;
mod heap_region;
mod holes;
mod page_toucher;
#[cfg(test)]
mod properties;
mod region_set;
mod region_table;
mod space;
mod starts;
mod sweep;
mod table;
mod undropped;
mod young_starts;

use std::io;
use std::sync::atomic::AtomicU8;

pub(crate) use batches::{Batches, HoleCache, HoleSet, LONG_HOLE, SHORTEST_BATCHED, Supply};
pub(crate) use bitmap::{BLOCK, Bitmap};
pub(crate) use cards::{CARD, CARD_SHIFT, Card, CardState, CardTable, Reasons};
pub(crate) use free_list::FreeList;
pub(crate) use heap_region::{HeapRegions, RegionIndex, RegionKind};
pub(crate) use holes::{BUFFER_HOLE, Holes, Request, SMALLEST_HOLE};
pub(crate) use region_set::{RegionList, RegionSet, SetId, Tally};
pub(crate) use region_table::{Label, LabelView, RegionTable};
pub(crate) use space::Space;
pub(crate) use starts::ObjectStarts;
pub(crate) use sweep::Sweep;
pub(crate) use table::{SideTable, Zeroed};
pub(crate) use undropped::UndroppedRegions;
use young_starts::YoungStarts;

use crate::address::{Address, AtomicAddress, Span, WORD};
use crate::faults::{Hooks, Rare};
use crate::object::{Encoding, Slot, TagScheme};
use crate::options::{Collector, MIN_REGIONS, Options};
use crate::os::{self, Mapping};
use crate::small::IntoVec;

/// The bytes that a narrow reference reaches.
const NARROW_REACH: usize = WORD.saturating_mul(1 << 31).saturating_mul(2);
const MIB: usize = 1 << 20;
/// The least address space that the checking collector rotates through. More catches a stale reference for longer.
const LEAST_ROTATION: usize = (if usize::BITS > 32 { 4096 } else { 128 }) * MIB;
/// The highest limit. With 32 bits, sums of sizes must not wrap, and the host needs addresses too.
pub(crate) const LARGEST_LIMIT: usize = if usize::BITS > 32 { usize::MAX / 2 } else { 2048 * MIB };
/// The largest region of a heap that grows one at a time from nothing, in memory that is never given back. Larger ones
/// make a small heap take more; smaller ones make more objects humongous.
const DISCONTIGUOUS_REGION: usize = 256 << 10;

/// One heap's memory.
pub(crate) struct Memory {
    pub span: Span,
    /// The bytes that objects may take: all of the span, unless the checking collector rotates through it, or it is
    /// shared (see `discontiguous`).
    pub limit: usize,
    /// Whether the limit is lower than the options asked for, by more than rounding.
    pub is_cut: bool,
    pub encoding: Encoding,
    pub region_table: RegionTable,
    pub cards: CardTable,
    /// For the checking collector, cards that stay clean, so that every barrier takes its slow path.
    pub decoy_cards: Option<SideTable<AtomicU8>>,
    pub starts: ObjectStarts,
    /// With conservative roots.
    pub young_starts: Option<YoungStarts>,
    pub marks: Bitmap,
    /// For each region, where the objects end that concurrent marking must visit. Null outside a cycle.
    pub mark_limits: SideTable<AtomicAddress>,
    /// The gaps between objects that have stayed in place, in young memory and in old.
    pub young_holes: Holes,
    pub old_holes: Holes,
    /// The short ones that scrubbing has found.
    pub batches: Batches,
    pub undropped: UndroppedRegions,
    pub hooks: Hooks,
}

impl Memory {
    /// Reserves the heap, within its share of any quota. If the system refuses, the limit is halved for as long as that
    /// leaves the initial size.
    pub fn reserve(options: &Options, tags: TagScheme) -> io::Result<Self> {
        let mut bytes = os::quota_left().map_or(options.max_heap, |left| share_of_quota(left, options));
        #[allow(clippy::unnecessary_min_or_max, reason = "only with 32 bits does a narrow slot reach everything")]
        if options.checks_roots_and_barriers && os::quota_left().is_none() {
            bytes = bytes.saturating_mul(4).clamp(LEAST_ROTATION, NARROW_REACH.max(bytes));
        }
        bytes = bytes.min(LARGEST_LIMIT);
        loop {
            match Self::reserve_exactly(bytes, options, tags) {
                Err(_) if bytes > options.initial_heap => bytes = (bytes / 2).max(options.initial_heap),
                result => return result,
            }
        }
    }

    #[inline(never)]
    fn reserve_exactly(limit: usize, options: &Options, tags: TagScheme) -> io::Result<Self> {
        // The options check the region size only under G1, and only against the limit that was asked for.
        let given = options.region_size.filter(|size| limit / size >= MIN_REGIONS);
        let region_size = given.unwrap_or_else(|| default_region_size(limit, options));
        let mut bytes = (limit / region_size).max(1) * region_size;
        if bytes == NARROW_REACH {
            bytes -= region_size;
        }
        let (range, alignment) = if os::SHARES_ADDRESS_SPACE {
            (os::SHARED_RANGE - region_size, region_size)
        } else {
            (bytes, region_size.max(os::HUGE_PAGE))
        };
        let mut mapping = Mapping::reserve(range, alignment)?.for_objects();
        if options.checks_roots_and_barriers {
            mapping.close_all_runs();
        }
        let span = Span::at(Address::new(mapping.start()), range);
        let region_table = RegionTable::new(mapping, span, region_size, options)?;
        Ok(Self {
            span,
            limit: if options.checks_roots_and_barriers { bytes.min(options.max_heap) } else { bytes },
            is_cut: limit < options.max_heap,
            encoding: Encoding::new(span.start - region_size, region_table.bounds(), tags, options.tagged_offset),
            region_table,
            cards: CardTable::new(span)?,
            decoy_cards: (!os::SHARES_ADDRESS_SPACE && options.checks_roots_and_barriers)
                .then(|| SideTable::new(span, CARD))
                .transpose()?,
            starts: ObjectStarts::new(span)?,
            young_starts: (os::CAN_SPILL_REGISTERS && options.conservative_roots)
                .then(|| YoungStarts::new(span))
                .transpose()?,
            marks: Bitmap::new(span)?,
            mark_limits: SideTable::new(span, region_size)?,
            young_holes: Holes::default(),
            old_holes: Holes::default(),
            batches: Batches::default(),
            undropped: UndroppedRegions::new(region_size),
            hooks: options.hooks.clone(),
        })
    }

    /// Whether the address is in this heap's range, and is not foreign.
    #[inline(always)]
    pub fn contains(&self, address: Address) -> bool {
        self.encoding.heap.contains(address)
    }

    /// Whether a narrow slot reaches every object.
    pub fn allows_narrow(&self) -> bool {
        (self.span.end - self.encoding.base) as u64 <= (WORD as u64) << 32
    }

    /// The size of a region: the unit of committing and labelling, and what G1 frees.
    #[inline(always)]
    pub fn region_size(&self) -> usize {
        self.region_table.size()
    }

    /// Whether the region is one that the running cycle has yet to finish with.
    pub fn is_in_snapshot(&self, region: Address) -> bool {
        self.mark_limits.at(region).get() != Address::NULL
    }

    /// Whether the running cycle has to decide about the object, and has not found it alive.
    #[inline]
    pub fn is_unmarked_in_snapshot(&self, object: Address) -> bool {
        object < self.mark_limits.at(object).get() && !self.marks.is_marked(object)
    }

    /// Makes part of an old hole the caller's. What is put inside a marking's snapshot is alive by definition, so that is
    /// marked beforehand: whoever finds such an object through a reference then finds its mark too.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn claim(&self, taken: Span) {
        os::set_poisoned(taken.range(), false);
        if taken.start < self.mark_limits.at(taken.start).get() {
            self.marks.set(taken);
        }
    }

    /// Cuts from a long hole in old memory, and claims the cut.
    #[inline]
    pub fn take_old_hole(&self, request: Request) -> Option<Span> {
        self.old_holes.take(request).inspect(|&taken| self.claim(taken))
    }

    /// For a weak slot, once a cycle's marks are complete. The mutators may be running.
    #[inline]
    pub fn has_dead_target(&self, slot: Slot) -> bool {
        slot.target(&self.encoding).is_some_and(|target| self.is_unmarked_in_snapshot(target))
    }

    /// Likewise.
    #[inline]
    pub fn clear_if_dead(&self, slot: Slot) {
        slot.clear_if(&self.encoding, |target| self.is_unmarked_in_snapshot(target));
    }

    /// Takes note of the start of memory that has just been allocated.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn note_allocation(&self, start: Address) {
        // Marking may free old memory, and eden take it, before the young starts are next forgotten.
        if os::CAN_SPILL_REGISTERS
            && let Some(young_starts) = &self.young_starts
            && self.region_table.label_of(start).is_young()
        {
            young_starts.record(start);
        }
    }

    /// Labels the regions under `span`, and keeps their cards in step.
    pub fn label(&self, span: Span, label: Label) {
        for region in span.align_outward(self.region_size()).pieces(self.region_size()) {
            if self.region_table.relabel(region.start, label).is_young() != label.is_young() {
                self.cards.fill(region, if label.is_young() { CardState::Young } else { CardState::Clean });
            }
        }
    }

    /// Gives back the regions that lie wholly in `span`.
    ///
    /// # Safety
    /// They hold no object.
    pub unsafe fn uncommit(&self, span: Span) {
        let size = self.region_size();
        let (start, end) = (span.start.align_up(size), span.end.align_down(size));
        let mut spare: Vec<Span> = Span::new(start.min(end), end)
            .pieces(size)
            .filter(|&region| self.region_table.is_committed(region.start))
            .collect_vec();
        Span::coalesce(&mut spare);
        for run in spare {
            self.hooks.count(Rare::Uncommit);
            // SAFETY: by the caller nothing lives there.
            unsafe { self.region_table.uncommit(run) };
            for region in run.pieces(size) {
                self.region_table.relabel(region.start, Label::Old);
            }
            self.cards.discard(run);
            self.starts.discard(run);
            self.marks.discard(run);
        }
    }

    /// Poisons all committed memory but `spaces`. For the end of a pause.
    #[cfg(tenure_asan)]
    pub fn poison_outside(&self, mut spaces: Vec<Span>) {
        Span::coalesce(&mut spaces);
        let mut start = self.span.start;
        for kept in spaces.into_iter().chain([Span::at(self.span.end, 0)]) {
            let free = self.region_table.committed_parts(Span::new(start, kept.start));
            free.for_each(|part| os::set_poisoned(part.range(), true));
            start = kept.end;
        }
    }
}

/// The heap's limit in a process that may map only `left` more bytes.
///
/// A limit that was chosen stands if it leaves an eighth of that. Any other heap takes at most half, for the host's stacks
/// and buffers, and the collector's own lists and threads, come out of the rest.
fn share_of_quota(left: usize, options: &Options) -> usize {
    // The side tables take less than a sixteenth as much as the heap.
    let heap_within = |bytes: usize| bytes / 17 * 16 / MIB * MIB;
    if options.is_max_heap_chosen && options.max_heap <= heap_within(left - left / 8) {
        options.max_heap
    } else {
        heap_within(left / 2).clamp(options.initial_heap, options.max_heap)
    }
}

/// About 2048 regions of 1 to 32 MiB, as in HotSpot; smaller ones where a heap would have fewer than 32.
///
/// A mixed pause takes at least one region, whatever it costs. So a short goal keeps G1's regions small, for as long as
/// that makes no more than `MOST_REGIONS`.
fn default_region_size(heap: usize, options: &Options) -> usize {
    /// More lengthen every loop over the regions; fewer make a large heap's too large for a short goal.
    const MOST_REGIONS: usize = 1 << 15;
    /// More risks the goal, and less makes more objects humongous. Measured in a heap of 15 GiB, one region of 8 MiB
    /// took three times a goal of 10 ms.
    const BYTES_PER_SECOND_OF_GOAL: f64 = (160 * MIB) as f64;
    let mut preferred = (heap / 2048).next_power_of_two();
    if options.collector == Collector::G1 {
        let in_time = (options.pause_goal.as_secs_f64() * BYTES_PER_SECOND_OF_GOAL) as usize;
        preferred = preferred.min(1 << in_time.max(1).ilog2()).max((heap / MOST_REGIONS).next_power_of_two());
    }
    let preferred = if os::SHARES_ADDRESS_SPACE { DISCONTIGUOUS_REGION } else { preferred.clamp(MIB, 32 * MIB) };
    preferred.min(1 << (heap / 32).ilog2()).max(64 << 10)
}

#[cfg(test)]
impl Memory {
    pub fn for_test(bytes: usize) -> Self {
        let memory = Self::reserve_exactly(bytes, &Options::default(), TagScheme::default()).unwrap();
        // Tests pick their own addresses.
        let span = memory.commit_anywhere(memory.limit..=memory.limit, Address::NULL).unwrap_or(memory.span);
        Self { span, ..memory }
    }
}

/// Limits from 2 MiB to 480 GiB, or to the highest that there is.
#[cfg(test)]
pub(crate) fn any_limit() -> impl proptest::strategy::Strategy<Value = usize> {
    use proptest::strategy::Strategy;
    let bits = if usize::BITS > 32 { 21..36u32 } else { 21..29 };
    (1..16usize, bits).prop_map(|(factor, bits)| (factor << bits).min(LARGEST_LIMIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_follow_the_heap_size() {
        let largest = if os::SHARES_ADDRESS_SPACE { DISCONTIGUOUS_REGION } else { usize::MAX };
        for (mib, kib) in [(1, 64), (16, 512), (32, 1024), (2048, 1024), (3072, 2048), (8192, 4096), (1 << 20, 32768)] {
            let Some(heap) = MIB.checked_mul(mib) else { break };
            assert_eq!(default_region_size(heap, &Options::default()), largest.min(kib << 10), "{mib} MiB");
        }
    }

    // With 32 bits, no heap is large enough for its regions to exceed the least.
    #[test]
    #[cfg(target_pointer_width = "64")]
    fn a_short_goal_keeps_the_regions_of_g1_small_but_not_countless() {
        let mib = |gib: usize, flags| default_region_size(gib << 30, &Options::from_flags(flags)) / MIB;
        assert_eq!([16, 128].map(|gib| mib(gib, "-XX:MaxGCPauseMillis=10")), [1, 4]);
        assert_eq!(mib(16, "-XX:MaxGCPauseMillis=10 -XX:+UseParallelGC"), 8);
    }

    #[test]
    fn under_a_quota_a_chosen_limit_may_take_most_and_any_other_takes_half() {
        let share = |flags, is_max_heap_chosen| {
            share_of_quota(1700 * MIB, &Options { is_max_heap_chosen, ..Options::from_flags(flags) }) / MIB
        };
        assert_eq!([share("-Xmx1400m", true), share("-Xmx1401m", true), share("-Xmx1400m", false)], [1400, 800, 800]);
        assert_eq!([share("-Xmx64m", false), share("-Xmx4g -Xms1g", true)], [64, 1024]);
    }

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn narrow_references_reach_a_heap_of_32_gib_and_no_more() {
        assert!(Memory::for_test(32 << 30).allows_narrow());
        assert!(!Memory::for_test(33 << 30).allows_narrow());
    }
}
