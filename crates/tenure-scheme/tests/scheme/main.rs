//! The interpreter through its public API.

mod conformance;
mod errors;
mod limits;
mod programs;

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use tenure::Heap;
use tenure_scheme::{Error, Scheme, Source};

const COLLECTORS: [&str; 2] = ["-XX:+UseParallelGC", "-XX:+UseG1GC"];

#[derive(Clone, Default)]
struct Captured(Arc<Mutex<Vec<u8>>>);

impl Captured {
    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn heap(flags: &str) -> Heap {
    Heap::builder().flags(flags.split_whitespace()).unwrap().build().unwrap()
}

fn run_sources(heap: &Heap, sources: impl IntoIterator<Item = Source>) -> (Result<u8, Error>, String) {
    let output = Captured::default();
    (Scheme::new(heap).input(io::empty()).output(output.clone()).run(sources), output.text())
}

fn run(flags: &str, program: &str) -> (Result<u8, Error>, String) {
    run_sources(&heap(flags), [Source::new("test.scm", program)])
}

/// Asserts that `program` succeeds with this output under each collector.
#[track_caller]
fn assert_prints(flags: &str, program: &str, expected: &str) {
    for collector in COLLECTORS {
        let (status, output) = run(&format!("{collector} {flags}"), program);
        assert_eq!((status.map_err(|error| error.to_string()), &*output), (Ok(0), expected), "{collector}");
    }
}

/// The message with which `program` fails.
#[track_caller]
fn failure(program: &str) -> String {
    run("-Xmx64m", program).0.expect_err("the program should fail").to_string()
}
