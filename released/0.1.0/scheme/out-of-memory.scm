;;; Asks for more than any heap holds, then recurses without end, and carries on after both. Try it with -Xmx32m.

(import (scheme base) (scheme write) (tenure gc))

(define (try name thunk)
  (guard (condition ((or (out-of-memory-error? condition) (stack-overflow-error? condition))
                     (for-each display (list name ": " (error-object-message condition) "\n"))))
    (thunk)))

(define (endless depth) (+ 1 (endless (+ depth 1))))

(try "a huge vector" (lambda () (make-vector (expt 10 15) 0)))
(try "runaway recursion" (lambda () (endless 0)))
(display "still running\n")
