"""`--heap`, and the resident memory of every run."""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from gpus import program_for
from harness import (
    PROGRAMS,
    ROCSYS,
    Outputs,
    Toolchain,
    build,
    instrument,
    instrument_command,
    output_of,
    record,
    run,
    trace,
)
from heaptrack import peak_stacks
from parallel import OPEN_MPI
from pytest import approx  # noqa: PT013
from pythons import DEBIANS, python  # noqa: F401

MB = 1_000_000
HEAP, EXACT = ["--heap"], ["--heap-exact"]
SOURCES = PROGRAMS / "resources"
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}
FAMILY = {
    "by_malloc": 1_100_000,
    "by_calloc": 2 * MB,
    "by_realloc": 3 * MB,
    "by_aligned_alloc": 4 * MB,
    "by_memalign": 5 * MB,
    "by_posix_memalign": 6 * MB,
    "by_valloc": 7 * MB,
    "by_reallocarray": 8 * MB,
}


@pytest.fixture(params=ALLOCATORS)
def allocator(request):
    """The environment that gives a program that allocator."""
    return {**os.environ, "LD_PRELOAD": ALLOCATORS[request.param]}


@pytest.fixture
def program():
    return build("resources/heap.c", "-g")


def report(outputs, *flags):
    return json.loads(output_of(ROCSYS, "report", outputs.directory, "--format", "json", *flags))


def amounts(outputs, component, column="self", least=MB):
    rows = report(outputs, "--component", component)["rows"]
    return {row["name"]: row[column] for row in rows if row[column] >= least}


def folded(outputs, component="heap_peak"):
    flags = ["--component", component, "--format", "folded"]
    lines = output_of(ROCSYS, "report", outputs.directory, *flags).splitlines()
    return Counter({path: int(size) for path, size in (it.rsplit(maxsplit=1) for it in lines)})


def through(stacks, function):
    return sum(size for path, size in stacks.items() if function in path)


def line_of(source, text):
    lines = (SOURCES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize("verb", ["sample", "run", "instrument"])
def test_the_peak_of_a_fortran_program_is_at_its_line_and_churn_does_not_rank(verb):
    result = instrument(build("resources/heat.f90", "-g"), flags=HEAP, verb=verb)
    heap = result.summary["heap"]
    first, *others = heap["holders"]
    assert (first["line"], first["bytes"], first["blocks"]) == (25, 240 * MB, 1)
    assert heap["peak_bytes"] == approx(276 * MB, rel=0.001)
    assert "churn" not in str(others)
    assert heap["allocated_bytes"] == approx(1076 * MB, rel=0.05)
    assert "240.0 MB          1  " in result.stderr
    assert "scratch (heat.f90:25)" in result.stderr
    (line, *_) = report(result, "--component", "heap_peak", "--view", "lines")["rows"]
    assert (Path(line["line"]).name, line["self"]) == ("heat.f90:25", 240 * MB)
    (track,) = result.query("""
        SELECT max(value) AS most FROM counter JOIN counter_track t ON t.id = track_id
        WHERE name = 'Heap'
    """)
    assert track[0]["most"] * MB == approx(heap["peak_bytes"])
    page = result.file("report*.html").read_text()
    assert "<summary>heap_peak" in page
    assert "Heap (MB)" in page


@pytest.mark.parametrize("flags", [HEAP, EXACT])
def test_large_blocks_of_every_function_are_exact(program, allocator, flags):
    result = record(program, "family", flags=flags, env=allocator)
    assert amounts(result, "heap_peak") == FAMILY
    assert amounts(result, "heap_leaked") == {"leak": 1_234_567}
    allocated = {**FAMILY, "by_malloc": 2_300_000, "leak": 1_234_567}
    assert amounts(result, "heap_allocated") == allocated
    assert "Refused" not in result.stderr


def test_the_operators_of_cpp_are_charged_to_the_line_that_uses_them(allocator):
    result = record(build("resources/containers.cpp", "-g"), flags=HEAP, env=allocator)
    held = {it["function"]: it["bytes"] for it in result.summary["heap"]["holders"][:3]}
    assert held == {"by_vector": 8 * MB, "by_aligned": 4_096_000, "by_array": 3 * MB}
    assert sum(amounts(result, "heap_allocated").values()) == 2 * sum(held.values())
    assert (amounts(result, "heap_leaked"), result.stdout) == ({}, "caught\n")


def test_a_vector_of_rust_is_charged_to_the_line_that_makes_it():
    output_of("rustc", "-g", "-O", SOURCES / "vectors.rs")
    first = record("./vectors", flags=HEAP).summary["heap"]["holders"][0]
    assert (first["function"], first["line"], first["bytes"]) == ("vectors::grid", 5, 16 * MB)


def test_anonymous_mappings_count_and_reserved_room_does_not(program):
    result = record(program, "mappings", flags=HEAP)
    assert amounts(result, "heap_peak") == {"by_mmap": 12 << 20, "by_mremap": 32 << 20}
    assert amounts(result, "heap_leaked") == {"by_mmap": 12 << 20}
    assert result.summary["heap"]["mapped_bytes"] == 44 << 20
    assert result.stderr.count(" < main, mapped\n") == 2
    assert "so not all of it was touched" in result.stderr


def test_small_blocks_are_estimated_from_samples_or_recorded_whole(program):
    truth = {"short_nodes": 48 * MB, "long_nodes": 144 * MB}
    exact = record(program, "small", flags=EXACT)
    assert {it: amounts(exact, "heap_peak", "total")[it] for it in truth} == truth
    assert exact.summary["heap"]["is_exact"]
    sampled = record(program, "small", flags=HEAP)
    found = amounts(sampled, "heap_peak", "total")
    assert {it: found[it] for it in truth} == approx(truth, rel=0.2)
    for key in ["peak_bytes", "allocated_bytes"]:
        assert sampled.summary["heap"][key] == approx(exact.summary["heap"][key], rel=0.05)
    assert not sampled.summary["heap"]["is_exact"]
    # Each block has two events, and each of those costs more than a timed call.
    overhead, blocks = exact.summary["overhead"], exact.summary["heap"]["allocations"]
    assert overhead["estimated_ns"] > 2 * blocks * overhead["call_ns"]


def test_churn_makes_no_peak_and_no_large_recording(program):
    result = record(program, "churn", "50000000", flags=HEAP)
    assert result.summary["heap"]["peak_bytes"] < 10_000
    assert result.summary["heap"]["allocated_bytes"] == approx(50_000_000 * 139.5, rel=0.02)
    assert result.file("*.rocsys").stat().st_size < 100_000
    assert "known to about 524.3 kB, unless with --heap-exact" in result.stderr


def test_blocks_that_go_from_thread_to_thread_are_all_matched(program, allocator):
    result = record(program, "threads", flags=EXACT, env=allocator)
    assert amounts(result, "heap_peak") == {"hog": 40 * MB}
    assert amounts(result, "heap_allocated")["by_malloc"] == 80 * MB
    assert amounts(result, "heap_leaked", least=1)["by_malloc"] == 1000


def test_a_forked_child_has_only_what_it_allocates_itself(program, allocator):
    result = record(program, "forks", flags=HEAP, env=allocator)
    heap = result.summary["heap"]
    assert (heap["peak_bytes"], heap["holders"][0]["function"]) == (20 * MB, "leak")
    assert heap["pid"] != result.pid
    assert amounts(result, "heap_leaked") == {"leak": 38 * MB, "hog": 5 * MB}


def test_a_child_that_outlives_the_program_is_waited_for(program):
    assert amounts(record(program, "outlives", flags=HEAP), "heap_leaked") == {"leak": 9 * MB}


def test_an_untouched_mapping_hides_neither_a_block_nor_another_process(program):
    result = record(program, "untouched", flags=HEAP)
    heap = result.summary["heap"]
    (parent,) = heap["other_processes"]
    assert (heap["holders"][0]["bytes"], parent["pid"]) == (20 * MB, result.pid)
    assert (parent["holder"]["function"], parent["mapped_bytes"]) == ("hog", 128 << 20)
    assert f"other processes' peaks: 139.2 MB in pid {result.pid} (5.0 MB in hog" in result.stderr


def test_call_paths_are_whole_under_any_compiler_and_through_stubs(toolchain):
    program = build("resources/heap.c", "-w", toolchain=toolchain)
    result = trace(program, "holds", "30", flags=[*HEAP, "--all-functions", "-I", "hog"])
    ((path, size),) = folded(result).most_common(1)
    assert (path.split(";")[0], path.split(";")[-2:], size) == ("_start", ["main", "hog"], 30 * MB)


def test_a_path_ends_at_a_signal_or_a_limit_and_says_so(program):
    stacks = folded(record(program, "stacks", flags=HEAP))
    paths = {path.split(";")[-1]: path.split(";") for path, size in stacks.items() if size >= MB}
    assert paths["by_malloc"][-3:] == ["stacks", "realigned", "by_malloc"]
    assert paths["leak"][0] == paths["by_calloc"][0] == "[cut]"
    assert (paths["leak"][-2], paths["hog"][-2]) == ("on_signal", "in_fiber")
    assert len(paths["by_calloc"]) == 257


def test_libraries_that_are_closed_keep_their_names(program):
    def plugin(name, size):
        flags = ["-shared", "-fPIC", f"-DNAME={name}", f"-DBYTES={size}"]
        return f"./{build('resources/plugin.c', *flags, name=f'{name}.so').name}"

    result = record(
        program, "plugins", plugin("first", 2 * MB), plugin("second", 3 * MB), flags=HEAP
    )
    assert amounts(result, "heap_leaked") == {"first": 2 * MB, "second": 3 * MB}


def test_arrays_are_charged_to_lines_of_python():
    flags = [*HEAP, "--python-exe", DEBIANS]
    result = instrument(SOURCES / "arrays.py", flags=flags, verb="python")
    holders = [
        it for it in result.summary["heap"]["holders"] if it["file"] == str(SOURCES / "arrays.py")
    ]
    assert {(it["line"], it["bytes"] // MB) for it in holders if it["bytes"] > 7 * MB} == {
        (line_of("arrays.py", "np.ones(5"), 40),
        (line_of("arrays.py", "np.zeros"), 8),
        (line_of("arrays.py", "field.copy"), 40),
    }


@pytest.mark.usefixtures("python")
def test_each_python_has_the_line_of_a_large_object():
    Path("script.py").write_text(
        "def fill():\n    a = 1\n    return bytes(9000000 * a)\n\nfill()\n"
    )
    first = instrument("script.py", flags=HEAP, verb="python").summary["heap"]["holders"][0]
    assert (first["line"], first["bytes"] // MB) == (3, 9)


@pytest.mark.parametrize(
    ("command", "owners"),
    [
        (
            "lmp -in /usr/share/lammps/examples/melt/in.melt -log none",
            ["Memory::smalloc", "Memory::srealloc", "Neighbor::"],
        ),
        (f"{DEBIANS} {SOURCES}/arrays.py", ["_PyEval_EvalFrameDefault"]),
    ],
    ids=["lammps", "numpy"],
)
@pytest.mark.long(but=["numpy"])
def test_the_peak_and_its_owners_are_those_of_heaptrack(command, owners):
    """heaptrack sees no mappings."""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONMALLOC": "malloc"}
    peer = peak_stacks(*command.split(), env=environment)
    for flags in [HEAP, EXACT]:
        result = instrument(*command.split(), flags=flags, verb="run", env=environment)
        heap, stacks = result.summary["heap"], folded(result)
        assert heap["peak_bytes"] - heap["mapped_bytes"] == approx(peer.total(), rel=0.05)
        for owner in owners:
            assert through(stacks, owner) == approx(through(peer, owner), rel=0.05)
            assert through(peer, owner) > 0


def test_a_killed_program_leaves_what_it_held_then(program):
    result = instrument(program, "killed", flags=HEAP, verb="run")
    assert result.status == -signal.SIGKILL
    assert amounts(result, "heap_peak") == {"by_malloc": 90 * MB}
    killed = result.summary["killed"]
    assert (killed["is_out_of_memory"], killed["heap_bytes"]) == (False, 70 * MB)
    assert result.stderr.splitlines()[2].startswith("Killed    by SIGKILL")
    assert f"70.0 MB, 60.0 MB in hog (heap.c:{line_of('heap.c', 'void *hog')})" in result.stderr


@pytest.mark.parametrize("flags", [[], HEAP])
def test_a_kill_at_the_limit_of_a_control_group_is_told(program, flags):
    """The control group is made up, and the program counts its own kill there."""
    script = """
        set -e; mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir memory
        echo 'oom_kill 4' | tee memory.events > memory/memory.oom_control
        echo 80000000 | tee memory.max > memory/memory.limit_in_bytes
        cd "$OLDPWD"; exec "$@"
    """
    launcher = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", script, "sh"]
    if run(*launcher, "true").returncode != 0:
        pytest.skip("namespaces are refused, so no control group can be made up")
    count = "cd /sys/fs/cgroup; echo 'oom_kill 5' | tee memory.events > memory/memory.oom_control"
    result = instrument(program, "killed", count, flags=flags, verb="run", launcher=launcher)
    rest = (
        "its heap held 70.0 MB, 60.0 MB in hog" if flags else "--heap tells what holds the memory"
    )
    assert f"Killed    by the kernel at the memory limit of 80.0 MB; {rest}" in result.stderr
    other = instrument(program, "killed", verb="run", launcher=launcher)
    assert "Killed" not in other.stderr


def test_the_recording_has_the_holders_if_rocsys_is_killed_too(program):
    words, directory = instrument_command(program, "waits", flags=HEAP, verb="run")
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as rocsys:
        rocsys.stdout.readline()
        flags, deadline = ["--component", "heap_leaked"], time.monotonic() + 30
        while "hog" not in run(ROCSYS, "report", directory, *flags).stdout:
            assert time.monotonic() < deadline
        os.killpg(rocsys.pid, signal.SIGKILL)
    assert amounts(Outputs(directory), "heap_leaked") == {"hog": 60 * MB}


def test_a_refused_block_is_named_if_the_run_fails(program):
    result = instrument(program, "refused", flags=HEAP, verb="run")
    assert result.status == 1
    assert "Refused   a block of 2.0 GB, at by_malloc (heap.c:" in result.stderr


def test_the_highest_rank_is_named_with_what_the_others_do_not_hold(program):
    job = OPEN_MPI.record(2, program, "ranks", flags=HEAP).succeeded()
    heap = job.summary["heap"]
    assert (heap["rank"], job.summary["peak_resident_rank"]) == (1, 1)
    assert [it["peak_bytes"] // MB for it in heap["ranks"]] == [6, 54]
    assert [(it["function"], it["bytes"]) for it in heap["excess"]] == [("hog", 48 * MB)]
    assert "rank 1 held 48.0 MB more in hog" in job.stderr
    assert amounts(job, "heap_peak") == {"hog": 52 * MB, "leak": 8 * MB}


def test_the_hooks_that_mpi_puts_on_mmap_reach_the_c_library_and_hide_nothing(mpi):
    job = mpi.record(2, mpi.build("mapping.c"), flags=HEAP).succeeded()
    assert {Path(it).name for it in job.stdout.split()} == {"libc.so.6"}
    assert amounts(job, "heap_peak")["map_twice"] == 2 * (200 << 20)


def test_two_runs_are_compared_by_their_peaks(program):
    before, after = (record(program, "holds", size, flags=HEAP) for size in ["30", "10"])
    flags = ["--component", "heap_peak", "--filter", "hog"]
    assert "-20.0 MB" in output_of(ROCSYS, "diff", before.directory, after.directory, *flags)
    modules = report(before, "--component", "heap_peak", "--view", "modules")["rows"]
    assert {it["name"]: it["calls"] for it in modules}["heap"] == 1


def test_naming_a_component_turns_it_on_and_it_works_beside_malloc_gotcha(program):
    result = record(
        program, "family", flags=["--timemory-components", "heap_peak", "malloc_gotcha"]
    )
    assert amounts(result, "heap_peak") == FAMILY
    assert amounts(result, "heap_leaked") == {"leak": 1_234_567}
    assert result.rows("heap_peak")[-1]["METRIC"] == "heap_peak"


@pytest.mark.parametrize(
    "kept", [["--flight-recorder-mb", "0.001"], ["--recording-max-mb", "0.02"]]
)
def test_a_bounded_recording_keeps_the_heap(program, kept):
    result = instrument(program, "family", flags=[*HEAP, *kept], verb="run")
    assert amounts(result, "heap_peak") == FAMILY


def test_memory_on_a_gpu_has_a_peak_of_its_own(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    result = record(program_for("cuda"), "allocates", flags=HEAP)
    heap = result.summary["gpu_heap"]
    assert (heap["peak_bytes"], heap["leaked_bytes"]) == (700 * MB, 200 * MB)
    assert amounts(result, "heap_gpu_peak", "total")["main"] == 700 * MB
    assert result.summary["heap"]["peak_bytes"] < 100 * MB


@pytest.mark.parametrize("verb", ["sample", "run", "instrument", "stat"])
def test_every_run_has_its_peak_of_resident_memory(program, verb):
    result = instrument(program, "holds", "200", verb=verb)
    assert 200 * MB < result.summary["peak_resident_bytes"] < 215 * MB
    assert "Peak RSS  2" in result.stderr
    assert "heap" not in result.summary


def test_a_program_that_cannot_be_wrapped_is_told_of():
    static = build("resources/heap.c", "-static", "-w", toolchain=Toolchain(is_pie=False))
    result = instrument(static, "family", flags=[*HEAP, "--io"], verb="sample")
    assert (result.status, {"heap", "files"} & set(result.summary)) == (0, set())
    assert "ignoring --heap and --io: they need a dynamically linked program" in result.stderr
