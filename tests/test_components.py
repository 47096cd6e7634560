"""Each component against a known amount of work."""

import os
import time

import pytest
from harness import (
    ROCSYS,
    THREAD_CALLS,
    Outputs,
    build,
    build_linked,
    instrument,
    output_of,
    record,
)
from pytest import approx  # noqa: PT013

PAGES, PAGE, MIB = 4000, 4096, 1 << 20


@pytest.fixture
def program():
    return build_linked("known_work.c")


def measure(program, scenario, components, *flags):
    return record(program, scenario, flags=["--timemory-components", components, *flags])


@pytest.mark.alone
def test_clocks(program):
    elapsed = ["monotonic_clock", "monotonic_raw_clock"]
    busy = ["thread_cpu_clock", "process_cpu_clock", "cpu_clock"]
    shares = ["thread_cpu_util", "process_cpu_util", "cpu_util"]
    modes = [("user_mode_time", "kernel_mode_time"), ("user_clock", "system_clock")]
    others = ["wall_clock", "timestamp", "trip_count", "voluntary_context_switch"]
    started = time.time()
    recorded = measure(
        program, "timing", " ".join([*elapsed, *busy, *shares, *sum(modes, ()), *others])
    )
    spin, nap, kernel = (recorded.values[name] for name in ("spin", "nap", "kernel"))
    wall = {row["name"]: row["total_ns"] for row in recorded.summary["totals"]}

    assert wall["nap"] >= 200e6
    for name in elapsed:
        assert nap[name] == approx(wall["nap"], rel=0.1)
    for name in busy:
        assert (spin[name], nap[name]) == (approx(200e6, rel=0.05), approx(0, abs=10e6))
    for name in shares:
        assert spin[name] == approx(100 * 200e6 / wall["spin"], rel=0.1)
        assert nap[name] < 5
    for user, system in modes:
        assert spin[user] > 150e6 > 50e6 > spin[system]
        assert kernel[system] > 150e6 > 50e6 > kernel[user]
    assert started < spin["timestamp"] / 1e9 < nap["timestamp"] / 1e9 - 0.19 < time.time()
    assert spin["trip_count"] == 1
    assert nap["vol_cxt_swch"] == approx(20, abs=2)
    assert spin["vol_cxt_swch"] <= 1


def test_memory(program):
    components = "peak_rss,current_peak_rss,page_rss,virtual_memory,minor_page_faults,malloc_gotcha"
    values = measure(program, "memory", components).values
    # The kernel keeps its figures for resident memory in batches.
    size = approx(PAGES * PAGE, abs=max(MIB, 64 * PAGE * os.cpu_count()))
    touch = values["touch"]
    assert touch["minor_page_faults"] == approx(PAGES, abs=2)
    assert touch["peak_rss"] == touch["stop_peak_rss"] - touch["start_peak_rss"] == size
    assert touch["page_rss"] == size
    assert -values["release"]["page_rss"] == size
    assert values["release"]["peak_rss"] == approx(0, abs=MIB)
    changes = [values[name]["virtual_memory"] for name in ("reserve", "touch", "release")]
    assert changes == [PAGES * PAGE, 0, -PAGES * PAGE]
    assert (values["allocate"]["malloc_gotcha"], touch["malloc_gotcha"]) == (9000, 0)


def test_bytes_through_system_calls_leave_out_the_reading_of_components(program):
    recorded = measure(program, "files", "wall_clock read_char written_char page_rss network_stats")
    moved = {name: (row["read_char"], row["written_char"]) for name, row in recorded.values.items()}
    nothing = dict.fromkeys(["fault", "idle", "inner"], (0, 0))
    assert moved == {"write": (0, MIB), "read cached": (MIB, 0), "read cold": (MIB, 0), **nothing}
    (write,) = (row for row in recorded.summary["totals"] if row["name"] == "write")
    assert 0 < write["values"]["written_char_rate"] <= MIB / write["total_ns"] * 1e9


def test_storage(program):
    if output_of("stat", "--file-system", "--format=%T", ".").strip() in ("tmpfs", "ramfs"):
        pytest.skip("the temporary directory is not on a disk")
    components = "read_bytes written_bytes num_io_in num_io_out num_major_page_faults"
    values = measure(program, "files", components).values
    write, cached, cold = (values[name] for name in ("write", "read cached", "read cold"))
    assert write["written_bytes"] == 512 * write["io_out"] == approx(MIB, rel=0.1)
    assert cold["read_bytes"] == 512 * cold["io_in"] == approx(MIB, rel=0.1)
    assert (cached["read_bytes"], cached["major_page_faults"]) == (0, 0)
    assert values["fault"]["major_page_faults"] == 100


def test_network(program):
    send = measure(program, "network", "network", "--network-interface", "lo").values["send"]
    # Other processes may use the interface too.
    assert min(send["tx_packets"], send["rx_packets"]) >= 50
    assert min(send["tx_bytes"], send["rx_bytes"]) >= 50_000
    assert len(send) == 8


def test_a_thread_never_counts_the_work_of_another(program):
    components = "thread_cpu_clock,user_mode_time,minor_page_faults,wchar,malloc_gotcha,cpu_clock"
    recorded = measure(program, "threads", components)
    waiter = recorded.values["waiter"]
    assert waiter["thread_cpu_clock"] < 20e6
    assert waiter["user_mode_time"] < 20e6
    assert waiter["minor_page_faults"] < 100
    assert (waiter["written_char"], waiter["malloc_gotcha"] < MIB / 2) == (0, True)
    assert waiter["cpu_clock"] > 400e6
    workers = recorded.annotations("worker")
    assert len(workers) == 2
    for worker in workers:
        assert worker["minor_page_faults"] == approx(PAGES, abs=10)
        assert worker["written_char"] == worker["malloc_gotcha"] == approx(MIB / 1e6)
        assert 0.2 <= worker["thread_cpu_clock"] < 0.35


def test_preemption_is_counted_and_is_no_cpu_time(program):
    recorded = measure(program, "crowded", "priority_context_switch thread_cpu_util")
    assert recorded.values["worker"]["prio_cxt_swch"] >= 10
    assert recorded.values["worker"]["thread_cpu_util"] < 65


def test_traced_functions_get_inclusive_and_exclusive_values(program):
    flags = ["-R", "^(outer|touch)$", "--timemory-components", "wall_clock", "minor_page_faults"]
    traced = instrument(program, "functions", flags=flags)
    assert (traced.status, traced.summary["losses"]) == (0, {})
    assert [keys["minor_page_faults"] for keys in traced.annotations("touch")] == [100, 200]
    _, outer, touch = traced.rows("minor_page_faults")
    assert (outer["SUM"], outer["% SELF"]) == ("350", "14.3")
    assert [touch[key] for key in ("COUNT", "SUM", "MIN", "MAX")] == ["2", "300", "100", "200"]
    frame = traced.hatchet("minor_page_faults").dataframe.set_index("name")
    sums = frame.loc["outer", ["sum.minor_page_faults (inc)", "sum.minor_page_faults"]]
    assert list(sums) == [350, 50]


@pytest.mark.parametrize("source", ["arguments.c", "exceptions.cpp", "fibers.c", "thread_exit.c"])
def test_components_change_neither_the_program_nor_its_calls(source):
    program = build(source)
    plain = instrument(program)
    components = ["wall_clock", "thread_cpu_clock", "read_char", "page_rss", "malloc_gotcha"]
    measured = instrument(program, flags=["--timemory-components", *components])
    assert (measured.status, measured.stdout) == (plain.status, plain.stdout)
    assert (measured.calls(), measured.summary["losses"]) == (plain.calls(), {})


def test_hatchet_loads_several_columns_of_several_threads(program):
    frame = measure(program, "threads", "written_char").hatchet("written_char").dataframe
    workers = frame[frame["name"] == "worker"]
    assert sorted(workers["sum.written-char (inc)"]) == approx([0, MIB / 1e6, MIB / 1e6])


def test_settings_shape_the_tables(program):
    recorded = measure(program, "threads", "wall_clock written_char")

    def report(*flags, stem="wall_clock"):
        directory = f"shaped{'-'.join(flags)}"
        output_of(ROCSYS, "report", recorded.directory, "-o", directory, *flags)
        return Outputs(directory).rows(stem)

    def counts(*flags):
        return [(row["LABEL"].split()[-1].strip("|_"), int(row["COUNT"])) for row in report(*flags)]

    assert counts().count(("worker", 1)) == 2
    assert counts("--collapse-threads").count(("worker", 2)) == 1
    assert {row["DEPTH"] for row in report("--max-depth", "0")} == {"0"}
    assert {row["UNITS"] for row in report("--timing-units", "msec")} == {"msec"}
    sizes = report("--memory-units", "KiB", "--memory-precision", "1", stem="written_char")
    assert ("KiB", "1024.0") in [(row["UNITS"], row["SUM"]) for row in sizes]


def test_flat_and_timeline_profiles():
    program = build_linked("regions.c")

    def rows(*flags):
        table = record(program, "notes", flags=flags).rows()
        return [(row["LABEL"].split()[-1].strip("|_"), row["COUNT"], row["DEPTH"]) for row in table]

    overhead = ("[rocsys]", "0", "0")
    assert rows("-F")[1:] == [("solve", "2", "0"), ("inner", "2", "0"), overhead]
    calls = [("solve", "1", "1"), ("inner", "1", "2")] * 2
    assert rows("--timeline-profile")[1:] == [*calls, ("[rocsys]", "0", "1")]


@pytest.mark.parametrize(
    ("flags", "nearest"),
    [
        (["--timemory-components", "peek_rss"], "peak_rss"),
        (["-C", "PAPI_TOT_CYCLES"], "PAPI_TOT_CYC"),
        (["-C", "perf::page-fault"], "perf::PAGE-FAULTS"),
        (["--enable-categories", "usr"], "user"),
    ],
)
def test_an_unknown_name_is_refused_before_the_program_starts(flags, nearest):
    refused = instrument("touch", "ran", flags=flags, verb="run")
    assert (refused.status, os.path.exists("ran")) == (2, False)
    assert nearest in refused.stderr


def test_a_component_that_is_lacking_warns_once_and_has_no_table(program):
    recorded = measure(program, "threads", "wall_clock network", "--network-interface", "absent0")
    assert recorded.stderr.count("absent0") == 1
    assert list(recorded.directory.rglob("network*")) == []
    assert recorded.totals == {"waiter": 1, "worker": 2, **dict.fromkeys(THREAD_CALLS, 2)}
