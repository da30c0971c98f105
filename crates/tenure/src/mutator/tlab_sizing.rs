//! How large each thread's buffers are, and when a part-used one is worth keeping.
//!
//! A thread leaves half a buffer unused at a collection, on average. To waste a given share of eden, its buffers are
//! sized so that it fills a fixed number of them in each interval: 50, for 1%.

use crate::address::WORD;
use crate::average::Average;
use crate::events::{ThreadTlabReport, TlabCounts, TlabReport};
use crate::options::TlabOptions;
use crate::small::optional;

/// What a collection knows about the interval that it ends, and about the next.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Interval {
    pub eden_used: usize,
    pub eden_capacity: usize,
    pub next_eden_capacity: usize,
}

/// The size at which `share` of `eden` takes the target number of refills. More refills take more locks, and fewer
/// waste more of eden. The rule and its floor of two are HotSpot's.
fn size_for(options: &TlabOptions, share: f64, eden: usize) -> usize {
    let refills = (100 / (2 * options.waste_target_percent)).max(2);
    ((share * eden as f64) as usize / refills).max(options.min_size).next_multiple_of(WORD)
}

fn average(options: &TlabOptions, guess: f64) -> Average {
    Average::new(guess, options.allocation_weight as f64 / 100.0)
}

/// One thread's policy.
pub(crate) struct TlabSizer {
    options: TlabOptions,
    desired_size: usize,
    /// Its share of eden.
    share: Average,
    /// A buffer with more than this left is kept when an object does not fit.
    waste_limit: usize,
}

impl TlabSizer {
    pub fn new(options: TlabOptions, first_size: usize) -> Self {
        let desired_size = options.size.unwrap_or(first_size).next_multiple_of(WORD);
        Self { options, desired_size, share: average(&options, 0.0), waste_limit: 0 }
    }

    pub fn desired_size(&self) -> usize {
        self.desired_size
    }

    pub fn share(&self) -> f64 {
        self.share.mean()
    }

    pub fn note_refill(&mut self) {
        self.waste_limit = self.desired_size / self.options.refill_waste_fraction;
    }

    /// Whether to keep a buffer with `free` bytes left. Each time it is kept, giving it up gets a little easier.
    pub fn keeps(&mut self, free: usize) -> bool {
        let keeps = free > self.waste_limit;
        if keeps {
            self.waste_limit = self.waste_limit.saturating_add(self.options.waste_increment.saturating_mul(WORD));
        }
        keeps
    }

    pub fn adapt(&mut self, allocated: usize, interval: Interval) {
        // A collection that came early says little about who fills eden. The half is HotSpot's.
        if allocated > 0 && interval.eden_used > interval.eden_capacity / 2 {
            self.share.sample((allocated as f64 / interval.eden_used as f64).min(1.0));
        }
        if self.options.resize && self.share.samples() > 0 {
            self.desired_size = size_for(&self.options, self.share.mean(), interval.next_eden_capacity);
        }
    }
}

/// What is known about all threads together.
pub(crate) struct GlobalTlabStats {
    options: TlabOptions,
    allocating_threads: Average,
}

impl GlobalTlabStats {
    pub fn new(options: TlabOptions) -> Self {
        Self { options, allocating_threads: average(&options, 1.0) }
    }

    /// The first size for a new thread: an equal share among as many threads as usually allocate.
    pub fn first_size(&self, eden_capacity: usize) -> usize {
        size_for(&self.options, 1.0 / self.allocating_threads.mean(), eden_capacity)
    }

    pub fn gather(&mut self, threads: Vec<ThreadTlabReport>) -> TlabReport {
        if !threads.is_empty() {
            self.allocating_threads.sample(threads.len() as f64);
        }
        if !optional::REPORTS.is_enabled() {
            return TlabReport::default();
        }
        let fold = |combine: fn(usize, usize) -> usize| {
            threads.iter().map(|thread| thread.counts).fold(TlabCounts::default(), |a, b| TlabCounts {
                fills: combine(a.fills, b.fills),
                allocated: combine(a.allocated, b.allocated),
                gc_waste: combine(a.gc_waste, b.gc_waste),
                slow_waste: combine(a.slow_waste, b.slow_waste),
                fast_waste: combine(a.fast_waste, b.fast_waste),
                slow_allocations: combine(a.slow_allocations, b.slow_allocations),
            })
        };
        TlabReport { total: fold(usize::saturating_add), max: fold(usize::max), threads }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDEN: usize = 50 << 20;
    const FULL: Interval = Interval { eden_used: EDEN, eden_capacity: EDEN, next_eden_capacity: EDEN };

    #[test]
    fn a_thread_gets_fifty_buffers_for_its_share_of_eden() {
        let mut sizer = TlabSizer::new(TlabOptions::default(), 4096);
        sizer.adapt(EDEN / 4, FULL);
        assert_eq!(sizer.desired_size(), 256 << 10);
        sizer.adapt(0, Interval { next_eden_capacity: 2 * EDEN, ..FULL });
        assert_eq!(sizer.desired_size(), 512 << 10);
    }

    #[test]
    fn an_early_collection_and_a_fixed_size_change_nothing() {
        let mut early = TlabSizer::new(TlabOptions::default(), 4096);
        early.adapt(EDEN / 4, Interval { eden_used: EDEN / 4, ..FULL });
        let mut fixed = TlabSizer::new(TlabOptions { resize: false, ..TlabOptions::default() }, 4096);
        fixed.adapt(EDEN, FULL);
        assert_eq!((early.desired_size(), fixed.desired_size()), (4096, 4096));
    }

    #[test]
    fn a_buffer_that_keeps_missing_is_given_up_in_the_end() {
        let mut sizer = TlabSizer::new(TlabOptions::default(), 64 << 10);
        sizer.note_refill();
        assert!(!sizer.keeps(1024));
        assert_eq!(std::iter::repeat_with(|| sizer.keeps(1024 + 320)).take_while(|&kept| kept).count(), 10);
    }

    #[test]
    fn a_new_thread_shares_eden_with_those_that_allocated() {
        let mut stats = GlobalTlabStats::new(TlabOptions::default());
        let report = |fills| ThreadTlabReport {
            thread: std::thread::current(),
            desired_size: 0,
            share: 0.0,
            counts: TlabCounts { fills, ..TlabCounts::default() },
        };
        let gathered = stats.gather([1, 2, 3, 4].map(report).into());
        assert_eq!((gathered.total.fills, gathered.max.fills, stats.first_size(EDEN)), (10, 4, 256 << 10));
    }
}
