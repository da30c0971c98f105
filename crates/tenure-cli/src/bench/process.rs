//! What the operating system knows about this process.

/// The most memory that the process has had resident, in MiB; known on Linux only.
///
/// `getrusage` would not do: its figure survives `exec`, so it can be that of whoever started the program.
pub fn peak_rss_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<u64>().ok()?.div_ceil(1024))
}
