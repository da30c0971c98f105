//! A precise, moving, generational garbage collector for language runtimes.

pub mod events;
