//! The primitives of the protocols that have loom models: the standard library's, or loom's in a test build with
//! `--cfg loom`. So the models run the real code.

#[cfg(all(test, loom))]
pub(crate) use super::loom::*;
#[cfg(not(all(test, loom)))]
pub(crate) use {
    super::{lock, lock_unshielded},
    std::sync::atomic as mapped,
    std::sync::{Condvar, Mutex, atomic},
    std::thread::yield_now,
};

/// Whether this build runs the models, which need no spinning and small buffers.
pub(crate) const IS_MODEL: bool = cfg!(all(test, loom));
