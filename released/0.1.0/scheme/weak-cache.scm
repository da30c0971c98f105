;;; A cache whose entries go when their keys do, even though each value refers to its key.

(import (scheme base) (scheme write) (srfi 69) (tenure gc))

(define cache (make-hash-table eq? hash-by-identity 'weak-keys))

(define (summary document)
  (hash-table-ref cache document
                  (lambda ()
                    (let ((summary (cons (string-length document) document)))
                      (hash-table-set! cache document summary)
                      summary))))

(define (show moment)
  (collect-garbage)
  (for-each display (list moment ": " (hash-table-size cache) " entries\n")))

(define documents (map (lambda (length) (make-string length #\x)) '(10 20 30 40)))
(for-each summary documents)
(show "four documents")

(set! documents (list-tail documents 3))
(show "one document")
