;;; Binding forms, conditionals and quasiquotation.

(check ((lambda all all) 1 2) (1 2)
       ((lambda (a . rest) (list a rest)) 1) (1 ())
       (let ((a 1) (b 2)) (let ((a b) (b a)) (list a b))) (2 1)
       (let* ((a 1) (a (+ a 1)) (b a)) (list a b)) (2 2)
       (letrec ((even (lambda (n) (or (= n 0) (odd (- n 1))))) (odd (lambda (n) (and (> n 0) (even (- n 1))))))
               (even 51)) #f
       (letrec* ((a 1) (b (+ a 1)) (later (lambda () c)) (c (* b 2))) (later)) 4
       (letrec ((a b) (b 1)) a) (error "b: used before its definition")
       (let () (define (f) (g)) (define x 5) (define (g) x) (f)) 5
       (let () (define a 1) (set! a (+ a 1)) (define b a) b) 2
       (let () (define ((adder a) b) (+ a b)) ((adder 1) 2)) 3
       (let () (begin (define a 1) (begin (define b 2))) (+ a b)) 3
       (let () (define-values (a b . c) (values 1 2 3 4)) (define-values all (values)) (list a b c all)) (1 2 (3 4) ())
       (let ((a 1) (b 2)) (let-values (((a b) (values b a)) ((c . d) (values a b))) (list a b c d))) (2 1 1 (2))
       (let ((a 1)) (let*-values (((a) (+ a 1)) ((b) (values a))) b)) 2)

;; Loops compile to jumps, which must keep the meaning of calls.
(check (let loop ((a 1) (b 2) (c 3) (n 4)) (if (= n 0) (list a b c) (loop b c a (- n 1)))) (2 3 1)
       (let loop ((a 1) (b 2) (n 1)) (if (= n 0) (list a b) (loop (or #f b) (car (map values (list a))) 0))) (2 1)
       (let loop ((a #f) (n 1)) (if (= n 0) a (loop (or (memq 'x '()) (list a)) 0))) (#f)
       (map (lambda (f) (f)) (do ((i 0 (+ i 1)) (all '() (cons (lambda () i) all))) ((= i 3) all))) (2 1 0)
       (map (lambda (f) (f)) (do ((i 0 (+ i 1)) (all '() (cons (lambda () (set! i (* i 2)) i) all))) ((= i 3) all)))
       (4 2 0)
       (+ 1 (let outer ((i 0) (sum 0))
              (if (= i 3) sum (let inner ((j 0) (sum sum))
                                   (if (= j 3) (outer (+ i 1) sum) (inner (+ j 1) (+ sum j))))))) 10
       (let loop ((n 3)) (if (= n 0) 0 (+ n (loop (- n 1))))) 6
       (let loop ((n 1)) (if (= n 0) 'old (begin (set! loop (lambda (n) 'new)) (loop 0)))) new
       (let ((- -)) (let - ((n (- 1))) n)) -1
       (do ((vector (make-vector 3)) (i 0 (+ i 1))) ((= i 3) vector) (vector-set! vector i i)) #(0 1 2))

(check (cond (#f 1) ((assv 2 '((2 . b))) => cdr) (else 3)) b
       (cond ((+ 1 2))) 3
       (let ((=> #f)) (cond (#t => 'fine))) fine
       (let ((else #f)) (cond (else 1) (#t 2))) 2
       (case (* 2 3) ((2 3) 'prime) ((4 6) 'composite)) composite
       (case 'z ((a) 1) (else => list)) (z)
       (case 2.5 ((2.5) => -) (else 0)) -2.5
       (case (expt 2 60) ((1152921504606846976) 'wide) (else #f)) wide
       (list (and) (and 1 2) (and 1 #f 3) (or) (or #f 2) (or #f #f)) (#t 2 #f #f 2 #f)
       (list (if (not (or #f (and 1 #f))) 'a 'b) (if (if 1 #f 2) 'a 'b) (if '() 'a 'b)) (a b a)
       (list (when 1 2 3) (unless #f 4)) (3 4)
       (let ((f (case-lambda (() 0) ((a) a) ((a . rest) rest)))) (list (f) (f 1) (f 1 2))) (0 1 (2))
       ((case-lambda ((a) a))) (error "no clause takes 0 arguments")
       (cond-expand (no-such-feature 1) ((and r7rs (not chibi) (or (library (no such)) (library (srfi 18)))) 2)
                    (else 3)) 2)

(check `(1 ,(+ 1 1) ,@(list 3 4) 5 . ,(+ 3 3)) (1 2 3 4 5 . 6)
       `#(a ,@(list 1 2) ,'b) #(a 1 2 b)
       `(,@'() . tail) tail
       `(,1 . tail) (1 . tail)
       `(a `(b ,(c ,(+ 1 2)))) (a `(b ,(c 3)))
       `(a `(b ,(c ,@(list 1 2)) ,,@(list 3))) (a `(b ,(c 1 2) ,3))
       (let ((list 0) (append 0) (cons 0)) `(,list ,@'(1))) (0 1)
       (let ((unquote 1)) `(,a)) ((unquote a)))

(define-record-type <point> (make-point y x) point? (x point-x set-point-x!) (y point-y) (tag point-tag set-point-tag!))
(define-record-type other #f other?)

(check (let ((p (make-point 1 2))) (set-point-tag! p 't) (list (point-x p) (point-y p) (point-tag p))) (2 1 t)
       (map point? (list (make-point 1 2) #(1 2) 1)) (#t #f #f)
       (list (other? (make-point 1 2)) (vector? (make-point 1 2)) (procedure? (make-point 1 2))) (#f #f #f)
       (point-x 5) (error "point-x: expected a record of type <point>, got" 5)
       (let ((fresh (lambda () (define-record-type t (make) is?) (cons make is?)))) ((cdr (fresh)) ((car (fresh))))) #f)
