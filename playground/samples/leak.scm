;;; A server that never forgets a session.
;;;
;;; The old generation fills, the pauses free less and less, and the
;;; program ends with an error.

(define sessions '())

(define (log-in user)
  (set! sessions (cons (make-vector 20 user) sessions)))

(define (render user)
  (map number->string (make-list 20 user)))

(do ((user 1 (+ user 1))) (#f)
  (log-in user)
  (render user)
  (when (zero? (modulo user 20000))
    (display user)
    (display " sessions\n")))
