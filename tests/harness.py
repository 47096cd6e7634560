"""Builds test programs, traces them, and reads the outputs back with their real consumers."""

import atexit
import json
import os
import re
import shutil
import subprocess
import tempfile
import textwrap
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

TESTS = Path(__file__).parent
PROGRAMS = TESTS / "programs"
ROOT = TESTS.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
ROCSYS = TARGET / os.environ.get("BUILD_PROFILE", "checked") / "rocsys"
INCLUDE = ROOT / "rocsys-capi" / "include"
WITH_LIBRARY = [f"-I{INCLUDE}", f"-L{ROCSYS.parent}", f"-Wl,-rpath,{ROCSYS.parent}", "-lrocsys"]
# With only such flags, a build neither reads nor writes other files of the current directory.
SELF_CONTAINED_FLAG = re.compile(r"-[DOflms][\w=+-]*|-g")
# For a test of whole trees of many tiny calls, which lack the calls that were only counted.
TIME_ALL = ["--max-overhead", "0"]
# These are traced by default, wherever a program makes threads.
THREAD_CALLS = ("pthread_create", "pthread_join")

IMPORT_ERRORS = """
    SELECT name, value FROM stats WHERE value > 0
    AND (severity IN ('error', 'data_loss') OR name = 'tokenizer_skipped_packets')
"""
UNFINISHED_SLICES = "SELECT name FROM slice WHERE dur < 0"
# Slices with one path of names share a stack id.
CALL_PATHS = """
    SELECT stack_id, parent_stack_id, name, count() AS calls FROM slice
    WHERE category IN ('host', 'user', 'pthread') AND track_id IN ({tracks})
    GROUP BY stack_id ORDER BY min(depth)
"""
TRACKS_OF_PROCESS = """
    SELECT thread_track.id FROM thread_track JOIN thread USING (utid) JOIN process USING (upid)
    WHERE pid = {pid} UNION SELECT process_track.id FROM process_track JOIN process USING (upid)
    WHERE pid = {pid}
"""


@dataclass(frozen=True)
class Toolchain:
    compiler: str = "gcc"
    level: str = "-O2"
    is_pie: bool = True

    def __str__(self):
        return f"{self.compiler}{self.level}{'' if self.is_pie else '-no-pie'}"

    def command(self, source):
        suffix = Path(source).suffix
        driver = {
            (".cpp", "gcc"): "g++",
            (".cpp", "clang"): "clang++",
            (".f90", "gcc"): "gfortran",
        }.get((suffix, self.compiler), self.compiler)
        placement = ["-fPIE", "-pie"] if self.is_pie else ["-fno-PIE", "-no-pie"]
        return [driver, self.level, *placement, "-pthread"]


GCC = Toolchain()
TOOLCHAINS = [
    Toolchain(compiler, f"-O{level}", is_pie=(level + index) % 2 == 0)
    for index, compiler in enumerate(["gcc", "clang"])
    for level in range(4)
]


@cache
def session_directory():
    """For what several tests share. It goes away when the tests end."""
    directory = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, directory)
    return Path(directory)


def run(*command, **options):
    """Runs a command to its end. Its output is text, and a failure is not an exception."""
    options = {"capture_output": True, "text": True, "timeout": 120, "check": False, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(command, **options)


def output_of(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stderr}"
    return result.stdout


def compile_to(program, source, flags, toolchain):
    output_of(*toolchain.command(source), PROGRAMS / source, "-o", program, *flags)
    return program


@cache
def compiled_once(source, flags, toolchain):
    directory = Path(tempfile.mkdtemp(dir=session_directory()))
    directory.chmod(0o755)
    return compile_to(directory / Path(source).stem, source, flags, toolchain)


def build(source, *flags, toolchain=GCC, name=None):
    """Builds a file of `programs/` into the current directory."""
    program = Path(name or Path(source).stem).absolute()
    are_fixed = (flag in WITH_LIBRARY or SELF_CONTAINED_FLAG.fullmatch(str(flag)) for flag in flags)
    if Path(source).is_absolute() or not all(are_fixed):
        return compile_to(program, source, flags, toolchain)
    # As after a link, it is a new file, whoever still runs the old one.
    program.unlink(missing_ok=True)
    return Path(shutil.copy(compiled_once(source, flags, toolchain), program))


def build_linked(source, *flags, **options):
    """The same, with `rocsys.h` and `librocsys.so`."""
    return build(source, *flags, *WITH_LIBRARY, **options)


def tree(text):
    """The calls of each path, from indented lines such as `name 3`."""
    calls, path = Counter(), []
    for line in textwrap.dedent(text).strip().splitlines():
        name, count = line.strip().rsplit(maxsplit=1)
        path[(len(line) - len(line.lstrip())) // 2 :] = [name]
        calls[tuple(path)] += int(count)
    return calls


def by_name(calls):
    totals = Counter()
    for path, count in calls.items():
        totals[path[-1]] += count
    return totals


def stamps(name):
    """The seconds of each stamp of this name that each thread or rank took, with `stamps.h`."""
    times = {}
    for path in Path().glob("stamps-*"):
        for label, who, seconds in map(str.split, path.read_text().splitlines()):
            if label == name:
                times.setdefault(int(who), []).append(float(seconds))
    return times


def waited_for(late, name):
    """The seconds by which the others took each of these stamps before `late` did."""
    times = stamps(name)
    pairs = [pair for own in times.values() for pair in zip(own, times[late], strict=True)]
    return sum(max(last - own, 0) for own, last in pairs)


@cache
def trace_processor():
    """It ends with its input, and at any error."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([TESTS / "tools" / "perfetto-sql", "-"], text=True, cwd=ROOT, **pipes)


def query(trace, *queries):
    """The rows for each query, from a trace that Perfetto imports without complaint."""
    tool, queries = trace_processor(), [IMPORT_ERRORS, UNFINISHED_SLICES, *queries]
    print(json.dumps([str(Path(trace).absolute()), *queries]), file=tool.stdin, flush=True)
    lines = [tool.stdout.readline() for _ in queries]
    if not all(lines):
        trace_processor.cache_clear()
        raise AssertionError(tool.communicate()[1])
    errors, unfinished, *rows = map(json.loads, lines)
    assert errors == []
    assert unfinished == []
    return rows


class Outputs:
    """The files of one run. Call paths leave out the root that stands for each thread."""

    def __init__(self, directory):
        self.directory = Path(directory)

    def file(self, pattern):
        """Where each process has one, that of the first."""
        paths = list(self.directory.rglob(pattern))
        (path,) = paths if len(paths) < 2 else [it for it in paths if self.is_own(it)]
        return path

    def is_own(self, path):
        return path.stem.endswith(f"-{self.pid}")

    @cached_property
    def pid(self):
        return self.summary["processes"][0]["pid"]

    @property
    def processes(self):
        """The same files, as each process has them."""
        views = [Outputs(self.directory) for _ in self.summary["processes"]]
        for view, process in zip(views, self.summary["processes"], strict=True):
            view.pid, view.command = process["pid"], process["command"]
        return views

    def json(self, pattern):
        return json.loads(self.file(pattern).read_text())

    @cached_property
    def summary(self):
        return self.json("summary*.json")

    @cached_property
    def tables(self):
        """All that `rocsys report` prints, of which a run shows only the first screen."""
        flags = ["--trace", "off", "--profile", "off", "--html-output", "off"]
        directory = tempfile.mkdtemp(dir=session_directory())
        result = run(ROCSYS, "report", self.directory, "-o", directory, *flags)
        assert result.returncode == 0, result.stderr
        return result.stderr

    @property
    def labels(self):
        """The totals of each function and region, without the row of rocsys's own time."""
        return [row for row in self.summary["totals"] if row["name"] != "[rocsys]"]

    @property
    def totals(self):
        """The calls of each."""
        return Counter({row["name"]: row["calls"] for row in self.labels})

    @property
    def values(self):
        """What the components measured in each label, in nanoseconds, bytes or the like."""
        return {row["name"]: row.get("values", {}) for row in self.labels}

    def rows(self, stem="wall_clock"):
        """The cells of each row of a text table, by their headings."""
        lines = self.file(f"{stem}-*.txt").read_text().splitlines()
        table = [line[2:-2].split(" | ") for line in lines if line.count(" | ") > 2]
        headings, *rows = ([cell.strip() for cell in cells] for cells in table)
        return [dict(zip(headings, cells, strict=True)) for cells in rows]

    def annotations(self, name):
        """Those of each slice with this name."""
        (rows,) = self.query(f"""
            SELECT slice.id, key, coalesce(string_value, int_value, real_value) AS value
            FROM slice JOIN args USING (arg_set_id) WHERE name = '{name}' ORDER BY ts
        """)
        slices = {}
        for row in rows:
            slices.setdefault(row["id"], {})[row["key"].removeprefix("debug.")] = row["value"]
        times = ("begin_ns", "end_ns", "ns")
        return [{k: v for k, v in keys.items() if k not in times} for keys in slices.values()]

    def listed(self, name):
        """The entries of a list in `instrumentation/`, which is made now if the run made none."""
        if not list(self.directory.rglob("instrumentation")):
            outputs = ["--trace", "off", "--profile", "off", "--html-output", "off"]
            output_of(ROCSYS, "report", self.directory, "--function-lists", *outputs)
        return self.json(f"{name}.json")["rocprofsys"][name]["module_functions"]

    def query(self, *queries):
        return query(self.file("perfetto-trace*.proto"), *queries)

    def timeline_calls(self):
        is_alone = len(self.summary["processes"]) == 1
        tracks = "SELECT id FROM track" if is_alone else TRACKS_OF_PROCESS.format(pid=self.pid)
        (rows,) = self.query(CALL_PATHS.format(tracks=tracks))
        root = self.json("wall_clock*.json")["timemory"]["wall_clock"]["ranks"][0]["graph"][0]
        calls, paths = Counter(), {0: ()}
        for row in rows:
            is_root = row["parent_stack_id"] == 0 and root["prefix"].endswith("> " + row["name"])
            path = () if is_root else (*paths[row["parent_stack_id"]], row["name"])
            paths[row["stack_id"]] = path
            calls[path] += row["calls"]
        assert calls.pop(()) == 1
        return calls

    def hatchet(self, stem="wall_clock"):
        from hatchet import GraphFrame

        return GraphFrame.from_timemory(str(self.file(f"{stem}-*.json")))

    def profile_calls(self):
        calls = Counter()
        frame = self.hatchet().dataframe.reset_index()
        for node, count in zip(frame["node"], frame["count"], strict=True):
            calls[tuple(above.frame["name"] for above in node.path()[1:])] += int(count)
        del calls[()]
        return +calls

    def calls(self):
        """The calls of each path of one process. Perfetto, Hatchet and the summary must agree."""
        calls = self.timeline_calls()
        assert self.profile_calls() == calls
        if len(self.summary["processes"]) == 1:
            assert self.totals == by_name(calls)
        return calls


class Run(Outputs):
    """A finished `rocsys instrument` or `rocsys run`."""

    def __init__(self, directory, result):
        super().__init__(directory)
        self.status, self.stdout, self.stderr = result.returncode, result.stdout, result.stderr
        assert "panicked" not in self.stderr


def instrument_command(*command, flags=(), verb="instrument"):
    """The command, and the new directory to which it writes."""
    directory = Path(f"output-{len(list(Path().glob('output-*')))}").absolute()
    directory.mkdir()
    return [ROCSYS, verb, "--output-path", directory, *flags, "--", *command], directory


def instrument(*command, flags=(), verb="instrument", launcher=(), **options):
    words, directory = instrument_command(*command, flags=flags, verb=verb)
    return Run(directory, run(*launcher, *words, **options))


def record(*command, flags=(), losses=None, **options):
    """`rocsys run` of a command that succeeds, with just these losses."""
    recorded = instrument(*command, flags=flags, verb="run", **options)
    assert recorded.status == 0, recorded.stderr
    assert recorded.summary["losses"] == (losses or {})
    return recorded


def rewrite(file, *flags, name=None):
    """Returns the copy."""
    copy = Path(name or f"{Path(file).name}.inst").absolute()
    output_of(ROCSYS, "instrument", "--output-path", "lists", "-o", copy, *flags, "--", file)
    return copy


def trace(*command, flags=(), **options):
    """Traces a command, which must behave as it does alone, with nothing lost."""
    alone = run(*command, **options)
    traced = instrument(*command, flags=flags, **options)
    assert (traced.status, traced.stdout) == (alone.returncode, alone.stdout), traced.stderr
    assert traced.stderr.startswith(alone.stderr)
    assert traced.summary["losses"] == {}
    return traced
