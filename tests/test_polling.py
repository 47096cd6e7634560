"""The metrics of the process, the processors and the GPUs, and energy."""

import csv
import os
import statistics
from itertools import pairwise
from pathlib import Path

import pytest
from gpus import fake, has_gpu
from harness import ROCSYS, ROOT, build, build_linked, output_of, record, stamps
from pytest import approx  # noqa: PT013

CONDA = ROOT / ".gpu"


def tracks(outputs):
    """The values of each counter track that was polled, in the order of their times."""
    (rows,) = outputs.query("""
        SELECT name, value FROM counter JOIN counter_track AS track ON track.id = track_id
        WHERE name GLOB '* (S)' ORDER BY ts
    """)
    values = {}
    for row in rows:
        values.setdefault(row["name"], []).append(row["value"])
    return values


def poll_times(outputs, name):
    """The seconds of the readings on a track."""
    (rows,) = outputs.query(f"""
        SELECT ts FROM counter JOIN counter_track AS track ON track.id = track_id
        WHERE name = '{name} (S)' ORDER BY ts
    """)
    return [row["ts"] / 1e9 for row in rows]


def require_conda():
    if not CONDA.exists():
        pytest.skip("scripts/test installs conda-forge's libraries only where there is micromamba")


def drawn_in_steps(outputs):
    """The joules of the scenario `steps` since the first poll, by its own clock."""
    low, high, end = stamps("step")[0]
    low = max(low, poll_times(outputs, "GPU Power [0]")[0])
    return 100 * (high - low) + 300 * (end - high)


@pytest.fixture
def program():
    return build_linked("changes_sensors.c")


def test_the_tracks_of_a_process_follow_known_work():
    recorded = record(build_linked("known_work.c"), "grows", flags=["--cpus", "0"])
    polled = tracks(recorded)
    for name in ("Memory Usage", "Virtual Memory Usage", "Peak Memory"):
        values = polled[f"CPU {name} (S)"]
        assert max(values) - values[0] == approx(48000 * 4096 / 1e6, rel=0.05)
    assert polled["CPU Page Faults (S)"][-1] == approx(48000, rel=0.02)
    # /proc has them in hundredths of a second.
    own = approx([float(it) for it in recorded.stdout.split()], abs=0.02)
    assert [polled[f"CPU {mode} Time (S)"][-1] for mode in ("User", "Kernel")] == own
    assert polled["CPU Context Switches (S)"][-1] >= 1
    assert [name for name in polled if "Frequency" in name] == ["CPU Frequency [0] (S)"]
    assert 100 < polled["CPU Frequency [0] (S)"][0] < 10000


def test_context_switches_include_those_of_threads():
    polled = tracks(record(build_linked("awkward.c"), "main_thread_ends_first"))
    assert polled["CPU Context Switches (S)"][-1] >= 8


@pytest.mark.alone
def test_the_rate_the_window_and_the_switches():
    def readings(*flags):
        return tracks(record("sleep", "0.2", flags=flags))

    def seconds(*flags):
        recorded = record("sleep", "1", flags=["--process-freq", "20", *flags])
        ((start,),) = recorded.query("SELECT min(ts) / 1e9 AS seconds FROM slice")
        return [it - start["seconds"] for it in poll_times(recorded, "CPU Page Faults")]

    steps = [later - earlier for earlier, later in pairwise(seconds())]
    assert statistics.median(steps) == approx(0.05, rel=0.1)
    # A busy machine may delay a reading or drop one, but brings none forward and adds none.
    window = seconds("--process-wait", "0.2", "--process-duration", "0.3")
    assert window[0] >= 0.19
    assert 2 <= len(window) <= 8
    assert not any("Frequency" in name for name in readings("--cpus", "none"))
    assert readings("--use-process-sampling", "off") == {}


def test_a_missing_gpu_or_sensor_costs_one_line_and_only_if_asked_for():
    counters = Path("/sys/class/powercap").glob("*/energy_uj")
    if has_gpu() or any(os.access(it, os.R_OK) for it in counters):
        pytest.skip("this machine has a GPU or an energy counter")
    quiet = ["-v", "-1"]
    assert record("true", flags=quiet).stderr == ""
    for flags in (
        ["-D"],
        ["--gpus", "0-3"],
        ["--timemory-components", "sampling_gpu_util", "sampling_gpu_temp"],
    ):
        (line,) = record("true", flags=[*quiet, *flags]).stderr.splitlines()
        assert "no AMD or NVIDIA GPU" in line
    (line,) = record("true", flags=[*quiet, "--timemory-components", "energy"]).stderr.splitlines()
    assert "leaving out energy" in line


@pytest.mark.parametrize("tree", [[], ["--mi300"]], ids=["edge", "mi300"])
@pytest.mark.parametrize("library", ["debian", "conda-forge", "failing"])
@pytest.mark.long(but=["debian-edge", "conda-forge-mi300"])
def test_gpu_values_change_during_the_run(program, library, tree, monkeypatch):
    if library == "failing":
        build("failing_rocm_smi.c", "-shared", "-fPIC", name="librocm_smi64.so")
        monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
        monkeypatch.delenv("ROCM_PATH", raising=False)
    elif library == "conda-forge":
        require_conda()
        monkeypatch.setenv("ROCM_PATH", str(CONDA))
    recorded = record(program, "steps", flags=["-D"], launcher=fake("-n", "2", *tree))
    polled = tracks(recorded)
    steps = {
        "Busy": (10, 90),
        "Memory Usage": (10, 90),
        "Temperature": (10, 90),
        "Power": (100, 300),
    }
    for name, (low, high) in steps.items():
        values = polled[f"GPU {name} [0] (S)"]
        assert (values[len(values) // 4], values[-1]) == (low, high)
        assert len(set(polled[f"GPU {name} [1] (S)"])) == 1
    first, _ = recorded.summary["devices"]["gpus"]
    assert first["busy"]["source"].endswith("sysfs" if library == "failing" else "ROCm SMI")
    row, _ = recorded.rows("sampling_gpu_power")
    assert float(row["MEAN"]) == approx(statistics.mean(polled["GPU Power [0] (S)"]), abs=0.1)
    assert (row["MAX"], "SUM" in row) == ("300.0", False)
    assert "rocsys: leaving out" not in recorded.stderr


def levels_of_the_gpu(*tree):
    flags = ["-D", "--amd-smi-metrics", "busy,temp,power,mem_usage,gfx_clock,mem_clock,pcie,xgmi"]
    recorded = record("sleep", "0.3", flags=flags, launcher=fake(*tree))
    (gpu,) = recorded.summary["devices"]["gpus"]
    return recorded, {name: it["mean"] for name, it in gpu.items() if isinstance(it, dict)}


@pytest.mark.alone
def test_amd_smi_gives_clocks_and_traffic_through_a_mock(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    build("mock_amd_smi.c", "-shared", "-fPIC", name="libamd_smi.so.26")
    recorded, levels = levels_of_the_gpu("--mi300")
    del levels["xgmi_reads"], levels["xgmi_writes"]
    common = {"busy": 77, "memory": 3e9, "temperature": 61, "clock": 2.1e9, "memory_clock": 1.3e9}
    assert levels == approx({**common, "power": 550, "pcie": 1e9})
    for name, megabytes in [("Reads", 7000), ("Writes", 14000)]:
        rates = tracks(recorded)[f"GPU XGMI {name} [0] (S)"]
        assert statistics.median(rates) == approx(megabytes, rel=0.02)
    assert "clock 2100 MHz" in recorded.stderr
    # A table of another layout is not read, so the power is the driver's.
    build("mock_amd_smi.c", "-shared", "-fPIC", "-DMOVED", name="libamd_smi.so.26")
    recorded, levels = levels_of_the_gpu("--mi300")
    assert levels == approx({**common, "power": 150})
    assert "leaving out pcie, xgmi: no GPU here reports that" in recorded.stderr


def test_an_mi300a_has_the_memory_of_the_host_and_clocks():
    _, levels = levels_of_the_gpu("--mi300a")
    assert (levels["memory"], levels["clock"], levels["memory_clock"]) == (2 << 30, 1.7e9, 9e8)


def test_gpus_are_polled_unasked_and_can_be_chosen():
    def polled(*flags):
        recorded = record("sleep", "1", flags=flags, launcher=fake("-n", "3"))
        return [gpu["index"] for gpu in recorded.summary["devices"]["gpus"]], recorded.stderr

    assert polled()[0] == [0, 1, 2]
    assert polled("-D", "off")[0] == []
    chosen, stderr = polled("--gpus", "1", "7")
    assert (chosen, stderr.count("names GPU 7")) == ([1], 1)
    listed = output_of(*fake(), ROCSYS, "avail", "-C", "-A", "--csv", "-R", "power")
    names = [row["COMPONENT"] for row in csv.DictReader(listed.splitlines())]
    assert names == ["sampling_gpu_power", "sampling_gpu_temperature", "energy"]


@pytest.mark.alone
def test_nvidia_gpus_through_a_mock_of_nvml(monkeypatch):
    require_conda()
    headers = CONDA / "targets/x86_64-linux/include"
    build("mock_nvml.c", "-shared", "-fPIC", f"-I{headers}", name="libnvidia-ml.so.1")
    values = {
        "name": "Mock",
        "pci_address": "00000000:3B:00.0",
        "busy": 40,
        "memory": 5000000,
        "power_instant": 150000,
        "power_average": 150000,
        "temperature": 61,
    }
    Path("0").mkdir()
    for name, value in values.items():
        Path("0", name).write_text(f"{value}\n")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    monkeypatch.setenv("MOCK_NVML", os.getcwd())
    recorded = record("sleep", "0.5", flags=["-D"])
    polled = tracks(recorded)
    names = ("Busy", "Memory Usage", "Power", "Temperature")
    assert [polled[f"GPU {name} [0] (S)"][-1] for name in names] == [40, 5, 150, 61]
    seconds = recorded.summary["processes"][0]["duration_ns"] / 1e9
    assert recorded.summary["devices"]["energy"]["joules"] == approx(150 * seconds, rel=0.05)


def seconds_of(outputs):
    return {row["name"]: row["total_ns"] / 1e9 for row in outputs.summary["totals"]}


@pytest.mark.alone
def test_the_energy_of_regions_is_power_by_time_and_short_ones_are_marked(program):
    recorded = record(program, "steps", flags=["-D"], launcher=fake("-n", "1", "--mi300"))
    values, seconds = recorded.values, seconds_of(recorded)
    assert values["idle"]["energy"] == approx(100 * seconds["idle"], rel=0.02)
    assert values["busy"]["energy"] == approx(300 * seconds["busy"], rel=0.02)
    assert [values[name]["too_short"] for name in ("idle", "busy", "instant")] == [0, 0, 1]
    assert recorded.summary["devices"]["energy"]["joules"] == approx(
        drawn_in_steps(recorded), rel=0.05
    )
    assert "equal shares" in recorded.stderr
    frame = recorded.hatchet("energy").dataframe.set_index("name")
    assert frame.loc["busy", "sum.energy (inc)"] == approx(values["busy"]["energy"])


@pytest.mark.alone
def test_concurrent_regions_share_the_energy(program):
    recorded = record(program, "two_threads", flags=["-D"], launcher=fake("-n", "1"))
    values, seconds = recorded.values, seconds_of(recorded)
    assert values["second"]["energy"] == approx(100 * seconds["second"], rel=0.02)
    assert values["first"]["energy"] + values["second"]["energy"] == approx(
        200 * seconds["first"], rel=0.02
    )


@pytest.mark.alone
def test_rapl_counters_wrap_around_and_are_not_counted_twice(program):
    recorded = record(program, "wraps", flags=["-D", "off"], launcher=fake("--rapl"))
    assert recorded.summary["devices"]["energy"]["joules"] == approx(300)
    assert [recorded.values[name]["energy"] for name in ("small", "large")] == approx(
        [50, 250], abs=5
    )
    assert recorded.values["large"]["package-0 core"] == approx(250, abs=5)
    assert tracks(recorded)["CPU Energy [package-0] (S)"][-1] == approx(300)


def test_a_sensor_that_stops_answering_is_told():
    script = "sleep 0.1; : > /sys/class/drm/card0/device/gpu_busy_percent; sleep 0.3"
    recorded = record("sh", "-c", script, flags=["-D"], launcher=fake())
    assert set(tracks(recorded)["GPU Busy [0] (S)"]) == {42}
    assert "readings failed for GPU 0 Busy" in recorded.stderr


def test_regions_between_two_polls_are_marked(program):
    flags = ["-D", "off", "--process-freq", "2"]
    assert (
        record(program, "wraps", flags=flags, launcher=fake("--rapl")).values["small"]["too_short"]
        == 1
    )
