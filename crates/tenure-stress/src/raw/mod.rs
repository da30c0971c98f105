//! Random programs over the raw API and over the C API, which differ only in their [`Binding`].
//!
//! - A round draws its types (`forms`) and its encoding of tagged words.
//! - Each graph has a mutator of its own, and roots in handles, in a frame and behind a callback. Threads take turns at
//!   the graphs, so mutators wander between threads.
//! - Between turns, new threads visit a graph and exit without detaching, and the process forks. The child goes on with
//!   the graph that its thread had, whatever the other threads were doing.

#![allow(unsafe_code)]

mod forms;
mod tagging;

mod binding;
mod c;
mod rust;

mod model;
mod object;
mod roots;

mod graph;

mod audit;
mod steps;

#[cfg(unix)]
mod fork;
mod threads;

pub use c::CMutator;
pub use rust::RustMutator;
pub use tagging::Tagging;
pub use threads::run;
