//! Logs as people really save them, and files that are no logs.

use proptest::prelude::*;
use tenure_report::{Error, page, read_log};

use crate::{fixture, map_lines, read};

const NAMES: [&str; 4] = ["jdk17-parallel", "jdk17-parallel-terse", "jdk25-g1", "jdk25-g1-humongous"];

#[test]
fn line_ends_and_byte_order_marks_change_nothing() {
    for log in NAMES.map(fixture) {
        let (clean, marked) = (read(&log), format!("\u{feff}{log}"));
        assert_eq!(read(log.replace('\n', "\r\n")), clean);
        assert_eq!(read(log.replace('\n', "\r")), clean);
        assert_eq!(read(log.trim_end()), clean);
        assert_eq!(read(&marked), clean);
        assert_eq!(read(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), clean);
    }
}

#[test]
fn decimal_commas_change_nothing() {
    let log =
        "[0.010s] Using G1\n[0.531s] GC(0)   Other: 0.5ms\n[0.531s] GC(0) Pause Young (X) 25M->4M(92M) 43.830ms\n";
    assert_eq!(read(log.replace('.', ",")), read(log));
}

#[test]
fn the_programs_own_output_changes_nothing() {
    let output: &[u8] = b"[12.500s] Version: 2.0\nPause Young for 3ms\nGC(7) is not \xff text\n\n  Other: 5.0ms\n42%\r";
    for log in NAMES.map(fixture) {
        let mixed: Vec<u8> = log.split_inclusive('\n').flat_map(|line| [output, line.as_bytes()].concat()).collect();
        assert_eq!(read(mixed), read(&log));
    }
}

#[test]
fn output_without_a_line_end_does_not_hide_the_next_line() {
    for log in ["jdk17-parallel", "jdk25-g1"].map(fixture) {
        assert_eq!(read(map_lines(&log, |line| format!("working [1/3]... {line}"))), read(&log));
    }
}

#[test]
fn a_last_line_cut_anywhere_leaves_the_figures_of_the_rest() {
    for log in ["jdk17-parallel", "jdk25-g1"].map(fixture) {
        let log = &log[..log.rfind("ms\n").unwrap() + 3];
        let last_line = log.trim_end().rfind('\n').unwrap() + 1;
        let clean = read(&log[..last_line]);
        assert_eq!(clean.pauses.len() + 1, read(log).pauses.len());
        for end in last_line - 200..log.trim_end().len() {
            let cut = read(&log[..end]);
            assert_eq!((&cut.pauses, &cut.phases), (&clean.pauses, &clean.phases), "cut at {end}");
            assert!(end < last_line || cut.warnings.len() == 1, "cut at {end}: {:?}", cut.warnings);
        }
    }
}

#[test]
fn a_file_without_pauses_is_an_error_that_says_so() {
    for file in [&b""[..], b"hello\n", b"\x00\xff\xfe\x01", b"[0.003s][info][gc] Using G1\n"] {
        assert!(read_log("x", file).unwrap_err().to_string().starts_with("no GC events"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(200) })]

    #[test]
    fn a_damaged_log_gives_a_page_of_finite_figures_or_an_error(
        name in prop::sample::select(&NAMES[..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12usize, "[0-9]{0,22}|[\\[\\](). \né>-]"), 0..60),
    ) {
        let mut log = fixture(name).into_bytes();
        for (index, length, text) in edits {
            let start = index.index(log.len() + 1);
            log.splice(start..log.len().min(start + length), text.bytes());
        }
        match read_log("x", &log[..]) {
            Ok(runs) => prop_assert!(!page(&runs).unwrap().contains("NaN")),
            Err(error) => prop_assert!(!matches!(error, Error::Draw(_) | Error::Read(_))),
        }
    }

    #[test]
    fn any_figures_can_be_drawn(
        pauses in prop::collection::vec(prop::array::uniform4("0|1|0\\.001|[0-9]{1,24}"), 1..4),
        clock in "s|ms|ns|x",
    ) {
        let line = |[time, before, after, millis]: &[String; 4]| {
            format!("[{time}{clock}] GC(0) Pause Young (X) {before}M->{after}M({after}M) {millis}ms\n")
        };
        let runs = read_log("x", pauses.iter().map(line).collect::<String>().as_bytes()).unwrap();
        let page = page(&runs).unwrap();
        prop_assert!(!page.contains("NaN") && !page.contains("inf") && page.len() < 100_000);
    }
}
