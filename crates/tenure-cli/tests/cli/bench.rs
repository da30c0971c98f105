//! `tenure bench`.

use std::collections::HashMap;
use std::process::Command;

use serde_json::Value;
use tenure_report::PauseKind;

use crate::{assert_fails, assert_quiet_on_a_closed_pipe, output_of, tenure};

/// The rows of the table that the Java workloads are checked against.
fn java_table() -> Vec<HashMap<String, String>> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benchmarks/hotspot/workloads.tsv");
    let table = std::fs::read_to_string(path).unwrap();
    let mut lines = table.lines().map(|line| line.split('\t').map(String::from));
    let titles = lines.next().unwrap();
    lines.map(|cells| titles.clone().zip(cells).collect()).collect()
}

fn bench(arguments: &str) -> Command {
    let mut command = tenure(&["bench"]);
    command.args(arguments.split(' '));
    command
}

#[track_caller]
fn json_lines(command: &mut Command) -> Vec<Value> {
    output_of(command.arg("--json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_verified_checksums(flag: &str, collector: &str) {
    let arguments = "--scale 0.1 --warmup 0 -XX:+VerifyBeforeGC -XX:+VerifyAfterGC";
    let lines = json_lines(bench(arguments).arg(flag));
    let table = java_table();
    assert_eq!(lines.len(), table.len());
    for (line, row) in lines.iter().zip(table) {
        assert_eq!(line["workload"], row["workload"]);
        assert_eq!(line["checksum"], row["checksum_small"], "{line}");
        assert_eq!(line["collector"], collector);
        assert_eq!(line.get("stall_max_ms").is_some(), row["latency"] == "yes", "{line}");
    }
}

#[test]
fn every_workload_gives_javas_checksum_under_the_parallel_collector() {
    assert_verified_checksums("-XX:+UseParallelGC", "parallel");
}

#[test]
fn every_workload_gives_javas_checksum_under_g1() {
    assert_verified_checksums("-XX:+UseG1GC", "g1");
}

#[test]
fn two_threads_give_the_sum_of_their_checksums() {
    let line = &json_lines(&mut bench("splay --threads 2 --scale 0.02"))[0];
    // From `java Main splay --threads 2 --scale 0.02`.
    assert_eq!(line["checksum"], "a863fc07d8e1ad53");
}

#[test]
fn json_has_javas_keys_and_the_collectors() {
    let line = &json_lines(&mut bench("ring --scale 0.02"))[0];
    let mut keys: Vec<_> = line.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    assert_eq!(
        keys.join(" "),
        "checksum collector cpu_seconds full_pauses mixed_pauses pause_max_ms pause_p99_ms pause_total_ms \
         peak_rss_mib scale seconds stall_max_ms stall_p999_ms stop_max_ms stop_p99_ms threads workload young_pauses"
    );
    let figure = |key: &str| line[key].as_f64().unwrap();
    assert!(figure("young_pauses") > 0.0 && figure("cpu_seconds") > 0.0, "{line}");
    assert!(figure("pause_p99_ms") <= figure("pause_max_ms") && figure("pause_max_ms") <= figure("pause_total_ms"));
    assert!(figure("pause_p99_ms") <= figure("stop_p99_ms") && figure("pause_max_ms") <= figure("stop_max_ms"));
}

#[test]
fn pauses_of_the_warm_up_are_not_counted() {
    // Each run of `shapes` asks for three full collections, and in so large a heap there is no other.
    let line = &json_lines(&mut bench("shapes --scale 0.001 --warmup 2 -Xms64m"))[0];
    assert_eq!(line["full_pauses"], 3);
}

#[cfg(target_os = "linux")]
#[test]
fn a_small_workload_after_a_large_one_reports_its_own_peak() {
    let lines = json_lines(&mut bench("lru churn --scale 0.1 --warmup 0"));
    let peak = |line: &Value| line["peak_rss_mib"].as_u64().unwrap();
    assert!(peak(&lines[0]) >= 45, "the cache alone holds 45 MiB: {}", lines[0]);
    assert!(peak(&lines[1]) < peak(&lines[0]), "{lines:?}");
}

#[test]
fn the_table_has_a_row_for_each_workload() {
    let table = output_of(&mut bench("shapes -XX:+UseParallelGC splay --scale 0.001"));
    let first_words: Vec<_> = table.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(first_words, ["parallel", "workload", "shapes", "splay"]);
}

#[test]
fn the_command_line_overrides_the_environment() {
    let mut command = bench("shapes --scale 0.001");
    command.env("TENURE_OPTIONS", "-XX:+UseParallelGC -Xmx1g -Xms2g");
    assert_fails(&mut command, 2, "-Xms");
    assert_eq!(json_lines(command.arg("-Xms16m"))[0]["collector"], "parallel");
}

#[test]
fn the_report_finds_in_the_log_the_pauses_that_were_counted() {
    for collector in ["-XX:+UseParallelGC", "-XX:+UseG1GC"] {
        let folder = tempfile::TempDir::new().unwrap();
        let mut command = bench("splay --scale 0.1 --warmup 0 -Xlog:gc*:file=gc.log");
        let line = &json_lines(command.arg(collector).current_dir(&folder))[0];
        let log = std::fs::File::open(folder.path().join("gc.log")).unwrap();
        // The log's first pause is the full collection before the timed run.
        let pauses = &tenure_report::read_log("gc.log", log).unwrap()[0].pauses[1..];
        let count = |kind| pauses.iter().filter(|pause| pause.kind == kind).count();
        assert!(count(PauseKind::Young) > 0);
        assert_eq!(line["young_pauses"], count(PauseKind::Young));
        assert_eq!(line["mixed_pauses"], count(PauseKind::Mixed));
        assert_eq!(line["full_pauses"], count(PauseKind::Full));
    }
}

#[test]
fn one_log_file_for_several_workloads_draws_a_warning() {
    let folder = tempfile::TempDir::new().unwrap();
    let message = |log| {
        let output = bench("shapes splay --scale 0.001").arg(log).current_dir(&folder).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(message("-Xlog:gc:file=%p.log"), "");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    assert!(message("-Xlog:gc:file=gc.log").contains("replaces the last in gc.log"));
}

#[test]
fn bad_usage_exits_with_2_and_names_the_argument() {
    for (arguments, named) in [
        ("nonesuch", "nonesuch"),
        ("--frobnicate", "--frobnicate"),
        ("--threads 0", "--threads"),
        ("--scale 0", "--scale"),
        ("--scale -1", "--scale"),
        ("--scale NaN", "--scale"),
        ("--warmup -1", "--warmup"),
        ("-Xmxlots", "-Xmx"),
        ("-XX:+UseParalelGC", "UseParallelGC"),
        ("churn -Xms64m -Xmx32m", "-Xms"),
        ("churn ring -Xms64m -Xmx32m", "-Xms"),
        #[cfg(target_pointer_width = "64")]
        ("churn -Xmx33g", "-Xmx"),
        ("lru --scale 100", "--scale"),
    ] {
        assert_fails(&mut bench(arguments), 2, named);
    }
}

#[cfg(target_pointer_width = "32")]
#[test]
fn a_limit_beyond_32_bits_is_cut_with_a_warning_that_says_so() {
    let warning = "cut from over 4095M to 2048M, for no heap is larger with 32 bits";
    assert_fails(&mut bench("shapes --scale 0.001 -Xmx33g"), 0, warning);
}

#[test]
fn a_heap_too_small_is_a_message_and_exit_status_1() {
    for row in java_table().iter().filter(|row| row["workload"] != "churn") {
        for threads in ["--threads=1", "--threads=3"] {
            assert_fails(bench("-Xmx16m --warmup 0").args([&row["workload"], threads]), 1, "out of memory");
        }
    }
    assert_fails(&mut bench("ring churn -Xmx16m --warmup 0"), 1, "out of memory");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    assert_quiet_on_a_closed_pipe(&mut bench("shapes splay --scale 0.001"));
}
