//! A program's threads: they take turns at the graphs, and between turns leave the heap in every way there is.

use std::sync::Mutex;

use fastrand::Rng;
use tenure::{Heap, Mutator};

use super::graph::{Graph, Stage};
use super::shared_slots::SharedSlots;
use super::tokens::TokenIssuer;
use crate::large::Large;
use crate::program::{Program, Schedule, elsewhere};
use crate::symbols::Symbols;
use crate::tally::{Happening, Tally};

/// The changes to a large collection between two turns, for each of the threads that share the round's turns.
const MOST_LARGE_STEPS: usize = 128;
/// A phase of hoarding allocates about this share of the heap.
const PORTIONS_PER_HEAP: usize = 10_000;
const LONGEST_TURN: usize = 400;
/// How many names a thread interns between two turns.
const MOST_SYMBOLS: usize = 50;

/// What the threads share.
struct Table<'r> {
    tally: &'r Tally,
    graphs: Vec<Mutex<Graph<'r>>>,
    schedule: Schedule<'r>,
}

/// Runs the program, and drops the heap.
pub fn run(program: &Program<'_>, heap: Heap, random: Rng) {
    let issuer = TokenIssuer::default();
    play(program, &issuer, heap, random);
    program.tally.add(Happening::Dropped, issuer.assert_all_dropped());
}

fn play(program: &Program<'_>, issuer: &TokenIssuer, heap: Heap, mut random: Rng) {
    let mut mutator = heap.attach().expect("the thread is not active");
    let m = &mut mutator;
    let mut attempts = std::iter::repeat_with(|| m.retry(|m| SharedSlots::new(m, issuer)));
    let shared_slots = attempts.find(|made| made.is_ok() || !program.may_refuse_memory).and_then(Result::ok);
    let shared_slots = shared_slots.expect("an empty heap has room");
    let graphs = program.threads + usize::from(program.threads > 1);
    let stage = Stage {
        tally: program.tally,
        issuer,
        shared_slots: &shared_slots,
        threads: program.threads,
        judges_shortage: program.threads == 1 && !program.may_refuse_memory && !program.is_conservative,
        is_conservative: program.is_conservative,
        heap: program.heap,
        budget: program.heap / 100 * random.usize(15..70) / graphs,
        portion: program.heap / PORTIONS_PER_HEAP,
        uses_maps: !program.is_repeatable,
    };
    let table = Table {
        tally: program.tally,
        graphs: (0..graphs).map(|_| Mutex::new(Graph::new(m, stage, random.fork()))).collect(),
        schedule: Schedule::draw(program, &mut random),
    };
    m.blocking(|| table.schedule.on_each_thread(&mut random, |random| table.play(program, &heap, random)));

    let mut graphs: Vec<Graph<'_>> = table.graphs.into_iter().map(|graph| graph.into_inner().unwrap()).collect();
    graphs.iter_mut().for_each(|graph| graph.audit(m, false));
    if random.bool() || program.is_conservative {
        // The heap goes with its objects alive, and before its roots.
        graphs.iter_mut().for_each(|graph| graph.pins.clear());
        return drop((mutator, heap));
    }
    graphs.iter_mut().for_each(|graph| graph.collect_and_audit(m));
    drop(graphs);
    drop(shared_slots);
    m.collect();
    issuer.assert_all_dropped();
    let usage = heap.statistics().usage;
    // This thread has a credit, and so has the timer if it ran a pause while this one waited for its drops.
    assert!(usage.used() <= 2 * Mutator::CREDIT && usage.external == 0, "nothing is reachable, and yet: {usage:?}");
}

impl Table<'_> {
    fn play(&self, program: &Program<'_>, heap: &Heap, random: &mut Rng) {
        let mut m = heap.attach().expect("the thread is new");
        let mut symbols = Symbols::new(random.fork());
        let mut large = Large::new(program, false, random.fork());
        while !self.schedule.is_over() {
            self.take_turn(&mut m, random);
            // A graph meets the same shortage in the next turn, and recovers from it.
            _ = (0..random.usize(..MOST_SYMBOLS))
                .try_for_each(|_| m.safepoint().and_then(|()| symbols.step(&m, program)));
            _ = (0..random.usize(..MOST_LARGE_STEPS * program.threads))
                .try_for_each(|_| m.safepoint().and_then(|()| large.step(&m, program)));
            m = self.step_outside(m, random);
        }
        large.give_up(&m);
        let before = self.tally.get(Happening::Full);
        m.collect();
        // A stop that times out puts the collection off.
        if self.tally.get(Happening::Full) > before {
            symbols.audit_exactly(&m, program);
        }
    }

    fn take_turn(&self, m: &mut Mutator, random: &mut Rng) {
        let Ok(mut graph) = m.lock(&self.graphs[random.usize(..self.graphs.len())]) else { return };
        let phase = self.schedule.phase();
        for _ in (0..random.usize(1..=LONGEST_TURN)).take_while(|_| !self.schedule.is_over()) {
            self.tally.add(Happening::Step, 1);
            if let Err(error) = graph.step(m, phase.mood()) {
                phase.note_shortage();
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
                elsewhere(visit);
                self.tally.add(Happening::Handover, 1);
                parked.unpark().expect("the thread is not active")
            }
            _ => m,
        }
    }
}
