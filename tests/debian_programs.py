"""Runs Debian's programs alone and instrumented, and tells where the two differ.

usage: debian_programs.py --packages | [PATTERN]
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

from harness import ROCSYS, TESTS, Outputs, run
from ordinary_user import keep_tools, without_root

SWEEP = TESTS / "sweep"
MODES = {"calls": [], "work": ["--count-work"], "resources": ["--heap", "--io"]}
OTHER_STATUSES = {"false": [1], "diff": [1], "cmp": [1], "shellcheck": [1], "minisat": [10]}


@dataclass(frozen=True)
class Command:
    package: str
    line: str
    is_in_sample: bool

    @property
    def statuses(self):
        """A command that fails alone would show little."""
        return OTHER_STATUSES.get(self.line.split()[0], [0])

    def __str__(self):
        return self.line[:40]


def commands():
    lines = (SWEEP / "commands.txt").read_text().splitlines()
    rows = (re.fullmatch(r"(\+ )?([^#\s]+) (.*)", line) for line in lines)
    return [Command(row[2], row[3], bool(row[1])) for row in rows if row]


def run_afresh(words, scratch):
    """Both runs have the same directory, whose path a program may print."""
    shutil.rmtree(scratch / "work", ignore_errors=True)
    shutil.copytree(SWEEP / "files", scratch / "work", copy_function=shutil.copyfile)
    with open(scratch / "work" / "words") as words_file:
        return run(*words, cwd=scratch / "work", stdin=words_file, errors="replace")


def examine(command, scratch, flags):
    """Returns the harm that was done, if any, and what rocsys says that it lost."""
    words, outputs = shlex.split(command.line), Outputs(scratch / "output")
    alone = run_afresh(words, scratch)
    if alone.returncode not in command.statuses:
        return f"it fails alone, with {alone.returncode}: {alone.stderr[:200]}", {}
    try:
        instrument = [ROCSYS, "instrument", "--output-path", outputs.directory, *flags, "--"]
        traced = run_afresh([*instrument, *words], scratch)
    except subprocess.TimeoutExpired:
        return "it did not end", {}
    if not list(outputs.directory.rglob("summary*.json")):
        # The program has not been run, so it has not been harmed.
        is_refused = not traced.stdout and traced.stderr.startswith("rocsys: cannot trace")
        return None if is_refused else f"no outputs: {traced.stderr[-300:]}", {"refused": 1}
    if (traced.returncode, traced.stdout) != (alone.returncode, alone.stdout):
        results = (f"{it.returncode} {it.stdout[:200]!r}" for it in (traced, alone))
        return f"{' instead of '.join(results)}: {traced.stderr[:400]}", {}
    if alone.stderr not in traced.stderr or "panicked" in traced.stderr:
        return f"it said {traced.stderr[:400]!r} instead of {alone.stderr[:400]!r}", {}
    # Counting work also samples, and a sample's copy of the stack cannot hold every frame.
    return None, {it: n for it, n in outputs.summary["losses"].items() if it != "stacks-cut"}


def report(command, flags):
    with tempfile.TemporaryDirectory() as scratch:
        harm, losses = examine(command, Path(scratch), flags)
    if harm or losses:
        outcome = f"HARM {harm}" if harm else f"lost {losses}"
        print(command.line, *flags, f"\n    {outcome}", flush=True)
    return harm is not None


def main(pattern=""):
    if pattern == "--packages":
        return print(*{it.package for it in commands()})
    chosen = [it for it in commands() if re.search(pattern, f"{it.package} {it.line}")]
    keep_tools()
    with without_root(), tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            harmed = sum(sum(pool.map(report, chosen, repeat(flags))) for flags in MODES.values())
    print(f"{len(chosen)} commands in {len(MODES)} modes, with {harmed} runs harmed")
    return 1 if harmed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
