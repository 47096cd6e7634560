"""The tables of `rocsys report`, the page, and the formats of other tools."""

import csv
import io
import json
import math
import os
import pty
import re
import runpy
import sqlite3
from collections import Counter
from pathlib import Path

import gpus
import pytest
from browser import opened
from harness import (
    ROCSYS,
    ROOT,
    TESTS,
    THREAD_CALLS,
    TIME_ALL,
    Outputs,
    build,
    build_linked,
    instrument,
    output_of,
    record,
    run,
    trace,
)
from parallel import OPEN_MPI
from sampling import sample

AWKWARD = "=1+\"</script><img src=x onerror=alert(1)>&amp;';\x1b[31m\udcff 7"
AS_TEXT = AWKWARD.replace("\udcff", "\ufffd")
PRINTED = AS_TEXT.replace("\x1b", r"\u{1b}")
FLAME = "document.querySelector('#profile iframe').contentWindow"
HAS_FLAME = f"[...{FLAME}.document.querySelectorAll('#frames text')].some(it => it.textContent)"
CELLS = """[...document.querySelector('#profile .sheet tbody').rows].filter(row => !row.hidden)
    .map(row => [...row.cells].map(it => it.dataset.value ? +it.dataset.value : it.textContent))"""
HEADINGS = "[...document.querySelectorAll('h2')].map(it => it.textContent)"
SLICES = (
    "SELECT name, ts, dur, track_id FROM slice WHERE category IN ('host', 'user') AND depth > 0"
)


def printed(outputs, *flags, **options):
    return output_of(ROCSYS, "report", outputs.directory, *flags, **options)


def rows(outputs, *flags):
    return json.loads(printed(outputs, "--format", "json", *flags))["rows"]


def column(key, table):
    return {row["name"]: row[key] for row in table}


def database(outputs):
    return sqlite3.connect(outputs.file("rocpd*.db"))


def test_totals_agree_in_every_format_and_names_stay_text():
    program = build("paced.c")
    output_of("objcopy", "--redefine-sym", f"assemble={AWKWARD}", program)
    traced = trace(
        program, flags=["--output-format", "proto", "json", "txt", "rocpd", "folded", "pprof"]
    )
    program.unlink()
    flat, totals = rows(traced), traced.summary["totals"]
    calls, own, total = (column(key, totals) for key in ["calls", "self_ns", "total_ns"])
    functions = {"main": 1, "help": 1, "leaf": 104, "descend": 4, "solve": 1, AS_TEXT: 1}
    assert calls == {**functions, **dict.fromkeys(THREAD_CALLS, 1), "[rocsys]": 0}
    assert [column(key, flat) for key in ["calls", "self", "total"]] == [calls, own, total]
    assert Counter(path[-1] for path in traced.calls().elements()) == Counter(calls)
    sheet = list(csv.DictReader(io.StringIO(printed(traced, "--format", "csv"))))
    assert column("self", sheet) == {
        it.replace(AS_TEXT, f"'{PRINTED}"): str(ns) for it, ns in own.items()
    }
    assert PRINTED in printed(traced, "--view", "flat")

    sums = "SELECT name, sum({}) AS ns FROM {} WHERE name NOT IN ('descend', 'paced') GROUP BY name"
    durations = column(
        "ns",
        *traced.query(
            sums.format("dur", "(SELECT * FROM slice WHERE category != 'critical_path')")
        ),
    )
    assert dict(database(traced).execute(sums.format("duration", "regions"))) == durations
    # Slices keep their true times, and the profile has the cost of the probes apart.
    assert set(durations) == set(total) - {"descend", "[rocsys]"}
    assert all(0 <= ns - total[name] <= total["[rocsys]"] for name, ns in durations.items())

    flame = output_of(
        "perl",
        "/usr/share/perl5/Devel/NYTProf/flamegraph.pl",
        "--minwidth=0",
        traced.file("stacks*"),
    )
    assert f"main ({total['main']:,} samples" in flame
    assert f"_7 ({total[AS_TEXT]:,} samples" in flame
    top = output_of(
        "go", "tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", traced.file("pprof*")
    )
    figures = re.findall(r"(?m)^ *(\d+)ns +\S+ +\S+ +(\d+)ns +\S+ +(.*)", top)
    assert {it[2].replace(PRINTED, AS_TEXT): (int(it[0]), int(it[1])) for it in figures} == {
        it: (own[it], total[it]) for it in own
    }

    with opened(traced.file("report.html")) as page:
        assert {
            it[0].replace(PRINTED, AS_TEXT): (it[1], it[3], it[5]) for it in page.value(CELLS)
        } == {it: (total[it], own[it], calls[it]) for it in own}
        headings = "[...document.querySelectorAll('#profile th')]"
        page.value(f"{headings}.find(it => it.textContent == 'Calls').click()")
        assert [it[0] for it in page.value(CELLS)][:2] == ["leaf", "descend"]
        page.wait_for(HAS_FLAME)
        box = "document.querySelector('#profile input')"
        page.value(f"{box}.value = '^solve$'; {box}.oninput()")
        assert [it[0] for it in page.value(CELLS)] == ["solve"]
        share = 100 * total["solve"] / traced.summary["shares"]["of"]
        assert page.value(f"{FLAME}.matchedtxt.textContent") == f"Matched: {share:.1f}%"
        frame = f"[...{FLAME}.frames.children].find(it => it.textContent.startsWith('descend'))"
        page.value(f"{frame}.dispatchEvent(new MouseEvent('click', {{bubbles: true}}))")
        assert (
            page.value(f"{frame}.querySelector('rect').width.baseVal.valueInSpecifiedUnits") == 100
        )
        assert not {"Ranks", "Causal profile"} & set(page.value(HEADINGS))


def test_a_search_that_the_browser_restores_is_applied():
    Path("other.html").write_text("<p>Another page")
    with opened(trace(build("paced.c")).file("report.html")) as page:
        page.wait_for(HAS_FLAME)
        names, box = [it[0] for it in page.value(CELLS)], "document.querySelector('#profile input')"
        page.value(f"{box}.focus()")
        page.call("Input.insertText", text=f"^{names[0]}$")
        page.load("other.html")
        page.call("Runtime.evaluate", expression="history.back()")
        while page.receive_event()["method"] != "Page.loadEventFired":
            pass
        page.value("new Promise(done => setTimeout(done, 200))")
        assert len(names) > 1
        assert page.value(f"{box}.value") == f"^{names[0]}$"
        assert [it[0] for it in page.value(CELLS)] == names[:1]
        # Only the test has asked for other pages.
        page.events = [it for it in page.events if not it["method"].startswith("Network")]


@pytest.mark.parametrize(("shallow_ms", "is_alarming"), [(0, True), (1200, False)])
def test_only_many_cut_stacks_make_the_page_call_a_recording_incomplete(shallow_ms, is_alarming):
    Path("deep.c").write_text(f"""
        #include <time.h>
        static int work(long ms) {{
            for (long end = clock() + 1000 * ms; clock() < end;)
                for (volatile int turn = 0; turn < 100000; turn++) {{}}
            return 0;
        }}
        static int descend(int depth) {{ return depth ? descend(depth - 1) + 1 : work(25); }}
        int main(void) {{ descend(10000), work({shallow_ms}); }}
    """)
    output_of("gcc", "deep.c", "-o", "deep")
    sampled = instrument("./deep", verb="sample")
    assert list(sampled.summary["losses"]) == ["stacks-cut"]
    page = sampled.file("report.html").read_text()
    assert ("This recording is incomplete" in page) == is_alarming
    assert ("A few samples lack some of their callers" in page) != is_alarming


def test_views_percentiles_and_the_slowest_call():
    traced = trace(build("paced.c"))
    tree = [
        (it["depth"], it["name"])
        for it in rows(traced, "--view", "tree", "--sort", "name", "--filter", "help|solve")
    ]
    assert tree == [(0, "help"), (1, "leaf"), (0, "main"), (1, "solve")]
    callers = [
        (it["depth"], it["name"], it["calls"])
        for it in rows(traced, "--callers", "leaf", "--sort", "calls")
    ]
    assert callers[:3] == [(0, "leaf", 104), (1, "help", 100), (1, "descend", 4)]
    assert column("calls", rows(traced, "--thread", "1")) == {"help": 1, "leaf": 100, "[rocsys]": 0}
    assert [it["name"] for it in rows(traced, "--sort", "calls", "-n", "2")] == ["leaf", "descend"]

    (slices,), ((root,),) = traced.query(SLICES), traced.query("SELECT min(ts) AS ts FROM slice")
    leaves = sorted((it["dur"], it["ts"]) for it in slices if it["name"] == "leaf")
    (leaf,) = rows(traced, "--filter", "leaf")
    # A slice keeps the part of its probes' cost that the profile takes out.
    probe = sum(duration for duration, _ in leaves) - leaf["total"]
    for key, percent in [("median", 50), ("p95", 95), ("p99", 99)]:
        duration = leaves[math.ceil(104 * percent / 100) - 1][0] - probe / 104
        assert abs(leaf[key] / duration - 1) < 0.02
    assert 0 <= leaves[-1][0] - leaf["max"] <= probe
    assert round(leaf["max_at_seconds"] * 1e9) + root["ts"] == leaves[-1][1]

    solve = next(it for it in slices if it["name"] == "solve")
    start = (solve["ts"] - root["ts"] - 2_000_000) / 1e9
    window = rows(traced, "--from", f"{start:.9f}", "--to", f"{start + 0.005:.9f}")
    total = column("total", window)
    probes = total.get("[rocsys]", 0)
    assert total["main"] + probes == 5_000_000
    assert 0 <= 3_000_000 - total["solve"] <= probes
    assert sum(column("self", window).values()) == 5_000_000

    for flags, words in [
        (["--callers", "slove"], "solve"),
        (["--component", "x"], "it has wall_clock"),
        (["--view", "lines"], "-g"),
        (["--rank", "3"], "--rank"),
    ]:
        result = run(ROCSYS, "report", traced.directory, *flags)
        assert (result.returncode, result.stdout, words in result.stderr) == (1, "", True)


@pytest.mark.parametrize(
    "components", [[], ["--timemory-components", "wall_clock", "thread_cpu_clock"]]
)
def test_a_window_does_not_read_the_rest(components):
    program = build(ROOT / "benches/programs/calls.c")
    traced = instrument(
        program,
        "400000" if components else "3000000",
        flags=["--trace", "off", *TIME_ALL, *components],
    )
    middle = traced.summary["processes"][0]["duration_ns"] * 0.9e-9
    window = ["--from", f"{middle:.6f}", "--to", f"{middle + 0.0005:.6f}"]

    def read(name):
        printed(traced, *window, "-o", name)
        return rows(traced, *window), Outputs(name).query(SLICES)

    indexed, recording = read("indexed"), traced.file("*.rocsys")
    index = traced.file("*.index").rename("index")
    assert read("plain") == indexed
    index.rename(recording.with_suffix(".index"))
    with recording.open("r+b") as file:
        file.seek(recording.stat().st_size // 2)
        file.write(b"damage")
    assert read("damaged") == indexed
    assert "recording-damaged" in run(ROCSYS, "report", recording, "--view", "flat").stderr


def test_a_missing_cut_or_newer_recording_says_so():
    Path("runs").mkdir()
    assert "there is no recording" in run(ROCSYS, "report", "runs", "--view", "flat").stderr
    whole = (TESTS / "recordings/version-2.rocsys").read_bytes()
    Path("runs/a.rocsys").write_bytes(whole[:8] + b"\x63" + whole[9:])
    assert "use a newer rocsys" in run(ROCSYS, "diff", "runs", "runs").stderr
    Path("runs/a.rocsys").write_bytes(whole[:-3])
    cut = run(ROCSYS, "report", "runs", "--view", "flat")
    assert (cut.returncode, "main" in cut.stdout, "recording-cut-short" in cut.stderr) == (
        0,
        True,
        True,
    )
    output_of(ROCSYS, "report", "runs")
    assert "This recording is incomplete" in Path("runs/report.html").read_text()


def test_colours_are_for_terminals_and_a_closed_pipe_is_no_fault():
    words = [ROCSYS, "report", TESTS / "recordings/version-2.rocsys", "--view", "tree"]
    said = run(*words).stderr
    assert "\x1b" not in output_of(*words)
    for variables, has_colours in [({}, True), ({"NO_COLOR": "1"}, False)]:
        screen, terminal = pty.openpty()
        run(*words, capture_output=False, stdout=terminal, env={"TERM": "xterm", **variables})
        assert (b"\x1b[" in os.read(screen, 4096)) == has_colours
    reader, writer = os.pipe()
    os.close(reader)
    result = run(*words, capture_output=False, stdout=writer, stderr=-1)
    assert (result.returncode, result.stderr) == (0, said)


def test_samples_have_lines_and_stacks_in_the_database():
    sampled = sample(build("causal.c", "-g"), "80:50", "40", flags=["--use-rocpd"])
    summary = sampled.summary["samples"]
    assert column("self", rows(sampled, "--filter", "^(slow|fast)$")) == {
        it["name"]: it["self"] for it in summary["functions"] if it["name"] in ("slow", "fast")
    }
    assert {
        it["line"].rsplit("/")[-1].split(":")[0]
        for it in rows(sampled, "--view", "lines", "--filter", "^slow$")
    } == {"causal.c"}
    query = """SELECT sum(extdata ->> 'value') FROM samples WHERE extdata ->> 'message' = 'slow'
        AND call_stack ->> '$.frames[#-1]' = 'slow' AND NOT extdata ->> 'is_waiting'"""
    assert database(sampled).execute(query).fetchone() == (column("self", rows(sampled))["slow"],)


def test_the_database_has_annotations_and_the_work_of_gpus(monkeypatch):
    annotated = record(
        build_linked("upstream.c", "-DPREFIX=rocprofsys_"), "annotated", flags=["--use-rocpd"]
    )
    query = "SELECT a.name, a.value FROM rocpd_arg a JOIN regions USING (event_id)"
    assert {("cstr", "text"), ("i64", "-3"), ("f64", "5.5")} <= set(
        database(annotated).execute(query)
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", ".")
    traced = record(gpus.program_for("sdk-7.0"), flags=["--use-rocpd"])
    kernels = dict(
        database(traced).execute("SELECT name, sum(duration) FROM kernels GROUP BY name")
    )
    assert kernels == {
        name: it["total_ns"] for name, it in traced.summary["gpu"]["kernels"].items()
    }
    assert column("self", rows(traced, "--component", "roctracer"))["solve"] == kernels["solve"]
    launchers = """SELECT DISTINCT r.category FROM rocpd_kernel_dispatch k
        JOIN rocpd_event e ON e.id = k.event_id LEFT JOIN regions r ON r.stack_id = e.stack_id"""
    assert database(traced).execute(launchers).fetchall() == [("HIP_RUNTIME_API",)]
    agents = """SELECT type_index, extdata ->> 'logical_node_type_id' FROM rocpd_info_agent
        WHERE type = 'GPU' ORDER BY 1"""
    assert database(traced).execute(agents).fetchall() == [(0, 0), (1, 1)]


THICKET = """
import sys, thicket
frame = thicket.Thicket.from_timemory(sys.argv[1:], disable_tqdm=True).dataframe
print(int(frame[frame["name"] == "leaf"]["count"].sum()))
"""


@pytest.mark.long
def test_ranks_with_threads_in_the_page_in_hatchet_and_in_thicket():
    job = OPEN_MPI.record(2, build("paced.c"), verb="instrument").succeeded()
    assert column("self", rows(job)) == column("self_ns", job.summary["totals"])
    assert column("calls", rows(job, "--rank", "1"))["leaf"] == 104
    profiles = job.directory.rglob("wall_clock-?.json")
    assert output_of(ROOT / ".venv/thicket/bin/python", "-c", THICKET, *profiles).endswith(
        "\n208\n"
    )
    read_graph = runpy.run_path(str(ROOT / "python/rocsys/outputs.py"))["read_graph"]
    frame = read_graph(job.directory, process="all").dataframe.reset_index()
    calls = frame[frame["name"] == "leaf"].groupby(["rank", "thread"])["count"].sum()
    assert calls.to_dict() == {(0, 0): 4, (0, 1): 100, (1, 0): 4, (1, 1): 100}

    job = OPEN_MPI.record(2, OPEN_MPI.build(), "kinds").succeeded()
    with opened(job.file("report.html")) as page:
        assert {"Profile", "Ranks", "Summary"} <= set(page.value(HEADINGS))
        matrix = page.value(
            "[...document.querySelectorAll('.matrix [data-value]')].map(it => +it.dataset.value)"
        )
        assert matrix == [it["bytes"] for it in job.summary["job"]["bytes"]]


@pytest.mark.long
def test_a_page_of_a_hundred_thousand_paths_stays_small_and_usable():
    Path("paths.c").write_text("""
        #include <rocsys.h>
        #include <stdio.h>
        int main(void) {
            char name[300];
            for (int path = 0; path < 100000; path++) {
                if (path % 100 == 0) sprintf(name, "outer %d", path), rocsys_push_region(name);
                char inner[300];
                sprintf(inner, "<&<&<&<&<&<&<&<&>%0100d", path);
                rocsys_push_region(inner), rocsys_pop_region(inner);
                rocsys_counter("depth", path % 7);
                if (path % 100 == 99) rocsys_pop_region(name);
            }
        }""")
    recorded = record(
        build_linked(Path("paths.c").absolute()), flags=["--trace", "off", "--profile", "off"]
    )
    assert recorded.file("report.html").stat().st_size < 5_000_000
    with opened(recorded.file("report.html")) as page:
        page.wait_for(HAS_FLAME)
        assert page.value(f"{FLAME}.total_samples") == recorded.summary["shares"]["of"]
        assert "depth" in page.value("document.querySelector('.plots').textContent")


def test_the_pages_search_takes_plain_text_in_any_case_and_tells_what_it_found():
    traced = trace(build("paced.c"))
    share = next(it["total_percent"] for it in traced.summary["totals"] if it["name"] == "solve")

    def searched(text):
        page.value(f"{{ const it = {box}; it.value = {json.dumps(text)}; it.oninput(); }}")
        return [it[0] for it in page.value(CELLS)], page.value(f"{box}.nextElementSibling.value")

    with opened(traced.file("report.html")) as page:
        box = "document.querySelector('#profile input')"
        page.wait_for(HAS_FLAME)
        assert searched("[ROCSYS")[0] == ["[rocsys]"]
        assert searched("zebra") == ([], "Nothing matches.")
        assert "no regular expression" in searched("solve(")[1]
        frame = f"[...{FLAME}.frames.children].find(it => it.textContent.startsWith('descend'))"
        page.value(f"{frame}.dispatchEvent(new MouseEvent('click', {{bubbles: true}}))")
        assert searched("SOLVE")[0] == ["solve"]
        page.value(f"{FLAME}.unzoom()")
        assert page.value(f"{FLAME}.matchedtxt.textContent") == f"Matched: {share:.1f}%"
        assert re.search(r"\([\d.]+ [num]?s, ", page.value(f"{frame}.textContent"))


def test_the_pages_table_has_distinct_headings_and_fits_a_narrow_window():
    with opened(trace(build("paced.c")).file("report.html")) as page:
        size = {"width": 900, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        page.call("Emulation.setDeviceMetricsOverride", **size)
        sheet = "document.querySelector('#profile .sheet')"
        headings = page.value(f"[...{sheet}.querySelectorAll('th')].map(it => it.textContent)")
        assert len(set(headings)) == len(headings) > 10
        assert page.value(f"{sheet}.scrollWidth <= {sheet}.clientWidth")
        assert page.value(
            f"{sheet}.style.height = '60px', {sheet}.scrollTop = 30, {sheet}.scrollTop"
        )
        assert page.value(f"{sheet}.querySelector('th').click(), {sheet}.scrollTop") == 0
