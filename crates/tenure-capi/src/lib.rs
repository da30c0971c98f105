//! `libtenure`: the Tenure garbage collector as a C library.
//!
//! `include/tenure.h` is the interface and its reference; `docs/c-and-jits.md` is the manual. This crate has no Rust
//! API. Every exported function runs inside `error::guard`, so that no panic leaves it and `errno` stays as it was, and
//! trusts its caller for one
//! thing: that a pointer which is not null is what the header says it is.

mod binding;
mod error;
mod events;
mod exit;
mod heap;
mod inspect;
mod mutator;
mod objects;
mod profile;
mod roots;
mod slots;
mod types;

/// A `tenure_heap` for a heap that was built in Rust, which lets `tenure stress` watch it and inject faults.
#[doc(hidden)]
pub fn adopt(heap: tenure::Heap) -> *mut std::ffi::c_void {
    Box::into_raw(Box::new(heap)).cast()
}
