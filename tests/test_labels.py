"""One row for each function, with the same label in traces and in samples."""

import re
import shutil
from pathlib import Path

import pytest
from compat import call
from harness import (
    PROGRAMS,
    ROCSYS,
    Outputs,
    Toolchain,
    build,
    instrument,
    instrument_command,
    output_of,
    run,
    trace,
)
from parallel import OPEN_MPI, Job
from sampling import about, sample, stacks, within

LIBRARY = ["-shared", "-fPIC"]
OVERLOADS = {
    "main": 1,
    "multiply(Dense)": 1,
    "multiply(Sparse)": 1,
    "Grid::Grid": 1,
    "Grid::Grid<int>": 1,
    "Grid::at()": 1,
    "Grid::at() const": 1,
    "fill<char>": 1,
    "fill<double>": 1,
    "main::{lambda()#1}::operator()": 1,
    "main::{lambda()#2}::operator()": 1,
    "first": 1,
    "second": 1,
    "helper [first.c]": 1,
    "helper [second.c]": 2,
}


def units(suffix, *flags):
    """Two builds of `unit.c`, each from a file of its own, whose name is the `{}` in a flag."""
    for calls, entry in enumerate(["first", "second"], 1):
        source = Path(shutil.copy(PROGRAMS / "names/unit.c", f"{entry}.c")).absolute()
        defined = [f"-DENTRY={entry}", f"-DCALLS={calls}", f"-I{PROGRAMS / 'names'}"]
        own = [flag.format(entry) for flag in flags]
        yield build(source, *defined, *own, name=entry + suffix)


def overloads(*flags):
    return build("names/overloads.cpp", *units(".o", "-c", *flags), *flags)


def sampled_labels(sampled, module):
    functions = sampled.summary["samples"]["functions"]
    labels = {it["name"] for it in functions if it["module"] == module}
    return {it for it in labels if not it.endswith("@plt")} - {"_start"}


@pytest.mark.parametrize("flags", [[], ["-g", "-flto", "-fno-inline"]], ids=["plain", "lto"])
def test_namesakes_in_one_file(flags):
    both = trace(overloads(*flags), flags=["-S"])
    assert both.totals == OVERLOADS
    assert sampled_labels(both, "overloads") == set(OVERLOADS)
    amounts = stacks(both)
    assert within(amounts, "multiply(Dense)") == about(0.3)
    assert within(amounts, "multiply(Dense)", "multiply(Sparse)") == 0


def test_patterns_and_callers_take_short_and_long_labels():
    traced = trace(overloads(), flags=["-R", "^helper$", r"^Grid::at\(\) const$", "^second$"])
    assert set(traced.totals) == {
        "helper [first.c]",
        "helper [second.c]",
        "Grid::at() const",
        "second",
    }
    callers = output_of(ROCSYS, "report", traced.directory, "--callers", "helper")
    assert {"helper [first.c]", "helper [second.c]"} <= set(re.findall(r"helper \S+", callers))


def test_upstreams_commands_keep_upstreams_labels(monkeypatch):
    program = overloads()
    monkeypatch.setenv("ROCPROFSYS_PROFILE", "on")
    monkeypatch.setenv("ROCPROFSYS_OUTPUT_PATH", "traced")
    call("instrument", "-R", "multiply|helper", "--", program)
    totals = Outputs("traced").totals
    assert (totals["multiply"], totals["helper"]) == (2, 3)
    monkeypatch.setenv("ROCPROFSYS_OUTPUT_PATH", "sampled")
    monkeypatch.setenv("ROCPROFSYS_SAMPLING_DELAY", "0")
    call("sample", "--", program)
    labels = sampled_labels(Outputs("sampled"), "overloads")
    assert {it for it in labels if it.startswith(("multiply", "helper"))} == {"multiply", "helper"}


def test_namesakes_in_two_libraries():
    both = trace(build("names/caller.c", *units(".so", *LIBRARY)), flags=["-S"])
    assert both.calls() == {
        ("main",): 1,
        ("main", "first"): 1,
        ("main", "first", "helper [first.so]"): 1,
        ("main", "second"): 1,
        ("main", "second", "helper [second.so]"): 2,
    }
    assert sampled_labels(both, "second.so") == {"second", "helper [second.so]"}


def test_namesakes_in_two_programs_are_short_in_the_files_of_each():
    objects = list(units(".o", "-c"))
    for name, flags in [("a", []), ("b", ["-O0"])]:
        build("names/caller.c", *objects, *flags, name=name)
    traced = trace("sh", "-c", "uname; ./a; ./b; true")
    assert [traced.totals[it] for it in ["main", "main [b]", "first", "first [b]"]] == [1] * 4
    (b,) = [it for it in traced.processes if it.command == ["./b"]]
    assert b.profile_calls()["main", "second", "helper [second.c]"] == 2


def test_namesakes_in_the_ranks_of_a_job():
    for calls, name in enumerate(["ocean", "ice"], 1):
        shutil.copy(OPEN_MPI.build("solves.c", f"-DCALLS={calls}"), name)
    words, directory = instrument_command("./ocean")
    job = Job(directory, run(*OPEN_MPI.launcher(1), *words, ":", "-n", "1", *words[:-1], "./ice"))
    assert [job.succeeded().totals[it] for it in ["solve", "solve [ice]"]] == [1, 2]
    assert "solve [ice]" in output_of(
        ROCSYS, "report", directory, "--view", "flat", "--limit", "99"
    )


def test_internal_procedures_of_fortran():
    calls = trace(build("names/internal.f90", toolchain=Toolchain(level="-O0"))).calls()
    steps = {path[-1]: count for path, count in calls.items() if path[-1].startswith("step")}
    assert sorted(steps.values()) == [1, 2]


def test_folded_code_names_each_function_that_it_may_be():
    program = build(
        "names/folded.c", "-ffunction-sections", "-fno-ipa-icf", "-fuse-ld=gold", "-Wl,--icf=all"
    )
    both = trace(program, flags=["-S"])
    assert set(both.totals) == {"main", "used or unused", "original"}
    assert sampled_labels(both, "folded") == set(both.totals)


def test_a_call_through_a_pmpi_tool_counts_once():
    tool = OPEN_MPI.build("pmpi_tool.c", "-shared", "-fPIC")
    program = OPEN_MPI.build("solves.c", "-DCALLS=1")
    job = OPEN_MPI.record(2, "env", f"LD_PRELOAD={tool}", program, verb="instrument").succeeded()
    assert job.stdout == "tool saw 10\n" * 2
    assert {it: n for it, n in job.totals.items() if "Allreduce" in it} == {"MPI_Allreduce": 20}


def test_another_interposer_has_a_row_beside_that_of_the_runtime():
    interposer = build("names/interposer.c", *LIBRARY, name="tool.so")
    totals = trace(build("names/joins.c", "-Wl,--no-as-needed", interposer)).totals
    assert (totals["pthread_join"], totals["pthread_join [tool.so]"]) == (3, 3)


@pytest.mark.parametrize("kept_in", ["debuglink", "debugdata"])
def test_the_symbols_of_a_stripped_program(kept_in):
    program = build("names/folded.c", "-g", "-fno-ipa-icf")
    output_of("objcopy", "--only-keep-debug", program, "symbols")
    output_of("strip", program)
    if kept_in == "debuglink":
        output_of("objcopy", "--add-gnu-debuglink=symbols", program)
    else:
        output_of("objcopy", "--strip-debug", "symbols")
        output_of("xz", "symbols")
        output_of("objcopy", "--add-section", ".gnu_debugdata=symbols.xz", program)
    both = trace(program, flags=["-S", "-E", "^original$"])
    assert both.totals == {"main": 1, "used": 1}
    assert sampled_labels(both, "folded") == {"main", "used", "original"}


def test_a_nameless_function_of_a_library_that_has_a_longer_file_name():
    libraries = list(units(".so.1.2", *LIBRARY, "-s", "-Wl,-soname,{}.so.1"))
    for library in libraries:
        library.with_suffix("").symlink_to(library)
    both = trace(build("names/caller.c", *libraries, "-Wl,-rpath,$ORIGIN"), flags=["-S"])
    (label,) = [it for it, calls in both.totals.items() if calls == 2]
    assert label.startswith("second.so.1+0x")
    assert sampled_labels(both, "second.so.1.2") == {"second", label}


@pytest.mark.parametrize(
    ("compiler", "version", "packer"),
    [("gcc", 5, None), ("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp")],
)
def test_split_dwarf(compiler, version, packer):
    flags, toolchain = [f"-gdwarf-{version}", "-gsplit-dwarf"], Toolchain(compiler)
    build("names/folded.c", "-c", *flags, toolchain=toolchain, name="folded.o")
    output_of(*toolchain.command("folded.c"), "folded.o", "-o", "folded")
    if packer:
        output_of(packer, "folded.dwo", "-o", "folded.dwp")
        Path("folded.dwo").unlink()
    sampled = sample("./folded", flags=["--inlines"])
    assert within(stacks(sampled), "main", "original", "burn") > 0
    traced = instrument("./folded", flags=["--label", "return", "args", "line"])
    assert "void original() [folded.c:6]" in traced.totals


def test_templates_without_optimisation_are_demangled():
    program = build("names/templates.cpp", toolchain=Toolchain(level="-O0"))
    labels = set(trace(program).totals)
    assert {"std::__fill_a1<int*, int>", "std::__relocate_a_1<int, int>"} <= labels
    demangled = output_of("nm", "--demangle", program)
    assert [it for it in labels if it not in demangled] == []
