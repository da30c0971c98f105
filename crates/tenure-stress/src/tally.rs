//! How often each thing happened in a round, as the heap's events and the program itself show it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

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
    ConservativeRound "round with conservative roots",
    CheckedSafeRound "round in the debugging mode, over a safe API",
    CheckedRawRound "round in the debugging mode, over the raw or the C API",
    TaggedOffset "round with a tagged offset",
    Step "step",
    Audit "audit",
    ExactAudit "audit after a full collection",
    Compared "object compared with the model",
    Cleared "weak reference or ephemeron cleared",
    SoftCleared "soft reference cleared",
    SymbolCleared "interned symbol cleared, and made again",
    SymbolRevived "interned symbol found while nothing held it",
    LargeMap "map grown in pieces",
    LargeWeakMap "weak map grown in pieces",
    LargeCell "lock cell grown long",
    LargeLocalVector "local vector moved in steps",
    LargeLocalMap "local map grown in pieces",
    Finalized "object finalized",
    Dropped "drop",
    Reservation "large reservation",
    OutOfMemory "out of memory",
    Handover "mutator moved to another thread",
    RawPin "pin through the raw or the C API",
    PinWithReferences "pin of an object with references",
    UnionStore "store to a union",
    OwnedStore "store to owned memory",
    Aligned "object aligned to 16",
    Immovable "immovable object",
    WeakSlotCleared "weak slot cleared in an object",
    OwnedWeakSlotCleared "weak slot cleared in owned memory",
    WeakRootCleared "weak slot cleared in a root",
    EntryCleared "entry of a weak table cleared",
    Destroyed "destructor",
    Cancelled "finalizer cancelled",
    Drain "finalizers drained",
    BulkCopy "bulk copy",
    Walked "object met by a walk",
    HeldExactly "held by its address",
    HeldInside "held by an interior word",
    HeldPastEnd "held by the end of an array",
    HeldTagged "held by a tagged word",
    HeldInRange "held in an ambiguous range",
    HeldInRegister "held in a register",
    StaleWord "planted: stale word",
    InteriorWord "planted: interior word",
    WordBesideObject "planted: word beside an object",
    WordAtBoundary "planted: word at the end of a card or a region",
    WordInBuffer "planted: word in the rest of a buffer",
    WordAtHeapEnd "planted: word at an end of the heap",
    WordAnywhere "planted: word anywhere in the heap",
    WhileParked "function run while parked",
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
    WordsInParallelYoung "planted words in Parallel: young pause",
    WordsInParallelFull "planted words in Parallel: full pause",
    WordsInParallelFailure "planted words in Parallel: evacuation failure",
    WordsInYoung "planted words in G1: young pause",
    WordsInConcurrentStart "planted words in G1: concurrent start",
    WordsInMarking "planted words in G1: pause during marking",
    WordsBeforeCleanup "planted words in G1: pause between remark and clean-up",
    WordsInRebuilding "planted words in G1: pause during rebuilding",
    WordsInMixed "planted words in G1: mixed pause",
    WordsInFull "planted words in G1: full pause",
    WordsInPlace "planted words in G1: promotion in place",
    WordsInFailure "planted words in G1: evacuation failure",
    WordsInChecking "planted words in the debugging mode",
}

/// Where G1's cycle is, as far as the pauses show it.
#[repr(u8)]
enum Cycle {
    Idle,
    Marking,
    Remarked,
    /// Any pause is during rebuilding, if a mixed one comes before the next cycle.
    CleanedUp,
}

pub struct Tally {
    counts: [AtomicU64; NAMES.len()],
    /// The tasks that a worker's queue can offer to the others.
    ring: u64,
    is_checked: bool,
    /// Of every pause's report, times aside. Only a pause writes this and the rest; a lock could stay taken in a forked
    /// child.
    digest: AtomicU64,
    cycle: AtomicU8,
    /// The young pauses with planted words since the clean-up.
    since_cleanup: AtomicU64,
    last_pins: AtomicU64,
    /// The threads that have planted words on their stacks. They write it themselves.
    planted_stacks: AtomicU64,
}

impl Tally {
    pub fn new(ring: u64, is_checked: bool) -> Self {
        let [digest, since_cleanup, last_pins, planted_stacks] = Default::default();
        let (counts, cycle) = ([const { AtomicU64::new(0) }; NAMES.len()], AtomicU8::new(Cycle::Idle as u8));
        Self { counts, ring, is_checked, digest, cycle, since_cleanup, last_pins, planted_stacks }
    }

    pub fn add_if(&self, happening: Happening, has_happened: bool) {
        if has_happened {
            self.add(happening, 1);
        }
    }

    pub fn add(&self, happening: Happening, times: usize) {
        self.counts[happening as usize].fetch_add(times as u64, Relaxed);
    }

    /// A count of pauses is exact for an active mutator, since no pause is running.
    pub fn get(&self, happening: Happening) -> u64 {
        self.counts[happening as usize].load(Relaxed)
    }

    /// How often a marking cycle has started, or paused for its remark or its clean-up.
    pub fn turning_points(&self) -> u64 {
        [Happening::ConcurrentStart, Happening::Remark, Happening::Cleanup].map(|it| self.get(it)).iter().sum()
    }

    /// The pins that the last full collection met.
    pub fn last_pins(&self) -> u64 {
        self.last_pins.load(Relaxed)
    }

    /// For a thread whose stack has got its first planted word, or lost its last.
    pub fn note_planted_stack(&self, has_words: bool) {
        self.planted_stacks.fetch_add(if has_words { 1 } else { u64::MAX }, Relaxed);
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
            (Happening::InPlace, has_phase(report, "Promote In Place")),
            (Happening::EagerReclaim, report.eagerly_reclaimed > 0),
            (Happening::StepInPause, has_phase(report, "Marking Step")),
        ] {
            self.add_if(happening, happened);
        }
        self.record_words(report);
        self.follow_cycle(report);
        if report.kind == PauseKind::Full {
            self.last_pins.store(report.visits.pins as u64, Relaxed);
        }
        let sizes = [report.before.used(), report.after.used(), report.survived, report.promoted];
        let mut hasher = DefaultHasher::new();
        (self.digest(), report.id, report.kind, report.cause, sizes).hash(&mut hasher);
        self.digest.store(hasher.finish(), Relaxed);
    }

    /// Counts a pause that has read ambiguous words while several threads had planted ones on their stacks.
    fn record_words(&self, report: &PauseReport) {
        if report.visits.ambiguous_words == 0 || self.planted_stacks.load(Relaxed) < 2 {
            return;
        }
        if self.is_checked {
            return self.add(Happening::WordsInChecking, 1);
        }
        let is_g1 = !report.region_sets.is_empty();
        let is_in = |cycle: Cycle| report.kind == PauseKind::Young && self.cycle.load(Relaxed) == cycle as u8;
        for (happening, happened) in [
            (Happening::WordsInParallelYoung, !is_g1 && report.kind == PauseKind::Young),
            (Happening::WordsInParallelFull, !is_g1 && report.kind == PauseKind::Full),
            (Happening::WordsInParallelFailure, !is_g1 && report.evacuation_failed),
            (Happening::WordsInYoung, is_g1 && report.kind == PauseKind::Young),
            (Happening::WordsInConcurrentStart, report.kind == PauseKind::ConcurrentStart),
            (Happening::WordsInMarking, is_in(Cycle::Marking)),
            (Happening::WordsBeforeCleanup, is_in(Cycle::Remarked)),
            (Happening::WordsInMixed, report.kind == PauseKind::Mixed),
            (Happening::WordsInFull, is_g1 && report.kind == PauseKind::Full),
            (Happening::WordsInPlace, has_phase(report, "Promote In Place")),
            (Happening::WordsInFailure, is_g1 && report.evacuation_failed),
        ] {
            self.add_if(happening, happened);
        }
        self.since_cleanup.fetch_add(is_in(Cycle::CleanedUp).into(), Relaxed);
    }

    fn follow_cycle(&self, report: &PauseReport) {
        let cycle = match report.kind {
            PauseKind::ConcurrentStart => Cycle::Marking,
            // One that goes back to marking processes no references.
            PauseKind::Remark if has_phase(report, "Weak References") => Cycle::Remarked,
            PauseKind::Cleanup => Cycle::CleanedUp,
            PauseKind::Mixed | PauseKind::Full => Cycle::Idle,
            _ => return,
        };
        self.cycle.store(cycle as u8, Relaxed);
        let pauses = self.since_cleanup.swap(0, Relaxed) as usize;
        self.add(Happening::WordsInRebuilding, if report.kind == PauseKind::Mixed { pauses } else { 0 });
    }
}

fn has_phase(report: &PauseReport, name: &str) -> bool {
    report.phases.iter().any(|phase| phase.0 == name)
}
