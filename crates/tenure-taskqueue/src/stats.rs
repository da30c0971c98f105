//! What a worker did with its queue.

use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;

/// One worker's counts, or with `+=` and [`Iterator::sum`] the total of several.
///
/// Over a round that starts empty and finishes, the total has `pushes == pops + steals`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Tasks pushed, on the ring or the overflow stack. Sharing a task does not count it again.
    pub pushes: u64,
    /// Tasks popped, from the ring or the overflow stack.
    pub pops: u64,
    /// Pops that had to compete with thieves for the ring's last task, won or lost.
    pub slow_pops: u64,
    /// Tries at stealing: one for each call, and one more for each race lost.
    pub steal_attempts: u64,
    /// Tasks stolen.
    pub steals: u64,
    /// The pushes that went to the overflow stack, by choice or because the ring was full.
    pub overflow_pushes: u64,
    /// The most tasks on the overflow stack after a push. A total has the maximum.
    pub longest_overflow: u64,
}

impl Stats {
    /// Whether this build counts: with debug assertions or the `stats` feature. Otherwise counting compiles to nothing.
    pub const ENABLED: bool = cfg!(any(debug_assertions, feature = "stats"));

    #[inline(always)]
    pub(crate) fn record(&mut self, count: impl FnOnce(&mut Stats)) {
        if Self::ENABLED {
            count(self);
        }
    }
}

impl AddAssign for Stats {
    fn add_assign(&mut self, other: Stats) {
        self.pushes += other.pushes;
        self.pops += other.pops;
        self.slow_pops += other.slow_pops;
        self.steal_attempts += other.steal_attempts;
        self.steals += other.steals;
        self.overflow_pushes += other.overflow_pushes;
        self.longest_overflow = self.longest_overflow.max(other.longest_overflow);
    }
}

impl Sum for Stats {
    fn sum<I: Iterator<Item = Stats>>(workers: I) -> Stats {
        let mut total = Stats::default();
        workers.for_each(|stats| total += stats);
        total
    }
}

/// One line of `name=count` pairs, for a log.
impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stats { pushes, pops, slow_pops, steal_attempts, steals, overflow_pushes, longest_overflow } = self;
        write!(
            f,
            "pushes={pushes} pops={pops} slow_pops={slow_pops} steal_attempts={steal_attempts} steals={steals} \
             overflow_pushes={overflow_pushes} longest_overflow={longest_overflow}"
        )
    }
}
