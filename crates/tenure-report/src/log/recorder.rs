//! Gathers the messages of one run into its pauses.

use std::sync::Arc;

use super::line::{Line, Time};
use super::message::{ClosingLine, Detail, Message, RegionSet};
use super::names::{self, Names};
use crate::{Change, Pause, PauseKind, Phase, Run};

/// One run, as far as it has been read.
#[derive(Default)]
pub struct Recorder {
    run: Run,
    names: Names,
    /// The number of decorators on the opening line, by which the lines after it are told from the program's output.
    decorators: Option<usize>,
    /// What is subtracted from the time of a line.
    origin: f64,
    region_size: Option<f64>,
    details: Details,
    /// The number of the last pause.
    last_id: Option<u64>,
}

/// What is known of the pause in progress.
#[derive(Default)]
struct Details {
    id: Option<u64>,
    young: Option<Change>,
    old: Option<Change>,
    /// Counts, indexed by [`RegionSet`].
    regions: [Option<Change>; 3],
    phases: Vec<(Arc<str>, f64)>,
    in_reference_times: bool,
    evacuation_failed: bool,
}

impl Recorder {
    /// Whether the line opens another run, or is a pause of one whose opening lines are missing.
    pub fn is_of_another_run(&self, line: &Line, message: &Message) -> bool {
        match (message, self.run.pauses.last()) {
            (Message::Collector(_), _) => true,
            // A marking pause has its cycle's number, which is below that of the young pauses within the cycle.
            (Message::Pause(closing), Some(last)) if closing.kind != PauseKind::Marking && line.id < self.last_id => {
                self.seconds(line.time()).is_none_or(|end| end < last.end)
            }
            _ => false,
        }
    }

    pub fn record(&mut self, line: &Line, message: Message) {
        let is_opening = || self.run.pauses.is_empty() && self.decorators == Some(line.decorator_count());
        match message {
            Message::Collector(collector) => {
                self.run.collector = Some(collector);
                self.decorators = Some(line.decorator_count());
                self.begin(line.time(), 0.0);
            }
            Message::Version(version) if is_opening() && self.run.version.is_none() => {
                self.run.version = Some(names::shortened(version).into());
            }
            Message::RegionSize(bytes) if is_opening() => self.region_size = Some(bytes),
            Message::Version(_) | Message::RegionSize(_) | Message::UnsupportedCollector(_) => {}
            Message::CycleEnded => self.run.cycles += 1,
            Message::Detail(detail) => self.record_detail(line.id, detail),
            Message::Pause(closing) => self.record_pause(line, &closing),
        }
    }

    /// The run, unless it had no pause.
    pub fn finish(self) -> Option<Run> {
        (!self.run.pauses.is_empty()).then_some(self.run)
    }

    /// Starts the run `lead` seconds before `time`. An uptime is kept as it is, so that the page agrees with the log.
    fn begin(&mut self, time: Option<Time>, lead: f64) {
        (self.run.start, self.origin) = match time {
            Some(Time::Uptime(seconds)) => (Some((seconds - lead).max(0.0)), 0.0),
            Some(Time::Clock(seconds)) => (Some(0.0), seconds - lead),
            None => (None, 0.0),
        };
    }

    fn seconds(&self, time: Option<Time>) -> Option<f64> {
        time.map(|(Time::Uptime(seconds) | Time::Clock(seconds))| seconds - self.origin)
    }

    fn record_detail(&mut self, id: Option<u64>, detail: Detail) {
        if self.details.id != id {
            self.details = Details { id, ..Details::default() };
        }
        let details = &mut self.details;
        match detail {
            Detail::Young(change) => details.young = Some(change),
            Detail::Old(change) => details.old = Some(change),
            Detail::Regions(set, change) => {
                let total = &mut details.regions[set as usize];
                *total = Some(sum(total.iter().copied().chain([change])));
            }
            Detail::ReferenceTimesBegin => details.in_reference_times = true,
            Detail::IndentedPhase(..) if details.in_reference_times => {}
            Detail::IndentedPhase(name, millis) => details.phases.push((self.names.intern(name), millis)),
            Detail::Phase(name, millis) => {
                // The parts of G1's `Phase 1: ...` have the same number, and end before the whole does.
                if let Some((number, _)) = name.split_once(':') {
                    details.phases.pop_if(|(part, _)| part.starts_with(number));
                }
                details.phases.push((self.names.intern(name), millis));
            }
            Detail::EvacuationFailed => details.evacuation_failed = true,
        }
    }

    fn record_pause(&mut self, line: &Line, closing: &ClosingLine) {
        let details =
            Some(std::mem::take(&mut self.details)).filter(|details| details.id == line.id).unwrap_or_default();
        let is_first = self.run.pauses.is_empty();
        if is_first && (self.run.start.is_none() || line.time().is_none()) {
            self.begin(line.time(), closing.millis / 1e3);
        }
        let previous = self.run.pauses.last();
        let end = match previous.map(|pause| pause.end).or(self.run.start) {
            // A wall clock may step back.
            Some(earliest) if self.run.start.is_some() => self.seconds(line.time()).unwrap_or(earliest).max(earliest),
            _ => (self.run.pauses.len() + 1) as f64,
        };

        // The generations' sizes are in KiB, and the closing line's only in MiB.
        let heap = details.young.zip(details.old).map_or(closing.heap, |(young, old)| sum([young, old]));
        let region_size = self.region_size.or_else(|| likely_region_size(&details, heap));
        let bytes_of = |set: RegionSet| {
            let (regions, size) = details.regions[set as usize].zip(region_size)?;
            Some(Change { before: regions.before * size, after: regions.after * size })
        };
        let left_before = match previous {
            Some(previous) => previous.heap.after,
            None if self.run.collector.is_some() => 0.0,
            None => heap.before,
        };
        self.run.pauses.push(Pause {
            end,
            millis: closing.millis,
            kind: closing.kind,
            cause: self.names.intern(closing.cause),
            evacuation_failed: closing.evacuation_failed || details.evacuation_failed,
            heap,
            capacity: closing.capacity,
            old: details.old.or(bytes_of(RegionSet::Old)),
            humongous: bytes_of(RegionSet::Humongous),
            allocated: (heap.before - left_before).max(0.0),
        });
        self.last_id = line.id;

        for (name, millis) in details.phases {
            let same = |phase: &&mut Phase| phase.kind == closing.kind && Arc::ptr_eq(&phase.name, &name);
            match self.run.phases.iter_mut().find(same) {
                Some(phase) => phase.millis += millis,
                None => self.run.phases.push(Phase { kind: closing.kind, name, millis }),
            }
        }
    }
}

/// For a log that has lost its opening lines. The size is a power of two, and the regions in use are over half full.
fn likely_region_size(details: &Details, heap: Change) -> Option<f64> {
    let regions = sum(details.regions.into_iter().flatten()).before;
    (regions >= 1.0 && heap.before >= 1.0).then(|| (heap.before / regions).log2().ceil().exp2())
}

fn sum(changes: impl IntoIterator<Item = Change>) -> Change {
    let add = |a: Change, b: Change| Change { before: a.before + b.before, after: a.after + b.after };
    changes.into_iter().fold(Change::default(), add)
}
