//! What both collectors share: the workers, evacuation, marking, compaction, and the handling of weak references.

mod ages;
mod buffered;
mod card_scan;
mod collection;
mod compact;
mod destination;
mod evacuate;
mod evacuator;
mod forwarding;
mod graveyard;
mod ledger;
mod marker;
#[cfg(all(test, loom))]
mod models;
mod mover;
mod placement;
mod references;
mod retained;
mod sizing;
mod spill;
mod task;
mod tracing;
mod workers;

pub(crate) use ages::Tenuring;
pub(crate) use collection::{Collection, Collector, Engine, OldCollection, Shortfall};
pub(crate) use compact::Compaction;
pub(crate) use destination::{Destinations, Generation};
pub(crate) use evacuate::{Evacuated, Evacuation};
pub(crate) use graveyard::Graveyard;
pub(crate) use marker::{Findings, Marker, Marking};
pub(crate) use references::Reach;
pub(crate) use retained::repair;
pub(crate) use sizing::{HeapSizer, eden_for_work, smallest_eden};
pub(crate) use spill::Spill;
pub(crate) use task::Queues;
pub(crate) use tracing::{Tracing, run_together};
pub(crate) use workers::Workers;
