"""Sets the first finding of each planted program beside what its knob really saves."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).absolute().parent.parent / "tests"))
from parallel import OPEN_MPI_VARIABLES  # type: ignore[import-not-found]
from planted import CASES, timers  # type: ignore[import-not-found]

RUNS = 3


def output(command: list[str], env: dict[str, str]) -> str:
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


def findings(rocsys: Path, command: list[str], env: dict[str, str]) -> list[tuple[str, str, float]]:
    with tempfile.TemporaryDirectory(dir=".") as directory:
        output([str(rocsys), "--output-path", directory, "--", *command], env)
        found = json.loads(next(Path(directory).rglob("summary*.json")).read_text())["findings"]
    return [(it["kind"], it["where"]["function"], it["seconds"]) for it in found]


def main(rocsys: Path) -> None:
    os.environ.update(OPEN_MPI_VARIABLES, OMPI_ALLOW_RUN_AS_ROOT="1")
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    print(f"{'Program':22}{'Saved':>8}{'Found':>8}{'Ratio':>7}  First and right  Sound has none")
    for case in CASES:
        command, env = case.command(), case.environment
        fixed = [*command, "fixed"]
        saved = median(
            timers(output(command, env))[0] - timers(output(fixed, env))[0] for _ in range(RUNS)
        )
        firsts = [[*findings(rocsys, command, env), ("", "", 0.0)][0] for _ in range(RUNS)]
        right = sum(it[:2] == (case.kind, case.function) for it in firsts)
        sound = sum(not findings(rocsys, fixed, env) for _ in range(RUNS))
        found = median(it[2] for it in firsts)
        counts = f"{right} of {RUNS}{'':11}{sound} of {RUNS}"
        print(f"{case!s:22}{saved:8.3f}{found:8.3f}{found / saved:7.2f}  {counts}", flush=True)


if __name__ == "__main__":
    command_path = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        main(command_path)
