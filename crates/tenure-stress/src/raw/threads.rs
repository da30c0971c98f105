//! A program's threads: they take turns at the graphs, start others that exit attached, and fork.

use std::sync::Mutex;

use fastrand::Rng;
use tenure::raw::{Frame, SlotKind};
use tenure::{Heap, Mutator};

use super::binding::Binding;
use super::forms::Form;
use super::graph::{Graph, Stage};
use super::resources::Register;
use super::roots::{HANDLE_ROOTS, ROOTS, push_frame, release_frames};
use super::tagging::Tagging;
use super::words::Bank;
use crate::program::{Program, Schedule, elsewhere};
use crate::tally::Happening;

const LONGEST_TURN: usize = 400;
/// The most objects that the stack of a thread which has touched none may point at: the library's frames know where the
/// heap starts, and where the thread's buffer is.
const ACCIDENTAL_PINS: u64 = 16;

/// A graph, and between turns its mutator.
struct ParkedGraph<'r, B: Binding> {
    graph: Graph<'r, B>,
    parked: Option<B::Parked>,
}

/// Runs the program on a heap that has those tags, and drops the heap.
pub fn run<B: Binding>(program: &Program<'_>, heap: Heap, tagging: Tagging, random: Rng) {
    let register = Box::leak(Box::new(Register::new()));
    run_with::<B>(program, heap, tagging, register, random);
    program.tally.add(Happening::Destroyed, register.assert_all_destroyed());
    program.tally.add_if(Happening::TaggedOffset, tagging.offset != 0);
}

fn run_with<B: Binding>(
    program: &Program<'_>,
    heap: Heap,
    tagging: Tagging,
    register: &'static Register,
    mut random: Rng,
) {
    let forms: &[Form] = Form::draw_all(&mut random, register).leak();
    let (observed, heap) = (heap.clone(), B::adopt(heap));
    let graphs = program.threads + usize::from(program.threads > 1);
    let (percent, most_pins) = (random.usize(15..60), [0, 16, 500, 50_000][random.usize(..4)]);
    let most_pins = if program.aims_at_mixed { most_pins.min(16) } else { most_pins };
    let has_pins_or_immovables = most_pins > 0 || program.is_conservative || forms.iter().any(|form| form.is_immovable);
    let stage = Stage::<B> {
        tally: program.tally,
        types: forms.iter().map(|form| B::define(&heap, form)).collect(),
        heap,
        forms,
        register,
        tagging,
        size: program.heap,
        budget: program.heap / 100 * percent / graphs,
        has_room: percent < 25 && !has_pins_or_immovables && program.threads == 1 && !program.may_refuse_memory,
        most_pins,
        graphs,
        is_conservative: program.is_conservative,
        // These two walk the heap, which a child cannot do if the fork has cut another thread short.
        may_fork: program.threads == 1 || !program.is_conservative && !program.is_checked,
    };
    let parked_graph = |number| {
        let mut m = B::attach(&stage.heap);
        Mutex::new(ParkedGraph { graph: Graph::new(&mut m, &stage, number, random.fork()), parked: Some(m.park()) })
    };
    let parked_graphs = Vec::from_iter((0..graphs).map(parked_graph));
    let schedule = Schedule::draw(program, &mut random);
    schedule.on_each_thread(&mut random, |random| {
        while !schedule.is_over() {
            let Ok(mut parked_graph) = parked_graphs[random.usize(..graphs)].lock() else { return };
            let ParkedGraph { graph, parked } = &mut *parked_graph;
            let waiting = parked.take().expect("it is parked between turns");
            *parked = Some(graph.with_words(Bank::Own, |graph| take_turn(graph, waiting, &schedule)));
        }
    });

    for parked_graph in parked_graphs {
        let ParkedGraph { mut graph, parked } = parked_graph.into_inner().expect("no thread has panicked");
        graph.with_words(Bank::Own, |graph| {
            let mut m = B::unpark(parked.expect("it is parked between turns"));
            graph.audit(&m);
            graph.collect_and_audit(&mut m);
            graph.unpin(graph.pins.len());
            release_frames(&m);
        });
    }
    // Otherwise the heap goes with objects that have yet to be destroyed.
    if random.u8(..4) != 0 {
        let collect = || {
            let mut m = B::attach(&stage.heap);
            // What the first destroys in place holds its regions until the second.
            let mut pins_met = || {
                m.collect();
                program.tally.last_pins()
            };
            pins_met().max(pins_met())
        };
        let pins = elsewhere(collect);
        let usage = observed.statistics().usage;
        assert!(
            pins <= ACCIDENTAL_PINS * u64::from(program.is_conservative),
            "every mutator has gone, and yet: {pins} pins"
        );
        assert!(pins > 0 || usage.used() <= Mutator::CREDIT, "nothing is reachable, and yet: {usage:?}");
    }
}

fn play<B: Binding>(graph: &mut Graph<'_, B>, m: &mut B, schedule: &Schedule<'_>) {
    let phase = schedule.phase();
    for _ in (0..graph.random.usize(1..=LONGEST_TURN)).take_while(|_| !schedule.is_over()) {
        graph.stage.tally.add(Happening::Step, 1);
        if let Err(shortage) = graph.step(m, phase.mood()) {
            phase.note_shortage();
            return graph.recover(m, shortage);
        }
    }
}

fn take_turn<B: Binding>(graph: &mut Graph<'_, B>, parked: B::Parked, schedule: &Schedule<'_>) -> B::Parked {
    let mut m = B::unpark(parked);
    play(graph, &mut m, schedule);
    match graph.random.u32(..300) {
        // A whole round could go by without a fork by chance.
        #[cfg(unix)]
        _ if graph.stage.may_fork && schedule.is_half_over() && graph.stage.tally.get(Happening::Fork) == 0 => {
            return fork(graph, m, schedule);
        }
        0 => graph.collect_and_audit(&mut m),
        1..10 => m.collect_young(),
        10..20 => graph.audit(&m),
        20..50 => {
            // A handle is freed, and a pin is read and undone, while a pause may be running.
            let handle = graph.renew_handle(&m);
            let parked = m.park();
            drop(handle);
            graph.unpin(graph.pins.len().min(1));
            return parked;
        }
        50..60 => {
            let parked = m.park();
            receive_visitor(graph, schedule);
            return parked;
        }
        60..70 => {
            m.while_parked(&mut || receive_visitor(graph, schedule));
            graph.stage.tally.add(Happening::WhileParked, 1);
        }
        #[cfg(unix)]
        70..73 if graph.stage.may_fork => return fork(graph, m, schedule),
        73 => graph.drain_and_audit(&mut m),
        74 => graph.walk_and_audit(&mut m),
        // Few forks would fall into a marking by chance.
        #[cfg(unix)]
        75..150 if graph.stage.may_fork && is_marking(&m) && graph.stage.tally.get(Happening::ForkInMarking) == 0 => {
            return fork(graph, m, schedule);
        }
        _ => {}
    }
    m.park()
}

/// For a thread whose mutator is parked.
fn receive_visitor<B: Binding>(graph: &mut Graph<'_, B>, schedule: &Schedule<'_>) {
    let visit = || graph.with_words(Bank::Visitor, |graph| visit(graph, schedule));
    elsewhere(visit);
    graph.assert_held_are_intact();
}

/// Plays with a mutator of this thread's own, and leaves it active, with a frame on a stack that is about to go.
fn visit<B: Binding>(graph: &mut Graph<'_, B>, schedule: &Schedule<'_>) {
    let mut m = B::attach(&graph.stage.heap);
    graph.usable_roots = HANDLE_ROOTS.end;
    play(graph, &mut m, schedule);
    if graph.stage.is_conservative && graph.random.bool() {
        m.collect_young();
    }
    let mut slot = graph.some_object(&m).map(|object| object.at);
    let mut frame =
        Frame { previous: std::ptr::null_mut(), slots: (&raw mut slot).cast(), count: 1, kind: SlotKind::Wide };
    // SAFETY: no pause sees the frame, since the thread stays active until its mutator has gone.
    unsafe { push_frame(&m, &mut frame) };
    graph.usable_roots = ROOTS;
    graph.stage.tally.add(Happening::ExitAttached, 1);
    m.abandon();
}

#[cfg(unix)]
fn is_marking(m: &impl Binding) -> bool {
    // SAFETY: the mutator is active.
    unsafe { (*m.context().as_ptr()).is_marking != 0 }
}

/// Forks with the mutator active or parked. The child plays on, collects and audits, while the parent's other threads do
/// the same to their own heap.
#[cfg(unix)]
fn fork<B: Binding>(graph: &mut Graph<'_, B>, m: B, schedule: &Schedule<'_>) -> B::Parked {
    use super::fork::{Side, finish, fork};

    let is_marking = is_marking(&m);
    let active_or_parked = if graph.random.bool() { Ok(m) } else { Err(m.park()) };
    // SAFETY: the child uses only the graph that this thread has locked, and atomics.
    match unsafe { fork() } {
        Side::Child => finish(|| {
            let mut m = active_or_parked.unwrap_or_else(B::unpark);
            graph.audit(&m);
            (0..12).for_each(|_| play(graph, &mut m, schedule));
            graph.collect_and_audit(&mut m);
            release_frames(&m);
        }),
        Side::Parent(child) => {
            let parked = active_or_parked.map_or_else(|parked| parked, B::park);
            child.assert_succeeds();
            graph.stage.tally.add(Happening::Fork, 1);
            graph.stage.tally.add(Happening::ForkInMarking, is_marking.into());
            parked
        }
    }
}
