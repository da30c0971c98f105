;;; The harness of the suite. A failure prints a line; `(report)` prints the number of checks.

(define checks 0)

(define (outcome thunk)
  (guard (raised ((error-object? raised) `(error ,(error-object-message raised) ,@(error-object-irritants raised)))
                 (else `(raised ,raised)))
    (thunk)))

(define (compare source actual expected)
  (set! checks (+ checks 1))
  (unless (equal? actual expected)
    (for-each (lambda (part) (write part) (display " ")) (list 'FAILED source 'gave actual 'not expected))
    (newline)))

;; (check expression datum ...): each expression gives the datum after it, which is not evaluated.
(define-syntax check
  (syntax-rules ()
    ((_) #t)
    ((_ expression expected . more)
     (begin (compare 'expression (outcome (lambda () expression)) 'expected) (check . more)))))

(define-syntax all-values (syntax-rules () ((_ expression) (call-with-values (lambda () expression) list))))

(define (written object) (let ((port (open-output-string))) (write object port) (get-output-string port)))
(define (parsed text) (read (open-input-string text)))
(define (iota count) (do ((n (- count 1) (- n 1)) (all '() (cons n all))) ((< n 0) all)))
(define (report) (display checks) (display " checks"))
