"""Config files, and where they stand among the sources of settings."""

import csv
import json
import os
from pathlib import Path

import pytest
from compat import call
from harness import ROCSYS, Outputs, output_of, run

CLEAN = "ROCPROFSYS_SAMPLING_FREQ = 50\nROCPROFSYS_OUTPUT_PREFIX = a b\nROCPROFSYS_USE_PID = off\n"
MEANT = {"SAMPLING_FREQ": "50", "OUTPUT_PREFIX": "a b", "USE_PID": "false"}


def values(name="avail", **variables):
    result = call(name, "-S", "--advanced", "--csv", env=os.environ | variables)
    rows = list(csv.reader(result.stdout.splitlines()))[1:]
    return {row[0].partition("_")[2]: row[1] for row in rows if "CONFIG_FILE" not in row[0]}


def changes(text, name="a.cfg", **variables):
    Path(name).write_bytes(text.encode())
    return dict(values(ROCPROFSYS_CONFIG_FILE=name, **variables).items() - values().items())


def refusal(text, name="a.cfg"):
    Path(name).write_bytes(text.encode())
    return call("run", "-c", name, "--", "true", status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" = ", "\t=\t").replace("\n", "\n\n\t"),
        CLEAN.replace(" = ", " "),
        CLEAN.replace("ROCPROFSYS_", "").lower().replace("off", "OFF"),
        CLEAN.replace("ROCPROFSYS", "Omnitrace"),
        CLEAN.replace("= ", '= "').replace("\n", '"\n'),
        CLEAN.replace("\n", "  # as we like it\n").rstrip(),
        "$N = 50\n$N = 1\nsampling_freq ${N}\n"
        "output_prefix = a $env:SECOND\nuse_pid = 0\nuse_perfetto on",
        json.dumps(
            {"omnitrace": {"settings": {f"OMNITRACE_{k}": {"value": v} for k, v in MEANT.items()}}}
        ),
        "<a><settings>"
        + "".join(f"<{k}><value>{v}</value></{k}>" for k, v in MEANT.items())
        + "</settings></a>",
    ],
    ids=range(12),
)
def test_a_file_means_the_same_however_it_is_saved(text):
    assert changes(text, SECOND="b") == MEANT


def test_includes_count_where_they_stand():
    Path("sub").mkdir()
    Path("sub/b.cfg").write_text("max_depth = 2\nmax_width = 2")
    text = "max_depth = 1\nconfig_file = b.cfg\nmax_width = 3"
    assert changes(text, "sub/a.cfg") == {"MAX_DEPTH": "2", "MAX_WIDTH": "3"}


def test_the_order_of_the_sources(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(".rocprof-sys.cfg").write_text("max_depth = 9")
    assert values()["MAX_DEPTH"] == "9"
    assert values(ROCPROFSYS_SUPPRESS_CONFIG="on")["MAX_DEPTH"] == "65535"
    assert values(ROCPROFSYS_SUPPRESS_PARSING="on", ROCSYS_MAX_DEPTH="3")["MAX_DEPTH"] == "9"
    Path(".rocprof-sys.cfg").unlink()
    names = ["max_depth", "max_width", "node_count", "width", "precision"]
    for count, name in [(5, "first"), (4, "second")]:
        Path(name).write_text("".join(f"{it} = {count}\n" for it in names[:count]))
    embedded = [f"ROCPROFSYS_{it.upper()}=3" for it in names[:3]]
    call("instrument", "-o", "true", "--env", *embedded, "--", "true")
    for name in names[:2]:
        monkeypatch.setenv(f"OMNITRACE_{name.upper()}", "2")
    call("run", "-c", "first", "second", "--max-depth", "1", "-o", "out", "--", "./true")
    used = Outputs("out").json("metadata*.json")["rocprofiler-systems"]["metadata"]["settings"]
    assert [int(used[f"ROCPROFSYS_{it.upper()}"]["value"]) for it in names] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("variables", "text", "outputs"),
    [
        ({}, "", ("true", "false")),
        ({"ROCPROFSYS_PROFILE": "on"}, "", ("false", "true")),
        ({"ROCPROFSYS_TRACE": "off"}, "", ("false", "true")),
        ({"ROCPROFSYS_USE_TIMEMORY": "on", "ROCPROFSYS_TRACE": "on"}, "", ("true", "true")),
        ({}, "profile = on", ("true", "true")),
    ],
)
def test_upstreams_two_outputs_stand_in_for_each_other(variables, text, outputs):
    Path("a.cfg").write_text(text)
    found = values(ROCPROFSYS_CONFIG_FILE="a.cfg", **variables)
    assert (found["TRACE"], found["PROFILE"]) == outputs


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "\n\nROCPROFSYS_SAMPLNG_FREQ = 5",
            ["a.cfg, line 3", "the nearest is ROCPROFSYS_SAMPLING_FREQ"],
        ),
        ("trace = on\ncausal_mode = lien", ["a.cfg, line 2", "the nearest is line"]),
        ("timemory_components = wall_clok", ["a.cfg, line 1", "wall_clock"]),
        (
            '{"settings": {\n"TRACE": true,\n"PROFIL": true}}',
            ["a.cfg, line 3", "the nearest is PROFILE"],
        ),
        ('{"settings": {\n"TRACE": }}', ["a.cfg, line 2", "not JSON"]),
        ("trace = $X", ["a.cfg, line 1", "$X is not defined"]),
        ("\nconfig_file = a.cfg", ["a.cfg, line 2", "includes itself"]),
        ("$A0 = xx\n" + "".join(f"$A{n + 1} = $A{n}$A{n}\n" for n in range(60)), ["longer than"]),
    ],
    ids=range(8),
)
def test_a_mistake_is_told_with_its_place(text, words):
    message = refusal(text)
    assert [it for it in words if it not in message] == [], message


def test_an_endless_file_is_refused_at_once():
    assert "larger than 1 MiB" in call("run", "-c", "/dev/zero", "--", "true", status=2).stderr


def test_a_lenient_file_exports_and_warns():
    Path("a.cfg").write_text("strict_config = off\nROCPROFSYS_OWN = 1\n$env:A = 2\n$env:HOME = 3")
    result = call("run", "-c", "a.cfg", "--", "printenv", "ROCPROFSYS_OWN", "A", "HOME")
    assert result.stdout.split() == ["1", "2", os.environ["HOME"]]
    assert "ignoring ROCPROFSYS_OWN (a.cfg, line 2)" in result.stderr


@pytest.mark.parametrize("extension", ["cfg", "json", "xml"])
def test_a_generated_file_gives_the_settings_back(extension):
    given = {
        "OMNITRACE_OUTPUT_PREFIX": "a<&> #$b",
        "OMNITRACE_MAX_DEPTH": "7",
        "OMNITRACE_PROFILE": "1",
    }
    call("omnitrace-avail", "-G", "-F", extension, "--all", env=os.environ | given)
    name = f"omnitrace-config.{extension}"
    assert values("omnitrace-avail", OMNITRACE_CONFIG_FILE=name) == values(
        "omnitrace-avail", **given
    )
    assert call("omnitrace-run", "-c", name, "-v", "0", "--", "true").stderr.count("ignoring") == 0
    assert "add --force" in call("omnitrace-avail", "-G", name, status=1).stderr


def test_the_metadata_of_a_run_is_a_config_file():
    call("run", "--max-depth", "7", "-o", "out", "--", "true")
    assert changes(Outputs("out").file("metadata*.json").read_text(), "a.json")["MAX_DEPTH"] == "7"


def test_path_keys(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "12")
    keys = "%tag%+%argv%+%args%+%arg2%%arg9%+%argt%+%j+%r+%size%+"
    keys += "%env{SLURM_JOB_ID}%+$cfg{MAX_DEPTH}+%tag_hash%"
    result = run(ROCSYS, "run", "--time-output=off", "-o", keys, "--", "true", "../a/b", "c")
    assert result.returncode == 0
    md5 = output_of("md5sum", input="true").split()[0]
    assert os.listdir() == [f"true+true_a_b_c+a_b_c+c+truea_b_c+12+0+1+12+65535+{md5}"]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("precision = 2\n$env:ROCPROFSYS_MAX_DEPTH = 4", {"PRECISION": "2", "MAX_DEPTH": "4"}),
        ("amd_smi_metrics = busy vcn_activity", {"ROCM_SMI_METRICS": "busy,vcn_activity"}),
    ],
)
def test_other_ways_to_a_setting(text, meant):
    assert changes(text) == meant


def test_only_comments_may_be_in_another_encoding():
    Path("a.cfg").write_bytes(b"# caf\xe9\noutput_path = caf\xe9")
    assert "line 2: this is not UTF-8" in call("run", "-c", "a.cfg", "--", "true", status=2).stderr


def test_a_flag_amends_the_lists_of_a_file():
    Path("a.cfg").write_text("output_format = json\nrocm_domains = hip,rccl")
    flags = ["-c", "a.cfg", "-T", "-I", "roctx", "-E", "rcclp", "--export-config=b.json"]
    call("run", *flags)
    found = values(ROCPROFSYS_CONFIG_FILE="b.json")
    assert [found[it] for it in ["TRACE", "USE_ROCTX", "USE_RCCLP"]] == ["true", "true", "false"]
    assert found["OUTPUT_FORMAT"] == "json,proto"


def test_files_are_chosen_by_rank_and_program_and_may_choose_the_defaults(monkeypatch):
    Path("r3.cfg").write_text("config_file = %tag%.cfg")
    Path("rocsys-avail.cfg").write_text("defaults = omnitrace")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "3")
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    assert "omnitrace-%tag%-output" in output_of(ROCSYS, "avail", "--config-file", "r%rank%.cfg")


def test_a_report_keeps_the_runs_settings_against_the_home_file(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(".rocsys.cfg").write_text("timing_units = usec")
    output_of(ROCSYS, "run", "--timing-units", "msec", "-o", "out", "--", "true")
    output_of(ROCSYS, "report", "out")
    assert [row["UNITS"] for row in Outputs("out").rows()] == ["msec"]


def test_a_generated_file_changes_nothing_for_causal_runs_and_copies():
    call("avail", "-G", "a.cfg", "--all")
    call("causal", "-c", "a.cfg", "-e", "--", "true")
    assert Path("rocprofsys-true-output/causal").is_dir()
    assert "ignoring" not in call("instrument", "-C", "a.cfg", "--simulate", "--", "true").stderr
