//! `tenure report`. What the page says is tested in the `tenure-report` crate.

use std::fs::{self, File};
use std::process::Command;

use tempfile::TempDir;

use crate::{assert_fails, assert_quiet_on_a_closed_pipe, output_of, tenure};

const LOG: &str = "[0.531s][info][gc] GC(0) Pause Young (Allocation Failure) 25M->4M(92M) 43.830ms\n";

/// A folder that holds `gc.log`.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("gc.log"), LOG).unwrap();
    folder
}

fn report(folder: &TempDir, arguments: &str) -> Command {
    let mut command = tenure(&["report"]);
    command.args(arguments.split_whitespace()).current_dir(folder);
    command
}

#[test]
fn the_page_goes_to_the_named_file_or_to_standard_output() {
    let folder = folder();
    let output = report(&folder, "gc.log -o page.html").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(message, "gc.log: 1 pause, 43.830 ms in all, the longest 43.830 ms\nwrote page.html\n");
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(page.starts_with("<!DOCTYPE html>") && page.contains("43.8 ms"));
    assert_eq!(output_of(&mut report(&folder, "gc.log")), page);
    assert_eq!(output_of(&mut report(&folder, "gc.log -o -")), page);
}

#[test]
fn a_file_and_standard_input_are_laid_side_by_side() {
    let folder = folder();
    let page = output_of(report(&folder, "gc.log -").stdin(File::open(folder.path().join("gc.log")).unwrap()));
    assert!(page.contains("<title>GC report: gc.log, standard input</title>"));
}

#[test]
fn a_bad_log_is_named_and_leaves_the_old_page_alone() {
    let folder = folder();
    fs::write(folder.path().join("notes.txt"), "no collections here\n").unwrap();
    fs::write(folder.path().join("page.html"), "old").unwrap();
    assert_fails(&mut report(&folder, "gc.log notes.txt -o page.html"), 1, "notes.txt: no GC events");
    assert_fails(&mut report(&folder, "absent.log -o page.html"), 1, "absent.log");
    assert_eq!(fs::read_to_string(folder.path().join("page.html")).unwrap(), "old");
    assert_fails(&mut report(&folder, "gc.log -o absent/page.html"), 1, "cannot write absent/page.html");
}

#[test]
fn the_page_never_replaces_a_log() {
    let folder = folder();
    assert_fails(&mut report(&folder, "gc.log -o ./gc.log"), 2, "would overwrite the log");
    assert_eq!(fs::read_to_string(folder.path().join("gc.log")).unwrap(), LOG);
}

#[test]
fn no_log_too_many_or_a_heap_flag_is_bad_usage() {
    assert_fails(&mut report(&folder(), "gc.log -Xmx1g"), 2, "-Xmx1g");
    assert_fails(&mut report(&folder(), ""), 2, "<LOG>");
    assert_fails(&mut report(&folder(), &"gc.log ".repeat(17)), 2, "at most 16");
}

#[test]
fn a_closed_pipe_ends_the_report_quietly() {
    assert_quiet_on_a_closed_pipe(&mut report(&folder(), "gc.log"));
}
