"""The programs in `examples/`, built against an installed tree as their README says."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ROCSYS, ROOT, output_of, record, tree
from pythons import DEBIANS

REGIONS = tree("solve 1\n  step 50")
CELLS = 100_000


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    place = tmp_path_factory.mktemp("installed")
    output_of(ROCSYS, "install", "--prefix", place)
    return place


def build(language, prefix, command):
    shutil.copytree(ROOT / "examples" / language, ".", dirs_exist_ok=True)
    output_of("bash", "-ec", f"source {prefix}/share/rocsys/setup-env.sh; {command}")


def assert_has_cells(recorded):
    assert {name: it["cells"] for name, it in recorded.values.items()} == dict.fromkeys(
        ["solve", "step"], 50 * CELLS
    )
    assert recorded.annotations("step") == [{"cells": CELLS}] * 50
    frame = recorded.hatchet("cells").dataframe.set_index("name")
    assert frame["sum.cells (inc)"].to_dict() == {"solve": 50 * CELLS, "step": 50 * CELLS}
    assert frame["sum.cells"].to_dict() == {"solve": 0, "step": 50 * CELLS}
    assert "5,000,000  solve" in recorded.stderr
    flat = output_of(ROCSYS, "report", recorded.directory, "--view", "flat", "--component", "cells")
    assert "5,000,000" in flat


def test_c_with_cmake_and_a_component_of_its_own(prefix):
    build("c", prefix, "cmake -B build && cmake --build build")
    recorded = record("build/heat")
    assert recorded.calls() == REGIONS
    assert_has_cells(recorded)


def test_fortran_with_pkg_config_starts_without_a_search_path(prefix):
    build("fortran", prefix, "make")
    assert output_of("./heat", env={}).endswith(" degrees\n")
    recorded = record(Path("heat").absolute(), env={"HOME": os.environ["HOME"]})
    assert recorded.calls() == REGIONS
    assert recorded.annotations("solve") == [{"steps": 50}]


def test_rust_with_a_component_of_its_own():
    recorded = record(ROCSYS.with_name("heat"))
    assert recorded.calls() == REGIONS
    assert "5000000" in recorded.stdout
    assert_has_cells(recorded)


def test_python():
    script = ROOT / "examples/python/heat.py"
    recorded = record(DEBIANS, script, flags=["--use-python"])
    assert [recorded.totals[it] for it in ("solve", "step", "relax")] == [1, 50, 50]
