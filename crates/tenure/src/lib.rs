//! A precise, moving, generational garbage collector for language runtimes, behind a safe API.
//!
//! ```
//! use tenure::{Field, Heap, Trace};
//!
//! #[derive(Trace)]
//! struct Node<'m> {
//!     value: i64,
//!     next: Field<'m, Node<'m>>,
//! }
//!
//! let heap = Heap::builder().max_heap(256 << 20).build()?;
//! let m = &mut heap.attach()?;
//!
//! let tail = m.alloc(Node { value: 1, next: Field::null() });
//! let head = m.alloc(Node { value: 2, next: Field::new(m, tail) });
//! let list = m.root(head);
//!
//! m.safepoint()?; // Objects may move here, so `head` and `tail` no longer compile.
//! assert_eq!(list.get(m).next.get(m).unwrap().value, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! One rule carries it: **objects move only while every [`Mutator`] is parked or inside a call that takes
//! `&mut Mutator`, and every [`Gc`] borrows `&Mutator`.** The borrow checker then proves that no reference is stale.
//!
//! | To | Use |
//! |---|---|
//! | put a type in the heap | [`#[derive(Trace)]`](derive@Trace), [`Untraced`], [`ThreadBound`] |
//! | refer to an object | [`Gc`], [`NarrowGc`], or a [`Packed`] value |
//! | change an object | [`Field`], [`NarrowField`], [`PackedField`], [`OnceField`], [`Cell`], [`Lock`] |
//! | host a runtime of one thread | [`local`] |
//! | keep many things | [`collections`], [`Mutator::copy_fields`], [`Mutator::fill_fields`] |
//! | keep something across a collection | [`Root`], [`keep!`] |
//! | hold an object weakly | [`Weak`], [`WeakField`], [`Soft`], [`Ephemeron`], [`ClearedQueue`], [`FinalizationQueue`] |
//! | work with memory elsewhere | [`Pinned`], [`External`] |
//! | wait, or move between threads | [`Mutator::blocking`], [`Mutator::lock`], [`Parked`] |
//! | describe types at run time, or generate code | [`raw`] |
//! | watch the collector | [`events`], [`Heap::statistics`], [`HeapBuilder::flag`] |
//! | see what the heap holds | [`Mutator::histogram`], [`Mutator::dump_heap`] |
//! | find what allocates, and why an object is alive | [`profile`], [`Mutator::path_to`] |

// The derives name this crate as its users do.
extern crate self as tenure;

// Each module uses only those before it.
mod small;

mod os;

mod address;
mod average;
mod sync;

pub mod events;
#[cfg(feature = "fault-injection")]
#[doc(hidden)]
pub mod faults;
#[cfg(not(feature = "fault-injection"))]
mod faults;
pub mod profile;

mod options;

mod error;

mod object;

mod memory;

mod mutator;

mod collect;

mod checking;
mod g1;
mod parallel;

mod inspect;

mod heap;

mod api;

pub mod raw;

/// For `wasm32-unknown-unknown`, where only the host can tell the time.
#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
pub mod clock {
    pub use crate::os::hosted::{now, set_clock};
}

pub use api::{
    AnyField, Cell, ClearedQueue, DynObject, Ephemeron, External, Field, FinalizationQueue, Gc, GcRoot, Heap,
    HeldDrops, Int48, Lock, LockGuard, Mutator, Narrow, NarrowField, NarrowGc, Object, OnceField, Opaque, Pack, Packed,
    PackedField, Parked, Pinned, PinnedBuffer, Plain, Root, Soft, Tailed, TailedStr, ThreadBound, ThreadData, Untraced,
    Weak, WeakField, Wide, Width, collections, local,
};
pub use error::{AlreadyActive, BuildError, OutOfMemory, SafepointTimedOut};
pub use inspect::histogram::{Histogram, TypeCount};
pub use inspect::path::{PathStep, RootPath};
pub use object::{Shape, Trace, Tracer};
pub use options::{Collector, HeapBuilder, OptionError};
pub use tenure_derive::{Pack, Trace};

/// What the macros expand to, and what the C library needs beyond `raw`. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::api::derive::*;
    pub use crate::api::{Class, Payload, Pointee, dyn_payload};
    pub use crate::object::{Member, Outline};
    // For the playground.
    pub use crate::inspect::region_map::RegionMap;
    // For the C library.
    pub use crate::mutator::CallbackThread;
    #[cfg(windows)]
    pub use crate::os::is_process_ending;
    pub use crate::os::{has_race_detector, is_on_own_stack, lasting, stay_loaded, thread_key, without_cancellation};
    pub use crate::sync::fatal;

    /// # Safety
    /// The context is that of a mutator whose heap lasts for `'a`.
    pub unsafe fn callback_thread_of<'a>(context: *mut crate::raw::Context) -> &'a CallbackThread {
        // SAFETY: by the caller.
        unsafe { &(*context.cast::<crate::mutator::Local>()).callback_thread }
    }
}
