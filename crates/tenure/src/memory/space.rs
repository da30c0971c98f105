//! A range of the heap that is allocated by bumping a pointer.
//!
//! ```text
//! bottom            top             end                   limit
//!   |     used       |     free      |  not yet prepared    |
//! ```
//!
//! Any thread may take memory below `end` with one compare-and-swap. Moving `end` is the slow path, for one thread at a
//! time: it commits and labels the memory. A stale `top` cannot be paired with a new `end`,
//! because the swap then fails; a new `top` with a stale `end` just reads as full.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::{Label, Memory};
use crate::address::{Address, AtomicAddress, Span, WORD};
use crate::os;

#[derive(Default)]
pub(crate) struct Space {
    bottom: AtomicAddress,
    top: AtomicAddress,
    end: AtomicAddress,
    limit: AtomicAddress,
}

impl Space {
    /// Empties the space and gives it `range`. Nobody is allocating in it.
    pub fn reset(&self, range: Span) {
        self.occupy(Span::at(range.start, 0), range.end);
    }

    /// Makes `used` the space's contents, with room to grow to `limit`. Nobody is allocating in it.
    pub fn occupy(&self, used: Span, limit: Address) {
        self.bottom.set(used.start);
        self.top.set(used.end);
        self.end.set(used.end);
        self.limit.set(limit);
    }

    /// Moves the limit, though not below what is already prepared. The caller holds the lock that guards growth.
    pub fn set_limit(&self, limit: Address) {
        self.limit.set(limit.max(self.end.get()));
    }

    #[inline]
    pub fn used(&self) -> Span {
        let bottom = self.bottom.get();
        // Statistics may read a space that a pause is resetting.
        Span::new(bottom, self.top.get().max(bottom))
    }

    /// Everything that the space may grow into.
    pub fn range(&self) -> Span {
        let bottom = self.bottom.get();
        Span::new(bottom, self.limit.get().max(bottom))
    }

    pub fn free(&self) -> usize {
        self.limit.get().above(self.top.get())
    }

    /// The end of the memory that has been committed and labelled for this space.
    pub fn prepared_end(&self) -> Address {
        self.end.get()
    }

    /// Takes from `least` to `desired` bytes of the prepared memory.
    #[inline]
    pub fn allocate(&self, least: usize, desired: usize) -> Option<Span> {
        assert!((least | desired).is_multiple_of(WORD), "a space was asked for part of a word");
        loop {
            // Both acquires pair with the releases in `allocate_growing`, which publish labels and cards.
            let top = self.top.load(Acquire);
            let free = self.end.load(Acquire).above(top);
            if free < least {
                return None;
            }
            let taken = Span::at(top, free.min(desired));
            // Acquire also pairs with `give_back`, whose caller may have written there.
            if self.top.exchange(top, taken.end, AcqRel) {
                os::set_poisoned(taken.range(), false);
                return Some(taken);
            }
        }
    }

    /// As `allocate`, preparing more memory with `label` if need be. The caller holds the lock that guards growth.
    pub fn allocate_growing(&self, memory: &Memory, label: Label, least: usize, desired: usize) -> Option<Span> {
        loop {
            if let Some(taken) = self.allocate(least, desired) {
                return Some(taken);
            }
            let (top, end, limit) = (self.top.get(), self.end.get(), self.limit.get());
            if limit.above(top) < least {
                return None;
            }
            let new_end = limit.min(limit.min(top.beyond(desired)).align_up(memory.region_size())).max(end);
            memory.commit(Span::new(end, new_end)).ok()?;
            memory.label(Span::new(end, new_end), label);
            self.end.store(new_end, Release);
        }
    }

    /// Goes on at `address`, which lies beyond the prepared memory, and returns what was free of that. The caller holds
    /// the lock that guards growth.
    pub fn leap_to(&self, address: Address) -> Span {
        let end = self.end.get();
        loop {
            let top = self.top.get();
            // Acquire pairs with `give_back`.
            if self.top.exchange(top, address, AcqRel) {
                self.end.set(address);
                return Span::new(top, end);
            }
        }
    }

    /// Takes back the unused end of the latest allocation, if it still is the latest.
    pub fn give_back(&self, unused: Span) -> bool {
        // Release pairs with the next allocation's acquire.
        self.used().covers(unused) && self.top.exchange(unused.end, unused.start, Release)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn space_of(memory: &Memory) -> Space {
        let space = Space::default();
        space.reset(memory.span);
        space
    }

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs a reserved range")]
    fn a_space_commits_and_labels_as_it_grows_and_stops_at_its_limit() {
        let memory = Memory::for_test(2 << 20);
        let space = space_of(&memory);
        assert_eq!(space.allocate(8, 8), None);
        let first = space.allocate_growing(&memory, Label::Young, 8, 64).unwrap();
        assert_eq!(
            (first, memory.region_table.committed_bytes()),
            (Span::at(memory.span.start, 64), memory.region_size())
        );
        assert_eq!(memory.region_table.label_of(first.start), Label::Young);
        assert_eq!(space.allocate_growing(&memory, Label::Young, 2 << 20, 2 << 20), None);
        assert_eq!(space.allocate_growing(&memory, Label::Young, 1 << 20, 4 << 20).unwrap().end, memory.span.end);
        assert_eq!((space.free(), space.used()), (0, memory.span));
    }

    #[test]
    fn only_the_latest_allocation_can_be_given_back() {
        let memory = Memory::for_test(2 << 20);
        let space = space_of(&memory);
        let [first, second] = [(); 2].map(|()| space.allocate_growing(&memory, Label::Old, 64, 64).unwrap());
        assert!(!space.give_back(first));
        assert!(space.give_back(second));
        assert_eq!(space.used(), first);
    }

    #[test]
    fn racing_threads_get_disjoint_memory_that_adds_up() {
        let memory = Memory::for_test(2 << 20);
        let (space, growth) = (space_of(&memory), std::sync::Mutex::new(()));
        let take = || {
            space.allocate(8, 40).or_else(|| {
                let _growth = growth.lock();
                space.allocate_growing(&memory, Label::Young, 8, 40)
            })
        };
        let mut spans: Vec<Span> = std::thread::scope(|scope| {
            let threads = [(); 4].map(|()| scope.spawn(|| std::iter::from_fn(take).collect::<Vec<_>>()));
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(spans.iter().map(|span| span.len()).sum::<usize>(), memory.span.len());
        Span::coalesce(&mut spans);
        assert_eq!(spans, [memory.span]);
    }
}
