"""Formulas, `rocsys stat` and LIKWID's markers, on the events that every kernel counts."""

import csv
import json
import os
from pathlib import Path

import pytest
from harness import ROCSYS, Outputs, build, build_linked, instrument, output_of, record, run
from kernel import require_events
from parallel import OPEN_MPI
from pytest import approx  # noqa: PT013

TOUCHED = "touched [bytes] = 4096 * page-faults"
SQUARED = "squared = page-faults * page-faults / trip_count"


@pytest.fixture
def program():
    require_events("page-faults")
    return build_linked("metrics.c")


def reported(outputs, component, *flags):
    text = output_of(
        ROCSYS, "report", outputs.directory, "--component", component, "--format", "json", *flags
    )
    return {row["name"]: row["total"] for row in json.loads(text)["rows"]}


def test_a_metric_is_in_every_output_as_the_formula_of_the_totals(program):
    recorded = record(program, "uneven", flags=["--metric", TOUCHED, "--metric", SQUARED])
    step = recorded.values["step"]
    assert step["page-faults"] == approx(1000, abs=3)
    expected = {"touched": 4096 * step["page-faults"], "squared": step["page-faults"] ** 2 / 2}
    for name, value in expected.items():
        assert step[name] == reported(recorded, name)["step"] == value
    assert [it["squared"] for it in recorded.annotations("step")] == approx([1e4, 81e4], rel=0.07)
    (row,) = (it for it in recorded.rows("squared") if it["LABEL"].endswith("step"))
    assert float(row["SUM"]) == expected["squared"]
    assert len(recorded.hatchet("squared").dataframe.query("name == 'step'")) == 1
    assert "4.1 MB" in recorded.stderr


def test_a_formula_can_come_afterwards_and_use_the_programs_own_component(program):
    recorded = record(program, "uneven", flags=["--metric", TOUCHED])
    formula = ["--metric", "per_cell = touched / 4096 / cells", "--metric", "rate = cells/time"]
    assert reported(recorded, "per_cell", *formula)["step"] == approx(10, rel=0.01)
    output_of(ROCSYS, "report", recorded.directory, "-o", "again", *formula)
    step = Outputs("again").values["step"]
    assert step["per_cell"] == approx(10, rel=0.01)
    assert step["rate"] == approx(100 / step["elapsed"] * 1e9)
    for flags in [[], ["--view", "flat"]]:
        refused = run(ROCSYS, "report", recorded.directory, "--metric", "a = 1 / cell", *flags)
        assert refused.returncode != 0
        assert "character 5: the run has not measured 'cell'" in refused.stderr
        assert "are cells" in refused.stderr


def test_each_line_of_a_config_file_adds_a_formula(program):
    lines = [f"ROCSYS_METRIC = {TOUCHED}", "", "metric = kilo = TOUCHED/1024  # a remark"]
    Path("a.cfg").write_text("\r\n".join(lines))
    step = record(program, "uneven", flags=["-c", "a.cfg"]).values["step"]
    assert step["kilo"] == step["touched"] / 1024 == approx(4000, abs=12)


def test_a_ratio_over_ranks_is_that_of_their_totals(program):
    flags = ["-C", "page-faults", "--metric", SQUARED]
    job = OPEN_MPI.record(2, program, "uneven", flags=flags).succeeded()
    step = job.values["step"]
    assert step["page-faults"] == approx(4000, abs=6)
    assert step["squared"] == step["page-faults"] ** 2 / 4 == reported(job, "squared")["step"]
    assert step["page-faults_per_sec"] == approx(step["page-faults"] / step["elapsed"] * 1e9)
    later = job.merge("--metric", "twice = 2 * squared", verb="report")
    assert later.values["step"]["twice"] == 2 * step["squared"]
    refused = run(ROCSYS, "report", job.directory, "--metric", "a = nothing", "-o", "refused")
    assert (refused.returncode, refused.stderr.count("has not measured 'nothing'")) == (1, 1)


def test_functions_have_metrics_without_their_callees():
    require_events("page-faults")
    flags = ["-R", "^(outer|touch)$", "--metric", TOUCHED]
    traced = instrument(build_linked("known_work.c"), "functions", flags=flags)
    (group,) = traced.summary["metrics"]["groups"]
    found = {
        it["name"]: [it["self"]["touched"], it["total"]["touched"]] for it in group["functions"]
    }
    assert found == {"outer": [50 * 4096, 350 * 4096], "touch": [300 * 4096, 300 * 4096]}
    assert "204.8 kB  outer" in traced.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--metric", "a = cycles / instrutions"], ["character 10", "nearest are instructions"]),
        (["--metric", "a = (cycles"], ["character 8: a ) is missing"]),
        (["--metric", "cycles / 2"], ["NAME = EXPRESSION"]),
        (["--metric", "a [furlongs] = 1"], ["the units are count"]),
        (["--metric", "a = 1", "--metric", "A = 2"], ["'A' is the name of another"]),
        (["--metric", "cycles = 2 * time; wall_clock = 1"], ["'wall_clock' is the name of"]),
        (["--metrics", "FLOP_DP"], ["nearest are FLOPS_DP"]),
        (["-C", "cpu/event=0xc7,umsk=1/"], ["no field or event 'umsk'", "umask"]),
        (["-C", "cpu/event=0xc7,umask=256/"], ["'umask' takes a number of 8 bits"]),
        (["--metrics", "TMA", "--cpu-model", "zen9"], ["no processor 'zen9'"]),
    ],
)
@pytest.mark.parametrize("verb", ["sample", "stat"])
def test_a_mistake_is_refused_before_the_program_starts(verb, flags, words):
    refused = instrument("touch", "ran", flags=flags, verb=verb)
    assert (refused.status, os.path.exists("ran")) == (2, False)
    assert [word for word in words if word not in refused.stderr] == [], refused.stderr


def test_stat_counts_a_static_program_with_its_children_and_keeps_its_status(program):
    static = build("known_pages.c", "-static")
    script = f"{static} 3000; {static} 5000; exit 7"
    counted, idle = (
        instrument("sh", "-c", it, flags=["--metric", TOUCHED], verb="stat")
        for it in (script, script.replace("000", ""))
    )
    assert counted.status == 7
    pages = [it.summary["metrics"]["whole"]["values"]["touched"] / 4096 for it in (counted, idle)]
    assert pages[0] - pages[1] == approx(7992, abs=40)
    assert "Note" not in counted.stderr


def test_stat_works_with_no_flags():
    require_events("page-faults")
    counted = run(ROCSYS, "stat", "sh", "-c", "echo $LD_PRELOAD.")
    assert (counted.returncode, counted.stdout) == (0, ".\n")
    assert "page-faults" in counted.stderr


@pytest.mark.parametrize("is_outside", [False, True], ids=["inside", "outside"])
def test_stat_has_each_rank_and_all(program, is_outside):
    flags = ["--metric", "rate [per_second] = page-faults / time"]
    job = OPEN_MPI.record(2, program, "uneven", flags=flags, verb="stat", is_outside=is_outside)
    whole = job.succeeded().summary["metrics"]["whole"]
    first, second = (rank["values"] for rank in whole["ranks"])
    assert second["page-faults"] - first["page-faults"] == approx(2000, abs=30)
    faults = first["page-faults"] + second["page-faults"]
    assert whole["values"]["page-faults"] == faults
    assert whole["values"]["rate"] == approx(
        1e9 * faults / max(first["elapsed"], second["elapsed"])
    )
    assert "All" in next(line for line in job.stderr.splitlines() if "Rank 1" in line)
    assert job.summary["job"]["imbalance"] is None


@pytest.mark.parametrize("verb", ["run", "instrument"])
def test_likwids_markers_are_regions(verb):
    require_events("page-faults")
    program = build("likwid_markers.c", "-fopenmp", "-DLIKWID_PERFMON", "-llikwid")
    recorded = instrument(program, flags=["--metric", TOUCHED], verb=verb)
    assert (recorded.status, recorded.stdout) == (0, output_of(program))
    assert (recorded.totals["triad"], recorded.totals["last"]) == (6, 1)
    assert recorded.values["triad"]["touched"] == approx(3000 * 4096, rel=0.01)
    assert recorded.summary["losses"] == {}


def test_verify_is_right_about_what_this_machine_counts():
    require_events("page-faults")
    table = output_of(ROCSYS, "avail", "--verify", "--csv").splitlines()
    verdicts = {row["METRIC"]: row for row in csv.DictReader(table)}
    assert verdicts["page-faults"]["VERDICT"] == "right"
    assert all(row["VERDICT"] == "right" or row["REASON"] for row in verdicts.values())


def test_papi_6_starts_and_what_belongs_to_the_host_counts_once(program):
    papi = build("mock_papi.c", "-shared", "-fPIC")
    events = ["appio:::READS", "rapl:::PACKAGE_ENERGY:PACKAGE0", "nvml:::GPU:device_0:power"]
    flags = ["--papi-library", papi, "-C", *events]
    step = record(program, "uneven", flags=flags).values["step"]
    assert [step.get(event) for event in events] == [2, None, 250]
    job = OPEN_MPI.record(2, program, "busy", flags=flags).succeeded()
    assert job.summary["metrics"]["whole"]["values"][events[1]] == 5000


def test_what_was_only_counted_is_shown_with_the_caller_that_has_its_values():
    require_events("page-faults")
    traced = instrument(build_linked("metrics.c"), "brief_calls", flags=["--metric", TOUCHED])
    table = traced.stderr.split("Metrics of functions")[1].split("\n\n")[0].splitlines()[1:]
    assert [row.split("  ")[-1] for row in table] == ["brief_calls + its callees marked *", "main"]
    (group,) = traced.summary["metrics"]["groups"]
    (caller,) = (it for it in group["functions"] if it["name"] == "brief_calls")
    assert caller["counted_callees_ns"] > caller["self_ns"]


@pytest.mark.alone
@pytest.mark.parametrize("component", ["peak_rss", "thread_cpu_clock"])
@pytest.mark.long(but=["thread_cpu_clock"])
def test_the_time_of_readings_is_in_no_function(component):
    flags = ["-R", "^(brief|brief_calls)$", "--timemory-components", "wall_clock", component]
    traced = instrument(build_linked("metrics.c"), "brief_calls", flags=flags)
    times = {it["name"]: it["self_ns"] for it in traced.summary["totals"]}
    # Alone, the loop takes none of the time.
    assert times["brief"] > times["brief_calls"]


def test_stat_waits_for_children_that_outlive_the_program_or_says_that_it_has_not():
    require_events("page-faults")
    script = f"(sleep 0.3; {build('known_pages.c')} 20000) >&- 2>&- & exit 0"
    waited, hasty = (
        instrument("sh", "-c", script, flags=["--child-timeout", seconds], verb="stat")
        for seconds in ("30", "0")
    )
    values = waited.summary["metrics"]["whole"]["values"]
    assert (values["page-faults"] > 20000, values["elapsed"] > 0.3e9) == (True, True)
    assert ["left processes running" in it.stderr for it in (waited, hasty)] == [False, True]


def test_runs_of_stat_are_compared_and_can_fail_a_gate():
    require_events("page-faults")
    program, flags = build("known_pages.c"), ["--metric", TOUCHED]
    sides = [instrument(program, it, flags=flags, verb="stat") for it in ("1000", "3000")]
    words = [ROCSYS, "diff", *(it.directory for it in sides)]
    rows = json.loads(output_of(*words, "--format", "json"))["rows"]
    changes = {it["component"]: it["change"] for it in rows}
    assert changes["touched"] == 4096 * changes["page-faults"] == approx(2000 * 4096, rel=0.01)
    assert run(*words, "--component", "touched", "--fail-above", "5").returncode == 3
    touched = sides[0].summary["metrics"]["whole"]["values"]["touched"]
    assert reported(sides[0], "touched") == {"[whole run]": touched}


def test_a_later_formula_leaves_the_runs_settings_and_own_components_as_they_were(program):
    recorded = record(program, "uneven", flags=["--metric", "cells = 2 * page-faults"])
    assert recorded.values["step"]["own_cells"] == 100
    output_of(ROCSYS, "report", recorded.directory, "--metric", "half = cells / 2")
    again = record(program, "uneven", flags=["-c", recorded.file("metadata*.json")])
    assert again.values["step"]["cells"] == approx(2000, abs=6)


def test_formulas_in_files_are_lists_and_a_wrong_one_has_its_line(program):
    Path("a.json").write_text(json.dumps({"METRIC": ["a = max(1, page-faults)", "b = 2 * a"]}))
    step = record(program, "uneven", flags=["-c", "a.json", "a.json"]).values["step"]
    assert step["b"] == 2 * step["page-faults"]
    Path("b.cfg").write_text("METRIC = a = 1\nMETRIC = b = (a\n")
    refused = instrument("true", flags=["-c", "b.cfg"], verb="stat")
    assert (refused.status, "b.cfg, line 2" in refused.stderr) == (2, True), refused.stderr


@pytest.mark.usefixtures("perf")
def test_a_report_marks_a_sampled_metric_as_an_estimate(program):
    sampled = instrument(program, "alternating", flags=["--metric", TOUCHED], verb="sample")
    words = ["report", sampled.directory, "--component", "touched", "--format", "json"]
    rows = json.loads(output_of(ROCSYS, *words))["rows"]
    assert {(it["estimated"], "samples" in it) for it in rows} == {(True, True)}
