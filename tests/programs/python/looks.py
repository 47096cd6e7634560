"""Prints what it can see of how it was started, and then fails."""

import os
import sys

print(sys.argv, sys.path, __name__, __file__, sys.stdin.read(), sorted(globals()), sys.flags)
print(os.environ.get("PYTHONPATH"), getattr(sys, "customized", None), sys._getframe().f_back)


def fail():
    raise ValueError("on purpose")


fail()
