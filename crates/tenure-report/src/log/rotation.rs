//! Which file of a rotated set follows which. Their names and dates do not tell, so their collections' numbers must.

use super::line::{Line, Time};
use super::lines::Lines;
use super::message::Message;
use crate::Error;

/// How far into a file to look for its first collections.
const MOST_BYTES: usize = 1 << 20;
/// A concurrent cycle's pauses have its number, which may be far behind. Among this many, one is likely to be new.
const PAUSES: usize = 8;
/// The seconds by which threads that log side by side may put their lines out of order.
pub const JITTER: f64 = 0.5;

/// How a file starts.
#[derive(Default)]
pub struct Head {
    /// Whether it has a run's opening line before any collection.
    opens: bool,
    /// The numbers in its first lines, and the time of the first that has one.
    ids: Vec<u64>,
    time: Option<Time>,
    /// Its first pause that has a number of its own: that number.
    first_pause: Option<u64>,
}

/// How what has been read of a run ends.
#[derive(Default)]
pub struct Tail {
    pub is_opened: bool,
    pub highest_id: Option<u64>,
    pub time: Option<Time>,
    /// The number of the last pause that has one of its own.
    pub last_pause: Option<u64>,
}

impl Head {
    pub fn read(lines: &mut Lines<'_>) -> Result<Self, Error> {
        let (mut head, mut pauses) = (Self::default(), 0);
        while pauses < PAUSES && !head.opens && lines.looked_at() < MOST_BYTES {
            let Some((_, text)) = lines.next()? else { break };
            let line = Line::split(text);
            if let Some(id) = line.id.filter(|id| head.ids.last() != Some(id)) {
                head.time = head.time.or(line.time());
                head.ids.push(id);
            }
            match Message::parse(&line) {
                Some(Message::Collector(_)) if head.ids.is_empty() => head.opens = true,
                Some(Message::Collector(_)) => break,
                Some(Message::Pause(pause)) => {
                    pauses += 1;
                    head.first_pause = head.first_pause.or(line.id.filter(|_| pause.has_own_number()));
                }
                _ => {}
            }
        }
        lines.rewind();
        Ok(head)
    }

    /// A file ranks below all that may follow it.
    pub fn rank(&self) -> (bool, Option<u64>) {
        (!self.opens, self.first_pause.or(self.ids.iter().copied().max()))
    }

    pub fn continues(&self, tail: &Tail) -> bool {
        let Some(highest) = tail.highest_id else { return tail.is_opened && self.ids.first() == Some(&0) };
        let is_next = self.ids.iter().any(|&id| id == highest || id.checked_sub(1) == Some(highest));
        let is_later = match (tail.time, self.time) {
            (Some(Time::Uptime(end)), Some(Time::Uptime(start)))
            | (Some(Time::Clock(end)), Some(Time::Clock(start))) => start >= end - JITTER,
            (end, start) => end.is_none() && start.is_none(),
        };
        let is_new = match self.first_pause {
            Some(_) => self.first_pause > tail.last_pause,
            None => self.ids.first().is_some_and(|&first| first > 0 || highest == 0 && self.time >= tail.time),
        };
        is_next && is_later && is_new
    }
}

/// Whether the names differ only by what rotation adds, as `gc.log` and `gc.log.3.gz` do.
pub fn are_siblings(one: &str, other: &str) -> bool {
    fn stem(name: &str) -> &str {
        let name = name.trim_end_matches(".gz").trim_end_matches(".current");
        let numberless = name.trim_end_matches(|character: char| character.is_ascii_digit());
        numberless.strip_suffix(['.', '-']).unwrap_or(name)
    }
    stem(one) == stem(other)
}
