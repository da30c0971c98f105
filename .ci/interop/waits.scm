;;; Makes some pauses, says so, and waits for its input to end.

(import (scheme base) (scheme write) (tenure gc))

(do ((round 0 (+ round 1))) ((= round 200))
  (make-list 1000 round))
;; It leaves no marking under way, whose pauses could come later.
(collect-garbage)

(display "waiting\n")
(flush-output-port)
(read-line)
