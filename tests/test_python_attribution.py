"""Under `rocsys python`, time goes to the function, the line or the coroutine that spent it."""

import json
import re

import pytest
from harness import ROCSYS, output_of, tree
from pytest import approx  # noqa: PT013
from pythons import OWN_FILES, SCRIPTS, profile, sample_script
from sampling import about, stacks, within

pytest_plugins = ["pythons"]
pytestmark = pytest.mark.usefixtures("debians_by_default")


def totals_of(outputs):
    return {row["name"]: row for row in outputs.summary["totals"]}


@pytest.mark.alone
def test_the_top_level_a_lambda_and_a_generator_expression_have_their_own_time(python):
    profiled = profile("toplevel.py")
    totals = totals_of(profiled)
    own = [totals[name]["self_ns"] / 1e9 for name in ("<module>", "<lambda>", "<genexpr>")]
    expected = [float(word) for word in profiled.stdout.split()]
    assert own == approx(expected, abs=0.05 * sum(expected))


def test_functions_of_one_name_have_rows_of_their_own(python):
    assert profile("samename.py", flags=["-MR", "samename|plain|<string>"]).totals.items() >= {
        # The worker's call has the same label, though it has no namesake there.
        ("Mesh.update", 2),
        ("Solver.update", 2),
        ("<lambda> (samename.py:42)", 3),
        ("<lambda> (samename.py:42#2)", 4),
        ("fib (samename.py)", 5),
        ("fib (plain.py)", 1),
        ("alone", 6),
        ("assemble (samename.py)", 7),
        ("assemble", 1),
        ("Point.__init__", 8),
        ("Edge.__init__", 9),
        ("<module> (samename.py)", 1),
        ("<module> (plain.py)", 1),
    }


def test_upstreams_names_keep_upstreams_labels():
    totals = profile("samename.py", flags=["--defaults", "rocprofsys", *OWN_FILES]).totals
    assert (totals["update"], totals["fib"]) == (4, 6)


@pytest.mark.parametrize("python", ["3.11"], indirect=True)
def test_each_greenlet_has_its_own_calls(python, perf):
    profiled = sample_script("greenlets.py", flags=["-R", "_task|crunch|forgotten|pair"])
    assert profiled.profile_calls() == tree("""
        pthread_create 1
        pair 2
        idle_task 2
        busy_task 2
          crunch 2
        forgotten 2000
    """)
    assert profiled.summary["calls"]["unfinished"] == 0
    totals, seconds = totals_of(profiled), sum(map(float, profiled.stdout.split()))
    assert totals["busy_task"]["total_ns"] / 1e9 == about(seconds)
    assert totals["idle_task"]["total_ns"] / 1e9 < 0.1 * seconds
    running = stacks(profiled)
    assert within(running, "busy_task", "crunch") == within(running, "crunch") > 0.1
    assert within(running, "idle_task", "crunch") == 0


@pytest.mark.parametrize(
    ("python", "flags"),
    [("3.9", []), ("debian", []), ("3.15", []), ("3.9", ["-a"]), ("3.11", ["-a"])],
    indirect=["python"],
    ids=str,
)
def test_coroutines_have_their_latency_however_they_end(python, flags):
    profiled = profile("aio.py", flags=[*flags, *OWN_FILES])
    rows = {row["LABEL"].split()[-1]: row for row in profiled.rows("coroutine_latency")}
    for name, seconds in json.loads(profiled.stdout).items():
        assert (int(rows[name]["COUNT"]), float(rows[name]["SUM"])) == (3, about(seconds))
    report = output_of(ROCSYS, "report", "--component", "coroutine_latency", profiled.directory)
    assert "slow_query" in report
    assert re.search(r"\n +[\d.]+ m?s +[\d.]+ m?s +3  slow_query\n", profiled.stderr)


@pytest.mark.parametrize("flags", [[], ["-b"]], ids=str)
def test_a_block_does_not_cover_what_runs_while_its_coroutine_waits(python, flags):
    profiled = profile("spanning.py", flags=[*flags, "-R", "side$|hidden"])
    expected = tree("""
        request 4
          inside 2
          managed 2
            inside 1
        item 3
        consumer 2
    """)
    if not flags:
        expected += tree("outside 4") + tree("consumer 0\n  outside 2")
    assert profiled.profile_calls() == expected


@pytest.mark.alone
@pytest.mark.long(but=["3.9", "3.15"])
def test_lines_have_their_own_and_their_total_time_without_a_flag(python):
    profiled = profile("lines.py", flags=OWN_FILES)
    lines = {it["line"]: it for it in profiled.summary["samples"]["lines"]}
    spent = {int(line): seconds for line, seconds in json.loads(profiled.stdout).items()}
    whole = sum(spent.values())
    for line, seconds in spent.items():
        assert lines[line]["total"] / 1e9 == approx(seconds, abs=0.05 * whole)
    assert lines[19]["self"] / 1e9 == approx(spent[27] + spent[29], abs=0.05 * whole)
    assert "lines.py:19  (helper)" in profiled.stderr
    assert "lines.py:29 " in output_of(ROCSYS, "report", "--view", "lines", profiled.directory)
    assert not list(profiled.directory.rglob("sampling_*"))


def in_order(amounts, *names):
    """The amount of the stacks that have frames with these in their names, in this order."""
    pattern = re.compile(".*;.*".join(names))
    return sum(amount for path, amount in amounts.items() if pattern.search(";".join(path)))


@pytest.mark.long(but=["debian", "3.15"])
def test_stacks_are_whole_through_callbacks_and_generated_code(python, perf):
    running = stacks(sample_script("callbacks.py", flags=OWN_FILES))
    # The script's reading of its clock is not what the paths are about.
    running = {path: amount for path, amount in running.items() if path[-1] != "[kernel]"}
    for path in [
        ("through_qsort", "ffi_call", "qsort", "ffi", "compare", "burn"),
        ("through_sort", "(sort|python3.11\\+)", "compare", "burn"),
        ("through_generated", "ffi_call", "unknown", "ffi", "compare", "burn"),
        ("in_generated", "ffi_call", "unknown"),
    ]:
        assert in_order(running, "<module>", *path) > max(0.9 * within(running, path[0]), 0.1), path


def test_the_hooks_cost_moves_from_the_functions_to_a_row_of_its_own(python):
    alone, _ = map(float, output_of(python, SCRIPTS / "tiny_calls.py").split())
    profiled = profile("tiny_calls.py", flags=["--trace", "off"])
    hooked, elapsed = map(float, profiled.stdout.split())
    totals, stalled = totals_of(profiled), profiled.summary["stalled_ns"] / 1e9
    kept, moved = totals["many_calls"]["total_ns"] / 1e9, totals["[rocsys]"]["self_ns"] / 1e9
    # The two runs may find the core at different speeds, so these are only bounds.
    assert alone / 3 < kept < elapsed - (hooked - alone) / 3
    assert moved - stalled > (hooked - alone) / 3
    assert moved >= 0.99 * (elapsed - kept)


def test_the_time_of_the_interpreters_start_is_explained(tmp_path):
    (tmp_path / "empty.py").touch()
    said = profile(tmp_path / "empty.py").stderr
    assert re.search(r"(?m)^Outside +\S+ \S+ \([\d.]+%\) in no traced call", said)
