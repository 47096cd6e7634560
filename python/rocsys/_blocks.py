"""What `profile`, `noprofile` and `region` have in common."""

from __future__ import annotations

import sys

from . import _session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])
    Self = TypeVar("Self", bound="Block")

GENERATOR, COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x200
# The generators that these drive are context managers, whose blocks must span their `yield`.
MANAGERS = ("/contextlib.py", "/_pytest/fixtures.py", "<frozen contextlib>")


def waiting_owner(frame: FrameType | None) -> FrameType | None:
    """The generator or coroutine to which a `with` in this frame belongs, if it belongs to one."""
    while frame:
        caller, flags = frame.f_back, frame.f_code.co_flags
        is_driven = flags & (GENERATOR | ASYNC_GENERATOR) and caller and is_of_manager(caller)
        if not (is_driven or is_of_manager(frame)):
            return frame if flags & (GENERATOR | COROUTINE | ASYNC_GENERATOR) else None
        frame = caller
    return None


def is_of_manager(frame: FrameType) -> bool:
    return frame.f_code.co_filename.endswith(MANAGERS)


def drop_own_frame(error: BaseException) -> None:
    if error.__traceback__:
        error.__traceback__ = error.__traceback__.tb_next


class Steps:
    """A generator or coroutine that is inside a block whenever it runs, and not while it waits."""

    def __init__(self, block: Block, steps: Any) -> None:
        self.block, self.steps = block, steps

    def __iter__(self) -> Any:
        return self

    __await__ = __iter__

    def step(self, method: Callable[..., Any], *arguments: Any) -> Any:
        with self.block:
            return method(*arguments)

    def __next__(self) -> Any:
        return self.step(self.steps.send, None)

    def send(self, value: Any) -> Any:
        return self.step(self.steps.send, value)

    def throw(self, *error: Any) -> Any:
        return self.step(self.steps.throw, *error)

    def close(self) -> Any:
        return self.step(self.steps.close)


class Block:
    """A context manager and a decorator. It may be entered again, and by several threads."""

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def entered_as(self) -> str | bool | None:
        """Between `start` and `stop`: its label, whether it traces, or `None` for no effect."""
        raise NotImplementedError

    def __enter__(self: Self) -> Self:
        self.start()
        if (owner := waiting_owner(sys._getframe(1))) and (block := self.entered_as()) is not None:
            _session.tie(owner, block)
        return self

    def __exit__(self, *error: object) -> None:
        if (owner := waiting_owner(sys._getframe(1))) and self.entered_as() is not None:
            _session.untie(owner)
        self.stop()

    def __call__(self, function: Function) -> Function:
        import functools

        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(self(function.__func__))

        def call(*arguments: Any, **named: Any) -> Any:
            try:
                with self:
                    return function(*arguments, **named)
            except BaseException as error:
                drop_own_frame(error)
                raise

        def generate(*arguments: Any, **named: Any) -> Any:
            return (yield from Steps(self, function(*arguments, **named)))

        async def wait(*arguments: Any, **named: Any) -> Any:
            return await Steps(self, function(*arguments, **named))

        async def stream(*arguments: Any, **named: Any) -> Any:
            items = function(*arguments, **named)
            step = items.asend(None)
            while True:
                try:
                    item = await Steps(self, step)
                except StopAsyncIteration:
                    return
                try:
                    step = items.asend((yield item))
                except GeneratorExit:
                    await Steps(self, items.aclose())
                    raise
                except BaseException as error:
                    step = items.athrow(error)

        flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
        wrappers = {GENERATOR: generate, COROUTINE: wait, ASYNC_GENERATOR: stream}
        wrapper = wrappers.get(flags & sum(wrappers), call)
        return functools.update_wrapper(wrapper, function)  # type: ignore[return-value]


class Switch(Block):
    """A block without arguments, which as a decorator needs no parentheses."""

    def __new__(cls, function: Any = None, /, *_: object, **__: object) -> Any:
        is_function = callable(function) or isinstance(function, (staticmethod, classmethod))
        return cls()(function) if is_function else super().__new__(cls)
