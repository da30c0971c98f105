;;; Reading, writing, and ports in memory.

(define (output-of write object) (let ((port (open-output-string))) (write object port) (get-output-string port)))

(check (map parsed '("(a . (b . (c)))" "#;x #|a #|b|# |# y ; z" "'a" ",@a" "#true" "|a\\x41; |" "#!fold-case ABC"
                     "(a #;b . #;c d)"))
       ((a b c) y (quote a) (unquote-splicing a) #t |aA | abc (a . d))
       (map parsed '("#\\(" "#\\space" "#\\x41" "#\\x" "#\\λ" "\"a\\n\\x41;\\  \n  b\"" "\"a\r\nb\"" "#u8(1)" "+" "..."
                     "1+"))
       (#\( #\space #\A #\x #\λ "a\nAb" "a\nb" #u8(1) + ... 1+)
       (eof-object? (parsed " ; nothing")) #t
       (map (lambda (text) (guard (e ((read-error? e) 'bad)) (parsed text)))
            '("(" ")" "(. a)" "(a . b c)" "(a .)" "\"a" "#\\nope" "#u8(256)" "#1#" "#0=#0#" "'" "#|" "#q" "\"\\q\""
              "99999999999999999999"))
       (bad bad bad bad bad bad bad bad bad bad bad bad bad bad bad)
       (let ((x (parsed "#0=(a #1=#(#0# #1#) . #0#)"))) (list (eq? x (cddr x)) (eq? x (vector-ref (cadr x) 0)))) (#t #t)
       (let ((x '(#0=(1) #0# . #1=(2 . #1#)))) (list (eq? (car x) (cadr x)) (eq? (cddr x) (cdddr x)))) (#t #t))

(check (written '(1 "a\"\\\n" #\a #\space #\x1 |a b| || |1| |.| #(#t #()) #u8(1 2) (a . b) ()))
       "(1 \"a\\\"\\\\\\n\" #\\a #\\space #\\x1 |a b| || |1| |.| #(#t #()) #u8(1 2) (a . b) ())"
       (output-of display '("a" #\b |c d|)) "(a b c d)"
       (written '#0=(a b . #0#)) "#0=(a b . #0#)"
       (output-of display '(x . #0=(#1=#(#1#) . #0#))) "(x . #0=(#1=#(#1#) . #0#))"
       (map (lambda (write) (output-of write '(#0=(1) #0#))) (list write write-shared write-simple))
       ("((1) (1))" "(#0=(1) #0#)" "((1) (1))"))

(check (let ((port (open-input-string "aλ\r\nline\rlast")))
         (let* ((a (peek-char port)) (b (read-string 2 port)) (c (read-line port)) (d (read-line port))
                (e (read-line port)))
           (list a b c d e (char-ready? port)
                 (map (lambda (read) (eof-object? (read port))) (list read-char read-line read)))))
       (#\a "aλ" "" "line" "last" #t (#t #t #t))
       (let ((port (open-output-string)))
         (parameterize ((current-output-port port)) (write-char #\a) (newline) (write-string "bcd" port 1 2)
                       (write-string "e"))
         (get-output-string port)) "a\nce"
       (let ((port (open-input-bytevector #u8(1 2 3 4 5))) (target (make-bytevector 4 0)))
         (let* ((a (peek-u8 port)) (b (read-u8 port)) (c (read-bytevector 2 port)) (d (read-bytevector! target port 1)))
           (list a b c d target (eof-object? (read-bytevector 1 port))))) (1 1 #u8(2 3) 2 #u8(0 4 5 0) #t)
       (let ((port (open-output-bytevector))) (write-u8 1 port) (write-bytevector #u8(2 3 4) port 1)
            (get-output-bytevector port))
       #u8(1 3 4)
       (map (lambda (test) (test (open-input-string "")))
            (list port? input-port? output-port? textual-port? binary-port? input-port-open?))
       (#t #t #f #t #f #t)
       (let ((port (open-input-string "a"))) (call-with-port port list)
            (list (input-port-open? port) (outcome (lambda () (read-char port)))))
       (#f (error "read-char: the port is closed"))
       (display 1 2) (error "display: expected a textual output port, got" 2)
       (guard (e (#t (file-error? e))) (open-input-file "no/such/file")) #t
       (list (exact-integer? (current-jiffy)) (> (current-second) 1e9) (and (memq 'r7rs (features)) #t)) (#t #t #t)
       (let ((first (car (get-environment-variables))))
         (list (equal? (get-environment-variable (car first)) (cdr first)) (get-environment-variable "="))) (#t #f))
