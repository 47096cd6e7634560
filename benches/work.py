"""What counting work costs beside callgrind, and the roofs beside likwid-bench.

usage: work.py ROCSYS [BENCHMARK ...]
"""

import os
import re
import shutil
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from commands import (
    HERE,
    MPIRUN,
    OUTPUT,
    Command,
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

PROGRAMS = HERE.parent / "tests/programs/work"
# A roof of rocsys is the best of these, so the peer gets the same.
TRIALS, TRIAL_SECONDS = 6, 0.02
# Two threads leave no core idle for the collector, and then neither does one.
ONE_CORE = ["taskset", "--cpu-list", "0"]
CALLGRIND = ["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out"]


def compare(
    work: str, command: Command, has_peer: bool = False, launcher: Sequence[str] = ()
) -> None:
    own = instrument(*command, flags="--count-work")
    plain, counted = medians(7, [*launcher, *command], [*launcher, *own])
    whole_summary()
    peer = f", callgrind {seconds([*CALLGRIND, *command]) / plain:.0f}" if has_peer else ""
    show(f"{work} counted / plain", f"{counted / plain:.2f}", "1.5", f"{plain:.2f} s{peer}")


def lammps() -> None:
    command = melt(3)
    compare("LAMMPS", command, has_peer=True)
    compare("LAMMPS on one core", command, launcher=ONE_CORE)
    covered = instrument(*command, flags="-M coverage --coverage basic_block")
    loops = [re.findall(r"Loop time of (\S+)", run(it))[0] for it in [command, covered] * 3]
    plain, own = (statistics.median(map(float, loops[first::2])) for first in (0, 1))
    whole, whole_own = medians(3, command, covered)
    details = f"the whole command {whole_own / whole:.2f}"
    show("LAMMPS's loop with coverage / plain", f"{own / plain:.2f}", "1.5", details)
    compare("LAMMPS on 2 ranks", [*MPIRUN, "2", *melt(5.6)])


def dgemm() -> None:
    run(f"cc -O2 {PROGRAMS}/libraries.c -o libraries -lopenblas -lfftw3 -lm".split())
    for threads in [1, 2]:
        os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
        # Valgrind has no AVX-512.
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"
        compare(f"DGEMM on {threads}", ["./libraries", "dgemm", "2000", str(8 * threads)])
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    compare("DGEMM on one core", ["./libraries", "dgemm", "2000", "8"], launcher=ONE_CORE)
    short = ["./libraries", "dgemm", "1000", "1"]
    (plain,) = medians(3, short)
    show(
        "a short DGEMM under callgrind / plain",
        f"{seconds([*CALLGRIND, *short]) / plain:.0f}",
        "",
        "",
    )


def likwid(test: str, kilobytes: int) -> Callable[[], float]:
    """Gives a function that runs one trial, about as short as those of rocsys."""

    def read(text: str, key: str) -> float:
        return float(re.findall(rf"(?m)^{key}:\s+(\S+)", text)[0])

    command = ["likwid-bench", "-t", test, "-W", f"N:{kilobytes}kB:1"]
    text, key = run(command), "MFlops/s" if "flops" in test else "MByte/s"
    rounds = max(10, round(TRIAL_SECONDS * read(text, "Iterations") / read(text, "Time")))
    return lambda: 1e6 * read(run([*command, "-i", str(rounds)]), key)


def own_roofs() -> list[float]:
    """The FLOP/s from 256 bits on, and then the bandwidths."""
    shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"], "rocsys/roofs"), ignore_errors=True)
    seconds(["rocsys", "roofline", "-o", str(OUTPUT), "--", "true"])
    (own,) = whole_summary()["code"]["roofs"]
    return [*own["flops_per_second"][2:], *own["bytes_per_second"]]


def roofs() -> None:
    """A shared host changes its speed for seconds on end, so the two sides take turns."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index[023]/size")
    first, second, third = sorted(int(it.read_text().strip("K\n")) for it in sizes)
    sets = [first // 2, min(second // 2, 8 * first), min(third // 2, 8 * second), 540_000]
    widths = ["avx", "avx512"][: len(own_roofs()) - len(sets)]
    peers = {f"FLOP/s with {it}": [likwid(f"peakflops_{it}_fma", 16)] for it in widths}
    for kilobytes in sets:
        tests = [f"load_{widths[-1]}", f"stream_{widths[-1]}_fma"]
        peers[f"bandwidth at {kilobytes} kB"] = [likwid(test, kilobytes) for test in tests]
    for place, (work, kernels) in enumerate(peers.items()):
        pairs = [(own_roofs()[place], max(trial() for trial in kernels * TRIALS)) for _ in range(5)]
        least, *_, most = ratios = sorted(own / peer for own, peer in pairs)
        details = (
            f"{least:.2f} to {most:.2f}; {statistics.median(it[0] for it in pairs) / 1e9:.0f} G/s"
        )
        show(f"{work} / likwid-bench", f"{statistics.median(ratios):.2f}", "0.9-1.1", details)


def findings() -> None:
    for name, flag in [("scalar", "-fno-tree-vectorize"), ("vector", "-march=native")]:
        run(["cc", "-g", "-O3", flag, str(PROGRAMS / "kernels.c"), "-o", name, "-pthread"])
    for kind, slow, mended in [
        ("scalar", "./scalar triad 1000 4000000", "./vector triad 1000 4000000"),
        ("memory-bound", "./vector triad 25000000 100", "./vector triad 25000 100000"),
    ]:
        before, after = medians(3, slow.split(), mended.split())
        for verb in [sample(), ["rocsys", "roofline", "-o", str(OUTPUT), "--"]]:
            seconds([*verb, *slow.split()])
            found = sum(it["seconds"] for it in whole_summary()["findings"] if it["kind"] == kind)
            ratio = f"{found / (before - after):.2f}"
            show(
                f"{kind} by {verb[1]} / the true saving",
                ratio,
                "",
                f"{before:.2f} s, {after:.2f} s",
            )


if __name__ == "__main__":
    main([lammps, dgemm, roofs, findings])
