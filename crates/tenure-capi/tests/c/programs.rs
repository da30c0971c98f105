//! C programs, linked with the shared library that Cargo has built beside this test.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{compiler, output, read, scratch, source};

fn library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(format!("{DLL_PREFIX}tenure_capi{DLL_SUFFIX}"))
}

fn build_with(path: &str, arguments: &[&OsStr]) -> PathBuf {
    let program = scratch(Path::new(path).file_stem().unwrap().to_str().unwrap());
    output(compiler().args(["-O2", "-pthread"]).arg(source(path)).args(arguments).args(["-lm", "-o"]).arg(&program));
    program
}

fn build(path: &str) -> PathBuf {
    build_with(path, &[library().as_ref()])
}

/// What a program prints under each collector, with the verifier on.
fn run(program: &Path, arguments: &str) -> [String; 2] {
    ["-XX:+UseParallelGC", "-XX:+UseG1GC"].map(|collector| {
        output(Command::new(program).args([collector, "-XX:+VerifyAfterGC"]).args(arguments.split_whitespace()))
    })
}

fn passes(name: &str, arguments: &str) {
    assert_eq!(run(&build(&format!("crates/tenure-capi/tests/c/programs/{name}.c")), arguments), ["passed\n"; 2]);
}

fn gives_its_checksum(workload: &str) {
    let table = read("benchmarks/hotspot/workloads.tsv");
    let row = |name| table.lines().map(|line| line.split('\t')).find(|row| row.clone().next() == Some(name)).unwrap();
    let (_, checksum) = row("workload").zip(row(workload)).find(|cell| cell.0 == "checksum_small").unwrap();
    let program = build(&format!("benchmarks/c/{}.c", workload.replace('-', "_")));
    for line in run(&program, "--scale 0.1 -Xms48m -Xmx48m -Xmn16m") {
        assert!(line.contains(&format!(r#""checksum":"{checksum}""#)), "{line}");
    }
}

#[test]
fn binary_trees_gives_its_checksum() {
    gives_its_checksum("binary-trees");
}

#[test]
fn splay_gives_its_checksum() {
    gives_its_checksum("splay");
}

#[test]
fn bad_input_gives_a_code_and_a_message() {
    passes("errors", "-Xmx8m");
}

#[test]
fn every_kind_of_slot_root_and_reference_survives_collections() {
    passes("objects", "-Xmx16m -XX:+VerifyBeforeGC");
}

#[test]
fn threads_share_objects_while_the_heap_collects_and_marks() {
    let marking = "-XX:G1HeapRegionSize=64k -XX:InitiatingHeapOccupancyPercent=0 -XX:-G1UseAdaptiveIHOP";
    passes("threads", &format!("-Xmx16m -Xmn1m -XX:MaxTenuringThreshold=1 -XX:+VerifyBeforeGC {marking}"));
}

#[test]
fn threads_exit_attached_parked_or_cancelled_and_use_the_heap_in_key_destructors() {
    passes("exits", "-Xmx8m -XX:+VerifyBeforeGC -Xlog:gc:file=/dev/null");
}

#[test]
fn pauses_pass_over_a_parked_mutators_frames_only_if_it_owns_them() {
    passes("parked", "-Xmx16m -XX:MaxTenuringThreshold=1 -XX:-VerifyAfterGC");
}

#[test]
fn errno_signals_and_fork_handlers_stay_the_hosts() {
    passes("process", "-XX:ParallelGCThreads=2");
}

#[test]
fn the_library_can_be_closed_while_it_is_in_use() {
    let program = build_with("crates/tenure-capi/tests/c/programs/unload.c", &["-ldl".as_ref()]);
    assert_eq!(run(&program, &format!("-XX:ParallelGCThreads=2 {}", library().display())), ["passed\n"; 2]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_leak_checker_sees_pointers_in_objects() {
    let program =
        build_with("crates/tenure-capi/tests/c/programs/leaks.c", &[library().as_ref(), "-fsanitize=leak".as_ref()]);
    assert_eq!(run(&program, "-Xmx1g"), ["passed\n"; 2]);
}

#[test]
fn idle_time_collects_what_a_phase_has_left() {
    passes("idle", "-Xmx64m -XX:UncommitDelay=0");
}

#[test]
fn the_manual_shows_the_example_which_is_short_and_works() {
    let (manual, example) = (read("docs/c-and-jits.md"), read("crates/tenure-capi/examples/list.c"));
    let samples: Vec<_> = manual.split("```c\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert_eq!(samples[0], example);
    assert!(example.lines().count() < 50);
    assert_eq!(run(&build("crates/tenure-capi/examples/list.c"), "-Xmx4m"), ["499501000\n"; 2]);

    for sample in &samples[1..] {
        std::fs::write(scratch("sample.c"), format!("#include <tenure.h>\n{sample}")).unwrap();
        output(compiler().arg("-fsyntax-only").arg(scratch("sample.c")));
    }
}
