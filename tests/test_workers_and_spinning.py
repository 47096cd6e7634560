"""OpenMP's workers lie below the call that opened their region, and spinning is waiting."""

import pytest
from harness import Toolchain, build, instrument
from sampling import about, own_timers, sample, stacks, within

BARRIER = "ompt_sync_region_barrier"


@pytest.fixture(params=["gcc", "clang"])
def program(request):
    return build("parallel/workers.c", "-g", "-fopenmp", toolchain=Toolchain(request.param, "-O1"))


def at_barrier(amounts, *names):
    waiting = {path: it for path, it in amounts.items() if any(BARRIER in name for name in path)}
    return within(waiting, *names)


@pytest.mark.long(but=["gcc-auto", "clang-timer"])
def test_the_caller_of_a_region_has_the_samples_of_its_workers(program, backend):
    amounts = stacks(sample(program, "one_region"))
    assert within(amounts, "main", "solve", "kernel") == about(0.6)
    assert within(amounts, "kernel") == within(amounts, "main", "solve", "kernel")
    assert within(amounts, "setup") == about(0.3)


def test_a_worker_has_the_callers_of_each_short_region(program, monkeypatch, perf):
    # With other programs on its cores, a thread that spins would hold up each region for long.
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    sampled = sample(program, "two_callers")
    traced = stacks(instrument(program, "two_callers"), "wall_clock", threads=[1])
    for amounts in (stacks(sampled, threads=[1]), traced):
        for own, other in ["ab", "ba"]:
            assert within(amounts, f"phase_{other}", f"kernel_{own}") == 0
            whole = within(amounts, "main", f"phase_{own}", "for_all", f"kernel_{own}")
            # A master does not wait for ever for a busy collector to unwind its path.
            assert whole > 0.9 * within(amounts, f"kernel_{own}")


def test_nested_regions_lie_below_each_other(program, perf):
    sampled = stacks(sample(program, "nested"))
    assert within(sampled, "main", "outer", "inner", "kernel") == about(0.4)
    traced = stacks(instrument(program, "nested"), "wall_clock")
    assert within(traced, "main", "outer", "inner", "kernel") == within(traced, "kernel") > 0.39


def test_traced_callers_have_the_time_of_workers_and_only_their_own_calls(program):
    traced = instrument(program, "one_region")
    rows = {it["name"]: it for it in traced.summary["totals"]}
    assert (rows["solve"]["calls"], rows["kernel"]["calls"]) == (1, 4)
    assert rows["main"]["total_ns"] > rows["solve"]["total_ns"] >= rows["kernel"]["total_ns"]


def waits(program):
    sampled = sample(program, "waits")
    hot = [it["name"] for it in sampled.summary["samples"]["functions"] if it["self"]]
    assert [name for name in hot if "omp.so" in name] == []
    master, worker = (stacks(sampled, "sampling_wall_clock", threads=[it]) for it in (0, 1))
    return master, worker, own_timers(sampled)


def test_a_wait_belongs_to_its_region_and_idling_to_none(program, monkeypatch, perf):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    master, worker, own = waits(program)
    assert at_barrier(worker, "late_master") == about(own["late_master"])
    assert at_barrier(master, "late_worker") == about(own["late_worker"])
    assert within(worker, "[idle]") == about(own["setup"])


def test_spinning_is_waiting_at_its_region(program, monkeypatch, perf):
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    # A thread that yields gets hardly any CPU time beside other programs.
    monkeypatch.setenv("KMP_USE_YIELD", "0")
    master, worker, _ = waits(program)
    assert at_barrier(worker, "late_master", "[spinning]") > 0.03
    assert at_barrier(master, "late_worker", "[spinning]") > 0.03
    assert within(worker, "[idle]") > 0.03


def test_polling_in_mpi_is_waiting_at_its_call(mpi, perf):
    job = mpi.record(2, mpi.build("late_rank.c"), verb="sample")
    amounts = stacks(job, pid="0")
    polling = within(amounts, "main", "MPI_Allreduce", "[spinning]")
    assert polling == about(float(job.stdout))
