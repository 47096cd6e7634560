"""Blocks that span an `await` or a `yield`, while other functions run."""

import asyncio
import contextlib

import rocsys


def inside():
    pass


def outside():
    pass


def hidden():
    pass


@contextlib.contextmanager
def managed(label):
    with rocsys.user.region(label):
        yield


async def blocks():
    with rocsys.profile(), rocsys.user.region("request"):
        inside()
        await asyncio.sleep(0)
        inside()
        with rocsys.noprofile():
            await asyncio.sleep(0)
            hidden()
        with managed("managed"):
            await asyncio.sleep(0)
            inside()


async def other():
    for _ in range(4):
        outside()
        await asyncio.sleep(0)


async def both():
    await asyncio.gather(blocks(), other())


def items():
    with rocsys.user.region("item"):
        yield
        yield


asyncio.run(both())
for _ in items():
    with rocsys.user.region("consumer"):
        outside()
