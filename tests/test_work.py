"""`instrument --count-work`, on code whose work is known."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import ROCSYS, Toolchain, build, instrument, output_of, run, trace
from parallel import OPEN_MPI
from pytest import approx  # noqa: PT013

COUNT = ["--count-work"]
CPU_FLAGS = set(re.search(r"^flags.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0].split())
# The flag of the processor, and those of the compilers, in the order of `flops_by_width`.
WIDTHS = {
    "scalar": ("sse2", ["-fno-tree-vectorize"]),
    "128": ("sse2", []),
    "256": ("fma", ["-march=haswell"]),
    "512": ("avx512vl", ["-march=skylake-avx512", "-mprefer-vector-width=512"]),
}
# The FLOPs of an element, and the numbers and the indices that it moves.
KERNELS = {"triad": (2, 3, 0), "stencil": (4, 5, 0), "sparse": (2, 2, 1)}
LIBRARIES = ["-lopenblas", "-lfftw3", "-lm"]
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def require(flag):
    if flag not in CPU_FLAGS:
        pytest.skip(f"this processor lacks {flag}")


def functions(result):
    return {it["name"]: it for it in result.summary["code"]["functions"] if "work" in it}


def works(*command, **options):
    counted = trace(*map(str, command), flags=COUNT, **options)
    return {name: it["work"] for name, it in functions(counted).items()}


def kernels(*flags, compiler="gcc"):
    if compiler == "gfortran":
        return build(
            "work/kernels.f90", "-g", "-fno-inline", *flags, toolchain=Toolchain(level="-O3")
        )
    return build("work/kernels.c", "-g", *flags, toolchain=Toolchain(compiler, "-O3"))


def check_kernels(program, width, element_bytes=8):
    """A call moves a few bytes for itself, so two sizes are compared."""
    for kernel, (flops, numbers, indices) in KERNELS.items():
        small, large = (works(program, kernel, size, 3)[kernel] for size in (4096, 8192))
        assert (small["flops"], large["flops"]) == (3 * 4096 * flops, 3 * 8192 * flops), kernel
        assert small["flops_double" if element_bytes == 8 else "flops_single"] == small["flops"]
        moved = 3 * 4096 * (numbers * element_bytes + 4 * indices)
        assert large["bytes_moved"] - small["bytes_moved"] == moved, kernel
        if kernel != "sparse":
            assert small["flops_by_width"][list(WIDTHS).index(width)] == small["flops"]
            assert large["bytes_stored"] - small["bytes_stored"] == 3 * 4096 * element_bytes


@pytest.mark.parametrize("compiler", ["gcc", "clang", "gfortran"])
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.long(but=["scalar-gcc", "128-clang", "256-gfortran", "512-gcc"])
def test_the_flops_and_the_bytes_of_known_kernels_are_exact(compiler, width):
    feature, flags = WIDTHS[width]
    require(feature)
    check_kernels(kernels(*flags, compiler=compiler), width)


def test_single_precision_is_apart():
    check_kernels(kernels("-DREAL=float"), "128", element_bytes=4)


def test_threads_lose_no_count_and_the_views_have_the_components():
    counted = trace(kernels(), "triad", "1000", "20000", "4", flags=COUNT)
    triad = functions(counted)["triad"]
    assert triad["work"]["flops"] == 4 * 20000 * 2000
    busiest = max(triad["loops"], key=lambda it: it["work"]["flops"])
    assert (Path(busiest["file"]).name, busiest["line"]) == ("kernels.c", 18)
    assert "160,000,000" in counted.stderr

    def own(component, *flags):
        words = [ROCSYS, "report", counted.directory, "--component", component, *flags]
        rows = json.loads(output_of(*words, "--format", "json"))["rows"]
        return sum(it["self"] for it in rows if it["name"].startswith("triad"))

    for component in ["flops", "flops_double", "bytes_moved", "instructions"]:
        assert own(component) == triad["work"][component]
    assert own("flops_128") == 4 * own("flops", "--thread", "2") == triad["work"]["flops"]


def test_masks_gathers_strings_and_x87_count_what_they_really_do():
    work = works(build("work/elements.c"))
    # Each runs ten times, and its return loads eight bytes.
    found = {name: (it["flops"] / 10, it["bytes_moved"] / 10 - 8) for name, it in work.items()}
    assert (found["copied"], found["compared"], found["extended"]) == ((0, 800), (0, 32), (3, 24))
    assert work["carried"]["instructions"] == 10 * (6 + 100 * 8)
    require("avx2")
    assert found["gathered_by_signs"] == (0, 32 + 3 * 3 * 8)
    require("avx512vl")
    assert found["gathered_by_mask"] == (0, 3 * 8)
    assert found["masked"] == (2 * 5 + 3 + 11, 3 * 5 * 8 + 4)


@pytest.mark.parametrize(
    ("core", "feature"), [("Nehalem", "sse4_2"), ("Haswell", "fma"), ("SkylakeX", "avx512vl")]
)
@pytest.mark.long(but=["Haswell-fma"])
def test_the_kernels_of_openblas_do_twice_the_cube(core, feature):
    require(feature)
    env = os.environ | {"OPENBLAS_CORETYPE": core, "OPENBLAS_NUM_THREADS": "2"}
    work = works(build("work/libraries.c", *LIBRARIES), "dgemm", 1000, 1, env=env)
    assert sum(it["flops"] for it in work.values()) == approx(2e9, rel=0.01)


def test_the_codelets_of_fftw_do_what_their_plan_says():
    program, env = build("work/libraries.c", *LIBRARIES), os.environ | ONE_THREAD
    few, many = (trace(program, "fft", "4096", it, flags=COUNT, env=env) for it in ("1", "11"))
    each = (many.summary["code"]["work"]["flops"] - few.summary["code"]["work"]["flops"]) / 10
    # FFTW counts operations on vectors, of which Debian's build has at most those of AVX.
    require("avx")
    assert each == approx(4 * int(few.stdout.split()[0]), rel=0.03)


@pytest.mark.usefixtures("perf")
def test_code_without_counters_is_named_with_its_share():
    program, env = build("work/libraries.c", *LIBRARIES), os.environ | ONE_THREAD
    counted = trace(program, "sine", "100000", "30000", flags=COUNT, env=env)
    code = counted.summary["code"]
    first = code["uncounted"][0]
    assert (first["module"], first["ns"] > 0.7 * code["whole_ns"]) == ("libc.so.6", True)
    assert re.search(r"Uncounted +\d+.*% of the CPU time: .*\(libc.so.6\)", counted.stderr)
    of_libm = [it for it in functions(counted).values() if it["module"] == "libm.so.6"]
    assert sum(it["work"]["flops"] for it in of_libm) > 10 * 30000


def by_callgrind(program, *words):
    """The instructions of each function of the program itself."""
    flags = ["--tool=callgrind", "--callgrind-out-file=counts", "--compress-strings=no"]
    run("valgrind", *flags, "--compress-pos=no", "--demangle=no", "--skip-plt=no", program, *words)
    counts, module, function, is_call = {}, None, None, False
    for line in Path("counts").read_text().splitlines():
        key, _, value = line.partition("=")
        module = value if key == "ob" else module
        function = re.split(r"'|\.cold", value)[0] if key == "fn" else function
        if line[:1].isdigit() and module == str(program) and not is_call:
            counts[function] = counts.get(function, 0) + int(line.split()[1])
        is_call = key == "calls"
    return counts


@pytest.mark.parametrize("source", ["jump_tables.c", "loops.c", "longjmp.c", "tail_calls.c"])
def test_the_instructions_are_callgrinds(source, toolchain):
    program = build(source, toolchain=toolchain)
    expected, work = by_callgrind(program), works(program)
    # The loader has run the start-up code of the C runtime before any counter is there.
    own = {name for name in expected if re.fullmatch(r"[a-z]\w*", name) and "tm_clones" not in name}
    own -= {"frame_dummy"}
    assert len(own) > 1
    assert {it: work[it]["instructions"] for it in own} == {it: expected[it] for it in own}


@pytest.mark.parametrize("ending", ["return 0", "_exit(0)", "abort()", "raise(SIGKILL)"])
def test_work_survives_forks_jumps_libraries_and_any_end(ending):
    common = """
        __attribute__((noipa)) double NAME(double x, int count) {
            while (count--) x = x * 0.5 + 1;
            return x;
        }
    """
    Path("late.c").write_text(common.replace("NAME", "late"))
    Path("all.cpp").write_text(f"""
        #include <csetjmp>
        #include <csignal>
        #include <cstdlib>
        #include <dlfcn.h>
        #include <sys/wait.h>
        #include <unistd.h>
        {common.replace("NAME", "early")}
        jmp_buf back;
        volatile double sink;
        __attribute__((noipa)) void leave(int round) {{
            if (round % 3 == 0) longjmp(back, 1);
            if (round % 3 == 1) throw round;
        }}
        __attribute__((noipa)) void interrupted(int round) {{
            sink = sink + 1;
            leave(round);
            sink = sink * 2 + 3;
        }}
        int main() {{
            early(1, 100);
            if (!fork()) _exit(early(1, 1000) < 0);
            wait(nullptr);
            for (volatile int round = 0; round < 30; round = round + 1)
                if (!setjmp(back)) try {{ interrupted(round); }} catch (int) {{}}
            ((double (*)(double, int))dlsym(dlopen("./late.so", RTLD_NOW), "late"))(1, 70);
            {ending};
        }}
    """)
    output_of("gcc", "-O2", "-shared", "-fPIC", "late.c", "-o", "late.so")
    output_of("g++", "-O2", "all.cpp", "-o", "all")
    flops = {name: it["flops"] for name, it in works("./all").items() if it["flops"]}
    assert flops == {"early": 2 * 1100, "interrupted": 30 + 2 * 10, "late": 2 * 70}


def test_the_work_of_all_ranks_adds_up():
    words = [*OPEN_MPI.launcher(3), kernels(), "stencil", "1000", "7"]
    counted = instrument(*words, flags=COUNT)
    assert counted.status == 0, counted.stderr
    assert functions(counted)["stencil"]["work"]["flops"] == 3 * 7 * 4000


def test_a_loop_has_the_users_line_and_its_iterations_however_it_is_left():
    Path("loops.cpp").write_text("""#include <algorithm>
        __attribute__((noinline)) void add(double *all, long count) {
            std::for_each(all, all + count, [](double &it) { it += 1; });
        }
        __attribute__((noinline)) void scan(double *all, long count) {
            for (long at = 0; at < count; at++)
                if (__builtin_expect(all[at] < 0, 0)) all[at] *= 3; else all[at] += 2;
        }
        double all[1000] = {-5};
        int main(int count, char **) { add(all, 999 + count), scan(all, 999 + count); }
    """)
    output_of("g++", "-g", "-O2", "-fno-tree-vectorize", "loops.cpp", "-o", "loops")
    flags = ["--component", "flops", "--format", "json"]
    rows = json.loads(output_of(ROCSYS, "report", trace("./loops", flags=COUNT).directory, *flags))
    calls = {it["name"]: it["calls"] for it in rows["rows"] if "loop" in it["name"]}
    assert calls == {"add [loop at loops.cpp:3]": 1000, "scan [loop at loops.cpp:6]": 1000}
