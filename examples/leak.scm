;;; A server with a leak, for docs/leaks.md. It serves as many requests as its argument says.

(define-record-type session (make-session user cart) session? (user session-user) (cart session-cart))

(define catalogue (make-vector 20000 #f))
(do ((i 0 (+ i 1))) ((= i 20000))
  (vector-set! catalogue i (string-append "article " (number->string i))))

(define recent-sessions '())

(define (log-in user)
  (let ((session (make-session user (make-vector 30 #f))))
    (set! recent-sessions (cons session recent-sessions))
    session))

(define (render session)
  (map (lambda (i) (string-append "<li>" (vector-ref catalogue (modulo (+ i (session-user session)) 20000))))
       '(1 2 3 4 5 6 7 8 9 10)))

(define (serve user)
  (length (render (log-in user))))

(define requests (if (pair? (cdr (command-line))) (string->number (cadr (command-line))) 200000))
(do ((user 0 (+ user 1))) ((= user requests))
  (serve user))
