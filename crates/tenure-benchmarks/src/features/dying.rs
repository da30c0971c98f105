//! When all instances of a feature die at once, the time should be linear, and the process stay near its limit.
//!
//! The peak of resident memory belongs to a process, so each run has one of its own.

use std::hint::black_box;
use std::io::{self, Write};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use tenure::events::Event;
use tenure::{Collector, Heap, Mutator};

use super::{Feature, Population, Side};
use crate::measure::{COLLECTORS, MIB, Plan, format_time, median, print_grid};

const MARKS_ONLY_ON_REQUEST: [&str; 3] =
    ["-XX:+ExplicitGCInvokesConcurrent", "-XX:InitiatingHeapOccupancyPercent=100", "-XX:-G1UseAdaptiveIHOP"];
const WAIT: Duration = Duration::from_micros(100);
const MOST_WAITS: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Age {
    /// They die in a young pause, in a heap whose eden holds them all.
    Young,
    /// They die in a full collection, in a heap that they fill to three quarters.
    Old,
    /// They die old, in a marking cycle and the mixed pauses that follow it.
    Marked,
}

impl Age {
    fn all(collector: Collector) -> &'static [(Self, &'static str)] {
        const ALL: [(Age, &str); 3] = [
            (Age::Young, "a young pause"),
            (Age::Old, "a full collection"),
            (Age::Marked, "a cycle and its mixed pauses"),
        ];
        &ALL[..if collector == Collector::G1 { 3 } else { 2 }]
    }
}

/// The arguments of one run.
#[derive(clap::Args)]
pub struct Run {
    /// An index into the collectors.
    collector: usize,
    feature: Feature,
    age: Age,
    count: usize,
    /// Empties the processor's caches first, which may hold all of a small population.
    #[arg(long)]
    cold: bool,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Outcome {
    seconds: f64,
    limit: usize,
    /// Before they die and after, where the system tells.
    peaks: [Option<usize>; 2],
}

fn peak_resident() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<usize>().ok()? << 10)
}

/// The bound on resident memory: 1.08 times the limit, 8 MiB, and the side tables, of which 2.7% follow the heap.
fn allowance(limit: usize, feature: Feature, age: Age, count: usize) -> f64 {
    let waiting_for_key = if (feature, age) == (Feature::Ephemerons, Age::Marked) { 45 } else { 0 };
    limit as f64 * (1.08 + 0.027) + (8 * MIB + count * feature.outside_bytes_each().max(waiting_for_key)) as f64
}

/// Writes to more memory than a cache holds. It is returned, since freeing it would take a while too.
fn evict_caches() -> Vec<u8> {
    black_box(vec![1; 512 * MIB])
}

/// Runs a marking cycle, and its mixed pauses, until less than `most_used` bytes are in use. `cycle_events` counts the
/// starts and ends of cycles.
fn mark_and_evacuate(m: &mut Mutator, cycle_events: &AtomicUsize, most_used: usize) {
    let before = cycle_events.load(Relaxed).next_multiple_of(2);
    for _ in 0..MOST_WAITS {
        m.collect();
        while cycle_events.load(Relaxed) % 2 == 1 {
            m.safepoint().expect("nothing is allocated");
            std::thread::yield_now();
        }
        let mut mixed = None;
        while mixed.replace(m.heap().statistics().mixed.count) != mixed {
            m.collect_young();
        }
        if cycle_events.load(Relaxed) >= before + 2 && m.heap().statistics().usage.used() < most_used {
            return;
        }
        // Mixed pauses, and the next cycle, wait for a concurrent walk whose end has no event.
        std::thread::sleep(WAIT);
    }
    panic!("the memory does not come free: {:?}", m.heap().statistics());
}

impl Run {
    pub fn here(&self) -> anyhow::Result<()> {
        let live = self.count * self.feature.bytes_each() + 4 * MIB;
        let builder = Heap::builder().collector(*COLLECTORS.get(self.collector).context("no such collector")?);
        let cycle_events = Arc::new(AtomicUsize::new(0));
        let (builder, limit) = match self.age {
            // For a shorter goal, G1 would pause and promote while a large population is being made.
            Age::Young => (builder.young_size(2 * live).pause_goal(Duration::from_secs(60)), 4 * live),
            Age::Old => (builder, live / 3 * 4),
            Age::Marked => {
                let cycle_events = Arc::clone(&cycle_events);
                let builder = builder.flags(MARKS_ONLY_ON_REQUEST)?.listener(move |event| {
                    if matches!(event, Event::CycleStarted { .. } | Event::CycleEnded { .. }) {
                        cycle_events.fetch_add(1, Relaxed);
                    }
                });
                (builder.flag("-XX:MaxTenuringThreshold=0")?, 4 * live)
            }
        };
        let collect_old = |m: &mut Mutator, most_used| match self.age {
            Age::Marked => mark_and_evacuate(m, &cycle_events, most_used),
            _ => m.collect(),
        };
        let collect = |m: &mut Mutator, most_used| match self.age {
            Age::Young => m.collect_young(),
            _ => collect_old(m, most_used),
        };
        // With the whole heap resident from the start, no page fault is timed, and the peak is the worst there can be.
        let heap = builder.initial_heap(limit).max_heap(limit).pre_touch(true).build()?;
        let m = &mut heap.attach()?;
        let population = Population::new(m, self.feature, Side::With, self.count)?;
        if self.age != Age::Young {
            collect(m, usize::MAX);
        }
        let peak_alive = peak_resident();
        let mut _evictor = None;
        let seconds = population.reclaim(m, [&collect, &collect_old], || _evictor = self.cold.then(evict_caches))?;
        let outcome = Outcome { seconds, limit: heap.statistics().max_heap, peaks: [peak_alive, peak_resident()] };
        Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&outcome)?)?)
    }

    fn apart(&self) -> anyhow::Result<Outcome> {
        let age = self.age.to_possible_value().expect("none is skipped");
        let arguments = [&self.collector.to_string(), &self.feature.name(), age.get_name(), &self.count.to_string()];
        let mut command = Command::new(std::env::current_exe()?);
        let output = command.arg("dying-run").args(arguments).args(self.cold.then_some("--cold")).output()?;
        ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

pub fn run(plan: Plan, only: Option<Feature>) -> anyhow::Result<()> {
    for (index, collector) in COLLECTORS.into_iter().enumerate() {
        for &(age, pause) in Age::all(collector) {
            let mut rows = Vec::new();
            for feature in Feature::chosen(only) {
                let tenth = feature.count(plan).div_ceil(10);
                let run = |count, cold| Run { collector: index, feature, age, count, cold }.apart();
                let round =
                    |_| Ok([run(tenth, false)?, run(10 * tenth, false)?, run(tenth, true)?, run(10 * tenth, true)?]);
                let rounds = (0..plan.repeats()).map(round).collect::<anyhow::Result<Vec<_>>>()?;
                let [few, many, few_cold, many_cold] =
                    [0, 1, 2, 3].map(|side| median(rounds.iter().map(|round| round[side].seconds)));
                let limit = rounds[0][1].limit;
                let [alive, peak] = [0, 1].map(|when| rounds.iter().filter_map(|round| round[1].peaks[when]).max());
                let mebibytes = |bytes: f64| format!("{:.0} MiB", bytes / MIB as f64);
                rows.push(vec![
                    format!("{} {}", 10 * tenth, feature.name()),
                    format_time(many),
                    format!("{:.1}x", many / few),
                    format!("{:.1}x", many_cold / few_cold),
                    mebibytes(limit as f64),
                    alive.map_or("-".into(), |alive| mebibytes(alive as f64)),
                    peak.map_or("-".into(), |peak| mebibytes(peak as f64)),
                    mebibytes(allowance(limit, feature, age, 10 * tenth)),
                ]);
            }
            let columns = ["time", "over a tenth", "with cold caches", "limit", "peak while alive", "peak", "allowed"];
            print_grid(&format!("{collector}: these all die in {pause}"), &columns, &rows)?;
        }
    }
    Ok(())
}
