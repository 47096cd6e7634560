"""The names of sampled frames."""

import re
from pathlib import Path

import pytest
from harness import PROGRAMS, ROCSYS, Outputs, Toolchain, build, output_of
from sampling import about, sample, sampled_threads, stacks, within

HOT_LINE = 1 + [("the hot line" in line) for line in (PROGRAMS / "sampled.c").open()].index(True)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_hot_lines_and_inline_frames(compiler, version):
    sampled = sample(build("sampled.c", version, toolchain=Toolchain(compiler)), "inlines")
    hottest = sampled.summary["samples"]["lines"][0]
    assert (Path(hottest["file"]).name, hottest["line"]) == ("sampled.c", HOT_LINE)
    assert f"sampled.c:{HOT_LINE}  (inlined)" in sampled.tables
    assert within(stacks(sampled), "inlined") == 0
    output_of(ROCSYS, "report", sampled.directory, "-o", "again", "--inlines")
    again = Outputs("again")
    assert within(stacks(again), "inlines", "inlined") == about(0.4)
    assert again.annotations("inlined")[0]["lineinfo-0"].endswith(f"sampled.c:{HOT_LINE}")


def test_a_stripped_function_is_one_row_unless_a_debug_file_names_it():
    program = build("sampled.c", "-g")
    start = re.search(r"0*(\w+) T work\n", output_of("nm", program))[1]
    output_of("objcopy", "--only-keep-debug", program, "sampled.debug")
    output_of("strip", program)
    functions = sample(program, "brief").summary["samples"]["functions"]
    assert (functions[0]["name"], functions[0]["total"] / 1e9) == (f"sampled+0x{start}", about(0.3))

    output_of("objcopy", "--add-gnu-debuglink=sampled.debug", program)
    linked = sample(program, "brief")
    assert within(stacks(linked), "main", "work") == about(0.3)
    assert linked.summary["samples"]["lines"][0]["file"].endswith("scenarios.h")


@pytest.mark.alone
def test_the_vdso_and_a_perf_map():
    program = build("sampled.c", "-fno-omit-frame-pointer")
    timed = sample(program, "asks_the_time")
    assert within(stacks(timed), "main", "asks_the_time") > 0.05
    assert "[vdso]" in {it["module"] for it in timed.summary["samples"]["functions"]}

    generated = sample(program, "generated", losses=["stacks-cut"])
    Path(generated.stdout.strip()).unlink()
    assert within(stacks(generated), "main", "generated", "compiled loop") == about(0.3)


@pytest.fixture
def loader():
    for letter in "ab":
        build("plugin.c", "-shared", "-fPIC", f"-DWORK={letter}_work", name=f"{letter}.so")
    return build("loads_plugins.c")


@pytest.mark.usefixtures("backend")
@pytest.mark.long(but=["auto"])
def test_libraries_that_had_one_address_keep_their_names(loader):
    amounts = stacks(sample(loader, "in_turn", losses=["stacks-cut"]))
    assert [within(amounts, f"phase_{it}", f"{it}_work") for it in "ab"] == [about(0.5)] * 2
    assert within(amounts, "phase_a", "b_work") + within(amounts, "phase_b", "a_work") == 0


@pytest.mark.usefixtures("backend")
@pytest.mark.long
def test_threads_that_load_and_unload_all_the_time(loader):
    causes = ["stacks-cut", "samples-lost", "thread-records-lost"]
    sampled = sample(loader, "at_once", flags=["-f", "1000"], losses=causes)
    assert sampled_threads(sampled) >= {1, 2}
    assert within(stacks(sampled), "rounds") > 0.5 * stacks(sampled).total()
