//! The API for virtual machines that describe their types at run time, or that generate machine code.
//!
//! It shares heaps, mutators, safepoints, finalization and hashing with the safe API, but no compiler checks its rules:
//!
//! 1. **References go stale.** A [`Ref`] is valid until its thread next passes `&mut Mutator` to anything. To outlast
//!    that, it must be in a [`Handle`], in a [`Frame`], in a slot that a [`RootCallback`] reports, or in an object that
//!    one of those reaches. With [conservative roots](crate::HeapBuilder::conservative_roots), any local will do too.
//! 2. **Slots hold null, or a valid reference of their own heap,** at every such call. A wide or tagged one may also
//!    point outside every heap, at a static object for instance, and is then left alone.
//! 3. **Stores run the barriers:** [`store`], [`store_narrow`] and [`store_tagged`]. Only the first store to a slot of
//!    a new object may be a plain one, before any call that may collect and before the object is shared. Roots need no
//!    barrier.
//!
//! [`check_roots_and_barriers`](crate::HeapBuilder::check_roots_and_barriers) finds the places that break them.
//!
//! Unlike [`Mutator::alloc`](crate::Mutator::alloc), [`allocate`] may collect. [`try_allocate`] never does.
//!
//! ```
//! use std::mem::offset_of;
//! use tenure::Heap;
//! use tenure::raw::{self, Handle, Layout, Ref, SlotKind};
//!
//! #[repr(C)]
//! struct Pair {
//!     header: u64,
//!     value: i64,
//!     next: Option<Ref>,
//! }
//!
//! let heap = Heap::builder().build()?;
//! let layout = Layout::fixed("Pair", size_of::<Pair>()).slot(offset_of!(Pair, next), SlotKind::Wide);
//! let pair_type = heap.define_type(layout)?;
//! let m = &mut heap.attach()?;
//!
//! let mut list = Handle::new(m);
//! for value in 1..=3 {
//!     // SAFETY: the type is of this heap, and the list is read after the allocation, which may have moved it.
//!     unsafe {
//!         let pair = raw::allocate(m, pair_type, 0)?;
//!         (*pair.as_ptr::<Pair>()).value = value;
//!         (*pair.as_ptr::<Pair>()).next = list.get(m);
//!         list.set(m, Some(pair));
//!     }
//! }
//! m.collect();
//! // SAFETY: the handle holds a pair.
//! assert_eq!(unsafe { (*list.get(m).unwrap().as_ptr::<Pair>()).value }, 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Generated code does the same inline, through a [`Context`] and the offsets in [`CONTRACT`].

mod access;
mod allocate;
mod contract;
mod copy;
mod layout;
mod owned;
mod reference;
mod roots;
mod slot_layout;
mod slots;
mod types;
mod walk;

pub use access::{
    after_store, before_store, before_weak_load, compress, expand, load, load_narrow, load_tagged, store, store_narrow,
    store_tagged, weak_key,
};
pub use allocate::{allocate, allocate_bytes, try_allocate, try_allocate_bytes};
pub use contract::{CONTRACT, Context, Contract, context, log_card, log_overwritten, log_owned, own_frames};
pub use copy::{copy, copy_elements};
pub use layout::{Layout, LayoutError, Strength};
pub use owned::{Owner, write_owned};
pub use reference::{HasReferences, Ref, pin, unpin};
pub use roots::{Frame, Handle, RootCallback, path_to, set_native_stack, with_frame};
pub use slot_layout::SlotLayout;
pub use slots::{Scanner, SlotKind, Tags};
pub use types::Type;
pub use walk::walk;
