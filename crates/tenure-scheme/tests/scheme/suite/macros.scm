;;; `syntax-rules`.

(define-syntax swap! (syntax-rules () ((_ a b) (let ((temporary a)) (set! a b) (set! b temporary)))))
(define-syntax flatten (syntax-rules () ((_ (item ...) ...) '(item ... ...))))
(define-syntax transpose (syntax-rules () ((_ (a b ...) ...) '((a ...) (b ... a) ...))))
(define-syntax cross (syntax-rules () ((_ (a ...) (b ...)) '((a b ...) ...))))
(define-syntax ends (syntax-rules () ((_ first middle ... last . tail) '(first last tail))))
(define-syntax colons (syntax-rules ::: () ((_ ... item :::) '(item ::: ...))))
(define-syntax shape (syntax-rules (in) ((_ #(a b ...)) '#(b ... a)) ((_ _ in _) 'in) ((_ 1 "s" #\c) 'literals)
                                   ((_ . _) 'other)))
(define-syntax dots (syntax-rules () ((_ x) '(x (... ...) (... (x ...))))))
(define-syntax literal-dots (syntax-rules ... (...) ((_ ...) 'dots) ((_ x) 'other)))

(check (let ((temporary 1) (other 2)) (swap! temporary other) (list temporary other)) (2 1)
       (let ((set! list) (let 5) (a 1) (b 2)) (swap! a b) (set! a b)) (2 1)
       (let ((if list) (value 7)) (cond (#f => car) (else value))) 7
       (flatten (1 2) () (3)) (1 2 3)
       (transpose (1 2 3) (4)) ((1 4) (2 3 1) (4))
       (cross (1 2) (a b c)) ((1 a b c) (2 a b c))
       (list (ends 1 2) (ends 1 2 3 4 . 5)) ((1 2 ()) (1 4 5))
       (colons 1 2 3) (2 3 1)
       (list (shape #(1 2 3)) (shape 1 in 2) (shape 1 "s" #\c) (shape) (let ((in 1)) (shape 1 in 2)))
       (#(2 3 1) in literals other other)
       (dots 1) (1 ... (1 ...))
       (list (literal-dots ...) (literal-dots 1)) (dots other))

(check (let ((x 'outer)) (let-syntax ((get (syntax-rules () ((_) x)))) (let ((x 'inner)) (get)))) outer
       (let ((f (lambda () 'procedure)))
         (let-syntax ((f (syntax-rules () ((_) 'macro))) (g (syntax-rules () ((_) (f))))) (list (f) (g))))
       (macro procedure)
       (letrec-syntax ((even (syntax-rules () ((_) #t) ((_ a . rest) (odd . rest))))
                       (odd (syntax-rules () ((_) #f) ((_ a . rest) (even . rest)))))
         (even 1 2 3)) #f
       (let ((x 1)) (let-syntax () (define x 2) #f) x) 1
       (let () (define-syntax call-later (syntax-rules () ((_) (later)))) (define (early) (call-later))
            (define (later) 42) (early)) 42
       (let ((x 1))
         (let-syntax ((outer (syntax-rules () ((_ y) (let-syntax ((inner (syntax-rules () ((_) (let ((x 2)) y)))))
                                                                 (inner))))))
           (outer x))) 1
       (let-syntax ((outer (syntax-rules ()
                             ((_ i) (let-syntax ((inner (syntax-rules (k) ((_ i) 'variable) ((_ y) 'keyword))))
                                                (inner z))))))
         (outer k)) variable)

(define-syntax define-lister
  (syntax-rules () ((_ name) (define-syntax name (syntax-rules () ((_ item (... ...)) (list 'name item (... ...))))))))
(define-lister listed)

(define-syntax define-counter
  (syntax-rules () ((_ next) (begin (define (next) (set! count (+ count 1)) count) (define count 0)))))
(define count 'mine)
(define-counter next-a)
(define-counter next-b)

(define-syntax generate (syntax-rules () ((_ () (name value) ...) (let ((name value) ...) (list name ...)))
                                         ((_ (first . rest) done ...) (generate rest done ... (fresh first)))))

(check (listed 1 2) (listed 1 2)
       (begin (next-a) (list (next-a) (next-b) count)) (2 1 mine)
       (generate (1 2 3)) (1 2 3))

(define-syntax changing (syntax-rules () ((_) 1)))
(check (changing) 1)
(define (changing) 2)
(check (changing) 2)
