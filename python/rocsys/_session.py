"""The recording, and the hook in the interpreter."""

from __future__ import annotations

import _thread
import atexit
import os
import sys

from . import _cost, _rocsys
from ._config import Rules, config

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

# `sys.monitoring` sees all threads, and leaves `sys.setprofile` to the program.
monitoring = getattr(sys, "monitoring", None)
# Those of the tools that have no fixed use come first, and cProfile's last.
TOOLS = (4, 3, 5, 0, 1, 2)
EVENTS = (
    ("PY_START",),
    ("PY_RETURN", "PY_UNWIND"),
    ("PY_RESUME", "PY_THROW"),
    ("PY_YIELD",),
    ("CALL",),
    ("C_RETURN", "C_RAISE"),
)


class State:
    lock = _thread.RLock()
    has_tried = False
    has_begun = False
    has_ended = False
    # The process that has a collector of its own.
    owner = 0
    # Whether it is a forked child of that, and has yet to say that it records nothing.
    is_left_out = False
    traces_everything = False
    was_displaced = False
    configuration = ""
    tool: int | None = None
    has_evaluator = False
    # The configuration for which the hook's cost is known.
    measured = ""
    # How many modules there were when their classes were last looked through.
    modules_seen = 0


def warn(message: object) -> None:
    os.write(2, f"rocsys: {message}\n".encode(errors="backslashreplace"))


def find_command() -> str:
    """That of the same installation if there is one, and otherwise that on the path."""
    package = os.path.dirname(__file__)
    for directory in (
        f"{package}/../../../../bin",
        f"{package}/../bin",
        os.path.dirname(sys.executable),
    ):
        if os.access(f"{directory}/rocsys", os.X_OK):
            return os.path.normpath(f"{directory}/rocsys")
    return "rocsys"


def has_upstreams_name() -> bool:
    """Whether the package was imported so. Upstream's profiles begin with the script's calls."""
    return "rocprofsys" in sys.modules or "omnitrace" in sys.modules


def initialize(command: str | list[str] | None = None) -> None:
    """Begins the recording, which any first use does too. `command` names its directory."""
    with State.lock:
        if State.has_tried:
            return
        State.has_tried = True
        if not _rocsys.is_launched():
            words = [command] if isinstance(command, str) else command or getattr(sys, "argv", [])
            name = os.path.basename(words[0]).removesuffix(".py") if words else ""
            tag = "python" if name.startswith("-") or not name else name.replace("%", "_")
            line = " ".join(["_".join(tag.split()), *map(str, words[1:])])
            # The environment takes only so much, and only text.
            line = line.encode(errors="replace").decode()[:4096]
            is_named = any(it.endswith("_COMMAND_LINE") for it in os.environ)
            defaults = [] if is_named else [("ROCSYS_COMMAND_LINE", line)]
            defaults += [("ROCSYS_ROOT_ROWS", "off")] if has_upstreams_name() else []
            try:
                _rocsys.start(find_command(), defaults)
            except RuntimeError as error:
                return warn(f"recording nothing: {error}")
            State.owner = os.getpid()
        State.has_begun = True
        os.register_at_fork(after_in_child=after_fork)
        atexit.register(at_exit)


def after_fork() -> None:
    State.lock = _thread.RLock()
    State.is_left_out = bool(State.owner) and not State.has_ended
    if _rocsys.forget_calls():
        warn_if_left_out()


def warn_if_left_out() -> None:
    if State.is_left_out:
        State.is_left_out = False
        warn(f"the forked process {os.getpid()} is not recorded; `python -m rocsys` records all")


def is_initialized() -> bool:
    return State.has_begun


def is_finalized() -> bool:
    return State.has_ended


def is_recording() -> bool:
    """Begins the recording if need be."""
    if not State.has_tried:
        initialize()
    warn_if_left_out()
    return State.has_begun and not State.has_ended


def finalize() -> None:
    """Ends the recording. Without a launcher, the outputs are written when this returns."""
    if State.has_begun and not State.has_ended:
        stop_tracing()
        _rocsys.leave() if State.owner == os.getpid() else _rocsys.switch_process(False)


def stop_tracing() -> None:
    State.has_ended = True
    _rocsys.trace_everything(False)
    unhook(is_needed_here=False, is_needed=False)


def at_exit() -> None:
    if State.has_evaluator:
        State.was_displaced |= not _rocsys.set_evaluator(True)
    elif State.traces_everything and not State.has_ended and not monitoring:
        State.was_displaced |= sys.getprofile() is not in_this_thread
        State.was_displaced |= hook_of_new_threads() is not in_new_thread
    stop_tracing()
    if State.was_displaced:
        warn(
            "another tool took the interpreter's hook, and calls were not recorded meanwhile; "
            "Python 3.12 and later have room for both"
        )
    if _rocsys.ran_out_of_stack():
        warn(
            "calls were not recorded during a deep recursion, since a stack with greenlets "
            "cannot grow; Python 3.12 and later need no such room"
        )


def hook_of_new_threads() -> object:
    return getattr(sys.modules.get("threading"), "_profile_hook", None)


def sees_all_threads() -> bool:
    return bool(monitoring) or State.has_evaluator


def in_new_thread(frame: FrameType, event: str, argument: object) -> None:
    _rocsys.hook_thread(None if sees_all_threads() else in_this_thread, True, bool(config.trace_c))


def in_this_thread(frame: FrameType, event: str, argument: object) -> None:
    """It stands for the hook in `sys.getprofile`, so it runs only if the program puts that back."""
    State.was_displaced = True
    _rocsys.hook_thread(in_this_thread, False, bool(config.trace_c))


def claim_tool() -> int | None:
    assert monitoring
    tool = next((it for it in TOOLS if monitoring.get_tool(it) is None), None)
    if tool is None:
        return None
    monitoring.use_tool_id(tool, "rocsys")
    for kind, names in enumerate(EVENTS):
        for name in names:
            monitoring.register_callback(
                tool, getattr(monitoring.events, name), _rocsys.callback(kind)
            )
    return tool


def keep_subscripts_visible() -> None:
    """Before 3.11.4, calls of `__getitem__` may pass an evaluator by. It sees to later classes."""
    if (3, 11) <= sys.version_info < (3, 11, 4) and State.modules_seen != len(sys.modules):
        State.modules_seen = len(sys.modules)
        classes: list[type] = [object]
        seen = set()
        while classes:
            if id(found := classes.pop()) not in seen:
                seen.add(id(found))
                _rocsys.keep_from_inlining(vars(type)["__dict__"].__get__(found))
                classes += type.__subclasses__(found)


def hook() -> None:
    """For this thread and for those that are started from now on."""
    with State.lock:
        if State.configuration != repr(vars(config)):
            _rocsys.set_rules(Rules())
            State.configuration = repr(vars(config))
        if "greenlet" in sys.modules:
            _rocsys.follow_greenlets()
        _cost.measure_plain()
        if monitoring:
            State.tool = claim_tool() if State.tool is None else State.tool
            if State.tool is None:
                return warn("recording no calls, since other tools have all of sys.monitoring")
            names = [name for kind in EVENTS[: 6 if config.trace_c else 4] for name in kind]
            monitoring.set_events(State.tool, sum(getattr(monitoring.events, it) for it in names))
        elif config.trace_c or config.include_args or config.annotate_trace:
            # Only a profile function is told of those.
            State.has_evaluator = State.has_evaluator and not _rocsys.set_evaluator(False)
        elif sys.getprofile() is not in_this_thread:
            keep_subscripts_visible()
            State.has_evaluator = _rocsys.set_evaluator(True)
        if not (sees_all_threads() and State.traces_everything):
            import threading

            holder = hook_of_new_threads()
            if is_free(holder) and holder is not in_new_thread:
                threading.setprofile(in_new_thread)
    if not sees_all_threads() and is_free(sys.getprofile()):
        _rocsys.hook_thread(in_this_thread, False, bool(config.trace_c))


def is_free(holder: object) -> bool:
    """The program's own profile function keeps its place."""
    is_taken = holder not in (None, in_this_thread, in_new_thread)
    State.was_displaced |= is_taken
    return not is_taken


def unhook(is_needed_here: bool, is_needed: bool) -> None:
    if not monitoring and not is_needed_here and sys.getprofile() is in_this_thread:
        _rocsys.unhook_thread()
    if not is_needed:
        if monitoring and State.tool is not None:
            monitoring.set_events(State.tool, 0)
        State.has_evaluator = State.has_evaluator and not _rocsys.set_evaluator(False)
        if hook_of_new_threads() is in_new_thread:
            sys.modules["threading"].setprofile(None)


def trace_everything() -> None:
    if is_recording():
        State.traces_everything = True
        hook()
        _rocsys.trace_everything(True)
        measure_hook()


def measure_hook() -> None:
    """The thread must be recording."""
    if State.measured != State.configuration and _cost.measure_hooked():
        State.measured = State.configuration


def begin_block() -> None:
    hook()
    _rocsys.begin_block()
    measure_hook()


def end_block() -> None:
    with State.lock:
        if not (sees_all_threads() or State.has_ended):
            State.was_displaced |= sys.getprofile() is not in_this_thread
        _rocsys.end_block()
        unhook(*_rocsys.needs_hook())


def tie(frame: FrameType, block: str | bool) -> None:
    """Has the hook leave the block that was just entered whenever this frame waits."""
    if is_recording():
        if not (State.traces_everything and sees_all_threads()):
            hook()
        _rocsys.tie(frame, block, State.has_evaluator and sys.getprofile() is None)


def untie(frame: FrameType) -> None:
    """For just before the block is left."""
    if _rocsys.untie(frame) and not State.traces_everything:
        with State.lock:
            unhook(*_rocsys.needs_hook())
