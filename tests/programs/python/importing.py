"""Records with no launcher, under upstream's name."""

import rocprofsys
from plain import fib, inefficient
from rocprofsys.user import region


@rocprofsys.profile()
def run(n):
    return fib(n) + inefficient(n)


assert not rocprofsys.is_initialized()
for turn in range(5):
    with region("main_loop"):
        if turn == 3:
            rocprofsys.user.stop_trace()
        run(5)
assert rocprofsys.is_initialized()
