use std::collections::HashMap;
use std::ffi::CStr;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::events::Cause;
use crate::inspect::samples::{self, MIB};

fn create(root: &TempDir, flags: &str) -> io::Result<Counters> {
    let options = Options::from_flags(flags);
    Counters::create_in(&root.path().join("first"), &root.path().join("further"), &options, &samples::facts(&options))
}

fn first_path(root: &TempDir) -> PathBuf {
    root.path().join(format!("first/{}", std::process::id()))
}

/// Reads a file as the JDK's tools do.
fn read(path: &Path) -> HashMap<String, String> {
    let file = fs::read(path).unwrap();
    assert_eq!(file[..8], [0xca, 0xfe, 0xc0, 0xc0, 1, 2, 0, 1]);
    let field = |offset: usize| u32::from_le_bytes(file[offset..][..4].try_into().unwrap()) as usize;
    let text = |offset: usize| CStr::from_bytes_until_nul(&file[offset..]).unwrap().to_str().unwrap().to_owned();
    let (mut entry, mut counters) = (field(24), HashMap::new());
    while field(entry) != 0 {
        let offset = entry + field(entry + 16);
        let value = match file[entry + 12] {
            b'J' => i64::from_le_bytes(file[offset..][..8].try_into().unwrap()).to_string(),
            _ => text(offset),
        };
        counters.insert(text(entry + field(entry + 4)), value);
        entry += field(entry);
    }
    assert_eq!((entry, counters.len()), (field(8), field(28)));
    counters
}

fn numbers<const N: usize>(root: &TempDir, prefix: &str, names: [&str; N]) -> [usize; N] {
    let counters = read(&first_path(root));
    names.map(|name| counters[&format!("sun.gc.{prefix}.{name}")].parse().unwrap())
}

#[test]
fn attaching_tools_are_told_to_send_no_signal() {
    let root = TempDir::new().unwrap();
    let _counters = create(&root, "").unwrap();
    assert_eq!(read(&first_path(&root))["sun.rt.jvmCapabilities"], "0".repeat(64));
}

#[test]
fn pauses_are_counted_and_timed_by_kind() {
    use PauseKind::*;
    let root = TempDir::new().unwrap();
    let counters = create(&root, "").unwrap();
    for kind in [Young, ConcurrentStart, Remark, Cleanup, Mixed, Full] {
        counters.record(Event::PauseEnded(&samples::pause(0, kind, Cause::Allocation)));
    }
    let names = ["0.invocations", "1.invocations", "2.invocations", "0.time"];
    assert_eq!(numbers(&root, "collector", names), [3, 1, 2, 3 * 43_830_000]);
    assert_eq!(numbers(&root, "policy", ["tenuringThreshold", "desiredSurvivorSize"]), [6, 2 * MIB]);
}

#[test]
fn the_cause_shows_during_a_pause_and_is_the_last_cause_after_it() {
    let root = TempDir::new().unwrap();
    let counters = create(&root, "").unwrap();
    let causes = || ["sun.gc.cause", "sun.gc.lastCause"].map(|name| read(&first_path(&root))[name].clone());
    let report = samples::pause(0, PauseKind::Full, Cause::Requested);
    counters.record(samples::started(&report));
    assert_eq!(causes(), ["System.gc()", "No GC"]);
    counters.record(Event::PauseEnded(&report));
    assert_eq!(causes(), ["No GC", "System.gc()"]);
}

#[test]
fn survivor_spaces_alternate_and_eden_is_live_between_pauses() {
    let root = TempDir::new().unwrap();
    let counters = create(&root, "-XX:+UseParallelGC").unwrap();
    let report = samples::pause(0, PauseKind::Young, Cause::Allocation);
    let names = ["0.space.0.used", "0.space.1.used", "0.space.2.used", "1.space.0.used", "0.capacity"];
    let mebibytes = || numbers(&root, "generation", names).map(|bytes| bytes / MIB);
    counters.record(Event::PauseEnded(&report));
    assert_eq!(mebibytes(), [0, 3, 0, 2, 32]);
    counters.record(Event::PauseEnded(&report));
    assert_eq!(mebibytes(), [0, 0, 3, 2, 32]);
    counters.refresh(&report.before);
    assert_eq!(mebibytes(), [24, 0, 0, 1, 32]);
}

#[test]
fn the_old_capacity_is_all_of_the_heap_that_is_not_young() {
    let root = TempDir::new().unwrap();
    let counters = create(&root, "").unwrap();
    let usage = samples::pause(0, PauseKind::Young, Cause::Allocation).after;
    counters.refresh(&Usage { capacity: 120 * MIB, ..usage });
    assert_eq!(numbers(&root, "generation", ["0.capacity", "1.space.0.capacity"]), [28 * MIB, 92 * MIB]);
}

#[test]
fn the_buffer_counters_cover_the_last_interval_that_filled_one() {
    let root = TempDir::new().unwrap();
    let counters = create(&root, "").unwrap();
    let report = samples::pause(0, PauseKind::Young, Cause::Allocation);
    for report in [&report, &report, &PauseReport { tlabs: Some(Default::default()), ..report.clone() }] {
        counters.record(Event::PauseEnded(report));
    }
    assert_eq!(numbers(&root, "tlab", ["allocThreads", "alloc", "fills", "maxFills"]), [1, 200_000, 50, 30]);
    assert_eq!(numbers(&root, "tlab", ["gcWaste", "maxGcWaste", "slowWaste", "maxSlowWaste"]), [1600, 800, 32, 16]);
    assert_eq!(numbers(&root, "tlab", ["fastWaste", "maxFastWaste", "slowAlloc", "maxSlowAlloc"]), [368, 240, 3, 2]);
}

#[test]
fn each_heap_has_a_file_of_its_own_until_it_is_dropped() {
    let root = TempDir::new().unwrap();
    let heaps = [create(&root, "").unwrap(), create(&root, "-XX:+UseParallelGC").unwrap()];
    let paths = [first_path(&root), root.path().join(format!("further/{}-2", std::process::id()))];
    assert_eq!(paths.each_ref().map(|path| read(path)["sun.gc.policy.name"].clone()), ["G1", "Parallel"]);
    drop(heaps);
    assert!(!paths.iter().any(|path| path.exists()));
}

#[test]
fn a_file_that_cannot_be_created_is_named() {
    let root = TempDir::new().unwrap();
    fs::write(root.path().join("first"), "").unwrap();
    assert!(create(&root, "").err().unwrap().to_string().contains(first_path(&root).to_str().unwrap()));
}
