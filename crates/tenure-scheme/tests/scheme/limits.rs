//! Depth, size and exhaustion.

use crate::{COLLECTORS, assert_prints, failure, run};

#[test]
fn a_million_frames_are_fine() {
    let program = "(define (build n) (if (= n 0) '() (cons n (build (- n 1)))))
                   (display (apply + (map - (build 1000000))))";
    assert_prints("-Xmx256m", program, "-500000500000");
}

#[test]
fn tail_calls_take_no_space() {
    let program = "
        (define (a n) (cond ((= n 0) 'done) ((- n 1) => b)))
        (define (b n) (case n ((-1) #f) (else (and #t (or #f (when #t (unless #f (c n))))))))
        (define (c n) (let* ((n n)) (letrec ((m n)) (let-values (((n) m)) (do () (#t (apply d (list n))))))))
        (define (d n) (call/cc (lambda (k) (call-with-values (lambda () n) e))))
        (define e (case-lambda ((n) (guard (x (#t (a n))) (raise 0)))))
        (display (a 100000))
        (display (force (let next ((n 200000)) (if (= n 0) (delay '!) (delay-force (next (- n 1)))))))";
    assert_prints("-Xmx4m", program, "done!");
}

#[test]
fn continuations_share_their_frames() {
    // Copying the stack for each continuation would take 20,000 times 400 KiB.
    let program = "(define all '())
                   (define (descend n)
                     (if (= n 0) 0 (+ (call/cc (lambda (k) (set! all (cons k all)) 1)) (descend (- n 1)))))
                   (define result (descend 20000))
                   (if (= result 20000) ((list-ref all 10000) 5) (display result))";
    assert_prints("-Xmx16m", program, "20004");
}

#[test]
fn runaway_recursion_can_be_caught() {
    let program = "(define (run) (+ 1 (run)))
                   (guard (e ((stack-overflow-error? e) (display 'deep))
                             ((out-of-memory-error? e) (display 'full))) (run))";
    assert_eq!(run("-Xmx2g", program).1, "deep");
    assert_prints("-Xmx16m", program, "full");
}

#[test]
fn an_exhausted_heap_can_be_caught_again_and_again() {
    let program = "(define hoard '())
                   (define (fill make)
                     (guard (e ((out-of-memory-error? e) (display (pair? hoard)) (set! hoard '())))
                       (let more () (set! hoard (cons (make) hoard)) (more))))
                   (for-each fill (list list (lambda () (make-vector 100))
                                        (lambda () (make-string 100000)) (lambda () (lambda () hoard))))
                   (display (length (make-list 100000)))";
    assert_prints("-Xmx16m", program, "#t#t#t#t100000");
}

#[test]
fn a_huge_request_can_be_caught() {
    let program = "(for-each (lambda (make)
                               (for-each (lambda (n) (guard (e ((out-of-memory-error? e) (display 'no))) (make n)))
                                         '(100000000 9223372036854775807)))
                             (list make-vector make-string make-bytevector make-list))";
    assert_prints("-Xmx16m", program, &"no".repeat(8));
}

#[test]
fn a_string_port_counts_toward_the_limit() {
    let program = "(define block (make-string 10000))
                   (guard (e ((out-of-memory-error? e) (display 'full)))
                     (let ((port (open-output-string))) (let more () (write-string block port) (more))))";
    assert_prints("-Xmx16m", program, "full");
}

#[test]
fn uncaught_exhaustion_is_an_error() {
    for collector in COLLECTORS {
        for program in [
            "(let more ((all '())) (more (cons all all)))",
            "(define (run) (+ 1 (run))) (run)",
            "(define all '()) (define (more e) (set! all (cons e all)) (more e))
             (with-exception-handler more (lambda () (more 0)))",
        ] {
            let message = run(&format!("{collector} -Xmx8m"), program).0.unwrap_err().to_string();
            assert!(message.starts_with("out of memory"), "{message}");
        }
    }
}

#[test]
fn symbols_that_die_free_their_memory() {
    let program = "(do ((n 0 (+ n 1))) ((= n 300000) (display 'done)) (string->symbol (number->string n)))";
    assert_prints("-Xmx8m", program, "done");
}

#[test]
fn data_of_any_depth_is_written_read_and_compared() {
    let program = "(define deep (do ((n 0 (+ n 1)) (x '() (if (even? n) (list x) (vector x)))) ((= n 300000) x)))
                   (define port (open-output-string))
                   (write deep port)
                   (display (equal? deep (read (open-input-string (get-output-string port)))))";
    assert_prints("-Xmx128m", program, "#t");
}

#[test]
fn code_nests_up_to_the_stated_limit() {
    let nested = |open: &str, depth| format!("(display {}0{})", open.repeat(depth), ")".repeat(depth));
    assert_prints("", &nested("(+ 1 ", 9_900), "9900");
    assert_prints("", &nested("(let ((a 1)) ", 9_900), "0");
    assert!(failure(&nested("(+ 1 ", 1_000_000)).contains("nest at most 10000 deep"));
    assert!(failure(&format!("(list {})", "0 ".repeat(70_000))).contains("at most 65000 variables and arguments"));
}

#[test]
fn macros_that_never_finish_are_refused() {
    for template in
        ["(m a ...)", "(m 1 a ...)", "(m a ... a ...)", "(m (a ...))", "(list (m a ...))", "(m (a ... a ...))"]
    {
        let message = failure(&format!("(define-syntax m (syntax-rules () ((_ a ...) {template})))\n(m 1)"));
        assert!(message.starts_with("test.scm:2: "), "{message}");
    }
}

#[test]
fn threads_allocate_and_collect_together() {
    let program = "(define (tree depth) (if (= depth 0) '() (cons (tree (- depth 1)) (tree (- depth 1)))))
                   (define (size tree) (if (null? tree) 1 (+ (size (car tree)) (size (cdr tree)))))
                   (define shared (make-vector 4 (tree 10)))
                   (define (work index)
                     (do ((round 0 (+ round 1)) (sum 0 (+ sum (size (vector-ref shared (modulo round 4))))))
                         ((= round 300) sum)
                       (vector-set! shared index (tree 10))))
                   (define (start index) (thread-start! (make-thread (lambda () (work index)))))
                   (display (map thread-join! (map start '(0 1 2 3))))";
    assert_prints("-Xmx8m -XX:+VerifyAfterGC", program, "(307200 307200 307200 307200)");
}

#[test]
fn copying_a_table_in_its_own_order_compares_each_key_with_few_others() {
    let program = "
        (define (copy . options)
          (let* ((comparisons 0) (keys (map list (make-list 20000)))
                 (same? (lambda (a b) (set! comparisons (+ comparisons 1)) (eq? a b)))
                 (table (apply make-hash-table same? hash-by-identity options)))
            (for-each (lambda (key) (hash-table-set! table key (hash-table-size table))) keys)
            (set! comparisons 0)
            (write (list (hash-table-size (hash-table-copy table)) (< comparisons (* 2 (length keys)))))))
        (copy)
        (copy 'weak-keys)";
    assert_prints("", program, "(20000 #t)(20000 #t)");
}
