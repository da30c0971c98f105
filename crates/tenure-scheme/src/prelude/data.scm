;;; The procedures on lists, strings, vectors and numbers that call other procedures or may run long.

(define (list-tail list index)
  (cond ((> index 0) (list-tail (cdr list) (- index 1)))
        ((= index 0) list)
        (else (error "expected an index that is not negative, got" index))))

(define (list-ref list index) (car (list-tail list index)))
(define (list-set! list index value) (set-car! (list-tail list index) value))

(define (%map procedure list)
  (cond ((pair? list) (let ((first (procedure (car list)))) (cons first (%map procedure (cdr list)))))
        ((null? list) '())
        (else (error "map: expected a list, got one that ends in" list))))

(define (%for-each procedure list)
  (cond ((pair? list) (procedure (car list)) (%for-each procedure (cdr list)))
        ((not (null? list)) (error "for-each: expected a list, got one that ends in" list))))

(define (%all-pairs? lists) (or (null? lists) (and (pair? (car lists)) (%all-pairs? (cdr lists)))))

(define map
  (case-lambda
    ((procedure list) (%map procedure list))
    ((procedure a b)
     (let walk ((a a) (b b))
       (if (or (null? a) (null? b))
           '()
           (let ((first (procedure (car a) (car b)))) (cons first (walk (cdr a) (cdr b)))))))
    ((procedure list . lists)
     (let walk ((lists (cons list lists)))
       (if (%all-pairs? lists)
           (let ((first (apply procedure (%map car lists)))) (cons first (walk (%map cdr lists))))
           '())))))

(define for-each
  (case-lambda
    ((procedure list) (%for-each procedure list))
    ((procedure list . lists)
     (do ((lists (cons list lists) (%map cdr lists))) ((not (%all-pairs? lists)))
       (apply procedure (%map car lists))))))

(define (vector-map procedure . vectors) (list->vector (apply map procedure (%map vector->list vectors))))
(define (string-map procedure . strings) (list->string (apply map procedure (%map string->list strings))))
(define (string-for-each procedure . strings) (apply for-each procedure (%map string->list strings)))

(define vector-for-each
  (case-lambda
    ((procedure vector)
     (do ((index 0 (+ index 1))) ((= index (vector-length vector))) (procedure (vector-ref vector index))))
    ((procedure . vectors) (apply for-each procedure (%map vector->list vectors)))))

(define member
  (case-lambda
    ((item list) (%member item list))
    ((item list same?)
     (let search ((list list)) (cond ((null? list) #f) ((same? item (car list)) list) (else (search (cdr list))))))))

(define assoc
  (case-lambda
    ((key list) (%assoc key list))
    ((key list same?) (cond ((member key list (lambda (key entry) (same? key (car entry)))) => car) (else #f)))))

(define (floor/ a b) (values (floor-quotient a b) (floor-remainder a b)))
(define (truncate/ a b) (values (quotient a b) (remainder a b)))

(define (%gcd a b) (if (zero? b) (abs (- a b)) (%gcd b (remainder a b))))
(define (%lcm a b) (if (or (zero? a) (zero? b)) (abs (* a b)) (abs (* a (quotient b (%gcd a b))))))
(define (gcd . integers) (do ((rest integers (cdr rest)) (result 0 (%gcd result (car rest)))) ((null? rest) result)))
(define (lcm . integers) (do ((rest integers (cdr rest)) (result 1 (%lcm result (car rest)))) ((null? rest) result)))

;; A float is an integer over a power of two.
(define (numerator x) (* x (denominator x)))
(define (denominator x)
  (if (not (rational? x)) (error "expected a rational number, got" x))
  (do ((x x (* x 2)) (scale (if (exact? x) 1 1.0) (* scale 2))) ((integer? x) scale)))

(define (rationalize x tolerance)
  (define (simplest low high)
    (let ((whole (floor low)))
      (cond ((= whole low) whole)
            ((< whole (floor high)) (+ whole 1))
            (else (+ whole (/ (simplest (/ (- high whole)) (/ (- low whole)))))))))
  (let ((low (- x (abs tolerance))) (high (+ x (abs tolerance))))
    (cond ((not (<= low high)) +nan.0)
          ((> low 0) (simplest low high))
          ((< high 0) (- (simplest (- high) (- low))))
          ((exact? low) 0)
          (else 0.0))))
