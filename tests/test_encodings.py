"""The files of the processors, beside libpfm4, PAPI and perf."""

import ctypes
import re
import struct
from functools import cache

import pytest
from harness import ROCSYS, ROOT, instrument, output_of, run
from kernel import require_events
from pmu import INTEL_FORMATS, PROCESSORS, configs, formats, mocked, write_files
from pytest import approx  # noqa: PT013

PAPI = ROOT / ".papi"
AMD_FORMATS = INTEL_FORMATS | {"event": "0-7,32-35"}
# AMD's events have other names in perf. libpfm4 lacks some, and gives the parts of TOPDOWN
# without the event's code. scripts/check-metrics has them all.
NOT_FOR_LIBPFM4 = re.compile(r"[a-z]|.*MACRO_FUSED|TOPDOWN.\w+_SLOTS")
# libpfm4 offers Intel's architectural names only on Intel's processors.
SYNONYMS = {"LLC_REFERENCES": "LONGEST_LAT_CACHE:REFERENCE", "LLC_MISSES": "LONGEST_LAT_CACHE:MISS"}
STARVED = "IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV"
SYNONYMS[f"{STARVED}.CORE"] = f"{STARVED}_CORE"
SYNONYMS |= {
    f"RETIRED_SSE_AVX_FLOPS_ALL_{tag}_{kind}": f"RETIRED_SSE_AVX_FLOPS:ANY:FLOP_TYPE_{kind}_{long}"
    for tag, long in [("SP", "SINGLE"), ("DP", "DOUBLE")]
    for kind in ["SCALAR", "PACKED"]
}


def events_of(processor):
    """Those of threads."""
    text = (ROOT / "rocsys-hw/processors" / f"{processor}.cpu").read_text()
    return re.findall(r"(?m)^(\S+) = event=", text)


@cache
def libpfm4():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIBPFM_ENCODE_INACTIVE", "1")
        library = ctypes.CDLL(str(PAPI / "lib/libpfm.so.4"))
        assert library.pfm_initialize() == 0
    return library


def config_by_libpfm4(pmu, name):
    attributes = ctypes.create_string_buffer(256)
    request = ctypes.create_string_buffer(
        struct.pack("PPQ16x", ctypes.addressof(attributes), 0, 40)
    )
    status = libpfm4().pfm_get_os_event_encoding(f"{pmu}::{name}".encode(), 8, 1, request)
    return struct.unpack_from("Q", attributes, 8)[0] if status == 0 else None


def presets_of(pmu):
    """The native event of each of PAPI's presets that is just one."""
    presets, pmus, is_past_names = {}, [], False
    for kind, name, *rest in (
        [*line.split(","), ""]
        for line in (PAPI / "share/papi/papi_events.csv").read_text().split("\n")
    ):
        if kind == "CPU":
            pmus, is_past_names = [*([] if is_past_names else pmus), name], False
        elif kind == "PRESET":
            is_past_names = True
            if pmu in pmus and rest[0] == "NOT_DERIVED":
                presets.setdefault(name, rest[1])
    return presets


needs_papi = pytest.mark.skipif(not PAPI.exists(), reason="conda-forge's PAPI is not installed")


@needs_papi
@pytest.mark.parametrize("processor", [it for it in PROCESSORS if "neoverse" not in it])
def test_presets_and_libpfm4s_names_have_its_encodings(processor):
    model, pmu = PROCESSORS[processor]
    own, natives = configs(events_of(processor), "--cpu-model", model), presets_of(pmu)
    names = [name for name in own if not NOT_FOR_LIBPFM4.match(name)]
    natives = {name: natives.get(name, name) for name in names}
    if pmu == "icx":
        natives |= {
            name: f"{SYNONYMS[it]}S" for name, it in natives.items() if it == "LLC_REFERENCES"
        }
    theirs = {name: config_by_libpfm4(pmu, SYNONYMS.get(it, it)) for name, it in natives.items()}
    assert theirs == {name: own[name] for name in names}


def test_any_native_name_is_encoded_for_another_processor():
    def encoded(model, name):
        return output_of(ROCSYS, "avail", "--cpu-model", model, "--encode", name)

    intel = "GenuineIntel-6-8F"
    assert encoded(intel, "FP_ARITH_INST_RETIRED:512B_PACKED_DOUBLE") == "type=4 config=0x40c7\n"
    assert encoded(intel, "mem_load_retired.l3_miss") == "type=4 config=0x20d1\n"
    assert encoded(intel, "cpu/event=0x2a,umask=1,offcore_rsp=0x10001/") == (
        "type=4 config=0x12a config1=0x10001\n"
    )
    assert encoded("zen4", "DISPATCH_STALLS_1:FE_NO_OPS") == "type=4 config=0x1000001a0\n"


def machine_for_perf(model, fields, **machine):
    env = mocked(model, {"cpu": {"type": 4, **formats(fields)}}, fixed=1, counters=40, **machine)
    root = ROOT / env["MOCK_PMU_ROOT"] / "sys"
    topology = {
        "core_id": 0,
        "physical_package_id": 0,
        "core_cpus_list": 0,
        "core_siblings_list": 0,
    }
    cpus = {f"cpu0/topology/{name}": value for name, value in topology.items()}
    write_files(
        root / "devices/system/cpu", cpus | dict.fromkeys(["online", "present", "possible"], 0)
    )
    return env | {"SYSFS_PATH": str(root), "PERF_CPUID": model + "-0" * (model.count("-") < 3)}


@pytest.mark.parametrize("processor", ["zen2", "zen3"])
def test_perfs_names_for_amd_have_its_encodings(processor):
    require_events("task-clock")
    env = machine_for_perf(PROCESSORS[processor][0], AMD_FORMATS)
    # The last is in no file of rocsys, which asks perf.
    own = configs([*filter(str.islower, events_of(processor)), "ls_dispatch.ld_dispatch"], env=env)
    of_perf = run("perf", "stat", "-vv", "-e", ",".join(own), "true", env=env).stderr
    found = re.findall(r"(?m)^  config\s+(\S+)$", of_perf)
    assert list(dict.fromkeys(int(it, 16) for it in found)) == list(own.values()), of_perf


@pytest.mark.parametrize("has_smt", [False, True])
def test_skylakes_metrics_are_those_of_perf_for_the_same_counts(has_smt):
    require_events("task-clock")
    # perf opens the events of the fixed counters by their codes, and rocsys by their generic names.
    rates = (
        "0=1 3c=1 1=1.5 c0=1.5 5=0.03 c5=0.03 2c2=1.9 4c2=0.1 10e=2.2 10d=0.02 19c=0.5 400019c=0.08"
    )
    # Without SMT, one thread is active in all reference cycles.
    # With it, perf halves the recovery of the core.
    rates += f" 20010d=0.04 13c=0.01 23c={0.007 if has_smt else 0.01}"
    env = machine_for_perf(PROCESSORS["skylake"][0], INTEL_FORMATS, rates=rates, has_smt=has_smt)
    counted = instrument("true", flags=["--metrics", "TMA"], verb="stat", env=env)
    whole = counted.summary["metrics"]["whole"]
    own = {f"tma_{it['name']}": whole["values"][it["name"]] for it in whole["metrics"]}
    of_perf = run("perf", "stat", "--no-big-num", "-M", ",".join(own), "true", env=env).stderr
    found = {name: float(value) for value, name in re.findall(r"(\S+) %\s+(tma_\w+)", of_perf)}
    assert len(own) == 12
    assert found == approx(own, abs=0.06), of_perf
