//! The public API, as a program sees it. Every test runs under both collectors, unless it is about one of them.

mod hprof;
mod support;

mod alignment;
mod bulk;
mod checking;
mod collections;
mod compaction;
#[cfg(not(target_arch = "wasm32"))]
mod compile_fail;
mod conservative;
mod costs;
mod cycles;
mod derive;
mod false_exhaustion;
mod finalization;
#[cfg(target_os = "linux")]
mod footprint;
#[cfg(unix)]
mod fork;
mod g1;
#[cfg(any(target_os = "linux", windows))]
mod giving_back;
mod growth;
mod held_drops;
mod inspection;
mod jvm_flags;
mod kit;
#[cfg(target_arch = "wasm32")]
mod linear_memory;
mod local;
mod locks;
#[cfg(any(unix, windows))]
mod log_files;
mod no_flags;
mod objects;
mod observing;
mod other_crates;
mod out_of_memory;
mod owned_memory;
mod paths;
mod patterns;
mod pins;
#[cfg(tenure_asan)]
mod poisoning;
mod pretenuring;
mod profiling;
mod raw;
mod roots;
mod sizing;
mod starvation;
mod thread_bound;
mod threads;
mod weak;
#[cfg(windows)]
mod windows;
