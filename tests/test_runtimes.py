"""pthreads, libnuma, OpenMP and Kokkos."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    PROGRAMS,
    ROCSYS,
    THREAD_CALLS,
    Outputs,
    Toolchain,
    build,
    by_name,
    record,
    rewrite,
    run,
    trace,
    waited_for,
)
from parallel import built

KOKKOS = ("-I/usr/include/trilinos", "-ltrilinos_kokkoscore", "-ldl")


def line_of(text):
    lines = (PROGRAMS / "parallel/openmp.c").read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(text)]
    return number


def blame(outputs, cause):
    """The longest of that kind."""
    return next(it for it in outputs.summary["waiting"]["for"] if it["cause"] == cause)


def test_locks_are_traced_on_request_and_the_rest_always():
    program = build("parallel/pthreads.c", "-lnuma")
    always = {"pthread_create": 4, "pthread_join": 4, "pthread_barrier_wait": 4}
    always |= {"numa_alloc_local": 1, "mbind": 1, "numa_free": 1}
    assert record(program).totals == always
    recorded = record(rewrite(program), flags=["-I", "all", "-E", "spin-locks"])
    assert recorded.stdout == "4000\n"
    locks = {"mutex_lock": 4000, "mutex_unlock": 4000, "rwlock_rdlock": 4, "rwlock_wrlock": 1}
    locks = {f"pthread_{name}": calls for name, calls in {**locks, "rwlock_unlock": 5}.items()}
    assert recorded.totals == {"main": 1, "run": 4, **always, **locks}
    labels = Counter((row["LABEL"].split("_", 1)[-1], row["COUNT"]) for row in recorded.rows())
    assert labels["pthread_mutex_lock", "1000"] == labels["pthread_mutex_unlock", "1000"] == 4


@pytest.mark.alone
def test_threads_have_their_names_and_waits_their_causes():
    flags = ["--trace-thread-rw-locks", "--trace-thread-spin-locks"]
    traced = trace(build("parallel/pthreads.c", "-lnuma"), flags=flags)
    (threads,) = traced.query("SELECT name, tid FROM thread WHERE name NOT LIKE 'Thread %'")
    tids = {it["name"]: it["tid"] for it in threads}
    assert {"pthreads", "slow", "first <&>"} <= set(tids)
    waited = [it.get("waited_for_tid") for it in traced.annotations("pthread_barrier_wait")]
    assert waited == [tids["slow"]] * 3 + [None]
    assert blame(traced, "barrier")["ns"] / 1e9 == pytest.approx(waited_for(3, "barrier"), rel=0.05)
    assert f"Imbalance thread {blame(traced, 'barrier')['who']['thread']} kept" in traced.tables
    assert blame(traced, "lock")["who"] == {"thread": 0}
    assert traced.totals["pthread_spin_lock"] == 4
    (allocation,) = traced.annotations("numa_alloc_local")
    assert traced.annotations("numa_free") == [{"address": allocation["return"], "size": 8192}]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.alone
@pytest.mark.long(but=["gcc"])
def test_openmp_constructs_are_named_by_their_lines(compiler):
    traced = trace(build("parallel/openmp.c", "-g", "-fopenmp", toolchain=Toolchain(compiler)))
    (slices,) = traced.query("SELECT name, dur FROM slice WHERE category = 'ompt'")
    places = [re.fullmatch(r"ompt_(.+) \[\S+ at openmp.c:(\d+)\]", it["name"]) for it in slices]
    found = Counter((it[1], int(it[2])) for it in places if it)
    barrier = {"gcc": "sync_region_barrier", "clang": "sync_region_barrier_explicit"}[compiler]
    expected = {
        ("parallel [parallelism=3]", line_of("uneven")): 2,
        ("implicit_task", line_of("uneven")): 6,
        (barrier, line_of("omp barrier")): 6,
        ("mutex_critical", line_of("omp critical")): 6,
        ("mutex_lock", line_of("omp_set_lock(&lock);")): 6,
        ("task", line_of("// task") + (compiler == "gcc")): 5,
    }
    if compiler == "clang":
        expected["work_loop", line_of("// loop")] = 6
    assert {key: found[key] for key in expected} == expected
    assert any(kind == "sync_region_taskwait" for kind, _ in found)
    # The workers are idle after a region, and not still in it.
    regions = [it["dur"] for it in slices if it["name"].startswith("ompt_parallel")]
    assert max(it["dur"] for it in slices) == max(regions)

    (work,) = [
        it["across"]["threads"]["self"] for it in traced.summary["totals"] if it["name"] == "work"
    ]
    late = blame(traced, "barrier")
    assert late["who"] == work["max_at"]
    assert late["ns"] / 1e9 == pytest.approx(waited_for(2, "barrier"), rel=0.1)
    assert any(
        path[-2].startswith("ompt_implicit_task") for path in traced.profile_calls() if path[1:]
    )


def test_a_deep_recursion_of_regions_has_room_on_the_stack():
    program = build("parallel/openmp.c", "-fopenmp")
    assert record(program, "deep", flags=["--profile", "off"]).stdout == "3001\n"


def test_target_events_come_from_a_mock_device():
    program = build("parallel/ompt_device.c", "-g", toolchain=Toolchain("clang"))
    recorded = record(program)
    calls = [" > ".join(name.split(" [")[0] for name in path) for path in recorded.profile_calls()]
    assert sorted(calls) == [
        "ompt_device_initialize",
        "ompt_target",
        "ompt_target > ompt_target_data_transfer_to_dev",
        "ompt_target > ompt_target_submit",
        "ompt_target_update_nowait",
    ]
    (copy,) = [name for name in recorded.totals if "transfer" in name]
    assert "[main at ompt_device.c:" in copy
    assert recorded.annotations(copy) == [{"bytes": 4096}]


def test_another_ompt_tool_keeps_its_place(monkeypatch):
    monkeypatch.setenv("OMP_TOOL_LIBRARIES", "libm.so.6")
    recorded = record(build("parallel/openmp.c", "-fopenmp", toolchain=Toolchain("clang")))
    assert set(recorded.totals) == set(THREAD_CALLS)
    assert "an OMPT tool of its own" in recorded.stderr


@pytest.mark.parametrize("has_launcher", [True, False], ids=["launcher", "variable"])
def test_kokkos_tells_of_kernels_regions_and_memory(has_launcher, monkeypatch):
    program = built("g++", "kokkos.cpp", KOKKOS)
    monkeypatch.setenv("ROCSYS_KOKKOSP_PREFIX", "[kokkos]")
    if has_launcher:
        outputs, root = record(program), ()
    else:
        variables = {"KOKKOS_PROFILE_LIBRARY": str(ROCSYS.with_name("librocsys.so"))}
        assert run(program, env=os.environ | variables).stdout == "499500\n"
        outputs, root = Outputs(Path("rocsys-kokkos-output")), ("kokkos_main",)
    calls = outputs.profile_calls()
    expected = {
        ("[kokkos] a [Host][allocate]",): 1,
        ("solve", "[kokkos] fill [for][dev0]"): 3,
        ("solve", "[kokkos] add [reduce][dev0]"): 1,
        ("solve", "[kokkos] Host=b <- Host=a [deep_copy]"): 1,
        ("solve", "[kokkos] b [Host][deallocate]"): 1,
        ("section", "[kokkos] prefix [scan][dev0]"): 1,
    }
    assert {path: calls[root + path] for path in expected} == expected
    assert by_name(calls) == outputs.totals
    host = outputs.summary["memory_spaces"]["Host"]
    assert 16_000 <= host["peak_bytes"] <= host["allocated_bytes"]
    assert outputs.annotations("[kokkos] Host=b <- Host=a [deep_copy]") == [{"bytes": 8000}]
    assert len(outputs.rows("kokkos_memory")) >= 5
    marks, peak = outputs.query(
        "SELECT dur FROM slice WHERE name = 'done'",
        "SELECT max(value) AS bytes FROM counter JOIN track ON track_id = track.id"
        " WHERE name = 'Kokkos Memory [Host]'",
    )
    assert (marks, peak) == ([{"dur": 0}], [{"bytes": host["peak_bytes"]}])
    assert (
        outputs.json("metadata*.json")["rocprofiler-systems"]["metadata"]["info"]["mesh"] == "small"
    )
