//! Reading a log: [`line`](mod@line) splits off the decorators, [`message`] understands the rest, and [`recorder`]
//! gathers the messages of each collection into a pause.
//!
//! A line that is not understood is skipped, and nothing about a collection counts until its closing line is whole.
//! So the program's own output, and a last line cut short, change no figure.

mod line;
mod message;
mod names;
mod recorder;

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, MAX_RUNS, Run};
use line::Line;
use message::Message;
use recorder::Recorder;

/// Reads a log, in time linear in its length. It holds several runs if several programs wrote to it in turn.
///
/// The text is UTF-8, or what its byte-order mark says. `name` is what the page calls the log.
pub fn read_log(name: &str, bytes: impl Read) -> Result<Vec<Run>, Error> {
    let decoder = DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes);
    let mut reader = BufReader::new(decoder);
    let (mut runs, mut recorder) = (Vec::new(), Recorder::default());
    let mut text = String::new();
    while reader.read_line(&mut text)? > 0 {
        for line in text.split('\r').map(Line::split) {
            let Some(message) = Message::parse(&line) else { continue };
            if let Message::UnsupportedCollector(collector) = message {
                return Err(Error::UnsupportedCollector(collector));
            }
            if recorder.is_of_another_run(&line, &message) {
                keep(&mut runs, std::mem::take(&mut recorder))?;
            }
            recorder.record(&line, message);
        }
        text.clear();
    }
    keep(&mut runs, recorder)?;

    match &mut runs[..] {
        [] => return Err(Error::NoEvents),
        [only] => only.name = name.into(),
        several => several.iter_mut().zip(1..).for_each(|(run, number)| run.name = format!("{name}, run {number}")),
    }
    Ok(runs)
}

fn keep(runs: &mut Vec<Run>, recorder: Recorder) -> Result<(), Error> {
    runs.extend(recorder.finish());
    if runs.len() > MAX_RUNS { Err(Error::TooManyRuns) } else { Ok(()) }
}

/// A number as the JDK prints it: digits, and perhaps a fraction after the locale's point or comma.
fn decimal(text: &str) -> Option<f64> {
    // The bound on the length keeps every sum and product finite.
    if text.len() > 24 || !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b',') {
        return None;
    }
    if text.contains(',') { text.replace(',', ".").parse().ok() } else { text.parse().ok() }
}
