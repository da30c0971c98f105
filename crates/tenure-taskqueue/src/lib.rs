#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod overflow;
mod ring;
mod set;
mod stats;
mod sync;
mod terminator;
mod victim;
mod worker;

pub use set::QueueSet;
pub use stats::Stats;
pub use terminator::Termination;
pub use worker::Worker;

/// A unit of work that fits one machine word.
///
/// A thief may read a slot while its owner rewrites it, so a slot is an atomic word and a task has to fit in one.
pub trait Task: Copy {
    /// Packs the task. Every value is allowed, zero included.
    fn into_word(self) -> usize;

    /// Unpacks a word made by [`into_word`](Self::into_word), possibly on another thread.
    fn from_word(word: usize) -> Self;
}

impl Task for usize {
    #[inline(always)]
    fn into_word(self) -> usize {
        self
    }

    #[inline(always)]
    fn from_word(word: usize) -> Self {
        word
    }
}
