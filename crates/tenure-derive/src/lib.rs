//! The derive macros of the Tenure garbage collector. Use them through the `tenure` crate.

mod generics;
mod pack;
mod trace;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Lets a struct or an enum live in the heap or in a root. Every field must be `Trace` too.
///
/// - The type has at most one lifetime: that of its heap references.
/// - A type parameter is traced, unless it is bounded by `'static`. Put a traced parameter's other bounds on the
///   type's `impl` blocks rather than on the type.
/// - A type with the lifetime or a traced parameter cannot implement `Drop`, which would see stale references. Its
///   fields can.
#[proc_macro_derive(Trace)]
pub fn derive_trace(input: TokenStream) -> TokenStream {
    trace::expand(&parse_macro_input!(input as DeriveInput)).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets an enum of floats, integers, immediates and references be packed into one word.
#[proc_macro_derive(Pack)]
pub fn derive_pack(input: TokenStream) -> TokenStream {
    pack::expand(&parse_macro_input!(input as DeriveInput)).unwrap_or_else(Error::into_compile_error).into()
}
