"""What a rank takes of its node and of the shared file system, and what it tells."""

import os
import re
import resource
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from harness import build, instrument, instrument_command, run
from parallel import Job

# It starts tasks as Slurm would, each bound to one CPU.
LAUNCH = """
    size=$1; shift; cpus=($CPUS)
    for ((task = 0; task < size; task++)); do
        SLURM_JOB_ID=8 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=$size SLURM_PROCID=$task \\
            taskset -c ${cpus[task % ${#cpus[@]}]} "$@" &
    done
    wait
"""


@pytest.fixture(autouse=True)
def processors(monkeypatch):
    monkeypatch.setenv("CPUS", " ".join(map(str, os.sched_getaffinity(0))))


def launcher(ranks):
    return ["bash", "-c", LAUNCH, "launch", str(ranks)]


def is_event(descriptor):
    with suppress(FileNotFoundError):
        return "perf_event" in os.readlink(descriptor)
    return False


def holdings(collector):
    """Its descriptors of perf events, and its threads."""
    events = filter(is_event, (collector / "fd").iterdir())
    return set(events), set((collector / "task").iterdir())


def needs_of_ranks(ranks, *machine):
    """The perf events, the pinned kilobytes and the threads of each collector, while all run."""
    os.mkfifo(gate := f"gate-{ranks}")
    held = os.open(gate, os.O_RDWR)
    words, directory = instrument_command("sh", "-c", f"echo $PPID; read _ <{gate}", verb="sample")
    limited = lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))  # noqa: E731
    with open(f"{gate}.log", "w+") as log:
        # So many would starve the tests beside this one.
        command = ["nice", "-n", "19", *machine, *launcher(ranks), *words]
        job = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, preexec_fn=limited)
        needs = []
        try:
            collectors = [Path(f"/proc/{int(job.stdout.readline())}") for _ in range(ranks)]
            # Some threads of a collector start after the program. What it has only while it starts
            # is not there at both looks.
            time.sleep(1)
            first = list(map(holdings, collectors))
            time.sleep(1)
            for collector, before in zip(collectors, first, strict=True):
                events, threads = map(set.intersection, before, holdings(collector))
                pinned = re.search(r"VmPin:\s+(\d+)", (collector / "status").read_text())[1]
                needs.append((len(events), int(pinned), len(threads)))
        finally:
            os.write(held, b"\n" * ranks)
            job.wait(timeout=240)
            os.close(held)
        log.seek(0)
        return needs, Job(
            directory, subprocess.CompletedProcess(command, job.returncode, "", log.read())
        )


@pytest.mark.long
def test_a_rank_of_a_large_node_needs_no_more_than_one_of_a_small_node(perf):
    Path("online").write_text("0-255\n")
    script = """
        mount --bind online /sys/devices/system/cpu/online &&
            exec setpriv --ambient-caps=-all --inh-caps=-all "$@"
    """
    large = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", script, "node"]
    if run(*large, "true").returncode != 0:
        pytest.skip("namespaces are refused, so no node can be made up")
    few, _ = needs_of_ranks(2)
    many, job = needs_of_ranks(128, *large)
    assert {events for events, _, _ in many} == {events for events, _, _ in few} != {0}
    assert max(pinned for _, pinned, _ in many) <= 8192
    assert max(threads for _, _, threads in many) <= max(threads for _, _, threads in few)
    assert len(job.summary["job"]["ranks"]) == 128
    assert "rocsys: " not in job.stderr.replace("rocsys: sh (128 ranks)", "")


def test_a_collector_stays_on_the_processors_of_its_rank():
    script = "grep -h Cpus_allowed_list /proc/$$/status /proc/$PPID/task/*/status | sort -u"
    words, _ = instrument_command("sh", "-c", script, verb="sample")
    assert len(run(*launcher(2), *words).stdout.splitlines()) == 2


def test_a_rank_that_binds_itself_elsewhere_is_sampled_there(perf):
    if len(allowed := sorted(os.sched_getaffinity(0))) < 2:
        pytest.skip("there is only one CPU")
    moved = [
        "taskset",
        "-c",
        str(allowed[1]),
        "perl",
        "-e",
        "$x = 0; do { $x++ for 1 .. 1e5 } until times > 0.9",
    ]
    flags, first = ["--sampling-backend", "perf"], ["taskset", "-c", str(allowed[0])]
    sampled = instrument(*moved, verb="sample", flags=flags, launcher=first)
    functions = sampled.summary["samples"]["functions"]
    assert sum(it["total"] for it in functions if it["name"] == "perl_run") > 0.7e9


def test_a_warning_of_any_rank_is_told_once():
    words, directory = instrument_command("true", verb="run")
    script = '[ $SLURM_PROCID -lt 2 ] || export ROCSYS_SAMPLING_CPUS=9999; exec "$@"'
    job = Job(directory, run(*launcher(5), "sh", "-c", script, "sh", *words)).succeeded()
    assert len(re.findall(r"SAMPLING_CPUS names CPU 9999.*seen in rank [234]", job.stderr)) == 1
    assert job.stderr.count("SAMPLING_CPUS names") == 1


def file_calls(ranks, *command, verb="run"):
    """The rank, the call, whether the name was there, and the name, in the test's directory."""
    log = Path(f"calls-{ranks}").absolute()
    library = build("parallel/file_calls.c", "-shared", "-fPIC")
    words, directory = instrument_command(*command, verb=verb)
    variables = [f"LD_PRELOAD={library}", f"FILE_CALLS={log}", f"HOME={Path.cwd()}"]
    Job(directory, run(*launcher(ranks), "env", *variables, *words)).succeeded()
    calls = [line.split(" ", 3) for line in log.read_text().splitlines()]
    return [tuple(it) for it in calls if it[3].startswith((str(Path.cwd()), "."))]


def test_the_file_operations_of_a_rank_do_not_grow_with_the_job():
    def for_each_rank(ranks):
        calls = file_calls(ranks, "true")
        listed = sum(call == "list" for _, call, _, _ in calls)
        # How often one file is polled depends on the time, and not on the ranks.
        return (len({it for it in calls if it[1] != "list"}) + listed) / ranks

    assert 20 < for_each_rank(64) <= 1.25 * for_each_rank(8)


def test_no_rank_waits_on_a_failed_lookup_or_replaces_a_file_and_one_plans():
    calls = file_calls(8, "perl", "-e", "1", verb="instrument")
    makers = {name: rank for rank, call, _, name in reversed(calls) if call == "create"}
    missed = {(rank, name) for rank, call, found, name in calls if (call, found) == ("look", "0")}
    # NFS would go on telling that rank that the name is missing.
    assert not [
        name for rank, name in missed if "/.rocsys-job" in name and makers.get(name, rank) != rank
    ]
    assert not [it for it in calls if it[1:3] == ("replace", "1") and "/.cache/" in it[3]]
    plans = [it for it in Path(".cache").rglob("*") if it.is_file()]
    drafts = Counter(
        rank
        for rank, call, found, name in calls
        if (call, found) == ("create", "1")
        and Path(name).parent in {it.absolute().parent for it in plans}
    )
    assert 0 < drafts.total() <= len(plans)


def test_jobs_of_intels_launcher_keep_apart():
    """It has nothing of the job in the environment, and only its outermost helper has the port."""
    for helper in ["hydra_bstrap_proxy", "hydra_pmi_proxy"]:
        Path(helper).symlink_to("/bin/bash")
    words, directory = instrument_command("true", verb="run")
    inner = './hydra_pmi_proxy -c \'"$@"; :\' - "${@:2}"; :'
    jobs = []
    for rank in range(2):
        for port in range(2):
            outer = ["./hydra_bstrap_proxy", "-c", inner, "--upstream-port", f"400{port}"]
            rank_of = ["env", f"PMI_RANK={rank}", "PMI_SIZE=2"]
            flags = ["--output-path", directory / f"job-{port}-%rank%"]
            jobs.append(
                subprocess.Popen(
                    [*outer, *rank_of, *words[:2], *flags, *words[4:]],
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
    told = [it.communicate(timeout=120)[1] for it in jobs]
    assert [(told[port] + told[2 + port]).count("(2 ranks)") for port in range(2)] == [1, 1]
