//! The settings while they are being gathered: what `flags` and the builder write, and `resolve` reads.

use super::settings::Options;

#[derive(Clone)]
pub(super) struct Draft {
    pub options: Options,
    pub chosen: Chosen,
}

impl Default for Draft {
    fn default() -> Draft {
        Draft { options: Options::unresolved(), chosen: Chosen::default() }
    }
}

/// The settings whose defaults depend on the machine or on each other, as far as they were given.
#[derive(Debug, Clone, Default)]
pub(super) struct Chosen {
    pub max_heap: Option<usize>,
    pub default_max_heap: Option<usize>,
    pub max_ram_percentage: Option<f64>,
    pub min_ram_percentage: Option<f64>,
    pub initial_ram_percentage: Option<f64>,
    /// What to take for the machine's memory and processors.
    pub memory: Option<usize>,
    pub processors: Option<usize>,
    pub initial_heap: Option<usize>,
    pub min_heap: Option<usize>,
    /// The young generation's least and greatest size in bytes, or else as shares of the initial and the maximum heap.
    pub young_bounds: [Option<usize>; 2],
    pub young_shares: [Option<f64>; 2],
    /// Whether one worker is the default.
    pub is_serial: bool,
    pub workers: Option<usize>,
    pub concurrent_workers: Option<usize>,
    pub initial_tenuring_threshold: Option<u8>,
    /// JDK 8's flags for the log, which mean something only together.
    pub gc_log_file: Option<String>,
    pub prints_gc: bool,
    pub prints_gc_details: bool,
    pub hides_perf_data: bool,
    pub ignores_unknown_flags: bool,
}
