"""No setting is accepted and then silently ignored."""

import csv
import re
import tempfile
from pathlib import Path

import pytest
from compat import call
from gpus import program_for
from harness import ROCSYS, ROOT, TESTS, Outputs, build, build_linked, output_of, run
from parallel import OPEN_MPI, built

KOKKOS = ("-I/usr/include/trilinos", "-ltrilinos_kokkoscore", "-ldl")
TRACKS = (
    "SELECT DISTINCT name FROM track WHERE name GLOB '*Device*' OR name GLOB '*Comm*' ORDER BY 1"
)


def table():
    rows = csv.DictReader(
        output_of(ROCSYS, "avail", "-S", "--advanced", "-c", "--csv").splitlines()
    )
    return {row["ENVIRONMENT VARIABLE"].removeprefix("ROCSYS_"): row for row in rows}


def test_every_name_of_upstreams_is_a_setting_or_gets_a_notice():
    names = (TESTS / "upstream_settings.txt").read_text().partition("\n")[2].split()
    settings = table()
    others = [name for name in names if name not in settings]
    lines = [f"{name} =" for name in names if name in settings]
    values = {"PERFETTO_CATEGORIES": "host", "AMD_SMI_METRICS": "all", "LOG_LEVEL": "info"}
    lines += [f"{name} = {values.get(name, 1)}" for name in others]
    Path("all.cfg").write_text("\n".join(lines))
    told = set(re.findall(r"\w+", call("avail", "--config-file", "all.cfg", "-b").stderr))
    # These are other names of settings, or say where upstream is installed.
    assert set(others) - told == {
        "AMD_SMI_METRICS",
        "USE_AMD_SMI",
        "GPU_PERF_COUNTERS",
        "ROCM_GROUP_BY_QUEUE",
        "LOG_LEVEL",
        "ROOT",
        "PATH",
        "ROCM_PATH",
    }


def test_every_setting_is_read_or_gets_a_notice():
    sources = ["engine/*/src/**/*.rs", "rocsys-*/src/**/*.rs", "python/rocsys/*.py"]
    texts = {it: it.read_text() for pattern in sources for it in ROOT.glob(pattern)}
    entries = texts.pop(ROOT / "engine/config/src/table/entries.rs")
    code = "".join(it.partition("#[cfg(test)]")[0] for it in texts.values())
    read = {name.upper() for name in re.findall(r'settings\["(\w+)', code)}
    read |= {name.upper() for name in re.findall(r'switch: Some\("(\w+)', code)}
    read |= {name.upper() for name in re.findall(r'"(regex_\w+)",\s*settings', code)}
    accesses = set(re.findall(r"\b(\w+)\s*(?=\.(\w+))", code))
    patterns = re.findall(r"let (\w+) \{([^}]*)", code)
    accesses |= {(kind, field) for kind, fields in patterns for field in re.findall(r"\w+", fields)}
    holders = ["settings", "self"]
    for field, kind, name in re.findall(
        r"(?m)^ +(\w+): ([\w<>]+) (?:\{|= .* as (\w+) \[)", entries
    ):
        if not name:
            # Only the writers of tables hold their group under another name.
            holders = [field, kind, *(["options"] if field == "tables" else [])]
        elif any((holder, field) in accesses for holder in holders):
            read.add(name.upper())
    # The package makes these names from their parts.
    read |= {
        name
        for name in table()
        if name.startswith("PYTHON_") and name[7:].lower().rpartition("_")[2] in code
    }
    ignored = {name for name, row in table().items() if "ignored" in row["CATEGORIES"]}
    assert set(table()) - read == ignored
    for name in ignored:
        flag = f"--{name.lower().replace('_', '-')}=1"
        assert f"ignoring {name}: " in run(ROCSYS, "run", flag, "--export-config").stderr


def outcome(words, variables):
    """What a run gives, without the numbers that change from one to the next."""
    directory = Path(tempfile.mkdtemp(dir="."))
    fixed = [
        f"ROCSYS_OUTPUT_PATH={directory}",
        "ROCSYS_TIME_OUTPUT=off",
        "ROCSYS_USE_PROCESS_SAMPLING=off",
        "ROCSYS_PRINT_TABLES=on",
    ]
    result = run("env", *fixed, *(f"ROCSYS_{it}" for it in variables), ROCSYS, *words)
    names = sorted(re.sub(r"-\d\d+", "", path.name) for path in directory.rglob("*"))
    tables = sorted(
        re.sub(r"\d", "0", line)[:70]
        for path in directory.glob("*_clock-*.txt")
        for line in path.read_text().splitlines()
        if ">>>" in line
    )
    outputs = Outputs(directory)
    told = re.findall(r"^(?:rocsys:|Excluded.*|Lost|\[function)", result.stderr, re.MULTILINE)
    recorded = (outputs.totals, outputs.query(TRACKS)) if "perfetto-trace.proto" in names else None
    return result.returncode, names, tables, recorded, told, bool(result.stdout.count(">>>"))


def of_a_library():
    library = build("library.c", "-g", "-shared", "-fPIC", name="libsome.so")
    return ["instrument", "--", build("uses_library.c", "-g", library)]


def of_rccl():
    library = build("gpu/roctx_rccl.c", "-DLIBRARY", "-shared", "-fPIC", name="librccl.so")
    return ["run", "--", build("gpu/roctx_rccl.c", library)]


def of_threads():
    return ["instrument", "--", build("compat.c", "-g"), "fibonacci"]


def of_calls():
    return ["instrument", "--", build("compat.c", "-g"), "callers"]


def of_regions():
    return ["instrument", "--", build_linked("compat.c", "-DWITH_USER_API"), "user"]


def of_a_gpu():
    return ["run", "--", program_for("sdk-6.3")]


def of_cuda():
    return ["run", "--", program_for("cuda")]


def of_kokkos():
    return ["run", "--", built("g++", "kokkos.cpp", KOKKOS)]


def of_ranks():
    return ["run", "--", *OPEN_MPI.launcher(2), OPEN_MPI.build(), "counts"]


# The settings that have no test of their own. After a `+` is one that needs those before it.
EFFECTS = {
    of_calls: """ENABLED=off MODE=coverage DEFAULTS=omnitrace DEFAULT_MIN_INSTRUCTIONS=20 DEBUG=on
        DEFAULT_MIN_INSTRUCTIONS=20+REGEX_INCLUDE=outer REGEX_EXCLUDE=inner REGEX_RESTRICT=inner
        DEFAULT_MIN_INSTRUCTIONS=20+REGEX_CALLER_INCLUDE=inner REGEX_INSTRUCTION_EXCLUDE=call
        REGEX_INTERNAL_INCLUDE=_start USE_CODE_COVERAGE=on PERFETTO_FILE=perfetto-trace-own.proto
        HTML_OUTPUT=off PRINT_SUMMARY=off FILE_OUTPUT=off TEXT_OUTPUT=off JSON_OUTPUT=off
        COUT_OUTPUT=on MAX_WIDTH=12 PRECISION=2 WIDTH=20 TIMING_WIDTH=20 SCIENTIFIC=on
        TIMING_SCIENTIFIC=on PAPI_EVENTS=PAPI_CA_SNP+PAPI_FAIL_ON_ERROR=on
        PAPI_EVENTS=PAPI_CA_SNP+PAPI_QUIET=on TIME_OUTPUT=on+TIME_FORMAT=then
        OUTPUT_PREFIX=%arg1%/+COMMAND_LINE=other""",
    of_a_library: """EXE_ONLY=on MAX_LIBRARY_FUNCTIONS=1 INTERNAL_LIBRARY_APPEND=libsome
        REGEX_MODULE_EXCLUDE=libsome REGEX_MODULE_RESTRICT=libsome
        DEFAULT_MIN_INSTRUCTIONS=999+REGEX_MODULE_INCLUDE=libsome""",
    of_regions: "SELECTED_REGIONS=another",
    of_threads: "TRACE_THREAD_CREATE=off TRACE_THREAD_JOIN=off TRACE_THREAD_BARRIERS=off",
    of_rccl: """USE_ROCTX=off RCCLP_PERMIT_LIST=ncclSend RCCLP_REJECT_LIST=ncclSend
        RCCLP_COMM_DATA=off""",
    of_a_gpu: """USE_ROCTRACER=off ROCTRACER_HIP_API=off ROCTRACER_HIP_ACTIVITY=off
        ROCTRACER_HIP_ACTIVITY=off+ROCTRACER_HSA_ACTIVITY=on ROCM_DOMAINS=kernel_dispatch
        PERFETTO_ROCTRACER_PER_STREAM=off ROCM_EVENTS=SQ_WAVES+USE_ROCPROFILER=off""",
    of_cuda: "USE_CUPTI=off",
    of_kokkos: "KOKKOSP_DEEP_COPY=off",
    of_ranks: """MPIP_PERMIT_LIST=MPI_Comm_rank MPIP_REJECT_LIST=MPI_Comm_rank
        COLLAPSE_PROCESSES=on NODE_COUNT=2""",
}


@pytest.mark.parametrize("subject", EFFECTS, ids=lambda it: it.__name__)
def test_settings_change_what_a_run_gives(subject, monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    words = subject()
    plain = outcome(words, [])
    assert (plain[0], outcome(words, [])) == (0, plain)
    same = []
    for variables in (entry.split("+") for entry in EFFECTS[subject].split()):
        before = outcome(words, variables[:-1]) if variables[:-1] else plain
        same += variables[-1:] * (outcome(words, variables) == before)
    assert same == []
