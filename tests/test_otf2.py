"""OTF2, as the reference library's `otf2-print` reads it."""

import re
from collections import Counter, defaultdict

import gpus
from harness import TIME_ALL, build, instrument, run
from parallel import OPEN_MPI

FORMAT = ["--output-format", "otf2"]
EVENT = re.compile(r"^([A-Z_]+) +(\d+) +(\d+)  (.*)$", re.MULTILINE)


def printed(outputs, *flags):
    result = run("otf2-print", "-Werror", *flags, outputs.file("trace*.otf2"))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def events(outputs):
    """By location. Their regions nest, and their times do not fall."""
    by_location, open_regions = defaultdict(list), defaultdict(list)
    for kind, location, time, details in EVENT.findall(printed(outputs)):
        by_location[location].append((kind, int(time), details))
        if kind == "ENTER":
            open_regions[location].append(details)
        elif kind == "LEAVE":
            assert open_regions[location].pop() == details
        else:
            assert '"MPI_' in open_regions[location][-1]
    assert not any(open_regions.values())
    return by_location


def entries(by_location):
    details = [it[2] for own in by_location.values() for it in own if it[0] == "ENTER"]
    return Counter(it.split('"')[1] for it in details)


def test_every_call_of_every_thread_is_there():
    traced = instrument(build("threads.c"), flags=[*FORMAT, *TIME_ALL])
    assert entries(events(traced)) == traced.totals
    assert "CPU_THREAD" in printed(traced, "-G")


def test_a_trace_of_many_chunks_is_read_to_its_end(tmp_path):
    (tmp_path / "many.c").write_text("""
        __attribute__((noinline, weak)) int step(int at) { return at * at % 7 + at / 3; }
        int main(void) { int sum = 0; for (int at = 0; at < 120000; at++) sum += step(at); }
    """)
    traced = instrument(build(tmp_path / "many.c"), flags=[*FORMAT, *TIME_ALL])
    assert traced.file("0.evt").stat().st_size > 2 << 20
    assert entries(events(traced))["step"] == 120_000


def test_a_jobs_messages_have_both_ends_and_its_ranks_share_their_regions():
    job = OPEN_MPI.record(2, OPEN_MPI.build(), "ping-pong", "50", flags=FORMAT).succeeded()
    by_location = events(job)
    assert entries(by_location) == job.totals

    def ends(kind):
        found = defaultdict(list)
        for rank in "01":
            for _, time, details in (it for it in by_location[rank] if it[0] == kind):
                peer, rest = re.match(r"\w+: (\d+) .*?, (Communicator.*)", details).groups()
                found[(rank, peer, rest) if kind == "MPI_SEND" else (peer, rank, rest)].append(time)
        return found

    sends, receives = ends("MPI_SEND"), ends("MPI_RECV")
    pairs = [it for key in sends for it in zip(sends[key], receives[key], strict=True)]
    assert len(pairs) == job.summary["job"]["messages"]["matched"] > 0
    assert all(sent < received for sent, received in pairs)
    assert printed(job, "-G").count('Name: "MPI_Finalize"') == 1
    assert events(job.merge(*FORMAT)) == by_location


def test_samples_and_kernels_have_locations_of_their_own():
    program = gpus.program_for("cuda")
    sampled = instrument(
        program, verb="sample", flags=FORMAT, launcher=["env", "LD_LIBRARY_PATH=."]
    )
    found = entries(events(sampled))
    assert (found["solve"], found["prepare"] > 0) == (3, True)
    assert "ACCELERATOR_STREAM" in printed(sampled, "-G")
