//! How high the references of each unit reach, as the marking of a full collection finds.
//!
//! A unit that stays where it is, and reaches nothing that moves, needs no second look at its objects. So a heap whose
//! bottom is packed already pays for little more than marking it.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::address::{Address, Span};
use crate::memory::{Memory, SideTable};

/// The reach of each unit. It is zero outside a full collection.
pub(crate) struct Reaches(SideTable<AtomicU64>);

/// A bound on the addresses that some objects refer to. Markers only raise it, and the mover reads it once they have ended.
#[derive(Clone, Copy)]
pub(super) struct Reach<'a>(&'a AtomicU64);

impl Reaches {
    pub(super) fn new(memory: &Memory, unit: usize) -> io::Result<Self> {
        SideTable::new(memory.span, unit).map(Self)
    }

    pub(super) fn unit(&self) -> usize {
        1 << self.0.shift()
    }

    /// That of the unit in which an object starts.
    #[inline(always)]
    pub(super) fn of(&self, object: Address) -> Reach<'_> {
        Reach(self.0.at(object))
    }

    pub(super) fn clear(&self, span: Span) {
        self.0.fill_bytes(span, 0);
    }
}

impl Reach<'_> {
    /// For slots that no unit holds.
    pub fn of_no_unit() -> Self {
        static UNBOUNDED: AtomicU64 = AtomicU64::new(u64::MAX);
        Self(&UNBOUNDED)
    }

    #[inline(always)]
    pub fn covers(self, address: Address) -> bool {
        (address.get() as u64) < self.0.load(Relaxed)
    }

    /// Covers the whole unit of `address`, so that its neighbours need no call.
    #[cold]
    #[inline(never)]
    pub fn extend_to(self, address: Address, unit: usize) {
        self.0.fetch_max((address.align_down(unit) + unit).get() as u64, Relaxed);
    }

    /// Has the unit updated whatever moves: the marker has not seen all its slots, or there is more to update than those.
    #[inline]
    pub fn give_up(self) {
        if self.0.load(Relaxed) != u64::MAX {
            self.0.store(u64::MAX, Relaxed);
        }
    }
}
