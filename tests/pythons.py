"""Runs scripts under `rocsys python`, with each kind of interpreter.

Tests import it before they name it as a plugin, hence PYTEST_DONT_REWRITE.
"""

from pathlib import Path

import pytest
from gpus import installed
from harness import PROGRAMS, ROOT, instrument
from sampling import sample, stacks

SCRIPTS = PROGRAMS / "python"
DEBIANS = Path("/usr/bin/python3")
OWN_FILES = ["-MR", str(SCRIPTS)]


@pytest.fixture(params=["3.9", "debian", "3.11", "3.15"])
def python(request, monkeypatch):
    """Debian's 3.11.2 is stripped, and would inline `__getitem__` in spite of an evaluator."""
    path = (
        DEBIANS
        if request.param == "debian"
        else installed(ROOT / ".pythons" / request.param) / "bin/python"
    )
    monkeypatch.setenv("ROCSYS_PYTHON_EXE", str(path))
    return path


@pytest.fixture
def debians_by_default(monkeypatch):
    monkeypatch.setenv("ROCSYS_PYTHON_EXE", str(DEBIANS))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def profile(script, *arguments, flags=(), status=0, **options):
    profiled = instrument(SCRIPTS / script, *arguments, flags=flags, verb="python", **options)
    assert (profiled.status, profiled.summary["losses"]) == (status, {}), profiled.stderr
    return profiled


def sample_script(script, flags=()):
    """Only nested imports may be both too deep for perf and too brief for the timer."""
    sampled = sample(SCRIPTS / script, verb="python", flags=["-S", *flags], losses=["stacks-cut"])
    cut = [path for path in stacks(sampled) if "[cut]" in path]
    assert not [path for path in cut if not any("mport" in frame for frame in path)]
    return sampled
