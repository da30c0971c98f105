//! Applying the defaults that depend on the machine or on other settings, and checking the combination.

use std::time::Duration;

use super::draft::{Chosen, Draft};
use super::error::OptionError;
use super::log;
use super::settings::{Collector, Options};
use super::syntax::WithUnit;
use crate::address::WORD;
use crate::os;
use crate::small::optional;

const MIN_HEAP: usize = 1 << 20;
/// With 32 bits any size is taken, and the heap is then cut to what the address space allows.
const MAX_HEAP: usize = (1_usize << 20).saturating_mul(1 << 20);
/// More lets a small program take more memory; less has a growing one collect more often at first.
const DEFAULT_INITIAL_HEAP: usize = 8 << 20;
/// HotSpot's default. More crowds out the rest of the machine; less runs out of memory sooner.
const DEFAULT_RAM_PERCENTAGE: f64 = 25.0;
/// HotSpot takes a machine for small if `MinRAMPercentage` of it is less than this.
const SMALL_HEAP: usize = 125 << 20;
const MIN_YOUNG_SIZE: usize = 64 << 10;
const MIN_REGION_SIZE: usize = 64 << 10;
const MAX_REGION_SIZE: usize = 512 << 20;
pub(crate) const MIN_REGIONS: usize = 8;
const MAX_TAGGED_OFFSET: usize = 4096;
/// Where HotSpot's Parallel collector starts. Higher copies lasting objects more often; lower promotes more garbage.
const DEFAULT_TENURING_THRESHOLD: u8 = 7;
pub(super) const MAX_WORKERS: usize = 256;
/// As good as no goal, and short enough to add to any clock's time.
const LONGEST_PAUSE_GOAL: Duration = Duration::from_secs(1 << 20);
/// In all the workers' rings together. They are allocated in a pause, where a refusal would abort.
const MOST_QUEUED_TASKS: usize = if usize::BITS > 32 { 1 << 24 } else { 1 << 21 };

/// Returns an error with the given message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            optional::SETTINGS.assert_enabled();
            return Err(OptionError::new(format!($($message)+)));
        }
    };
}

impl Draft {
    /// The machine is asked only for what a default needs.
    pub(super) fn resolve_on(self, memory: fn() -> usize, cpus: fn() -> usize) -> Result<Options, OptionError> {
        let Draft { mut options, chosen } = self;
        resolve_heap_size(&mut options, &chosen, memory)?;
        resolve_young_bounds(&mut options, &chosen);
        resolve_young_size(&mut options)?;
        let is_initial_kept = chosen.initial_heap.is_some() || chosen.initial_ram_percentage.is_some();
        let kept = if is_initial_kept || options.pre_touch { options.initial_heap } else { 0 };
        options.kept_heap = chosen.min_heap.filter(|_| !options.pre_touch).unwrap_or(kept);
        options.perf_data &= !chosen.hides_perf_data;
        if chosen.prints_gc || chosen.prints_gc_details || chosen.gc_log_file.is_some() {
            optional::FLAGS.assert_enabled();
            log::add_gc_log(&mut options.logs, chosen.gc_log_file.clone(), chosen.prints_gc_details);
        }
        check_region_size(&options)?;
        resolve_workers(&mut options, &chosen, cpus)?;
        resolve_tenuring(&mut options, &chosen)?;
        resolve_hosting(&mut options)?;
        require!(!options.pause_goal.is_zero(), "the pause goal (-XX:MaxGCPauseMillis) must be above zero");
        options.pause_goal = options.pause_goal.min(LONGEST_PAUSE_GOAL);
        options.task_queue_size = options.task_queue_size.min(1 << (MOST_QUEUED_TASKS / options.workers).ilog2());
        require!(
            !options.pre_touch || options.initial_heap <= memory(),
            "-XX:+AlwaysPreTouch would touch an initial heap (-Xms{}) that is larger than the {} bytes of memory; \
             lower -Xms and -Xmn",
            WithUnit(options.initial_heap),
            memory()
        );
        if let Some(size) = options.tlab.size {
            optional::FLAGS.assert_enabled();
            let (size, least) = (WithUnit(size), WithUnit(options.tlab.min_size));
            require!(size.0 >= least.0, "-XX:TLABSize={size} is below -XX:MinTLABSize={least}");
        }
        Ok(options)
    }
}

fn resolve_heap_size(options: &mut Options, chosen: &Chosen, memory: fn() -> usize) -> Result<(), OptionError> {
    let (least, most) = (WithUnit(MIN_HEAP), WithUnit(MAX_HEAP));
    let initial = WithUnit(chosen.initial_heap.max(chosen.min_heap).unwrap_or(0));
    require!(initial.0 <= most.0, "the initial heap (-Xms{initial}) must be at most {most}");
    let of_memory = |percentage: f64| {
        let share = chosen.memory.unwrap_or_else(memory) as f64 * percentage / 100.0;
        (share as usize / MIN_HEAP * MIN_HEAP).clamp(MIN_HEAP, MAX_HEAP)
    };
    let is_share_chosen = chosen.max_ram_percentage.is_some() || chosen.memory.is_some();
    let max = WithUnit(chosen.max_heap.unwrap_or_else(|| {
        let of_small_machine = chosen.min_ram_percentage.map(of_memory).filter(|&bytes| bytes < SMALL_HEAP);
        let default = of_small_machine.or(chosen.default_max_heap.filter(|_| !is_share_chosen));
        default.unwrap_or_else(|| of_memory(chosen.max_ram_percentage.unwrap_or(DEFAULT_RAM_PERCENTAGE))).max(initial.0)
    }));
    require!(
        (MIN_HEAP..=MAX_HEAP).contains(&max.0),
        "the maximum heap (-Xmx{max}) must be from {least} to {most}; a size without a unit is in bytes"
    );
    require!(
        initial.0 <= max.0,
        "the initial heap (-Xms{initial}) is larger than the maximum (-Xmx{max}); lower -Xms or raise -Xmx"
    );
    options.max_heap = max.0;
    options.is_max_heap_chosen = chosen.max_heap.is_some() || is_share_chosen;
    let wanted = chosen.initial_heap.or(chosen.initial_ram_percentage.map(of_memory)).unwrap_or(DEFAULT_INITIAL_HEAP);
    options.initial_heap = wanted.max(initial.0).clamp(MIN_HEAP, max.0);
    if let Some(soft) = options.soft_max_heap.map(WithUnit) {
        optional::FLAGS.assert_enabled();
        require!(soft.0 <= max.0, "-XX:SoftMaxHeapSize={soft} is larger than the maximum heap (-Xmx{max})");
    }
    Ok(())
}

/// As in HotSpot, bounds that do not fit the heap or each other are adjusted rather than refused.
fn resolve_young_bounds(options: &mut Options, chosen: &Chosen) {
    let bound = |index: usize, heap: usize| {
        let bytes =
            chosen.young_bounds[index].or(chosen.young_shares[index].map(|share| (heap as f64 * share) as usize));
        bytes.map(|bytes| bytes.clamp(MIN_YOUNG_SIZE, options.max_heap / 8 * 7))
    };
    let eden = |young: usize| young / (options.survivor_ratio + 2) * options.survivor_ratio;
    match (bound(0, options.initial_heap), bound(1, options.max_heap)) {
        _ if options.young_size.is_some() => {}
        (Some(least), Some(most)) if least >= most => options.young_size = Some(least),
        (least, most) => {
            options.eden_bounds = (least.map_or(0, eden), most.map_or(usize::MAX, eden));
            options.initial_heap = options.initial_heap.max(least.unwrap_or(0) + MIN_HEAP).min(options.max_heap);
        }
    }
}

fn resolve_young_size(options: &mut Options) -> Result<(), OptionError> {
    let Some(young) = options.young_size.map(WithUnit) else { return Ok(()) };
    let max = WithUnit(options.max_heap);
    require!(
        young.0 >= MIN_YOUNG_SIZE,
        "the young generation (-Xmn{young}) must be at least {}",
        WithUnit(MIN_YOUNG_SIZE)
    );
    require!(
        young.0 < max.0,
        "the young generation (-Xmn{young}) leaves no room in the maximum heap (-Xmx{max}); lower -Xmn or raise -Xmx"
    );
    options.initial_heap = options.initial_heap.max(young.0.saturating_add(MIN_HEAP)).min(max.0);
    Ok(())
}

fn check_region_size(options: &Options) -> Result<(), OptionError> {
    let Some(size) = options.region_size.map(WithUnit) else { return Ok(()) };
    optional::FLAGS.assert_enabled();
    require!(
        size.0.is_power_of_two() && (MIN_REGION_SIZE..=MAX_REGION_SIZE).contains(&size.0),
        "-XX:G1HeapRegionSize={size} must be a power of two from {} to {}",
        WithUnit(MIN_REGION_SIZE),
        WithUnit(MAX_REGION_SIZE)
    );
    require!(
        options.collector != Collector::G1 || options.max_heap / size.0 >= MIN_REGIONS,
        "-XX:G1HeapRegionSize={size} leaves fewer than {MIN_REGIONS} regions in the maximum heap (-Xmx{}); \
         lower it or raise -Xmx to {}",
        WithUnit(options.max_heap),
        WithUnit(size.0.saturating_mul(MIN_REGIONS))
    );
    Ok(())
}

fn resolve_workers(options: &mut Options, chosen: &Chosen, cpus: fn() -> usize) -> Result<(), OptionError> {
    let workers = chosen.workers.or(chosen.is_serial.then_some(1));
    let workers = workers.unwrap_or_else(|| default_workers(chosen.processors.unwrap_or_else(cpus)));
    require!(
        (1..=MAX_WORKERS).contains(&workers),
        "the number of workers (-XX:ParallelGCThreads={workers}) must be from 1 to {MAX_WORKERS}"
    );
    // More markers end a cycle sooner, and take more cores from the program.
    let concurrent = chosen.concurrent_workers.unwrap_or((workers / 4).max(1));
    require!(
        chosen.workers.is_none() || concurrent <= workers,
        "-XX:ConcGCThreads={concurrent} is above -XX:ParallelGCThreads={workers}"
    );
    // Flags that work on one machine must not be refused on a smaller one.
    options.workers = workers.max(concurrent);
    options.concurrent_workers = concurrent;
    if !os::HAS_THREADS {
        (options.workers, options.concurrent_workers, options.logs_asynchronously) = (1, 0, false);
    }
    Ok(())
}

/// One worker a processor up to eight, then five for every eight: memory bandwidth runs out before processors do.
fn default_workers(cpus: usize) -> usize {
    (cpus.min(8) + cpus.saturating_sub(8).saturating_mul(5) / 8).min(MAX_WORKERS)
}

fn resolve_hosting(options: &mut Options) -> Result<(), OptionError> {
    require!(
        !options.conservative_roots || os::CAN_SPILL_REGISTERS,
        "-XX:+UseConservativeRoots needs an x86 or AArch64 processor"
    );
    require!(
        !options.checks_roots_and_barriers || !os::SHARES_ADDRESS_SPACE,
        "-XX:+CheckRootsAndBarriers needs memory protection, which WebAssembly lacks; use it on a native build"
    );
    let logs_to_file = options.logs.iter().any(|spec| matches!(spec.output, log::Output::File(_)));
    require!(
        os::HAS_FILES || !(logs_to_file || options.perf_data || options.heap_dump_on_out_of_memory),
        "there are no files here for a log, -XX:+UsePerfData or -XX:+HeapDumpOnOutOfMemoryError; use a listener"
    );
    options.deterministic |= !os::has_clock();
    let offset = options.tagged_offset;
    require!(
        offset.is_multiple_of(WORD) && offset <= MAX_TAGGED_OFFSET,
        "the offset of tagged references is {offset}, and must be a multiple of {WORD} up to {MAX_TAGGED_OFFSET}"
    );
    if options.checks_roots_and_barriers {
        // Every allocation must reach a safepoint. Memory goes back at each pause, in the smallest regions there are.
        (options.tlab.enabled, options.collect_at_every_safepoint) = (false, true);
        (options.collector, options.region_size) = (Collector::Parallel, Some(MIN_REGION_SIZE));
        (options.uncommit_delay, options.huge_pages) = (None, Some(false));
        (options.pre_touch, options.numa) = (false, false);
    }
    Ok(())
}

fn resolve_tenuring(options: &mut Options, chosen: &Chosen) -> Result<(), OptionError> {
    let max = options.max_tenuring_threshold;
    let initial = chosen.initial_tenuring_threshold.unwrap_or(DEFAULT_TENURING_THRESHOLD.min(max));
    require!(initial <= max, "-XX:InitialTenuringThreshold={initial} is above -XX:MaxTenuringThreshold={max}");
    options.initial_tenuring_threshold = initial;
    Ok(())
}
