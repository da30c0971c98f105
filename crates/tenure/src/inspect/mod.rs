//! Ways to see inside a heap.

pub(crate) mod counters;
pub(crate) mod dump;
pub(crate) mod facts;
pub(crate) mod histogram;
pub(crate) mod log;
mod names;
pub(crate) mod path;
pub(crate) mod profiler;
pub(crate) mod region_map;
#[cfg(test)]
mod samples;
#[cfg(feature = "tracing")]
pub(crate) mod trace_events;
pub(crate) mod verify;
pub(crate) mod walk;
