//! The bounded work-stealing deque: Chase and Lev's (SPAA 2005) with the fences of Lê et al. (PPoPP 2013), except
//! that it never grows, so no buffer has to be reclaimed under a thief.
//!
//! The tasks lie at the positions `age..bottom`. Positions count freely; their low bits choose the slot.
//!
//! - **Push** (owner): write the slot, then raise `bottom` with release.
//! - **Steal** (anyone): read `age`, fence, read `bottom`, read the slot, and advance `age` by compare-and-swap. The
//!   word that was read is a task only if the swap succeeds.
//! - **Pop** (owner): lower `bottom`, fence, read `age`, once. If other tasks remain, no thief can reach this one. If
//!   it is the last, race the thieves for it with their compare-and-swap, and put `bottom` back.
//!
//! The two fences keep a task from being taken twice. Say the ring holds A and B, and thieves take A and go for B while
//! the owner pops B. Either the owner's fence is first, and the second thief sees the lowered `bottom` and gives up; or
//! the thief's is, and the owner sees that A is gone and races for B. During a pop `bottom` may be one below `age`,
//! which reads as empty.
//!
//! Every store to `bottom` releases and every load by a thief acquires. The fences only settle who wins, so a race
//! detector that ignores fences still sees each task handed over.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::{AtomicUsize, fence};

/// The thieves' end: `top`, the slot of the oldest task, in the low bits, and a tag in all the others.
///
/// It only ever advances: `top` carries into the tag when it wraps, and an owner that takes the last task advances it
/// as a thief would. So a stale thief's compare-and-swap fails even when `top` is back at the same slot.
#[derive(Clone, Copy)]
struct Age(usize);

impl Age {
    #[inline]
    fn top(self, capacity: usize) -> usize {
        self.0 & (capacity - 1)
    }

    #[inline]
    fn next(self) -> Age {
        Age(self.0.wrapping_add(1))
    }

    /// The number of tasks from here to `bottom`; negative while the owner pops from an emptied ring.
    #[inline]
    fn distance_to(self, bottom: usize) -> isize {
        bottom.wrapping_sub(self.0).cast_signed()
    }
}

/// What the owner and the thieves share. Aligned so that no two rings share a pair of cache lines.
#[repr(align(128))]
pub(crate) struct Ring {
    /// An [`Age`]. Advanced by whoever takes the oldest task.
    age: AtomicUsize,
    /// The position of the next push. Written by the owner alone.
    bottom: AtomicUsize,
    /// Allocated by the first push.
    slots: OnceLock<Box<[AtomicUsize]>>,
    /// In tasks; a power of two.
    capacity: usize,
}

impl Ring {
    pub(crate) fn new(capacity: usize) -> Self {
        // Just short of wrapping, so that every run and every model crosses the wrap instead of one in 2^64.
        let start = usize::MAX - 1;
        Ring { age: AtomicUsize::new(start), bottom: AtomicUsize::new(start), slots: OnceLock::new(), capacity }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// The number of tasks; an estimate while others use the ring.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        // Acquire, with `take_oldest` and the owner's stores: whoever sees a task gone also sees its taker active.
        let age = Age(self.age.load(Acquire));
        age.distance_to(self.bottom.load(Acquire)).max(0).cast_unsigned()
    }

    /// Takes the oldest task. `None` may be a lost race, so only [`len`](Self::len) says that the ring is empty.
    #[inline]
    pub(crate) fn steal(&self) -> Option<usize> {
        // Acquire, with `take_oldest`.
        let age = Age(self.age.load(Acquire));
        // With the fence in `Owner::pop`.
        fence(SeqCst);
        // Acquire, with `Owner::set_bottom`: the slots, the task and whatever the task refers to are visible.
        if age.distance_to(self.bottom.load(Acquire)) <= 0 {
            return None;
        }
        let slots = self.slots.get().expect("a ring that holds a task has slots");
        let word = slots[age.top(slots.len())].load(Relaxed);
        self.take_oldest(age).then_some(word)
    }

    #[inline]
    fn take_oldest(&self, age: Age) -> bool {
        // Ordered with the fences of `steal` and `pop`. Releases to `Owner::len_below`: the slot has been read, so reuse it.
        self.age.compare_exchange(age.0, age.next().0, SeqCst, Relaxed).is_ok()
    }

    /// Discards the tasks. There must be neither owner nor thief.
    pub(crate) fn clear(&self) {
        self.age.store(self.bottom.load(Relaxed), Relaxed);
    }

    /// The owner's end. The caller sees to it that there is one at a time, each happening after the one before.
    pub(crate) fn owner(&self) -> Owner<'_> {
        Owner { ring: self, slots: self.slots.get().map_or(&[], |slots| slots) }
    }

    #[cold]
    fn allocate(&self) -> &[AtomicUsize] {
        // Converted in place from zeroed memory, so an optimised build touches no page before a task lands on it.
        self.slots.get_or_init(|| vec![0; self.capacity].into_iter().map(AtomicUsize::new).collect())
    }
}

pub(crate) struct Owner<'ring> {
    ring: &'ring Ring,
    /// Empty until allocated.
    slots: &'ring [AtomicUsize],
}

impl Owner<'_> {
    /// Never too low, since thieves only take.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len_below(self.bottom())
    }

    #[inline]
    fn len_below(&self, bottom: usize) -> usize {
        // Acquire, with `take_oldest`.
        Age(self.ring.age.load(Acquire)).distance_to(bottom).cast_unsigned()
    }

    pub(crate) fn capacity(&self) -> usize {
        self.ring.capacity
    }

    /// Returns false if the ring is full.
    #[inline]
    pub(crate) fn try_push(&mut self, word: usize) -> bool {
        let bottom = self.bottom();
        if self.len_below(bottom) >= self.slots.len() {
            if !self.slots.is_empty() {
                return false;
            }
            self.slots = self.ring.allocate();
        }
        self.slot(bottom).store(word, Relaxed);
        self.set_bottom(bottom.wrapping_add(1));
        true
    }

    /// Publishes `words`, oldest first, with one store. They must fit.
    pub(crate) fn push_all(&mut self, words: &[usize]) {
        if self.slots.is_empty() {
            self.slots = self.ring.allocate();
        }
        let bottom = self.bottom();
        assert!(self.len_below(bottom) + words.len() <= self.slots.len(), "a batch of tasks overruns the ring");
        for (offset, &word) in words.iter().enumerate() {
            self.slot(bottom.wrapping_add(offset)).store(word, Relaxed);
        }
        self.set_bottom(bottom.wrapping_add(words.len()));
    }

    /// Takes the newest task, calling `on_race` if it has to compete for the last one.
    #[inline]
    pub(crate) fn pop(&mut self, on_race: impl FnOnce()) -> Option<usize> {
        let bottom = self.bottom();
        if self.len_below(bottom) == 0 {
            return None;
        }
        let newest = bottom.wrapping_sub(1);
        let word = self.slot(newest).load(Relaxed);
        self.set_bottom(newest);
        // With the fence in `Ring::steal`.
        fence(SeqCst);
        let age = Age(self.ring.age.load(Relaxed));
        let older_tasks = age.distance_to(newest);
        if older_tasks > 0 {
            return Some(word);
        }
        on_race();
        let won = older_tasks == 0 && self.ring.take_oldest(age);
        self.set_bottom(newest.wrapping_add(1));
        won.then_some(word)
    }

    #[inline]
    fn slot(&self, position: usize) -> &AtomicUsize {
        &self.slots[position & self.slots.len().wrapping_sub(1)]
    }

    #[inline]
    fn bottom(&self) -> usize {
        self.ring.bottom.load(Relaxed)
    }

    #[inline]
    fn set_bottom(&mut self, bottom: usize) {
        // Release, with the loads in `Ring::steal` and `Ring::len`.
        self.ring.bottom.store(bottom, Release);
    }
}
