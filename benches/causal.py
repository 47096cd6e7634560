"""Causal profiling beside Coz, against gains that are measured with a knob in the program.

usage: causal.py ROCSYS [BENCHMARK ...]
"""

import itertools
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from commands import HERE, run, show

SOURCE = HERE.parent / "tests" / "programs" / "causal.c"
# Each with its functions, the best first.
SCENARIOS = {
    "80:50": ["slow", "fast"],
    "100:80": ["slow", "fast"],
    "lock": ["inside", "outside"],
    "pipeline": ["transform", "store", "parse"],
}
SPEEDUPS = [10, 20, 30, 50]
SECONDS_FOR_A_FUNCTION = 12
RANKING = Path("rocsys-own-output/causal/experiments.ranking.json")
PROFILE = Path("profile.coz")

# The gain of each function at each speedup.
Gains = dict[tuple[str, int], float]


def round_time(*command: str) -> float:
    return float(run(list(command)).split()[-1])


def rounds(scenario: str, seconds: float) -> str:
    return str(round(seconds / round_time("./own", scenario, "60")))


def true_gains(scenario: str) -> Gains:
    def gain(function: str, speedup: int) -> float:
        knob = (function, str(speedup))
        pairs = [[round_time("./own", scenario, "60", *it) for it in (knob, ())] for _ in range(5)]
        return statistics.median(100 * (1 - short / plain) for short, plain in pairs)

    return {(it, speedup): gain(it, speedup) for it in SCENARIOS[scenario] for speedup in SPEEDUPS}


def own_points(scenario: str, count: str, *flags: str) -> list[tuple[str, int, float]]:
    run(["rocsys", "causal", "-r", "-p", "finish_round", *flags, "--", "./own", scenario, count])
    points = json.loads(RANKING.read_text())["points"]
    candidates = points[0]["candidates"] if points else []
    return [(it["name"], at["speedup"], at["gain"]) for it in candidates for at in it["curve"]]


def line_of(function: str) -> str:
    lines = [it.replace("SPIN", "WORK") for it in SOURCE.read_text().splitlines()]
    return f"{SOURCE}:{lines.index(f'WORK({function})') + 1}"


def run_coz(scenario: str, count: str, *flags: str) -> None:
    run(["coz", "run", "-o", str(PROFILE), *flags, "---", "./peer", scenario, count])


def coz_gains(scenario: str) -> Gains:
    """As its viewer has them, but with the baselines of all lines, so that none lacks one."""
    sums: dict[tuple[str, int], list[float]] = defaultdict(lambda: [0, 0])
    functions = {line_of(it): it for it in SCENARIOS[scenario]}
    pattern = r"selected=(\S+)\tspeedup=(\S+)\tduration=(\d+).*\n.*\tdelta=(\d+)"
    # The last experiment of a run goes on after the program has ended.
    runs = [re.findall(pattern, it)[:-1] for it in PROFILE.read_text().split("startup")]
    for line, fraction, duration, delta in itertools.chain(*runs):
        speedup = round(100 * float(fraction))
        total = sums[functions.get(line, line) if speedup else "", speedup]
        total[:] = total[0] + int(duration), total[1] + int(delta)
    PROFILE.unlink()
    periods = {key: time / visits for key, (time, visits) in sums.items() if visits}
    baseline = periods.pop(("", 0), None)
    return {key: 100 * (1 - it / baseline) for key, it in periods.items()} if baseline else {}


def accuracy() -> None:
    errors: dict[str, list[float]] = defaultdict(list)
    pool = ",".join(map(str, [0, *SPEEDUPS]))
    for scenario, functions in SCENARIOS.items():
        truth, count = true_gains(scenario), rounds(scenario, SECONDS_FOR_A_FUNCTION)
        share = str(int(count) // (len(SPEEDUPS) + 1))
        predicted: dict[str, Gains] = defaultdict(dict)
        for function in functions:
            for backend in ["perf", "timer"]:
                points = own_points(scenario, count, "-b", backend, "-s", pool, "-F", function)
                predicted[backend] |= {(name, speedup): gain for name, speedup, gain in points}
            for speedup in [0, *SPEEDUPS]:
                fixed = ["--fixed-line", line_of(function), "--fixed-speedup", str(speedup)]
                run_coz(scenario, share, *fixed)
        predicted["coz"] = coz_gains(scenario)
        for key, gain in truth.items():
            cells = [f"{name} {gains[key]:6.1f}" for name, gains in predicted.items()]
            print(f"  {scenario:9} {key[0]:10} {key[1]}%: true {gain:6.1f}", *cells, flush=True)
            for name, gains in predicted.items():
                errors[name].append(abs(gains[key] - gain))
    for name, all_errors in errors.items():
        figure = f"{statistics.mean(all_errors):.2f}"
        show(f"mean error in points, {name}", figure, "3, Coz", f"at most {max(all_errors):.1f}")


def limits() -> None:
    """Whole runs in line mode, in which another thread soon becomes the limit or only waits."""

    def predicted(function: str, speedup: int, *command: str) -> float:
        flags = ["-r", "-e", "-n", "5", "-s", "0", str(speedup), "-m", "line"]
        run(["rocsys", "causal", *flags, "-S", line_of(function), "--", *command])
        (path,) = Path().glob("rocsys-*-output/causal/experiments.ranking.json")
        (point,) = json.loads(path.read_text())["points"]
        shutil.rmtree(path.parent.parent)
        return float(point["candidates"][0]["curve"][0]["gain"])

    shutil.rmtree(RANKING.parent.parent, ignore_errors=True)
    for speedup in [10, 30, 50]:
        gain = predicted("long_spin", speedup, "./own", "clocked", "50")
        show(
            f"gain of {speedup}%, paced by CPU clocks", f"{gain:.1f}", f"{min(speedup, 20)} ± 3", ""
        )
    gain = predicted("slow", 50, "sh", "-c", "./own pool 300; true")
    show("gain of 50%, one busy thread", f"{gain:.1f}", "50 ± 3", "beside a shell and an idle one")


def own_first(scenario: str, count: str) -> str | None:
    own_points(scenario, count)
    for goal in json.loads(RANKING.read_text())["points"]:
        first = goal["candidates"][0]
        if any(at["speedup"] == goal["speedup"] and at["error"] for at in first["curve"]):
            return str(first["name"])
    return None


def coz_first(scenario: str, count: str) -> str | None:
    """By the slope of each curve, however few its points."""
    run_coz(scenario, count)
    curves = defaultdict(list)
    for (name, speedup), gain in coz_gains(scenario).items():
        curves[name].append((speedup, gain))
    slopes = {
        name: sum(x * y for x, y in points) / sum(x * x for x, _ in points)
        for name, points in curves.items()
    }
    return max(slopes, key=slopes.__getitem__, default=None)


def first_rank() -> None:
    """The shortest run, in seconds of the plain program, that is right four times in a row."""

    def needed(first: Callable[[str, str], str | None], scenario: str) -> float:
        for seconds in [1, 2, 4, 8, 16, 32]:
            count = rounds(scenario, seconds)
            if all(first(scenario, count) == SCENARIOS[scenario][0] for _ in range(4)):
                return seconds
        return float("inf")

    for scenario in ["80:50", "lock", "pipeline"]:
        own, peer = needed(own_first, scenario), needed(coz_first, scenario)
        show(f"first rank, {scenario} / Coz", f"{own / peer:.2f}", "1", f"{own} s, {peer} s")


def slowdown() -> None:
    own = ["rocsys", "causal", "-r", "-p", "finish_round", "-s", "0"]
    coz = ["coz", "run", "-o", "/dev/null", "--fixed-speedup", "0"]
    perf = ["perf", "record", "-q", "-e", "task-clock:u", "-c", "1000000", "-o", "/dev/null"]
    ways = {
        "plain": ["./own"],
        "own": [*own, "--", "./own"],
        "Coz": [*coz, "---", "./peer"],
        # These tell the cost of the interrupts from that of rocsys.
        "timer": [*own, "-b", "timer", "--", "./own"],
        "perf record": [*perf, "--", "./own"],
    }
    for scenario in ["80:50", "lock", "pipeline"]:
        count = rounds(scenario, 1)
        times = [{way: round_time(*ways[way], scenario, count) for way in ways} for _ in range(7)]
        ratios = {way: statistics.median(it[way] / it["plain"] for it in times) for way in ways}
        others = ", ".join(f"{way} {ratios[way]:.3f}" for way in ["Coz", "timer", "perf record"])
        show(f"zero speedup, {scenario} / plain", f"{ratios['own']:.3f}", "1.03", others)


def main() -> None:
    rocsys, *wanted = sys.argv[1:]
    os.environ["PATH"] = f"{Path(rocsys).absolute().parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        # Debian's Coz reads no other DWARF.
        compiler = [
            "cc",
            "-O2",
            "-gdwarf-4",
            "-gno-variable-location-views",
            "-pthread",
            str(SOURCE),
        ]
        run([*compiler, "-o", "own"])
        run([*compiler, "-DWITH_COZ", "-o", "peer", "-ldl"])
        for benchmark in [slowdown, limits, first_rank, accuracy]:
            if not wanted or benchmark.__name__ in wanted:
                benchmark()


if __name__ == "__main__":
    main()
