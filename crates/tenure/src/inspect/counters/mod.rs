//! `-XX:+UsePerfData`: a mapped file of counters that the JDK's `jstat` and `jps` read from a live process.
//!
//! The tools find one file a process, `hsperfdata_USER/PID`. Further heaps get `tenure_perfdata_USER/PID-2` and so on,
//! which `jstat` reads by a `file://` address; a starting JVM would delete such names from the first directory.
//!
//! A forked child leaves its parent's file alone. It makes its own at its first pause, and counts pauses from there.

mod layout;
mod slots;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::facts::HeapFacts;
use super::names::cause_name;
use crate::events::{Event, PauseKind, PauseReport, Usage};
use crate::options::{Collector, Options};
use crate::os::{self, Instant, PerProcess, SharedFile};
use layout::{ACCESSIBLE, Layout, Number, Text};
use slots::{IDLE, Slots, SpaceSlots, TLAB_COUNTERS};

/// A heap's published counters. The file is removed on drop.
pub(crate) struct Counters {
    /// `None` inside if a child could not make one.
    file: PerProcess<OnceLock<Option<SharedFile>>>,
    /// The two directories, and what a new file holds.
    directories: [PathBuf; 2],
    blank: Vec<u8>,
    slots: Slots,
    collector: Collector,
    created: Instant,
    /// Whether the survivors show in the first survivor space. The Parallel collector alternates; G1 shows the second.
    survivors_in_first: AtomicBool,
}

impl Counters {
    /// Creates the file. An error names it; on Windows it is `Unsupported`.
    pub fn create(options: &Options, facts: &HeapFacts) -> io::Result<Counters> {
        os::shared_directory("hsperfdata_")
            .and_then(|first| Counters::create_in(&first, &os::shared_directory("tenure_perfdata_")?, options, facts))
            .map_err(|error| io::Error::new(error.kind(), format!("-XX:+UsePerfData: {error}")))
    }

    fn create_in(first: &Path, further: &Path, options: &Options, facts: &HeapFacts) -> io::Result<Counters> {
        let mut layout = Layout::default();
        let slots = slots::declare(&mut layout, options, facts);
        let counters = Counters {
            file: PerProcess::default(),
            directories: [first.into(), further.into()],
            blank: layout.finish(),
            slots,
            collector: options.collector,
            created: facts.created,
            survivors_in_first: AtomicBool::new(false),
        };
        let file = counters.create_file()?;
        counters.file.get_or_init(|| Some(file));
        counters.refresh(&facts.usage);
        Ok(counters)
    }

    fn create_file(&self) -> io::Result<SharedFile> {
        let [first, further] = &self.directories;
        let file = create_file(first, further, &self.blank)?;
        // The names and offsets are visible already: a system call wrote them.
        file.store_bytes(ACCESSIBLE, &[1]);
        Ok(file)
    }

    fn file(&self) -> Option<&SharedFile> {
        self.file.get()?.as_ref()
    }

    fn word(&self, number: Number) -> Option<&AtomicU64> {
        Some(self.file()?.word(number.0))
    }

    /// Publishes what an event changes.
    pub fn record(&self, event: Event<'_>) {
        match event {
            Event::PauseStarted { kind, cause, .. } => {
                self.file.get_or_init(|| self.create_file().ok());
                self.set_text(self.slots.cause, cause_name(self.collector, kind, cause));
            }
            Event::PauseEnded(report) => self.record_pause(report),
            _ => {}
        }
    }

    fn record_pause(&self, report: &PauseReport) {
        let slots = &self.slots;
        let pauses = match report.kind {
            PauseKind::Young | PauseKind::ConcurrentStart | PauseKind::Mixed => &slots.young_pauses,
            PauseKind::Full => &slots.full_pauses,
            PauseKind::Remark | PauseKind::Cleanup => &slots.marking_pauses,
        };
        self.word(pauses.invocations).inspect(|word| _ = word.fetch_add(1, Relaxed));
        self.word(pauses.time).inspect(|word| _ = word.fetch_add(report.duration.as_nanos() as u64, Relaxed));
        self.set_text(slots.last_cause, cause_name(self.collector, report.kind, report.cause));
        self.set_text(slots.cause, IDLE);
        if let Some(ages) = &report.ages {
            self.set(slots.tenuring_threshold, ages.threshold.into());
            self.set(slots.desired_survivor_size, ages.desired_survivor_size);
        }
        if let Some(tlabs) = report.tlabs.as_ref().filter(|tlabs| tlabs.total.fills > 0) {
            for (slot, (.., figure)) in slots.tlab.into_iter().zip(TLAB_COUNTERS) {
                self.set(slot, figure(tlabs));
            }
        }
        if self.collector == Collector::Parallel && report.kind == PauseKind::Young {
            self.survivors_in_first.fetch_not(Relaxed);
        }
        self.refresh(&report.after);
    }

    /// Publishes the spaces' sizes and the time. Any thread may call it, at any time.
    pub fn refresh(&self, usage: &Usage) {
        let slots = &self.slots;
        self.word(slots.ticks).inspect(|word| _ = word.fetch_max(self.created.elapsed().as_nanos() as u64, Relaxed));
        let [first, second] = &slots.survivors;
        let (from, to) = if self.survivors_in_first.load(Relaxed) { (first, second) } else { (second, first) };
        let to_capacity = if self.collector == Collector::Parallel { usage.survivor.capacity } else { 0 };
        let young_capacity = usage.eden.capacity + usage.survivor.capacity + to_capacity;
        // As in HotSpot, G1's free regions count as old; its occupied ones alone would always look full.
        let old_capacity =
            (usage.old.capacity + usage.humongous.capacity).max(usage.capacity.saturating_sub(young_capacity));
        self.set_space(&slots.eden, usage.eden.used, usage.eden.capacity);
        self.set_space(from, usage.survivor.used, usage.survivor.capacity);
        self.set_space(to, 0, to_capacity);
        self.set_space(&slots.old, usage.old.used + usage.humongous.used, old_capacity);
        self.set(slots.young_capacity, young_capacity);
        self.set(slots.old_capacity, old_capacity);
    }

    fn set_space(&self, space: &SpaceSlots, used: usize, capacity: usize) {
        self.set(space.capacity, capacity);
        self.set(space.used, used);
    }

    fn set(&self, number: Number, value: usize) {
        // Most values stay the same between pauses, and a store would take their cache lines from other threads.
        if let Some(word) = self.word(number).filter(|word| word.load(Relaxed) != value as u64) {
            word.store(value as u64, Relaxed);
        }
    }

    fn set_text(&self, text: Text, value: &str) {
        let mut buffer = [0; Text::CAPACITY];
        buffer[..value.len()].copy_from_slice(value.as_bytes());
        self.file().inspect(|file| file.store_bytes(text.0, &buffer));
    }
}

/// Takes the first name that no other heap holds.
fn create_file(first: &Path, further: &Path, contents: &[u8]) -> io::Result<SharedFile> {
    let process = os::process_id();
    let (mut directory, mut name, mut number) = (first, process.to_string(), 1);
    loop {
        match SharedFile::create(directory, &name, contents) {
            Ok(file) => {
                // A process's first heap tidies up. Files that it cannot remove do no harm.
                [first, further]
                    .into_iter()
                    .filter(|_| number == 1)
                    .for_each(|path| drop(SharedFile::remove_stale(path)));
                return Ok(file);
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => number += 1,
            Err(error) => {
                let path = directory.join(name);
                return Err(io::Error::new(error.kind(), format!("cannot create {}: {error}", path.display())));
            }
        }
        (directory, name) = (further, format!("{process}-{number}"));
    }
}

#[cfg(all(test, unix))]
mod tests;
