"""`rocsys python`, and the package as the wheel installs it."""

import json
import os
import shutil
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from gpus import installed
from harness import (
    ROCSYS,
    ROOT,
    THREAD_CALLS,
    Outputs,
    build,
    by_name,
    instrument,
    output_of,
    run,
    tree,
)
from parallel import OPEN_MPI
from pythons import DEBIANS, OWN_FILES, SCRIPTS, profile, sample_script
from sampling import about, stacks, within

pytest_plugins = ["pythons"]
pytestmark = pytest.mark.usefixtures("debians_by_default")


def python_calls(outputs):
    """Those of each label, without the calls of runtimes and the row of the overhead."""
    rows = outputs.summary["totals"]
    return {row["name"]: row["calls"] for row in rows if row.get("category") in ("python", "user")}


def by_depth(outputs, label):
    """The calls at each depth, from the outermost."""
    depths = Counter()
    for row in outputs.rows():
        depths[int(row["DEPTH"])] += int(row["COUNT"]) * row["LABEL"].endswith(f"_{label}")
    return [calls for _, calls in sorted(depths.items()) if calls]


def test_an_unchanged_script_is_traced(python):
    profiled = profile("plain.py")
    assert profiled.stdout == "5\n"
    assert profiled.profile_calls() == tree("""
        <module> 1
          Solver 1
          step 1
            run 1
              fib 1
                fib 2
                  fib 2
              inefficient 1
                _sum 1
    """)
    (slices,) = profiled.query(
        "SELECT name, depth FROM slice WHERE category = 'python' ORDER BY ts"
    )
    assert Counter(it["name"] for it in slices) == profiled.totals
    assert slices[-1] == {"name": "_sum", "depth": 5}
    assert "rocsys: plain (pid" in profiled.stderr


def test_the_script_sees_what_it_would_alone(python, monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import sys; sys.customized = True")
    for words in [[SCRIPTS / "looks.py", "-x", "a b"], ["-u", "-m", "looks", "--", "-m"]]:
        alone = run(python, *words, input="typed")
        profiled = instrument(*words, verb="python", input="typed")
        assert (profiled.status, profiled.stdout.split("0x")[0]) == (1, alone.stdout.split("0x")[0])
        assert profiled.stderr.startswith(alone.stderr + "\nrocsys: looks (pid")
        assert profiled.totals["fail"] == 1
        monkeypatch.setenv("PYTHONPATH", f"{Path.cwd()}/site:{SCRIPTS}")


def test_the_timer_for_lines_leaves_nothing_in_the_environment(python):
    listing = "import os; print(sorted(it for it in os.environ if 'ROCSYS' in it or 'LD_' in it))"
    assert instrument("-c", listing, verb="python").stdout == output_of(python, "-c", listing)


@pytest.mark.parametrize(
    "words", [[SCRIPTS / "plain.py"], ["-m", "plain"], ["-b", "-m", "plain", "-b"]], ids=str
)
def test_the_script_needs_no_dashes_in_front(words, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SCRIPTS))
    assert output_of(ROCSYS, "python", *words) == "5\n"
    assert Outputs("rocsys-plain-output").totals["fib"] == (0 if "-b" in words else 5)


@pytest.mark.parametrize(
    ("flags", "label"),
    [
        (["--label", "file"], "[step][plain.py]"),
        (["--label", "line"], "step:18"),
        (["--label", "file", "line", "-F"], f"[step][{SCRIPTS}/plain.py:18]"),
        (["--label", "args"], "step(self=<Solver>, size=3, name='x', scale=0.5)"),
        (["--label", "class"], "Solver.step"),
    ],
)
def test_labels(flags, label):
    assert profile("plain.py", flags=flags).totals[label] == 1


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["-E", "^inefficient$"], "<module> Solver step run fib"),
        (["-E", "^[a-z]{3,4}$", "-I", "step|run"], "<module> Solver step run inefficient _sum"),
        (["-R", "fib", "_sum"], "fib _sum"),
        (["-ME", "plain", "-I", "fib"], "fib"),
        (["-ME", "plain", "-MI", "python/pl", "-E", "run"], "<module> Solver step"),
    ],
    ids=str,
)
def test_filters(flags, names):
    totals = profile("plain.py", flags=["--label", "file", *flags]).totals
    assert {it[1:].split("]")[0] for it in totals if "plain.py" in it} == set(names.split())


def test_built_in_functions_and_annotations_on_request(python):
    Path("setup.py").write_text("print('first')")
    profiled = profile("plain.py", flags=["--trace-c", "-a", "-s", "setup.py"])
    assert profiled.stdout == "first\n5\n"
    assert profiled.profile_calls()["<module>", "step", "run", "inefficient", "_sum", "sum"] == 1
    (keys,) = profiled.annotations("step")
    assert (keys["file"], keys["argcount"], keys["nlocals"]) == (str(SCRIPTS / "plain.py"), 4, 4)
    assert set(keys) == {"file", "line", "lasti", "argcount", "nlocals", "stacksize"}


def test_only_decorated_calls_are_traced_on_request(python):
    profiled = profile("decorated.py", flags=["-b", "--label", "file", "line", *OWN_FILES])
    assert by_depth(profiled, "[fib][plain.py:1]") == [5, 10, 20, 40, 80, 160, 260, 220, 80, 10]
    assert (
        profiled.totals["[run][decorated.py:12]"]
        == profiled.totals["[inefficient][plain.py:9]"]
        == 5
    )
    assert python_calls(profile("decorated.py", "hidden", flags=["-b", *OWN_FILES])) == {"run": 5}


def test_generators_exceptions_threads_and_tasks_nest(python):
    profiled = profile("flow.py", flags=[*OWN_FILES, "-E", "comp>"])
    calls = profiled.profile_calls()
    assert {path: calls[path] for path in calls if path[-1] not in THREAD_CALLS} == tree("""
        <module> 1
          generate 1
            numbers 5
              leaf 5
            leaf 2
          threads 1
          tasks 2
          task 4
            leaf 2
        catch 3
          fail 3
            fail 3
          leaf 3
    """)
    assert profiled.summary["calls"]["unfinished"] == 0


def test_workers_are_traced_however_they_are_started(python):
    profiled = profile("workers.py", "a", "b", flags=OWN_FILES)
    assert (profiled.totals["start"], profiled.totals["work"]) == (3, 8)
    (rows,) = profiled.query("SELECT count(DISTINCT track_id) AS n FROM slice WHERE name = 'work'")
    assert rows == [{"n": 8}]


@pytest.mark.parametrize(
    ("how", "status"), [("exit", 3), ("_exit", 3), ("interrupt", -2), ("crash", -11)]
)
def test_any_end_keeps_the_calls_and_the_status(python, how, status):
    profiled = profile("ends.py", how, flags=OWN_FILES, status=status)
    (slices,) = profiled.query("SELECT name FROM slice WHERE category = 'python'")
    assert Counter(it["name"] for it in slices) == {"<module>": 1, "f": 100, "end": 1}


@pytest.mark.parametrize("calls", [100_000, 1_000_000])
def test_many_calls_over_many_paths_are_counted_exactly(calls):
    totals = python_calls(profile("paths.py", str(calls), flags=["-R", "leaf"]))
    assert totals == {f"leaf_{index}": calls // 1000 for index in range(1000)}


@pytest.mark.parametrize("python", ["debian", "3.11"], indirect=True)
def test_the_counts_in_cpythons_own_tests_are_cprofiles(python, monkeypatch):
    Path("test").symlink_to("/usr/lib/python3.11/test")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    expected = json.loads(output_of(python, SCRIPTS / "suite.py", "peer"))
    flags = ["-b", "-R", ".", "--label", "file", "line", "-F", "--trace", "off"]
    assert sum(expected.values()) > 100_000
    assert python_calls(profile("suite.py", flags=flags)) == expected


@pytest.mark.parametrize("python", ["debian", "3.11", "3.15"], indirect=True)
def test_recursion_may_be_deeper_than_the_stack(python):
    profiled = profile("deep.py", flags=["--flat-profile", "--trace", "off"])
    assert (profiled.stdout, profiled.totals["down"]) == ("50000\n" * 2, 100_002)
    assert profiled.totals["__getitem__"] == 100_000


def test_a_program_with_numpy_runs_unchanged():
    code = (
        "import numpy as n; print(n.linalg.svd(n.random.default_rng(1).random((60, 60)))[1].sum())"
    )
    profiled = instrument("-c", code, verb="python", flags=["--python-exe", sys.executable])
    assert (profiled.stdout, profiled.totals["svd"]) == (output_of(sys.executable, "-c", code), 1)


def test_the_programs_own_profiler_works_and_is_told_of(python):
    code = "import cProfile, plain; cProfile.run('plain.fib(3)'); plain.run(0)"
    profiled = instrument("-c", code, verb="python", cwd=SCRIPTS)
    assert ("5/1 " in profiled.stdout, profiled.totals["fib"]) == (True, 6)
    assert "another tool took" not in profiled.stderr
    # Only a profile function is told of built-in functions.
    profiled = instrument("-c", code, verb="python", cwd=SCRIPTS, flags=["--trace-c"])
    assert "5/1 " in profiled.stdout
    has_room = python.parts[-3] == "3.15"
    assert profiled.totals["fib"] == 6 * has_room
    assert profiled.stderr.count("another tool took") == (not has_room)


def test_a_block_leaves_the_programs_profile_function_in_its_place(python):
    profiled = profile("awkward.py", "profiled_already", flags=["-b"])
    assert profiled.totals["leaf"] + profiled.stderr.count("another tool took") == 1


@pytest.mark.parametrize("python", ["3.11"], indirect=True)
def test_greenlets_may_recurse_deeply(python):
    profiled = profile("awkward.py", "greenlets", flags=["--flat-profile", "--trace", "off"])
    assert profiled.stdout == "done\n"
    assert "not recorded during a deep recursion" in profiled.stderr


def test_a_subinterpreter_runs_and_is_told_of(python):
    profiled = profile("awkward.py", "subinterpreter")
    assert (profiled.stdout, profiled.totals["subinterpreter"]) == ("done\n", 1)
    assert profiled.stderr.count("only the first interpreter") == 1


def test_what_a_signals_handler_raises_reaches_the_program(python):
    flags = ["--label", "args", "line", "--trace", "off"]
    assert profile("awkward.py", "alarms", flags=flags).stdout == "done\n"


def test_decorators_fit_any_function_with_or_without_parentheses(python):
    profiled = profile("awkward.py", "decorators", flags=["-b", *OWN_FILES])
    assert python_calls(profiled) == {"static": 1, "stream": 9}


def test_upstreams_defaults_leave_out_only_the_librarys_encoder_and_bracketed_names():
    Path("my_encoder.py").write_text("import json\ndef own(): json.dumps([], indent=1)\nown()")
    for defaults, count in [("rocsys", 1), ("rocprofsys", 0)]:
        totals = instrument("my_encoder.py", verb="python", flags=["--defaults", defaults]).totals
        assert (totals["own"], totals["dumps"], totals["iterencode"]) == (1, 1, count)
        assert any(it.startswith("<module>") for it in totals) == count
    assert "no call of Python" in instrument("my_encoder.py", verb="python", flags=["-b"]).stderr


@pytest.fixture
def extension(monkeypatch):
    build(
        "python/extension.c", "-shared", "-fPIC", "-I/usr/include/python3.11", name="extension.so"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))


@pytest.mark.long(but=["3.9", "3.15"])
def test_native_functions_nest_among_those_of_python(python, extension):
    calls = profile("mixed.py", flags=["--instrument", *OWN_FILES]).profile_calls()
    assert calls == tree("""
        <module> 1
          PyInit_extension 1
          solve 1
            compute 2
              spin 2
              callback 2
            rest 1
    """)


@pytest.mark.long(but=["3.9", "3.15"])
def test_samples_have_the_frames_of_python_and_the_native_ones_beneath(python, extension, perf):
    sampled = sample_script("mixed.py")
    running, waiting = stacks(sampled), stacks(sampled, "sampling_wall_clock")
    assert within(running, "compute", "spin") == within(running, "solve", "spin") == about(0.3)
    assert within(running, "solve", "compute", "callback") == about(0.3)
    assert within(waiting, "solve", "rest") == about(float(sampled.stdout))
    assert not [path for path in running if "solve" in path and "_PyEval_EvalFrameDefault" in path]


def test_ranks_have_their_calls_of_mpi_below_those_of_python():
    Path("ranks.py").write_text(
        "from mpi4py import MPI\ndef meet(): MPI.COMM_WORLD.Barrier()\nmeet()"
    )
    job = OPEN_MPI.record(2, "ranks.py", verb="python")
    query = "SELECT b.name FROM slice a JOIN slice b ON b.parent_id = a.id WHERE a.name = 'meet'"
    assert job.query(query) == [[{"name": "MPI_Barrier"}] * 2]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["missing.py"], 2, "cannot open the script 'missing.py'"),
        (["--python-exe", "python0", "-m", "this"], 127, "cannot find the program 'python0'"),
        (["--", "-uI", "-m", "this"], 2, "flag -I keeps it from loading rocsys"),
    ],
)
def test_what_cannot_be_run_gets_one_message(words, status, message):
    refused = run(ROCSYS, "python", *words)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (status, "", 1)
    assert message in refused.stderr


def test_a_bad_pattern_keeps_the_script_from_running():
    refused = instrument(SCRIPTS / "plain.py", verb="python", flags=["-E", "a("])
    assert (refused.status, refused.stdout) == (2, "")
    assert refused.stderr.startswith("rocsys: 'a(' is no regular expression")


def test_an_interpreter_that_is_too_old_gets_one_message():
    old = installed(ROOT / ".pythons" / "3.8") / "bin/python"
    profiled = profile("plain.py", flags=["--python-exe", old])
    assert (profiled.stdout, profiled.totals) == ("5\n", {})
    assert profiled.stderr.count("it needs CPython 3.9 or later") == 1


@pytest.fixture
def environment(python, monkeypatch):
    """The interpreter of a new virtual environment with the wheel, and no other rocsys."""
    (wheel,) = ROCSYS.parent.with_name("wheels").glob("rocsys-*-cp39-abi3-*.whl")
    output_of(python, "-m", "venv", "--without-pip", "venv")
    pip = [
        sys.executable if python == DEBIANS else python,
        "-m",
        "pip",
        "--python",
        "venv/bin/python",
    ]
    output_of(*pip, "install", "--no-index", "--no-compile", "--disable-pip-version-check", wheel)
    monkeypatch.delenv("ROCSYS_PYTHON_EXE")
    monkeypatch.setenv("PATH", os.defpath)
    yield Path("venv/bin/python").absolute()
    shutil.rmtree("venv")


def test_the_wheel_is_a_whole_installation(environment):
    assert len(list(Path("venv").rglob("py.typed"))) == 3
    for launcher in [
        [environment, "-m", "rocsys"],
        [environment, "-m", "omnitrace"],
        ["venv/bin/rocsys", "python"],
    ]:
        assert output_of(*launcher, "-o", "launched", "--", SCRIPTS / "plain.py") == "5\n"
        launched = Outputs("launched")
        assert (launched.totals["fib"], launched.totals["<module>"]) == (5, 1)
        first = "<module>" if "omnitrace" in launcher else "plain"
        assert launched.rows()[0]["LABEL"] == f"|0>>> {first}"
        assert Path(launched.summary["processes"][0]["command"][0]).parent == environment.parent
        shutil.rmtree("launched")

    assert output_of(environment, "-m", "rocsys", SCRIPTS / "plain.py", "-x") == "5\n"
    forks = "import os, rocsys\nf = rocsys.profile(abs)\nf(0)\nos.wait() if os.fork() else f(f(0))"
    assert run(environment, "-c", forks).stderr.count("is not recorded") == 1

    output_of(environment, SCRIPTS / "importing.py")
    importing = Outputs("rocsys-importing-output")
    assert by_depth(importing, "fib") == [3, 6, 12, 18, 6]
    first = importing.rows()[0]
    assert (first["LABEL"], first["COUNT"]) == ("|0>>> main_loop", "5")
    assert by_name(importing.profile_calls()) == {
        "run": 3,
        "fib": 45,
        "inefficient": 3,
        "_sum": 3,
    }

    output_of(environment, SCRIPTS / "interface.py")
    named = Outputs("rocsys-named-output")
    assert named.summary["losses"] == {}
    assert python_calls(named) == {
        **{"piece": 3, "task": 2, "fib": 2, "fib(n=2)": 1, "fib(n=1)": 1, "fib(n=0)": 1},
        **{"fib:1": 1, "run": 1, "inefficient": 1, "_sum": 1},
    }


def with_package(code):
    """Runs code that imports the package, beside pandas and Hatchet."""
    command = [
        "-b",
        "--python-exe",
        sys.executable,
        "-o",
        "reading",
        "--",
        "-c",
        textwrap.dedent(code),
    ]
    return json.loads(output_of(ROCSYS, "python", *command))


def test_a_notebook_reads_a_run_in_one_call():
    directory = profile("workers.py", "a", "b", flags=[*OWN_FILES, "-E", "comp>"]).directory
    work, processes, names = with_package(f"""
        import json, rocsys
        frame, graph = rocsys.read_frame("{directory}"), rocsys.read_graph("{directory}")
        work = frame[frame["name"] == "work"]
        assert set(work["path"].str[-1]) == {{"work"}} and (work["total"] > 0).all()
        counts = [int(work["count"].sum()), work["process"].nunique()]
        print(json.dumps([*counts, sorted(graph.dataframe["name"])]))
    """)
    assert (work, processes, names) == (8, 8, ["<module>", "[rocsys]", "start", "workers"])


def test_coverage_is_read_added_up_and_written():
    file = instrument(build("cold.c"), flags=["--coverage"]).file("coverage*.json")
    once = json.loads(file.read_text())["rocprofsys"]["coverage"]
    top, share = with_package(f"""
        import json
        from omnitrace import coverage
        summary, details = coverage.load("{file}")
        both = coverage.concat(details, details)
        coverage.save(coverage.get_summary(both), both, "both/coverage.json")
        assert coverage.load("both/coverage.json") == (summary, both)
        assert coverage.get_bottom(both, 1) == both[-1:]
        print(json.dumps([coverage.get_top(both)[0].count, summary.get_code_coverage()]))
    """)
    assert (top, share) == (2 * once["details"][0]["count"], once["summary"]["coverage"]["total"])
