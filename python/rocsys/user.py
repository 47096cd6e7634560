"""Regions that the program marks, and the switches of tracing."""

from __future__ import annotations

from . import _rocsys, _session
from ._blocks import Block


def push_region(label: str) -> None:
    if _session.is_recording():
        _rocsys.push_region(label)


def pop_region(label: str) -> None:
    """Ends this thread's innermost open region with this label."""
    if _session.is_recording():
        _rocsys.pop_region(label)


def progress(label: str) -> None:
    """Marks that a unit of work is done."""
    if _session.is_recording():
        _rocsys.progress(label)


def _switch(is_on: bool, with_new_threads: bool) -> None:
    if _session.is_recording():
        _rocsys.switch_functions(is_on, with_new_threads)


def start_trace() -> None:
    _switch(True, with_new_threads=True)


def stop_trace() -> None:
    """Stops the tracing of functions in this thread and in new ones. Regions go on."""
    _switch(False, with_new_threads=True)


def start_thread_trace() -> None:
    _switch(True, with_new_threads=False)


def stop_thread_trace() -> None:
    _switch(False, with_new_threads=False)


class Region(Block):
    """A region with this label, as a context manager or a decorator."""

    def __init__(self, label: str) -> None:
        self.label = label

    def start(self) -> None:
        push_region(self.label)

    def entered_as(self) -> str:
        return self.label

    def stop(self) -> None:
        pop_region(self.label)


region = Region
