//! Mutators that help with concurrent work, in the time that they would otherwise spend waiting for it.
//!
//! A mutator that *assists* runs the open job as a helper would, with an index that no helper gets. It may come and go
//! many times in one job, and leaves its unfinished work as any worker does that yields. Its result is dropped. Worker
//! 0 may have kept the job to itself, since sharing costs atomics; a mutator that finds none says so, and tries again
//! later.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use super::Workers;
use crate::os::{self, Instant, Shield};

thread_local! {
    /// When this thread must leave, if it is assisting.
    static ASSIST_ENDS: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Workers {
    /// Lets assisting mutators make up this many workers in all.
    pub fn with_capacity(mut self, capacity: usize) -> Self {
        self.capacity = capacity.max(self.count);
        self
    }

    /// The indices that its jobs may be given.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Works on the open job, if there is one and an index is free, for as long as that has work and `is_time_to_leave`
    /// allows.
    pub fn assist(&self, until: Instant) {
        self.expects_assists.store(self.capacity > self.count, Relaxed);
        let shared = &**self.shared;
        if !shared.is_open.load(Relaxed) {
            return;
        }
        // Worker 0 has a shield, and waits for this thread, on which a signal's handler may fork.
        let (_shield, mut state) = (Shield::new(), shared.state());
        let index = (self.count..self.capacity).find(|index| !state.assisting.contains(index));
        let Some((job, index)) = state.job.zip(index) else { return };
        state.assisting.push(index);
        ASSIST_ENDS.set(Some(until));
        shared.help(state, job, index).assisting.retain(|&taken| taken != index);
        ASSIST_ENDS.set(None);
    }

    pub fn is_assisting() -> bool {
        os::HAS_THREADS && ASSIST_ENDS.get().is_some()
    }

    /// Whether worker 0 is waiting for the others, or this thread is assisting and its time is up. A job that may be
    /// assisted must yield to this.
    pub fn is_time_to_leave(&self) -> bool {
        self.shared.is_closing_job.load(Relaxed) || ASSIST_ENDS.get().is_some_and(|until| Instant::now() >= until)
    }

    /// Whether a mutator has offered to assist this job.
    pub fn has_had_assists(&self) -> bool {
        os::HAS_THREADS && self.expects_assists.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize};
    use std::thread;
    use std::time::Duration;

    use super::*;
    use crate::faults::Hooks;

    #[test]
    fn assisting_mutators_come_and_go_with_indices_of_their_own_and_leave_when_the_job_ends() {
        let workers = &Workers::new(1, c"test", Hooks::default()).with_capacity(3);
        let (visits, is_taken, is_over) =
            (AtomicUsize::new(0), [(); 3].map(|()| AtomicBool::new(false)), AtomicBool::new(false));
        thread::scope(|scope| {
            for time in [0, 0, 3600].map(Duration::from_secs) {
                let is_over = &is_over;
                scope.spawn(move || {
                    while !is_over.load(Relaxed) {
                        workers.assist(Instant::now() + time);
                        thread::yield_now();
                    }
                });
            }
            workers.run(|index, recruiter| {
                assert!(!is_taken[index].swap(true, Relaxed) && Workers::is_assisting() == (index > 0));
                visits.fetch_add(1, Relaxed);
                while if index == 0 { visits.load(Relaxed) < 100 } else { !workers.is_time_to_leave() } {
                    if recruiter.can_recruit() {
                        recruiter.recruit();
                    }
                    thread::yield_now();
                }
                is_taken[index].store(false, Relaxed);
            });
            is_over.store(true, Relaxed);
        });
        assert_eq!(workers.shared.state().handles.len(), 0);
    }

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs threads")]
    fn a_job_is_not_worth_sharing_until_a_mutator_has_offered_to_assist() {
        let workers = Workers::new(1, c"test", Hooks::default()).with_capacity(2);
        let can_recruit = || workers.run(|_, recruiter| recruiter.can_recruit())[0];
        assert!(!can_recruit());
        workers.assist(Instant::now());
        assert!(can_recruit() && !can_recruit());
    }
}
