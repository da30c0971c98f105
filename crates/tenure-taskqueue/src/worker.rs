//! The owner's end of one queue.

use std::{fmt, mem};

use crate::overflow::OverflowStack;
use crate::ring::Owner;
use crate::victim::VictimPicker;
use crate::{QueueSet, Stats, Task, Termination};

/// The most tasks that one call of [`Worker::share`] moves. The owner pays a fence for each that nobody steals. With
/// fewer, thieves run dry sooner.
const LARGEST_SHARE: usize = 256;

/// A claim on one queue of a [`QueueSet`]: a bounded ring that others steal from, and a private overflow stack.
///
/// Dropping it hands the queue back with its tasks. Unless the round has finished, that also *abandons* the round:
/// every offer to terminate is answered with [`Termination::Exited`] until the set is [reset](QueueSet::reset).
pub struct Worker<'set, T: Task> {
    overflow: OverflowStack,
    ring: Owner<'set>,
    set: &'set QueueSet<T>,
    index: usize,
    victims: VictimPicker,
    stats: Stats,
}

impl<'set, T: Task> Worker<'set, T> {
    pub(crate) fn new(set: &'set QueueSet<T>, index: usize, overflow: OverflowStack) -> Self {
        let ring = set.rings[index].owner();
        Worker { overflow, ring, set, index, victims: VictimPicker::new(index), stats: Stats::default() }
    }

    /// The index of the claimed queue.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// Pushes on the ring, or on the overflow stack if the ring is full.
    ///
    /// Wakes nobody: a sleeping worker notices the task at its next look, within about a millisecond.
    #[inline]
    pub fn push(&mut self, task: T) {
        if self.ring.try_push(task.into_word()) {
            self.stats.record(|stats| stats.pushes += 1);
        } else {
            self.push_private(task);
        }
    }

    /// Pops the newest task of the overflow stack, or failing that of the ring, which costs a fence unless it is empty.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if let Some(task) = self.pop_private() {
            return Some(task);
        }
        let word = self.ring.pop(|| self.stats.record(|stats| stats.slow_pops += 1))?;
        self.stats.record(|stats| stats.pops += 1);
        Some(T::from_word(word))
    }

    /// Pushes on the overflow stack, at the cost of a `Vec::push`. Others see the task only if it is
    /// [shared](Self::share).
    #[inline(always)]
    pub fn push_private(&mut self, task: T) {
        self.overflow.push(task.into_word());
        self.stats.record(|stats| {
            stats.pushes += 1;
            stats.overflow_pushes += 1;
            stats.longest_overflow = stats.longest_overflow.max(self.overflow.len() as u64);
        });
    }

    /// Pops the newest task of the overflow stack, at the cost of a `Vec::pop`.
    #[inline(always)]
    pub fn pop_private(&mut self) -> Option<T> {
        let word = self.overflow.pop()?;
        self.stats.record(|stats| stats.pops += 1);
        Some(T::from_word(word))
    }

    /// The task of the overflow stack that `depth` others lie on, for prefetching what it refers to.
    #[inline(always)]
    pub fn peek_private(&self, depth: usize) -> Option<T> {
        self.overflow.peek(depth).map(T::from_word)
    }

    /// The number of tasks on the overflow stack.
    #[inline(always)]
    pub fn private_len(&self) -> usize {
        self.overflow.len()
    }

    /// The number of tasks in the ring. Thieves may lower it at any moment.
    #[inline]
    pub fn stealable_len(&self) -> usize {
        self.ring.len()
    }

    /// Whether both the overflow stack and the ring are empty.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.overflow.is_empty() && self.ring.len() == 0
    }

    /// If the ring is empty, moves the oldest half of the private tasks there and wakes sleeping workers.
    ///
    /// The half is rounded down, and is at most 256 tasks and what the ring holds. In a depth-first walk the oldest
    /// tasks lead to the most work. The amortised cost is that of the tasks moved, however many stay; with nothing to
    /// do it is a few loads, so call it often.
    #[inline]
    pub fn share(&mut self) {
        if self.ring.len() == 0 && self.overflow.len() >= 2 {
            self.share_oldest_half();
        }
    }

    #[cold]
    fn share_oldest_half(&mut self) {
        let count = (self.overflow.len() / 2).min(LARGEST_SHARE).min(self.ring.capacity());
        self.ring.push_all(self.overflow.oldest(count));
        self.overflow.remove_oldest(count);
        self.set.terminator.wake_sleepers();
    }

    /// Takes the oldest task of another ring, or failing that a task on the overflow stack of an unclaimed queue.
    ///
    /// Prefers the fuller of two rings, one of them the last that it robbed. A lost race is retried, so `None` means
    /// that every other queue was seen with nothing to steal.
    pub fn steal(&mut self) -> Option<T> {
        let word = self.steal_from_rings().or_else(|| self.set.steal_leftover())?;
        self.stats.record(|stats| stats.steals += 1);
        Some(T::from_word(word))
    }

    fn steal_from_rings(&mut self) -> Option<usize> {
        loop {
            self.stats.record(|stats| stats.steal_attempts += 1);
            let victim = self.victims.pick(&self.set.rings)?;
            let stolen = self.set.rings[victim].steal();
            self.victims.last_success = stolen.map(|_| victim);
            if stolen.is_some() {
                return stolen;
            }
        }
    }

    /// Goes idle until the round ends, there is a task to steal, or `should_exit` returns true.
    ///
    /// The last active worker finishes the round at once. Any other waits: it spins, yields and then sleeps, calling
    /// `should_exit` at the start and then about every millisecond or sooner. Tasks that the caller keeps outside the
    /// queue must be done before it offers.
    ///
    /// # Panics
    /// If this worker's queue is not empty.
    pub fn offer_termination(&mut self, should_exit: impl FnMut() -> bool) -> Termination {
        assert!(self.is_empty(), "worker {} offered to terminate with tasks in its queue; pop them first", self.index);
        self.set.terminator.offer(|| !self.set.is_empty(), should_exit)
    }

    /// The counts since the join or the last call, or `None` in a build that [keeps none](Stats::ENABLED).
    pub fn take_stats(&mut self) -> Option<Stats> {
        Stats::ENABLED.then(|| mem::take(&mut self.stats))
    }
}

impl<T: Task> Drop for Worker<'_, T> {
    fn drop(&mut self) {
        self.set.leave(self.index, mem::take(&mut self.overflow));
    }
}

impl<T: Task> fmt::Debug for Worker<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("index", &self.index)
            .field("private_len", &self.private_len())
            .field("stealable_len", &self.stealable_len())
            .finish()
    }
}
