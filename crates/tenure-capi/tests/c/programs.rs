//! C programs, linked with the shared library that Cargo has built beside this test.
//!
//! For another platform, `TENURE_TEST_LIBRARY` names its library, `CC` and `CXX` its compilers, and `TENURE_TEST_RUNNER`
//! what runs its programs, if they need that.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use crate::{compiler, cpp_compiler, output, read, scratch, source};

fn library() -> PathBuf {
    let beside = || std::env::current_exe().unwrap().with_file_name(format!("{DLL_PREFIX}tenure_capi{DLL_SUFFIX}"));
    std::env::var_os("TENURE_TEST_LIBRARY").map_or_else(beside, PathBuf::from)
}

fn is_for_windows() -> bool {
    library().extension().is_some_and(|extension| extension == "dll")
}

fn command(program: &Path) -> Command {
    let Some(runner) = std::env::var_os("TENURE_TEST_RUNNER") else { return Command::new(program) };
    let mut command = Command::new(runner);
    command.arg(program).current_dir(program.parent().unwrap());
    command
}

fn is_abort(status: ExitStatus) -> bool {
    const FAIL_FAST: i32 = 0xc000_0409_u32.cast_signed();
    #[cfg(unix)]
    if !is_for_windows() {
        return std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGABRT);
    }
    // Only the low byte gets out of Wine.
    status.code() == Some(if cfg!(windows) { FAIL_FAST } else { FAIL_FAST & 0xff })
}

const PROGRAMS: &str = "crates/tenure-capi/tests/c/programs";
const COLLECTORS: [&str; 2] = ["-XX:+UseParallelGC", "-XX:+UseG1GC"];
/// A small heap in which G1 starts a marking cycle whenever it can.
const MARKING: &str = "-Xmx16m -Xmn2m -XX:MaxTenuringThreshold=1 -XX:G1HeapRegionSize=64k \
                       -XX:InitiatingHeapOccupancyPercent=0 -XX:-G1UseAdaptiveIHOP";
const CONSERVATIVE: &str = "-XX:+UseConservativeRoots";
const CHECKING: &str = "-XX:+CheckRootsAndBarriers";

/// Tests run side by side, and some build the same source, so a program is named after its test.
fn build_with(path: &str, arguments: &[&OsStr]) -> PathBuf {
    let (path, test) = (source(path), std::thread::current().name().unwrap_or_default().replace(':', "-"));
    let suffix = if is_for_windows() { ".exe" } else { "" };
    let program = scratch(&format!("{test}-{}{suffix}", path.file_stem().unwrap().to_str().unwrap()));
    let mut compiler = if path.extension().unwrap() == "cpp" { cpp_compiler() } else { compiler() };
    compiler.args(is_for_windows().then_some("-static"));
    output(compiler.args(["-O2", "-pthread"]).arg(path).args(arguments).args(["-lm", "-o"]).arg(&program));
    program
}

fn build_using(path: &str, options: &[&str]) -> PathBuf {
    let library = library();
    build_with(path, &options.iter().map(OsStr::new).chain([library.as_os_str()]).collect::<Vec<_>>())
}

fn build(path: &str) -> PathBuf {
    build_using(path, &[])
}

/// What a program prints under each collector, with the verifier on.
fn run(program: &Path, arguments: &str) -> [String; 2] {
    COLLECTORS.map(|collector| {
        output(command(program).args([collector, "-XX:+VerifyAfterGC"]).args(arguments.split_whitespace()))
    })
}

fn passes_with_each(program: &Path, arguments: &[&str]) {
    for arguments in arguments {
        assert_eq!(run(program, arguments), ["passed\n"; 2]);
    }
}

fn passes(name: &str, arguments: &str) {
    passes_with_each(&build(&format!("{PROGRAMS}/{name}.c")), &[arguments]);
}

/// Runs a program through every kind of pause, and then in the debugging mode.
fn passes_in_every_mode(file: &str, options: &[&str], roots: &str) {
    let (marking, checking) = (format!("{MARKING} {roots}"), format!("-Xmx16m {CHECKING} {roots}"));
    passes_with_each(&build_using(&format!("{PROGRAMS}/{file}"), options), &[&marking, &checking]);
}

fn samples(page: &str, language: &str) -> Vec<String> {
    let opening = format!("```{language}\n");
    read(page).split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

fn gives_its_checksum(workload: &str) {
    let table = read("benchmarks/hotspot/workloads.tsv");
    let row = |name| table.lines().map(|line| line.split('\t')).find(|row| row.clone().next() == Some(name)).unwrap();
    let (_, checksum) = row("workload").zip(row(workload)).find(|cell| cell.0 == "checksum_small").unwrap();
    for roots in ["-UUNROOTED", "-DUNROOTED"] {
        let program = build_using(&format!("benchmarks/c/{}.c", workload.replace('-', "_")), &[roots]);
        for line in run(&program, "--scale 0.1 -Xms48m -Xmx48m -Xmn16m") {
            assert!(line.contains(&format!(r#""checksum":"{checksum}""#)), "{line}");
        }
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

#[cfg(unix)]
#[test]
fn threads_exit_attached_parked_or_cancelled_and_use_the_heap_in_key_destructors() {
    passes("exits", "-Xmx8m -XX:+VerifyBeforeGC -Xlog:gc:file=/dev/null");
}

#[test]
#[cfg_attr(not(windows), ignore = "it needs the library for Windows")]
fn windows_threads_fibres_and_processes_end_without_holding_anything_up() {
    passes("windows", &format!("-Xmx8m {CONSERVATIVE}"));
}

#[test]
fn an_exit_waits_for_the_reader_of_the_log() {
    let mut command = command(&build(&format!("{PROGRAMS}/last_lines.c")));
    command.args(["-Xmx8m", "-Xlog:gc*:stdout"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    assert_eq!(BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap(), "exiting");
    let log = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(log.lines().filter(|line| line.contains(") Pause ") && line.ends_with("ms")).count(), 1000);
}

#[test]
fn pauses_pass_over_a_parked_mutators_frames_only_if_it_owns_them() {
    passes("parked", "-Xmx16m -XX:MaxTenuringThreshold=1 -XX:-VerifyAfterGC");
}

#[cfg(unix)]
#[test]
fn errno_signals_and_fork_handlers_stay_the_hosts() {
    passes("process", "-XX:ParallelGCThreads=2");
}

#[cfg(unix)]
#[test]
fn the_library_can_be_closed_while_it_is_in_use() {
    let program = build_with("crates/tenure-capi/tests/c/programs/unload.c", &["-ldl".as_ref()]);
    assert_eq!(run(&program, &format!("-XX:ParallelGCThreads=2 {}", library().display())), ["passed\n"; 2]);
}

#[cfg(target_os = "linux")]
#[test]
#[cfg_attr(target_arch = "x86", ignore = "GCC has no leak checker for it")]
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
fn every_layout_keeps_its_references_through_every_pause() {
    passes_in_every_mode("layouts.c", &[], "");
}

#[test]
fn weak_slots_and_tables_lose_exactly_what_has_died() {
    passes_in_every_mode("weak.c", &[], "");
}

#[test]
fn destructors_run_once_and_finalizers_can_be_cancelled_or_all_queued() {
    passes_in_every_mode("lifetimes.c", &[], "");
}

#[test]
fn listeners_walks_histograms_and_dumps_tell_what_the_heap_holds() {
    passes_in_every_mode("inspection.c", &[], "");
}

#[test]
fn a_leak_is_found_by_its_stack_and_by_its_path() {
    passes_with_each(&build(&format!("{PROGRAMS}/profile.c")), &["-Xmx8m -XX:ProfileInterval=16k"]);
}

#[test]
fn bad_layouts_visits_and_copies_are_refused() {
    passes_with_each(&build(&format!("{PROGRAMS}/refusals.c")), &["-Xmx8m", &format!("-Xmx8m {CONSERVATIVE}")]);
}

#[test]
fn words_in_locals_registers_and_ranges_keep_objects_in_place() {
    passes_in_every_mode("conservative.c", &["-fomit-frame-pointer"], CONSERVATIVE);
}

#[cfg(target_os = "linux")]
#[test]
fn the_stacks_of_threads_fibres_and_forked_children_are_roots() {
    passes_in_every_mode("stacks.c", &[], CONSERVATIVE);
}

#[cfg(target_os = "linux")]
#[test]
fn the_address_sanitizers_fake_frames_are_roots() {
    passes_in_every_mode("sanitized.c", &["-fsanitize=address"], CONSERVATIVE);
}

#[test]
fn classes_keep_their_vtables_constructors_and_destructors() {
    passes_in_every_mode("classes.cpp", &[], "");
}

#[test]
fn the_debugging_mode_names_each_root_and_barrier_that_is_left_out() {
    let program = build(&format!("{PROGRAMS}/omissions.c"));
    passes_with_each(&program, &["-Xmx8m", "-Xmx8m -XX:+GCALot -XX:-UseTLAB", &format!("-Xmx8m {CHECKING}")]);
    let omissions = output(command(&program).arg("--list"));
    assert!(omissions.lines().count() >= 20);
    for (omission, collector) in omissions.lines().flat_map(|line| COLLECTORS.map(|collector| (line, collector))) {
        let [name, type_name, mistake] = omission.split(' ').collect::<Vec<_>>()[..] else { panic!("{omission}") };
        let result = command(&program).args([name, collector, "-Xmx8m", CHECKING]).output().unwrap();
        let message = String::from_utf8_lossy(&result.stderr);
        let is_named = message.contains(type_name) && message.contains(mistake);
        assert!(is_abort(result.status) && is_named, "{omission} under {collector}: {}\n{message}", result.status);
    }
}

#[test]
fn the_samples_of_the_page_on_porting_work() {
    let (c, cpp) = (scratch("porting-samples.c"), scratch("porting-samples.cpp"));
    std::fs::write(&c, samples("docs/porting.md", "c").concat()).unwrap();
    let program = build_using(&format!("{PROGRAMS}/porting.c"), &[&format!("-DSAMPLES={c:?}")]);
    for flags in COLLECTORS.iter().flat_map(|collector| ["", CHECKING].map(|mode| format!("{collector} {mode}"))) {
        let flags = format!("-Xmx8m -XX:+VerifyAfterGC {flags}");
        assert_eq!(output(command(&program).env("TENURE_OPTIONS", flags)), "passed\n");
    }

    let main = r#"int main(int argc, char *argv[]) {
        tenure::Heap heap({argv + 1, argv + argc});
        tenure::Mutator mutator(heap);
        return couple()->partner->partner->name != "Ada";
    }"#;
    std::fs::write(&cpp, samples("docs/porting.md", "cpp").concat() + main).unwrap();
    run(&build(cpp.to_str().unwrap()), &format!("-Xmx8m {CHECKING}"));
}

#[test]
fn the_manual_shows_the_example_which_is_short_and_works() {
    let (samples, example) = (samples("docs/c-and-jits.md", "c"), read("crates/tenure-capi/examples/list.c"));
    assert_eq!(samples[0], example);
    assert!(example.lines().count() < 50);
    assert_eq!(run(&build("crates/tenure-capi/examples/list.c"), "-Xmx4m"), ["499501000\n"; 2]);

    for sample in &samples[1..] {
        std::fs::write(scratch("sample.c"), format!("#include <tenure.h>\n{sample}")).unwrap();
        output(compiler().arg("-fsyntax-only").arg(scratch("sample.c")));
    }
}
