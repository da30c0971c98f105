//! What a thread needs in order to run on the heap: its allocation buffer, barriers, safepoints and roots.

mod active;
mod allocate;
mod announcements;
mod barrier;
mod chunks;
mod credit;
mod external;
mod finalizers;
mod fork;
mod latch;
mod local;
mod mailbox;
#[cfg(all(test, loom))]
mod models;
mod native_stack;
mod new_arrays;
mod owner;
mod pins;
mod pretenure;
#[cfg(test)]
mod properties;
mod root_table;
mod roots;
mod safepoint;
mod sampler;
mod snapshot;
mod tlab;
mod tlab_sizing;
mod weak_tables;
mod world;

pub(crate) use active::Active;
pub(crate) use allocate::{Allocator, CREDIT, Grant};
pub(crate) use announcements::Announcements;
pub(crate) use barrier::Barrier;
pub(crate) use chunks::Chunks;
pub(crate) use credit::SpareCredits;
pub(crate) use finalizers::{Finalizable, QueueId, ReadyQueue};
pub use fork::CallbackThread;
pub(crate) use latch::WalkNumber;
pub(crate) use local::{Local, Logs};
pub(crate) use mailbox::Mailbox;
pub(crate) use new_arrays::dirty_cards_of;
pub(crate) use owner::{Admission, Home};
pub(crate) use root_table::{RootBlock, RootNode, RootValue};
pub(crate) use roots::{Reporter, Rooted};
pub(crate) use safepoint::{Stop, Stopped};
pub(crate) use sampler::NewSample;
pub(crate) use tlab::Tlab;
pub(crate) use tlab_sizing::{GlobalTlabStats, Interval};
pub(crate) use weak_tables::WeakTables;
pub(crate) use world::World;

/// Proof that every other mutator is stopped. Functions that may run only in a pause take it.
pub(crate) type Pause<'a> = Stopped<'a, Local>;
