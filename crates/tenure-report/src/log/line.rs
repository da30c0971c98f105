//! The shape of a line: `[decorator][decorator] GC(7) message`, with any of the JDK's decorators or none.

use super::sizes::decimal;

/// The JDK has twelve decorators.
const MAX_DECORATORS: usize = 12;

/// The messages without a number that quote threads' names, in which there may be brackets.
const WITH_NAMES: [&str; 3] = ["Allocation Stall (", "Relocation Stall (", "A collection was put off"];

/// One line, in its parts.
pub struct Line<'a> {
    /// Its place in its file, counted from 1.
    pub number: u64,
    pub text: &'a str,
    /// All that comes before the message. It may start with output that the program left without a line end.
    pub head: &'a str,
    /// The number of the collection that the line is about.
    pub id: Option<u64>,
    /// What follows the number, with its indentation.
    pub message: &'a str,
}

/// When a line was written, in seconds.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Time {
    /// Since the program started.
    Uptime(f64),
    /// Since a moment that the line does not tell.
    Clock(f64),
}

impl<'a> Line<'a> {
    pub fn split(text: &'a str) -> Self {
        let text = text.trim_end();
        let numbered = |(start, marker): (usize, &str)| {
            let rest = &text[start + marker.len()..];
            let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let (id, message) = (Some(digits.parse().ok()?), rest.strip_prefix(") ")?);
            Some(Self { number: 0, text, head: &text[..start], id, message })
        };
        text.match_indices("GC(").find_map(numbered).unwrap_or_else(|| {
            let after_decorators = || text.rfind("] ").map_or(0, |end| end + 2);
            let start = WITH_NAMES.iter().find_map(|words| text.find(words)).unwrap_or_else(after_decorators);
            Self { number: 0, text, head: &text[..start], id: None, message: &text[start..] }
        })
    }

    /// The decorators without their padding, from the last to the first.
    fn decorators(&self) -> impl Iterator<Item = &'a str> {
        let mut rest = self.head.trim_end();
        let previous = move || {
            let (before, decorator) = rest.strip_suffix(']')?.rsplit_once('[')?;
            rest = before;
            Some(decorator.trim())
        };
        std::iter::from_fn(previous).take(MAX_DECORATORS)
    }

    /// The tags, if the log has them and they start with `gc`.
    pub fn tags(&self) -> Option<&'a str> {
        self.decorators().next().filter(|tags| *tags == "gc" || tags.starts_with("gc,"))
    }

    /// Whether it is surely the collector's, and not the program's own output.
    pub fn is_of_collector(&self) -> bool {
        self.decorators().next().is_some() || self.message.starts_with("Pause ") || self.message.contains("Cycle")
    }

    /// Whether the line is marked as one of debug or trace level.
    pub fn is_verbose(&self) -> bool {
        self.decorators().take(2).any(|level| level == "debug" || level == "trace")
    }

    /// How many decorators it has; the same for every line of one log.
    pub fn decorator_count(&self) -> usize {
        self.decorators().count()
    }

    /// The time by `uptime` if the line has it, else by the last clock among its decorators.
    pub fn time(&self) -> Option<Time> {
        let number = |decorator: &str, unit| decimal(decorator.strip_suffix(unit)?);
        let clock = |decorator: &str| {
            let counted = number(decorator, "ms").map(|ms| ms / 1e3).or(number(decorator, "ns").map(|ns| ns / 1e9));
            counted.or_else(|| Some(decorator.parse::<jiff::Timestamp>().ok()?.as_millisecond() as f64 / 1e3))
        };
        let uptime = self.decorators().find_map(|decorator| number(decorator, "s"));
        uptime.map(Time::Uptime).or_else(|| self.decorators().find_map(clock).map(Time::Clock))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clock_decorator_gives_seconds() {
        for (head, time) in [
            ("[1.500s][info ][gc,heap  ] ", Some(Time::Uptime(1.5))),
            ("[1,500s] ", Some(Time::Uptime(1.5))),
            ("[1798217218142ms][1500ms][77] ", Some(Time::Clock(1.5))),
            ("[1500000000ns] ", Some(Time::Clock(1.5))),
            ("[1970-01-01T01:00:01.500+0100][host] ", Some(Time::Clock(1.5))),
            ("[1970-01-01T00:00:09.000+0000][1.500s][9000ms] ", Some(Time::Uptime(1.5))),
            ("waited [3.0s][1.500s] ", Some(Time::Uptime(1.5))),
            ("[hosts][4711][info][gc] ", None),
            ("", None),
        ] {
            let text = format!("{head}GC(7)   Other: 1ms\r\n");
            let line = Line::split(&text);
            assert_eq!((line.time(), line.id, line.message), (time, Some(7), "  Other: 1ms"), "{head}");
        }
    }
}
