//! Loom models of the safepoint handshake, and of a root's latch. Each member has a plain cell, which its thread writes while active and which
//! every pause writes, so loom reports any overlap, and any hand-over that the handshake fails to order.

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::time::Duration;

use loom::cell::UnsafeCell;

use super::latch::{Latch, WalkNumber};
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
    fn swap_poll(&self, raised: bool, order: Ordering) {
        self.flag.swap(raised, order);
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
        stopped.dismiss_members();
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

#[test]
fn a_listed_member_that_comes_back_without_the_lock_is_excluded_and_none_of_its_visits_is_missed() {
    model(|| {
        let [stopper, visitor] = runners();
        let (stopper, visitor) = (stopper.enter(), visitor.enter());
        visitor.leave();
        let visitor = spawn(move || {
            let visitor = visitor.enter();
            (visitor.leave(), visitor)
        });
        assert!(stopper.pause(Duration::MAX));
        let (pauses_before_visit, visitor) = visitor.join().unwrap();
        // The second pause looks at it only if it ran after the first, and the third does not.
        assert!(stopper.pause(Duration::MAX) && stopper.pause(Duration::MAX));
        assert_eq!(visitor.enter().leave(), 1 + pauses_before_visit);
    });
}

#[test]
fn a_request_reaches_a_member_that_is_entering() {
    for is_listed in [false, true] {
        let body = if is_listed { enter_during_request::<true> } else { enter_during_request::<false> };
        model(body);
    }
}

fn enter_during_request<const IS_LISTED: bool>() {
    let [mut runner] = runners();
    if IS_LISTED {
        runner = runner.enter();
        runner.leave();
    }
    let (request, safepoints) = (Arc::new(AtomicBool::new(false)), Arc::clone(&runner.safepoints));
    let requested = Arc::clone(&request);
    let requester = spawn(move || {
        request.store(true, Relaxed);
        safepoints.raise_polls();
    });
    let runner = runner.enter();
    runner.safepoint();
    let has_seen = requested.load(Relaxed);
    requester.join().unwrap();
    assert!(has_seen || runner.member.flag.load(Relaxed));
}

#[test]
fn a_walk_or_else_the_mutator_sees_a_root_as_it_was() {
    struct Root(Latch, UnsafeCell<usize>);
    // SAFETY: that no write overlaps a read is what loom checks.
    unsafe impl Sync for Root {}

    model(|| {
        let walk = WalkNumber::default().next();
        let root = Arc::new(Root(Latch::visited_by(WalkNumber::default()), UnsafeCell::new(1)));
        let mutator = Arc::clone(&root);
        let mutator = spawn(move || {
            let has_overtaken = mutator.0.overtake(walk);
            // SAFETY: as above.
            mutator.1.with_mut(|value| unsafe { *value = 2 });
            has_overtaken
        });
        let mut has_finished = false;
        for is_last_slice in [false, true] {
            root.0.read(walk, || {
                // SAFETY: as above.
                assert_eq!(root.1.with(|value| unsafe { *value }), 1);
                has_finished = is_last_slice;
                is_last_slice
            });
        }
        assert_ne!(mutator.join().unwrap(), has_finished);
    });
}
