"""Causal profiling. Its accuracy is measured in benches/, and the delays are tested in Rust."""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import PROGRAMS, ROCSYS, build, build_linked, output_of, run
from parallel import MPIS
from sampling import require_perf

RESULTS = Path("out/causal/experiments.json")
ROUND = ["-p", "finish_round"]
CROWDED = "threads waited for a CPU"


def causal(*words, status=0):
    result = run(ROCSYS, "causal", "--output-path", "out", *words)
    assert result.returncode == status, result.stderr
    return result


def records():
    return json.loads(RESULTS.read_text())["rocprofsys"]["causal"]["records"]


def experiments():
    return [experiment for record in records() for experiment in record["experiments"]]


def selected():
    return {it["selection"]["info"]["dfunc"] for it in experiments()}


def point_names():
    return {point["name"] for it in experiments() for point in it["progress_points"]}


@pytest.fixture
def program():
    return build("causal.c", "-g")


@pytest.mark.parametrize("backend", ["perf", "timer"])
def test_an_unchanged_program_gets_delays_files_and_a_table(program, backend):
    if backend == "perf":
        require_perf()
    result = causal(
        *ROUND, "-b", backend, "-s", "0,50", "-F", "^slow$", "--", program, "80:50", "300"
    )
    assert float(result.stdout) > 0
    assert "Starting causal experiment #1" in result.stderr
    assert (selected(), point_names()) == ({"slow"}, {"finish_round"})
    assert {it["virtual_speedup"] for it in experiments()} == {0, 50}
    for it in experiments():
        # The CPU time of a pause is taken off the period after it.
        due = it["selected"] * it["sample_delay"]
        assert it["total_delay"] == pytest.approx(due, rel=0.05)
        assert it["progress_points"][0]["delta"] >= 4
    words = [line.split("\t")[0] for line in RESULTS.with_suffix(".coz").read_text().splitlines()]
    assert words == [
        "startup",
        *["experiment", "throughput-point"] * len(experiments()),
        "runtime",
        "samples",
    ]
    assert "slow" in "".join(ElementTree.parse(RESULTS.with_suffix(".svg")).getroot().itertext())
    table = result.stderr[result.stderr.index("Causal profile") :]
    assert table == run(ROCSYS, "report", "out").stderr.lstrip()


def test_an_idle_thread_does_not_pause_with_its_lock(program):
    result = causal(*ROUND, "-s", "50", "-F", "^slow$", "--", program, "pool", "400")
    wake_ups, held = map(int, result.stdout.split())
    assert any(it["total_delay"] > 0 for it in experiments())
    assert held < wake_ups / 4


def test_a_process_that_has_only_waited_owes_no_delay(program):
    result = causal("-e", "-s", "50", "-F", "^slow$", "--", program, "parent", "60")
    (experiment,) = experiments()
    assert experiment["total_delay"] > 10e6
    assert result.stdout == "0\n"


@pytest.mark.parametrize("backend", ["perf", "timer"])
@pytest.mark.long(but=["perf"])
def test_a_gain_stops_where_another_thread_is_the_limit(program, backend):
    """Half of the longer work saves 10 ms of 20, and the other thread then still needs its 16."""
    line = (PROGRAMS / "causal.c").read_text().splitlines().index("SPIN(long_spin)") + 1
    flags = ["-e", "-b", backend, "-s", "50", "-m", "line", "-S", f"causal.c:{line}$"]
    result = causal(*flags, "--", program, "clocked", "40")
    (experiment,) = experiments()
    assert experiment["total_delay"] / 40 > 8e6
    assert 1e9 * float(result.stdout) - experiment["total_delay"] / 40 > 0.99 * 16e6


@pytest.mark.parametrize("scenario", ["calls", "faults"])
def test_time_in_the_kernel_is_sped_up_with_the_function_that_caused_it(scenario):
    flags = ["-e", "-s", "50", "-F", "^enters_kernel$"]
    result = causal(*flags, "--", build("causal_kernel.c"), scenario)
    in_kernel, computing = map(float, result.stdout.split())
    (experiment,) = experiments()
    saved = experiment["total_delay"] / 1e9
    assert 2 * saved == pytest.approx(in_kernel, abs=0.05 * (in_kernel + computing))


def test_threads_that_share_a_processor_are_warned_of(program):
    one = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    assert CROWDED in causal(*ROUND, "--", *one, program, "80:80", "100").stderr


def test_lines_with_points_from_the_macros():
    program = build_linked("causal.c", "-g", "-DWITH_MACROS")
    causal("-m", "line", "-S", "causal.c", "-SE", "nothing", "--", program, "rest", "160")
    lines = (PROGRAMS / "causal.c").read_text().splitlines()
    assert point_names() == {"request", f"{PROGRAMS}/causal.c:{lines.index('    PROGRESS') + 1}"}
    # A point that is not visited while an experiment settles is left out of it.
    points = [sorted(it["progress_points"], key=lambda it: it["delta"]) for it in experiments()]
    pairs = [it for it in points if len(it) == 2]
    assert all(abs(latency["departure"] - rounds["delta"]) <= 1 for latency, rounds in pairs)
    rests = [(rounds["time"] - latency["time"]) / rounds["delta"] for latency, rounds in pairs]
    assert statistics.median(rests) > 3_000_000
    assert experiments()[0]["selection"]["symbol_address"] == 0
    assert lines.index("WORK(slow)") + 1 in {it["info"]["line"] for it in records()[0]["samples"]}


def test_points_from_the_header_and_from_python():
    causal("--", build_linked("causal.c", "-DWITH_HEADER"), "lock", "150")
    # It goes by its CPU time, so that a fast machine has room for whole experiments too.
    script = """
import rocsys, time
while time.process_time() < 1: sum(range(200_000)); rocsys.user.progress('sum')
"""
    causal("-B", ".", "--use-python", "--python-builtin", "--", sys.executable, "-c", script)
    assert point_names() == {"round", "sum"}
    assert "Causal profile" in Path("out/report.html").read_text()


def test_the_ends_of_regions_are_points_where_there_are_no_others(program):
    output_of(
        ROCSYS, "instrument", "--output-path", "lists", "-o", "copy", "-R", "^store$", "--", program
    )
    causal("-FE", "parse;store", "--", "./copy", "pipeline", "120")
    assert point_names() == {"store"}
    assert "transform" in selected()
    assert not {"parse", "store"} & {it["location"] for it in records()[0]["samples"]}


def test_whole_runs_add_up_until_a_reset_and_have_their_configs(program):
    command = ["--", program, "spawn", "20"]
    result = causal("-e", "-n", "2", "-s", "0", "10-20:10", "-F", "slow", "-g", "configs", *command)
    assert [it["virtual_speedup"] for it in experiments()] == [0, 10, 20] * 2
    assert (selected(), point_names()) == ({"slow"}, {"causal"})
    assert result.stderr.count("Causal profile") == 1
    assert "not enough data" in result.stderr
    output_of(ROCSYS, "run", "-c", "configs/causal-4.cfg", *command)
    assert [it["virtual_speedup"] for it in experiments()][6:] == [10]
    causal("-e", "-r", "-s", "30", "40", *command)
    assert [it["virtual_speedup"] for it in experiments()] == [30, 40]
    assert RESULTS.with_suffix(".coz").read_text().count("startup") == 2


@pytest.mark.parametrize(("flags", "count"), [([], 1), (["-l", "causal$"], 2)])
def test_ranks_share_experiments_unless_each_gets_its_own(program, flags, count):
    causal("-e", "-s", "50", *flags, "--", *MPIS[0].launcher(2), program, "rest", "20")
    assert len(records()) == len(experiments()) == count


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], ["0 experiments", "--progress FUNCTION", "--end-to-end"]),
        ([*ROUND, "-m", "line"], ["0 experiments", "debug information", "-g"]),
        ([*ROUND, "-F", "absent"], ["0 experiments", "widen --function-scope"]),
        ([*ROUND, "-B", "absent"], ["0 experiments", "widen --binary-scope"]),
        ([*ROUND, "-w", "100"], ["0 experiments", "lower --wait"]),
    ],
)
def test_a_run_without_experiments_says_why(flags, words):
    said = causal(*flags, "--", build("causal.c"), "80:50", "40").stderr
    assert all(word in said for word in words), said


def test_mistakes_are_refused_before_the_program_runs(program):
    RESULTS.parent.mkdir(parents=True)
    plain = build("paced.c", "-Dleaf=finish_round")
    for flags, status, words in [
        ([*ROUND, "absent"], 1, "names 'absent'"),
        (["-F", "a("], 1, "no regular expression"),
        (["-s", "120"], 2, "percentages up to 100"),
        (["-l", "absent"], 2, "matches no word"),
    ]:
        result = causal(*flags, "--", plain, status=status)
        assert (result.stdout, words in result.stderr) == ("", True), result.stderr
    RESULTS.write_text('{"rocprofsys": ')
    result = causal(*ROUND, "-r", "--", program, "lock", "2", status=1)
    assert (result.stdout, RESULTS.read_text()) == ("", '{"rocprofsys": ')
    assert "left as it is" in result.stderr


def test_an_interrupted_series_keeps_its_experiments(program):
    words = [
        ROCSYS,
        "causal",
        "--output-path",
        "out",
        *ROUND,
        "-n",
        "3",
        "--",
        program,
        "lock",
        "99999",
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as series:
        while series.poll() is None and not (RESULTS.exists() and experiments()):
            time.sleep(0.05)
        stored = len(experiments())
        series.send_signal(signal.SIGINT)
        assert "ends at run 1 of 3" in series.communicate()[1]
    assert series.returncode == -signal.SIGINT
    assert len(records()) == 1
    assert len(experiments()) >= stored
