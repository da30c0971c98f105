;;; Default ports, and the procedures that open and close them.

(define current-input-port (make-parameter (%standard-port 0)))
(define current-output-port (make-parameter (%standard-port 1)))
(define current-error-port (make-parameter (%standard-port 2)))

(define-syntax %define-with-port
  (syntax-rules ()
    ((_ default (name primitive . parameters) ...)
     (begin (%define-one-with-port default name primitive . parameters) ...))))

(define-syntax %define-one-with-port
  (syntax-rules ()
    ((_ default name primitive parameter ...)
     (define name (case-lambda ((parameter ...) (primitive parameter ... (default)))
                               ((parameter ... port) (primitive parameter ... port)))))))

(%define-with-port current-input-port
  (read %read) (read-char %read-char) (peek-char %peek-char) (read-line %read-line) (read-string %read-string count)
  (read-u8 %read-u8) (peek-u8 %peek-u8) (read-bytevector %read-bytevector count)
  (char-ready? %char-ready?) (u8-ready? %u8-ready?))

(%define-with-port current-output-port
  (display %display object) (write %write object) (write-shared %write-shared object) (write-simple %write object)
  (write-char %write-char character) (write-u8 %write-u8 byte) (flush-output-port %flush-output-port))

(define-optional (newline) ((port (current-output-port))) (%write-char #\newline port))

(define write-string
  (case-lambda ((string) (%write-string string (current-output-port))) (arguments (apply %write-string arguments))))

(define write-bytevector
  (case-lambda ((bytes) (%write-bytevector bytes (current-output-port)))
               (arguments (apply %write-bytevector arguments))))

(define-optional (read-bytevector! target) ((port (current-input-port)) (start 0) (end (bytevector-length target)))
  (if (not (<= 0 start end (bytevector-length target))) (error "read-bytevector!: expected a range, got" start end))
  (let ((bytes (%read-bytevector (- end start) port)))
    (cond ((eof-object? bytes) bytes)
          (else (bytevector-copy! target start bytes) (bytevector-length bytes)))))

;; A port closes when it is collected, so a collection may cure a shortage of file descriptors.
(define (%open-file path input? textual?)
  (or (%open path input? textual? #f) (begin (collect-garbage) (%open path input? textual? #t))))

(define (open-input-file path) (%open-file path #t #t))
(define (open-output-file path) (%open-file path #f #t))
(define (open-binary-input-file path) (%open-file path #t #f))
(define (open-binary-output-file path) (%open-file path #f #f))

(define (call-with-port port procedure)
  (let ((results (procedure port))) (close-port port) results))

(define (call-with-input-file path procedure) (call-with-port (open-input-file path) procedure))
(define (call-with-output-file path procedure) (call-with-port (open-output-file path) procedure))

(define (with-input-from-file path thunk)
  (call-with-input-file path (lambda (port) (parameterize ((current-input-port port)) (thunk)))))

(define (with-output-to-file path thunk)
  (call-with-output-file path (lambda (port) (parameterize ((current-output-port port)) (thunk)))))
