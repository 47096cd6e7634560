"""A share means the same in every output, and idle threads have no part in it."""

import json
import re

import pytest
from harness import PROGRAMS, ROCSYS, build, instrument, output_of, run
from kernel import require_events
from parallel import OPEN_MPI
from sampling import sample


def table(outputs, *flags):
    return json.loads(output_of(ROCSYS, "report", outputs.directory, "--format", "json", *flags))


def by_name(rows):
    return {row["name"]: row for row in rows}


def first_row(text, title):
    """The share and the rest of the first row of a table in the terminal."""
    share, rest = re.search(rf"{title}\n *(\S+) (.*)", text).groups()
    return float(share), rest


def test_threads_that_only_pause_dilute_nothing_and_stay_in_the_outputs():
    traced = instrument(build("shares.c"), "idle")
    totals, flat = by_name(traced.summary["totals"]), table(traced)
    share = totals["solve"]["self_percent"]
    assert share > 90
    assert first_row(traced.stderr, "by self time")[0] == round(share, 1)
    assert (flat["rows"][0]["name"], flat["rows"][0]["self_percent"]) == ("solve", share)
    assert flat["shares"] == traced.summary["shares"]
    assert (flat["shares"]["threads"], flat["shares"]["idle_threads"]) == (1, {"shares": 3})

    statement = re.search(r"(Shares are of .* of 1 thread)\n +% ", traced.stderr)[1]
    page = traced.file("report.html").read_text()
    assert statement in page
    assert f"<td data-value={share}>" in page
    assert statement in output_of(ROCSYS, "report", traced.directory, "--view", "tree")

    helper = totals["helper"]
    assert (helper["calls"], helper["self_percent"]) == (3, 0)
    assert helper["left_out_self"] == helper["self_ns"] > 2 * totals["solve"]["self_ns"]
    assert re.search(r"Left out .* \(3 of shares\)", traced.tables)
    assert "helper" not in traced.tables
    assert table(traced, "--thread", "1")["rows"][0]["self_percent"] > 90


@pytest.mark.parametrize(
    ("scenario", "has_shell", "expected"),
    [
        ("joins", False, "solve"),
        ("idle", True, "solve"),
        ("sleeps", False, "request"),
        ("parallel", False, "request"),
        ("sleeps", True, "request"),
    ],
)
def test_the_time_goes_to_what_the_run_waits_for(scenario, has_shell, expected):
    program = build("shares.c")
    command = ["sh", "-c", f"{program} {scenario}; exit 0"] if has_shell else [program, scenario]
    first, second, *_ = instrument(*command).summary["totals"]
    assert first["name"] == expected
    assert first["self_percent"] > 4 * second["self_percent"]


@pytest.mark.alone
def test_a_thread_that_mostly_waits_keeps_the_share_of_its_work():
    traced = instrument(build("shares.c"), "pool")
    totals = by_name(traced.summary["totals"])
    task, solve = totals["task"]["self_ns"], totals["solve"]["self_ns"]
    assert totals["task"]["self_percent"] == pytest.approx(100 * task / (task + solve), abs=5)
    assert totals["serve"]["self_percent"] < 5


def test_samples_have_the_same_shares_everywhere_and_no_idle_waits():
    sampled = sample(build("shares.c"), "idle")
    solve = by_name(sampled.summary["samples"]["functions"])["solve"]
    assert solve["total_percent"] > 95
    assert by_name(table(sampled)["rows"])["solve"]["total_percent"] == solve["total_percent"]
    elapsed = by_name(table(sampled, "--component", "sampling_wall_clock")["rows"])
    assert (elapsed["main"]["total_percent"] > 90, elapsed["helper"]["total_percent"]) == (
        True,
        None,
    )
    assert "helper" not in sampled.tables
    assert any("helper" in it["frames"] for it in sampled.summary["samples"]["waits"])


def test_sampled_threads_that_are_joined_keep_their_waits():
    sampled = sample(build("shares.c"), "parallel")
    elapsed = by_name(table(sampled, "--component", "sampling_wall_clock")["rows"])
    assert elapsed["request"]["left_out_total"] == 0
    assert elapsed["request"]["total_percent"] > 80


def test_mpi_has_one_time_and_a_message_counts_once():
    job = OPEN_MPI.record(2, OPEN_MPI.build(), "kinds", verb="sample")
    assert job.status == 0, job.stderr
    waiting, ranks = job.summary["waiting"], job.summary["job"]["ranks"]
    assert sum(it["mpi_ns"] for it in ranks) == pytest.approx(waiting["in"]["mpi"], abs=100)
    totals = by_name(job.summary["totals"])
    framing = sum(
        it["total_ns"] for it in totals.values() if re.match("MPI_(Init|Finalize$)", it["name"])
    )
    assert waiting["mpi_start_and_end_ns"] == framing
    assert sum(it["mpi_start_and_end_ns"] for it in ranks) == pytest.approx(framing, abs=100)
    time, share = re.search(r"Start-up  (\S+ \S+) (\S+)", job.tables).groups()
    assert f"Starting and ending MPI<dd>{time} {share}" in job.file("report.html").read_text()
    assert job.tables.index("by self CPU time") < job.tables.index("Regions by self time")

    regions = by_name(table(job, "--component", "wall_clock")["rows"])
    assert {name: it["total_percent"] or 0 for name, it in regions.items()} == pytest.approx(
        {name: it["total_percent"] for name, it in totals.items()}, abs=1e-3
    )
    sent = sum(it["bytes"] for it in job.summary["job"]["bytes"])
    in_collectives = sum(it["collective_bytes"] for it in ranks)
    assert table(job, "--component", "comm_data")["shares"]["of"] == sent + in_collectives > 0


@pytest.mark.alone
def test_a_line_has_the_time_of_what_it_calls_and_each_library_its_own():
    sampled = sample(build("costly_lines.c", "-g", "-lm"))
    expected = dict(
        zip(["libm", "kernel", "itself"], map(float, sampled.stdout.split()), strict=True)
    )
    source = (PROGRAMS / "costly_lines.c").read_text().splitlines()
    lines = {it["line"].rsplit("/")[-1]: it for it in table(sampled, "--view", "lines")["rows"]}
    in_summary = {
        it["line"]: it for it in sampled.summary["samples"]["lines"] if "costly" in it["file"]
    }
    for mark, share in expected.items():
        number = next(at for at, text in enumerate(source, 1) if text.endswith(f"/* {mark} */"))
        row = lines[f"costly_lines.c:{number}"]
        assert row["total_percent"] == pytest.approx(share, abs=5)
        assert (row["self_percent"] > share / 2) == (mark == "itself")
        assert in_summary[number]["total_percent"] == row["total_percent"]
        assert re.search(rf"{row['total_percent']:.1f} .* costly_lines.c:{number} ", sampled.tables)

    modules = by_name(table(sampled, "--view", "modules")["rows"])
    assert modules["libm.so.6"]["total_percent"] == pytest.approx(expected["libm"], abs=5)
    assert modules["costly_lines"]["self_percent"] == pytest.approx(expected["itself"], abs=5)
    assert modules["costly_lines"]["total_percent"] > 95
    assert modules["libc.so.6"]["total_percent"] == pytest.approx(expected["kernel"], abs=5)
    assert re.search(r"\[kernel\] in \w*read < in_kernel\n", sampled.stderr)


def test_traced_calls_add_up_by_module():
    library = build("library.c", "-shared", "-fPIC", name="libtwice.so")
    traced = instrument(build("uses_library.c", library))
    modules, totals = by_name(table(traced, "--view", "modules")["rows"]), traced.summary["totals"]
    of_library = {it["function"] for it in traced.listed("instrumented") if "libtwice" in str(it)}
    rows = [it for it in totals if it["name"] in of_library]
    assert modules["libtwice.so"]["self"] == sum(it["self_ns"] for it in rows) > 0
    assert modules["libtwice.so"]["calls"] == sum(it["calls"] for it in rows)
    assert modules["uses_library"]["total"] >= by_name(totals)["main"]["total_ns"]


def test_a_component_has_the_names_of_the_run():
    names = ["real_clock", "vol_ctx_switch", "rchar", "cpu_thread_util", "current_peak_rss"]
    traced = instrument(build("paced.c"), flags=["--timemory-components", *names])
    stems = [it.name.split("-")[0] for it in traced.directory.rglob("*-*.txt")]
    printed = {name: table(traced, "--component", name)["component"] for name in names + stems}
    assert printed["vol_ctx_switch"] == printed["vol_cxt_swch"] == "vol_cxt_swch"
    assert (printed["real_clock"], printed["rchar"]) == ("wall_clock", "read_char")
    load = by_name(table(traced, "--component", "cpu_thread_util")["rows"])["solve"]
    assert load["total"] == pytest.approx(traced.values["solve"]["thread_cpu_util"])
    for name in names:
        words = ["--component", name, "--format", "json", traced.directory, traced.directory]
        assert (
            json.loads(output_of(ROCSYS, "diff", *words))["rows"][0]["component"] == printed[name]
        )
    refusal = run(
        ROCSYS, "report", traced.directory, "--component", "thread_cpu_util", "--view", "tree"
    )
    assert (refusal.returncode, "does not add up" in refusal.stderr) == (1, True)


@pytest.mark.parametrize("verb", ["sample", "instrument"])
def test_an_event_has_the_name_that_the_run_was_given(verb):
    require_events("page-faults")
    event, program = "perf::page-faults", build("shares.c")
    counted = instrument(program, "idle", verb=verb, flags=["--papi-events", event])
    found = table(counted, "--component", event)
    assert found["component"] == event
    assert ("samples" in found["rows"][0]) == (verb == "sample")


def test_filtered_stacks_have_only_the_time_of_what_matches():
    traced = instrument(build("paced.c"))
    words = ["--format", "folded", "--filter", "^descend$"]
    lines = output_of(ROCSYS, "report", traced.directory, *words).splitlines()
    total = by_name(traced.summary["totals"])["descend"]["total_ns"]
    assert sum(int(line.split()[-1]) for line in lines) == total
