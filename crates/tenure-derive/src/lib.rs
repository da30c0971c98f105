//! The derive macros of the Tenure garbage collector. Use them through the `tenure` crate.

mod fields;
mod generics;
mod pack;
mod recursion;
mod trace;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Lets a struct or an enum live in the heap or in a root.
///
/// - A field is `Trace`, or else `Send + Sync + 'static`, like a function pointer or another crate's type.
/// - The type has at most one lifetime: that of its heap references.
/// - A type parameter is traced if it has no bounds. One with bounds takes only arguments without references; to allow
///   both, put the bounds on the type's `impl` blocks.
/// - A type with the lifetime or a traced parameter cannot implement `Drop`, which would see stale references. Its
///   fields can.
/// - A type may own values of itself, in a `Box`, a `Vec` or a map.
///
/// | On a field | Says |
/// |---|---|
/// | `#[trace(skip)]` | It is `Send + Sync + 'static`, and is not looked into. A parameter that only such fields use is not traced. |
/// | `#[trace(recursive)]` | It owns a type that leads back to this one. Write it where the compiler finds a cycle in `SHAPE`. |
/// | `#[trace(recursive, local)]` | The same, and that type holds data for a local heap. |
#[proc_macro_derive(Trace, attributes(trace))]
pub fn derive_trace(input: TokenStream) -> TokenStream {
    trace::expand(&parse_macro_input!(input as DeriveInput)).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets an enum of floats, integers, immediates and references be packed into one word.
#[proc_macro_derive(Pack)]
pub fn derive_pack(input: TokenStream) -> TokenStream {
    pack::expand(&parse_macro_input!(input as DeriveInput)).unwrap_or_else(Error::into_compile_error).into()
}
