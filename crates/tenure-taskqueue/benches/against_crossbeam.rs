//! Times this crate and crossbeam-deque on the same work, taking turns, and prints how they compare.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use crossbeam_deque::Stealer;
use tenure_taskqueue::{QueueSet, Termination, Worker};

type Deque = crossbeam_deque::Worker<usize>;

const SAMPLES: usize = 31;
const RING_CAPACITY: usize = 1024;
const BATCH: usize = 512;
const BATCHES: usize = 4096;
const TREE_HEIGHT: usize = 21;
const TREE_NODES: usize = (2 << TREE_HEIGHT) - 1;

fn main() {
    let threads = thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
    println!("Nanoseconds a task, fastest of {SAMPLES}; trees are walked by {threads} threads.");
    println!("{:<28}{:>8}{:>11}{:>10}", "", "tenure", "crossbeam", "speed-up");
    let deque_batches = || batches(&mut Deque::new_lifo(), |deque, task| deque.push(task), |deque| deque.pop());
    let set = QueueSet::new(1, RING_CAPACITY);
    let mut worker = set.join(0).expect("the round is new");
    compare("push, pop", BATCH * BATCHES, || batches(&mut worker, Worker::push, Worker::pop), deque_batches);
    compare(
        "push_private, pop_private",
        BATCH * BATCHES,
        || batches(&mut worker, Worker::push_private, Worker::pop_private),
        deque_batches,
    );
    compare("tree, push", TREE_NODES, || walk_tree::<false>(threads), || walk_tree_with_crossbeam(threads));
    compare(
        "tree, push_private, share",
        TREE_NODES,
        || walk_tree::<true>(threads),
        || walk_tree_with_crossbeam(threads),
    );

    let set = QueueSet::<usize>::new(threads, RING_CAPACITY);
    let lone_round = time(BATCHES, || {
        let is_finished = |_: &usize| {
            set.reset();
            set.join(0).expect("the round is new").offer_termination(|| false) == Termination::Finished
        };
        (0..BATCHES).filter(is_finished).count()
    });
    println!("A lone worker's round (reset, join, finish, drop) takes {lone_round:.0} ns.");
}

fn compare(name: &str, tasks: usize, mut ours: impl FnMut() -> usize, mut theirs: impl FnMut() -> usize) {
    let (ours, theirs) = (0..SAMPLES).map(|_| (time(tasks, &mut ours), time(tasks, &mut theirs))).unzip();
    let (ours, theirs) = (fastest(ours), fastest(theirs));
    println!("{name:<28}{ours:>8.2}{theirs:>11.2}{:>9.2}x", theirs / ours);
}

/// Nanoseconds a task. `run` returns the number of tasks that it did.
fn time(tasks: usize, run: impl FnOnce() -> usize) -> f64 {
    let start = Instant::now();
    assert_eq!(run(), tasks);
    start.elapsed().as_secs_f64() * 1e9 / tasks as f64
}

/// Other processes only ever add time, so the fastest sample is the least disturbed.
fn fastest(samples: Vec<f64>) -> f64 {
    samples.into_iter().fold(f64::INFINITY, f64::min)
}

fn batches<Q>(queue: &mut Q, push: impl Fn(&mut Q, usize), pop: impl Fn(&mut Q) -> Option<usize>) -> usize {
    let mut popped = 0;
    for _ in 0..BATCHES {
        (0..BATCH).for_each(|task| push(queue, black_box(task)));
        while black_box(pop(queue)).is_some() {
            popped += 1;
        }
    }
    popped
}

/// Gives each queue a thread, and adds up what they return.
fn in_parallel<Q: Send>(queues: Vec<Q>, work: impl Fn(Q) -> usize + Sync) -> usize {
    thread::scope(|scope| {
        let threads: Vec<_> = queues.into_iter().map(|queue| scope.spawn(|| work(queue))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a worker panicked")).sum()
    })
}

/// Counts the nodes of a binary tree. A task is the height of a subtree, and all but the first worker start with none.
fn walk_tree<const PRIVATE: bool>(threads: usize) -> usize {
    let set = QueueSet::new(threads, RING_CAPACITY);
    let mut workers: Vec<_> = (0..threads).map(|index| set.join(index).expect("the round is new")).collect();
    workers[0].push(TREE_HEIGHT);
    in_parallel(workers, |mut worker| {
        let mut nodes = 0;
        loop {
            while let Some(height) = worker.pop().or_else(|| worker.steal()) {
                nodes += 1;
                if height > 0 && PRIVATE {
                    worker.push_private(height - 1);
                    worker.push_private(height - 1);
                    worker.share();
                } else if height > 0 {
                    worker.push(height - 1);
                    worker.push(height - 1);
                }
            }
            if worker.offer_termination(|| false) == Termination::Finished {
                return nodes;
            }
        }
    })
}

/// Crossbeam has no terminator, so it gets the cheapest there is: its workers know how many nodes to expect.
fn walk_tree_with_crossbeam(threads: usize) -> usize {
    let deques: Vec<_> = (0..threads).map(|_| Deque::new_lifo()).collect();
    let stealers: Vec<Stealer<usize>> = deques.iter().map(Deque::stealer).collect();
    let counted = AtomicUsize::new(0);
    deques[0].push(TREE_HEIGHT);
    in_parallel(deques, |deque| {
        let mut total = 0;
        while counted.load(Relaxed) < TREE_NODES {
            let mut nodes = 0;
            while let Some(height) = deque.pop().or_else(|| stealers.iter().find_map(|it| it.steal().success())) {
                nodes += 1;
                if height > 0 {
                    deque.push(height - 1);
                    deque.push(height - 1);
                }
            }
            counted.fetch_add(nodes, Relaxed);
            total += nodes;
            spin_loop();
        }
        total
    })
}
