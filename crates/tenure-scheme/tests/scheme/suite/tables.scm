;;; Hash tables, weak tables and ephemerons.

(define (filled table keys) (for-each (lambda (key) (hash-table-set! table key (list key))) keys) table)

(check (let ((table (filled (make-hash-table) '("a" (1 2) 3.5))))
         (hash-table-delete! table 3.5)
         (hash-table-delete! table 'absent)
         (list (hash-table-size table) (hash-table-ref table (string #\a)) (hash-table-exists? table (list 1 2))
               (hash-table-ref/default table 3.5 'no) (hash-table-ref table 0 (lambda () 'none)))) (2 ("a") #t no none)
       (hash-table-ref (make-hash-table) 'k) (error "hash-table-ref: no such key:" k)
       (let ((table (alist->hash-table '((a . 1) (a . 2)) eq?)))
         (hash-table-update! table 'a (lambda (n) (+ n 1)))
         (hash-table-update!/default table 'b - 5)
         (hash-table-fold table (lambda (key value sum) (+ value sum)) 0)) -3
       (let* ((table (filled (make-hash-table) '(1))) (copy (hash-table-copy table)))
         (hash-table-set! copy 1 'new)
         (list (hash-table->alist table) (hash-table-keys copy) (hash-table-values (hash-table-merge! table copy))))
       (((1 1)) (1) (new))
       (hash-table-exists? (filled (make-hash-table string-ci=?) '("Key")) "kEY") #t
       (map (lambda (hash) (hash-table-size (filled (make-hash-table (lambda (a b) (= (abs a) (abs b))) hash)
                                                    '(1 -1 2))))
            (list (lambda (key) (abs key)) (lambda (key bound) (modulo (abs key) bound)))) (2 2)
       (list (< (hash "abc" 5) 5) (= (hash '#0=(1 . #0#)) (hash '#1=(1 1 . #1#)))
             (= (string-hash "a") (string-hash (string #\a)))) (#t #t #t))

;; Identity hashes survive the keys' moving.
(check (let* ((keys (map list (iota 40))) (table (filled (make-hash-table eq?) keys)))
         (collect-garbage)
         (list (equal? (map (lambda (key) (car (hash-table-ref table key))) keys) keys)
               (hash-table-exists? table (list 0)))) (#t #f))

;; Each value refers to its own key, which must not keep the entry.
(check (let* ((kept (list 'kept))
              (table (filled (make-hash-table eq? hash-by-identity 'weak-keys) (list kept 7 (list 1) (vector)))))
         (collect-garbage)
         (list (hash-table-size table) (hash-table-ref table kept) (hash-table-ref table 7) (hash-table-weak? table)))
       (2 ((kept)) (7) #t)
       (make-hash-table eq? 'weak-values) (error "make-hash-table: the only option is weak-keys, got" weak-values))

(check (let* ((key (list 1)) (ephemeron (make-ephemeron key (list key))))
         (collect-garbage)
         (let ((before (list (ephemeron-broken? ephemeron)
                             (eq? (ephemeron-key ephemeron) (car (ephemeron-datum ephemeron))))))
           (set! key #f)
           (append before (begin (collect-garbage) (list (ephemeron-broken? ephemeron) (ephemeron-datum ephemeron))))))
       (#f #t #t #f)
       (let* ((head (list 0)) (first (make-ephemeron head (list 1)))
              (second (make-ephemeron (ephemeron-datum first) 'end)))
         (collect-garbage)
         (let ((alive (ephemeron-datum second)))
           (set! head #f)
           (collect-garbage)
           (list alive (ephemeron-broken? second)))) (end #t)
       (let ((ephemeron (make-ephemeron (string->symbol "known to nothing else") 1)))
         (collect-garbage)
         (ephemeron-broken? ephemeron)) #t
       (let ((ephemeron (make-ephemeron 5 'five))) (collect-garbage) (ephemeron-datum ephemeron)) five)

;; A variable that has gone out of scope leaves nothing behind in a call that is being prepared.
(check (let ((ephemeron #f))
         (let ((a (list 1)) (b (list 2))) (set! ephemeron (make-ephemeron b a)))
         (apply values (begin (collect-garbage) (list (ephemeron-broken? ephemeron))))) #t)
