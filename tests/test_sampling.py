"""Where the time goes, by perf and by the timer."""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    PROGRAMS,
    ROCSYS,
    TIME_ALL,
    Outputs,
    Toolchain,
    build,
    build_linked,
    instrument,
    output_of,
    run,
)
from pytest import approx  # noqa: PT013
from sampling import about, own_timers, sample, sampled_threads, stacks, within

pytestmark = pytest.mark.alone

TRACKS = """
    SELECT DISTINCT track.name FROM slice JOIN track ON track.id = track_id WHERE category = '{}'
"""
MELT = ["lmp", "-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none", "-screen", "none"]


@pytest.fixture
def program():
    return build("sampled.c", "-g")


def test_a_known_split_comes_out_in_every_output(program, backend):
    sampled = sample(program, "split")
    assert (
        sampled.summary["samples"]["backend"] == {"auto": "perf+timer", "timer": "timer"}[backend]
    )
    expected = approx({"sixty": 60, "thirty": 30, "ten": 10}, abs=3)

    def shares(amount_of):
        return {name: 100 * amount_of(name) / amount_of("split") for name in expected.expected}

    percent = {
        row["LABEL"].split()[-1]: float(row["SUM"]) for row in sampled.rows("sampling_percent")
    }
    assert {name: percent[name] for name in expected.expected} == expected
    assert (
        shares({it["name"]: it["total"] for it in sampled.summary["samples"]["functions"]}.get)
        == expected
    )
    frame = sampled.hatchet("sampling_cpu_clock").dataframe
    assert shares(frame.groupby("name")["sum.sampling_cpu_clock (inc)"].sum().get) == expected
    assert within(stacks(sampled), "_start", "main", "split") == about(1.5)

    slices, frames, tracks = sampled.query(
        "SELECT name, sum(dur) AS ns FROM slice WHERE category = 'timer_sampling' GROUP BY name",
        """WITH RECURSIVE up(id) AS (SELECT callsite_id FROM perf_sample UNION ALL
               SELECT parent_id FROM up JOIN stack_profile_callsite USING (id))
           SELECT name, count() AS samples FROM up JOIN stack_profile_callsite USING (id)
           JOIN stack_profile_frame AS frame ON frame.id = frame_id GROUP BY name""",
        TRACKS.format("timer_sampling"),
    )
    assert shares({row["name"]: row["samples"] for row in frames}.get) == expected
    # Slices are on the wall clock, which a busy machine stretches unevenly.
    assert shares({row["name"]: row["ns"] for row in slices}.get) == approx(
        expected.expected, abs=10
    )
    assert tracks == [{"name": f"Thread 0 (S) {sampled.summary['processes'][0]['pid']}"}]
    assert sampled.stderr.index("sixty") < sampled.stderr.index("thirty")


def test_the_first_thing_that_a_user_types(program):
    for words in (["--"], ["-f", "100", "--"], [], ["sample"]):
        result = run(ROCSYS, *words, program, "brief")
        assert (result.returncode, result.stdout) == (0, "")
        assert "Functions by self CPU time" in result.stderr
        assert "work  (sampled)" in result.stderr
    assert run(ROCSYS, "--", "sh", "-c", "exit 3").returncode == 3


@pytest.mark.parametrize("flags", [["-O2"], ["-O0"], ["-O2", "-fno-omit-frame-pointer"]], ids=str)
@pytest.mark.long(but=["auto-['-O2']", "timer-['-O2']"])
def test_waits_have_their_stacks_and_are_never_cut_short(flags, backend):
    sampled = sample(build("sampled.c", *flags), "waits", flags=["--realtime", "1000"])
    wall, waited = stacks(sampled, "sampling_wall_clock"), own_timers(sampled)
    for call in ("poll", "ppoll", "select", "pselect"):
        assert within(wall, "main", "waits", f"in_{call}") == about(waited[f"in_{call}"])
        assert within(stacks(sampled), f"in_{call}") < 0.02
        assert f"{call} < in_{call} < waits" in sampled.tables
    percent = {
        row["LABEL"].split()[-1]: float(row["SUM"]) for row in sampled.rows("sampling_percent")
    }
    # On a busy machine the work takes longer, so the share is not fixed.
    assert percent["in_poll"] == approx(100 * within(wall, "in_poll") / sum(wall.values()), abs=2)


def test_waits_are_shown_by_default_but_count_in_shares_only_in_real_time(program):
    default = sample(program, "waits")
    waited = own_timers(default)["in_poll"]
    assert within(stacks(default, "sampling_wall_clock"), "in_poll") == about(waited)
    assert (
        float(
            next(row for row in default.rows("sampling_percent") if "work" in row["LABEL"])["SUM"]
        )
        > 90
    )
    assert sample(program, "waits", flags=["--cputime"]).summary["samples"]["waiting_ns"] == 0


@pytest.mark.parametrize("pointers", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.long(but=["auto--fomit-frame-pointer", "timer--fomit-frame-pointer"])
def test_a_stack_much_larger_than_a_sample_is_whole(pointers, backend):
    amounts = stacks(sample(build("sampled.c", pointers), "deep"))
    in_leaf = [path for path in amounts if "work" in path]
    assert within(amounts, "work") == about(0.5)
    assert {(path.count("recurse"), "main" in path) for path in in_leaf} == {(50, True)}


def test_a_stack_past_the_limit_is_cut_and_counted(program):
    sampled = sample(program, "bottomless", flags=["--cputime"], losses=["stacks-cut"])
    amounts = stacks(sampled)
    assert sampled.summary["losses"]["stacks-cut"] == approx(
        300 * within(amounts, "[cut]"), rel=0.04
    )
    assert within(amounts, "[cut]", "descend") == about(0.2)


@pytest.mark.long(but=["auto"])
def test_threads_are_numbered_by_creation_and_can_be_chosen(program, backend):
    sampled = sample(program, "three_threads")
    own = [within(stacks(sampled, threads=[n]), "named_worker", "work") for n in (1, 2, 3)]
    assert (min(own) > 0.1, sum(own)) == (True, about(0.6))
    (names,) = sampled.query("SELECT DISTINCT tid, name FROM perf_sample JOIN thread USING (utid)")
    assert Counter(row["name"] for row in names)['a "worker"'] == 3
    assert within(stacks(sampled, "sampling_wall_clock", threads=[0]), "three_threads") > 0.15
    assert sampled_threads(sample(program, "three_threads", flags=["-t", "1,3"])) == {1, 3}
    assert sampled_threads(
        sample(program, "three_threads", flags=["--cputime", "500", "0", "2"])
    ) == {2}


def test_threads_that_share_a_cpu_each_have_their_own_time(program, perf):
    # Rare samples would fall in step with the scheduler's slices most easily.
    launcher = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    sampled = sample(program, "two_threads", flags=["-f", "120"], launcher=launcher)
    assert [within(stacks(sampled, threads=[n]), "work") for n in (1, 2)] == [about(0.6)] * 2


def test_threads_that_end_within_a_period_have_their_time_in_their_functions(program, perf):
    sampled = sample(program, "short_threads")
    assert sampled.summary["samples"]["running"] / 1e9 == about(float(sampled.stdout))
    amounts = stacks(sampled)
    assert within(amounts, "[unsampled]") < 0.1 * amounts.total()
    assert within(amounts, "nothing", "work") > 0.6 * amounts.total()


def test_a_thread_that_outlives_main_has_samples(program, backend):
    sampled = sample(program, "leaves_a_thread")
    assert within(stacks(sampled, threads=[1]), "endless") > 0.05
    assert sampled.query("SELECT min(dur) >= 0 AS is_sound FROM slice") == [[{"is_sound": 1}]]


def test_children_have_profiles_of_their_own_on_one_timeline(program, backend):
    sampled = sample("sh", "-c", f"{program} children; true")
    shell, parent, forked, second = sampled.summary["processes"]
    assert [parent["command"], second["command"]] == [
        [str(program), "children"],
        ["second", "brief"],
    ]
    assert within(stacks(sampled, pid=forked["pid"]), "main", "in_child") == about(0.3)
    assert within(stacks(sampled, pid=second["pid"]), "main", "brief") == about(0.3)
    assert within(stacks(sampled, "sampling_wall_clock", pid=parent["pid"]), "children") > 0.5
    assert within(stacks(sampled, pid=shell["pid"]), "work") == 0
    (rows,) = sampled.query(
        "SELECT DISTINCT pid FROM perf_sample JOIN thread USING (utid) JOIN process USING (upid)"
    )
    assert {forked["pid"], second["pid"]} <= {row["pid"] for row in rows}
    assert "not traced" not in sampled.stderr


@pytest.mark.long(but=["auto"])
def test_delay_duration_and_frequency(program, backend):
    whole = sample(program, "phases", flags=["-f", "1000"])
    assert whole.summary["samples"]["count"] == about(800)
    first = stacks(sample(program, "phases", flags=["--sampling-duration", "0.2"]))
    assert (within(first, "early") > 0.03, within(first, "late")) == (True, 0)
    assert within(first, "early") < 0.25
    delayed = sample(program, "waits", flags=["-w", "0.75"])
    rest, waited = stacks(delayed, "sampling_wall_clock"), own_timers(delayed)
    assert within(rest, "in_poll") + within(rest, "in_ppoll") == 0
    assert 0 < within(rest, "in_select") < waited["in_select"] - 0.1
    assert within(rest, "in_pselect") == about(waited["in_pselect"])
    assert "no sample was taken" in sample(program, "brief", flags=["-w", "100"]).stderr


def test_time_in_the_kernel_goes_to_its_caller(program, perf):
    amounts = stacks(sample(program, "half_in_kernel"))
    assert amounts.total() - within(amounts, "work") == about(0.5)
    assert within(amounts, "reads_zeros", "[kernel]") > 0.1
    assert within(amounts, "work") == about(0.5)


@pytest.mark.long(but=["auto"])
def test_kernel_time_never_goes_to_a_function_that_makes_no_system_call(program, backend):
    sampled = sample(program, "loads_and_computes")
    amounts, (loading, computing) = stacks(sampled), map(float, sampled.stdout.split())
    share = within(amounts, "compute") / amounts.total()
    assert share == approx(computing / (loading + computing), abs=0.05)
    assert within(amounts, "load") / amounts.total() == approx(1 - share, abs=0.05)


def test_roots_samples_in_the_return_from_a_handler_have_whole_stacks(program, perf, as_root):
    amounts = stacks(sample(program, "returns_from_handlers", flags=["-f", "2000"]))
    assert within(amounts, "main", "returns_from_handlers") == about(0.5)


def test_a_split_among_functions_that_are_mostly_in_the_kernel(program, perf):
    amounts = stacks(sample(program, "split_in_calls", flags=["-f", "1000"]))
    shares = [100 * within(amounts, name) / amounts.total() for name in ("most", "some", "least")]
    assert shares == approx([60, 30, 10], abs=3)


def test_overflow_of_an_event_and_counters_go_to_their_stacks(program, perf):
    # The page of a fault may be the stack's own, of which perf then copies nothing.
    flags, losses = ["--sample-overflow", "perf::PAGE-FAULTS", "500"], ["stacks-cut"]
    overflow = sample(program, "faults", flags=flags, losses=losses)
    counts = stacks(overflow, "sampling_counters")
    assert within(counts, "faults", "touch") == approx(50000, abs=1500)
    assert within(counts, "work") <= 500
    (tracks,) = overflow.query(TRACKS.format("overflow_sampling"))
    assert tracks[0]["name"].startswith("Thread 0 Overflow (S) ")

    clock = sample(program, "brief", flags=["--sample-overflow", "PERF_COUNT_SW_CPU_CLOCK", "2000"])
    assert within(stacks(clock), "work") == about(0.3)

    # The faults of the last period go to what follows, and all of them may take just 30 ms.
    flags = ["-C", "perf::PAGE-FAULTS", "-f", "1000"]
    counted = sample(program, "faults", flags=flags, losses=losses)
    assert within(stacks(counted, "sampling_counters"), "faults", "touch") == approx(50000, rel=0.1)
    assert within(stacks(counted), "work") == about(0.8)


def test_stacks_pass_through_signal_handlers(program, backend):
    assert within(
        stacks(sample(program, "in_handler")), "main", "in_handler", "on_signal"
    ) == about(0.3)


def test_a_program_that_handles_and_blocks_every_signal_gets_only_its_own(program, backend):
    assert within(stacks(sample(program, "takes_all_signals")), "work") == about(0.3)


def test_samples_survive_sigkill(program, backend):
    killed = instrument(program, "is_killed", verb="sample")
    assert (killed.status, within(stacks(killed), "work")) == (-9, about(0.3))


def test_stacks_pass_through_stubs_to_the_original_addresses(program, backend):
    flags = ["-S", "cputime", "--sampling-freq", "1000", "--trace", "off", *TIME_ALL]
    sampled = sample(program, "many_calls", flags=flags, verb="instrument", losses=["stacks-cut"])
    assert sampled.totals["tiny"] == 10_000_000
    amounts = stacks(sampled)
    assert within(amounts, "main", "many_calls", "tiny", "[rocsys]") > 0.5 * amounts.total()
    # A jump in the padding between functions has no unwind table.
    assert within(amounts, "[cut]") + within(amounts, "[unknown]") <= 0.01 * amounts.total()
    flags += ["--sampling-keep-internal", "off"]
    plain = stacks(
        sample(program, "many_calls", flags=flags, verb="instrument", losses=["stacks-cut"])
    )
    assert (within(plain, "[rocsys]"), within(plain, "tiny") > 0.5 * plain.total()) == (0, True)


@pytest.mark.parametrize("kind", ["-static", "-static-pie"])
@pytest.mark.long(but=["-static"])
def test_static_programs(kind, perf):
    program = build("sampled.c", kind, toolchain=Toolchain(is_pie=kind == "-static-pie"))
    assert within(stacks(sample(program, "brief")), "main", "brief", "work") == about(0.3)
    assert within(stacks(sample(program, "waits"), "sampling_wall_clock"), "main", "in_poll") > 0.2


def test_without_perf_the_timer_takes_over_and_says_so_once(program):
    launcher = [build("refusing.c"), "perf"]
    sampled = sample(program, "brief", launcher=launcher)
    assert sampled.stderr.count("perf_event_paranoid") == 1
    assert within(stacks(sampled), "main", "work") == about(0.3)

    static = build("sampled.c", "-static", name="static", toolchain=Toolchain(is_pie=False))
    blind = sample(static, "waits", launcher=launcher)
    assert "only its waits have stacks" in blind.stderr
    assert within(stacks(blind), "[unsampled]") == about(0.3)
    assert within(stacks(blind, "sampling_wall_clock"), "main", "in_poll") > 0.2


def test_64_threads_with_no_locked_memory(program):
    launcher = ["prlimit", "--memlock=0"]
    sampled = sample(program, "many_threads", launcher=launcher, losses=["samples-lost"])
    assert sampled_threads(sampled) >= set(range(1, 65))
    assert sampled.stderr.count("ulimit -l") <= 1
    assert within(stacks(sampled), "worker") == about(64 * 0.06)


@pytest.mark.long(but=["auto"])
def test_samples_that_find_no_room_are_counted(program, backend):
    script = f"kill -STOP $PPID; {program} split; {program} split; kill -CONT $PPID"
    causes = ["samples-lost", "thread-records-lost", "stacks-cut"]
    # A child that is followed would wait for the collector.
    flags = ["--cputime", "500", "--follow-children", "off"]
    samples = sample("sh", "-c", script, flags=flags, losses=causes).summary
    assert 200 < samples["losses"]["samples-lost"] < samples["samples"]["count"] + 1500


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["-f", "0"], "SAMPLING_FREQ"),
        (["-f", "-3"], "SAMPLING_FREQ"),
        (["-f", "1e9"], "SAMPLING_FREQ"),
        (["--realtime", "fast"], "SAMPLING_REALTIME_FREQ"),
        (["--process-freq", "nan"], "PROCESS_SAMPLING_FREQ"),
        (["--cpus", "3-1"], "SAMPLING_CPUS"),
        (["--gpus", "first"], "SAMPLING_GPUS"),
        (["-t", "main"], "SAMPLING_TIDS"),
        (["--sample-overflow", "perf::PAGE-FALTS"], "perf::PAGE-FAULTS"),
        (["-C", "PAPI_TOT_CYCC"], "PAPI_TOT_CYC,"),
    ],
    ids=str,
)
def test_a_bad_value_is_refused_by_name_before_the_program_starts(flags, named):
    refused = instrument("touch", "ran", flags=flags, verb="sample")
    assert (refused.status, Path("ran").exists()) == (2, False)
    assert named in refused.stderr


def test_the_program_finds_its_surroundings_as_they_were(perf):
    script = "env | grep -v '^_='; ulimit -n; ls /proc/self/fd; grep Sig[BIC] /proc/self/status"
    launcher = ["prlimit", "--nofile=512:"]
    *alone, caught = output_of(*launcher, "sh", "-c", script).split()
    for backend, handlers in [("auto", 1 << (signal.SIGURG - 1)), ("perf", 0)]:
        flags = ["--sampling-backend", backend]
        *seen, own = sample("sh", "-c", script, flags=flags, launcher=launcher).stdout.split()
        assert (seen, int(own, 16)) == (alone, int(caught, 16) | handlers)


def test_a_program_that_starts_its_own_collector_can_be_sampled(perf):
    settings = {"ROCSYS_USE_SAMPLING": "on", "ROCSYS_OUTPUT_PATH": "alone"}
    output_of(build_linked("awkward.c"), "main_thread_ends_first", env={**os.environ, **settings})
    assert within(stacks(Outputs("alone"), "sampling_wall_clock"), "ten_regions") > 0.1


def test_a_report_needs_no_binaries_and_gives_the_same(program):
    sampled = sample(program, "three_threads")
    program.unlink()
    output_of(ROCSYS, "report", sampled.directory, "-o", "again")
    assert stacks(Outputs("again")) == stacks(sampled)
    assert Outputs("again").summary["samples"] == sampled.summary["samples"]


@pytest.mark.parametrize(
    "command", [MELT, ["/usr/bin/python3", PROGRAMS / "busy.py"]], ids=["lmp", "python3"]
)
@pytest.mark.long(but=["auto-lmp", "timer-python3"])
def test_stacks_of_real_programs_reach_their_roots(command, backend):
    sampled = sample(*command, flags=["-f", "1000"], losses=["stacks-cut"])
    summary = sampled.summary
    cut = summary["losses"].get("stacks-cut", 0)
    assert cut <= 0.01 * summary["samples"]["count"]
    assert summary["samples"]["count"] > 300


def test_lammps_agrees_with_perf_in_the_same_run(perf):
    outer = ["perf", "record", "-q", "-e", "cpu-clock:u", "-F", "2000", "-o", "peer"]
    sampled = sample(
        *MELT, flags=["-f", "2000"], launcher=outer, losses=["stacks-cut", "samples-lost"]
    )
    lines = output_of("perf", "script", "-i", "peer", "-F", "ip,sym,dso").splitlines()
    peer = Counter(line.split()[1] for line in lines if "liblammps" in line)
    functions = sampled.summary["samples"]["functions"]
    own = Counter({it["name"]: it["self"] for it in functions if it["module"] == "liblammps.so.0"})
    for name, count in peer.most_common(3):
        assert own[name] / own.total() == approx(count / peer.total(), abs=0.03)
