"""Counted functions keep their time, and the cost of recording is in a row of its own."""

import json
import re
from collections import Counter

import pytest
from harness import ROCSYS, TIME_ALL, Outputs, build, instrument, output_of
from kernel import require_events
from pytest import approx

CALLS = 10_000_000
NO_TIMELINE = ["--trace", "off"]


@pytest.fixture
def program():
    return build("counted.c", "-g")


def estimated(program, scenario, flags=(), **options):
    """The run, with the sums of what the program's own clock has found."""
    if "launcher" not in options:
        require_events("task-clock")
    traced = instrument(program, scenario, flags=[*NO_TIMELINE, *flags], **options)
    assert traced.status == 0, traced.stderr
    traced.clocked = Counter()
    for name, seconds in map(str.split, traced.stdout.splitlines()):
        traced.clocked[name] += float(seconds)
    return traced


def totals(outputs):
    return {row["name"]: row for row in outputs.summary["totals"]}


def paths(outputs):
    """The rows of the first process by their thread and path, without the thread's root."""
    rows, path = {}, []
    for row in outputs.json("wall_clock*.json")["timemory"]["wall_clock"]["ranks"][0]["graph"]:
        thread, label = re.match(r"\|(\d+)>>> *(?:\|_)?(.*)", row["prefix"]).groups()
        path[row["depth"] :] = [label]
        rows[int(thread), *path[1:]] = row
    return rows


def percent(times):
    return {name: 100 * time / sum(times.values()) for name, time in times.items()}


def assert_shares(traced, *others, key="self_ns"):
    """The functions that the program has timed have those shares, and the others have none."""
    truth = {**dict.fromkeys(others, 0), **traced.clocked}
    shares = percent({name: totals(traced)[name][key] for name in truth})
    assert shares == approx(percent(truth), abs=5)


def test_a_counted_function_is_on_top_and_every_output_marks_the_estimate(program):
    traced = estimated(program, "alone")
    assert_shares(traced, "driver")
    force, other = totals(traced)["force"], totals(traced)["other"]
    assert (force["calls"], force["estimated"], "estimated" in other) == (CALLS, True, False)
    assert re.search(r" ~\S+ \S+ +10,000,000  force \*\n", traced.stderr)
    assert (traced.summary["samples"], traced.summary["losses"]) == (None, {})
    assert not list(traced.directory.rglob("sampling*"))

    (path,) = (path for path in paths(traced) if path[-1] == "force")
    assert path[-2:] == ("driver", "force") and paths(traced)[path]["estimated"]
    (row,) = (row for row in traced.rows() if row["LABEL"].endswith("_force"))
    assert (row["COUNT"], row["ONLY COUNTED"]) == (str(CALLS), f"{force['counted_calls']} * ~")
    assert traced.profile_calls()[path[1:]] == CALLS
    flat = output_of(ROCSYS, "report", traced.directory, "--view", "flat", "--format", "json")
    assert {row["name"]: row["estimated"] for row in json.loads(flat)["rows"]}["force"]

    output_of(ROCSYS, "report", traced.directory, *NO_TIMELINE, "-o", "again")
    assert Outputs("again").summary == traced.summary


@pytest.mark.parametrize(
    ("scenario", "flags"),
    [
        ("in_threads", []),
        ("in_children", []),
        ("alone", ["-S"]),
        ("in_threads", ["--flight-recorder-mb", "0.02"]),
    ],
    ids=str,
)
def test_shares_are_true(program, scenario, flags):
    assert_shares(estimated(program, scenario, flags), "driver")


def test_the_timer_gives_the_samples_where_perf_is_refused(program):
    traced = estimated(program, "in_threads", launcher=[build("refusing.c"), "perf"])
    assert_shares(traced, "driver")
    assert traced.summary["samples"] is None


def test_calls_that_become_long_keep_their_time_and_the_caller_keeps_its_own(program):
    assert_shares(estimated(program, "growing"), "driver")


def test_a_wait_goes_to_the_function_that_waited(program):
    assert_shares(estimated(program, "blocked"))


def test_calls_lie_below_their_real_callers_and_the_tree_adds_up(program):
    traced = estimated(program, "nested")
    assert_shares(traced, key="total_ns")
    rows, nested = paths(traced), (0, "main", "nested")
    below = {path[len(nested) :] for path in rows if path[: len(nested)] == nested}
    assert below == {
        (),
        ("left",),
        ("left", "rare"),
        ("left", "force"),
        ("right",),
        ("right", "force"),
    }
    assert rows[*nested, "left", "rare"]["entry"]["laps"] == 100
    # Nothing tells how many of the counted calls each caller made.
    assert (
        rows[0, "[any caller]", "force"]["counted_calls"]
        == totals(traced)["force"]["counted_calls"]
    )
    assert traced.totals["force"] == CALLS
    own = {name: row["self_ns"] for name, row in totals(traced).items() if name != "[rocsys]"}
    assert sum(own.values()) == approx(totals(traced)["main"]["total_ns"], abs=10)


def test_the_cost_of_probes_is_in_its_own_row_and_the_timeline_keeps_its_times():
    traced = instrument(build("probed.c"), flags=TIME_ALL)
    call_ns, overhead, rows = float(traced.stdout), traced.summary["overhead"], totals(traced)
    assert call_ns / 1.5 < overhead["call_ns"] < call_ns * 1.5
    assert overhead["estimated_ns"] == rows["[rocsys]"]["self_ns"]
    assert overhead["estimated_ns"] > rows["tiny"]["calls"] * call_ns / 1.5
    ((main,),) = traced.query("SELECT dur FROM slice WHERE name = 'main'")
    assert main["dur"] == approx(rows["main"]["total_ns"] + rows["[rocsys]"]["self_ns"], abs=1000)
    assert all(0 <= row["self_ns"] <= row["total_ns"] for row in rows.values())
