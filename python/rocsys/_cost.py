"""Measures what the hook adds to a call, which the profile then takes out of the functions' times.

It times the same loop without the hook and with it, in about half a millisecond.
"""

from __future__ import annotations

from time import perf_counter_ns

from . import _rocsys

CALLS = 100
ROUNDS = 15

plain_ns: list[float] = []


def callee(value: int) -> int:
    return value


def timed_callee(value: int) -> int:
    return value


def median(values: list[float]) -> float:
    return sorted(values)[len(values) // 2]


def call_ns() -> float:
    start_ns = perf_counter_ns()
    for value in range(CALLS):
        callee(value)
    return (perf_counter_ns() - start_ns) / CALLS


def inside_ns() -> float:
    timed_callee(0)
    return _rocsys.timed_call_ns()


def measure_plain() -> None:
    """For before the hook is first set."""
    if not plain_ns:
        plain_ns.extend(call_ns() for _ in range(2 * ROUNDS))
        # The interpreter takes some rounds to specialize the loop.
        del plain_ns[:ROUNDS]


def measure_hooked() -> bool:
    """Returns whether it could, which it cannot while another tool has the hook."""
    start_ns = perf_counter_ns()
    _rocsys.use_for_calibration(callee.__code__, False)
    _rocsys.use_for_calibration(timed_callee.__code__, True)
    added = max(0, median([call_ns() for _ in range(ROUNDS)]) - median(plain_ns))
    inside = min(added, median([inside_ns() for _ in range(ROUNDS)]))
    if inside:
        _rocsys.set_call_cost(inside, added - inside, perf_counter_ns() - start_ns)
    return bool(inside)
