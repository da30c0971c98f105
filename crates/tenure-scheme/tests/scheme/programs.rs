//! Whole programs: imports, files, standard streams and exit.

use std::{fs, io};

use tenure_scheme::{Error, Scheme, Source};

use crate::{COLLECTORS, Captured, assert_prints, failure, heap, run, run_sources};

#[test]
fn import_sets_choose_and_rename() {
    let program = "(import (prefix (only (scheme write) display) io:)
                           (rename (except (scheme base) cdr) (car first) (list car) (if whether)))
                   (io:display (whether #t (first (car 1 2)) 0))
                   (io:display (guard (e (#t 'hidden)) cdr))";
    assert_prints("", program, "1hidden");
}

#[test]
fn every_exported_name_is_defined() {
    let exports = include_str!("../../src/prelude/libraries.txt").lines().filter(|line| line.starts_with(' '));
    let names: std::collections::BTreeSet<_> = exports.flat_map(str::split_whitespace).collect();
    let heap = heap("-Xmx16m");
    for name in names {
        let (status, _) = run_sources(&heap, [Source::new("test.scm", format!("(exit (procedure? {name}))"))]);
        let is_syntax = matches!(&status, Err(error) if error.to_string().ends_with("is syntax, not a variable"));
        assert!(is_syntax || matches!(status, Ok(0)), "{name}: {status:?}");
    }
}

#[test]
fn a_redefined_primitive_changes_earlier_code_but_not_the_library() {
    let program = "(define (first pair) (car pair))
                   (define (sum a b) (if (< a b) (+ a b) 'greater))
                   (display (list (first '(1 2)) (sum 1 2)))
                   (define (car pair) 'mine)
                   (set! + *)
                   (display (list (first '(1 2)) (sum 1 2) (map - '(1 2))))
                   (set! < >)
                   (display (sum 1 2))";
    assert_prints("", program, "(1 3)(mine 2 (-1 -2))greater");
}

#[test]
fn a_procedure_that_calls_itself_sees_its_redefinition() {
    let program = "(define (f n) (if (= n 0) 'old (f 0))) (define g f) (define (f n) 'new) (display (g 1))";
    assert_prints("", program, "new");
}

#[test]
fn includes_are_relative_to_the_including_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("lib")).unwrap();
    fs::write(folder.path().join("lib/outer.scm"), "\u{feff}(include-ci \"inner.scm\")\r\n(define b \"x\r\ny\")")
        .unwrap();
    fs::write(folder.path().join("lib/inner.scm"), "(DEFINE A 1)").unwrap();
    fs::write(folder.path().join("main.scm"), "(include \"lib/outer.scm\") (write (list a b))").unwrap();
    let (status, output) = run_sources(&heap(""), [Source::read(folder.path().join("main.scm")).unwrap()]);
    assert_eq!((status.unwrap(), &*output), (0, "(1 \"x\\ny\")"));
}

#[test]
fn standard_streams_and_arguments_are_the_embedders() {
    let (output, errors) = (Captured::default(), Captured::default());
    let program = "(write (list (read) (read-line) (read-line) (command-line))) (display 'note (current-error-port))";
    let scheme = Scheme::new(&heap("")).input("\u{feff}(a 1)\r\nrest\r\n".as_bytes()).arguments(["x"]);
    scheme.output(output.clone()).errors(errors.clone()).run([Source::new("main", program)]).unwrap();
    assert_eq!((&*output.text(), &*errors.text()), ("((a 1) \"\" \"rest\" (\"main\" \"x\"))", "note"));
}

#[test]
fn exit_unwinds_and_emergency_exit_does_not() {
    for (call, status, output) in
        [("(exit)", 0, "out"), ("(exit 7)", 7, "out"), ("(exit #f)", 1, "out"), ("(emergency-exit 3)", 3, "")]
    {
        let (actual, printed) =
            run("", &format!("(dynamic-wind list (lambda () {call}) (lambda () (display 'out))) (display 'no)"));
        assert_eq!((actual.unwrap(), &*printed), (status, output));
    }
}

#[test]
fn a_program_ends_whatever_its_other_threads_do() {
    let spin = "(thread-start! (make-thread (lambda () (let spin () (spin)))))";
    assert_prints(
        "",
        &format!("{spin} (thread-start! (make-thread (lambda () (thread-sleep! 1e6)))) (display 'end)"),
        "end",
    );
    assert_eq!(run("", "(thread-start! (make-thread (lambda () (exit 4)))) (let spin () (spin))").0.unwrap(), 4);
    assert!(failure(&format!("{spin} (car 0)")).starts_with("car"));
}

#[test]
fn a_thread_that_waits_for_input_holds_up_no_collection() {
    for collector in COLLECTORS {
        let (input, _kept_open) = io::pipe().unwrap();
        let program = "(thread-start! (make-thread read-line)) (do ((n 0 (+ n 1))) ((= n 20000)) (make-vector 1000))";
        let heap = heap(&format!("{collector} -Xmx8m"));
        assert_eq!(Scheme::new(&heap).input(input).run([Source::new("main", program)]).unwrap(), 0);
    }
}

#[test]
fn a_closed_output_ends_the_program() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let program = Source::new("main", "(let more () (guard (e (#t #f)) (display 'y)) (more))");
    let status = Scheme::new(&heap("")).output(writer).run([program]);
    assert!(matches!(status, Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe));
}

#[test]
fn files_are_written_read_and_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let program = format!(
        "(define path {:?})
         (with-output-to-file path (lambda () (write '(a \"λ\"))))
         (define byte (call-with-port (open-binary-input-file path) read-u8))
         (write (list (call-with-input-file path read) byte (file-exists? path)))
         (delete-file path)
         (write (list (file-exists? path) (guard (e (#t (file-error? e))) (delete-file path))))",
        folder.path().join("data")
    );
    assert_prints("", &program, "((a \"λ\") 40 #t)(#f #t)");
}

#[test]
fn a_port_is_flushed_and_closed_when_it_is_collected() {
    let folder = tempfile::tempdir().unwrap();
    let program = format!(
        "(define path {:?})
         (define port (open-output-file path))
         (write 'pending port)
         (collect-garbage)
         (write (call-with-input-file path read))
         (set! port #f)
         (collect-garbage)
         (write (call-with-input-file path read))",
        folder.path().join("data")
    );
    assert_prints("", &program, "#<eof>pending");
}

#[test]
fn a_file_left_open_is_flushed_even_after_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (path, heap) = (folder.path().join("data"), heap(""));
    let program = format!("(define port (open-output-file {path:?})) (write 'saved port) (car 0)");
    assert!(run_sources(&heap, [Source::new("main", program)]).0.is_err());
    assert_eq!(fs::read_to_string(path).unwrap(), "saved");
}
