"""`rocsys-avail`"""

import csv
from pathlib import Path

import pytest
from harness import ROCSYS, build, build_linked, output_of, record, run

AVAIL = ROCSYS.with_name("rocsys-avail")


def first_column(*flags, **options):
    rows = csv.reader(output_of(AVAIL, "--csv", *flags, **options).splitlines())
    return [row[0] for row in rows][1:]


def test_one_available_component_is_a_box_of_one_column():
    lines = output_of(AVAIL, "-r", "^wall_clock", "-C", "--available").splitlines()
    assert [line.strip("|- ") for line in lines] == ["", "COMPONENT", "", "wall_clock", ""]
    assert first_column("-r", "wall_clock", "-C", "-A") == ["wall_clock", "sampling_wall_clock"]


def test_all_tables_come_in_upstreams_order():
    lines = output_of(ROCSYS, "avail", "--all", "--csv", "--csv-separator", "#").splitlines()
    starts = ["COMPONENT#AVAILABLE#", "ENVIRONMENT VARIABLE#VALUE#", "HARDWARE COUNTER#DEVICE#"]
    assert [start for line in lines for start in starts if line.startswith(start)] == starts
    assert all(line.endswith("#") for line in lines if line)


def test_every_available_component_can_be_measured_at_once():
    # Counting work takes the place of timing calls.
    apart = ("papi", "flops", "bytes_moved", "instructions")
    names = [name for name in first_column("-C", "-A") if not name.startswith(apart)]
    assert len(names) >= 31
    flags = ["--timemory-components", *names]
    recorded = record(build_linked("regions.c"), "notes", flags=flags)
    assert "leaving out" not in recorded.stderr
    # Without events there are no counters to sample, and the program has no coroutines,
    # blocks or files.
    empty = {"sampling_counters", "coroutine_latency", "file_io"}
    empty |= {name for name in names if name.startswith("heap_")}
    assert len(list(recorded.directory.rglob("*.txt"))) == len(set(names) - empty)


def test_an_unavailable_component_says_why():
    flags = ["-C", "--csv", "-r", "network"]
    table = output_of(AVAIL, *flags, env={"ROCSYS_NETWORK_INTERFACE": "absent0"})
    (row,) = csv.DictReader(table.splitlines())
    assert row["AVAILABLE"] == "false"
    assert "set NETWORK_INTERFACE to one of" in row["REASON"]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("-C -r rss ~peak", ["page_rss"]),
        ("-C -i -r ^PAGE_", ["page_rss"]),
        ("-C -s -r rchar", ["read_char"]),
        (
            "-C -A -c component::memory -r peak --alphabetical",
            ["current_peak_rss", "heap_gpu_peak", "heap_peak", "peak_rss"],
        ),
        ("-C -R resource -r faults", ["num_minor_page_faults", "num_major_page_faults"]),
        ("-r PRECISION", []),
        ("-r [GY]_PRECISION --advanced", ["ROCSYS_TIMING_PRECISION", "ROCSYS_MEMORY_PRECISION"]),
        ("-R rocprofsys ~timemory -r _PID --advanced", ["ROCSYS_USE_PID"]),
        ("-H -r TOT_CYC", ["PAPI_TOT_CYC"]),
    ],
)
def test_filters(flags, names):
    assert sorted(first_column(*flags.split())) == sorted(names)


def test_settings_show_their_present_values_as_text():
    variables = {"OMNITRACE_OUTPUT_PATH": 'a,"b"|%tag%\033[0m'}
    flags = ["-r", "OUTPUT_PATH", "--expand-keys", "-t", "app"]
    (row,) = csv.DictReader(output_of(AVAIL, *flags, "--csv", env=variables).splitlines())
    assert row["VALUE"].startswith('a,"b"|app')
    output_of(AVAIL, *flags, "--markdown", "-O", "table.md", env=variables)
    assert '"b"\\|app' in Path("table.md").read_text()
    assert "\033" not in output_of(AVAIL, *flags, env=variables)


def test_categories_and_keys_are_listed():
    kinds = [line.split("::")[0] for line in output_of(AVAIL, "--list-categories").split()]
    assert list(dict.fromkeys(kinds)) == ["component", "hw_counters", "settings"]
    assert "%pid%" in first_column("--list-keys")


@pytest.mark.parametrize("flags", ["-r (", "-c nonsense", "--csv --markdown"])
def test_bad_flags_are_refused(flags):
    refused = run(AVAIL, *flags.split())
    assert (refused.returncode, refused.stdout) == (2, "")


@pytest.mark.parametrize("has_stub", [False, True])
def test_one_line_says_why_there_is_no_gpu(has_stub, monkeypatch, tmp_path):
    if Path("/dev/kfd").exists() or Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a GPU")
    if has_stub:
        build("failing_rocm_smi.c", "-shared", "-fPIC", name="librocm_smi64.so")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    listing, generating = output_of(AVAIL), run(AVAIL, "-G", "a.cfg")
    assert generating.returncode == 0
    for settings, messages in [(listing, listing), (Path("a.cfg").read_text(), generating.stderr)]:
        assert set(first_column()) - set(settings.split()) <= {"ROCSYS_CONFIG_FILE"}
        assert messages.count("there is no AMD or NVIDIA GPU") == 1
