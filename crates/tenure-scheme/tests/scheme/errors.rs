//! Programs that are malformed or fail.

use tenure_scheme::{Error, Source};

use crate::{failure, run};

#[test]
fn a_syntax_error_gives_the_file_and_line() {
    for (program, expected) in [
        ("1\n(define (f)\n  (g 1)\n", "test.scm:2: this parenthesis is never closed"),
        ("(f)\n\n)", "test.scm:3: unexpected `)`"),
        ("\n\"text\n\n", "test.scm:2: this `\"` is never closed"),
        ("(list\n #\\nope)", "test.scm:2: unknown character #\\nope"),
        (
            "\n12345678901234567890",
            "test.scm:2: integer overflow: exact integers are limited to 64 bits: 12345678901234567890",
        ),
        ("(define (f)\n  (list 1\n    (if)))", "test.scm:3: malformed form (if)"),
        ("(define (f)\n  (let ((a)) a))", "test.scm:2: expected a binding `(name value)`, found (a)"),
        ("\n(do (1))", "test.scm:2: malformed form (do (1))"),
        ("(lambda (a a) a)", "test.scm:1: `a` is bound twice"),
        ("(lambda (a))", "test.scm:1: a body needs at least one expression"),
        ("\n\n(list if)", "test.scm:3: `if` is syntax, not a variable"),
        ("(if 1 (define a 2))", "test.scm:1: expected an expression, found (define a 2)"),
        ("(define-record-type t (make z) t? (a get))", "test.scm:1: `z` is not one of (a)"),
        (
            "(define-syntax m (syntax-rules () ((_ a ...) a)))",
            "test.scm:1: `a` needs as many ellipses as in the pattern",
        ),
        ("(define-syntax m (syntax-rules () ((_ a) (syntax-error \"bad:\" a))))\n(m (1))", "test.scm:2: bad: (1)"),
        ("(import (only (scheme base) nope))", "test.scm:1: `nope` is not in (scheme base)"),
        ("#0=(list . #0#)", "test.scm:1: malformed form (list . ...)"),
    ] {
        assert_eq!(failure(program), expected);
        assert_eq!(failure(&format!("\u{feff}{}", program.replace('\n', "\r\n"))), expected);
    }
}

#[test]
fn what_is_left_out_is_refused_by_name() {
    assert!(failure("(import (scheme eval))").starts_with("test.scm:1: there is no library (scheme eval); there are"));
    assert!(failure("(define-library (a))").starts_with("test.scm:1: `define-library` is not supported"));
}

#[test]
fn a_malformed_program_does_not_start() {
    let (status, output) = run("", "(display 1) (if)");
    assert!(matches!(status, Err(Error::Syntax { line: 1, .. })));
    assert_eq!(output, "");
}

#[test]
fn an_uncaught_error_names_the_calls_and_keeps_the_output() {
    let program =
        "(define (inner x)\n  (+ 1 (car x)))\n(define (outer)\n  (list (inner 5)))\n(display 'before)\n(outer)";
    let (status, output) = run("", program);
    let expected = "car: expected a pair, got 5\n  at test.scm:2 in inner\n  at test.scm:4 in outer\n  at test.scm:6";
    assert_eq!((&*status.unwrap_err().to_string(), &*output), (expected, "before"));
}

#[test]
fn anything_raised_and_not_caught_is_shown() {
    assert_eq!(failure("(error \"no good:\" \"text\" '(1))"), "no good: \"text\" (1)\n  at test.scm:1");
    assert_eq!(failure("(guard (e (#f 1)) (raise 'up))"), "uncaught exception: up\n  at test.scm:1");
    assert!(failure("(vector-ref (make-list 100000 0) 0)").len() < 2000);
}

#[test]
fn joining_a_failed_thread_shows_its_reason() {
    let program = "(thread-join! (thread-start! (make-thread (lambda () (car 1)))))";
    assert_eq!(failure(program), "car: expected a pair, got 1\n  at test.scm:1");
}

#[test]
fn a_missing_import_is_suggested() {
    let expected = "unbound variable: display (is `(import (scheme write))` missing?)\n  at test.scm:1";
    assert_eq!(failure("(import (scheme base)) (display 1)"), expected);
}

#[test]
fn an_unreadable_file_is_named() {
    assert!(Source::read("no/such.scm").unwrap_err().to_string().starts_with("cannot read no/such.scm: "));
    assert!(failure("\n(include \"no/such.scm\")").starts_with("test.scm:2: cannot read no/such.scm: "));
}
