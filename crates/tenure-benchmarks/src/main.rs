//! Measures how Tenure's costs scale, and compares it with `Box`, `Rc` and `gc-arena`.
//!
//! Every figure is a median, beside its ratio to a baseline from the same run.

mod features;
mod fill;
mod floor;
mod growth;
mod local_costs;
mod measure;
mod old_generation;
mod rivals;
mod runtime;
mod shared_work;
mod small_costs;
mod workers;

use clap::{Parser, Subcommand};

use features::{Feature, dying, untouched};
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
    /// Each kind of young and mixed pause beside a million untouched instances of each feature, and beside none
    Untouched { feature: Option<Feature> },
    /// A million instances of each feature dying at once, against a tenth as many, and the peak of resident memory
    Dying { feature: Option<Feature> },
    /// A young pause with nothing alive, beside 10 MiB and 4 GiB of old data
    OldData,
    /// One worker against two, on the young and the full collection of a tree and of a list
    Workers,
    /// One worker against two, on pauses that are mostly weak references, drops, roots or cards
    SharedWork { work: Option<shared_work::Work> },
    /// The share of its limit that G1 fills with live objects of each size
    Fill,
    /// The stalls of a thread that grows each collection to ten million entries, under G1
    Growth(growth::Options),
    /// The longest stall of a loop that allocates nothing: the machine's floor for figures of latency
    Floor,
    /// Creating and dropping a small heap
    Heaps,
    /// Making and dropping a root
    Roots,
    /// binary-trees and splay against Box, Rc and gc-arena, at an eighth of their full size; needs `tenure` built
    Rivals,
    /// A dynamic language's heap over the local types, gc-arena and Rc
    Runtime,
    /// A local RefCell against the standard one
    Cells,
    /// A lookup in a local map against one in hashbrown's
    Lookups,
    /// One run of one rival, in a process of its own
    #[command(hide = true)]
    Rival { rival: rivals::Rival, workload: rivals::Workload },
    /// One run of `dying`, in a process of its own
    #[command(hide = true)]
    DyingRun(dying::Run),
}

fn main() -> anyhow::Result<()> {
    let Arguments { plan, benchmark } = Arguments::parse();
    if cfg!(debug_assertions) && !matches!(benchmark, Benchmark::Rival { .. } | Benchmark::DyingRun(_)) {
        eprintln!("warning: this is a debug build, so its figures mean little; build with --release");
    }
    match benchmark {
        Benchmark::All => {
            untouched::run(plan, None)?;
            dying::run(plan, None)?;
            old_generation::data(plan)?;
            workers::run(plan)?;
            shared_work::run(plan, None)?;
            fill::run(plan)?;
            growth::run(plan, growth::Options::DEFAULT)?;
            floor::run(plan)?;
            small_costs::heaps(plan)?;
            small_costs::roots(plan)?;
            local_costs::cells(plan)?;
            local_costs::lookups(plan)?;
            runtime::compare(plan)?;
            rivals::compare(plan)
        }
        Benchmark::Untouched { feature } => untouched::run(plan, feature),
        Benchmark::Dying { feature } => dying::run(plan, feature),
        Benchmark::DyingRun(run) => run.here(),
        Benchmark::SharedWork { work } => shared_work::run(plan, work),
        Benchmark::Fill => fill::run(plan),
        Benchmark::Growth(options) => growth::run(plan, options),
        Benchmark::Floor => floor::run(plan),
        Benchmark::OldData => old_generation::data(plan),
        Benchmark::Workers => workers::run(plan),
        Benchmark::Heaps => small_costs::heaps(plan),
        Benchmark::Roots => small_costs::roots(plan),
        Benchmark::Runtime => runtime::compare(plan),
        Benchmark::Cells => local_costs::cells(plan),
        Benchmark::Lookups => local_costs::lookups(plan),
        Benchmark::Rivals => rivals::compare(plan),
        Benchmark::Rival { rival, workload } => rivals::run_one(rival, workload, plan.scale),
    }
}
