"""Builds and launches MPI programs, and reads the outputs of a job."""

import os
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from harness import PROGRAMS, ROCSYS, Run, instrument_command, output_of, run, session_directory

# More ranks than CPUs, and without a search for networks.
OPEN_MPI_VARIABLES = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
SLICES = """
    SELECT s.*, process.name AS process FROM slice s JOIN thread_track t ON s.track_id = t.id
    JOIN thread USING (utid) JOIN process USING (upid)
"""
FLOWS = f"""
    SELECT a.process AS sender, b.process AS receiver, a.name AS send, b.name AS receive,
    coalesce(extract_arg(a.arg_set_id, 'debug.bytes'), extract_arg(a.arg_set_id, 'debug.bytes_1'))
    AS bytes, ending.ts - a.ts AS latency,
    (SELECT group_concat(int_value) FROM args
     WHERE arg_set_id = b.arg_set_id AND key LIKE 'debug.bytes%') AS received
    FROM flow JOIN slice ending ON ending.id = slice_in JOIN ({SLICES}) a ON a.id = slice_out
    JOIN ({SLICES}) b ON b.id = iif(ending.name = 'message', ending.parent_id, ending.id)
"""


def rank_in(process_name):
    return int(process_name.removeprefix("rank ").partition(":")[0])


@cache
def built(compiler, source, flags):
    program = Path(tempfile.mkdtemp(dir=session_directory())) / Path(source).stem
    output_of(compiler, "-g", "-O1", PROGRAMS / "parallel" / source, "-o", program, *flags)
    return program


@dataclass(frozen=True)
class Mpi:
    name: str

    def __str__(self):
        return self.name

    def build(self, source="messages.c", *flags):
        compiler = "mpicc" if source.endswith(".c") else "mpif90"
        return built(f"{compiler}.{self}", source, flags)

    def launcher(self, ranks):
        return [f"mpirun.{self}", "-n", str(ranks)]

    def alone(self, ranks, *command):
        return run(*self.launcher(ranks), *command)

    def record(self, ranks, *command, flags=(), verb="run", is_outside=False, **options):
        """With `is_outside`, it is rocsys that runs the launcher."""
        launcher = self.launcher(ranks)
        inner, outer = (launcher, []) if is_outside else ([], launcher)
        words, directory = instrument_command(*inner, *command, flags=flags, verb=verb)
        return Job(directory, run(*outer, *words, **options))


OPEN_MPI, MPICH = MPIS = [Mpi("openmpi"), Mpi("mpich")]


class Job(Run):
    def is_own(self, path):
        return path.stem.endswith("-0")

    def succeeded(self):
        assert self.status == 0, self.stderr
        assert self.summary["losses"] == {}
        assert self.litter() == []
        return self

    def litter(self):
        # Unlike rglob, this bears a directory that goes away meanwhile.
        names = [it for _, inner, files in os.walk(self.directory) for it in inner + files]
        return [*(it for it in names if it.startswith(".")), *Path().glob(".rocsys*")]

    def await_summary(self):
        """A launcher that kills a job does not wait for its collectors."""
        deadline = time.monotonic() + 60
        while self.litter() and time.monotonic() < deadline:
            time.sleep(0.02)
        return self

    def names(self, pattern):
        return sorted(path.name for path in self.directory.rglob(pattern))

    def merge(self, *flags, launcher=(), verb="merge"):
        """The outputs that a later merge gives, in a new directory."""
        directory = Path(tempfile.mkdtemp(dir="."))
        return Job(directory, run(*launcher, ROCSYS, verb, self.directory, "-o", directory, *flags))

    @cached_property
    def slices(self):
        """How many slices each rank has of each name."""
        (rows,) = self.query(f"""
            SELECT process, name, count() AS n FROM ({SLICES}) WHERE name != 'message' GROUP BY 1, 2
        """)
        counts = {}
        for row in rows:
            counts.setdefault(rank_in(row["process"]), Counter())[row["name"]] += row["n"]
        return counts

    def count(self, name):
        return {rank: counts[name] for rank, counts in self.slices.items()}

    def flows(self):
        """Each runs forwards, and to a receive of its size."""
        (rows,) = self.query(FLOWS)
        for row in rows:
            row["sender"], row["receiver"] = rank_in(row["sender"]), rank_in(row["receiver"])
            assert row["latency"] > 0
            assert row["received"] is None or str(row["bytes"]) in row["received"].split(",")
        return rows

    def waits(self, cause):
        """The seconds for which each rank was waited for."""
        blames = self.summary["waiting"]["for"]
        return {it["who"]["rank"]: it["ns"] / 1e9 for it in blames if it["cause"] == cause}
