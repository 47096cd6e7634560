"""The verdict, its findings and the critical path, on programs with planted causes."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from browser import opened
from harness import ROCSYS, Run, build, instrument, output_of, run
from parallel import OPEN_MPI
from planted import CASES, timers
from pytest import approx  # noqa: PT013

pytestmark = pytest.mark.usefixtures("perf")
BY_NAME = {str(it): it for it in CASES}
ONE_OF_EACH_KIND = list({it.kind: str(it) for it in reversed(CASES)}.values())


def recorded(case, *words, verb="sample", flags=()):
    case = BY_NAME[str(case)]
    result = instrument(*case.command(), *words, verb=verb, flags=flags, env=case.environment)
    assert result.status == 0, result.stderr
    assert len(result.stderr.splitlines()) <= 40
    return result


def seconds(rows):
    return {it["name"]: it["ns"] / 1e9 for it in rows}


def check_first_finding(case, result):
    first = result.summary["findings"][0]
    assert (first["kind"], first["where"]["function"]) == (case.kind, case.function)
    # Nothing in a run tells what optimisation gains, so that rule goes by a fixed part.
    expected = case.seconds or timers(result.stdout)[1] * (2 / 3 if case.kind == "build" else 1)
    assert first["seconds"] == approx(expected, rel=0.2)
    assert f"  1. {case.kind}  " in result.stderr
    assert first["advice"] in result.stderr


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.long(but=ONE_OF_EACH_KIND)
def test_a_planted_cause_comes_first_with_its_function_and_its_saving(case):
    result = recorded(case)
    check_first_finding(case, result)
    if case.kind == "placement":
        assert [it["kind"] for it in result.summary["findings"]] == ["placement"]


@pytest.mark.parametrize("name", ["mpi-moving", "libgomp-placement", "gpu-idle"])
@pytest.mark.long(but=["mpi-moving"])
def test_a_trace_gives_the_same_finding(name):
    check_first_finding(BY_NAME[name], recorded(name, verb="instrument"))


@pytest.mark.parametrize("name", ["mpi-late_sender", "libomp-lock", "plain-build", "gpu-transfer"])
def test_a_sound_program_gets_no_finding(name):
    result = recorded(name, "fixed")
    assert result.summary["findings"] == []
    assert "Findings  none" in result.stderr


@pytest.mark.parametrize("verb", ["sample", "instrument"])
def test_the_critical_path_follows_an_imbalance_from_rank_to_rank(verb):
    result = recorded("mpi-moving", verb=verb)
    path, delays = (seconds(result.summary[it]) for it in ["critical_path", "delay_costs"])
    # Each rank runs it for 0.4 s in all, which their totals would call balanced.
    assert [path["culprit"], path["innocent"]] == approx([0.76, 0.32], rel=0.2)
    assert max(delays, key=delays.get) == "culprit"
    assert sum(delays.values()) == approx(result.summary["waiting"]["in"]["mpi"] / 1e9, rel=0.2)
    assert result.summary["findings"][0]["where"]["ranks"] == [0, 1]
    mpi = result.summary["efficiency"]["mpi"]
    assert mpi["serialisation"] * mpi["transfer"] == approx(mpi["communication"])
    assert mpi["transfer"] > 0.9 > mpi["serialisation"]

    words = [ROCSYS, "report", result.directory, "--component", "critical_path"]
    table = json.loads(output_of(*words, "--format", "json"))
    own = {it["name"]: it["self"] / 1e9 for it in table["rows"]}
    assert own["culprit"] == approx(path["culprit"])
    assert run(*words, "--rank", "0").returncode == 2
    (track,) = result.query("""
        SELECT name FROM slice WHERE category = 'critical_path' AND dur > 15e6 ORDER BY ts
    """)
    assert len(track) >= 36
    assert {it["name"] for it in track} == {"rank 0 thread 0", "rank 1 thread 0"}


def test_the_path_leads_through_the_kernels_of_a_device():
    path = seconds(recorded("gpu-idle", "fixed").summary["critical_path"])
    # The host's work is hidden behind the kernel.
    assert (path["solve"], path.get("culprit", 0) < 0.05) == (approx(0.48, rel=0.1), True)


def test_the_path_of_a_script_leads_to_the_child_that_it_waits_for():
    program = shlex.join(map(str, BY_NAME["plain-allocator"].command()))
    result = instrument("sh", "-c", f"sleep 0.1 & {program} fixed; wait", verb="sample")
    assert seconds(result.summary["critical_path"])["innocent"] == approx(0.6, rel=0.2)
    assert result.summary["findings"] == []


def test_a_recording_that_lacks_a_part_says_why_it_has_no_findings():
    result = recorded("plain-imbalance", flags=["--sampling-delay", "0.3"])
    assert (result.summary["findings"], result.summary["critical_path"]) == ([], None)
    assert "Findings  none were looked for" in result.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_unoptimised_code_is_known_without_debug_information(compiler, level):
    Path("sum.c").write_text("""
        #include <time.h>
        __attribute__((noinline)) unsigned sum(const unsigned *all, int count) {
            unsigned sum = 0;
            for (int at = 0; at < count; at++) sum += all[at] * at;
            return sum;
        }
        unsigned all[100000];
        int main(void) { while (clock() < CLOCKS_PER_SEC / 4) all[0] = sum(all, 100000); }
    """)
    output_of(compiler, level, "-fno-omit-frame-pointer", "sum.c", "-o", "sum")
    kinds = [it["kind"] for it in instrument("./sum", verb="sample").summary["findings"]]
    assert kinds == (["build"] if level == "-O0" else [])


def test_a_growing_vector_is_charged_to_the_code_that_fills_it():
    Path("fill.cpp").write_text("""
        #include <ctime>
        #include <vector>
        extern "C" __attribute__((noinline)) int fill(int count) {
            std::vector<int> all;
            for (int at = 0; at < count; at++) all.push_back(at);
            return all.back();
        }
        volatile int count = 20, last;
        int main() {
            while (clock() < CLOCKS_PER_SEC / 2)
                for (int turn = 0; turn < 10000; turn++) last = fill(count);
        }
    """)
    output_of("g++", "-g", "-O1", "fill.cpp", "-o", "fill")
    first = instrument("./fill", verb="sample").summary["findings"][0]
    assert (first["kind"], first["where"]["function"]) == ("allocator", "fill")


def test_a_trace_tells_of_tasks_that_are_too_small():
    Path("tasks.c").write_text("""
        volatile int cell;
        int main(void) {
            #pragma omp parallel num_threads(2)
            #pragma omp single
            for (int left = 4000000; left > 0; left--) {
                #pragma omp task
                cell = left;
            }
        }
    """)
    output_of("gcc", "-g", "-O1", "-fopenmp", "tasks.c", "-o", "tasks")
    first = instrument("./tasks").summary["findings"][0]
    assert first["kind"] == "granularity"
    assert "4,000,000 tasks at tasks.c:" in first["evidence"]


def test_a_finding_in_the_interpreter_tells_how_to_see_the_python_code():
    script = "import os\nnull = os.open(os.devnull, 1)\nfor _ in range(2**21): os.write(null, b'')"
    result = instrument(sys.executable, "-c", script, verb="sample")
    assert re.search(r"  1\. io .*`rocsys python -S` tells where", result.stderr)


def test_the_first_screen_fits_and_its_last_line_gives_the_rest():
    words = [*OPEN_MPI.launcher(2), OPEN_MPI.build("efficiency.c", "-DWITH_MPI", "-fopenmp")]
    flags = ["-S", "--timemory-components", "wall_clock,peak_rss,cpu_clock,page_rss,user_clock"]
    env = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    result = run(ROCSYS, "instrument", "--output-path", "it's here", *flags, "--", *words, env=env)
    lines = Run("it's here", result).stderr.splitlines()
    assert len(lines) <= 40
    assert {"Time", "Parallel", "Findings", "Lost", "Outputs"} <= {it[:10].strip() for it in lines}
    assert "Outputting" not in result.stderr
    more = run("sh", "-c", lines[-1].replace("More      rocsys", str(ROCSYS))).stderr
    assert all(it in more for it in ["Findings", "Delay cost", "Waited for", "Outputting '"])
    for flag in ["-v", "--print-tables"]:
        told = instrument(build("paced.c"), flags=[flag]).stderr
        assert ("by total time" in told, "Outputting '" in told) == (True, True)


TABLE = """Object.fromEntries([...document.querySelectorAll('#timeline .sheet tbody tr')]
    .map(it => [it.cells[0].textContent, +it.cells[2].dataset.value / 1e6]))"""
FLAME = "document.querySelector('#timeline iframe').contentWindow"
FRAMES = f"""[...{FLAME}.frames.children].filter(it => it.textContent.startsWith('culprit '))
    .reduce((sum, it) => sum + it.querySelector('rect').getAttribute('fg:w') / 1e6, 0)"""


def test_the_pages_chart_table_and_verdict_agree_and_follow_what_is_chosen():
    result = recorded("mpi-imbalance")
    path, (finding, *_) = seconds(result.summary["critical_path"]), result.summary["findings"]

    def click(selector):
        page.value(f"document.querySelector({json.dumps(selector)}).click()")

    with opened(result.file("report.html")) as page:
        page.wait_for(f"{FLAME}.matchedtxt && {FRAMES} < 10")
        assert page.value("document.querySelector('h2').textContent") == "Verdict"
        assert finding["evidence"] in page.value("document.querySelector('.findings').textContent")
        time = next(it for it in result.stderr.splitlines() if it.startswith("Time"))
        legend = "[...document.querySelectorAll('#verdict .legend span')].map(it => it.textContent)"
        assert page.value(legend) == time[10:].split(", ")
        whole = page.value(TABLE)["culprit"]
        assert whole == approx(0.8, rel=0.2)

        click(".findings a")
        assert page.value(TABLE)["culprit"] == approx(path["culprit"], rel=0.1)
        details = page.value("document.querySelector('.function').textContent")
        assert all(it in details for it in ["culprit", "Callersimbalance", "planted.c:"])
        click("[name=reset]")

        click(".names button")
        assert page.value("document.querySelector('.names button').textContent").startswith(
            "rank 0"
        )
        assert page.value(TABLE)["MPI_Allreduce"] == approx(0.72, rel=0.2)
        assert page.value(TABLE).get("culprit", 0) < whole / 5
        click("[name=reset]")

        page.value("document.querySelector('.drawing').scrollIntoView()")
        box = page.value("document.querySelector('.drawing').getBoundingClientRect().toJSON()")
        for kind, part in [("mousePressed", 0.5), ("mouseMoved", 0.7), ("mouseReleased", 0.75)]:
            place = {"x": box["x"] + part * box["width"], "y": box["y"] + 10}
            page.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)
        start, end = (
            float(page.value(f"document.querySelector('[name={it}]').value"))
            for it in ["from", "to"]
        )
        elapsed = sum(result.summary["activities"].values()) / 1e9
        assert [start, end] == approx([elapsed / 2, 0.75 * elapsed], rel=0.02)
        assert page.value(TABLE)["culprit"] == approx((end - start) * 20 / 27, rel=0.25)
        assert page.value(FRAMES) == approx(page.value(TABLE)["culprit"], rel=0.1)
        view = page.value("document.querySelector('.drawing svg').getAttribute('viewBox')").split()
        assert int(view[0]) == approx(2 * int(view[2]), rel=0.03)


def test_the_daemon_that_mpi_starts_for_one_rank_is_not_taken_for_idle_workers():
    words = ["lmp", "-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none"]
    activities = instrument(*words, verb="sample").summary["activities"]
    assert activities.get("waiting", 0) < activities["compute"] / 5
