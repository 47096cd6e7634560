"""All processes of a launch land in one timeline, each with a profile of its own."""

import os
import signal
import time
from collections import Counter

import pytest
from harness import ROCSYS, Outputs, Toolchain, build, instrument, output_of, rewrite, trace, tree

OWN = ["-MR", "children$"]
CALLS_BY_PROCESS = """
    SELECT pid, slice.name, count() AS calls FROM slice
    JOIN thread_track ON track_id = thread_track.id JOIN thread USING (utid)
    JOIN process USING (upid) WHERE slice.name IN ('leaf', 'in_child') GROUP BY 1, 2
"""


@pytest.fixture
def program():
    return build("children.c")


def commands(outputs):
    return [process["command"] for process in outputs.summary["processes"]]


@pytest.mark.parametrize("how", ["fork", "system-call", "vfork", "posix_spawn"])
@pytest.mark.long(but=["fork", "vfork"])
def test_two_hundred_children_beside_two_busy_threads(program, how):
    traced = instrument(program, how, flags=[*OWN, "-v", "2", "--files-of-all-processes"])
    assert (traced.status, traced.stdout, traced.summary["losses"]) == (0, "200\n", {})
    assert traced.calls() == tree("""
        main 1
          pthread_create 2
          pthread_join 2
          start 200
          is_seven 200
        work 2
          leaf 100000
    """)
    children = traced.summary["processes"][1:]
    assert [child["parent_pid"] for child in children] == 200 * [traced.pid]
    (rows,) = traced.query(CALLS_BY_PROCESS)
    counts = Counter(row["calls"] for row in rows if row["pid"] != traced.pid)
    if how in ("fork", "system-call"):
        assert counts == {40000: 1, 10: 199}
        assert traced.processes[-1].calls() == tree("in_child 10")
    else:
        assert commands(traced)[1:] == 200 * [["sh", "-c", "exit 7"]]


def test_children_can_be_left_out(program):
    traced = trace(program, "fork", flags=["--follow-children", "off"])
    assert len(traced.processes) == 1
    assert "in_child" not in traced.totals
    assert "started other processes, which were not traced" in traced.stderr


def test_exec_goes_on_in_the_new_program_which_sees_nothing_of_it(program):
    traced = trace(program, "exec")
    assert (traced.status, traced.stdout) == (5, "replaced\n")
    assert [command[:2] for command in commands(traced)] == [["sh", "-c"]]
    assert traced.totals["leaf"] == 2
    assert any(name.startswith("dash+0x") for name in traced.totals)


def test_a_script_with_a_pipeline_and_an_emptied_environment():
    program = build("workload.c", "-fno-inline")
    alone = trace(program).calls()
    with open("job.sh", "w") as script:
        script.write("#!/bin/sh\n./workload | sort | wc -w\nenv -i ./workload\n")
    os.chmod("job.sh", 0o755)
    traced = trace("./job.sh", flags=["-MR", "workload$"])
    assert sorted(it[0] for it in commands(traced)[1:]) == [*2 * ["./workload"], "sort", "wc"]
    assert traced.totals["compare"] == 2 * alone["main", "compare"]
    first, second = (it for it in traced.processes if it.command == ["./workload"])
    assert first.calls() == second.profile_calls() == alone

    output_of(ROCSYS, "report", traced.directory, "-o", "again")
    assert Outputs("again").summary == traced.summary


def test_a_rewritten_program_is_recorded_behind_a_wrapper():
    copy = rewrite(build("endings.c"))
    recorded = instrument("sh", "-c", f"{copy} return 30; timeout 60 {copy} _exit 12", verb="run")
    assert (recorded.status, recorded.totals["leaf"]) == (3, 42)


def test_a_static_child_runs_and_is_told_of():
    build("workload.c", "-static", toolchain=Toolchain(is_pie=False))
    traced = trace("sh", "-c", "./workload; ./workload")
    assert "workload ran 2 times and was not traced: it is statically linked" in traced.stderr


def test_a_child_that_waits_for_its_parents_end(program):
    traced = trace(program, "orphan")
    assert traced.stdout == "orphaned\n"
    parent, child = traced.processes
    assert parent.calls() == tree("main 1\n  leaf 1")
    assert child.calls() == tree("in_child 1\nleaf 1")


def test_a_daemon_that_closes_every_descriptor(program):
    parent, daemon = trace(program, "daemon").processes
    assert (parent.calls(), daemon.calls()) == (tree("main 1\n  leaf 1"), tree("in_child 1"))


def test_a_child_that_lives_on_does_not_hold_the_command_up(program):
    start = time.monotonic()
    traced = instrument(program, "lingerer", flags=["--child-timeout", "0.5"])
    assert time.monotonic() - start < 9, "the child sleeps for 10 s"
    parent, child = traced.processes
    os.kill(child.pid, signal.SIGKILL)
    assert traced.status == 0
    assert (parent.calls(), child.calls()) == (tree("main 1\n  leaf 1"), tree("in_child 1"))
    assert "1 process outlived the program" in traced.stderr


def test_pythons_workers_keep_their_arguments():
    with open("workers.py", "w") as script:
        script.write("""
import multiprocessing, subprocess, sys
def work():
    print(sys.argv[1:], flush=True)
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        worker = multiprocessing.get_context(method).Process(target=work)
        worker.start()
        worker.join()
    subprocess.run([sys.executable, "-c", "import sys; print(sys.argv[1:])", *sys.argv[1:]])
""")
    traced = trace("/usr/bin/python3", "workers.py", "a", "b", flags=["-R", "^Py_RunMain$"])
    assert traced.stdout == 3 * "['a', 'b']\n"
    assert traced.totals["Py_RunMain"] >= 3
