"""GPU tracing: against mocks of the vendors' runtimes, and the real ones without a device."""

import csv
import re
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from gpus import CUDA_HEADERS, HIP, MOCKS, fake, installed, mock, program_for
from harness import (
    ROCSYS,
    TESTS,
    THREAD_CALLS,
    Outputs,
    build,
    instrument,
    output_of,
    record,
    run,
    trace,
    tree,
)
from parallel import OPEN_MPI
from pytest import approx  # noqa: PT013

FUNCTIONS = ["-R", "^(main|prepare|step|helper)$"]
WORK = """
    SELECT slice.name, track.name AS track, dur, extract_arg(arg_set_id, 'debug.blocks') AS blocks,
    extract_arg(arg_set_id, 'debug.threads') AS threads FROM slice JOIN track ON track_id = track.id
    WHERE category LIKE 'device_%'
"""
FLOWS = """
    SELECT caller.name AS caller, a.name AS call, b.name AS work, b.ts - a.ts AS delay FROM flow
    JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in
    JOIN slice caller ON caller.id = a.parent_id
"""
COUNTERS = """
    SELECT name, sum(value) AS sum, max(value) AS max FROM counter
    JOIN counter_track AS track ON track.id = track_id WHERE name NOT GLOB '* (S)' GROUP BY name
"""


@pytest.fixture(autouse=True)
def mocks_come_first(monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))


def sums(outputs, stem):
    """The label, depth and sum of each row."""
    label = lambda row: row["LABEL"].split("> ")[1].lstrip(" |_")  # noqa: E731
    return {(label(row), int(row["DEPTH"]), float(row["SUM"])) for row in outputs.rows(stem)}


def first_arguments(outputs, call):
    (rows,) = outputs.query(f"""
        SELECT substr(key, 7) AS key, int_value, string_value FROM args
        WHERE arg_set_id = (SELECT arg_set_id FROM slice WHERE name = '{call}' ORDER BY ts LIMIT 1)
        AND key GLOB 'debug.*' AND key NOT GLOB '*_ns' AND key != 'debug.corr_id'
    """)
    return {row["key"]: row["string_value"] or row["int_value"] for row in rows}


@pytest.mark.parametrize("route", MOCKS)
def test_work_is_on_its_track_and_below_the_call_that_launched_it(route):
    is_hook = route.startswith("hook")
    traced = instrument(
        program_for(route), flags=FUNCTIONS, launcher=fake("-n", "2") if is_hook else []
    )
    assert (traced.status, traced.stdout, traced.summary["losses"]) == (0, "done\n", {})
    api, stem, track, buses = ("hip", "roctracer", "HIP Activity Device {}, Queue {}", ["10", "11"])
    if route == "cuda":
        api, stem, track, buses = (
            "cuda",
            "cupti",
            "CUDA Activity Device {}, Stream {}",
            ["1a", "1b"],
        )
    copies = "HIP Activity Device 0, Copies" if route.startswith("sdk") else track.format(0, 1)
    launch, copy, upload = f"{api}LaunchKernel", f"{api}Memcpy", "Copy host to device"
    shape = (None, None) if is_hook else (8, 128)
    work, flows = traced.query(WORK, FLOWS)
    assert Counter(tuple(row.values()) for row in work) == {
        ("solve", track.format(0, 1), 2_000_000, *shape): 3,
        ("scale", track.format(0, 2), 500_000, *shape): 3,
        ("scale", track.format(1, 1), 500_000, *shape): 1,
        (upload, copies, 1_000_000, None, None): 3,
    }
    assert Counter((it["caller"], it["call"], it["work"]) for it in flows) == {
        ("step", launch, "solve"): 3,
        ("step", launch, "scale"): 3,
        ("helper", launch, "scale"): 1,
        ("step", copy, upload): 3,
    }
    assert all(0 < it["delay"] < 1e9 for it in flows)
    assert first_arguments(traced, copy) == {
        "dst": 0x1000,
        "src": 0x2000,
        "bytes": 8000000,
        "kind": "host to device",
    }
    assert first_arguments(traced, launch) == {
        "function": 0x1234,
        "grid_x": 4,
        "grid_y": 2,
        "block_x": 64,
        "block_z": 2,
        "shared_bytes": 256,
        "stream": 1,
    }
    assert set(traced.totals) == {"main", "prepare", "step", "helper", launch, copy, *THREAD_CALLS}

    assert traced.summary["processes"][0]["threads"] == 2

    gpu = traced.summary["gpu"]
    assert {"count": 3, "total_ns": 6e6, "max_ns": 2e6}.items() < gpu["kernels"]["solve"].items()
    assert [it["pci"] for it in gpu["devices"]] == [f"0000:{bus}:00.0" for bus in buses]
    assert 9e6 <= gpu["devices"][0]["busy_ns"] <= 10.5e6
    assert 0.119e9 < gpu["idle_in"]["prepare"] <= gpu["devices"][0]["idle_ns"]
    assert "24.0 MB     8.0 GB/s       3  Copy host to device" in traced.tables
    assert {("step", 1, 0.0105), ("solve", 3, 0.006), ("helper", 0, 0.0005)} <= sums(traced, stem)
    frame = traced.hatchet(stem).dataframe
    assert frame[frame["name"] == "solve"]["count"].sum() == 3
    assert not [
        note for note in traced.summary["notes"] if re.search("ROCm|CUDA|profiler|GPUs", note)
    ]


@pytest.mark.parametrize("route", ["cuda", "sdk-7.0"])
@pytest.mark.long(but=["sdk-7.0"])
def test_much_work_is_all_counted_and_so_is_what_the_vendor_drops(route, monkeypatch):
    monkeypatch.setenv("MOCK_DROPPED", "5")
    flags, losses = ["--trace-max-slices", "1000"], {"gpu-records-dropped": 5}
    recorded = record(program_for(route), "700000", flags=flags, losses=losses)
    assert recorded.summary["gpu"]["kernels"]["scale"]["count"] == 700_000
    assert {("scale", 1, 0.07)} < sums(recorded, "cupti" if route == "cuda" else "roctracer")
    assert len(recorded.query(WORK)[0]) == 1000
    assert "slices of GPUs" in recorded.stderr


@pytest.mark.parametrize("route", ["sdk-6.2", "sdk-6.3", "sdk-7.0"])
def test_counters_go_to_their_kernels(route):
    flags = [*FUNCTIONS, "--gpu-events", "SQ_WAVES", "TA_TA_BUSY[1]:device=0"]
    traced = instrument(program_for(route), flags=flags)
    assert (traced.status, traced.summary["losses"], traced.stderr.count("ROCM_")) == (0, {}, 0)
    assert traced.summary["gpu"]["counters"] == {
        "solve": {
            "SQ_WAVES": {"launches": 3, "total": 18},
            "TA_TA_BUSY[1]": {"launches": 3, "total": 24},
        },
        "scale": {
            "SQ_WAVES": {"launches": 4, "total": 24},
            "TA_TA_BUSY[1]": {"launches": 3, "total": 24},
        },
    }
    assert {("step", 1, 36), ("solve", 3, 18)} < sums(traced, "rocprof-device-0-SQ_WAVES")
    assert ("helper", 0, 6) in sums(traced, "rocprof-device-1-SQ_WAVES")
    assert ("scale", 3, 24) in sums(traced, "rocprof-device-0-TA_TA_BUSY_1")
    assert {tuple(row.values()) for row in traced.query(COUNTERS)[0]} == {
        ("Device 0 SQ_WAVES", 36, 6),
        ("Device 1 SQ_WAVES", 6, 6),
        ("Device 0 TA_TA_BUSY[1]", 48, 8),
    }
    assert "8.0             3  TA_TA_BUSY[1] in solve" in traced.stderr


def test_counters_need_no_trace_of_the_kernels():
    recorded = record(program_for("sdk-7.0"), flags=["-G", "SQ_WAVES", "-E", "roctracer"])
    assert ("solve", 0, 18) in sums(recorded, "rocprof-device-0-SQ_WAVES")
    assert not list(recorded.directory.rglob("roctracer*"))


@pytest.mark.parametrize(
    ("route", "events", "is_refused", "message"),
    [
        (
            "sdk-7.0",
            "SQ_WAVS,TA_TA_BUSY[2],SQ_WAVES:device=5",
            0,
            "not here: SQ_WAVS, TA_TA_BUSY, SQ_WAVES;",
        ),
        ("sdk-7.0", "SQ_WAVES", 1, "refused the counters"),
        ("cuda", "SQ_WAVES", 0, "ROCM_EVENTS was not counted"),
    ],
)
def test_counters_that_cannot_be_read_get_one_message(
    route, events, is_refused, message, monkeypatch
):
    monkeypatch.setenv("MOCK_REFUSES_COUNTERS", str(is_refused))
    recorded = record(program_for(route), flags=["-G", events])
    assert recorded.summary["gpu"]["kernels"]["solve"]["count"] == 3
    assert recorded.summary["gpu"]["counters"] == {}
    assert recorded.stderr.count("ROCM_EVENTS") == recorded.stderr.count(message) == 1


def test_a_malformed_counter_is_refused():
    refused = run(ROCSYS, "run", "-G", "SQ_WAVES:gpu=0", "--", "true")
    assert refused.returncode != 0
    assert "TA_TA_BUSY[11]:device=0" in refused.stderr


@pytest.mark.alone
def test_kernels_that_overlap_share_the_energy_of_their_gpu():
    recorded = record(program_for("sdk-7.0"), "overlap", flags=["-D"], launcher=fake("-n", "2"))
    energies = {name: row["energy"] for name, row in recorded.summary["gpu"]["kernels"].items()}
    # The first GPU draws 150 W and the second 151 W.
    assert energies["solve"] == {"joules": approx(150 * 0.15, rel=0.05), "too_short": True}
    assert energies["scale"]["joules"] == approx(150 * 0.05 + 151 * 0.1, rel=0.05)
    assert re.search(r"~22\.\d\d J  solve", recorded.stderr)


@pytest.mark.alone
def test_both_dies_of_an_mi250_share_the_one_sensor():
    machine = fake("-n", "2", "--mi250")
    recorded = record(program_for("sdk-7.0"), "overlap", flags=["-D"], launcher=machine)
    joules = [row["energy"]["joules"] for row in recorded.summary["gpu"]["kernels"].values()]
    # Some kernel runs for 0.2 s, whichever die it is on.
    assert sum(joules) == approx(150 * 0.2, rel=0.05)
    assert "power of both dies 150" in recorded.stderr
    assert "power" not in recorded.summary["devices"]["gpus"][1]


@pytest.mark.parametrize(
    ("route", "variable", "value", "message"),
    [
        ("cuda", "MOCK_VERSION", "140000", "does not know the records of this version"),
        ("sdk-7.0", "MOCK_VERSION", "20000", "does not know the records of this version"),
        ("cuda", "MOCK_IS_TAKEN", "1", "another profiler has the GPU runtime"),
        ("sdk-7.0", "MOCK_IS_TAKEN", "1", "another profiler has the GPU runtime"),
        ("cuda", "MOCK_IS_TOO_NEW", "1", "newer than the driver"),
    ],
)
def test_a_runtime_that_cannot_be_traced_gets_one_message(
    route, variable, value, message, monkeypatch
):
    monkeypatch.setenv(variable, value)
    traced = instrument(program_for(route))
    assert (traced.status, traced.stdout, traced.totals["step"]) == (0, "done\n", 3)
    assert traced.summary["gpu"]["kernels"] == {}
    assert traced.stderr.count(message) == 1
    assert message in " ".join(traced.stderr.strip().splitlines()[:3])


def rocm_in(directory, sdk=None):
    """A program whose HIP, rocprofiler-register and SDK are three libraries."""
    flags = ["-shared", "-fPIC", f"-Wl,-rpath,{Path(directory).absolute()}"]
    for path in filter(None, [f"{directory}/.", sdk and Path(sdk).parent]):
        Path(path).mkdir(parents=True, exist_ok=True)
    register = build(
        "gpu/mock_register.c", *flags, name=f"{directory}/librocprofiler-register.so.0"
    )
    hip = build(
        "gpu/mock_register.c", "-DRUNTIME", *flags, register, name=f"{directory}/libamdhip64.so.7"
    )
    if sdk:
        build("gpu/mock_rocm.c", *flags, "-DVERSION=10000", "-Wl,-Bsymbolic", name=sdk)
    return build("gpu/program.c", hip)


@pytest.mark.parametrize(
    ("directory", "sdk"),
    [
        ("opt/rocm/lib", "opt/rocm/lib/librocprofiler-sdk.so"),
        ("_rocm_sdk_core/lib", "_rocm_sdk_core/lib/librocprofiler-sdk.so.1"),
        (
            "rocprofiler-register-7.0.2-abcdef/lib",
            "rocprofiler-sdk-7.0.2-ghijkl/lib64/librocprofiler-sdk.so",
        ),
    ],
    ids=["packages", "pip", "spack"],
)
def test_the_sdk_is_found_where_each_installer_puts_it(directory, sdk):
    program = rocm_in(directory, sdk)
    assert record(program).summary["gpu"]["kernels"]["solve"]["count"] == 3
    assert "ROCPROFILER" not in record(program, "environment").stdout


def test_a_rocm_without_its_sdk_runs_on():
    recorded = record(rocm_in("lib"))
    assert set(recorded.totals) == set(THREAD_CALLS)
    assert recorded.stderr.count("librocprofiler-sdk.so") == 1


def test_a_driver_that_takes_the_offer_starts_the_tool_once(monkeypatch):
    monkeypatch.setenv("MOCK_ASKS_GETENV", "1")
    recorded = record(program_for("cuda"))
    assert recorded.summary["gpu"]["kernels"]["solve"]["count"] == 3
    assert "another profiler" not in recorded.stderr


def test_a_cupti_that_gives_up_is_a_loss(monkeypatch):
    monkeypatch.setenv("MOCK_GIVES_UP_AT", "5")
    recorded = record(program_for("cuda"), losses={"gpu-records-dropped": 1})
    assert recorded.summary["gpu"]["kernels"]["solve"]["count"] == 1
    assert "CUPTI" in recorded.stderr


def test_hips_own_kernels_are_copies_and_fills():
    gpu = record(program_for("sdk-7.0"), "within").summary["gpu"]
    assert gpu["kernels"] == {}
    moved = {name: it["bytes"] for name, it in gpu["copies"].items()}
    assert moved == {"Fill": 1000, "Copy device to device": 2000}


@pytest.mark.alone
def test_partitions_share_the_sensor_of_their_gpu():
    program = build("gpu/program.c", mock("sdk-7.0", "-DSECOND=0x1001"))
    gpu = record(program, "overlap", flags=["-D"], launcher=fake("--mi300")).summary["gpu"]
    assert [it["pci"] for it in gpu["devices"]] == ["0000:10:00.0"] * 2
    joules = sum(row["energy"]["joules"] for row in gpu["kernels"].values())
    assert joules == approx(150 * 0.2, rel=0.05)


@pytest.mark.parametrize(
    ("route", "variable", "buses"),
    [
        ("cuda", "CUDA_VISIBLE_DEVICES", ["1a", "1b"]),
        ("sdk-7.0", "HIP_VISIBLE_DEVICES", ["10", "11"]),
    ],
)
def test_each_rank_has_the_device_that_it_may_see(route, variable, buses):
    script = f"{variable}=$OMPI_COMM_WORLD_RANK exec {program_for(route)} 5"
    job = OPEN_MPI.record(2, "sh", "-c", script).succeeded()
    gpu = job.summary["gpu"]
    assert gpu["kernels"]["scale"]["count"] == 10
    used = {it["user"]["rank"]: it["pci"] for it in gpu["devices"]}
    assert used == {rank: f"0000:{bus}:00.0" for rank, bus in enumerate(buses)}
    assert len(job.query(WORK)[0]) == 10


def test_the_thread_that_rocsys_starts_is_not_the_programs():
    (slices,) = record(program_for("cuda"), "1").query("SELECT name FROM slice ORDER BY ts")
    assert [it["name"] for it in slices[:2]] == ["program", "cudaLaunchKernel"]


def test_the_calls_of_hsa_are_traced_on_request():
    recorded = record(program_for("sdk-7.0"), flags=["--roctracer-hsa-api"])
    assert recorded.profile_calls()["hipLaunchKernel", "hsa_signal_store_relaxed"] == 7
    assert ("solve", 2, 0.006) in sums(recorded, "roctracer")


def test_a_child_that_is_forked_before_the_first_use_of_the_device_has_its_work():
    gpu = record(program_for("sdk-7.0"), "forks").summary["gpu"]
    assert (gpu["kernels"]["solve"]["count"], gpu["devices"][0]["pci"]) == (1, "0000:10:00.0")


@pytest.mark.parametrize(
    ("route", "mode", "note"),
    [
        ("sdk-7.0", "dies", "may lack their last work on GPUs: 1"),
        ("cuda", "dies", "may lack their last work on GPUs: 1"),
        ("cuda", "profiles", "another profiler"),
    ],
)
def test_work_that_may_be_missing_gets_a_note(route, mode, note):
    assert record(program_for(route), mode).stderr.count(note) == 1


def real_hip():
    libraries = installed(HIP) / "lib"
    return build("gpu/real_hip.c", libraries / "libamdhip64.so", f"-Wl,-rpath,{libraries}")


def test_a_real_hip_is_traced_through_its_hook():
    traced = trace(real_hip(), flags=["-R", "^(main|allocate)$"])
    assert traced.profile_calls() == tree("""
        main 1
          hipGetDeviceCount 1
          allocate 2
            hipMalloc 2
            hipFree 2
    """)
    assert first_arguments(traced, "hipMalloc")["bytes"] == 64


def test_the_callers_are_found_through_a_real_hip():
    traced = trace(real_hip(), flags=["-R", "^(main|allocate)$", "--roctracer-hip-api-backtrace"])
    (rows,) = traced.query(
        """SELECT string_value AS place FROM slice JOIN args USING (arg_set_id)
        WHERE name = 'hipMalloc' AND key GLOB 'debug.frame*' ORDER BY slice.id, key"""
    )
    names = [re.split("[ +]", it["place"])[0] for it in rows]
    callers = [name for name in names if not name.startswith(("libamdhip64", "hip"))]
    assert callers[:2] == ["allocate", "main"]


def test_another_profiler_keeps_the_hook_of_a_real_hip():
    traced = trace(real_hip(), "takes", flags=["-R", "^(main|allocate)$"])
    assert (traced.stdout.split()[-1], set(traced.totals)) == ("5", {"main", "allocate"})
    assert traced.stderr.count("another profiler") == 1


def test_debians_hip_is_too_old_and_runs_on():
    traced = trace(
        build("gpu/real_hip.c", "-l:libamdhip64.so.5"), flags=["-R", "^(main|allocate)$"]
    )
    assert traced.totals == {"main": 1, "allocate": 2}
    assert traced.stderr.count("does not know the records of this version") == 1


@pytest.fixture(params=["debian", "conda"])
def hsa_headers(request):
    return (Path("/usr") if request.param == "debian" else installed(HIP)) / "include" / "hsa"


def mock_hsa(headers):
    return build(
        "gpu/mock_hsa.cpp", "-shared", "-fPIC", f"-I{headers}", name="libhsa-runtime64.so.1"
    )


@pytest.fixture
def hsa_program(hsa_headers):
    return build("gpu/mock_hsa.cpp", "-DPROGRAM", f"-I{hsa_headers}", mock_hsa(hsa_headers))


def test_each_entry_of_hsas_table_has_its_name(hsa_program, hsa_headers, monkeypatch):
    core = (hsa_headers / "hsa_api_trace.h").read_text().split("struct CoreApiTable {")[1]
    names = re.findall(r"(\w+)_fn;", core.split("};")[0])
    names.insert(0, names.pop(names.index("hsa_queue_create")))
    recorded = record(hsa_program, flags=["--roctracer-hsa-api"])
    (slices,) = recorded.query("SELECT name FROM slice WHERE category = 'rocm_hsa' ORDER BY ts")
    assert [it["name"] for it in slices] == names
    assert record(hsa_program).totals == {}

    monkeypatch.setenv("MOCK_VERSION", "3")
    newer = record(hsa_program, flags=["--roctracer-hsa-api"])
    assert (newer.totals, newer.stderr.count("does not know the records")) == ({}, 1)


def test_hsa_starts_a_recording_by_loading_the_library(hsa_program, monkeypatch):
    monkeypatch.setenv("HSA_TOOLS_LIB", str(ROCSYS.with_name("librocsys.so")))
    monkeypatch.setenv("ROCSYS_ROCTRACER_HSA_API", "on")
    monkeypatch.setenv("ROCSYS_OUTPUT_PATH", "alone")
    output_of(hsa_program)
    assert Outputs("alone").totals.total() == 125
    assert record(hsa_program).totals.total() == 125


def test_the_first_rocprofiler_starts_a_recording_by_loading_the_library(monkeypatch):
    monkeypatch.setenv("ROCSYS_OUTPUT_PATH", "alone")
    script = f"""
        import ctypes
        hip = ctypes.CDLL("{installed(HIP)}/lib/libamdhip64.so")
        tool = ctypes.CDLL("{ROCSYS.with_name("librocsys.so")}")
        settings = ctypes.create_string_buffer(64)
        tool.OnLoadToolProp(settings)
        hip.hipDeviceSynchronize()
        tool.OnUnloadTool()
        assert settings.raw == bytes(64)
    """
    output_of(sys.executable, "-c", textwrap.dedent(script))
    assert Outputs("alone").totals == {"hipDeviceSynchronize": 1}


def listed(*flags, launcher=()):
    result = run(*launcher, ROCSYS, "avail", "--csv", *flags)
    assert result.returncode == 0
    return list(csv.reader(result.stdout.splitlines()))[1:], result.stderr


def test_avail_lists_the_devices_and_their_counters():
    mock("sdk-7.0")
    mock_hsa("/usr/include/hsa")
    devices, _ = listed("--devices", launcher=fake("-n", "2"))
    assert [row[:5] for row in devices] == [
        ["0", "0000:10:00.0", "Agent 2", "gfx90a", "104"],
        ["1", "0000:11:00.0", "Agent 1", "gfx90a", "104"],
    ]
    counters, _ = listed("-H", "-c", "GPU")
    assert [row[0] for row in counters] == [
        f"{name}:device={n}" for n in "01" for name in ("SQ_WAVES", "TA_TA_BUSY")
    ]
    assert counters[0][1:4] == ["GPU", "true", "Waves sent"]


@pytest.mark.parametrize("prefix", [Path("/usr"), HIP], ids=["debian", "conda"])
def test_avail_says_why_a_real_runtime_has_no_devices(prefix, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(installed(prefix)))
    devices, message = listed("--devices", launcher=fake())
    assert [row[:3] for row in devices] == [["0", "0000:10:00.0", "Fake AMD GPU 0"]]
    assert message.count("\n") == message.count("does not start (status 0x1008)") == 1


def test_nvtx_ranges_need_no_gpu():
    recorded = record(build("gpu/nvtx.c", f"-I{installed(CUDA_HEADERS)}"))
    assert "never stopped, and so are not recorded: 1" in recorded.stderr
    assert recorded.profile_calls() == tree("""
        outer 1
          wide é 1
            registered 1
        pthread_create 1
        pthread_join 1
    """)
    (slices,) = recorded.query("SELECT name FROM slice WHERE category = 'nvtx' ORDER BY ts")
    assert [it["name"] for it in slices] == [
        "across threads",
        "outer",
        "wide é",
        "registered",
        "mark",
    ]


def test_roctx_and_rccl_need_no_other_library():
    library = build("gpu/roctx_rccl.c", "-DLIBRARY", "-shared", "-fPIC", name="librccl.so")
    recorded = record(build("gpu/roctx_rccl.c", library), flags=["--memory-units", "B"])
    assert recorded.profile_calls() == tree(
        "ncclCommInitRank 1\nexchange 1\n  ncclAllReduce 1\n  ncclSend 1"
    )
    assert [float(row["SUM"]) for row in recorded.rows("comm_data")] == [800, 10]
    moved = {row["name"]: row["max"] for row in recorded.query(COUNTERS)[0]}
    assert moved == {"RCCL Comm Recv": 800, "RCCL Comm Send": 10}
    assert recorded.summary["gpu"]["ranges"]["whole"]["count"] == 1


def test_collectives_count_the_bytes_of_all_ranks_once_and_not_while_paused():
    library = build("gpu/roctx_rccl.c", "-DLIBRARY", "-shared", "-fPIC", name="librccl.so")
    recorded = record(build("gpu/roctx_rccl.c", library), "more", flags=["--memory-units", "B"])
    assert recorded.totals == {"ncclAllGather": 1, "ncclAlltoAll": 1}
    assert [float(row["SUM"]) for row in recorded.rows("comm_data")] == [4 * 80, 4 * 6]


def test_a_call_that_the_real_nccl_makes_of_itself_is_no_further_call():
    libraries = installed(CUDA_HEADERS).parents[2] / "lib"
    flags = [f"-I{CUDA_HEADERS}", f"-I{libraries}/../include", f"-Wl,-rpath,{libraries}"]
    traced = trace(
        build("gpu/real_nccl.c", libraries / "libnccl.so", *flags), flags=["-R", "^main$"]
    )
    assert traced.profile_calls() == tree(
        "main 1\n  ncclGetVersion 1\n  ncclBcast 1\n  ncclAlltoAll 1"
    )


def test_a_real_cupti_that_is_newer_than_the_driver_is_not_called(monkeypatch):
    monkeypatch.setenv("MOCK_DRIVER_VERSION", "12080")
    program = program_for("cuda")
    Path("libcupti.so.13").unlink()
    monkeypatch.setenv("CUDA_HOME", str(CUDA_HEADERS.parent))
    recorded = record(program)
    assert (recorded.stdout, recorded.summary["gpu"]["kernels"]) == ("done\n", {})
    assert "newer than the driver" in " ".join(recorded.stderr.strip().splitlines()[:3])


def test_a_program_without_a_gpu_gets_no_tool_and_no_variable():
    seen = record("sh", "-c", "env; cat /proc/$$/maps").stdout
    assert "rocsys-guest" in seen
    assert "rocsys-gpu" not in seen
    assert seen.count("INJECTION") == run("env").stdout.count("INJECTION")


@pytest.mark.parametrize(("mean_ns", "failure"), [(2e6, ""), (3e6, "nanoseconds of a kernel")])
def test_the_acceptance_test_tells_right_from_wrong(mean_ns, failure):
    script = f"{program_for('sdk-7.0')} >/dev/null; echo 3 {mean_ns} 24000000 0000:10:00.0"
    result = run(
        sys.executable, TESTS / "hardware" / "accept.py", ROCSYS, "amd", "sh", "-c", script
    )
    assert re.findall("FAILED (.*?):", result.stdout) == failure.splitlines()
    assert (result.returncode, result.stdout.count("\n")) == (bool(failure), 9)


def test_a_stored_recording_keeps_its_work():
    output_of(ROCSYS, "report", TESTS / "recordings" / "version-2-gpu.rocsys", "-o", "read")
    outputs = Outputs("read")
    gpu, (flows,) = outputs.summary["gpu"], outputs.query(FLOWS)
    assert (gpu["kernels"]["solve"]["total_ns"], len(flows)) == (6e6, 10)
    assert gpu["counters"]["scale"] == {"SQ_WAVES": {"launches": 4, "total": 24}}
    assert (gpu["devices"][1]["pci"], outputs.summary["losses"]) == ("0000:11:00.0", {})


@pytest.mark.parametrize("route", ["sdk-6.3", "hook-6.1"])
@pytest.mark.parametrize("verb", ["run", "instrument"])
def test_calls_of_hip_can_have_their_callers(route, verb):
    program = build("gpu/program.c", "-g", mock(route))
    launcher = fake("-n", "2") if route.startswith("hook") else []
    flags = ["--roctracer-hip-api-backtrace", *FUNCTIONS * (verb == "instrument")]
    traced = instrument(program, flags=flags, verb=verb, launcher=launcher)
    assert (traced.status, traced.summary["losses"]) == (0, {})
    (rows,) = traced.query(
        """SELECT slice.id, key, string_value AS place FROM slice JOIN args USING (arg_set_id)
        WHERE name = 'hipMemcpy' AND key GLOB 'debug.frame*' ORDER BY 1, 2"""
    )
    lines = (TESTS / "programs/gpu/program.c").read_text().splitlines()
    expected = [
        f"step at program.c:{lines.index('    device_copy(1, 8000000, 1000000);') + 1}",
        f"main at program.c:{lines.index('        step();') + 1}",
    ]
    assert [it["place"] for it in rows if " at program.c" in it["place"]] == 3 * expected
    assert not rows[0]["place"].startswith("0x")
