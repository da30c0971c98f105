//! Reading logs: [`line`](mod@line) splits off the decorators, [`message`] understands the rest, [`recorder`] gathers the
//! messages of each collection into a pause, and [`rotation`] finds the file in which a run goes on.
//!
//! Nothing about a collection counts until its closing line is whole, so the program's own output changes no figure. But
//! whatever may be a pause and does not count is told of: see [`doubts`].

mod doubts;
mod foreign;
mod line;
mod lines;
mod message;
mod names;
mod pause_line;
mod recorder;
mod rotation;
mod sizes;

use std::io::Read;

use crate::{Error, Input, MAX_RUNS, Run};
use line::Line;
use lines::Lines;
use message::Message;
use recorder::Recorder;
use rotation::Head;

/// Reads a log, in time linear in its length. It holds several runs if several programs wrote to it in turn.
///
/// The text is UTF-8, or what its byte-order mark says, and may be gzipped. `name` is what the page calls the log.
pub fn read_log(name: &str, bytes: impl Read) -> Result<Vec<Run>, Error> {
    read_logs([Input::new(name, bytes)?]).map_err(|error| match error {
        Error::InFile { cause, .. } => *cause,
        other => other,
    })
}

/// Reads several logs. Files that continue each other, as a rotated set's do, make one run in whatever order they come.
pub fn read_logs<'a>(inputs: impl IntoIterator<Item = Input<'a>>) -> Result<Vec<Run>, Error> {
    let mut unread = inputs.into_iter().enumerate().map(File::open).collect::<Result<Vec<_>, _>>()?;
    unread.sort_by_key(|file| file.head.rank());
    let (mut chains, mut failures, mut count) = (Vec::new(), Vec::new(), 0);
    while !unread.is_empty() {
        let mut chain = Chain::default();
        let mut next = Some(0);
        while let Some(file) = next.map(|index| unread.remove(index)) {
            let name = file.name.clone();
            chain.read(file).map_err(|error| error.in_file(&name))?;
            next = unread.iter().position(|file| file.head.continues(chain.recorder.tail()));
        }
        match chain.finish() {
            Ok(()) => {
                count += chain.runs.len();
                chains.push(chain);
            }
            Err(error) => failures.push((chain.place, chain.names.swap_remove(0), error)),
        }
        if count > MAX_RUNS {
            return Err(Error::TooManyRuns);
        }
    }

    // The newest file of a rotated set may have no pause yet.
    let has_sibling =
        |name: &str| chains.iter().flat_map(|chain| &chain.names).any(|other| rotation::are_siblings(name, other));
    failures.retain(|(_, name, error)| !(matches!(error, Error::NoEvents) && has_sibling(name)));
    if let Some((_, name, error)) = failures.into_iter().min_by_key(|(place, ..)| *place) {
        return Err(error.in_file(&name));
    }
    chains.sort_by_key(|chain| chain.place);
    Ok(chains.into_iter().flat_map(|chain| chain.runs).collect())
}

/// A log whose first lines have been looked at.
struct File<'a> {
    /// Its place among the inputs.
    place: usize,
    name: String,
    head: Head,
    lines: Lines<'a>,
}

impl<'a> File<'a> {
    fn open((place, input): (usize, Input<'a>)) -> Result<Self, Error> {
        let name = input.name.clone();
        let opened = Lines::new(input).and_then(|mut lines| Ok((Head::read(&mut lines)?, lines)));
        let (head, lines) = opened.map_err(|error| error.in_file(&name))?;
        Ok(Self { place, name, head, lines })
    }
}

/// Files that continue each other, as far as they have been read.
#[derive(Default)]
struct Chain {
    /// The first of their places.
    place: usize,
    names: Vec<String>,
    runs: Vec<Run>,
    recorder: Recorder,
    /// Why there may be no run.
    excuse: Option<Error>,
}

impl Chain {
    fn read(&mut self, mut file: File<'_>) -> Result<(), Error> {
        self.place = if self.names.is_empty() { file.place } else { self.place.min(file.place) };
        self.recorder.doubts.file = (!self.names.is_empty()).then(|| file.name.clone());
        self.names.push(file.name);
        while let Some((number, text)) = file.lines.next()? {
            let line = Line { number, ..Line::split(text) };
            let message = Message::parse(&line);
            match message {
                None if self.excuse.is_none() && self.recorder.is_empty() => self.excuse = foreign::format_of(text),
                Some(Message::OldPause) => self.excuse = self.excuse.take().or(Some(Error::Jdk8)),
                Some(Message::Collector("Epsilon")) => self.excuse = Some(Error::UnsupportedCollector("Epsilon")),
                _ => {}
            }
            if message.as_ref().is_some_and(|message| self.recorder.is_of_another_run(&line, message)) {
                self.end_run()?;
            }
            self.recorder.record(&line, message);
        }
        Ok(())
    }

    fn end_run(&mut self) -> Result<(), Error> {
        self.runs.extend(self.recorder.take_run());
        if self.runs.len() > MAX_RUNS { Err(Error::TooManyRuns) } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.end_run()?;
        // These are of a last run that had no pause to count.
        let doubts = std::mem::take(&mut self.recorder.doubts);
        let name = match self.names.len() {
            1 => self.names[0].clone(),
            2 => format!("{} and {}", self.names[0], self.names[1]),
            count => format!("{} and {} later files", self.names[0], count - 1),
        };
        match &mut self.runs[..] {
            [] => return Err(self.excuse.take().or(doubts.as_error()).unwrap_or(Error::NoEvents)),
            [only] => only.name = name,
            several => several.iter_mut().zip(1..).for_each(|(run, number)| run.name = format!("{name}, run {number}")),
        }
        self.runs.last_mut().expect("there is one").warnings.extend(doubts.into_warnings());
        Ok(())
    }
}
