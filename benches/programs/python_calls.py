"""Prints the nanoseconds of one call."""

import sys
import time


def leaf(number: int) -> int:
    return number + 1


def main(calls: int) -> None:
    start = time.perf_counter_ns()
    for number in range(calls):
        leaf(number)
    print((time.perf_counter_ns() - start) / calls)


main(int(sys.argv[1]))
