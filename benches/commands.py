"""Whole commands beside their baselines. The commands of a row take turns, and medians are shown.

usage: commands.py ROCSYS [BENCHMARK ...]
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).absolute().parent
MELT = Path("/usr/share/lammps/examples/melt/in.melt")
OUTPUT = Path("output")
CALLS = 5_000_000
TIME_ALL = "--max-overhead 0"
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--use-hwthread-cpus", "-n"]

RECORDER = ["rocsys", "run", "--output-path", str(OUTPUT), "--trace-max-slices", "1000", "--"]

Command = list[str]


def instrument(*command: str, flags: str = "") -> Command:
    return ["rocsys", "instrument", "--output-path", str(OUTPUT), *flags.split(), "--", *command]


def sample(*command: str, flags: str = "") -> Command:
    return ["rocsys", "sample", "--output-path", str(OUTPUT), *flags.split(), "--", *command]


def perf(*command: str, rate: int = 300) -> Command:
    return [*f"perf record -q -F {rate} --call-graph dwarf -o perf.data --".split(), *command]


def run(command: Command) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def seconds(command: Command) -> float:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    # Writing back what an earlier command left is not this one's cost.
    os.sync()
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start


def medians(rounds: int, *commands: Command) -> list[float]:
    for command in commands:
        seconds(command)
    times = [[seconds(command) for command in commands] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def output_file(pattern: str) -> Path:
    (path,) = OUTPUT.rglob(pattern)
    return path


def whole_summary() -> Any:
    """The summary of the last run. A fast run that lost something would not count."""
    summary = json.loads(output_file("summary*.json").read_text())
    if summary["losses"]:
        sys.exit(f"rocsys lost {summary['losses']}")
    return summary


def show(work: str, figure: str, target: str, details: str) -> None:
    print(f"{work:<44} {figure:>12}  target {target:<10} {details}", flush=True)


def five_million_calls() -> None:
    steps = [
        f"record -d {OUTPUT} --no-libcall -P ^leaf$ ./calls {CALLS}",
        f"report -d {OUTPUT}",
        f"dump -d {OUTPUT} --chrome > {OUTPUT}/trace.json",
    ]
    uftrace = ["sh", "-c", " && ".join(f"uftrace {step}" for step in steps)]
    peer, own = medians(3, uftrace, instrument("./calls", str(CALLS), flags=TIME_ALL))
    show("5 million calls / uftrace", f"{own / peer:.3f}", "0.2", f"{own:.2f} s, {peer:.2f} s")
    size = output_file("*.rocsys").stat().st_size / whole_summary()["calls"]["recorded"]
    show("bytes a call in the recording", f"{size:.2f}", "6", "")


def reading() -> None:
    def peak_mib(command: Command) -> float:
        run(["/usr/bin/time", "-f", "%M", "-o", "peak", *command])
        return int(Path("peak").read_text()) / 1024

    run(f"uftrace record -d peer --no-libcall -P ^leaf$ ./calls {CALLS}".split())
    for name, calls in [("short", CALLS), ("long", 10 * CALLS)]:
        seconds(instrument("./calls", str(calls), flags=f"{TIME_ALL} --trace off"))
        duration = whole_summary()["processes"][0]["duration_ns"] / 1e9
        OUTPUT.rename(name)
    short, long = (["rocsys", "report", name, "--view", "flat"] for name in ["short", "long"])
    window = [*long, "--from", f"{0.9 * duration:.6f}", "--to", f"{0.91 * duration:.6f}"]
    peer, own, longer, part = medians(7, ["uftrace", "report", "-d", "peer"], short, long, window)
    show(
        "profile of 5 million calls / uftrace",
        f"{own / peer:.3f}",
        "0.05",
        f"{own:.3f} s, {peer:.2f} s",
    )
    show(
        "10 times the calls",
        f"{longer / own:.1f}",
        "11",
        f"{peak_mib(long):.1f} MiB, {peak_mib(short):.1f} MiB",
    )
    show("a window of 1% / the whole", f"{part / longer:.3f}", "", f"{part:.3f} s")


def melt(duration: float) -> Command:
    """A LAMMPS run of about this many seconds."""
    command = ["lmp", "-in", "in.melt", "-log", "none"]

    def set_steps(steps: int) -> None:
        Path("in.melt").write_text(re.sub(r"(?m)^run\s+\d+", f"run {steps}", MELT.read_text()))

    set_steps(100)
    (short,) = medians(3, command)
    set_steps(600)
    (long,) = medians(3, command)
    set_steps(round(100 + 500 * (duration - short) / (long - short)))
    return command


def lammps() -> None:
    command = melt(2)
    first = instrument(*command, flags="--plan-cache off")
    plain, uncached, cached = medians(11, command, first, instrument(*command))
    summary = whole_summary()
    details = f"{summary['functions']['patched']} functions, {summary['calls']['recorded']} calls"
    for name, own in [("plans cached", cached), ("first run", uncached)]:
        times = f"{own:.2f} s, {plain:.2f} s"
        show(f"LAMMPS, {name} / plain", f"{own / plain:.3f}", "1.10", f"{times}; {details}")


def coverage() -> None:
    for program in ["python3", "sqlite3", "git", "perl", "zstd", "lmp"]:
        seconds(instrument(f"/usr/bin/{program}", flags="--simulate"))
        listed = json.loads(output_file("available.json").read_text())["rocprofsys"]["available"]
        large = [f["heuristics"] for f in listed["module_functions"] if f["num_instructions"] >= 20]
        patched = [f["should_instrument"] for f in large if f["is_selected"]]
        share = f"{statistics.mean(patched):.2%}"
        show(f"patched in {program}", share, "97%", f"of {len(patched)} with 20 instructions")


def start_up() -> None:
    plain, own = medians(41, ["/bin/true"], instrument("/bin/true"))
    show("added to /bin/true", f"{1000 * (own - plain):.1f} ms", "30 ms", "")
    for name in ["rocsys-run", "rocprof-sys-run"]:
        Path(name).symlink_to(shutil.which("rocsys") or "rocsys")
    words = ["--output-path", str(OUTPUT), "--", "/bin/true"]
    own, upstreams = medians(101, ["./rocsys-run", *words], ["./rocprof-sys-run", *words])
    show(
        "a launch under upstream's name / ours",
        f"{upstreams / own:.2f}",
        "1",
        f"{1000 * own:.1f} ms",
    )


def memory() -> None:
    for calls in [CALLS, 10 * CALLS]:
        plain_kib = int(run(["./calls", str(calls)]).split()[1])
        shutil.rmtree(OUTPUT, ignore_errors=True)
        command = instrument("./calls", str(calls), flags=TIME_ALL)
        printed = run(["time", "-f", "%M", "-o", "peak", *command])
        whole_summary()
        added, peak = int(printed.split()[1]) - plain_kib, int(Path("peak").read_text())
        show(f"added to the program, {calls:,} calls", f"{added / 1024:.1f} MiB", "8 MiB", "")
        show(f"the collector, {calls:,} calls", f"{peak / 1024:.1f} MiB", "128 MiB", "")


def large_programs() -> None:
    """The outputs, and the largest process, with the defaults."""
    Path("small.c").write_text("int triple(int x) { return 3 * x; }\n")
    Path("small.rs").write_text('fn main() { println!("hello"); }\n')
    rustc = f"{run(['rustc', '--print', 'sysroot']).strip()}/bin/rustc"
    for name, target, command in [
        ("a line of Python", "5 MB", ["/usr/bin/python3", "-c", "print(1)"]),
        ("the demo", "8 MB", ["lmp", "-in", str(MELT), "-log", "none"]),
        ("clang", "50 MB", ["clang", "-O2", "-c", "small.c"]),
        ("rustc", "50 MB", [rustc, "-O", "small.rs"]),
        ("java", "50 MB", ["java", "-version"]),
        ("2,000 children", "30 MB", ["sh", "-c", "for n in $(seq 2000); do /bin/true; done"]),
    ]:
        (whole,) = medians(1, ["time", "-f", "%M", "-o", "peak", *instrument(*command)])
        sizes = [path.stat().st_size for path in OUTPUT.rglob("*") if path.is_file()]
        summary = json.loads(output_file("summary*.json").read_text())
        ran, peak = summary["processes"][0]["duration_ns"] / 1e9, int(Path("peak").read_text())
        details = f"{len(sizes)} files, {peak / 1024:.0f} MiB; it ran {ran:.2f} s of {whole:.2f} s"
        show(f"outputs of {name}", f"{sum(sizes) / 1e6:.1f} MB", target, details)


def call_heavy() -> None:
    programs = HERE / "programs"
    commands = [
        ["/usr/bin/python3", str(programs / "calls.py")],
        ["/usr/bin/sqlite3", ":memory:", f".read '{programs}/calls.sql'"],
        ["/usr/bin/perl", str(programs / "calls.pl")],
    ]
    for command in commands:
        plain, own = medians(9, command, instrument(*command))
        summary = whole_summary()
        program, overhead = summary["processes"][0]["duration_ns"] / 1e9, summary["overhead"]
        details = f"{own:.2f} s, {plain:.2f} s; in the last run {program:.2f} s for the program, "
        details += f"{summary['calls']['recorded']:,} calls timed, {overhead['counted_calls']:,} "
        details += f"counted, {overhead['percent']:.1f}% estimated"
        show(f"{Path(command[0]).name} by default / plain", f"{own / plain:.3f}", "1.25", details)


def counted_call() -> None:
    """So many calls that the few which are timed do not matter."""
    many, few = ["./calls", "1000000000"], ["./calls", "50000000", "clock"]

    def call_ns(command: Command, calls: str) -> float:
        return int(run(command).split()[0]) / int(calls)

    rounds = [
        (call_ns(many, many[1]), call_ns(instrument(*many), many[1]), call_ns(few, few[1]))
        for _ in range(5)
    ]
    plain, own, clock = map(statistics.median, zip(*rounds, strict=True))
    ratio, details = (
        (own - plain) / (clock - plain),
        f"{own - plain:.2f} ns, {clock - plain:.1f} ns",
    )
    show("added to a counted call / two rdtsc", f"{ratio:.3f}", "0.1", details)


def large_libraries() -> None:
    libraries = Path("/usr/lib/x86_64-linux-gnu")
    for pattern in ["libLLVM-*.so.1", "libclang-cpp.so.*", "libz3.so.4"]:
        library = max(libraries.glob(pattern))
        plan = instrument(str(library), flags="--plan-cache off --simulate")
        rewrite = instrument(str(library), flags=f"--plan-cache off -o {OUTPUT}/copy")
        peer = seconds(["sh", "-c", f"objdump -d {library} > /dev/null"])
        megabytes = library.stat().st_size / 1e6
        for work, own in zip(["plan", "rewrite"], medians(3, plan, rewrite), strict=True):
            details = f"{own:.2f} s, {peer:.1f} s; {1000 * own / megabytes:.1f} ms a megabyte"
            show(f"{work} {library.name} / objdump -d", f"{own / peer:.3f}", "0.05", details)


def attach_pause() -> None:
    """The program has one thread, so the pauses include the loading of the guest."""

    def pauses_ms() -> list[float]:
        shutil.rmtree(OUTPUT, ignore_errors=True)
        with subprocess.Popen(["./pauses"], stdout=subprocess.PIPE, text=True) as program:
            assert program.stdout
            program.stdout.readline()
            flags = f"-p {program.pid} -d 0.01 -o {OUTPUT} --plan-cache off"
            try:
                run(["rocsys", "attach", *flags.split()])
            finally:
                program.terminate()
            return [int(word) / 1e6 for word in program.stdout.read().split()]

    run(["cc", "-O1", str(HERE / "programs" / "pauses.c"), "-o", "pauses"])
    longest, total = map(statistics.median, zip(*(pauses_ms() for _ in range(11)), strict=True))
    work = f"longest pause at attach, {whole_summary()['functions']['patched']:,} functions"
    show(work, f"{longest:.1f} ms", "100 ms", f"{total:.1f} ms in all, with the detach")


def sampled_lammps() -> None:
    command = melt(2)
    plain, peer, own = medians(15, command, perf(*command), sample(*command))
    details = f"{own:.2f} s, {plain:.2f} s; perf record alone {peer / plain:.3f}"
    show("sampled LAMMPS, with reports / plain", f"{own / plain:.3f}", "1.05", details)
    size, peers_size = output_file("*.rocsys").stat().st_size, Path("perf.data").stat().st_size
    details = f"{size // 1000} kB, {peers_size // 1000} kB"
    show("its recording / perf's", f"{size / peers_size:.4f}", "0.02", details)


def slowdown() -> None:
    """From the gaps in a loop that reads the clock. Run times vary by far more than that."""
    for rate, target in [(300, "1%"), (1000, "3%")]:
        commands = [["./gaps"], perf("./gaps", rate=rate), sample("./gaps", flags=f"-f {rate}")]
        commands.append(sample("./gaps", flags=f"-f {rate} --sampling-backend timer"))
        rounds = [[float(run(command)) for command in commands] for _ in range(11)]
        plain, peer, own, timer = map(statistics.median, zip(*rounds, strict=True))
        details = f"perf {peer - plain:.2%}, the timer {timer - plain:.2%}"
        show(f"slowdown at {rate} Hz", f"{own - plain:.2%}", target, details)


def slowdown_with_events() -> None:
    """Without a PMU, the mock of the tests samples each event as CPU time, for both tools."""
    events = ["cycles", "instructions", "branches", "branch-misses"]
    has_pmu = any(Path("/sys/bus/event_source/devices").glob("cpu*"))
    mock = HERE.parent / "tests" / "programs" / "mock_pmu.c"
    run(["cc", "-O2", "-shared", "-fPIC", str(mock), "-o", "mock_pmu.so"])
    before = [] if has_pmu else ["env", f"LD_PRELOAD={Path('mock_pmu.so').absolute()}"]
    program = ["./gaps", "2"]
    # rocsys samples the CPU time too.
    peer = [*before, "perf", "record", "-q", "-o", "perf.data", "-e", "cpu-clock:u"]
    peer += ["-e", f"{{{','.join(events)}}}:u"]
    commands = [program, [*before, *sample(*program, flags="--metrics CLOCK BRANCH")]]
    commands += [[*peer, *program], [*peer, "-F", "300", "--call-graph", "dwarf", *program]]
    rounds = [[float(run(command)) for command in commands] for _ in range(9)]
    plain, own, default, alike = map(statistics.median, zip(*rounds, strict=True))
    details = f"{own - plain:.2%}; perf {default - plain:.2%}"
    details += f", or {alike - plain:.2%} at 300 Hz with stacks"
    work = f"slowdown with four {'' if has_pmu else 'mocked '}events / perf record's"
    show(work, f"{(own - plain) / (default - plain):.2f}", "1", details)


def roots() -> None:
    script = str(HERE.parent / "tests" / "programs" / "busy.py")
    for command in [melt(2), ["/usr/bin/python3", script]]:
        seconds(sample(*command, flags="--cputime 2000"))
        summary = json.loads(output_file("summary*.json").read_text())
        cut, count = summary["losses"].get("stacks-cut", 0), summary["samples"]["count"]
        show(
            f"whole stacks in {Path(command[0]).name}",
            f"{1 - cut / count:.2%}",
            "99%",
            f"of {count}",
        )


def sampling_memory() -> None:
    for duration in [2, 20]:
        seconds(
            ["time", "-f", "%M", "-o", "peak", *sample("./gaps", str(duration), flags="-f 1000")]
        )
        peak = int(Path("peak").read_text())
        show(f"the collector, {duration} s at 1 kHz", f"{peak / 1024:.1f} MiB", "no growth", "")


def clock_ns() -> float:
    """What two `rdtsc` take."""
    plain, clock = (run(["./calls", str(CALLS), *more]) for more in [[], ["clock"]])
    return (int(clock.split()[0]) - int(plain.split()[0])) / CALLS


def added_to_each(program: str, target: str, launcher: Sequence[str] = ()) -> None:
    """For a program that prints what each kind of call takes."""

    def each_ns(command: Command) -> dict[str, float]:
        shutil.rmtree(OUTPUT, ignore_errors=True)
        lines = (line.split(": ") for line in run(command).splitlines())
        return {name: float(ns) for name, ns in lines}

    commands = [[*launcher, program], [*launcher, *RECORDER, program]]
    rounds = [(clock_ns(), each_ns(commands[0]), each_ns(commands[1])) for _ in range(5)]
    whole_summary()
    clock = statistics.median(it[0] for it in rounds)
    for name in rounds[0][1]:
        added = statistics.median(own[name] - plain[name] for _, plain, own in rounds)
        details = f"{added:.0f} ns, {clock:.1f} ns"
        show(f"added to {name} / two rdtsc", f"{added / clock:.2f}", target, details)


def runtime_calls() -> None:
    run(["mpicc.openmpi", "-O2", str(HERE / "programs" / "mpi_calls.c"), "-o", "mpi"])
    run(["clang", "-O2", "-fopenmp", str(HERE / "programs" / "omp_events.c"), "-o", "omp"])
    added_to_each("./mpi", "4", [*MPIRUN, "1", "--bind-to", "none"])
    added_to_each("./omp", "3")


def gpus() -> None:
    mocks, hip = HERE.parent / "tests/programs/gpu", HERE.parent / ".hip/lib"
    cc = ["cc", "-O2", f"-I{HERE.parent}/.gpu/targets/x86_64-linux/include", f"-Wl,-rpath,{hip}"]
    source, launcher = str(HERE / "programs" / "gpu_calls.c"), ["env", "LD_LIBRARY_PATH=."]

    def library(name: str, file: str, flag: str) -> str:
        run([*cc, "-shared", "-fPIC", f"-Wl,-soname,{name}", flag, str(mocks / file), "-o", name])
        return name

    roctx = library("libroctx64.so", "roctx_rccl.c", "-DLIBRARY")
    run([*cc, "-DMARKERS", source, roctx, f"{hip}/libamdhip64.so", "-o", "markers"])
    added_to_each("./markers", "4", launcher)
    Path("libcupti.so.13").symlink_to("libcuda.so.1")
    for route, mock in [
        ("CUPTI", library("libcuda.so.1", "mock_cuda.c", "-w")),
        ("rocprofiler-sdk", library("librocprofiler-sdk.so", "mock_rocm.c", "-DVERSION=10000")),
    ]:
        run([*cc, f'-DROUTE="{route}"', source, mock, "-o", "gpu_calls"])
        added_to_each("./gpu_calls", "4", launcher)
        run([*cc, str(mocks / "program.c"), mock, "-o", "kernels"])
        for count in [2_000_000, 20_000_000]:
            command = [*launcher, *RECORDER, "./kernels", str(count)]
            whole = seconds(["time", "-f", "%M", "-o", "peak", *command])
            summary, peak = whole_summary(), int(Path("peak").read_text())
            assert summary["gpu"]["kernels"]["scale"]["count"] == count
            rate = count / summary["processes"][0]["duration_ns"] * 1e3
            details = f"{whole:.1f} s with the outputs, {peak / 1024:.0f} MiB"
            show(f"{count:,} kernels through {route}", f"{rate:.2f} M/s", "1 M/s", details)


def python_calls() -> None:
    script = str(HERE / "programs" / "python_calls.py")

    def traced(python: str, *words: str) -> Command:
        return ["rocsys", "python", "-o", str(OUTPUT), "--python-exe", python, "--", *words]

    def call_ns(command: Command) -> float:
        shutil.rmtree(OUTPUT, ignore_errors=True)
        return float(run([*command, "2000000"]))

    debians = "/usr/bin/python3"
    others = [f"{HERE.parent}/.pythons/{version}/bin/python" for version in ["3.9", "3.11", "3.15"]]
    for python in [others[0], debians, *others[1:]]:
        profiled = [python, "-m", "cProfile", "-o", "peer.prof", script]
        commands = [[python, script], profiled, traced(python, script)]
        rounds = [[call_ns(command) for command in commands] for _ in range(7)]
        whole_summary()
        plain, peer, own = map(statistics.median, zip(*rounds, strict=True))
        ratio, version = (own - plain) / (peer - plain), run([python, "-V"]).strip()
        details = f"{own - plain:.0f} ns, {peer - plain:.0f} ns, to {plain:.0f} ns"
        show(f"added to a call of {version} / cProfile", f"{ratio:.2f}", "0.75", details)

    run([debians, "-m", "venv", "peers"])
    run(["peers/bin/pip", "install", "viztracer==1.1.1"])
    viztracer = ["peers/bin/viztracer", "--quiet", "--tracer_entries", "1100000", script, "1000000"]
    peer, own = medians(3, viztracer, traced(debians, script, "1000000"))
    show("a million calls / viztracer", f"{own / peer:.3f}", "0.1", f"{own:.2f} s, {peer:.2f} s")
    paths = str(HERE.parent / "tests/programs/python/paths.py")
    few, many = medians(3, traced(debians, paths, "100000"), traced(debians, paths, "1000000"))
    show("10 times the calls over 1,000 paths", f"{many / few:.1f}", "15", f"{many:.2f} s")
    for calls in [1_000_000, 10_000_000, 100_000_000]:
        seconds(["time", "-f", "%M", "-o", "peak", *traced(debians, script, str(calls))])
        peak = int(Path("peak").read_text())
        show(f"the largest process, {calls:,} calls", f"{peak / 1024:.1f} MiB", "no growth", "")


def parallel_lammps() -> None:
    command = melt(10)
    plain, own = medians(7, [*MPIRUN, "2", *command], [*MPIRUN, "2", *sample(*command)])
    summary = json.loads(output_file("summary.json").read_text())
    details = f"{own:.2f} s, {plain:.2f} s; {summary['calls']['recorded']:,} calls"
    show("LAMMPS on 2 ranks, sampled and merged / plain", f"{own / plain:.3f}", "1.10", details)


BENCHMARKS: list[Callable[[], None]] = [
    *(five_million_calls, reading, lammps, coverage, start_up, memory),
    *(large_programs, call_heavy, counted_call, large_libraries, attach_pause),
    *(sampled_lammps, slowdown, slowdown_with_events, roots, sampling_memory),
    *(runtime_calls, parallel_lammps, gpus, python_calls),
]


def main(benchmarks: list[Callable[[], None]]) -> None:
    rocsys, *wanted = sys.argv[1:]
    os.environ["PATH"] = f"{Path(rocsys).absolute().parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        for name in ["calls", "gaps"]:
            run(["cc", "-O2", str(HERE / "programs" / f"{name}.c"), "-o", name])
        for benchmark in benchmarks:
            if not wanted or benchmark.__name__ in wanted:
                benchmark()


if __name__ == "__main__":
    main(BENCHMARKS)
