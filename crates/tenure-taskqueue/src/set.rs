//! The queues of a team of workers, and who has claimed which.
//!
//! A queue is a ring, which stays here, and an overflow stack, which its worker takes along on joining and hands back
//! on leaving. One lock orders joins, leaves and resets, so a ring has one owner at a time and a late helper joins
//! wholly before or wholly after a reset.
//!
//! Tasks on a stack that was handed back are *leftovers*. Their queue may never be claimed again, so they count as
//! work, and a thief that finds the rings empty takes them under the lock.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::overflow::OverflowStack;
use crate::ring::Ring;
use crate::sync::{AtomicBool, Mutex, MutexGuard, lock};
use crate::terminator::Terminator;
use crate::{Task, Worker};

/// Leaves a 32-bit machine's `Age` some bits for its tag.
const LARGEST_RING: usize = 1 << 28;

/// Each queue's overflow stack, or `None` while a worker has claimed the queue.
type Stacks = Box<[Option<OverflowStack>]>;

/// A queue for each worker, and the terminator that tells them when all are empty.
///
/// Work goes in *rounds*. A round starts with nobody in it, and workers [`join`](Self::join) at any time or never. It
/// finishes when the last active worker [offers to](Worker::offer_termination) and no task is left, or is abandoned
/// when a [`Worker`] is dropped before that. [`reset`](Self::reset) starts the next.
pub struct QueueSet<T> {
    pub(crate) rings: Box<[Ring]>,
    pub(crate) terminator: Terminator,
    stacks: Mutex<Stacks>,
    /// Whether any of `stacks` holds a task. Written under their lock, read without it.
    has_leftovers: AtomicBool,
    /// Only words are stored, so the set is `Send` and `Sync` whatever the task is.
    task: PhantomData<fn(T) -> T>,
}

impl<T: Task> QueueSet<T> {
    /// Makes `workers` empty queues and starts the first round.
    ///
    /// `ring_capacity` is rounded up to a power of two, at least 2. A ring is allocated when it gets its first task.
    ///
    /// # Panics
    /// If `workers` is zero or `ring_capacity` is over 2<sup>28</sup>.
    pub fn new(workers: usize, ring_capacity: usize) -> Self {
        assert!(workers > 0, "a queue set needs at least one worker");
        assert!(
            ring_capacity <= LARGEST_RING,
            "a ring of {ring_capacity} tasks is over the limit of {LARGEST_RING}; a smaller one loses no tasks"
        );
        let capacity = ring_capacity.max(2).next_power_of_two();
        QueueSet {
            rings: (0..workers).map(|_| Ring::new(capacity)).collect(),
            terminator: Terminator::new(),
            stacks: Mutex::new((0..workers).map(|_| Some(OverflowStack::default())).collect()),
            has_leftovers: AtomicBool::new(false),
            task: PhantomData,
        }
    }

    /// The number of queues.
    pub fn workers(&self) -> usize {
        self.rings.len()
    }

    /// The number of tasks that one ring holds.
    pub fn ring_capacity(&self) -> usize {
        self.rings[0].capacity()
    }

    /// Claims queue `index`, with any tasks left in it, and counts its worker as active.
    ///
    /// Returns `None` if the round has already finished. An abandoned round can still be joined.
    ///
    /// # Panics
    /// If there is no such queue, or it is claimed.
    pub fn join(&self, index: usize) -> Option<Worker<'_, T>> {
        assert!(index < self.workers(), "there is no queue {index} in a set of {}", self.workers());
        let mut stacks = lock(&self.stacks);
        assert!(stacks[index].is_some(), "queue {index} is already claimed; drop its worker first");
        // Active first: the queue's leftovers must not vanish from sight while the round can still finish.
        if !self.terminator.enter() {
            return None;
        }
        let stack = stacks[index].take()?;
        if !stack.is_empty() {
            self.publish_leftovers(&stacks);
        }
        Some(Worker::new(self, index, stack))
    }

    /// Starts a new round. Tasks left in the queues stay there, and the round cannot finish before they are done.
    ///
    /// # Panics
    /// If a [`Worker`] is alive.
    pub fn reset(&self) {
        let _stacks = self.lock_unclaimed("reset");
        self.terminator.reset();
    }

    /// Discards all tasks and starts a new round.
    ///
    /// # Panics
    /// If a [`Worker`] is alive.
    pub fn clear(&self) {
        let mut stacks = self.lock_unclaimed("clear");
        stacks.iter_mut().flatten().for_each(OverflowStack::clear);
        self.publish_leftovers(&stacks);
        self.rings.iter().for_each(Ring::clear);
        self.terminator.reset();
    }

    /// Whether there is nothing to steal: no task in any ring, nor on the overflow stack of an unclaimed queue.
    ///
    /// Takes no lock. Exact while no worker is alive, and otherwise a hint.
    pub fn is_empty(&self) -> bool {
        self.rings.iter().all(|ring| ring.len() == 0) && !self.has_leftovers()
    }

    /// Gives up the claim on queue `index`.
    pub(crate) fn leave(&self, index: usize, mut stack: OverflowStack) {
        // Before the claim goes, or a reset could slip in and the next round be the one abandoned.
        self.terminator.abandon();
        let has_tasks = !stack.is_empty();
        if !has_tasks {
            stack.clear();
        }
        let mut stacks = lock(&self.stacks);
        stacks[index] = Some(stack);
        if has_tasks {
            self.publish_leftovers(&stacks);
        }
    }

    pub(crate) fn steal_leftover(&self) -> Option<usize> {
        if !self.has_leftovers() {
            return None;
        }
        let mut stacks = lock(&self.stacks);
        let stack = stacks.iter_mut().flatten().find(|stack| !stack.is_empty())?;
        let word = stack.pop();
        if stack.is_empty() {
            stack.clear();
            self.publish_leftovers(&stacks);
        }
        word
    }

    fn has_leftovers(&self) -> bool {
        // Acquire, with `publish_leftovers`: whoever sees the leftovers gone also sees their taker active.
        self.has_leftovers.load(Acquire)
    }

    fn publish_leftovers(&self, stacks: &Stacks) {
        // Release, with `has_leftovers`.
        self.has_leftovers.store(stacks.iter().flatten().any(|stack| !stack.is_empty()), Release);
    }

    fn lock_unclaimed(&self, action: &str) -> MutexGuard<'_, Stacks> {
        let stacks = lock(&self.stacks);
        if let Some(index) = stacks.iter().position(Option::is_none) {
            panic!("cannot {action} the queues while worker {index} is alive; drop it first");
        }
        stacks
    }
}

impl<T: Task> fmt::Debug for QueueSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueSet")
            .field("workers", &self.workers())
            .field("ring_capacity", &self.ring_capacity())
            .field("is_empty", &self.is_empty())
            .finish()
    }
}
