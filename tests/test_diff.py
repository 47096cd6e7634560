"""Comparing runs."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browser import opened
from harness import ROCSYS, Outputs, build, instrument, output_of, run

RUNS = 6


def runs(name, program, *arguments):
    for _ in range(RUNS):
        output_of(ROCSYS, "instrument", "--output-path", name, "--", program, *arguments)


def test_a_planted_regression_is_first_and_fails_a_gate_that_equal_runs_pass():
    program = build("paced.c")
    runs("before", program)
    runs("again", program)
    runs("after", program, "20")
    gate = ["--fail-above", "10%", "--format", "json"]
    same, worse = (
        run(ROCSYS, "diff", "before", it, *gate, "-o", "diff.html") for it in ["again", "after"]
    )
    table = json.loads(worse.stdout)
    whole, first, *_ = table["rows"]
    assert (table["runs"], whole["name"]) == ([RUNS, RUNS], "[all]")
    # In this form, a miss on a busy machine is measured again.
    found = [
        first["percent"],
        first["name"] == "solve",
        first["verdict"] == "slower",
        worse.returncode,
        same.returncode,
    ]
    assert list(map(float, found)) == [
        pytest.approx(20, abs=3),
        *(pytest.approx(it, abs=0.1) for it in (1, 1, 3, 0)),
    ]
    assert "wall_clock of solve has grown by" in worse.stderr
    with opened("diff.html") as page:
        frames = (
            "[...document.querySelector('iframe').contentDocument.querySelectorAll('#frames g')]"
        )
        page.wait_for(f"{frames}.length")
        solve = f"{frames}.find(it => it.textContent.startsWith('solve'))"
        red, green, _ = page.value(
            f"{solve}.querySelector('rect').getAttribute('fill').match(/\\d+/g)"
        )
        assert int(red) > int(green) + 100

    listed = run(
        ROCSYS,
        "diff",
        *gate,
        "-o",
        "a.svg",
        *Path("before").iterdir(),
        "--",
        *Path("after").iterdir(),
    )
    assert json.loads(listed.stdout)["rows"][1]["change"] == pytest.approx(first["change"])
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
    assert "put -- between" in run(ROCSYS, "diff", "before", "again", "after").stderr


def test_upstreams_files_have_the_change_of_each_path():
    program = build("paced.c")
    before = instrument(program)
    after = instrument(program, "50", flags=["--diff-output", "--input-path", before.directory])
    totals = [
        {it["name"]: it["total_ns"] for it in Outputs(side.directory).summary["totals"]}
        for side in (before, after)
    ]
    (graph,) = after.json("wall_clock*.diff.json")["timemory"]["wall_clock"]["ranks"]
    changes = {it["prefix"].split("_")[-1]: it["entry"]["value"] for it in graph["graph"]}
    assert changes["solve"] == totals[1]["solve"] - totals[0]["solve"]
    assert "|_solve" in after.file("wall_clock*.diff.txt").read_text()
    single = run(ROCSYS, "diff", before.directory, after.directory, "--filter", "solve")
    assert "cannot tell a change from noise" in single.stderr
    assert "slower" in single.stdout
    assert (
        "cannot read 'absent'"
        in instrument(program, verb="sample", flags=["--profile-diff", "absent"]).stderr
    )
