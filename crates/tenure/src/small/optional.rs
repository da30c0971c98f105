//! The parts of the library that a small build links only if the program can need them.
//!
//! Each has a flag, which the calls that lead to it set. If the program has none of those calls, link-time optimisation
//! finds that nothing sets the flag, and drops the code behind every test of it. It does so only once, so no optional
//! part may enable another.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::IS_SMALL;

pub(crate) static PARALLEL: Optional = Optional::new();
pub(crate) static VERIFIER: Optional = Optional::new();
pub(crate) static PROFILER: Optional = Optional::new();
pub(crate) static REGION_MAPS: Optional = Optional::new();
pub(crate) static PRE_TOUCH: Optional = Optional::new();
/// The errors of options. The defaults have none.
pub(crate) static SETTINGS: Optional = Optional::new();
/// The parts of a pause's report that only a listener, a log or the counters read.
pub(crate) static REPORTS: Optional = Optional::new();
/// What only a flag can ask for.
pub(crate) static FLAGS: Optional = Optional::new();
/// Weak objects, weak slots and ephemerons, and the other special slots. The profiler's samples are weak slots.
pub(crate) static WEAK: Optional = Optional::new();
pub(crate) static FINALIZERS: Optional = Optional::new();
/// Objects that need dropping.
pub(crate) static DROPS: Optional = Optional::new();
/// Values that must be dropped on another thread.
pub(crate) static MAIL: Optional = Optional::new();
/// Pins, and what a compaction treats as pins.
pub(crate) static PINS: Optional = Optional::new();
/// Objects that are immovable, or aligned to 16 bytes.
pub(crate) static PLACING: Optional = Optional::new();
/// Lock cells.
pub(crate) static CELLS: Optional = Optional::new();
/// Roots whose slots are the embedder's, or the profiler's.
pub(crate) static REPORTERS: Optional = Optional::new();
/// Bytes that objects own outside the heap.
pub(crate) static EXTERNAL: Optional = Optional::new();
/// Identity hashes.
pub(crate) static HASHES: Optional = Optional::new();

/// Enables all that a flag can ask for.
pub(crate) fn enable_for_flags() {
    [&FLAGS, &REPORTS, &PARALLEL, &VERIFIER, &PRE_TOUCH].into_iter().for_each(Optional::enable);
    enable_for_profiler();
}

/// For a type that is immovable, or aligned to 16 bytes.
#[inline(always)]
pub(crate) fn enable_for_placing() {
    PLACING.enable();
    PINS.enable();
}

pub(crate) fn enable_for_profiler() {
    [&PROFILER, &WEAK, &REPORTERS].into_iter().for_each(Optional::enable);
}

/// Its flag is relaxed, since a small build has one thread.
pub(crate) struct Optional(AtomicBool);

impl Optional {
    const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Comes before anything that gives the part work to do.
    #[inline(always)]
    pub fn enable(&self) {
        if IS_SMALL {
            self.0.store(true, Relaxed);
        }
    }

    /// If not, the part has nothing to do. Unit tests reach the parts by other ways than programs do.
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        !IS_SMALL || cfg!(test) || self.0.load(Relaxed)
    }

    /// For the start of code that runs only if the part has work to do.
    #[inline(always)]
    pub fn assert_enabled(&self) {
        #[cold]
        fn refuse() -> ! {
            unreachable!("an optional part has work to do, and was never enabled")
        }
        if !self.is_enabled() {
            refuse();
        }
    }

    /// Passes on a list that only the part adds to. Without the part, the compiler learns that it is empty.
    #[inline(always)]
    pub fn items<'a, T>(&self, items: &'a [T]) -> &'a [T] {
        if !items.is_empty() {
            self.assert_enabled();
        }
        if self.is_enabled() { items } else { &[] }
    }
}
