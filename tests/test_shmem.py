"""OpenSHMEM, on Open MPI's library."""

import pytest
from harness import instrument_command, run
from parallel import Job, built

RESULT = "2 1.25 0.25 2 3\n"


@pytest.fixture(autouse=True)
def shared_memory_only(monkeypatch):
    monkeypatch.setenv("UCX_TLS", "self,sm")
    monkeypatch.setenv("OMPI_MCA_osc", "^rdma")


def launch(*flags):
    program = built("oshcc", "shmem.c", ())
    words, directory = instrument_command("oshrun", "-n", "2", program, flags=flags, verb="run")
    job = Job(directory, run(*words)).succeeded()
    assert job.stdout == RESULT
    return job


def test_calls_and_their_bytes_are_recorded_and_the_late_process_is_named():
    job = launch()
    once = "init ctx_putmem long_iput double_p double_g int_atomic_inc long_sum_to_all finalize"
    expected = {"shmem_long_put": 20} | {f"shmem_{name}": 2 for name in once.split()}
    assert {name: job.totals[name] for name in expected} == expected
    assert {it["category"] for it in job.labels if it["name"].startswith("shmem_")} == {"shmem"}
    bytes_of = {(it["from"], it["to"]): it["bytes"] for it in job.summary["job"]["bytes"]}
    assert bytes_of == dict.fromkeys([(0, 1), (1, 0)], 8000 + 24 + 40 + 8 + 8)
    assert sorted(it["peer"] for it in job.annotations("shmem_double_p")) == [0, 1]
    assert job.summary["job"]["imbalance"]["rank"] == 1
    assert job.summary["waiting"]["in"]["communication"] > 0.4e9
    assert "MPI_Init" not in job.tables
    (tracks,) = job.query("SELECT DISTINCT name FROM counter_track WHERE name LIKE '%Comm%'")
    # The library calls MPI's collectives as it starts.
    names = {"OpenSHMEM Comm Send", "OpenSHMEM Comm Recv", "MPI Comm Send"}
    assert {it["name"] for it in tracks} == names


def test_no_process_is_blamed_if_some_calls_may_be_missing():
    job = launch("--trace-duration", "100").summary["job"]
    assert [it["busy_ns"] for it in job["ranks"]] == [None, None]
    assert job["imbalance"] is None


@pytest.mark.parametrize("flags", ["--use-shmem off", "-E shmem", "-E all"])
def test_its_switch_turns_it_off(flags):
    assert not any(name.startswith("shmem_") for name in launch(*flags.split()).totals)
