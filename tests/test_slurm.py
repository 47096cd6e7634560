"""Jobs on three made-up hosts, under a real Slurm."""

import os
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import ROCSYS, TESTS, Outputs, run
from ordinary_user import NOBODY, STARTED_AS_ROOT, acting_as
from parallel import OPEN_MPI, Job

SRUN = ["srun", "--mpi=pmix", "-N3"]


class Cluster:
    def __init__(self, directory, head):
        variables = [f"SLURM_CONF={directory}/slurm.conf", "OMPI_MCA_btl=self,tcp", "SHELL=/bin/sh"]
        user = ["--setuid", str(NOBODY.pw_uid), "--setgid", str(NOBODY.pw_gid)]
        self.prefix = ["nsenter", "--all", "--target", head, *user]
        self.suffix = ["env", *variables]

    def words(self, *command):
        return [*self.prefix, f"--wdns={Path.cwd()}", *self.suffix, *command]

    def run(self, *command):
        return run(*self.words(*command))

    def batch(self, script, *flags):
        result = self.run("sbatch", "--parsable", "-o", "%j.out", *flags, "--wrap", script)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def await_end(self, job):
        until(lambda: not self.run("squeue", "--noheader", "--jobs", job).stdout)


def until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def started_cluster():
    if not STARTED_AS_ROOT:
        pytest.skip("only root can make up a cluster")
    with acting_as(0, 0):
        directory = tempfile.TemporaryDirectory()
        os.chmod(directory.name, 0o755)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        maker = subprocess.Popen([TESTS / "tools" / "cluster", directory.name], **pipes)
    try:
        is_ready = maker.stdout.readline() == "ready\n"
        if not is_ready and maker.wait() == 77:
            pytest.skip("namespaces are refused, so no cluster can be made up")
        assert is_ready
        children = Path(f"/proc/{maker.pid}/task/{maker.pid}/children")
        yield Cluster(directory.name, children.read_text().strip())
    finally:
        maker.stdin.close()
        maker.wait()
        with acting_as(0, 0):
            directory.cleanup()


@pytest.fixture
def program():
    return OPEN_MPI.build()


@pytest.fixture
def cluster(started_cluster, program, as_root):
    """Only root may enter it. The jobs there are those of an ordinary user."""
    return started_cluster


def jobs_in(directory):
    summaries = sorted(Path(directory).rglob("summary.json"))
    return [Job(summary.parent, run("true")).succeeded() for summary in summaries]


def line(*words):
    return shlex.join(map(str, words))


def test_ranks_on_three_hosts_get_one_timeline(cluster, program):
    inside = [*SRUN, ROCSYS, "-o", "inside", "--", program, "kinds"]
    outside = [ROCSYS, "-o", "outside", "--", *SRUN, program, "kinds"]
    for directory, command in [("inside", inside), ("outside", outside)]:
        job = Job(Path(directory), cluster.run(*command)).succeeded()
        ranks = job.summary["job"]["ranks"]
        assert [it["host"] for it in ranks] == ["pe1", "pe2", "pe3"]
        assert [it["clock_offset_ns"] / 1e9 for it in ranks] == pytest.approx(
            [0, -3000, -8000], abs=0.01
        )
        assert len(job.flows()) == 18
        assert job.stderr.count("(3 ranks)") == 1


def test_a_batch_script_is_no_rank_and_each_step_is_a_job(cluster, program):
    step = line(*SRUN, ROCSYS, "run", "-o", "steps", "--", program, "counts")
    serial = line(ROCSYS, "run", "-o", "serial", "--", "true")
    cluster.await_end(cluster.batch(f"{serial}; {step}; {step}", "-N3"))
    assert "job" not in Outputs("serial").summary
    assert [len(job.summary["job"]["ranks"]) for job in jobs_in("steps")] == [3, 3]


def test_the_tasks_of_an_array_keep_apart_in_one_directory(cluster, program):
    step = line(ROCSYS, "run", "--", *SRUN[:2], program, "ping-pong")
    cluster.await_end(cluster.batch(f"{step} $SLURM_ARRAY_TASK_ID", "-N2", "--array", "1-3"))
    assert sorted(job.totals["MPI_Send"] for job in jobs_in(".")) == [2, 4, 6]


def test_two_jobs_at_once_keep_apart(cluster, program):
    command = [*SRUN[:2], "-N2", ROCSYS, "run", "--", program, "ping-pong"]
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda count: cluster.run(*command, count), ["10", "20"]))
    assert [it.returncode for it in results] == [0, 0]
    assert sorted(len(job.flows()) for job in jobs_in(".")) == [20, 40]


def test_the_shell_of_srun_pty_is_no_rank(cluster, program):
    commands = [
        line(ROCSYS, "run", "-o", "serial", "--", "true"),
        line(ROCSYS, "run", "-o", "outside", "--", *SRUN, "--overlap", program, "counts"),
        line(*SRUN, "--overlap", ROCSYS, "run", "-o", "inside", "--", program, "counts"),
    ]
    shell = line("srun", "-N3", "--pty", "bash", "--norc", "-i")
    Path("typed").write_text("\n".join(commands))
    result = run(
        *cluster.words(
            "script", "-qec", f"{shell} -c '[ $SLURM_PROCID != 0 ] || . ./typed'", "/dev/null"
        )
    )
    assert result.returncode == 0, result.stdout
    assert "job" not in Outputs("serial").summary
    for directory in ["outside", "inside"]:
        (job,) = jobs_in(directory)
        assert job.count("MPI_Finalize") == {0: 1, 1: 1, 2: 1}


@pytest.mark.parametrize(
    ("command", "cause"),
    [("scancel {}", "CANCELLED AT"), ("scontrol update JobId={} EndTime=now+1", "TIME LIMIT")],
    ids=["scancel", "time limit"],
)
@pytest.mark.long
def test_a_job_that_slurm_ends_keeps_its_data(cluster, command, cause):
    step = line(
        *SRUN, ROCSYS, "-o", "out", "--", "sh", "-c", "touch $SLURM_PROCID.up; exec sleep 200"
    )
    job = cluster.batch(step, "-N3", "--time", "5")
    until(lambda: len(list(Path().glob("*.up"))) == 3)
    ending = cluster.run(*command.format(job).split())
    assert ending.returncode == 0, ending.stderr
    cluster.await_end(job)
    assert cause in Path(f"{job}.out").read_text()
    ranks = Job(Path("out"), run("true")).merge().summary["job"]["ranks"]
    assert [it["host"] for it in ranks] == ["pe1", "pe2", "pe3"]
