"""The outputs of a run are of a size that fits it, and `report` makes what was left out."""

import json
import shutil
from pathlib import Path

from harness import ROCSYS, TIME_ALL, Outputs, build, instrument, output_of, run

MB = 1_000_000


def files(outputs):
    return [path for path in outputs.directory.rglob("*") if path.is_file()]


def size(outputs):
    return sum(path.stat().st_size for path in files(outputs))


def graph(outputs):
    return outputs.json("wall_clock*.json")["timemory"]["wall_clock"]["ranks"][0]["graph"]


def test_a_line_of_python_has_small_outputs():
    assert size(instrument("/usr/bin/python3", "-c", "print(1)")) < 5 * MB


def test_the_least_paths_are_folded_and_no_total_changes():
    traced = instrument(build("paths.c"), "14", flags=TIME_ALL)
    assert "folded into rows `[folded]`" in traced.stderr
    assert traced.totals.total() == 2**15
    output_of(ROCSYS, "report", traced.directory, "--max-paths", "0", "--output", "whole")
    folded, whole = graph(traced), graph(Outputs("whole"))
    assert (len(folded) < 3000, len(whole)) == (True, 2**15 + 2)
    entries = {row["rolling_hash"]: row["entry"] for row in whole}
    kept = [row for row in folded if not row["prefix"].endswith("[folded]")]
    assert [row["entry"] for row in kept] == [entries[row["rolling_hash"]] for row in kept]
    frame = traced.hatchet().dataframe
    assert abs(frame["sum.wall_clock"].sum() - frame["sum.wall_clock (inc)"].max()) < 1e-6


def test_of_many_short_processes_the_busiest_get_files_and_report_makes_the_rest():
    script = f"for turn in $(seq 60); do {build('paths.c')} 1; done; ./paths 15; true"
    traced = instrument("sh", "-c", script, flags=TIME_ALL)
    assert traced.totals["right"] == 60 + 2**15 - 1
    assert len(files(traced)) < 40
    assert "short processes are in the totals" in traced.stderr
    assert traced.processes[-1].file("wall_clock*.txt").stem.endswith(str(traced.processes[-1].pid))
    output_of(ROCSYS, "report", traced.directory)
    assert len(list(traced.directory.rglob("wall_clock*.txt"))) == len(traced.processes)


def test_lists_are_written_when_asked_for_and_are_the_same_when_made_later():
    program, flags = build("paths.c"), ["-E", "right"]
    asked = instrument(program, "1", flags=[*flags, "--function-lists"])
    later = instrument(program, "1", flags=flags)
    assert not list(later.directory.rglob("instrumentation"))
    output_of(ROCSYS, "report", later.directory, "--function-lists")
    for name in ["available.txt", "instrumented.json", "excluded.json"]:
        assert later.file(name).read_text() == asked.file(name).read_text()

    shutil.copy(build("paths.c", "-O1", name="other"), program)
    said = run(ROCSYS, "report", later.directory, "--function-lists").stderr
    assert f"the lists lack {program}, as it has been built anew" in said
    assert json.loads(later.file("instrumented.json").read_text()) != asked.json(
        "instrumented.json"
    )


def test_a_tilde_in_a_config_file_is_the_home_directory(monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    Path("home").mkdir()
    Path("home/more.cfg").write_text("OUTPUT_PATH = ~/runs/a~b\n")
    Path("own.cfg").write_text("CONFIG_FILE = ~/more.cfg\n")
    output_of(ROCSYS, "run", "-c", "own.cfg", "--", "true")
    assert list(Path("home/runs/a~b").rglob("*.rocsys"))
