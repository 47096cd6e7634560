"""What counting work costs beside callgrind, and the roofs beside likwid-bench.

usage: work.py ROCSYS [BENCHMARK ...]
"""

import os
import re
import shutil
import statistics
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
CALLGRIND = ["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out"]


def compare(work: str, command: Command, has_peer: bool) -> None:
    plain, counted = medians(5, command, instrument(*command, flags="--count-work"))
    whole_summary()
    peer = f", callgrind {seconds([*CALLGRIND, *command]) / plain:.0f}" if has_peer else ""
    show(f"{work} counted / plain", f"{counted / plain:.2f}", "1.5", f"{plain:.2f} s{peer}")


def lammps() -> None:
    command = melt(3)
    compare("LAMMPS", command, has_peer=True)
    compare("LAMMPS on 2 ranks", [*MPIRUN, "2", *command], has_peer=False)
    covered = instrument(*command, flags="-M coverage --coverage basic_block")
    loops = [re.findall(r"Loop time of (\S+)", run(it))[0] for it in [command, covered] * 3]
    plain, own = (statistics.median(map(float, loops[first::2])) for first in (0, 1))
    whole, whole_own = medians(3, command, covered)
    details = f"the whole command {whole_own / whole:.2f}"
    show("LAMMPS's loop with coverage / plain", f"{own / plain:.2f}", "1.5", details)


def dgemm() -> None:
    run(f"cc -O2 {PROGRAMS}/libraries.c -o libraries -lopenblas -lfftw3 -lm".split())
    for threads in [1, 2]:
        os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
        # Valgrind has no AVX-512.
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"
        compare(f"DGEMM on {threads}", ["./libraries", "dgemm", "2000", str(8 * threads)], False)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    short = ["./libraries", "dgemm", "1000", "1"]
    (plain,) = medians(3, short)
    show(
        "a short DGEMM under callgrind / plain",
        f"{seconds([*CALLGRIND, *short]) / plain:.0f}",
        "",
        "",
    )


def likwid(test: str, kilobytes: int, key: str) -> float:
    text = run(["likwid-bench", "-t", test, "-W", f"N:{kilobytes}kB:1"])
    return 1e6 * float(re.findall(rf"{key}:\s+(\S+)", text)[0])


def roofs() -> None:
    shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"], "rocsys/roofs"), ignore_errors=True)
    seconds(["rocsys", "roofline", "-o", str(OUTPUT), "--", "true"])
    (own,) = whole_summary()["code"]["roofs"]
    widths = ["avx_fma", "avx512_fma"][: len(own["flops_per_second"]) - 2]
    for width, rate in zip(widths, own["flops_per_second"][2:], strict=True):
        peer = likwid(f"peakflops_{width}", 16, "MFlops/s")
        show(f"peak, {width} / likwid-bench", f"{rate / peer:.2f}", "0.9-1.1", f"{rate / 1e9:.0f}")
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index[023]/size")
    first, second, third = sorted(int(it.read_text().strip("K\n")) for it in sizes)
    sets = [first // 2, min(second // 2, 8 * first), min(third // 2, 8 * second), 600_000]
    tests = [f"load_{widths[-1].removesuffix('_fma')}", f"stream_{widths[-1]}"]
    for kilobytes, rate in zip(sets, own["bytes_per_second"], strict=True):
        peer = max(likwid(test, kilobytes, "MByte/s") for test in tests)
        work = f"bandwidth at {kilobytes} kB / likwid-bench"
        show(work, f"{rate / peer:.2f}", "0.9-1.1", f"{rate / 1e9:.0f} GB/s")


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
