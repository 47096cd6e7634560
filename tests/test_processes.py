"""A program finds its surroundings as they were."""

import fcntl
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import build, instrument, instrument_command, output_of, trace, tree


@pytest.mark.parametrize("preload", [{}, {"LD_PRELOAD": "libm.so.6"}, {"LD_PRELOAD": ""}])
def test_words_variables_descriptors_signals_and_input_are_unchanged(preload):
    def change_signals():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    words = ["two words", "", "-R", "--", "-MI"]
    with open(os.devnull) as inherited:
        traced = trace(
            build("surroundings.c"),
            *words,
            env={"Z": "first", **preload, "A": "a=b"},
            input="typed\n",
            pass_fds=[inherited.fileno()],
            preexec_fn=change_signals,
        )
        assert f"descriptor {inherited.fileno()}\n" in traced.stdout
    assert traced.stdout.endswith("typed\n")


def test_the_programs_own_symbols_win_over_those_of_well_known_libraries():
    Path("own.c").write_text("int bfd_init() { return 7; } int sqlite3_open() { return 7; }")
    Path("user.c").write_text(
        "int bfd_init(), sqlite3_open(); int main() { return 10 * bfd_init() + sqlite3_open(); }"
    )
    library = build(Path("own.c").absolute(), "-shared", "-fPIC", name="libown.so")
    traced = trace(build(Path("user.c").absolute(), library), flags=["--use-sampling"])
    assert traced.status == 77
    assert traced.totals == {"main": 1, "bfd_init": 1, "sqlite3_open": 1}


def test_the_guest_exports_only_its_wrappers():
    copy = 'cp "$(find /proc/$PPID/fd -lname "*rocsys-guest*")" guest.so'
    assert instrument("sh", "-c", copy).status == 0
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", "guest.so")
    assert exported.split() == [
        "__sysv_signal",
        "_dl_find_object",
        "clone",
        "execl",
        "execle",
        "execlp",
        "execv",
        "execve",
        "execvp",
        "execvpe",
        "fexecve",
        "makecontext",
        "ompt_start_tool",
        "prctl",
        "rocsys_guest_1",
        "rocsys_guest_attach",
        "rocsys_guest_gpu",
        "rocsys_guest_kokkos_1",
        "rocsys_guest_regions",
        "sigaction",
        "sigaltstack",
        "signal",
        "syscall",
        "vfork",
    ]
    needed = [
        line.split()[1]
        for line in output_of("objdump", "-p", "guest.so").splitlines()
        if "NEEDED" in line
    ]
    assert set(needed) <= {"libc.so.6", "libdl.so.2", "ld-linux-x86-64.so.2"}
    # A sanitizer replaces most others, with functions that do not work yet when the guest starts.
    imported = output_of("nm", "--dynamic", "--undefined-only", "--just-symbols", "guest.so")
    # GNU ld lists the other names of `environ` too.
    assert {name.split("@")[0] for name in imported.split()} - {"_environ", "__environ"} == {
        "__register_atfork",
        "__rseq_offset",
        "__rseq_size",
        "dlsym",
        "dlvsym",
        "environ",
    }


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
def test_a_sanitizer_may_be_linked_into_the_program(sanitizer):
    flags = [f"-fsanitize={sanitizer}", f"-static-lib{sanitizer[0]}san"]
    traced = trace(build("endings.c", *flags), "_exit", "100")
    assert (traced.status, traced.totals["leaf"]) == (3, 100)


@pytest.mark.parametrize("variables", [{}, {"LD_PRELOAD": ""}, {"ROCSYS_GUEST_DESCRIPTORS": "x"}])
def test_the_auxiliary_vector_follows_the_environment(variables):
    assert trace(build("odd_calls.c"), "auxiliary-vector", env=variables).stdout == "1\n"


def test_a_bad_pointer_to_a_signal_stack_is_an_error_and_no_crash():
    assert trace(build("odd_calls.c"), "bad-signal-stack").stdout == "-1 1\n"


def test_a_child_that_shares_memory_stays_out_of_the_counts():
    traced = trace(build("odd_calls.c"), "clone")
    assert traced.stdout == "7\n"
    assert traced.calls() == tree("main 1\n  leaf 50000")
    assert "started other processes, which were not traced" in traced.stderr


def test_one_for_which_its_parent_waits_has_counts_of_its_own():
    parent, child = trace(build("odd_calls.c"), "clone-vfork").processes
    assert parent.calls() == tree("main 1\n  leaf 50000")
    assert child.calls() == tree("in_child 1\n  leaf 50000")


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_standard_descriptor_stays_closed(closed):
    script = f"test -e /proc/self/fd/{closed} || exit 7"
    assert trace("sh", "-c", script, preexec_fn=lambda: os.close(closed)).status == 7


def test_the_other_end_of_a_pipe_sees_the_program_close_it():
    (reader, writer), (waits, go_on) = os.pipe(), os.pipe()
    high = fcntl.fcntl(writer, fcntl.F_DUPFD, 100)
    # Within one command, bash would close its saved copy of the input last.
    script = f"exec <&-; exec {high}>&- >&-; read -t 30 -u {waits}"
    words, _ = instrument_command("bash", "-c", script, flags=["-R", "^main$"])
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(words, bufsize=0, pass_fds=[high, waits], **pipes) as rocsys:
        for descriptor in [writer, high, waits]:
            os.close(descriptor)
        assert rocsys.stdout.read() == os.read(reader, 1) == b""
        with pytest.raises(BrokenPipeError):
            rocsys.stdin.write(b"x")
        os.write(go_on, b"\n")
    os.close(reader)
    os.close(go_on)
    assert rocsys.returncode == 0
