//! The virtual machine, in two layers that follow Tenure's one rule.
//!
//! The inner layer (`execute`, `machine`, `stack`) takes `&'m Mutator`. It cannot collect, so it holds plain
//! references. When it needs a collection or a wait, it leaves its state in the [`Machine`] and returns a [`Pause`].
//! The outer layer (`thread`) takes `&mut Mutator`, holds the machine in a `Root`, and does what the pause asks.

mod code;
mod execute;
mod machine;
mod profile;
mod stack;
mod thread;

pub use code::{ARGUMENTS, Code, Global, Op, PROCEDURE, Place, Register, Signature, outcome};
pub use machine::{Image, Machine, Pause};
pub use stack::Continuation;
pub use thread::{Epilogue, Runtime, Thread};
