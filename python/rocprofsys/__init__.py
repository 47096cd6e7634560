"""The name that ROCm Systems Profiler has for the package."""

import sys

from rocsys import *  # noqa: F403

for _part in ("coverage", "profiler", "user"):
    sys.modules[f"{__name__}.{_part}"] = sys.modules[f"rocsys.{_part}"]
