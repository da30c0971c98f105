//! `tenure stress`. These are short rounds on small heaps; `.ci/run` and `.ci/long` run more.

use crate::{assert_fails, output_of, tenure};

/// The count on the line with this name.
fn count_of(summary: &str, name: &str) -> u64 {
    let line = summary.lines().filter_map(|line| line.trim_start().split_once("  ")).find(|line| line.1 == name);
    line.unwrap_or_else(|| panic!("no count of {name} in {summary}")).0.parse().unwrap()
}

#[test]
fn rounds_alternate_the_collectors_and_find_no_fault() {
    let output = tenure(&["stress", "--seed", "8", "--rounds", "2", "--threads", "3", "-Xmx3m"]).output().unwrap();
    let [summary, progress] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success() && summary.contains("no fault found: 2 rounds from seed 8"), "{progress}");
    assert!(progress.contains("seed 8: --threads 3 -XX:+UseG1GC"), "{progress}");
    assert!(progress.contains("seed 9: --threads 3 -XX:+UseParallelGC"), "{progress}");
    for name in ["pause: young", "pause: full", "audit after a full collection", "object finalized", "drop"] {
        assert!(count_of(&summary, name) > 0, "{summary}");
    }
}

#[test]
fn programs_over_the_raw_and_the_c_api_fork_exit_attached_and_find_no_fault() {
    for (api, name) in [("raw", "round over the raw API"), ("c", "round over the C API")] {
        let arguments = ["stress", "--seed=14", "--rounds=2", "--threads=2", "--api", api, "-Xmx8m"];
        let output = tenure(&arguments).output().unwrap();
        let [summary, progress] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert!(output.status.success() && count_of(&summary, name) == 2, "{progress}");
        let names = ["object finalized", "thread that exits attached"].into_iter().chain(cfg!(unix).then_some("fork"));
        names.for_each(|name| assert!(count_of(&summary, name) > 0, "{summary}"));
    }
}

#[test]
fn words_planted_on_several_stacks_meet_both_collectors_and_find_no_fault() {
    let arguments = ["stress", "--seed=104", "--rounds=2", "--threads=4", "--api=c", "-XX:+UseConservativeRoots"];
    let output = tenure(&arguments).arg("-Xmx4m").output().unwrap();
    let [summary, progress] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{progress}");
    let planted = ["stale word", "interior word", "word beside an object"].map(|kind| format!("planted: {kind}"));
    let met = ["G1", "Parallel"].map(|collector| format!("planted words in {collector}: young pause"));
    planted.iter().chain(&met).for_each(|name| assert!(count_of(&summary, name) > 0, "{summary}"));
}

#[test]
fn one_thread_and_one_worker_repeat_exactly() {
    let digests = || {
        let arguments = ["stress", "--seed=20", "--rounds=2", "--threads=1", "-XX:ParallelGCThreads=1", "-Xmx2m"];
        let progress = String::from_utf8(tenure(&arguments).output().unwrap().stderr).unwrap();
        Vec::from_iter(progress.lines().filter_map(|line| Some(line.split_once("digest ")?.1.to_owned())))
    };
    let first = digests();
    assert!(first.len() == 2 && first[0] != first[1], "{first:?}");
    assert_eq!(digests(), first);
}

#[test]
fn a_run_with_no_time_left_takes_no_step_and_so_misses_paths() {
    assert_eq!(count_of(&output_of(&mut tenure(&["stress", "--seconds", "0"])), "step"), 0);
    assert_fails(&mut tenure(&["stress", "--seconds", "0", "--every-path"]), 1, "never reached these");
}

#[test]
fn a_failed_round_ends_with_the_command_that_repeats_it() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = tenure(&["stress", "--seed", "5", "--threads", "2", "-Xlog:gc:file=no such/gc.log"]);
    command.current_dir(&directory).env("TENURE_OPTIONS", "-Xmx4m");
    assert_fails(&mut command, 1, " stress --seed 5 --threads 2 -Xmx4m '-Xlog:gc:file=no such/gc.log' --rounds 1\n");
}

#[test]
fn the_environment_is_split_as_the_library_splits_it() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = tenure(&["stress", "--seed", "5", "--threads", "1", "--seconds", "0"]);
    command.current_dir(&directory).env("TENURE_OPTIONS", r#"-Xmx4m -Xlog:gc:file="the gc"'s.log"#);
    assert!(command.output().unwrap().status.success());
    assert!(directory.path().join("the gc's.log").exists());
}

#[cfg(unix)]
#[test]
fn a_round_that_a_signal_ends_gives_its_command_too() {
    use std::io::read_to_string;
    use std::process::{Command, Stdio};

    // The round's first log names its process. The second is a FIFO, so the round then waits for a reader.
    let directory = tempfile::tempdir().unwrap();
    assert!(Command::new("mkfifo").arg(directory.path().join("fifo")).status().unwrap().success());
    let mut command = tenure(&["stress", "--seed=6", "--threads=1", "-Xlog:gc:%p.log", "-Xlog:gc:fifo"]);
    let mut run = command.current_dir(&directory).stderr(Stdio::piped()).spawn().unwrap();
    let named = || {
        directory
            .path()
            .read_dir()
            .unwrap()
            .find_map(|file| Some(file.unwrap().file_name().to_str()?.strip_suffix(".log")?.to_owned()))
    };
    let round = &std::iter::repeat_with(named).inspect(|_| std::thread::yield_now()).flatten().next().unwrap();
    assert!(Command::new("sh").args(["-c", "kill -KILL $0", round]).status().unwrap().success());
    let rest = read_to_string(run.stderr.take().unwrap()).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(1));
    assert!(rest.contains("seed 6 failed (signal: 9") && rest.contains(" stress --seed 6 --threads 1 "), "{rest}");
}

#[test]
fn bad_arguments_and_flags_are_bad_usage() {
    assert_fails(&mut tenure(&["stress", "--threads", "0"]), 2, "--threads");
    assert_fails(&mut tenure(&["stress", "--api", "java"]), 2, "safe, local, raw or c");
    assert_fails(&mut tenure(&["stress", "--seconds", "NaN"]), 2, "a number of seconds");
    assert_fails(&mut tenure(&["stress", "-XX:+UseG2GC"]), 2, "UseG1GC");
    assert_fails(&mut tenure(&["stress", "-Xms8m", "-Xmx4m"]), 2, "larger than the maximum");
}
