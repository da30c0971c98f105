//! Loom models of the safepoint handshake. Each member has a plain cell, which its thread writes while active and which
//! every pause writes, so loom reports any overlap, and any hand-over that the handshake fails to order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::cell::UnsafeCell;

use super::safepoint::{MemberId, Poll, Safepoints, Stop};
use crate::sync::modelled::atomic::AtomicBool;
use crate::sync::modelled::{model, spawn};

struct Member {
    id: MemberId,
    flag: AtomicBool,
    /// The pauses so far.
    pauses: UnsafeCell<usize>,
}

// SAFETY: that the cell is used by one thread at a time is what loom checks.
unsafe impl Sync for Member {}

impl Poll for Member {
    fn set_poll(&self, raised: bool) {
        self.flag.store(raised, Relaxed);
    }
}

/// A member, as its thread sees it.
struct Runner {
    safepoints: Arc<Safepoints<Member>>,
    member: Arc<Member>,
}

fn runners<const N: usize>() -> [Runner; N] {
    let safepoints = Arc::new(Safepoints::default());
    [(); N].map(|()| Runner {
        member: safepoints.register(|id| Member { id, flag: AtomicBool::new(false), pauses: UnsafeCell::new(0) }),
        safepoints: Arc::clone(&safepoints),
    })
}

impl Member {
    /// Writes the cell, and returns its new value.
    fn add(&self, pauses: usize) -> usize {
        // SAFETY: loom panics before it lets a racing access happen.
        self.pauses.with_mut(|cell| unsafe {
            *cell += pauses;
            *cell
        })
    }
}

impl Runner {
    fn enter(self) -> Self {
        self.safepoints.enter(self.member.id);
        self.mutate();
        self
    }

    /// Returns the pauses so far.
    fn mutate(&self) -> usize {
        self.member.add(0)
    }

    fn safepoint(&self) {
        if self.member.flag.load(Relaxed) {
            self.safepoints.poll(self.member.id);
        }
    }

    fn leave(&self) -> usize {
        let pauses = self.mutate();
        self.safepoints.leave(self.member.id);
        pauses
    }

    /// Asks for a pause, and says whether it ran one.
    fn pause(&self, timeout: Duration) -> bool {
        let Stop::Stopped(stopped) = self.safepoints.stop(self.member.id, timeout) else { return false };
        stopped.members.iter().for_each(|(member, _)| _ = member.add(1));
        true
    }
}

#[test]
fn a_pause_excludes_a_member_that_polls_and_one_that_comes_and_goes() {
    model(|| {
        let [stopper, poller, visitor] = runners();
        let (stopper, poller) = (stopper.enter(), poller.enter());
        let poller = spawn(move || {
            poller.safepoint();
            poller.leave()
        });
        let visitor = spawn(move || visitor.enter().leave());
        assert!(stopper.pause(Duration::MAX));
        assert!(poller.join().unwrap() <= 1 && visitor.join().unwrap() <= 1);
    });
}

#[test]
fn of_two_members_that_ask_at_once_the_loser_sits_out_the_winners_pause() {
    model(|| {
        let rivals = runners::<2>().map(Runner::enter);
        let threads = rivals.map(|rival| spawn(move || (rival.pause(Duration::MAX), rival.leave())));
        let mut outcomes = threads.map(|thread| thread.join().unwrap());
        outcomes.sort_unstable();
        assert_eq!(outcomes, [(false, 1), (true, 1)]);
    });
}

#[test]
fn no_request_is_lost_and_a_member_runs_between_two_pauses() {
    model(|| {
        let [stopper, poller] = runners().map(Runner::enter);
        let poller = spawn(move || {
            for pauses in 1..=2 {
                while poller.mutate() < pauses {
                    loom::thread::yield_now();
                    poller.safepoint();
                }
                assert_eq!(poller.mutate(), pauses);
            }
        });
        assert!(stopper.pause(Duration::MAX) && stopper.pause(Duration::MAX));
        poller.join().unwrap();
    });
}

#[test]
fn a_stop_that_times_out_lets_the_others_go_and_the_next_succeeds() {
    model(|| {
        let [stopper, poller, deaf] = runners().map(Runner::enter);
        let poller = spawn(move || {
            poller.safepoint();
            poller.leave()
        });
        assert!(!stopper.pause(Duration::ZERO));
        deaf.leave();
        assert!(stopper.pause(Duration::MAX));
        assert!(poller.join().unwrap() <= 1);
    });
}
