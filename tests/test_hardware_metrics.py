"""Groups of metrics and the scheduler, on a mock of a PMU."""

import csv
from pathlib import Path

import pytest
from browser import opened
from harness import ROCSYS, build_linked, instrument, output_of, record, run
from kernel import require_events
from parallel import OPEN_MPI
from pmu import (
    INTEL_FORMATS,
    PROCESSORS,
    configs,
    evaluate,
    formats,
    listed_metrics,
    mocked,
    rate_of,
)
from pytest import approx  # noqa: PT013
from sampling import sample

OF_THREADS = ["TMA", "FLOPS_DP", "FLOPS_SP", "L2", "L3", "MEM", "BRANCH", "TLB_DATA"]
CPU = {"cpu": {"type": 4, **formats(INTEL_FORMATS)}}
# For six slots in a cycle: 20% retire, 10% are wasted, 10% starve, and 60% wait, mostly for memory.
MEMORY_BOUND = "0=1 c1=1.2 7aa=1.8 1000001a0=0.6 100001ea0=3.6 1000060a0=0.001 2d6=1 a2d6=0.75"


@pytest.fixture
def program():
    require_events("task-clock", "page-faults")
    return build_linked("metrics.c")


def whole(counted):
    assert counted.status == 0, counted.stderr
    return counted.summary["metrics"]["whole"]


@pytest.mark.parametrize("processor", [*PROCESSORS, "generic"])
def test_every_metric_is_its_formula_of_its_own_events(program, processor):
    env = mocked(processor, fixed=1)
    listed = [it for it in listed_metrics(env=env).values() if it["GROUP"] in OF_THREADS]
    listed = [it for it in listed if not it["METRIC"].startswith("socket")]
    codes = configs(list({event for it in listed for event in it["EVENTS"].split()}), env=env)
    counted = instrument("true", flags=["--metrics", *OF_THREADS], verb="stat", env=env)
    values = whole(counted)["values"]

    def value_of(name):
        return values["elapsed"] / 1e9 if name == "time" else 1e9 * rate_of(codes[name])

    expected = {it["METRIC"]: evaluate(it["EXPANDED"], value_of) for it in listed}
    assert {name: values[name] for name in expected} == approx(expected, rel=1e-5, abs=1e-4)
    assert ("has no file for this processor" in counted.stderr) == (processor == "generic")


def test_top_down_is_a_bar_with_its_meaning_on_the_terminal_and_the_page(program):
    env = mocked("zen4", counters=16, rates=MEMORY_BOUND)
    recorded = record(program, "busy", flags=["--metrics", "TMA"], env=env)
    assert f"  {'R' * 8}{'S' * 4}{'F' * 4}{'M' * 18}{'C' * 6}  busy\n" in recorded.stderr
    assert "45% memory: it waits for data" in recorded.stderr
    assert "~" not in recorded.stderr
    with opened(recorded.file("report*.html")) as page:
        parts = "[...document.querySelector('#metrics .slots').children].map(it => it.offsetWidth)"
        widths = page.value(parts)
        assert [100 * it / sum(widths) for it in widths] == approx([20, 10, 10, 45, 15], abs=0.5)
        assert "45% memory" in page.value("document.querySelector('.top-down').innerText")
        assert page.troubles() == []


def test_multiplexing_keeps_one_regions_events_out_of_another(program):
    env = mocked("zen4", counters=1, rates="11=0 12=0")
    recorded = record(program, "alternating", flags=["-C", "r11", "r12", "r13"], env=env)
    touching, computing, first = map(recorded.values.get, ["touching", "computing", "first"])
    for event in ["r11", "r12"]:
        assert touching[event] == approx(30000, rel=0.25)
        assert computing[event] < 30
    assert touching["multiplexed"] > 50
    assert "scaled estimates" in recorded.stderr
    # Its one call has ended within a turn.
    assert 0 < len({"r11", "r12", "r13"} & set(first)) < 3


def test_waiting_does_not_lower_the_share_that_is_estimated(program):
    env = mocked("zen4", counters=1)
    recorded = record(program, "half_asleep", flags=["-C", "r11", "r12", "r13"], env=env)
    assert recorded.values["half_asleep"]["multiplexed"] == approx(100 * 2 / 3, abs=5)


def test_a_pair_and_the_watchdog_leave_fewer_counters_and_a_formula_stays_together(program):
    def counted(**machine):
        flags = [
            "--metrics",
            "FLOPS_DP",
            "BRANCH",
            "--metric",
            "a = r11 / instructions",
            "-C",
            "r11",
        ]
        env = mocked("zen4", **machine)
        found = whole(instrument(program, "busy", flags=flags, verb="stat", env=env))
        assert found["values"]["a"] == approx(rate_of(0x11) / rate_of(1), rel=1e-3)
        return {it["name"]: it["counted_share"] for it in found["events"]}

    assert set(counted(counters=6).values()) == {1}
    for machine in [{"counters": 5}, {"counters": 6, "held": 1, "has_watchdog": True}]:
        shares = counted(**machine)
        assert list(shares.values()) == approx([0.5] * len(shares), abs=0.05)
        assert shares["r11"] == shares["instructions"]


def test_without_multiplexing_what_does_not_fit_is_left_out_with_a_warning(program):
    flags = ["--metrics", "BRANCH", "FLOPS_DP", "--papi-multiplexing", "off"]
    recorded = record(program, "busy", flags=flags, env=mocked("zen4", counters=4))
    assert "leaving out FLOPS_DP: the processor has too few counters" in recorded.stderr
    assert "flops" not in recorded.values["busy"]
    assert recorded.values["busy"]["branch_rate"] == approx(rate_of(4) / rate_of(1), rel=1e-3)


def test_what_never_had_a_counter_has_no_value():
    require_events("task-clock")
    events = [f"r{code}" for code in range(11, 71)]
    counted = instrument("true", flags=["-C", *events], verb="stat", env=mocked("zen4", counters=1))
    never = [it["name"] for it in whole(counted)["events"] if it["counted_share"] == 0]
    assert set(never) == set(events) - set(whole(counted)["values"]) != set()
    assert f" -  {never[0]}  (never had a counter)" in counted.stderr


def test_both_kinds_of_core_of_a_hybrid_processor_count(program):
    kinds = {"cpu_core": {"type": 4, "cpus": "0"}, "cpu_atom": {"type": 8, "cpus": "1"}}
    env, flags = mocked("", kinds, hybrid=1, rates="1=2"), ["-C", "instructions", "task-clock"]
    busy = record(program, "busy", flags=flags, env=env).values["busy"]
    assert busy["instructions_unscaled"] == approx(2 * busy["task-clock"], rel=0.02)
    found = whole(instrument(program, "busy", flags=flags, verb="stat", env=env))
    assert found["values"]["instructions"] == approx(2 * found["values"]["task-clock"], rel=0.01)
    assert found["events"][0]["counted_share"] == approx(1, abs=0.01)


def test_the_kernels_names_work_and_its_fractions_get_their_leader(program):
    aliases = {"events/slots": "event=0,umask=4", "events/topdown-retiring": "event=0,umask=0x80"}
    env = mocked("", {"cpu": CPU["cpu"] | aliases}, rates="8000=1 3c=4")
    flags = ["--metric", "a = topdown-retiring / cpu/event=0x3c,umask=0/"]
    assert record(program, "busy", flags=flags, env=env).values["busy"]["a"] == approx(
        0.25, rel=0.01
    )


def test_sockets_count_once_however_many_ranks_share_them(program):
    channel = {"cpumask": "0,1", **formats(INTEL_FORMATS)}
    energy = {"events/energy-pkg": "event=2", "events/energy-pkg.scale": "1e-8"}
    energy |= {"events/energy-pkg.unit": "Joules", "type": 22, **channel}
    pmus = {f"uncore_imc_{it}": {"type": 20 + it, **channel} for it in range(2)} | {"power": energy}
    pmus["uncore_imc_free_running_0"] = {"type": 23, **channel}
    flags, machine = ["--metrics", "MEM", "ENERGY"], {"pmus": pmus, "rates": "304=2 c04=1 2=3"}
    env = mocked("skylake", sockets=1, **machine)
    for verb in ["stat", "run"]:
        job = OPEN_MPI.record(3, program, "busy", flags=flags, verb=verb, env=env).succeeded()
        values = whole(job)["values"]
        assert (values["socket_bytes"], values["package_energy"]) == (4 * 3e9 * 64, approx(60))
        assert all("socket_bytes" not in it["values"] for it in whole(job).get("ranks", []))
    refused = record(program, "busy", flags=flags, env=mocked("skylake", **machine))
    assert "socket_bytes, socket_bandwidth" in refused.stderr
    assert "must be 0 or less" in refused.stderr
    assert refused.values["busy"]["mem_load_bytes"] > 0


@pytest.mark.usefixtures("perf")
@pytest.mark.parametrize(("counters", "turns"), [(4, 1), (2, 2)])
def test_samples_are_scaled_and_marked(program, counters, turns):
    # The mock samples each event as CPU time, also between the turns that it reports.
    flags = ["--metric", "a = (r11 + r12) / time / 2e9", "--metric", "b = r13 / r14"]
    sampled = sample(program, "busy", flags=flags, env=mocked("zen4", counters=counters))
    found = {
        group["name"]: next(it["total"] for it in group["functions"] if it["name"] == "main")
        for group in sampled.summary["metrics"]["groups"]
    }
    assert [found["a"]["a"], found["b"]["b"]] == approx([turns, 1], rel=0.2)
    assert ("scaled estimates" in sampled.stderr) == (turns > 1)
    assert "from samples" in sampled.stderr
    assert sampled.values["busy"] == {}


def test_a_user_adds_a_processor_with_a_file(program):
    lines = ["[Processor]", "models = Vendor-9-10..1F", "like = zen4", "", "[events]"]
    lines += ["ops.all = event=0x11, umask=2", "[flops_dp]", "flops [count] = 2 * OPS:ALL"]
    Path("own").mkdir()
    Path("own/new.cpu").write_text("\r\n".join(lines))
    flags, env = ["--processor-dir", "own", "--metrics", "FLOPS_DP"], mocked("Vendor-9-1A", fixed=1)
    counted = instrument("true", flags=flags, verb="stat", env=env)
    assert whole(counted)["values"]["flops"] == approx(2e9 * rate_of(0x211))
    for more, cause in [("x = (", "must follow"), ("x = y\ny = x", "by itself"), ("x", "line 9")]:
        Path("own/new.cpu").write_text("\n".join([*lines, more]))
        refused = instrument("true", flags=flags, verb="stat", env=env)
        assert refused.status == 2
        assert cause in refused.stderr


def test_a_file_adds_events_and_groups_to_those_of_the_machine():
    require_events("task-clock")
    Path("own").mkdir()
    Path("own/more.cpu").write_text("[events]\nE = event=0x29\n[MINE]\nmine = E\n")
    flags = ["--processor-dir", "own", "--metrics", "MINE", "FLOPS_DP"]
    values = whole(instrument("true", flags=flags, verb="stat", env=mocked("zen4", fixed=1)))[
        "values"
    ]
    assert [values["mine"], values["flops"]] == approx([1e9 * rate_of(it) for it in (0x29, 0x1F03)])


def test_c_reads_metrics_in_the_program(program):
    error, *lines = output_of(program, "stopwatch", env=mocked("zen4")).splitlines()
    assert "character 1" in error
    values = {name: (unit, float(value)) for name, unit, value in map(str.split, lines)}
    assert values["touched"] == ("bytes", 300 * 4096)
    assert values["ipc"][1] == approx(rate_of(1) / rate_of(0), rel=0.02)
    assert str(values["none"][1]) == "nan"
    assert "elapsed" not in values


def test_verify_finds_counters_that_count_something_else():
    require_events("task-clock", "page-faults")
    result = run(ROCSYS, "avail", "--verify", "--csv", env=mocked("zen4", rates="1f03=0"))
    verdicts = {row["METRIC"]: row["VERDICT"] for row in csv.DictReader(result.stdout.splitlines())}
    assert (result.returncode, verdicts["flops"], verdicts["page-faults"]) == (1, "WRONG", "right")
    assert verdicts["socket_bytes"] == "not measured"
