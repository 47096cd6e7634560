"""The programs of `planted.c`, for the tests and for the benchmark that turns their knobs."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import gpus
from harness import PROGRAMS, output_of
from parallel import OPEN_MPI, built

PASSIVE = {"OMP_WAIT_POLICY": "passive"}
# Unlike shared memory, it makes a message take much longer than recording that does.
LOOPBACK = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}


@dataclass(frozen=True)
class Case:
    runtime: str
    scenario: str
    kind: str
    function: str = "culprit"
    # What the knob saves by construction. Without it, the program times its planted part.
    seconds: float | None = None
    variables: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.runtime}-{self.scenario}"

    @property
    def environment(self):
        return os.environ | self.variables | {"LD_LIBRARY_PATH": str(Path().absolute())}

    def command(self):
        """A last word of `fixed` turns the knob."""
        if self.runtime == "mpi":
            return [*OPEN_MPI.launcher(2), OPEN_MPI.build("planted.c", "-DWITH_MPI"), self.scenario]
        if self.runtime == "gpu":
            if not Path("planted").exists():
                source = PROGRAMS / "parallel/planted.c"
                output_of("gcc", "-O1", "-DWITH_GPU", source, gpus.mock("cuda"), "-o", "planted")
            return ["./planted", self.scenario]
        compiler = "clang" if self.runtime == "libomp" else "gcc"
        flag = "-pthread" if self.runtime == "plain" else "-fopenmp"
        return [built(compiler, "planted.c", ("-O2", flag)), self.scenario]


CASES = [
    Case("mpi", "imbalance", "imbalance", seconds=0.36),
    Case("mpi", "moving", "imbalance", seconds=0.36),
    Case("mpi", "halo", "imbalance", seconds=0.36),
    Case("mpi", "at_the_end", "imbalance", seconds=0.36),
    Case("mpi", "polled", "imbalance", seconds=0.36),
    Case("mpi", "late_sender", "communication", seconds=0.4),
    Case("mpi", "late_receiver", "communication", seconds=0.4),
    Case("mpi", "in_turns", "communication", seconds=0.39),
    Case("mpi", "flood", "communication", "exchange", variables=LOOPBACK),
    Case(
        "mpi",
        "placement",
        "placement",
        seconds=0.6,
        variables={"OMPI_MCA_mpi_yield_when_idle": "1"},
    ),
    Case("libgomp", "imbalance", "imbalance", seconds=0.36),
    Case("libomp", "moving", "imbalance", seconds=0.36),
    Case("libgomp", "serial", "serial", seconds=0.32),
    Case("libomp", "serial", "serial", seconds=0.32),
    Case("libgomp", "placement", "placement", seconds=0.6, variables=PASSIVE),
    Case("libomp", "lock", "lock", seconds=0.4),
    Case("libgomp", "granularity", "granularity", "in_pieces", variables=PASSIVE),
    Case("plain", "imbalance", "imbalance", seconds=0.36),
    Case("plain", "placement", "placement", seconds=0.6),
    Case("plain", "lock", "lock", seconds=0.36),
    Case("plain", "faults", "page-faults", "touch"),
    Case("plain", "allocator", "allocator", "churn"),
    Case("plain", "io", "io", "save"),
    Case("plain", "build", "build", "smooth"),
    Case("gpu", "idle", "gpu-idle", seconds=0.32),
    Case("gpu", "transfer", "gpu-transfer", "upload", seconds=0.32),
]


def timers(stdout):
    """The longest elapsed seconds of any rank, and the longest in the planted part."""
    rows = [[float(it) for it in line.split()] for line in stdout.splitlines()]
    return [max(column) for column in zip(*rows, strict=True)]
