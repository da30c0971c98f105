//! Random programs over the raw API and over the C API, which differ only in their [`Binding`].
//!
//! - A round draws its types (`forms`) and its encoding of tagged words.
//! - Each graph has a mutator of its own, and roots in handles, in a frame and behind a callback. Threads take turns at
//!   the graphs, so mutators wander between threads.
//! - With conservative roots, a graph also has `words` on the stack, true and false. Any of them may keep a dead object
//!   alive, so an audit then asks only that the living are intact.
//! - Between turns, new threads visit a graph and exit without detaching, and the process forks. The child goes on with
//!   the graph that its thread had, whatever the other threads were doing.

#![allow(unsafe_code)]

mod forms;
mod parts;
mod resources;
mod tagging;

mod binding;
#[cfg(not(target_arch = "wasm32"))]
mod c;
#[cfg(not(target_arch = "wasm32"))]
mod header;
mod rust;

mod model;
mod object;
mod registers;
mod roots;
mod words;

mod access;
mod graph;
mod spelling;

mod ambiguous;
mod audit;
mod steps;

#[cfg(unix)]
mod fork;
mod threads;

#[cfg(not(target_arch = "wasm32"))]
pub use c::CMutator;
pub use rust::RustMutator;
pub use tagging::Tagging;
pub use threads::run;
