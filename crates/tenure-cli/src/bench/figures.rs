//! What one workload's run reports.

use serde::{Deserialize, Serialize};

/// One line of `--json`. All but the peak cover the timed run alone.
#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub workload: String,
    pub threads: u16,
    pub scale: f64,
    /// Sixteen hexadecimal digits, the same as the Java version's.
    pub checksum: String,
    pub seconds: f64,
    /// Only the latency workloads measure stalls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_max_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_p999_ms: Option<f64>,
    pub collector: String,
    pub young_pauses: usize,
    pub mixed_pauses: usize,
    pub full_pauses: usize,
    /// This and the next two include G1's remark and clean-up pauses.
    pub pause_total_ms: f64,
    pub pause_max_ms: f64,
    pub pause_p99_ms: f64,
    /// The last two again, with the time to reach the safepoint.
    pub stop_max_ms: f64,
    pub stop_p99_ms: f64,
    pub cpu_seconds: f64,
    /// `None` where the system does not tell.
    pub peak_rss_mib: Option<u64>,
}
