"""The timer, beside perf and in its place, in programs that it could harm."""

import re
from pathlib import Path

import pytest
from harness import ROCSYS, build, output_of, run
from sampling import about, sample, stacks, within


@pytest.fixture
def timer(monkeypatch):
    monkeypatch.setenv("ROCSYS_SAMPLING_BACKEND", "timer")


@pytest.mark.parametrize(
    "scenario",
    [
        "tiny_signal_stack",
        "tiny_fiber",
        "jumps",
        "iso_signal",
        "interrupts_itself",
        "main_ends_first",
        "c11_thread",
        "exec_from_a_thread",
    ],
)
def test_the_program_is_unharmed_and_its_work_is_sampled(scenario, backend):
    program = build("under_a_timer.c", "-Wl,-z,now")
    amounts = stacks(sample(program, scenario))
    assert within(amounts, "work") == about(0.3)
    assert within(amounts, "[unsampled]") < 0.1


@pytest.mark.parametrize("scenario", ["waits_for_the_signal", "filters_its_calls"])
def test_the_timer_leaves_a_program_to_perf_if_it_would_be_in_its_way(scenario, perf):
    amounts = stacks(sample(build("under_a_timer.c"), scenario))
    assert within(amounts, "main", "work") == about(0.3)


def test_on_an_old_kernel_the_timer_expires_only_in_user_mode(perf):
    """There its signal would interrupt a system call, so calls in the kernel get none."""
    program, old = build("under_a_timer.c"), ["setarch", "--uname-2.6"]
    assert sample(program, "shows_its_timers").stdout.split()[-2:] == ["ClockID:", "-4"]
    assert sample(program, "shows_its_timers", launcher=old).stdout.split()[-1] == "-3"


def test_a_sanitized_child_with_options_of_its_own_runs(backend):
    program = build("under_a_timer.c", "-fsanitize=address")
    sampled = sample("sh", "-c", f"ASAN_OPTIONS=detect_leaks=0 {program} c11_thread")
    functions = {it["name"]: it["total"] / 1e9 for it in sampled.summary["samples"]["functions"]}
    assert functions["work"] == about(0.3)


@pytest.mark.long(but=["timer"])
def test_the_time_of_very_short_processes_is_not_lost(backend):
    script = f"for turn in $(seq 400); do {build('short_work.c')}; done; times"
    # A process can be gone before the timer's collector has seen what it had mapped.
    sampled = sample("bash", "-c", script, losses=["stacks-cut"])
    spent = sum(map(float, re.findall(r"m([\d.]+)s", sampled.stdout)))
    assert sampled.summary["samples"]["running"] / 1e9 == about(spent)


def test_ids_from_another_pid_namespace_are_not_taken_for_ours(timer):
    # With the outer namespace, even a fault could reach only this test's own processes.
    namespace = ["unshare", "--map-current-user", "--keep-caps", "--pid", "--fork", "--mount-proc"]
    if run(*namespace, "true").returncode:
        pytest.skip("PID namespaces are refused")
    launcher = [*namespace, "sh", "-c", 'sleep 5 & "$@"', "sh"]
    sampled = sample(
        *namespace, build("under_a_timer.c"), "work", launcher=launcher, losses=["stacks-cut"]
    )
    commands = {it["command"][0] for it in sampled.summary["processes"]}
    assert commands.isdisjoint({"sh", "sleep", str(ROCSYS)})
    assert sampled.summary["samples"]["running"] / 1e9 == about(0.3)
    assert "PID namespace" in sampled.stderr


def test_the_library_exports_only_its_wrappers(monkeypatch, timer):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    library = sample("printenv", "LD_PRELOAD", losses=["stacks-cut"]).stdout.strip()
    assert output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split() == [
        "__asan_default_options",
        "__sysv_signal",
        "dlclose",
        "prctl",
        "pthread_create",
        "pthread_sigmask",
        "rocsys_timer_call_path",
        "sigaction",
        "sigaltstack",
        "signal",
        "sigprocmask",
        "thrd_create",
    ]
