"""A flight recorder keeps the end of the timeline and an exact profile; a cap counts its drops."""

import shutil
import signal
import subprocess

import pytest
from harness import (
    PROGRAMS,
    ROCSYS,
    TESTS,
    THREAD_CALLS,
    TIME_ALL,
    Outputs,
    build,
    instrument,
    instrument_command,
    output_of,
    trace,
    tree,
)
from sampling import sample

# Room for one record of the most steps, but not for a million calls.
MEGABYTES = 0.4
LAST_MEGABYTES = ["--flight-recorder-mb", str(MEGABYTES)]
SLICES = """
    SELECT name, count() AS calls, max(depth) AS depth, min(ts) AS first, max(ts + dur) AS last
    FROM slice WHERE category = 'host' GROUP BY name
"""


def slices(outputs):
    (rows,) = outputs.query(SLICES)
    return {row["name"]: row for row in rows}


def recording_bytes(outputs):
    return outputs.file("*.rocsys").stat().st_size


@pytest.mark.parametrize(
    ("how", "status"), [("_exit", 3), ("segfault", -signal.SIGSEGV), ("kill", -signal.SIGKILL)]
)
@pytest.mark.long(but=["kill--9"])
def test_the_profile_is_exact_and_the_timeline_has_the_end(how, status):
    traced = trace(build("endings.c"), how, "2000000", flags=[*LAST_MEGABYTES, *TIME_ALL])
    assert traced.status == status
    assert traced.profile_calls() == tree("main 1\n  leaf 2000000\n  end 1")
    assert recording_bytes(traced) < MEGABYTES * 1e6 + 50_000
    assert "this is a flight recording" in traced.stderr

    shown = slices(traced)
    assert 0 < shown["leaf"]["calls"] < 2_000_000
    assert [shown[name]["depth"] for name in ("endings", "main", "leaf", "end")] == [0, 1, 2, 2]
    # The profile has what recording cost apart from the calls, and nearly all of that is in main.
    totals = {row["name"]: row["total_ns"] for row in traced.summary["totals"]}
    whole = pytest.approx(totals["main"] + totals["[rocsys]"], rel=0.001)
    assert shown["main"]["last"] - shown["main"]["first"] == whole


@pytest.mark.alone
def test_the_last_seconds_are_whole_and_a_report_gives_them_again():
    flags = ["--flight-recorder-seconds", "0.3"]
    traced = instrument(build("long_job.c"), "150", "10", "10000", flags=flags)
    assert (traced.status, traced.summary["losses"]) == (0, {})
    assert traced.totals == {"main": 1, "one_round": 150, "leaf": 1500}
    from_ns = traced.summary["timeline_from_ns"]
    assert 0 < from_ns <= traced.summary["processes"][0]["duration_ns"] - 0.25e9
    shown = slices(traced)
    assert 1 < shown["one_round"]["calls"] < 100
    assert shown["one_round"]["first"] <= shown["long_job"]["first"] + from_ns + 1e6

    output_of(ROCSYS, "report", traced.directory, "-o", "again")
    again = Outputs("again")
    assert (again.summary, again.rows()) == (traced.summary, traced.rows())
    assert slices(again) == shown


def test_a_signal_has_the_recording_written_while_the_program_goes_on():
    program = build("server.c", PROGRAMS / "workload.c", "-Dmain=job")
    words, directory = instrument_command(program, "jobs", flags=LAST_MEGABYTES)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, text=True, bufsize=1, **pipes) as rocsys:
        assert rocsys.stdout.readline() == "ready\n"
        for jobs in (300, 600):
            rocsys.stdin.write(300 * "\n")
            assert [rocsys.stdout.readline() for _ in range(600)][-1] == "ready\n"
            rocsys.send_signal(signal.SIGUSR2)
            assert "Outputting" in rocsys.stderr.readline()
            output_of(ROCSYS, "report", directory, "-o", f"after-{jobs}")
        rocsys.communicate()
    assert rocsys.returncode == 0
    outputs = [Outputs("after-300"), Outputs("after-600"), Outputs(directory)]
    assert [it.totals["job"] for it in outputs] == [300, 600, 600]
    assert 0 < slices(outputs[1])["job"]["calls"] < 600


def test_a_run_that_fits_is_kept_whole():
    traced = trace(build("endings.c"), "return", "100", flags=LAST_MEGABYTES)
    assert traced.calls() == tree("main 1\n  leaf 100\n  end 1")
    assert traced.summary["timeline_from_ns"] is None


def test_busy_threads_and_thousands_that_end_keep_their_counts():
    flags = ["--flight-recorder-mb", "0.01"]
    traced = trace(build("threads.c"), "500", "4", "500", flags=flags)
    of_threads = dict.fromkeys(["work", "pthread_barrier_wait", *THREAD_CALLS], 2000)
    assert traced.totals == {"main": 1, "leaf": 1_000_000, **of_threads}
    assert traced.summary["processes"][0]["threads"] == 2001
    assert recording_bytes(traced) < 100_000


def test_samples_and_polled_values_are_folded_too():
    flags = ["--flight-recorder-seconds", "0.2"]
    # Polled values are dropped by the batch, so the run must last for several batches.
    sampled = sample(build("long_job.c"), "60", "20000000", "50000", flags=flags)
    summary = sampled.summary
    (on_timeline,), (polled,), (run,) = sampled.query(
        "SELECT count() AS n FROM perf_sample",
        """SELECT min(ts) AS first FROM counter JOIN counter_track ON counter_track.id = track_id
        WHERE name LIKE '% (S)'""",
        "SELECT max(ts) AS last FROM perf_sample",
    )
    duration_ns = summary["processes"][0]["duration_ns"]
    assert summary["timeline_from_ns"] > 0
    assert 0 < on_timeline["n"] < summary["samples"]["count"]
    assert run["last"] - polled["first"] < duration_ns - 0.3e9
    assert summary["samples"]["waiting_ns"] > 2.4e9


def test_under_a_size_cap_kept_plus_dropped_is_every_call():
    flags = ["--recording-max-mb", str(MEGABYTES), *TIME_ALL]
    traced = instrument(build("threads.c"), "1", "4", "1000000", flags=[*flags, "-R", "^leaf$"])
    assert (traced.status, traced.stdout) == (0, "done\n")
    kept = slices(traced)["leaf"]["calls"]
    assert kept == traced.totals["leaf"] > 0
    # Each thread is also created and joined, and waits at a barrier.
    dropped = traced.summary["losses"]["calls-past-size-limit"]
    assert traced.totals.total() + dropped == 4 * (1_000_000 + 3)
    assert recording_bytes(traced) <= MEGABYTES * 1e6
    assert "reached RECORDING_MAX_MB" in traced.stderr


def test_a_stored_flight_recording_opens_whole():
    shutil.copy(TESTS / "recordings" / "version-2-flight.rocsys", ".")
    output_of(ROCSYS, "report", "version-2-flight.rocsys", "-o", "read")
    outputs = Outputs("read")
    assert outputs.profile_calls() == tree("main 1\n  one_round 150\n    leaf 1500")
    assert 1 < slices(outputs)["one_round"]["calls"] < 100
    assert outputs.summary["losses"] == {}
