//! Models of the real ring and terminator under weak memory. The README has the command.
#![cfg(loom)]

use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::AtomicUsize;
use loom::thread::{self, JoinHandle};
use tenure_taskqueue::Termination::{Exited, Finished, WorkAppeared};
use tenure_taskqueue::{QueueSet, Termination, Worker};

/// Queues, and for each task a relaxed counter: only the queues' own orderings can make a change to it visible.
struct Team {
    set: QueueSet<usize>,
    counters: [AtomicUsize; 2],
}

fn model(preemptions: usize, workers: usize, capacity: usize, body: fn(&Arc<Team>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder
        .check(move || body(&Arc::new(Team { set: QueueSet::new(workers, capacity), counters: Default::default() })));
}

fn spawn<R: 'static>(team: &Arc<Team>, body: impl FnOnce(&Team) -> R + 'static) -> JoinHandle<R> {
    let team = Arc::clone(team);
    thread::spawn(move || body(&team))
}

fn spawn_thief(team: &Arc<Team>, index: usize, tries: usize) -> JoinHandle<Vec<usize>> {
    spawn(team, move |team| {
        let mut thief = team.set.join(index).unwrap();
        (0..tries).filter_map(|_| thief.steal()).collect()
    })
}

/// Pops what is left, and checks that owner and thieves took each of `0..tasks` once.
fn assert_each_taken_once(mut owner: Worker<'_, usize>, thieves: Vec<JoinHandle<Vec<usize>>>, tasks: usize) {
    let mut taken: Vec<_> = iter::from_fn(|| owner.pop()).collect();
    taken.extend(thieves.into_iter().flat_map(|thief| thief.join().unwrap()));
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..tasks));
}

/// Works to the end of the round. One that finishes must have done each of `0..tasks` once.
fn work(team: &Team, mut worker: Worker<'_, usize>, tasks: usize) -> Termination {
    loop {
        while let Some(task) = worker.pop().or_else(|| worker.steal()) {
            team.counters[task].fetch_add(1, Relaxed);
        }
        match worker.offer_termination(|| false) {
            WorkAppeared => thread::yield_now(),
            Exited => return Exited,
            Finished => {
                assert!(team.counters[..tasks].iter().all(|counter| counter.load(Relaxed) == 1));
                return Finished;
            }
        }
    }
}

fn spawn_helper(team: &Arc<Team>, index: usize, tasks: usize) -> JoinHandle<Termination> {
    spawn(team, move |team| team.set.join(index).map_or(Finished, |worker| work(team, worker, tasks)))
}

#[test]
fn the_owner_and_a_thief_never_take_the_same_task() {
    model(4, 2, 4, |team| {
        let mut owner = team.set.join(0).unwrap();
        (0..3).for_each(|task| owner.push(task));
        assert_each_taken_once(owner, vec![spawn_thief(team, 1, 3)], 3);
    });
}

#[test]
fn two_thieves_and_the_owner_never_take_the_same_task() {
    model(2, 3, 2, |team| {
        let mut owner = team.set.join(0).unwrap();
        (0..2).for_each(|task| owner.push(task));
        assert_each_taken_once(owner, vec![spawn_thief(team, 1, 1), spawn_thief(team, 2, 1)], 2);
    });
}

#[test]
fn a_slot_is_not_reused_under_a_thief() {
    model(3, 2, 2, |team| {
        let mut owner = team.set.join(0).unwrap();
        let thief = spawn_thief(team, 1, 2);
        (0..4).for_each(|task| owner.push(task));
        assert_each_taken_once(owner, vec![thief], 4);
    });
}

#[test]
fn a_stale_thief_fails_when_top_is_back_at_the_same_slot() {
    model(3, 2, 2, |team| {
        let mut owner = team.set.join(0).unwrap();
        let thief = spawn_thief(team, 1, 1);
        let mut taken = Vec::new();
        for task in 0..3 {
            owner.push(task);
            taken.extend(owner.pop());
        }
        taken.extend(thief.join().unwrap());
        taken.sort_unstable();
        assert_eq!(taken, [0, 1, 2]);
    });
}

#[test]
fn a_thief_sees_what_was_written_before_the_push() {
    model(4, 2, 2, |team| {
        let mut owner = team.set.join(0).unwrap();
        let thief = spawn(team, |team| {
            let mut thief = team.set.join(1).unwrap();
            while let Some(task) = thief.steal() {
                assert_eq!(team.counters[task].load(Relaxed), 1);
            }
        });
        for task in 0..2 {
            team.counters[task].store(1, Relaxed);
            owner.push(task);
        }
        owner.pop();
        thief.join().unwrap();
    });
}

#[test]
fn a_round_finishes_for_all_and_only_after_its_last_task() {
    model(3, 2, 2, |team| {
        let mut first = team.set.join(0).unwrap();
        let helper = spawn_helper(team, 1, 2);
        (0..2).for_each(|task| first.push_private(task));
        first.share();
        assert_eq!((work(team, first, 2), helper.join().unwrap()), (Finished, Finished));
    });
}

#[test]
fn three_workers_agree_on_the_finish() {
    model(1, 3, 2, |team| {
        let mut first = team.set.join(0).unwrap();
        first.push(0);
        let helpers = [spawn_helper(team, 1, 1), spawn_helper(team, 2, 1)];
        assert_eq!(work(team, first, 1), Finished);
        assert_eq!(helpers.map(|helper| helper.join().unwrap()), [Finished; 2]);
    });
}

#[test]
fn sharing_never_misses_a_sleeper() {
    model(4, 2, 2, |team| {
        let mut first = team.set.join(0).unwrap();
        let sleeper = spawn(team, |team| team.set.join(1).unwrap().offer_termination(|| false));
        (0..2).for_each(|task| first.push_private(task));
        first.share();
        assert_eq!(sleeper.join().unwrap(), WorkAppeared);
    });
}

#[test]
fn a_dropped_worker_neither_hangs_the_others_nor_lets_them_finish() {
    model(4, 2, 2, |team| {
        let mut first = team.set.join(0).unwrap();
        let helper = spawn_helper(team, 1, 1);
        first.push_private(0);
        drop(first);
        assert_eq!(helper.join().unwrap(), Exited);
    });
}

#[test]
fn an_exit_that_races_the_finish_gives_both_workers_the_same_answer() {
    model(4, 2, 2, |team| {
        let first = team.set.join(0).unwrap();
        let quitter = spawn(team, |team| team.set.join(1).map_or(Finished, |mut it| it.offer_termination(|| true)));
        assert_eq!(work(team, first, 0), quitter.join().unwrap());
    });
}

#[test]
fn leftovers_are_done_whether_or_not_their_worker_comes_back_in_time() {
    model(3, 2, 2, |team| {
        let mut earlier = team.set.join(1).unwrap();
        earlier.push(0);
        earlier.push_private(1);
        drop(earlier);
        team.set.reset();
        let first = team.set.join(0).unwrap();
        let helper = spawn_helper(team, 1, 2);
        assert_eq!((work(team, first, 2), helper.join().unwrap()), (Finished, Finished));
    });
}
