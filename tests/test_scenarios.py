"""What upstream's own tests check, under its names and with its defaults."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from compat import COMMON, Scenario, call, command, launch
from gpus import mock
from harness import PROGRAMS, ROCSYS, Toolchain, build, build_linked, output_of, run
from parallel import OPEN_MPI, built
from sampling import require_perf

FLAT = "FLAT_PROFILE = ON\nCOLLAPSE_THREADS = ON\n"
UNSAMPLED = "USE_SAMPLING = OFF\n"
KOKKOS = ("-I/usr/include/trilinos", "-ltrilinos_kokkoscore", "-ldl")
SAMPLED = ["sampling_percent", "sampling_cpu_clock", "sampling_wall_clock"]
SCRIPTS = PROGRAMS / "python"


def ways(letters):
    return pytest.mark.parametrize("way", letters)


@pytest.fixture
def program():
    return build("compat.c", "-g")


def loops(done):
    return [row for row in done.table() if re.search(r" \[(\{\d+,\d+\}-|loop#)", row)]


@ways("SWR")
def test_fibonacci_on_threads(program, way):
    done = launch(way, program, "fibonacci", flags=["--min-instructions=8"])
    assert done.totals["fib"] == (0 if way == "S" else 3 * 20 * 177)
    assert done.totals["pthread_create"] == done.totals["pthread_join"] == 2
    assert done.table("sampling_cpu_clock")


@pytest.mark.parametrize(("way", "count"), [("S", 7), ("W", 10)])
def test_slices_carry_the_components(program, way, count):
    settings = "TIMEMORY_COMPONENTS = wall_clock thread_cpu_clock"
    done = launch(way, program, "fibonacci", flags=["-R", "^run$"], settings=settings)
    (rows,) = done.query("SELECT 1 FROM args WHERE key = 'debug.thread_cpu_clock'")
    assert len(rows) == count


@ways("SWR")
def test_sampling_on_overflow(program, way):
    require_perf()
    # At this rate, a buffer is full if the collector waits a few milliseconds for a CPU.
    settings = """CI = OFF
        SAMPLING_OVERFLOW = ON
        SAMPLING_OVERFLOW_EVENT = PERF_COUNT_SW_CPU_CLOCK
        SAMPLING_OVERFLOW_FREQ = 10000"""
    done = launch(
        way, program, "fibonacci", flags=["-R", "^run$"], settings=settings, losses=["samples-lost"]
    )
    assert any(row.startswith("run ") for row in done.table("sampling_wall_clock"))


def test_attaching(program):
    Path("common.cfg").write_text(COMMON + UNSAMPLED + "CI = OFF\nOUTPUT_PATH = out")
    with subprocess.Popen([program, "endless"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        flags = ["-p", str(process.pid), "-ME", r"\.cpp$", "-E", "fib", "-l", "-i", "8", "-d", "1"]
        try:
            result = run(command("instrument"), "-C", "common.cfg", *flags)
        finally:
            Path("stop").touch()
    done = Scenario("out", result)
    assert (done.status, process.returncode) == (0, 0), done.stderr
    assert done.stderr.index("perfetto-trace.proto") < done.stderr.index("wall_clock.txt")
    assert (done.totals["run"] > 1, done.totals["fib"], bool(loops(done))) == (True, 0, True)


@ways("SWR")
def test_locks(program, way):
    done = launch(way, program, "locks", flags=["-i", "256"], settings="TRACE_THREAD_LOCKS = ON")
    rows = [row for row in done.counts() if row.startswith(("pthread_create", "pthread_mutex"))]
    assert rows == [
        "pthread_create 4",
        *["pthread_mutex_lock 1000", "pthread_mutex_unlock 1000"] * 4,
    ]


@ways("SW")
def test_locks_flat_and_collapsed(program, way):
    settings = FLAT + "TRACE_THREAD_LOCKS = ON\n"
    rows = launch(way, program, "locks", flags=["-i", "256"], settings=settings).table()
    assert {"start_thread 4@0", "pthread_mutex_lock 4000@0", "pthread_mutex_unlock 4000@0"} < {
        *rows
    }
    done = launch(way, program, "locks", flags=["-i", "256"], settings=settings + "PROFILE = OFF")
    assert done.query("SELECT count() AS n FROM slice WHERE name GLOB '*lock'") == [[{"n": 8000}]]
    assert not list(done.directory.glob("wall_clock*"))


def test_callers_are_included(program):
    done = launch(
        "W", program, "callers", flags=["-i", "256", "-v", "2", "--caller-include", "^inner"]
    )
    assert "[function][Forcing] caller-include-regex :: 'outer'" in done.log
    assert done.table() == ["compat.inst 1@0", "outer 17@1", "[rocsys] 0@1"]


@ways("WR")
@pytest.mark.long(but=["R"])
def test_windows_of_time(program, way):
    flags = ["--caller-include", "inner", "-i", "4096"]
    done = launch(way, program, "windows", flags=flags, settings="TRACE_DURATION = 1.25")
    outers = [f"outer_{letter} 1@1" for letter in "abc"]
    assert done.table() == [f"{done.root} 1@0", *outers, "[rocsys] 0@1"]
    slices = "SELECT name FROM slice WHERE category = 'host' AND name GLOB 'outer*' ORDER BY ts"
    assert [row["name"] for row in done.query(slices)[0]] == ["outer_a", "outer_b", "outer_c"]
    settings = "TRACE_DELAY = 0.75\nTRACE_DURATION = 0.7"
    done = launch(way, program, "windows", flags=flags, settings=settings)
    assert done.table() == ["outer_c 1@0", "[rocsys] 0@0"]


@ways("SWR")
def test_the_users_own_callback(way):
    program = build_linked("compat.c", "-g", "-DWITH_USER_API")
    flags = ["-l", "--min-instructions=8", "-E", "custom_push_region"]
    done = launch(way, program, "user", flags=flags)
    assert (output_of(program, "user"), done.stdout) == ("", "pushing run(10) x 1000\n")
    assert (done.totals["run(10) x 1000"], bool(loops(done))) == (1, way != "S")


@ways("SWR")
def test_a_forked_child(program, way):
    done = launch(way, program, "forks", flags=["-i", "16"], settings="SAMPLING_REALTIME = ON")
    assert len(done.summary["processes"]) == 2


@ways("SWR")
def test_more_threads_than_upstreams_limit(program, way):
    settings = "TIMEMORY_COMPONENTS = wall_clock,peak_rss,page_rss"
    done = launch(way, program, "many_threads", flags=["-R", "^brief$"], settings=settings)
    for stem in ["wall_clock", "peak_rss", "page_rss"]:
        numbers = re.findall(r"\|(\d+)>>>", done.file(f"{stem}.txt").read_text())
        assert max(map(int, numbers)) == (0 if way == "S" else 1048)


@ways("WR")
@pytest.mark.parametrize("flags", ["function", "function -M coverage", "basic_block"])
def test_coverage(way, flags):
    words = ["--min-instructions=4", "-E", "^std::", "--coverage", *flags.split()]
    done = launch(way, build("thirds.c", "-g"), flags=words)
    kind = "function" if flags == "basic_block" else "code"
    assert re.search(rf"\[0\] {kind} coverage +:: +66.67%", done.log)


@pytest.mark.parametrize(("name", "cause"), [("bad.cfg", "line 1"), ("missing.cfg", "cannot read")])
def test_a_bad_config_file_is_a_failure(program, name, cause, monkeypatch):
    Path("bad.cfg").write_text("FOOBAR = ON\n")
    monkeypatch.setenv("ROCPROFSYS_CONFIG_FILE", name)
    assert cause in call("instrument", "--", program, "forks", status=2).stderr


def on_two_ranks(way, scenario, settings=""):
    settings += "\nUSE_PID = ON"
    flags, launcher = ["--min-instructions", "0"], OPEN_MPI.launcher(2)
    return launch(
        way, OPEN_MPI.build(), scenario, flags=flags, settings=settings, launcher=launcher
    )


@ways("SW")
def test_ranks_name_their_files(way):
    names = {path.name for path in on_two_ranks(way, "counts").directory.iterdir()}
    assert {
        f"{stem}-{rank}.{end}"
        for rank in "01"
        for stem, end in [("perfetto-trace", "proto"), ("wall_clock", "txt")]
    } < names
    assert not [name for name in names if re.search(r"-\d\d+\.", name)]


@pytest.mark.parametrize(("way", "setting"), [("S", "USE_MPIP = ON"), ("W", "")])
def test_ranks_flat_and_collapsed(way, setting):
    done = on_two_ranks(way, "collectives", FLAT + setting)
    labels = [row.split()[0] for row in done.table()]
    expected = [done.root, "MPI_Init_thread", "MPI_Comm_size", "MPI_Comm_rank", "MPI_Alltoall"]
    assert [label for label in labels if label in expected] == expected


@pytest.mark.parametrize(
    ("scenario", "calls"),
    [
        ("collectives", "Alltoall Allgather Allreduce Bcast Reduce Scatter Gather"),
        ("late", "Send Recv"),
    ],
)
def test_patterns_of_mpi(scenario, calls):
    totals = on_two_ranks("W", scenario).totals
    assert [name for name in calls.split() if not totals[f"MPI_{name}"]] == []


@ways("SWR")
def test_openmp(way):
    program = build("parallel/openmp.c", "-g", "-fopenmp", toolchain=Toolchain("clang", "-O0"))
    done = launch(way, program, flags=["-l", "-i", "8"], settings="USE_OMPT = ON")
    assert any(re.match(r"ompt_.*@[2-9]$", row) for row in done.table())
    assert bool(loops(done)) == (way != "S")


@pytest.mark.parametrize(
    "settings",
    [
        "SAMPLING_CPUTIME ON\nSAMPLING_CPUTIME_FREQ 200\nSAMPLING_REALTIME ON\n"
        "SAMPLING_REALTIME_FREQ 500\n"
        "SAMPLING_DELAY 0.1\nSAMPLING_DURATION 0.25",
        "SAMPLING_CPUTIME ON\nSAMPLING_REALTIME ON\nSAMPLING_FREQ 150\nUSE_TEMPORARY_FILES OFF",
    ],
    ids=["window", "no files"],
)
@pytest.mark.alone
def test_both_timers(program, settings):
    """At these rates the rings hold the whole run, however long the collector has no CPU."""
    done = launch("S", program, "fibonacci", settings=settings)
    assert all(done.table(stem) for stem in SAMPLED)
    assert all(f"{rate} Hz" in done.stderr for rate in re.findall(r"FREQ (\d+)", settings))
    assert ("for 0.25 s" in done.stderr) == ("DURATION" in settings)


@ways("SWR")
def test_kokkos(way):
    settings = "USE_KOKKOSP = ON\nKOKKOSP_PREFIX = [kokkos]"
    rows = launch(way, built("g++", "kokkos.cpp", KOKKOS), settings=settings).table()
    assert any(re.fullmatch(r"\[kokkos\] fill \[for\]\[dev0\] 3@[2-9]", row) for row in rows)


def test_kokkos_without_a_launcher():
    Path("a.cfg").write_text(COMMON + UNSAMPLED + "KOKKOSP_PREFIX = [kokkos]\nOUTPUT_PATH = out")
    library = f"KOKKOS_PROFILE_LIBRARY={ROCSYS.with_name('librocsys.so')}"
    result = run("env", library, "ROCPROFSYS_CONFIG_FILE=a.cfg", built("g++", "kokkos.cpp", KOKKOS))
    assert "[kokkos] fill [for][dev0] 3" in Scenario("out", result).counts()


@pytest.mark.parametrize(("way", "off"), [("W", "TRACE"), ("R", "PROFILE")])
def test_one_output_alone_with_dyninsts_flags(program, way, off):
    flags = ["-l", "--dynamic-callsites", "--traps", "--allow-overlapping"]
    done = launch(way, program, "callers", flags=[*flags, "--env", f"ROCPROFSYS_{off}=OFF"])
    assert "ignoring --traps, --allow-overlapping" in done.log
    found = [
        (done.directory / name).exists() for name in ["perfetto-trace.proto", "wall_clock.txt"]
    ]
    assert found == [off != "TRACE", off != "PROFILE"]
    assert [name for name in done.totals if name.startswith("callers [")]


@pytest.fixture
def with_mock_gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    return build("gpu/program.c", mock("sdk-6.3"), "-O0")


@ways("SWR")
def test_hip_on_a_mock(with_mock_gpu, way):
    done = launch(way, with_mock_gpu, flags=["-l", "-i", "8"], settings="ROCTRACER_HSA_API = OFF")
    assert (done.stdout, bool(loops(done))) == ("done\n", way != "S")
    assert any(row.startswith("solve 3") for row in done.table("roctracer"))


@ways("SW")
def test_gpu_counters_on_a_mock(with_mock_gpu, way):
    settings = "ROCM_EVENTS = SQ_WAVES TA_TA_BUSY[1]:device=0\nUSE_ROCTRACER = OFF"
    names = {
        path.name for path in launch(way, with_mock_gpu, settings=settings).directory.iterdir()
    }
    assert {"rocprof-device-0-SQ_WAVES.txt", "rocprof-device-0-TA_TA_BUSY_1.txt"} < names
    assert "roctracer.txt" not in names


@ways("SWR")
def test_rccl_on_a_mock(way):
    library = build("gpu/roctx_rccl.c", "-DLIBRARY", "-shared", "-fPIC", name="librccl.so")
    done = launch(way, build("gpu/roctx_rccl.c", library), settings="USE_RCCLP = ON")
    assert (done.totals["ncclAllReduce"], done.totals["exchange"]) == (1, 0)


@pytest.mark.parametrize(
    ("build_flags", "flags", "speedups"),
    [
        ("-g0", "-m function", None),
        ("-g", "-m line", None),
        ("-g", "-n 2 -w 0.1 -d 3 -g configs -l causal$ -b timer", None),
        ("-g", "-s 0,10,25,50,75 -m line -S causal.c", {0, 10, 25, 50, 75}),
        ("-g", "-n 2 -e -s 0 10 20 30 -B causal -F slow", {0, 10, 20, 30}),
        ("-g", "-e -s 0 10 -B causal -F fast", {0, 10}),
    ],
)
def test_causal(build_flags, flags, speedups):
    program = build_linked("causal.c", build_flags, "-DWITH_MACROS")
    rounds = "15" if "-e" in flags.split() else "150"
    result = call("causal", *flags.split(), "--", "env", program, "80:50", rounds)
    assert "Starting causal experiment #1" in result.stderr
    (results,) = Path().glob("rocprofsys-*-output/causal/experiments.json")
    records = json.loads(results.read_text())["rocprofsys"]["causal"]["records"]
    tried = {it["virtual_speedup"] for record in records for it in record["experiments"]}
    assert tried
    assert tried <= (speedups or set(range(101)))
    assert "experiment\t" in results.with_suffix(".coz").read_text()


@pytest.fixture
def python(monkeypatch):
    Path("a.cfg").write_text(
        COMMON + UNSAMPLED + "TIMEMORY_COMPONENTS = trip_count\nOUTPUT_PATH = out"
    )
    monkeypatch.setenv("ROCPROFSYS_CONFIG_FILE", "a.cfg")
    monkeypatch.setenv("ROCPROFSYS_PYTHON_EXE", "/usr/bin/python3")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return lambda *words: Scenario("out", call("python", *words)).table("trip_count")


def calls_by_depth(rows, label):
    depths = Counter()
    for count, depth in (row.split()[-1].split("@") for row in rows if row.split()[0] == label):
        depths[int(depth)] += int(count)
    return dict(depths)


def test_an_unchanged_script(python):
    rows = python("--label", "file", "--", SCRIPTS / "plain.py")
    (depth,) = calls_by_depth(rows, "[run][plain.py]")
    assert {f"[{name}][plain.py] 1@{depth + 1}" for name in ["fib", "inefficient"]} < {*rows}
    rows = python("-E", "^inefficient$", "--", SCRIPTS / "plain.py")
    assert {"run", "inefficient", "_sum"} & {row.split()[0] for row in rows} == {"run"}


def test_decorators_of_the_launcher(python):
    rows = python("-b", "--label", "file", "line", "--", SCRIPTS / "decorated.py")
    counts = [5, 10, 20, 40, 80, 160, 260, 220, 80, 10]
    (depth,) = calls_by_depth(rows, "[run][decorated.py:12]")
    assert calls_by_depth(rows, "[fib][plain.py:1]") == dict(enumerate(counts, depth + 1))
    rows = python("-b", "--label", "file", "--", SCRIPTS / "decorated.py", "hidden")
    assert [row for row in rows if re.search("fib|inefficient", row)] == []
    assert f"[run][decorated.py] 5@{depth}" in rows


@pytest.mark.usefixtures("python")
def test_a_script_that_imports_the_package():
    (wheel,) = ROCSYS.parent.with_name("wheels").glob("rocsys-*.whl")
    output_of(
        sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "-t", "site", wheel
    )
    variables = os.environ | {"PYTHONPATH": "site", "PATH": f"{ROCSYS.parent}:{os.defpath}"}
    done = Scenario("out", run("/usr/bin/python3", SCRIPTS / "regions.py", env=variables, cwd="."))
    rows = done.table("trip_count")
    ((depth, passes),) = calls_by_depth(rows, "main_loop").items()
    assert (passes, calls_by_depth(rows, "run")) == (5, {depth + 1: 3})
    assert calls_by_depth(rows, "fib") == dict(enumerate([3, 6, 12, 18, 6], depth + 2))
    assert calls_by_depth(rows, "_sum") == {depth + 3: 3}


@pytest.mark.parametrize(
    "name", ["run", "sample", "instrument", "avail", "causal", "python", "attach"]
)
def test_help_and_version(name):
    assert "Usage:" in call(name, "-?").stdout
    assert "--verbose" in call(f"omnitrace-{name}", "--help").stdout
    assert re.search(r"\d+\.\d+", call(name, "--version").stdout)


def test_lists_of_a_simulation():
    flags = ["--simulate", "--print-format", "json", "txt", "xml", "--all-functions"]
    call("instrument", *flags, "--log-file", "user.log", "--", "ls")
    names = {path.name for path in Path().glob("rocprofsys-ls-output/*/instrumentation/*")}
    lists = ["available", "instrumented", "excluded", "overlapping"]
    assert names == {"user.log", *(f"{it}.{end}" for it in lists for end in ["json", "txt", "xml"])}


def test_a_library(monkeypatch, tmp_path):
    library = build("library.c", "-shared", "-fPIC", name="libsome.so")
    assert "switching to simulation" in call("instrument", "--", library).stderr
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    Path("elsewhere").mkdir()
    assert "simulation" in call("instrument", "--", "libsome.so", cwd="elsewhere").stderr
    call("instrument", "-o", "lib/libsome.so", "-i", "0", "--", "libsome.so", cwd="elsewhere")
    assert Path("elsewhere/lib/libsome.so").stat().st_size > library.stat().st_size


def avail(words):
    return call("avail", *words.split()).stdout


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def test_avail():
    assert "%tag%" in avail("--all")
    values = re.findall(
        r"^ROCPROFSYS_\w+,([^,]*)", avail("--all --expand-keys --csv"), re.MULTILINE
    )
    assert [it for it in values if re.search(r"%[a-zA-Z]+%", it)] == ["%MAIN%"]
    assert avail("--all --available --alphabetical --output a/b.txt") == ""
    assert "wall_clock" in Path("a/b.txt").read_text()
    text = call("avail", "--all", "--csv", "--csv-separator", "#").stdout
    assert in_order(text, "COMPONENT#", "ENVIRONMENT VARIABLE#", "HARDWARE COUNTER#")
    names = re.findall(r"\w+", avail("-r wall_clock -C --available"))
    assert names == ["COMPONENT", "wall_clock", "sampling_wall_clock"]
    text = avail("--categories settings::rocprofsys --brief")
    assert ("ROCPROFSYS_OUTPUT_PREFIX" in text, "PRECISION" in text) == (True, False)
    text = avail("--categories settings::timemory --brief --advanced")
    assert ("ROCPROFSYS_TIMING_PRECISION" in text, "OUTPUT_FILE" in text) == (True, False)
    text = avail(
        "-R rocprofsys ~timemory -r _P ~PERFETTO ~PROCESS_SAMPLING ~KOKKOSP"
        " --csv --brief --advanced"
    )
    assert in_order(text, "ROCPROFSYS_THREAD_POOL_SIZE,\n", "ROCPROFSYS_USE_PID,\n")
    for flag in ["", "--markdown"]:
        assert in_order(avail(f"--list-keys --expand-keys {flag}"), "%argv%", "%argv_hash%")
    assert in_order(avail("--list-categories"), "component::", "hw_counters::", "settings::")
    names = re.findall(r"ROCPROFSYS_(\w+)", avail("-c core"))
    assert names == ["CONFIG_FILE", "ENABLED", "SUPPRESS_CONFIG", "SUPPRESS_PARSING", "VERBOSE"]


def test_avail_generates_configs(monkeypatch, tmp_path):
    monkeypatch.setenv("TWD", str(tmp_path))
    result = call("avail", "-G", "%env{TWD}%/a/x.cfg", "-F", "txt", "json", "xml", "--force")
    assert re.findall("'(.*)'", result.stderr) == [
        f"{tmp_path}/a/x.{it}" for it in ["json", "xml", "cfg"]
    ]


def test_run_with_very_many_flags():
    words = """--monochrome --debug=false -v 1 -c empty.cfg -o out some -TPHD -S cputime realtime
        --trace-wait=1.0e-12 --trace-duration=5.0 --wait=0.0 --duration=3.0 --trace-file=own.proto
        --trace-buffer-size=100 --trace-fill-policy=ring_buffer --profile-format console json text
        --process-freq 1000 --process-wait 0.0 --process-duration 10 --cpus 0-1 --gpus 0 -f 1000
        --sampling-wait 0.0 --sampling-duration 3 -t 0-3 --sample-cputime 1000 0.01 0-3
        --sample-realtime 10 0.01 0-3 -I all -E mutex-locks rw-locks spin-locks -C perf::TASK-CLOCK
        --inlines --hsa-interrupt 0 --use-causal=false --use-kokkosp --num-threads-hint=4
        --sampling-allocator-size=32 --ci --dl-verbose=3 --perfetto-annotations=off
        --kokkosp-kernel-logger --kokkosp-name-length-max=1024 --kokkosp-prefix=[kokkos]
        --tmpdir tmp --perfetto-backend inprocess --use-pid false --time-output off
        --thread-pool-size 0 --timemory-components wall_clock cpu_clock peak_rss page_rss --fork"""
    Path("empty.cfg").touch()
    result = call("run", *words.split(), "--", "sleep", "0.3")
    stems = ["wall_clock", "cpu_clock", "peak_rss", "page_rss", "sampling_wall_clock"]
    assert {"some-own.proto", *(f"some-{it}.txt" for it in stems)} < set(os.listdir("out"))
    assert "ROCPROFSYS_SAMPLING_REALTIME_TIDS=0-3\n" in result.stderr
    assert ">>> sleep" in result.stdout
