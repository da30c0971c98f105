//! The Scheme reader refuses a text with a read error, or gives data that survive being written and read again.
//!
//! One interpreter serves every input, because starting it takes far longer than reading does. It never evaluates them.
#![no_main]

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::sync::{LazyLock, Mutex};

use tenure_scheme::{Scheme, Source};

/// Takes a line with a count and then that many characters, and answers with a line.
const SERVER: &str = r#"
(define (written datum)
  (let ((port (open-output-string))) (write-shared datum port) (get-output-string port)))
(define (check port)
  (let ((datum (guard (condition ((read-error? condition) (eof-object))) (read port))))
    (unless (eof-object? datum)
      (let* ((text (written datum)) (again (written (read (open-input-string text)))))
        (unless (string=? text again) (error "a datum has changed" text again)))
      (check port))))
(let serve ()
  (check (open-input-string (read-string (string->number (read-line)))))
  (newline)
  (flush-output-port)
  (serve))
"#;

static PIPES: LazyLock<Mutex<(PipeWriter, BufReader<PipeReader>)>> = LazyLock::new(|| {
    let ((input, requests), (answers, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let heap = tenure::Heap::builder().max_heap(64 << 20).workers(1).build().unwrap();
    let scheme = Scheme::new(&heap).input(input).output(output.try_clone().unwrap());
    std::thread::spawn(move || {
        // The pipe stays open, so that this failure is the one to be reported.
        let _output = output;
        panic!("the interpreter has stopped: {:?}", scheme.run([Source::new("server.scm", SERVER)]));
    });
    Mutex::new((requests, BufReader::new(answers)))
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (requests, answers) = &mut *PIPES.lock().unwrap();
    requests.write_all(format!("{}\n{text} ", text.chars().count() + 1).as_bytes()).unwrap();
    answers.skip_until(b'\n').unwrap();
});
