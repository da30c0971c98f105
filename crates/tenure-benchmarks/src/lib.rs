//! Runs the samples of the README and of the manual as doctests. Those pages lie outside every published package, so
//! they are included from this one, which is not published. The benchmarks are in the binary.

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
mod embedding {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-runtimes.md")]
mod rust_runtimes {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/observing.md")]
mod observing {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/leaks.md")]
mod leaks {}
