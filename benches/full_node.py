"""What rocsys costs where no core is idle, so that the collector's time is the program's.

usage: full_node.py ROCSYS [BENCHMARK ...]
"""

import os
import resource
import statistics
from pathlib import Path

from commands import (
    CALLS,
    HERE,
    MPIRUN,
    TIME_ALL,
    Command,
    clock_ns,
    instrument,
    main,
    medians,
    melt,
    sample,
    seconds,
    show,
    whole_summary,
)


def one_core() -> None:
    pinned, program = ["taskset", "-c", str(max(os.sched_getaffinity(0)))], ["./calls", str(CALLS)]
    steps = f"uftrace record -d peer --no-libcall -P ^leaf$ ./calls {CALLS}; uftrace report -d peer"
    commands = [
        program,
        ["sh", "-ec", f"{steps}; rm -r peer"],
        instrument(*program, flags=f"{TIME_ALL} --trace off"),
        instrument(*program, flags=TIME_ALL),
    ]
    plain, *others = medians(3, *([*pinned, *command] for command in commands))
    whole_summary()
    peer, *own = [(it - plain) / CALLS * 1e9 for it in others]
    clock = statistics.median(clock_ns() for _ in range(5))
    for outputs, target, ns in zip(["profile", "timeline"], "47", own, strict=True):
        details = f"{ns:.0f} ns, {clock:.1f} ns; uftrace {peer:.0f} ns"
        show(f"a call on one core, {outputs} / two rdtsc", f"{ns / clock:.2f}", target, details)


def idle_core() -> None:
    program = ["./calls", str(4 * CALLS)]
    plain, own = medians(5, program, instrument(*program, flags=f"{TIME_ALL} --trace off"))
    whole_summary()
    ns, clock = (own - plain) / (4 * CALLS) * 1e9, statistics.median(clock_ns() for _ in range(5))
    show("a call beside an idle core / two rdtsc", f"{ns / clock:.2f}", "1.5", f"{ns:.0f} ns")


def all_cores() -> None:
    cores = len(os.sched_getaffinity(0))
    job = [*MPIRUN, str(cores), *melt(2 * cores)]
    plain, *own = medians(5, job, instrument(*job), sample(*job))
    for mode, target, time in zip(["traced", "sampled"], ["1.08", "1.04"], own, strict=True):
        details = f"{time:.2f} s, {plain:.2f} s"
        show(f"LAMMPS on {cores} ranks, {mode} / plain", f"{time / plain:.3f}", target, details)


def cpu_time() -> None:
    def cpu_seconds(command: Command) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        seconds(command)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    programs = HERE / "programs"
    for target, command in [
        ("1.10", ["/usr/bin/python3", str(programs / "calls.py")]),
        ("1.10", ["/usr/bin/perl", str(programs / "calls.pl")]),
        ("1.25", ["/usr/bin/sqlite3", ":memory:", f".read '{programs}/calls.sql'"]),
    ]:
        rounds = [(cpu_seconds(command), cpu_seconds(instrument(*command))) for _ in range(3)]
        plain, own = map(statistics.median, zip(*rounds, strict=True))
        details = f"{own:.2f} s, {plain:.2f} s"
        show(
            f"CPU time with {Path(command[0]).name} / plain", f"{own / plain:.3f}", target, details
        )


if __name__ == "__main__":
    main([one_core, idle_core, all_cores, cpu_time])
