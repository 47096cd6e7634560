"""Sets an interpreter up as the launcher's settings say, before its script runs."""

from __future__ import annotations

import builtins
import os
import sys

from . import _session, profiler
from ._config import Rules, config, use_defaults_of

LABELS = {"args": "args", "class": "class", "file": "filename", "line": "line"}


def add_aliases() -> None:
    for alias in ("rocprofsys", "omnitrace"):
        for part in ("", ".profiler", ".user"):
            sys.modules[alias + part] = sys.modules["rocsys" + part]


def configure(settings: dict[str, str]) -> None:
    use_defaults_of(settings["defaults"])
    for label in filter(None, settings["python_label"].lower().split(",")):
        if label not in LABELS:
            raise ValueError(f"a label cannot have {label!r}; choose among {', '.join(LABELS)}")
        setattr(config, f"include_{LABELS[label]}", True)
    for switch in ("trace_c", "full_filepath", "annotate_trace"):
        setattr(config, switch, settings[f"python_{switch}"] == "true")
    config.verbosity = int(settings["verbose"])
    for subject in ("function", "module"):
        for kind in ("restrict", "include", "exclude"):
            if patterns := settings[f"python_{subject}_{kind}"].splitlines():
                setattr(config, f"{kind}_{subject}s", patterns)


def run_setup(path: str) -> None:
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), vars(sys.modules["__main__"]))


def start(settings: dict[str, str]) -> None:
    add_aliases()
    for name in ("profile", "trace"):
        setattr(builtins, name, profiler.Profiler())
        setattr(builtins, f"no{name}", profiler.FakeProfiler())
    try:
        configure(settings)
        Rules()
        if settings["python_setup"]:
            run_setup(settings["python_setup"])
    except Exception as error:
        # Python would go on to run the script, with other outputs than were asked for.
        _session.warn(error)
        os._exit(2)
    _session.initialize()
    if settings["python_builtin"] != "true":
        _session.trace_everything()
