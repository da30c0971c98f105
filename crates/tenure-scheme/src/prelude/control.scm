;;; Dynamic extents, parameters, exceptions and promises.

;; The machine's dynamic state. A continuation restores the first three.
(define-syntax %winds (syntax-rules () ((_) (%dynamic 0)) ((_ new) (%set-dynamic! 0 new))))
(define-syntax %handlers (syntax-rules () ((_) (%dynamic 1)) ((_ new) (%set-dynamic! 1 new))))
(define-syntax %parameters (syntax-rules () ((_) (%dynamic 2)) ((_ new) (%set-dynamic! 2 new))))
(define-syntax %thread (syntax-rules () ((_) (%dynamic 3)) ((_ new) (%set-dynamic! 3 new))))

;; Evaluates `body` with part of the dynamic state changed. Several values travel as one object, so `let` keeps them.
(define-syntax %with
  (syntax-rules ()
    ((_ part (old new) body) (let ((old (part))) (part new) (let ((results body)) (part old) results)))))

(define (call-with-values producer consumer) (%apply-values consumer (producer)))

;; An extent is #(depth before after handlers parameters), and (%winds) lists them from the innermost.
(define (%depth winds) (if (null? winds) 0 (vector-ref (car winds) 0)))

(define (dynamic-wind before thunk after)
  (before)
  (let ((results (%with %winds (outer (cons (vector (+ (%depth outer) 1) before after (%handlers) (%parameters)) outer))
                        (thunk))))
    (after)
    results))

(define (%wind-to! target)
  (define (cross extent thunk-index)
    (%handlers (vector-ref extent 3))
    (%parameters (vector-ref extent 4))
    ((vector-ref extent thunk-index)))
  (let ((here (%winds)))
    (cond ((eq? here target))
          ((>= (%depth here) (%depth target)) (%winds (cdr here)) (cross (car here) 2) (%wind-to! target))
          (else (%wind-to! (cdr target)) (cross (car target) 1) (%winds target)))))

(define (%rewind winds continuation results)
  (%wind-to! winds)
  (continuation results))

(define-optional (emergency-exit) ((status #t)) (%exit status))
(define-optional (exit) ((status #t)) (%wind-to! '()) (%exit status))

(define (get-environment-variable name)
  (cond ((%assoc name (get-environment-variables)) => cdr) (else #f)))

;; Given this token, a parameter hands over its key: a pair of its first value and its converter.
(define %parameter-token (list 'parameterize))

(define-optional (make-parameter value) ((convert values))
  (let ((key (cons (convert value) convert)))
    (case-lambda
      (() (let ((binding (assq key (%parameters)))) (if binding (cdr binding) (car key))))
      ((token) (if (eq? token %parameter-token) key (error "a parameter takes no arguments, got" token))))))

(define (%parameter-binding parameter value)
  (let ((key (parameter %parameter-token)))
    (cons key ((cdr key) value))))

(define (%parameterize bindings thunk)
  (%with %parameters (outer (append bindings outer)) (thunk)))

;; The kinds are those of `value/fault.rs`.
(define-record-type error-object (%error-object kind message irritants) error-object?
  (kind %error-kind) (message error-object-message) (irritants error-object-irritants))

(define (%error-of-kind? object kind) (and (error-object? object) (eq? (%error-kind object) kind)))
(define (file-error? object) (%error-of-kind? object 1))
(define (read-error? object) (%error-of-kind? object 2))
(define (out-of-memory-error? object) (%error-of-kind? object 3))
(define (stack-overflow-error? object) (%error-of-kind? object 4))

(define (error message . irritants) (raise (%error-object 0 message irritants)))

(define (with-exception-handler handler thunk)
  (if (not (procedure? handler)) (error "with-exception-handler: expected a procedure, got" handler))
  (%with %handlers (outer (cons handler outer)) (thunk)))

(define (%current-handler object)
  (cond ((pair? (%handlers)) (car (%handlers)))
        ((error-object? object) (%uncaught (error-object-message object) (error-object-irritants object)))
        ((uncaught-exception? object) (%current-handler (uncaught-exception-reason object)))
        (else (%uncaught "uncaught exception:" (list object)))))

(define (raise-continuable object)
  (let ((handler (%current-handler object)))
    (%with %handlers (inner (cdr inner)) (handler object))))

(define (raise object)
  (let ((handler (%current-handler object)))
    (%handlers (cdr (%handlers)))
    (%handle handler object)))

(define (%handle handler object)
  (handler object)
  (raise (if (error-object? object)
             (%error-object (%error-kind object) "an exception handler returned from:"
                            (cons (error-object-message object) (error-object-irritants object)))
             (%error-object 0 "an exception handler returned from:" (list object)))))

;; The machine calls this when an instruction or a primitive fails.
(define (%signal handler kind message irritants) (%handle handler (%error-object kind message irritants)))

(define (%guard body clauses)
  ((call/cc
    (lambda (at-guard)
      (with-exception-handler
       (lambda (object)
         ((call/cc
           (lambda (at-raise)
             (at-guard (lambda () (clauses object (lambda () (at-raise (lambda () (raise-continuable object)))))))))))
       (lambda () (let ((results (body))) (lambda () results))))))))

;; A promise's state is (#t . value) or (#f . thunk). Promises share a state, so that a chain of them is forced in
;; constant space.
(define-record-type promise (%promise state) promise? (state %promise-state %set-promise-state!))

(define (make-promise value) (if (promise? value) value (%promise (cons #t value))))

(define (force promise)
  (cond ((not (promise? promise)) promise)
        ((car (%promise-state promise)) (cdr (%promise-state promise)))
        (else (let* ((next ((cdr (%promise-state promise)))) (state (%promise-state promise)))
                (unless (car state)
                  (set-cdr! state (cdr (%promise-state next)))
                  (set-car! state (car (%promise-state next)))
                  (%set-promise-state! next state))
                (force promise)))))
