"""Makes 100 calls, and then ends as it is told to."""

import ctypes
import os
import signal
import sys


def f():
    pass


def end(how):
    if how == "interrupt":
        os.kill(os.getpid(), signal.SIGINT)
        signal.pause()
    if how == "crash":
        ctypes.memset(0, 0, 1)
    (os._exit if how == "_exit" else sys.exit)(3)


for _ in range(100):
    f()
end(sys.argv[1])
