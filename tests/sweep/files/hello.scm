(display (call/cc (lambda (k) (k 42))))
