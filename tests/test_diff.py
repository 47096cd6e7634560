"""Comparing runs."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browser import opened
from harness import PROGRAMS, ROCSYS, Outputs, build, instrument, output_of, run
from parallel import OPEN_MPI

RUNS = 3


def runs(name, *command, flags=("--timemory-components", "thread_cpu_clock"), verb="instrument"):
    """Returns what each run printed."""
    words = [ROCSYS, verb, *flags, "--output-path", name, "--", *command]
    return [output_of(*words) for _ in range(RUNS)]


@pytest.mark.alone
def test_a_planted_regression_is_first_and_fails_a_gate_that_equal_runs_pass():
    # CPU time, which other programs on the machine do not stretch.
    programs = build("changed.c"), build("changed.c", "-DCHANGED", name="changed_more")
    seconds = [runs(*side) for side in zip(["before", "after"], programs, strict=True)]
    runs("again", programs[0])
    gate = ["--fail-above", "50%", "--component", "thread_cpu_clock", "--format", "json"]
    same, worse = (
        run(ROCSYS, "diff", "before", it, *gate, "-o", "diff.html") for it in ["again", "after"]
    )
    assert (same.returncode, worse.returncode) == (0, 3)
    table = json.loads(worse.stdout)
    whole, first, *_ = table["rows"]
    assert (table["runs"], whole["name"], first["name"]) == ([RUNS, RUNS], "[all]", "solve")
    means = [1e9 * sum(map(float, printed)) / RUNS for printed in seconds]
    assert [first["before"], first["after"]] == pytest.approx(means, rel=0.05)
    found = {it["name"]: (it["verdict"], it["cause"]) for it in table["rows"]}
    assert [found[name] for name in ["solve", "step", "new_way", "old_way"]] == [
        ("slower", "slower calls"),
        ("slower", "more calls"),
        ("new", None),
        ("gone", None),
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


@pytest.mark.parametrize("verb", ["sample", "instrument"])
@pytest.mark.long(but=["sample"])
def test_a_gate_goes_by_the_elapsed_time(verb):
    program = f"./{build('shares.c').name}"
    for scenario in ["parallel", "serial"]:
        runs(scenario, program, scenario, flags=[], verb=verb)
    slower = run(ROCSYS, "diff", "--fail-above", "5", "parallel", "serial")
    elapsed, before, after, *_ = slower.stdout.splitlines()
    assert (slower.returncode, elapsed.split()[0], elapsed.split()[-1]) == (3, "Elapsed", "slower")
    assert f"3 runs of `{program} parallel`" in before
    assert after.split()[1].startswith("serial")
    assert "the elapsed time has grown by" in slower.stderr

    faster = run(ROCSYS, "diff", "--fail-above", "5", "--format", "json", "serial", "parallel")
    table = json.loads(faster.stdout)
    assert (faster.returncode, table["rows"][0]) == (0, table["elapsed"])
    summaries = [json.loads(it.read_text()) for it in Path("serial").rglob("summary*.json")]
    durations = [it["processes"][0]["duration_ns"] for it in summaries]
    assert table["elapsed"]["before"] == pytest.approx(sum(durations) / RUNS)


def test_sampled_and_traced_runs_are_never_averaged():
    program = build("changed.c")
    for name, verb in [("old", "instrument"), ("new", "instrument"), ("new", "sample")]:
        output_of(ROCSYS, verb, "--output-path", name, "--", program)
    table = json.loads(output_of(ROCSYS, "diff", "--format", "json", "old", "new"))
    assert table["runs"] == [1, 1]
    assert [it for it in table["rows"] if it["calls_before"] != it["calls_after"]] == []
    assert "without 1 measured in another way" in output_of(ROCSYS, "diff", "old", "new")


def test_regions_and_loops_whose_lines_have_moved_are_the_same():
    source = (PROGRAMS / "changed.c").read_text()
    sides = []
    for top in ["", "/* A comment. */\n"]:
        Path("moved.c").write_text(top + source)
        sides.append(instrument(build(Path("moved.c").absolute(), "-g", "-fopenmp"), flags=["-l"]))
    moved = set(sides[0].totals) - set(sides[1].totals)
    assert {"ompt_parallel", "solve"} <= {label.split()[0] for label in moved}
    words = ["diff", "--format", "json", *(side.directory for side in sides)]
    rows = json.loads(output_of(ROCSYS, *words))["rows"]
    assert [it["name"] for it in rows if it["calls_before"] != it["calls_after"]] == []


def test_the_error_of_sampling_is_noise_even_in_single_runs():
    program = build("changed.c", "-DCHANGED")
    sides = [instrument(program, verb="sample").directory for _ in range(2)]
    words = [ROCSYS, "diff", "--component", "sampling_cpu_clock", *sides]
    rows = json.loads(output_of(*words, "--format", "json"))["rows"]
    assert {it["verdict"] for it in rows} <= {"noise", "same"}
    text = output_of(*words)
    assert [line.split()[-1] for line in text.splitlines() if "sampling_cpu" in line] == ["[all]"]
    assert f"{len(rows) - 1} row" in text
    assert output_of(*words, "--limit", "0").count("sampling_cpu") == len(rows)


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
    assert single.stdout.rstrip().endswith("solve")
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
