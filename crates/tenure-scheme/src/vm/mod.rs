//! The virtual machine, in two layers that follow Tenure's one rule.
//!
//! The inner layer (all but `thread`) takes `&'m Mutator`. It cannot collect, so it holds plain references. When it
//! needs a collection or a wait, it leaves its state in the `Machine` and returns a `Request`. The outer layer
//! (`thread`) takes `&mut Mutator`, holds the machine in a `Root`, and does what was asked.

// Each module uses only those before it.
mod frame;

mod machine;

mod stack;

mod profile;
mod raise;

mod control;

mod call;
mod execute;

mod step;

pub mod thread;
