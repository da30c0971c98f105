//! Sends a heap's events to its log, its counters and its listeners, and keeps its totals.

use std::io;
use std::sync::Mutex;

use crate::events::{Event, Statistics, ThreadName, Usage};
use crate::inspect::counters::Counters;
use crate::inspect::facts::HeapFacts;
use crate::inspect::log::Log;
use crate::mutator::World;
use crate::options::Listener;
use crate::os::{self, Instant};
use crate::small::{IS_ALONE, optional};
use crate::sync::{contain_panic, lock};

pub(super) struct Observers {
    pub created: Instant,
    log: Log,
    counters: Option<Counters>,
    listeners: Vec<Listener>,
    totals: Mutex<Totals>,
}

struct Totals {
    /// As of the last time that a pause began or ended.
    statistics: Statistics,
    /// While a pause moves objects, the spaces' own figures make no sense together.
    is_in_pause: bool,
}

impl Totals {
    /// The statistics once the mutators have brought the heap to `usage`.
    fn grown_to(&self, usage: Usage) -> Statistics {
        let last = self.statistics;
        Statistics { usage, allocated: last.allocated + usage.used().saturating_sub(last.usage.used()) as u64, ..last }
    }
}

impl Observers {
    pub fn open(world: &World, created: Instant, usage: Usage, region_size: Option<usize>) -> io::Result<Self> {
        #[cfg(feature = "tracing")]
        optional::REPORTS.enable();
        let (options, max_heap) = (&world.options, world.max_heap());
        let facts = HeapFacts { created, max_heap, region_size, usage };
        let log = Log::open(options, &facts)?;
        if world.memory.is_cut && options.is_max_heap_chosen {
            log.warn_of_cut_limit(options.max_heap, max_heap);
        }
        Ok(Self {
            created,
            log,
            counters: (os::HAS_FILES && options.perf_data).then(|| Counters::create(options, &facts)).transpose()?,
            listeners: options.listeners.clone(),
            totals: Mutex::new(Totals {
                statistics: Statistics { usage, max_heap, ..Statistics::default() },
                is_in_pause: false,
            }),
        })
    }

    #[inline]
    fn counters(&self) -> Option<&Counters> {
        self.counters.as_ref().filter(|_| os::HAS_FILES)
    }

    pub fn record(&self, event: Event<'_>) {
        self.add_up(event);
        self.log.record(event);
        self.counters().inspect(|counters| counters.record(event));
        #[cfg(feature = "tracing")]
        os::call_out(|| contain_panic(|| crate::inspect::trace_events::record(event)));
        optional::REPORTS
            .items(&self.listeners)
            .iter()
            .for_each(|listener| os::call_out(|| contain_panic(|| listener(event))));
    }

    /// For the thread that has stopped the world, once the others have resumed.
    #[inline]
    pub fn write_log(&self) {
        self.log.catch_up();
    }

    pub fn finish_log(&self) {
        self.log.finish();
    }

    /// Keeps the counters live between pauses.
    #[inline]
    pub fn refresh(&self, usage: impl FnOnce() -> Usage) {
        if let Some(counters) = self.counters() {
            counters.refresh(&usage());
        }
    }

    /// Holds the statistics at `usage` until the pause ends.
    pub fn freeze(&self, usage: Usage) {
        let totals = &mut *lock(&self.totals);
        *totals = Totals { statistics: totals.grown_to(usage), is_in_pause: true };
    }

    fn add_up(&self, event: Event<'_>) {
        let Totals { statistics: totals, is_in_pause } = &mut *lock(&self.totals);
        match event {
            Event::PauseEnded(report) => {
                *is_in_pause = false;
                totals.promoted += report.promoted as u64;
                totals.usage = report.after;
                totals.pauses_of(report.kind).add(report.duration);
                report.last_to_stop.inspect(|&thread| totals.add_wait(report.time_to_safepoint, thread));
            }
            Event::SafepointTimedOut { threads: [thread, ..], waited } if !IS_ALONE => {
                totals.add_wait(waited, ThreadName::new(thread))
            }
            Event::CycleEnded { aborted: false, .. } => totals.marking_cycles += 1,
            _ => {}
        }
    }

    /// `usage` is called under the lock, so that no pause can begin or end meanwhile.
    pub fn statistics(&self, usage: impl FnOnce() -> Usage) -> Statistics {
        let totals = lock(&self.totals);
        if totals.is_in_pause { totals.statistics } else { totals.grown_to(usage()) }
    }
}
