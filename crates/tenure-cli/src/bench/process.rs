//! What the operating system knows about this process.

use std::io;
use std::time::Duration;

/// The processor time that it has used. WASI does not tell, and it is then zero.
pub fn cpu_time() -> io::Result<Duration> {
    #[cfg(target_arch = "wasm32")]
    return Ok(Duration::ZERO);
    #[cfg(not(target_arch = "wasm32"))]
    cpu_time::ProcessTime::try_now().map(|time| time.as_duration())
}

/// The most memory that the process has had resident, in MiB; known on Linux only.
///
/// `getrusage` would not do: its figure survives `exec`, so it can be that of whoever started the program.
pub fn peak_rss_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<u64>().ok()?.div_ceil(1024))
}
