;;; Builds and drops binary trees beside one that lives to the end. Run it with -Xlog:gc to watch the collector.

(import (scheme base) (scheme write))

(define (make-tree depth)
  (if (= depth 0)
      '()
      (cons (make-tree (- depth 1)) (make-tree (- depth 1)))))

(define (count-nodes tree)
  (if (null? tree)
      0
      (+ 1 (count-nodes (car tree)) (count-nodes (cdr tree)))))

(define (say . parts)
  (for-each display parts)
  (newline))

(define long-lived (make-tree 19))

(do ((depth 6 (+ depth 4))) ((> depth 18))
  (let ((trees (expt 2 (- 21 depth))))
    (do ((made 0 (+ made 1))
         (nodes 0 (+ nodes (count-nodes (make-tree depth)))))
        ((= made trees) (say trees " trees of depth " depth ": " nodes " nodes")))))

(say "the long-lived tree: " (count-nodes long-lived) " nodes")
