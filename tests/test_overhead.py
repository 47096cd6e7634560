"""A function that costs too much to time is counted instead, and its count stays exact."""

import os

import pytest
from harness import ROCSYS, Outputs, build, instrument, output_of, record, rewrite, trace

CALLS = 10_000_000


@pytest.fixture
def program():
    return build("hot.c")


def counted(outputs):
    rows = outputs.summary["totals"]
    return {row["name"]: row["counted_calls"] for row in rows if "counted_calls" in row}


@pytest.mark.long(but=["gcc-O2"])
def test_a_hot_function_is_counted_and_every_output_says_so(toolchain):
    traced = trace(build("hot.c", toolchain=toolchain), "alone")
    rows = {row["name"]: row for row in traced.summary["totals"]}
    assert [rows[name]["calls"] for name in ("tiny", "caller", "slow")] == [CALLS, 1, 10]
    assert list(counted(traced)) == ["tiny"]
    timed = CALLS - counted(traced)["tiny"]
    assert 0 < timed < CALLS / 4
    assert rows["caller"]["total_ns"] == rows["caller"]["self_ns"] + rows["tiny"]["total_ns"]
    assert traced.query("SELECT count() AS n FROM slice WHERE name = 'tiny'") == [[{"n": timed}]]
    assert sum(int(row["COUNT"]) for row in traced.rows() if "tiny" in row["LABEL"]) == CALLS
    assert any(row["ONLY COUNTED"].startswith(f"{CALLS - timed} *") for row in traced.rows())
    assert f"{CALLS - timed:,} calls of 1 function were only counted" in traced.stderr
    assert traced.summary["overhead"]["estimated_ns"] > 0

    output_of(ROCSYS, "report", traced.directory, "-o", "again")
    assert Outputs("again").summary == traced.summary


@pytest.mark.parametrize("is_rewritten", [False, True], ids=["launched", "rewritten"])
@pytest.mark.parametrize(
    ("scenario", "name", "calls"),
    [
        ("in_threads", "tiny", 8 * CALLS),
        ("in_children", "tiny", 6 * CALLS),
        ("killed", "tiny", CALLS),
        ("recursive", "fibonacci", 11_405_773),
        ("jumping", "jumper", CALLS),
        ("interrupted", "tiny", 5 * CALLS),
        ("in_a_plugin", "library_leaf", 3 * CALLS + 3),
    ],
)
def test_counts_are_exact(program, scenario, name, calls, is_rewritten):
    library = build("library.c", "-shared", "-fPIC", name="library.so")
    verb, flags = "instrument", ["--trace", "off"]
    if is_rewritten:
        program, verb = rewrite(program), "run"
        rewrite(library).rename(library)
    traced = instrument(program, scenario, verb=verb, flags=flags)
    assert (traced.status, traced.summary["losses"]) == (-9 if scenario == "killed" else 0, {})
    assert traced.totals[name] == calls + int(traced.stdout or 0)
    # The stubs of a rewritten plugin go when it is closed, so they are never changed.
    is_always_timed = is_rewritten and scenario == "in_a_plugin"
    assert (counted(traced).get(name, 0) > calls / 2) != is_always_timed
    if scenario in ("recursive", "jumping"):
        (row,) = (row for row in traced.rows() if row["LABEL"].endswith("_slow"))
        assert row["DEPTH"] in ("2", "3"), "no timed call was left open"


@pytest.mark.parametrize(
    "flags", [["-I", "tiny"], ["-R", "tiny"], ["--max-overhead", "0"]], ids=str
)
def test_what_the_user_asks_for_is_always_timed(program, flags):
    traced = trace(program, "killed", flags=[*flags, "--trace", "off"])
    assert (traced.totals["tiny"], counted(traced)) == (CALLS, {})


def test_a_short_run_is_timed_whole():
    assert counted(record(rewrite(build("workload.c", "-fno-inline")))) == {}


@pytest.mark.alone
@pytest.mark.parametrize("cpus", [1, 2])
@pytest.mark.parametrize("verb", ["instrument", "sample"])
@pytest.mark.long(but=["sample-1", "instrument-2"])
def test_the_collectors_time_counts_only_where_no_cpu_is_idle(verb, cpus):
    allowed = sorted(os.sched_getaffinity(0))[:cpus]
    if len(allowed) < cpus:
        pytest.skip("this machine has one CPU")
    launcher = ["taskset", "--cpu-list", ",".join(map(str, allowed))]
    traced = instrument(build("lukewarm.c"), verb=verb, launcher=launcher)
    (calls, preempted_ns), overhead = map(int, traced.stdout.split()), traced.summary["overhead"]
    assert traced.status == 0
    if cpus == 1:
        assert 0 < overhead["collector_ns"] < min(overhead["estimated_ns"], 1.5 * preempted_ns)
    else:
        assert "collector_ns" not in overhead
    if verb == "instrument":
        assert traced.totals["work"] == calls
        assert counted(traced)["work"] > calls / 2 if cpus == 1 else counted(traced) == {}


@pytest.mark.long
def test_counts_in_sqlite_equal_those_of_a_run_without_a_limit():
    sql = """
        WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 100000)
        SELECT count(DISTINCT printf('%x', n * n)), max(upper(n || 'a')) FROM c;
    """
    limited, whole = (
        trace("/usr/bin/sqlite3", input=sql, flags=["--trace", "off", "--max-overhead", percent])
        for percent in "50"
    )
    assert len(counted(limited)) > 20
    assert limited.totals == whole.totals
