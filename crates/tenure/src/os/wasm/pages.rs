//! The pages of linear memory that the heaps share.
//!
//! Linear memory grows only at its end, for Rust's allocator and for this pool in turn, and never shrinks. So what a heap
//! gives back is kept here, for whichever heap next wants to grow.

use std::arch::wasm32::{memory_grow, memory_size};
use std::ops::{Range, RangeInclusive};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::os::SHARED_RANGE;

pub const PAGE: usize = 64 << 10;
/// Memory grows by at least one part in this many, which keeps the pieces few that a heap is in. Larger steps take
/// memory that is never given back.
const GROWTH: usize = 8;
/// Rust's allocator is left room for one part in this many of what the pool has got. More room makes the heaps smaller;
/// less risks an abort.
const WORKING_SHARE: usize = 16;

struct Pool {
    /// In address order. None touches another.
    free: Vec<Range<usize>>,
    /// All the bytes that memory has grown by for the pool.
    grown: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool { free: Vec::new(), grown: 0 });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// No memory lies at or above this address.
pub fn end_of_memory() -> usize {
    memory_size::<0>().saturating_mul(PAGE)
}

/// Takes the lowest free pages at or above `floor` that are enough, and as many of them as are wanted. They are not zeroed.
///
/// Both sizes are multiples of `alignment`, and that is one of a page.
pub fn take_pages(bytes: RangeInclusive<usize>, alignment: usize, floor: usize) -> Option<Range<usize>> {
    let (pool, (least, most)) = (&mut *pool(), bytes.into_inner());
    pool.take(least, most, alignment, floor).or_else(|| {
        let generous = most.max(pool.grown / GROWTH / alignment * alignment);
        [generous, most, least].into_iter().any(|bytes| pool.grow(bytes, alignment)).then_some(())?;
        pool.take(least, most, alignment, floor)
    })
}

/// # Safety
/// The pages are from `take_pages`, and nothing uses them again.
pub unsafe fn give_back(pages: Range<usize>) {
    pool().add(pages);
}

impl Pool {
    fn take(&mut self, least: usize, most: usize, alignment: usize, floor: usize) -> Option<Range<usize>> {
        let (index, taken) = self.free.iter().enumerate().find_map(|(index, free)| {
            let start = free.start.max(floor).next_multiple_of(alignment);
            let bytes = free.end.saturating_sub(start) / alignment * alignment;
            (bytes >= least).then(|| (index, start..start + bytes.min(most)))
        })?;
        let free = self.free.remove(index);
        self.add(free.start..taken.start);
        self.add(taken.end..free.end);
        Some(taken)
    }

    fn add(&mut self, mut pages: Range<usize>) {
        if pages.is_empty() {
            return;
        }
        let mut index = self.free.partition_point(|free| free.end <= pages.start);
        if self.free.get(index).is_some_and(|next| next.start == pages.end) {
            pages.end = self.free.remove(index).end;
        }
        if index > 0 && self.free[index - 1].end == pages.start {
            index -= 1;
            pages.start = self.free.remove(index).start;
        }
        self.free.insert(index, pages);
    }

    /// Grows memory until it ends with `bytes` that are free and aligned, and says whether it could.
    fn grow(&mut self, bytes: usize, alignment: usize) -> bool {
        if bytes > SHARED_RANGE || !allocator_has_room(self.grown.saturating_add(bytes) / WORKING_SHARE) {
            return false;
        }
        let end = end_of_memory();
        let tail = self.free.last().filter(|last| last.end == end).map_or(end, |last| last.start);
        let wanted_end = tail.checked_next_multiple_of(alignment).and_then(|start| start.checked_add(bytes));
        let Some(wanted_end) = wanted_end.filter(|&wanted| wanted <= SHARED_RANGE) else { return false };
        // Free pages at the end that are enough already lie below the caller's floor.
        let added = if wanted_end > end { wanted_end - end } else { bytes };
        let before =
            if end.saturating_add(added) <= SHARED_RANGE { memory_grow::<0>(added / PAGE) } else { usize::MAX };
        if before != usize::MAX {
            self.grown += added;
            self.add(before * PAGE..before * PAGE + added);
        }
        before != usize::MAX
    }
}

/// Whether Rust's allocator can give `bytes`. It keeps them afterwards, for the side tables and a collection's lists,
/// whose refusal would abort. Small blocks let it count what it has already.
fn allocator_has_room(bytes: usize) -> bool {
    const BLOCK: usize = 4 * PAGE;
    let mut blocks: Vec<Vec<u8>> = Vec::new();
    let has_room = blocks.try_reserve_exact(bytes / BLOCK).is_ok()
        && (0..bytes / BLOCK).all(|_| {
            let mut block = Vec::new();
            block.try_reserve_exact(BLOCK).map(|()| blocks.push(block)).is_ok()
        });
    drop(std::hint::black_box(blocks));
    has_room
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_come_lowest_first_and_join_their_neighbours_when_they_return() {
        let mut pool = Pool { free: Vec::new(), grown: 0 };
        [9..20, 1..3, 4..6].into_iter().for_each(|pages| pool.add(pages));
        assert_eq!(pool.take(4, 4, 4, 0), Some(12..16));
        assert_eq!(pool.take(2, 8, 2, 0), Some(4..6));
        assert_eq!(pool.take(1, 2, 1, 10), Some(10..12));
        assert_eq!(pool.take(5, 5, 1, 0), None);
        [12..16, 4..6, 10..12, 3..4].into_iter().for_each(|pages| pool.add(pages));
        assert_eq!(pool.free, [1..6, 9..20]);
    }
}
