"""`rocsys attach` and `rocsys instrument -p`, on processes that the tests start."""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import PROGRAMS, ROCSYS, Outputs, build, output_of, record, rewrite, run, trace
from ordinary_user import NOBODY
from sampling import stacks, within

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
# The others were called before an attach.
JOB = ["-MR", r"workload\.c$"]


def build_server(*flags):
    return build("server.c", PROGRAMS / "workload.c", "-Dmain=job", "-g", *flags)


@pytest.fixture
def program():
    return build_server()


class Server(subprocess.Popen):
    def answer(self):
        return "".join(iter(lambda: self.stdout.readline() or "ready\n", "ready\n"))

    def ask(self):
        self.stdin.write("\n")
        return self.answer()

    def changed_code(self):
        """The files whose code differs in memory."""
        maps = Path(f"/proc/{self.pid}/maps").read_text()
        changed = set()
        with open(f"/proc/{self.pid}/mem", "rb") as memory:
            for *numbers, path in re.findall(r"(?m)^(\w+)-(\w+) r-xp (\w+) .* (/\S+)$", maps):
                start, end, offset = (int(number, 16) for number in numbers)
                code = Path(path).read_bytes()[offset:][: end - start]
                if os.pread(memory.fileno(), len(code), start) != code:
                    changed.add(Path(path).name)
        return changed


@contextmanager
def serving(*command, **options):
    """The program must end well once its input does."""
    with Server(command, **PIPES, **options) as server:
        try:
            server.answer()
            yield server
            server.stdin.close()
            assert server.wait(60) == 0
        finally:
            server.kill()


def wait_for_cpu_time(pid, seconds):
    def spent():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    end = spent() + seconds
    while spent() < end:
        time.sleep(0.01)


def attach_command(server, *flags, verb="attach"):
    directory = f"output-{len(list(Path().glob('output-*')))}"
    Path(directory).mkdir()
    return [ROCSYS, verb, "-p", str(server.pid), "--output-path", directory, *flags], directory


@contextmanager
def attached(server, *flags, verb="attach", ending=None):
    """Gives the outputs, which are there afterwards. Detaches at Enter, or with a signal."""
    words, directory = attach_command(server, *flags, verb=verb)
    with subprocess.Popen(words, stderr=subprocess.PIPE, **PIPES) as rocsys:
        try:
            assert any("rocsys: attached to" in line for line in rocsys.stderr)
            yield Outputs(directory)
        finally:
            rocsys.send_signal(ending) if ending else rocsys.stdin.write("\n")
            said = rocsys.communicate(timeout=60)[1]
        assert rocsys.returncode == (-ending if ending == signal.SIGKILL else 0), said


@pytest.mark.parametrize("loops", [[], ["-l"]], ids=["functions", "loops"])
def test_launched_rewritten_and_attached_give_the_same_tree(program, loops):
    flags = [*JOB, *loops]
    launched = trace(program, "jobs", flags=flags, input="\n\n")
    calls = launched.calls()
    assert calls.total() > 10_000
    assert record(rewrite(program, *flags), "jobs", input="\n\n").calls() == calls
    with serving(program, "jobs") as server, attached(server, *flags) as outputs:
        assert f"ready\n{server.ask()}ready\n{server.ask()}ready\n" == launched.stdout
    assert (outputs.calls(), outputs.summary["losses"]) == (calls, {})


def test_each_way_of_detaching_restores_the_code_for_the_next_attach(program):
    ways = [("attach", None), ("attach", signal.SIGINT), ("instrument", signal.SIGTERM)]
    with serving(program, "jobs") as server:
        for jobs, (verb, ending) in enumerate(ways, 1):
            with attached(server, verb=verb, ending=ending) as outputs:
                assert "server" in server.changed_code()
                assert all(server.ask() for _ in range(jobs))
            assert server.changed_code() == set()
            assert server.ask()
            assert (outputs.totals["job"], outputs.summary["losses"]) == (jobs, {})


@pytest.mark.long
def test_two_hundred_attaches_to_a_busy_program(program):
    with serving(program, "busy") as server:
        for turn in range(200):
            flags = ["-d", "0.005", "--max-overhead", str(turn % 2), "--trace", "off"]
            words, directory = attach_command(server, *flags)
            output_of(*words)
            assert Outputs(directory).summary["losses"] == {}
        with attached(server) as outputs:
            wait_for_cpu_time(server.pid, 0.05)
        assert outputs.totals["add"] > 0
        assert server.changed_code() == set()


def test_blocked_system_calls_carry_on(program):
    with serving(program, "blocked") as server:
        for _ in range(5):
            with attached(server) as outputs:
                server.ask()
            assert outputs.totals["fibonacci"] > 0
            assert outputs.totals["add"] == 100


def test_the_program_outlives_rocsys_whenever_that_is_killed(program):
    with serving(program, "busy") as server:
        for delay_ms in range(0, 60, 2):
            words, _ = attach_command(server, "--max-overhead", "1")
            with subprocess.Popen(words, stderr=subprocess.DEVNULL, **PIPES) as rocsys:
                time.sleep(delay_ms / 1000)
                rocsys.kill()
            server.ask()
        with attached(server, ending=signal.SIGKILL):
            server.ask()
        assert "server" in server.changed_code()
        words, directory = attach_command(server, "-d", "0.05", "--trace", "off")
        output_of(*words)
        assert Outputs(directory).totals["add"] > 0
        assert server.changed_code() == set()


def test_children_of_an_attached_program_are_recorded(program):
    with serving(program, "jobs_in_children") as server:
        with attached(server, *JOB) as outputs:
            assert server.ask().endswith("spawned\n")
        assert server.ask().endswith("spawned\n")
    assert outputs.totals["job"] == 1
    assert outputs.processes[-1].command == ["/bin/echo", "spawned"]


def test_the_end_of_the_program_ends_the_attach(program):
    with serving(program, "jobs") as server:
        words, directory = attach_command(server, verb="instrument")
        rocsys = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        assert any("attached to" in line for line in rocsys.stderr)
        server.ask()
    rocsys.communicate(timeout=60)
    assert (rocsys.returncode, Outputs(directory).totals["job"]) == (0, 1)


def test_a_running_program_is_sampled_and_left_unchanged(program, perf):
    with serving(program, "busy") as server, attached(server, "-M", "sampling") as outputs:
        time.sleep(0.5)
        assert server.changed_code() == set()
    amounts = stacks(outputs)
    assert within(amounts, "rounds", "one_round") > 0.3 * amounts.total() > 0


def test_a_program_whose_file_is_gone(program):
    with serving(program, "jobs") as server:
        program.unlink()
        with attached(server) as outputs:
            server.ask()
    assert outputs.totals["job"] == 1


def test_root_attaches_to_another_users_program(program, as_root):
    with open(program, "rb") as file:
        options = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "pass_fds": [file.fileno()]}
        with (
            serving(f"/proc/self/fd/{file.fileno()}", "jobs", **options) as server,
            attached(server) as outputs,
        ):
            server.ask()
    assert outputs.totals["job"] == 1


def refusal(server, *launcher):
    result = run(*launcher, *attach_command(server, "-d", "0")[0])
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def test_a_refused_ptrace_is_named_with_its_remedy(program):
    with serving(program, "jobs") as server:
        said = refusal(server, build("refusing.c"), "ptrace")
        assert server.ask()
    assert all(word in said for word in ("ptrace", "seccomp"))
    assert "sudo" not in said


def test_a_process_that_has_ended(program):
    with serving(program, "jobs") as server:
        pass
    assert f"no process {server.pid}" in refusal(server)


def test_a_second_attach_at_once_is_refused_and_spares_the_first(program):
    with serving(program, "jobs") as server, attached(server) as outputs:
        assert "another rocsys" in refusal(server)
        server.ask()
    assert outputs.totals["job"] == 1


def test_a_rewritten_program_is_refused_with_the_remedy(program):
    with serving(rewrite(program), "jobs") as server:
        assert "rocsys run" in refusal(server)
