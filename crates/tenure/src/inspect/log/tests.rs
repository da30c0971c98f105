use std::fs;
use std::path::Path;

use super::*;
use crate::events::{Cause, PauseKind, PauseReport};
use crate::inspect::samples;
use crate::options::HeapBuilder;

fn open(collector: Collector, selectors: &str, path: &Path, rest: &str) -> io::Result<Log> {
    let flag = format!("-Xlog:{selectors}:file=\"{}\":{rest}", path.display());
    let builder = HeapBuilder::default().collector(collector).flags(["-Xlog:disable", &flag]);
    let options = builder.unwrap().resolve().unwrap();
    Log::open(&options, &samples::facts(&options))
}

fn lines(collector: Collector, selectors: &str, decorators: &str, events: impl FnOnce(&Log)) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("gc.log");
    events(&open(collector, selectors, &path, decorators).unwrap());
    fs::read_to_string(path).unwrap().lines().map(String::from).collect()
}

fn pause(log: &Log, report: &PauseReport) {
    log.record(samples::started(report));
    log.record(Event::PauseEnded(report));
    log.catch_up();
}

fn young(log: &Log) {
    pause(log, &samples::pause(0, PauseKind::Young, Cause::Allocation));
}

#[test]
fn a_parallel_pause_has_the_jdks_shape() {
    let lines = lines(Collector::Parallel, "gc,gc+start,gc+heap,gc+cpu", "tags", young);
    assert_eq!(
        lines[..5],
        [
            "[gc] Using Parallel",
            "[gc,start] GC(0) Pause Young (Allocation Failure)",
            "[gc,heap] GC(0) PSYoungGen: 24576K(28672K)->3072K(28672K) Eden: 24576K(24576K)->0K(24576K) \
             From: 0K(4096K)->3072K(4096K)",
            "[gc,heap] GC(0) ParOldGen: 1024K(61440K)->2048K(61440K)",
            "[gc] GC(0) Pause Young (Allocation Failure) 25M->5M(92M) 43.830ms",
        ]
    );
    assert!(lines[5].starts_with("[gc,cpu] GC(0) User=") && lines[5].ends_with("s Real=0.04s"));
}

#[test]
fn a_g1_pause_counts_regions_and_reports_a_failure_on_its_own_line() {
    let report = PauseReport { evacuation_failed: true, ..samples::pause(0, PauseKind::Young, Cause::Allocation) };
    let lines = lines(Collector::G1, "gc,gc+init,gc+heap", "none", |log| pause(log, &report));
    assert!(lines.iter().any(|line| line == "Heap Region Size: 1M"));
    assert_eq!(
        lines[lines.len() - 6..],
        [
            "GC(0) Eden regions: 24->0(24)",
            "GC(0) Survivor regions: 0->3(4)",
            "GC(0) Old regions: 1->2",
            "GC(0) Humongous regions: 0->0",
            "GC(0) To-space exhausted",
            "GC(0) Pause Young (Normal) (G1 Evacuation Pause) 25M->5M(92M) 43.830ms",
        ]
    );
}

#[test]
fn a_marking_cycle_shares_its_number_with_its_pauses() {
    let lines = lines(Collector::G1, "gc,gc+marking", "none", |log| {
        pause(log, &samples::pause(0, PauseKind::ConcurrentStart, Cause::LargeAllocation));
        log.record(Event::CycleStarted { id: 1 });
        pause(log, &samples::pause(1, PauseKind::Remark, Cause::Marking));
        pause(log, &samples::pause(2, PauseKind::Full, Cause::Requested));
        log.record(Event::CycleEnded { id: 1, duration: Duration::from_millis(269), aborted: true });
    });
    assert_eq!(
        lines,
        [
            "Using G1",
            "GC(0) Pause Young (Concurrent Start) (G1 Humongous Allocation) 25M->5M(92M) 43.830ms",
            "GC(1) Concurrent Mark Cycle",
            "GC(1) Pause Remark 25M->5M(92M) 43.830ms",
            "GC(2) Pause Full (System.gc()) 25M->5M(92M) 43.830ms",
            "GC(1) Concurrent Mark Abort",
            "GC(1) Concurrent Mark Cycle 269.000ms",
        ]
    );
}

#[test]
fn each_detail_appears_under_its_own_tags_at_debug() {
    let expected = [
        (
            "gc+phases",
            "Worker 1: Root Finding: 0.100ms (12 roots), Card Scanning: 0.200ms (34 cards), Tracing: 3.000ms, \
             Termination: 0.040ms",
        ),
        ("gc+task+stats", "total        140        120         10         80         20          6          2"),
        ("gc+tlab", "threads: 1 alloc: 200000B refills: 50 slow allocs: 3 waste: 1.0% gc: 1600B slow: 32B fast: 368B"),
        ("gc+age", "- age   3:         24 bytes,       1024 total"),
        ("gc+region", "Old: length: 2 regions: 2 capacity: 2097152B used: 1048576B"),
        ("gc+heap", "Survived: 3145728B Promoted: 1048576B"),
    ];
    let at_info = lines(Collector::G1, "gc*", "tags", young).join("\n");
    for (tags, text) in expected {
        let lines = lines(Collector::G1, &format!("{tags}=debug"), "tags", young);
        assert!(lines.iter().all(|line| line.starts_with(&format!("[{}] GC(0) ", tags.replace('+', ",")))));
        assert!(lines.iter().any(|line| line.contains(text)), "{lines:#?}");
        assert!(!at_info.contains(text));
    }
}

#[test]
fn decorators_come_in_the_jdks_order() {
    let shape = |decorators| lines(Collector::G1, "gc", decorators, |_| {})[0].replace(char::is_numeric, "0");
    assert!(shape("").ends_with("0.000s][info][gc] Using G0"));
    assert_eq!(shape("level,time"), "[0000-00-00T00:00:00.000+0000][info] Using G0");
    assert_eq!(lines(Collector::G1, "gc", "tags,pid", |_| {}), [format!("[{}][gc] Using G1", crate::os::process_id())]);
}

#[test]
fn a_log_of_warnings_has_only_the_threads_that_did_not_stop() {
    let lines = lines(Collector::G1, "all=warning", "level,tags", |log| {
        young(log);
        log.record(Event::SafepointTimedOut { threads: &["reader".to_owned()], waited: Duration::from_secs(10) });
    });
    assert_eq!(lines.len(), 1);
    assert!(lines[0].starts_with("[warning][safepoint] ") && lines[0].contains("10000.000ms"));
    assert!(lines[0].contains("\"reader\""));
}

#[test]
fn control_characters_in_thread_names_are_escaped() {
    let lines = lines(Collector::G1, "gc+tlab=debug,safepoint", "none", |log| {
        young(log);
        log.record(Event::SafepointTimedOut { threads: &["main\n\u{1b}[2J".to_owned()], waited: Duration::ZERO });
    });
    assert_eq!(lines.iter().filter(|line| line.contains(r#""main\n\u{1b}[2J""#)).count(), 2);
}

#[test]
fn a_file_that_cannot_be_created_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let error = open(Collector::G1, "gc", &directory.path().join("missing/gc-%p.log"), "").err().unwrap();
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
    assert!(error.to_string().contains(&format!("gc-{}.log", crate::os::process_id())));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_loses_its_own_lines_and_no_others() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = Options::from_flags(&format!("-Xlog:gc*:/dev/full -Xlog:gc:{}", file.path().display()));
    young(&Log::open(&options, &samples::facts(&options)).unwrap());
    assert!(fs::read_to_string(file.path()).unwrap().contains("Pause Young"));
}

#[test]
fn rotation_keeps_the_newest_lines_in_a_circle_of_files() {
    let directory = tempfile::tempdir().unwrap();
    let log = open(Collector::G1, "gc", &directory.path().join("gc.log"), "none:filecount=2,filesize=50").unwrap();
    (0..7).for_each(|id| log.record(Event::CycleStarted { id }));
    log.catch_up();
    let read = |name| fs::read_to_string(directory.path().join(name)).unwrap().replace(" Concurrent Mark Cycle\n", "");
    assert_eq!(["gc.log.1", "gc.log.0", "gc.log"].map(read), ["GC(2)GC(3)", "GC(4)GC(5)", "GC(6)"]);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 3);
}
