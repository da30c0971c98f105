;;; Continuations, dynamic extents, exceptions, parameters and promises.

(define (traced body) (let ((trace '())) (body (lambda (step) (set! trace (cons step trace)))) (reverse trace)))

(check (apply + 1 2 '(3 4)) 10
       (apply + 1) (error "apply: expected a list, got" 1)
       (length (apply list (iota 1000))) 1000
       (all-values (values)) ()
       (all-values (call/cc (lambda (k) (k 1 2)))) (1 2)
       (all-values (dynamic-wind list (lambda () (values 1 2)) list)) (1 2)
       (all-values (guard (e (#f 0)) (values 1 2))) (1 2)
       (call-with-values * -) -1
       (map procedure? (list car map (lambda () 1) (call/cc values) current-output-port 'car)) (#t #t #t #t #t #f)
       (+ 1 (call/cc (lambda (k) (+ 10 (k 2))))) 3
       (let ((k #f) (n 0)) (let ((x (call/cc (lambda (c) (set! k c) 0)))) (set! n (+ n 1))
                                (if (< n 4) (k (+ x 2)) (list x n)))) (6 4)
       (let ((k #f) (all '()))
         (let ((mapped (map (lambda (x) (call/cc (lambda (c) (if (= x 2) (set! k c)) x))) '(1 2 3))))
           (set! all (cons mapped all))
           (if (null? (cdr all)) (k 20) all))) ((1 20 3) (1 2 3)))

(define (generator tree)
  (define return #f)
  (define (resume) (let walk ((tree tree))
                     (cond ((pair? tree) (walk (car tree)) (walk (cdr tree)))
                           ((not (null? tree)) (call/cc (lambda (k) (set! resume (lambda () (k #f))) (return tree))))))
    (return 'end))
  (lambda () (call/cc (lambda (k) (set! return k) (resume)))))

(check (let ((next (generator '((1) ((2 3)) 4))))
            (let loop () (let ((x (next))) (if (eq? x 'end) '() (cons x (loop)))))) (1 2 3 4)
       (traced (lambda (note)
                 (define (wind name thunk)
                         (dynamic-wind (lambda () (note `(in ,name))) thunk (lambda () (note `(out ,name)))))
                 (let ((k #f))
                   (wind 'a (lambda ()
                              (if (wind 'b (lambda () (wind 'c (lambda () (call/cc (lambda (c) (set! k c) #t))))))
                                  (wind 'd (lambda () (k #f)))))))))
       ((in a) (in b) (in c) (out c) (out b) (in d) (out d) (in b) (in c) (out c) (out b) (out a)))

(check (with-exception-handler (lambda (e) (* e 2)) (lambda () (+ 1 (raise-continuable 20)))) 41
       (with-exception-handler list (lambda () (raise 'x))) (error "an exception handler returned from:" x)
       (with-exception-handler (lambda (e) (raise (list e))) (lambda () (raise 1))) (raised (1))
       (guard (e ((assq 'a e) => cdr) ((assq 'b e))) (raise '((b . 2)))) (b . 2)
       (guard (e ((symbol? e) 'outer)) (guard (e ((number? e) 'inner)) (raise 'x))) outer
       (with-exception-handler (lambda (e) 5) (lambda () (guard (e (#f 0)) (+ 1 (raise-continuable 'x))))) 6
       (error "message" 1 "two") (error "message" 1 "two")
       (guard (e (#t (map (lambda (test) (test e)) (list error-object? file-error? read-error?)))) (car 1)) (#t #f #f)
       (traced (lambda (note)
                 (guard (e (#t (note 'outer)))
                   (guard (e ((begin (note 'inner) #f) 0))
                     (dynamic-wind (lambda () (note 'in)) (lambda () (raise 1)) (lambda () (note 'out)))))))
       (in out inner in out outer))

(check (car '()) (error "car: expected a pair, got" ())
       (map cdr '(1)) (error "cdr: expected a pair, got" 1)
       (5) (error "expected a procedure, got" 5)
       (let ((f (lambda (a) a))) (f)) (error "f: expected 1 argument, got 0")
       (let ((f (lambda (a b . c) a))) (f 1)) (error "f: expected at least 2 arguments, got 1")
       (cons 1) (error "cons: expected 2 arguments, got 1")
       (if (>= 1 'a) 1 2) (error ">=: expected a number, got" a)
       (- 'a 1) (error "-: expected a number, got" a)
       (vector-ref #(1) 1) (error "vector-ref: expected an index below 1, got" 1)
       (vector-set! (vector 1) -1 0) (error "vector-set!: expected an index below 1, got" -1)
       (no-such-name 1) (error "unbound variable: no-such-name")
       (set! no-such-name 1) (error "set!: unbound variable: no-such-name"))

(define radix (make-parameter 5 (lambda (n) (* n 2))))

(check (list (radix) (parameterize ((radix 1)) (radix)) (radix)) (10 2 10)
       (guard (e (#t (list e (radix)))) (parameterize ((radix 1)) (raise (radix)))) (2 10)
       (traced (lambda (note)
                 (call/cc (lambda (k) (dynamic-wind list (lambda () (parameterize ((radix 1)) (k 0)))
                                                    (lambda () (note (radix))))))))
       (10)
       (let ((k #f) (seen '()))
         (parameterize ((radix 3)) (call/cc (lambda (c) (set! k c))) (set! seen (cons (radix) seen)))
         (if (null? (cdr seen)) (k 0) (cons (radix) seen))) (10 6 6))

(check (let* ((n 0) (p (delay (begin (set! n (+ n 1)) n)))) (force p) (force p)) 1
       (list (force (make-promise 1)) (force (make-promise (delay 2))) (force 3) (promise? (force (delay (delay 1)))))
       (1 2 3 #t)
       (letrec ((n 0) (p (delay (begin (set! n (+ n 1)) (if (> n 3) n (force p)))))) (force p)) 4
       (force (let loop ((n 50)) (if (= n 0) (delay 'end) (delay-force (loop (- n 1)))))) end)
