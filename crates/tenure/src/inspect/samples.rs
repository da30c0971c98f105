//! Events for the observers' tests.

use std::time::Duration;

use super::facts::HeapFacts;
use crate::events::*;
use crate::options::{Collector, Options};
use crate::os::Instant;

pub const MIB: usize = 1 << 20;

fn usage(eden: usize, survivor: usize, old: usize) -> Usage {
    let space = |used, capacity| SpaceUsage { used: used * MIB, capacity: capacity * MIB, regions: used };
    Usage {
        eden: space(eden, 24),
        survivor: space(survivor, 4),
        old: space(old, 60),
        capacity: 92 * MIB,
        ..Usage::default()
    }
}

pub fn facts(options: &Options) -> HeapFacts {
    let region_size = (options.collector == Collector::G1).then_some(MIB);
    HeapFacts { created: Instant::now(), max_heap: 128 * MIB, region_size, usage: usage(0, 0, 0) }
}

pub fn started(report: &PauseReport) -> Event<'static> {
    Event::PauseStarted { id: report.id, kind: report.kind, cause: report.cause }
}

/// A pause with every detail filled in.
pub fn pause(id: u64, kind: PauseKind, cause: Cause) -> PauseReport {
    let micros = Duration::from_micros;
    let queue = QueueReport {
        pushes: 70,
        pops: 60,
        slow_pops: 5,
        steal_attempts: 40,
        steals: 10,
        overflow_pushes: 3,
        longest_overflow: 2,
    };
    let worker = WorkerReport {
        root_finding: micros(100),
        card_scanning: micros(200),
        tracing: micros(3000),
        termination: micros(40),
        roots: 12,
        cards: 34,
        queue: Some(queue),
    };
    let max = TlabCounts {
        fills: 30,
        allocated: 100_000,
        gc_waste: 800,
        slow_waste: 16,
        fast_waste: 240,
        slow_allocations: 2,
    };
    let total = TlabCounts {
        fills: 50,
        allocated: 200_000,
        gc_waste: 1600,
        slow_waste: 32,
        fast_waste: 368,
        slow_allocations: 3,
    };
    let thread = std::thread::Builder::new().name("main\n\u{1b}[2J".to_owned()).spawn(std::thread::current);
    let thread =
        ThreadTlabReport { thread: thread.unwrap().join().unwrap(), desired_size: 4096, share: 0.5, counts: max };
    let mut bytes = [0; 16];
    (bytes[1], bytes[3]) = (1000, 24);
    PauseReport {
        region_maps: Vec::new(),
        id,
        kind,
        cause,
        start: micros(500_000),
        duration: micros(43_830),
        time_to_safepoint: micros(12),
        last_to_stop: None,
        before: usage(24, 0, 1),
        after: usage(0, 3, 2),
        survived: 3 * MIB,
        promoted: MIB,
        evacuation_failed: false,
        eagerly_reclaimed: 0,
        phases: vec![("Evacuate", micros(43_000))],
        workers: vec![worker; 2],
        visits: Default::default(),
        tlabs: Some(TlabReport { threads: vec![thread], total, max }),
        ages: Some(AgeReport { bytes, threshold: 6, max_threshold: 15, desired_survivor_size: 2 * MIB }),
        region_sets: vec![RegionSetReport { name: "Old", length: 2, regions: 2, capacity: 2 * MIB, used: MIB }],
    }
}
