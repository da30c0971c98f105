;;; The derived forms of R7RS.

(define-syntax and
  (syntax-rules ()
    ((_) #t)
    ((_ last) last)
    ((_ first . rest) (if first (and . rest) #f))))

(define-syntax when
  (syntax-rules () ((_ test . body) (if test (let () . body)))))

(define-syntax unless
  (syntax-rules () ((_ test . body) (if (not test) (let () . body)))))

(define-syntax cond
  (syntax-rules (else =>)
    ((_) (if #f #f))
    ((_ (else . body)) (let () . body))
    ((_ (test) . rest) (or test (cond . rest)))
    ((_ (test => receiver) . rest) (let ((value test)) (if value (receiver value) (cond . rest))))
    ((_ (test . body)) (if test (let () . body)))
    ((_ (test . body) . rest) (if test (let () . body) (cond . rest)))))

(define-syntax case
  (syntax-rules ()
    ((_ key . clauses) (let ((value key)) (%case value . clauses)))))

(define-syntax %case
  (syntax-rules (else =>)
    ((_ key) (if #f #f))
    ((_ key (else => receiver)) (receiver key))
    ((_ key (else . body)) (let () . body))
    ((_ key (data => receiver) . rest) (%case key (data (receiver key)) . rest))
    ((_ key ((datum ...) . body) . rest) (if (or (eqv? key 'datum) ...) (let () . body) (%case key . rest)))))

(define-syntax let*
  (syntax-rules ()
    ((_ () . body) (let () . body))
    ((_ (only) . body) (let (only) . body))
    ((_ (first . rest) . body) (let (first) (let* rest . body)))))

(define-syntax letrec*
  (syntax-rules ()
    ((_ ((name value) ...) . body) (let () (define name value) ... (let () . body)))))

(define-syntax letrec
  (syntax-rules () ((_ ((name value) ...) . body) (letrec* ((name value) ...) . body))))

(define-syntax do
  (syntax-rules ()
    ((_ ((name first . step) ...) (test . results) command ...)
     (let repeat ((name first) ...)
       (if test (begin . results) (let () command ... (repeat (%step name . step) ...)))))))

(define-syntax %step
  (syntax-rules () ((_ name) name) ((_ name next) next)))

(define-syntax case-lambda
  (syntax-rules () ((_ (formals . body) ...) (%case-lambda (lambda formals . body) ...))))

(define-syntax let*-values
  (syntax-rules ()
    ((_ () . body) (let () . body))
    ((_ ((formals value) . rest) . body) (%apply-values (lambda formals (let*-values rest . body)) value))))

;; Each value is computed before any of the formals are in scope.
(define-syntax let-values
  (syntax-rules ()
    ((_ () . body) (let () . body))
    ((_ ((formals value) . rest) . body)
     (let ((results value)) (let-values rest (%apply-values (lambda formals . body) results))))))

(define-syntax define-values
  (syntax-rules ()
    ((_ (name ...) value) (%define-values (name ...) (name ...) value))
    ((_ (name ... . rest) value) (%define-values (name ... . rest) (name ... rest) value))))

(define-syntax %define-values
  (syntax-rules ()
    ((_ formals (name ...) value)
     (begin (define results (%apply-values (lambda formals (vector name ...)) value))
            (define name (vector-ref results (%position name (name ...)))) ...))))

(define-syntax define-record-type
  (syntax-rules ()
    ((_ name constructor predicate (field . procedures) ...)
     (begin (define type (%make-record-type 'name))
            (define name type)
            (%define-constructor type constructor (field ...))
            (%define-predicate type predicate)
            (%define-field type (%position field (field ...)) . procedures) ...))))

(define-syntax %define-constructor
  (syntax-rules ()
    ((_ type #f fields) (begin))
    ((_ type (name argument ...) (field ...))
     (define (name argument ...)
       (%position argument (field ...)) ...
       (%record type (%argument-or-false field (argument ...)) ...)))
    ((_ type name fields) (%define-constructor type (name . fields) fields))))

(define-syntax %define-predicate
  (syntax-rules ()
    ((_ type #f) (begin))
    ((_ type name) (define (name object) (%record? object type)))))

(define-syntax %define-field
  (syntax-rules ()
    ((_ type index) (begin))
    ((_ type index getter) (define (getter record) (%record-ref record type index)))
    ((_ type index getter setter)
     (begin (%define-field type index getter)
            (define (setter record value) (%record-set! record type index value))))))

(define-syntax parameterize
  (syntax-rules ()
    ((_ ((parameter value) ...) . body)
     (%parameterize (list (%parameter-binding parameter value) ...) (lambda () . body)))))

;; The clauses run in the context of the `guard`. If none applies, the object is raised again where it was first.
(define-syntax guard
  (syntax-rules ()
    ((_ (name . clauses) . body)
     (%guard (lambda () . body) (lambda (name raise-again) (%guard-clauses (raise-again) . clauses))))))

(define-syntax %guard-clauses
  (syntax-rules (else)
    ((_ otherwise clause ... (else . body)) (cond clause ... (else . body)))
    ((_ otherwise clause ...) (cond clause ... (else otherwise)))))

(define-syntax delay-force
  (syntax-rules () ((_ promise) (%promise (cons #f (lambda () promise))))))

(define-syntax delay
  (syntax-rules () ((_ value) (delay-force (%promise (cons #t value))))))

;; Defines a procedure whose last parameters are optional: (define-optional (name a) ((b default) ...) body ...).
(define-syntax define-optional
  (syntax-rules ()
    ((_ (name . required) optional . body) (define name (%optional name () required optional body)))))

(define-syntax %optional
  (syntax-rules ()
    ((_ name (clause ...) required () body) (case-lambda clause ... (required . body)))
    ((_ name (clause ...) (required ...) ((next default) . optional) body)
     (%optional name (clause ... ((required ...) (name required ... default))) (required ... next) optional body))))
