"""Switches the tracing of Python's calls on and off."""

from __future__ import annotations

import _thread
import sys

from . import _rocsys, _session
from ._blocks import Switch
from ._config import Config, config

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any, TypeVar

    Result = TypeVar("Result")

__all__ = ["Config", "FakeProfiler", "Profiler", "config", "noprofile", "profile"]


class Profiler(Switch):
    """Traces the calls inside it, in this thread and in those that are started meanwhile."""

    _condition: list[Callable[[], object]] = []  # noqa: RUF012

    def __init__(self, *_: object, **__: object) -> None:
        # For each thread, whether each of its entries has begun a block.
        self._entries: dict[int, list[bool]] = {}

    @staticmethod
    def condition(function: Callable[[], object]) -> None:
        """From now on, a block traces only if this function returns true as it begins."""
        Profiler._condition[:] = [function]

    @staticmethod
    def is_enabled() -> bool:
        return all(function() for function in Profiler._condition) and not _session.is_finalized()

    def start(self) -> None:
        begins = self.is_enabled() and _session.is_recording()
        if begins:
            _session.begin_block()
        self._entries.setdefault(_thread.get_ident(), []).append(begins)

    def entered_as(self) -> bool | None:
        return self._entries.get(_thread.get_ident(), [False])[-1] or None

    def stop(self) -> None:
        entries = self._entries.get(_thread.get_ident())
        if entries and entries.pop():
            _session.end_block()
        if not entries:
            self._entries.pop(_thread.get_ident(), None)

    def run(self, code: str) -> Profiler:
        names = vars(sys.modules["__main__"])
        return self.runctx(code, names, names)

    def runctx(self, code: str, globals: dict[str, Any], locals: dict[str, Any]) -> Profiler:
        with self:
            exec(code, globals, locals)
        return self

    def runcall(self, function: Callable[..., Result], /, *arguments: Any, **named: Any) -> Result:
        with self:
            return function(*arguments, **named)


class FakeProfiler(Switch):
    """Leaves out the calls inside it, in this thread."""

    def start(self) -> None:
        _rocsys.pause(True)

    def entered_as(self) -> bool | None:
        return False if _session.is_initialized() else None

    def stop(self) -> None:
        _rocsys.pause(False)


profile = Profiler
noprofile = FakeProfiler
_by_hand = Profiler()


def profiler_init() -> None:
    """Begins the recording, for `profiler_function`."""
    _session.initialize()


def profiler_function(frame: FrameType, event: str, argument: object) -> None:
    """Given to `sys.setprofile`, it puts the native hook in its place."""
    sys.setprofile(None)
    _by_hand.start()


def profiler_finalize() -> None:
    """Ends what `profiler_function` began."""
    _by_hand.stop()
