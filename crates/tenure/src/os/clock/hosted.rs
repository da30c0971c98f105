//! The clock of a module that imports nothing: the host's if it has given one, and otherwise a count of the readings.
//!
//! Either way each reading is later than the last, so no interval is empty and every wait for a deadline ends.

use std::ops::{Add, AddAssign, Sub};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// The nanoseconds that a reading takes when there is no clock.
const TICK: u64 = 1000;

static CLOCK: Mutex<Option<fn() -> Duration>> = Mutex::new(None);
/// In nanoseconds: the last reading, and the time that sleeps have skipped.
static LATEST: AtomicU64 = AtomicU64::new(0);
static SKIPPED: AtomicU64 = AtomicU64::new(0);

/// Gives the library a clock: the time since the Unix epoch, or since any fixed moment if dates do not matter.
///
/// A heap that is built without one sizes itself and keeps its pause goal by a model of its own work, as under
/// `-XX:+UseModelledClock`, and the times that it reports mean nothing. The clock must not use a heap.
pub fn set_clock(clock: fn() -> Duration) {
    *CLOCK.lock().unwrap_or_else(PoisonError::into_inner) = Some(clock);
}

fn clock() -> Option<fn() -> Duration> {
    *CLOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn has_clock() -> bool {
    clock().is_some()
}

/// Reads the clock of [`set_clock`]. Without one, each reading is a microsecond later than the last.
pub fn now() -> Duration {
    Duration::from_nanos(Instant::now().0)
}

/// No other thread could make use of the time, so it only moves the clock on.
pub fn sleep(time: Duration) {
    for count in [&LATEST, &SKIPPED] {
        count.store(count.load(Relaxed).saturating_add(nanos(time)), Relaxed);
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_secs().saturating_mul(1_000_000_000).saturating_add(time.subsec_nanos().into())
}

/// What the library uses of `std::time::Instant`. Its arithmetic saturates.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(u64);

impl Instant {
    pub fn now() -> Self {
        let latest = LATEST.load(Relaxed);
        let reading = match clock() {
            Some(clock) => nanos(clock()).saturating_add(SKIPPED.load(Relaxed)).max(latest.saturating_add(1)),
            None => latest.saturating_add(TICK),
        };
        LATEST.store(reading, Relaxed);
        Self(reading)
    }

    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    pub fn checked_add(&self, time: Duration) -> Option<Self> {
        self.0.checked_add(nanos(time)).map(Self)
    }

    pub fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        self.0.checked_sub(earlier.0).map(Duration::from_nanos)
    }

    pub fn saturating_duration_since(&self, earlier: Self) -> Duration {
        *self - earlier
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(nanos(time)))
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, time: Duration) {
        *self = *self + time;
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
