"""Coroutines that wait, return, fail and are cancelled. It prints the sums of their latencies."""

import asyncio
import contextlib
import json
import time
from collections import Counter

latencies = Counter()


@contextlib.contextmanager
def timed(name):
    start = time.perf_counter()
    try:
        yield
    finally:
        latencies[name] += time.perf_counter() - start


async def slow_query():
    with timed("slow_query"):
        await asyncio.sleep(0.2)


async def failing_query():
    with timed("failing_query"):
        await asyncio.sleep(0.05)
        raise KeyError


async def cancelled_query():
    with timed("cancelled_query"):
        await asyncio.sleep(60)


async def handle():
    with timed("handle"):
        task = asyncio.ensure_future(cancelled_query())
        with contextlib.suppress(KeyError):
            await failing_query()
        await slow_query()
        task.cancel()


async def main():
    await asyncio.gather(handle(), handle(), handle())


asyncio.run(main())
print(json.dumps(latencies))
