"""The error of each mode's shares, against the timers of programs that run alone.

usage: accuracy.py ROCSYS

Root would hide the faults that matter, so it runs rocsys as `nobody`.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping

from commands import HERE, OUTPUT, Command, instrument, output_file, perf, run, sample, show

PROGRAMS = HERE.parent / "tests" / "programs"
NATIVE = [
    *("arithmetic", "system_calls", "page_faults", "large_frames", "huge_frames", "fiber"),
    *("second_thread", "short_calls", "tiny_calls"),
]
PYTHON = ["mixed", "short_calls"]
ROUNDS = 3
NOBODY = 65534

Amounts = Mapping[str, float]


def shares(amounts: Amounts, names: list[str]) -> list[float]:
    whole = sum(amounts.get(name, 0) for name in names)
    return [100 * amounts.get(name, 0) / whole if whole else 0 for name in names]


def own_times(command: Command) -> Amounts:
    return {name: float(cpu) for name, cpu, _ in map(str.split, run(command).splitlines())}


def totals(command: Command) -> Amounts:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    run(command)
    summary = json.loads(output_file("summary*.json").read_text())
    if command[1] == "sample":
        return {it["name"]: it["total"] for it in summary["samples"]["functions"]}
    return {it["name"]: it["total_ns"] for it in summary["totals"]}


def totals_of_perf(command: Command) -> Amounts:
    run(perf(*command))
    samples = run(["perf", "script", "-i", "perf.data", "-F", "ip,sym"]).split("\n\n")
    frames = ({line.split()[1] for line in it.splitlines() if line.strip()} for it in samples)
    return Counter(name for names in frames for name in names)


def compare(
    title: str, target: str, commands: list[Command], measure: Callable[[Command], Amounts]
) -> None:
    errors = []
    for command in commands * ROUNDS:
        own, measured = own_times(command), measure(command)
        for name, true, found in zip(
            own, *(shares(it, list(own)) for it in (own, measured)), strict=True
        ):
            errors.append((abs(found - true), f"{name} of {command[-1]}"))
    (worst, place), mean = max(errors), statistics.mean(error for error, _ in errors)
    show(f"error of a share, {title}", f"{mean:.1f} points", target, f"worst {worst:.1f}: {place}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(sys.argv[1], scratch)
        shutil.copy(PROGRAMS / "self_timed.py", scratch)
        os.chdir(scratch)
        run(["cc", "-O2", "-g", str(PROGRAMS / "self_timed.c"), "-o", "self_timed", "-lm"])
        os.environ.update(PATH=f"{scratch}:/usr/local/bin:/usr/bin:/bin", HOME=scratch)
        native = [["./self_timed", scenario] for scenario in NATIVE]
        if os.geteuid() == 0:
            compare("perf record as root", "", native, totals_of_perf)
            os.remove("perf.data")
            run(["chown", "-R", f"{NOBODY}:{NOBODY}", scratch])
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        scripts = [["python3", "self_timed.py", scenario] for scenario in PYTHON]
        python = ["rocsys", "python", "--output-path", str(OUTPUT), "--"]
        compare("rocsys --", "5", native, lambda it: totals(sample(*it)))
        compare("rocsys instrument --", "5", native, lambda it: totals(instrument(*it)))
        compare("rocsys python --", "5", scripts, lambda it: totals([*python, *it[1:]]))
        try:
            compare("perf record", "", native, totals_of_perf)
        except subprocess.CalledProcessError as error:
            show(
                "error of a share, perf record", "refused", "", " ".join(error.stderr.split()[:12])
            )


if __name__ == "__main__":
    main()
