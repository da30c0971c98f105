//! The names that the JVM's tools know pauses by.

use crate::events::{Cause, PauseKind};
use crate::options::Collector;

/// The JDK's name for a cause where one fits, and otherwise one in the same style.
pub(super) fn cause_name(collector: Collector, kind: PauseKind, cause: Cause) -> &'static str {
    let (g1, full) = (collector == Collector::G1, kind == PauseKind::Full);
    match cause {
        Cause::Allocation | Cause::EvacuationFailure if g1 && full => "G1 Compaction Pause",
        Cause::Allocation if g1 => "G1 Evacuation Pause",
        Cause::Allocation => "Allocation Failure",
        Cause::LargeAllocation if g1 => "G1 Humongous Allocation",
        Cause::LargeAllocation => "Large Allocation",
        Cause::DirtyCards => "Dirty Cards",
        Cause::ExternalMemory => "External Memory",
        Cause::Requested => "System.gc()",
        Cause::EvacuationFailure => "Promotion Failure",
        Cause::LastResort => "Last ditch collection",
        Cause::Marking => "G1 Marking",
        Cause::Stress if full => "FullGCAlot",
        Cause::Stress => "ScavengeAlot",
        Cause::Idle if g1 => "G1 Periodic Collection",
        Cause::Idle => "Periodic Collection",
        Cause::Inspection => "Heap Inspection Initiated GC",
    }
}
