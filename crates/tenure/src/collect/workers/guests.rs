//! Mutators that help with concurrent work, in the time that they would otherwise spend waiting for it.
//!
//! A *guest* runs the open job as a helper would, with an index that no helper gets. It may come and go many times in one
//! job, and leaves its unfinished work as any worker does that yields. Its result is dropped. Worker 0 may have kept the job to itself, since
//! sharing costs atomics; a guest that finds none leaves word, and tries again later.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use super::Workers;
use crate::os::{Instant, Shield};

thread_local! {
    /// When this thread must leave, if it is a guest.
    static VISIT_ENDS: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Workers {
    /// Lets guests make up this many workers in all.
    pub fn with_seats(mut self, seats: usize) -> Self {
        self.seats = seats.max(self.count);
        self
    }

    /// The indices that its jobs may be given.
    pub fn seats(&self) -> usize {
        self.seats
    }

    /// Works on the open job, if there is one and a seat, for as long as that has work and `is_time_to_leave` allows.
    pub fn attend(&self, until: Instant) {
        self.expects_guests.store(self.seats > self.count, Relaxed);
        let shared = &**self.shared;
        if !shared.is_open.load(Relaxed) {
            return;
        }
        // Worker 0 has a shield, and waits for this thread, on which a signal's handler may fork.
        let (_shield, mut board) = (Shield::new(), shared.board());
        let seat = (self.count..self.seats).find(|seat| !board.guests.contains(seat));
        let Some((job, seat)) = board.job.zip(seat) else { return };
        board.guests.push(seat);
        VISIT_ENDS.set(Some(until));
        shared.help(board, job, seat).guests.retain(|&taken| taken != seat);
        VISIT_ENDS.set(None);
    }

    pub fn is_guest() -> bool {
        VISIT_ENDS.get().is_some()
    }

    /// Whether worker 0 is waiting for the others, or this thread is a guest whose time is up. A job that may have guests
    /// must yield to this.
    pub fn is_time_to_leave(&self) -> bool {
        self.shared.is_closing_job.load(Relaxed) || VISIT_ENDS.get().is_some_and(|until| Instant::now() >= until)
    }

    /// Whether one has asked for this job.
    pub fn has_had_guests(&self) -> bool {
        self.expects_guests.load(Relaxed)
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
    fn guests_come_and_go_on_seats_of_their_own_and_leave_when_the_job_ends() {
        let workers = &Workers::new(1, c"test", Hooks::default()).with_seats(3);
        let (visits, is_taken, is_over) =
            (AtomicUsize::new(0), [(); 3].map(|()| AtomicBool::new(false)), AtomicBool::new(false));
        thread::scope(|scope| {
            for stay in [0, 0, 3600].map(Duration::from_secs) {
                let is_over = &is_over;
                scope.spawn(move || {
                    while !is_over.load(Relaxed) {
                        workers.attend(Instant::now() + stay);
                        thread::yield_now();
                    }
                });
            }
            workers.run(|seat, crew| {
                assert!(!is_taken[seat].swap(true, Relaxed) && Workers::is_guest() == (seat > 0));
                visits.fetch_add(1, Relaxed);
                while if seat == 0 { visits.load(Relaxed) < 100 } else { !workers.is_time_to_leave() } {
                    if crew.can_recruit() {
                        crew.recruit();
                    }
                    thread::yield_now();
                }
                is_taken[seat].store(false, Relaxed);
            });
            is_over.store(true, Relaxed);
        });
        assert_eq!(workers.shared.board().handles.len(), 0);
    }

    #[test]
    fn a_job_is_not_worth_sharing_until_a_guest_has_asked() {
        let workers = Workers::new(1, c"test", Hooks::default()).with_seats(2);
        let can_recruit = || workers.run(|_, crew| crew.can_recruit())[0];
        assert!(!can_recruit());
        workers.attend(Instant::now());
        assert!(can_recruit() && !can_recruit());
    }
}
