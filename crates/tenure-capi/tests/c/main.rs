//! The library as C programs see it. These tests need compilers for C and C++: `cc` and `c++`, or `$CC` and
//! `$CXX`.

mod header;
mod programs;

use std::path::{Path, PathBuf};
use std::process::Command;

/// A path from the repository's root.
fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(source(path)).unwrap()
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("capi-{name}"))
}

fn strict(variable: &str, default: &str, standard: &str) -> Command {
    let mut command = Command::new(std::env::var_os(variable).unwrap_or(default.into()));
    command.args([standard, "-Wall", "-Wextra", "-Wpedantic", "-Werror"]);
    if cfg!(target_arch = "x86") {
        // The kernel's headers serve both widths.
        command.args(["-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"]);
    }
    // This is searched after any `-I` that a test adds.
    command.env("CPATH", source("crates/tenure-capi/include"));
    command
}

/// A strict C11 compiler that finds the header.
fn compiler() -> Command {
    strict("CC", "cc", "-std=c11")
}

fn cpp_compiler() -> Command {
    strict("CXX", "c++", "-std=c++17")
}

/// The standard output of a command that must succeed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().replace("\r\n", "\n")
}
