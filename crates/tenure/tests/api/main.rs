//! The public API, as a program sees it. Every test runs under both collectors, unless it is about one of them.

mod support;

mod first_heap;
