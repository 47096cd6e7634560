"""`rocsys instrument -o`, and `rocsys run` of its result."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ROCSYS, Toolchain, build, instrument, output_of, record, rewrite, run, trace


def check_same(program, *arguments, copy=None):
    """The copy behaves as the program, alone and recorded, and gives the same calls."""
    copy, alone = copy or rewrite(program), run(program, *arguments)
    recorded = instrument(copy, *arguments, verb="run")
    copy_alone = run(copy, *arguments)
    assert (copy_alone.returncode, copy_alone.stdout) == (alone.returncode, alone.stdout)
    assert (recorded.status, recorded.stdout) == (alone.returncode, alone.stdout)
    assert recorded.summary["losses"] == {}
    calls = recorded.calls()
    assert calls == trace(program, *arguments).calls()
    assert len(calls) > 1


def refusal(*words):
    result = run(ROCSYS, "instrument", *words)
    assert result.returncode in (1, 2)
    assert "panicked" not in result.stderr
    return result.stderr


def test_exceptions_pass_through_the_copy_of_every_toolchain(toolchain):
    check_same(build("exceptions.cpp", toolchain=toolchain))


@pytest.mark.parametrize("source", ["jump_tables.c", "longjmp.c", "tail_calls.c", "solver.f90"])
def test_the_copy_gives_the_calls_of_a_launch(source):
    check_same(build(source))


@pytest.mark.parametrize("linker", ["-Wl,-z,pack-relative-relocs", "-fuse-ld=lld"])
@pytest.mark.parametrize("strip", [["true"], ["strip"], ["strip", "--strip-debug"]])
def test_the_copy_survives_strip_and_the_input_is_unchanged(linker, strip):
    program = build("workload.c", "-g", linker)
    before = program.read_bytes()
    copy = rewrite(program)
    assert program.read_bytes() == before
    assert run(*strip, copy).stderr == ""
    check_same(program, copy=copy)


def test_gdb_sees_the_whole_stack_at_every_instruction():
    copy = rewrite(build("loops.c", "-g"), "-l")
    steps = [word for _ in range(150) for word in ("-ex", "stepi", "-ex", "backtrace")]
    shown = output_of("gdb", "-batch", "-nx", "-ex", "break *nested", "-ex", "run", *steps, copy)
    stacks = shown.split("\n#0 ")[1:]
    assert len(stacks) == 150
    assert all(" main (" in stack for stack in stacks)
    assert any(" leaf (" in stack and " nested (" in stack for stack in stacks)


def test_a_library_is_found_by_name_and_rewritten():
    Path("lib").mkdir()
    build("library.c", "-shared", "-fPIC", name="lib/libown.so")
    program = build("uses_library.c", "-Llib", "-lown")
    original, copied = ({**os.environ, "LD_LIBRARY_PATH": it} for it in ("lib", "copies"))
    output_of(ROCSYS, "instrument", "-o", "copies/", "--", "libown.so", env=original)
    expected = trace(program, flags=["-MR", "libown"], env=original)
    assert output_of(program, env=copied) == expected.stdout
    assert record(program, env=copied).calls() == expected.calls()
    assert record(rewrite(program), env=copied).calls() == trace(program, env=original).calls()
    # A launch patches the rest.
    assert trace(program, env=copied).calls() == trace(program, env=original).calls()


def test_rewritten_plugins_take_turns_at_one_address():
    for letter in "ab":
        plugin = build("plugin.c", "-shared", "-fPIC", f"-DWORK={letter}_work")
        rewrite(plugin, "-R", "_work$", name=f"{letter}.so")
    assert record(build("loads_plugins.c"), "in_turn").totals == {"a_work": 1, "b_work": 1}


def test_quotes_that_no_shell_has_removed_are_no_part_of_a_value():
    copy = rewrite("/usr/bin/printenv", "--env", 'MINE="a b"')
    assert record(copy, "MINE").stdout == "a b\n"


def test_embedded_defaults_yield_to_the_environment_and_to_flags():
    Path("own.cfg").write_bytes(b"# Mine\r\nROCPROFSYS_TRACE = off\r\n")
    copy = rewrite("/usr/bin/printenv", "-C", "own.cfg", "--env", "ROCSYS_USE_PID=off", "MINE=a b")
    assert run(copy, "MINE").returncode == 1
    recorded = record(copy, "MINE")
    assert recorded.stdout == "a b\n"
    assert recorded.file("wall_clock*.txt").name == "wall_clock.txt"
    assert not list(recorded.directory.rglob("*.proto"))
    changed = record(
        copy, "MINE", flags=["--trace", "on"], env={"MINE": "c", "ROCSYS_USE_PID": "on"}
    )
    assert changed.stdout == "c\n"
    assert changed.file("*.proto").name == f"perfetto-trace-{changed.pid}.proto"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-C", "unknown.cfg"], "FOOBAR"),
        (["-C", "missing.cfg"], "missing.cfg"),
        (["--env", "ROCSYS_TRACE=maybe"], "TRACE"),
        (["--env", "TRACE"], "NAME=VALUE"),
        (["-R", "nothing_at_all"], "no function"),
    ],
    ids=str,
)
def test_bad_defaults_and_selections_leave_no_copy(flags, cause):
    Path("unknown.cfg").write_text("FOOBAR = ON\n")
    assert cause in refusal("-o", "copy", *flags, "--", "/usr/bin/printenv")
    assert not Path("copy").exists()


def test_what_cannot_be_rewritten_is_refused():
    program = build("workload.c")
    Path("link").symlink_to(program)
    Path("cut").write_bytes(program.read_bytes()[:9000])
    Path("script").write_text("#!/bin/sh\n")
    static = build("workload.c", "-static", toolchain=Toolchain(is_pie=False), name="static")
    causes = {
        rewrite(program): "instrumented already",
        "./cut": "cut short",
        "./script": "it is a script",
        static: "statically linked",
        "libc.so.6": "part of the C library",
    }
    for file, cause in causes.items():
        assert cause in refusal("-o", "copy", "--", file)
    assert "the input itself" in refusal("-o", "link", "--", program)
    assert not Path("copy").exists()


def test_the_default_name_never_replaces_the_input():
    output_of(ROCSYS, "instrument", "-o", "--", "/usr/bin/printenv")
    output_of(ROCSYS, "instrument", "-o", "--", build("workload.c"))
    assert all(os.access(name, os.X_OK) for name in ("printenv", "workload.inst"))


def test_neither_the_installation_nor_the_input_need_stay_in_place():
    shutil.copy(ROCSYS, "first")
    program = build("endings.c")
    output_of("./first", "instrument", "-o", "copy", "--", program, env={})
    program.unlink()
    Path("first").rename("moved")
    result = run("./moved", "run", "--print-tables", "--", "./copy", "return", "10", env={})
    assert result.returncode == 0
    assert [line.split()[-2] for line in result.stderr.splitlines() if "  leaf" in line] == 2 * [
        "10"
    ]
