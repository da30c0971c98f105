//! The bracketed facts before each line.

use std::fmt::{self, Write};
use std::time::Duration;

use crate::options::log::{Decorator, Level, Topic};
use crate::os::{self, Instant};

/// One reading of both clocks.
pub(super) struct Moment {
    uptime: Duration,
    unix_time: Duration,
}

impl Moment {
    pub fn now(created: Instant) -> Moment {
        Moment { uptime: created.elapsed(), unix_time: os::unix_time() }
    }

    pub fn start_line(&self, line: &mut String, decorators: &[Decorator], topic: Topic, level: Level) -> fmt::Result {
        decorators.iter().try_for_each(|&decorator| self.decorate(line, decorator, topic, level))?;
        line.write_str(if decorators.is_empty() { "" } else { " " })
    }

    fn decorate(&self, line: &mut String, decorator: Decorator, topic: Topic, level: Level) -> fmt::Result {
        match decorator {
            Decorator::Time | Decorator::UtcTime => {
                let millis = self.unix_time.subsec_millis();
                write!(line, "[{}.{millis:03}+0000]", date_and_time(self.unix_time, 'T', ':'))
            }
            Decorator::Uptime => write!(line, "[{:.3}s]", self.uptime.as_secs_f64()),
            Decorator::TimeMillis => write!(line, "[{}ms]", self.unix_time.as_millis()),
            Decorator::UptimeMillis => write!(line, "[{}ms]", self.uptime.as_millis()),
            Decorator::TimeNanos => write!(line, "[{}ns]", self.unix_time.as_nanos()),
            Decorator::UptimeNanos => write!(line, "[{}ns]", self.uptime.as_nanos()),
            Decorator::HostName => write!(line, "[{}]", os::host_name().escape_debug()),
            Decorator::ProcessId => write!(line, "[{}]", os::process_id()),
            Decorator::ThreadId => write!(line, "[{}]", os::thread_id()),
            Decorator::Level => write!(line, "[{}]", level.name()),
            Decorator::Tags => write!(line, "[{}]", topic.tags().replace('+', ",")),
        }
    }
}

/// The date and the time of day in UTC, such as `2024-02-29T23:59:59`, with the given punctuation.
pub(super) fn date_and_time(unix_time: Duration, before_time: char, within_time: char) -> String {
    let seconds = unix_time.as_secs();
    let (year, month, day) = date(seconds / 86_400);
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{year}-{month:02}-{day:02}{before_time}{hour:02}{within_time}{minute:02}{within_time}{second:02}")
}

fn date(mut days_since_1970: u64) -> (u64, u64, u64) {
    let mut year: u64 = 1970;
    loop {
        let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        for (month, length) in (1..).zip([31, 28 + u64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) {
            if days_since_1970 < length {
                return (year, month, days_since_1970 + 1);
            }
            days_since_1970 -= length;
        }
        year += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_the_leap_year_rules() {
        let format = |seconds| date_and_time(Duration::from_secs(seconds), 'T', ':');
        assert_eq!(format(0), "1970-01-01T00:00:00");
        assert_eq!(format(951_868_799), "2000-02-29T23:59:59");
        assert_eq!(format(1_735_648_496), "2024-12-31T12:34:56");
        assert_eq!(format(4_107_542_400), "2100-03-01T00:00:00");
    }
}
