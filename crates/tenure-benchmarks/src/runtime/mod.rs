//! The heap of a dynamic language, as Rust runtimes write it: enum values, hash tables, strings with `Drop`, closures
//! and host callbacks. The same programs run over Tenure's local types, `gc-arena` and `Rc<RefCell>`.
//!
//! All three use the same hasher, and none has a limit. The collectors get a chance after each step.

mod arena;
mod counted;
mod local;
mod programs;

use std::hint::black_box;

use anyhow::ensure;
use tenure::Collector;

use crate::measure::{Plan, median, print_table, time};
use programs::Program;

type Entrant = (&'static str, fn(Program, usize) -> anyhow::Result<i64>);

pub fn compare(plan: Plan) -> anyhow::Result<()> {
    let entrants: [Entrant; 4] = [
        ("Tenure, G1", |program, steps| local::run(Collector::G1, program, steps)),
        ("Tenure, Parallel", |program, steps| local::run(Collector::Parallel, program, steps)),
        ("gc-arena", |program, steps| Ok(arena::run(program, steps))),
        ("Rc<RefCell>", |program, steps| Ok(counted::run(program, steps))),
    ];
    for program in Program::ALL {
        let (steps, mut agreed, mut samples) = (plan.scaled(4000), None, entrants.map(|_| Vec::new()));
        for _ in 0..plan.repeats() {
            for ((name, run), samples) in entrants.iter().zip(&mut samples) {
                let mut result = Ok(0);
                samples.push(time(|| result = black_box(run(program, steps))));
                let checksum = result?;
                let agreed = *agreed.get_or_insert(checksum);
                ensure!(checksum == agreed, "{name} ended {program:?} with the checksum {checksum}, not {agreed}");
            }
        }
        let rows: Vec<_> =
            entrants.iter().zip(samples).map(|(entrant, samples)| (entrant.0, median(samples))).collect();
        print_table(&format!("{program:?}, {steps} steps"), &rows)?;
    }
    Ok(())
}
