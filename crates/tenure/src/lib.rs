//! A precise, moving, generational garbage collector for language runtimes.

pub mod events;
mod inspect;
mod options;
mod os;

pub use options::{Collector, HeapBuilder, OptionError};
