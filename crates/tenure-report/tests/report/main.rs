//! Tests on the logs in `tests/logs`, which real JVMs and Tenure wrote, and on logs made up for one purpose.

mod advice;
mod collectors;
mod doubts;
mod page;
mod real_logs;
mod rotation;
mod untidy_logs;

use tenure_report::{Run, read_log};

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/logs/{name}.log", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Reads a log of one run.
#[track_caller]
fn read(log: impl AsRef<[u8]>) -> Run {
    let [run] = read_log("gc.log", log.as_ref()).unwrap().try_into().expect("one run");
    run
}

fn page_of(log: &str) -> String {
    tenure_report::page(&read_log("gc.log", log.as_bytes()).unwrap()).unwrap()
}

/// The log with each line, less its line end, rewritten.
fn map_lines(log: &str, rewrite: impl Fn(&str) -> String) -> String {
    log.lines().map(|line| rewrite(line) + "\n").collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, bytes).unwrap();
    packer.finish().unwrap()
}
