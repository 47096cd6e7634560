"""Bad input gets one clear message, and a running program is never harmed."""

import os
import random
import re
import resource
import shutil
from pathlib import Path

import pytest
from harness import ROCSYS, TIME_ALL, Outputs, build, instrument, output_of, run, trace


def assert_refused(result, status, *words):
    assert (result.status, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("rocsys: ")
    for word in words:
        assert word in line


def executable(name, content):
    Path(name).write_bytes(content)
    Path(name).chmod(0o755)
    return f"./{name}"


@pytest.mark.parametrize("name", ["no-such-program", "./no-such-program"])
def test_a_missing_program(name):
    assert_refused(instrument(name), 127, "cannot find", name)


def test_a_file_that_may_not_be_run():
    program = build("cold.c")
    program.chmod(0o644)
    assert_refused(instrument(program), 126, "Permission denied")


def test_a_directory():
    assert_refused(instrument("/usr/bin"), 1, "not a file")


def test_a_scripts_interpreter_is_traced():
    script = executable("script", b"#!/bin/sh -e\necho $1\nexit 4\n")
    traced = trace(script, "word")
    assert (traced.status, traced.stdout) == (4, "word\n")
    assert "its interpreter '/bin/sh' is traced" in traced.stderr
    assert traced.summary["calls"]["recorded"] > 0


@pytest.mark.parametrize(
    ("content", "status", "remedy"),
    [
        (b"#!/no/such/shell\n", 127, "correct the script's first line"),
        (b"#!/bin/sh\r\necho\r\n", 127, "Unix line ends"),
        (b"#!./script\n", 1, "nested too deep"),
        (b"echo\n", 1, "starts with #!"),
        (b"", 1, "starts with #!"),
    ],
)
def test_a_script_that_cannot_start(content, status, remedy):
    assert_refused(instrument(executable("script", content)), status, remedy)


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["-static"], "link it without -static"),
        (["-static-pie"], "link it without -static"),
        (["-m32"], "build it with -m64"),
    ],
)
def test_a_program_of_another_kind(flags, remedy):
    output_of("gcc", *flags, "-xc", "-", "-o", "other", input="int main(void) { return 0; }")
    assert_refused(instrument("./other"), 1, remedy)


def test_the_loader_or_a_library_as_the_program():
    loader = "/lib64/ld-linux-x86-64.so.2"
    assert_refused(instrument(loader, build("cold.c")), 1, "name the program itself")
    library = build("library.c", "-shared", "-fPIC")
    assert_refused(instrument(library, "word"), 1, "run a program that uses it")


def test_a_setuid_program():
    assert_refused(instrument("/usr/bin/su", "--help"), 1, "setuid", "a plain copy")


@pytest.mark.parametrize("length", [10, 63, 200, 5000])
def test_a_cut_program(length):
    cut = executable("cut", build("cold.c").read_bytes()[:length])
    assert_refused(instrument(cut), 1, "rebuild or reinstall it")


def test_a_corrupt_file_never_causes_a_panic():
    content = build("exceptions.cpp", "-g", "-shared", "-fPIC").read_bytes()
    generator = random.Random(1)
    statuses = set()
    for _ in range(150):
        corrupt = bytearray(content)
        for _ in range(generator.choice([1, 10, 100])):
            zone = generator.choice([range(64), range(len(content)), range(-2500, 0)])
            corrupt[generator.choice(zone)] = generator.randrange(256)
        statuses.add(instrument(executable("corrupt.so", corrupt), flags=["--simulate"]).status)
    assert statuses == {0, 1}


def test_a_missing_library_gets_the_loaders_message():
    library = build("library.c", "-shared", "-fPIC", name="liblibrary.so")
    program = build("uses_library.c", "-L.", "-llibrary")
    library.unlink()
    result = instrument(program)
    assert result.status == 127
    assert "liblibrary.so: cannot open shared object file" in result.stderr
    assert "nothing was recorded" in result.stderr


def test_a_bad_pattern():
    result = instrument(build("cold.c"), flags=["-R", "(main"])
    assert (result.status, result.stdout) == (2, "")
    assert "unclosed group" in result.stderr


def test_a_selection_that_matches_nothing():
    result = instrument(build("cold.c"), flags=["-R", "no_such_function"])
    assert_refused(result, 1, "no function matches", "--print-available")


def test_a_bad_setting(monkeypatch):
    monkeypatch.setenv("ROCSYS_TRACE", "perhaps")
    assert_refused(instrument(build("cold.c")), 2, "TRACE", "perhaps")


def test_an_unwritable_directory_is_refused_before_the_program_runs():
    Path("file").touch()
    result = instrument(build("cold.c"), flags=["--output-path", "file/inside"])
    assert_refused(result, 1, "cannot write 'file/inside'", "--output-path")


@pytest.mark.parametrize("limit", range(4, 16))
def test_too_few_descriptors(limit):
    def limit_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))

    result = instrument(build("endings.c"), "_exit", "1", preexec_fn=limit_descriptors)
    complaints = [line for line in result.stderr.splitlines() if "Too many open files" in line]
    assert complaints or result.status == 3
    assert [line for line in complaints if "ulimit -n" not in line] == []


def test_a_disk_that_fills_up_does_not_harm_the_program_and_the_loss_is_counted():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_100_000, 1_100_000))

    calls = 10_000_000
    traced = instrument(
        build("endings.c"), "_exit", str(calls), flags=TIME_ALL, preexec_fn=limit_files
    )
    assert traced.status == 3
    assert re.search(r"recording.*File too large.*ulimit -f", traced.stderr)
    lost = traced.summary["losses"]["calls-not-written"]
    assert traced.summary["calls"]["recorded"] + lost == calls + 2
    assert not list(traced.directory.rglob("*.partial"))


def test_an_output_on_a_full_disk_is_reported_and_the_others_are_written():
    Path("out/instrumentation").mkdir(parents=True)
    Path("out/instrumentation/available.json").symlink_to("/dev/full")
    traced = instrument(
        build("cold.c"), flags=["--output-path", "out", "--time-output", "off", "--function-lists"]
    )
    assert (traced.status, traced.stdout) == (0, output_of("./cold"))
    assert "No space left on device" in traced.stderr
    assert Outputs("out").totals["split"] == 100


@pytest.mark.parametrize("threads", range(6))
def test_few_threads_are_enough(threads):
    limit = build("few_threads.c", "-shared", "-fPIC")
    program = build("endings.c")
    limited = {**os.environ, "LD_PRELOAD": str(limit), "RAYON_NUM_THREADS": "3"}
    traced = instrument(program, "_exit", "100000", env={**limited, "THREADS": str(threads)})
    if threads < 2:
        assert_refused(traced, 1, "ulimit -u")
        return
    assert (traced.status, traced.totals["leaf"]) == (3, 100_000)
    again = ["report", traced.directory, "-o", "again"]
    output_of(ROCSYS, *again, env={**limited, "THREADS": str(threads - 2)})
    assert Outputs("again").totals == traced.totals


def report(content):
    Path("given.rocsys").write_bytes(content)
    shutil.rmtree("read", ignore_errors=True)
    result = run(ROCSYS, "report", "given.rocsys", "-o", "read")
    assert "panicked" not in result.stderr
    return result


def test_a_cut_or_damaged_recording_gives_what_is_left_and_says_so():
    traced = trace(build("endings.c"), "_exit", "100000")
    content = traced.file("*.rocsys").read_bytes()
    near_end = len(content) * 3 // 4

    assert report(content[:near_end]).returncode == 0
    assert Outputs("read").summary["losses"] == {"recording-cut-short": 1}
    assert 0 < Outputs("read").calls()["main", "leaf"] < 100_000

    damaged = content[:near_end] + bytes([content[near_end] ^ 1]) + content[near_end + 1 :]
    assert "fails its checksum" in report(damaged).stderr
    assert Outputs("read").summary["losses"] == {"recording-damaged": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a rocsys recording"),
        (b"something else entirely", "not a rocsys recording"),
        (b"ROCSYS\r\n\1\0\0\0", "ends before it says what ran"),
        (b"ROCSYS\r\n\x63\0\0\0", "use a newer rocsys"),
    ],
)
def test_a_file_that_is_no_recording(content, cause):
    result = report(content)
    assert result.returncode == 1
    assert cause in result.stderr


def test_a_directory_without_a_recording():
    result = run(ROCSYS, "report", ".")
    assert result.returncode == 1
    assert "there is no recording" in result.stderr
