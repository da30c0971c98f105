//! Real threads. Whatever the schedule, each task is done exactly once and the round finishes only after the last.

use std::sync::Barrier;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::thread;

use tenure_taskqueue::Termination::{Exited, Finished, WorkAppeared};
use tenure_taskqueue::{QueueSet, Worker};

/// How often each task was done.
struct Tally(Vec<AtomicU8>);

impl Tally {
    fn new(tasks: usize) -> Self {
        Tally((0..tasks).map(|_| AtomicU8::new(0)).collect())
    }

    fn record(&self, task: usize) {
        assert_eq!(self.0[task].fetch_add(1, Relaxed), 0, "task {task} was done twice");
    }

    fn first_missing(&self) -> Option<usize> {
        self.0.iter().position(|count| count.load(Relaxed) == 0)
    }

    /// Does `task` as a node of the binary tree whose root is task 0.
    fn visit_node(&self, worker: &mut Worker<'_, usize>, task: usize) {
        self.record(task);
        for child in (2 * task + 1..=2 * task + 2).filter(|&child| child < self.0.len()) {
            if child % 5 == 0 { worker.push(child) } else { worker.push_private(child) }
        }
        worker.share();
    }

    /// Works until the round ends, or `visit` returns false.
    fn work(&self, mut worker: Worker<'_, usize>, mut visit: impl FnMut(&mut Worker<'_, usize>, usize) -> bool) {
        loop {
            while let Some(task) = worker.pop().or_else(|| worker.steal()) {
                if !visit(&mut worker, task) {
                    return;
                }
            }
            match worker.offer_termination(|| false) {
                Finished => return assert_eq!(self.first_missing(), None, "the round finished early"),
                Exited => return,
                WorkAppeared => {}
            }
        }
    }

    fn record_all(&self, worker: Worker<'_, usize>) {
        self.work(worker, |_, task| {
            self.record(task);
            true
        });
    }
}

/// Runs `produce` as worker 0 against `thieves` threads that are all running by then.
fn race(thieves: usize, capacity: usize, tasks: usize, produce: impl FnOnce(&mut Worker<'_, usize>, &Tally)) {
    let (set, tally, start) = (QueueSet::new(thieves + 1, capacity), Tally::new(tasks), Barrier::new(thieves + 1));
    thread::scope(|scope| {
        let mut owner = set.join(0).unwrap();
        for index in 1..=thieves {
            let (thief, tally, start) = (set.join(index).unwrap(), &tally, &start);
            scope.spawn(move || {
                start.wait();
                tally.record_all(thief);
            });
        }
        start.wait();
        produce(&mut owner, &tally);
        tally.record_all(owner);
    });
    assert!(set.join(0).is_none(), "the round did not finish");
}

#[test]
fn owner_and_thief_fight_over_the_last_tasks_of_a_tiny_ring() {
    race(1, 2, 1_000_000, |owner, tally| {
        for task in (0..1_000_000).step_by(2) {
            owner.push(task);
            owner.push(task + 1);
            while let Some(task) = owner.pop() {
                tally.record(task);
            }
        }
    });
}

#[test]
fn a_stampede_of_thieves_takes_each_task_once() {
    race(8, 1 << 18, 200_000, |owner, _| (0..200_000).for_each(|task| owner.push(task)));
}

#[test]
fn starving_thieves_get_every_task_of_a_slow_producer() {
    race(6, 2, 200, |owner, _| {
        for task in 0..200 {
            owner.push(task);
            while !owner.is_empty() {
                thread::yield_now();
            }
        }
    });
}

#[test]
fn no_thief_starves_while_one_worker_holds_all_the_tasks_privately() {
    const THIEVES: usize = 6;
    let (set, fed) = (QueueSet::new(THIEVES + 1, 2), AtomicUsize::new(0));
    let all_fed = Barrier::new(THIEVES + 1);
    thread::scope(|scope| {
        let mut owner = set.join(0).unwrap();
        for index in 1..=THIEVES {
            let (mut thief, fed, all_fed) = (set.join(index).unwrap(), &fed, &all_fed);
            scope.spawn(move || {
                while thief.steal().is_none() {
                    assert_eq!(thief.offer_termination(|| false), WorkAppeared);
                }
                fed.fetch_add(1, Relaxed);
                all_fed.wait();
            });
        }
        (0..100).for_each(|task| owner.push_private(task));
        while fed.load(Relaxed) < THIEVES {
            owner.share();
            thread::yield_now();
        }
        assert_eq!(owner.private_len() + owner.stealable_len(), 100 - THIEVES);
        all_fed.wait();
    });
}

/// One round of a tree walk in which helpers join when they get to it. Every worker leaves after `budget` tasks.
fn walk_round(set: &QueueSet<usize>, tally: &Tally, first: Worker<'_, usize>, helpers: usize, budget: usize) {
    let walk = |worker: Worker<'_, usize>| {
        let mut remaining = 1..budget;
        tally.work(worker, |worker, task| {
            tally.visit_node(worker, task);
            remaining.next().is_some()
        });
    };
    thread::scope(|scope| {
        for index in 1..=helpers {
            scope.spawn(move || set.join(index).map(walk));
        }
        walk(first);
    });
}

#[test]
fn one_set_serves_many_rounds_with_helpers_that_come_late_or_never() {
    let set = QueueSet::new(5, 8);
    for round in 0..300 {
        let tally = Tally::new(1 << (round % 17));
        let mut first = set.join(0).unwrap();
        first.push(0);
        walk_round(&set, &tally, first, round % 5, usize::MAX);
        assert!(set.is_empty() && set.join(0).is_none());
        set.reset();
    }
}

#[test]
fn a_walk_interrupted_again_and_again_loses_nothing() {
    let (set, tally) = (QueueSet::new(4, 4), Tally::new(200_000));
    set.join(0).unwrap().push(0);
    let mut rounds = 0;
    while set.join(0).is_some() {
        set.reset();
        walk_round(&set, &tally, set.join(0).unwrap(), 3 - rounds % 4, 1000);
        rounds += 1;
    }
    assert!(rounds >= 50);
    assert_eq!(tally.first_missing(), None);
}

#[test]
fn a_panicking_worker_releases_the_others_and_keeps_its_tasks() {
    let set = QueueSet::new(4, 4);
    thread::scope(|scope| {
        let mut doomed = set.join(0).unwrap();
        for index in 1..4 {
            let mut worker = set.join(index).unwrap();
            scope.spawn(move || assert_eq!(worker.offer_termination(|| false), Exited));
        }
        let doomed = scope.spawn(move || {
            doomed.push_private(7);
            panic!("a task failed");
        });
        assert!(doomed.join().is_err());
    });
    set.reset();
    assert_eq!(set.join(0).unwrap().pop(), Some(7));
}
