//! Which threads may enter a heap.
//!
//! Data that must stay on one thread is treated as a reference is: it could reach another thread only through a heap,
//! and only a heap that keeps other threads out accepts it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::object::Confinement;

/// No thread has this number.
const NOBODY: u64 = 0;

/// A number that no other thread ever has. Unlike a `ThreadId`, it can be had while the thread exits, and unlike
/// `os::thread_key`, that of the first thread does not pass to another in a forked child.
#[inline]
fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(NOBODY + 1);
    crate::os::lasting::local! {
        static NUMBER: Cell<u64> = const { Cell::new(NOBODY) };
    }
    if NUMBER.get() == NOBODY {
        NUMBER.set(NEXT.fetch_add(1, Relaxed));
    }
    NUMBER.get()
}

/// The thread of a local heap; any thread, for another heap.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Home(u64);

impl Home {
    /// Whether this thread may drop the heap's values.
    #[inline]
    pub fn is_here(self) -> bool {
        self.0 == NOBODY || self.0 == this_thread()
    }
}

pub(crate) struct Owner {
    pub confinement: Confinement,
    pub home: Home,
    /// The thread that is in an exclusive heap.
    occupant: Arc<AtomicU64>,
}

/// One mutator's time in the heap. In an exclusive heap, it keeps other threads out.
pub(crate) struct Admission(Option<Arc<AtomicU64>>);

/// An occupant is a thread's number, above the count of its mutators that are not parked.
const ADMISSIONS: u64 = 1 << 24;

impl Owner {
    /// For a heap that this thread is creating.
    pub fn new(confinement: Confinement) -> Self {
        let home = Home(if confinement == Confinement::OneThread { this_thread() } else { NOBODY });
        Self { confinement, home, occupant: Arc::default() }
    }

    /// Lets this thread in, for as long as the result lasts.
    ///
    /// # Panics
    /// If the heap belongs to another thread.
    #[inline]
    #[track_caller]
    pub fn admit(&self) -> Admission {
        assert!(self.home.is_here(), "a local heap was entered by a thread other than the one that built it");
        Admission((self.confinement == Confinement::OneAtATime).then(|| {
            let mine = this_thread() * ADMISSIONS;
            let enter = |occupant| match occupant % ADMISSIONS {
                0 => Some(mine + 1),
                admissions => (occupant - admissions == mine && admissions < ADMISSIONS / 2).then_some(occupant + 1),
            };
            // Acquire pairs with the release as the last occupant left.
            let is_admitted = self.occupant.fetch_update(Acquire, Relaxed, enter).is_ok();
            assert!(is_admitted, "an exclusive heap was entered while another thread was in it");
            Arc::clone(&self.occupant)
        }))
    }

    /// As `admit`, for a thread that is in the heap already.
    pub fn join(&self) -> Admission {
        Admission((self.confinement == Confinement::OneAtATime).then(|| {
            self.occupant.fetch_add(1, Relaxed);
            Arc::clone(&self.occupant)
        }))
    }
}

impl Drop for Admission {
    #[inline]
    fn drop(&mut self) {
        if let Some(occupant) = &self.0 {
            occupant.fetch_sub(1, Release);
        }
    }
}
