//! When all instances of a feature die at once, the time should be linear, and the process stay near its limit.
//!
//! The peak of resident memory belongs to a process, so each run has one of its own.

use std::io::{self, Write};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use tenure::{Heap, Mutator};

use super::{Feature, Population, Side};
use crate::measure::{COLLECTORS, MIB, Plan, format_time, median, print_grid};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Age {
    /// They die in a young pause, in a heap whose eden holds them all.
    Young,
    /// They die in a full collection, in a heap that they fill to three quarters.
    Old,
}

/// The arguments of one run.
#[derive(clap::Args)]
pub struct Run {
    /// An index into the collectors.
    collector: usize,
    feature: Feature,
    age: Age,
    count: usize,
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
fn allowance(limit: usize, feature: Feature, count: usize) -> f64 {
    limit as f64 * (1.08 + 0.027) + (8 * MIB + count * feature.outside_bytes_each()) as f64
}

impl Run {
    pub fn here(&self) -> anyhow::Result<()> {
        let live = self.count * self.feature.bytes_each() + 4 * MIB;
        let builder = Heap::builder().collector(*COLLECTORS.get(self.collector).context("no such collector")?);
        let (builder, limit, collect): (_, _, fn(&mut Mutator)) = match self.age {
            // For a shorter goal, G1 would pause and promote while a large population is being made.
            Age::Young => {
                (builder.young_size(2 * live).pause_goal(Duration::from_secs(60)), 4 * live, Mutator::collect_young)
            }
            Age::Old => (builder, live / 3 * 4, Mutator::collect),
        };
        // With the whole heap resident from the start, no page fault is timed, and the peak is the worst there can be.
        let heap = builder.initial_heap(limit).max_heap(limit).pre_touch(true).build()?;
        let m = &mut heap.attach()?;
        let population = Population::new(m, self.feature, Side::With, self.count)?;
        if self.age == Age::Old {
            m.collect();
        }
        let peak_alive = peak_resident();
        let seconds = population.reclaim(m, collect)?;
        let outcome = Outcome { seconds, limit: heap.statistics().max_heap, peaks: [peak_alive, peak_resident()] };
        Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&outcome)?)?)
    }

    fn apart(&self) -> anyhow::Result<Outcome> {
        let age = if self.age == Age::Young { "young" } else { "old" };
        let arguments = [&self.collector.to_string(), &self.feature.name(), age, &self.count.to_string()];
        let output = Command::new(std::env::current_exe()?).arg("dying-run").args(arguments).output()?;
        ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

pub fn run(plan: Plan, only: Option<Feature>) -> anyhow::Result<()> {
    for (index, collector) in COLLECTORS.into_iter().enumerate() {
        for (age, pause) in [(Age::Young, "a young pause"), (Age::Old, "a full collection")] {
            let mut rows = Vec::new();
            for feature in Feature::chosen(only) {
                let tenth = feature.count(plan).div_ceil(10);
                let run = |count| Run { collector: index, feature, age, count }.apart();
                let pairs = (0..plan.repeats()).map(|_| Ok([run(tenth)?, run(10 * tenth)?]));
                let pairs = pairs.collect::<anyhow::Result<Vec<_>>>()?;
                let [few, many] = [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side].seconds)));
                let limit = pairs[0][1].limit;
                let [alive, peak] = [0, 1].map(|when| pairs.iter().filter_map(|pair| pair[1].peaks[when]).max());
                let mebibytes = |bytes: f64| format!("{:.0} MiB", bytes / MIB as f64);
                rows.push(vec![
                    format!("{} {}", 10 * tenth, feature.name()),
                    format_time(many),
                    format!("{:.1}x", many / few),
                    mebibytes(limit as f64),
                    alive.map_or("-".into(), |alive| mebibytes(alive as f64)),
                    peak.map_or("-".into(), |peak| mebibytes(peak as f64)),
                    mebibytes(allowance(limit, feature, 10 * tenth)),
                ]);
            }
            let columns = ["time", "over a tenth", "limit", "peak while alive", "peak", "allowed"];
            print_grid(&format!("{collector}: these all die in {pause}"), &columns, &rows)?;
        }
    }
    Ok(())
}
