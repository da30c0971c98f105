//! Ranges of address space, and the memory behind them.

use std::io;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU8, Ordering};

use super::sanitizers::SearchedRange;
use super::{page_size, system};
use crate::small::ensure;

/// Only a run of at least this share of a mapping becomes inaccessible again. Each such run is a mapping of its own to
/// the system, which allows a process only so many. A larger share leaves more free memory accessible.
const MOST_CLOSED_RUNS: usize = 32;

/// The NUMA nodes that should back a range.
#[derive(Debug, Clone, Copy)]
pub enum Placement<'a> {
    /// This node, for as long as it has free memory.
    Node(u32),
    /// These nodes, page by page in turn.
    Interleaved(&'a [u32]),
}

/// A range of address space, unmapped on drop. It gets huge pages only where they are advised, and a core dump has
/// only what `commit` has been called on.
///
/// The methods take absolute addresses inside the mapping, page-aligned unless they say otherwise.
#[derive(Debug)]
pub struct Mapping {
    usable: Range<usize>,
    /// What the system handed out: `usable` and the padding that aligns it.
    reserved: Range<usize>,
    searched: Option<SearchedRange>,
    /// The shortest run that `uncommit` makes inaccessible.
    least_closed: usize,
}

impl Mapping {
    /// Reserves inaccessible address space, rounded up to whole pages. `alignment` is a power of two.
    pub fn reserve(bytes: usize, alignment: usize) -> io::Result<Mapping> {
        ensure!(alignment.is_power_of_two(), "an alignment of {alignment} is not a power of two");
        let alignment = alignment.max(page_size());
        let length = bytes.max(1).checked_next_multiple_of(page_size()).ok_or(io::ErrorKind::OutOfMemory)?;
        let padded = length.checked_add(alignment - page_size()).ok_or(io::ErrorKind::OutOfMemory)?;
        let base = system::reserve(padded)?;
        let start = base.next_multiple_of(alignment);
        let (usable, reserved) = (start..start + length, base..base + padded);
        Ok(Mapping { usable, reserved, searched: None, least_closed: length / MOST_CLOSED_RUNS })
    }

    /// Has `uncommit` make every run inaccessible, however short, for as long as the system has mappings to spare.
    pub fn close_all_runs(&mut self) {
        self.least_closed = 0;
    }

    /// Says that it will hold the host's data, with pointers that a leak checker should find.
    pub fn for_objects(mut self) -> Mapping {
        self.searched = Some(SearchedRange::new(self.usable.clone()));
        self
    }

    /// Maps zeros for a side table: readable, writable, and backed only where touched.
    ///
    /// Windows, and Linux under strict overcommit, count the whole table against their commit limit.
    pub fn zeroed(bytes: usize, alignment: usize) -> io::Result<Mapping> {
        let mapping = Mapping::reserve(bytes, alignment)?;
        // SAFETY: The pages belong to this mapping.
        unsafe { system::commit(mapping.usable.clone()) }?;
        Ok(mapping)
    }

    /// The first address.
    #[inline]
    pub fn start(&self) -> usize {
        self.usable.start
    }

    /// The length in bytes: a whole number of pages, at least one.
    #[inline]
    #[cfg(all(test, not(target_arch = "wasm32")))]
    pub fn len(&self) -> usize {
        self.usable.end - self.usable.start
    }

    /// Makes `range` readable and writable. New pages read zero; those already committed keep their contents.
    pub fn commit(&self, range: Range<usize>) -> io::Result<()> {
        let Some(pages) = self.pages(range) else { return Ok(()) };
        // SAFETY: The pages belong to this mapping.
        unsafe { system::commit(pages.clone()) }?;
        system::include_in_core_dumps(pages);
        Ok(())
    }

    /// Gives `range` back at once, and may make it inaccessible. After an error it is accessible, and may have been zeroed.
    ///
    /// # Safety
    /// Nothing uses the range until it is committed again.
    pub unsafe fn uncommit(&self, range: Range<usize>) -> io::Result<()> {
        let Some(pages) = self.pages(range) else { return Ok(()) };
        let is_long = pages.len() >= self.least_closed;
        // SAFETY: The pages belong to this mapping, and the caller has finished with them.
        unsafe { if is_long || cfg!(not(unix)) { system::uncommit(pages) } else { system::discard(pages) } }
    }

    /// Makes `range`, of any alignment, read zero again, and gives back the whole pages in it.
    ///
    /// # Safety
    /// The range is accessible, and nothing else uses it during the call.
    pub unsafe fn discard(&self, range: Range<usize>) {
        self.assert_contains(&range);
        let pages = range.start.next_multiple_of(page_size())..range.end - range.end % page_size();
        // SAFETY: Every range here lies within `range`, which is accessible and the caller's alone.
        unsafe {
            let clear = |part: Range<usize>| with_exposed_provenance_mut::<u8>(part.start).write_bytes(0, part.len());
            // The system refuses to take back locked pages.
            if !pages.is_empty() && system::discard(pages.clone()).is_ok() {
                clear(range.start..pages.start);
                clear(pages.end..range.end);
            } else {
                clear(range);
            }
        }
    }

    /// Asks for transparent huge pages in `range`, where the system has them. The advice outlasts `uncommit`.
    pub fn advise_huge_pages(&self, range: Range<usize>) {
        if let Some(pages) = self.pages(range) {
            system::advise_huge_pages(pages);
        }
    }

    /// Takes back all advice to use huge pages.
    pub fn refuse_huge_pages(&self) {
        system::refuse_huge_pages(self.usable.clone());
    }

    /// Backs the committed `range` with memory now, so that no write faults later. Other threads may be using it.
    pub fn pre_touch(&self, range: Range<usize>) {
        if let Some(pages) = self.pages(range)
            && system::populate(pages.clone()).is_err_and(|error| error.kind() != io::ErrorKind::OutOfMemory)
        {
            touch_each_page(pages);
        }
    }

    /// Asks that `range` live on the given nodes, and moves the pages that are already backed.
    pub fn place(&self, range: Range<usize>, placement: Placement<'_>) {
        if let Some(pages) = self.pages(range) {
            match placement {
                Placement::Node(node) => system::prefer_node(pages, node),
                Placement::Interleaved(nodes) => system::interleave(pages, nodes),
            }
        }
    }

    /// Checks a range of pages. An empty one is `None`, because Windows takes a length of zero to mean everything.
    fn pages(&self, range: Range<usize>) -> Option<Range<usize>> {
        self.assert_contains(&range);
        ensure!((range.start | range.end).is_multiple_of(page_size()), "{range:#x?} is not page-aligned");
        (!range.is_empty()).then_some(range)
    }

    fn assert_contains(&self, range: &Range<usize>) {
        let usable = &self.usable;
        let inside = usable.start <= range.start && range.start <= range.end && range.end <= usable.end;
        ensure!(inside, "{range:#x?} is outside the mapping {usable:#x?}");
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: This is exactly what `reserve` returned, and its owner is going away.
        unsafe { system::release(self.reserved.clone()) }
    }
}

/// Write-faults each page by an atomic addition of zero, which cannot undo another thread's store.
fn touch_each_page(pages: Range<usize>) {
    // The compiler would turn the addition of a visible zero into a load.
    let zero = std::hint::black_box(0);
    for page in pages.step_by(page_size()) {
        // SAFETY: The page is committed, and its contents do not change.
        unsafe { AtomicU8::from_ptr(with_exposed_provenance_mut(page)) }.fetch_add(zero, Ordering::Relaxed);
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests;
