"""No secret of the environment or of a command reaches any output."""

import gzip
import os

import pytest
from harness import ROCSYS, instrument, output_of

ENVIRONMENT = {
    "JAVA_TOOL_OPTIONS": "-Ddb.password=hunter2",
    "GH_PAT": "hunter2",
    "DATA_URL": "https://example.org/data?sv=1&sig=hunter2",
    "INNOCENT": "hunter2",
    "OMP_API_KEY": "hunter2",
    "OMP_NUM_THREADS": "3",
    "PROBLEM_SIZE": "77",
}
SCRIPT = "env TOKEN=hunter2 sh -c 'sleep 0.1; true' --password=hunter2 --api-key hunter2; true"


def variables(outputs):
    recorded = outputs.json("metadata*.json")["rocprofiler-systems"]["metadata"]["environment"]
    return {it["key"]: it["value"] for it in recorded}


@pytest.mark.parametrize("verb", ["sample", "instrument"])
def test_no_output_has_a_secret_of_any_process(verb):
    formats = ["--output-format", "proto,json,text,folded,pprof,rocpd", "--html-output", "on"]
    command = ["sh", "-c", SCRIPT, "--db-password=hunter2", "--steps=5"]
    outputs = instrument(*command, verb=verb, flags=formats, env=os.environ | ENVIRONMENT)
    assert outputs.status == 0
    assert "hunter2" not in outputs.stderr
    # The recording is compressed in parts, so all that it has is written out once more.
    output_of(ROCSYS, "report", outputs.directory, "--output", "again")
    for path in [*outputs.directory.glob("*/*"), *outputs.directory.parent.glob("again/*")]:
        contents = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"hunter2" not in contents, path
    commands = [process["command"] for process in outputs.summary["processes"]]
    assert commands[0][3:] == ["--db-password=***", "--steps=5"]
    assert any(command[-3:] == ["--password=***", "--api-key", "***"] for command in commands)


@pytest.mark.parametrize(
    ("flags", "size"), [([], "***"), (["--recorded-variables", "PROB*"], "77")]
)
def test_only_known_and_chosen_variables_have_their_values(flags, size):
    recorded = variables(instrument("true", flags=flags, env=os.environ | ENVIRONMENT))
    names = ["OMP_NUM_THREADS", "INNOCENT", "PROBLEM_SIZE"]
    assert [recorded[name] for name in names] == ["3", "***", size]
