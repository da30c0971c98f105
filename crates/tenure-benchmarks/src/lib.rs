//! Runs the samples of `docs/embedding.md` as doctests. The page lies outside every published package, so it is
//! included from this one, which is not published. The benchmarks are in the binary.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
mod embedding {}
