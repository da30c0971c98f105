//! A young or mixed pause should cost the same whatever lies untouched in the old generation.
//!
//! Two heaps hold equal live data, one with the feature and one without, and take turns at the same work. A pause is
//! timed from the mutator, so stopping the others and running drops count too.

use std::hint::black_box;
use std::sync::mpsc::{Receiver, channel};

use anyhow::{bail, ensure};
use tenure::events::{Event, PauseKind};
use tenure::{Collector, Field, GcRoot, Heap, Mutator, Parked};

use super::{Feature, Payload, Population, Side};
use crate::measure::{COLLECTORS, MIB, Plan, format_time, median, print_grid, time};

const TURNS_PER_REPEAT: usize = 3;
/// In a turn, at least this many pauses have survivors, and this many have none.
const PAUSES_PER_TURN: usize = 30;
/// And this many are of each kind. One of those that come once in a cycle can take twice as long as the next.
const OF_EACH_KIND: usize = 4;
/// One object in this many replaces an old one. The others die at once.
const SURVIVORS_APART: usize = 8;
const BALLAST_BLOCK: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A young pause in which nothing survives: the fixed cost.
    Empty,
    Natural(PauseKind),
}

fn kinds(collector: Collector) -> &'static [(&'static str, Kind)] {
    const ALL: [(&str, Kind); 4] = [
        ("young, no survivor", Kind::Empty),
        ("young", Kind::Natural(PauseKind::Young)),
        ("concurrent start", Kind::Natural(PauseKind::ConcurrentStart)),
        ("mixed", Kind::Natural(PauseKind::Mixed)),
    ];
    &ALL[..if collector == Collector::G1 { 4 } else { 2 }]
}

/// The work of one side, and the seconds of its pauses.
struct Churn {
    table: GcRoot<[Field<'static, Payload>]>,
    steps: usize,
    pauses: Receiver<PauseKind>,
    samples: Vec<(Kind, f64)>,
}

struct Contestant {
    parked: Parked,
    churn: Churn,
    _population: Population,
    /// It fills the population's last region. Garbage there would have every mixed pause move those who share it.
    _ballast: Vec<GcRoot<[u8]>>,
}

impl Contestant {
    fn new(plan: Plan, collector: Collector, feature: Feature, side: Side) -> anyhow::Result<Self> {
        let (count, young) = (feature.count(plan), plan.scaled(4 * MIB).max(MIB));
        let limit = count * feature.bytes_each() / 4 * 5 + 32 * young;
        let (sender, pauses) = channel();
        let builder = Heap::builder().collector(collector).initial_heap(limit).max_heap(limit).young_size(young);
        // Survivors are promoted at once, and G1 marks as often as it will.
        let flags = ["-XX:MaxTenuringThreshold=0", "-XX:InitiatingHeapOccupancyPercent=0", "-XX:-G1UseAdaptiveIHOP"];
        let builder = builder.pre_touch(true).flags(flags)?.listener(move |event| {
            if let Event::PauseEnded(report) = event {
                let _ = sender.send(report.kind);
            }
        });
        let mut m = builder.build()?.attach()?;
        let population = Population::new(&mut m, feature, side, count)?;
        m.collect();
        let block = |m: &Mutator| m.try_alloc_slice(BALLAST_BLOCK, |_| 0u8).map(|block| m.root(block));
        let ballast = (0..young / 2 / BALLAST_BLOCK).map(|_| m.retry(block)).collect::<Result<_, _>>()?;
        m.collect();
        let table = m.retry(|m| Ok(m.root(m.try_alloc_slice(young / 64, |_| Field::<Payload>::null())?)))?;
        m.collect();
        let churn = Churn { table, steps: 0, pauses, samples: Vec::new() };
        Ok(Self { parked: m.park(), churn, _population: population, _ballast: ballast })
    }

    fn take_turn(&mut self) -> anyhow::Result<()> {
        self.parked.enter(|m| self.churn.take_turn(m))?
    }

    fn median(&self, kind: Kind) -> f64 {
        median(self.churn.samples.iter().filter(|sample| sample.0 == kind).map(|sample| sample.1))
    }
}

impl Churn {
    /// Goes on until each kind of pause has come, and no marking is left to disturb the other side.
    fn take_turn(&mut self, m: &mut Mutator) -> anyhow::Result<()> {
        let (first, kinds) = (self.samples.len(), &kinds(m.heap().collector())[1..]);
        self.pauses.try_iter().for_each(drop);
        for pauses in 1.. {
            let last = self.run_to_next_pause(m)?;
            let count = |kind| self.samples[first..].iter().filter(|sample| sample.0 == kind).count();
            let has_all = kinds.iter().all(|kind| count(kind.1) >= OF_EACH_KIND);
            if pauses >= PAUSES_PER_TURN && has_all && (kinds.len() == 1 || last == Some(PauseKind::Mixed)) {
                break;
            }
            if pauses > 200 * PAUSES_PER_TURN * OF_EACH_KIND {
                bail!("some kind of pause never came: {:?}", m.heap().statistics());
            }
        }
        // A cycle may be due by now, and stopping its thread would take as long as one of these pauses.
        m.collect();
        self.pauses.try_iter().for_each(drop);
        let mut empty = 0;
        for _ in 0..100 * PAUSES_PER_TURN {
            (0..1000).for_each(|number| _ = black_box(m.alloc(number)));
            let seconds = time(|| m.collect_young());
            if self.only_pause() == Some(PauseKind::Young) && empty < PAUSES_PER_TURN {
                self.samples.push((Kind::Empty, seconds));
                empty += 1;
            } else if empty == PAUSES_PER_TURN {
                break;
            }
        }
        ensure!(empty > 0, "no pause that was asked for was a plain young one");
        Ok(())
    }

    fn run_to_next_pause(&mut self, m: &mut Mutator) -> anyhow::Result<Option<PauseKind>> {
        while !m.safepoint_due() {
            let table = self.table.get(m);
            self.steps += 1;
            let slot =
                ((self.steps as u64).wrapping_pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % table.len();
            table[slot].set(m, m.alloc(Payload::default()));
            (1..SURVIVORS_APART).for_each(|_| _ = black_box(m.alloc(Payload::default())));
        }
        let mut result = Ok(());
        let seconds = time(|| result = m.safepoint());
        result?;
        let kind = self.only_pause();
        self.samples.extend(kind.map(|kind| (Kind::Natural(kind), seconds)));
        Ok(kind)
    }

    /// The pause since the last call, unless there was none or there were several.
    fn only_pause(&self) -> Option<PauseKind> {
        match self.pauses.try_iter().collect::<Vec<_>>()[..] {
            [kind] => Some(kind),
            _ => None,
        }
    }
}

pub fn run(plan: Plan, only: Option<Feature>) -> anyhow::Result<()> {
    for collector in COLLECTORS {
        let mut rows = Vec::new();
        for feature in Feature::chosen(only) {
            let contestant = |side| Contestant::new(plan, collector, feature, side);
            let mut sides = [contestant(Side::Without)?, contestant(Side::With)?];
            // The first turn fills the table, and is not counted.
            for turn in 0..=TURNS_PER_REPEAT * plan.repeats() {
                sides.iter_mut().filter(|_| turn == 1).for_each(|side| side.churn.samples.clear());
                sides.iter_mut().try_for_each(Contestant::take_turn)?;
            }
            let cell = |&(_, kind): &(_, Kind)| {
                let [without, with] = sides.each_ref().map(|side| side.median(kind));
                format!("{:.2}x of {:>9}", with / without, format_time(without))
            };
            let name = format!("{} {}", feature.count(plan), feature.name());
            rows.push(std::iter::once(name).chain(kinds(collector).iter().map(cell)).collect());
        }
        let title = format!("{collector}: a pause beside these, old and untouched, over one beside plain objects");
        print_grid(&title, &Vec::from_iter(kinds(collector).iter().map(|kind| kind.0)), &rows)?;
    }
    Ok(())
}
