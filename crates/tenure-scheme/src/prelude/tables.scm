;;; SRFI 124, ephemerons, and SRFI 69, hash tables.
;;;
;;; (%weaken pair) holds a pair for only as long as something else holds its car. (%strengthen x) gives the pair back,
;;; or #f if it is gone, and leaves a plain pair as it is.

(define-record-type ephemeron (%ephemeron entry) ephemeron? (entry %ephemeron-entry))

(define (make-ephemeron key datum) (%ephemeron (%weaken (cons key datum))))
(define (%ephemeron-pair ephemeron) (%strengthen (%ephemeron-entry ephemeron)))
(define (ephemeron-broken? ephemeron) (not (%ephemeron-pair ephemeron)))
(define (ephemeron-key ephemeron) (cond ((%ephemeron-pair ephemeron) => car) (else #f)))
(define (ephemeron-datum ephemeron) (cond ((%ephemeron-pair ephemeron) => cdr) (else #f)))
(define (reference-barrier key) (if #f #f))

;; A bucket lists entries: (key . value) pairs, weakened in a weak table. `count` includes those that are gone.
;; `gone-cache` is how many of them had gone, and after which pause that was.
(define-record-type hash-table (%table same? hash weak? buckets count gone-cache) hash-table?
  (same? hash-table-equivalence-function) (hash hash-table-hash-function) (weak? hash-table-weak?)
  (buckets %buckets %set-buckets!) (count %count %set-count!) (gone-cache %gone-cache %set-gone-cache!))

(define (string-ci-hash string . bound) (apply string-hash (string-foldcase string) bound))

(define (%default-hash same?)
  (cond ((or (eq? same? eq?) (eq? same? eqv?)) hash-by-identity)
        ((eq? same? string-ci=?) string-ci-hash)
        ((eq? same? char-ci=?) (lambda (character . bound) (apply hash (char-foldcase character) bound)))
        ((eq? same? =) (lambda (number . bound) (apply hash (+ number 0.0) bound)))
        (else hash)))

(define (make-hash-table . arguments)
  (define (given index default)
    (if (and (< index (length arguments)) (procedure? (list-ref arguments index))) (list-ref arguments index) default))
  (let* ((same? (given 0 equal?)) (hash (given 1 (%default-hash same?))))
    (%for-each (lambda (option)
                 (if (not (or (procedure? option) (integer? option) (eq? option 'weak-keys)))
                     (error "make-hash-table: the only option is weak-keys, got" option)))
               arguments)
    (%table same? hash (and (memq 'weak-keys arguments) #t) (make-vector 7 '()) 0 #f)))

;; Hash procedures are written both with and without a bound.
(define (%bucket-index table key buckets)
  (let ((hash (hash-table-hash-function table)) (size (vector-length buckets)))
    (modulo (if (%accepts? hash 1) (hash key) (hash key size)) size)))

(define (%lookup table key)
  (let ((same? (hash-table-equivalence-function table)) (buckets (%buckets table)))
    (let search ((entries (vector-ref buckets (%bucket-index table key buckets))))
      (and (pair? entries)
           (let ((pair (%strengthen (car entries))))
             (if (and pair (same? key (car pair))) pair (search (cdr entries))))))))

(define (%fold-entries table combine result)
  (let ((buckets (%buckets table)))
    (do ((index 0 (+ index 1))
         (result result (do ((entries (vector-ref buckets index) (cdr entries))
                             (result result (let ((pair (%strengthen (car entries))))
                                              (if pair (combine (car entries) pair result) result))))
                            ((null? entries) result))))
        ((= index (vector-length buckets)) result))))

(define (%link! table buckets key entry)
  (let ((index (%bucket-index table key buckets)))
    (vector-set! buckets index (cons entry (vector-ref buckets index)))))

(define (%insert! table key value)
  (when (> (%count table) (vector-length (%buckets table)))
    (let ((buckets (make-vector (+ (* 2 (hash-table-size table)) 7) '())))
      (define (move entry pair count) (%link! table buckets (car pair) entry) (+ count 1))
      (%set-count! table (%fold-entries table move 0))
      (%set-gone-cache! table #f)
      (%set-buckets! table buckets)))
  (%link! table (%buckets table) key (if (hash-table-weak? table) (%weaken (cons key value)) (cons key value)))
  (%set-count! table (+ (%count table) 1)))

;; Entries go only in a pause, so they are counted once after each, and asking in a loop is not quadratic.
(define (%gone table)
  (let ((gone-cache (%gone-cache table)) (pauses (%pauses)))
    (if (and gone-cache (= (cdr gone-cache) pauses))
        (car gone-cache)
        (let ((gone (%fold-entries table (lambda (entry pair gone) (- gone 1)) (%count table))))
          (%set-gone-cache! table (cons gone pauses))
          gone))))

(define (hash-table-size table) (- (%count table) (if (hash-table-weak? table) (%gone table) 0)))

(define (hash-table-set! table key value)
  (let ((pair (%lookup table key))) (if pair (set-cdr! pair value) (%insert! table key value))))

(define (hash-table-delete! table key)
  (let ((pair (%lookup table key)) (buckets (%buckets table)))
    (when pair
      (let ((index (%bucket-index table key buckets)))
        (vector-set! buckets index
                     (let without ((entries (vector-ref buckets index)))
                       (if (eq? (%strengthen (car entries)) pair)
                           (cdr entries)
                           (cons (car entries) (without (cdr entries))))))
        (%set-count! table (- (%count table) 1))))))

(define (hash-table-exists? table key) (and (%lookup table key) #t))

(define (hash-table-ref/default table key default)
  (let ((pair (%lookup table key))) (if pair (cdr pair) default)))

(define-optional (hash-table-ref table key) ((otherwise #f))
  (cond ((%lookup table key) => cdr)
        (otherwise (otherwise))
        (else (error "hash-table-ref: no such key:" key))))

(define-optional (hash-table-update! table key update) ((otherwise #f))
  (hash-table-set! table key (update (hash-table-ref table key otherwise))))

(define (hash-table-update!/default table key update default)
  (hash-table-set! table key (update (hash-table-ref/default table key default))))

(define (hash-table-fold table combine result)
  (%fold-entries table (lambda (entry pair result) (combine (car pair) (cdr pair) result)) result))

(define (hash-table-walk table visit)
  (hash-table-fold table (lambda (key value result) (visit key value) result) (if #f #f)))
(define (hash-table-keys table) (hash-table-fold table (lambda (key value keys) (cons key keys)) '()))
(define (hash-table-values table) (hash-table-fold table (lambda (key value all) (cons value all)) '()))
(define (hash-table->alist table) (hash-table-fold table (lambda (key value all) (cons (cons key value) all)) '()))

(define (alist->hash-table alist . arguments)
  (let ((table (apply make-hash-table arguments)))
    (%for-each (lambda (pair) (unless (%lookup table (car pair)) (%insert! table (car pair) (cdr pair)))) alist)
    table))

(define (hash-table-merge! table other)
  (hash-table-walk other (lambda (key value) (hash-table-set! table key value)))
  table)

(define (hash-table-copy table . options)
  (hash-table-merge! (%table (hash-table-equivalence-function table) (hash-table-hash-function table)
                             (hash-table-weak? table) (make-vector 7 '()) 0 #f)
                     table))
