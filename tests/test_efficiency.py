"""POP's efficiencies beside a program's own timers, and `rocsys scale`."""

import json
import os
from pathlib import Path
from statistics import mean

import pytest
from browser import opened
from harness import ROCSYS, instrument, output_of, run
from parallel import OPEN_MPI, built
from pytest import approx  # noqa: PT013

pytestmark = pytest.mark.alone


def job(ranks, threads, verb="run", flags=()):
    program = OPEN_MPI.build("efficiency.c", "-DWITH_MPI", "-fopenmp")
    env = os.environ | {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
    return OPEN_MPI.record(ranks, program, verb=verb, flags=flags, env=env).succeeded()


def timers(recorded):
    """The longest elapsed time, each rank's time outside MPI, and each thread's useful time."""
    ranks = [[float(it) for it in line.split()] for line in recorded.stdout.splitlines()]
    outside = [it[0] - it[1] for it in ranks]
    return max(it[0] for it in ranks), outside, [own for it in ranks for own in it[2:]]


def factors(elapsed, times):
    found = [mean(times) / elapsed, mean(times) / max(times), max(times) / elapsed]
    return dict(zip(["parallel", "load_balance", "communication"], found, strict=True))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_jobs_efficiencies_are_those_of_its_own_timers(threads):
    recorded = job(2, threads)
    (elapsed, outside, useful), found = timers(recorded), recorded.summary["efficiency"]
    expected = factors(elapsed, useful)
    assert {name: found[name] for name in expected} == approx(expected, abs=0.03)
    # Its messages are tiny, so a faster network would gain nothing.
    of_mpi = factors(elapsed, outside)
    of_mpi |= {"serialisation": of_mpi["communication"], "transfer": 1}
    assert found["mpi"] == approx(of_mpi, abs=0.03)
    assert found["openmp"]["parallel"] == approx(mean(useful) / mean(outside), abs=0.03)
    assert f"Parallel  efficiency {found['parallel']:.2f} = MPI" in recorded.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp_loses_to_serial_code_and_within_its_regions(compiler):
    program, env = (
        built(compiler, "efficiency.c", ("-fopenmp",)),
        os.environ | {"OMP_NUM_THREADS": "2"},
    )
    recorded = instrument(program, verb="run", env=env)
    (elapsed, _, useful), found = timers(recorded), recorded.summary["efficiency"]
    # Without MPI, the start of the process counts too.
    start = found["times"]["elapsed_ns"] / 1e9 - elapsed
    elapsed, useful[0] = elapsed + start, useful[0] + start
    assert found["parallel"] == approx(mean(useful) / elapsed, abs=0.03)
    serial = useful[0] - useful[1] / 3
    assert found["openmp"]["serial"] == approx(1 - serial / 2 / elapsed, abs=0.03)
    assert "mpi" not in found


def test_a_recording_that_lacks_calls_has_no_efficiency():
    assert job(2, 1, flags=["--trace-delay", "0.2"]).summary["efficiency"] is None


def test_scale_gives_the_speedup_and_the_function_that_does_not_scale():
    jobs = [job(ranks, 1, "instrument") for ranks in (1, 2)]
    (one, _, work), (two, _, more_work) = map(timers, jobs)
    words = [ROCSYS, "scale", *(it.directory for it in jobs)]
    table = json.loads(
        output_of(*words, "--format", "json", "-o", "a.html", "--extra-p", "a.jsonl")
    )
    _, larger = table["rows"]
    assert [larger["cores"], larger["speedup"]] == approx([2, one / two], rel=0.03)
    assert larger["computation_scaling"] == approx(sum(work) / sum(more_work), abs=0.03)
    assert larger["global"] == approx(larger["of_ideal"], abs=0.03)
    lost = {it["name"]: it["ns"] - it["ideal_ns"] for it in table["functions"]}
    assert lost["repeated"] == approx(0.3e9, rel=0.2)
    weak = json.loads(output_of(*words, "--weak", "--format", "json"))["rows"][1]
    assert weak["speedup"] == approx(2 * larger["speedup"])
    assert "repeated" in output_of(*words)

    lines = [json.loads(it) for it in Path("a.jsonl").read_text().splitlines()]
    repeated = {it["params"]["p"]: it["value"][0] for it in lines if it["callpath"] == "repeated"}
    assert repeated == approx({1: 0.3, 2: 0.3}, rel=0.2)
    with opened("a.html") as page:
        assert "measured" in page.value("document.querySelector('.plots').textContent")
    refused = run(ROCSYS, "scale", jobs[0].directory)
    assert (refused.returncode, "two sizes or more" in refused.stderr) == (1, True)
