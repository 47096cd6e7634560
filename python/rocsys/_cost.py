"""Measures what the hook adds to a call, which the profile then takes out of the functions' times.

It times one loop without the hook and with it. A core's speed changes with its clock and with the
load on its sibling, so the hook has the loop timed again as the calls go on.
"""

from __future__ import annotations

from time import perf_counter_ns

from . import _rocsys

# Most rounds must be free of page faults, which only the first use of the thread's ring has.
CALLS = 32
FIRST_ROUNDS, LATER_ROUNDS = 31, 7


class Measured:
    plain_ns = 0.0
    hooked_ns = 0.0
    # Of a call with the hook: the share that is the hook's, and that within the call.
    added = 0.0
    inside = 0.0


def callee(value: int) -> int:
    return value


def timed_callee(value: int) -> int:
    return value


def median(values: list[int]) -> float:
    return sorted(values)[len(values) // 2]


def round_ns() -> int:
    start_ns = perf_counter_ns()
    for value in range(CALLS):
        callee(value)
    return perf_counter_ns() - start_ns


def call_ns(rounds: int) -> float:
    """The mean has the misses of caches that all calls share in, but leaves out interruptions."""
    times = [round_ns() for _ in range(rounds)]
    limit = 1.3 * median(times)
    usual = [it for it in times if it <= limit]
    return sum(usual) / len(usual) / CALLS


def inside_ns() -> int:
    timed_callee(0)
    return _rocsys.timed_call_ns()


def measure_plain() -> None:
    """For before the hook is first set."""
    if not Measured.plain_ns:
        # The interpreter takes some rounds to specialize the loop.
        call_ns(FIRST_ROUNDS)
        Measured.plain_ns = call_ns(FIRST_ROUNDS)


def report(start_ns: int) -> None:
    inside, added = (Measured.hooked_ns * it for it in (Measured.inside, Measured.added))
    _rocsys.set_call_cost(inside, added - inside, perf_counter_ns() - start_ns)


def measure_hooked() -> bool:
    """Returns whether it could, which it cannot while another tool has the hook."""
    start_ns = perf_counter_ns()
    _rocsys.use_for_calibration(callee.__code__, False)
    _rocsys.use_for_calibration(timed_callee.__code__, True)
    inside = median([inside_ns() for _ in range(FIRST_ROUNDS)])
    if inside:
        Measured.hooked_ns = call_ns(FIRST_ROUNDS)
        Measured.added = max(0, 1 - Measured.plain_ns / Measured.hooked_ns)
        Measured.inside = min(Measured.added, inside / Measured.hooked_ns)
        report(start_ns)
        _rocsys.measure_again_with(measure_again)
    return bool(inside)


def measure_again() -> None:
    start_ns = perf_counter_ns()
    _rocsys.use_for_calibration(callee.__code__, False)
    Measured.hooked_ns = (Measured.hooked_ns + call_ns(LATER_ROUNDS)) / 2
    report(start_ns)
