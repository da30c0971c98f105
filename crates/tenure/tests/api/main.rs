//! The public API, as a program sees it. Every test runs under both collectors, unless it is about one of them.

mod hprof;
mod support;

mod bulk;
mod collections;
mod first_heap;
mod inspection;
mod observing;
mod other_crates;
mod starvation;
mod thread_bound;
