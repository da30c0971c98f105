//! Time. The standard library has none on `wasm32-unknown-unknown`, where the host may give a clock instead.

#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
pub mod hosted;

#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
pub use hosted::{Instant, has_clock, now as unix_time, sleep};
#[cfg(not(all(target_arch = "wasm32", target_os = "unknown")))]
pub use standard::*;

#[cfg(not(all(target_arch = "wasm32", target_os = "unknown")))]
mod standard {
    pub use std::thread::sleep;
    pub use std::time::Instant;
    use std::time::{Duration, SystemTime};

    /// Whether instants tell how long things take.
    pub fn has_clock() -> bool {
        true
    }

    pub fn unix_time() -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }
}
