"""`rocsys roofline`, and what plain samples tell of loops."""

import os
import re
from pathlib import Path

import pytest
from browser import opened
from harness import ROCSYS, Outputs, Toolchain, build, instrument, output_of, run
from parallel import OPEN_MPI
from pmu import INTEL_FORMATS, formats, mocked
from pytest import approx  # noqa: PT013

pytestmark = pytest.mark.usefixtures("perf")
NATIVE, SCALAR = ["-march=native"], ["-fno-tree-vectorize"]
# Three arrays of 200 MB, and of 8 kB.
IN_MEMORY, IN_CACHE = ["25000000", "30"], ["1000", "2000000"]
# Wide vectors need this many rounds to get enough samples on a fast processor.
LONG_IN_CACHE = ["1000", "8000000"]


def kernels(flags, **options):
    return build("work/kernels.c", "-g", *flags, toolchain=Toolchain(level="-O3"), **options)


def succeeded(verb, *command, **options):
    result = instrument(*command, verb=verb, **options)
    assert result.status == 0, result.stderr
    assert len(result.stderr.splitlines()) <= 40
    return result


def hottest_loop(result):
    loops = [it for row in result.summary["code"]["functions"] for it in row["loops"]]
    return max(loops, key=lambda it: it["ns"])


def kinds(result):
    return [it["kind"] for it in result.summary["findings"]]


def test_a_triad_is_bound_by_memory_on_the_terminal_and_the_page():
    result = succeeded("roofline", kernels(NATIVE), "triad", *IN_MEMORY)
    assert "runs twice" in result.stderr
    assert len(result.stdout.splitlines()) == 2
    loop = hottest_loop(result)
    point = loop["roofline"]
    assert (loop["work"]["flops"], point["roof"]) == (2 * 25_000_000 * 30, "memory")
    assert point["intensity"] == approx(1 / 12, rel=1e-3)
    assert point["flops_per_second"] == approx(1.5e18 / loop["ns"])
    assert re.search(r"0\.083 +\d+-bit +memory +\d\.\dx +triad", result.stderr)
    first = next(it for it in result.summary["findings"] if it["kind"] != "page-faults")
    assert (first["kind"], first["where"]["function"]) == ("memory-bound", "triad")
    assert first["where"]["line"] == 18
    assert not list(result.directory.rglob(".rocsys-*"))

    with opened(result.file("report.html")) as page:
        labels = page.value("[...document.querySelectorAll('svg text')].map(it => it.textContent)")
        memory = result.summary["code"]["roofs"][-1]["bytes_per_second"][-1] / 1e9
        assert {loop["name"], f"memory {memory:.0f} GB/s"} <= {it.strip() for it in labels}
    # The recording has the counts and the roofs.
    assert re.search(r"memory +\d\.\dx +triad", Outputs(result.directory).tables)


def test_dgemm_is_bound_by_compute():
    program = build("work/libraries.c", "-lopenblas", "-lfftw3", "-lm")
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = succeeded("roofline", program, "dgemm", "1500", "6", env=env)
    assert hottest_loop(result)["roofline"]["roof"] == "compute"
    assert "memory-bound" not in kinds(result)


@pytest.mark.long
def test_the_ranks_of_a_launcher_share_one_roofline():
    command = [*OPEN_MPI.launcher(2), kernels(SCALAR), "triad", *IN_CACHE]
    result = succeeded("roofline", *command)
    assert hottest_loop(result)["work"]["flops"] == 2 * 2 * 1000 * 2_000_000
    assert result.summary["code"]["roofs"][-1]["cores"] in (1, 2)
    assert kinds(result)[0] == "scalar"

    inside = run(*OPEN_MPI.launcher(2), ROCSYS, "roofline", "--", "true")
    assert inside.returncode != 0
    assert "rocsys roofline -- mpirun" in inside.stderr


def test_the_roofs_are_measured_once():
    env = os.environ | {"XDG_CACHE_HOME": str(Path("cache").absolute())}
    first, second = (succeeded("roofline", "true", env=env) for _ in range(2))
    assert ["measuring the roofs" in it.stderr for it in (first, second)] == [True, False]
    (roofs,) = first.summary["code"]["roofs"]
    assert second.summary["code"]["roofs"] == [roofs]
    assert roofs["flops_per_second"][0] < roofs["flops_per_second"][1]
    assert roofs["bytes_per_second"][0] > roofs["bytes_per_second"][-1]


def test_both_runs_get_the_same_input_or_none_starts():
    Path("input").write_text("one\n")
    with open("input") as file:
        assert succeeded("roofline", "cat", stdin=file).stdout == "one\none\n"
    piped = instrument("cat", verb="roofline", input="one\n")
    assert (piped.status != 0, piped.stdout) == (True, "")
    assert "pipe" in piped.stderr


def test_a_pipe_whose_data_comes_late_stops_the_second_run():
    writer = "until [ -e begun ]; do sleep 0.05; done; echo one"
    launcher = ["sh", "-c", f'({writer}) | "$@"', "sh"]
    result = instrument(
        "sh", "-c", "echo ran; touch begun; cat", verb="roofline", launcher=launcher
    )
    assert (result.status, result.stdout, "pipe" in result.stderr) == (2, "ran\none\n", True)


@pytest.mark.long
def test_rows_behind_pointers_are_bound_by_memory_and_a_gather_is_not_called_scalar():
    Path("indirect.c").write_text("""
        #include <stdlib.h>
        __attribute__((noipa)) void rows(int count, double **all) {
            for (int row = 0; row < count; row++)
        #pragma GCC unroll 64
                for (int at = 0; at < 64; at++) all[row][at] += 1;
        }
        __attribute__((noipa)) double gather(int count, int *places, double *all) {
            double sum = 0;
            for (int at = 0; at < count; at++) sum += all[places[at]];
            return sum;
        }
        int main(void) {
            int count = 1 << 20, *places = malloc(4 * count);
            double *data = calloc(64 * count, 8), **all = malloc(8 * count);
            for (int at = 0; at < count; at++)
                all[at] = data + 64 * at, places[at] = rand() % (64 * count);
            for (int turn = 0; turn < 20; turn++) rows(count, all);
            for (int turn = 0; turn < 60; turn++) gather(count, places, data);
        }
    """)
    output_of("gcc", "-g", "-O3", *NATIVE, "indirect.c", "-o", "indirect")
    result = succeeded("roofline", "./indirect")
    assert re.search(r"memory +\d\.\dx +rows", result.stderr)
    assert "scalar" not in kinds(result)


def test_a_program_that_fails_is_not_run_again():
    result = instrument("sh", "-c", "echo ran; exit 3", verb="roofline")
    assert (result.status, result.stdout) == (3, "ran\n")
    assert "no run 2" in result.stderr


def test_a_mock_of_a_pmu_gives_the_traffic_of_memory():
    env = mocked("", pmus={"cpu": {"type": 4, **formats(INTEL_FORMATS | {"event": "0-7,32-35"})}})
    result = succeeded("roofline", kernels(NATIVE), "triad", *LONG_IN_CACHE, env=env)
    (group,), limits = result.summary["metrics"]["groups"], hottest_loop(result)["limits"]
    counted = next(it["total"] for it in group["functions"] if it["name"] == "triad")
    assert limits["has_counters"]
    # The estimate for arrays in a cache would be 0.
    assert limits["levels_bytes"][-1] == approx(counted["memory_bytes"], rel=0.2)
    assert counted["memory_bytes"] > 0


@pytest.mark.parametrize(
    ("flags", "kernel", "rounds", "main"),
    [
        (SCALAR, "stencil", "1500000", "scalar"),
        (NATIVE, "stencil", "8000000", "vector"),
        ([], "quotients", "1500000", "divide"),
    ],
    ids=["scalar", "vector", "divide"],
)
def test_samples_alone_tell_what_the_instructions_of_a_hot_function_do(flags, kernel, rounds, main):
    result = succeeded("sample", kernels(flags), kernel, "500", rounds)
    function = result.summary["code"]["functions"][0]
    mix = function["mix"]
    assert (function["name"], sum(mix.values())) == (kernel, function["ns"])
    # Which of a loop's instructions get the samples differs among processors.
    others = {"scalar", "vector", "divide"} - {main}
    assert mix[f"{main}_ns"] > 4 * sum(mix[f"{it}_ns"] for it in others)
    assert re.search(
        rf"Scalar Vector Divide Memory +Other.*\n( +\d+%){{5}}  {kernel}", result.tables
    )


@pytest.mark.parametrize(
    ("flags", "size", "expected"),
    [
        (SCALAR, IN_CACHE, ["scalar"]),
        (NATIVE, LONG_IN_CACHE, []),
        (NATIVE, IN_MEMORY, ["memory-bound"]),
    ],
    ids=["scalar", "sound", "memory"],
)
def test_samples_alone_find_scalar_and_memory_bound_loops(flags, size, expected):
    result = succeeded("sample", kernels(flags), "triad", *size)
    found = [it for it in result.summary["findings"] if it["kind"] != "page-faults"]
    assert [it["kind"] for it in found] == expected
    assert all((it["where"]["function"], it["where"]["line"]) == ("triad", 18) for it in found)


def test_a_loop_whose_iterations_depend_on_each_other_is_not_called_scalar():
    Path("chain.c").write_text("""
        __attribute__((noipa)) double chain(double x, long count) {
            while (count--) x = x * 0.5 + 1;
            return x;
        }
        int main(void) { return chain(0, 300000000) < 0; }
    """)
    output_of("gcc", "-O2", "chain.c", "-o", "chain")
    assert kinds(succeeded("sample", "./chain")) == []


@pytest.mark.parametrize(("compiler", "flags"), [("gcc", []), ("clang", ["-mfma"])])
@pytest.mark.long(but=["clang-flags1"])
def test_a_recurrence_over_arrays_is_not_called_scalar_and_a_sum_is(compiler, flags):
    flags = [*flags, *SCALAR, "-fno-tree-slp-vectorize"]
    program = build("work/recurrences.c", *flags, toolchain=Toolchain(compiler))
    bound = ["filter", "prefix_sum", "second_order", "in_place", "substitution", "backwards"]
    free = ["dot", "stencil", "shift"]
    found = {name: kinds(succeeded("sample", program, name)) for name in bound + free}
    assert found == {name: [] for name in bound} | {name: ["scalar"] for name in free}
