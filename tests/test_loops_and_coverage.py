"""Loops as regions, and the visits of functions and basic blocks."""

import re
from collections import Counter
from pathlib import Path

import pytest
from harness import PROGRAMS, Toolchain, build, output_of, record, rewrite, trace, tree

SQL = "SELECT printf('%x', 48879), 6 * 7 UNION SELECT upper('a'), length('four') ORDER BY 2;"


def line_of(comment):
    lines = (PROGRAMS / "loops.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if comment in line)


@pytest.fixture(params=["launched", "rewritten"])
def instrumented(request):
    def launched(program, *flags):
        return trace(program, flags=flags)

    def rewritten(program, *flags):
        return record(rewrite(program, *flags))

    return launched if request.param == "launched" else rewritten


def lcov_counts(outputs):
    info = outputs.file("coverage*.info").read_text()
    lines = {int(line): int(count) for line, count in re.findall(r"(?m)^DA:(\d+),(\d+)", info)}
    return {name: int(count) for count, name in re.findall(r"(?m)^FNDA:(\d+),(.*)", info)}, lines


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_outermost_loops_are_regions_however_they_are_left(instrumented, level):
    program = build("loops.c", toolchain=Toolchain(level=level))
    assert instrumented(program, "-l").calls() == tree("""
        main 1
          nested 2
            nested [loop#0] 2
              leaf 10
            nested [loop#1] 2
              leaf 21
            leaf 3
    """)


def test_a_loop_is_labelled_with_its_lines():
    labels = [name for name in trace(build("loops.c", "-g"), flags=["-l"]).totals if "[" in name]
    first_lines = [int(re.fullmatch(r"nested \[\{(\d+),\d+}-\{\d+,\d+}]", it)[1]) for it in labels]
    assert sorted(first_lines) == [line_of("first loop"), line_of("second loop")]


@pytest.mark.parametrize("mode", ["trace", "coverage"])
@pytest.mark.parametrize("unit", ["function", "basic_block"])
def test_one_function_of_three_is_never_called(instrumented, unit, mode):
    covered = instrumented(build("loops.c", "-g"), "-E", "^leaf$", "--coverage", unit, "-M", mode)
    assert "function coverage ::  66.67%" in covered.stderr
    assert ("code coverage     ::  66.67%" in covered.stderr) == (unit == "function")
    assert covered.totals == ({"main": 1, "nested": 2} if mode == "trace" else {})
    coverage = covered.json("coverage*.json")["rocprofsys"]["coverage"]
    assert coverage["summary"]["coverage"]["functions"] == pytest.approx(2 / 3)
    assert len(covered.file("coverage*.txt").read_text().splitlines()) == len(coverage["details"])
    assert lcov_counts(covered)[0] == {"main": 1, "nested": 2, "never_called": 0}


def test_lines_agree_with_gcov_and_lcov_reads_them():
    unoptimised = Toolchain(level="-O0")
    output_of(build("workload.c", "--coverage", toolchain=unoptimised, name="peer"))
    shown = output_of("gcov", "--stdout", *Path().glob("*.gcda"))
    peer = {
        int(line): count != "#####"
        for count, line in re.findall(r"(?m)^ *([\d#*]+): *(\d+):", shown)
    }
    flags = ["-M", "coverage", "--coverage", "basic_block"]
    covered = trace(build("workload.c", "-g", toolchain=unoptimised), flags=flags)
    functions, lines = lcov_counts(covered)
    assert {line: lines[line] > 0 for line in peer} == peer
    assert functions == trace("./workload").totals
    output_of("genhtml", "--output-directory", "pages", covered.file("coverage*.info"))
    assert list(Path("pages").rglob("workload.c.gcov.html"))


def test_lines_that_did_not_run_have_no_visits():
    program = build("loops.c", "-g", toolchain=Toolchain(level="-O0"))
    _, lines = lcov_counts(trace(program, flags=["--coverage", "basic_block"]))
    assert [lines[line_of(it)] for it in ("long never_called", "late return")] == [0, 1]


def test_loops_and_blocks_in_a_real_program_change_no_result_and_no_count():
    flags = ["-l", "--coverage", "basic_block", "--trace", "off"]
    probed = trace("/usr/bin/sqlite3", input=SQL, flags=flags)
    functions = Counter({name: calls for name, calls in probed.totals.items() if "[" not in name})
    assert len(probed.totals) > len(functions) + 50
    plain = trace("/usr/bin/sqlite3", input=SQL, flags=["--trace", "off"]).totals
    assert len(functions) > 0.99 * len(plain)
    assert functions == {name: plain[name] for name in functions}
