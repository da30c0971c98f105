//! An R7RS Scheme on Tenure's safe API: the reference embedding.
//!
//! ```
//! use tenure_scheme::{Scheme, Source};
//!
//! let heap = tenure::Heap::builder().max_heap(32 << 20).build()?;
//! let program = Source::new("sum.scm", "(exit (apply + (map square '(1 2 3))))");
//! assert_eq!(Scheme::new(&heap).run([program])?, 14);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To learn the API from the source, read `value/mod.rs` (objects and NaN-boxed values), `vm/thread.rs` (roots,
//! safepoints, blocking, out of memory), `vm/execute.rs` (a loop that cannot collect), `symbols.rs` (a weak table) and
//! `port.rs` (finalization and external memory).

#![forbid(unsafe_code)]

// Each module uses only those before it.
mod clock;
mod error;
mod libraries;
mod number;

mod datum;
mod source;
mod sync;

mod port;
mod symbols;

mod context;
mod reader;

mod value;

mod printer;
mod to_heap;

mod primitives;

mod expand;

mod compile;

mod vm;

mod scheme;

pub use crate::error::Error;
pub use crate::scheme::Scheme;
pub use crate::source::Source;
