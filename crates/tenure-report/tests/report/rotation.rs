//! Rotated sets, in any order.

use tenure_report::{Input, Run, read_logs};

use crate::{fixture, gzip, read};

fn read_all<'a>(files: impl IntoIterator<Item = &'a (String, Vec<u8>)>) -> Vec<Run> {
    read_logs(files.into_iter().map(|(name, bytes)| Input::new(name, &bytes[..]).unwrap())).unwrap()
}

/// The log in files of so many lines, every other one packed.
fn rotated(log: &str, lines: usize) -> Vec<(String, Vec<u8>)> {
    let all: Vec<_> = log.split_inclusive('\n').collect();
    let file = |(number, lines): (usize, &[&str])| match lines.concat().into_bytes() {
        text if number % 2 == 0 => (format!("gc.log.{number}"), text),
        text => (format!("gc.log.{number}.gz"), gzip(&text)),
    };
    all.chunks(lines).enumerate().map(file).collect()
}

#[test]
fn a_set_gives_the_figures_of_the_whole_log_wherever_it_was_cut() {
    for (name, lines) in [("jdk17-g1", 61), ("jdk25-g1", 47), ("jdk25-parallel", 30), ("jdk17-parallel-terse", 1)] {
        let log = fixture(name);
        let (whole, mut files) = (read(&log), rotated(&log, lines));
        for _ in 0..files.len() {
            files.rotate_left(1);
            for mut runs in [read_all(&files), read_all(files.iter().rev())] {
                assert!(runs[0].name.starts_with("gc.log.0 and "));
                runs[0].name.clone_from(&whole.name);
                assert_eq!(runs, std::slice::from_ref(&whole), "{name}");
            }
        }
    }
}

#[test]
fn a_missing_file_or_another_run_is_not_joined() {
    let log = fixture("jdk17-g1");
    let mut files = rotated(&log, 100);
    files.remove(1);
    files.insert(0, ("gc.log.9".into(), fixture("jdk25-parallel").into_bytes()));
    files.push(("gc.log".into(), Vec::new()));
    let names: Vec<_> = read_all(&files).into_iter().map(|run| run.name).collect();
    assert_eq!(names, ["gc.log.9", "gc.log.0", "gc.log.2 and 2 later files"]);
}
