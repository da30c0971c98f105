//! Joining, finishing, abandoning and starting again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use tenure_taskqueue::Termination::{Exited, Finished, WorkAppeared};
use tenure_taskqueue::{QueueSet, Termination, Worker};

use crate::{pop_all, steal_all};

fn panic_message(action: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(action)).unwrap_err().downcast().unwrap()
}

/// What a worker that has waited long enough to sleep is told after its peer has done `act`.
fn answer_to_a_sleeper(act: impl FnOnce(&mut Option<Worker<'_, usize>>)) -> Termination {
    let set = QueueSet::new(2, 4);
    let (mut peer, mut sleeper) = (set.join(0), set.join(1).unwrap());
    let (poll, polls) = mpsc::channel();
    thread::scope(|scope| {
        let answer = scope.spawn(move || sleeper.offer_termination(|| poll.send(()).is_err()));
        // More polls than a waiter spends spinning and yielding.
        assert_eq!(polls.iter().take(400).count(), 400);
        act(&mut peer);
        answer.join().unwrap()
    })
}

#[test]
fn a_lone_worker_finishes_without_waiting_and_latecomers_are_turned_away() {
    let set = QueueSet::<usize>::new(4, 4);
    for _ in 0..3 {
        let mut worker = set.join(0).unwrap();
        assert_eq!(worker.offer_termination(|| panic!("waited")), Finished);
        assert_eq!(worker.offer_termination(|| panic!("waited")), Finished);
        assert!(set.join(1).is_none());
        drop(worker);
        assert!(set.join(0).is_none());
        set.reset();
    }
}

#[test]
fn a_sleeper_learns_of_the_finish() {
    let finish = |peer: &mut Option<Worker<'_, usize>>| {
        assert_eq!(peer.as_mut().unwrap().offer_termination(|| false), Finished);
    };
    assert_eq!(answer_to_a_sleeper(finish), Finished);
}

#[test]
fn a_sleeper_learns_of_a_pushed_task() {
    assert_eq!(answer_to_a_sleeper(|peer| peer.as_mut().unwrap().push(1)), WorkAppeared);
}

#[test]
fn a_sleeper_learns_of_a_shared_task() {
    let answer = answer_to_a_sleeper(|peer| {
        let peer = peer.as_mut().unwrap();
        (0..2).for_each(|task| peer.push_private(task));
        peer.share();
    });
    assert_eq!(answer, WorkAppeared);
}

#[test]
fn a_sleeper_exits_when_its_peer_is_dropped() {
    assert_eq!(answer_to_a_sleeper(|peer| *peer = None), Exited);
}

#[test]
fn a_worker_that_exited_is_still_active() {
    let set = QueueSet::<usize>::new(2, 4);
    let (mut first, mut second) = (set.join(0).unwrap(), set.join(1).unwrap());
    let mut polls = 0..400;
    assert_eq!(first.offer_termination(|| polls.next().is_none()), Exited);
    assert_eq!(second.offer_termination(|| true), Exited);
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(first.offer_termination(|| false), Finished));
        assert_eq!(second.offer_termination(|| false), Finished);
    });
}

#[test]
fn the_finish_wins_over_a_predicate_that_fires_too_late() {
    let set = QueueSet::<usize>::new(2, 4);
    let (mut first, mut last) = (set.join(0).unwrap(), set.join(1).unwrap());
    assert_eq!(first.offer_termination(|| last.offer_termination(|| false) == Finished), Finished);
}

#[test]
fn a_panicking_predicate_abandons_the_round() {
    let set = QueueSet::<usize>::new(2, 4);
    let (mut first, mut second) = (set.join(0).unwrap(), set.join(1).unwrap());
    assert!(catch_unwind(AssertUnwindSafe(|| first.offer_termination(|| panic!("predicate")))).is_err());
    first.push_private(1);
    assert_eq!(second.offer_termination(|| false), Exited);
}

/// A set in a fresh round, whose queue 0 was left with `stealable` and `private` tasks, numbered from zero.
fn set_with_tasks_left(stealable: usize, private: usize) -> QueueSet<usize> {
    let set = QueueSet::new(2, 4);
    let mut worker = set.join(0).unwrap();
    (0..stealable).for_each(|task| worker.push(task));
    (0..private).for_each(|task| worker.push_private(stealable + task));
    drop(worker);
    assert_eq!(set.join(1).unwrap().offer_termination(|| false), Exited);
    set.reset();
    assert!(!set.is_empty());
    set
}

#[test]
fn the_next_worker_of_a_queue_inherits_its_tasks() {
    let set = set_with_tasks_left(2, 3);
    let mut worker = set.join(0).unwrap();
    assert_eq!((worker.stealable_len(), worker.private_len()), (2, 3));
    assert_eq!(pop_all(&mut worker), [4, 3, 2, 1, 0]);
    assert_eq!(worker.offer_termination(|| false), Finished);
}

#[test]
fn tasks_of_a_queue_that_nobody_claims_are_stolen_before_the_finish() {
    for (stealable, private) in [(3, 0), (0, 3), (2, 3)] {
        let set = set_with_tasks_left(stealable, private);
        let mut worker = set.join(1).unwrap();
        assert_eq!(worker.offer_termination(|| false), WorkAppeared);
        let mut stolen = steal_all(&mut worker);
        stolen.sort_unstable();
        assert!(stolen.into_iter().eq(0..stealable + private));
        assert_eq!(worker.offer_termination(|| false), Finished);
    }
}

#[test]
fn clearing_discards_every_task_and_starts_a_round() {
    let set = set_with_tasks_left(2, 3);
    drop(set.join(1));
    set.clear();
    assert!(set.is_empty());
    let mut worker = set.join(0).unwrap();
    worker.push(9);
    assert_eq!(pop_all(&mut worker), [9]);
    assert_eq!(worker.offer_termination(|| false), Finished);
}

#[test]
fn misuse_is_refused_by_name_and_loses_nothing() {
    let set = QueueSet::new(2, 4);
    let mut worker = set.join(1).unwrap();
    worker.push(1);
    assert!(panic_message(|| drop(set.join(1))).contains("queue 1 is already claimed"));
    assert!(panic_message(|| drop(set.join(2))).contains("no queue 2 in a set of 2"));
    assert!(panic_message(|| set.reset()).contains("cannot reset the queues while worker 1 is alive"));
    assert!(panic_message(|| set.clear()).contains("cannot clear the queues while worker 1 is alive"));
    assert!(panic_message(|| _ = worker.offer_termination(|| false)).contains("with tasks in its queue"));
    assert_eq!(pop_all(&mut worker), [1]);
    assert_eq!(worker.offer_termination(|| false), Finished);
}
