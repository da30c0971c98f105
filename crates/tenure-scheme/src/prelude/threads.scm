;;; SRFI 18: threads, mutexes and condition variables. Each thread is a system thread and a mutator of the heap.

(define-record-type time (seconds->time seconds) time? (seconds time->seconds))
(define (current-time) (seconds->time (current-second)))

(define (%seconds-until timeout) (if (time? timeout) (- (time->seconds timeout) (current-second)) timeout))

(define-record-type join-timeout-exception (%join-timeout) join-timeout-exception?)
(define-record-type abandoned-mutex-exception (%abandoned-mutex) abandoned-mutex-exception?)
(define-record-type terminated-thread-exception (%terminated-thread) terminated-thread-exception?)
(define-record-type uncaught-exception (%uncaught-exception reason) uncaught-exception?
  (reason uncaught-exception-reason))

(define (current-exception-handler) (if (pair? (%handlers)) (car (%handlers)) raise))

;; `outcome` is a thunk that gives the result or raises. It stays false if the thread is terminated.
(define-record-type thread (%make-thread name task body) thread?
  (name thread-name) (task %task) (body %body %set-body!) (outcome %outcome %set-outcome!)
  (specific thread-specific thread-specific-set!))

(define (current-thread)
  (if (null? (%thread)) (%thread (%make-thread 'primordial (%current-task) #f)))
  (%thread))

(define-optional (make-thread thunk) ((name #f))
  (if (not (procedure? thunk)) (error "make-thread: expected a procedure, got" thunk))
  (let ((parameters (%parameters)))
    (%make-thread name (%make-task) (lambda () (%parameters parameters) (thunk)))))

(define (thread-start! thread)
  (let ((body (%body thread)))
    (%thread-start!
     (%task thread)
     (lambda ()
       (%thread thread)
       (%set-body! thread #f)
       (%set-outcome!
        thread
        (call/cc (lambda (end)
                   (define (fail reason) (end (lambda () (raise-continuable (%uncaught-exception reason)))))
                   (%handlers (list fail))
                   (let ((results (body))) (lambda () results))))))))
  thread)

(define (thread-sleep! timeout) (%thread-sleep! (or (%seconds-until timeout) (error "thread-sleep!: expected a time"))))

(define (thread-terminate! thread)
  (%stop! (%task thread))
  (%end! (%task thread)))

(define-optional (thread-join! thread) ((timeout #f) (default %join-timeout))
  (cond ((%thread-join! (%task thread) (%seconds-until timeout))
         (if (%outcome thread) ((%outcome thread)) (raise-continuable (%terminated-thread))))
        ((eq? default %join-timeout) (raise-continuable (%join-timeout)))
        (else default)))

(define-record-type mutex (%make-mutex name monitor) mutex?
  (name mutex-name) (monitor %mutex-monitor) (owner %owner %set-owner!) (specific mutex-specific mutex-specific-set!))

(define-optional (make-mutex) ((name #f)) (%make-mutex name (%make-monitor)))

;; The numbers are those of `Status` in `sync.rs`.
(define (mutex-state mutex)
  (case (%mutex-status (%mutex-monitor mutex))
    ((0) 'not-abandoned)
    ((1) 'abandoned)
    (else (or (%owner mutex) 'not-owned))))

(define-optional (mutex-lock! mutex) ((timeout #f) (owner (current-thread)))
  (case (%mutex-lock! (%mutex-monitor mutex) (and timeout (%seconds-until timeout)) (and owner (%task owner)))
    ((0) (%set-owner! mutex owner) #t)
    ((1) (%set-owner! mutex owner) (raise-continuable (%abandoned-mutex)))
    (else #f)))

(define-optional (mutex-unlock! mutex) ((condition #f) (timeout #f))
  (%set-owner! mutex #f)
  (if condition
      (%wait! (%condition-monitor condition) (%mutex-monitor mutex) (%seconds-until timeout))
      (%mutex-unlock! (%mutex-monitor mutex))))

(define-record-type condition-variable (%make-condition name monitor) condition-variable?
  (name condition-variable-name) (monitor %condition-monitor)
  (specific condition-variable-specific condition-variable-specific-set!))

(define-optional (make-condition-variable) ((name #f)) (%make-condition name (%make-monitor)))
(define (condition-variable-signal! condition) (%signal! (%condition-monitor condition) #f))
(define (condition-variable-broadcast! condition) (%signal! (%condition-monitor condition) #t))
