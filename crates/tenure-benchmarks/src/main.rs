//! Measures how Tenure's costs scale, and compares it with `Box`, `Rc` and `gc-arena`.
//!
//! Every figure is a median, beside its ratio to a baseline from the same run.

mod measure;
mod old_generation;
mod rivals;
mod small_costs;
mod workers;

use clap::{Parser, Subcommand};

use measure::Plan;

/// Measures how Tenure's costs scale. Build it with --release, and run it on a quiet machine.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    plan: Plan,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Every benchmark below
    All,
    /// A young pause with none and with a million old roots, weak references and droppable objects
    OldHandles,
    /// A young pause with nothing alive, beside 10 MiB and 4 GiB of old data
    OldData,
    /// One worker against two, on the young and the full collection of a tree and of a list
    Workers,
    /// Creating and dropping a small heap
    Heaps,
    /// Making and dropping a root
    Roots,
    /// binary-trees and splay against Box, Rc and gc-arena, at an eighth of their full size; needs `tenure` built
    Rivals,
    /// One run of one rival, in a process of its own
    #[command(hide = true)]
    Rival { rival: rivals::Rival, workload: rivals::Workload },
}

fn main() -> anyhow::Result<()> {
    let Arguments { plan, benchmark } = Arguments::parse();
    if cfg!(debug_assertions) && !matches!(benchmark, Benchmark::Rival { .. }) {
        eprintln!("warning: this is a debug build, so its figures mean little; build with --release");
    }
    match benchmark {
        Benchmark::All => {
            old_generation::handles(plan)?;
            old_generation::data(plan)?;
            workers::run(plan)?;
            small_costs::heaps(plan)?;
            small_costs::roots(plan)?;
            rivals::compare(plan)
        }
        Benchmark::OldHandles => old_generation::handles(plan),
        Benchmark::OldData => old_generation::data(plan),
        Benchmark::Workers => workers::run(plan),
        Benchmark::Heaps => small_costs::heaps(plan),
        Benchmark::Roots => small_costs::roots(plan),
        Benchmark::Rivals => rivals::compare(plan),
        Benchmark::Rival { rival, workload } => rivals::run_one(rival, workload, plan.scale),
    }
}
