//! Tests of the `tenure` program, run as its users run it.

mod bench;
mod leaks;
mod report;
mod run;
mod stress;

use std::process::{Command, Output};

/// The program with these arguments, and without the options of whoever runs the tests.
fn tenure(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenure"));
    command.args(arguments).env_remove("TENURE_OPTIONS");
    command
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?} ended with {status}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Runs a command that must end with this status and a message that contains `words`.
#[track_caller]
fn assert_fails(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{command:?} said: {message}");
    assert!(message.contains(words) && !message.contains("panicked"), "{command:?} said: {message}");
}

/// Runs a command whose standard output nobody reads; it must end quietly.
#[track_caller]
fn assert_quiet_on_a_closed_pipe(command: &mut Command) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command.stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
}

#[test]
fn an_unknown_command_is_bad_usage() {
    assert_fails(&mut tenure(&["frobnicate"]), 2, "frobnicate");
}
