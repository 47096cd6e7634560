"""What rocsys costs where no core is idle, so that the collector's time is the program's.

usage: full_node.py ROCSYS [BENCHMARK ...]
"""

import os
import re
import resource
import statistics
from pathlib import Path

from commands import (
    CALLS,
    HERE,
    MELT,
    MPIRUN,
    TIME_ALL,
    Command,
    clock_ns,
    instrument,
    main,
    medians,
    melt,
    run,
    sample,
    seconds,
    show,
    whole_summary,
)

PINNED = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]


def peers() -> dict[str, Command]:
    """Each records the calls of the leaf, and prints a profile of them."""
    source = str(HERE / "programs" / "calls.c")
    # Clang would remove the calls otherwise.
    xray = ["-fxray-instrument", "-fxray-instruction-threshold=1", "-Dnoipa=weak"]
    run(["clang", "-O2", *xray, source, "-o", "xrayed"])
    options = "patch_premain=true xray_mode=xray-basic xray_logfile_base=peer."
    steps = {
        "uftrace": f"uftrace record -d peer --no-libcall -P ^leaf$ ./calls {CALLS};"
        "uftrace report -d peer",
        "XRay": f"XRAY_OPTIONS='{options}' XRAY_BASIC_OPTIONS=func_duration_threshold_us=0"
        f" ./xrayed {CALLS}; llvm-xray account -m xrayed peer.*",
    }
    return {name: ["sh", "-ec", f"{it}; rm -r peer*"] for name, it in steps.items()}


def show_calls(work: str, added_ns: list[float], details: str) -> None:
    clock = statistics.median(clock_ns() for _ in range(5))
    for outputs, target, ns in zip(["profile", "timeline"], "47", added_ns, strict=True):
        times = f"{ns:.0f} ns, {clock:.1f} ns; {details}"
        show(f"{work} on one core, {outputs} / two rdtsc", f"{ns / clock:.2f}", target, times)


def with_and_without_timeline(program: Command) -> list[Command]:
    return [instrument(*program, flags=f"{TIME_ALL} --trace {it}") for it in ["off", "on"]]


def one_core() -> None:
    program, others = ["./calls", str(CALLS)], peers()
    commands = [program, *others.values(), *with_and_without_timeline(program)]
    plain, *times = medians(3, *([*PINNED, *command] for command in commands))
    whole_summary()
    added_ns = [(it - plain) / CALLS * 1e9 for it in times]
    details = ", ".join(f"{name} {ns:.0f} ns" for name, ns in zip(others, added_ns, strict=False))
    show_calls("a leaf call", added_ns[-2:], details)


def mixed_calls() -> None:
    """A loop of one leaf is played back in batches, which the calls of a real program are not."""
    program = ["/usr/bin/perl", "-e", "$h{sprintf '%x', $_ % 999}++ for 1 .. 200000"]
    commands = [program, *with_and_without_timeline(program)]
    plain, *times = medians(5, *([*PINNED, *command] for command in commands))
    calls = whole_summary()["calls"]["recorded"]
    show_calls("a call of perl", [(it - plain) / calls * 1e9 for it in times], f"{calls:,} calls")


def limit() -> None:
    """The default of 5%, for calls whose probes alone stay within it."""
    run(["cc", "-O2", str(HERE / "programs" / "lukewarm.c"), "-o", "lukewarm"])
    program = ["./lukewarm", "10000000"]
    plain, own = medians(3, [*PINNED, *program], [*PINNED, *instrument(*program)])
    estimate = whole_summary()["overhead"]["percent"]
    details = f"{own:.2f} s, {plain:.2f} s; {estimate:.1f}% estimated"
    show("the default limit on one core / plain", f"{own / plain:.3f}", "1.05", details)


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


def no_steps() -> None:
    Path("in.none").write_text(re.sub(r"(?m)^run\s+\d+", "run 0", MELT.read_text()))
    program = ["lmp", "-in", "in.none", "-log", "none"]
    plain, own = medians(21, program, instrument(*program))
    details = f"{own:.2f} s, {plain:.2f} s"
    show("added to LAMMPS with no steps", f"{1000 * (own - plain):.0f} ms", "60 ms", details)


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
    main([one_core, mixed_calls, idle_core, limit, all_cores, no_steps, cpu_time])
