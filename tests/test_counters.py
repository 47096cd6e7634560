"""Counters through perf and PAPI, and what `rocsys avail` says of them."""

import csv
import functools
from pathlib import Path

import pytest
from harness import ROCSYS, ROOT, build, build_linked, instrument, output_of, record
from kernel import perf_refusal, require_events
from pytest import approx  # noqa: PT013

PAGES = 4000


@functools.cache
def listed_events(*launcher):
    table = output_of(*launcher, ROCSYS, "avail", "-H", "--csv").splitlines()
    return {row["HARDWARE COUNTER"]: row for row in csv.DictReader(table)}


@pytest.fixture
def program():
    return build_linked("known_work.c")


def test_software_events_need_no_papi_and_keep_to_their_thread(program):
    require_events("page-faults")
    flags = ["-C", "perf::page-faults,perf::TASK-CLOCK", "--papi-library", "none"]
    recorded = record(program, "threads", flags=flags)
    assert recorded.values["waiter"]["perf::page-faults"] < 100
    assert recorded.values["waiter"]["perf::TASK-CLOCK"] < 20e6
    for worker in recorded.annotations("worker"):
        assert worker["perf::page-faults"] == approx(PAGES, abs=10)
        assert worker["perf::TASK-CLOCK"] >= 190e6
        seconds = worker["perf::page-faults"] / worker["perf::page-faults_per_sec"]
        assert seconds * 1e9 >= 0.95 * worker["perf::TASK-CLOCK"]
    assert "multiplexed" not in recorded.file("papi_array*.txt").read_text()
    assert len(recorded.hatchet("papi_array").dataframe.query("name == 'worker'")) == 3


def test_traced_functions_get_counters(program):
    require_events("page-faults")
    flags = ["-R", "^(outer|touch)$", "--cpu-events", "perf::PAGE-FAULTS"]
    values = instrument(program, "functions", flags=flags).values
    assert [values[name]["perf::PAGE-FAULTS"] for name in ("outer", "touch")] == [350, 300]


def test_hardware_events_and_their_ratios(program):
    events = ["PAPI_TOT_INS", "PAPI_TOT_CYC", "PAPI_BR_INS", "branch-misses"]
    require_events("instructions", "cycles", "branches", "branch-misses")
    flags = ["-C", *events, "--papi-library", "none"]
    loop = record(program, "instructions", flags=flags).values["loop"]
    tolerance = 0.25 if loop.get("multiplexed") else 0.01
    assert loop["PAPI_TOT_INS"] == approx(100e6, rel=tolerance)
    assert loop["PAPI_BR_INS"] == approx(50e6, rel=tolerance)
    assert loop["IPC"] == approx(loop["PAPI_TOT_INS"] / loop["PAPI_TOT_CYC"])


@pytest.mark.parametrize("root", [Path("/usr"), ROOT / ".papi"], ids=["system", "conda-forge"])
def test_a_native_name_goes_through_papi(program, root, monkeypatch):
    if root.name == ".papi":
        if not root.exists():
            pytest.skip("scripts/test installs the newer PAPI only where there is micromamba")
        monkeypatch.setenv("PAPI_DIR", str(root))
    # Only PAPI understands the modifier.
    event = "perf::PERF_COUNT_SW_PAGE_FAULTS:u=1"
    probe = build(
        "papi_counts.c", f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lpapi"
    )
    if (reason := output_of(probe, event).strip()) != "counts":
        pytest.skip(f"PAPI cannot count on this machine: {reason}")
    recorded = record(program, "threads", flags=["-C", event])
    assert recorded.values["waiter"][event] < 100
    assert [worker[event] for worker in recorded.annotations("worker")] == approx(
        [PAGES] * 2, abs=10
    )


def test_a_program_that_closes_the_counters_keeps_its_descriptors(program):
    require_events("page-faults")
    flags = ["-C", "perf::PAGE-FAULTS"]
    recorded = instrument(program, "closes_descriptors", flags=flags, verb="run")
    assert recorded.status == 0
    assert recorded.values["before"]["perf::PAGE-FAULTS"] == approx(100, abs=5)
    assert recorded.values["after"] == {}
    assert recorded.summary["losses"]["calls-not-measured"] >= 1


def test_where_perf_is_refused_a_run_warns_once_and_gives_times(program):
    launcher = [build("refusing.c"), "perf"]
    assert {row["AVAILABLE"] for row in listed_events(*launcher).values()} == {"false"}
    flags = ["-C", "PAPI_TOT_CYC", "perf::PAGE-FAULTS"]
    flags += ["--timemory-components", "wall_clock", "thread_cpu_clock"]
    recorded = record(program, "threads", flags=flags, launcher=launcher)
    assert recorded.stderr.count("perf_event_paranoid") == 1
    assert list(recorded.directory.rglob("papi*")) == []
    assert list(recorded.values["worker"]) == ["thread_cpu_clock"]
    assert recorded.values["worker"]["thread_cpu_clock"] >= 400e6


def test_what_is_listed_as_available_is_counted_and_the_rest_has_a_reason(program):
    events = {
        name: row for name, row in listed_events().items() if name.startswith(("PAPI", "perf"))
    }
    assert {"PAPI_TOT_CYC", "PAPI_L1_DCM", "perf::TASK-CLOCK"} <= set(events)
    available = [name for name, row in events.items() if row["AVAILABLE"] == "true"]
    for name, event in [("PAPI_TOT_CYC", "cycles"), ("perf::TASK-CLOCK", "task-clock")]:
        assert (name in available) == (perf_refusal(event) is None)
    assert all(row["REASON"] for name, row in events.items() if name not in available)
    for name in available[:3] + available[-3:]:
        assert name in record(program, "memory", flags=["-C", name]).values["touch"]
