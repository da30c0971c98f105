//! The settings that a heap runs with.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::confinement::Confinement;
use super::log;
use crate::events::Event;
use crate::faults::Hooks;
use crate::profile::Stack;

/// The algorithm that manages a heap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Collector {
    /// Regions, concurrent marking and a pause goal: for short pauses.
    #[default]
    G1,
    /// Contiguous generations, collected only in pauses: for throughput.
    Parallel,
}

impl fmt::Display for Collector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Collector::G1 => "G1",
            Collector::Parallel => "Parallel",
        })
    }
}

/// A function that is told of a heap's events.
pub(crate) type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// A function that says where the program is.
pub(crate) type StackCallback = Arc<dyn Fn(&mut Stack) + Send + Sync>;

/// Settings that agree with each other, with every default applied. Sizes are in bytes, and not rounded.
#[derive(Clone)]
pub(crate) struct Options {
    pub collector: Collector,
    pub max_heap: usize,
    /// Whether that was asked for, and is no default.
    pub is_max_heap_chosen: bool,
    /// At least 1 MiB, above `young_size`, and at most `max_heap`.
    pub initial_heap: usize,
    /// A fixed size for the young generation; `None` leaves it to the policy.
    pub young_size: Option<usize>,
    /// Otherwise, the least and the greatest eden that the policy may want.
    pub eden_bounds: (usize, usize),
    /// The size that the heap grows beyond only for what is alive.
    pub soft_max_heap: Option<usize>,
    /// The bytes that are never given back: the initial heap, if that was chosen or is pre-touched.
    pub kept_heap: usize,
    /// How long memory lies unused before it is given back unasked; `None` for never.
    pub uncommit_delay: Option<Duration>,
    pub pause_goal: Duration,
    /// The most threads that work in a pause, the one that asked for it included.
    pub workers: usize,
    /// The threads that mark concurrently, at most `workers`; with 0, marking happens inside pauses.
    pub concurrent_workers: usize,
    /// Which threads may enter. No flag sets it.
    pub confinement: Confinement,
    pub pre_touch: bool,
    /// `None` leaves the choice to the heap.
    pub huge_pages: Option<bool>,
    pub numa: bool,
    pub tlab: TlabOptions,
    pub max_tenuring_threshold: u8,
    /// At most `max_tenuring_threshold`.
    pub initial_tenuring_threshold: u8,
    /// Eden's size over that of one survivor space.
    pub survivor_ratio: usize,
    /// The percentage of a survivor space that the tenuring threshold aims to fill.
    pub target_survivor_ratio: usize,
    /// A power of two; `None` derives it from `max_heap`.
    pub region_size: Option<usize>,
    /// The old generation's share of the heap at which marking starts.
    pub marking_threshold_percent: usize,
    pub adaptive_marking_threshold: bool,
    /// An old region with more live data than this is not evacuated.
    pub mixed_live_threshold_percent: usize,
    /// Whether a full collection that leaves nearly nothing free counts as running out of memory.
    pub overhead_limit: bool,
    /// Whether `Mutator::collect` is only a safepoint, and whether it only starts marking.
    pub ignores_requests: bool,
    pub marks_on_request: bool,
    pub exit_on_out_of_memory: bool,
    pub crash_on_out_of_memory: bool,
    pub verify_before: bool,
    pub verify_after: bool,
    pub collect_at_every_safepoint: bool,
    /// With that, the safepoints from one such collection to the next.
    pub check_interval: u64,
    /// Whether the checking collector takes the place of the chosen one.
    pub checks_roots_and_barriers: bool,
    pub conservative_roots: bool,
    /// How far into its object a tagged reference points. No flag sets it.
    pub tagged_offset: usize,
    pub safepoint_timeout: Duration,
    pub task_queue_size: usize,
    /// Whether policies use a modelled clock, so that one thread and one worker repeat exactly.
    pub deterministic: bool,
    pub perf_data: bool,
    /// Whether each pause reports maps of the regions. No flag sets it.
    pub maps_regions: bool,
    /// The mean bytes between the profiler's samples, if it is on.
    pub profile_interval: Option<usize>,
    pub stack_callback: Option<StackCallback>,
    pub heap_dump_on_out_of_memory: bool,
    pub heap_dump_path: Option<PathBuf>,
    /// One for each output. Unless `-Xlog:disable` removed it, the first sends warnings to standard error.
    pub logs: Vec<log::LogSpec>,
    /// Whether another thread writes every line.
    pub logs_asynchronously: bool,
    /// About the flags, for the log's opening.
    pub warnings: Vec<String>,
    pub listeners: Vec<Listener>,
    pub hooks: Hooks,
}

impl Options {
    /// Longer keeps idle memory; shorter gives back pages that are soon faulted in again.
    pub const UNCOMMIT_DELAY: Duration = Duration::from_secs(1);

    /// Longer makes a profile coarser; shorter slows allocation.
    const PROFILE_INTERVAL: usize = 256 << 10;

    /// It keeps an interval that has been given.
    pub(super) fn set_profiling(&mut self, enabled: bool) {
        self.profile_interval = enabled.then(|| self.profile_interval.unwrap_or(Self::PROFILE_INTERVAL));
    }

    /// The defaults that depend on nothing else. Resolving fills in the fields that are 0 here.
    pub(super) fn unresolved() -> Options {
        Options {
            collector: Collector::default(),
            max_heap: 0,
            is_max_heap_chosen: false,
            initial_heap: 0,
            young_size: None,
            eden_bounds: (0, usize::MAX),
            soft_max_heap: None,
            kept_heap: 0,
            uncommit_delay: Some(Options::UNCOMMIT_DELAY),
            // HotSpot's default for G1. A shorter goal costs throughput.
            pause_goal: Duration::from_millis(200),
            workers: 0,
            concurrent_workers: 0,
            confinement: Confinement::None,
            pre_touch: false,
            huge_pages: None,
            numa: false,
            tlab: TlabOptions::default(),
            // This and the two survivor ratios are HotSpot's defaults. Keeping objects young for longer costs copying;
            // promoting them sooner leaves more garbage to the old generation.
            max_tenuring_threshold: 15,
            initial_tenuring_threshold: 0,
            survivor_ratio: 8,
            target_survivor_ratio: 50,
            region_size: None,
            // HotSpot's default. Lower makes more cycles; higher risks a late one.
            marking_threshold_percent: 45,
            adaptive_marking_threshold: true,
            // HotSpot's default. Higher copies more for less gain; lower leaves more fragmentation.
            mixed_live_threshold_percent: 85,
            overhead_limit: true,
            ignores_requests: false,
            marks_on_request: false,
            exit_on_out_of_memory: false,
            crash_on_out_of_memory: false,
            verify_before: false,
            verify_after: false,
            collect_at_every_safepoint: false,
            check_interval: 1,
            checks_roots_and_barriers: false,
            conservative_roots: false,
            tagged_offset: 0,
            // Longer hangs on a thread that never polls; shorter gives up on one that is only slow.
            safepoint_timeout: Duration::from_secs(10),
            // Larger rings take memory for each worker; smaller ones offer less to steal.
            task_queue_size: 4096,
            deterministic: false,
            perf_data: false,
            maps_regions: false,
            profile_interval: None,
            stack_callback: None,
            heap_dump_on_out_of_memory: false,
            heap_dump_path: None,
            logs: vec![log::LogSpec::warnings()],
            logs_asynchronously: false,
            warnings: Vec::new(),
            listeners: Vec::new(),
            hooks: Hooks::default(),
        }
    }
}

/// How threads' allocation buffers are sized.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TlabOptions {
    pub enabled: bool,
    /// Whether each thread's size follows its share of allocation.
    pub resize: bool,
    /// The first size in bytes, at least `min_size`; `None` derives it from eden.
    pub size: Option<usize>,
    pub min_size: usize,
    /// The share of eden that may lie unused in buffers when a collection begins.
    pub waste_target_percent: usize,
    /// A refill may at first drop one part in this many of a buffer.
    pub refill_waste_fraction: usize,
    /// The words added to that allowance by each allocation outside the buffer.
    pub waste_increment: usize,
    /// The percentage weight of the newest sample in the moving averages.
    pub allocation_weight: usize,
}

impl Default for TlabOptions {
    fn default() -> TlabOptions {
        TlabOptions {
            enabled: true,
            resize: true,
            size: None,
            // All five are HotSpot's defaults. The first four trade unused eden against calls of the slow path, and the
            // weight trades following a change against following noise.
            min_size: 2048,
            waste_target_percent: 1,
            refill_waste_fraction: 64,
            waste_increment: 4,
            allocation_weight: 35,
        }
    }
}
