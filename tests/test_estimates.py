"""Counted functions keep their time, the cost of recording has a row, and a thread one number."""

import json
import os
import re
from collections import Counter

import pytest
from harness import ROCSYS, TIME_ALL, build, build_linked, instrument, output_of
from kernel import require_events
from parallel import OPEN_MPI

pytestmark = pytest.mark.alone

CALLS = 6_000_000
NO_TIMELINE = ["--trace", "off"]


@pytest.fixture
def program():
    return build("counted.c", "-g", "-fopenmp")


def estimated(program, scenario, flags=(), **options):
    if "launcher" not in options:
        require_events("task-clock")
    traced = instrument(program, scenario, flags=[*NO_TIMELINE, *flags], **options)
    assert traced.status == 0, traced.stderr
    return traced


def totals(outputs):
    return {row["name"]: row for row in outputs.summary["totals"]}


def paths(outputs):
    """The rows of each process by their thread and path, without the thread's root."""
    for file in outputs.directory.rglob("wall_clock*.json"):
        path = []
        for row in json.loads(file.read_text())["timemory"]["wall_clock"]["ranks"][0]["graph"]:
            thread, label = re.search(r"(\d+)>>> *(?:\|_)?(.*)", row["prefix"]).groups()
            path[row["depth"] :] = [label]
            yield (int(thread), *path[1:]), row


def assert_shares(traced, caller):
    """The caller and its callees have the shares of its time that the program has found."""
    clocked, profiled = Counter(), Counter()
    for name, seconds in map(str.split, traced.stdout.splitlines()):
        clocked[name] += float(seconds)
    for path, row in paths(traced):
        if path[-1] == caller:
            profiled[caller] += row["entry"]["value"]
        elif path[-2:-1] == (caller,):
            profiled[path[-1]] += row["entry"]["value"]
            profiled[caller] -= row["entry"]["value"]
    shares, truth = (
        {name: 100 * times[name] / times.total() for name in [caller, *clocked]}
        for times in (profiled, clocked)
    )
    assert shares == pytest.approx(truth, abs=5)


def test_a_counted_function_is_on_top_and_every_output_marks_the_estimate(program):
    traced = estimated(program, "driver")
    force = traced.summary["totals"][0]
    assert (force["name"], force["calls"], force["estimated"]) == ("force", CALLS, True)
    assert force["self_ns"] > 0.9 * totals(traced)["driver"]["total_ns"]
    assert "estimated" not in totals(traced)["main"]
    assert re.search(r" ~\S+ \S+ +6,000,000  force \*\n", traced.stderr)
    assert (traced.summary["samples"], traced.summary["losses"]) == (None, {})
    assert not list(traced.directory.rglob("sampling*"))

    assert dict(paths(traced))[0, "main", "driver", "force"]["estimated"]
    (row,) = (row for row in traced.rows() if row["LABEL"].endswith("_force"))
    assert (row["COUNT"], row["ONLY COUNTED"]) == (str(CALLS), f"{force['counted_calls']} * ~")
    assert traced.profile_calls()["main", "driver", "force"] == CALLS
    flat = output_of(ROCSYS, "report", traced.directory, "--view", "flat", "--format", "json")
    row = json.loads(flat)["rows"][0]
    assert (row["name"], row["estimated"], row["median"]) == ("force", True, None)


@pytest.mark.parametrize(
    ("scenario", "flags"),
    [
        ("growing", []),
        ("in_threads", []),
        ("in_children", []),
        ("alone", ["-S"]),
        ("in_threads", ["--flight-recorder-mb", "0.02"]),
    ],
    ids=str,
)
def test_a_counted_function_and_its_caller_have_their_true_shares(program, scenario, flags):
    assert_shares(estimated(program, scenario, flags), "caller")


def test_shares_stay_true_when_samples_become_rarer_on_a_full_node(program):
    require_events("task-clock")
    launcher = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    traced = estimated(program, "lasting", ["-v"], launcher=launcher)
    assert "samples are now 4 times rarer" in traced.stderr
    assert_shares(traced, "late_caller")


def test_a_function_of_one_instruction_keeps_its_time_and_its_caller_one_duration(program):
    alone, traced = float(output_of(program, "tight")), estimated(program, "tight")
    # The two runs may find the core at different speeds, so this is only a bound.
    assert totals(traced)["tight_loop"]["total_ns"] / 1e9 > alone / 3
    flat = output_of(ROCSYS, "report", traced.directory, "--view", "flat", "--format", "json")
    (row,) = (row for row in json.loads(flat)["rows"] if row["name"] == "tight_loop")
    assert [row["median"], row["max"]] == pytest.approx([row["total"]] * 2, rel=0.04)


def test_ranks_have_their_true_shares(program):
    traced = estimated(program, "alone", launcher=OPEN_MPI.launcher(2))
    assert_shares(traced, "caller")
    assert totals(traced)["force"]["estimated"]
    assert traced.summary["overhead"]["estimated_ns"] > totals(traced)["[rocsys]"]["self_ns"]


def test_the_timer_gives_the_samples_where_perf_is_refused(program):
    traced = estimated(program, "in_threads", launcher=[build("refusing.c"), "perf"])
    assert_shares(traced, "caller")
    assert traced.summary["samples"] is None


def test_that_timer_leaves_nothing_in_the_environment():
    traced = instrument("env", launcher=[build("refusing.c"), "perf"])
    assert "PATH=" in traced.stdout
    assert not re.search("^(LD_PRELOAD|_ROCSYS)", traced.stdout, re.MULTILINE)


def test_a_wait_goes_to_the_function_that_waited(program):
    assert_shares(estimated(program, "blocked"), "sleeper")


def test_calls_lie_below_their_real_callers_and_the_tree_adds_up(program):
    traced = estimated(program, "nested")
    assert_shares(traced, "both")
    rows = dict(paths(traced))
    below = {path[path.index("both") + 1 :]: row for path, row in rows.items() if "both" in path}
    expected = ["", "left", "left rare", "left force", "right", "right force"]
    assert set(map(" ".join, below)) == set(expected)
    assert below["left", "rare"]["entry"]["laps"] == 4
    # Nothing tells how many of the counted calls each caller made.
    force = totals(traced)["force"]
    assert rows[0, "[any caller]", "force"]["counted_calls"] == force["counted_calls"]
    assert force["calls"] == 3 * CALLS
    own = [row["self_ns"] for name, row in totals(traced).items() if name != "[rocsys]"]
    assert sum(own) == pytest.approx(totals(traced)["main"]["total_ns"], abs=20)


def test_a_parallel_region_lies_below_the_counted_function_that_opened_it(program):
    rows = paths(estimated(program, "parallel"))
    (path,) = (
        path for path, _ in rows if path[0] == 0 and str(path[-1]).startswith("ompt_parallel")
    )
    assert path[-2] == "open_region"


def test_the_cost_of_probes_is_in_its_own_row_and_the_timeline_keeps_its_times():
    traced = instrument(build("probed.c"), flags=TIME_ALL)
    call_ns, overhead, rows = float(traced.stdout), traced.summary["overhead"], totals(traced)
    assert call_ns / 1.5 < overhead["call_ns"] < call_ns * 1.5
    assert overhead["estimated_ns"] == rows["[rocsys]"]["self_ns"]
    assert overhead["estimated_ns"] > rows["tiny"]["calls"] * call_ns / 1.5
    ((main,),) = traced.query("SELECT dur FROM slice WHERE name = 'main'")
    assert main["dur"] == pytest.approx(
        rows["main"]["total_ns"] + rows["[rocsys]"]["self_ns"], abs=1000
    )
    assert all(0 <= row["self_ns"] <= row["total_ns"] for row in rows.values())


def test_the_overhead_of_sampling_is_the_cost_of_its_samples(program, backend):
    sampled = instrument(program, "driver", verb="sample")
    overhead, samples = sampled.summary["overhead"], sampled.summary["samples"]
    assert overhead["estimated_ns"] == overhead["sampling_ns"] > 100 * samples["count"]
    assert overhead["sampling_ns"] % samples["count"] == 0
    assert f"Overhead  about {overhead['percent']:.1f}%" in sampled.stderr


def test_a_loss_names_what_it_concerns():
    traced = instrument(build_linked("unmatched.c"))
    assert traced.summary["losses_in"] == {
        "exits-without-entry": {"migrant": 1},
        "pops-without-push": {"never pushed": 2},
    }
    lost = "2 pops-without-push (in never pushed), 1 exits-without-entry (in migrant)"
    assert f"Lost      {lost}\n" in traced.stderr


def test_a_thread_has_one_number_among_calls_and_samples():
    traced = instrument(build("late_worker.c"), flags=["-S", "--tids", "3"])
    for stem in ("wall_clock", "sampling_cpu_clock"):
        rows = [row["LABEL"] for row in traced.rows(stem) if row["LABEL"].endswith("_work")]
        assert [label.partition(">")[0] for label in rows] == ["|3"]
    for component in ("wall_clock", "sampling_cpu_clock"):
        words = ["--thread", "3", "--component", component, "--view", "flat"]
        assert " work\n" in output_of(ROCSYS, "report", traced.directory, *words)
