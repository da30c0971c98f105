//! Time. On `wasm32-unknown-unknown` only the host has any, and gives it to `tenure::clock`.

use std::time::Duration;

/// The time since some fixed moment. It never runs backwards.
pub fn now() -> Duration {
    #[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
    return tenure::clock::now();
    #[cfg(not(all(target_arch = "wasm32", target_os = "unknown")))]
    {
        static ORIGIN: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
        ORIGIN.elapsed()
    }
}

pub fn since_epoch() -> Duration {
    if cfg!(all(target_arch = "wasm32", target_os = "unknown")) {
        now()
    } else {
        std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }
}

/// For a platform with one thread, which nothing else could wake.
pub fn sleep_until(deadline: Duration) {
    while let Some(time) = deadline.checked_sub(now()) {
        if cfg!(target_os = "unknown") { std::hint::spin_loop() } else { std::thread::sleep(time) }
    }
}
