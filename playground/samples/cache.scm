;;; A cache whose entries are replaced at random, until you stop it.
;;;
;;; Entries live long enough to become old, and then die. G1 marks
;;; the old regions and reuses their holes; Parallel compacts the
;;; whole heap. Try both.

(define size 30000)
(define cache (make-vector size #f))

(define seed 1)
(define (random bound)
  (set! seed (modulo (* seed 48271) 2147483647))
  (modulo seed bound))

(define (serve request)
  (let ((reply (make-list (+ 1 (random 20)) request)))
    (when (zero? (random 4))
      (vector-set! cache (random size) reply))))

(do ((request 1 (+ request 1))) (#f)
  (serve request)
  (when (zero? (modulo request 500000))
    (display request)
    (display " requests\n")))
