"""Measures what the hook adds to a call, which the profile then takes out of the functions' times.

It times a loop of calls without the hook and with it. A core's speed changes with its clock and
with the load on its sibling, so the hook has the loop timed again as the calls go on.
"""

from __future__ import annotations

from time import perf_counter_ns

from . import _rocsys

# Most rounds must be free of page faults, which only the first use of the thread's ring has.
CALLS = 32
FIRST_ROUNDS, LATER_ROUNDS = 31, 7


class Measured:
    # A call without the hook, over a turn of a loop without calls, which tells the core's speed.
    plain = 0.0
    added_ns = 0.0
    # The share of that which lies within the call.
    inside = 0.0


def callee(value: int) -> int:
    return value


def timed_callee(value: int) -> int:
    return value


def median(values: list[int]) -> float:
    return sorted(values)[len(values) // 2]


def round_ns() -> tuple[int, int]:
    """The time of some calls, and that of a loop which the hook does not slow."""
    start_ns = perf_counter_ns()
    for value in range(CALLS):
        callee(value)
    middle_ns = perf_counter_ns()
    for value in range(CALLS):
        _ = value + value + value
    return middle_ns - start_ns, perf_counter_ns() - middle_ns


def usual(times: list[int]) -> float:
    """The mean has the cache misses that all calls share in, but leaves out interruptions."""
    limit = 1.3 * median(times)
    kept = [it for it in times if it <= limit]
    return sum(kept) / len(kept)


def call_and_turn_ns(rounds: int) -> list[float]:
    times = [round_ns() for _ in range(rounds)]
    return [usual([it[side] for it in times]) / CALLS for side in (0, 1)]


def added_ns(rounds: int) -> float:
    call_ns, turn_ns = call_and_turn_ns(rounds)
    return max(1, call_ns - Measured.plain * turn_ns)


def inside_ns() -> int:
    timed_callee(0)
    return _rocsys.timed_call_ns()


def measure_plain() -> None:
    """For before the hook is first set."""
    if not Measured.plain:
        # The interpreter takes some rounds to specialize the loop.
        call_and_turn_ns(FIRST_ROUNDS)
        call_ns, turn_ns = call_and_turn_ns(FIRST_ROUNDS)
        Measured.plain = call_ns / max(turn_ns, 1)


def report(start_ns: int) -> None:
    inside = Measured.added_ns * Measured.inside
    _rocsys.set_call_cost(inside, Measured.added_ns - inside, perf_counter_ns() - start_ns)


def measure_hooked() -> bool:
    """Returns whether it could, which it cannot while another tool has the hook."""
    start_ns = perf_counter_ns()
    _rocsys.use_for_calibration(callee.__code__, False)
    _rocsys.use_for_calibration(timed_callee.__code__, True)
    inside = median([inside_ns() for _ in range(FIRST_ROUNDS)])
    if inside:
        Measured.added_ns = added_ns(FIRST_ROUNDS)
        Measured.inside = min(1, inside / Measured.added_ns)
        report(start_ns)
        _rocsys.measure_again_with(measure_again)
    return bool(inside)


def measure_again() -> None:
    start_ns = perf_counter_ns()
    _rocsys.use_for_calibration(callee.__code__, False)
    Measured.added_ns = (Measured.added_ns + added_ns(LATER_ROUNDS)) / 2
    report(start_ns)
