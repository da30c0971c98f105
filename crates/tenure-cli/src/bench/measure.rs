//! One workload's run, step for step as in `Main.java`: warm-up runs, a full collection, then the timed run.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tenure::events::{Event, PauseKind};
use tenure::{Collector, Heap, HeapBuilder};

use super::beside::Bystanders;
use super::catalog::Workload;
use super::figures::Figures;
use super::stalls::Stalls;
use super::workloads::{Outcome, Scale, SplitMix64};
use super::{RunSize, process};
use crate::exit::BadUsage;
use crate::heap_flags;

/// Thread i uses the seed `SEED + i`.
const SEED: u64 = 42;
/// The size of a warm-up run, as a share of the timed run.
const WARMUP_SHARE: f64 = 0.1;
/// The most that narrow references can span.
const MAX_HEAP: u64 = 32 << 30;

/// Makes a heap, runs the workload in it and gathers the figures.
pub fn measure(workload: &Workload, size: RunSize, builder: HeapBuilder) -> anyhow::Result<Figures> {
    // With 32 bits the heap would be cut to size, and the run would fail only once it had filled that.
    let roomy_mib = workload.roomy_heap_mib(size.threads, size.scale);
    ensure!(
        usize::BITS > 32 || roomy_mib as u64 <= MAX_HEAP >> 20,
        BadUsage(format!(
            "the run is sized for a heap of {roomy_mib} MiB, and with 32 bits a heap has at most 2 GiB; \
             lower --scale or --threads"
        ))
    );
    let (sender, pauses) = mpsc::channel();
    let builder = builder.default_max_heap(
        workload.roomy_heap(size.threads, size.scale).saturating_add(Bystanders::roomy_heap(size.beside)),
    );
    let heap = heap_flags::build(builder.listener(move |event| {
        if let Event::PauseEnded(pause) = event {
            // Once the figures are gathered nobody is listening.
            let _ = sender.send((pause.kind, (pause.duration, pause.time_to_safepoint + pause.duration)));
        }
    }))?;
    let limit = heap.statistics().max_heap;
    ensure!(
        limit as u64 <= MAX_HEAP,
        BadUsage(format!(
            "a heap of {} MiB is more than the 32 GiB that the workloads' narrow references span; \
             lower -Xmx, -Xms, --scale, --beside or --threads",
            limit >> 20
        ))
    );

    for _ in 0..size.warmup {
        run_threads(&heap, workload, size.threads, Scale(size.scale * WARMUP_SHARE))?;
    }
    let bystanders = match size.beside {
        0 => None,
        count => Some(Bystanders::new(&mut heap.attach()?, count).context("no room for --beside; raise -Xmx")?),
    };
    heap.attach()?.collect();
    pauses.try_iter().for_each(drop);

    let cpu_start = process::cpu_time()?;
    let (outcome, elapsed) = run_threads(&heap, workload, size.threads, Scale(size.scale))?;
    let cpu = process::cpu_time()? - cpu_start;

    let (kinds, (mut durations, mut stops)): (Vec<PauseKind>, (Vec<Duration>, Vec<Duration>)) =
        pauses.try_iter().unzip();
    if let Some(bystanders) = bystanders {
        bystanders.check(&heap.attach()?)?;
    }
    durations.sort_unstable();
    stops.sort_unstable();
    let count = |wanted: &[PauseKind]| kinds.iter().filter(|kind| wanted.contains(kind)).count();
    Ok(Figures {
        workload: workload.name.into(),
        threads: size.threads,
        scale: size.scale,
        checksum: format!("{:016x}", outcome.checksum),
        seconds: seconds(elapsed),
        stall_max_ms: outcome.stalls.as_ref().map(|stalls| millis(stalls.max())),
        stall_p999_ms: outcome.stalls.as_ref().map(|stalls| millis(stalls.quantile(0.999))),
        collector: if heap.collector() == Collector::Parallel { "parallel" } else { "g1" }.into(),
        young_pauses: count(&[PauseKind::Young, PauseKind::ConcurrentStart]),
        mixed_pauses: count(&[PauseKind::Mixed]),
        full_pauses: count(&[PauseKind::Full]),
        pause_total_ms: millis(durations.iter().sum()),
        pause_max_ms: millis(percentile(&durations, 100)),
        pause_p99_ms: millis(percentile(&durations, 99)),
        stop_max_ms: millis(percentile(&stops, 100)),
        stop_p99_ms: millis(percentile(&stops, 99)),
        cpu_seconds: seconds(cpu),
        peak_rss_mib: process::peak_rss_mib(),
    })
}

/// Runs a copy of the workload on each of some new threads. The time runs until the last has done its work.
fn run_threads(heap: &Heap, workload: &Workload, threads: u16, scale: Scale) -> anyhow::Result<(Outcome, Duration)> {
    let start = Instant::now();
    let run_one = |index: u16| -> anyhow::Result<(Outcome, Duration)> {
        let m = &mut heap.attach()?;
        let outcome = (workload.body)(m, SplitMix64::new(SEED + u64::from(index)), scale)?;
        Ok((outcome, start.elapsed()))
    };
    if cfg!(target_arch = "wasm32") && threads == 1 {
        return run_one(0);
    }
    thread::scope(|scope| {
        let spawn = |index| {
            let builder = thread::Builder::new().name(format!("{}-{index}", workload.name));
            builder.spawn_scoped(scope, move || run_one(index)).context("cannot start a thread; lower --threads")
        };
        let handles = (0..threads).map(spawn).collect::<anyhow::Result<Vec<_>>>()?;
        let (mut total, mut longest) = (Outcome { checksum: 0, stalls: None }, Duration::ZERO);
        for handle in handles {
            let (outcome, elapsed) = handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            total.checksum = total.checksum.wrapping_add(outcome.checksum);
            total.stalls = total.stalls.into_iter().chain(outcome.stalls).reduce(Stalls::merge);
            longest = longest.max(elapsed);
        }
        Ok((total, longest))
    })
}

/// The least of some sorted durations that `percent` of them do not exceed; zero if there are none.
fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    (sorted.len() * percent).div_ceil(100).checked_sub(1).map_or(Duration::ZERO, |index| sorted[index])
}

fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_duration_of_nearest_rank() {
        let durations: Vec<_> = (1..=200).map(Duration::from_millis).collect();
        assert_eq!(percentile(&durations, 99), Duration::from_millis(198));
        assert_eq!(percentile(&durations[..3], 99), Duration::from_millis(3));
        assert_eq!(percentile(&[], 99), Duration::ZERO);
    }
}
