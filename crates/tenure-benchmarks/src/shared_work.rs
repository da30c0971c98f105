//! A second worker should shorten a pause whose work is not tracing, too.

use std::sync::Barrier;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::bail;
use clap::ValueEnum;
use tenure::events::{Event, PauseKind};
use tenure::{Collector, Field, Gc, GcRoot, Heap, Mutator, Parked, Weak, keep};

use crate::features::Droppable;
use crate::measure::{COLLECTORS, MIB, Plan, format_time, median, print_grid};

/// What most of a young pause goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Work {
    /// Weak references to dead objects.
    WeakReferences,
    /// Dead objects with a `Drop`. Running it comes after the pause, and is not timed.
    Drops,
    /// Roots of a few young objects.
    Roots,
    /// One root with as many references.
    LargeRoot,
    /// The cards of an old array, with references to a few young objects.
    Cards,
}

const FEW: usize = 1000;
/// The slots under one card.
const CARD: usize = 32;

type Array = GcRoot<[Field<'static, usize>]>;

struct Contestant {
    parked: Parked,
    array: Array,
    pauses: Receiver<(PauseKind, Duration)>,
}

impl Contestant {
    fn new(collector: Collector, workers: usize, work: Work, count: usize) -> anyhow::Result<Self> {
        let (young, slots) = (100 * count + 8 * MIB, if work == Work::Cards { count * CARD } else { 0 });
        let (limit, (sender, pauses)) = (3 * young + 16 * slots, channel());
        let builder = Heap::builder().collector(collector).workers(workers).pre_touch(true).listener(move |event| {
            if let Event::PauseEnded(report) = event {
                let _ = sender.send((report.kind, report.duration));
            }
        });
        let builder = builder.pause_goal(Duration::from_secs(10)).young_size(young).initial_heap(limit).max_heap(limit);
        let m = builder.build()?.attach()?;
        let array = m.root(m.try_alloc_slice(slots, |_| Field::<usize>::null())?);
        Ok(Self { parked: m.park(), array, pauses })
    }

    /// The seconds of one pause, which begins when `start` lets it.
    fn pause(&mut self, work: Work, count: usize, start: &Barrier) -> anyhow::Result<f64> {
        self.parked.enter(|m| {
            m.collect();
            self.pauses.try_iter().for_each(drop);
            make_and_collect(m, work, count, &self.array, start);
        })?;
        match self.pauses.try_iter().collect::<Vec<_>>()[..] {
            [(PauseKind::Young | PauseKind::ConcurrentStart, duration)] => Ok(duration.as_secs_f64()),
            ref others => bail!("{work:?} took other pauses than one young one: {others:?}"),
        }
    }
}

fn make_and_collect(m: &mut Mutator, work: Work, count: usize, array: &Array, start: &Barrier) {
    let collect = |m: &mut Mutator| {
        start.wait();
        m.collect_young();
    };
    let few: Vec<Gc<usize>> = (0..FEW).map(|index| m.alloc(index)).collect();
    let targets = few.into_iter().cycle().take(count);
    match work {
        Work::WeakReferences => {
            let batch = |_| m.alloc_slice(FEW, |index| Weak::new(m, m.alloc(index)));
            let mut batches = m.alloc_slice(count.div_ceil(FEW), batch);
            keep!(m, batches => collect(m));
            assert!(batches[0][0].get(m).is_none());
        }
        Work::Drops => {
            (0..count).for_each(|_| _ = m.alloc(Droppable(Default::default())));
            collect(m);
        }
        Work::Roots => {
            let _roots: Vec<_> = targets.map(|target| m.root(target)).collect();
            collect(m);
        }
        Work::LargeRoot => {
            let _root = m.root(targets.collect::<Vec<_>>());
            collect(m);
        }
        Work::Cards => {
            array.get(m).iter().step_by(CARD).zip(targets).for_each(|(slot, target)| slot.set(m, target));
            collect(m);
        }
    }
}

/// What two workers would take if sharing cost nothing, from the pauses of two heaps that share nothing but the machine.
fn side_by_side(own: &mut Contestant, other: &mut Contestant, work: Work, count: usize) -> anyhow::Result<f64> {
    let start = Barrier::new(2);
    let (own, other) = std::thread::scope(|scope| {
        let other = scope.spawn(|| other.pause(work, count, &start));
        (own.pause(work, count, &start), other.join().expect("a collection does not panic"))
    });
    Ok(1.0 / (1.0 / own? + 1.0 / other?))
}

pub fn run(plan: Plan, only: Option<Work>) -> anyhow::Result<()> {
    for collector in COLLECTORS {
        let mut rows = Vec::new();
        for &work in Work::value_variants().iter().filter(|&&work| only.is_none_or(|only| only == work)) {
            let count = plan.scaled(if work == Work::Cards { 200_000 } else { 1_000_000 });
            let contestant = |workers| Contestant::new(collector, workers, work, count);
            let (mut one, mut two, mut twin) = (contestant(1)?, contestant(2)?, contestant(1)?);
            let alone = |side: &mut Contestant| side.pause(work, count, &Barrier::new(1));
            // The heaps take turns, so that a busy moment slows both. The first round starts the helper's thread.
            let mut round =
                || anyhow::Ok([alone(&mut one)?, alone(&mut two)?, side_by_side(&mut one, &mut twin, work, count)?]);
            round()?;
            let rounds = (0..3 * plan.repeats()).map(|_| round()).collect::<anyhow::Result<Vec<_>>>()?;
            let [one, two, limit] = [0, 1, 2].map(|side| median(rounds.iter().map(|round| round[side])));
            let name = format!("{count} {}", work.to_possible_value().expect("none is skipped").get_name());
            let [speed_up, limit] = [two, limit].map(|time| format!("{:.2}x", one / time));
            rows.push(vec![name, format_time(one), format_time(two), speed_up, limit]);
        }
        let title = format!("{collector}: a young pause that is mostly these");
        print_grid(&title, &["one worker", "two workers", "speed-up", "the limit of two cores"], &rows)?;
    }
    Ok(())
}
