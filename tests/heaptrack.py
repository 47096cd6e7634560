"""What heaptrack finds of a command."""

from collections import Counter
from pathlib import Path

from harness import output_of


def peak_stacks(*command, **options):
    """The bytes of each call path at the peak, from the outermost."""
    output_of("heaptrack", "-o", "peer", *command, **options)
    (recording,) = Path().glob("peer.*")
    output_of("heaptrack_print", "-f", recording, "--flamegraph-cost-type", "peak", "-F", "stacks")
    stacks = Counter()
    for line in Path("stacks").read_text().splitlines():
        path, size = line.rsplit(maxsplit=1)
        stacks[path] += int(size)
    return stacks
