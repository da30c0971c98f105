//! The workloads. Each makes the same objects and stores as its Java twin in `benchmarks/hotspot`, in the same
//! order, and so reaches the same checksum.
//!
//! - Every reference in an object is a `NarrowField`, as the JVM's are compressed. What a Java constructor stores goes
//!   through `NarrowField::new`, and every later store through `set`. A field of the Java workload object that is
//!   written during the run is a field of a heap object here too.
//! - Between two polls a workload allocates less than `Mutator::CREDIT`, so `alloc` cannot fail and exhaustion
//!   arrives as an error from `safepoint`. Arrays that may be larger go through `retry`.
//! - Loops that only read poll as well, so that they do not hold up another thread's pause.

pub mod binary_trees;
pub mod buffers;
mod bytes;
pub mod churn;
pub mod gcbench;
pub mod generations;
pub mod interning;
pub mod lru;
mod numbers;
mod polling;
pub mod rewire;
pub mod ring;
pub mod shapes;
pub mod splay;
mod text;
mod tree;

use tenure::{Gc, Mutator, NarrowField, Object, OutOfMemory};

use super::stalls::Stalls;
use numbers::Checksum;
pub use numbers::{Scale, SplitMix64};

/// One thread's share of one run: builds the live set, does the work and folds what it reads into a checksum.
pub type Body = fn(&mut Mutator, SplitMix64, Scale) -> Result<Outcome, OutOfMemory>;

/// What a [`Body`] found.
pub struct Outcome {
    pub checksum: u64,
    /// Measured by the latency workloads only.
    pub stalls: Option<Stalls>,
}

impl Outcome {
    fn new(checksum: Checksum, stalls: Option<Stalls>) -> Self {
        Self { checksum: SplitMix64::mix(checksum.value()), stalls }
    }
}

/// An array of references.
type Array<'m, T> = Gc<'m, [NarrowField<'m, T>]>;

fn null_array<'m, T: ?Sized + Object<'m>>(m: &'m Mutator, length: usize) -> Result<Array<'m, T>, OutOfMemory> {
    m.try_alloc_slice(length, |_| NarrowField::null())
}

/// Reads a field that the workload knows not to be null.
#[inline(always)]
fn follow<'m, T: ?Sized + Object<'m>>(m: &'m Mutator, field: &NarrowField<'m, T>) -> Gc<'m, T> {
    field.get(m).expect("the workload has stored a reference here")
}
