//! `tenure run`.

use std::fs::{self, File};

use tempfile::TempDir;

use crate::{assert_fails, assert_quiet_on_a_closed_pipe, output_of, tenure};

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

fn example(name: &str) -> String {
    format!("{}/../../examples/{name}.scm", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn files_are_one_program_with_standard_input_and_arguments() {
    let folder = folder(&[
        ("a.scm", "(define (twice x) (* 2 x))"),
        ("b.scm", "(write (list (twice (read)) (command-line)))"),
        ("input", "21"),
    ]);
    let mut command = tenure(&["run", "-Xmx16m", "a.scm", "-XX:+UseParallelGC", "b.scm", "-Xms8m", "--", "-Xmx1"]);
    command.current_dir(&folder).stdin(File::open(folder.path().join("input")).unwrap());
    assert_eq!(output_of(&mut command), "(42 (\"a.scm\" \"-Xmx1\"))");
}

#[test]
fn the_program_chooses_its_exit_status() {
    let folder = folder(&[("a.scm", "(display 'bye) (exit 42)")]);
    let output = tenure(&["run", "a.scm"]).current_dir(&folder).output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(42), &b"bye"[..], &b""[..]));
}

#[test]
fn a_failed_run_has_status_1_and_a_message() {
    for (program, words) in [
        ("\n(let)", "a.scm:2: malformed form (let)"),
        ("(error \"no good\" 1)", "no good 1\n  at a.scm:1"),
        ("(define (run) (+ 1 (run))) (run)", "out of memory"),
        ("(make-vector 1000000000000)", "out of memory"),
    ] {
        let folder = folder(&[("a.scm", program)]);
        assert_fails(tenure(&["run", "-Xmx16m", "a.scm"]).current_dir(&folder), 1, words);
    }
    assert_fails(&mut tenure(&["run", "no-such.scm"]), 1, "cannot read no-such.scm");
}

#[test]
fn bad_usage_has_status_2() {
    assert_fails(&mut tenure(&["run"]), 2, "FILE");
    assert_fails(&mut tenure(&["run", "-Xmx12q", &example("trees")]), 2, "-Xmx12q");
    assert_fails(&mut tenure(&["run", "-Xms2g", "-Xmx1g", &example("trees")]), 2, "-Xms");
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    for program in ["(display 1)", "(let more () (display 1) (more))"] {
        let folder = folder(&[("a.scm", program)]);
        assert_quiet_on_a_closed_pipe(tenure(&["run", "a.scm"]).current_dir(&folder));
    }
}

#[cfg(unix)]
#[test]
fn dropped_ports_give_their_descriptors_back() {
    let folder = folder(&[("a.scm", "(do ((n 0 (+ n 1))) ((= n 500) (display n)) (open-input-file \"a.scm\"))")]);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -n 64 && exec \"$0\" run a.scm", env!("CARGO_BIN_EXE_tenure")]).current_dir(&folder);
    assert_eq!(output_of(shell.env_remove("TENURE_OPTIONS")), "500");
}

#[test]
fn the_trees_example_shows_collections() {
    let output = tenure(&["run", &example("trees"), "-Xlog:gc"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).ends_with("the long-lived tree: 262143 nodes\n"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("Pause Young"));
}

#[test]
fn the_other_examples_run() {
    for (name, ending) in [
        ("threads", "9 queens: 352 solutions\n"),
        ("weak-cache", "four documents: 4 entries\none document: 1 entries\n"),
        ("out-of-memory", "still running\n"),
    ] {
        let output = output_of(&mut tenure(&["run", "-Xmx32m", &example(name)]));
        assert!(output.ends_with(ending), "{output}");
    }
}
