"""The short help, and the diagnostic log."""

import re
import shutil

import pytest
from harness import ROCSYS, build, instrument, output_of, record, run
from parallel import MPICH

VERBS = [
    "run",
    "sample",
    "instrument",
    "attach",
    "python",
    "causal",
    "report",
    "merge",
    "scale",
    "roofline",
    "annotate",
    "stat",
    "diff",
    "avail",
    "install",
]
TWO_SCREENS = 100
TOPICS = """all preset general tracing profiling sampling process counters backend debug misc
    gpu cpu rocm parallel"""


def log_of(stderr):
    return re.findall(r"(?m)^rocsys: \[\S+:\d+(?: rank (\d+))? \d+\.\d{3}s\] (.*)$", stderr)


@pytest.mark.parametrize("verb", VERBS)
def test_the_short_help_fits_on_two_screens(verb):
    short = output_of(ROCSYS, verb, "-h", env={"COLUMNS": "100"})
    assert short.count("\n") <= TWO_SCREENS
    assert "--timing-precision" not in short


def test_the_long_help_has_the_settings():
    assert "--timing-precision" in output_of(ROCSYS, "run", "--help")


def test_an_unknown_topic_of_help_is_refused():
    result = run(ROCSYS, "run", "--help=nope")
    assert (result.returncode, result.stdout) == (2, "")
    assert "no flag here is about 'nope'" in result.stderr


@pytest.mark.parametrize("verb", ["run", "sample"])
def test_each_of_upstreams_topics_has_help(verb):
    for topic in TOPICS.split():
        assert "--" in output_of(ROCSYS, verb, f"--help={topic}")


def test_the_log_tells_of_the_machine_and_of_each_step_but_of_no_secret():
    shutil.copy(build("cold.c", "-static"), "static")
    flags = ["-v", "-S"]
    recorded = record("sh", "-c", "./static; true", "--password=hunter2", flags=flags)
    log = "\n".join(line for _, line in log_of(recorded.stderr))
    steps = [
        r"on Linux \S+, glibc \d",
        r"limits: open files \d+",
        r"perf_event_paranoid -?\d",
        r"started \S*sh as pid \d+",
        r"sampling pid \d+ with \w+",
        r"static \(pid \d+\) is not traced: .*static",
        r"the program has ended \(exit status: 0\)",
    ]
    assert re.search(".*".join(steps), log, re.DOTALL), log
    assert "hunter2" not in log
    assert log_of(record("true").stderr) == []


def test_each_rank_says_which_it_is():
    job = MPICH.record(2, MPICH.build(), flags=["-v"])
    assert {rank for rank, line in log_of(job.stderr) if "has joined job" in line} == {"0", "1"}


def test_one_further_pass_serves_all_that_need_it():
    flags = ["-v", "--trace-max-slices", "5", "--output-format", "proto rocpd folded pprof"]
    traced = instrument(build("recursion.c"), flags=flags)
    again = [line for _, line in log_of(traced.stderr) if line.startswith("reading the recording")]
    assert again == ["reading the recording again, for the timeline and rocpd"]
    assert all(traced.file(it).stat().st_size for it in ("*.db", "*.folded", "*.pb.gz", "*.proto"))


def test_the_flag_for_the_log_may_stand_before_a_directory():
    directory = instrument(build("recursion.c")).directory
    reported = run(ROCSYS, "report", "-v", directory, "--view", "flat")
    assert "fibonacci" in reported.stdout
    assert log_of(reported.stderr)


@pytest.mark.parametrize(("word", "place"), [("absent", "in PATH"), ("./absent", "from /")])
def test_a_missing_program_is_named_with_the_place_of_the_search(word, place):
    assert f"cannot find the program '{word}' {place}" in run(ROCSYS, "run", "--", word).stderr
