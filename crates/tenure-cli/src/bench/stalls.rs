//! The delays that a workload itself sees.

use std::time::{Duration, Instant};

const PRECISION_BITS: u32 = 6;

/// A histogram of the time from the end of one batch of operations to the end of the next, so that no pause can fall
/// between two samples. Recording allocates nothing. The maximum is exact; quantiles are rounded up by at most 1/64.
pub struct Stalls {
    buckets: Vec<u64>,
    batches: u64,
    max_nanos: u64,
    previous: Instant,
}

impl Stalls {
    /// An empty histogram whose first batch begins now.
    pub fn start() -> Self {
        Self { buckets: vec![0; 64 << PRECISION_BITS], batches: 0, max_nanos: 0, previous: Instant::now() }
    }

    /// Ends one batch and begins the next.
    pub fn end_batch(&mut self) {
        let now = Instant::now();
        self.record((now - self.previous).as_nanos() as u64);
        self.previous = now;
    }

    fn record(&mut self, nanos: u64) {
        self.buckets[bucket_of(nanos)] += 1;
        self.batches += 1;
        self.max_nanos = self.max_nanos.max(nanos);
    }

    /// The histogram of both threads' batches.
    pub fn merge(mut self, other: Self) -> Self {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(ours, theirs)| *ours += theirs);
        self.batches += other.batches;
        self.max_nanos = self.max_nanos.max(other.max_nanos);
        self
    }

    /// The longest batch.
    pub fn max(&self) -> Duration {
        Duration::from_nanos(self.max_nanos)
    }

    /// The least time within which the given share of batches finished.
    pub fn quantile(&self, share: f64) -> Duration {
        let rank = (self.batches as f64 * share).ceil() as u64;
        let mut seen = 0;
        let bucket = self.buckets.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        Duration::from_nanos(bucket.map_or(u64::MAX, upper_bound_of).min(self.max_nanos))
    }
}

fn bucket_of(nanos: u64) -> usize {
    let shift = nanos.checked_ilog2().unwrap_or(0).saturating_sub(PRECISION_BITS);
    ((shift as usize) << PRECISION_BITS) + (nanos >> shift) as usize
}

fn upper_bound_of(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    (((bucket - (shift << PRECISION_BITS)) as u64 + 1) << shift) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_rounds_up_by_at_most_a_sixty_fourth() {
        for nanos in (0..1000).chain((10..50).flat_map(|bit| [(1 << bit) - 1, 1 << bit, 3 << bit])) {
            let bound = upper_bound_of(bucket_of(nanos));
            assert!((nanos..=nanos + nanos / 64).contains(&bound), "{nanos} became {bound}");
        }
    }

    #[test]
    fn merged_histograms_give_the_quantiles_of_all_batches() {
        let (mut quick, mut slow) = (Stalls::start(), Stalls::start());
        (0..999).for_each(|_| quick.record(100));
        slow.record(5_000_001);
        let all = quick.merge(slow);
        assert_eq!(all.quantile(0.999), Duration::from_nanos(100));
        assert_eq!(all.quantile(1.0), Duration::from_nanos(5_000_001));
        assert_eq!(all.max(), Duration::from_nanos(5_000_001));
    }
}
