"""A mock of a PMU, and what rocsys knows of each processor."""

import csv
import os
import re
from functools import cache
from pathlib import Path

from harness import ROCSYS, build, output_of, session_directory

INTEL_FORMATS = {"event": "0-7", "umask": "8-15", "edge": "18", "any": "21", "inv": "23"}
INTEL_FORMATS |= {"cmask": "24-31"}
NAME = re.compile(r'"([^"]+)"|(?<![\w.])(?!if |else )([A-Za-z_][\w.:]*)(?![\w.:(])')
# The model of each file, and what libpfm4 calls it.
PROCESSORS = {
    "zen2": ("AuthenticAMD-23-31", "amd64_fam17h_zen2"),
    "zen3": ("AuthenticAMD-25-1", "amd64_fam19h_zen3"),
    "zen4": ("AuthenticAMD-25-11", "amd64_fam19h_zen4"),
    "zen5": ("AuthenticAMD-26-2", "amd64_fam1ah_zen5"),
    "skylake": ("GenuineIntel-6-55-4", "skx"),
    "icelake": ("GenuineIntel-6-6A", "icx"),
    "sapphirerapids": ("GenuineIntel-6-8F", "spr"),
    "graniterapids": ("GenuineIntel-6-AD", "gnr"),
    "neoverse-n1": ("0x410fd0c0", "arm_n1"),
    "neoverse-v1": ("0x410fd400", "arm_v1"),
    "neoverse-v2": ("0x410fd4f0", "arm_v2"),
}


@cache
def library():
    return build("mock_pmu.c", "-shared", "-fPIC", name=session_directory() / "mock_pmu.so")


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{text}\n")


def formats(fields):
    return {f"format/{name}": f"config:{bits}" for name, bits in fields.items()}


def mocked(model, pmus=None, has_watchdog=False, has_smt=False, **settings):
    """The environment for a machine with these PMUs. `programs/mock_pmu.c` has the settings."""
    root = Path("machine").absolute()
    write_files(root, {"proc/sys/kernel/nmi_watchdog": int(has_watchdog)})
    write_files(root, {"sys/devices/system/cpu/smt/active": int(has_smt)})
    (root / "sys/bus/event_source/devices").mkdir(parents=True, exist_ok=True)
    for name, files in (pmus or {}).items():
        write_files(root / "sys/bus/event_source/devices" / name, files)
    own = {f"MOCK_PMU_{name.upper()}": str(value) for name, value in settings.items()}
    own |= {"MOCK_PMU_ROOT": str(root), "LD_PRELOAD": str(library()), "ROCSYS_CPU_MODEL": model}
    return os.environ | own


def rate_of(config):
    """What the mock counts in a nanosecond, unless it is told otherwise."""
    return 0.1 + config % 997 / 997


def listed_metrics(*flags, **options):
    table = output_of(ROCSYS, "avail", "--metrics", "--csv", *flags, **options).splitlines()
    return {row["METRIC"]: row for row in csv.DictReader(table)}


def configs(events, *flags, **options):
    """That of each of these events of threads."""
    lines = output_of(ROCSYS, "avail", *flags, "--encode", *events, **options).splitlines()
    found = (int(line.split()[1].removeprefix("config="), 16) for line in lines)
    return dict(zip(events, found, strict=True))


def evaluate(formula, value_of, **functions):
    """With Python's arithmetic, and not that of rocsys."""
    return eval(NAME.sub(lambda it: repr(value_of(it[1] or it[2])), formula), functions)
