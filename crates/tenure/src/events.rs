//! What a heap reports about itself: events as they happen, and running totals. Sizes are in bytes.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

/// Something that happened in a heap.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Every mutator has stopped, and a pause begins.
    #[non_exhaustive]
    PauseStarted {
        /// The number that the events of one collection share.
        id: u64,
        /// What the pause sets out to do.
        kind: PauseKind,
        /// Why it does.
        cause: Cause,
    },
    /// A pause has done its work; the mutators are about to resume.
    PauseEnded(&'a PauseReport),
    /// Concurrent marking begins. Its remark and clean-up pauses share its `id`.
    #[non_exhaustive]
    CycleStarted {
        /// The cycle's number.
        id: u64,
    },
    /// Concurrent marking is over.
    #[non_exhaustive]
    CycleEnded {
        /// The cycle's number.
        id: u64,
        /// The time since it started.
        duration: Duration,
        /// Whether a full collection cut it short.
        aborted: bool,
    },
    /// A collection was put off because some threads did not reach a safepoint.
    #[non_exhaustive]
    SafepointTimedOut {
        /// Their names.
        threads: &'a [String],
        /// How long the collection waited for them.
        waited: Duration,
    },
    /// The heap ran out of memory, and `-XX:+HeapDumpOnOutOfMemoryError` wrote a dump or tried to.
    #[non_exhaustive]
    HeapDumped {
        /// The dump's file.
        path: &'a std::path::Path,
        /// Why there is no dump, if there is none.
        error: Option<&'a std::io::Error>,
    },
}

/// What a pause does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PauseKind {
    /// Evacuates the young generation.
    Young,
    /// A young pause that also starts concurrent marking (G1).
    ConcurrentStart,
    /// Evacuates the young generation and some old regions (G1).
    Mixed,
    /// Finishes concurrent marking and clears weak references (G1).
    Remark,
    /// Frees the regions that marking found dead (G1).
    Cleanup,
    /// Marks and compacts the whole heap.
    Full,
}

/// Why a pause ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Eden was full, or an allocation did not fit.
    Allocation,
    /// Large objects filled the old generation.
    LargeAllocation,
    /// So many cards were dirty that a later pause would have been long.
    DirtyCards,
    /// Memory owned outside the heap grew.
    ExternalMemory,
    /// The program asked for it.
    Requested,
    /// The young pause before it ran out of room for the survivors.
    EvacuationFailure,
    /// The last attempt before running out of memory; it clears soft references.
    LastResort,
    /// Concurrent marking reached a step that needs a pause.
    Marking,
    /// The heap is set to collect at every safepoint.
    Stress,
    /// A heap dump or a histogram wants live objects only.
    Inspection,
    /// The heap is giving memory back, or using idle time.
    Idle,
}

/// How full one part of the heap is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpaceUsage {
    /// Bytes handed out, dead objects included.
    pub used: usize,
    /// Bytes that it may hold at its present size.
    pub capacity: usize,
    /// The regions that it occupies; 0 under the Parallel collector.
    pub regions: usize,
}

/// How full the heap is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Where objects are born.
    pub eden: SpaceUsage,
    /// The survivor space that holds objects (the from-space).
    pub survivor: SpaceUsage,
    /// The old generation, less the humongous objects.
    pub old: SpaceUsage,
    /// Objects that have regions to themselves (G1).
    pub humongous: SpaceUsage,
    /// The heap's present size, between the initial and the maximum.
    pub capacity: usize,
    /// Bytes that objects own outside the heap: those of `External` tokens, and of `Trace::owned_bytes`.
    pub external: usize,
}

impl Usage {
    /// Bytes in use in all the spaces.
    pub fn used(&self) -> usize {
        self.eden.used + self.survivor.used + self.old.used + self.humongous.used
    }
}

/// The measurements of one pause.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PauseReport {
    /// The number that the events of one collection share.
    pub id: u64,
    /// What it did.
    pub kind: PauseKind,
    /// Why it ran.
    pub cause: Cause,
    /// When it began, from the heap's creation.
    pub start: Duration,
    /// How long it took, from when every mutator had stopped.
    pub duration: Duration,
    /// How long they took to stop, before that. It is zero for a pause that follows another in the same stop.
    pub time_to_safepoint: Duration,
    /// The thread that it waited longest for, if any other was running.
    pub last_to_stop: Option<ThreadName>,
    /// The heap before it.
    pub before: Usage,
    /// The heap after it.
    pub after: Usage,
    /// Bytes copied into a survivor space.
    pub survived: usize,
    /// Bytes that went from the young generation to the old.
    pub promoted: usize,
    /// Whether some objects stayed where they were for want of room.
    pub evacuation_failed: bool,
    /// Humongous objects freed without marking (G1).
    pub eagerly_reclaimed: usize,
    /// Its steps in order, each with its name and wall time.
    pub phases: Vec<(&'static str, Duration)>,
    /// What each worker that took part did.
    pub workers: Vec<WorkerReport>,
    /// What it looked at, beside the objects that it traced and the cards.
    #[doc(hidden)]
    pub visits: Visits,
    /// Allocation since the last collection; `None` for a pause that leaves eden alone.
    pub tlabs: Option<TlabReport>,
    /// The survivors' ages; `None` for a pause that evacuates nothing.
    pub ages: Option<AgeReport>,
    /// The region sets after the pause (G1).
    pub region_sets: Vec<RegionSetReport>,
    /// After `map_regions`, the regions before the pause and after it.
    #[doc(hidden)]
    pub region_maps: Vec<crate::inspect::region_map::RegionMap>,
}

impl PauseReport {
    /// The report of a pause that has done nothing yet.
    pub(crate) fn new(id: u64, kind: PauseKind, cause: Cause, start: Duration, before: Usage) -> Self {
        Self {
            id,
            kind,
            cause,
            start,
            duration: Duration::ZERO,
            time_to_safepoint: Duration::ZERO,
            last_to_stop: None,
            before,
            after: before,
            survived: 0,
            promoted: 0,
            evacuation_failed: false,
            eagerly_reclaimed: 0,
            phases: Vec::with_capacity(8),
            workers: Vec::new(),
            visits: Visits::default(),
            tlabs: None,
            ages: None,
            region_sets: Vec::new(),
            region_maps: Vec::new(),
        }
    }
}

/// How many of each thing a pause looked at. A young or mixed pause visits only those that concern what it collects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Visits {
    /// Entries of the table of roots, however many references each holds.
    pub roots: usize,
    /// References in lock cells, for an evacuation.
    pub cell_slots: usize,
    /// Words of stacks and of ambiguous ranges, with conservative roots.
    pub ambiguous_words: usize,
    /// Pinned objects.
    pub pins: usize,
    /// Weak references and ephemerons whose keys were not plainly alive, once for each look.
    pub weak_references: usize,
    /// Registrations for finalization.
    pub finalizers: usize,
    /// Objects that need dropping, dead or alive.
    pub drops: usize,
}

/// One worker's share of a pause.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct WorkerReport {
    /// Time spent finding root slots, without copying what they reach.
    pub root_finding: Duration,
    /// Time spent finding slots under dirty cards, without copying what they reach.
    pub card_scanning: Duration,
    /// Time spent copying or marking.
    pub tracing: Duration,
    /// Time spent idle, offering to finish.
    pub termination: Duration,
    /// Root slots found.
    pub roots: usize,
    /// Cards scanned.
    pub cards: usize,
    /// Its task queue's counts, in debug builds and with the `queue-stats` feature.
    pub queue: Option<QueueReport>,
}

/// What one task queue did in a pause.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct QueueReport {
    /// Tasks pushed.
    pub pushes: u64,
    /// Tasks that the owner popped.
    pub pops: u64,
    /// Pops that raced thieves for the last task.
    pub slow_pops: u64,
    /// Attempts to steal from other queues.
    pub steal_attempts: u64,
    /// Attempts that got a task.
    pub steals: u64,
    /// The pushes that went to the private stack. The collectors push there first, and share from it.
    pub overflow_pushes: u64,
    /// That stack's greatest length.
    pub longest_overflow: u64,
}

/// Allocation buffer figures for the interval between two collections.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlabCounts {
    /// Buffers handed out.
    pub fills: usize,
    /// Bytes in those buffers, waste included.
    pub allocated: usize,
    /// Bytes unused in current buffers when the collection began.
    pub gc_waste: usize,
    /// Bytes dropped by refills that took the heap's lock.
    pub slow_waste: usize,
    /// Bytes dropped by refills that needed only a compare-and-swap.
    pub fast_waste: usize,
    /// Objects sent to the shared space so that a buffer could be kept.
    pub slow_allocations: usize,
}

/// One thread's allocation between two collections.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ThreadTlabReport {
    /// The thread that last used the mutator.
    pub thread: std::thread::Thread,
    /// The buffer size that it was given.
    pub desired_size: usize,
    /// Its average share of eden, from 0 to 1.
    pub share: f64,
    /// Its figures.
    pub counts: TlabCounts,
}

/// All threads' allocation between two collections.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TlabReport {
    /// The threads that filled at least one buffer.
    pub threads: Vec<ThreadTlabReport>,
    /// The sum of each figure.
    pub total: TlabCounts,
    /// The largest one-thread value of each figure.
    pub max: TlabCounts,
}

/// The survivor space by age.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct AgeReport {
    /// Bytes that have survived as many collections as the index.
    pub bytes: [usize; 16],
    /// The age at which the next pause will promote an object.
    pub threshold: u8,
    /// The limit of that age.
    pub max_threshold: u8,
    /// The bytes that the threshold aims to keep in the survivor space.
    pub desired_survivor_size: usize,
}

/// The totals of one set of G1's regions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionSetReport {
    /// The set's name.
    pub name: &'static str,
    /// Its members; a humongous object counts once.
    pub length: usize,
    /// Its regions; a humongous object counts all of its own.
    pub regions: usize,
    /// The bytes that those regions span.
    pub capacity: usize,
    /// The bytes in use in them.
    pub used: usize,
}

/// How many pauses of one sort have run, and for how long.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PauseTotals {
    /// The number of pauses.
    pub count: u64,
    /// Their summed duration.
    pub total: Duration,
    /// The longest of them.
    pub longest: Duration,
}

impl PauseTotals {
    pub(crate) fn add(&mut self, duration: Duration) {
        *self = Self { count: self.count + 1, total: self.total + duration, longest: self.longest.max(duration) };
    }
}

/// The first 63 bytes of a thread's name. A thread that Rust did not name goes by the system's name and number for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadName {
    length: u8,
    bytes: [u8; 63],
}

impl ThreadName {
    pub(crate) fn new(name: &str) -> Self {
        let (length, mut bytes) = (name.floor_char_boundary(63), [0; 63]);
        bytes[..length].copy_from_slice(&name.as_bytes()[..length]);
        Self { length: length as u8, bytes }
    }

    pub(crate) fn of_this_thread() -> Self {
        match crate::os::current_thread().as_ref().and_then(|thread| thread.name()) {
            Some(name) => Self::new(name),
            None => Self::new(format!("{} (tid {})", crate::os::thread_name(), crate::os::thread_id()).trim_start()),
        }
    }
}

impl Deref for ThreadName {
    type Target = str;

    fn deref(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length.into()]).expect("it was cut between characters")
    }
}

impl fmt::Debug for ThreadName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, formatter)
    }
}

impl fmt::Display for ThreadName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self)
    }
}

/// A heap's totals since it was created.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// How full the heap is now; during a pause, as the pause found it.
    pub usage: Usage,
    /// The heap's limit.
    pub max_heap: usize,
    /// Young pauses, those that start marking included.
    pub young: PauseTotals,
    /// Mixed pauses.
    pub mixed: PauseTotals,
    /// Full collections.
    pub full: PauseTotals,
    /// Remark and clean-up pauses.
    pub marking: PauseTotals,
    /// The waits for threads to stop, those that timed out included. They are no part of the pauses' durations.
    pub waits: PauseTotals,
    /// The thread that the longest of them was for.
    pub slowest_thread: Option<ThreadName>,
    /// Concurrent marking cycles that ran to their end.
    pub marking_cycles: u64,
    /// Bytes allocated, counted by the buffer, so unused ends are included. It never falls.
    pub allocated: u64,
    /// Bytes that went from the young generation to the old.
    pub promoted: u64,
}

impl Statistics {
    pub(crate) fn add_wait(&mut self, duration: Duration, thread: ThreadName) {
        if duration >= self.waits.longest {
            self.slowest_thread = Some(thread);
        }
        self.waits.add(duration);
    }

    pub(crate) fn pauses_of(&mut self, kind: PauseKind) -> &mut PauseTotals {
        match kind {
            PauseKind::Young | PauseKind::ConcurrentStart => &mut self.young,
            PauseKind::Mixed => &mut self.mixed,
            PauseKind::Remark | PauseKind::Cleanup => &mut self.marking,
            PauseKind::Full => &mut self.full,
        }
    }
}
