"""With no flags, each mode gives the shares that a program's own timers do, within 5 points."""

import sys

import pytest
from harness import PROGRAMS, build, instrument
from sampling import sample, stacks, within

pytestmark = pytest.mark.alone

SCENARIOS = [
    *("arithmetic", "system_calls", "page_faults", "large_frames", "huge_frames", "fiber"),
    *("second_thread", "short_calls"),
]
CPU, WALL = 0, 1


def shares(amounts):
    return {name: 100 * amount / sum(amounts.values()) for name, amount in amounts.items()}


def own_times(outputs, clock):
    rows = map(str.split, outputs.stdout.splitlines())
    return {name: float(times[clock]) for name, *times in rows}


def check(outputs, clock, total_ns):
    """The functions have their shares of each other, and together the time that they took."""
    own = own_times(outputs, clock)
    measured = {name: total_ns[name] / 1e9 for name in own}
    assert shares(measured) == pytest.approx(shares(own), abs=5)
    return sum(measured.values()) / sum(own.values())


def sampled_totals(outputs):
    return {it["name"]: it["total"] for it in outputs.summary["samples"]["functions"]}


def traced_totals(outputs):
    assert (outputs.status, outputs.summary["losses"]) == (0, {}), outputs.stderr
    return {it["name"]: it["total_ns"] for it in outputs.summary["totals"]}


@pytest.fixture
def program():
    # On a busy machine the samples are as good as independent. With 1,200 of them, a share is
    # uncertain by 1.4 points at most.
    return build("self_timed.c", "-g", "-lm", "-DSECONDS=4")


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.long(but=["system_calls"])
def test_samples(program, scenario, perf):
    sampled = sample(program, scenario)
    assert check(sampled, CPU, sampled_totals(sampled)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("scenario", ["system_calls", "large_frames", "huge_frames", "fiber"])
@pytest.mark.long(but=["large_frames"])
def test_samples_where_perf_is_refused(program, scenario):
    sampled = sample(program, scenario, launcher=[build("refusing.c"), "perf"])
    check(sampled, CPU, sampled_totals(sampled))


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.long(but=["short_calls", "second_thread", "fiber", "huge_frames"])
def test_traced_calls(scenario):
    traced = instrument(build("self_timed.c", "-g", "-lm"), scenario)
    totals = traced_totals(traced)
    if scenario == "short_calls":
        # The program's timers include the probes, and this function has nearly all of them.
        totals["many_calls"] += totals["[rocsys]"]
    check(traced, WALL, totals)


def test_calls_of_python():
    traced = instrument(
        PROGRAMS / "self_timed.py", "mixed", verb="python", flags=["--python-exe", sys.executable]
    )
    check(traced, WALL, traced_totals(traced))


@pytest.mark.parametrize("doubles", [1000, 8192, 500_000])
@pytest.mark.long(but=["auto-500000", "timer-500000"])
def test_no_call_path_is_invented_below_a_large_frame(doubles, backend):
    amounts = stacks(sample(build("large_frame.c", "-O1", f"-DSIZE={doubles}")))
    assert within(amounts, "phase_a", "kernel_b") + within(amounts, "phase_b", "kernel_a") == 0
    whole = sum(within(amounts, "main", f"phase_{it}", "solve") for it in "ab")
    assert whole > 0.95 * amounts.total()


@pytest.mark.parametrize(
    ("scenario", "stem"), [("sleeping", "sampling_wall_clock"), ("running", "sampling_cpu_clock")]
)
@pytest.mark.long(but=["running-sampling_cpu_clock"])
def test_the_sampler_is_not_in_step_with_a_paced_loop(scenario, stem, perf):
    sampled = sample(build("slots.c"), scenario)
    amounts, own = stacks(sampled, stem), own_times(sampled, 0)
    assert shares({name: within(amounts, name) for name in own}) == pytest.approx(
        shares(own), abs=5
    )
