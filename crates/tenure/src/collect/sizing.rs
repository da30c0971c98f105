//! The sizes that both collectors choose alike: the heap's, and the eden that they would like to have.

use std::time::Duration;

use crate::average::Average;
use crate::mutator::{CREDIT, World};
use crate::os;

const MIB: usize = 1 << 20;

/// Eden is this many times what a pause copies, so that copying is a small share of the time spent allocating. More
/// takes memory, and leaves the cache sooner.
const EDEN_PER_WORK: usize = 64;

/// The constant of the square-root rule: the live size at which the headroom equals it, for a program that allocates as
/// fast as the collector traces. More spends memory to collect less often.
const BALANCE: f64 = (512 * MIB) as f64;
/// More makes every small heap larger; less has it collect its old generation more often.
const LEAST_HEADROOM: usize = 24 * MIB;

/// The least eden in which `threads` mutators get anywhere: each sets a credit aside after every pause.
pub(crate) fn smallest_eden(threads: usize) -> usize {
    4 * CREDIT * threads.max(1)
}

/// The eden worth having when a pause does `work`. While little survives, that is one that stays in the cache. A larger
/// share of the cache would evict the program's own data; a smaller one makes more pauses.
pub(crate) fn eden_for_work(work: usize, threads: usize) -> usize {
    let in_cache = os::last_level_cache().map_or(4 * MIB, |cache| (cache / 4).clamp(2 * MIB, 8 * MIB));
    in_cache.saturating_mul(threads.max(1)).max(work.saturating_mul(EDEN_PER_WORK))
}

/// The memory that pinned objects may not take from the young generation by making their regions old.
pub(crate) fn least_young_memory(world: &World) -> usize {
    (2 * eden_for_work(0, 1)).min(world.max_heap() / 4)
}

/// Chooses the heap's size between its initial size and its limit.
///
/// The headroom follows MemBalancer's rule (Kirisame, Shenoy and Panchekha, 2022), which minimises collection time for
/// the memory spent: the square root of the live size, times the allocation rate, over the collection speed.
pub(crate) struct HeapSizer {
    initial: usize,
    limit: usize,
    soft_limit: usize,
    capacity: usize,
    /// Bytes a second.
    allocation_rate: Average,
    collection_speed: Average,
}

impl HeapSizer {
    pub fn new(initial: usize, limit: usize) -> Self {
        let (initial, guess) = (initial.min(limit), Average::new(1e9, 0.3));
        Self {
            initial,
            limit,
            soft_limit: usize::MAX,
            capacity: initial,
            allocation_rate: guess,
            collection_speed: guess,
        }
    }

    /// Beyond this size, the heap gets only the least headroom that keeps it working.
    pub fn with_soft_limit(self, bytes: Option<usize>) -> Self {
        Self { soft_limit: bytes.unwrap_or(usize::MAX), ..self }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Bytes a second.
    pub fn allocation_rate(&self) -> f64 {
        self.allocation_rate.mean()
    }

    pub fn note_allocation(&mut self, bytes: usize, time: Duration) {
        if bytes > 0 && !time.is_zero() {
            self.allocation_rate.sample(bytes as f64 / time.as_secs_f64());
        }
    }

    /// Resizes the heap after a collection of all of it found `live` bytes in `time`, with `need` bytes waited for.
    pub fn resize(&mut self, live: usize, time: Duration, need: usize) {
        if live >= MIB && !time.is_zero() {
            self.collection_speed.sample(live as f64 / time.as_secs_f64());
        }
        let balanced = (BALANCE * live as f64 * self.allocation_rate.mean() / self.collection_speed.mean()).sqrt();
        // The bounds keep a wild rate from causing constant collection, or a heap many times its live size.
        let headroom = (balanced as usize).clamp(live / 3, live.saturating_mul(3)).max(LEAST_HEADROOM);
        let headroom = headroom
            .min(self.soft_limit.saturating_sub(live.saturating_add(need)).max(live / 3).max(LEAST_HEADROOM / 3));
        self.capacity = live.saturating_add(need).saturating_add(headroom).clamp(self.initial, self.limit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headroom_mib(live_mib: usize, allocation_rate: usize) -> usize {
        let mut sizer = HeapSizer::new(8 * MIB, usize::MAX);
        sizer.note_allocation(allocation_rate * (MIB / 4), Duration::from_millis(250));
        sizer.resize(live_mib * MIB, Duration::from_secs_f64(live_mib as f64 / 1024.0), 0);
        sizer.capacity() / MIB - live_mib
    }

    #[test]
    fn headroom_grows_with_the_root_of_live_size_and_of_allocation_rate() {
        assert_eq!([128, 512, 2048].map(|live| headroom_mib(live, 1024)), [256, 512, 1024]);
        assert_eq!([256, 4096].map(|rate| headroom_mib(512, rate)), [256, 1024]);
    }

    #[test]
    fn the_eden_for_very_many_threads_does_not_wrap() {
        assert!(eden_for_work(0, 4096) >= 2048 * MIB);
    }

    #[test]
    fn a_tiny_heap_and_an_idle_one_get_their_floors() {
        assert_eq!((headroom_mib(1, 1024), headroom_mib(3000, 1)), (24, 1000));
    }

    #[test]
    fn the_size_stays_between_the_initial_size_and_the_limit() {
        let mut sizer = HeapSizer::new(64 * MIB, 128 * MIB);
        let capacities = [120 * MIB, 0].map(|live| {
            sizer.resize(live, Duration::from_millis(100), 0);
            sizer.capacity() / MIB
        });
        assert_eq!(capacities, [128, 64]);
    }
}
