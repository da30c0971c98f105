//! What keeps a WebAssembly module small.
//!
//! A *small build* is one for wasm32 that is not optimised for speed. `build.rs` sets `cfg(tenure_small)` for it. It
//! does what any other build does, but leaves inlining to the compiler, shares code among types, and lets the linker drop
//! the parts that a program cannot turn on. In other builds, all that is here comes down to the standard library's own.
//!
//! The constructors of a heap's large parts are never inlined, since that would spell out each move of them field by field.

pub(crate) mod optional;
mod ordered_map;
pub(crate) mod sort;

pub(crate) use ordered_map::{Key, OrderedMap};

/// Whether this is a small build.
pub(crate) const IS_SMALL: bool = cfg!(tenure_small);
