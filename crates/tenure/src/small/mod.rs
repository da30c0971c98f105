//! What keeps a WebAssembly module small.
//!
//! A *small build* is one for wasm32 that is not optimised for speed. `build.rs` sets `cfg(tenure_small)` for it. It
//! does what any other build does, but leaves inlining to the compiler, shares code among types, and lets the linker drop
//! the parts that a program cannot turn on. In other builds, all that is here comes down to the standard library's own.
//!
//! The constructors of a heap's large parts are never inlined, since that would spell out each move of them field by field.

mod into_vec;
pub(crate) mod optional;
mod ordered_map;
pub(crate) mod sort;

pub(crate) use into_vec::IntoVec;
pub(crate) use ordered_map::{Key, OrderedMap};

/// Whether this is a small build.
pub(crate) const IS_SMALL: bool = cfg!(tenure_small);

/// Whether no two mutators are ever active at once. With one thread, that would take catching the panic of one that is
/// displaced (see `mutator::active`). Unit tests have other ways.
pub(crate) const IS_ALONE: bool = IS_SMALL && cfg!(panic = "abort") && !cfg!(test);

/// `assert!`, for the library's own invariants. Formatting their figures takes some KiB, so a small build without debug
/// assertions gives only the place.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if $crate::small::IS_SMALL && !cfg!(debug_assertions) {
            assert!($condition, "an invariant is broken")
        } else {
            assert!($condition, $($message)+)
        }
    };
}
pub(crate) use ensure;
