"""`--io`: what is done with each file."""

import csv
import json
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from browser import opened
from harness import PROGRAMS, ROCSYS, build, instrument, output_of, record, run
from parallel import OPEN_MPI
from pythons import DEBIANS

IO = ["--io"]
SYSTEM_CALLS = {
    "reads": "read readv pread64 preadv",
    "writes": "write writev pwrite64 pwritev",
    "seeks": "lseek",
    "syncs": "fsync fdatasync",
    "opens": "openat",
}


@pytest.fixture
def program():
    return build("resources/files.c", "-g", "-w")


def own_files(outputs):
    """Those in the working directory, by their paths in that."""
    here = f"{Path.cwd()}/"
    files = outputs.summary["files"]
    return {it["path"].removeprefix(here): it for it in files if it["path"].startswith(here)}


def counts(file, keys):
    return tuple(file[key] for key in keys.split())


def traced_by_strace(*command):
    """The counts of each file in the working directory."""
    keys = {call: key for key, calls in SYSTEM_CALLS.items() for call in calls.split()}
    output_of(
        "strace", "-ff", "-y", "-s0", "-o", "strace", "-e", f"trace={','.join(keys)}", *command
    )
    files = defaultdict(Counter)
    for line in "".join(it.read_text() for it in Path().glob("strace.*")).splitlines():
        if call := re.fullmatch(r"(\w+)\(\w+<(.*?)>.* = (\d+)(?:<(.*)>)?", line):
            key, path = keys[call[1]], Path(call[4] or call[2])
            if path.is_relative_to(Path.cwd()) and not path.is_dir():
                file = files[str(path.relative_to(Path.cwd()))]
                file[key] += 1
                if key in ("reads", "writes"):
                    file["read_bytes" if key == "reads" else "written_bytes"] += int(call[3])
    return files


def fortran():
    return [build("resources/heat.f90", "-g")]


def cpp():
    return [build("resources/containers.cpp")]


def rust():
    output_of("rustc", "-O", PROGRAMS / "resources/vectors.rs")
    return ["./vectors"]


def numpy():
    return [DEBIANS, PROGRAMS / "resources/arrays.py"]


def sqlite():
    script = (
        "rm -f test.db; sqlite3 test.db 'create table t as select * from generate_series(1, 9999)'"
    )
    return ["sh", "-c", script]


def lammps():
    """Its log has times, whose lengths vary."""
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    Path("in").write_text(f"{melt}\nwrite_restart restart\nwrite_dump all atom dump\n")
    return ["lmp", "-in", "in", "-log", "none"]


@pytest.mark.parametrize("command", [fortran, cpp, rust, numpy, sqlite, lammps])
@pytest.mark.long(but=["fortran", "cpp", "sqlite"])
def test_the_counts_are_those_of_strace(command):
    words, keys = command(), [*SYSTEM_CALLS, "read_bytes", "written_bytes"]
    peer, own = traced_by_strace(*words), own_files(record(*words, flags=IO))
    assert peer
    assert {path: +Counter({key: own[path][key] for key in keys}) for path in peer} == peer


@pytest.mark.parametrize("verb", ["sample", "run", "instrument"])
def test_the_files_of_a_fortran_program_are_charged_to_their_lines(verb):
    result = instrument(*fortran(), flags=IO, verb=verb)
    files = own_files(result)
    # The length before an unformatted record is written again once it is known.
    for path, line, again in [("field.txt", 38, 0), ("ckpt.bin", 43, 4)]:
        assert files[path]["written_bytes"] == Path(path).stat().st_size + again
        assert {it["line"] for it in files[path]["call_paths"]} == {line}
        assert path in result.stderr
    assert files["ckpt.bin"]["read_bytes"] >= 18_000_000


def test_a_file_of_python_is_charged_to_its_line():
    flags = [*IO, "--python-exe", DEBIANS]
    result = instrument(PROGRAMS / "resources/arrays.py", flags=flags, verb="python")
    writers = [it for it in own_files(result)["array.bin"]["call_paths"] if it["bytes"]]
    assert [(it["line"], it["bytes"]) for it in writers] == [(22, 3_000_000)]
    assert not [it for it in result.summary["files"] if "rocsys" in Path(it["path"]).name]


def test_each_kind_of_call_counts_once(program):
    files = own_files(record(program, "calls", flags=IO))
    posix = files["posix.bin"]
    assert counts(posix, "opens closes seeks syncs stats mapped_bytes") == (1, 1, 1, 1, 1, 8192)
    assert counts(posix, "writes written_bytes reads read_bytes") == (4, (2 << 20) + 5550, 4, 3500)
    assert counts(posix, "write_sizes random_requests") == ([1, 1, 1, 0, 0, 1, 0, 0], 2)
    assert counts(files["copy.bin"], "writes written_bytes random_requests") == (3, 2400, 0)
    assert counts(files["stdio.txt"], "opens closes written_bytes read_bytes") == (
        1,
        1,
        55000,
        55000,
    )
    assert files["wide.txt"]["written_bytes"] == 6
    assert files["missing/"]["misses"] == 1
    assert 0 < posix["sync_ns"] < posix["ns"]


def test_locks_listings_and_msync_count_and_a_named_pipe_does_not(program):
    result = record(program, "others", flags=IO)
    files = own_files(result)
    assert (list(files), counts(files["locked"], "locks syncs")) == (["locked"], (2, 1))
    (listed,) = (it for it in result.summary["files"] if it["path"] == "/usr/share/lammps")
    assert counts(listed, "opens stats") == (1, 2)


def test_a_program_in_go_is_told_that_its_files_are_not_seen():
    Path("main.go").write_text('package main\nimport "C"\nfunc main() {}\n')
    output_of("go", "build", "main.go")
    assert "Go bypasses the C library" in instrument("./main", flags=IO, verb="run").stderr


def test_descriptors_are_followed_through_dup_chdir_fork_and_threads(program):
    files = own_files(record(program, "descriptors", flags=IO))
    written = {path: it["written_bytes"] for path, it in files.items() if it["writes"]}
    assert written == {"one": 2_050_301, "two": 600_020, "below/one": 4000, "below/shared": 450_000}
    callers = {
        it["callers"][0]: it["bytes"] for it in files["below/shared"]["call_paths"] if it["bytes"]
    }
    assert callers == {"first_caller": 150_000, "second_caller": 300_000}


def test_a_signal_handler_may_write_in_the_middle_of_a_write(program):
    result = record(program, "signals", flags=IO)
    files = own_files(result)
    assert f"{files['main']['writes']} {files['handler']['writes']}\n" == result.stdout


def test_each_byte_of_mpi_io_counts_once(mpi):
    job = mpi.record(2, mpi.build("mpi_files.c"), flags=IO).succeeded()
    shared = own_files(job)["shared.bin"]
    assert counts(shared, "written_bytes read_bytes ranks") == (8_000_000, 2_000_000, "0-1")


def test_files_past_the_limit_are_added_up_by_directory(program):
    files = own_files(record(program, "many", "12000", flags=IO))
    assert len(files) <= 10_001
    assert files["many/"]["opens"] >= 2000
    assert sum(it["written_bytes"] for it in files.values()) == 36_000


def test_a_name_stays_text_everywhere(program):
    name = "=<img src=x onerror=\"document.title='hit'\">\x1b[31m,'\n\u00e9"
    result = record(program, "named", os.fsencode(name) + b"\xff", flags=IO)
    path = f"{Path.cwd()}/{name}\ufffd"
    assert [it["path"] for it in result.summary["files"]] == [path]
    view = [ROCSYS, "report", result.directory, "--view", "files"]
    assert "\x1b" not in result.stderr + output_of(*view)
    (row,) = csv.DictReader(output_of(*view, "--format", "csv").splitlines(keepends=True))
    shown = path.replace("\x1b", "\\u{1b}").replace("\n", "\\n")
    assert (row["path"], row["written_bytes"], row["under_10m"]) == (shown, str(4 << 20), "1")
    with opened(result.file("report*.html")) as page:
        assert "<img src=x" in page.value("document.querySelector('#files td').textContent")
        assert page.value("document.querySelectorAll('#files img').length") == 0


def test_the_view_filters_and_sorts_and_the_component_has_call_paths(program):
    result = record(program, "calls", flags=IO)

    def rows(*flags):
        return json.loads(output_of(ROCSYS, "report", result.directory, "--format=json", *flags))[
            "rows"
        ]

    listed = rows("--view", "files", "--filter", r"\.bin$", "--sort", "name")
    assert [Path(it["path"]).name for it in listed] == ["copy.bin", "posix.bin"]
    written = {it["name"]: it["self"] for it in rows("--component", "file_written_bytes")}
    assert written["put"] == (2 << 20) + 50
    without = run(ROCSYS, "report", record(program, "calls").directory, "--view", "files")
    assert (without.returncode, "files need a run with --io" in without.stderr) == (1, True)


@pytest.mark.alone
@pytest.mark.parametrize("verb", ["sample", "run"])
@pytest.mark.parametrize(
    ("mode", "pattern", "function"),
    [
        ("small", "small-requests", "log_lines"),
        ("metadata", "metadata", "poll_files"),
        ("large", None, "dump"),
    ],
)
def test_the_finding_tells_the_pattern(program, verb, mode, pattern, function):
    first, *_ = instrument(program, mode, flags=IO, verb=verb).summary["findings"]
    assert (first["kind"], first.get("pattern"), first["where"]["function"]) == (
        "io",
        pattern,
        function,
    )


@pytest.mark.alone
@pytest.mark.parametrize("verb", ["sample", "run"])
def test_the_finding_names_one_slow_rank(program, verb):
    findings = OPEN_MPI.record(2, program, "funnel", flags=IO, verb=verb).summary["findings"]
    (finding,) = (it for it in findings if it["kind"] == "io")
    assert (finding["pattern"], finding["where"]["ranks"]) == ("slow-rank", [1])
    assert finding["evidence"].startswith("rank 1 spends")
