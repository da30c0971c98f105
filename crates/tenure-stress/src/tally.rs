//! How often each thing happened in a round, as the heap's events and the program itself show it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tenure::events::{Cause, Event, PauseKind, PauseReport};

macro_rules! happenings {
    ($($(#[$only:meta])? $variant:ident $name:literal,)+) => {
        #[derive(Debug, Clone, Copy)]
        pub enum Happening { $($(#[$only])? $variant),+ }

        const NAMES: &[&str] = &[$($(#[$only])? $name),+];
    };
}

happenings! {
    SafeRound "round over the safe API",
    RawRound "round over the raw API",
    CRound "round over the C API",
    LocalRound "round over a local heap",
    Step "step",
    Audit "audit",
    ExactAudit "audit after a full collection",
    Compared "object compared with the model",
    Cleared "weak reference or ephemeron cleared",
    SoftCleared "soft reference cleared",
    Finalized "object finalized",
    Dropped "drop",
    Reservation "large reservation",
    OutOfMemory "out of memory",
    Handover "mutator moved to another thread",
    RawPin "pin through the raw or the C API",
    PinWithReferences "pin of an object with references",
    ExitAttached "thread that exits attached",
    #[cfg(unix)]
    Fork "fork",
    #[cfg(unix)]
    ForkInMarking "fork during marking",
    Pause "pause",
    Young "pause: young",
    ConcurrentStart "pause: concurrent start",
    Mixed "pause: mixed",
    Remark "pause: remark",
    Cleanup "pause: clean-up",
    Full "pause: full",
    Large "pause that leaves over 100 MiB in use",
    Shared "pause with several workers",
    QueueOverflow "pause with more to share than a queue holds",
    ForLargeAllocation "pause for a large allocation",
    ForDirtyCards "pause for dirty cards",
    ForExternalMemory "pause for external memory",
    AfterFailure "full collection after a failed evacuation",
    LastResort "last resort",
    EvacuationFailure "evacuation failure",
    InPlace "promotion in place",
    EagerReclaim "eager reclaim",
    StepInPause "marking step inside a pause",
    CycleAborted "marking cut short",
    SafepointTimedOut "safepoint timed out",
}

pub struct Tally {
    counts: [AtomicU64; NAMES.len()],
    /// The tasks that a worker's queue can offer to the others.
    ring: u64,
    /// Of every pause's report, times aside. Only a pause writes it; a lock could stay taken in a forked child.
    digest: AtomicU64,
}

impl Tally {
    pub fn new(ring: u64) -> Self {
        Self { counts: [const { AtomicU64::new(0) }; NAMES.len()], ring, digest: AtomicU64::new(0) }
    }

    pub fn add(&self, happening: Happening, times: usize) {
        self.counts[happening as usize].fetch_add(times as u64, Relaxed);
    }

    /// A count of pauses is exact for an active mutator, since no pause is running.
    pub fn get(&self, happening: Happening) -> u64 {
        self.counts[happening as usize].load(Relaxed)
    }

    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        NAMES.iter().zip(&self.counts).map(|(&name, count)| (name, count.load(Relaxed))).collect()
    }

    pub fn digest(&self) -> u64 {
        self.digest.load(Relaxed)
    }

    pub fn record(&self, event: Event<'_>) {
        match event {
            Event::PauseEnded(report) => self.record_pause(report),
            Event::CycleEnded { aborted: true, .. } => self.add(Happening::CycleAborted, 1),
            Event::SafepointTimedOut { .. } => self.add(Happening::SafepointTimedOut, 1),
            _ => {}
        }
    }

    fn record_pause(&self, report: &PauseReport) {
        let has_phase = |name| report.phases.iter().any(|phase| phase.0 == name);
        let mut queues = report.workers.iter().filter_map(|worker| worker.queue);
        for (happening, happened) in [
            (Happening::Pause, true),
            (Happening::Young, report.kind == PauseKind::Young),
            (Happening::ConcurrentStart, report.kind == PauseKind::ConcurrentStart),
            (Happening::Mixed, report.kind == PauseKind::Mixed),
            (Happening::Remark, report.kind == PauseKind::Remark),
            (Happening::Cleanup, report.kind == PauseKind::Cleanup),
            (Happening::Full, report.kind == PauseKind::Full),
            (Happening::Large, report.after.used() > 100 << 20),
            (Happening::Shared, report.workers.len() > 1),
            (
                Happening::QueueOverflow,
                report.workers.len() > 1 && queues.any(|queue| queue.longest_overflow > 2 * self.ring),
            ),
            (Happening::ForLargeAllocation, report.cause == Cause::LargeAllocation),
            (Happening::ForDirtyCards, report.cause == Cause::DirtyCards),
            (Happening::ForExternalMemory, report.cause == Cause::ExternalMemory),
            (Happening::AfterFailure, report.cause == Cause::EvacuationFailure),
            (Happening::LastResort, report.cause == Cause::LastResort),
            (Happening::EvacuationFailure, report.evacuation_failed),
            (Happening::InPlace, has_phase("Promote In Place")),
            (Happening::EagerReclaim, report.eagerly_reclaimed > 0),
            (Happening::StepInPause, has_phase("Marking Step")),
        ] {
            self.add(happening, usize::from(happened));
        }
        let sizes = [report.before.used(), report.after.used(), report.survived, report.promoted];
        let mut hasher = DefaultHasher::new();
        (self.digest(), report.id, report.kind, report.cause, sizes).hash(&mut hasher);
        self.digest.store(hasher.finish(), Relaxed);
    }
}
