//! What may make a run's figures wrong. Each kind is counted, and its first line is quoted.

use super::line::Line;
use crate::Error;
use crate::units::counted;

const LONGEST_QUOTE: usize = 200;

#[derive(Clone, Copy)]
pub enum Doubt {
    /// A line that tells of a pause, in a form that is not known.
    Unread,
    /// A pause with a duration, and a name that is not known.
    Unnamed,
    Unfinished,
    /// Numbers that no line has.
    Missing,
    /// A pause whose number is not above the last one's.
    Repeated,
}

/// Where a line is, and what it says.
#[derive(Clone, Default)]
pub struct Quote {
    file: Option<String>,
    number: u64,
    text: String,
}

#[derive(Default)]
pub struct Doubts {
    /// The file that is being read, unless it is the one that the run is named after.
    pub file: Option<String>,
    kinds: [Option<(usize, Quote)>; 5],
}

impl Doubts {
    pub fn quote(&self, line: &Line) -> Quote {
        // The text goes to a terminal too.
        let printable = |character: char| if character.is_control() { '\u{fffd}' } else { character };
        let text = line.text.chars().take(LONGEST_QUOTE).map(printable).collect();
        Quote { file: self.file.clone(), number: line.number, text }
    }

    pub fn note(&mut self, doubt: Doubt, count: usize, line: &Line) {
        let quote = if self.kinds[doubt as usize].is_none() { self.quote(line) } else { Quote::default() };
        self.note_quoted(doubt, count, quote);
    }

    pub fn note_quoted(&mut self, doubt: Doubt, count: usize, quote: Quote) {
        let (total, _) = self.kinds[doubt as usize].get_or_insert((0, quote));
        *total = total.saturating_add(count);
    }

    /// The error for a log in which nothing else was found.
    pub fn as_error(&self) -> Option<Error> {
        let (_, quote) = self.kinds[Doubt::Unread as usize].as_ref()?;
        Some(Error::UnreadPause { line: quote.number, text: quote.text.clone() })
    }

    pub fn into_warnings(self) -> impl Iterator<Item = String> {
        let kinds = [Doubt::Unread, Doubt::Unnamed, Doubt::Unfinished, Doubt::Missing, Doubt::Repeated];
        kinds.into_iter().zip(self.kinds).filter_map(|(doubt, found)| {
            let (count, Quote { file, number, text }) = found?;
            let pauses = counted(count, "pause");
            let what = match doubt {
                Doubt::Unread => {
                    format!("The figures leave out {} that could not be read", counted(count, "pause line"))
                }
                Doubt::Unnamed => format!("{pauses} of an unknown kind counted as Other"),
                Doubt::Unfinished => format!("The figures leave out {pauses} whose end is not in the log"),
                Doubt::Missing => format!(
                    "The log skips {}, so its totals and rates are too low",
                    counted(count, "collection number")
                ),
                Doubt::Repeated => format!(
                    "{pauses} came with a number that had been used, so the figures may mix several programs or count \
                     lines twice"
                ),
            };
            let file = file.map_or(String::new(), |name| format!(" of {name}"));
            Some(format!("{what}. See line {number}{file}: {text}"))
        })
    }
}
