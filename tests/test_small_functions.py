"""Functions are traced whatever their size, and however many small ones lie side by side."""

import re
from collections import Counter
from pathlib import Path

import pytest
from harness import TIME_ALL, Toolchain, build, instrument, record, rewrite, trace

COUNT = 202
PROLOGUE = """
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
int main(int, char **);
static int is_quiet;
/* The return addresses are those of a run alone. */
APART int wrapper0(void) {
    void *frames[300];
    long sum = 0;
    for (int depth = is_quiet ? 0 : backtrace(frames, 300) - 3; depth-- > 0;)
        sum = 31 * sum % 1000003 + (char *)frames[depth] - (char *)main;
    return sum % 1000;
}
"""
TINY = ["void {}(void) {{}}", "int {}(void) {{ return 0; }}", "int {}(int *a) {{ return *a; }}"]
COMPILERS = [
    (Toolchain(compiler, level), flags)
    for compiler in ["gcc", "clang"]
    for level, flags in [("-O0", []), ("-Os", []), ("-Os", ["-fcf-protection"]), ("-O2", [])]
]


def crowded_program(toolchain, flags):
    """Rows of wrappers, and of functions of one to four bytes. It is given the number of rounds."""
    lines = [PROLOGUE]
    for n in range(1, COUNT):
        lines += [f"APART int wrapper{n}(void) {{ return wrapper{n - 1}(); }}"]
    lines += ["APART void procedure0(void) { is_quiet += is_quiet < 0; }"]
    for n in range(1, COUNT):
        lines += [f"APART void procedure{n}(void) {{ procedure{n - 1}(); }}"]
    lines += ["APART " + TINY[n // 7 % 3].format(f"tiny{n}") for n in range(COUNT)]
    table = ", ".join(f"(int (*)(int *))tiny{n}" for n in range(COUNT))
    lines += [
        f"int (*volatile table[])(int *) = {{{table}}};",
        "int main(int count, char **words) {",
        "    long sum = 0;",
        "    for (int round = atoi(words[1]); round > 0; round--, is_quiet = 1) {",
        f"        sum += wrapper{COUNT - 1}(), procedure{COUNT - 1}();",
        f"        for (int n = 0; n < {COUNT}; n++)",
        "            for (int turn = 0; turn <= n % 3; turn++)",
        "                sum += table[n](&n) * (n / 7 % 3 > 0);",
        "    }",
        '    printf("%ld\\n", sum);',
        "}",
    ]
    Path("crowded.c").write_text("\n".join(lines))
    return build(Path("crowded.c").absolute(), "-w", *flags, toolchain=toolchain)


def expected_calls(rounds):
    calls = {f"{kind}{n}": rounds for kind in ["wrapper", "procedure"] for n in range(COUNT)}
    return Counter(calls | {f"tiny{n}": rounds * (n % 3 + 1) for n in range(COUNT)}, main=1)


@pytest.mark.parametrize(("toolchain", "flags"), COMPILERS, ids=str)
def test_rows_of_wrappers_and_tiny_functions_are_all_traced(toolchain, flags):
    program = crowded_program(toolchain, flags)
    traced = trace(program, "2", flags=TIME_ALL)
    assert (traced.summary["skipped"], traced.summary["calls"]["unwound"]) == ({}, 0)
    # Clang sees through some of the calls that it does not inline.
    is_kept = (lambda name: name.startswith("tiny")) if toolchain.compiler == "clang" else bool
    expected = {name: calls for name, calls in expected_calls(2).items() if is_kept(name)}
    assert {name: traced.totals[name] for name in expected} == expected
    copied = record(rewrite(program), "2", flags=TIME_ALL)
    assert (copied.stdout, copied.totals) == (traced.stdout, traced.totals)


@pytest.mark.parametrize(("level", "rounds"), [("-O0", 200_000), ("-Os", 40_000)])
@pytest.mark.long(but=["-Os-40000"])
def test_they_keep_exact_counts_once_they_are_only_counted(level, rounds):
    # The program outlasts the switch to counting, also where the collector gets little CPU time.
    program = crowded_program(Toolchain("gcc", level), [])
    traced = trace(program, str(rounds), flags=["--trace", "off"])
    assert traced.summary["overhead"]["counted_functions"] > COUNT
    assert traced.totals == expected_calls(rounds)


@pytest.mark.parametrize(("toolchain", "flags"), COMPILERS[::2], ids=str)
def test_all_functions_of_a_program_with_many_templates_are_traced(toolchain, flags):
    traced = trace(build("names/templates.cpp", *flags, toolchain=toolchain))
    assert traced.summary["skipped"] == {}


def test_a_hot_function_that_cannot_be_traced_is_named(perf):
    Path("hot.c").write_text("""
        #include <time.h>
        __attribute__((noipa)) void stubborn(void) {
            __asm__("call 1f; 1: add $8, %rsp");
            while (clock() < CLOCKS_PER_SEC / 2)
                for (volatile int turn = 0; turn < 100000; turn++) {}
        }
        int main(void) { stubborn(); }
    """)
    said = instrument(build(Path("hot.c").absolute())).stderr
    share = re.search(r"stubborn has about (\d+)% .* not be traced \(calls-into-itself\)", said)
    assert int(share[1]) > 90
