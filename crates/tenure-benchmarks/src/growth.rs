//! Growing a collection should stall its thread for no longer than a few pause goals, however large it gets.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::ValueEnum;
use tenure::collections::{GcMap, GcVec, Interner, WeakMap, WeakSet};
use tenure::events::{Event, PauseKind};
use tenure::{Collector, Gc, Heap, Mutator, OutOfMemory, local};

use crate::measure::{MIB, Plan, format_time, print_grid};

/// The heap's limit for each entry: three times what the largest kind takes.
const BYTES_EACH: usize = 300;

#[derive(clap::Args, Clone, Copy)]
pub struct Options {
    /// Only this one
    collection: Option<Collection>,
    /// The pause goal, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = Self::DEFAULT.goal, value_parser = clap::value_parser!(u32).range(1..))]
    goal: u32,
}

impl Options {
    pub const DEFAULT: Self = Self { collection: None, goal: 10 };
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
enum Collection {
    Vector,
    Map,
    WeakMap,
    WeakSet,
    Interner,
    LocalVector,
    LocalMap,
}

#[derive(Default)]
struct Times {
    total: Duration,
    longest_insertion: Duration,
    /// An insertion and the poll after it.
    longest_stall: Duration,
}

/// Gives `insert` a new object for each number, with a poll after each.
fn grow(
    m: &mut Mutator,
    count: u32,
    mut insert: impl for<'m> FnMut(&'m Mutator, Gc<'m, u32>) -> Result<(), OutOfMemory>,
) -> Result<Times, OutOfMemory> {
    let (start, mut times) = (Instant::now(), Times::default());
    let mut before = start;
    for number in 0..count {
        insert(m, m.alloc(number))?;
        let inserted = Instant::now();
        m.safepoint()?;
        let polled = Instant::now();
        times.longest_insertion = times.longest_insertion.max(inserted - before);
        times.longest_stall = times.longest_stall.max(polled - before);
        before = polled;
    }
    Ok(Times { total: before - start, ..times })
}

impl Collection {
    /// The times, and whether the collection still has the entry that came in the middle.
    fn grow(self, m: &mut Mutator, count: u32) -> Result<(Times, bool), OutOfMemory> {
        let (vector, middle) = (m.root(m.alloc(GcVec::<Gc<u32>>::new())), count / 2);
        let is_middle = |object: Option<Gc<u32>>| object.as_deref() == Some(&middle);
        let in_vector = |m: &Mutator, test: &dyn for<'m> Fn(&'m Mutator, Gc<'m, u32>) -> bool| {
            vector.get(m).get(m, middle as usize).is_some_and(|object| *object == middle && test(m, object))
        };
        Ok(match self {
            Self::Vector => (grow(m, count, |m, object| vector.get(m).push(m, object))?, in_vector(m, &|_, _| true)),
            Self::Map => {
                let map = m.root(m.alloc(GcMap::<u32, Gc<u32>>::new()));
                let times = grow(m, count, |m, object| map.get(m).insert(m, *object, object).map(drop))?;
                (times, is_middle(map.get(m).get(m, middle)))
            }
            Self::WeakMap => {
                let map = m.root(m.alloc(WeakMap::<u32, u32>::new()));
                let times = grow(m, count, |m, key| {
                    vector.get(m).push(m, key)?;
                    map.get(m).insert(m, key, *key).map(drop)
                })?;
                (times, in_vector(m, &|m, key| map.get(m).get(m, key) == Some(middle)))
            }
            Self::WeakSet => {
                let set = m.root(m.alloc(WeakSet::<u32>::new()));
                let times = grow(m, count, |m, object| {
                    vector.get(m).push(m, object)?;
                    set.get(m).insert(m, object).map(drop)
                })?;
                (times, in_vector(m, &|m, object| set.get(m).contains(m, object)))
            }
            Self::Interner => {
                let interner = m.root(m.alloc(Interner::<u32>::new()));
                let times = grow(m, count, |m, object| {
                    vector.get(m).push(m, object)?;
                    interner.get(m).intern(m, &*object, || Ok(object)).map(drop)
                })?;
                (times, is_middle(interner.get(m).get(m, &middle)))
            }
            Self::LocalVector => {
                let list = m.root(m.alloc(local::RefCell::new(local::GcVec::<Option<Gc<u32>>>::new())));
                let times = grow(m, count, |m, object| list.get(m).borrow_mut(m).push(m, Some(object)))?;
                (times, is_middle(list.get(m).borrow()[middle as usize]))
            }
            Self::LocalMap => {
                let map = m.root(m.alloc(local::RefCell::new(local::GcMap::<u32, Gc<u32>>::new())));
                let times = grow(m, count, |m, object| map.get(m).borrow_mut(m).insert(m, *object, object).map(drop))?;
                (times, is_middle(map.get(m).borrow().get(&middle).copied()))
            }
        })
    }
}

pub fn run(plan: Plan, Options { collection: only, goal }: Options) -> anyhow::Result<()> {
    let (count, mut rows) = (plan.scaled(10_000_000), Vec::new());
    for &collection in Collection::value_variants().iter().filter(|&&each| only.is_none_or(|only| only == each)) {
        let (sender, pauses) = channel();
        let builder = Heap::builder().collector(Collector::G1).max_heap((count * BYTES_EACH).max(64 * MIB));
        let builder = builder.flag(&format!("-XX:MaxGCPauseMillis={goal}"))?.listener(move |event| {
            if let Event::PauseEnded(report) = event {
                let _ = sender.send((report.kind, report.duration));
            }
        });
        let is_local = matches!(collection, Collection::LocalVector | Collection::LocalMap);
        let heap = if is_local { builder.build_local() } else { builder.build() }?;
        let (times, is_whole) = collection.grow(&mut heap.attach()?, count.try_into()?)?;
        let name = collection.to_possible_value().expect("none is skipped").get_name().to_owned();
        ensure!(is_whole, "the {name} has lost an entry");

        let pauses = Vec::from_iter(pauses.try_iter());
        let longest_pause = pauses.iter().map(|pause| pause.1).max().unwrap_or_default();
        let times = [times.total, times.longest_insertion, longest_pause, times.longest_stall];
        let full = pauses.iter().filter(|pause| pause.0 == PauseKind::Full).count();
        let cells = times.map(|time| format_time(time.as_secs_f64()));
        rows.push([name].into_iter().chain(cells).chain([full.to_string()]).collect());
    }
    let columns = ["total", "longest insertion", "longest pause", "longest stall", "full collections"];
    print_grid(&format!("Growing to {count} entries, at a goal of {goal} ms"), &columns, &rows)
}
