"""Prints the CPU time of four lines, by their numbers."""

import json
import time
import zlib
from collections import Counter

DATA = bytes(range(256)) * 100_000
spent, last = Counter(), [time.thread_time()]


def lap(line):
    now = time.thread_time()
    spent[line] += now - last[0]
    last[0] = now


def helper(rounds):
    for _ in range(rounds): pass  # fmt: skip  # noqa: E701


def work():
    for _ in range(4_000_000): pass  # fmt: skip  # noqa: E701
    lap(23)
    zlib.compress(DATA)  # Native code
    lap(25)
    helper(4_000_000)  # One call of a function
    lap(27)
    helper(12_000_000)  # And a longer one
    lap(29)


last[0] = time.thread_time()
work()
print(json.dumps(spent))
