"""Programs that handle faults, restrict themselves or are under other tools run unharmed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import (
    PROGRAMS,
    TIME_ALL,
    build,
    instrument,
    instrument_command,
    output_of,
    record,
    rewrite,
    trace,
)

HANDLED = "tried again at 0: 1\nskipped at 0: 42\nskipped at 2, 2: 41\nleft at 0, 0\n"
FAULTY = {"load": 2, "divide": 1, "trap": 1}


def test_a_throw_from_a_handler_finds_its_landing_pad():
    program = build("noncall.cpp", "-fnon-call-exceptions")
    copy = rewrite(program)
    assert output_of(copy) == "caught\n-1\n"
    for traced in [trace(program), record(copy)]:
        assert traced.stdout == "caught\n-1\n"
        assert (traced.totals["get"], traced.totals["guarded"]) == (1, 1)


def test_a_handler_sees_the_original_address_and_may_retry_skip_or_leave():
    program = build("faults.c", "-rdynamic")
    copy = rewrite(program)
    assert output_of(copy) == HANDLED
    for traced in [trace(program), record(copy)]:
        assert traced.stdout == HANDLED
        assert {name: traced.totals[name] for name in FAULTY} == FAULTY


def test_so_does_one_of_a_fault_in_a_library_that_is_opened_later():
    library = build("faults.c", "-DLIBRARY", "-shared", name="libfaults.so")
    copy = rewrite(library, name="libcopy.so")
    launched = trace(build("faults.c", f'-DOPENS="{library}"'))
    for traced in [launched, record(build("faults.c", f'-DOPENS="{copy}"'))]:
        assert traced.stdout == HANDLED
        assert {name: traced.totals[name] for name in FAULTY} == FAULTY


def test_code_that_mono_has_precompiled_is_left_alone_with_a_reason():
    output_of("mcs", PROGRAMS / "hello.cs", "-out:hello.exe")
    traced = trace("mono", "hello.exe")
    assert traced.stdout == "hi\n"
    assert "mscorlib.dll.so was not traced: it holds code that Mono has" in traced.stderr


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ("strict", "seccomp"),
        ("allows_little", "seccomp"),
        ("no_tsc", "PR_SET_TSC"),
        ("fills_ring", "rocsys was stopped"),
        ("opens", "rocsys was stopped"),
        ("runs", "rocsys was stopped"),
    ],
)
def test_a_process_that_cannot_be_recorded_any_longer_goes_on(scenario, cause):
    traced = instrument(build("sandbox.c"), scenario, flags=TIME_ALL)
    assert (traced.status, traced.stdout) == (0, "done\n"), traced.stderr
    assert traced.summary["losses"]["processes-abandoned"] == 1
    assert (traced.totals["before"], cause in traced.stderr) == (1, True)


@pytest.mark.parametrize("scenario", ["strict", "allows_little", "no_tsc"])
def test_so_does_one_that_is_sampled(scenario, backend):
    sampled = instrument(build("sandbox.c"), scenario, verb="sample")
    assert (sampled.status, sampled.stdout) == (0, "done\n"), sampled.stderr


def test_a_filter_that_lets_the_probes_be_ends_nothing():
    assert trace(build("sandbox.c"), "forbids_little", flags=TIME_ALL).totals["after"] == 100_000


@pytest.mark.parametrize("verb", ["sample", "instrument"])
def test_names_in_a_process_mean_rocsys_to_a_debugger_and_nothing_once_that_has_gone(verb):
    script = f"exec 3<&0; {build('library_names.c')} <&3 & read line <ended"
    os.mkfifo("ended")
    words, _ = instrument_command("sh", "-c", script, verb=verb, flags=["--child-timeout", "0"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(words, **pipes) as rocsys:
        try:
            pid, *names = rocsys.stdout.readline().split()
            ours = [name for name in names if name.startswith("/proc")]
            assert ours
            assert all(re.match("/memfd:(lib)?rocsys-", os.readlink(name)) for name in ours)
            assert b"/proc" not in Path(f"/proc/{pid}/environ").read_bytes()
            assert " main (" in output_of("gdb", "-nx", "-p", pid, "-batch", "-ex", "bt")
        finally:
            Path("ended").write_text("\n")
        rocsys.wait()
        rocsys.stdin.write("\n")
        _, *later = rocsys.stdout.readline().split()
    changed = [name for name in later if name not in names]
    assert len(changed) == len(ours)
    assert not any(map(os.path.exists, changed))


def test_a_plan_is_made_again_for_a_file_that_was_edited_in_place():
    program = build("paths.c", "-Wl,--build-id", "-Wl,-z,max-page-size=65536")
    assert trace(program, "1").totals["right"] == 1
    edited = build("paths.c", "-O1", "-Wl,--build-id", "-Wl,-z,max-page-size=65536", name="edited")
    output_of("objcopy", "--dump-section", ".note.gnu.build-id=id", program, "unused")
    output_of("objcopy", "--update-section", ".note.gnu.build-id=id", edited)
    size = max(program.stat().st_size, edited.stat().st_size)
    for contents in [program.read_bytes(), edited.read_bytes()]:
        program.write_bytes(contents.ljust(size, b"\0"))
        shutil.copystat(edited, program)
        assert trace(program, "1").totals["right"] == 1
