;;; Buffers of up to 2 MiB, of which the last six stay alive.
;;;
;;; G1 gives each a run of regions and never copies it. A young
;;; pause frees the ones that nothing refers to.

(define recent (make-vector 6 #f))

(define (checksum buffer)
  (do ((i 0 (+ i 64))
       (sum 0 (+ sum (bytevector-u8-ref buffer i))))
      ((>= i (bytevector-length buffer)) sum)))

(do ((n 0 (+ n 1))
     (total 0 (+ total (checksum (vector-ref recent (modulo n 6))))))
    ((= n 600) (display total) (newline))
  (let ((size (* 128 1024 (+ 1 (modulo (* n 7) 16)))))
    (vector-set! recent (modulo n 6) (make-bytevector size 1))
    (make-list 5000 n)))
