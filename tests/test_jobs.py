"""Launching a job, its files, and merging them."""

import os
import re
from pathlib import Path

import pytest
from harness import ROCSYS, instrument, instrument_command, run
from parallel import MPICH, OPEN_MPI, SLICES, Job, rank_in


@pytest.mark.parametrize("is_outside", [False, True], ids=["inside", "outside"])
def test_all_ranks_share_one_directory_timeline_and_summary(mpi, is_outside, monkeypatch):
    monkeypatch.setenv("ROCSYS_TIMING_UNITS", "msec")
    job = mpi.record(4, mpi.build(), "counts", verb="instrument", is_outside=is_outside).succeeded()
    assert len(list(job.directory.iterdir())) == 1
    assert job.names("*.proto") + job.names("summary*") == ["perfetto-trace.proto", "summary.json"]
    assert job.names("wall_clock*.txt") == [f"wall_clock-{rank}.txt" for rank in range(4)]
    assert job.count("f") == {0: 1, 1: 2, 2: 3, 3: 4}
    assert [it["rank"] for it in job.summary["processes"]] == [0, 1, 2, 3]
    assert job.totals["f"] == 10
    assert job.stderr.count("rocsys: messages (4 ranks)") == 1
    assert (job.rows()[0]["LABEL"], job.rows()[0]["UNITS"]) == ("|0|0>>> messages", "msec")
    assert job.profile_calls()["main", "f"] == 1


def test_files_go_by_the_rank_in_the_world(mpi):
    job = mpi.record(4, mpi.build(), "pairs").succeeded()
    assert job.names("recording*") == [f"recording-{rank}.rocsys" for rank in range(4)]
    pairs = sorted((it["sender"], it["receiver"]) for it in job.flows())
    assert pairs == [(0, 1), (1, 0), (2, 3), (3, 2)]


def test_calls_after_the_end_of_mpi_count(mpi):
    job = mpi.record(2, mpi.build(), "finalize", verb="instrument").succeeded()
    assert job.count("f") == {0: 2, 1: 2}


def test_the_default_directory_serves_different_programs_and_a_second_run(mpi):
    Path("other").symlink_to(mpi.build())
    command = [*mpi.launcher(1), mpi.build(), "counts", ":", "-n", "2", "other", "counts"]
    for runs in (1, 2):
        result = run(ROCSYS, "run", "--", *command)
        assert result.returncode == 0, result.stderr
        assert len(list(Path().glob("rocsys-*-output/*/summary.json"))) == runs
    assert len(list(Path().glob("rocsys-*-output/*/recording-*"))) == 6
    assert list(Path().glob(".*")) == []


def test_a_filter_chooses_who_records(mpi):
    job = mpi.record(3, mpi.build(), "kinds", flags=["--rank-filter-output", "1-2"]).succeeded()
    assert job.names("recording*") == ["recording-1.rocsys", "recording-2.rocsys"]
    assert {(it["sender"], it["receiver"]) for it in job.flows()} == {(1, 2)}
    assert [(it["from"], it["bytes"]) for it in job.summary["job"]["bytes"]] == [
        (0, 76),
        (1, 76),
        (2, 76),
    ]
    assert "(2 of 3 ranks)" in job.stderr


def test_a_job_in_which_one_rank_is_profiled_ends(mpi):
    words, directory = instrument_command(mpi.build(), "kinds", verb="run")
    job = Job(directory, mpi.alone(2, mpi.build(), "kinds", ":", "-n", "1", *words))
    assert (job.status, job.litter()) == (0, [])
    assert job.summary["job"]["missing"] == [0, 1]
    assert "Missing   ranks 0-1 left no recording" in job.stderr


@pytest.mark.parametrize("is_outside", [False, True], ids=["inside", "outside"])
@pytest.mark.parametrize("scene", ["abort", "crash"])
def test_a_failed_job_leaves_its_data_and_its_status(mpi, scene, is_outside):
    job = mpi.record(3, mpi.build(), scene, verb="instrument", is_outside=is_outside)
    assert job.status in {"abort": [7], "crash": [11, 139]}[scene]
    job = job if is_outside else job.await_summary()
    assert job.count("f") == {0: 1, 1: 1, 2: 1}
    failure = {"abort": "called MPI_Abort with code 7", "crash": "ended by SIGSEGV"}[scene]
    told = job.stderr if is_outside else job.merge().stderr
    assert re.search("Failed .*", told)[0] == f"Failed    rank 1 {failure}"


def test_a_merge_names_the_ranks_that_are_missing_or_cut_short():
    job = MPICH.record(4, MPICH.build(), "kinds").succeeded()
    job.file("recording-1.rocsys").unlink()
    cut = job.file("recording-3.rocsys")
    os.truncate(cut, cut.stat().st_size - 5)
    merged = job.merge()
    assert merged.status == 0
    assert "Missing   rank 1 left no recording" in merged.stderr
    assert "Failed    rank 3 left a recording without its end" in merged.stderr
    assert merged.summary["losses"] == {"ranks-missing": 1, "recording-cut-short": 1}
    assert set(merged.slices) == {0, 2, 3}


def test_a_later_merge_gives_the_same_alone_or_shared(mpi):
    job = mpi.record(5, mpi.build(), "kinds").succeeded()
    timeline = job.file("*.proto").read_bytes()
    for merged in (job.merge(), job.merge(launcher=mpi.launcher(3)), job.merge(verb="report")):
        assert merged.succeeded().summary == job.summary
        assert merged.stderr.count("(5 ranks)") == 1
        assert len(merged.names("wall_clock-*.txt")) == 5
        assert merged.file("*.proto").read_bytes() == timeline


def test_the_limit_on_slices_and_a_window_hold_for_the_whole_job():
    job = MPICH.record(2, MPICH.build(), "ping-pong", "300", flags=["--trace-max-slices", "100"])
    assert sum(sum(it.values()) for it in job.succeeded().slices.values()) == 100
    assert job.totals["MPI_Send"] == 600
    assert "the timeline has the longest 98 of" in job.stderr
    whole = job.merge("--from", "0", verb="report")
    assert whole.names("*.*") == ["perfetto-trace-window.proto"]
    assert len(whole.flows()) == 600
    assert job.merge("--to", "0.001", verb="report").count("MPI_Send") == {0: 0, 1: 0}


def test_each_rank_can_have_its_own_directory_and_timeline():
    flags = ["--output-path", "out/%rank%", "--perfetto-combine-traces", "off"]
    result = MPICH.alone(2, ROCSYS, "run", *flags, "--", MPICH.build(), "counts")
    job = Job(Path("out"), result).succeeded()
    assert [len(list(Path(f"out/{rank}").rglob("*.rocsys"))) for rank in range(2)] == [1, 1]
    assert job.names("*.proto") == ["perfetto-trace-0.proto", "perfetto-trace-1.proto"]
    assert job.merge("--perfetto-combine-traces").count("MPI_Finalize") == {0: 1, 1: 1}


def test_a_large_job_leaves_its_timeline_for_later():
    job = MPICH.record(2, MPICH.build(), "counts", flags=["--merge-max-mb", "0.001"]).succeeded()
    assert job.names("*.proto") == []
    assert "`rocsys merge " in job.stderr


def test_a_script_may_stand_before_the_launcher_or_before_the_program(mpi):
    Path("rank.sh").write_text(f"#!/bin/sh\n{mpi.build()} kinds\nexit 0\n")
    Path("rank.sh").chmod(0o755)
    script = f"{mpi.launcher(1)[0]} --version >/dev/null && {' '.join(mpi.launcher(2))} ./rank.sh"
    outer = instrument("sh", "-c", script, verb="run")
    assert outer.status == 0, outer.stderr
    assert "whose ranks have outputs of their own" in outer.stderr
    (summary,) = outer.directory.rglob("summary.json")
    job = Job(summary.parent, run("true"))
    assert len(job.flows()) == 12
    assert "MPI_Sendrecv" in job.file("wall_clock-1.txt").read_text()


def test_the_tasks_of_srun_meet_without_mpi_and_a_batch_script_is_no_rank(monkeypatch):
    for name, value in {"JOB_ID": "8", "PROCID": "0", "NTASKS": "3"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert "job" not in instrument("true", verb="run").summary
    # It stands in for Slurm's, with the variables that this sets.
    Path("srun").write_text("""#!/bin/sh
        shift 3
        for task in 2 0 1; do SLURM_STEP_ID=4 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=$task "$@" & done
        wait
    """)
    Path("srun").chmod(0o755)
    words, directory = instrument_command("./srun", "-n", "3", "-l", "true", verb="run")
    job = Job(directory, run(*words)).succeeded()
    assert job.count("true") == {0: 1, 1: 1, 2: 1}


def test_ranks_with_different_clocks_and_equal_ids_get_one_timeline(mpi, perf):
    # The ranks can share memory only within one user namespace.
    allowed = ["unshare", "--map-current-user", "--keep-caps"]
    own = ["unshare", "--time", "--fork", "--monotonic"]
    if run(*allowed, *own, "1", "true").returncode != 0:
        pytest.skip("this user may not make time namespaces")
    words, directory = instrument_command(mpi.build(), "ping-pong", "50", verb="sample")
    words = ["setpriv", "--ambient-caps=-all", "--inh-caps=-all", *words]
    command = [*own, "7200", *words, ":", "-n", "1", *own, "5", *words]
    job = Job(directory, run(*allowed, *mpi.launcher(1), *command))
    assert job.status == 0, job.stderr
    assert len(job.flows()) == 100
    assert job.summary["job"]["messages"]["backwards"] == 0
    offsets = [it["clock_offset_ns"] / 1e9 for it in job.summary["job"]["ranks"]]
    assert offsets == pytest.approx([0, 7195], abs=0.01)
    (span,), samples = job.query(
        f"SELECT min(ts) AS first, max(ts + dur) AS last FROM ({SLICES})",
        "SELECT process.name, min(ts) AS first, max(ts) AS last FROM perf_sample"
        " JOIN thread USING (utid) JOIN process USING (upid) GROUP BY 1",
    )
    assert span["last"] - span["first"] < 60e9
    assert [rank_in(it["name"]) for it in samples] == [0, 1]
    assert all(
        span["first"] - 5e9 < it["first"] <= it["last"] < span["last"] + 5e9 for it in samples
    )


def test_a_flight_recording_keeps_the_bytes_and_says_that_it_has_no_flows():
    flags = ["--flight-recorder-mb", "0.2"]
    job = OPEN_MPI.record(2, OPEN_MPI.build(), "ping-pong", "100000", flags=flags).succeeded()
    assert [it["bytes"] for it in job.summary["job"]["bytes"]] == [400_000] * 2
    assert "the messages of ranks 0-1 have no flows" in job.stderr


def test_merge_refuses_what_is_no_job():
    alone = instrument("true", verb="run")
    for path, cause in [(alone.directory, "that of a rank"), (alone.file("*.rocsys"), "is a file")]:
        result = run(ROCSYS, "merge", path)
        assert result.returncode == 1
        assert cause in result.stderr
