//! How a root's value is read while the mutators run.
//!
//! A *walk* starts in a pause, and has to see each root as it was then. Each root has a latch, which says whether the
//! latest walk has visited it:
//!
//! - The walker holds the latch while it reads the value. If it must stop half way, it leaves the root unvisited.
//! - Before its first change to an unvisited root, a mutator *overtakes* the walker, and does for it whatever the walk
//!   needs. So an unvisited root is unchanged, and the walker can go on from where it stopped.
//!
//! A mutator waits only while the walker is reading that very root, and the walker never waits.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::modelled::atomic::AtomicU32;
use crate::sync::modelled::yield_now;

/// Tells a walk from the 2^31 before it. A latch with the number of any of those is unvisited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct WalkNumber(pub(super) u32);

impl WalkNumber {
    pub(super) fn next(self) -> Self {
        Self(self.0.wrapping_add(2))
    }

    fn visited(self) -> u32 {
        self.0
    }

    fn held(self) -> u32 {
        self.0 + 1
    }

    fn unvisited(self) -> u32 {
        self.0.wrapping_sub(2)
    }
}

pub(super) struct Latch(AtomicU32);

impl Latch {
    pub fn visited_by(walk: WalkNumber) -> Self {
        Self(AtomicU32::new(walk.visited()))
    }

    /// For the one thread that may change the value. Says whether the walker had yet to see all of it.
    #[inline]
    pub fn overtake(&self, walk: WalkNumber) -> bool {
        // Both acquires pair with the release in `read`.
        let mut state = self.0.load(Acquire);
        while state != walk.visited() {
            if state == walk.held() {
                yield_now();
            } else if self.0.compare_exchange(state, walk.visited(), Acquire, Relaxed).is_ok() {
                return true;
            }
            state = self.0.load(Acquire);
        }
        false
    }

    /// Runs `read`, unless the walker has been overtaken. Both say whether the visit is over.
    #[inline]
    pub fn read(&self, walk: WalkNumber, read: impl FnOnce() -> bool) -> bool {
        // The pause that started the walk has ordered the value's last change before this.
        let state = self.0.load(Relaxed);
        if state == walk.visited() || self.0.compare_exchange(state, walk.held(), Relaxed, Relaxed).is_err() {
            return true;
        }
        let is_over = read();
        // Release pairs with `overtake`.
        self.0.store(if is_over { walk.visited() } else { walk.unvisited() }, Release);
        is_over
    }
}
