"""The calls of MPI, from each language and on both ABIs."""

from collections import Counter

import pytest
from gpus import installed
from harness import (
    PROGRAMS,
    ROOT,
    THREAD_CALLS,
    build,
    instrument_command,
    output_of,
    record,
    run,
    stamps,
    waited_for,
)
from parallel import MPICH, OPEN_MPI, Job


@pytest.mark.parametrize("binding", ["HEADER", "MODULE", "F08"])
def test_each_fortran_binding_gives_each_call_once(mpi, binding):
    program = mpi.build("reduce.F90", f"-DUSE_{binding}", "-fallow-argument-mismatch")
    job = mpi.record(2, program).succeeded()
    assert job.stdout == "21\n"
    assert job.count("MPI_Allreduce") == {0: 10, 1: 10}
    rows = {row["LABEL"]: row["COUNT"] for row in job.rows("comm_data")}
    assert rows == {"|0|0>>> MPI_Allreduce": "10", "|0|0>>> MPI_Send/dst=1/tag=5": "1"}
    assert job.summary["job"]["messages"]["matched"] == 1


def test_mpi4py_gives_each_call_once():
    job = OPEN_MPI.record(2, "/usr/bin/python3", PROGRAMS / "parallel/exchange.py").succeeded()
    assert job.stdout == "{'total': 1536.0}\n"
    assert job.count("MPI_Allreduce") == {0: 10, 1: 10}
    assert [(it["send"], it["receive"]) for it in job.flows()] == [("MPI_Send", "MPI_Mprobe")]


def test_flows_join_every_kind_of_send_to_its_receive(mpi):
    job = mpi.record(3, mpi.build(), "kinds").succeeded()
    assert sorted(job.stdout.splitlines()) == [f"{it} got 1 from {(it - 1) % 3}" for it in range(3)]
    flows = job.flows()
    assert all(it["receiver"] == (it["sender"] + 1) % 3 for it in flows)
    assert Counter((it["send"], it["receive"], it["bytes"]) for it in flows) == {
        ("MPI_Sendrecv", "MPI_Sendrecv", 4): 3,
        ("MPI_Isend", "MPI_Waitall", 8): 3,
        ("MPI_Isend", "MPI_Test", 12): 3,
        ("MPI_Startall", "MPI_Waitany", 16): 6,
        ("MPI_Isend", "MPI_Mprobe", 20): 3,
    }
    both = {"bytes": 4, "tag": 1, "communicator": 0}
    both |= {"peer": 1, "peer_1": 2, **{f"{key}_1": value for key, value in both.items()}}
    assert both in job.annotations("MPI_Sendrecv")
    assert job.summary["job"]["messages"] == {"matched": 18, "unmatched": 0, "backwards": 0}
    assert job.summary["job"]["bytes"] == [
        {"from": it, "to": (it + 1) % 3, "messages": 6, "bytes": 76} for it in range(3)
    ]
    assert "from 1         -         -      76 B" in job.tables


def test_collectives_files_and_windows_tell_their_bytes(mpi):
    flags = ["--flat-profile", "--collapse-threads", "--memory-units", "B"]
    job = mpi.record(2, mpi.build(), "collectives", flags=flags, verb="instrument").succeeded()
    assert {row["LABEL"]: float(row["SUM"]) for row in job.rows("comm_data")} == {
        f"|0>>> MPI_{label}": size
        for label, size in {
            "Barrier": 0,
            "Alltoall": 16,
            "Allgather": 12,
            "Allreduce": 16,
            "Bcast/root=1": 20,
            "Reduce/root=1": 24,
            "Scatter/root=0": 28,
            "Gather/root=0": 32,
            "File_write_at_all": 36,
            "Put/dst=1": 40,
        }.items()
    }
    labels = [row["LABEL"].partition("> ")[2] for row in job.rows()]
    expected = ["messages", "MPI_Init_thread", "pthread_create", "MPI_Comm_size", "MPI_Comm_rank"]
    expected += ["MPI_Barrier", "MPI_Alltoall"]
    assert [label for label in labels if label in expected] == expected
    # What MPI calls for itself is not the program's.
    assert job.count("MPI_Barrier") == job.count("MPI_Allreduce") == {0: 1, 1: 1}
    (sent,) = job.query("""
        SELECT max(value) AS bytes FROM counter JOIN track ON track_id = track.id
        WHERE name = 'MPI Comm Send' GROUP BY track_id
    """)
    assert sent == [{"bytes": 188}] * 2


@pytest.mark.alone
@pytest.mark.long(but=["mpich"])
def test_waits_are_blamed_on_the_late_sender_and_the_late_receiver(mpi):
    job = mpi.record(2, mpi.build(), "late").succeeded()
    assert job.waits("late_sender")[0] == pytest.approx(waited_for(0, "send"), rel=0.05)
    assert job.waits("late_receiver")[1] == pytest.approx(waited_for(1, "receive"), rel=0.05)


def test_other_threads_than_the_one_that_started_mpi_have_flows_and_an_imbalance(mpi):
    job = mpi.record(2, mpi.build(), "threads").succeeded().summary["job"]
    assert job["messages"] == {"matched": 200, "unmatched": 0, "backwards": 0}
    assert job["imbalance"]["rank"] == 1
    assert job["imbalance"]["busy_ns"]["max"] - job["imbalance"]["busy_ns"]["min"] > 0.25e9


@pytest.mark.alone
def test_probes_truncation_and_copied_communicators_keep_their_pairs(mpi):
    job = mpi.record(2, mpi.build(), "awkward").succeeded()
    assert job.summary["job"]["messages"] == {"matched": 2, "unmatched": 0, "backwards": 0}
    assert job.waits("late_sender")[0] == pytest.approx(waited_for(0, "send"), rel=0.05)


@pytest.mark.alone
@pytest.mark.long(but=["openmpi"])
def test_a_planted_imbalance_is_named(mpi):
    job = mpi.record(4, mpi.build(), "imbalance", verb="instrument").succeeded()
    imbalance = job.summary["job"]["imbalance"]
    assert (imbalance["rank"], imbalance["function"]) == (2, "work")
    assert "Imbalance rank 2 spent" in job.tables
    assert job.waits("collective")[2] == pytest.approx(waited_for(2, "reduce"), rel=0.05)
    (work,) = [
        it["across"]["ranks"]["self"] for it in job.summary["totals"] if it["name"] == "work"
    ]
    assert (work["count"], work["max_at"]) == (4, {"rank": 2})
    own = [1e9 * (sum(stamps("reduce")[rank]) - sum(stamps("work")[rank])) for rank in range(4)]
    expected = pytest.approx([min(own), sum(own) / 4, max(own)], rel=0.05)
    assert [work["min"], work["mean"], work["max"]] == expected


@pytest.mark.long(but=["openmpi"])
def test_samples_show_no_wrapper_between_a_call_and_its_caller(mpi, perf):
    job = mpi.record(2, mpi.build(), "late", verb="sample")
    (callers,) = job.query("""
        SELECT DISTINCT a.name FROM slice a JOIN slice b ON b.parent_id = a.id
        WHERE b.category = 'timer_sampling' AND b.name LIKE '%MPI_Ssend'
    """)
    assert callers == [{"name": "main"}]
    assert job.summary["samples"]["processes"] == 2


def test_an_unknown_mpi_runs_unharmed_with_one_message():
    library = build("parallel/unknown_mpi.c", "-DLIBRARY", "-shared", "-fPIC", name="libmpi.so")
    recorded = record(build("parallel/unknown_mpi.c", library))
    assert recorded.stdout == "text 1 2 3 4 5\n"
    assert recorded.totals == {"MPI_Init": 1, "MPI_Send": 1, "MPI_Finalize": 1}
    assert recorded.annotations("MPI_Send") == [{}]
    assert recorded.stderr.count("neither Open MPI's ABI nor MPICH's") == 1


def test_mpi_can_be_left_out(mpi):
    job = mpi.record(2, mpi.build(), "counts", flags=["-E", "mpip"]).succeeded()
    # The threads that MPI makes are left.
    assert set(job.totals) == set(THREAD_CALLS)
    assert [it["rank"] for it in job.summary["processes"]] == [0, 1]


@pytest.mark.long(but=["openmpi"])
def test_pcontrol_pauses_calls_and_samples(mpi):
    program = mpi.build("dynamic.c")
    traced = mpi.record(2, program, "pause", verb="instrument").succeeded()
    assert (traced.totals["shown"], traced.totals["hidden"], len(traced.flows())) == (4, 0, 2)
    sampled = mpi.record(2, program, "pause", verb="sample").succeeded()
    names = {it["name"] for it in sampled.summary["samples"]["functions"]}
    assert names & {"shown", "hidden"} == {"shown"}
    assert sampled.stderr.count("paused") == 1


@pytest.mark.alone
def test_a_pause_is_no_part_of_an_imbalance():
    job = MPICH.record(2, MPICH.build("dynamic.c"), "set-up").succeeded()
    first, second = (it["busy_ns"] / 1e9 for it in job.summary["job"]["ranks"])
    assert first < 0.4 < second < 0.9
    assert job.summary["job"]["imbalance"]["rank"] == 1


def test_a_program_with_only_a_session_has_flows():
    job = MPICH.record(2, MPICH.build("dynamic.c"), "session").succeeded()
    assert [(it["sender"], it["receiver"], it["bytes"]) for it in job.flows()] == [(0, 1, 4)]


def test_spawned_ranks_are_a_job_of_their_own(monkeypatch):
    # Shared memory does not reach another job.
    monkeypatch.setenv("OMPI_MCA_btl", "self,tcp")
    monkeypatch.setenv("OMPI_MCA_btl_tcp_if_include", "lo")
    job = OPEN_MPI.record(2, OPEN_MPI.build("dynamic.c"), "spawn")
    assert job.status == 0, job.stderr
    (directory,) = job.directory.rglob("spawned")
    children = Job(directory, run("true")).succeeded()
    assert [(it["sender"], it["receiver"]) for it in children.flows()] == [(0, 1)]
    assert job.stderr.count("(2 ranks)") == 2


def test_a_copy_of_a_communicator_has_no_member_looked_up():
    counter = OPEN_MPI.build("translations.c", "-shared", "-fPIC")
    program = OPEN_MPI.build("dynamic.c", "-Wl,--no-as-needed", counter)
    job = OPEN_MPI.record(4, program, "copies").succeeded()
    translated = list(map(int, job.stdout.split()))
    assert len(translated) == 4
    assert max(translated) <= 100


def test_the_standard_abi_has_flows():
    tools = installed(ROOT / ".mpich5") / "bin"
    source = PROGRAMS / "parallel" / "messages.c"
    output_of(
        tools / "mpicc_abi", "-cc=cc", "-O1", f"-Wl,-rpath,{tools}/../lib", source, "-o", "messages"
    )
    assert "libmpi_abi" in output_of("readelf", "--dynamic", "messages")
    words, directory = instrument_command("./messages", "kinds", verb="run")
    job = Job(directory, run(tools / "mpiexec", "-n", "2", *words)).succeeded()
    assert len(job.flows()) == 12
