"""Upstream's defaults, rules of parsing, and later flags."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from compat import Scenario, call, launch
from harness import PROGRAMS, ROCSYS, Outputs, build, build_linked, instrument, output_of, run
from parallel import OPEN_MPI


def given(*flags, name="run"):
    (top,) = json.loads(call(name, *flags, "--export-config").stdout).values()
    return {it["name"]: it["value"] for it in top["settings"].values()}


def selected(program, *flags):
    words = ["--simulate", "--print-instrumented", "functions", *flags, "--", program]
    return set(re.findall(r"\] \[(.+)\]\[\d+\]", call("instrument", *words).stdout))


@pytest.mark.parametrize(
    ("name", "directory", "key"),
    [
        ("rocprof-sys-run", "rocprofsys", "rocprofiler-systems"),
        ("omnitrace-sample", "omnitrace", "omnitrace"),
    ],
)
def test_a_plain_run_has_upstreams_outputs(name, directory, key):
    result = call(name, "sh", "-c", "exit 3", status=3)
    outputs = Outputs(f"{directory}-sh-output")
    assert f"Outputting '{outputs.file('perfetto-trace-*.proto')}'" in result.stderr
    assert list(outputs.json("metadata*.json")) == [key]
    assert not list(outputs.directory.rglob("wall_clock*"))


def test_changed_settings_are_listed_and_surplus_words_told_of():
    result = call("run", "-F", "-v", "0", "stray", "--", "true")
    assert "ROCPROFSYS_FLAT_PROFILE=on\nROCPROFSYS_PROFILE=true\n" in result.stderr
    assert "ignoring 'stray'" in result.stderr
    assert call("run", "-F", "-v", "-1", "--", "true").stderr == ""
    assert run(ROCSYS, "run", "-v", "0", "stray", "--", "true").returncode == 2


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("-TP --use-pid false", {"trace": True, "profile": True, "use_pid": False}),
        ("-I all -E ompt -E mpip", {"use_ompt": False, "use_mpip": False, "use_kokkosp": True}),
        (
            "--sampling-cputime 500 0.5 1 2",
            {"sampling_cputime_freq": 500, "sampling_cputime_delay": 0.5},
        ),
        ("--balanced -f 7", {"use_sampling": True, "sampling_freq": 7, "profile": True}),
        ("--preset=profile-only", {"trace": False, "flat_profile": True}),
        (
            "--cpu --parallel=omp,rccl",
            {"sampling_freq": 100, "use_ompt": True, "use_kokkosp": False},
        ),
        (
            "--gpu=temp,power --rocm=hsa",
            {"rocm_smi_metrics": "temp,power", "rocm_domains": "hsa_api"},
        ),
    ],
)
def test_flags_come_to_settings(flags, settings):
    assert settings.items() <= given(*flags.split()).items()


def test_every_preset_runs_and_a_site_can_add_its_own(monkeypatch):
    Path("site").mkdir()
    Path("site/ours.json").write_text(
        '{"sampling": {"enabled": true, "frequency_hz": {"value": 9}}}'
    )
    monkeypatch.setenv("ROCPROFSYS_PRESET_DIR", "site")
    names = [line.split()[0] for line in call("run", "--list-presets").stdout.splitlines()]
    assert (len(names), names[-1]) == (12, "ours")
    for name in names:
        call("sample", f"--preset={name}", "--", "true")
    assert "ROCPROFSYS_SAMPLING_FREQ = 9\n" in call("run", "--explain=ours").stdout
    assert "the nearest is balanced" in call("run", "--explain=balance", status=2).stderr
    call("run", "--trace-hpc", "--export-config=own.json")
    assert given("--preset=own.json") == given("--trace-hpc")


def test_help_on_a_topic():
    text = call("run", "--help=sampling").stdout
    assert ("--sampling-freq" in text, "--use-mpip" in text) == (True, False)


def test_the_program_gets_what_flags_and_settings_say(monkeypatch):
    monkeypatch.setenv("HSA_ENABLE_INTERRUPT", "1")
    flags = ["--hsa-interrupt", "0", "--log-file", "logs/%tag%"]
    result = call("run", *flags, "--", "printenv", "HSA_ENABLE_INTERRUPT")
    assert (result.stdout, Path("logs/printenv").read_text()) == ("0\n", result.stderr)
    assert call("run", "--enabled", "off", "--", "printenv", "LD_PRELOAD", status=1).stdout == ""


def test_ci_makes_an_open_region_a_failure():
    Path("open.c").write_text('#include <rocsys.h>\nint main(void) { rocsys_push_region("open"); }')
    program = build_linked(Path("open.c").absolute())
    call("run", "--", program)
    assert "CI is on" in call("run", "--ci", "--", program, status=1).stderr


def test_ci_lets_cut_stacks_pass():
    flags = ["--ci", "--sampling-wait", "0"]
    result = call("sample", *flags, "--", build("sampled.c", "-g"), "bottomless")
    assert "stacks-cut" in result.stderr


@pytest.mark.parametrize(
    ("trap", "ending"), [("-", signal.SIGQUIT), ("''", signal.SIGKILL)], ids=["heard", "ignored"]
)
@pytest.mark.long(but=["ignored"])
def test_ci_timeout_ends_a_program_that_hangs(trap, ending):
    shell = ["sh", "-c", f'trap {trap} QUIT; exec "$@"', "sh"]
    flags = ["--ci", "--ci-timeout", "1"]
    hung = instrument(build("endings.c"), "wait", "100", flags=flags, launcher=shell)
    assert (hung.status, hung.totals["leaf"], hung.totals["end"]) == (-ending, 100, 1)
    assert "ran past CI_TIMEOUT" in hung.stderr


@pytest.mark.parametrize(("action", "status"), [(":", -signal.SIGKILL), ("exit 0", 1)])
@pytest.mark.long(but=["exit 0-1"])
def test_ci_timeout_fails_a_program_that_handles_the_signal(action, status):
    script = f"trap '{action}' QUIT; while :; do sleep 0.1; done"
    call("run", "--ci", "--ci-timeout", "1", "--", "sh", "-c", script, status=status)


def test_ci_timeout_needs_ci():
    assert "CI is off" in call("run", "--ci-timeout", "0.01", "--", "sleep", "0.1").stderr
    environment = {**os.environ, "ROCPROFSYS_CI_TIMEOUT": "0.01"}
    assert "CI is off" in call("causal", "--", "sleep", "0.1", env=environment).stderr


@pytest.fixture
def two():
    two = sorted(os.sched_getaffinity(0))[:2]
    if len(two) < 2:
        pytest.skip("it takes two CPUs")
    return two


def places(two, *flags, arguments=()):
    words = ["taskset", "--cpu-list", ",".join(map(str, two)), build("affinity.c"), *arguments]
    return sorted(map(int, call("run", *flags, "--", *words).stdout.split()))


def test_cpu_affinity_spreads_all_threads_but_the_first(two):
    assert places(two, "--cpu-affinity") == [-1, two[0], two[1], two[1]]
    assert places(two) == 4 * [-1]


def test_cpu_affinity_leaves_a_program_that_binds_its_threads(two):
    assert places(two, "--cpu-affinity", arguments=[str(two[0])]) == [-1, *3 * two[:1]]


def test_cpu_affinity_leaves_ranks_to_the_launcher(two):
    words = ["run", "--cpu-affinity", "--", build("affinity.c")]
    result = OPEN_MPI.alone(2, "--bind-to", "none", ROCSYS, *words)
    assert result.stdout.split() == 8 * ["-1"]
    assert "ignoring CPU_AFFINITY" in result.stderr


def test_a_launcher_is_left_alone():
    result = call("run", "-l", "^true$", "-o", "out", "--", "env", "A=1", "true")
    assert [it["command"] for it in Scenario("out", result).summary["processes"]] == [["true"]]


def test_ranks_get_the_config_of_a_launch_from_outside():
    Path("a.cfg").write_text("profile = on\ntmpdir = x")
    words = [*OPEN_MPI.launcher(2), "-wdir", "/", OPEN_MPI.build(), "counts"]
    result = call("run", "-c", "a.cfg", "-o", "out", "--", *words)
    assert result.stderr.count("ignoring TMPDIR") == 1
    assert {"perfetto-trace-1.proto", "wall_clock-1.txt"} < {
        it.name for it in Path("out").rglob("*")
    }


def test_upstreams_selection():
    program = build("compat.c", "-g")
    assert selected(program) == set()
    told = call("instrument", "-m", "nosuch", "--", program, "callers").stderr
    assert ("is called 'nosuch'" in told, "no function is selected" in told) == (True, True)
    assert {"fib", "inner"} & selected(program, "-i", "15") == {"fib"}
    assert selected(program, "-I", "^inner$", "^main$") == {"inner"}
    assert selected(program, "-I", "^inner$", "^main$", "-m", "inner") == {"main"}
    assert "run" in selected(program, "--min-instructions-loop", "8")
    assert {"inner", "outer"} & selected(
        program, "-i", "0", "--instruction-exclude", "call"
    ) == set()
    assert {"inner", "outer"} < selected(program, "-i", "0", "--instruction-exclude", "cpuid")
    library = build("library.c", "-shared", "-fPIC")
    assert selected(library, "-i", "0") < selected(
        library, "-i", "0", "--linkage", "weak", "global"
    )


@pytest.mark.parametrize("extension", ["json", "xml"])
def test_the_lists_of_one_run_select_for_the_next(extension):
    program = build("compat.c")
    selected(program, "-R", "^outer_[ab]$", "--print-dir", ".", "--print-format", extension)
    lists = [f"instrumentation/{name}.{extension}" for name in ["instrumented", "excluded"]]
    assert selected(program, "--load-instr", lists[0]) == {"outer_a", "outer_b"}
    assert selected(program, "-i", "0", "--load-instr", lists[1]) == {"outer_a", "outer_b"}
    assert (
        "no list" in call("instrument", "--load-instr", "/dev/null", "--", program, status=2).stderr
    )


def test_the_rare_flags_of_instrument():
    program = build("compat.c")
    flags = [
        "-R",
        "^outer$",
        "-b",
        "5",
        "--dyninst-options",
        "SaveFPR",
        "--dump-info",
        "--mpi",
        "-e",
    ]
    result = call("rocprof-sys", *flags, "--output-path", "out", "-c", f"{program} callers")
    assert Scenario("out", result).totals == {"outer": 17}
    assert "ignoring --batch-size, --dyninst-options" in result.stderr
    shapes = build("shapes.c", PROGRAMS / "shapes.S")
    assert "--error" in call("instrument", "-e", "-I", ".", "--", shapes, status=1).stderr


def test_only_the_selected_regions_are_recorded():
    program = build_linked("compat.c", "-DWITH_USER_API")
    done = launch(
        "R", program, "user", flags=["-i", "0"], settings="SELECTED_REGIONS = run(10) x 1000"
    )
    assert done.totals == {"run(10) x 1000": 1, "fib": 1000}


def test_avail_opens_with_the_machine():
    text = output_of(ROCSYS, "avail")
    level = Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
    assert text.startswith(output_of(ROCSYS, "avail", "--machine"))
    assert f"perf_event_paranoid is {level}." in text
    assert level in re.search(r"^> (.{6})", text, re.MULTILINE)[1]
    result = call("avail")
    assert (result.stdout[0], result.stderr[:12]) == ("|", "This machine")
    assert "marker_api" in call("avail", "--list-domains").stdout.split()
    assert "roctxRangePushA" in call("avail", "--list-operations", "marker_api").stdout.split()


def test_processors_that_do_not_exist_are_left_out():
    result = call("run", "--cpus", "0-4000000000", "--", "true")
    assert result.stderr.count("SAMPLING_CPUS names CPU") == 1


def test_each_file_has_its_line_in_upstreams_order():
    flags = ["--profile", "--trace", "--sampling-wait", "0", "--realtime", "--cputime"]
    told = call("sample", *flags, "--", "perl", "-e", "1 for 1 .. 1e7").stderr
    tables = re.findall(r"Outputting '.*/(sampling_\w+)-\d+\.txt'", told)
    assert tables == ["sampling_percent", "sampling_cpu_clock", "sampling_wall_clock"]
    words = [*OPEN_MPI.launcher(2), OPEN_MPI.build(), "counts"]
    told = call("run", "--profile", "--trace", "--", *words).stderr
    assert re.search(r"perfetto-trace-1\.proto'.*/wall_clock-1\.txt'", told, re.DOTALL)
    assert "more files" not in told


@pytest.mark.parametrize(
    ("flags", "pattern"),
    [
        (["--all", "--csv"], r"HARDWARE COUNTER,DEVICE,AVAILABLE,DESCRIPTION,"),
        (["--list-keys"], r"Output Keys:\n.*%argv%"),
        (["--list-keys", "--markdown"], r"`%argv%`"),
        (["--list-categories"], r" component::.* hw_counters::.* settings::"),
    ],
    ids=str,
)
def test_the_tables_of_avail_have_upstreams_headings(flags, pattern):
    assert re.search(pattern, call("avail", *flags).stdout, re.DOTALL)


def test_the_verbs_of_upstreams_rocsys():
    program = build("thirds.c", "-g")
    output_of(ROCSYS, "profile", "-o", "profiled", "--output-format", "pftrace", "--", program)
    assert Outputs("profiled").file("perfetto-trace-*.pftrace").stat().st_size > 0
    output_of(ROCSYS, "instrument", "./thirds")
    assert Outputs("rocsys-thirds-output").totals["main"] == 1
    output_of(ROCSYS, "rewrite", "./thirds")
    assert run(ROCSYS, "rewrite", "./thirds", "-o", "misplaced").returncode == 2
    output_of(ROCSYS, "rewrite", "-o", "named", "--", "./thirds")
    assert sorted(it.name for it in Path().iterdir() if it.is_file()) == [
        "named",
        "thirds",
        "thirds.inst",
    ]


@pytest.mark.parametrize(
    "words", [["--dry-run"], ["profile", "--dry-run"], ["--dry-run", "sample"]], ids=str
)
def test_a_dry_run_shows_the_settings_and_runs_nothing(words):
    shown = output_of(
        ROCSYS, *words, "--trace-max-slices", "7", "--", "touch", "ran", "--password=hush"
    )
    assert shown.startswith(
        "Would run: rocsys sample --trace-max-slices 7 -- touch ran --password="
    )
    assert "hush" not in shown
    assert "ROCSYS_TRACE_MAX_SLICES=7" in shown
    assert list(Path().iterdir()) == []
