//! binary-trees and splay under `Box`, `Rc` and `gc-arena`, against `tenure bench`.
//!
//! Every run has a process of its own and a warm-up at a tenth of its size, and all must reach the same checksum. The
//! rivals use the system's allocator and have no limit; Tenure has the heap that `tenure bench` gives it.

mod arena;
mod boxed;
mod counted;
mod shared_splay;
mod workloads;

use std::env::{self, consts::EXE_SUFFIX};
use std::hint::black_box;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::measure::{Plan, median, print_table, time};
use workloads::{binary_trees, splay};

/// The workloads' scale at a `--scale` of 1. At full size the rivals take minutes.
const SHARE: f64 = 0.125;

#[derive(Clone, Copy, ValueEnum)]
pub enum Rival {
    Box,
    Rc,
    GcArena,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    BinaryTrees,
    Splay,
}

/// The part of a line of `tenure bench --json` that the rivals print too.
#[derive(Serialize, Deserialize)]
struct Figures {
    checksum: String,
    seconds: f64,
}

fn checksum(rival: Rival, workload: Workload, scale: f64) -> u64 {
    match (workload, rival) {
        (Workload::BinaryTrees, Rival::Box) => binary_trees(boxed::Forest::default(), scale),
        (Workload::BinaryTrees, Rival::Rc) => binary_trees(counted::Forest::default(), scale),
        (Workload::BinaryTrees, Rival::GcArena) => binary_trees(arena::Forest::default(), scale),
        (Workload::Splay, Rival::Box) => splay(boxed::Splay::default(), scale),
        (Workload::Splay, Rival::Rc) => splay(counted::Splay::default(), scale),
        (Workload::Splay, Rival::GcArena) => splay(arena::Splay::default(), scale),
    }
}

pub fn run_one(rival: Rival, workload: Workload, scale: f64) -> anyhow::Result<()> {
    black_box(checksum(rival, workload, scale / 10.0));
    let mut result = 0;
    let seconds = time(|| result = checksum(rival, workload, scale));
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&Figures { checksum: format!("{result:016x}"), seconds })?)?)
}

fn run_child(command: &mut Command) -> anyhow::Result<Figures> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed ({})", output.status);
    serde_json::from_slice(&output.stdout).with_context(|| format!("{command:?} printed no figures"))
}

pub fn compare(plan: Plan) -> anyhow::Result<()> {
    let this = env::current_exe().context("cannot find this program's own file")?;
    let tenure = this.with_file_name(format!("tenure{EXE_SUFFIX}"));
    ensure!(tenure.is_file(), "{} is missing; build tenure-cli with the same profile", tenure.display());
    let scale = plan.scale * SHARE;
    for workload in ["binary-trees", "splay"] {
        let entrants = [
            ("Tenure, G1", &tenure, ["bench", "--json", "-XX:+UseG1GC"].as_slice()),
            ("Tenure, Parallel", &tenure, &["bench", "--json", "-XX:+UseParallelGC"]),
            ("Box", &this, &["rival", "box"]),
            ("Rc", &this, &["rival", "rc"]),
            ("gc-arena", &this, &["rival", "gc-arena"]),
        ];
        let (mut rows, mut agreed) = (Vec::new(), None);
        for (name, program, arguments) in entrants {
            let mut command = Command::new(program);
            command.args(arguments).arg(workload).arg(format!("--scale={scale}"));
            let runs = (0..plan.repeats()).map(|_| run_child(&mut command)).collect::<anyhow::Result<Vec<_>>>()?;
            for Figures { checksum, .. } in &runs {
                let agreed = agreed.get_or_insert_with(|| checksum.clone());
                ensure!(checksum == agreed, "{name} ended {workload} with the checksum {checksum}, not {agreed}");
            }
            rows.push((name, median(runs.iter().map(|run| run.seconds))));
        }
        print_table(&format!("{workload} at scale {scale}, checksum {}", agreed.unwrap_or_default()), &rows)?;
    }
    Ok(())
}
