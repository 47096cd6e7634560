"""Runs rocsys under upstream's names."""

import tempfile
from pathlib import Path

from harness import ROCSYS, Run, run, session_directory

# What upstream's tests give every run, most of it in a config file.
COMMON = """
ROCPROFSYS_TRACE = ON
ROCPROFSYS_PROFILE = ON
ROCPROFSYS_USE_SAMPLING = ON
ROCPROFSYS_USE_PROCESS_SAMPLING = ON
ROCPROFSYS_SAMPLING_DELAY = 0.05
ROCPROFSYS_TIME_OUTPUT = OFF
ROCPROFSYS_USE_PID = OFF
ROCPROFSYS_DEFAULT_MIN_INSTRUCTIONS = 64
ROCPROFSYS_CI = ON
ROCPROFSYS_SAMPLING_GPUS = $env:HIP_VISIBLE_DEVICES
"""


def command(name):
    """`name` is a verb of rocprof-sys, or a whole name."""
    path = session_directory() / (
        name if name.startswith(("omni", "rocprof")) else f"rocprof-sys-{name}"
    )
    if not path.exists():
        path.symlink_to(ROCSYS)
    return path


def call(name, *words, status=0, **options):
    result = run(command(name), *words, **options)
    assert result.returncode == status, result.stderr
    return result


class Scenario(Run):
    def is_own(self, path):
        return path.stem.endswith((f"-{self.pid}", "-0")) or not path.stem[-1].isdigit()

    def table(self, stem="wall_clock"):
        """Each row as `label count@depth`."""
        lines = self.file(f"{stem}*.txt").read_text().splitlines()
        cells = [line[2:-2].split(" | ") for line in lines if ">>> " in line]
        label = lambda cell: cell.split(">>> ")[1].strip().removeprefix("|_")  # noqa: E731
        return [f"{label(row[0])} {int(row[1])}@{int(row[2])}" for row in cells]

    def counts(self, stem="wall_clock"):
        """Each row as `label count`."""
        return [row.rpartition("@")[0] for row in self.table(stem)]


def launch(way, program, *arguments, flags=(), settings="", launcher=(), losses=(), **options):
    """Runs a program under sample (S), rewritten (W), or instrumented at launch (R)."""
    directory = Path(tempfile.mkdtemp(dir=".")).absolute()
    config = directory.with_suffix(".cfg")
    config.write_text(f"{COMMON}ROCPROFSYS_OUTPUT_PATH = {directory}\n{settings}\n")
    variables = ["env", f"ROCPROFSYS_CONFIG_FILE={config}"]
    log = ""
    if way == "W":
        copy = Path(f"{Path(program).name}.inst").absolute()
        words = [command("instrument"), "-o", copy, "--print-dir", "lists", *flags, "--", program]
        rewriting = run(*variables, *words)
        assert rewriting.returncode == 0, rewriting.stderr
        program, log = copy, rewriting.stderr
    verb = {"S": "sample", "W": "run", "R": "instrument"}[way]
    words = [command(verb), *(flags if way == "R" else []), "--", program, *arguments]
    done = Scenario(directory, run(*variables, *launcher, *words, **options))
    assert done.status == 0, done.stderr
    assert set(done.summary["losses"]) <= set(losses)
    assert "no such setting" not in done.stderr
    done.log, done.root = log + done.stderr, Path(program).name
    return done
