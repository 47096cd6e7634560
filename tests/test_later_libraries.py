"""Libraries that a traced program opens while it runs."""

import shutil
from pathlib import Path

import pytest
from harness import THREAD_CALLS, Toolchain, build, instrument, trace
from sampling import about, sample, stacks, within

WORK = ["-R", "_work$"]


@pytest.fixture(autouse=True)
def plugins():
    for letter in "ab":
        build("plugin.c", "-shared", "-fPIC", f"-DWORK={letter}_work", name=f"{letter}.so")


@pytest.fixture
def program():
    return build("opens_libraries.c", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins")


@pytest.mark.parametrize("scenario", ["by_bare_name", "from_elsewhere"])
def test_a_plugin_is_found_where_it_would_be_and_traced(program, scenario):
    Path("plugins").mkdir()
    shutil.move("a.so", "plugins")
    traced = trace(program, scenario, flags=WORK)
    assert traced.calls() == {("a_work",): 1}
    assert traced.summary["functions"]["patched"] == 1
    assert "no function matches the selection yet" in traced.stderr


def test_a_plugin_in_memory(program):
    assert trace(program, "from_memory", flags=WORK).totals == {"a_work": 1}


def test_a_plugin_that_is_overwritten_in_place_is_a_new_one(program):
    traced = instrument(program, "rebuilt", flags=WORK)
    assert (traced.status, traced.totals) == (0, {"a_work": 1, "b_work": 1})


@pytest.mark.long
def test_two_threads_open_and_close_ten_thousand_times_each():
    traced = instrument(build("loads_plugins.c"), "at_once", flags=WORK)
    assert (traced.status, traced.summary["losses"]) == (0, {})
    assert traced.totals == {"a_work": 10000, "b_work": 10000, **dict.fromkeys(THREAD_CALLS, 2)}


def test_past_the_limit_of_addresses_the_loads_are_counted(program):
    traced = instrument(program, "at_many_addresses", flags=WORK)
    assert (traced.status, traced.totals) == (0, {"a_work": 256})
    assert traced.summary["losses"] == {"probes-not-installed": 44}


def test_failed_opens_forks_and_closed_descriptors_change_nothing(program):
    build("uses_library.c", "-shared", "-fPIC", name="unresolved.so")
    assert trace(program, "despite_obstacles", flags=WORK).totals == {"a_work": 2}


def test_a_library_in_another_namespace_runs_and_is_told_of(program):
    traced = trace(program, "in_a_namespace")
    assert "a_work" not in traced.totals
    assert "loaded after the start and not traced" in traced.stderr


def test_code_that_the_loader_changes_is_left_alone(program):
    flags = ["-shared", "-fno-PIC", "-mcmodel=large", "-Wl,-z,notext", "-DWORK=a_work"]
    build("plugin.c", *flags, name="a.so", toolchain=Toolchain(is_pie=False))
    (reason,) = trace(program, "despite_obstacles").summary["skipped_modules"].values()
    assert "-fPIC" in reason


def test_the_program_goes_on_without_the_collector(program):
    assert instrument(program, "without_the_collector").stdout == "finished\n"


def test_samples_pass_through_the_stubs_of_a_plugin():
    flags = ["-S", "cputime", *WORK]
    sampled = sample(build("loads_plugins.c"), "in_turn", flags=flags, verb="instrument")
    assert within(stacks(sampled), "phase_a", "a_work") == about(0.5)


def test_the_extension_modules_of_python_are_traced():
    script = "import sqlite3; print(sqlite3.connect('').execute('select 6 * 7').fetchone())"
    traced = trace("/usr/bin/python3", "-c", script, flags=["-MR", "lib-dynload|libsqlite3"])
    assert traced.totals["PyInit__sqlite3"] == traced.totals["sqlite3_open_v2"] == 1


def test_the_plugins_of_mpi_are_left_alone_like_the_rest_of_it():
    command = ["lmp", "-in", "/dev/null", "-log", "none", "-screen", "none"]
    planned = instrument(*command, flags=["--simulate"]).listed("instrumented")
    traced = instrument(*command, flags=["--follow-children", "off"])
    assert (traced.status, traced.summary["functions"]["patched"]) == (0, len(planned))
