//! A mutator that has to wait for the concurrent cycle helps with it.
//!
//! Its core would be idle otherwise. It is inactive meanwhile, and a pause stops it as it does the marking thread.

use std::time::Duration;

use super::Runtime;
use crate::faults::Rare;
use crate::mutator::Active;
use crate::os::{self, Instant};

/// How long it works between two looks at whether it may go on. Longer keeps a pause waiting; shorter starts and stops
/// more often.
const ASSIST_SLICE: Duration = Duration::from_micros(250);
/// With nothing to do, it stays awake if it has no longer to wait than the first, since a sleep would overshoot that.
/// Otherwise it leaves its core to the collector. The others are how soon it then tries again. Longer spins burn a
/// core, and longer naps miss work.
const AWAKE: Duration = Duration::from_micros(250);
const SPIN: Duration = Duration::from_micros(10);
const NAP: Duration = Duration::from_micros(100);

impl Runtime {
    /// Serves the delay by which the collector slows a mutator that allocates faster than it can mark.
    pub(super) fn serve_delay(&self, active: &mut Active) {
        let Some(delay) = active.local().delay.take().filter(|_| os::HAS_THREADS) else { return };
        self.world.memory.hooks.count(Rare::Throttled);
        let deadline = Instant::now() + delay;
        let is_served = || Instant::now() >= deadline && !self.collector().is_catching_up();
        self.assist_until(active, Some(deadline), || is_served() || self.world.is_pause_requested());
    }

    /// Helps or waits until `is_over`, which is likely at the `deadline`.
    pub(super) fn assist_until(&self, active: &mut Active, deadline: Option<Instant>, is_over: impl Fn() -> bool) {
        active.blocking(|| {
            while !is_over() {
                let now = Instant::now();
                let left = deadline.and_then(|deadline| deadline.checked_duration_since(now)).unwrap_or(Duration::MAX);
                if self.collector().assist(now + left.min(ASSIST_SLICE)) {
                    self.world.memory.hooks.count(Rare::Assisted);
                } else if left <= AWAKE {
                    os::spin_until(left.min(SPIN), || false);
                } else {
                    os::sleep(NAP);
                }
            }
        });
    }
}
