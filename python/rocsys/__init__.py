"""A profiler and tracer for Python, on one timeline with native code, MPI and GPUs.

import rocsys

@rocsys.profile()
def solve(): ...

Under `rocsys python` this adds to that recording. Alone, the first use begins one, whose
outputs are written when the process ends.
"""

from __future__ import annotations

from . import profiler, user
from ._config import Config, config
from ._session import finalize, initialize, is_finalized, is_initialized
from .profiler import (
    FakeProfiler,
    Profiler,
    profiler_finalize,
    profiler_function,
    profiler_init,
)

# The launcher imports this into every interpreter, so it loads nothing that it can do without.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import coverage
    from .outputs import read_frame, read_graph
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "coverage":
            return import_module(".coverage", __name__)
        if name in ("read_frame", "read_graph"):
            return getattr(import_module(".outputs", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


profile = Profiler
noprofile = FakeProfiler

__all__ = [
    "Config",
    "FakeProfiler",
    "Profiler",
    "config",
    "coverage",
    "finalize",
    "initialize",
    "is_finalized",
    "is_initialized",
    "noprofile",
    "profile",
    "profiler",
    "profiler_finalize",
    "profiler_function",
    "profiler_init",
    "read_frame",
    "read_graph",
    "user",
]
