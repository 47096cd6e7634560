"""Regions from C, Fortran and Rust, under `rocsys run` and alone."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import (
    INCLUDE,
    ROCSYS,
    THREAD_CALLS,
    Outputs,
    build_linked,
    instrument,
    output_of,
    record,
    run,
    tree,
)

ONE_THREAD = dict.fromkeys(THREAD_CALLS, 1)


@pytest.fixture
def program():
    return build_linked("regions.c")


@pytest.mark.parametrize(
    "compiler",
    ["gcc -std=c99 -xc", "clang -std=c99 -xc", "g++ -std=c++98 -xc++", "clang++ -std=c++20 -xc++"],
)
def test_the_header_compiles_strictly_and_links(compiler):
    Path("use").write_text(
        '#include <rocsys.h>\nint main(void) { return rocsys_pop_region("a"); }\n'
    )
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{INCLUDE}"]
    output_of(*compiler.split(), *strict, "use", f"-L{ROCSYS.parent}", "-lrocsys")
    output_of("./a.out", env={"LD_LIBRARY_PATH": ROCSYS.parent})


def test_the_library_exports_nothing_but_its_interfaces():
    library = ROCSYS.with_name("librocsys.so")
    names = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    own, newer, older = (
        {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
        for prefix in ("rocsys_", "rocprofsys_", "omnitrace_")
    )
    assert newer == older
    of_kokkos = [name for name in names if name.startswith("kokkosp_")]
    of_rocm = {"OnLoad", "OnUnload", "OnLoadToolProp", "OnUnloadTool"}
    assert of_rocm < set(names)
    assert len(own) + 2 * len(newer) + len(of_kokkos) + len(of_rocm) == len(names)
    assert all(f"rocsys_{name}" in (INCLUDE / "rocsys.h").read_text() for name in own)


@pytest.mark.parametrize("scenario", ["nested", "misuse", "notes", "switches", "forks"])
def test_a_linked_program_alone_writes_nothing(program, scenario):
    alone = run(program, scenario)
    assert (alone.returncode, alone.stderr) == (0, "")
    assert alone.stdout == ("0\n" if scenario == "nested" else "")
    assert os.listdir() == ["regions"]


@pytest.mark.parametrize(("clock", "flags"), [("auto", []), ("monotonic", ["-DROCSYS_NO_INLINE"])])
def test_names_are_read_by_content_and_handles_share_them(clock, flags):
    program = build_linked("regions.c", *flags)
    recorded = record(program, "nested", flags=["--event-clock", clock])
    assert recorded.stdout == "1\n"
    assert recorded.calls() == tree("""
        solve 1
          step 0 3
            hot 90000
          step 1 3
            hot 90000
          hot 1
    """)


@pytest.mark.parametrize("flags", [[], ["-DROCSYS_NO_INLINE"]])
def test_misuse_is_counted_and_loses_nothing_else(flags):
    program = build_linked("regions.c", *flags)
    losses = {"pops-without-push": 2, "annotations-without-region": 1}
    recorded = record(program, "misuse", losses=losses)
    assert recorded.totals == {"a": 1, "b": 1, "after": 1, "never popped": 1}
    assert recorded.summary["calls"]["unfinished"] == 1
    ((a, b),) = recorded.query("SELECT ts, dur FROM slice WHERE name IN ('a', 'b') ORDER BY ts")
    assert min(b["ts"] - a["ts"], a["ts"] + a["dur"] - b["ts"]) >= 20e6
    assert b["ts"] + b["dur"] - (a["ts"] + a["dur"]) >= 20e6
    durations = {row["name"]: row["total_ns"] for row in recorded.summary["totals"]}
    assert 0 <= a["dur"] - durations["a"] <= durations["[rocsys]"]
    assert 0 <= b["dur"] - durations["b"] <= durations["[rocsys]"]


def test_names_stay_text(program):
    recorded = record(program, "odd_names", losses={"texts-cut": 2})
    names = ['quote " backslash \\ newline \n escape \033[31m é', "not UTF-8 \ufffd", "x" * 16384]
    assert recorded.timeline_calls() == {(name,): 1 for name in names}
    assert recorded.totals == dict.fromkeys(names, 1)
    # Hatchet's patterns would take many seconds over the long name.
    graph = recorded.json("wall_clock*.json")["timemory"]["wall_clock"]["ranks"][0]["graph"]
    assert [row["prefix"].partition("|_")[2] for row in graph[1:4]] == names
    assert "\033" not in recorded.stderr + recorded.file("wall_clock*.txt").read_text()


def test_fifty_thousand_names(program):
    assert record(program, "many_names").totals == {str(index): 1 for index in range(50000)}


def test_annotations_counters_and_marks(program):
    recorded = record(program, "notes")
    assert recorded.annotations("solve") == [
        {"step": -1, "residual": 0.5},
        {"step": 0, "residual": 0.25},
    ]
    rest = "ultigrid, with a name that takes several slots"
    assert recorded.annotations("inner") == [{"method": "m" + rest}, {"method": "M" + rest}]
    counters, marks = recorded.query(
        """SELECT name, value FROM counter JOIN counter_track t ON t.id = track_id
           WHERE name NOT GLOB '* (S)' ORDER BY ts""",
        "SELECT dur, depth FROM slice WHERE name = 'checkpoint'",
    )
    assert counters == [{"name": "energy", "value": 0}, {"name": "energy", "value": 1.5}]
    assert marks == [{"dur": 0, "depth": 2}] * 2
    assert record(program, "notes", flags=["--perfetto-annotations=off"]).annotations("solve") == []


@pytest.mark.parametrize("components", ["wall_clock", "wall_clock,thread_cpu_clock"])
def test_stopping_the_process_and_a_thread(program, components):
    recorded = record(program, "switches", flags=["--timemory-components", components])
    assert recorded.calls() == tree(
        "open 1\nstarted 2\n  pthread_create 1\n  pthread_join 1\nother 2"
    )


def test_regions_before_and_after_main(program, monkeypatch):
    monkeypatch.setenv("EARLY_AND_LATE", "1")
    names = ["constructor", "before", "during", "other", "destructor"]
    assert record(program, "lifetime").totals == dict.fromkeys(names, 1) | ONE_THREAD


def test_finalizing_under_a_launcher_stops_the_recording(program):
    assert record(program, "lifetime").totals == {"before": 1, "during": 1, "other": 1} | ONE_THREAD


def test_a_program_starts_its_own_recording(program, monkeypatch):
    monkeypatch.setenv("ROCSYS_TIMEMORY_COMPONENTS", "wall_clock thread_cpu_clock")
    assert output_of(program, "lifetime") == "written\n"
    outputs = Outputs("rocsys-regions-output")
    assert outputs.calls() == tree("during 1\n  pthread_create 1\n  pthread_join 1\nother 1")
    assert outputs.summary["losses"] == {}
    assert outputs.values["during"]["thread_cpu_clock"] > 0


def test_its_own_recording_is_written_at_exit(program, monkeypatch):
    monkeypatch.setenv("EARLY_AND_LATE", "1")
    output_of(program, "lifetime")
    regions = {"during": 1, "other": 1, "destructor": 1}
    assert Outputs("rocsys-regions-output").totals == regions | ONE_THREAD


def test_its_own_recording_survives_a_crash(program, monkeypatch):
    monkeypatch.setenv("CRASH", "1")
    # The collector holds the pipe of standard error until it has written all.
    assert run(program, "lifetime").returncode == -signal.SIGABRT
    assert Outputs("rocsys-regions-output").totals == {"during": 1, "other": 1} | ONE_THREAD


def test_a_recording_that_cannot_start_leaves_the_program_running(program):
    failed = run(program, "failed_init", env={"ROCSYS_TIMEMORY_COMPONENTS": "wal_clock"})
    assert (failed.returncode, "collector did not start" in failed.stdout) == (0, True)
    assert "wall_clock" in failed.stderr

    Path("lib").mkdir()
    shutil.copy(ROCSYS.with_name("librocsys.so"), "lib")
    lonely = {"LD_LIBRARY_PATH": "lib", "PATH": "/nowhere"}
    assert "put rocsys on PATH" in output_of(program, "failed_init", env=lonely)


def test_a_forked_child_has_regions_of_its_own(program):
    flags = ["--timemory-components", "wall_clock", "thread_cpu_clock"]
    parent, child = record(program, "forks", flags=flags).processes
    assert (parent.calls(), child.calls()) == (tree("parent 1"), tree("child 1"))


def test_regions_in_a_signal_handler(program):
    recorded = record(program, "signal_storm")
    turns, signals = map(int, recorded.stdout.split())
    assert recorded.totals == {"loop": turns, "handler": signals}


def test_regions_nest_with_traced_functions_and_may_outlive_them(program):
    traced = instrument(program, "with_functions", flags=["-R", "^(leaf|.*_phase|with_functions)$"])
    assert (traced.status, traced.summary["losses"]) == (0, {})
    names = ["with_functions", "user", "begin_phase", "phase", "end_phase"]
    assert traced.totals == {"leaf": 2, **dict.fromkeys(names, 1)}
    assert traced.profile_calls()["with_functions", "user", "leaf"] == 1
    (rows,) = traced.query("SELECT name, ts, ts + dur AS end FROM slice WHERE name LIKE '%phase'")
    begin, phase, end = sorted(rows, key=lambda row: row["ts"])
    assert begin["ts"] < phase["ts"] < begin["end"] < end["ts"] < phase["end"] < end["end"]


@pytest.mark.parametrize(
    ("flags", "ticks"),
    [
        ("-w 0.6", "3456789"),
        ("-d 0.4", "01"),
        ("--trace-delay 0.4 --trace-duration 0.6", "234"),
        ("--trace-periods 0.2:0.4:2 0.4:0.2", "12458"),
    ],
)
def test_windows_keep_just_what_begins_in_them(program, flags, ticks):
    recorded = record(program, "ticks", flags=flags.split())
    (rows,) = recorded.query("SELECT name FROM slice WHERE category = 'user' ORDER BY ts")
    assert [row["name"] for row in rows] == sorted(recorded.totals) == list(ticks)


def test_a_window_on_cpu_time_does_not_open_while_the_program_sleeps(program):
    flags = ["-w", "0.5", "--trace-clock-id", "cputime"]
    assert record(program, "ticks", flags=flags).totals == {}


def test_reading_components_directly(program):
    unknown, other_thread, *lines = output_of(program, "stopwatch").splitlines()
    assert "the nearest are wall_clock" in unknown
    assert "another thread" in other_thread
    names, units, values = zip(*map(str.split, lines), strict=True)
    assert (names, set(units)) == (("thread_cpu_clock", "wall_clock"), {"nanoseconds"})
    assert float(values[0]) == pytest.approx(50e6, rel=0.1)
    assert float(values[1]) >= 100e6


@pytest.mark.parametrize("verb", ["run", "instrument"])
def test_fortran(verb):
    output_of("gfortran", "-std=f2008", "-Wall", "-Werror", "-c", INCLUDE / "rocsys.f90")
    program = build_linked("regions.f90", "rocsys.o", "-I.")
    assert output_of(program) == "F\n"
    recorded = instrument(program, verb=verb)
    assert (recorded.stdout, recorded.summary["losses"]) == ("T\n", {})
    calls = {
        path[path.index("solve") :]: n for path, n in recorded.calls().items() if "solve" in path
    }
    assert calls == tree("solve 1\n  hot 2")
    assert recorded.annotations("solve") == [
        {"steps": 3, "cells": 2**40, "residual": 0.25, "share": 0.5, "method": "jacobi"}
    ]


def test_rust_has_its_own_results_and_joins_a_recording():
    program = ROCSYS.parent / "examples" / "regions"
    started = time.monotonic()
    alone = output_of(program)
    steps = [line.split(" | ") for line in alone.splitlines() if "|_step" in line]
    assert sorted(int(cells[1]) for cells in steps) == [2, 3]
    assert all(0.02 <= float(cells[5]) < time.monotonic() - started for cells in steps)

    recorded = record(program)
    assert recorded.calls() == tree("fill 1\npthread_create 1\nsolve 2\n  step 5")
    assert sorted(keys["steps"] for keys in recorded.annotations("solve")) == [2, 3]
    (fill,) = recorded.annotations("fill")
    assert fill["minor_page_faults"] == int(recorded.stdout.split()[0]) >= 32
