"""What is traced, and under which labels."""

from __future__ import annotations

import os

BRACKETED = "^<.*>$"
OF_THE_LIBRARY = "(encoder|decoder|threading).py$"
LIBRARY = os.path.dirname(getattr(os, "__file__", ""))


class Config:
    """A change applies from the next `profile` on. All instances are one.

    The lists hold regular expressions for the names of functions and the paths of their files.
    """

    _shared: dict[str, object] = {}  # noqa: RUF012

    trace_c = False
    include_internal = False
    include_args = False
    include_class = False
    include_line = False
    include_filename = False
    full_filepath = False
    annotate_trace = False
    verbosity = 0
    restrict_functions: list[str]
    include_functions: list[str]
    exclude_functions: list[str]
    restrict_modules: list[str]
    include_modules: list[str]
    exclude_modules: list[str]

    def __init__(self) -> None:
        self.__dict__ = self._shared
        if not self._shared:
            self.restrict_functions, self.include_functions = [], []
            self.restrict_modules, self.include_modules = [], []


config = Config()


def use_defaults_of(product: str) -> None:
    """Upstream's filters give the time of what they leave out to its caller."""
    is_upstream = product.lower() not in ("", "rocsys")
    config.exclude_functions = [BRACKETED] if is_upstream else []
    config.exclude_modules = [OF_THE_LIBRARY, BRACKETED] if is_upstream else []


use_defaults_of(os.environ.get("ROCSYS_DEFAULTS", ""))


class Filter:
    def __init__(self, restrict: list[str], include: list[str], exclude: list[str]) -> None:
        if any(isinstance(it, str) for it in (restrict, include, exclude)):
            raise TypeError("the filters of rocsys.config are lists; put the pattern in brackets")
        self.restrict, self.include = compiled(restrict), compiled(include)
        self.exclude = compiled([it for it in exclude if it not in (BRACKETED, OF_THE_LIBRARY)])
        self.excludes_bracketed = BRACKETED in exclude
        # The program may well have an encoder.py of its own.
        files = ["json/encoder.py", "json/decoder.py", "threading.py"]
        self.excluded_files = [f"{LIBRARY}/{it}" for it in files if OF_THE_LIBRARY in exclude]


def compiled(patterns: list[str]) -> list[object]:
    if not patterns:
        return []
    import re

    try:
        return [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise ValueError(f"{error.pattern!r} is no regular expression: {error}") from None


class Rules:
    """The configuration as the native module reads it."""

    def __init__(self) -> None:
        self.functions = Filter(
            config.restrict_functions, config.include_functions, config.exclude_functions
        )
        self.modules = Filter(
            config.restrict_modules, config.include_modules, config.exclude_modules
        )
        # The launcher's start, and that of the interpreter, are not the program's.
        self.internal = [
            "<frozen site>",
            "<frozen runpy>",
            f"{LIBRARY}/site.py",
            f"{LIBRARY}/runpy.py",
            f"{os.path.dirname(__file__)}/_cost.py",
        ]
        if not config.include_internal:
            self.internal += [os.path.dirname(__file__) + "/"]

    def __getattr__(self, name: str) -> object:
        value = getattr(config, name)
        return value if name == "verbosity" else bool(value)
