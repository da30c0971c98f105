//! Finds an object from which to walk to an address in young memory, for conservative roots.
//!
//! Inline allocation records nothing. But the slow path runs every 32 KiB or sooner, and a worker takes a buffer every
//! 64 KiB, and each leaves the address that it got as the recorded *start* of its stretch of the heap. Any one will do,
//! so threads may race. An entry bears the number of its eden, and so needs no clearing.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::SideTable;
use crate::address::{Address, Span};

/// The bytes under one entry. More lengthen the walk to an address; fewer take a larger table, with more entries empty.
const STRETCH: usize = 16 << 10;

pub(crate) struct YoungStarts {
    /// The eden's number times the size of a stretch, plus the offset in the stretch.
    table: SideTable<AtomicU64>,
    /// Written in pauses.
    eden: AtomicU64,
}

impl YoungStarts {
    pub(super) fn new(heap: Span) -> io::Result<Self> {
        Ok(Self { table: SideTable::new(heap, STRETCH)?, eden: AtomicU64::new(STRETCH as u64) })
    }

    /// An object or a filler will start at `start` from the next pause until the young generation is next collected.
    #[inline]
    pub fn record(&self, start: Address) {
        self.table.at(start).store(self.eden.load(Relaxed) + (start.get() % STRETCH) as u64, Relaxed);
    }

    /// For a pause that is about to collect the young generation.
    pub fn forget_all(&self) {
        self.eden.fetch_add(STRETCH as u64, Relaxed);
    }

    /// The last recorded start from `known` to `address`, or else `known`.
    pub fn before(&self, address: Address, known: Address) -> Address {
        let stretches = (known.get() / STRETCH..=address.get() / STRETCH).rev().map(|it| Address::new(it * STRETCH));
        let mut starts = stretches.filter_map(|stretch| {
            let offset = self.table.at(stretch).load(Relaxed).checked_sub(self.eden.load(Relaxed))?;
            Some(stretch + offset as usize)
        });
        starts.find(|&start| start <= address).map_or(known, |start| start.max(known))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_starts_at_the_nearest_start_of_this_eden() {
        let bottom = Address::new(1 << 30);
        let young_starts = YoungStarts::new(Span::at(bottom, 1 << 20)).unwrap();
        let [first, second] = [bottom + 64, bottom + 5 * STRETCH + 800];
        [first, second].into_iter().for_each(|start| young_starts.record(start));
        assert_eq!(young_starts.before(second + 3 * STRETCH, bottom), second);
        assert_eq!(young_starts.before(second - 1, bottom), first);
        assert_eq!(young_starts.before(second - 1, first + 8), first + 8);
        young_starts.forget_all();
        assert_eq!(young_starts.before(second, bottom), bottom);
    }
}
