"""What the files say, and `rocsys report`."""

import re
import shutil
from pathlib import Path

import pytest
from harness import ROCSYS, TESTS, Outputs, build, instrument, output_of, run, trace, tree

SLICES = "SELECT name, ts, dur FROM slice WHERE category = 'host' AND depth > 0 ORDER BY ts, depth"


def report(*words):
    result = run(ROCSYS, "report", *words)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_times_lie_between_the_programs_own_readings_of_the_clock(clock):
    traced = instrument(build("sleeps.c"), flags=["--event-clock", clock])
    naps = [row for row in traced.query(SLICES)[0] if row["name"] == "nap"]
    # What the calibration of the TSC may be off by.
    error = 50_000
    for nap, line in zip(naps, traced.stdout.splitlines(), strict=True):
        asked, before, after = map(int, line.split())
        assert before - error <= nap["ts"] <= nap["ts"] + asked - error
        assert asked - error <= nap["dur"]
        assert nap["ts"] + nap["dur"] <= after + error

    seconds = [nap["dur"] / 1e9 for nap in naps]
    frame = traced.hatchet().dataframe.set_index("name")
    # The profile leaves out what the probes cost, which is all in the row of rocsys.
    probes = frame["sum.wall_clock"]["[rocsys]"]
    assert 0 < probes < 0.01 * sum(seconds)
    for column, function in [("sum", sum), ("min", min), ("max", max)]:
        left_out = function(seconds) - frame[f"{column}.wall_clock (inc)"]["nap"]
        assert -1e-9 <= left_out <= probes
    main, naps = frame.loc["main"], frame["sum.wall_clock (inc)"]["nap"]
    assert main["sum.wall_clock (inc)"] - main["sum.wall_clock"] == pytest.approx(naps)


def test_the_text_table_has_upstreams_layout():
    table = trace(build("cold.c")).file("wall_clock*.txt").read_text().splitlines()
    assert len({len(line) for line in table}) == 1
    rows = [re.split(r" +\| +", line.strip("| ")) for line in table[3:-1] if "---" not in line]
    assert rows[0][:6] == ["LABEL", "COUNT", "DEPTH", "METRIC", "UNITS", "SUM"]
    assert [row[:5] for row in rows[1:]] == [
        ["0>>> cold", "1", "0", "wall_clock", "sec"],
        ["0>>> |_main", "1", "1", "wall_clock", "sec"],
        ["0>>>   |_split", "100", "2", "wall_clock", "sec"],
        ["0>>>     |_usual", "99", "3", "wall_clock", "sec"],
        ["0>>>     |_complain", "12", "3", "wall_clock", "sec"],
        ["0>>> |_[rocsys]", "0", "1", "wall_clock", "sec"],
    ]


def test_the_summary_names_functions_counts_and_files():
    traced = trace(build("cold.c"))
    assert "made 212 traced calls on 1 thread" in traced.stderr
    assert len(re.findall(r" 99  usual$", traced.tables, re.MULTILINE)) == 2
    assert "Lost      nothing" in traced.stderr
    assert f"\nMore      rocsys report {traced.file('report.html').parent}\n" in traced.stderr
    traced = trace(build("cold.c"), flags=["--print-tables"])
    announced = {Path(path) for path in re.findall(r"Outputting '(.*)'", traced.stderr)}
    assert announced == set(traced.directory.glob("*/*"))
    assert trace(build("cold.c"), flags=["-v", "-1"]).stderr == ""


def test_an_earlier_run_is_never_overwritten():
    for _ in range(2):
        output_of(ROCSYS, "instrument", "--use-pid", "off", "--", build("cold.c"))
    assert len(list(Path().glob("rocsys-cold-output/*/recording.rocsys"))) == 2


def test_report_makes_the_same_outputs_without_the_program():
    traced = trace(build("fibers.c"))
    Path("fibers").unlink()
    report(traced.directory, "-o", "again")
    again = Outputs("again")
    assert again.summary == traced.summary
    assert again.query(SLICES) == traced.query(SLICES)
    for name in ["wall_clock*.txt", "wall_clock*.json"]:
        assert again.file(name).read_text() == traced.file(name).read_text()


def test_a_long_timeline_keeps_the_longest_calls_and_any_window_is_there_in_full():
    traced = trace(build("workload.c", "-fno-inline"), flags=["--trace-max-slices", "500"])
    assert "the timeline has the longest" in traced.stderr
    assert traced.profile_calls().total() == traced.summary["calls"]["recorded"]
    report(traced.directory, "-o", "whole", "--trace-max-slices", "0")
    (kept,), (whole,) = traced.query(SLICES), Outputs("whole").query(SLICES)
    assert 480 <= len(kept) < 500
    assert len(whole) == traced.summary["calls"]["recorded"]
    shortest = min(row["dur"] for row in kept)
    assert all(row in kept for row in whole if row["dur"] > 1.01 * shortest)

    ((root,),) = traced.query("SELECT min(ts) AS ts FROM slice")
    start, end = whole[3000]["ts"], whole[4000]["ts"]
    window = [f"{(time - root['ts']) / 1e9:.9f}" for time in (start, end)]
    report(traced.directory, "-o", "window", "--from", window[0], "--to", window[1])
    overlapping = [row for row in whole if row["ts"] <= end and row["ts"] + row["dur"] >= start]
    assert Outputs("window").query(SLICES) == [overlapping]


def test_max_depth_folds_deeper_calls_and_says_so():
    traced = trace(build("cold.c"), flags=["--max-depth", "2"])
    assert traced.profile_calls() == {("main",): 1, ("main", "split"): 100}
    assert "lacks 111 calls below MAX_DEPTH" in traced.stderr


def test_names_stay_text_everywhere():
    name = 'a"b\\c<d>&\x1b[31mé\ne'
    program = build("cold.c")
    output_of("objcopy", "--redefine-sym", f"usual={name}", program)
    traced = trace(program, name, flags=["--print-format", "txt", "json", "xml"])
    assert traced.calls()["main", "split", name] == 99
    assert traced.summary["processes"][0]["command"] == [str(program), name]
    assert name in {entry["function"] for entry in traced.listed("instrumented")}
    for text in [traced.stderr, *(path.read_text() for path in traced.directory.rglob("*.txt"))]:
        assert "\x1b" not in text


def test_flags_win_over_variables_and_our_prefix_over_upstreams(monkeypatch):
    def unit(*flags):
        profile = trace(build("cold.c"), flags=flags).json("wall_clock*.json")
        return profile["timemory"]["wall_clock"]["unit_repr"]

    for prefix, value in [("OMNITRACE", "msec"), ("ROCPROFSYS", "usec"), ("ROCSYS", "nsec")]:
        monkeypatch.setenv(f"{prefix}_TIMING_UNITS", value)
        assert unit() == value
    assert unit("--timing-units", "sec") == "sec"


def test_a_stored_recording_of_version_1_opens_whole():
    shutil.copy(TESTS / "recordings" / "version-1.rocsys", ".")
    report("version-1.rocsys", "-o", "read")
    outputs = Outputs("read")
    assert outputs.calls() == tree("""
        main 1
          resume 15
        fiber_main 3
          step 12
          yield 12
    """)
    assert outputs.summary["losses"] == {}
    assert outputs.summary["processes"][0]["command"] == ["./fibers"]


def test_a_stored_recording_of_version_1_keeps_its_regions_and_components():
    report(TESTS / "recordings" / "version-1-regions.rocsys", "-o", "read")
    outputs = Outputs("read")
    assert outputs.profile_calls() == tree("solve 2\n  inner 2")
    assert outputs.timeline_calls() == tree("solve 2\n  inner 2\n  checkpoint 2")
    assert [keys["residual"] for keys in outputs.annotations("solve")] == [0.5, 0.25]
    assert {"thread_cpu_clock", "perf::PAGE-FAULTS"} <= set(outputs.values["inner"])
    assert outputs.query("SELECT value FROM counter") == [[{"value": 0}, {"value": 1.5}]]
    assert outputs.summary["losses"] == {}


def test_a_stored_recording_of_version_1_keeps_its_samples_and_readings():
    report(TESTS / "recordings" / "version-1-samples.rocsys", "-o", "read")
    outputs = Outputs("read")
    samples, devices = outputs.summary["samples"], outputs.summary["devices"]
    assert (samples["count"], samples["processes"]) == (181, 3)
    assert samples["functions"][0]["name"] in ("work", "in_child")
    assert samples["lines"][0]["file"].endswith("scenarios.h")
    assert samples["waits"][0]["frames"][-2:] == ["main", "__libc_start_call_main"]
    assert devices["gpus"][0]["power"]["mean"] == 150
    assert outputs.query("SELECT count() AS n FROM perf_sample") == [[{"n": 181}]]
    assert outputs.summary["losses"] == {}


def test_a_stored_recording_of_version_2_keeps_its_programs_counts_and_coverage():
    report(TESTS / "recordings" / "version-2.rocsys", "-o", "read")
    outputs = Outputs("read")
    assert outputs.totals == {"main": 2, "tiny": 50_000, "in_plugin": 1}
    assert 0 < outputs.summary["overhead"]["counted_calls"] < 50_000
    assert [it["command"][0] for it in outputs.summary["processes"]] == ["./sample", "./sample"]
    assert "FNDA:0,never_called" in outputs.file("coverage*.info").read_text()
    assert outputs.summary["losses"] == {}


def test_a_stored_job_of_version_2_keeps_its_messages():
    report(TESTS / "recordings" / "version-2-job", "-o", "read")
    summary = Outputs("read").summary
    assert summary["job"]["messages"] == {"matched": 12, "unmatched": 0, "backwards": 0}
    assert [it["bytes"] for it in summary["job"]["bytes"]] == [76, 76]
    assert summary["losses"] == {}


def test_a_stored_recording_of_version_3_keeps_its_estimates_and_idle_threads():
    report(TESTS / "recordings" / "version-3.rocsys", "-o", "read")
    summary = Outputs("read").summary
    force = summary["totals"][0]
    assert (force["name"], force["calls"], force["estimated"]) == ("force", 20_000_000, True)
    assert round(force["self_percent"]) == 75
    assert summary["shares"]["idle_threads"] == {"counted": 1}
    assert summary["overhead"]["counted_calls"] == 19_998_054
    assert summary["losses"] == {}


def test_stored_samples_of_version_3_keep_workers_below_their_regions():
    report(TESTS / "recordings" / "version-3-samples.rocsys", "-o", "read")
    summary = Outputs("read").summary
    functions = {it["name"]: it for it in summary["samples"]["functions"]}
    assert functions["main"]["total"] == 712_926_720
    assert functions["late_master"]["across"]["threads"]["total"]["min"] > 0
    assert summary["shares"]["between_regions"] == 372_245_488
    assert summary["losses"] == {}


def test_stored_metrics_of_version_3_keep_their_formulas_and_their_scaling():
    report(TESTS / "recordings" / "version-3-metrics.rocsys", "-o", "read")
    summary = Outputs("read").summary
    top_down, own = summary["metrics"]["groups"]
    assert (top_down["name"], top_down["multiplexed"], own["name"]) == ("TMA", True, "touched")
    values = top_down["functions"][0]["total"]
    assert [round(values[it]) for it in ["retiring", "memory_bound"]] == [20, 45]
    assert summary["losses"] == {}


def test_a_report_finds_a_run_below_the_directories_of_its_prefix():
    traced = trace(build("cold.c"), flags=["--output-prefix", "a/b/"])
    output_of(ROCSYS, "report", traced.directory, "-o", "again")
    assert Outputs("again").totals == traced.totals
