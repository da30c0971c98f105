//! The heap as *regions*: equal pieces, each committed or not, and each with a label that the barrier and the pauses
//! read.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::page_toucher::PageToucher;
use super::{Memory, SideTable};
use crate::address::{Address, HeapBounds, Span, WORD};
use crate::faults::Fault;
use crate::options::Options;
use crate::os::{self, Mapping, Placement};
use crate::small::IntoVec;
use crate::sync::lock;
use crate::sync::modelled::mapped::AtomicU8;

/// Left to itself, a heap asks for huge pages once it has committed this much: a smaller one would be mostly padding.
/// Waiting longer costs page faults and TLB misses.
const AUTOMATIC_HUGE_PAGES: usize = 16 << 20;
/// A growing heap commits one part in this many of its size ahead of need, from and to so many bytes. That trades resident
/// memory against how often a mutator outruns the [`PageToucher`].
const LEAD_SHARE: usize = 16;
const LEAD: (usize, usize) = (4 << 20, 32 << 20);
/// From here on the cards and the bitmap, which are read at random, get huge pages too. It trades their padding against
/// TLB misses.
const HUGE_PAGES_FOR_TABLES: usize = 128 << 20;

/// What a reference into a region means to the collector. The order matters: tests are comparisons.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(crate) enum Label {
    /// Nothing: no pause short of a full collection moves or frees what is here.
    Old = 0,
    /// Old, with a remembered set, so that a later pause can evacuate it.
    Remembered,
    /// Old, but every evacuation counts the references into it, so that it can be freed once there is none.
    Counted,
    /// Young, and this pause's destination.
    Survivor,
    /// Young: every evacuating pause empties it.
    Young,
    /// Old, and being emptied by this pause.
    Evacuating,
}

impl Label {
    /// Whether an evacuating pause moves what is here.
    #[inline(always)]
    pub fn is_evacuated(self) -> bool {
        self >= Self::Young
    }

    /// Whether every young pause must find all references to what is here, by dirty cards and listed roots.
    #[inline(always)]
    pub fn is_young_or_counted(self) -> bool {
        self >= Self::Counted
    }

    #[inline(always)]
    pub fn is_young(self) -> bool {
        matches!(self, Self::Survivor | Self::Young)
    }
}

/// The label table as two plain words, for the fast paths to keep in registers.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(crate) struct LabelView {
    pub biased_base: usize,
    pub shift: usize,
}

impl LabelView {
    /// The label of an address in the heap, which is still alive.
    #[inline(always)]
    pub fn of(self, address: Address) -> Label {
        let entry = Address::new(self.biased_base.wrapping_add(address.get().wrapping_shr(self.shift as u32)));
        // SAFETY: the entry is in the table, and only `relabel` writes it, with a `Label`.
        unsafe { std::mem::transmute::<u8, Label>(AtomicU8::from_ptr(entry.pointer()).load(Relaxed)) }
    }
}

pub(crate) struct RegionTable {
    /// It ends before the mapping does.
    toucher: PageToucher,
    touches_ahead: bool,
    /// What was committed when memory was last given back. Written under the lock.
    shrunk_to: AtomicUsize,
    mapping: Mapping,
    heap: Span,
    labels: SideTable<AtomicU8>,
    committed: SideTable<AtomicU8>,
    committed_bytes: AtomicUsize,
    /// Serialises committing. It holds whether huge pages have been asked for.
    committing: Mutex<bool>,
    huge_pages: Option<bool>,
    /// Left to itself, the committed bytes beyond which it asks for them. Written under the lock.
    huge_pages_beyond: AtomicUsize,
    pre_touch: bool,
    /// The NUMA nodes in use; empty without `UseNUMA`.
    pub nodes: Vec<u32>,
}

impl RegionTable {
    pub(super) fn new(mapping: Mapping, heap: Span, size: usize, options: &Options) -> io::Result<Self> {
        let nodes = if options.numa { os::numa_nodes() } else { Vec::new() };
        if options.numa {
            mapping.place(heap.range(), Placement::Interleaved(&nodes));
        }
        Ok(Self {
            toucher: PageToucher::default(),
            touches_ahead: options.concurrent_workers > 0 && !options.pre_touch,
            shrunk_to: AtomicUsize::new(0),
            mapping,
            heap,
            labels: SideTable::flat(heap, size)?,
            committed: SideTable::flat(heap, size)?,
            committed_bytes: AtomicUsize::new(0),
            committing: Mutex::new(false),
            huge_pages: options.huge_pages,
            huge_pages_beyond: AtomicUsize::new(AUTOMATIC_HUGE_PAGES),
            pre_touch: options.pre_touch,
            nodes,
        })
    }

    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        1 << self.labels.shift()
    }

    #[inline(always)]
    pub fn labels(&self) -> LabelView {
        LabelView { biased_base: self.labels.base(), shift: self.labels.shift() as usize }
    }

    pub(super) fn bounds(&self) -> HeapBounds {
        if os::SHARES_ADDRESS_SPACE {
            HeapBounds { start: self.committed.base(), size: self.committed.shift() as usize }
        } else {
            self.heap.into()
        }
    }

    /// The part of the heap's range that has any memory yet: all of it, where that was reserved.
    pub fn reach(&self) -> Span {
        let end = Address::new(os::end_of_memory()).align_down(self.size());
        Span::new(self.heap.start, end.clamp(self.heap.start, self.heap.end))
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn label_of(&self, address: Address) -> Label {
        debug_assert!(self.heap.contains(address), "{address:?} is not in the heap");
        self.labels().of(address)
    }

    /// Sets a label and returns the one before.
    pub(super) fn relabel(&self, address: Address, label: Label) -> Label {
        let before = self.label_of(address);
        self.labels.at(address).store(label as u8, Relaxed);
        before
    }

    pub fn is_committed(&self, address: Address) -> bool {
        // Acquire pairs with the release in `Memory::commit_untouched`.
        self.committed.at(address).load(Acquire) != 0
    }

    /// Whether neither neighbour of a run is committed, so that the system would count it as a further mapping.
    fn is_isolated(&self, run: Span) -> bool {
        [run.start - self.size(), run.end].into_iter().all(|next| !self.heap.contains(next) || !self.is_committed(next))
    }

    /// Whether it asks for huge pages at present. Pre-touching would spoil them, since it comes with each commit.
    pub fn has_huge_pages(&self) -> bool {
        !os::SHARES_ADDRESS_SPACE && *lock(&self.committing) && !self.pre_touch
    }

    pub fn committed_bytes(&self) -> usize {
        self.committed_bytes.load(Relaxed)
    }

    /// The bytes, in whole regions, that are worth committing before they are needed.
    pub fn lead(&self) -> usize {
        let (committed, unit) = (self.committed_bytes(), self.size().max(os::HUGE_PAGE));
        // After a heap has given memory back, a credit and an eden are no sign of growth.
        let is_growing = committed.saturating_sub(self.shrunk_to.load(Relaxed)) > AUTOMATIC_HUGE_PAGES + 2 * unit;
        let lead = (committed / LEAD_SHARE).min(LEAD.1);
        let is_worthwhile = os::CAN_POPULATE && self.touches_ahead && is_growing && lead >= LEAD.0;
        if is_worthwhile { lead.next_multiple_of(unit) } else { 0 }
    }

    /// Has up to the last [`lead`](Self::lead) bytes of committed memory faulted in beside the mutators.
    pub fn touch_soon(&self, span: Span) {
        let bytes = self.lead().min(span.len());
        if bytes > 0 {
            self.toucher.request(Span::new(span.end - bytes, span.end).align_outward(os::page_size()));
        }
    }

    /// For before pages are given back, `uncommitted` bytes of them with their regions.
    fn stop_touching(&self, uncommitted: usize) {
        if os::HAS_THREADS {
            self.toucher.cancel();
        }
        self.shrunk_to.store(self.committed_bytes() - uncommitted, Relaxed);
    }

    /// The runs of regions under `span` that are committed, or that are not.
    pub fn runs(&self, span: Span, committed: bool) -> Vec<Span> {
        let regions = span.align_outward(self.size()).pieces(self.size());
        let mut runs = regions.filter(|region| self.is_committed(region.start) == committed).collect_vec();
        Span::coalesce(&mut runs);
        runs
    }

    /// The parts of `span` that are committed.
    pub fn committed_parts(&self, span: Span) -> impl Iterator<Item = Span> + use<> {
        self.runs(span, true).into_iter().map(move |run| run.within(span))
    }

    /// Binds memory to one NUMA node, or with `None` spreads it over all.
    pub fn place(&self, span: Span, node: Option<u32>) {
        if !self.nodes.is_empty() && !span.is_empty() {
            self.mapping.place(span.range(), node.map_or(Placement::Interleaved(&self.nodes), Placement::Node));
        }
    }

    /// The position in `nodes` of the node that this thread runs on.
    pub fn current_node(&self) -> usize {
        if !os::HAS_THREADS || self.nodes.len() < 2 {
            return 0;
        }
        let current = os::current_node();
        self.nodes.iter().position(|&node| node == current).unwrap_or(0)
    }

    /// Counts regions that have come from [`os::take_pages`] as committed.
    pub(super) fn take_in(&self, run: Span) {
        self.committed_bytes.fetch_add(run.len(), Relaxed);
        self.committed.over(run).for_each(|entry| entry.store(1, Release));
    }

    /// # Safety
    /// The regions are committed and hold no object.
    pub(super) unsafe fn uncommit(&self, run: Span) {
        let _committing = lock(&self.committing);
        self.stop_touching(run.len());
        os::set_poisoned(run.range(), false);
        // SAFETY: by the caller.
        if unsafe { self.mapping.uncommit(run.range()) }.is_ok() {
            self.committed.over(run).for_each(|entry| entry.store(0, Relaxed));
            self.committed_bytes.fetch_sub(run.len(), Relaxed);
        }
    }
}

/// Poison would outlast the mapping, and strike whatever is mapped there next.
#[cfg(tenure_asan)]
impl Drop for RegionTable {
    fn drop(&mut self) {
        self.runs(self.heap, true).into_iter().for_each(|run| os::set_poisoned(run.range(), false));
    }
}

/// The mapping does not know which pages are this heap's.
#[cfg(target_arch = "wasm32")]
impl Drop for RegionTable {
    fn drop(&mut self) {
        // SAFETY: the heap is going.
        self.runs(self.reach(), true).into_iter().for_each(|run| unsafe { self.uncommit(run) });
    }
}

/// A generous estimate of what the collector's lists take while it compacts `committed` bytes.
fn working_memory(committed: usize) -> usize {
    (4 << 20) + committed / 16
}

impl Memory {
    /// Makes the regions under `span` usable, touching the new ones if the options ask for it.
    pub fn commit(&self, span: Span) -> io::Result<()> {
        if self.hooks.strikes_if(Fault::Commit, || !self.region_table.runs(span, false).is_empty()) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.commit_untouched(span)?.into_iter().for_each(|run| self.pre_touch(run));
        Ok(())
    }

    /// Commits the start of `room`, into which a space is growing, once half of the last such lead has been used.
    pub fn commit_ahead(&self, room: Span) {
        let lead = Span::at(room.start, self.region_table.lead().min(room.len()));
        if !lead.is_empty() && !self.region_table.is_committed(lead.start + lead.len() / 2) {
            self.commit_untouched(lead).into_iter().flatten().for_each(|run| self.region_table.touch_soon(run));
        }
    }

    /// As `commit`, but leaves the touching to the caller, who may share it out. Returns what is new.
    pub fn commit_untouched(&self, span: Span) -> io::Result<Vec<Span>> {
        let region_table = &self.region_table;
        // Acquire pairs with the release below.
        if region_table.committed.over(span).all(|entry| entry.load(Acquire) != 0) {
            return Ok(Vec::new());
        }
        if os::SHARES_ADDRESS_SPACE {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let (mut has_huge_pages, _held) = (lock(&region_table.committing), region_table.toucher.hold());
        let runs = region_table.runs(span, false);
        for &run in &runs {
            if region_table.is_isolated(run) && !os::has_room_for_mapping() {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            // A collection needs memory of its own, whose refusal would abort. So the heap never takes the last of it.
            // Under a quota it asks, since holding that much for a moment could starve another thread's `malloc`.
            let working = working_memory(region_table.committed_bytes() + run.len());
            let spare = match os::quotas_leave(working, run.len()) {
                Some(true) => None,
                Some(false) => return Err(io::ErrorKind::OutOfMemory.into()),
                None => Some(Mapping::zeroed(working, 1)?),
            };
            region_table.mapping.commit(run.range())?;
            drop(spare);
            let total = region_table.committed_bytes.fetch_add(run.len(), Relaxed) + run.len();
            // New advice splits a mapping at each end of its range.
            if *has_huge_pages {
                region_table.mapping.advise_huge_pages(run.range());
            } else if region_table.huge_pages.unwrap_or(total > region_table.huge_pages_beyond.load(Relaxed))
                && os::has_room_for_mapping()
            {
                region_table.mapping.advise_huge_pages(region_table.heap.range());
                *has_huge_pages = true;
            }
            if *has_huge_pages
                && (total - run.len()..total).contains(&HUGE_PAGES_FOR_TABLES)
                && os::has_room_for_mapping()
            {
                self.cards.table.advise_huge_pages();
                self.marks.0.advise_huge_pages();
            }
            region_table.committed.over(run).for_each(|entry| entry.store(1, Release));
        }
        Ok(runs)
    }

    /// Gives back the pages of the regions that stay committed, outside `spaces` and inside holes. A heap that has
    /// become small stops asking for huge pages, which would bring them all back.
    ///
    /// # Safety
    /// Nothing else holds an object, and no other thread is using the heap.
    pub unsafe fn trim_outside(&self, mut spaces: Vec<Span>) {
        if os::SHARES_ADDRESS_SPACE {
            return;
        }
        let region_table = &self.region_table;
        let holes = [self.young_holes.all(), self.old_holes.all(), self.batches.all()].concat();
        Span::coalesce(&mut spaces);
        let mut has_huge_pages = lock(&region_table.committing);
        region_table.stop_touching(0);
        let bytes_of = |spans: &[Span]| spans.iter().map(|span| span.len()).sum::<usize>();
        if region_table.huge_pages.is_none() && bytes_of(&spaces) <= AUTOMATIC_HUGE_PAGES + bytes_of(&holes) {
            let growth = AUTOMATIC_HUGE_PAGES.max(2 * region_table.size());
            region_table.huge_pages_beyond.store(region_table.committed_bytes() + growth, Relaxed);
            if std::mem::take(&mut *has_huge_pages) {
                region_table.mapping.refuse_huge_pages();
                self.cards.table.refuse_huge_pages();
                self.marks.0.refuse_huge_pages();
            }
        }
        let mut start = self.span.start;
        for space in spaces.into_iter().chain([Span::at(self.span.end, 0)]) {
            let kept = space.align_outward(os::page_size());
            for free in region_table.committed_parts(Span::new(start.min(kept.start), kept.start)) {
                // SAFETY: by the caller.
                unsafe { region_table.mapping.discard(free.range()) };
                self.starts.discard(free);
                self.marks.discard(free);
            }
            start = kept.end;
        }
        for hole in holes {
            let (start, end) = ((hole.start + WORD).align_up(os::page_size()), hole.end.align_down(os::page_size()));
            for free in region_table.committed_parts(Span::new(start.min(end), end)) {
                // SAFETY: nothing reads a filler past its header.
                unsafe { region_table.mapping.discard(free.range()) };
            }
        }
    }

    /// Under `AlwaysPreTouch`, faults in committed memory and the table entries that go with it.
    pub fn pre_touch(&self, span: Span) {
        if !os::SHARES_ADDRESS_SPACE && self.region_table.pre_touch {
            self.region_table.mapping.pre_touch(span.range());
            self.cards.table.pre_touch(span);
            self.starts.0.pre_touch(span);
            self.marks.0.pre_touch(span);
        }
    }
}
