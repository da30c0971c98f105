;;; Four system threads share one heap: each takes board columns from a queue and counts placements of queens.

(import (scheme base) (scheme write) (srfi 18))

(define size 9)

(define (safe? column placed)
  (let check ((placed placed) (distance 1))
    (or (null? placed)
        (and (not (memv (abs (- column (car placed))) (list 0 distance)))
             (check (cdr placed) (+ distance 1))))))

(define (solutions placed)
  (if (= (length placed) size)
      1
      (do ((column 0 (+ column 1))
           (count 0 (if (safe? column placed) (+ count (solutions (cons column placed))) count)))
          ((= column size) count))))

(define lock (make-mutex))
(define next-column 0)

(define (take-column!)
  (mutex-lock! lock)
  (let ((column next-column))
    (set! next-column (+ column 1))
    (mutex-unlock! lock)
    column))

(define (worker)
  (do ((column (take-column!) (take-column!))
       (count 0 (+ count (solutions (list column)))))
      ((>= column size) count)))

(define workers (map (lambda (name) (thread-start! (make-thread worker name))) '(a b c d)))

(for-each display (list size " queens: " (apply + (map thread-join! workers)) " solutions\n"))
