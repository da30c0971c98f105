//! Free memory inside the old space, which a compaction could not close.
//!
//! Objects that fit no gap between pins stay above those gaps, and the old space must reach past them. The gaps would be
//! lost to a space that only bumps a pointer, so mutators allocate in them directly. Promotion does not: a pause walks
//! the old space while it promotes.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::address::{Address, Span};
use crate::faults::Rare;
use crate::memory::Memory;
use crate::sync::lock;
use crate::{object, os};

#[derive(Default)]
pub(super) struct Holes {
    /// The length and the start of each. Each is one filler.
    by_length: Mutex<BTreeSet<(usize, Address)>>,
    bytes: AtomicUsize,
}

impl Holes {
    /// # Safety
    /// The gaps are committed old memory that holds only fillers, and a pause is running.
    pub unsafe fn replace(&self, memory: &Memory, mut gaps: Vec<Span>) {
        Span::coalesce(&mut gaps);
        // SAFETY: by the caller.
        gaps.iter().for_each(|&gap| unsafe { memory.fill_old(gap) });
        self.bytes.store(gaps.iter().map(|gap| gap.len()).sum(), Relaxed);
        *lock(&self.by_length) = gaps.iter().map(|gap| (gap.len(), gap.start)).collect();
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Takes from `least` to `desired` bytes of the shortest hole that will do, so that long ones are kept for large
    /// objects. They come off its end, which leaves the recorded starts of the rest as they are.
    pub fn allocate(&self, memory: &Memory, least: usize, desired: usize) -> Option<Span> {
        if self.bytes() < least {
            return None;
        }
        let mut holes = lock(&self.by_length);
        let (length, start) = *holes.range((least, Address::NULL)..).next()?;
        holes.remove(&(length, start));
        let rest = Span::at(start, length.saturating_sub(desired));
        if !rest.is_empty() {
            // SAFETY: the lock makes the hole ours, and only pauses walk the old space.
            unsafe { object::fill(rest) };
            holes.insert((rest.len(), start));
        }
        let taken = Span::new(rest.end, start + length);
        self.bytes.fetch_sub(taken.len(), Relaxed);
        memory.hooks.count(Rare::HoleUsed);
        os::set_poisoned(taken.range(), false);
        Some(taken)
    }
}
