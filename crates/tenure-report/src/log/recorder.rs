//! Gathers the messages of one run into its pauses.

use std::sync::Arc;

use super::doubts::{Doubt, Doubts, Quote};
use super::line::{Line, Time};
use super::message::{Detail, Message, RegionSet};
use super::names::{self, Names};
use super::pause_line::ClosingLine;
use super::rotation::{JITTER, Tail};
use crate::{Change, Pause, PauseKind, Phase, Reclamation, Run, Wait};

/// A pause may begin inside one other.
const DEEPEST_NESTING: usize = 2;

/// One run, as far as it has been read.
#[derive(Default)]
pub struct Recorder {
    run: Run,
    pub doubts: Doubts,
    names: Names,
    /// The number of decorators on the opening line, by which the lines after it are told from the program's output.
    decorators: Option<usize>,
    /// What is subtracted from the time of a line.
    origin: f64,
    /// The time of the last pause or reclamation, once there is one.
    now: Option<f64>,
    region_size: Option<f64>,
    /// That of the run which is about to open.
    next_region_size: Option<f64>,
    details: Details,
    /// The pauses that have begun and not ended, with their numbers.
    begun: Vec<(Option<u64>, Quote)>,
    tail: Tail,
    /// The number of the last pause of any kind.
    last_id: Option<u64>,
    /// The bytes in use when the log last gave them, and the number of that collection.
    left: Option<(f64, Option<u64>)>,
    /// From ZGC's last table.
    capacity: Option<f64>,
    allocated_in_cycle: f64,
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
    pub fn is_empty(&self) -> bool {
        self.now.is_none()
    }

    pub fn tail(&self) -> &Tail {
        &self.tail
    }

    /// Whether the line opens another run, or belongs to one whose opening lines are missing.
    pub fn is_of_another_run(&self, line: &Line, message: &Message) -> bool {
        let is_earlier = |by: f64| self.seconds(line.time()).zip(self.now).map(|(time, now)| time < now - by);
        match message {
            Message::Collector(_) => true,
            _ if self.is_empty() => false,
            Message::Pause(closing) if closing.has_own_number() && line.id < self.tail.last_pause => {
                // An uptime that goes on while the numbers go back is that of another program, running beside this one.
                let has_uptime = matches!(line.time(), Some(Time::Uptime(_)));
                !self.encloses_last(line, closing) && (!has_uptime || is_earlier(0.0) == Some(true))
            }
            // The rest may have a cycle's number, which is below that of the young pauses within the cycle.
            Message::Pause(_) | Message::PauseStarted | Message::Freed { .. } => {
                line.id < self.tail.highest_id && is_earlier(JITTER) == Some(true)
            }
            _ => false,
        }
    }

    /// Ends the run, and gives it unless it had nothing to count. Its doubts then pass to the next.
    pub fn take_run(&mut self) -> Option<Run> {
        let Self { mut run, mut doubts, begun, now, next_region_size, .. } = std::mem::take(self);
        begun.into_iter().for_each(|(_, quote)| doubts.note_quoted(Doubt::Unfinished, 1, quote));
        self.next_region_size = next_region_size;
        if now.is_none() {
            self.doubts = doubts;
            return None;
        }
        self.doubts.file = doubts.file.clone();
        run.warnings.extend(doubts.into_warnings());
        if run.pauses.is_empty() {
            run.warnings.push("The log times no pause. ZGC does so only under -Xlog:gc* or -Xlog:gc+phases.".into());
        }
        Some(run)
    }

    pub fn record(&mut self, line: &Line, message: Option<Message>) {
        self.follow_numbers(line);
        let is_opening = || self.is_empty() && self.decorators == Some(line.decorator_count());
        let Some(message) = message else { return };
        match message {
            Message::Collector(collector) => {
                (self.run.collector, self.run.likely_collector) = (Some(collector), Some(collector));
                (self.decorators, self.tail.is_opened) = (Some(line.decorator_count()), true);
                self.region_size = self.next_region_size.take();
                self.begin(line.time(), 0.0);
            }
            Message::Version(version) if is_opening() && self.run.version.is_none() => {
                self.run.version = Some(names::shortened(version).into());
            }
            Message::RegionSize(bytes) if is_opening() => self.region_size = Some(bytes),
            Message::Version(_) | Message::RegionSize(_) => {}
            Message::EarlyRegionSize(bytes) => self.next_region_size = Some(bytes),
            Message::CycleEnded => self.run.cycles += 1,
            Message::Detail(detail) => self.record_detail(line.id, detail),
            Message::PauseStarted => self.record_start(line),
            Message::Pause(closing) => self.record_pause(line, &closing),
            Message::UnreadPause | Message::OldPause => {
                self.begun.pop_if(|(id, _)| *id == line.id);
                self.doubts.note(Doubt::Unread, 1, line);
            }
            Message::Freed { heap, capacity, ends_cycle } => self.record_freed(line, heap, capacity, ends_cycle),
            Message::Capacity(bytes) => self.capacity = Some(bytes),
            Message::AllocatedInCycle(bytes) => self.allocated_in_cycle += bytes,
            Message::Stall(millis) => self.run.stalls.push(millis),
            Message::Wait(millis, thread) => {
                let end = self.seconds(line.time()).unwrap_or(self.run.pauses.len() as f64 + 1.0);
                self.run.waits.push(Wait { end, millis, thread: thread.map(|name| self.names.intern(name)) });
            }
        }
    }

    /// Notices the numbers that are skipped. A run's first is 0.
    fn follow_numbers(&mut self, line: &Line) {
        let Some(id) = line.id.filter(|_| line.id > self.tail.highest_id && line.is_of_collector()) else { return };
        let expected = self.tail.highest_id.map(|highest| highest + 1).or(self.tail.is_opened.then_some(0));
        // Where only closing lines are logged, a pause inside another comes before it, and so may a younger cycle's.
        if let Some(skipped) = expected.map(|expected| id - expected).filter(|&skipped| skipped > 1) {
            self.doubts.note(Doubt::Missing, skipped as usize, line);
        }
        (self.tail.highest_id, self.tail.time) = (line.id, line.time());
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

    /// Moves on to the end of something that took `millis`, and returns that time. Without a clock it is `number`.
    fn advance(&mut self, line: &Line, millis: f64, number: usize) -> f64 {
        let time = line.time();
        if self.is_empty() && (self.run.start.is_none() || time.is_none()) {
            let before = self.origin;
            self.begin(time, millis / 1e3);
            self.run.waits.iter_mut().for_each(|wait| wait.end += before - self.origin);
        }
        let end = match self.now.or(self.run.start) {
            // A wall clock may step back.
            Some(earliest) if self.run.start.is_some() => self.seconds(time).unwrap_or(earliest).max(earliest),
            _ => number as f64,
        };
        (self.now, self.tail.time) = (Some(end), time);
        end
    }

    /// The heap's growth since the log last gave its use.
    fn grow(&mut self, id: Option<u64>, heap: Change) -> f64 {
        let at_first = if self.run.collector.is_some() { 0.0 } else { heap.before };
        (heap.before - self.left.replace((heap.after, id)).map_or(at_first, |(bytes, _)| bytes)).max(0.0)
    }

    fn record_freed(&mut self, line: &Line, mut heap: Change, capacity: Option<f64>, ends_cycle: bool) {
        self.run.likely_collector.get_or_insert(if ends_cycle { "ZGC" } else { "Shenandoah" });
        self.run.cycles += usize::from(ends_cycle);
        // A major cycle began before the minor ones that have ended meanwhile.
        if let Some((left, _)) = self.left.filter(|&(_, id)| ends_cycle && id > line.id) {
            heap.before = left;
        }
        let number = if self.run.pauses.is_empty() { self.run.reclamations.len() + 1 } else { self.run.pauses.len() };
        let (end, capacity) = (self.advance(line, 0.0, number), capacity.or(self.capacity));
        let allocated = self.grow(line.id, heap) + std::mem::take(&mut self.allocated_in_cycle);
        self.run.reclamations.push(Reclamation { end, heap, capacity, allocated });
    }

    fn record_start(&mut self, line: &Line) {
        if self.begun.len() == DEEPEST_NESTING {
            self.doubts.note_quoted(Doubt::Unfinished, 1, self.begun.remove(0).1);
        }
        self.begun.push((line.id, self.doubts.quote(line)));
    }

    /// Whether the last pause ran inside this one. Up to JDK 12 a full collection does so in the young pause that gave up,
    /// and CMS may empty the young generation inside its remark.
    fn encloses_last(&self, line: &Line, closing: &ClosingLine) -> bool {
        self.run.pauses.last().is_some_and(|last| {
            let is_next = line.id.zip(self.last_id).is_some_and(|(id, last)| last.checked_sub(1) == Some(id));
            let gave_up = (closing.kind, last.kind) == (PauseKind::Young, PauseKind::Full) && is_next;
            closing.millis >= last.millis
                && (gave_up || closing.cause == "Remark" && &*last.cause == "CMS Final Remark")
        })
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
        if let Some(index) = self.begun.iter().rposition(|(id, _)| *id == line.id) {
            self.begun.remove(index);
        }
        let inner = self.run.pauses.last().filter(|_| self.encloses_last(line, closing)).map(|inner| inner.millis);
        if closing.has_own_number() && inner.is_none() {
            if line.id.is_some() && line.id <= self.tail.last_pause {
                self.doubts.note(Doubt::Repeated, 1, line);
            }
            self.tail.last_pause = line.id;
        }
        if closing.kind == PauseKind::Other {
            self.doubts.note(Doubt::Unnamed, 1, line);
        }
        self.run.likely_collector = self.run.likely_collector.or(closing.collector);
        self.run.cycles += usize::from(closing.cause == "Final Mark");
        let end = self.advance(line, closing.millis, self.run.pauses.len() + 1);

        // The generations' sizes are in KiB, and the closing line's only in MiB.
        let (rounded, capacity) = closing.sizes.unwrap_or_default();
        let mut heap = details.young.zip(details.old).map_or(rounded, |(young, old)| sum([young, old]));
        let region_size = self.region_size.or_else(|| likely_region_size(&details, heap));
        let bytes_of = |set: RegionSet| {
            let (regions, size) = details.regions[set as usize].zip(region_size)?;
            Some(Change { before: regions.before * size, after: regions.after * size })
        };
        let mut old = details.old.or(bytes_of(RegionSet::Old));
        if inner.is_some() {
            // What the inner pause freed or promoted has been counted.
            heap.before = heap.after;
            old = old.map(|old| Change { before: old.after, ..old });
        }
        let pause = Pause {
            end,
            millis: closing.millis - inner.unwrap_or(0.0),
            kind: closing.kind,
            cause: self.names.intern(closing.cause),
            evacuation_failed: closing.evacuation_failed || details.evacuation_failed,
            has_sizes: closing.sizes.is_some(),
            heap,
            capacity,
            old,
            humongous: bytes_of(RegionSet::Humongous),
            allocated: closing.sizes.map_or(0.0, |_| self.grow(line.id, heap)),
        };
        self.run.pauses.push(pause);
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
