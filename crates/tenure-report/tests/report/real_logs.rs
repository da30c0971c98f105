//! The figures of real logs. The expected ones were added up from the files' lines with `awk`.

use tenure_report::{Error, PauseKind, Run, Summary, read_log};

use crate::{fixture, map_lines, read};

const KIB: f64 = 1024.0;
const MIB: f64 = 1024.0 * KIB;

fn phase_names(run: &Run) -> String {
    run.phases.iter().map(|phase| &*phase.name).collect::<Vec<_>>().join(", ")
}

fn without_decorators(log: &str) -> String {
    map_lines(log, |line| line.split_once("] ").map_or("", |(_, message)| message).into())
}

#[test]
fn every_pause_is_found_with_its_kind_and_duration() {
    for (name, collector, counts, millis) in [
        ("jdk17-g1", "G1", [17, 2, 6, 2], "283.410"),
        ("jdk17-g1-debug", "G1", [1, 0, 0, 1], "55.047"),
        ("jdk17-parallel", "Parallel", [4, 0, 0, 3], "319.329"),
        ("jdk17-parallel-terse", "Parallel", [4, 0, 0, 3], "319.329"),
        ("jdk17-serial", "Serial", [3, 0, 0, 1], "156.093"),
        ("jdk25-g1", "G1", [14, 2, 4, 2], "171.999"),
        ("jdk25-g1-all-decorators", "G1", [14, 2, 4, 2], "171.999"),
        ("jdk25-g1-humongous", "G1", [5, 0, 0, 0], "7.541"),
        ("jdk25-parallel", "Parallel", [4, 0, 0, 2], "524.758"),
        ("jdk25-parallel-debug", "Parallel", [1, 0, 0, 1], "110.052"),
        ("tenure-g1", "G1", [5, 2, 2, 1], "270.417"),
        ("tenure-parallel", "Parallel", [1, 0, 0, 3], "234.886"),
    ] {
        let run = read(fixture(name));
        let count = |kind| run.pauses.iter().filter(|pause| pause.kind == kind).count();
        let kinds = [PauseKind::Young, PauseKind::Mixed, PauseKind::Marking, PauseKind::Full];
        assert_eq!((run.collector, kinds.map(count)), (Some(collector), counts), "{name}");
        assert_eq!(run.warnings, [""; 0], "{name}");
        assert_eq!(format!("{:.3}", Summary::of(&run).paused_millis), millis, "{name}");
    }
}

#[test]
fn a_parallel_log_gives_allocation_and_promotion_in_kib() {
    let run = read(fixture("jdk25-parallel"));
    let summary = Summary::of(&run);
    assert_eq!(summary.allocated, f64::from(409 + 1166 + 5 * 10240) * KIB);
    assert_eq!(summary.promoted, Some(f64::from((24509 - 1257) + (22698 - 16018)) * KIB));
    assert_eq!((run.start, run.pauses[5].end), (Some(0.030), 1.621));
    assert_eq!((run.version.as_deref(), &*run.pauses[0].cause), (Some("25.0.3+9-LTS"), "System.gc()"));
    assert_eq!([50.0, 99.0].map(|percent| summary.percentile(percent)), [73.340, 144.156]);
}

#[test]
fn a_g1_log_gives_promotion_cycles_and_evacuation_failures() {
    for (name, cycles) in [("jdk17-g1", 3), ("jdk25-g1", 2)] {
        let log = fixture(name);
        let run = read(&log);
        let failures = log.matches("To-space exhausted").count() + log.matches("(Evacuation Failure").count();
        assert!(failures > 0);
        assert_eq!(run.pauses.iter().filter(|pause| pause.evacuation_failed).count(), failures);
        assert!(run.pauses.iter().all(|pause| !pause.cause.contains("Failure")));
        assert_eq!(run.cycles, cycles);
    }
    assert_eq!(read(fixture("jdk25-g1")).pauses[1].promoted(), Some(12.0 * MIB));
}

#[test]
fn phases_leave_out_their_parts_at_debug_level() {
    let g1 = "Phase 1: Mark live objects, Phase 2: Prepare for compaction, Phase 3: Adjust pointers, \
              Phase 4: Compact heap, Pre Evacuate Collection Set, Merge Heap Roots, Evacuate Collection Set, \
              Post Evacuate Collection Set, Other";
    let parallel = "Marking Phase, Summary Phase, Forward, Adjust Pointers, Compaction Phase, Post Compact";
    for (name, phases) in [("jdk17-g1-debug", g1), ("jdk25-parallel-debug", parallel)] {
        let (run, bare) = (read(fixture(name)), read(without_decorators(&fixture(name))));
        assert_eq!(phase_names(&run), phases);
        assert_eq!(bare.phases, run.phases);
    }
    assert_eq!(read(fixture("jdk17-g1-debug")).phases[6].millis, 16.4);
}

#[test]
fn decorators_change_nothing_but_the_times() {
    let (usual, all) = (read(fixture("jdk25-g1")), read(fixture("jdk25-g1-all-decorators")));
    let times = |run: &Run| run.pauses.iter().map(|pause| (pause.end, pause.millis)).collect::<Vec<_>>();
    assert_eq!(times(&all), times(&usual));

    let mut bare = read(without_decorators(&fixture("jdk25-g1")));
    assert_eq!((bare.start, bare.pauses[2].end, Summary::of(&bare).seconds), (None, 3.0, None));
    bare.start = usual.start;
    bare.pauses.iter_mut().zip(&usual.pauses).for_each(|(pause, timed)| pause.end = timed.end);
    assert_eq!(bare, usual);
}

#[test]
fn a_wall_clock_counts_from_the_first_line() {
    let log =
        "[2026-12-31T23:59:59.500+0100] Using G1\n[2026-12-31T23:00:01.000+0000] GC(0) Pause Full (X) 2M->1M(8M) 1.0ms";
    assert_eq!(Summary::of(&read(log)).seconds, Some(1.5));
}

#[test]
fn a_rotated_log_needs_no_opening_lines() {
    for name in ["jdk17-g1", "jdk25-g1"] {
        let log = fixture(name);
        let (whole, rotated) = (read(&log), read(&log[log.find("GC(4) Pause").unwrap()..]));
        assert_eq!(rotated.collector, None);
        assert!(whole.pauses.ends_with(&rotated.pauses[1..]) && rotated.pauses.len() > 10, "{name}");
        assert_eq!(rotated.pauses[0].allocated, 0.0);
    }
}

#[test]
fn runs_that_follow_each_other_in_a_file_stay_apart() {
    let (first, second) = (fixture("jdk25-parallel"), fixture("jdk17-g1"));
    let headless = &second[second.find("GC(1) Pause").unwrap()..];
    let runs = read_log("gc.log", format!("{first}{second}{headless}").as_bytes()).unwrap();
    let found: Vec<_> = runs.iter().map(|run| (&*run.name, run.pauses.len())).collect();
    assert_eq!(found, [("gc.log, run 1", 6), ("gc.log, run 2", 27), ("gc.log, run 3", 26)]);
    assert!(matches!(read_log("gc.log", first.repeat(17).as_bytes()), Err(Error::TooManyRuns)));
}

#[test]
fn a_stored_log_of_tenure_gives_its_version_phases_and_promotion() {
    let run = read(fixture("tenure-parallel"));
    assert_eq!(run.version.as_deref(), Some("Tenure 0.1.0"));
    assert_eq!(
        phase_names(&run),
        "Retire Buffers, Mark, Weak References, Plan, Compact, Resize, \
         Retire Buffers, Prepare, Evacuate, Weak References, Resize"
    );
    assert_eq!(Summary::of(&run).promoted, Some(7146.0 * KIB));
    assert_eq!(read(fixture("tenure-g1")).cycles, 1);
}
