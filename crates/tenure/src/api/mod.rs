//! The safe API.

mod alloc;
mod bulk;
mod cell;
pub mod collections;
pub mod derive;
mod dyn_object;
mod external;
mod field;
mod finalize;
mod gc;
mod heap;
mod held_drops;
mod inspect;
mod lock;
mod mutator;
#[cfg(any(feature = "hashbrown", feature = "indexmap", feature = "smallvec"))]
mod other_crates;
mod packed;
mod pin;
mod root;
mod std_types;
mod thread_bound;
mod weak;

pub use bulk::AnyField;
pub use cell::{Cell, Plain};
pub use dyn_object::{DynObject, dyn_payload};
pub use external::External;
pub use field::{Field, Narrow, NarrowField, Wide, Width};
pub use finalize::FinalizationQueue;
pub use gc::{Gc, Object, Opaque, Pointee, Tailed};
pub use heap::Heap;
pub use held_drops::HeldDrops;
pub use lock::{Lock, LockGuard};
pub use mutator::{Mutator, Parked};
pub use packed::{Class, Int48, Pack, Packed, PackedField, Payload};
pub use pin::{Pinned, PinnedBuffer};
pub use root::{GcRoot, Root};
pub use std_types::Untraced;
pub use thread_bound::{ThreadBound, ThreadData};
pub use weak::{Ephemeron, Soft, Weak};
