//! The `-Xlog` log, in the JDK's unified format.
//!
//! An event is set out on a [`Page`] for each output, which keeps the lines that the output selects, and each page goes
//! to its [`Sink`] in one piece. Those of a pause are held there until the mutators have resumed. No thread waits for a
//! reader: see [`backlog`].

mod backlog;
mod decorations;
mod details;
mod file;
mod outlet;
mod page;
mod process;
mod sink;
mod summary;

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use super::facts::HeapFacts;
use crate::events::Event;
use crate::options::log::{Level, LogSpec, Output, Topic};
use crate::options::{Collector, Options};
use crate::os::{self, Instant};
use crate::sync::lock;
use page::Page;
use sink::Sink;
pub(crate) use sink::expand_file_name;

/// A heap's log outputs.
pub(crate) struct Log {
    outputs: Vec<(LogSpec, Mutex<Sink>)>,
    /// Whether any output wants more than warnings.
    verbose: bool,
    created: Instant,
    collector: Collector,
    region_size: Option<usize>,
    /// The process's user and system time when the last pause began, if an output wants them.
    cpu_time_at_start: Option<Mutex<(Duration, Duration)>>,
}

impl Log {
    /// Opens the outputs and writes the opening lines. An error names the file.
    pub fn open(options: &Options, facts: &HeapFacts) -> io::Result<Log> {
        let may_warn = options.logs.iter().any(|log| log.output == Output::Stderr && log.wants_any(Level::Warning));

        let open = |spec| Sink::open(spec, may_warn, options.logs_asynchronously);
        let outputs = options.logs.iter().map(|spec| Ok((spec.clone(), Mutex::new(open(spec)?))));
        let wants_cpu_time = os::HAS_FILES && options.logs.iter().any(|spec| spec.wants(Topic::Cpu, Level::Info));
        let log = Log {
            outputs: if os::HAS_FILES { outputs.collect::<io::Result<_>>()? } else { Vec::new() },
            verbose: os::HAS_FILES && options.logs.iter().any(|spec| spec.wants_any(Level::Info)),
            created: facts.created,
            collector: options.collector,
            region_size: facts.region_size,
            cpu_time_at_start: wants_cpu_time.then(Mutex::default),
        };
        if log.verbose {
            log.publish(|page| summary::opening(page, options, facts));
        }
        if !options.warnings.is_empty() {
            log.publish(|page| summary::flag_warnings(page, &options.warnings));
        }
        Ok(log)
    }

    /// Writes the lines of the pauses that have just ended.
    #[inline]
    pub fn catch_up(&self) {
        if self.verbose {
            self.flush();
        }
    }

    fn flush(&self) {
        self.outputs.iter().filter(|_| os::HAS_FILES).for_each(|(_, sink)| lock(sink).flush());
    }

    /// For a process that is about to end without its exit handlers.
    pub fn finish(&self) {
        self.outputs.iter().filter(|_| os::HAS_FILES).for_each(|(_, sink)| lock(sink).finish());
    }

    pub fn warn_of_cut_limit(&self, asked: usize, granted: usize) {
        self.publish(|page| summary::cut_limit(page, asked, granted));
    }

    /// Writes the event's lines, or in a pause holds them. Those that cannot be written are counted, and a later line says how many.
    #[inline]
    pub fn record(&self, event: Event<'_>) {
        let is_warning = matches!(event, Event::SafepointTimedOut { .. } | Event::HeapDumped { .. });
        if os::HAS_FILES && (self.verbose || is_warning) {
            self.describe(event);
        }
    }

    fn describe(&self, event: Event<'_>) {
        match event {
            Event::PauseStarted { id, kind, cause } => {
                self.hold(|page| summary::pause_start(page.of_collection(id), self.collector, kind, cause));
                self.cpu_time_since_last_call();
            }
            Event::PauseEnded(report) => {
                let cpu_time = self.cpu_time_since_last_call();
                self.hold(|page| {
                    let page = page.of_collection(report.id);
                    details::pause(page, report);
                    summary::spaces(page, report, self.region_size);
                    summary::pause_end(page, self.collector, report, cpu_time);
                });
            }
            Event::CycleStarted { id } => self.hold(|page| summary::cycle_start(page.of_collection(id))),
            Event::CycleEnded { id, duration, aborted } => {
                self.hold(|page| summary::cycle_end(page.of_collection(id), duration, aborted));
            }
            Event::SafepointTimedOut { threads, waited } => {
                self.publish(|page| summary::timeout(page, threads, waited))
            }
            Event::HeapDumped { path, error } => self.publish(|page| summary::heap_dump(page, path, error)),
        }
    }

    fn cpu_time_since_last_call(&self) -> (Duration, Duration) {
        let Some(last) = &self.cpu_time_at_start else { return Default::default() };
        let now = os::process_cpu_time();
        let (user, system) = std::mem::replace(&mut *lock(last), now);
        (now.0.saturating_sub(user), now.1.saturating_sub(system))
    }

    fn hold(&self, write: impl Fn(&mut Page<'_>)) {
        for (spec, sink) in self.outputs.iter().filter(|_| os::HAS_FILES) {
            // The page reads the clock under the lock, so that an output's times never run backwards.
            let mut sink = lock(sink);
            let mut page = Page::new(spec, self.created);
            write(&mut page);
            sink.hold(page);
        }
    }

    fn publish(&self, write: impl Fn(&mut Page<'_>)) {
        self.hold(write);
        self.flush();
    }
}

#[cfg(test)]
mod tests;
