"""Comparing runs."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browser import opened
from harness import ROCSYS, Outputs, build, instrument, output_of, run
from parallel import OPEN_MPI

RUNS = 6


def runs(name, program, *arguments):
    flags = ["--timemory-components", "thread_cpu_clock", "--output-path", name]
    for _ in range(RUNS):
        output_of(ROCSYS, "instrument", *flags, "--", program, *arguments)


def test_a_planted_regression_is_first_and_fails_a_gate_that_equal_runs_pass():
    # CPU time, which other programs on the machine do not stretch.
    program = build("paced.c", "-DCLOCK=CLOCK_THREAD_CPUTIME_ID")
    runs("before", program)
    runs("again", program)
    runs("after", program, "20")
    gate = ["--fail-above", "10%", "--component", "thread_cpu_clock", "--format", "json"]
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
    assert "thread_cpu_clock of solve has grown by" in worse.stderr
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


def test_a_gate_does_not_pass_what_it_cannot_see():
    job = (
        OPEN_MPI.record(2, OPEN_MPI.build(), "counts").succeeded().file("recording-0.rocsys").parent
    )
    shutil.copytree(job, "less")
    Path("less/recording-1.rocsys").write_bytes(b"")
    shutil.copytree(job, "cut")
    os.truncate("cut/recording-1.rocsys", Path("cut/recording-1.rocsys").stat().st_size - 9)
    gate = [ROCSYS, "diff", "--fail-above", "1e9", job]
    assert run(*gate, job).returncode == 0
    for words, cause in [
        (["less"], "lack ranks"),
        (["cut"], "incomplete"),
        ([job, "--filter", "nosuch"], "matches no"),
    ]:
        result = run(*gate, *words)
        assert (result.returncode, cause in result.stderr.splitlines()[-1]) == (1, True)
    shown = run(ROCSYS, "report", "less", "-n", "1")
    assert (shown.returncode, "only 1 of the job's 2 ranks" in shown.stderr) == (0, True)


def test_the_sum_counts_each_sample_once():
    sampled = instrument(build("compat.c"), "fibonacci", verb="sample", flags=["--cputime"])
    words = ["--format", "json", "--component", "sampling_cpu_clock"]
    rows = json.loads(output_of(ROCSYS, "diff", *words, sampled.directory, sampled.directory))[
        "rows"
    ]
    roots = [int(row["COUNT"]) for row in sampled.rows("sampling_cpu_clock") if row["DEPTH"] == "0"]
    assert (rows[0]["name"], rows[0]["calls_before"]) == ("[all]", sum(roots))


def test_the_latest_run_is_not_the_latest_copy():
    for name, scenario in [("b", "callers"), ("a", "forks")]:
        output_of(
            ROCSYS, "instrument", "--output-path", f"runs/{name}", "--", build("compat.c"), scenario
        )
    for path in Path("runs/b").rglob("*.rocsys"):
        path.touch()
    assert "fib" in output_of(ROCSYS, "report", "runs", "--view", "flat")
