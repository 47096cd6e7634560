"""Every thread is traced, however many there are and however they end."""

import os

import pytest
from harness import TIME_ALL, build, by_name, trace, tree

TRACKS = "SELECT count(DISTINCT track_id) AS n FROM slice WHERE name = 'leaf'"


def calls_of(threads, leaves):
    """Those of threads.c."""
    return tree(f"""
        main 1
          pthread_create {threads}
          pthread_join {threads}
        work {threads}
          leaf {leaves}
          pthread_barrier_wait {threads}
    """)


def test_threads_that_exit_or_are_cancelled(toolchain):
    assert trace(build("thread_exit.c", toolchain=toolchain)).calls() == tree("""
        main 1
          pthread_create 2
          pthread_join 2
          leave 1
        exits 1
          leave 1
        destructor 1
        is_cancelled 1
          wait_for_ever 1
          cleanup 1
    """)


@pytest.mark.parametrize(("waves", "size"), [(5000, 1), (1, 5000)], ids=["in turn", "at once"])
@pytest.mark.long(but=["at once"])
def test_five_thousand_threads(waves, size):
    traced = trace(build("threads.c"), str(waves), str(size), "1")
    # Hatchet would take most of a minute over so many threads.
    calls = calls_of(5000, 5000)
    assert (traced.timeline_calls(), traced.totals) == (calls, by_name(calls))
    assert traced.query(TRACKS) == [[{"n": 5000}]]


def test_busy_threads_lose_nothing():
    traced = trace(build("threads.c"), "1", "4", "250000", flags=TIME_ALL)
    assert traced.calls() == calls_of(4, 1_000_000)
    frame = traced.hatchet().dataframe
    assert sorted(frame[frame["name"] == "leaf"]["count"]) == [0] + [250000] * 4


def test_one_processor_is_enough():
    one = {min(os.sched_getaffinity(0))}
    traced = trace(
        build("threads.c"), "1", "3", "100000", preexec_fn=lambda: os.sched_setaffinity(0, one)
    )
    assert traced.totals == by_name(calls_of(3, 300_000))
