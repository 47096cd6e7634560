"""Samples programs, and reads the sampled profiles."""

from collections import Counter

import pytest
from harness import instrument
from kernel import require_events


def require_perf():
    require_events("task-clock")


def sample(*command, flags=(), verb="sample", losses=(), **options):
    """Samples a command that succeeds, with no losses but of these kinds."""
    sampled = instrument(*command, flags=flags, verb=verb, **options)
    assert sampled.status == 0, sampled.stderr
    assert set(sampled.summary["losses"]) <= set(losses), sampled.stderr
    return sampled


def stacks(outputs, stem="sampling_cpu_clock", pid=None, threads=None):
    """The amount of each stack itself, from the tree that Hatchet reads."""
    pid = pid or outputs.summary["processes"][0]["pid"]
    component = outputs.json(f"{stem}-{pid}.json")["timemory"][stem]
    amounts, pending = Counter(), [((), component.get("graph", component.get("mpi"))[0][0])]
    while pending:
        path, entry = pending.pop()
        if threads is None or entry["node"]["tid"][0] in threads:
            amounts[path] += entry["node"]["exclusive"]["stats"]["sum"]
        pending += [((*path, child["node"]["prefix"]), child) for child in entry["children"]]
    return +amounts


def own_timers(outputs):
    """The seconds that the program has printed for each name, one on a line."""
    lines = map(str.split, outputs.stdout.splitlines())
    return {name: float(seconds) for name, seconds in lines}


def within(amounts, *names):
    """The amount of the stacks that have all these frames."""
    return sum(amount for path, amount in amounts.items() if set(names) <= set(path))


def sampled_threads(outputs):
    return {int(row["LABEL"][1:].split(">")[0]) for row in outputs.rows("sampling_cpu_clock")}


def about(seconds):
    """For CPU time that the program has measured itself, or has spent by its own CPU clock."""
    return pytest.approx(seconds, rel=0.1)
