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

(define (mirrored? left right)
  (if (null? left)
      (null? right)
      (and (pair? right) (mirrored? (car left) (cdr right)) (mirrored? (cdr left) (car right)))))

(define (height tree)
  (if (null? tree)
      0
      (+ 1 (max (height (car tree)) (height (cdr tree))))))

(define (checked-tree depth)
  (let ((tree (make-tree depth)))
    (unless (and (= (height tree) depth) (mirrored? tree tree))
      (error "a tree is out of shape at depth" depth))
    tree))

(define (say . parts)
  (for-each display parts)
  (newline))

(define long-lived (checked-tree 18))

(do ((depth 6 (+ depth 4))) ((> depth 18))
  (let ((trees (expt 2 (- 19 depth))))
    (do ((made 0 (+ made 1))
         (nodes 0 (+ nodes (count-nodes (checked-tree depth)))))
        ((= made trees) (say trees " trees of depth " depth ": " nodes " nodes")))))

(say "the long-lived tree: " (count-nodes long-lived) " nodes")
