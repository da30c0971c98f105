//! Seeded random programs over Tenure's APIs, checked against an independent model: the engine of `tenure stress`.
//! It follows the collector's internals, so it is a part of that program, and no API.
//!
//! A [`Round`] is one heap, with settings drawn from a seed, and one program on it.
//!
//! - The program keeps several *graphs*. Each is a set of roots into the heap, beside a *model* of the same objects in
//!   plain Rust. Threads take turns at a graph, and make every change to both.
//! - Every reference that a step follows is compared with the model. From time to time an *audit* compares them all,
//!   and judges the weak references, finalizers and drops by what the model says is reachable.
//! - The programs in `safe` use the safe API, those in `local` a local heap, and those in `raw` the raw API or the C API.
//!
//! ```
//! let round = tenure_stress::Round::new(7, Some(1), &["-Xmx2m".into()]);
//! let outcome = round.run(None)?;
//! assert!(outcome.counts.iter().any(|&(name, count)| name == "audit" && count > 0));
//! # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
//! ```

#![deny(unsafe_code)]

#[cfg(feature = "fault-injection")]
mod faults;
mod mood;
mod slab;
mod tally;
mod watchdog;

mod program;

mod large;
mod symbols;

mod local;
mod raw;
mod safe;

mod round;

pub use round::{Api, Outcome, Round};
