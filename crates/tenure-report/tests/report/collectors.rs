//! The pauses of every collector of JDK 9 to 25, in logs that are cut down to a cycle.

use tenure_report::{PauseKind, Run, Summary};

use crate::{page_of, read};

const MIB: f64 = 1048576.0;

fn pauses(run: &Run) -> Vec<(PauseKind, &str, f64)> {
    assert_eq!(run.warnings, [""; 0]);
    run.pauses.iter().map(|pause| (pause.kind, &*pause.cause, pause.millis)).collect()
}

#[test]
fn g1_has_other_names_in_jdk_9_and_gives_its_region_size_first() {
    let run = read(
        "[0.01s] Heap region size: 4M\n[0.02s] Using G1\n[1.0s] GC(0) Old regions: 1->2\n\
         [1.0s] GC(0) Pause Initial Mark (G1 Evacuation Pause) 40M->38M(64M) 2.500ms\n\
         [1.0s] GC(1) Concurrent Cycle\n[1.1s] GC(1) Pause Remark 39M->39M(64M) 0.500ms\n\
         [1.2s] GC(1) Concurrent Cycle 200.000ms\n[2.0s] GC(2) Pause Mixed (G1 Evacuation Pause) 45M->20M(64M) 1.500ms\n",
    );
    let cause = "G1 Evacuation Pause";
    assert_eq!(
        pauses(&run),
        [(PauseKind::Young, cause, 2.5), (PauseKind::Marking, "Remark", 0.5), (PauseKind::Mixed, cause, 1.5)]
    );
    assert_eq!((run.cycles, run.pauses[0].promoted()), (1, Some(4.0 * MIB)));
}

#[test]
fn an_evacuation_failure_is_no_cause_and_pins_are_no_failure() {
    for (note, failed) in [("", true), (": Allocation", true), (": Allocation / Pinned", true), (": Pinned", false)] {
        let run = read(format!("GC(0) Pause Young (Normal) (X) (Evacuation Failure{note}) 9M->9M(9M) 1.0ms"));
        assert_eq!((&*run.pauses[0].cause, run.pauses[0].evacuation_failed), ("X", failed));
    }
}

#[test]
fn a_pause_inside_another_counts_once() {
    let run = read(
        "Using Concurrent Mark Sweep\nGC(0) Pause Initial Mark 10M->10M(99M) 1.0ms\n\
         GC(1) Pause Young (CMS Final Remark) 20M->12M(99M) 4.0ms\nGC(0) Pause Remark 20M->12M(99M) 6.0ms\n\
         GC(0) Concurrent Reset 0.1ms\nGC(3) Pause Full (Allocation Failure) 90M->30M(99M) 50.0ms\n\
         GC(2) Pause Young (Allocation Failure) 90M->30M(99M) 50.5ms\n",
    );
    assert_eq!(pauses(&run).iter().map(|pause| pause.2).collect::<Vec<_>>(), [1.0, 4.0, 2.0, 50.0, 0.5]);
    assert_eq!((run.collector, run.cycles, Summary::of(&run).allocated), (Some("CMS"), 1, 98.0 * MIB));
}

const SHENANDOAH: &str = "[9.0s] GC(7) Pause Init Mark (unload classes) 0.2ms\n[9.1s] GC(7) Pause Final Mark 0.4ms\n\
    [9.1s] GC(7) Concurrent cleanup (Young) 50M->40M(64M) 0.1ms\n[9.2s] GC(7) Pause Init Update Refs 0.1ms\n\
    [9.4s] GC(8) Pause Degenerated GC (Young) (Update Refs) 63M->30M(64M) 9.0ms\n\
    [9.9s] GC(9) Pause Full 63M->20M(64M) 30.0ms\n";

#[test]
fn shenandoah_needs_no_opening_line() {
    let run = read(SHENANDOAH);
    assert_eq!(
        pauses(&run)[2..4],
        [(PauseKind::Marking, "Init Update Refs", 0.1), (PauseKind::Degenerated, "Update Refs", 9.0)]
    );
    assert_eq!((run.pauses.len(), run.cycles, Summary::of(&run).allocated), (5, 1, 56.0 * MIB));
    let page = page_of(SHENANDOAH);
    assert!(page.contains("Shenandoah collector") && page.contains("<td>≈56.0 MiB</td>"));
    assert!(page.contains("1 degenerated cycle held threads up for 9.00 ms"));
}

#[test]
fn zgc_gives_pauses_without_sizes_and_sizes_without_pauses() {
    let log = "[0.1s] Using The Z Garbage Collector\n[1.0s] GC(0) Y: Pause Mark Start (Major) 0.010ms\n\
        [1.0s] GC(0) Y: Pause Roots (ZWorker#0) 0.005ms\n[1.1s] GC(1) y: Pause Mark Start 0.020ms\n\
        [1.1s] Allocation Stall (pool [2] GC) 7.000ms\n\
        [1.2s] GC(1) y:  Capacity:  56M (50%)  56M (50%)  56M (50%)  64M (57%)  64M (57%)  56M (50%)\n\
        [1.2s] GC(1) y: Allocated:    -         1M (1%)    2M (2%)    3M (3%)\n\
        [1.2s] GC(1) Minor Collection (Allocation Rate) 48M(86%)->20M(40%) 0.100s\n\
        [1.3s] GC(0) O: Pause Mark End 0.030ms\n[1.4s] GC(0) Major Collection (Warmup) 40M(70%)->10M(20%) 0.400s\n";
    let run = read(log);
    assert_eq!(pauses(&run).iter().map(|pause| pause.2).collect::<Vec<_>>(), [0.01, 0.02, 0.03]);
    assert_eq!((run.cycles, &run.stalls[..], run.reclamations[0].capacity), (2, &[7.0][..], Some(64.0 * MIB)));
    assert_eq!(Summary::of(&run).allocated, 51.0 * MIB);
    assert!(page_of(log).contains("<td>In use at the end</td><td>10.0 MiB</td>"));
}

#[test]
fn a_terse_log_of_zgc_shows_its_heap_and_says_that_it_has_no_pauses() {
    let page = page_of("[1.2s] GC(0) Garbage Collection (Warmup) 106M(10%)->88M(8%)\n");
    assert!(page.contains("only under -Xlog:gc*") && page.contains("88.0 MiB"));
    assert!(page.contains("<td>Total</td><td>–</td>") && page.contains("<td>Time not paused</td><td>–</td>"));
}

#[test]
fn waits_for_threads_are_read_in_each_form_and_the_slowest_is_named() {
    let log = "[0.5s] Total time for which application threads were stopped: 0.5 seconds, Stopping threads took: 0.25 seconds\n\
        [0.6s] Safepoint \"X\", Time since last: 9 ns, Reaching safepoint: 2000000 ns, At safepoint: 1 ns, Total: 1 ns\n\
        [0.7s] A collection was put off after waiting 100.000ms for these threads to stop: [\"a [1] b\"]. A thread must\n\
        [1.5s] GC(0) Reaching safepoint: 707.000ms, last to stop: \"<reader>\"\n\
        [1.5s] GC(0) Pause Young (X) 9M->1M(64M) 0.128ms\n";
    let run = read(log);
    let waits: Vec<_> = run.waits.iter().map(|wait| (wait.millis, wait.thread.as_deref())).collect();
    assert_eq!(waits, [(250.0, None), (2.0, None), (100.0, Some("a [1] b")), (707.0, Some("<reader>"))]);
    assert!(Summary::of(&run).to_string().ends_with("to stop 707.000 ms, for \"<reader>\""));
    let page = page_of(log);
    assert!(page.contains("Slow to stop") && page.contains("<td>&#60;reader&#62;</td><td>1</td><td>707 ms</td>"));
    assert!(!page.contains("<reader>"));
}
