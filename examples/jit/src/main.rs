//! The binary-trees workload, compiled by Cranelift: how a JIT uses Tenure.
//!
//! - `emit` has the contract's sequences: allocation, both barriers and the poll.
//! - `program` builds the workload's functions from them, and compiles them.
//! - `runtime` has what generated code calls, and finds its roots by Cranelift's stack maps.
//!
//! Usage: `tenure-jit-example [--scale K] [FLAGS]`. It prints one line of JSON, as `tenure bench --json` does.

mod emit;
mod program;
mod runtime;

use std::time::Instant;

use anyhow::{Context as _, Result, bail};
use tenure::raw::{self, Handle, Layout, SlotKind, Type};
use tenure::{Heap, HeapBuilder, Mutator};

use crate::program::{CURRENT, HOLDER_SIZE, LEFT, NODE_SIZE, Program, RIGHT};
use crate::runtime::Machine;

const MIN_DEPTH: u64 = 4;
const MAX_DEPTH: f64 = 20.0;
const SEED: u64 = 42;
/// The size of the warm-up run, as a share of the timed run.
const WARMUP_SHARE: f64 = 0.1;

fn main() -> Result<()> {
    let (mut builder, mut scale) = (Heap::builder(), 1.0);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        if HeapBuilder::is_flag(&argument) {
            builder = builder.flag(&argument)?;
        } else if argument == "--scale" {
            let value = arguments.next().and_then(|value| value.parse().ok());
            scale =
                value.filter(|&k: &f64| k > 0.0 && k <= 1e6).context("--scale needs a number above 0, up to 1e6")?;
        } else {
            bail!("unknown argument `{argument}`; usage: tenure-jit-example [--scale K] [FLAGS]");
        }
    }

    let heap = builder.build()?;
    let node = Layout::fixed("Node", NODE_SIZE as usize);
    let node = heap.define_type(node.slot(LEFT as usize, SlotKind::Narrow).slot(RIGHT as usize, SlotKind::Narrow))?;
    let holder = heap.define_type(Layout::fixed("Holder", HOLDER_SIZE).slot(CURRENT as usize, SlotKind::Narrow))?;
    let program = Program::compile(node)?;
    let m = &mut heap.attach()?;

    run(m, &program, holder, scale * WARMUP_SHARE)?;
    m.collect();
    let start = Instant::now();
    let checksum = run(m, &program, holder, scale)?;
    let seconds = start.elapsed().as_secs_f64();
    println!(r#"{{"workload":"binary-trees","scale":{scale},"checksum":"{checksum:016x}","seconds":{seconds:.4}}}"#);
    Ok(())
}

/// A stretch tree, then a long-lived tree beside many short-lived ones of growing depth.
fn run(m: &mut Mutator, program: &Program, holder_type: &Type, scale: f64) -> Result<u64> {
    let max_depth = ((MAX_DEPTH + scale.log2()).round() as u64).max(MIN_DEPTH);
    let (mut holder, mut long_lived) = (Handle::new(m), Handle::new(m));
    let mut machine = Machine::new(m, program.stack_maps.clone());
    let mut state = SEED;
    let mut random = || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(state)
    };
    let mut checksum = 0u64;
    let mut fold = |value: u64| checksum = checksum.wrapping_mul(0x100_0000_01b3).wrapping_add(value);

    // SAFETY: the types and the code are for this heap, and every reference is read from its handle as it is passed.
    unsafe {
        let object = raw::allocate(machine.mutator, holder_type, 0)?;
        holder.set(machine.mutator, Some(object));
        let build_and_drop = |machine: &mut Machine, depth, item| {
            let holder = holder.get(machine.mutator);
            (program.build_and_drop)(machine.enter(), holder, depth, item)
        };

        fold(build_and_drop(&mut machine, max_depth + 1, random()));
        let tree = (program.build)(machine.enter(), max_depth, random());
        long_lived.set(machine.mutator, tree);
        for depth in (MIN_DEPTH..=max_depth).step_by(2) {
            for _ in 0..1u64 << (max_depth - depth + MIN_DEPTH) {
                fold(build_and_drop(&mut machine, depth, random()));
            }
        }
        let tree = long_lived.get(machine.mutator);
        fold((program.digest)(machine.enter(), tree));
    }
    Ok(mix(checksum))
}

/// SplitMix64's output function.
fn mix(z: u64) -> u64 {
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
