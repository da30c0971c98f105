//! A program's threads: they take turns at the graphs, and between turns leave the heap in every way there is.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use tenure::{Heap, Mutator};

use crate::commons::Commons;
use crate::graph::{Graph, Stage};
use crate::mood::Mood;
use crate::tally::{Happening, Tally};
use crate::tokens::Mint;

/// A round ends after this many steps or pauses, whichever comes first.
const STEPS: u64 = 120_000;
const PAUSES: u64 = 600;
const PHASES: u64 = 16;
/// A phase of hoarding allocates about this share of the heap.
const PORTIONS_PER_HEAP: usize = 10_000;
const LONGEST_TURN: usize = 400;

pub struct Program<'r> {
    pub tally: &'r Tally,
    pub mint: &'r Mint,
    pub threads: usize,
    /// The heap that it is sized for.
    pub heap: usize,
    /// Whether the heap may run out of memory whatever is alive.
    pub may_refuse_memory: bool,
    pub deadline: Option<Instant>,
}

/// What the threads share.
struct Table<'r> {
    program: &'r Program<'r>,
    graphs: Vec<Mutex<Graph<'r>>>,
    /// The mood of each phase, and whether memory has run out in it.
    phases: Vec<(Mood, AtomicBool)>,
    has_failed: AtomicBool,
}

impl Program<'_> {
    /// Runs the program, and drops the heap.
    pub fn run(&self, heap: Heap, mut random: Rng) {
        let mut mutator = heap.attach().expect("the thread is not active");
        let m = &mut mutator;
        let mut attempts = std::iter::repeat_with(|| m.retry(|m| Commons::new(m, self.mint)));
        let commons = attempts.find(|made| made.is_ok() || !self.may_refuse_memory).and_then(Result::ok);
        let commons = commons.expect("an empty heap has room");
        let graphs = self.threads + usize::from(self.threads > 1);
        let stage = Stage {
            tally: self.tally,
            mint: self.mint,
            commons: &commons,
            threads: self.threads,
            judges_shortage: self.threads == 1 && !self.may_refuse_memory,
            heap: self.heap,
            budget: self.heap / 100 * random.usize(15..70) / graphs,
            portion: self.heap / PORTIONS_PER_HEAP,
        };
        let table = Table {
            program: self,
            graphs: (0..graphs).map(|_| Mutex::new(Graph::new(m, stage, random.fork()))).collect(),
            phases: (0..PHASES).map(|_| (Mood::draw(&mut random), AtomicBool::new(false))).collect(),
            has_failed: AtomicBool::new(false),
        };
        m.blocking(|| table.play_all(&heap, &mut random));

        let mut graphs: Vec<Graph<'_>> = table.graphs.into_iter().map(|graph| graph.into_inner().unwrap()).collect();
        graphs.iter_mut().for_each(|graph| graph.audit(m, false));
        if random.bool() {
            // The heap goes with its objects alive, and before its roots.
            graphs.iter_mut().for_each(|graph| graph.pins.clear());
            return drop((mutator, heap));
        }
        graphs.iter_mut().for_each(|graph| graph.collect_and_audit(m));
        drop(graphs);
        drop(commons);
        m.collect();
        self.mint.assert_all_dropped();
        let usage = heap.statistics().usage;
        assert!(usage.used() <= Mutator::CREDIT && usage.external == 0, "nothing is reachable, and yet: {usage:?}");
    }
}

impl Table<'_> {
    fn play_all(&self, heap: &Heap, random: &mut Rng) {
        thread::scope(|scope| {
            for index in 0..self.program.threads {
                let mut random = random.fork();
                let play = move || {
                    let _alarm = Alarm(&self.has_failed);
                    let mut m = heap.attach().expect("the thread is new");
                    while !self.is_over() {
                        self.take_turn(&mut m, &mut random);
                        m = self.step_outside(m, &mut random);
                    }
                };
                thread::Builder::new()
                    .name(format!("mutator-{index}"))
                    .spawn_scoped(scope, play)
                    .expect("a thread starts");
            }
        });
    }

    fn is_over(&self) -> bool {
        let Program { tally, deadline, .. } = self.program;
        tally.get(Happening::Step) >= STEPS
            || tally.get(Happening::Pause) >= PAUSES
            || deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.has_failed.load(Relaxed)
    }

    fn take_turn(&self, m: &mut Mutator, random: &mut Rng) {
        let tally = self.program.tally;
        let Ok(mut graph) = m.lock(&self.graphs[random.usize(..self.graphs.len())]) else { return };
        let progress = (tally.get(Happening::Step) * PHASES / STEPS).max(tally.get(Happening::Pause) * PHASES / PAUSES);
        let (mood, has_run_out) = &self.phases[progress.min(PHASES - 1) as usize];
        let mood = if has_run_out.load(Relaxed) { Mood::Churn } else { *mood };
        for _ in (0..random.usize(1..=LONGEST_TURN)).take_while(|_| !self.is_over()) {
            tally.add(Happening::Step, 1);
            if let Err(error) = graph.step(m, mood) {
                has_run_out.store(true, Relaxed);
                return graph.recover(m, &error);
            }
        }
        match random.u32(..300) {
            0 => graph.collect_and_audit(m),
            1..10 => m.collect_young(),
            10..40 => {
                // A root is dropped, and the pins are read, while a pause may be running.
                let index = random.usize(..graph.registers.len());
                let copy = m.root(graph.registers[index].get(m));
                let (original, graph) = (std::mem::replace(&mut graph.registers[index], copy), &*graph);
                m.blocking(|| {
                    drop(original);
                    graph.pins.iter().for_each(|pin| pin.assert_in_place(&graph.model));
                });
            }
            _ => {}
        }
    }

    fn step_outside(&self, m: Mutator, random: &mut Rng) -> Mutator {
        match random.u32(..40) {
            0 => {
                let heap = m.heap().clone();
                drop(m);
                heap.attach().expect("the mutator has gone")
            }
            1 | 2 => {
                let mut parked = m.park();
                let visit = || parked.enter(|m| self.take_turn(m, random)).expect("the thread is new");
                thread::scope(|scope| drop(scope.spawn(visit)));
                self.program.tally.add(Happening::Handover, 1);
                parked.unpark().expect("the thread is not active")
            }
            _ => m,
        }
    }
}

/// Tells the other threads to stop, if this one panics.
struct Alarm<'a>(&'a AtomicBool);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(thread::panicking(), Relaxed);
    }
}
