"""What `--heap` and `--io` cost, beside heaptrack and strace. All processes share one core.

usage: resources.py ROCSYS [BENCHMARK ...]
"""

import os
from pathlib import Path

from commands import HERE, OUTPUT, Command, main, medians, melt, run, seconds, show, whole_summary

HEAPTRACK = ["heaptrack", "-o", "peer"]


def recorded(flags: str, *command: str) -> Command:
    return ["rocsys", "run", "--output-path", str(OUTPUT), *flags.split(), "--", *command]


def build() -> None:
    run(["c++", "-g", "-O2", str(HERE / "programs/allocations.cpp"), "-o", "allocations"])
    run(["cc", "-g", "-O2", str(HERE / "programs/writes.c"), "-o", "writes"])


def compare_heap(work: str, command: Command, target: str) -> tuple[float, float]:
    """Returns the seconds that rocsys adds, and those that heaptrack does."""
    plain, without, own = medians(5, command, recorded("", *command), recorded("--heap", *command))
    whole_summary()
    peer = seconds([*HEAPTRACK, *command])
    details = f"{plain:.2f} s; without the flag {without / plain:.3f}, heaptrack {peer / plain:.2f}"
    show(f"--heap on {work} / plain", f"{own / plain:.3f}", target, details)
    return own - plain, peer - plain


def heap() -> None:
    build()
    command = ["./allocations", "20000000"]
    own, peer = compare_heap("a map of strings", command, "1.10")
    show("its added time / heaptrack's", f"{own / peer:.3f}", "0.2", "")
    command = ["./allocations", "2000000"]
    plain, exact = medians(3, command, recorded("--heap-exact", *command))
    blocks = whole_summary()["heap"]["allocations"]
    details = f"{1e9 * plain / blocks:.0f} ns a block alone"
    show("--heap-exact on it / plain", f"{exact / plain:.2f}", "", details)
    compare_heap("LAMMPS", melt(5), "1.02")


def writes() -> None:
    """Two lengths of run leave the start and the end out."""
    build()
    counts = [200_000, 2_200_000]
    commands = [["./writes", str(it)] for it in counts]
    times = medians(7, *commands, *(recorded("--io", *it) for it in commands))
    assert whole_summary()["files"][0]["writes"] == counts[1]
    plain, own = (1e9 * (times[at + 1] - times[at]) / (counts[1] - counts[0]) for at in (0, 2))
    peer = seconds(["strace", "-c", "-o", "peer", "./writes", "200000"]) * 1e9 / 200_000
    details = f"{own - plain:.0f} ns, {plain:.0f} ns; strace adds {peer - plain:.0f} ns"
    show("added to a small write / the call", f"{(own - plain) / plain:.2f}", "0.2", details)


def memory() -> None:
    build()
    for flags, program in [("--heap-exact", "./allocations"), ("--io", "./writes")]:
        for count in [500_000, 5_000_000]:
            seconds(["time", "-f", "%M", "-o", "peak", *recorded(flags, program, str(count))])
            whole_summary()
            figure = f"{int(Path('peak').read_text()) / 1024:.1f} MiB"
            show(f"the collector, {flags}, {count:,} turns", figure, "no growth", "")


if __name__ == "__main__":
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    main([heap, writes, memory])
