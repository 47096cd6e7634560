"""For the launcher's -b, which provides the decorators."""

import sys
import threading

from plain import fib, inefficient

if sys.argv[1:] == ["hidden"]:
    fib, inefficient = noprofile(fib), noprofile(inefficient)  # noqa: F821


@profile  # noqa: F821
def run(n):
    thread = threading.Thread(target=inefficient, args=[n])
    thread.start()
    thread.join()
    return fib(n)


for _ in range(5):
    fib(2)
    run(10)
