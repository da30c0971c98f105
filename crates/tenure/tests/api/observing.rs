//! The statistics, the listener and the log, each against the others on real heaps.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use tenure::events::{Event, PauseKind, PauseReport};
use tenure::{Collector, Field, Heap, Mutator};

use crate::support::{Node, builder, collectors, node};

const SMALL: &str =
    "-Xmx4m -Xmn256k -XX:+UseModelledClock -XX:-G1UseAdaptiveIHOP -XX:InitiatingHeapOccupancyPercent=20";
const CHURNED_NODES: u64 = 100_000;

/// Replaces the nodes of a table in a scattered order, which leaves old regions partly dead.
fn churn(m: &mut Mutator) {
    const SLOTS: usize = 16_000;
    m.reserve(16 + 8 * SLOTS).unwrap();
    let table = m.root(m.alloc_slice(SLOTS, |_| Field::<Node>::null()));
    for value in 0..CHURNED_NODES {
        let slot = (value.wrapping_mul(value).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % SLOTS;
        table.get(m)[slot].set(m, node(m, value, None));
        m.safepoint().unwrap();
    }
    m.collect();
}

/// A heap, and the pauses that its listener has heard of.
fn watched(collector: Collector, flags: &str) -> (Heap, Arc<Mutex<Vec<PauseReport>>>) {
    let pauses = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&pauses);
    let heap = builder(collector, SMALL).flags(flags.lines()).unwrap().verify(false).listener(move |event| {
        if let Event::PauseEnded(report) = event {
            heard.lock().unwrap().push(report.clone());
        }
    });
    (heap.build().unwrap(), pauses)
}

#[test]
fn the_statistics_are_the_sums_of_what_the_listener_hears() {
    use PauseKind::*;
    for collector in collectors() {
        let (heap, pauses) = watched(collector, "");
        churn(&mut heap.attach().unwrap());
        let (statistics, pauses) = (heap.statistics(), pauses.lock().unwrap());
        for (totals, kinds, is_expected) in [
            (statistics.young, &[Young, ConcurrentStart][..], true),
            (statistics.full, &[Full], true),
            (statistics.mixed, &[Mixed], false),
            (statistics.marking, &[Remark, Cleanup], collector == Collector::G1),
        ] {
            let times = || pauses.iter().filter(|pause| kinds.contains(&pause.kind)).map(|pause| pause.duration);
            assert!(totals.count > 0 || !is_expected, "no pause of {kinds:?}");
            assert_eq!((totals.count, totals.total), (times().count() as u64, times().sum()));
            assert_eq!(totals.longest, times().max().unwrap_or_default());
        }
        assert_eq!(statistics.promoted, pauses.iter().map(|pause| pause.promoted as u64).sum());
        // Besides the nodes there are the table, and the credit and buffer that each pause retires.
        let slack = (256 << 10) + pauses.len() as u64 * (64 << 10);
        assert!((24 * CHURNED_NODES..24 * CHURNED_NODES + slack).contains(&statistics.allocated), "{statistics:?}");
        for pause in pauses.iter() {
            assert!(pause.phases.iter().map(|phase| phase.1).sum::<Duration>() <= pause.duration);
        }
    }
}

#[test]
fn a_full_collection_reports_its_roots() {
    for collector in collectors() {
        let (heap, pauses) = watched(collector, "");
        let m = &mut heap.attach().unwrap();
        let _roots: Vec<_> = (0..1000).map(|value| m.root(node(m, value, None))).collect();
        m.collect();
        assert_eq!(pauses.lock().unwrap()[0].workers.iter().map(|worker| worker.roots).sum::<usize>(), 1000);
    }
}

#[test]
fn the_allocated_total_never_falls_while_another_thread_collects() {
    for collector in collectors() {
        let ((heap, _), is_done) = (watched(collector, ""), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                churn(&mut heap.attach().unwrap());
                is_done.store(true, Relaxed);
            });
            let mut last = 0;
            while !is_done.load(Relaxed) {
                let allocated = heap.statistics().allocated;
                assert!(allocated >= last, "it fell from {last} to {allocated}");
                last = allocated;
            }
        });
    }
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it needs unwinding")]
fn a_listener_may_read_the_statistics_and_may_panic() {
    for collector in collectors() {
        let (handle, seen) = (Arc::new(Mutex::new(None::<Heap>)), Arc::new(OnceLock::new()));
        let (heap, count) = (Arc::clone(&handle), Arc::clone(&seen));
        let heap = builder(collector, "").listener(|_| panic!("a broken listener")).listener(move |event| {
            let statistics = heap.lock().unwrap().as_ref().unwrap().statistics();
            if let Event::PauseEnded(_) = event {
                count.set(statistics.full.count).unwrap();
            }
        });
        let heap = heap.build().unwrap();
        *handle.lock().unwrap() = Some(heap.clone());
        heap.attach().unwrap().collect();
        handle.lock().unwrap().take();
        assert_eq!(seen.get(), Some(&1));
    }
}

#[test]
fn each_selector_writes_its_own_lines_and_gc_has_one_for_each_pause() {
    let selectors = [
        ("gc", " Pause Young ("),
        ("gc+init", "Heap Max Capacity: 4M"),
        ("gc+start", " Pause Full (System.gc())\n"),
        ("gc+heap", " Promoted: "),
        ("gc+cpu", " User="),
        ("gc+task", " workers"),
        ("gc+phases", " Worker 0: Root Finding: "),
        ("gc+tlab", " TLAB totals: threads: 1 "),
        ("gc+age", " Desired survivor size "),
        ("gc+region", " Humongous: length: 1 "),
    ];
    for collector in collectors() {
        let directory = tempfile::tempdir().unwrap();
        let flag = |(tags, _)| format!("-Xlog:{tags}=debug:\"{}\":tags\n", directory.path().join(tags).display());
        let (heap, pauses) = watched(collector, &selectors.map(flag).concat());
        churn(&mut heap.attach().unwrap());

        let read = |tags| fs::read_to_string(directory.path().join(tags)).unwrap();
        for (tags, sample) in selectors {
            let (log, prefix) = (read(tags), format!("[{}] ", tags.replace('+', ",")));
            assert!(log.lines().all(|line| line.starts_with(&prefix)), "{log}");
            assert_eq!(log.contains(sample), tags != "gc+region" || collector == Collector::G1, "{tags}: {log}");
        }
        let (log, pauses) = (read("gc"), pauses.lock().unwrap());
        let lines: Vec<&str> = log.lines().filter(|line| line.contains(" Pause ")).collect();
        assert_eq!(lines.len(), pauses.len());
        for (line, pause) in lines.iter().zip(pauses.iter()) {
            assert!(line.starts_with(&format!("[gc] GC({}) ", pause.id)), "{line}");
            assert!(line.ends_with(&format!(" {:.3}ms", pause.duration.as_secs_f64() * 1e3)), "{line}");
        }
    }
}

#[cfg(feature = "tracing")]
#[test]
fn a_tracing_subscriber_hears_of_each_pause() {
    for collector in collectors() {
        let ((heap, pauses), file) = (watched(collector, ""), tempfile::NamedTempFile::new().unwrap());
        let subscriber = tracing_subscriber::fmt().with_writer(Arc::new(file.reopen().unwrap())).finish();
        tracing::subscriber::with_default(subscriber, || churn(&mut heap.attach().unwrap()));
        assert_eq!(fs::read_to_string(file).unwrap().matches("pause ended").count(), pauses.lock().unwrap().len());
    }
}

#[test]
fn the_statistics_the_listener_and_the_log_name_the_thread_that_a_pause_waited_for() {
    const DELAY: Duration = Duration::from_millis(20);
    for (collector, selector) in collectors().zip(["safepoint", "gc*"]) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (heap, pauses) = watched(collector, &format!("-Xlog:{selector}:\"{}\"", file.path().display()));
        let attached = std::sync::Barrier::new(2);
        let dawdle = || {
            let m = &mut heap.attach().unwrap();
            m.safepoint().unwrap();
            attached.wait();
            while !m.safepoint_due() {
                thread::yield_now();
            }
            // Twice, since the wait is timed from a moment after the flag is raised.
            thread::sleep(2 * DELAY);
            m.safepoint().unwrap();
        };
        thread::scope(|scope| {
            let m = &mut heap.attach().unwrap();
            thread::Builder::new().name("dawdler".into()).spawn_scoped(scope, dawdle).unwrap();
            attached.wait();
            m.collect_young();
        });
        let (statistics, pause) = (heap.statistics(), pauses.lock().unwrap()[0].clone());
        assert!(pause.time_to_safepoint >= DELAY);
        assert_eq!((statistics.waits.count, statistics.waits.longest), (1, pause.time_to_safepoint));
        assert_eq!([pause.last_to_stop.as_deref(), statistics.slowest_thread.as_deref()], [Some("dawdler"); 2]);
        assert!(fs::read_to_string(file).unwrap().contains("ms, last to stop: \"dawdler\"\n"));
    }
}
