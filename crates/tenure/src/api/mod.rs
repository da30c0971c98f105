//! The safe API.

mod alloc;
mod cell;
mod dyn_object;
mod external;
mod field;
mod finalize;
mod gc;
mod heap;
mod lock;
mod mutator;
mod packed;
mod pin;
mod root;
mod std_types;
mod weak;

pub use cell::{Cell, Plain};
pub use dyn_object::{DynObject, dyn_payload};
pub use external::External;
pub use field::{Field, Narrow, NarrowField, Wide, Width};
pub use finalize::FinalizationQueue;
pub use gc::{Gc, Object, Opaque, Pointee, Tailed};
pub use heap::Heap;
pub use lock::{Lock, LockGuard};
pub use mutator::{Mutator, Parked};
pub use packed::{Class, Int48, Pack, Packed, PackedField, Payload};
pub use pin::{Pinned, PinnedBuffer};
pub use root::{GcRoot, Root};
pub use std_types::Untraced;
pub use weak::{Ephemeron, Soft, Weak};
